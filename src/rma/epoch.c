#include "rma/epoch.h"

#include "base/tolerate.h"
#include "p2p/p2p.h"
#include "rma/pending.h"

int window_refuse_rank(const struct window *window, int rank) {
    return error_raise(MPI_ERR_RANK, "the rank is %d, but the window has ranks 0 to %d", rank,
                       window->size - 1);
}

int window_refuse_epoch(const struct window *window, const char *needed) {
    static const char *const states[] = {
        [ACCESS_NONE] = "no access epoch is open",
        [ACCESS_FENCE] = "operations since the last MPI_Win_fence await the next",
        [ACCESS_GROUP] = "an MPI_Win_start epoch is open",
        [ACCESS_LOCKS] = "an MPI_Win_lock epoch is open",
        [ACCESS_LOCK_ALL] = "an MPI_Win_lock_all epoch is open",
        [ACCESS_FREED] = "the window has been freed",
    };
    return error_raise(MPI_ERR_RMA_SYNC, "this call needs %s; at present %s%s", needed,
                       states[window->access],
                       window->posted.list ? ", and an MPI_Win_post awaits its MPI_Win_wait" : "");
}

int window_check_assertions(int assertions, int allowed) {
    if (!(assertions & ~allowed)) return MPI_SUCCESS;
    return error_raise(
        MPI_ERR_ASSERT,
        "the assertions have bits (%#x) that this call does not take; 0 is always right",
        (unsigned)(assertions & ~allowed));
}

int window_open_target(struct window *window, struct target *target) {
    if (window->access == ACCESS_NONE && window->follows_fence) {
        window->access = ACCESS_FENCE;
        window->all_are_open = true;
    }
    if (window->access == ACCESS_FENCE) return MPI_SUCCESS;
    if (window->access != ACCESS_LOCK_ALL && target->state == TARGET_CLOSED) {
        if (!window_forgives_epochs(window))
            return window_refuse_epoch(window,
                                       "an epoch that includes its target, from MPI_Win_fence, "
                                       "MPI_Win_start, MPI_Win_lock or MPI_Win_lock_all");
        tolerate("no access epoch includes the operation's target");
        return MPI_SUCCESS;
    }
    if (window->access != ACCESS_GROUP) return window_open_locked(window, target);
    return window_await_posts(window);
}

int window_finish_operations(struct window *window, int rank, unsigned traits) {
    if (window->has_plain_stores && traits & PENDING_ACCESSES) {
        window->has_plain_stores = false;
        doorbell_fence(); /* so that no later load overtakes a put */
    } else {
        window_order_reads();
    }
    window->has_copied_at_once = false;
    if (window->pending_count) TRY(pending_await(window, rank, traits));
    window_keep_moving(window);
    return unlikely(window->failed_count) ? window_take_error(window, rank) : MPI_SUCCESS;
}

void window_defer_error(struct window *window, struct target *target, int error) {
    if (target->error) return;
    target->error = (uint8_t)error;
    window->failed_count++;
}

int window_take_error(struct window *window, int rank) {
    int error = MPI_SUCCESS;
    for_each_target (target, window) {
        if (!target->error || (rank != EVERY_RANK && rank != target->rank)) continue;
        if (!error) {
            error = target->error;
            window_explain_error(window, target->rank, error);
        }
        target->error = MPI_SUCCESS;
        window->failed_count--;
    }
    return error;
}

void window_explain_error(const struct window *window, int rank, int error) {
    if (error == MPI_ERR_RMA_RANGE)
        error_explain(error,
                      "rank %d refused an access at address %#llx, which is not all attached "
                      "there; give it to MPI_Win_attach first",
                      rank, (unsigned long long)window->refused_address);
    else if (p2p_check_peer(window_peer(window, rank)) != error)
        error_explain(error,
                      "rank %d of the window has finalized, or a rank that is lost holds its lock",
                      rank);
}
