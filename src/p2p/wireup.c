/* A link needs the contact of the peer's channel with the same number (transport/transport.c).
 *
 * The launcher has those of channel 0, and a handshake of two jobs passes them on. Other channels
 * open long after start-up, when a launcher may take no more, so the peer itself is asked, on
 * channel 0:
 *
 *   CONTACT_WANTED(channel)  -->   opens that channel's network endpoints, if need be
 *                            <--   CONTACT(channel)
 *
 * A peer that calls first needs none of this, since its transport brings the address, unless the
 * route then stays silent (route.c). All of it is rare, so it runs in tasks that hold the whole
 * process. */
#include "p2p/wireup.h"

#include "base/report.h"
#include "boot/peer.h"
#include "p2p/dispatch.h"
#include "p2p/failure.h"
#include "p2p/p2p.h"
#include "p2p/route.h"
#include "transport/transport.h"

static void give_up(struct link *link, int error) {
    route_trial_end(link);
    link_failed(&link->shared, error_sentence(error));
}

static void connect_to(struct link *link, const struct contact *contact) {
    if (link->trial) return route_on_contact(link, contact);
    /* A rank of another job may call before it has been introduced. It will call again. */
    if (link->routes_left_behind && !contact->size) return list_remove(&link->unwired);
    struct route route;
    int error = transport_for_contact(channel_index(link->channel), link->routes_left_behind,
                                      link->peer, contact, &route);
    if (error) return give_up(link, error);
    link_connect(link, route.endpoint, route.address, route.address_size);
}

static int ask_peer(struct link *link) {
    const struct contact *own;
    struct link *first;
    TRY(transports_open_network(channel_index(link->channel), &own));
    TRY(link_open(channels, link->peer, &first));
    link_post(first, frame_of(FRAME_CONTACT_WANTED, channel_index(link->channel), 0, 0, 0), NULL);
    return MPI_SUCCESS;
}

static int ask(struct link *link) {
    link->has_asked = true;
    if (link->channel != channels) return ask_peer(link);
    if (link->peer < boot.size) return boot_ask_contact(link->peer);
    struct contact contact;
    peer_contact(link->peer, &contact);
    connect_to(link, &contact);
    return MPI_SUCCESS;
}

static void wire_links(struct channel *channel) {
    list_for_each (node, &channel->unwired) {
        struct link *link = container_of(node, struct link, unwired);
        const struct link *first = link_find(channels, link->peer);
        /* The question cannot go on a link that has failed. Either the peer is about to be given
         * up, or the stall detector will drop the link and bring this task back. */
        if (first && (first->cause || first->is_forgiven)) continue;
        int error = MPI_SUCCESS;
        if (first && first->is_closed)
            link_closed(&link->shared); /* the peer has gone, and will not answer */
        else if (!link->has_asked)
            error = ask(link);
        if (error) give_up(link, error);
    }
}

static void wire_all_links(struct task *task) {
    (void)task;
    for_each_channel (index, channels_open()) wire_links(&channels[index]);
}

void wireup_reconsider(struct channel *channel) {
    channel->wireup.run = wire_all_links;
    channel->wireup.needs_process = true;
    task_schedule(channel->engine, &channel->wireup);
}

void wireup_start(struct link *link) {
    if (!list_is_empty(&link->unwired)) return;
    link->has_asked = false;
    list_append(&link->channel->unwired, &link->unwired);
    wireup_reconsider(link->channel);
}

/* An empty contact tells the peer that this rank could not open the channel. */
static void answer(struct link *first, int index) {
    const struct contact *contact = NULL;
    int error = p2p_open_channel(index);
    if (!error) error = transports_open_network(index, &contact);
    if (!error && contact->size > first->frame_limit)
        error = error_raise(MPI_ERR_OTHER, "the addresses of this rank's transports do not fit a "
                                           "frame; choose fewer with --mca btl");
    if (error) report_warning("channel", "%s", error_sentence(error));
    link_post(first, frame_of(FRAME_CONTACT, index, 0, 0, error ? 0 : contact->size),
              error ? NULL : contact->bytes);
}

bool wireup_on_frame(int peer, const struct sluice_frame *frame, const void *payload) {
    uint32_t index = frame_detail(frame);
    if (index >= CHANNEL_LIMIT || frame->length > CONTACT_LIMIT) return false;
    if (frame_kind(frame) == FRAME_CONTACT_WANTED) {
        struct link *first = link_find(channels, peer);
        if (first && index > 0 && !messaging.has_ended) answer(first, (int)index);
        return index > 0;
    }
    struct link *link = channels[index].engine ? link_find(&channels[index], peer) : NULL;
    if (link && !list_is_empty(&link->unwired)) {
        struct contact contact = {.size = frame->length};
        memcpy(contact.bytes, payload, frame->length);
        connect_to(link, &contact);
    }
    return frame_kind(frame) == FRAME_CONTACT;
}

/* The launcher's answer takes the same way as a peer's. */
static void on_launcher_answer(int rank, const void *contact, size_t size) {
    struct sluice_frame frame = frame_of(FRAME_CONTACT, 0, 0, 0, size);
    dispatch_to_process(rank, &frame, contact);
}

void wireup_init(void) {
    boot_on_contact(on_launcher_answer);
}

void wireup_finalize(void) {
    boot_on_contact(NULL);
}
