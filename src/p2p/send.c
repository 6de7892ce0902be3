/* The sender's side of the protocol in frames.h. A small message leaves in send_at_once(), with no
 * request. Any other becomes a transfer in send_start(), and waits in its link's queue until there
 * is room for its data or its RTS. */
#include "p2p/send.h"

#include "base/cpu.h"
#include "base/report.h"
#include "boot/boot.h"
#include "observe/tool_event.h"
#include "p2p/cancel_race.h"
#include "p2p/credit.h"
#include "p2p/device.h"
#include "p2p/failure.h"
#include "p2p/matcher.h"

#include <string.h>

/* The fast path: a message that can leave now as one frame needs no request. */
static ALWAYS_INLINE bool send_at_once(struct team *team, struct buffer data, int rank, int tag,
                                       enum send_mode mode) {
    if (unlikely(team->fault)) return false;
    if (unlikely(rank < 0)) return true; /* MPI_PROC_NULL */
    struct link *link = link_find(team_channel(team), group_peer(team->remote, rank));
    int64_t size = buffer_size(&data);
    char *bytes;
    if (unlikely(mode != SEND_STANDARD || !link || size > link->single_frame_limit ||
                 credit_cost(size) > link->credit || link_is_congested(link) ||
                 !buffer_cpu_address(&data, 0, &bytes)))
        return false;
    struct sluice_frame frame =
        frame_of(FRAME_EAGER, size, team->context, pair_of(team->rank, tag), size);
    if (unlikely(!transport_send(link->send, &link->shared, frame, bytes))) return false;
    link->credit -= credit_cost(size);
    link->frames_sent++;
    return true;
}

static void finish(struct transfer *send) {
    device_release(send);
    transfer_release_bulk(send);
    send->link->channel->sends_pending--;
    request_complete(&send->request);
}

static void finish_step(struct transfer *send) {
    if (--send->steps_left == 0) finish(send);
}

/* In an exchange the smallest parts do best, since their buffers go back and forth. */
static uint32_t next_length(const struct transfer *send) {
    enum { PARTS = 8 };
    int64_t share = send->link->channel->receives_moving ? 0 : send->size / PARTS & -CACHE_LINE;
    int64_t part = max64(share, send->link->smallest_part);
    return min64(send->size - send->moved, min64(part, send->link->frame_limit));
}

/* Puts the send's next bytes on the link, as the payload of `frame`, which it may shorten. */
static bool try_data(struct transfer *send, struct sluice_frame *frame) {
    struct link *link = send->link;
    char *bytes;
    if (likely(buffer_cpu_address(&send->data, send->moved, &bytes)))
        return link_try(link, frame, bytes);
    const char *staged =
        buffer_is_on_device(&send->data) ? device_next_bytes(send, &frame->length) : NULL;
    if (staged) return link_try(link, frame, staged);
    void *space = link_is_connected(link) ? link->transport->reserve(&link->shared, frame) : NULL;
    if (!space) return false;
    buffer_pack(&send->data, send->moved, space, frame->length);
    link->transport->commit(&link->shared);
    link->frames_sent++;
    return true;
}

static int64_t eager_limit(const struct transfer *send) {
    if (buffer_is_on_device(&send->data) && device_link_is_local(send->link))
        return min64(send->link->eager_limit, GPU_SMALL_COPY);
    return send->link->eager_limit;
}

/* Whether a message that may be eager had better go as if it had no credit. It is then copied once
 * if its receive is posted by the receiver's next poll, and is otherwise fetched and kept. That
 * pays for a message to self, and in an exchange that would overflow the cache. */
static bool prefers_bulk(const struct transfer *send, bool is_blocking) {
    const struct link *link = send->link;
    struct channel *channel = link->channel;
    char *bytes;
    if (send->size <= link->single_frame_limit || send->size > link->eager_limit ||
        !buffer_cpu_address(&send->data, 0, &bytes))
        return false;
    if (link->peer == boot.rank) return true;
    if (is_blocking) return false; /* it would wait for a receiver that may be computing */
    unsigned polls = atomic_load_explicit(&channel->engine->poll_count, memory_order_relaxed);
    channel->burst_bytes = (polls == channel->burst_poll ? channel->burst_bytes : 0) + send->size;
    channel->burst_poll = polls;
    uint32_t limit = link->shared.endpoint->eager_burst;
    return limit && channel->burst_bytes > limit && send->team->matcher &&
           matcher_has_receives(send->team->matcher);
}

static struct sluice_frame envelope_of(const struct transfer *send, enum frame_kind kind,
                                       uint32_t detail, uint32_t length) {
    return frame_of(kind, detail, send->team->context, pair_of(send->team->rank, send->tag),
                    length);
}

