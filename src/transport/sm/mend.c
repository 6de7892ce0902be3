/* What a dead rank leaves in this rank's inbox. It may have claimed a slot of the shared ring that
 * it will never fill, which holds up all frames behind it; inbox.h says how such a slot is known.
 * And it may have a private ring. */
#include "boot/boot.h"
#include "memory/segment.h"
#include "transport/sm/receive.h"

static bool is_named_by_the_living(const struct sm_endpoint *sm, uint32_t slot) {
    for (int local_rank = 0; local_rank < boot.local_size; local_rank++)
        /* Acquire: the stamp of a slot that this rank has filled, and no longer names. */
        if (atomic_load_explicit(&sm->inboxes[local_rank].latest_claim, memory_order_acquire) ==
                claim_of(boot.local_rank, slot) &&
            !segment_user_is_gone(local_rank))
            return true;
    return false;
}

static bool skip_abandoned_slot(struct poller *poller) {
    struct sm_endpoint *sm = container_of(poller, struct sm_endpoint, mender);
    struct ring_reader *reader = sm->readers;
    uint32_t slot = slots_at(reader->consumed);
    if ((int32_t)(slot - sm->doubtful_until) >= 0) {
        poller_remove(endpoint_engine(sm->endpoint), poller);
        return false;
    }
    if (is_named_by_the_living(sm, slot) || slot_is_filled(reader->next, reader->consumed))
        return false;
    /* The slot's lines come back with the next long frame, or once the ring is empty. */
    receive_skip(sm, reader);
    return true;
}

/* A living rank that stops naming a slot rings no doorbell. */
static bool stay_awake(struct poller *poller) {
    (void)poller;
    return false;
}

static void free_private_ring(struct sm_endpoint *sm, int ring) {
    _Atomic uint32_t *writer = &sm->own_inbox->writers[ring];
    struct ring_reader *reader = &sm->readers[1 + ring];
    int local_rank = (int)atomic_load_explicit(writer, memory_order_relaxed) - 1;
    if (local_rank < 0 || sm->peers[local_rank] || !segment_user_is_gone(local_rank) ||
        sm->inboxes[local_rank].has_left)
        return;
    while (slot_is_filled(reader->next, reader->consumed)) receive_skip(sm, reader);
    /* Release: `freed`, where the next writer starts. */
    atomic_store_explicit(writer, 0, memory_order_release);
}

void sm_mend(struct sluice_endpoint *endpoint) {
    struct sm_endpoint *sm = endpoint->state;
    for (int ring = 0; ring < PRIVATE_RINGS; ring++) free_private_ring(sm, ring);
    /* Acquire: the claimants' `latest_claim`. */
    sm->doubtful_until =
        slots_at(atomic_load_explicit(&sm->readers->ring->claimed, memory_order_acquire));
    poller_remove(endpoint_engine(endpoint), &sm->mender);
    sm->mender = (struct poller){.poll = skip_abandoned_slot, .arm = stay_awake};
    poller_add(endpoint_engine(endpoint), &sm->mender);
}
