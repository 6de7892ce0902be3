#include "memory/gpu/context.h"

#include "base/error.h"
#include "base/report.h"
#include "memory/gpu/gpu.h"
#include "memory/gpu/scratch.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { CONTEXT_LIMIT = 1024 };

/* Entries are only added until MPI ends, so a buffer's number stays good. */
static struct {
    pthread_mutex_t lock; /* lets one thread at a time add an entry, or settle memory */
    atomic_int count;     /* storing it publishes the entry */
    struct gpu_context **all;
} contexts = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* A new context may have the handle of a destroyed one, even on another device. */
static int find(const void *handle, int device) {
    for (int i = 0, count = contexts.count; i < count; i++)
        if (contexts.all[i]->handle == handle && contexts.all[i]->device == device) return i;
    return -1;
}

static int add(void *handle, int device) {
    pthread_mutex_lock(&contexts.lock);
    int number = find(handle, device);
    if (number < 0 && contexts.count < CONTEXT_LIMIT) {
        if (!contexts.all)
            contexts.all = allocate_or_abort(CONTEXT_LIMIT * sizeof(void *), "a GPU");
        struct gpu_context *context = allocate_or_abort(sizeof *context, "a GPU's context");
        *context = (struct gpu_context){.lock = PTHREAD_MUTEX_INITIALIZER,
                                        .handle = handle,
                                        .device = device,
                                        .idle_blocks = LIST_INITIALIZER(context->idle_blocks)};
        contexts.all[number = contexts.count] = context;
        contexts.count++;
    }
    pthread_mutex_unlock(&contexts.lock);
    return number;
}

struct sluice_memory gpu_context_admit(const void *address,
                                       const struct gpu_allocation *allocation) {
    void *handle = allocation->context;
    if (!handle) handle = gpu_driver->context_for(allocation->device);
    int number = find(handle, allocation->device);
    if (number < 0 && (number = add(handle, allocation->device)) < 0) {
        error_explain(MPI_ERR_BUFFER, "buffers have come from over %d GPU contexts; reuse contexts",
                      CONTEXT_LIMIT);
        return (struct sluice_memory){MEMORY_UNUSABLE, 0};
    }
    if (!allocation->has_sync_copies) {
        int entered = gpu_driver->enter(handle);
        /* Another thread must not find the context settled while this one is still waiting. */
        pthread_mutex_lock(&contexts.lock);
        gpu_driver->settle(address);
        pthread_mutex_unlock(&contexts.lock);
        gpu_driver->leave(entered);
    }
    return (struct sluice_memory){gpu_driver->kind, number};
}

int gpu_device_number(struct sluice_memory memory) {
    return contexts.all[memory.device]->device;
}

static void drop_caches(struct gpu_context *context, bool context_lives) {
    gpu_scratch_drop(context, context_lives);
    map_for_each (void, kernel, &context->kernels) gpu_driver->unload(kernel, context_lives);
    map_clear(&context->kernels);
}

static void end_life(struct gpu_context *context) {
    context->life++;
    context->stream = NULL;
    drop_caches(context, false);
}

static uint64_t bounce_id(const struct gpu_context *context) {
    struct gpu_allocation allocation;
    gpu_driver->inspect(context->bounce, &allocation);
    return allocation.place == GPU_PINNED ? allocation.id : 0;
}

static void lock_and_check(struct gpu_context *context) {
    pthread_mutex_lock(&context->lock);
    if (context->stream && bounce_id(context) != context->bounce_id) end_life(context);
}

struct gpu_context *gpu_enter(struct sluice_memory memory) {
    struct gpu_context *context = contexts.all[memory.device];
    lock_and_check(context);
    context->entered = gpu_driver->enter(context->handle);
    if (context->stream) return context;
    context->stream = gpu_driver->stream_create();
    context->bounce = gpu_driver->allocate(GPU_BOUNCE_SIZE, true);
    if (!context->bounce) report_no_memory("a pinned buffer for copies from a GPU");
    context->bounce_id = bounce_id(context);
    return context;
}

bool gpu_enter_life(struct gpu_context *context, uint64_t life) {
    lock_and_check(context);
    bool lives = context->stream && context->life == life;
    if (lives)
        context->entered = gpu_driver->enter(context->handle);
    else
        pthread_mutex_unlock(&context->lock);
    return lives;
}

void gpu_leave(struct gpu_context *context) {
    gpu_driver->leave(context->entered);
    pthread_mutex_unlock(&context->lock);
}

void gpu_launch(struct gpu_context *context, struct gpu_kernel kernel, int64_t items,
                const uint64_t arguments[GPU_KERNEL_ARGUMENTS]) {
    uint64_t key = 0;
    memcpy(&key, &kernel, sizeof kernel);
    void *compiled = map_get(&context->kernels, key);
    if (!compiled) {
        compiled = gpu_driver->compile(kernel);
        if (!map_put(&context->kernels, key, compiled)) report_no_memory("a GPU's kernel");
    }
    gpu_driver->launch(context->stream, compiled, items, arguments);
}

static void close_context(struct gpu_context *context) {
    if (!gpu_enter_life(context, context->life)) return;
    gpu_wait(context);
    drop_caches(context, true);
    gpu_driver->free(context->bounce, true);
    gpu_driver->stream_destroy(context->stream);
    gpu_leave(context);
}

void gpu_contexts_close(void) {
    for (; contexts.count > 0; contexts.count--) {
        close_context(contexts.all[contexts.count - 1]);
        free(contexts.all[contexts.count - 1]);
    }
    free(contexts.all);
    contexts.all = NULL;
}
