#include "transport/sm/send.h"

#include "boot/boot.h"
#include "memory/doorbell.h"
#include "memory/handover.h"
#include "transport/sm/parcel.h"

enum {
    PREFETCH_SLOTS = 3, /* further ahead, the reader's own prefetcher takes the lines back */
    BATCH_SLOTS = 8,
    WARM_POLLS = 128,
};

static bool any_was_full;

/* Where this rank's next frame will go if it is like the last. A rank that waits for an answer
 * keeps pulling that slot from the reader, who polls it, so that the next frame finds the line here
 * or on its way, and crosses between the cores once instead of twice. */
static struct {
    struct neighbour *to; /* NULL if it is unknown, or the wait has been long */
    int polls;
} next_send;

static bool slots_fit(position after, position freed) {
    return slots_at(after) - slots_at(freed) <= INBOX_SLOTS;
}

static bool fits(position after, position freed) {
    return slots_fit(after, freed) && lines_at(after) - lines_at(freed) <= INBOX_LINES;
}

/* Acquire, here and on `known_freed`: the reader has finished with the space that we overwrite. */
static NOINLINE bool has_made_room(struct neighbour *to, position after, position before) {
    position freed = atomic_load_explicit(&to->inbox->freed, memory_order_acquire);
    if (fits(after, freed)) {
        atomic_store_explicit(&to->inbox->known_freed, freed, memory_order_release);
        return true;
    }
    /* If others have claimed since, `after` may be behind the reader; the claim will be retried. */
    if (atomic_load_explicit(&to->inbox->claimed, memory_order_relaxed) != before) return true;
    any_was_full = to->was_full = true;
    return false;
}

/* Orders nothing: the stamp publishes the frame. A rank does not use its own inbox, so on a host
 * with two nobody competes, and the claim need not wait for earlier stores. */
static ALWAYS_INLINE bool advance(struct inbox *inbox, position *before, position after) {
    if (boot.local_size == 2) {
        atomic_store_explicit(&inbox->claimed, after, memory_order_relaxed);
        return true;
    }
    return atomic_compare_exchange_weak_explicit(&inbox->claimed, before, after,
                                                 memory_order_relaxed, memory_order_relaxed);
}

static ALWAYS_INLINE void note_claim(struct neighbour *to, position before, position after) {
    /* Among several senders, the next slot is anybody's. */
    next_send.to = before == to->last_claim ? to : NULL;
    to->last_claim = after;
}

/* Claims a slot, and lines for `length` bytes; false if the inbox is full. */
static ALWAYS_INLINE bool claim(struct neighbour *to, uint32_t length) {
    struct inbox *inbox = to->inbox;
    position before = atomic_load_explicit(&inbox->claimed, memory_order_relaxed), after;
    do {
        after = position_after(before, length);
        position known_freed = atomic_load_explicit(&inbox->known_freed, memory_order_acquire);
        if (unlikely(!fits(after, known_freed)) && !has_made_room(to, after, before)) return false;
    } while (!advance(inbox, &before, after));
    note_claim(to, before, after);
    return true;
}

static ALWAYS_INLINE struct slot *claimed_slot(const struct neighbour *to) {
    return slot_at(to->inbox, to->last_claim - ONE_SLOT);
}

/* A frame that has its room. The slot is written last and at once, since the reader pulls its line
 * away between writes. */
struct reservation {
    struct sluice_frame frame;
    int parcel;
};

/* Returns where the payload goes; NULL if the inbox is full. */
static ALWAYS_INLINE char *reserve(struct neighbour *to, struct reservation *reservation) {
    uint32_t length = reservation->frame.length;
    if (length <= SLOT_PAYLOAD) return claim(to, 0) ? claimed_slot(to)->payload : NULL;
    if (length > SHORT_PAYLOAD) handover_learn();
    bool has_parcel = length <= PARCEL_SIZE && parcel_is_at_hand();
    if (!claim(to, has_parcel ? 0 : length)) return NULL;
    reservation->parcel = has_parcel ? parcel_take() : NO_PARCEL;
    return has_parcel ? parcel_bytes(reservation->parcel)
                      : lines_before(to->inbox, to->last_claim, length);
}

