#include "rma/lock.h"

#include "boot/peer.h"
#include "p2p/channel.h"
#include "p2p/p2p.h"
#include "rma/card.h"
#include "rma/epoch.h"
#include "rma/pending.h"
#include "rma/remote.h"
#include "rma/retry.h"
#include "rma/server.h"
#include "rma/update.h"

/* A waiting request for a shared lock first ages after this time, which then doubles. */
enum { FIRST_AGE_NS = 8000000 };

struct lock_wait {
    struct window *window;
    struct target *target;
    struct rwlock_request request; /* for a remote target, only its age is used */
    struct timer timer;
};

static void grow_older(struct timer *timer) {
    struct lock_wait *wait = container_of(timer, struct lock_wait, timer);
    struct target *target = wait->target;
    if (!target->control) remote_age_lock(wait->window, wait->target->rank);
    target->may_bypass = ++wait->request.age < RWLOCK_OLDEST;
    if (target->may_bypass)
        timer_start(window_engine(wait->window), timer,
                    (int64_t)FIRST_AGE_NS << (wait->request.age - 1));
}

static bool is_due(void *subject) {
    return rwlock_is_due(&((struct lock_wait *)subject)->request);
}

static void describe(void *subject, struct wait_account *account) {
    const struct lock_wait *wait = subject;
    account_add_anyone(account);
    if (wait->target->may_bypass) account_add_outside(account);
    account_add_text(account, "for the lock of rank %d, %s", wait->target->rank,
                     wait->window->comm->scope.name);
}

/* Only the target knows for whom its server holds the lock, so any lost remote member counts. */
static int check_remote_members(const struct window *window) {
    const struct map *lost = &messaging.lost_peers;
    for (size_t i = 0; i < lost->capacity; i++) {
        int peer = (int)lost->slots[i].key;
        if (lost->slots[i].value && peer_local_rank(peer) < 0 &&
            group_rank_of(window->comm->messages.group, peer) != MPI_UNDEFINED)
            return p2p_check_peer(peer);
    }
    return MPI_SUCCESS;
}

int lock_check_neighbours(const struct window *window, const struct target *target,
                          const struct rwlock_request *request) {
    if (likely(!team_channel(&window->comm->messages)->knows_faults)) return MPI_SUCCESS;
    for (int slot = 0; slot < window->lock_users.count; slot++) {
        int owner = (slot < window->neighbour_count ? window->neighbours[slot] : target)->rank;
        if (rwlock_waits_for(request, slot)) TRY(p2p_check_peer(window_peer(window, owner)));
    }
    if (target == window->own) return server_check_lock_holders(window, request);
    bool awaits_server = window->lock_users.count > window->neighbour_count &&
                         rwlock_waits_for(request, window->neighbour_count);
    return awaits_server ? check_remote_members(window) : MPI_SUCCESS;
}

static int check_holders(void *subject) {
    const struct lock_wait *wait = subject;
    return lock_check_neighbours(wait->window, wait->target, &wait->request);
}

static int await_in_memory(struct lock_wait *wait) {
    static const struct wait_kind kind = {is_due, describe, check_holders};
    struct window *window = wait->window;
    struct retry_timer retry = {0};
    if (window->neighbour_count < window->size) retry_start(&retry, window_engine(window));
    int error = MPI_SUCCESS;
    while (!error && !rwlock_try(&wait->request))
        error = wait_until(window_engine(window), &kind, wait);
    timer_stop(&retry.timer);
    if (error) rwlock_withdraw(&wait->request);
    return error;
}

static int await_reply(struct window *window, int rank) {
    TRY(pending_await(window, rank, PENDING_LOCKS));
    return unlikely(window->failed_count) ? window_take_error(window, rank) : MPI_SUCCESS;
}

static NOINLINE int await_lock(struct window *window, struct target *target,
                               struct rwlock_request request) {
    struct lock_wait wait = {window, target, request, {.fire = grow_older}};
    target->may_bypass = target->lock == LOCK_SHARED;
    if (target->may_bypass) timer_start(window_engine(window), &wait.timer, FIRST_AGE_NS);
    int error = target->control ? await_in_memory(&wait) : await_reply(window, target->rank);
    timer_stop(&wait.timer);
    target->may_bypass = false;
    return error;
}

static struct rwlock_request request_for(const struct window *window, const struct target *target) {
    return (struct rwlock_request){.lock = control_rwlock(target->control),
                                   .users = &window->lock_users,
                                   .slot = window->own->slot,
                                   .mode = target->lock};
}

static int acquire(struct window *window, struct target *target) {
    if (target->control) {
        struct rwlock_request request = request_for(window, target);
        return rwlock_try(&request) ? MPI_SUCCESS : await_lock(window, target, request);
    }
    if (card_start_lock(window, target)) {
        TRY(await_reply(window, target->rank));
        if (target->is_locked_by_card) return MPI_SUCCESS;
    }
    TRY(remote_lock(window, target));
    return await_lock(window, target, (struct rwlock_request){0});
}

int target_lock(struct window *window, struct target *target, enum lock_mode mode) {
    target->state = TARGET_OPENING;
    target->lock = (uint8_t)mode;
    int error = mode == LOCK_NONE ? MPI_SUCCESS : acquire(window, target);
    target->state = error ? TARGET_CLOSED : TARGET_OPEN;
    if (error) target->lock = LOCK_NONE;
    return error;
}

int target_unlock(struct window *window, struct target *target) {
    if (target->is_locked_by_card) {
        TRY(card_unlock(window, target));
    } else if (target->lock != LOCK_NONE && !target->control) {
        TRY(remote_unlock(window, target));
    } else if (target->lock != LOCK_NONE) {
        if (!target->is_direct) TRY(pending_await(window, target->rank, PENDING_ACCESSES));
        struct rwlock_request held = request_for(window, target);
        rwlock_release(&held);
        if (target == window->own && window->server) server_grant_locks(window->server);
    }
    target->state = TARGET_CLOSED;
    target->lock = LOCK_NONE;
    target->is_nested = false;
    return MPI_SUCCESS;
}

static bool has_no_locker(void *subject) {
    const struct lock_wait *wait = subject;
    return wait->target->state != TARGET_OPENING;
}

/* If a peer is lost, the other thread's wait fails, and that ends this one. */
int target_await_other_locker(struct window *window, struct target *target) {
    static const struct wait_kind kind = {has_no_locker, describe, NULL};
    return wait_until(window_engine(window), &kind,
                      &(struct lock_wait){.window = window, .target = target});
}
