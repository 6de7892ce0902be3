/* Operations on a target whose memory is mapped in this process. They are complete on return. Puts
 * and gets are inline, because a small one costs less than a call. */
#pragma once

#include "base/cpu.h"
#include "rma/access.h"

/* An accumulate or a compare-and-swap. `memory` is the target's, at its address here. */
MUST_USE int direct_update(struct window *window, const struct rma_access *access,
                           const struct buffer *memory);

static inline void direct_copy(const struct buffer *to, const struct buffer *from, int64_t size) {
    char *destination, *source;
    if (likely(buffer_cpu_address(to, 0, &destination) && buffer_cpu_address(from, 0, &source)))
        copy_bytes(destination, source, (size_t)size);
    else
        buffer_copy(to, from, size);
}

static inline int direct_access(struct window *window, const struct rma_access *access) {
    if (access->from == access->to) return MPI_SUCCESS;
    struct buffer memory =
        target_buffer(access->member, access->offset, access->target.count, access->target.type);
    if (access->kind >= COMMAND_UPDATE) return direct_update(window, access, &memory);
    if (access->kind == COMMAND_PUT) {
        direct_copy(&memory, access->origin, access->to);
        window->has_plain_stores = true;
    } else {
        direct_copy(access->result, &memory, access->to);
    }
    return MPI_SUCCESS;
}

/* Gives the address of `size` bytes in a member's window. False unless they are in range, the CPU
 * may use them, and an epoch allows it now. The slow paths then find out which. */
static ALWAYS_INLINE bool direct_address(const struct window *window, int rank,
                                         int64_t displacement, int64_t size, char **address) {
    const struct target *target = window_recent_target(window, rank);
    int64_t offset;
    if (unlikely(target->rank != rank || !target->has_fast_paths ||
                 (target->state != TARGET_OPEN && !window->all_are_open) ||
                 __builtin_mul_overflow(displacement, target->unit, &offset) || offset < 0 ||
                 (uint64_t)offset + (uint64_t)size > (uint64_t)target->size))
        return false;
    *address = (char *)((uintptr_t)target->address + (uintptr_t)offset);
    return true;
}

/* Most puts and gets have the same array of a predefined type at both ends. */
static ALWAYS_INLINE bool direct_addresses(const struct window *window, const struct buffer *own,
                                           const struct place *place, char **here, char **there) {
    return own->type == place->type && own->count == place->count && own->type->predefined &&
           own->count <= INT32_MAX && buffer_cpu_address(own, 0, here) &&
           direct_address(window, place->rank, place->displacement, buffer_size(own), there);
}

/* `request` is NULL except in the request-based forms. */
int window_put_slowly(struct window *window, struct buffer origin, struct place place,
                      struct request **request);
int window_get_slowly(struct window *window, struct buffer result, struct place place,
                      struct request **request);

static ALWAYS_INLINE int window_put(struct window *window, struct buffer origin, struct place place,
                                    struct request **request) {
    char *here = NULL, *there = NULL;
    if (request || !direct_addresses(window, &origin, &place, &here, &there))
        return window_put_slowly(window, origin, place, request);
    window->has_plain_stores = true;
    copy_bytes(there, here, (size_t)buffer_size(&origin));
    return MPI_SUCCESS;
}

static ALWAYS_INLINE int window_get(struct window *window, struct buffer result, struct place place,
                                    struct request **request) {
    char *here = NULL, *there = NULL;
    if (request || !direct_addresses(window, &result, &place, &here, &there))
        return window_get_slowly(window, result, place, request);
    copy_bytes(here, there, (size_t)buffer_size(&result));
    return MPI_SUCCESS;
}
