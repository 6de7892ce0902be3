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
