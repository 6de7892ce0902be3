/* Locks and small accumulates that an origin's network card carries out, so that no thread runs at
 * the target. Both begin by entering a lock in the target's control block: that of MPI_Win_lock, or
 * the accumulate lock. A card's atomics need not be atomic with the CPU's, so it enters as
 * memory/rwlock.h describes:
 *
 *   add a hold to `card_holds`  -->  read what the CPUs have written  -->  inside
 *             | another card is in the way         | a CPU is in the way, or waits
 *             +----------------> take the hold back, and ask the target's server
 *
 * So the card takes only locks that are free, and all waiting, with its fairness and its place in
 * the stall detector, stays with the server. Inside the accumulate lock, additions and swaps of
 * 64-bit integers are the card's own atomics, and share the lock. Anything else has it alone, and
 * gets, combines and puts. An origin that has locked the target exclusively need not enter. */
#pragma once

#include "rma/batch.h"

/* Tries for the target's `lock`, as a pending operation that sets `is_locked_by_card` if it gets
 * it. False if the card is not to try. */
bool card_start_lock(struct window *window, struct target *target);
/* Waits for the operations on the target, but not for the release. */
MUST_USE int card_unlock(struct window *window, struct target *target);

/* Takes a batch that is one small accumulate or swap in a passive epoch, and no other. */
bool card_start_batch(struct rma_batch *batch);
