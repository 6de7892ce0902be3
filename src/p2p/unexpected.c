#include "p2p/unexpected.h"

#include "base/cpu.h"
#include "base/report.h"
#include "boot/peer.h"
#include "observe/tool_event.h"
#include "p2p/backlog.h"
#include "p2p/burst.h"
#include "p2p/cancel_race.h"
#include "p2p/credit.h"
#include "p2p/failure.h"
#include "p2p/receive.h"

#include <stdlib.h>

/* What the budget pays for: a message's data, or what came with its RTS. */
struct unexpected {
    int32_t peer;
    uint32_t token;
    int64_t size;
    bool is_whole;
    /* Its sender was lost before all of the data had arrived. */
    bool is_lost;
    uint8_t channel;           /* as a number, which keeps the record small */
    struct transfer *claimant; /* the receive that matched it before it was whole */
    _Alignas(struct sluice_ticket) char bytes[];
};

static struct unexpected *unexpected_make(struct channel *channel, int peer, int64_t size) {
    struct unexpected *kept = malloc(sizeof *kept + size);
    if (kept)
        *kept = (struct unexpected){.peer = peer, .size = size, .channel = channel_index(channel)};
    return kept;
}

/* The same, if the budget and the host have room. */
static struct unexpected *unexpected_try_make(struct channel *channel, int peer, int64_t size) {
    if (!credit_take_room(channel, credit_cost(size))) return NULL;
    struct unexpected *kept = unexpected_make(channel, peer, size);
    if (!kept) credit_release(channel, -1, credit_cost(size));
    return kept;
}

static void unexpected_free(struct unexpected *kept) {
    struct channel *channel = &channels[kept->channel];
    credit_release(channel, kept->peer, credit_cost(kept->size));
    free(kept);
    backlog_reconsider(channel);
    burst_reconsider(channel);
}

static struct transfer *make_own_receive(struct channel *channel, void *bytes, int64_t room,
                                         void (*on_complete)(struct request *)) {
    struct buffer data = buffer_of_bytes(bytes, room);
    struct transfer *receive = transfer_make(channel, &receive_kind, NULL, &data, 0, 0);
    if (!receive) report_no_memory("an early message");
    receive->request.on_complete = on_complete;
    return receive;
}

static void hand_over(struct unexpected *kept, struct transfer *receive) {
    if (unlikely(kept->is_lost))
        transfer_fail(receive, kept->peer);
    else
        receive_deliver(receive, kept->bytes);
    unexpected_free(kept);
}

static void on_whole(struct request *filler) {
    struct unexpected *kept = filler->context;
    kept->is_lost = filler->status.error;
    request_destroy(filler);
    kept->is_whole = true;
    if (kept->claimant) hand_over(kept, kept->claimant);
}

/* A receive of the library's own, into the kept copy. */
static struct transfer *make_filler(struct unexpected *kept) {
    struct transfer *filler =
        make_own_receive(&channels[kept->channel], kept->bytes, kept->size, on_whole);
    filler->request.context = kept;
    receive_match(filler, 0, 0, kept->size);
    return filler;
}

static struct entry *append(struct matcher *matcher, const struct sluice_frame *frame,
                            int64_t size) {
    struct entry *entry =
        queue_append(&matcher->unexpected, pair_high(frame->word[1]), pair_low(frame->word[1]));
    if (!entry) report_no_memory("the envelopes of early messages");
    tool_event_raise(EVENT_MESSAGE_EARLY, entry->source, entry->tag, size);
    return entry;
}

NOINLINE void unexpected_keep_eager(struct matcher *matcher, struct link *link,
                                    const struct sluice_frame *frame, const void *payload) {
    int64_t size = frame_detail(frame);
    struct unexpected *kept = unexpected_make(link->channel, link->peer, size);
    if (!kept) report_no_memory("early messages (lower pml_unexpected_limit)");
    append(matcher, frame, size)->arrival =
        (struct arrival){.size = size, .state = ARRIVAL_KEPT, .kept = kept};
    credit_keep(link, credit_cost(size));
    kept->is_whole = frame->length == size;
    if (kept->is_whole)
        copy_bytes(kept->bytes, payload, size);
    else
        receive_begin_parts(make_filler(kept), link, payload, frame->length);
}

