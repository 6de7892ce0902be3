#include "p2p/inspect.h"

#include "boot/boot.h"
#include "p2p/backlog.h"
#include "p2p/failure.h"
#include "p2p/wireup.h"

static uint64_t count_frames(const struct channel *channel, struct frame_totals *totals) {
    uint64_t all = 0;
    list_for_each (node, &channel->links) {
        const struct link *link = link_at(node);
        int peer = link->peer;
        if (link->is_forgiven) continue;
        all += link->frames_sent + link->frames_received;
        if (peer >= boot.size) continue;
        if (link->is_closed) {
            totals->closed_links++;
            continue;
        }
        totals->sent += link->frames_sent;
        totals->received += link->frames_received;
        if (peer != boot.rank)
            totals->open_links ^= hash_mix(pair_of(min64(peer, boot.rank), max64(peer, boot.rank)) ^
                                           (uint64_t)channel_index(channel) << 60);
    }
    return all;
}

uint64_t p2p_count_frames(struct frame_totals *totals) {
    uint64_t all = 0;
    for_each_channel (index, channels_open())
        all += count_frames(&channels[index], totals) + channels[index].shm_waits_ended;
    return all;
}

bool p2p_has_work(void) {
    for_each_channel (index, channels_open()) {
        struct channel *channel = &channels[index];
        if (channel->bulks_moving || links_have_queued_frames(channel) ||
            timer_is_running(&channel->bulk_fetcher) || timer_is_running(&channel->large_fetcher))
            return true;
    }
    return failure_is_unsettled();
}

static int count_library_steps(const struct channel *channel) {
    int steps = channel->library_rendezvous + channel->shm_waits;
    map_for_each (struct matcher, matcher, &channel->matchers)
        if (!context_is_programs(matcher->context)) steps += matcher_count_posted(matcher);
    return steps;
}

int p2p_count_library_steps(void) {
    int steps = 0;
    for_each_channel (index, channels_open()) steps += count_library_steps(&channels[index]);
    return steps;
}

void p2p_describe_rendezvous(struct wait_account *account) {
    for_each_channel (index, channels_open())
        list_for_each (node, &channels[index].awaiting_cts)
            send_kind.describe(&send_at(node)->request, account);
}

enum link_state p2p_link_state(int peer) {
    const struct link *link = link_find(channels, peer);
    if (map_get(&messaging.lost_peers, peer)) return LINK_CLOSED;
    if (!link) return LINK_NONE;
    return link->is_forgiven || link->cause ? LINK_FAILED
           : link->is_closed                ? LINK_CLOSED
                                            : LINK_OPEN;
}

bool p2p_is_congested(int peer) {
    const struct link *link = link_find(channels, peer);
    return link && link_is_congested(link);
}

int p2p_drop_failed_link(void) {
    if (!channels->forgiven_links) return -1;
    list_for_each (node, &channels->links) {
        if (!link_at(node)->is_forgiven) continue;
        int peer = link_at(node)->peer;
        link_close(link_at(node));
        wireup_reconsider(channels);
        return peer;
    }
    return -1;
}

bool p2p_post_stall_frame(int peer, struct sluice_frame frame, const void *payload) {
    struct link *link;
    if (link_open_unused(channels, peer, &link)) return false;
    link_post(link, frame, payload);
    return true;
}

void p2p_on_stall_frame(bool (*handler)(int peer, const struct sluice_frame *frame,
                                        const void *payload)) {
    messaging.on_stall_frame = handler;
}
