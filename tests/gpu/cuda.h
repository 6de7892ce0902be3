/* The calls of CUDA's driver API that the tests make or the stand-in has, with the names, types and
 * values of the driver's manual, so that the tests need no CUDA toolkit. */
#pragma once

#include <stddef.h>

typedef unsigned long long CUdeviceptr, CUmemGenericAllocationHandle;
typedef int CUdevice;
typedef struct CUctx_st *CUcontext;
typedef struct CUstream_st *CUstream;
typedef struct CUevent_st *CUevent;
typedef struct CUmod_st *CUmodule;
typedef struct CUfunc_st *CUfunction;
typedef struct {
    char reserved[64];
} CUipcMemHandle;
typedef struct {
    int type, id;
} CUmemLocation;
typedef struct {
    int type, requestedHandleTypes;
    CUmemLocation location;
    void *win32HandleMetaData;
    unsigned char allocFlags[8];
} CUmemAllocationProp;
typedef struct {
    CUmemLocation location;
    int flags;
} CUmemAccessDesc;

typedef enum {
    CUDA_SUCCESS = 0,
    CUDA_ERROR_INVALID_VALUE = 1,
    CUDA_ERROR_OUT_OF_MEMORY = 2,
    CUDA_ERROR_NOT_INITIALIZED = 3,
    CUDA_ERROR_INVALID_DEVICE = 101,
    CUDA_ERROR_INVALID_CONTEXT = 201,
    CUDA_ERROR_ALREADY_MAPPED = 208,
    CUDA_ERROR_PEER_ACCESS_UNSUPPORTED = 217,
    CUDA_ERROR_INVALID_PTX = 218,
    CUDA_ERROR_INVALID_HANDLE = 400,
    CUDA_ERROR_NOT_FOUND = 500,
    CUDA_ERROR_NOT_READY = 600,
    CUDA_ERROR_ILLEGAL_ADDRESS = 700,
    CUDA_ERROR_MISALIGNED_ADDRESS = 716,
    CUDA_ERROR_NOT_SUPPORTED = 801,
} CUresult;

enum {
    CU_POINTER_ATTRIBUTE_CONTEXT = 1,
    CU_POINTER_ATTRIBUTE_MEMORY_TYPE = 2,
    CU_POINTER_ATTRIBUTE_SYNC_MEMOPS = 6,
    CU_POINTER_ATTRIBUTE_BUFFER_ID = 7,
    CU_POINTER_ATTRIBUTE_IS_MANAGED = 8,
    CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9,
    CU_POINTER_ATTRIBUTE_RANGE_START_ADDR = 11,
    CU_POINTER_ATTRIBUTE_RANGE_SIZE = 12,
    CU_MEMORYTYPE_HOST = 1,
    CU_MEMORYTYPE_DEVICE = 2,
    CU_CTX_MAP_HOST = 8,
    CU_CTX_SYNC_MEMOPS = 128,
    CU_STREAM_NON_BLOCKING = 1,
    CU_MEM_ATTACH_GLOBAL = 1,
    CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS = 1,
    CU_MEM_ALLOCATION_TYPE_PINNED = 1,
    CU_MEM_LOCATION_TYPE_DEVICE = 1,
    CU_MEM_ACCESS_FLAGS_PROT_READWRITE = 3,
    CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD = 1,
};

#define CU_STREAM_LEGACY ((CUstream)1)

/* Those that the tests call. */
// clang-format off
#define TESTS_FUNCTIONS(F)                                                                         \
    F(cuInit, (unsigned flags))                                                                    \
    F(cuDeviceGetCount, (int *count))                                                              \
    F(cuDevicePrimaryCtxRetain, (CUcontext *context, CUdevice device))                             \
    F(cuDevicePrimaryCtxReset_v2, (CUdevice device))                                               \
    F(cuDevicePrimaryCtxGetState, (CUdevice device, unsigned *flags, int *active))                 \
    F(cuCtxCreate_v2, (CUcontext *context, unsigned flags, CUdevice device))                       \
    F(cuCtxDestroy_v2, (CUcontext context))                                                        \
    F(cuCtxSetCurrent, (CUcontext context))                                                        \
    F(cuCtxGetCurrent, (CUcontext *context))                                                       \
    F(cuStreamSynchronize, (CUstream stream))                                                      \
    F(cuMemAlloc_v2, (CUdeviceptr *address, size_t size))                                          \
    F(cuMemAllocManaged, (CUdeviceptr *address, size_t size, unsigned flags))                      \
    F(cuMemAllocAsync, (CUdeviceptr *address, size_t size, CUstream stream))                       \
    F(cuMemFree_v2, (CUdeviceptr address))                                                         \
    F(cuMemHostAlloc, (void **address, size_t size, unsigned flags))                               \
    F(cuMemFreeHost, (void *address))                                                              \
    F(cuMemAddressReserve, (CUdeviceptr *address, size_t size, size_t alignment, CUdeviceptr hint, \
                            unsigned long long flags))                                             \
    F(cuMemCreate, (CUmemGenericAllocationHandle *handle, size_t size,                             \
                    const CUmemAllocationProp *properties, unsigned long long flags))              \
    F(cuMemMap, (CUdeviceptr address, size_t size, size_t offset,                                  \
                 CUmemGenericAllocationHandle handle, unsigned long long flags))                   \
    F(cuMemSetAccess, (CUdeviceptr address, size_t size, const CUmemAccessDesc *access,            \
                       size_t count))                                                              \
    F(cuMemcpy, (CUdeviceptr to, CUdeviceptr from, size_t size))
// clang-format on
