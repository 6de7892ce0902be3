/* The library is compiled with -fsanitize=thread, which makes each of its loads and stores call a
 * function of the sanitizer's runtime. This file stands in for that runtime. The linker also sends
 * here the calls of the C library that copy memory, tell the time or wait (CMakeLists.txt). */
#include "hooks.h"

#include "coherence.h"
#include "cores.h"

#include <math.h>
#include <poll.h>
#include <sched.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

static const size_t SEGMENT_LIMIT = (size_t)16 << 30;
static const double SYSTEM_CALL_NS = 300, PIN_PAGE_NS = 100;
static const int FIRST_PID = 1000;

static int segment_fd;
static char *segment;

void hooks_open(void) {
    segment_fd = memfd_create("cache_model", MFD_CLOEXEC);
    segment = mmap(NULL, SEGMENT_LIMIT, PROT_READ | PROT_WRITE, MAP_SHARED, segment_fd, 0);
    if (segment == MAP_FAILED) fail("cannot map the host's shared memory: %m");
    coherence_open(segment, SEGMENT_LIMIT);
}

int model_rank(void) {
    return core->number;
}

int model_size(void) {
    return machine.ranks;
}

int model_segment(void) {
    return segment_fd;
}

void model_relax(void) {
    core_idle();
}

void model_prefetch_for_write(const void *address) {
    coherence_access(address, 1, PREFETCH_FOR_WRITE);
}

/* NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses): the compiler and the linker
 * choose these names */

/* The sanitizer's runtime. Only one core runs at a time, so no access needs to be atomic. */

#define PLAIN_ACCESSES(size)                                                                       \
    void __tsan_read##size(void *address) {                                                        \
        coherence_access(address, size, READ);                                                     \
    }                                                                                              \
    void __tsan_write##size(void *address) {                                                       \
        coherence_access(address, size, WRITE);                                                    \
    }

#define UPDATE(bits, name, result)                                                                 \
    uint##bits##_t __tsan_atomic##bits##_##name(uint##bits##_t *word, uint##bits##_t operand) {    \
        coherence_access(word, sizeof *word, ATOMIC_UPDATE);                                       \
        uint##bits##_t old = *word;                                                                \
        *word = result;                                                                            \
        return old;                                                                                \
    }

#define COMPARE_EXCHANGE(bits, strength)                                                           \
    bool __tsan_atomic##bits##_compare_exchange_##strength(                                        \
        uint##bits##_t *word, uint##bits##_t *expected, uint##bits##_t value) {                    \
        coherence_access(word, sizeof *word, ATOMIC_UPDATE);                                       \
        bool is_expected = *word == *expected;                                                     \
        *expected = *word;                                                                         \
        if (is_expected) *word = value;                                                            \
        return is_expected;                                                                        \
    }

#define ATOMIC_ACCESSES(bits)                                                                      \
    uint##bits##_t __tsan_atomic##bits##_load(const uint##bits##_t *word) {                        \
        coherence_access(word, sizeof *word, ATOMIC_READ);                                         \
        return *word;                                                                              \
    }                                                                                              \
    void __tsan_atomic##bits##_store(uint##bits##_t *word, uint##bits##_t value) {                 \
        coherence_access(word, sizeof *word, ATOMIC_WRITE);                                        \
        *word = value;                                                                             \
    }                                                                                              \
    UPDATE(bits, exchange, operand)                                                                \
    UPDATE(bits, fetch_add, old + operand)                                                         \
    UPDATE(bits, fetch_sub, old - operand)                                                         \
    UPDATE(bits, fetch_and, (old & operand))                                                       \
    UPDATE(bits, fetch_or, old | operand)                                                          \
    UPDATE(bits, fetch_xor, old ^ operand)                                                         \
    COMPARE_EXCHANGE(bits, weak)                                                                   \
    COMPARE_EXCHANGE(bits, strong)

