/* Every atomic operation here is sequentially consistent. That orders the accesses of one holder
 * before those of the next, and makes sure of two things. Of a reader and a writer that come at the
 * same time, at least one sees the other. And either a release sees a new waiter, and wakes it, or
 * that waiter sees the release. */
#include "memory/rwlock.h"

#include "boot/peer.h"
#include "memory/doorbell.h"

static struct rwlock_slot *own_slot(const struct rwlock_request *request) {
    return &request->lock->slots[request->slot];
}

/* This process's own threads need no doorbell, since they test their waits when a call ends. */
static void wake_waiters(const struct rwlock_request *request) {
    const struct rwlock_users *users = request->users;
    if (!atomic_load(&request->lock->waiting)) return;
    struct doorbell *doorbells = doorbells_of(users->engine);
    struct doorbell_batch others;
    others.count = 0;
    for (int slot = 0; slot < users->count; slot++)
        if (users->peers[slot] != boot.rank)
            doorbell_batch_add(&others, &doorbells[peer_local_rank(users->peers[slot])]);
    doorbell_batch_ring(&others);
}

static bool has_earlier_ticket(const struct rwlock_request *request, int slot) {
    uint32_t ticket = atomic_load(&request->lock->slots[slot].ticket);
    return ticket && (int32_t)(ticket - request->ticket) < 0;
}

static bool earlier_writer_waits(const struct rwlock_request *request) {
    for (int slot = 0; slot < request->users->count; slot++)
        if (has_earlier_ticket(request, slot)) return true;
    return false;
}

static bool has_readers(struct rwlock *lock, int user_count) {
    for (int slot = 0; slot < user_count; slot++)
        if (atomic_load(&lock->slots[slot].readers)) return true;
    return false;
}

static bool has_readers_or_cards(const struct rwlock_request *request) {
    return atomic_load(&request->lock->card_holds) ||
           has_readers(request->lock, request->users->count);
}

static bool has_writer(struct rwlock *lock) {
    return atomic_load(&lock->writer) ||
           card_holds_exclude(atomic_load(&lock->card_holds), LOCK_SHARED);
}

bool rwlock_admits_card(struct rwlock *copy, int user_count, enum lock_mode mode) {
    return !copy->writer && !copy->waiting &&
           (mode == LOCK_SHARED || !has_readers(copy, user_count));
}

/* Tickets are odd, so that none is 0 when the counter wraps. */
static void join_queue(struct rwlock_request *request) {
    struct rwlock *lock = request->lock;
    atomic_fetch_add(&lock->waiting, 1);
    request->is_waiting = true;
    request->ticket = 1 + (request->mode == LOCK_EXCLUSIVE ? atomic_fetch_add(&lock->next_ticket, 2)
                                                           : atomic_load(&lock->next_ticket));
}

static bool shows_ticket(const struct rwlock_request *request) {
    return request->mode == LOCK_EXCLUSIVE &&
           atomic_load(&own_slot(request)->ticket) == request->ticket;
}

static void leave_queue(struct rwlock_request *request) {
    if (!request->is_waiting) return;
    if (shows_ticket(request)) atomic_store(&own_slot(request)->ticket, 0);
    atomic_fetch_sub(&request->lock->waiting, 1);
    request->is_waiting = false;
}

bool rwlock_is_due(const struct rwlock_request *request) {
    struct rwlock *lock = request->lock;
    if (request->is_registered) return !has_writer(lock);
    if (request->mode == LOCK_SHARED)
        return request->age >= RWLOCK_OLDEST || request->age > atomic_load(&lock->bypass_age) ||
               !earlier_writer_waits(request);
    /* A slot has room for one ticket, so the writers of one user take turns to show theirs. */
    if (!shows_ticket(request)) return !atomic_load(&own_slot(request)->ticket);
    return !atomic_load(&lock->writer) && !earlier_writer_waits(request) &&
           !has_readers_or_cards(request);
}

static bool enter_as_writer(const struct rwlock_request *request) {
    struct rwlock *lock = request->lock;
    uint32_t nobody = 0;
    if (!atomic_compare_exchange_strong(&lock->writer, &nobody, request->slot + 1)) return false;
    if (has_readers_or_cards(request)) {
        rwlock_release(request);
        return false;
    }
    if (atomic_load(&lock->bypass_age)) atomic_store(&lock->bypass_age, 0);
    if (atomic_load(&lock->reader_has_left)) atomic_store(&lock->reader_has_left, false);
    return true;
}

static bool try_exclusive(struct rwlock_request *request) {
    if (!request->is_waiting) {
        if (!atomic_load(&request->lock->waiting) && enter_as_writer(request)) return true;
        join_queue(request);
    }
    struct rwlock_slot *slot = own_slot(request);
    if (!atomic_load(&slot->ticket)) atomic_store(&slot->ticket, request->ticket);
    return rwlock_is_due(request) && enter_as_writer(request);
}

static bool try_shared(struct rwlock_request *request) {
    struct rwlock *lock = request->lock;
    if (!request->is_waiting && atomic_load(&lock->waiting)) join_queue(request);
    if (request->is_waiting && !request->is_registered) {
        if (!rwlock_is_due(request)) return false;
        if (earlier_writer_waits(request) && atomic_exchange(&lock->reader_has_left, false))
            atomic_fetch_add(&lock->bypass_age, 1);
    }
    if (!request->is_registered) atomic_fetch_add(&own_slot(request)->readers, 1);
    request->is_registered = true;
    if (!request->is_waiting && has_writer(lock)) join_queue(request);
    return !request->is_waiting || rwlock_is_due(request);
}

bool rwlock_try(struct rwlock_request *request) {
    if (!(request->mode == LOCK_SHARED ? try_shared(request) : try_exclusive(request)))
        return false;
    leave_queue(request);
    return true;
}

void rwlock_withdraw(struct rwlock_request *request) {
    if (request->is_registered) atomic_fetch_sub(&own_slot(request)->readers, 1);
    request->is_registered = false;
    leave_queue(request);
    wake_waiters(request);
}

void rwlock_release(const struct rwlock_request *request) {
    struct rwlock *lock = request->lock;
    if (request->mode == LOCK_EXCLUSIVE) {
        atomic_store(&lock->writer, 0);
    } else {
        atomic_fetch_sub(&own_slot(request)->readers, 1);
        if (atomic_load(&lock->waiting)) atomic_store(&lock->reader_has_left, true);
    }
    wake_waiters(request);
}

bool rwlock_waits_for(const struct rwlock_request *request, int slot) {
    struct rwlock *lock = request->lock;
    if (atomic_load(&lock->writer) == (uint32_t)slot + 1) return true;
    return request->mode == LOCK_EXCLUSIVE &&
           (atomic_load(&lock->slots[slot].readers) || has_earlier_ticket(request, slot));
}
