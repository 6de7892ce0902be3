/* Further cards. Each is a rail: an endpoint of its own, on its own domain, which carries nothing
 * but stripes of large messages (transfer.c). A rank's n-th rail talks to the peer's n-th.
 *
 * A rail too may lead nowhere. So with its first large message to a peer, a sender puts a probe on
 * each rail, and the receiver asks for stripes only on rails where it has had one. */
#include "base/report.h"
#include "transport/ofi/ofi.h"

#include <rdma/fi_errno.h>

enum { PROBE_PATIENCE_S = 60, TRANSFERS_TO_WARN = 100 };

/* What a probe's packet remembers. It is not sent. */
struct ofi_probe {
    fi_addr_t address;
    int64_t deadline_ns;
};

/* A provider may refuse it for ever if the rail leads nowhere. */
static ssize_t post_probe(struct ofi_endpoint *rail, struct ofi_operation *operation) {
    struct ofi_packet *packet = container_of(operation, struct ofi_packet, operation);
    const struct ofi_probe *probe = (const struct ofi_probe *)packet->payload;
    if (clock_ns() > probe->deadline_ns) return -FI_ECANCELED;
    return fi_send(rail->ep, &packet->header, sizeof packet->header, packet->descriptor,
                   probe->address, operation);
}

static void complete_probe(struct ofi_endpoint *rail, struct ofi_operation *operation, size_t size,
                           const char *failure) {
    (void)size, (void)failure;
    ofi_packet_free(rail, container_of(operation, struct ofi_packet, operation));
}

/* The hook for the start of a large send. It exposes nothing. */
bool ofi_rails_probe(struct sluice_link *link, struct sluice_bulk *bulk,
                     struct sluice_ticket *ticket) {
    (void)ticket;
    struct ofi_connection *connection = link->state;
    if (connection->has_probed || bulk->size < 2 * SMALLEST_STRIPE) return false;
    connection->has_probed = true;
    for (int i = 1; i < connection->rail_count; i++) {
        struct ofi_endpoint *rail = connection->endpoint->rails[i];
        struct ofi_packet *packet = ofi_packet_take(rail);
        if (!packet) continue;
        packet->header = (struct ofi_header){.cookie = connection->remote.cookie,
                                             .slot = connection->remote.slot};
        *(struct ofi_probe *)packet->payload = (struct ofi_probe){
            connection->rail_addresses[i], clock_ns() + PROBE_PATIENCE_S * 1000000000LL};
        packet->operation = (struct ofi_operation){.post = post_probe, .complete = complete_probe};
        ofi_operation_start(rail, &packet->operation);
    }
    return false;
}

uint32_t ofi_rails_choose(struct ofi_connection *connection, uint64_t size) {
    uint32_t chosen = 1;
    for (int i = 1; i < connection->rail_count; i++) {
        if (size < (__builtin_popcount(chosen) + 1ULL) * SMALLEST_STRIPE) break;
        struct ofi_endpoint *rail = connection->endpoint->rails[i];
        if (connection->heard_rails & 1U << i)
            chosen |= 1U << i;
        else if (++connection->missed_stripes == TRANSFERS_TO_WARN)
            report_warning("ofi rail",
                           "large messages from rank %d use fewer cards than they could, because "
                           "nothing from it has arrived at %s. Check the fabric, or choose cards "
                           "with btl_ofi_device.",
                           connection->link->peer.rank, rail->info->domain_attr->name);
    }
    return chosen;
}
