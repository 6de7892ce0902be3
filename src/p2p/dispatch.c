#include "p2p/dispatch.h"

#include "base/cpu.h"
#include "base/report.h"
#include "boot/peer.h"
#include "p2p/failure.h"
#include "p2p/receive.h"
#include "p2p/route.h"
#include "p2p/send.h"
#include "p2p/unexpected.h"
#include "p2p/wireup.h"
#include "transport/transport.h"

#include <stdlib.h>

struct deferred_frame {
    struct list node;
    int peer;
    struct sluice_frame frame;
    _Alignas(uint64_t) char payload[];
};

static void handle_for_process(int peer, const struct sluice_frame *frame, const void *payload) {
    bool (*handler)(int, const struct sluice_frame *, const void *) =
        !frame_is_progress(frame)           ? messaging.on_stall_frame
        : frame_kind(frame) >= FRAME_REVOKE ? messaging.on_recovery_frame
                                            : wireup_on_frame;
    bool makes_sense = !handler || handler(peer, frame, payload);
    struct link *link = link_find(channels, peer);
    if (!makes_sense && link) link_reject(link, frame);
}

static struct deferred_frame *take_deferred(struct frame_queue *queue) {
    if (list_is_empty(&queue->frames)) return NULL;
    return container_of(list_pop(&queue->frames), struct deferred_frame, node);
}

/* The detector asks what the program is doing, which only a thread of the program can tell. */
static void handle_deferred(struct task *task) {
    struct frame_queue *queue = container_of(task, struct frame_queue, handler);
    if (queue == &messaging.for_detector && task_defer_to_program(process_engine, task)) return;
    for (struct deferred_frame *each; (each = take_deferred(queue)); free(each))
        if (peer_is_known(each->peer)) handle_for_process(each->peer, &each->frame, each->payload);
}

void dispatch_to_process(int peer, const struct sluice_frame *frame, const void *payload) {
    /* Wireup opens channels and endpoints, which must not happen inside a transport. */
    struct frame_queue *queue =
        frame_is_progress(frame) ? &messaging.deferred : &messaging.for_detector;
    if (!frame_is_progress(frame) && call_holds_process() && list_is_empty(&queue->frames) &&
        !progress_thread_is_current())
        return handle_for_process(peer, frame, payload);
    struct deferred_frame *copy =
        allocate_or_abort(sizeof *copy + frame->length, "a control frame");
    copy->peer = peer;
    copy->frame = *frame;
    copy_bytes(copy->payload, payload, frame->length);
    list_append(&queue->frames, &copy->node);
    task_schedule(process_engine, &queue->handler);
}

static NOINLINE bool deliver_other(struct link *link, const struct sluice_frame *frame,
                                   const void *payload) {
    link->frames_received += frame_is_progress(frame);
    switch (frame_kind(frame)) {
    case FRAME_MORE:
        return receive_on_more(link, frame, payload);
    case FRAME_RTS:
        receive_on_rts(link, frame, payload);
        break;
    case FRAME_CTS:
        send_on_cts(link, frame, payload);
        break;
    case FRAME_DATA:
        receive_on_data(link, frame, payload);
        break;
    case FRAME_FIN:
        send_on_fin(link, frame);
        break;
    case FRAME_CREDIT:
        if (frame->word[0] > INT32_MAX) link_reject(link, frame);
        if (!link->is_closed) link->credit += (int64_t)frame->word[0];
        break;
    case FRAME_CANCEL:
        unexpected_on_cancel(link, frame);
        break;
    case FRAME_CANCELLED:
        send_on_cancelled(link, frame);
        break;
    default:
        if (link->channel != channels) link_reject(link, frame);
        dispatch_to_process(link->peer, frame, payload);
    }
    return true;
}

static bool deliver(struct sluice_link *shared, const struct sluice_frame *frame,
                    const void *payload) {
    struct link *link = link_of(shared);
    if (unlikely(frame_kind(frame) != FRAME_EAGER)) return deliver_other(link, frame, payload);
    link->frames_received++;
    return receive_on_eager(link, frame, payload);
}

static void *place(struct sluice_link *shared, struct sluice_frame *frame) {
    return receive_place(link_of(shared), frame);
}

static void bulk_done(struct sluice_bulk *bulk, bool moved) {
    struct transfer *transfer = container_of(bulk, struct transfer, bulk);
    transfer_set_in_transport(transfer, false);
    if (transfer->request.kind == &send_kind)
        send_on_bulk_done(transfer);
    else
        receive_on_bulk_done(transfer, moved);
}

static void queue_open(struct frame_queue *queue, bool only_inspects) {
    list_init(&queue->frames);
    queue->handler = (struct task){handle_deferred, .needs_process = true, only_inspects};
}

static void queue_close(struct frame_queue *queue) {
    task_cancel(&queue->handler);
    for (struct deferred_frame *each; (each = take_deferred(queue));) free(each);
}

void dispatch_init(void) {
    queue_open(&messaging.deferred, false);
    queue_open(&messaging.for_detector, true);
    transports_init(&(struct sluice_core){
        .deliver = deliver,
        .place = place,
        .bulk_done = bulk_done,
        .link_accept = link_accept,
        .link_closed = link_closed,
        .link_failed = link_failed,
        .link_proved = link_proved,
    });
    transports_on_question(route_answer);
}

void dispatch_finalize(void) {
    queue_close(&messaging.deferred);
    queue_close(&messaging.for_detector);
}
