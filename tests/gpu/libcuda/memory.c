/* Allocations of every sort, what the driver tells about them, and sharing them. */
#include "driver.h"
#include "gpu/libcuda/stand_in.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

enum { DEVICE_PAGE = 2 << 20 };

size_t stand_in_room = SIZE_MAX;

static struct allocation *allocations;
static uint64_t ids_given;

struct allocation *allocation_at(CUdeviceptr address) {
    for (struct allocation *each = allocations; each; each = each->next)
        if (address - each->base < each->size && each->sort != FREED) return each;
    return NULL;
}

static uintptr_t map(size_t size, int protection) {
    void *pages = mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED) misuse("out of address space");
    return (uintptr_t)pages;
}

/* The newest freed range of the size if there is one, and else whole pages of a device's size. */
static CUdeviceptr take_addresses(size_t size) {
    static CUdeviceptr mirrors = STAND_IN_MIRROR;
    for (struct allocation **link = &allocations, *each; (each = *link); link = &each->next) {
        if (each->sort != FREED || each->size != size) continue;
        CUdeviceptr base = each->base;
        *link = each->next;
        free(each);
        return base;
    }
    if (size == STAND_IN_MIRROR_SIZE) return mirrors += STAND_IN_MIRROR_SIZE;
    return (map(size + 2UL * DEVICE_PAGE, PROT_NONE) + DEVICE_PAGE - 1) & -(uintptr_t)DEVICE_PAGE;
}

static struct allocation *add(struct allocation model) {
    struct allocation *allocation = malloc(sizeof *allocation);
    *allocation = model;
    allocation->id = ++ids_given;
    allocation->next = allocations;
    stand_in_objects++;
    return allocations = allocation;
}

static CUresult allocate(enum memory_sort sort, CUdeviceptr *address, size_t size) {
    NEED_CONTEXT(context);
    if (size == 0) return CUDA_ERROR_INVALID_VALUE;
    if (sort != PINNED && size > stand_in_room) return CUDA_ERROR_OUT_OF_MEMORY;
    uintptr_t backing = map(size, PROT_READ | PROT_WRITE);
    *address = sort == PINNED || sort == MANAGED ? backing : take_addresses(size);
    add((struct allocation){sort, *address, size, backing,
                            .context = sort == POOLED ? NULL : context, .device = context->device});
    return CUDA_SUCCESS;
}

static void release(struct allocation *allocation) {
    if (allocation->sort != IMPORTED && !allocation->is_exported && allocation->backing)
        munmap((void *)allocation->backing, allocation->size);
    if (allocation->base == allocation->backing) allocation->size = 0; /* no range to reuse */
    allocation->sort = FREED;
    stand_in_objects--;
}

void allocations_destroy(CUcontext context) {
    for (struct allocation *each = allocations; each; each = each->next)
        if (each->context == context && each->sort != FREED) release(each);
}

CUresult stand_in_mirror_host(void) {
    NEED_CONTEXT(context);
    add((struct allocation){PLAIN, STAND_IN_MIRROR, STAND_IN_MIRROR_SIZE, .context = context,
                            .device = context->device});
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size) {
    return allocate(PLAIN, address, size);
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t size, unsigned flags) {
    return flags ? allocate(MANAGED, address, size) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t size, CUstream stream) {
    (void)stream;
    return allocate(POOLED, address, size);
}

CUresult cuMemHostAlloc(void **address, size_t size, unsigned flags) {
    (void)flags;
    CUdeviceptr made = 0;
    CUresult result = allocate(PINNED, &made, size);
    *address = (void *)made;
    return result;
}

static CUresult free_memory(CUdeviceptr address, bool is_pinned) {
    NEED_CONTEXT(context);
    struct allocation *allocation = allocation_at(address);
    if (!allocation || allocation->base != address || allocation->sort > POOLED ||
        (allocation->sort == PINNED) != is_pinned)
        return CUDA_ERROR_INVALID_VALUE;
    context_finish(context);
    release(allocation);
    return CUDA_SUCCESS;
}

