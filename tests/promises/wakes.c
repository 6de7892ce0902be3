/* Going to sleep interrupts no other core, and a rank that finds many asleep wakes them with one
 * system call. This program stands between the library and the C library, and counts the calls. */
#include "check.h"

#include <dlfcn.h>
#include <poll.h>
#include <sched.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

static atomic_int *sleepers; /* shared by the ranks, while they are counted */
static int membarriers, rings;

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved */
long syscall(long number, ...) {
    long words[6];
    va_list arguments;
    va_start(arguments, number);
    for (int i = 0; i < 6; i++) words[i] = va_arg(arguments, long);
    va_end(arguments);
    membarriers += number == SYS_membarrier;
    return REAL(syscall)(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}

/* A sleep with no limit is one that only a ring ends. */
int ppoll(struct pollfd *fds, nfds_t count, const struct timespec *limit, const sigset_t *mask) {
    bool counts = sleepers && !limit;
    if (counts) ++*sleepers;
    int ready = REAL(ppoll)(fds, count, limit, mask);
    if (counts) --*sleepers;
    return ready;
}

ssize_t sendto(int fd, const void *data, size_t size, int flags, __CONST_SOCKADDR_ARG to,
               socklen_t length) {
    rings++;
    return REAL(sendto)(fd, data, size, flags, to, length);
}

int sendmmsg(int fd, struct mmsghdr *messages, unsigned count, int flags) {
    rings++;
    return REAL(sendmmsg)(fd, messages, count, flags);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static void broadcast_to_sleepers(void) {
    membarriers = 0;
    while (world_rank == 0 && *sleepers < world_size - 1) sched_yield();
    rings = 0;
    int value = world_rank == 0 ? 42 : 0;
    MPI_Bcast(&value, 1, MPI_INT, 0, MPI_COMM_WORLD);
    EXPECT_EQUAL(value, 42);
    EXPECT_EQUAL(membarriers, 0);
    if (world_rank == 0) EXPECT_EQUAL(rings, 1);
}

int main(void) {
    test_begin();
    MPI_Win window;
    MPI_Aint size = world_rank == 0 ? sizeof *sleepers : 0;
    atomic_int *count;
    int unit;
    MPI_Win_allocate_shared(size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &count, &window);
    if (world_rank == 0) *count = 0;
    MPI_Win_shared_query(window, 0, &size, &unit, &count);
    for (int i = 0; i < 3; i++) MPI_Barrier(MPI_COMM_WORLD);
    sleepers = count;
    broadcast_to_sleepers();
    sleepers = NULL;
    MPI_Win_free(&window);
    return test_end();
}
