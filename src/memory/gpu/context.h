/* Sluice's share of a GPU context that the program has made: one stream, the kernels that have been
 * compiled there, and work space. The `device` of a buffer's memory is the number of its context.
 *
 * All work goes to the one stream, so it runs in the order in which it was given. The stream waits
 * for none of the program's, and so a message does not wait for a kernel that is still computing.
 *
 * The program may destroy a context at any time between calls, as cudaDeviceReset does, and that
 * frees all that Sluice has there. Each entry finds this out from the id of a buffer of its own. */
#pragma once

#include "base/list.h"
#include "base/map.h"
#include "memory/gpu/driver.h"

#include <pthread.h>

enum { GPU_BOUNCE_SIZE = 256 << 10, GPU_TABLES = 64 };

struct gpu_context {
    pthread_mutex_t lock; /* held from gpu_enter() to gpu_leave(), for all the fields below */
    void *handle;
    int device;
    int entered;
    /* What was made in an earlier life of the context is gone, and must not be touched. */
    uint64_t life;

    void *stream; /* NULL until the first entry of a life */
    char *bounce; /* pinned; for a caller that waits for its copy before it leaves */
    uint64_t bounce_id;
    struct map kernels;

    /* See scratch.c. */
    struct list idle_blocks; /* least recently used first */
    int64_t idle_bytes[2];   /* on the device, and pinned */
    struct gpu_table {
        uint64_t key, last_use;
        struct gpu_block *block;
        int word;
    } tables[GPU_TABLES];
    uint64_t table_uses;
};

/* The memory of a device's allocation, which may then be used. */
struct sluice_memory gpu_context_admit(const void *address,
                                       const struct gpu_allocation *allocation);

/* Takes the context's lock, and makes it the thread's current one. Entries do not nest. */
struct gpu_context *gpu_enter(struct sluice_memory memory);
/* The same for clearing up: false if the context is no longer in that life. */
bool gpu_enter_life(struct gpu_context *context, uint64_t life);
void gpu_leave(struct gpu_context *context);

/* These start work, inside an entry. */

static inline void gpu_copy(struct gpu_context *context, void *to, const void *from, int64_t size) {
    gpu_driver->copy(context->stream, to, from, size);
}

void gpu_launch(struct gpu_context *context, struct gpu_kernel kernel, int64_t items,
                const uint64_t arguments[GPU_KERNEL_ARGUMENTS]);

/* Waits until all work has ended, and so is visible to the CPU and to every stream. */
static inline void gpu_wait(struct gpu_context *context) {
    gpu_driver->stream_wait(context->stream);
}

void gpu_contexts_close(void);
