/* A channel's ordered link to one peer, and the queues of what it has had no room for yet.
 *
 *   unwired  <-->  on trial  -->  connected  -->  closed: by the peer in good order, or by a
 * failure
 *
 * Only some transports' routes go on trial (route.c). A link that is not connected refuses frames,
 * so the fast paths need not ask for its state. */
#pragma once

#include "p2p/channel.h"
#include "p2p/frames.h"
#include "transport/direct.h"

struct link {
    struct sluice_link shared;
    frame_sender *send;
    const struct sluice_transport *transport; /* NULL while it is unwired, and once it is cut */
    struct channel *channel;
    int peer;
    /* The bytes that this rank may still send eagerly; past that it must send an RTS. */
    int64_t credit;
    uint32_t frame_limit, smallest_part, eager_limit, single_frame_limit;
    uint64_t frames_sent, frames_received;
    struct list messages;   /* sends that have not put their envelope, or all eager data, on it */
    struct list controls;   /* small frames, which go first */
    struct list streams;    /* sends that have their CTS, which go last */
    struct list congestion; /* in the channel's `congested` */

    /* The credit that this rank gives the peer: the most that the peer may have, what is due to go
     * back to it, and what is kept back until the budget has room. See credit.c. */
    int64_t window, owed, withheld;
    struct transfer *incoming; /* the eager message whose next part is due */

    struct list node;           /* in the channel's `links` */
    int awaiting_cts;           /* its sends in the channel's `awaiting_cts` */
    struct list unwired;        /* in the channel's list of that name */
    char *cause;                /* of its failure, until failure.c has dealt with that */
    struct route_trial *trial;  /* until the peer has answered on this route, and then NULL */
    uint8_t routes_left_behind; /* how many of the best network transports it may not use */
    bool has_asked;             /* for its peer's contact */
    bool is_closed;
    bool is_wanted; /* link_open() has given it out */
    /* It failed while only the stall detector used it, so it was closed with no error. */
    bool is_forgiven;
};

static inline struct link *link_of(struct sluice_link *shared) {
    return container_of(shared, struct link, shared);
}

static inline struct link *link_at(struct list *node) {
    return container_of(node, struct link, node);
}

static inline struct link **link_cache_slot(struct channel *channel, int peer) {
    return &channel->recent_links[(unsigned)peer % RECENT_LINKS];
}

struct link *link_look_up(struct channel *channel, int peer);

/* NULL if the channel has no link to the peer. */
static inline struct link *link_find(struct channel *channel, int peer) {
    struct link *link = *link_cache_slot(channel, peer);
    return likely(link && link->peer == peer) ? link : link_look_up(channel, peer);
}

/* Never waits. The link may be unwired. */
int link_open(struct channel *channel, int peer, struct link **opened);
/* The same for the stall detector, whose links may fail with no harm to the job. */
int link_open_unused(struct channel *channel, int peer, struct link **opened);
/* Gives an unwired link its transport. */
void link_connect(struct link *link, struct sluice_endpoint *endpoint, const void *address,
                  size_t size);
/* Lets frames onto its transport. */
void link_trust(struct link *link);
/* The link, perhaps new and unwired, to a peer that has spoken first. NULL if it may have none. */
struct link *link_for_caller(struct channel *channel, struct sluice_peer name);
/* Makes it closed, so that it sends nothing more. */
void link_silence(struct link *link);
/* The same, and its transport lets go of it. Not for use inside a transport's upcall. */
void link_cut(struct link *link);
/* The same, and frees it. */
void link_close(struct link *link);

static inline bool link_is_connected(const struct link *link) {
    return link->transport && !link->is_closed && !link->trial;
}

/* Whether anybody but the stall detector relies on the link. */
static inline bool link_is_used(const struct link *link) {
    return link->is_wanted || link->frames_sent || link->frames_received;
}

/* False if there is no room now. */
static inline bool link_try(struct link *link, const struct sluice_frame *frame,
                            const void *payload) {
    if (!link->send(&link->shared, frame, payload)) return false;
    link->frames_sent += frame_is_progress(frame);
    return true;
}

/* Sends a control frame now or later. It needs no credit. */
void link_post(struct link *link, struct sluice_frame frame, const void *payload);

/* Sends what is queued as far as there is room, and the rest from later polls. */
void link_flush(struct link *link);

static inline bool link_is_congested(const struct link *link) {
    return !list_is_empty(&link->congestion);
}

/* Whether any frame waits for room on a link, the stall detector's own aside. */
bool links_have_queued_frames(struct channel *channel);

/* Ends the job: the peer's library, or the path to it, is faulty. */
COLD _Noreturn void link_reject(struct link *link, const struct sluice_frame *frame);

/* The transports' upcalls. The third is in failure.h. */
struct sluice_link *link_accept(struct sluice_endpoint *endpoint, struct sluice_peer name,
                                const void *address, size_t size);
void link_closed(struct sluice_link *shared);