static bool push_eager(struct transfer *send) {
    struct link *link = send->link;
    if (send->phase == PHASE_QUEUED) {
        struct sluice_frame frame = envelope_of(send, FRAME_EAGER, send->size, next_length(send));
        if (!try_data(send, &frame)) return false;
        link->credit -= credit_cost(send->size);
        send->phase = PHASE_MOVING;
        send->moved = frame.length;
    }
    while (send->moved < send->size) {
        struct sluice_frame frame = frame_of(FRAME_MORE, 0, 0, 0, next_length(send));
        if (!try_data(send, &frame)) return false;
        send->moved += frame.length;
    }
    list_remove(&send->node);
    finish(send);
    return true;
}

static void count_rts(const struct transfer *send, int change) {
    send->link->awaiting_cts += change;
    if (!context_is_programs(send->team->context))
        send->link->channel->library_rendezvous += change;
}

/* Lets the receiver fetch the data by itself, if there is a way. */
static bool expose(struct transfer *send, struct sluice_ticket *ticket) {
    struct link *link = send->link;
    if (send->is_bulk)
        return link->transport->bulk_expose &&
               link->transport->bulk_expose(&link->shared, &send->bulk, ticket);
    return buffer_is_on_device(&send->data) && send->size > eager_limit(send) &&
           device_link_is_local(link) && device_expose(send, ticket);
}

static bool try_rts(struct transfer *send, const struct sluice_frame *frame,
                    const struct rts *rts) {
    struct link *link = send->link;
    if (!(rts->flags & RTS_HAS_DATA)) return link_try(link, frame, rts);
    char *space = link->transport->reserve(&link->shared, frame);
    if (!space) return false;
    memcpy(space, rts, RTS_HEAD);
    if (send->size) buffer_pack(&send->data, 0, space + RTS_HEAD, send->size);
    link->transport->commit(&link->shared);
    link->frames_sent++;
    return true;
}

static bool push_rts(struct transfer *send) {
    struct link *link = send->link;
    if (!link_is_connected(link)) return false; /* it has failed under an earlier send */
    struct rts rts = {.size = send->size, .token = transfer_token(send)};
    rts.flags = send->race = cancel_race_flags(send);
    uint32_t length = RTS_HEAD;
    if (send->mode == SEND_SYNCHRONOUS)
        rts.flags |= RTS_SYNCHRONOUS;
    else if (send->size <= eager_limit(send))
        rts.flags |= RTS_SMALL;
    send->is_bulk =
        (send->size > eager_limit(send) || send->prefers_bulk) && transfer_prepare_bulk(send);
    if (send->is_bulk) rts.flags |= RTS_BULK;
    if (expose(send, &rts.ticket)) {
        rts.flags |= RTS_HAS_TICKET;
        length += ticket_length(&rts.ticket);
    } else if (send->mode == SEND_SYNCHRONOUS && !buffer_is_on_device(&send->data) &&
               RTS_HEAD + send->size <= link->single_frame_limit) {
        rts.flags |= RTS_HAS_DATA;
        length += send->size;
    }
    struct sluice_frame frame = envelope_of(send, FRAME_RTS, 0, length);
    if (!try_rts(send, &frame, &rts)) {
        transfer_release_bulk(send);
        return false;
    }
    if (rts.flags & RTS_SMALL && !send->prefers_bulk) {
        link->channel->counters->sends_held_back++;
        tool_event_raise(EVENT_SEND_HELD_BACK, link->peer, pair_low(frame.word[1]), send->size);
    }
    send->phase = PHASE_AWAITING_CTS;
    list_remove(&send->node);
    list_append(&link->channel->awaiting_cts, &send->node);
    count_rts(send, +1);
    if (send->race) send->next_race ^= RTS_BIT_IS_SET;
    return true;
}

static bool may_be_eager(const struct transfer *send) {
    return send->mode == SEND_STANDARD && send->size <= eager_limit(send) && !send->prefers_bulk;
}

static bool has_credit(const struct transfer *send) {
    return credit_cost(send->size) <= send->link->credit;
}

bool send_push_messages(struct link *link) {
    while (!list_is_empty(&link->messages)) {
        struct transfer *send = send_at(link->messages.next);
        bool is_eager = send->phase == PHASE_MOVING || (may_be_eager(send) && has_credit(send));
        if (!(is_eager ? push_eager(send) : push_rts(send))) return false;
    }
    return true;
}

bool send_push_streams(struct link *link) {
    while (!list_is_empty(&link->streams)) {
        struct transfer *send = send_at(link->streams.next);
        while (send->moved < send->size) {
            struct sluice_frame frame =
                frame_of(FRAME_DATA, 0, send->partner, send->moved, next_length(send));
            if (!try_data(send, &frame)) return false;
            send->moved += frame.length;
        }
        list_remove(&send->node);
        finish_step(send);
    }
    return true;
}

