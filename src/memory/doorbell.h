/* Wakes the thread of a local rank that sleeps on a channel.
 *
 *   writer:  store the flag          sleeper:  set `asleep`; fence
 *            (no fence)                        wait two microseconds; load the flag
 *            load `asleep`; ring               sleep for a millisecond at most; load the flag
 *                                              sleep
 *
 * A writer's load may pass its store, so it can miss a sleeper who also misses the flag. But that
 * store is then already on its way out of the writer's core, which takes no further instruction. So
 * the sleeper only has to look again. The first look finds nearly all such stores, and the second
 * (progress/sleep.c) the rest. Writers pay nothing, and no other core is interrupted. */
#pragma once

#include "progress/engine.h"

struct doorbell {
    OWN_LINE _Atomic uint32_t asleep;
    /* Set by a writer in another network namespace, which cannot reach the socket. The owner then
     * sleeps only in short naps. It is a hint, and orders nothing. */
    atomic_bool is_out_of_reach;
    char name[6]; /* of its socket: a zero byte and five digits, as unix(7) autobind makes them */
};

extern HIDDEN bool doorbell_needs_fence; /* the kernel refused membarrier */

/* The channel's doorbells, by local rank. */
struct doorbell *doorbells_of(const struct engine *engine);

/* A word for the whole host; see progress_thread_init(). */
_Atomic int64_t *doorbells_waited_ns(void);

/* The rare part of doorbell_notify(). */
void doorbell_ring(struct doorbell *doorbell);
/* Makes doorbell_notify() wake this channel, from now until the end of the coming sleep. */
void doorbell_listen(const struct engine *engine);
void doorbell_fence(void);
/* A fence on the CPU of every local rank that does not need its own. It interrupts them all. */
void doorbell_fence_all(void);

/* Keeps the compiler from putting the caller's earlier stores after its later loads. A sleeper
 * allows for the time that a store takes to arrive, but not for one that is yet to be made. */
static inline void doorbell_order(void) {
    atomic_signal_fence(memory_order_seq_cst);
}

/* Call after storing something in shared memory that the doorbell's owner may be waiting for. */
static inline bool doorbell_must_ring(const struct doorbell *doorbell) {
    doorbell_order();
    return unlikely(atomic_load_explicit(&doorbell->asleep, memory_order_relaxed));
}

static inline void doorbell_notify(struct doorbell *doorbell) {
    if (doorbell_must_ring(doorbell)) doorbell_ring(doorbell);
}

/* doorbell_notify() for many ranks, with one system call. Start with `count` 0, add each doorbell,
 * and then ring. */
enum { DOORBELL_BATCH = 128 };
struct doorbell_batch {
    int count;
    struct doorbell *taken[DOORBELL_BATCH];
};

void doorbell_batch_add(struct doorbell_batch *batch, struct doorbell *doorbell);
void doorbell_batch_ring(struct doorbell_batch *batch);

/* Needs segment_init(). A rank that is alone on its host has no doorbells, and these do nothing. */
int doorbells_init(void);
void doorbells_finalize(void);
int doorbell_open(struct engine *engine);
void doorbell_close(struct engine *engine);
