/* The part of CUDA's driver API that Sluice calls, so that building needs no CUDA toolkit. All of
 * it is in drivers from CUDA 11.1 on, but for the optional functions, of 11.7 and 12.1. Handles
 * are plain pointers here, and a device's address is a pointer too, as on every 64-bit system. */
#pragma once

#include "memory/gpu/driver.h"

enum {
    CU_SUCCESS = 0,
    CU_OUT_OF_MEMORY = 2,
    CU_NOT_READY = 600,

    CU_POINTER_CONTEXT = 1,
    CU_POINTER_MEMORY_TYPE = 2,
    CU_POINTER_SYNC_MEMOPS = 6,
    CU_POINTER_BUFFER_ID = 7,
    CU_POINTER_IS_MANAGED = 8,
    CU_POINTER_DEVICE_ORDINAL = 9,
    CU_POINTER_RANGE_START_ADDR = 11,
    CU_POINTER_RANGE_SIZE = 12,

    CU_TYPE_HOST = 1,
    CU_TYPE_DEVICE = 2,

    CU_CTX_MAP_HOST = 8,
    CU_CTX_SYNC_MEMOPS = 128,

    CU_NON_BLOCKING_STREAM = 1,
    CU_CAPTURE_RELAXED = 2,
    CU_EVENT_UNTIMED = 2,
    CU_HOST_PORTABLE = 1,
    CU_HOST_DEVICE_MAP = 2,
    CU_IPC_LAZY_PEER_ACCESS = 1,
    CU_RANGE_DMA_BUF_FD = 1,
};

#define CU_LEGACY_STREAM ((void *)1)

/* Each has the name in the source, the suffix of its symbol, and the parameters. */
// clang-format off
#define CUDA_FUNCTIONS(F)                                                                          \
    F(cuGetErrorName, , (int, const char **))                                                      \
    F(cuGetErrorString, , (int, const char **))                                                    \
    F(cuPointerGetAttributes, , (unsigned, int *, void **, const void *))                          \
    F(cuPointerSetAttribute, , (const void *, int, const void *))                                  \
    F(cuDeviceGet, , (int *, int))                                                                 \
    F(cuDevicePrimaryCtxGetState, , (int, unsigned *, int *))                                      \
    F(cuDevicePrimaryCtxRetain, , (void **, int))                                                  \
    F(cuDevicePrimaryCtxRelease, _v2, (int))                                                       \
    F(cuCtxGetCurrent, , (void **))                                                                \
    F(cuCtxGetDevice, , (int *))                                                                   \
    F(cuCtxGetFlags, , (unsigned *))                                                               \
    F(cuCtxPushCurrent, _v2, (void *))                                                             \
    F(cuCtxPopCurrent, _v2, (void **))                                                             \
    F(cuCtxGetStreamPriorityRange, , (int *, int *))                                               \
    F(cuThreadExchangeStreamCaptureMode, , (int *))                                                \
    F(cuStreamCreateWithPriority, , (void **, unsigned, int))                                      \
    F(cuStreamDestroy, _v2, (void *))                                                              \
    F(cuStreamSynchronize, , (void *))                                                             \
    F(cuEventCreate, , (void **, unsigned))                                                        \
    F(cuEventRecord, , (void *, void *))                                                           \
    F(cuEventQuery, , (void *))                                                                    \
    F(cuEventSynchronize, , (void *))                                                              \
    F(cuEventDestroy, _v2, (void *))                                                               \
    F(cuMemAlloc, _v2, (void **, size_t))                                                          \
    F(cuMemFree, _v2, (void *))                                                                    \
    F(cuMemHostAlloc, , (void **, size_t, unsigned))                                               \
    F(cuMemFreeHost, , (void *))                                                                   \
    F(cuMemcpyAsync, , (void *, const void *, size_t, void *))                                     \
    F(cuModuleLoadData, , (void **, const void *))                                                 \
    F(cuModuleGetFunction, , (void **, void *, const char *))                                      \
    F(cuModuleUnload, , (void *))                                                                  \
    F(cuLaunchKernel, , (void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,       \
                         unsigned, void *, void **, void **))                                      \
    F(cuIpcGetMemHandle, , (struct gpu_ipc_handle *, void *))                                      \
    F(cuIpcOpenMemHandle, _v2, (void **, struct gpu_ipc_handle, unsigned))                         \
    F(cuIpcCloseMemHandle, , (void *))
#define CUDA_OPTIONAL_FUNCTIONS(F)                                                                 \
    F(cuCtxSetFlags, , (unsigned))                                                                 \
    F(cuMemGetHandleForAddressRange, , (void *, void *, size_t, int, unsigned long long))
// clang-format on