static int sender_of(const struct arrival *arrival) {
    return arrival->state == ARRIVAL_HELD ? arrival->held.peer : arrival->kept->peer;
}

static uint32_t token_of(const struct arrival *arrival) {
    return arrival->state == ARRIVAL_HELD ? arrival->held.token : arrival->kept->token;
}

static uint64_t rts_key(const struct entry *entry) {
    return pair_of(sender_of(&entry->arrival), token_of(&entry->arrival));
}

static void index_rts(struct matcher *matcher, const struct entry *entry) {
    if (!map_put(&matcher->rts_index, rts_key(entry),
                 (void *)(entry - matcher->unexpected.entries)))
        report_no_memory("the envelopes of early messages");
}

/* Counts an entry whose data is at the sender in (+1) or out (-1). */
static void count_unsent(struct matcher *matcher, const struct entry *entry, int change) {
    if (entry->arrival.state == ARRIVAL_KEPT) return;
    if (unlikely(matcher->has_rts_index)) {
        if (change > 0)
            index_rts(matcher, entry);
        else
            map_remove(&matcher->rts_index, rts_key(entry));
    }
    gauge_add(&matcher->channel->counters->held_envelopes, change * (int64_t)sizeof *entry);
    if (unexpected_is_fetchable(entry)) backlog_count(matcher, entry, change);
}

void unexpected_keep_rts(struct matcher *matcher, struct link *link,
                         const struct sluice_frame *frame, const struct rts *rts,
                         const void *extra) {
    struct entry *entry = append(matcher, frame, rts->size);
    entry->arrival = (struct arrival){.size = rts->size,
                                      .state = ARRIVAL_HELD,
                                      .flags = rts->flags,
                                      .held = {rts->token, link->peer}};
    uint32_t length = frame->length - RTS_HEAD;
    struct unexpected *kept = extra ? unexpected_try_make(link->channel, link->peer, length) : NULL;
    if (kept) {
        kept->token = rts->token;
        memcpy(kept->bytes, extra, length);
        entry->arrival.state = ARRIVAL_EXPOSED;
        entry->arrival.kept = kept;
    }
    count_unsent(matcher, entry, +1);
}

struct envelope unexpected_take(struct matcher *matcher, struct entry *entry) {
    struct envelope envelope = {entry->source, entry->tag, entry->arrival};
    count_unsent(matcher, entry, -1);
    uint32_t capacity = matcher->unexpected.capacity;
    queue_remove(&matcher->unexpected, entry);
    /* A queue that shrinks gives its entries new numbers. */
    if (unlikely(matcher->has_rts_index) &&
        (matcher->unexpected.capacity != capacity || !matcher->unexpected.count)) {
        map_clear(&matcher->rts_index);
        matcher->has_rts_index = false;
    }
    return envelope;
}

static void discard_rts(struct matcher *matcher, struct entry *entry) {
    struct arrival arrival = unexpected_take(matcher, entry).arrival;
    if (arrival.state == ARRIVAL_EXPOSED) unexpected_free(arrival.kept);
}

/* Keeps the sender from cancelling the message; false if it has done so already. */
static bool secure(struct channel *channel, struct arrival *arrival) {
    if (!(arrival->flags & RTS_CANCELLABLE)) return true;
    if (!cancel_race_win(channel, sender_of(arrival), token_of(arrival), arrival->flags))
        return false;
    arrival->flags &= ~RTS_CANCELLABLE;
    return true;
}

static bool is_withdrawn(struct channel *channel, const struct arrival *arrival) {
    return arrival->flags & RTS_CANCELLABLE &&
           cancel_race_is_lost(channel, sender_of(arrival), token_of(arrival), arrival->flags);
}

