/* Striping. A link's first stream, its trunk, carries all frames. Where the two hosts share several
 * equally good networks, the end that called opens a further stream, a rail, on each of the others
 * when it meets its first large message. Trunk and rails then each take the next chunk of a
 * transfer whenever their socket has room, so a slower one carries less.
 *
 * The end that was called writes to a rail only once it has heard from it. Until then a rail has
 * nothing to lose, and the link can do without it. Afterwards its failure is the link's. */
#include "base/report.h"
#include "config/parameters.h"
#include "transport/tcp/tcp.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

void tcp_rails_plan(struct tcp_stream *trunk, const struct tcp_address *peer,
                    const struct address_list *routes) {
    if (routes->count < 2 || parameters.btl_tcp_rails < 2) return;
    trunk->rail_plan = allocate_or_abort(sizeof *trunk->rail_plan, "a TCP link");
    *trunk->rail_plan = *peer;
    trunk->rail_plan->list = *routes;
}

/* Rails must leave descriptors for the links that have no other way. */
static bool has_spare_descriptors(const struct tcp_endpoint *tcp) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) || (rlim_t)tcp->stream_count < limit.rlim_cur / 4)
        return true;
    tcp->core->warn("tcp rails", "large messages to further peers use one network card only, to "
                                 "spare descriptors; raise ulimit -n");
    return false;
}

void tcp_rails_call(struct tcp_stream *trunk) {
    struct tcp_address *plan = trunk->rail_plan, one = *plan;
    trunk->rail_plan = NULL;
    one.list.count = 1;
    for (int i = 0, count = 1; i < plan->list.count && count < parameters.btl_tcp_rails; i++) {
        one.list.items[0] = plan->list.items[i];
        if (address_list_has(&one.list, &trunk->remote)) continue;
        if (!has_spare_descriptors(trunk->tcp)) break;
        tcp_dial_start(tcp_rail_create(trunk), &one);
        count++;
    }
    free(plan);
}

struct tcp_stream *tcp_rail_create(struct tcp_stream *trunk) {
    struct tcp_stream *rail = tcp_stream_create(trunk->link);
    trunk->link->state = rail->trunk = trunk;
    rail->purpose = PURPOSE_RAIL;
    list_append(&trunk->rails, &rail->rails);
    return rail;
}

struct tcp_stream *tcp_rail_accept(struct tcp_endpoint *tcp, struct sluice_peer peer) {
    list_for_each (node, &tcp->streams) {
        struct tcp_stream *each = container_of(node, struct tcp_stream, node);
        if (each->purpose == PURPOSE_LINK && each->state == STREAM_OPEN && each->link &&
            each->link->peer.job == peer.job && each->link->peer.rank == peer.rank)
            return tcp_rail_create(each);
    }
    return NULL;
}

void tcp_rail_enlist(struct tcp_stream *rail) {
    rail->is_enlisted = true;
    rail->tcp->counters->tcp_rails_opened++;
    tcp_send_soon(rail);
}
