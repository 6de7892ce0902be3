/* An origin's side of the lock of MPI_Win_lock. Each member has an rwlock (memory/rwlock.h) in its
 * control block. A neighbour works that lock itself. Any other origin has its card take the lock if
 * that is free (card.h), and otherwise asks the member's server to work it. */
#pragma once

#include "rma/window.h"

/* Waits for the lock, and opens the target. LOCK_NONE only opens it. After an error it is closed.
 */
MUST_USE int target_lock(struct window *window, struct target *target, enum lock_mode mode);
/* Closes the target. A remote one has been unlocked only after window_finish_operations(). */
MUST_USE int target_unlock(struct window *window, struct target *target);
/* Waits while another thread is in target_lock() for the same target. */
MUST_USE int target_await_other_locker(struct window *window, struct target *target);

/* p2p_loss_class() if a request for the target's rwlock has to wait for a lost neighbour. */
int lock_check_neighbours(const struct window *window, const struct target *target,
                          const struct rwlock_request *request);
