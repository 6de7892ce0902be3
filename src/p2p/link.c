#include "p2p/link.h"

#include "base/cpu.h"
#include "base/report.h"
#include "boot/peer.h"
#include "config/parameters.h"
#include "observe/profile.h"
#include "p2p/credit.h"
#include "p2p/failure.h"
#include "p2p/route.h"
#include "p2p/send.h"
#include "p2p/wireup.h"
#include "transport/transport.h"

#include <stdio.h>

struct control {
    struct list node;
    struct sluice_frame frame;
    char payload[];
};

static bool send_by_reserving(struct sluice_link *shared, const struct sluice_frame *frame,
                              const void *payload) {
    const struct sluice_transport *transport = link_of(shared)->transport;
    void *space = transport->reserve(shared, frame);
    if (!space) return false;
    copy_bytes(space, payload, frame->length);
    transport->commit(shared);
    return true;
}

static bool refuse(struct sluice_link *shared, const struct sluice_frame *frame,
                   const void *payload) {
    (void)shared, (void)frame, (void)payload;
    return false;
}

NOINLINE struct link *link_look_up(struct channel *channel, int peer) {
    struct link *link = map_get(&channel->links_by_peer, peer);
    if (link) *link_cache_slot(channel, peer) = link;
    return link;
}

static int link_make(struct channel *channel, int peer, struct link **made) {
    struct link *link = allocate_own_lines(sizeof *link);
    if (!link || !map_put(&channel->links_by_peer, peer, link)) {
        free(link);
        return error_no_memory("a link");
    }
    *link = (struct link){
        .shared.peer = peer_name(peer),
        .send = refuse,
        .channel = channel,
        .messages = LIST_INITIALIZER(link->messages),
        .controls = LIST_INITIALIZER(link->controls),
        .streams = LIST_INITIALIZER(link->streams),
        .congestion = LIST_INITIALIZER(link->congestion),
        .unwired = LIST_INITIALIZER(link->unwired),
        .peer = peer,
    };
    list_append(&channel->links, &link->node);
    *made = link;
    credit_open(link);
    return MPI_SUCCESS;
}

static void announce(const struct link *link) {
    char topic[64];
    snprintf(topic, sizeof topic, "route %d %d", boot.rank, link->peer);
    report_warning(topic, "reaches rank %d by %s", link->shared.peer.rank, link->transport->name);
}

void link_trust(struct link *link) {
    const struct sluice_transport *transport = link->transport;
    link->send = transport->send ? transport->send : send_by_reserving;
    link->credit += FIRST_CREDIT;
    if (profile_is_on()) profile_note_link(link->peer, transport->name);
    if (parameters.btl_base_verbose && link->peer != boot.rank) announce(link);
}

void link_connect(struct link *link, struct sluice_endpoint *endpoint, const void *address,
                  size_t size) {
    const struct sluice_transport *transport = link->transport = endpoint->transport;
    list_remove(&link->unwired);
    link->shared.endpoint = endpoint;
    link->frame_limit = endpoint->frame_limit;
    link->smallest_part = endpoint->smallest_part ? endpoint->smallest_part : link->frame_limit;
    link->eager_limit = min64(endpoint->eager_limit, DETAIL_LIMIT - 1);
    link->single_frame_limit = min64(link->eager_limit, link->smallest_part);
    if (endpoint->proves_routes)
        route_trial_begin(link);
    else
        link_trust(link);
    transport->connect(&link->shared, address, size);
}

int link_open_unused(struct channel *channel, int peer, struct link **opened) {
    *opened = link_find(channel, peer);
    if (*opened) return MPI_SUCCESS;
    TRY(p2p_check_peer(peer));
    TRY(link_make(channel, peer, opened));
    struct sluice_endpoint *local = transport_for_local_peer(channel_index(channel), peer);
    if (local)
        link_connect(*opened, local, NULL, 0);
    else
        wireup_start(*opened);
    return MPI_SUCCESS;
}

int link_open(struct channel *channel, int peer, struct link **opened) {
    TRY(link_open_unused(channel, peer, opened));
    if (unlikely((*opened)->is_forgiven)) failure_retract_pardon(*opened);
    (*opened)->is_wanted = true;
    return MPI_SUCCESS;
}

struct link *link_for_caller(struct channel *channel, struct sluice_peer name) {
    int peer = peer_find(name);
    if (peer < 0 || messaging.has_ended || map_get(&messaging.lost_peers, peer)) return NULL;
    struct link *link = link_find(channel, peer);
    if (!link) {
        int error = link_make(channel, peer, &link);
        if (error) report_fatal(error, "%s", error_sentence(error));
    }
    return link;
}

struct sluice_link *link_accept(struct sluice_endpoint *endpoint, struct sluice_peer name,
                                const void *address, size_t size) {
    struct link *link = link_for_caller(&channels[endpoint->channel], name);
    if (!link) return NULL;
    if (link->trial) route_on_call(link, endpoint);
    if (link->routes_left_behind && transport_preference(endpoint) < link->routes_left_behind)
        return NULL;
    if (!link->transport && !link->is_closed) link_connect(link, endpoint, address, size);
    return link->transport == endpoint->transport && !link->cause ? &link->shared : NULL;
}

