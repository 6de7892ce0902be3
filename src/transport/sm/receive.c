#include "transport/sm/receive.h"

#include "boot/peer.h"
#include "transport/sm/assignment.h"
#include "transport/sm/send.h"

enum { FRAMES_PER_POLL = 256 };

static ALWAYS_INLINE bool has_frame(const struct ring_reader *reader) {
    return slot_is_filled(reader->next, reader->consumed);
}

/* The shared ring does not record which senders wait: going to sleep on a full ring is rare. */
static COLD void announce_room(struct sm_endpoint *sm, struct ring_reader *reader) {
    atomic_exchange(&reader->ring->room_is_awaited, false);
    if (reader->writer) return doorbell_notify(reader->writer->doorbell);
    struct doorbell *doorbells = doorbells_of(endpoint_engine(sm->endpoint));
    struct doorbell_batch senders = {0};
    for (int local_rank = 0; local_rank < boot.local_size; local_rank++)
        doorbell_batch_add(&senders, &doorbells[local_rank]);
    doorbell_batch_ring(&senders);
}

static ALWAYS_INLINE void finish_reading(struct sm_endpoint *sm, struct ring_reader *reader) {
    sm->idle_polls = 0;
    doorbell_order();
    if (unlikely(atomic_load_explicit(&reader->ring->room_is_awaited, memory_order_relaxed)))
        announce_room(sm, reader);
}

static ALWAYS_INLINE void free_up_to(struct ring_reader *reader, position consumed) {
    reader_move_to(reader, consumed);
    /* Release: our reads of the space come before a sender's writes to it. */
    atomic_store_explicit(&reader->ring->freed, consumed, memory_order_release);
}

/* Gives back the slot of a frame whose payload was in it. */
static ALWAYS_INLINE void free_short(struct ring_reader *reader) {
    free_up_to(reader, reader->consumed + ONE_SLOT);
}

static char *long_payload(struct sm_endpoint *sm, struct ring *ring, const struct slot *slot) {
    return slot->buffer == NO_BUFFER ? ring_payload(ring, slot->lines_end, slot->frame.length)
                                     : pool_bytes(&sm->pool, slot->buffer);
}

/* For a frame whose payload was not in its slot, and has been read. */
static NOINLINE void free_long(struct sm_endpoint *sm, struct ring_reader *reader,
                               const struct slot *slot, bool is_dirtied) {
    uint32_t length = slot->frame.length;
    bool stays = slot->buffer != NO_BUFFER && pool_has_room(&sm->pool);
    if (!stays && !is_dirtied && dirtying_applies(&sm->dirtying, length))
        dirty_lines(long_payload(sm, reader->ring, slot), length);
    if (slot->buffer != NO_BUFFER) pool_put(&sm->pool, slot->buffer);
    dirtying_learn(&sm->dirtying, length);
    free_up_to(reader, (slots_at(reader->consumed) + 1) * ONE_SLOT + slot->lines_end);
}

static NOINLINE bool deliver_long(struct sm_peer *from, struct ring_reader *reader,
                                  const struct slot *slot) {
    struct sm_endpoint *sm = from->sm;
    const struct sluice_core *core = sm->endpoint->core;
    struct sluice_frame frame = slot->frame;
    char *payload = long_payload(sm, reader->ring, slot), *place = NULL;
    if (slot->buffer == NO_BUFFER && dirtying_applies(&sm->dirtying, frame.length))
        place = core->place(from->link, &frame);
    if (place) copy_and_dirty_lines(place, payload, frame.length);
    bool go_on = core->deliver(from->link, &frame, place ? place : payload);
    free_long(sm, reader, slot, place != NULL);
    return go_on;
}

void receive_skip(struct sm_endpoint *sm, struct ring_reader *reader) {
    if (has_frame(reader) && reader->next->frame.length > SLOT_PAYLOAD)
        free_long(sm, reader, reader->next, false);
    else
        free_short(reader);
    finish_reading(sm, reader);
}

static COLD struct sm_peer *meet(struct sm_endpoint *sm, int local_rank) {
    sm->endpoint->core->link_accept(sm->endpoint, peer_name(peer_of_local_rank(local_rank)), NULL,
                                    0);
    return sm->peers[local_rank];
}

