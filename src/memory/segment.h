/* Memory shared by the ranks of a host. All of it lies in one memfd that they were given at
 * start-up, so an offset names a range for all of them, and a kill leaves nothing behind. */
#pragma once

#include "progress/engine.h"

/* Ranges that every local rank needs, and finds with no message to the others. */
enum segment_area {
    AREA_DOORBELLS,
    AREA_COLLECTIVES,
    AREA_DIRTYING,
    AREA_CANCEL_RACES,
    AREA_MAILBOXES,
    AREA_INBOXES, /* of channel 0; those of the others follow */
    AREA_COUNT = AREA_INBOXES + CHANNEL_LIMIT
};

/* Maps an area, which starts zeroed. All local ranks give the same size. */
int segment_map_area(enum segment_area area, size_t size, void **address);

/* A lock in shared memory that names its holder, who must wait for nothing. It starts zeroed.
 * Returns true if it was taken from a holder that had died. */
bool segment_lock(_Atomic int *owner);
void segment_unlock(_Atomic int *owner);

/* Whether a local rank that has used the segment is gone. It is the kernel that says so, at once
 * and with no poll, but only with mpi_ft_enable. */
bool segment_user_is_gone(int local_rank);

/* Takes a fresh, zeroed range. Its pages use memory once they are touched. */
int segment_reserve(size_t size, int64_t *offset);
int segment_map(int64_t offset, size_t size, void **address);
void segment_unmap(void *address, size_t size);
/* Gives a range's memory back to the host, and its place to a later range. One rank calls it, once
 * no rank will touch the range again. */
void segment_release(int64_t offset, size_t size);

/* Does nothing for a rank that is alone on its host, which may call nothing above. */
int segment_init(void);
void segment_finalize(void);
