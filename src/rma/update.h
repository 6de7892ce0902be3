/* Atomic updates of a window's memory, by a neighbour or by the target's server.
 *
 * CPU atomics suit a counter, and an array wants a lock and vector instructions, but the two are
 * not atomic against each other. So each target starts with CPU atomics, and changes for good to
 * its *accumulate lock* when an update first needs that. The one who makes the change pays for the
 * ordering:
 *
 *   updater:  set its `in_atomic`            changer:  set the target's `mode`
 *             (no fence)                               a fence on every local rank's CPU
 *             load `mode`; update                      wait until nobody is `in_atomic` there
 *
 * One `in_atomic` serves all the threads of a member: it belongs to one window, whose channel the
 * updater holds from setting it to clearing it. Windows over the same memory may be on different
 * channels and in different modes, so their updates also take a mutex; see `is_aliased`.
 *
 * The kernel's copies need the accumulate lock too, and the holder of that also keeps cards out;
 * see card.h. */
#pragma once

#include "rma/window.h"

enum { WIDEST_SWAP = 16, LISTED_REGIONS = 32 };

enum update_mode { UPDATE_WITH_ATOMICS, UPDATE_IS_CHANGING, UPDATE_WITH_LOCK };

/* One for each member of a window, shared with the members on its host. It starts zeroed, and the
 * lock of MPI_Win_lock follows it. A rank is stored plus 1, so that 0 is nobody. */
struct window_control {
    OWN_LINE _Atomic uint32_t mode;
    atomic_bool is_aliased;          /* its memory is in another of its windows too */
    atomic_bool has_thread;          /* its server runs while it computes; this orders nothing */
    OWN_LINE _Atomic int lock_owner; /* the rank that holds this member's accumulate lock */
    atomic_bool cpu_is_waiting;      /* for cards to leave that lock, so no more may enter */
    _Atomic uint64_t card_holds;     /* on that lock; see memory/rwlock.h */
    OWN_LINE _Atomic int in_atomic;  /* the rank whose memory this member is updating by atomics */
    /* What is attached to a dynamic window, as far as there is room. A free entry ends at 0. */
    OWN_LINE struct listed_region { _Atomic uint64_t start, end; } regions[LISTED_REGIONS];
};

static inline size_t signals_offset(const struct window *window) {
    return round_up(sizeof(struct window_control) + rwlock_size(window->lock_users.count),
                    CACHE_LINE);
}

/* With its lock, and the counts of signals after that. */
static inline int64_t control_size(const struct window *window) {
    return (int64_t)round_up(signals_offset(window) +
                                 (size_t)window->neighbour_count * SIGNAL_KINDS,
                             _Alignof(struct window_control));
}

static inline struct rwlock *control_rwlock(struct window_control *control) {
    return (struct rwlock *)(control + 1);
}

/* Release: whoever waits for this sees the update. */
static ALWAYS_INLINE void update_end_atomic(struct window_control *own) {
    atomic_store_explicit(&own->in_atomic, 0, memory_order_release);
}

/* True if the target, which is `rank`, may be updated with CPU atomics until update_end_atomic().
 */
static ALWAYS_INLINE bool update_begin_atomic(struct window_control *own,
                                              struct window_control *target, int rank) {
    atomic_store_explicit(&own->in_atomic, rank + 1, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
    if (likely(atomic_load_explicit(&target->mode, memory_order_relaxed) == UPDATE_WITH_ATOMICS))
        return true;
    update_end_atomic(own);
    return false;
}

/* Call before any member may use the window. */
void update_prepare(struct window *window);

/* An accumulate or a compare-and-swap on `size` bytes of the packed form of `memory`, from
 * `offset`. The last three fields point to packed data in host memory. */
struct update {
    const struct target *target; /* whose memory it is */
    const struct op *op;
    const struct buffer *memory;
    int64_t offset, size;
    const char *operand;  /* NULL only fetches */
    const char *expected; /* NULL unless it is a compare-and-swap, which has no `op` */
    char *result;         /* gets the old values; may be NULL for an accumulate */
};

/* False, with nothing done, if another member is in the way. It never waits. */
bool update_try(struct window *window, const struct update *update);
/* p2p_loss_class() if the member that is in the way of an update of the target is lost. */
int update_check_blocker(const struct window *window, const struct target *target);
/* Tries until the update is done. */
MUST_USE int update_apply(struct window *window, const struct update *update);

/* Ends the use of CPU atomics on the target. If that is false, a later update finishes the change.
 */
bool update_change_to_lock(struct window *window, const struct target *target);
/* The target's accumulate lock. Its holder waits for nothing but an offer that the target has
 * claimed. */
bool update_try_lock(struct window *window, const struct target *target);
void update_unlock(const struct target *target);
/* For memory that nobody else is updating. It needs no `target`. */
void update_exclusively(const struct update *update);
