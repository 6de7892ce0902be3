/* Passive-target synchronisation. MPI_Win_lock returns with the lock held. MPI_Win_lock_all locks
 * a remote target when it is first accessed, so that it opens no link that the program never uses.
 */
#include "base/tolerate.h"
#include "p2p/p2p.h"
#include "rma/epoch.h"
#include "rma/lock.h"
#include "rma/pending.h"

int window_open_locked(struct window *window, struct target *target) {
    TRY(target_await_other_locker(window, target));
    if (target->state == TARGET_OPEN) return MPI_SUCCESS;
    if (window->access != ACCESS_LOCK_ALL) return window_refuse_epoch(window, "its target locked");
    return target_lock(window, target, window->own->lock);
}

/* Ends a fence epoch that the program has left open, where the window needs no epochs. */
static void leave_fence_epoch(struct window *window) {
    if (likely(window->access != ACCESS_FENCE) || !window_forgives_epochs(window)) return;
    tolerate("a lock is taken before the fence that completes earlier operations");
    window->access = ACCESS_NONE;
    window->all_are_open = false;
}

/* MPI_Win_lock_all has locked the target already, so only the unlock has work to do. */
static int lock_within_lock_all(struct window *window, struct target *target) {
    tolerate("MPI_Win_lock is called inside an MPI_Win_lock_all epoch; use MPI_Win_flush alone");
    TRY(window_open_locked(window, target));
    target->is_nested = true;
    return MPI_SUCCESS;
}

int window_lock(struct window *window, int type, int rank, int assertions) {
    if (type != MPI_LOCK_SHARED && type != MPI_LOCK_EXCLUSIVE)
        return error_raise(MPI_ERR_LOCKTYPE,
                           "the lock type is %d; give MPI_LOCK_SHARED or MPI_LOCK_EXCLUSIVE", type);
    TRY(window_check_assertions(assertions, MPI_MODE_NOCHECK));
    if (rank == MPI_PROC_NULL) return MPI_SUCCESS;
    TRY(window_check_rank(window, rank));
    struct target *target = window_target(window, rank);
    if (window->access == ACCESS_LOCK_ALL && type == MPI_LOCK_SHARED)
        return lock_within_lock_all(window, target);
    leave_fence_epoch(window);
    if (window->access != ACCESS_NONE && window->access != ACCESS_LOCKS)
        return window_refuse_epoch(window, "the last access epoch to be closed");
    if (target->state != TARGET_CLOSED)
        return error_raise(MPI_ERR_RMA_SYNC, "rank %d is locked already; unlock it first", rank);
    window_begin_access(window, ACCESS_LOCKS);
    window->lock_count++;
    enum lock_mode mode = type == MPI_LOCK_SHARED ? LOCK_SHARED : LOCK_EXCLUSIVE;
    int error = target_lock(window, target, assertions ? LOCK_NONE : mode);
    if (error && --window->lock_count == 0) window->access = ACCESS_NONE;
    return error;
}

int window_unlock(struct window *window, int rank) {
    if (rank == MPI_PROC_NULL) return MPI_SUCCESS;
    TRY(window_check_rank(window, rank));
    struct target *target = window_target(window, rank);
    if (unlikely(target->is_nested)) {
        target->is_nested = false;
        return window_finish_operations(window, rank, PENDING_ACCESSES);
    }
    if (window->access != ACCESS_LOCKS || target->state != TARGET_OPEN)
        return window_refuse_epoch(window, "an MPI_Win_lock of that rank");
    TRY(target_unlock(window, target));
    if (--window->lock_count == 0) window->access = ACCESS_NONE;
    return window_finish_operations(window, rank, PENDING_ACCESSES);
}

int window_lock_all(struct window *window, int assertions) {
    TRY(window_check_assertions(assertions, MPI_MODE_NOCHECK));
    leave_fence_epoch(window);
    if (window->access != ACCESS_NONE)
        return window_refuse_epoch(window, "the last access epoch to be closed");
    window_begin_access(window, ACCESS_LOCK_ALL);
    for (int n = 0; n < window->neighbour_count; n++) {
        int error =
            target_lock(window, window->neighbours[n], assertions ? LOCK_NONE : LOCK_SHARED);
        if (error) return first_error(error, window_unlock_all(window));
    }
    return MPI_SUCCESS;
}

int window_unlock_all(struct window *window) {
    if (window->access != ACCESS_LOCK_ALL)
        return window_refuse_epoch(window, "an MPI_Win_lock_all");
    for_each_target (target, window)
        if (target->state != TARGET_CLOSED) TRY(target_unlock(window, target));
    window->access = ACCESS_NONE;
    return window_finish_operations(window, EVERY_RANK, PENDING_ACCESSES);
}

int window_drop_locks(struct window *window) {
    if (window->access == ACCESS_LOCK_ALL) return window_unlock_all(window);
    for_each_target (target, window) {
        if (window->access != ACCESS_LOCKS || target->state == TARGET_CLOSED) continue;
        int error = window_unlock(window, target->rank);
        if (!error_halts(error)) TRY(error); /* a dead target does not keep the others locked */
    }
    return MPI_SUCCESS;
}

static COLD int check_flush_without_lock(const struct window *window, const char *needed) {
    if (!window_forgives_epochs(window)) return window_refuse_epoch(window, needed);
    tolerate("a flush needs an MPI_Win_lock or MPI_Win_lock_all epoch");
    return MPI_SUCCESS;
}

static int flush_all(struct window *window, unsigned traits) {
    if (window->access != ACCESS_LOCKS && window->access != ACCESS_LOCK_ALL)
        TRY(check_flush_without_lock(window, "an MPI_Win_lock or MPI_Win_lock_all"));
    return window_finish_operations(window, EVERY_RANK, traits);
}

static NOINLINE int flush(struct window *window, int rank, unsigned traits) {
    if (rank == MPI_PROC_NULL) return MPI_SUCCESS;
    TRY(window_check_rank(window, rank));
    if (window->access != ACCESS_LOCK_ALL &&
        (window->access != ACCESS_LOCKS || window_target(window, rank)->state == TARGET_CLOSED))
        TRY(check_flush_without_lock(window, "an MPI_Win_lock of that rank, or MPI_Win_lock_all"));
    return window_finish_operations(window, rank, traits);
}

int window_flush_slowly(struct window *window, int rank) {
    return flush(window, rank, PENDING_ACCESSES);
}

int window_flush_local(struct window *window, int rank) {
    return flush(window, rank, PENDING_USES_ORIGIN);
}

int window_flush_all(struct window *window) {
    return flush_all(window, PENDING_ACCESSES);
}

int window_flush_local_all(struct window *window) {
    return flush_all(window, PENDING_USES_ORIGIN);
}

/* A program that calls this is often waiting for a remote origin's put. */
int window_sync(struct window *window) {
    if (window->server)
        progress_test(window_engine(window));
    else
        window_keep_moving(window);
    doorbell_fence();
    return MPI_SUCCESS;
}
