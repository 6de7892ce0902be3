/* Frames between the ranks of a host, through their inboxes. */
#include "base/cpu.h"
#include "base/error.h"
#include "base/parameters.h"
#include "base/report.h"
#include "boot/peer.h"
#include "memory/doorbell.h"
#include "memory/segment.h"
#include "transport/sm/copy.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    FRAME_LIMIT = INBOX_LINES * CACHE_LINE / 8, /* the ring has room for several on their way */
    SMALLEST_PART = 16 << 10, /* below this, signalling a part costs more than overlap gains */
    FRAMES_PER_POLL = 256,
    PREFETCH_SLOTS = 3, /* further ahead, the reader's own prefetcher takes the lines back */
    WARM_POLLS = 128,
    WARM_PAYLOAD_LIMIT = 2048, /* a longer copy overwrites whole lines without fetching them */
};

HIDDEN extern const struct sluice_transport sm_transport;

static const struct sluice_core *core;
static struct inbox *inboxes, *own_inbox;
static struct neighbour **neighbours; /* by local rank; NULL until there is a link */
static position consumed;
static bool any_was_full;

/* Where this rank's next frame will go if it is like the last. A rank that waits for an answer
 * keeps pulling that slot from the reader, who polls it, so that the next frame finds the line here
 * or on its way, and crosses between the cores once instead of twice. */
