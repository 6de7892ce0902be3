/* Ranges are registered in write-protect mode and nothing is ever protected, so no fault comes
 * here: only the news of munmap, mremap, madvise, brk and MAP_FIXED, however they were called.
 *
 * The kernel frees an address before it reports that. Meanwhile another thread can map the address
 * again and send from it, so a look-up must also ask whether a report is on its way. */
#include "memory/monitor.h"

#include "os/memory_checker.h"
#include "os/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct monitor {
    OWN_LINE int events, stop; /* the userfaultfd, and an eventfd that ends the thread */
    void *sentinel;            /* a watched page, for monitor_is_current() */
    pthread_t thread;
    sem_t started;
    pthread_mutex_t *lock;
    void (*lost)(uintptr_t start, uintptr_t end);
    /* Set from before a report is read until `lost` has returned. A thread that the read has let
     * go therefore sees either this, or all that `lost` did. */
    atomic_bool is_reporting;
} monitor;

static void read_reports(void) {
    struct uffd_msg report;
    pthread_mutex_lock(monitor.lock);
    monitor.is_reporting = true;
    if (read(monitor.events, &report, sizeof report) == sizeof report) {
        if (report.event == UFFD_EVENT_REMAP)
            monitor.lost(report.arg.remap.from, report.arg.remap.from + report.arg.remap.len);
        else if (report.event == UFFD_EVENT_UNMAP || report.event == UFFD_EVENT_REMOVE)
            monitor.lost(report.arg.remove.start, report.arg.remove.end);
    }
    monitor.is_reporting = false;
    pthread_mutex_unlock(monitor.lock);
}

static void *listen_for_reports(void *unused) {
    struct pollfd sources[] = {{monitor.events, POLLIN, 0}, {monitor.stop, POLLIN, 0}};
    sem_post(&monitor.started);
    while (!sources[1].revents)
        if (poll(sources, LENGTH_OF(sources), -1) > 0 && sources[0].revents) read_reports();
    /* Ends all watches. A thread that exits discards its stack, which may be watched, and would
     * then wait for itself. */
    close(monitor.events);
    return unused;
}

static bool watch_exactly(uintptr_t start, uintptr_t end) {
    struct uffdio_register request = {{start, end - start}, UFFDIO_REGISTER_MODE_WP, 0};
    return ioctl(monitor.events, UFFDIO_REGISTER, &request) == 0;
}

static bool start_thread(void) {
    sem_init(&monitor.started, 0, 0);
    if (thread_start(&monitor.thread, "monitor", listen_for_reports, NULL)) return false;
    /* A thread may unmap as it starts, so nothing is watched until this one listens. */
    while (sem_wait(&monitor.started) != 0) continue;
    return true;
}

static void release_resources(void) {
    if (monitor.stop >= 0) close(monitor.stop);
    if (monitor.sentinel != MAP_FAILED) munmap(monitor.sentinel, (size_t)getpagesize());
}

bool monitor_start(pthread_mutex_t *lock, void (*lost)(uintptr_t start, uintptr_t end)) {
    /* valgrind does not know the call, and says so at length. */
    if (checker_is_valgrind()) {
        errno = ENOSYS;
        return false;
    }
    monitor.events = (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY);
    if (monitor.events < 0) return false;

    size_t page = (size_t)getpagesize();
    struct uffdio_api api = {
        UFFD_API, UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_REMAP,
        0};
    monitor.lock = lock;
    monitor.lost = lost;
    monitor.stop = eventfd(0, EFD_CLOEXEC);
    monitor.sentinel = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uintptr_t sentinel = (uintptr_t)monitor.sentinel;
    if (monitor.stop >= 0 && monitor.sentinel != MAP_FAILED &&
        ioctl(monitor.events, UFFDIO_API, &api) == 0 && watch_exactly(sentinel, sentinel + page) &&
        start_thread())
        return true;

    int cause = errno;
    close(monitor.events);
    release_resources();
    errno = cause;
    return false;
}

void monitor_stop(void) {
    /* A child that has yet to exec keeps the userfaultfd open, and the sentinel's munmap would
     * wait for a report that nobody reads. */
    struct uffdio_range sentinel = {(uintptr_t)monitor.sentinel, (size_t)getpagesize()};
    ioctl(monitor.events, UFFDIO_UNREGISTER, &sentinel);
    eventfd_write(monitor.stop, 1);
    pthread_join(monitor.thread, NULL);
    release_resources();
}

void monitor_abandon(void) {
    close(monitor.events);
    close(monitor.stop);
}

enum mapping_kind { MAPPING_ANONYMOUS, MAPPING_PRIVATE_FILE, MAPPING_SHARED };

/* Widens [*start, *end) to the mappings that hold it. False unless all are of one kind. */
static bool find_mappings(uintptr_t *start, uintptr_t *end, enum mapping_kind wanted) {
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps) return false;
    uintptr_t covered = *start;
    unsigned long from, to, inode;
    char permissions[5];
    while (covered < *end &&
           fscanf(maps, "%lx-%lx %4s %*x %*s %lu%*[^\n]", &from, &to, permissions, &inode) == 4) {
        if (to <= covered) continue;
        enum mapping_kind kind = inode ? MAPPING_PRIVATE_FILE : MAPPING_ANONYMOUS;
        if (permissions[3] != 'p') kind = MAPPING_SHARED;
        if (from > covered || kind != wanted) break;
        if (from < *start) *start = from;
        covered = to;
    }
    (void)fclose(maps);
    if (covered < *end) return false;
    *end = covered;
    return true;
}

bool memory_is_shared(uintptr_t start, uintptr_t end) {
    return find_mappings(&start, &end, MAPPING_SHARED);
}

/* The pages of a file or of shared memory can change with no report. This watches whole mappings,
 * because watching a part splits one, and the program's mremap would then fail. */
bool monitor_watch(uintptr_t start, uintptr_t end) {
    return find_mappings(&start, &end, MAPPING_ANONYMOUS) && watch_exactly(start, end);
}

/* The kernel refuses this request, which changes nothing, while a report is on its way. */
bool monitor_is_current(void) {
    struct uffdio_writeprotect request = {{(uintptr_t)monitor.sentinel, (size_t)getpagesize()},
                                          UFFDIO_WRITEPROTECT_MODE_DONTWAKE};
    if (ioctl(monitor.events, UFFDIO_WRITEPROTECT, &request) != 0) return false;
    if (monitor.is_reporting) { /* the monitor holds the lock until it has finished */
        pthread_mutex_lock(monitor.lock);
        pthread_mutex_unlock(monitor.lock);
    }
    return true;
}
