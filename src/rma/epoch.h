/* Epochs and completion: what the operations and the synchronisation calls share. */
#pragma once

#include "memory/doorbell.h"
#include "rma/window.h"

COLD int window_refuse_rank(const struct window *window, int rank);
/* MPI_ERR_RMA_SYNC, with the epoch that the window is in. `needed` ends "this call needs ...". */
COLD int window_refuse_epoch(const struct window *window, const char *needed);
int window_check_assertions(int assertions, int allowed);

/* For a call that goes on after an error, so that it leaves no epoch half closed. */
static inline int first_error(int earlier, int later) {
    return earlier ? earlier : later;
}

static inline int window_check_rank(const struct window *window, int rank) {
    return likely((unsigned)rank < (unsigned)window->size) ? MPI_SUCCESS
                                                           : window_refuse_rank(window, rank);
}

/* Begins an epoch of start or lock. Once there has been one, an operation needs a new fence. */
static inline void window_begin_access(struct window *window, enum access_epoch access) {
    window->access = access;
    window->follows_fence = false;
}

/* In a window from MPI_Win_allocate_shared every operation is complete when it returns. Open MPI
 * keeps no account of epochs on such a window, and programs have come to depend on that. */
static inline bool window_forgives_epochs(const struct window *window) {
    return window->flavor == MPI_WIN_FLAVOR_SHARED && window->access != ACCESS_FREED;
}

static inline bool target_is_ready(const struct window *window, const struct target *target) {
    return target->state == TARGET_OPEN || (window->all_are_open && target->is_direct);
}

/* For a target that is not ready: waits until it may be accessed, or says why it may not. */
int window_open_target(struct window *window, struct target *target);
/* Waits for every MPI_Win_post that the current MPI_Win_start epoch needs. */
MUST_USE int window_await_posts(struct window *window);
void epoch_group_free(struct epoch_group *members);
/* Waits for a lock that has been asked for, or that MPI_Win_lock_all has put off. */
int window_open_locked(struct window *window, struct target *target);

/* Unlocks every target that this process has locked. */
int window_drop_locks(struct window *window);

/* Completes what this process has issued to `rank`, or to EVERY_RANK, as far as the traits of
 * rma/pending.h say. Returns the error of an operation that has failed. */
int window_finish_operations(struct window *window, int rank, unsigned traits);

/* An operation on the target has failed after its call returned. */
void window_defer_error(struct window *window, struct target *target, int error);
/* Returns such an error of `rank`, or of EVERY_RANK, with its sentence, and forgets it. */
COLD int window_take_error(struct window *window, int rank);
COLD void window_explain_error(const struct window *window, int rank, int error);

/* Keeps direct gets and atomics before whatever follows their completion, such as the get of the
 * data that a flag vouches for. x86 does that by itself. */
static inline void window_order_reads(void) {
#if !defined(__x86_64__)
    doorbell_fence();
#endif
}

/* A program may spin on direct operations or the kernel's copies, which never wait: it must still
 * serve others, and yield to them where cores are short. */
static inline void window_keep_moving(struct window *window) {
    if (unlikely(++window->calls_since_poll == 0)) progress_test(window_engine(window));
}

int window_flush_slowly(struct window *window, int rank);

/* CPU atomics are complete when they return, so the flush that follows one has almost nothing to
 * do. It is inline because a call would cost as much again. */
static ALWAYS_INLINE int window_flush(struct window *window, int rank) {
    const struct target *target = window_recent_target(window, rank);
    if (unlikely(target->rank != rank || window->access < ACCESS_LOCKS || !target->is_direct ||
                 target->state != TARGET_OPEN || window->has_plain_stores))
        return window_flush_slowly(window, rank);
    window_order_reads();
    window_keep_moving(window);
    return MPI_SUCCESS;
}
