/* Frames between the ranks of a host: opening, links, and going to sleep. */
#include "base/error.h"
#include "base/report.h"
#include "boot/peer.h"
#include "config/parameters.h"
#include "memory/segment.h"
#include "os/place.h"
#include "transport/sm/assignment.h"
#include "transport/sm/copy.h"
#include "transport/sm/receive.h"
#include "transport/sm/send.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    FRAME_LIMIT = 64 << 10,      /* a ring has room for several on their way */
    SMALLEST_PART = BUFFER_SIZE, /* below this, signalling a part costs more than overlap gains */
    /* With the user's buffers at both ends, that much in the rings fills a core's own cache, and
     * one copy by the kernel then beats two. */
    EAGER_BURST = 256 << 10,
};
_Static_assert(AREA_COUNT - AREA_INBOXES == CHANNEL_LIMIT, "each channel has an area");

/* A peer's last frames come before the news that it has left. */
static void notice_departures(struct sm_endpoint *sm) {
    for (int local_rank = 0; local_rank < boot.local_size; local_rank++) {
        struct sm_peer *peer = sm->peers[local_rank];
        /* Acquire: its frames in this rank's rings. */
        if (!peer || peer->has_left ||
            !atomic_load_explicit(&peer->inbox->has_left, memory_order_acquire) ||
            !receive_has_all(peer))
            continue;
        peer->has_left = true;
        sm->endpoint->core->link_closed(peer->link);
    }
}

/* The doorbell's fence follows, and then a poll in which refused frames are tried again. */
static bool sm_arm(struct sluice_endpoint *endpoint) {
    notice_departures(endpoint->state);
    send_await_room(endpoint->state);
    return true;
}

static void sm_connect(struct sluice_link *link, const void *address, size_t size) {
    (void)address, (void)size;
    struct sm_endpoint *sm = link->endpoint->state;
    int local_rank = peer_local_rank(peer_find(link->peer));
    struct sm_peer *peer = allocate_or_abort(sizeof *peer, "a link");
    *peer = (struct sm_peer){
        .doorbell = &doorbells_of(endpoint_engine(link->endpoint))[local_rank],
        .sm = sm,
        .reader = sm->readers,
        .sent_since = sm->sent,
        .inbox = &sm->inboxes[local_rank],
        .link = link,
        .local_rank = local_rank,
    };
    send_use_ring(peer, &peer->inbox->shared_ring);
    link->state = sm->peers[local_rank] = peer;
}

static void sm_disconnect(struct sluice_link *link) {
    struct sm_peer *peer = link->state;
    struct sm_endpoint *sm = peer->sm;
    copy_abandon(peer);
    assignment_disconnect(peer);
    sm->peers[peer->local_rank] = NULL;
    sm->steady_peer = NULL;
    sm->likely_slot = NULL;
    free(peer);
}

static size_t area_size(void) {
    return boot.local_size * sizeof(struct inbox);
}

static void sm_free(struct sm_endpoint *sm) {
    dirtying_close(&sm->dirtying);
    if (sm->inboxes) segment_unmap(sm->inboxes, area_size());
    free(sm->peers);
    free(sm);
}

static int sm_prepare(struct sm_endpoint *sm) {
    sm->peers = calloc(boot.local_size, sizeof(struct sm_peer *));
    if (!sm->peers) return error_no_memory("the table of local ranks");
    TRY(segment_map_area(AREA_INBOXES + sm->endpoint->channel, area_size(), (void **)&sm->inboxes));
    TRY(dirtying_open(&sm->dirtying));
    sm->own_inbox = &sm->inboxes[boot.local_rank];
    place_pages_here(sm->own_inbox, sizeof *sm->own_inbox);
    reader_open(sm->readers, &sm->own_inbox->shared_ring);
    sm->active[sm->active_count++] = sm->readers;
    sm->pool.inboxes = sm->inboxes;
    copy_open(sm);
    return MPI_SUCCESS;
}

static enum sluice_open_result sm_open(struct sluice_endpoint *endpoint) {
    struct sm_endpoint *sm = allocate_own_lines(sizeof *sm);
    if (sm) sm->endpoint = endpoint;
    int error = sm ? sm_prepare(sm) : error_no_memory("the shared-memory transport");
    if (error) {
        snprintf(endpoint->problem, sizeof endpoint->problem, "%s", error_sentence(error));
        if (sm) sm_free(sm);
        return SLUICE_OPEN_ABSENT; /* the call that opens the channel fails, and gives the reason */
    }
    endpoint->state = sm;
    endpoint->frame_limit = FRAME_LIMIT;
    endpoint->smallest_part = SMALLEST_PART;
    endpoint->eager_limit = parameters.btl_sm_eager_limit;
    if (sm->copy_is_allowed) endpoint->eager_burst = EAGER_BURST;
    return SLUICE_OPEN_READY;
}

static void sm_close(struct sluice_endpoint *endpoint) {
    struct sm_endpoint *sm = endpoint->state;
    /* Release: this rank's last frames. */
    atomic_store_explicit(&sm->own_inbox->has_left, true, memory_order_release);
    poller_remove(endpoint_engine(endpoint), &sm->mender);
    assignment_close(sm);
    copy_close(sm);
    pool_close(&sm->pool);
    sm_free(sm);
}

const struct sluice_transport sm_transport = {
    .version = SLUICE_TRANSPORT_VERSION,
    .size = sizeof(struct sluice_transport),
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
    .peek = sm_peek,
    .consume = sm_consume,
    .bulk_expose = copy_expose,
    .bulk_receive = copy_receive,
    .bulk_send = copy_send,
    .bulk_release = copy_release,
};
