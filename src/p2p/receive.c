/* The receiver's side of the protocol in frames.h. A blocking receive first tries
 * receive_at_once(), which needs no request. Any other becomes a transfer in receive_start(), and
 * the receive_on_ functions complete it as its frames arrive. */
#include "p2p/receive.h"

#include "base/cpu.h"
#include "boot/peer.h"
#include "p2p/cancel_race.h"
#include "p2p/credit.h"
#include "p2p/device.h"
#include "p2p/failure.h"
#include "p2p/matcher.h"
#include "p2p/unexpected.h"
#include "request/completion.h"

NOINLINE void receive_nothing(struct transfer *receive) {
    receive_match(receive, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    request_complete(&receive->request);
}

static NOINLINE void match_or_post(struct matcher *matcher, struct transfer *receive) {
    bool knows_faults = matcher->channel->knows_faults;
    if (unlikely(knows_faults) && failure_of_team(receive->team)) return failure_refuse(receive);
    if (receive->rank == MPI_PROC_NULL) {
        receive_nothing(receive);
        return;
    }
    struct entry *entry = unexpected_find(matcher, receive->rank, receive->tag, true);
    if (entry) return unexpected_claim(unexpected_take(matcher, entry), receive);
    int lost = knows_faults ? failure_find_source(receive->team, receive->rank) : -1;
    if (lost >= 0)
        transfer_fail(receive, lost);
    else
        matcher_post(matcher, receive);
}

static ALWAYS_INLINE int receive_start(struct team *team, const struct buffer *data, int rank,
                                       int tag, struct request **request) {
    TRY(matcher_require(team));
    struct channel *channel = team->matcher->channel;
    struct transfer *receive = transfer_make(channel, &receive_kind, team, data, rank, tag);
    if (unlikely(!receive)) return MPI_ERR_NO_MEM;
    *request = &receive->request;
    if (unlikely(rank == MPI_PROC_NULL || team->matcher->unexpected.count || channel->knows_faults))
        match_or_post(team->matcher, receive);
    else
        matcher_post(team->matcher, receive);
    return MPI_SUCCESS;
}

SHORT_PATH int p2p_irecv(struct team *team, struct buffer data, int rank, int tag,
                         struct request **request) {
    return receive_start(team, &data, rank, tag, request);
}

/* A look at the next frame of one link, which leaves the frame in the transport. */
struct glance {
    struct link *link;
    const struct sluice_frame *frame;
    const void *payload;
};

static inline bool has_news(void *subject) {
    struct glance *glance = subject;
    return transport_peek(glance->link->transport, &glance->link->shared, &glance->frame,
                          &glance->payload);
}

/* The fast path: a blocking receive from a named rank needs no request if nothing else is in its
 * matcher, and its message is the whole of the next frame from that rank. */
static ALWAYS_INLINE bool receive_at_once(struct team *team, struct buffer data, int rank, int tag,
                                          struct status *status) {
    const struct matcher *matcher = team->matcher;
    char *bytes;
    if (unlikely(rank < 0 || team->fault || !matcher || !matcher_is_empty(matcher) ||
                 !buffer_cpu_address(&data, 0, &bytes)))
        return false;
    struct channel *channel = matcher->channel;
    struct link *link = link_find(channel, group_peer(team->remote, rank));
    struct glance glance = {.link = link};
    if (unlikely(!link || !link->transport || link->incoming ||
                 !list_is_empty(&channel->congested) || !progress_may_skip_poll(channel->engine) ||
                 !wait_briefly(channel->engine, has_news, &glance) || !glance.frame))
        return false;

    struct sluice_frame frame = *glance.frame;
    int sent_tag = pair_low(frame.word[1]);
    if (unlikely(frame_kind(&frame) != FRAME_EAGER || frame.length > buffer_size(&data) ||
                 frame.length != frame_detail(&frame) || frame.word[0] != team->context ||
                 !envelope_matches(pair_high(frame.word[1]), sent_tag, rank, tag)))
        return false;
    copy_bytes(bytes, glance.payload, frame.length);
    transport_consume(link->transport, &link->shared);
    link->frames_received++;
    credit_owe(link, credit_cost(frame.length));
    if (status) *status = (struct status){.source = rank, .tag = sent_tag, .bytes = frame.length};
    return true;
}

static NOINLINE int receive_and_wait(struct team *team, const struct buffer *data, int rank,
                                     int tag, struct status *status) {
    struct request *request;
    TRY(receive_start(team, data, rank, tag, &request));
    while (unlikely(request_await(request))) failure_give_up(request);
    return request_conclude(&request, status);
}

SHORT_PATH int p2p_recv(struct team *team, struct buffer data, int rank, int tag,
                        struct status *status) {
    if (receive_at_once(team, data, rank, tag, status)) return MPI_SUCCESS;
    struct buffer copy = data;
    return receive_and_wait(team, &copy, rank, tag, status);
}

int receive_cancel(struct request *request) {
    struct transfer *receive = transfer_of(request);
    if (receive->phase != PHASE_POSTED) return MPI_SUCCESS;
    matcher_withdraw(receive->team->matcher, receive);
    request->status.cancelled = true;
    request_complete(request);
    return MPI_SUCCESS;
}

/* Bytes past the end of the buffer are dropped. */
static ALWAYS_INLINE void store(struct transfer *receive, int64_t offset, const void *bytes,
                                int64_t length) {
    length = min64(length, receive->size - offset);
    if (length <= 0) return;
    char *place;
    if (likely(buffer_cpu_address(&receive->data, offset, &place)))
        copy_bytes(place, bytes, length);
    else if (buffer_is_on_device(&receive->data))
        device_store(receive, offset, bytes, length);
    else
        buffer_unpack(&receive->data, offset, bytes, length);
}

void receive_deliver(struct transfer *receive, const void *bytes) {
    store(receive, 0, bytes, receive->size);
    request_complete(&receive->request);
}

void receive_begin_parts(struct transfer *receive, struct link *link, const void *bytes,
                         uint32_t length) {
    store(receive, 0, bytes, length);
    receive->moved = length;
    receive->link = NULL; /* no token names it */
    link->incoming = receive;
}

/* NULL if no receive is posted for it. */
static ALWAYS_INLINE struct transfer *take_receive(struct link *link,
                                                   const struct sluice_frame *eager) {
    int source = pair_high(eager->word[1]), tag = pair_low(eager->word[1]);
    uint32_t size = frame_detail(eager);
    if (unlikely(eager->length > size || link->incoming)) link_reject(link, eager);
    struct transfer *receive =
        matcher_take_posted(matcher_for_frame(link->channel, eager->word[0]), source, tag);
    if (unlikely(!receive)) return NULL;
    receive_match(receive, source, tag, size);
    credit_owe(link, credit_cost(size));
    return receive;
}

/* Whether the poll goes on after it has completed this receive. A wait stops after the last that is
 * posted too: what follows would be unexpected now, and probably will not be at the next poll. */
static ALWAYS_INLINE bool poll_goes_on(const struct engine *engine, const struct matcher *matcher,
                                       const struct transfer *receive) {
    return &receive->request != engine->awaited &&
           (!matcher || matcher_has_receives(matcher) || !engine->leader);
}

static bool complete_in_poll(struct link *link, struct transfer *receive) {
    bool go_on =
        poll_goes_on(link->channel->engine, receive->team ? receive->team->matcher : NULL, receive);
    request_complete(&receive->request);
    return go_on;
}

static NOINLINE bool match_eager(struct link *link, const struct sluice_frame *frame,
                                 const void *payload) {
    uint32_t size = frame_detail(frame), length = frame->length;
    struct transfer *receive = take_receive(link, frame);
    if (unlikely(!receive)) {
        unexpected_keep_eager(matcher_for_frame(link->channel, frame->word[0]), link, frame,
                              payload);
        return true;
    }
    if (unlikely(length < size)) {
        receive_begin_parts(receive, link, payload, length);
        return true;
    }
    store(receive, 0, payload, length);
    return complete_in_poll(link, receive);
}

/* The fast path: a message of a few words goes whole to the oldest receive. It calls nothing, so it
 * saves no registers, which is a fifth of the time of a stream of such messages. */
SHORT_PATH bool receive_on_eager(struct link *link, const struct sluice_frame *frame,
                                 const void *payload) {
    struct matcher *matcher = link->channel->recent_matcher;
    int source = pair_high(frame->word[1]), tag = pair_low(frame->word[1]);
    uint32_t size = frame->length;
    if (unlikely(size > SHORT_COPY || size != frame_detail(frame) || link->incoming || !matcher ||
                 matcher->context != frame->word[0] || !matcher_fifo_matches(matcher, source, tag)))
        return match_eager(link, frame, payload);
    struct transfer *receive = matcher->fifo;
    char *place;
    if (unlikely(!buffer_cpu_address(&receive->data, 0, &place) ||
                 size > buffer_size(&receive->data) || receive->request.on_complete ||
                 credit_is_due(link, credit_cost(size))))
        return match_eager(link, frame, payload);

    matcher_leave_fifo(matcher, &matcher->fifo);
    link->owed += credit_cost(size);
    receive->phase = PHASE_MOVING;
    receive->request.state = REQUEST_COMPLETE;
    receive->request.status.source = source;
    receive->request.status.tag = tag;
    receive->request.status.bytes = size;
    struct engine *engine = link->channel->engine;
    engine->none_has_ended = false;
    copy_short(place, payload, size);
    return poll_goes_on(engine, matcher, receive);
}

/* Where the receive's next `length` bytes go; NULL if they need unpacking, or are cut. */
static char *place_for(const struct transfer *receive, uint32_t length) {
    char *place = NULL;
    bool fits = length <= receive->size - receive->moved &&
                buffer_cpu_address(&receive->data, receive->moved, &place);
    return fits ? place : NULL;
}

static void store_part(struct transfer *receive, const void *payload, uint32_t length) {
    if (payload != place_for(receive, length)) store(receive, receive->moved, payload, length);
    receive->moved += length;
}

void *receive_place(struct link *link, struct sluice_frame *frame) {
    struct transfer *receive = NULL;
    if (frame_kind(frame) == FRAME_EAGER && (receive = take_receive(link, frame))) {
        receive_begin_parts(receive, link, NULL, 0);
        *frame = frame_of(FRAME_MORE, 0, 0, 0, frame->length);
    } else if (frame_kind(frame) == FRAME_MORE) {
        receive = link->incoming;
    } else if (frame_kind(frame) == FRAME_DATA) {
        receive = transfer_named(link, frame, frame->word[0], &receive_kind);
        if (receive->plan != SLUICE_BULK_FRAMES) return NULL;
    }
    return receive ? place_for(receive, frame->length) : NULL;
}

bool receive_on_more(struct link *link, const struct sluice_frame *frame, const void *payload) {
    struct transfer *receive = link->incoming;
    if (!receive || frame->length > receive->message_size - receive->moved)
        link_reject(link, frame);
    store_part(receive, payload, frame->length);
    if (receive->moved < receive->message_size) return true;
    link->incoming = NULL;
    return complete_in_poll(link, receive);
}

static void finish(struct transfer *receive) {
    transfer_set_answered(receive, false);
    transfer_release_bulk(receive);
    request_complete(&receive->request);
}

static void send_fin(struct transfer *receive) {
    link_post(receive->link, frame_of(FRAME_FIN, 0, receive->partner, 0, 0), NULL);
}

static void send_cts(struct transfer *receive, const struct sluice_ticket *reply) {
    uint64_t tokens = pair_of(receive->partner, transfer_token(receive));
    uint32_t length = receive->plan == SLUICE_BULK_FRAMES ? 0 : ticket_length(reply);
    link_post(receive->link, frame_of(FRAME_CTS, receive->plan, tokens, receive->size, length),
              reply);
}

void receive_answer_rts(struct transfer *receive, struct link *link, uint32_t token, unsigned flags,
                        const void *extra) {
    receive->link = link;
    receive->partner = token;
    receive->moved = 0;
    receive->plan = SLUICE_BULK_FRAMES;
    if (link->cause) return; /* it fails once its sender is lost */
    if (link->is_closed && receive->size) return transfer_fail(receive, link->peer);
    bool has_data = extra && flags & RTS_HAS_DATA;
    if (has_data) store(receive, 0, extra, receive->size);
    if (has_data || receive->size == 0) {
        send_fin(receive);
        finish(receive);
        return;
    }
    transfer_set_answered(receive, true);
    struct sluice_ticket reply = {0};
    if (flags & RTS_BULK && transfer_prepare_bulk(receive)) {
        receive->plan = link->transport->bulk_receive(&link->shared, &receive->bulk, extra, &reply);
    } else if (!(flags & RTS_BULK) && extra && device_pull(receive, extra)) {
        receive->plan = SLUICE_BULK_PULL;
    }
    transfer_set_in_transport(receive, receive->plan != SLUICE_BULK_FRAMES);
    if (receive->plan != SLUICE_BULK_PULL) send_cts(receive, &reply);
}

void receive_on_rts(struct link *link, const struct sluice_frame *frame, const void *payload) {
    struct rts rts = {0};
    if (frame->length < RTS_HEAD) link_reject(link, frame);
    memcpy(&rts, payload, RTS_HEAD);
    uint32_t rest = frame->length - RTS_HEAD;
    if (rts.size >> 55 || (rts.flags & RTS_HAS_DATA ? rest != rts.size : rest > sizeof rts.ticket))
        link_reject(link, frame);
    const void *extra = NULL;
    if (rts.flags & RTS_HAS_DATA)
        extra = (const char *)payload + RTS_HEAD;
    else if (rts.flags & RTS_HAS_TICKET)
        extra = memcpy(&rts.ticket, (const char *)payload + RTS_HEAD, rest);

    int source = pair_high(frame->word[1]), tag = pair_low(frame->word[1]);
    struct matcher *matcher = matcher_for_frame(link->channel, frame->word[0]);
    if (rts.flags & RTS_SMALL) credit_settle(link, credit_cost((int64_t)rts.size));
    if (rts.flags & RTS_CANCELLABLE) {
        if (link->peer == boot.rank || peer_local_rank(link->peer) < 0) link_reject(link, frame);
        if (matcher_has_posted(matcher, source, tag) &&
            !cancel_race_win(link->channel, link->peer, rts.token, rts.flags))
            return;
    }
    struct transfer *receive = matcher_take_posted(matcher, source, tag);
    if (receive) {
        receive_match(receive, source, tag, (int64_t)rts.size);
        receive_answer_rts(receive, link, rts.token, rts.flags, extra);
    } else {
        unexpected_keep_rts(matcher, link, frame, &rts, extra);
    }
}

void receive_on_data(struct link *link, const struct sluice_frame *frame, const void *payload) {
    struct transfer *receive = transfer_named(link, frame, frame->word[0], &receive_kind);
    if (receive->plan == SLUICE_BULK_PUSH) transfer_release_bulk(receive);
    if (receive->plan == SLUICE_BULK_PUSH || receive->plan == SLUICE_BULK_EITHER) {
        /* The sender has declined. */
        receive->plan = SLUICE_BULK_FRAMES;
        transfer_set_in_transport(receive, false);
    }
    if (receive->plan != SLUICE_BULK_FRAMES || frame->word[1] != (uint64_t)receive->moved ||
        frame->length > receive->size - receive->moved)
        link_reject(link, frame);
    store_part(receive, payload, frame->length);
    if (receive->moved == receive->size) finish(receive);
}

void receive_on_bulk_done(struct transfer *receive, bool moved) {
    if (!moved) {
        receive->plan = SLUICE_BULK_FRAMES;
        send_cts(receive, NULL);
        return;
    }
    if (receive->plan != SLUICE_BULK_PUSH) send_fin(receive);
    finish(receive);
}
