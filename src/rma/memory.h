/* Where a window's memory is, and how much of it this process can address. */
#pragma once

#include "rma/cross_copy.h"

/* One member's part of a new window, as it tells the others on its host. */
struct window_part {
    int64_t size, unit;
    int64_t alignment;    /* that allocated memory needs, or 0 */
    int64_t is_scattered; /* a shared window's parts need not be adjacent */
    uint64_t base;        /* of the program's own memory */
    struct copy_contact contact;
    int64_t range; /* its offset in the host's segment, if this member has reserved it already */
};

/* Collective on `all`, the window's members: fills in the neighbours. `*is_reachable` is false if
 * they should copy between their processes, and this one finds that they cannot. */
int window_memory_plan(struct window *window, struct window_part own, struct team *all,
                       bool *is_reachable);
/* Maps the control blocks, and the memory of an allocated window. `exposed` is the program's own
 * memory otherwise. It may fail at some members only. */
int window_memory_map(struct window *window, struct buffer exposed);
void window_memory_close(struct window *window);
/* Gives back the mapping that is kept for the next window. */
void window_memory_finalize(void);

/* Whether all of the range is attached to a dynamic window. */
bool window_holds(const struct window *window, int64_t address, int64_t size);
/* target_buffer() for this process, whose attached regions may be of different kinds of memory. */
struct buffer window_own_buffer(const struct window *window, int64_t offset, int64_t count,
                                struct datatype *type);
