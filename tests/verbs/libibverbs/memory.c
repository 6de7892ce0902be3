/* Protection domains, and what is made in them besides queues. */
#include "fabric.h"

#include <errno.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

struct region {
    struct ibv_mr verbs;
    bool is_dma_buf;
};

static _Atomic uint64_t locked_bytes;

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context) {
    struct domain *domain = zeroed(sizeof *domain);
    domain->verbs = (struct ibv_pd){context, ++fabric->last_domain};
    ((struct context *)context)->children++;
    return &domain->verbs;
}

int ibv_dealloc_pd(struct ibv_pd *pd) {
    require(!((struct domain *)pd)->children, "a protection domain must be empty to be freed");
    ((struct context *)pd->context)->children--;
    free(pd);
    return 0;
}

static uint64_t locked_limit(void) {
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3] = {0};
    struct rlimit limit = {0};
    syscall(SYS_capget, &header, held);
    getrlimit(RLIMIT_MEMLOCK, &limit);
    return settings.no_memlock || held[0].effective & 1U << CAP_IPC_LOCK ? UINT64_MAX
                                                                         : limit.rlim_cur;
}

static size_t page_span(const void *address, size_t size, char **first) {
    size_t page = (size_t)getpagesize(), before = (uintptr_t)address % page;
    *first = (char *)((uintptr_t)address - before);
    return (before + size + page - 1) / page * page;
}

/* As the kernel does, this charges each region for all its pages, and makes them resident. */
static int pin(void *address, size_t size, bool writes) {
    char *first;
    size_t span = page_span(address, size, &first);
    int error = 0;
    if (atomic_fetch_add(&locked_bytes, span) + span > locked_limit())
        error = ENOMEM;
    else if (madvise(first, span, writes ? MADV_POPULATE_WRITE : MADV_POPULATE_READ) != 0)
        error = EFAULT;
    if (error) locked_bytes -= span;
    return error;
}

static bool access_is_valid(size_t length, unsigned access) {
    return length && (access & IBV_ACCESS_LOCAL_WRITE ||
                      !(access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)));
}

/* Requests name the region's first byte, which lies at `memory`, by the address `iova`. */
static struct ibv_mr *region_make(struct ibv_pd *pd, void *memory, size_t length, uint64_t iova,
                                  unsigned access) {
    uint32_t key, tries = 0;
    do {
        require(tries++ < MAX_MR, "the card has no more keys");
        key = ++fabric->last_key;
    } while (!key || !atomic_compare_exchange_strong(&fabric->regions[key % MAX_MR].key,
                                                     &(uint32_t){0}, key));
    struct shared_mr *shared = &fabric->regions[key % MAX_MR];
    shared->domain = pd->handle;
    shared->access = access;
    shared->memory = (uintptr_t)memory;
    shared->start = iova;
    shared->size = length;
    shared->is_on_gpu = false;

    struct region *region = zeroed(sizeof *region);
    region->verbs = (struct ibv_mr){pd->context, pd, memory, length, key, key, key};
    ((struct domain *)pd)->children++;
    fabric->cards[card_of(pd->context)].relaxed_regions += !!(access & IBV_ACCESS_RELAXED_ORDERING);
    return &region->verbs;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                                unsigned int access) {
    if (!access_is_valid(length, access) || ((uintptr_t)addr - iova) % (size_t)getpagesize())
        return refuse(EINVAL);
    int error = pin(addr, length, access & IBV_ACCESS_LOCAL_WRITE);
    return error ? refuse(error) : region_make(pd, addr, length, iova, access);
}

/* Before rdma-core 28, this function had none of the optional flags. */
struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access) {
    if (access & IBV_ACCESS_OPTIONAL_RANGE) return refuse(EINVAL);
    return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, (unsigned)access);
}

/* The stand-in for a GPU's driver gives a descriptor that holds the address and size of the bytes.
 * They are not locked memory. */
struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
                                 int fd, int access) {
    size_t page = (size_t)getpagesize();
    struct iovec bytes;
    if (pread(fd, &bytes, sizeof bytes, 0) != sizeof bytes) return refuse(EBADF);
    if (!access_is_valid(length, (unsigned)access) || iova % page != offset % page ||
        offset + length > bytes.iov_len)
        return refuse(EINVAL);
    struct ibv_mr *region =
        region_make(pd, (char *)bytes.iov_base + offset, length, iova, (unsigned)access);
    ((struct region *)region)->is_dma_buf = true;
    fabric->regions[region->lkey % MAX_MR].is_on_gpu = true;
    region->addr = (void *)offset;
    return region;
}

int ibv_dereg_mr(struct ibv_mr *mr) {
    char *first;
    size_t span = page_span(mr->addr, mr->length, &first);
    fabric->regions[mr->handle % MAX_MR].key = 0;
    if (!((struct region *)mr)->is_dma_buf) locked_bytes -= span;
    ((struct domain *)mr->pd)->children--;
    free(mr);
    return 0;
}

bool region_is_on_gpu(uint32_t key) {
    return fabric->regions[key % MAX_MR].is_on_gpu;
}

/* No key is checked for no bytes. */
bool region_allows(uint32_t domain, struct ibv_sge bytes, uint32_t access) {
    const struct shared_mr *region = &fabric->regions[bytes.lkey % MAX_MR];
    return !bytes.length || (bytes.lkey && region->key == bytes.lkey && region->domain == domain &&
                             (region->access & access) == access && bytes.addr >= region->start &&
                             bytes.addr + bytes.length <= region->start + region->size);
}

struct ibv_sge region_locate(struct ibv_sge bytes) {
    const struct shared_mr *region = &fabric->regions[bytes.lkey % MAX_MR];
    if (bytes.length) bytes.addr += region->memory - region->start;
    return bytes;
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr) {
    if (!path_is_valid(attr)) return refuse(EINVAL);
    int card, error = path_resolve(pd->context, attr, &card);
    if (error) return refuse(error);
    struct address_handle *handle = zeroed(sizeof *handle);
    *handle = (struct address_handle){{pd->context, pd, 0}, card};
    ((struct domain *)pd)->children++;
    return &handle->verbs;
}

int ibv_destroy_ah(struct ibv_ah *ah) {
    ((struct domain *)ah->pd)->children--;
    free(ah);
    return 0;
}
