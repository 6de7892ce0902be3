/* A progress engine is the part of a channel that knows nothing of messages: its lock, its sources
 * of work (progress/event.h) and the threads that wait on it (progress/wait.h). p2p/channel.h has
 * the rest of a channel.
 *
 * Channel 0 is open for as long as MPI is, and its engine also serves what belongs to the whole
 * process, such as the launcher's connection. The others open on first use. */
#pragma once

#include "progress/event.h"
#include "progress/lock.h"

enum { CHANNEL_LIMIT = 16, POLLER_LIMIT = 16 };

/* A bit for each channel. */
typedef uint32_t channel_set;

/* NOLINTBEGIN(bugprone-macro-parentheses): `index` is declared here */
#define for_each_channel(index, set)                                                               \
    for (channel_set index##_rest = (set), index = 0;                                              \
         index##_rest && (index = __builtin_ctz(index##_rest), true);                              \
         index##_rest &= index##_rest - 1)
/* NOLINTEND(bugprone-macro-parentheses) */

/* When a failed test yields; see idle_after_test(). */
struct test_pace {
    int tests_to_skip, vain_yields;
    int64_t tested_ns, yielded_ns;
};

/* All fields are under the lock, unless they say otherwise. */
struct engine {
    struct lock lock;
    int index; /* of its channel */

    /* Sources of work. */
    int poller_count, polled_count;
    struct poller *pollers[POLLER_LIMIT];
    struct poller *polled[POLLER_LIMIT]; /* those that have a `poll` */
    struct list tasks;
    int tasks_running;
    struct list timers; /* soonest first */
    int epoll_fd, interrupt_fd;
    struct epoll_event *batch; /* the ready watches, while they are being run */
    int batch_size;
    int64_t watches_due_ns;
    /* How often a loop of tests reads the clock. */
    int64_t read_ns, read_tick;
    int read_stride, calls_since_read;

    /* Waiting. */
    struct list waiters;
    struct waiter *leader; /* the one that polls; the others park */
    const void *awaited;   /* the request that a blocking call wants, so a poll can stop at it */
    bool none_has_ended;   /* a request that completes clears it; see binding/shortcuts.h */
    uint64_t wait_count;
    int64_t sleeps;
    /* The other channels on which this one's waiting thread has lately found work. */
    channel_set lively_others;
    int lively_visits_left;
    int parked_count;
    bool must_interrupt;    /* there is a sleeper, and nobody has woken it yet */
    atomic_uint poll_count; /* other threads read it with no lock, as a hint */

    /* Whether to spin, yield or sleep; see progress/idle.c. */
    bool is_crowded;
    unsigned spin_limit, untimed_yields_left, yields_to_census;
    long switches;
    int64_t lost_ns, last_slow_ns, sleep_at_once_until_ns;
    struct test_pace test_pace;

    /* Other channels' threads read these with no lock, as hints that order nothing. */
    OWN_LINE atomic_bool has_sleeper; /* a thread sleeps on the descriptors; set under the lock */
    atomic_uint seen_poll_count;      /* what one of them last saw of `poll_count`, and when */
    _Atomic int64_t seen_ns;
};

extern HIDDEN struct engine engines[CHANNEL_LIMIT];
static struct engine *const process_engine = &engines[0];

/* The open channels. The set changes only under all their locks, so any of those orders a read. */
extern HIDDEN _Atomic channel_set open_channel_set;

static inline channel_set channels_open(void) {
    return atomic_load_explicit(&open_channel_set, memory_order_relaxed);
}

static inline channel_set engine_set(const struct engine *engine) {
    return 1U << engine->index;
}

static inline bool engine_has_sleeper(struct engine *engine) {
    return atomic_load_explicit(&engine->has_sleeper, memory_order_relaxed);
}

/* These need the whole process. Engines close together, when MPI ends. */
int engine_open(int index);
void engines_close(void);