CUresult cuMemFree_v2(CUdeviceptr address) {
    return free_memory(address, false);
}

CUresult cuMemFreeHost(void *address) {
    return free_memory((uintptr_t)address, true);
}

/* Virtual memory, as far as one whole mapping of a reserved range. A handle is a device. */

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t size, size_t alignment, CUdeviceptr hint,
                             unsigned long long flags) {
    LOCKED;
    (void)alignment, (void)hint, (void)flags;
    add((struct allocation){.sort = RESERVED, *address = take_addresses(size), size});
    return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                     const CUmemAllocationProp *properties, unsigned long long flags) {
    *handle = properties->location.id;
    return flags || size % DEVICE_PAGE ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags) {
    LOCKED;
    struct allocation *range = allocation_at(address);
    if (!range || range->size != size || offset || flags) return CUDA_ERROR_INVALID_VALUE;
    range->backing = map(size, PROT_READ | PROT_WRITE);
    range->device = (int)handle;
    return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc *access,
                        size_t count) {
    LOCKED;
    (void)size, (void)access, (void)count;
    allocation_at(address)->sort = MAPPED;
    return CUDA_SUCCESS;
}

/* An address that the driver does not know is no error here: all its attributes are zero. */
CUresult cuPointerGetAttributes(unsigned count, const int *names, void **values,
                                CUdeviceptr address) {
    LOCKED;
    if (!is_initialized) return CUDA_ERROR_NOT_INITIALIZED;
    const struct allocation *found = allocation_at(address), none = {.device = -2};
    if (!found || found->sort == RESERVED) found = &none;
    for (unsigned i = 0; i < count; i++) {
        switch (names[i]) {
        case CU_POINTER_ATTRIBUTE_CONTEXT:
            *(CUcontext *)values[i] = found->context;
            break;
        case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
            *(unsigned *)values[i] = found == &none          ? 0
                                     : found->sort == PINNED ? CU_MEMORYTYPE_HOST
                                                             : CU_MEMORYTYPE_DEVICE;
            break;
        case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
            *(unsigned *)values[i] = found->has_sync_memops;
            break;
        case CU_POINTER_ATTRIBUTE_BUFFER_ID:
            *(unsigned long long *)values[i] = found->id;
            break;
        case CU_POINTER_ATTRIBUTE_IS_MANAGED:
            *(unsigned *)values[i] = found->sort == MANAGED;
            break;
        case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
            *(int *)values[i] = found->device;
            break;
        case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
            memcpy(values[i], &found->base, sizeof found->base);
            break;
        case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
            *(size_t *)values[i] = found->size;
            break;
        default:
            return CUDA_ERROR_INVALID_VALUE;
        }
    }
    return CUDA_SUCCESS;
}

CUresult cuPointerSetAttribute(const void *value, int name, CUdeviceptr address) {
    NEED_CONTEXT(context);
    struct allocation *allocation = allocation_at(address);
    if (!allocation || name != CU_POINTER_ATTRIBUTE_SYNC_MEMOPS) return CUDA_ERROR_INVALID_VALUE;
    if (allocation->sort == MAPPED) return CUDA_ERROR_NOT_SUPPORTED;
    allocation->has_sync_memops = *(const unsigned *)value;
    context_finish_copies(context);
    return CUDA_SUCCESS;
}

static bool fits(CUdeviceptr address, size_t size) {
    struct allocation *allocation = allocation_at(address);
    return !allocation || address + size <= allocation->base + allocation->size;
}

bool copy_is_valid(CUdeviceptr to, CUdeviceptr from, size_t size) {
    return fits(to, size) && fits(from, size);
}

static void *bytes_of(const struct allocation *allocation, CUdeviceptr address) {
    return (void *)(allocation ? allocation->backing + (address - allocation->base) : address);
}