static void enqueue(struct transfer *send, struct list *queue) {
    list_append(queue, &send->node);
    if (!link_is_congested(send->link)) link_flush(send->link);
}

/* A fault is reported by the call that completes a send, not by the one that starts it. */
static COLD int send_in_vain(struct team *team, const struct buffer *data, int rank, int tag,
                             struct request **request) {
    struct transfer *send = transfer_make(team_channel(team), &send_kind, team, data, rank, tag);
    if (!send) return MPI_ERR_NO_MEM;
    *request = &send->request;
    failure_refuse(send);
    return MPI_SUCCESS;
}

static NOINLINE int send_start(struct team *team, const struct buffer *data, int rank, int tag,
                               enum send_mode mode, bool is_blocking, struct request **request) {
    struct link *link;
    struct channel *channel = team_channel(team);
    if (unlikely(channel->knows_faults) && failure_bars_send(team, rank))
        return send_in_vain(team, data, rank, tag, request);
    TRY(link_open(channel, group_peer(team->remote, rank), &link));
    if (link->is_closed) TRY(p2p_check_peer(link->peer));
    if (link->is_closed && !link->cause)
        return error_raise(MPI_ERR_PROC_ABORTED,
                           "rank %d has already finalized or disconnected, "
                           "so it cannot be sent to",
                           rank);
    struct transfer *send = transfer_make(channel, &send_kind, team, data, rank, tag);
    if (!send) return MPI_ERR_NO_MEM;
    send->phase = PHASE_QUEUED;
    send->mode = mode;
    send->may_be_cancelled = !is_blocking;
    send->size = buffer_size(data);
    send->moved = 0;
    send->link = link;
    send->prefers_bulk = prefers_bulk(send, is_blocking);
    channel->sends_pending++;
    *request = &send->request;
    enqueue(send, &link->messages);
    return MPI_SUCCESS;
}

/* A program that only sends never polls, so credit may have come back unseen. Library callers may
 * be inside a poll, which is why this is not part of p2p_isend(). */
static NOINLINE void look_for_credit(struct team *team, const struct buffer *data, int rank) {
    struct link *link = link_find(team_channel(team), group_peer(team->remote, rank));
    int64_t size = buffer_size(data);
    if (link && size <= link->eager_limit && credit_cost(size) > link->credit)
        progress_poll(link->channel->engine);
}

/* The fast path once more, for a few bytes with gaps between them. */
static NOINLINE bool pack_and_send_at_once(struct team *team, const struct buffer *data, int rank,
                                           int tag, enum send_mode mode) {
    char packed[256], *bytes;
    int64_t size = buffer_size(data);
    if (team->fault || size > (int64_t)sizeof packed || mode != SEND_STANDARD ||
        buffer_is_on_device(data) || buffer_cpu_address(data, 0, &bytes))
        return false;
    buffer_pack(data, 0, packed, size);
    return p2p_try_send(team, buffer_of_bytes(packed, size), rank, tag);
}

static NOINLINE int send_and_wait(struct team *team, const struct buffer *data, int rank, int tag,
                                  enum send_mode mode) {
    struct request *request;
    if (pack_and_send_at_once(team, data, rank, tag, mode)) return MPI_SUCCESS;
    if (mode == SEND_STANDARD && !team->fault) look_for_credit(team, data, rank);
    TRY(send_start(team, data, rank, tag, mode, true, &request));
    return request_wait(&request, NULL);
}

/* The general way gets the address of a copy of the buffer. The address of `data` itself is never
 * passed on, so the compiler can keep it in registers on the fast path. */
SHORT_PATH int p2p_send(struct team *team, struct buffer data, int rank, int tag,
                        enum send_mode mode) {
    if (likely(send_at_once(team, data, rank, tag, mode))) return MPI_SUCCESS;
    struct buffer copy = data;
    return send_and_wait(team, &copy, rank, tag, mode);
}

SHORT_PATH bool p2p_try_send(struct team *team, struct buffer data, int rank, int tag) {
    return send_at_once(team, data, rank, tag, SEND_STANDARD);
}

SHORT_PATH int p2p_isend(struct team *team, struct buffer data, int rank, int tag,
                         enum send_mode mode, struct request **request) {
    *request = &request_finished;
    if (likely(send_at_once(team, data, rank, tag, mode))) return MPI_SUCCESS;
    struct buffer copy = data;
    if (pack_and_send_at_once(team, &copy, rank, tag, mode)) return MPI_SUCCESS;
    struct request *started;
    TRY(send_start(team, &copy, rank, tag, mode, false, &started));
    *request = started;
    return MPI_SUCCESS;
}

