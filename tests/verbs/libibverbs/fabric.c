/* The file that stands for the network. It is sparse, and all zeros are a valid empty fabric, so
 * the processes need not agree on who sets it up. */
#include "fabric.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#define FABRIC_SIZE (UINT64_C(8) << 30)

struct fabric *fabric;
struct settings settings;

void require(bool condition, const char *rule) {
    if (condition) return;
    (void)fprintf(stderr, "stand-in libibverbs: %s\n", rule);
    abort();
}

void *zeroed(size_t size) {
    void *memory = calloc(1, size);
    require(memory, "out of memory");
    return memory;
}

void *refuse(int error) {
    errno = error;
    return NULL;
}

static int setting(const char *variable, int otherwise) {
    const char *text = getenv(variable);
    return text ? (int)strtol(text, NULL, 0) : otherwise;
}

static void read_settings(void) {
    const char *name = getenv("STAND_IN_VERBS_PROFILE");
    const struct profile *profile = profile_named(name ? name : "mlx5");
    settings =
        (struct settings){.profile = profile,
                          .host = setting("STAND_IN_VERBS_HOST", 0),
                          .max_cqe = setting("STAND_IN_VERBS_MAX_CQE", (1 << 22) - 1),
                          .max_qp = setting("STAND_IN_VERBS_MAX_QP", profile->max_qp),
                          .max_qp_of_process = setting("STAND_IN_VERBS_MAX_QP_OF_PROCESS", MAX_QP),
                          .down_cards = setting("STAND_IN_VERBS_DOWN_CARDS", 0),
                          .dead_cards = setting("STAND_IN_VERBS_DEAD_CARDS", 0),
                          .other_subnet_cards = setting("STAND_IN_VERBS_OTHER_SUBNET_CARDS", 0),
                          .slow_cards = setting("STAND_IN_VERBS_SLOW_CARDS", 0),
                          .dead_after = setting("STAND_IN_VERBS_DEAD_AFTER", 0),
                          .route_timeout_every = setting("STAND_IN_VERBS_ROUTE_TIMEOUT_EVERY", 0),
                          .command_us = setting("STAND_IN_VERBS_COMMAND_US", 0),
                          .old_fork = setting("STAND_IN_VERBS_OLD_FORK", 0),
                          .no_memlock = setting("STAND_IN_VERBS_NO_MEMLOCK", 0),
                          .keys = {0xffff},
                          .drop_every = setting("STAND_IN_VERBS_DROP_EVERY", 0),
                          .defer = setting("STAND_IN_VERBS_DEFER", 0)};
    require(settings.host >= 0 && settings.host < MAX_HOSTS, "STAND_IN_VERBS_HOST is too large");
    char *keys = getenv("STAND_IN_VERBS_PARTITION_KEYS");
    for (int k = 0; keys && k < MAX_KEYS; k++) settings.keys[k] = (uint16_t)strtol(keys, &keys, 0);
}

static void attach(void) {
    const char *path = getenv("STAND_IN_VERBS_FABRIC");
    int fd = path ? open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600) : -1;
    require(fd >= 0 && ftruncate(fd, FABRIC_SIZE) == 0, "STAND_IN_VERBS_FABRIC must name a file");
    fabric = mmap(NULL, FABRIC_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    require(fabric != MAP_FAILED, "the fabric cannot be mapped");
    madvise(fabric, FABRIC_SIZE, MADV_DONTDUMP);
    madvise(fabric, FABRIC_SIZE, MADV_RANDOM);
    close(fd);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); /* under Yama, peers need this to copy */
    read_settings();
}

void fabric_attach(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, attach);
}

/* Nothing is used twice, so a late look at a destroyed queue does no harm. */
fabric_offset fabric_allocate(size_t size) {
    size = (size + 63) / 64 * 64;
    fabric_offset offset = sizeof *fabric + atomic_fetch_add(&fabric->allocated, size);
    require(offset + size <= FABRIC_SIZE, "the fabric is full; give each job a new one");
    return offset;
}

void *fabric_at(fabric_offset offset) {
    return (char *)fabric + offset;
}

/* A lock whose holder has died is taken over, since a real card would outlive the process. */
void fabric_acquire(fabric_lock *lock) {
    pid_t self = getpid();
    for (pid_t holder = 0; !atomic_compare_exchange_strong(lock, &holder, self);) {
        if (holder && kill(holder, 0) != 0 && errno == ESRCH) continue;
        holder = 0;
        sched_yield();
    }
}

void fabric_release(fabric_lock *lock) {
    atomic_store(lock, 0);
}

int event_pipe_open(struct event_pipe *events) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) return -1;
    *events = (struct event_pipe){getpid(), ends[1]};
    return ends[0];
}

/* Opened for reading too, so that a reader that has just died raises no SIGPIPE. */
void event_pipe_write(struct event_pipe events, const void *event, size_t size) {
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/%d/fd/%d", events.pid, events.fd);
    int fd = open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0) return;
    require(write(fd, event, size) == (ssize_t)size, "events must be read");
    close(fd);
}
