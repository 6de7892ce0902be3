#include "os/thread.h"

#include "base/error.h"
#include "os/procfs.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static const char NAME_PREFIX[] = "sluice-";

int thread_start(pthread_t *thread, const char *role, void *(*run)(void *), void *argument) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure) {
        errno = failure;
        return error_raise_errno(
            MPI_ERR_OTHER,
            "cannot start the %s thread, for lack of memory or of threads (`ulimit -u`)", role);
    }
    char name[16]; /* the kernel's limit */
    snprintf(name, sizeof name, "%s%.8s", NAME_PREFIX, role);
    pthread_setname_np(*thread, name);
    return MPI_SUCCESS;
}

/* Linux takes the slice from 6.12 on, and before that ignores it. */
void thread_ask_for_short_slices(void) {
    enum { SHORTEST_SLICE_NS = 100000 };
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } attributes = {0};
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) < 0) return;
    attributes.runtime = SHORTEST_SLICE_NS;
    if (attributes.policy == SCHED_OTHER) syscall(SYS_sched_setattr, 0, &attributes, 0);
}

static bool is_librarys(const char *task) {
    char name[sizeof NAME_PREFIX];
    file_read(name, sizeof name, "/proc/self/task/%s/comm", task);
    return strcmp(name, NAME_PREFIX) == 0;
}

int threads_count_programs(void) {
    DIR *tasks = opendir("/proc/self/task");
    if (!tasks) return INT_MAX;
    char first[16];
    snprintf(first, sizeof first, "%d", getpid());
    int count = 0;
    for (struct dirent *task; (task = readdir(tasks));) {
        /* A program that is itself called sluice-something gives that name to all its threads. */
        if (strcmp(task->d_name, first) == 0 && is_librarys(first)) {
            count = INT_MAX;
            break;
        }
        count += task->d_name[0] != '.' && !is_librarys(task->d_name);
    }
    closedir(tasks);
    return count;
}

int threads_join_affinities(cpu_set_t *cpus) {
    CPU_ZERO(cpus);
    DIR *tasks = opendir("/proc/self/task");
    if (!tasks) return 0;
    int count = 0;
    for (struct dirent *task; (task = readdir(tasks));) {
        cpu_set_t own;
        pid_t thread = (pid_t)strtol(task->d_name, NULL, 10);
        if (thread <= 0 || sched_getaffinity(thread, sizeof own, &own) < 0) continue;
        CPU_OR(cpus, cpus, &own);
        count++;
    }
    closedir(tasks);
    return count;
}