/* False asks the poll to stop. */
static bool deliver_shared(struct sm_endpoint *sm, struct ring_reader *reader) {
    const struct slot *slot = reader->next;
    struct sm_peer *from = sm->peers[slot->sender];
    if (unlikely(!from)) from = meet(sm, slot->sender);
    if (unlikely(!from)) { /* the core has given this peer up */
        receive_skip(sm, reader);
        return true;
    }
    bool go_on = true;
    if (likely(slot->frame.kind)) {
        assignment_count_received(from);
        if (slot->frame.length > SLOT_PAYLOAD) return deliver_long(from, reader, slot);
        go_on = sm->endpoint->core->deliver(from->link, &slot->frame, slot->payload);
    } else {
        assignment_on_notice(from, slot->frame);
    }
    free_short(reader);
    return go_on;
}

static NOINLINE bool read_shared(struct sm_endpoint *sm, struct ring_reader *reader) {
    for (int allowance = FRAMES_PER_POLL; allowance && has_frame(reader); allowance--)
        if (!deliver_shared(sm, reader)) return false;
    return true;
}

/* A run of short frames is given back in one step, which keeps the position in a register. */
static ALWAYS_INLINE bool read_private(struct sm_peer *from, struct ring_reader *reader) {
    const struct sluice_core *core = from->sm->endpoint->core;
    position at = reader->consumed, last = at + FRAMES_PER_POLL * ONE_SLOT;
    bool go_on = true;
    while (go_on && slots_at(at) != slots_at(last)) {
        const struct slot *slot = ring_slot(reader->ring, at);
        if (!slot_is_filled(slot, at)) break;
        if (likely(slot->frame.length <= SLOT_PAYLOAD)) {
            go_on = core->deliver(from->link, &slot->frame, slot->payload);
            at += ONE_SLOT;
        } else {
            reader_move_to(reader, at);
            go_on = deliver_long(from, reader, slot);
            at = reader->consumed;
        }
    }
    free_up_to(reader, at);
    return go_on;
}

NOINLINE bool receive_some(struct sm_endpoint *sm, struct ring_reader *reader) {
    bool go_on = reader->writer ? read_private(reader->writer, reader) : read_shared(sm, reader);
    finish_reading(sm, reader);
    return go_on;
}

void receive_to_end(struct sm_endpoint *sm, struct ring_reader *reader) {
    while (has_frame(reader)) receive_some(sm, reader);
}

/* After a poll that stopped early, the next starts at the following ring, so that no peer can
 * starve another. */
bool sm_poll(struct sluice_endpoint *endpoint) {
    struct sm_endpoint *sm = endpoint->state;
    bool busy = false;
    for (int left = sm->active_count, at = sm->next_active; left > 0; left--, at++) {
        if (at >= sm->active_count) at = 0;
        if (!has_frame(sm->active[at])) continue;
        busy = true;
        if (receive_some(sm, sm->active[at])) continue;
        sm->next_active = at + 1;
        break;
    }
    if (!busy) send_prefetch_next(sm);
    return busy;
}

/* Frames in the shared ring go through the poll, which counts them. */
SHORT_PATH bool sm_peek(struct sluice_link *link, const struct sluice_frame **frame,
                        const void **payload) {
    struct sm_peer *from = link->state;
    const struct ring_reader *reader = from->reader;
    *frame = NULL;
    if (unlikely(!reader->writer)) return true;
    const struct slot *slot = reader->next;
    if (!slot_is_filled(slot, reader->consumed)) {
        send_prefetch_next(from->sm);
        return false;
    }
    *frame = &slot->frame;
    *payload = likely(slot->frame.length <= SLOT_PAYLOAD)
                   ? slot->payload
                   : long_payload(from->sm, reader->ring, slot);
    return true;
}

SHORT_PATH void sm_consume(struct sluice_link *link) {
    struct sm_peer *from = link->state;
    struct ring_reader *reader = from->reader;
    const struct slot *slot = reader->next;
    if (likely(slot->frame.length <= SLOT_PAYLOAD))
        free_short(reader);
    else
        free_long(from->sm, reader, slot, false);
    finish_reading(from->sm, reader);
}

bool receive_has_all(const struct sm_peer *from) {
    const struct ring_reader *shared = from->sm->readers;
    position claimed = atomic_load_explicit(&shared->ring->claimed, memory_order_relaxed);
    return slots_at(claimed) == slots_at(shared->consumed) && !has_frame(from->reader);
}
