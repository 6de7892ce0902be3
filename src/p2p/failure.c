#include "p2p/failure.h"

#include "base/report.h"
#include "boot/peer.h"
#include "config/parameters.h"
#include "p2p/device.h"
#include "p2p/matcher.h"
#include "p2p/route.h"
#include "p2p/send.h"
#include "progress/waiter.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int p2p_check_peer(int peer) {
    const char *cause = map_get(&messaging.lost_peers, peer);
    return cause ? error_raise(MPI_ERR_PROC_ABORTED, "%s", cause) : MPI_SUCCESS;
}

int failure_find_source(const struct team *team, int source) {
    const struct map *lost = &messaging.lost_peers;
    if (source >= 0) {
        int peer = group_peer(team->remote, source);
        return map_get(lost, peer) ? peer : -1;
    }
    if (team->serves_survivors) return -1;
    for (size_t i = 0; source == MPI_ANY_SOURCE && i < lost->capacity; i++) {
        int peer = (int)lost->slots[i].key;
        if (lost->slots[i].value && series_scan(&team->remote->peers, peer) >= 0) return peer;
    }
    return -1;
}

void transfer_fail(struct transfer *transfer, int peer) {
    transfer->phase = PHASE_MOVING;
    device_release(transfer);
    transfer->lost_peer = peer;
    transfer->request.status.error = MPI_ERR_PROC_ABORTED;
    request_complete(&transfer->request);
}

/* The transport has let go of the transfer's buffer by now. */
static void fail_if_affected(struct transfer *transfer, int peer) {
    if (transfer->phase == PHASE_POSTED) {
        if (failure_find_source(transfer->team, transfer->rank) < 0) return;
        matcher_withdraw(transfer->team->matcher, transfer);
    } else {
        if (!transfer->link || transfer->link->peer != peer) return;
        transfer_set_in_transport(transfer, false);
        transfer_release_bulk(transfer);
        if (transfer->request.kind == &send_kind) send_abandon(transfer);
    }
    transfer_fail(transfer, peer);
}

/* A completion may start further transfers, which fail at once since the peer is marked. */
static void lose_peer(int peer, char *cause) {
    if (!map_put(&messaging.lost_peers, peer, cause)) report_no_memory("the list of lost peers");
    report_warning("lost-peer", "%s. Calls that need that rank now return errors.", cause);
    for_each_channel (index, channels_open()) {
        struct link *link = link_find(&channels[index], peer);
        channels[index].knows_lost_peers = true;
        if (!link) continue;
        link->shared.has_failed = true;
        link_cut(link);
    }
    for_each_channel (index, channels_open()) {
        struct link *link = link_find(&channels[index], peer);
        struct transfer *incoming = link ? link->incoming : NULL;
        if (!incoming) continue;
        link->incoming = NULL;
        transfer_fail(incoming, peer);
    }
    struct object *object;
    for (uint32_t index = HANDLE_FIRST_USER; (object = object_next(&index));) {
        struct request *request = container_of(object, struct request, object);
        if (object->kind == OBJECT_REQUEST && request_is_transfer(request) &&
            request->state == REQUEST_PENDING)
            fail_if_affected(transfer_of(request), peer);
    }
    for_each_channel (index, channels_open()) waiters_wake_all(&engines[index]);
}

static void lose_failed_peers(struct task *task) {
    struct channel *channel = container_of(task, struct channel, failure);
    list_for_each (node, &channel->links) {
        struct link *link = link_at(node);
        int peer = link->peer;
        char *cause = link->cause;
        if (!cause) continue;
        link->cause = NULL;
        if (map_get(&messaging.lost_peers, peer))
            free(cause);
        else
            lose_peer(peer, cause);
    }
}

/* The stall detector calls on ranks that the program may never talk to, and that may just have
 * left in good order. Such a link's failure loses nothing. */
static bool forgive(struct link *link) {
    if (!link_is_used(link) && link->peer < boot.size) {
        link->is_forgiven = true;
        link->channel->forgiven_links++;
    } else if (!messaging.is_closing || link->frames_sent || send_is_pending_on(link)) {
        return false;
    }
    link_closed(&link->shared);
    return true;
}

void link_failed(struct sluice_link *shared, const char *cause) {
    struct link *link = link_of(shared);
    if (link->is_closed || (link->trial && route_on_failure(link, cause)) || forgive(link)) return;
    char sentence[2 * MPI_MAX_ERROR_STRING + 1024];
    snprintf(sentence, sizeof sentence, "the %s%slink to rank %d%s failed: %s",
             link->transport ? link->transport->name : "", link->transport ? " " : "",
             shared->peer.rank, link->peer < boot.size ? "" : " of another job", cause);
    if (parameters.btl_abort_on_failure) report_fatal(MPI_ERR_OTHER, "%s", sentence);
    link->cause = strdup(sentence);
    if (!link->cause) report_no_memory("the list of lost peers");
    link_silence(link);
    link->channel->failure.run = lose_failed_peers;
    link->channel->failure.needs_process = true;
    task_schedule(link->channel->engine, &link->channel->failure);
}

void failure_forget(int peer) {
    free(map_get(&messaging.lost_peers, peer));
    map_remove(&messaging.lost_peers, peer);
}

void failures_finalize(void) {
    struct map *lost = &messaging.lost_peers;
    for (size_t i = 0; i < lost->capacity; i++) free(lost->slots[i].value);
    map_clear(lost);
}