static struct {
    struct neighbour *to;
    int polls_left;
    uint32_t length; /* of the payload, until its lines have been asked for */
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

static ALWAYS_INLINE void note_claim(struct neighbour *to, position before, position after,
                                     uint32_t length) {
    /* Among several senders, the next slot is anybody's. */
    next_send.polls_left = before == to->last_claim ? WARM_POLLS : 0;
    next_send.to = to;
    next_send.length = length;
    to->last_claim = after;
}

/* Returns where the payload goes; NULL if the inbox is full. */
static ALWAYS_INLINE char *claim(struct neighbour *to, uint32_t length) {
    struct inbox *inbox = to->inbox;
    position before = atomic_load_explicit(&inbox->claimed, memory_order_relaxed), after;
    do {
        after = position_after(before, length);
        position known_freed = atomic_load_explicit(&inbox->known_freed, memory_order_acquire);
        if (unlikely(!fits(after, known_freed)) && !has_made_room(to, after, before)) return NULL;
    } while (!advance(inbox, &before, after));
    note_claim(to, before, after, length);
    return payload_of(inbox, slot_at(inbox, before), after, length);
}

static ALWAYS_INLINE void publish(struct inbox *inbox, struct slot *slot, position after,
                                  const struct sluice_frame *frame) {
    slot->sender = boot.local_rank;
    slot->frame.length = frame->length;
    slot->frame.kind = frame->kind;
    slot->frame.word[0] = frame->word[0];
    slot->frame.word[1] = frame->word[1];
    /* Release: the frame and its payload. */
    atomic_store_explicit(&slot->stamp, slots_at(after), memory_order_release);
    /* The next claim waits for this store, so a burst would pay for each line in turn. */
    cpu_prefetch_for_write(slot_at(inbox, after + PREFETCH_SLOTS * ONE_SLOT));
}

static ALWAYS_INLINE void publish_last_claim(struct neighbour *to,
                                             const struct sluice_frame *frame) {
    publish(to->inbox, slot_at(to->inbox, to->last_claim - ONE_SLOT), to->last_claim, frame);
    doorbell_notify(to->local_rank);
}

static void warm_next_send(void) {
    struct inbox *inbox = next_send.to->inbox;
    position next = next_send.to->last_claim;
    next_send.polls_left--;
    cpu_prefetch_for_write(slot_at(inbox, next));
    if (next_send.length <= SLOT_PAYLOAD || next_send.length > WARM_PAYLOAD_LIMIT) return;
    for (uint32_t line = 0; line < lines_for(next_send.length); line++)
        cpu_prefetch_for_write(inbox->lines[(lines_at(next) + line) % INBOX_LINES]);
    next_send.length = 0;
}

static NOINLINE bool send_any(struct sluice_link *link, const struct sluice_frame *frame,
                              const void *payload) {
    char *space = claim(link->state, frame->length);
    if (!space) return false;
    copy_bytes(space, payload, frame->length);
    publish_last_claim(link->state, frame);
    return true;
}

/* The short-message path: send_any() for a payload that fits the slot, claimed at the first try. */
static bool sm_send(struct sluice_link *link, const struct sluice_frame *frame,
                    const void *payload) {
    if (frame->length > SLOT_PAYLOAD) return send_any(link, frame, payload);
    struct neighbour *to = link->state;
    struct inbox *inbox = to->inbox;
    position before = atomic_load_explicit(&inbox->claimed, memory_order_relaxed);
    position after = before + ONE_SLOT;
    position known_freed = atomic_load_explicit(&inbox->known_freed, memory_order_acquire);
    if (unlikely(!slots_fit(after, known_freed) || !advance(inbox, &before, after)))
        return send_any(link, frame, payload);
    struct slot *slot = slot_at(inbox, before);
    copy_short(slot->payload, payload, frame->length);
    publish(inbox, slot, after, frame);
    note_claim(to, before, after, 0);
    doorbell_notify(to->local_rank);
    return true;
}

/* The header is written with the stamp, since the reader pulls the line away between writes. */
static struct sluice_frame reserved_frame;

static void *sm_reserve(struct sluice_link *link, const struct sluice_frame *frame) {
    reserved_frame = *frame;
    return claim(link->state, frame->length);
}

static void sm_commit(struct sluice_link *link) {
    publish_last_claim(link->state, &reserved_frame);
}

static COLD struct neighbour *meet(uint32_t local_rank) {
    core->link_accept(&sm_transport, peer_name(peer_of_local_rank((int)local_rank)));
    return neighbours[local_rank];
}

/* Which senders wait is not recorded: going to sleep on a full ring is rare. */
static COLD void announce_room(void) {
    atomic_exchange(&own_inbox->room_is_awaited, false);
    for (int local_rank = 0; local_rank < boot.local_size; local_rank++)
        doorbell_notify(local_rank);
}

static bool frame_has_arrived(const struct slot *slot, position at) {
    /* Acquire: the frame and its payload. */
    return atomic_load_explicit(&slot->stamp, memory_order_acquire) == slots_at(at) + 1;
}

static NOINLINE void deliver_frames(struct slot *slot) {
    struct inbox *inbox = own_inbox;
    position at = consumed;
    int allowance = FRAMES_PER_POLL;
    bool go_on;
    do {
        struct neighbour *from = neighbours[slot->sender];
        if (unlikely(!from)) from = meet(slot->sender);
        uint32_t length = slot->frame.length;
        at = position_after(at, length);
        go_on = core->deliver(from->link, &slot->frame, payload_of(inbox, slot, at, length));
        /* Release: our reads of the space come before a sender's writes to it. */
        atomic_store_explicit(&inbox->freed, at, memory_order_release);
        slot = slot_at(inbox, at);
    } while (go_on && --allowance && frame_has_arrived(slot, at));
    consumed = at;

    doorbell_order();
    if (unlikely(atomic_load_explicit(&inbox->room_is_awaited, memory_order_relaxed)))
        announce_room();
}

static bool sm_poll(void) {
    struct slot *slot = slot_at(own_inbox, consumed);
    if (frame_has_arrived(slot, consumed)) {
        deliver_frames(slot);
        return true;
    }
    if (next_send.polls_left) warm_next_send();
    return false;
}

/* A neighbour's last frames come before the news that it has left. */
static void notice_departures(void) {
    for (int local_rank = 0; local_rank < boot.local_size; local_rank++) {
        struct neighbour *neighbour = neighbours[local_rank];
        /* Acquire: its claims in this rank's inbox. */
        if (!neighbour || neighbour->has_left ||
            !atomic_load_explicit(&neighbour->inbox->has_left, memory_order_acquire) ||
            atomic_load_explicit(&own_inbox->claimed, memory_order_relaxed) != consumed)
            continue;
        neighbour->has_left = true;
        core->link_closed(neighbour->link);
    }
}

/* The doorbell's fence follows, and then a poll in which refused frames are tried again. */
static bool sm_arm(void) {
    notice_departures();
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
    return true;
}

static void sm_connect(struct sluice_link *link, const void *address, size_t size) {
    (void)address, (void)size;
    int local_rank = peer_local_rank(peer_find(link->peer));
    struct neighbour *neighbour = allocate_or_abort(sizeof *neighbour, "a link");
    *neighbour =
        (struct neighbour){.inbox = &inboxes[local_rank], .link = link, .local_rank = local_rank};
    link->state = neighbours[local_rank] = neighbour;
}

static void sm_disconnect(struct sluice_link *link) {
    struct neighbour *neighbour = link->state;
    neighbours[neighbour->local_rank] = NULL;
    next_send.polls_left = 0;
    free(neighbour);
}

static int map_inboxes(void) {
    TRY(segment_map_area(AREA_INBOXES, boot.local_size * sizeof *inboxes, (void **)&inboxes));
    neighbours = calloc(boot.local_size, sizeof(struct neighbour *));
    return neighbours ? MPI_SUCCESS : error_no_memory("the table of local ranks");
}

static enum sluice_open_result sm_open(const struct sluice_core *services,
                                       struct sluice_endpoint *self) {
    int error = map_inboxes();
    if (error) {
        snprintf(self->problem, sizeof self->problem, "%s", error_sentence(error));
        return SLUICE_OPEN_ABSENT; /* MPI_Init fails, and gives the reason */
    }
    core = services;
    own_inbox = &inboxes[boot.local_rank];
    consumed = atomic_load_explicit(&own_inbox->freed, memory_order_relaxed);
    copy_open(core, own_inbox);
    self->frame_limit = FRAME_LIMIT;
    self->smallest_part = SMALLEST_PART;
    self->eager_limit = parameters.btl_sm_eager_limit;
    return SLUICE_OPEN_READY;
}

static void sm_close(void) {
    /* Release: the claims of this rank's last frames. */
    atomic_store_explicit(&own_inbox->has_left, true, memory_order_release);
    copy_close();
    segment_unmap(inboxes, boot.local_size * sizeof *inboxes);
    free(neighbours);
}

const struct sluice_transport sm_transport = {
    .version = SLUICE_TRANSPORT_VERSION,
    .name = "sm",
    .open = sm_open,
    .close = sm_close,
    .connect = sm_connect,
    .disconnect = sm_disconnect,
    .reserve = sm_reserve,
    .commit = sm_commit,
    .send = sm_send,
    .poll = sm_poll,
    .arm = sm_arm,
    .bulk_expose = copy_expose,
    .bulk_receive = copy_receive,
    .bulk_send = copy_send,
    .bulk_release = copy_release,
};
