/* Writing frames. A small frame costs at least two transfers of its slot's cache line: the writer
 * takes it from the reader, who polls it, and the reader fetches it again.
 *
 * A rank that keeps sending to one peer takes its slots ahead of time, which hides the first
 * transfer. A rank that sends to several in turn, as in a halo exchange, does not: the reader's
 * polls would take each slot back before it was written, which doubles the transfers. */
#include "transport/sm/send.h"

#include "boot/boot.h"
#include "transport/sm/assignment.h"

enum {
    PREFETCH_SLOTS = 3, /* further ahead, the reader's own prefetcher takes the lines back */
    BATCH_SLOTS = 8,
    PREFETCH_POLLS = 128,
    STEADY_FRAMES = 8,
    REWIND_LINES = RING_LINES / 4, /* more than any frame has */
    LINES_PER_LOOK = PAGE / CACHE_LINE,
};

static bool refuse(struct sm_peer *to) {
    to->sm->any_was_full = to->was_full = true;
    return false;
}

/* Where the next frame starts. A ring that is found empty skips to its first line, so that it takes
 * only as much cache and memory as is ever in it at once. All before the new start is then free. */
static ALWAYS_INLINE position frame_start(struct ring *ring, position tail, uint32_t length) {
    uint32_t line = lines_at(tail) % RING_LINES;
    /* Acquire: the reader has finished with the space that this rank overwrites. */
    if (likely(line % LINES_PER_LOOK + lines_for(length) < LINES_PER_LOOK) || line < REWIND_LINES ||
        atomic_load_explicit(&ring->freed, memory_order_acquire) != tail)
        return tail;
    return slots_at(tail) * ONE_SLOT + (uint32_t)(lines_at(tail) + RING_LINES - line);
}

static void note_freed(struct sm_peer *to, position freed) {
    to->known_freed = freed;
    to->slot_limit = slots_at(freed) + RING_SLOTS;
}

/* Takes a slot of the private ring, and lines for `length` bytes. */
static bool take_private(struct sm_peer *to, uint32_t length) {
    position start = frame_start(to->ring, to->tail, length), after = position_after(start, length);
    if (start != to->tail) note_freed(to, start);
    if (unlikely(!ring_has_room(after, to->known_freed))) {
        /* Acquire: as above. */
        note_freed(to, atomic_load_explicit(&to->ring->freed, memory_order_acquire));
        if (!ring_has_room(after, to->known_freed)) return refuse(to);
    }
    to->tail = after;
    to->sm->likely_slot = to->next = ring_slot(to->ring, after);
    return true;
}

/* Acquire, here and on `known_freed`: the reader has finished with the space that we overwrite. */
static NOINLINE bool has_made_room(struct ring *ring, position after, position before) {
    position freed = atomic_load_explicit(&ring->freed, memory_order_acquire);
    /* An empty ring has all its lines free, also those that a rank has claimed and died with. */
    if (slots_at(freed) == slots_at(before)) freed = before;
    if (ring_has_room(after, freed)) {
        atomic_store_explicit(&ring->known_freed, freed, memory_order_release);
        return true;
    }
    /* If others have claimed since, `after` may be behind the reader; the claim will be retried. */
    return atomic_load_explicit(&ring->claimed, memory_order_relaxed) != before;
}

/* Claims a slot of the shared ring, and lines for `length` bytes, and gives where they end. */
static bool claim_shared(struct sm_peer *to, uint32_t length, position *end) {
    struct ring *ring = &to->inbox->shared_ring;
    cpu_prefetch_for_write(
        &ring->claimed); /* so that the load does not fetch it only to share it */
    position before = atomic_load_explicit(&ring->claimed, memory_order_relaxed), start, after;
    do {
        start = frame_start(ring, before, length);
        after = position_after(start, length);
        position known_freed = atomic_load_explicit(&ring->known_freed, memory_order_acquire);
        if (unlikely(!ring_has_room(after, known_freed)) && !has_made_room(ring, after, before)) {
            /* It may have named a slot and lost the race for it. */
            atomic_store_explicit(&to->sm->own_inbox->latest_claim, 0, memory_order_release);
            return false;
        }
        /* Release, in both places: the stamp of the slot that this rank claimed before. */
        atomic_store_explicit(&to->sm->own_inbox->latest_claim,
                              claim_of(to->local_rank, slots_at(before)), memory_order_release);
        /* Release: `latest_claim`. The stamp, not the claim, publishes the frame. */
    } while (!atomic_compare_exchange_weak_explicit(&ring->claimed, &before, after,
                                                    memory_order_release, memory_order_relaxed));
    if (start != before) atomic_store_explicit(&ring->known_freed, start, memory_order_release);
    *end = after;
    return true;
}