struct entry *unexpected_find_slowly(struct matcher *matcher, int source, int tag, bool will_take) {
    for (struct entry *entry; (entry = matcher_find_unexpected(matcher, source, tag));) {
        if (will_take ? secure(matcher->channel, &entry->arrival)
                      : !is_withdrawn(matcher->channel, &entry->arrival))
            return entry;
        discard_rts(matcher, entry);
    }
    return NULL;
}

int unexpected_sender(const struct entry *entry) {
    return sender_of(&entry->arrival);
}

static void answer_rts(struct arrival arrival, struct transfer *receive) {
    struct link *link = link_find(transfer_channel(receive), sender_of(&arrival));
    bool is_exposed = arrival.state == ARRIVAL_EXPOSED;
    struct sluice_ticket ticket = {0};
    const void *extra = is_exposed ? arrival.kept->bytes : NULL;
    if (extra && !(arrival.flags & RTS_HAS_DATA))
        extra = memcpy(&ticket, extra, arrival.kept->size);
    if (link)
        receive_answer_rts(receive, link, token_of(&arrival), arrival.flags, extra);
    else /* its sender has disconnected */
        transfer_fail(receive, sender_of(&arrival));
    if (is_exposed) unexpected_free(arrival.kept);
}

void unexpected_claim(struct envelope envelope, struct transfer *receive) {
    struct arrival arrival = envelope.arrival;
    receive_match(receive, envelope.source, envelope.tag, arrival.size);
    receive->link = NULL;
    if (arrival.state != ARRIVAL_KEPT)
        answer_rts(arrival, receive);
    else if (arrival.kept->is_whole)
        hand_over(arrival.kept, receive);
    else
        arrival.kept->claimant = receive;
}

bool unexpected_fetch(struct matcher *matcher, struct entry *entry) {
    struct arrival announced = entry->arrival;
    struct unexpected *kept =
        unexpected_try_make(matcher->channel, sender_of(&announced), announced.size);
    if (!kept) return false;
    if (!secure(matcher->channel, &entry->arrival)) {
        /* The caller may be walking the queue, so the entry stays until the sender's frame comes.
         */
        backlog_count(matcher, entry, -1);
        entry->arrival.flags |= RTS_SYNCHRONOUS;
        unexpected_free(kept);
        return true;
    }
    count_unsent(matcher, entry, -1);
    entry->arrival = (struct arrival){.size = announced.size, .state = ARRIVAL_KEPT, .kept = kept};
    answer_rts(announced, make_filler(kept));
    return true;
}

void unexpected_drop_all(struct matcher *matcher) {
    for (struct entry *entry; (entry = queue_next(&matcher->unexpected, NULL));) {
        if (secure(matcher->channel, &entry->arrival))
            unexpected_claim(unexpected_take(matcher, entry),
                             make_own_receive(matcher->channel, NULL, 0, request_destroy));
        else
            discard_rts(matcher, entry);
    }
}

static struct entry *find_rts(struct matcher *matcher, uint64_t key) {
    enum { SCAN_LIMIT = 8 };
    struct queue *unexpected = &matcher->unexpected;
    if (!matcher->has_rts_index) {
        matcher->has_rts_index = unexpected->count > SCAN_LIMIT;
        for (struct entry *entry = NULL; (entry = queue_next(unexpected, entry));) {
            if (entry->arrival.state == ARRIVAL_KEPT) continue;
            if (matcher->has_rts_index)
                index_rts(matcher, entry);
            else if (rts_key(entry) == key)
                return entry;
        }
    }
    uintptr_t number = (uintptr_t)map_get(&matcher->rts_index, key);
    return number ? &unexpected->entries[number] : NULL;
}

/* A sender that has won its race needs an answer in any case, to use its token again. */
void unexpected_on_cancel(struct link *link, const struct sluice_frame *frame) {
    struct matcher *matcher = map_get(&link->channel->matchers, frame->word[0]);
    struct entry *entry = matcher ? find_rts(matcher, pair_of(link->peer, frame->word[1])) : NULL;
    if (entry) discard_rts(matcher, entry);
    if (entry || frame_detail(frame))
        link_post(link, frame_of(FRAME_CANCELLED, frame_detail(frame), frame->word[1], 0, 0), NULL);
}
