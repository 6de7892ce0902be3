/* A GPU for a test, through whichever libcuda.so.1 the loader finds: the stand-in or a real one. */
#pragma once

#include "check.h"
#include "gpu/cuda.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>

static struct {
#define DECLARE(name, parameters) CUresult(*name) parameters; // NOLINT(*-macro-parentheses)
    TESTS_FUNCTIONS(DECLARE)
    void *library;
    CUcontext context;
    int device, device_count;
} cuda;

#define CUDA(function, ...) EXPECT_EQUAL(cuda.function(__VA_ARGS__), CUDA_SUCCESS)

/* False if there is no GPU. */
static inline bool gpu_load(void) {
    if (!(cuda.library = dlopen("libcuda.so.1", RTLD_NOW))) return false;
#define FIND(name, parameters) EXPECT(cuda.name = dlsym(cuda.library, #name));
    TESTS_FUNCTIONS(FIND)
    return !cuda.cuInit(0) && !cuda.cuDeviceGetCount(&cuda.device_count) && cuda.device_count;
}

static inline void gpu_choose(int device) {
    cuda.device = device % cuda.device_count;
    CUDA(cuDevicePrimaryCtxRetain, &cuda.context, cuda.device);
    CUDA(cuCtxSetCurrent, cuda.context);
}

/* Loads the driver after MPI_Init and its first calls, as a program of CUDA's runtime does. */
static inline void gpu_test_begin(int thread_level) {
    test_begin_threads(thread_level);
    MPI_Allreduce(MPI_IN_PLACE, &(int){0}, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (!gpu_load()) {
        MPI_Finalize();
        exit(77);
    }
    gpu_choose(world_rank);
}

enum sort { HOST, PINNED, DEVICE, MANAGED, POOLED, VIRTUAL, SORTS };

static inline CUdeviceptr map_virtual(size_t size) {
    CUmemLocation location = {CU_MEM_LOCATION_TYPE_DEVICE, cuda.device};
    CUmemGenericAllocationHandle handle;
    CUdeviceptr address;
    size = (size + (2 << 20) - 1) & -(size_t)(2 << 20);
    CUDA(cuMemAddressReserve, &address, size, 0, 0, 0);
    CUDA(cuMemCreate, &handle, size,
         &(CUmemAllocationProp){CU_MEM_ALLOCATION_TYPE_PINNED, .location = location}, 0);
    CUDA(cuMemMap, address, size, 0, handle, 0);
    CUDA(cuMemSetAccess, address, size,
         &(CUmemAccessDesc){location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE}, 1);
    return address;
}

static inline void *gpu_allocate(enum sort sort, size_t size) {
    CUdeviceptr address = 0;
    void *pinned;
    if (sort == HOST) return must_allocate(size, 1);
    if (sort == PINNED) return CUDA(cuMemHostAlloc, &pinned, size, 0), pinned;
    if (sort == DEVICE) CUDA(cuMemAlloc_v2, &address, size);
    if (sort == MANAGED) CUDA(cuMemAllocManaged, &address, size, CU_MEM_ATTACH_GLOBAL);
    if (sort == POOLED) CUDA(cuMemAllocAsync, &address, size, NULL);
    if (sort == VIRTUAL) address = map_virtual(size);
    CUDA(cuStreamSynchronize, NULL);
    return (void *)address;
}

static inline void gpu_free(void *device_memory) {
    CUDA(cuMemFree_v2, (uintptr_t)device_memory);
}

/* As cudaMemcpy, which may return before the data is on the device. */
static inline void gpu_copy(void *to, const void *from, size_t size) {
    CUDA(cuMemcpy, (uintptr_t)to, (uintptr_t)from, size);
}

static inline unsigned char *pattern(size_t size, int seed) {
    unsigned char *bytes = must_allocate(size, 1);
    for (size_t i = 0; i < size; i++) bytes[i] = i * 7 + i / 251 + (size_t)seed * 13;
    return bytes;
}

static inline void gpu_fill(void *memory, size_t size, int seed) {
    unsigned char *bytes = pattern(size, seed);
    gpu_copy(memory, bytes, size);
    free(bytes);
}

static inline bool gpu_holds(const void *memory, const void *expected, size_t size) {
    void *found = must_allocate(size, 1);
    gpu_copy(found, memory, size);
    bool is_equal = memcmp(found, expected, size) == 0;
    free(found);
    return is_equal;
}

static inline bool gpu_holds_pattern(const void *memory, size_t size, int seed) {
    unsigned char *expected = pattern(size, seed);
    bool is_equal = gpu_holds(memory, expected, size);
    free(expected);
    return is_equal;
}