/* Takes room in the ring that the peer is sent to; `to->tail` is then its end. */
static ALWAYS_INLINE bool take_room(struct sm_peer *to, uint32_t length) {
    if (!peer_has_private_ring(to)) assignment_count_sent(to);
    if (peer_has_private_ring(to)) return take_private(to, length);
    if (!claim_shared(to, length, &to->tail)) return refuse(to);
    to->slot_limit = slots_at(to->tail);
    return true;
}

static ALWAYS_INLINE void count_streak(struct sm_peer *to) {
    struct sm_endpoint *sm = to->sm;
    sm->streak = sm->latest_rank == to->local_rank ? sm->streak + 1 : 1;
    sm->latest_rank = to->local_rank;
    sm->steady_peer = sm->streak >= STEADY_FRAMES ? to : NULL;
    sm->likely_slot = NULL;
}

/* Call after each frame. True if this rank is sending steadily to that peer. */
static ALWAYS_INLINE bool prefetch_if_steady(struct sm_peer *to, struct slot *written) {
    if (unlikely(to->sm->steady_peer != to)) {
        count_streak(to);
        return false;
    }
    cpu_prefetch_for_write(written + 1 + PREFETCH_SLOTS); /* past the ring's end it does no harm */
    return true;
}

/* The caller then notifies the peer's doorbell. That comes last, so that no register has to be
 * saved for the rare call that rings it. */
static ALWAYS_INLINE void publish(struct slot *slot, position end, struct sluice_frame frame) {
    slot->frame = frame;
    /* Release: the frame and its payload. */
    atomic_store_explicit(&slot->stamp, slots_at(end), memory_order_release);
}

/* Returns where the payload goes; NULL if the ring is full. */
static ALWAYS_INLINE char *reserve(struct sm_peer *to, struct reservation *reservation) {
    uint32_t length = reservation->frame.length;
    if (length <= SLOT_PAYLOAD)
        return take_room(to, 0) ? ring_slot(to->ring, to->tail - ONE_SLOT)->payload : NULL;
    struct pool *pool = &to->sm->pool;
    dirtying_learn(&to->sm->dirtying, length);
    bool has_buffer = length <= BUFFER_SIZE && pool_has_buffer(pool);
    if (!take_room(to, has_buffer ? 0 : length)) return NULL;
    reservation->buffer = has_buffer ? pool_take(pool) : NO_BUFFER;
    return has_buffer ? pool_bytes(pool, reservation->buffer)
                      : ring_payload(to->ring, lines_at(to->tail), length);
}

static ALWAYS_INLINE void commit(struct sm_peer *to, const struct reservation *reservation) {
    struct slot *slot = ring_slot(to->ring, to->tail - ONE_SLOT);
    slot->sender = boot.local_rank;
    if (reservation->frame.length > SLOT_PAYLOAD) {
        slot->buffer = reservation->buffer;
        slot->lines_end = lines_at(to->tail);
    }
    publish(slot, to->tail, reservation->frame);
    prefetch_if_steady(to, slot);
    doorbell_notify(to->doorbell);
}

/* The frame comes in registers, so that the caller's fast path need not store it. */
static NOINLINE bool send_any(struct sm_peer *to, uint32_t length, uint32_t kind, uint64_t first,
                              uint64_t second, const void *payload) {
    struct reservation reservation = {.frame = {length, kind, {first, second}}};
    char *space = reserve(to, &reservation);
    if (!space) return false;
    copy_bytes(space, payload, length);
    commit(to, &reservation);
    return true;
}

/* Takes the cache lines of the next few slots for writing. A core commits its stores in order, and
 * can fetch lines in parallel only for the stores that fit its store buffer. One send makes so many
 * stores that a burst would wait for each slot's line in turn. Dummy stores to the next slots, with
 * nothing between them, fetch those lines all at once, even on CPUs where a prefetch does not. */
