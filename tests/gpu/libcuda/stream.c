/* Streams, events, and the work that waits in them. */
#include "driver.h"
#include "gpu/libcuda/stand_in.h"

#include <stdlib.h>
#include <string.h>

struct work {
    struct work *next;
    CUdeviceptr to, from;
    size_t size;
    CUfunction function; /* NULL for a copy */
    unsigned blocks, threads;
    uint64_t parameters[PARAMETER_LIMIT];
    char staged[];
};

struct CUevent_st {
    CUcontext context;
    unsigned life, queries;
    CUstream stream;
    uint64_t position;
};

int stand_in_legacy_waits;

static CUstream resolve(CUstream stream, CUcontext context) {
    if (!stream || stream == CU_STREAM_LEGACY) return &context->legacy;
    require_alive(stream->context, stream->life);
    return stream;
}

static CUresult run_to(CUstream stream, uint64_t position) {
    for (; stream->done < position; stream->done++) {
        struct work *work = stream->first;
        stream->first = work->next;
        if (!work->function)
            copy_now(work->to, work->from, work->size);
        else if (!stream->context->error)
            stream->context->error =
                kernel_run(work->function, work->blocks, work->threads, work->parameters);
        free(work);
    }
    return stream->context->error;
}

static struct work *enqueue(CUstream stream, struct work model, size_t staged) {
    struct work *work = malloc(sizeof *work + staged);
    *work = model;
    *(stream->first ? &stream->last->next : &stream->first) = work;
    stream->queued++;
    return stream->last = work;
}

void context_finish_copies(CUcontext context) {
    run_to(&context->legacy, context->legacy.queued);
}

void context_finish(CUcontext context) {
    context_finish_copies(context);
    for (CUstream each = context->streams; each; each = each->next) run_to(each, each->queued);
}

CUresult cuCtxGetStreamPriorityRange(int *least, int *greatest) {
    NEED_CONTEXT(context);
    *least = 0;
    *greatest = -5;
    return CUDA_SUCCESS;
}

/* Handles are never reused, so that a late use is caught. They stay within a leak checker's reach.
 */
static void *new_handle(size_t size) {
    static void **newest;
    void **memory = calloc(1, sizeof(void *) + size);
    *memory = newest;
    newest = memory;
    stand_in_objects++;
    return memory + 1;
}

CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority) {
    NEED_CONTEXT(context);
    (void)priority;
    if (flags != CU_STREAM_NON_BLOCKING) misuse("blocking streams are not imitated");
    *stream = new_handle(sizeof **stream);
    **stream = (struct CUstream_st){context, context->life, .next = context->streams};
    context->streams = *stream;
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
    NEED_CONTEXT(context);
    stand_in_legacy_waits += stream == CU_STREAM_LEGACY;
    stream = resolve(stream, context);
    return run_to(stream, stream->queued);
}

CUresult cuStreamDestroy_v2(CUstream stream) {
    LOCKED;
    CUresult result = cuStreamSynchronize(stream);
    stream->life = 0;
    stand_in_objects--;
    return result;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    NEED_CONTEXT(context);
    (void)flags;
    *event = new_handle(sizeof **event);
    **event = (struct CUevent_st){context, context->life, .stream = &context->legacy};
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    NEED_CONTEXT(context);
    require_alive(event->context, event->life);
    event->stream = resolve(stream, context);
    event->position = event->stream->queued;
    return event->stream->context == event->context ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuEventSynchronize(CUevent event) {
    LOCKED;
    require_alive(event->context, event->life);
    return run_to(event->stream, event->position);
}

CUresult cuEventQuery(CUevent event) {
    LOCKED;
    require_alive(event->context, event->life);
    if (event->stream->done < event->position && ++event->queries < 4) return CUDA_ERROR_NOT_READY;
    return run_to(event->stream, event->position);
}

CUresult cuEventDestroy_v2(CUevent event) {
    LOCKED;
    require_alive(event->context, event->life);
    event->life = 0;
    stand_in_objects--;
    return CUDA_SUCCESS;
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
    NEED_CONTEXT(context);
    if (!copy_is_valid(to, from, size)) return CUDA_ERROR_INVALID_VALUE;
    enqueue(resolve(stream, context), (struct work){.to = to, .from = from, .size = size}, 0);
    return CUDA_SUCCESS;
}

/* From ordinary memory to a device, it returns as soon as the driver has a copy of the data. */
CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t size) {
    NEED_CONTEXT(context);
    if (!copy_is_valid(to, from, size)) return CUDA_ERROR_INVALID_VALUE;
    struct allocation *target = allocation_at(to);
    bool is_staged = target && target->base != target->backing && !target->has_sync_memops &&
                     !(context->flags & CU_CTX_SYNC_MEMOPS) && !allocation_at(from);
    struct work *work =
        enqueue(&context->legacy, (struct work){.to = to, .from = from, .size = size},
                is_staged ? size : 0);
    if (!is_staged) return cuStreamSynchronize(NULL);
    work->from = (uintptr_t)memcpy(work->staged, (void *)from, size);
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned blocks_y, unsigned blocks_z,
                        unsigned threads, unsigned threads_y, unsigned threads_z, unsigned shared,
                        CUstream stream, void **parameters, void **extra) {
    NEED_CONTEXT(context);
    require_alive(function->context, function->life);
    stream = resolve(stream, context);
    if (function->context != context || stream->context != context)
        return CUDA_ERROR_INVALID_HANDLE;
    if (!blocks || blocks > INT32_MAX || !threads || threads > 1024 || shared || extra ||
        blocks_y * blocks_z * threads_y * threads_z != 1)
        return CUDA_ERROR_INVALID_VALUE;
    struct work *work = enqueue(
        stream, (struct work){.function = function, .blocks = blocks, .threads = threads}, 0);
    for (int i = 0; i < function->parameter_count; i++)
        memcpy(&work->parameters[i], parameters[i], sizeof *work->parameters);
    return CUDA_SUCCESS;
}
