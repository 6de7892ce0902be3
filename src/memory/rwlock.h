/* A readers-writer lock in memory that the processes of a host share. MPI_Win_lock and the atomic
 * mode of files use it. It never waits: the caller tries, and waits in progress/wait.h in between.
 *
 * Writers draw tickets and enter in that order, when there is no reader. A reader lets the writers
 * that asked before it go first, and then registers, which keeps later writers out. So neither
 * kind starves.
 *
 * That alone could deadlock a correct program: a writer waits for a reader that holds the lock, and
 * that reader waits for a message from a new reader, which is behind the writer. So a waiting
 * reader's owner raises its `age` at intervals that double, and a reader that is older than the
 * lock's `bypass_age` passes the writers. That age grows when readers come and go while a writer
 * waits, until it exceeds the time for which they hold the lock.
 *
 * Each user has a slot that only it writes. Every hold and every ticket is in its owner's slot, or
 * in `writer`, which names a slot. If a user dies at any instruction, clearing those makes the lock
 * whole again, since the other fields may then be too high without harm.
 *
 * A network card can hold the lock too, for a process on another host. A card's atomics need not be
 * atomic with the CPU's, so no word is written by both: a card adds its hold to `card_holds` and
 * then reads the rest, and a CPU makes its mark and then reads `card_holds`. At least one sees the
 * other. A card never waits in the queue, and rings no doorbell when it leaves. */
#pragma once

#include "progress/engine.h"

enum lock_mode { LOCK_NONE, LOCK_SHARED, LOCK_EXCLUSIVE };

/* A reader of this age passes the waiting writers whatever the lock's `bypass_age` is. */
enum { RWLOCK_OLDEST = 9 };

/* What a card adds to `card_holds`. */
static inline uint64_t card_hold(enum lock_mode mode) {
    return mode == LOCK_EXCLUSIVE ? (uint64_t)1 << 32 : 1;
}

static inline bool card_holds_exclude(uint64_t holds, enum lock_mode mode) {
    return holds >= (mode == LOCK_EXCLUSIVE ? 1 : card_hold(LOCK_EXCLUSIVE));
}

/* It starts zeroed. */
struct rwlock {
    _Atomic uint64_t card_holds;
    _Atomic uint32_t writer;      /* the slot of the writer that is inside, plus 1; or 0 */
    _Atomic uint32_t next_ticket; /* a ticket that is drawn and never used delays nobody */
    _Atomic uint32_t waiting;     /* requests; if there are none, no slot has a ticket */
    _Atomic uint32_t bypass_age;
    atomic_bool reader_has_left; /* while a writer waited, since `bypass_age` last grew */
    struct rwlock_slot {
        _Atomic uint32_t readers; /* that hold the lock, or will once `writer` has left */
        _Atomic uint32_t ticket;  /* of one of this user's waiting writers, or 0 */
    } slots[];
};

/* The processes that use a lock. A process works its own slots under the lock of `engine`. */
struct rwlock_users {
    struct engine *engine;
    int count;
    const int *peers; /* by slot */
};

/* One attempt to get a lock. The caller sets the first four fields, and zeroes the others. */
struct rwlock_request {
    struct rwlock *lock;
    const struct rwlock_users *users;
    int slot;
    enum lock_mode mode;
    uint32_t age;
    uint32_t ticket; /* a reader's is that of the first writer to come after it */
    bool is_waiting, is_registered;
};

static inline size_t rwlock_size(int user_count) {
    return sizeof(struct rwlock) + (size_t)user_count * sizeof(struct rwlock_slot);
}

/* True if the lock is now held. Otherwise the request has a place in the queue, until a later try
 * succeeds or it is withdrawn, and the channel's doorbell rings when another try is worth while. */
bool rwlock_try(struct rwlock_request *request);
/* Whether another try is worth while. It changes nothing. */
bool rwlock_is_due(const struct rwlock_request *request);
void rwlock_withdraw(struct rwlock_request *request);
/* Needs only the request's first four fields. */
void rwlock_release(const struct rwlock_request *request);

/* Whether a card that has added its hold, and then read `copy`, has the lock. */
bool rwlock_admits_card(struct rwlock *copy, int user_count, enum lock_mode mode);

/* Whether the request has to wait for that slot's user. */
bool rwlock_waits_for(const struct rwlock_request *request, int slot);