/* Stores leave a core in order, and only those in its store buffer wait for their lines together.
 * A send has so many that a burst would wait for each slot in turn. Stores to the next slots with
 * nothing between them fetch them all at once, also where a prefetch does not. */
static ALWAYS_INLINE void fetch_next_slots(struct neighbour *to, uint32_t stamp) {
    if (likely(stamp % BATCH_SLOTS) || !next_send.to) return;
    struct slot *next = &to->inbox->slots[stamp % INBOX_SLOTS];
#pragma GCC unroll BATCH_SLOTS
    for (int i = 0; i < BATCH_SLOTS; i++)
        atomic_store_explicit(&next[i].bait, 0, memory_order_relaxed);
}

static ALWAYS_INLINE void publish(struct neighbour *to, struct slot *slot, uint32_t stamp,
                                  struct sluice_frame frame) {
    slot->sender = boot.local_rank;
    slot->frame = frame;
    /* Release: the frame and its payload. */
    atomic_store_explicit(&slot->stamp, stamp, memory_order_release);
    cpu_prefetch_for_write(slot + 1 + PREFETCH_SLOTS); /* past the ring's end it does no harm */
    doorbell_notify(to->local_rank);
}

static ALWAYS_INLINE void commit(struct neighbour *to, const struct reservation *reservation) {
    struct slot *slot = claimed_slot(to);
    if (reservation->frame.length > SLOT_PAYLOAD) slot->parcel = reservation->parcel;
    publish(to, slot, slots_at(to->last_claim), reservation->frame);
}

SHORT_PATH bool sm_claim_slot(struct neighbour *to, position *end) {
    struct inbox *inbox = to->inbox;
    position before = atomic_load_explicit(&inbox->claimed, memory_order_relaxed);
    position after = *end = before + ONE_SLOT;
    position known_freed = atomic_load_explicit(&inbox->known_freed, memory_order_acquire);
    if (unlikely(!slots_fit(after, known_freed) || !advance(inbox, &before, after))) return false;
    note_claim(to, before, after);
    return true;
}

SHORT_PATH void sm_fill_slot(struct neighbour *to, position end, struct sluice_frame frame,
                             const void *payload) {
    struct slot *slot = slot_at(to->inbox, end - ONE_SLOT);
    copy_short(slot->payload, payload, frame.length);
    publish(to, slot, slots_at(end), frame);
    fetch_next_slots(to, slots_at(end));
}

bool sm_send(struct sluice_link *link, const struct sluice_frame *frame, const void *payload) {
    struct reservation reservation = {.frame = *frame};
    char *space = reserve(link->state, &reservation);
    if (!space) return false;
    copy_bytes(space, payload, frame->length);
    commit(link->state, &reservation);
    return true;
}

static struct reservation uncommitted;

void *sm_reserve(struct sluice_link *link, const struct sluice_frame *frame) {
    uncommitted.frame = *frame;
    return reserve(link->state, &uncommitted);
}

void sm_commit(struct sluice_link *link) {
    commit(link->state, &uncommitted);
}

void sm_warm_next_send(void) {
    if (!next_send.to) return;
    struct slot *slot = slot_at(next_send.to->inbox, next_send.to->last_claim);
    if (next_send.polls++ == 0)
        atomic_store_explicit(&slot->bait, 0, memory_order_relaxed);
    else
        cpu_prefetch_for_write(slot);
    if (next_send.polls >= WARM_POLLS) next_send.to = NULL;
}

void sm_restart_warming(void) {
    next_send.polls = 0;
}

void sm_stop_warming(void) {
    next_send.to = NULL;
}

void sm_await_room(struct neighbour *const *neighbours) {
    for (int local_rank = 0; any_was_full && local_rank < boot.local_size; local_rank++) {
        struct neighbour *to = neighbours[local_rank];
        if (!to || !to->was_full) continue;
        to->was_full = false;
        /* The reader answers a request once, and another sender may take that room, so the answer
         * must ring. Release: that this rank listens. */
        doorbell_listen();
        atomic_store_explicit(&to->inbox->room_is_awaited, true, memory_order_release);
    }
    any_was_full = false;
}
