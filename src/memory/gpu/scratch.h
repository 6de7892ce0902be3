/* Work space on a GPU, and pinned on the host. The driver takes about a millisecond to allocate,
 * and waits for all of the device's kernels to free, so blocks are kept for reuse, up to a limit.
 *
 * A device's block may be given back while work of the context's stream still uses it, since its
 * next user's work comes later in that stream. A pinned block may not: the CPU does not queue. */
#pragma once

#include "memory/gpu/context.h"

struct gpu_block {
    char *address;
    int64_t size;
    bool is_pinned;
    struct gpu_context *context;
    uint64_t life;
    struct list node;
};

/* Inside an entry. NULL if there is no room. */
struct gpu_block *gpu_block_take(struct gpu_context *context, int64_t size, bool is_pinned);
/* The same outside an entry. */
struct gpu_block *gpu_block_in(struct sluice_memory memory, int64_t size, bool is_pinned);
/* Outside an entry. It accepts NULL. */
void gpu_block_give(struct gpu_block *block);

/* Tables that kernels read, of which the context keeps the most recently used. A table is good
 * until the entry ends. */
struct gpu_table *gpu_table_find(struct gpu_context *context, uint64_t key);
struct gpu_table *gpu_table_add(struct gpu_context *context, uint64_t key, const void *bytes,
                                int64_t size);

/* Forgets the idle blocks and the tables, and frees them if the context still has them. */
void gpu_scratch_drop(struct gpu_context *context, bool context_lives);
