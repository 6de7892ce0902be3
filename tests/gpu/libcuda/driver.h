/* A stand-in for NVIDIA's libcuda.so.1, with two devices, written from the driver's manual. It is
 * as unkind as that allows:
 *
 *   - the CPU faults on a device's address;
 *   - work on a stream is done only when somebody waits for it, so a missed wait gives old data;
 *   - a freed address is given out again at once, while old IPC mappings keep the old data;
 *   - kernels are interpreted from their PTX, and may touch only what their context can reach;
 *   - a stream, event or module that outlives its context ends the process when it is used.
 *
 * With STAND_IN_CUDA_NO_PEERS set, no IPC handle opens. */
#pragma once

#include "gpu/cuda.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define DECLARE(name, parameters) CUresult name parameters;
TESTS_FUNCTIONS(DECLARE)

enum { DEVICES = 2 };

struct work;

struct CUstream_st {
    CUcontext context;
    unsigned life;
    struct work *first, *last;
    uint64_t queued, done;
    struct CUstream_st *next;
};

struct CUctx_st {
    int device, references;
    bool is_active;
    unsigned life;
    CUresult error; /* of a kernel; it sticks */
    struct CUstream_st legacy, *streams;
    unsigned flags;
};

enum memory_sort { PLAIN, MANAGED, PINNED, POOLED, MAPPED, RESERVED, IMPORTED, FREED };

struct allocation {
    enum memory_sort sort;
    CUdeviceptr base;
    size_t size;
    uintptr_t backing; /* where the bytes are, in process `owner` if it is imported */
    pid_t owner;
    uint64_t id, owners_id;
    CUdeviceptr owners_base;
    CUcontext context;
    int device, opened;
    bool has_sync_memops, is_exported;
    struct allocation *next;
};

/* Every function holds the one lock. */
int driver_lock(void);
void driver_unlock(const int *unused);
#define LOCKED const int locked __attribute__((cleanup(driver_unlock), unused)) = driver_lock()

#define NEED_CONTEXT(name)                                                                         \
    LOCKED;                                                                                        \
    CUcontext name = current_context();                                                            \
    if (!(name)) return CUDA_ERROR_INVALID_CONTEXT;                                                \
    if ((name)->error) return (name)->error

extern bool is_initialized;
/* Streams, events, modules, allocations and mappings that exist. */
extern int stand_in_objects;

_Noreturn void misuse(const char *what);
CUcontext current_context(void);
void require_alive(CUcontext context, unsigned life);

struct allocation *allocation_at(CUdeviceptr address);
void allocations_destroy(CUcontext context);
/* False if a range leaves its allocation. */
bool copy_is_valid(CUdeviceptr to, CUdeviceptr from, size_t size);
void copy_now(CUdeviceptr to, CUdeviceptr from, size_t size);

void context_finish(CUcontext context);
/* Ends the copies of cuMemcpy calls that have returned. */
void context_finish_copies(CUcontext context);

struct CUfunc_st {
    CUcontext context;
    unsigned life;
    char name[64];
    int parameter_count, length;
    struct instruction *code;
};

enum { PARAMETER_LIMIT = 8 };

CUresult kernel_run(CUfunction function, unsigned blocks, unsigned threads,
                    const uint64_t *parameters);
