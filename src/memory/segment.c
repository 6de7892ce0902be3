/* The memfd starts with a header, and ranges follow. The file is sparse, so a range that has been
 * released costs no memory. It is used again all the same, because the file's length counts against
 * `ulimit -f`: the header lists the holes, and a new range takes the first that is large enough. */
#include "memory/segment.h"

#include "base/error.h"
#include "boot/boot.h"
#include "config/parameters.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

/* There is a range in use between any two holes, and by default Linux lets a process have no more
 * mappings than this. */
enum { HOLE_LIMIT = 1 << 16 };

struct hole {
    int64_t start, end;
};

struct header {
    _Atomic int owner; /* of the lock on all the rest: its local rank plus 1, or 0 */
    int hole_count;
    int64_t used;                     /* bytes from the first range's start to the last one's end */
    int64_t area_offsets[AREA_COUNT]; /* 0 until a rank has placed the area */
    struct hole holes[HOLE_LIMIT];    /* in order; none touches another, or the end */
};

static struct header *header;

/* Each rank keeps a record lock on one byte of the memfd, which the kernel drops as it dies. */
static struct flock sign_of_life(int local_rank) {
    return (struct flock){
        .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = local_rank, .l_len = 1};
}

bool segment_user_is_gone(int local_rank) {
    struct flock sign = sign_of_life(local_rank);
    return parameters.mpi_ft_enable && local_rank != boot.local_rank &&
           fcntl(boot.segment_fd, F_GETLK, &sign) == 0 && sign.l_type == F_UNLCK;
}

/* The holder makes one system call at most and waits for nothing, so this needs no polling. Acquire
 * and release pass the header's contents from one holder to the next. */
bool segment_lock(_Atomic int *owner) {
    for (;; sched_yield()) {
        /* Those who wait only read, so that a hundred of them do not hold up the holder's release.
         */
        int holder = atomic_load_explicit(owner, memory_order_relaxed);
        if ((!holder || segment_user_is_gone(holder - 1)) &&
            atomic_compare_exchange_strong_explicit(owner, &holder, boot.local_rank + 1,
                                                    memory_order_acquire, memory_order_relaxed))
            return holder != 0;
    }
}

/* A holder that dies can leave only the list of holes half changed, so that list is emptied. */
static void lock_header(void) {
    if (segment_lock(&header->owner)) header->hole_count = 0;
}

void segment_unlock(_Atomic int *owner) {
    atomic_store_explicit(owner, 0, memory_order_release);
}

static int64_t whole_pages(size_t size) {
    return (int64_t)round_up(size ? size : 1, getpagesize());
}

/* Unlike ftruncate, fallocate cannot undo another rank's growth. */
static int extend_to(int64_t end) {
    /* Past the limit the kernel would kill the rank with SIGXFSZ. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && (rlim_t)end > limit.rlim_cur)
        return error_raise(MPI_ERR_NO_MEM,
                           "shared memory needs a file size limit of %lld bytes; raise `ulimit -f`",
                           (long long)end);
    if (TEMP_FAILURE_RETRY(fallocate(boot.segment_fd, 0, end - 1, 1)))
        return error_raise_errno(MPI_ERR_NO_MEM, "cannot enlarge the host's shared memory");
    return MPI_SUCCESS;
}

static int64_t end_of_ranges(void) {
    return whole_pages(sizeof *header) + header->used;
}

static void hole_remove(struct hole *hole) {
    const struct hole *last = header->holes + --header->hole_count;
    memmove(hole, hole + 1, (size_t)(last - hole) * sizeof *hole);
}

/* Joins a released range to the holes beside it. With the list full, it is not used again. */
static void hole_add(struct hole added) {
    struct hole *hole = header->holes;
    while (hole < header->holes + header->hole_count && hole->end < added.start) hole++;
    while (hole < header->holes + header->hole_count && hole->start <= added.end) {
        added = (struct hole){min64(added.start, hole->start), max64(added.end, hole->end)};
        hole_remove(hole);
    }
    if (added.end == end_of_ranges()) {
        header->used -= added.end - added.start;
    } else if (header->hole_count < HOLE_LIMIT) {
        const struct hole *end = header->holes + header->hole_count++;
        memmove(hole + 1, hole, (size_t)(end - hole) * sizeof *hole);
        *hole = added;
    }
}

/* Needs the lock. */
static int take_range(size_t size, int64_t *offset) {
    if (size > (size_t)1 << 47)
        return error_raise(MPI_ERR_NO_MEM,
                           "%zu bytes of shared memory is more than a process can "
                           "map; ask for less",
                           size);
    int64_t length = whole_pages(size);
    for (struct hole *hole = header->holes; hole < header->holes + header->hole_count; hole++) {
        if (hole->end - hole->start < length) continue;
        *offset = hole->start;
        hole->start += length;
        if (hole->start == hole->end) hole_remove(hole);
        return MPI_SUCCESS;
    }
    TRY(extend_to(end_of_ranges() + length));
    *offset = end_of_ranges();
    header->used += length;
    return MPI_SUCCESS;
}

int segment_reserve(size_t size, int64_t *offset) {
    lock_header();
    int error = take_range(size, offset);
    segment_unlock(&header->owner);
    return error;
}

int segment_map(int64_t offset, size_t size, void **address) {
    void *mapped =
        mmap(NULL, whole_pages(size), PROT_READ | PROT_WRITE, MAP_SHARED, boot.segment_fd, offset);
    if (mapped == MAP_FAILED)
        return error_raise_errno(MPI_ERR_NO_MEM, "cannot map %zu bytes of shared memory", size);
    *address = mapped;
    return MPI_SUCCESS;
}

void segment_unmap(void *address, size_t size) {
    munmap(address, whole_pages(size));
}

void segment_release(int64_t offset, size_t size) {
    /* This also zeroes the range, without which it cannot be handed out again. */
    if (TEMP_FAILURE_RETRY(fallocate(boot.segment_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                                     offset, whole_pages(size))))
        return;
    lock_header();
    hole_add((struct hole){offset, offset + whole_pages(size)});
    segment_unlock(&header->owner);
}

int segment_map_area(enum segment_area area, size_t size, void **address) {
    int64_t *placed = &header->area_offsets[area];
    lock_header();
    int64_t offset = *placed;
    int error = offset ? MPI_SUCCESS : take_range(size, &offset);
    /* A rank that is killed here must not leave the area placed in a range that is still free. */
    atomic_signal_fence(memory_order_release);
    if (!error) *placed = offset;
    segment_unlock(&header->owner);
    return error ? error : segment_map(offset, size, address);
}

int segment_init(void) {
    if (boot.segment_fd < 0) return MPI_SUCCESS;
    struct flock sign = sign_of_life(boot.local_rank);
    if (parameters.mpi_ft_enable && fcntl(boot.segment_fd, F_SETLK, &sign))
        return error_raise_errno(MPI_ERR_OTHER, "cannot lock the host's shared memory");
    TRY(extend_to(whole_pages(sizeof *header)));
    return segment_map(0, sizeof *header, (void **)&header);
}

void segment_finalize(void) {
    if (header) segment_unmap(header, sizeof *header);
    header = NULL;
}