/* Finds the send that the receiver's frame names. The first such frame ends its wait for a CTS. */
static struct transfer *answered(struct link *link, const struct sluice_frame *frame,
                                 uint32_t token) {
    struct transfer *send = transfer_named(link, frame, token, &send_kind);
    if (send->phase == PHASE_AWAITING_CTS) {
        list_remove(&send->node);
        count_rts(send, -1);
        send->phase = PHASE_MOVING;
        send->steps_left = 1;
    } else if (!list_is_empty(&send->node)) {
        link_reject(link, frame);
    }
    return send;
}

static bool hand_to_transport(struct transfer *send, enum sluice_bulk_plan plan,
                              const void *payload, uint32_t length) {
    struct link *link = send->link;
    struct sluice_ticket reply = {0};
    copy_bytes(&reply, payload, length);
    send->bulk.size = send->size;
    bool awaits_fin = plan == SLUICE_BULK_BOTH || plan == SLUICE_BULK_EITHER;
    send->steps_left += awaits_fin;
    transfer_set_in_transport(send, true);
    if (link->transport->bulk_send(&link->shared, &send->bulk, &reply)) return true;
    transfer_set_in_transport(send, false);
    send->steps_left -= awaits_fin;
    return plan == SLUICE_BULK_BOTH; /* the receiver manages alone */
}

void send_on_cts(struct link *link, const struct sluice_frame *frame, const void *payload) {
    struct transfer *send = answered(link, frame, pair_high(frame->word[0]));
    enum sluice_bulk_plan plan = frame_detail(frame);
    bool is_bulk = plan != SLUICE_BULK_FRAMES;
    if (frame->word[1] > (uint64_t)send->size ||
        (is_bulk && (frame->length > sizeof(struct sluice_ticket) || !link->transport->bulk_send ||
                     !send->is_bulk)))
        link_reject(link, frame);
    send->partner = pair_low(frame->word[0]);
    send->size = (int64_t)frame->word[1];
    if (!is_bulk || !hand_to_transport(send, plan, payload, frame->length))
        enqueue(send, &link->streams);
}

void send_on_bulk_done(struct transfer *send) {
    finish_step(send);
}

void send_on_fin(struct link *link, const struct sluice_frame *frame) {
    finish_step(answered(link, frame, frame->word[0]));
}

/* The receiver has forgotten a withdrawn send, so its token may be used again. */
static void release_token(struct link *link, const struct sluice_frame *frame) {
    struct transfer *send = map_get(&link->channel->withdrawn, frame->word[0]);
    if (!send) link_reject(link, frame);
    map_remove(&link->channel->withdrawn, frame->word[0]);
    if (send->request.object.kind == OBJECT_NONE) return transfer_free(send);
    send->request.kind = &send_kind;
    send->request.is_pooled = true;
}

void send_on_cancelled(struct link *link, const struct sluice_frame *frame) {
    if (frame_detail(frame)) {
        release_token(link, frame);
        return;
    }
    struct transfer *send = answered(link, frame, frame->word[0]);
    send->request.status.cancelled = true;
    finish_step(send);
}

int send_cancel(struct request *request) {
    struct transfer *send = transfer_of(request);
    uint32_t token = transfer_token(send);
    if (send->phase == PHASE_AWAITING_CTS) {
        bool has_won =
            send->race && cancel_race_win(send->link->channel, boot.rank, token, send->race);
        if (has_won || !send->race)
            link_post(send->link, frame_of(FRAME_CANCEL, has_won, send->team->context, token, 0),
                      NULL);
        if (!has_won) return MPI_SUCCESS; /* the receiver decides, or has taken it already */
        if (!map_put(&send->link->channel->withdrawn, token, send))
            report_no_memory("a cancelled send");
        count_rts(send, -1);
        request->kind = &withdrawn_kind;
        request->is_pooled = false;
    } else if (send->phase != PHASE_QUEUED) {
        return MPI_SUCCESS;
    }
    list_remove(&send->node);
    request->status.cancelled = true;
    finish(send);
    return MPI_SUCCESS;
}

void send_abandon(struct transfer *send) {
    if (send->phase == PHASE_AWAITING_CTS) count_rts(send, -1);
    /* Somebody must win each race, or the next send with this token would seem to be cancelled. */
    if (send->phase == PHASE_AWAITING_CTS && send->race)
        cancel_race_win(send->link->channel, boot.rank, transfer_token(send), send->race);
    list_remove(&send->node);
    send->link->channel->sends_pending--;
}

bool send_is_pending_on(const struct link *link) {
    return link->awaiting_cts || !list_is_empty(&link->messages) || !list_is_empty(&link->streams);
}