static ALWAYS_INLINE void fetch_next_slots(struct slot *next, position tail) {
    if (likely(slots_at(tail) % BATCH_SLOTS)) return;
#pragma GCC unroll BATCH_SLOTS
    for (int i = 0; i < BATCH_SLOTS; i++)
        atomic_store_explicit(&next[i].prefetch_target, 0, memory_order_relaxed);
}

/* The time of a burst of small frames is set by the number of stores, saved registers included. So
 * this handles only a payload that fits a slot of a private ring, and leaves the rest to
 * send_any(). */
SHORT_PATH bool sm_send(struct sluice_link *link, const struct sluice_frame *frame,
                        const void *payload) {
    struct sm_peer *to = link->state;
    position tail = to->tail;
    if (unlikely(frame->length > SLOT_PAYLOAD || slots_at(tail) == to->slot_limit))
        return send_any(to, frame->length, frame->kind, frame->word[0], frame->word[1], payload);
    to->tail = tail += ONE_SLOT;
    struct slot *slot = to->next, *next = ring_slot(to->ring, tail);
    to->sm->likely_slot = to->next = next;
    copy_short(slot->payload, payload, frame->length);
    publish(slot, tail, *frame);
    if (prefetch_if_steady(to, slot)) fetch_next_slots(next, tail);
    doorbell_notify(to->doorbell);
    return true;
}

void *sm_reserve(struct sluice_link *link, const struct sluice_frame *frame) {
    struct sm_peer *to = link->state;
    to->sm->uncommitted.frame = *frame;
    return reserve(to, &to->sm->uncommitted);
}

void sm_commit(struct sluice_link *link) {
    struct sm_peer *to = link->state;
    commit(to, &to->sm->uncommitted);
}

bool send_to_shared_ring(struct sm_peer *to, struct sluice_frame frame) {
    position end;
    if (!claim_shared(to, 0, &end)) return false;
    struct slot *slot = ring_slot(&to->inbox->shared_ring, end - ONE_SLOT);
    slot->sender = boot.local_rank;
    publish(slot, end, frame);
    doorbell_notify(to->doorbell);
    return true;
}

void send_use_ring(struct sm_peer *to, struct ring *ring) {
    to->ring = ring;
    to->sm->likely_slot = NULL; /* its ring may be unmapped */
    /* A private ring is empty when it changes hands. Acquire: its reader has finished with it. */
    to->tail = to->known_freed =
        peer_has_private_ring(to) ? atomic_load_explicit(&ring->freed, memory_order_acquire) : 0;
    to->slot_limit = slots_at(to->tail) + (peer_has_private_ring(to) ? RING_SLOTS : 0);
    to->next = ring_slot(ring, to->tail);
}

/* A rank that waits for an answer will probably send to the same peer next. It keeps pulling that
 * slot from the reader, who polls it, so that the next frame finds the line here or on its way, and
 * crosses between the cores once instead of twice. */
SHORT_PATH void send_prefetch_next(struct sm_endpoint *sm) {
    struct slot *slot = sm->likely_slot;
    if (!slot) return;
    if (sm->idle_polls++ == 0)
        atomic_store_explicit(&slot->prefetch_target, 0, memory_order_relaxed);
    else
        cpu_prefetch_for_write(slot);
    if (sm->idle_polls >= PREFETCH_POLLS) sm->likely_slot = NULL;
}

void send_await_room(struct sm_endpoint *sm) {
    for (int local_rank = 0; sm->any_was_full && local_rank < boot.local_size; local_rank++) {
        struct sm_peer *to = sm->peers[local_rank];
        if (!to || !to->was_full) continue;
        to->was_full = false;
        /* The reader answers a request for room only once, and another sender may take that room.
         * So this rank listens to its doorbell before it asks, or it could miss the answer.
         * Release: the reader that sees the request also sees that this rank listens. */
        doorbell_listen(endpoint_engine(sm->endpoint));
        atomic_store_explicit(&to->ring->room_is_awaited, true, memory_order_release);
    }
    sm->any_was_full = false;
}
