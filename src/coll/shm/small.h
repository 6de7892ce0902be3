/* The barrier and the small allreduce of a flat group, which take one round: each member writes its
 * own slot and reads all the others. This is shm_allreduce_by_tree() in a tree of one level. It is
 * inlined into the MPI functions, because the instructions of a few calls would take as long as the
 * cache lines do. Whatever is slow anyway, such as a long wait, is left to a call at the end, so
 * that few values need saving. */
#pragma once

#include "coll/shm/round.h"

/* Whether shm_small_round() may run now. If not, a task takes the same round, after it has
 * waited for the slot to be free. */
static ALWAYS_INLINE bool shm_is_ready_for_small(const struct shm_group *shm) {
    return shm->has_small_rounds && shm->round - shm->finished <= shm->last_slot;
}

/* The rest of the round, once this member has published: it waits, reduces and finishes. */
int shm_small_conclude(struct shm_group *shm, const char *in, char *out, int64_t size,
                       kernel *combine);

/* An allreduce of at most SHM_SLOT_PAYLOAD bytes, or with no `combine` a barrier. A member takes
 * its own operand from `in`, because the readers of its slot may have taken that cache line away.
 */
static ALWAYS_INLINE int shm_small_round(struct shm_group *shm, const char *in, char *out,
                                         int64_t size, kernel *combine) {
    struct shm_round round = shm_current(shm, combine ? COLL_ALLREDUCE : COLL_BARRIER);
    const struct shm_slot *theirs = NULL;
    if (combine) copy_bytes(shm_slot_in(shm->own_slot, round.row)->payload, in, size);
    shm_set_flag(shm, round, size);
    shm_notify_all(shm);
    /* Not all members have finished that round yet. But they will have once the wait below is over,
     * and nothing reads this before then, unless the group has failed. */
    shm->finished = round.number - 1;
    shm_for_each_peer (peer, shm) {
        theirs = shm_slot_in(peer->slot, round.row);
        if (unlikely(!shm_spin_for_flag(shm, theirs, round.flag) || theirs->total != size))
            return shm_small_conclude(shm, in, out, size, combine);
    }
    if (combine) {
        /* Only the smallest tree, a single step, is worth inlining. */
        if (shm->size > 2) return shm_small_conclude(shm, in, out, size, combine);
        combine(shm->rank ? theirs->payload : in, shm->rank ? in : theirs->payload, out, size);
    }
    shm_finish(shm, round);
    return MPI_SUCCESS;
}
