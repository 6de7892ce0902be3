/* A system call costs more than asking a target that is polling anyway, and an accumulate through
 * the kernel moves its data twice. So an origin first offers such commands in the target's
 * *mailbox*, and withdraws those that the target does not claim soon.
 *
 *   origin:  take the mailbox; fill a slot; offer it ... withdraw what is unclaimed; release
 *   target:                                 claim it; run it; count it as served
 *
 * Each process has one mailbox, which one origin has at a time. A long accumulate goes through its
 * slots in chunks, which are claimed in order, so what has been served is always its beginning.
 *
 * The target runs the commands on plain addresses, as the kernel would. It is the origin that
 * checks them, and that holds the accumulate lock; see cross_copy.h. So serving never waits and
 * needs no window, and an origin serves its own mailbox while it waits for another's. */
#pragma once

#include "rma/cross_copy.h"

/* The channel's polls serve the mailbox while it has a window that has opened it. These three need
 * the whole process. */
int mailbox_open(struct window *window);
void mailbox_close(struct window *window);
void mailboxes_finalize(void);

/* Call before memory leaves the window: what an origin offered before it died must not outlast it.
 */
void mailbox_drain(const struct window *window);

/* For an origin between its own operations: serves one slot of commands, if one is on offer. */
void mailbox_serve(const struct window *window);

/* Ask before each offer. It says no for a while after the target has ignored one. */
bool mailbox_is_promising(const struct window *window, struct target *target);
/* Offers a single run of the access, and returns how many of its bytes the target has served. */
int64_t mailbox_offer_run(struct window *window, const struct rma_access *access,
                          struct strided_runs run);
/* True if the target has served the batch. What that fetches is then where a reply would be. */
bool mailbox_offer_batch(struct rma_batch *batch);
/* Makes a long copy, and offers the target its second half meanwhile. False if the kernel refuses.
 */
bool mailbox_share_copy(struct window *window, struct target *target, struct kernel_copy copy);