static struct control *first_control(struct link *link) {
    return container_of(link->controls.next, struct control, node);
}

static void drop_first_control(struct link *link) {
    struct control *control = container_of(list_pop(&link->controls), struct control, node);
    gauge_add(&link->channel->counters->queued_frames,
              -(int64_t)(sizeof *control + control->frame.length));
    free(control);
}

static bool flush_congested(struct poller *poller);

static void join_congested(struct link *link) {
    if (!link_is_congested(link)) list_append(&link->channel->congested, &link->congestion);
}

/* Call once the list has changed. The poller has a function only while the engine has it. */
static void fit_congestion_poller(struct channel *channel) {
    struct poller *poller = &channel->congestion_poller;
    bool is_needed = !list_is_empty(&channel->congested);
    if (is_needed == (poller->poll != NULL)) return;
    poller->poll = is_needed ? flush_congested : NULL;
    (is_needed ? poller_add : poller_remove)(channel->engine, poller);
}

/* True if everything has gone. */
static bool push(struct link *link) {
    if (!link_is_connected(link)) return false;
    for (; !list_is_empty(&link->controls); drop_first_control(link))
        if (!link_try(link, &first_control(link)->frame, first_control(link)->payload))
            return false;
    return send_push_messages(link) && send_push_streams(link);
}

void link_flush(struct link *link) {
    if (link->is_closed) return;
    /* Marked first, so that a send made by a completion callback joins the queue. */
    join_congested(link);
    if (push(link) && list_is_empty(&link->controls) && list_is_empty(&link->messages))
        list_remove(&link->congestion);
    fit_congestion_poller(link->channel);
}

static bool flush_congested(struct poller *poller) {
    bool busy = false;
    list_for_each (node, &container_of(poller, struct channel, congestion_poller)->congested) {
        struct link *link = container_of(node, struct link, congestion);
        uint64_t sent = link->frames_sent;
        link_flush(link);
        busy |= link->frames_sent != sent || !link_is_congested(link);
    }
    return busy;
}

bool links_have_queued_frames(struct channel *channel) {
    list_for_each (node, &channel->congested) {
        struct link *link = container_of(node, struct link, congestion);
        if (!list_is_empty(&link->messages) || !list_is_empty(&link->streams)) return true;
        list_for_each (queued, &link->controls) {
            if (frame_is_progress(&container_of(queued, struct control, node)->frame)) return true;
        }
    }
    return false;
}

void link_post(struct link *link, struct sluice_frame frame, const void *payload) {
    if (link->is_closed) return;
    if (list_is_empty(&link->controls) && link_try(link, &frame, payload)) return;
    struct control *control = allocate_or_abort(sizeof *control + frame.length, "a control frame");
    gauge_add(&link->channel->counters->queued_frames, (int64_t)(sizeof *control + frame.length));
    control->frame = frame;
    copy_bytes(control->payload, payload, frame.length);
    list_append(&link->controls, &control->node);
    join_congested(link);
    fit_congestion_poller(link->channel);
}

void link_silence(struct link *link) {
    route_trial_end(link);
    link->is_closed = true;
    link->credit = 0;
    link->send = refuse;
    list_remove(&link->unwired);
    while (!list_is_empty(&link->controls)) drop_first_control(link);
    list_remove(&link->congestion);
    fit_congestion_poller(link->channel);
}

void link_cut(struct link *link) {
    link_silence(link);
    const struct sluice_transport *transport = link->transport;
    if (transport) transport->disconnect(&link->shared);
    link->transport = NULL;
}

void link_close(struct link *link) {
    struct channel *channel = link->channel;
    link_cut(link);
    credit_close(link);
    *link_cache_slot(channel, link->peer) = NULL;
    map_remove(&channel->links_by_peer, link->peer);
    list_remove(&link->node);
    channel->forgiven_links -= link->is_forgiven;
    free(link->cause);
    free(link);
}

void link_closed(struct sluice_link *shared) {
    struct link *link = link_of(shared);
    if (link->is_closed || (link->trial && route_on_close(link))) return;
    if (!messaging.is_closing && (send_is_pending_on(link) || link->incoming))
        report_fatal(MPI_ERR_PROC_ABORTED,
                     "rank %d closed its link while a message was on the way; every message must "
                     "be received before MPI_Finalize or MPI_Comm_disconnect",
                     shared->peer.rank);
    link_silence(link);
    if (link->channel == channels && channels_open() != 1) wireup_reconsider(channels);
}

void link_reject(struct link *link, const struct sluice_frame *frame) {
    report_fatal(MPI_ERR_INTERN,
                 "rank %d sent a frame that makes no sense (kind %d, %u bytes, over %s); check "
                 "that all ranks run the same Sluice, and the program for stray writes",
                 link->shared.peer.rank, frame_kind(frame), frame->length,
                 link->shared.endpoint ? link->shared.endpoint->transport->name : "no transport");
}