PLAIN_ACCESSES(1)
PLAIN_ACCESSES(2)
PLAIN_ACCESSES(4)
PLAIN_ACCESSES(8)
PLAIN_ACCESSES(16)
ATOMIC_ACCESSES(8)
ATOMIC_ACCESSES(16)
ATOMIC_ACCESSES(32)
ATOMIC_ACCESSES(64)

void __tsan_read_range(void *address, size_t size) {
    coherence_access(address, size, READ);
}

void __tsan_write_range(void *address, size_t size) {
    coherence_access(address, size, WRITE);
}

void __tsan_atomic_thread_fence(void) {
    coherence_drain();
}

void __tsan_atomic_signal_fence(void) {}

void __tsan_init(void) {}

/* The C library. */

void *__wrap_memmove(void *to, const void *from, size_t size) {
    coherence_access(from, size, READ);
    coherence_access(to, size, WRITE);
    return memmove(to, from, size);
}

void *__wrap_memcpy(void *to, const void *from, size_t size) {
    return __wrap_memmove(to, from, size);
}

void *__wrap_memset(void *to, int byte, size_t size) {
    coherence_access(to, size, WRITE);
    return memset(to, byte, size);
}

/* All ranks see the shared memory at one address, so that an address names a line. */
void *__wrap_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset) {
    if (fd != segment_fd) return mmap(address, size, protection, flags, fd, offset);
    if (offset + size > SEGMENT_LIMIT) fail("the library uses more shared memory than is modelled");
    return segment + offset;
}

int __wrap_munmap(void *address, size_t size) {
    return (uintptr_t)address - (uintptr_t)segment < SEGMENT_LIMIT ? 0 : munmap(address, size);
}

pid_t __wrap_getpid(void) {
    return FIRST_PID + (core ? core->number : 0);
}

/* The library gives one range at each end. */
static ssize_t copy_by_kernel(pid_t pid, const struct iovec *to, const struct iovec *from) {
    size_t pages = to->iov_len / getpagesize() + 1;
    core->now_ns += SYSTEM_CALL_NS + PIN_PAGE_NS * (double)pages;
    coherence_copy_with(pid - FIRST_PID, to->iov_len);
    memcpy(to->iov_base, from->iov_base, to->iov_len);
    return (ssize_t)to->iov_len;
}

ssize_t __wrap_process_vm_readv(pid_t pid, const struct iovec *local, unsigned long local_count,
                                const struct iovec *remote, unsigned long remote_count) {
    if (local_count != 1 || remote_count != 1) fail("a copy of several ranges is not modelled");
    return copy_by_kernel(pid, local, remote);
}

ssize_t __wrap_process_vm_writev(pid_t pid, const struct iovec *local, unsigned long local_count,
                                 const struct iovec *remote, unsigned long remote_count) {
    return __wrap_process_vm_readv(pid, remote, remote_count, local, local_count);
}

int __wrap_clock_gettime(clockid_t clock, struct timespec *time) {
    (void)clock;
    int64_t now_ns = (int64_t)core->now_ns;
    *time = (struct timespec){1 + now_ns / 1000000000, now_ns % 1000000000};
    return 0;
}

int __wrap_sched_getcpu(void) {
    return core->number;
}

int __wrap_sched_getaffinity(pid_t pid, size_t size, cpu_set_t *cpus) {
    (void)pid;
    CPU_ZERO_S(size, cpus);
    CPU_SET_S(core->number, size, cpus);
    return 0;
}

int __wrap_sched_yield(void) {
    core->now_ns += SYSTEM_CALL_NS;
    core_idle();
    return 0;
}

int __wrap_ppoll(struct pollfd *fds, nfds_t count, const struct timespec *limit) {
    double until_ns =
        limit ? core->now_ns + 1e9 * (double)limit->tv_sec + (double)limit->tv_nsec : INFINITY;
    int ready;
    while ((ready = poll(fds, count, 0)) == 0 && core->now_ns < until_ns) core_idle();
    return ready;
}

/* NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses) */
