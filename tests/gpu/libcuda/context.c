/* Devices, contexts and errors. */
#include "driver.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>

bool is_initialized;
int stand_in_objects;

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static struct CUctx_st contexts[DEVICES + 8]; /* the primary ones first */
static _Thread_local CUcontext stack[8];
static _Thread_local int depth, capture_mode;

int driver_lock(void) {
    return pthread_mutex_lock(&lock);
}

void driver_unlock(const int *unused) {
    (void)unused;
    pthread_mutex_unlock(&lock);
}

void misuse(const char *what) {
    fprintf(stderr, "stand-in CUDA driver: %s\n", what);
    abort();
}

CUcontext current_context(void) {
    return depth && stack[depth - 1]->is_active ? stack[depth - 1] : NULL;
}

void require_alive(CUcontext context, unsigned life) {
    if (!context->is_active || context->life != life) misuse("a handle has outlived its context");
}

/* Other processes read this one's memory in place of a GPU's. */
CUresult cuInit(unsigned flags) {
    LOCKED;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0UL, 0UL, 0UL);
    is_initialized = true;
    return flags ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
    *count = DEVICES;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    *device = ordinal;
    return ordinal >= 0 && ordinal < DEVICES ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

static CUcontext start(CUcontext context, CUdevice device) {
    if (context->is_active) return context;
    *context = (struct CUctx_st){device, context->references, true, .life = context->life + 1};
    context->legacy = (struct CUstream_st){.context = context, .life = context->life};
    return context;
}

CUresult cuCtxDestroy_v2(CUcontext context) {
    LOCKED;
    if (!context->is_active) return CUDA_SUCCESS;
    context_finish(context);
    allocations_destroy(context);
    context->is_active = false;
    if (context >= contexts + DEVICES && depth && stack[depth - 1] == context) depth--;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    LOCKED;
    *context = start(&contexts[device], device);
    contexts[device].references++;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
    LOCKED;
    if (!contexts[device].references) return CUDA_ERROR_INVALID_CONTEXT;
    return --contexts[device].references ? CUDA_SUCCESS : cuCtxDestroy_v2(&contexts[device]);
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device) {
    return cuCtxDestroy_v2(&contexts[device]);
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active) {
    LOCKED;
    *flags = 0;
    *active = contexts[device].is_active;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
    LOCKED;
    if (!context || !context->is_active) return CUDA_ERROR_INVALID_CONTEXT;
    if (depth == sizeof stack / sizeof(CUcontext)) misuse("contexts are pushed and never popped");
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext *context) {
    if (!depth) return CUDA_ERROR_INVALID_CONTEXT;
    *context = stack[--depth];
    return CUDA_SUCCESS;
}

CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device) {
    LOCKED;
    (void)flags;
    for (size_t i = DEVICES; i < sizeof contexts / sizeof *contexts; i++)
        if (!contexts[i].is_active)
            return cuCtxPushCurrent_v2(*context = start(contexts + i, device));
    return CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    if (depth) depth--;
    return context ? cuCtxPushCurrent_v2(context) : CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
    *context = depth ? stack[depth - 1] : NULL;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
    NEED_CONTEXT(context);
    *device = context->device;
    return CUDA_SUCCESS;
}

/* Mapping the host's memory is always on, and not a flag that can be set. */
CUresult cuCtxGetFlags(unsigned *flags) {
    NEED_CONTEXT(context);
    *flags = context->flags | CU_CTX_MAP_HOST;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetFlags(unsigned flags) {
    NEED_CONTEXT(context);
    if (flags & CU_CTX_MAP_HOST) return CUDA_ERROR_INVALID_VALUE;
    context->flags = flags;
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(int *mode) {
    int previous = capture_mode;
    capture_mode = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **name) {
    switch (error) {
#define NAME(code)                                                                                 \
    case code:                                                                                     \
        *name = #code;                                                                             \
        return CUDA_SUCCESS
        NAME(CUDA_ERROR_INVALID_VALUE);
        NAME(CUDA_ERROR_INVALID_CONTEXT);
        NAME(CUDA_ERROR_ALREADY_MAPPED);
        NAME(CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
        NAME(CUDA_ERROR_INVALID_PTX);
        NAME(CUDA_ERROR_INVALID_HANDLE);
        NAME(CUDA_ERROR_ILLEGAL_ADDRESS);
        NAME(CUDA_ERROR_MISALIGNED_ADDRESS);
    default:
        *name = NULL;
        return CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult cuGetErrorString(CUresult error, const char **words) {
    return cuGetErrorName(error, words);
}