void *stand_in_bytes(CUdeviceptr address) {
    LOCKED;
    return bytes_of(allocation_at(address), address);
}

void copy_now(CUdeviceptr to, CUdeviceptr from, size_t size) {
    struct allocation *target = allocation_at(to), *source = allocation_at(from);
    struct iovec here = {bytes_of(target, to), size}, there = {bytes_of(source, from), size};
    if (target && target->sort == IMPORTED) misuse("writes to imported memory are not imitated");
    if (!source || source->sort != IMPORTED) {
        memmove(here.iov_base, there.iov_base, size);
        return;
    }
    ssize_t done = process_vm_readv(source->owner, &here, 1, &there, 1, 0);
    if (done <= 0) misuse("imported memory was read after its owner had let go of it");
    if ((size_t)done < size) copy_now(to + done, from + done, size - done);
}

struct ipc_handle {
    pid_t owner;
    uint64_t id;
    CUdeviceptr base;
    uintptr_t backing;
    size_t size;
};

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr address) {
    NEED_CONTEXT(context);
    struct allocation *own = allocation_at(address);
    if (!own || own->sort != PLAIN || own->base != address) return CUDA_ERROR_INVALID_VALUE;
    own->is_exported = true;
    memset(handle, 0xee, sizeof *handle);
    memcpy(handle, &(struct ipc_handle){getpid(), own->id, own->base, own->backing, own->size},
           sizeof(struct ipc_handle));
    return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle_v2(CUdeviceptr *address, CUipcMemHandle handle, unsigned flags) {
    NEED_CONTEXT(context);
    struct ipc_handle theirs;
    memcpy(&theirs, &handle, sizeof theirs);
    if (flags != CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS) return CUDA_ERROR_INVALID_VALUE;
    if (theirs.owner == getpid()) return CUDA_ERROR_INVALID_CONTEXT;
    if (getenv("STAND_IN_CUDA_NO_PEERS")) return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
    for (struct allocation *each = allocations; each; each = each->next) {
        if (each->sort != IMPORTED || each->owner != theirs.owner ||
            each->device != context->device)
            continue;
        /* Only one context of a device may have any of another process's memory open. */
        if (each->context != context) return CUDA_ERROR_INVALID_CONTEXT;
        if (each->owners_base != theirs.base) continue;
        if (each->owners_id != theirs.id) return CUDA_ERROR_ALREADY_MAPPED;
        each->opened++;
        *address = each->base;
        return CUDA_SUCCESS;
    }
    add((struct allocation){IMPORTED, *address = take_addresses(theirs.size), theirs.size,
                            theirs.backing, theirs.owner, .owners_id = theirs.id,
                            .owners_base = theirs.base, .context = context,
                            .device = context->device, .opened = 1});
    return CUDA_SUCCESS;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) {
    NEED_CONTEXT(context);
    struct allocation *import = allocation_at(address);
    if (!import || import->sort != IMPORTED || import->context != context)
        misuse("cuIpcCloseMemHandle of what this context has not opened");
    if (--import->opened == 0) release(import);
    return CUDA_SUCCESS;
}

/* The descriptor holds the address of the bytes, which the stand-in for a network card reads. */
CUresult cuMemGetHandleForAddressRange(void *handle, CUdeviceptr address, size_t size, int type,
                                       unsigned long long flags) {
    NEED_CONTEXT(context);
    struct allocation *own = allocation_at(address);
    size_t page = getpagesize();
    if (!own || own->sort != PLAIN || (address | size) % page || flags ||
        !fits(address, size - page + 1) || type != CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD)
        return CUDA_ERROR_INVALID_VALUE;
    own->is_exported = true;
    struct iovec bytes = {bytes_of(own, address), size};
    int fd = *(int *)handle = memfd_create("dma-buf", MFD_CLOEXEC);
    return write(fd, &bytes, sizeof bytes) == sizeof bytes ? CUDA_SUCCESS
                                                           : CUDA_ERROR_OUT_OF_MEMORY;
}
