/* Which of this host's cards a link uses. A card counts if the peer has an address on its subnet,
 * for then the kernel's routes send the packets through it. Of those cards the link takes the
 * fastest, and of these the nearest; equal ones are dealt out to the host's ranks in turn. */
#include "os/cards.h"
#include "transport/tcp/tcp.h"

#include <stdio.h>
#include <string.h>

/* The peer's first address on one of the card's subnets, or NULL. */
static const struct address *address_on(const struct tcp_host *host, const char *card,
                                        const struct address_list *theirs) {
    for (const struct address *each = theirs->items; each < theirs->items + theirs->count; each++) {
        if (address_is_loopback(each) || address_list_has(&host->interfaces, each)) continue;
        for (int i = 0; i < host->allowed.count; i++)
            if (strcmp(host->names[i], card) == 0 && subnet_holds(&host->allowed.items[i], each))
                return each;
    }
    return NULL;
}

static bool has_file(const char *card, const char *name, int *number) {
    char path[512];
    snprintf(path, sizeof path, "%s/class/net/%s/%s", sysfs_root(), card, name);
    FILE *file = fopen(path, "re");
    if (!file) return false;
    if (fscanf(file, "%9d", number) != 1) *number = 0;
    fclose(file);
    return true;
}

/* In Mbit/s. Tunnels and bridges make a speed up, and the cards of virtual machines give none. */
static int speed_of(const char *card) {
    enum { USUAL_SPEED = 10000 };
    int speed = 0, unused;
    if (has_file(card, "tun_flags", &unused)) return 0;
    if (has_file(card, "speed", &speed) && speed > 0) return speed;
    return has_file(card, "device/uevent", &unused) ? USUAL_SPEED : 0;
}

/* `shared` has a bit for the first address of each card that counts. */
static void choose(struct tcp_endpoint *tcp, uint32_t shared) {
    char folders[ADDRESS_LIMIT][64];
    const char *devices[ADDRESS_LIMIT];
    int fastest[ADDRESS_LIMIT], order[ADDRESS_LIMIT], count = 0, best_speed = 0;
    for (int i = 0; i < tcp->host.allowed.count; i++) {
        int speed = shared >> i & 1 ? speed_of(tcp->host.names[i]) : -1;
        if (speed < best_speed) continue;
        if (speed > best_speed) count = 0;
        best_speed = speed;
        snprintf(folders[count], sizeof *folders, "class/net/%s/device", tcp->host.names[i]);
        devices[count] = folders[count];
        fastest[count++] = i;
    }
    tcp->cards.among = shared;
    tcp->cards.count = cards_nearest(devices, count, tcp->core->local_rank, order);
    for (int i = 0; i < tcp->cards.count; i++) tcp->cards.chosen[i] = fastest[order[i]];
}

struct address_list tcp_cards_routes(struct tcp_endpoint *tcp, const struct address_list *theirs) {
    const struct tcp_host *host = &tcp->host;
    struct address_list routes = {0};
    uint32_t shared = 0;
    for (int i = 0; i < host->allowed.count; i++) {
        int first = 0;
        while (strcmp(host->names[first], host->names[i]) != 0) first++;
        const struct address *route = first == i ? address_on(host, host->names[i], theirs) : NULL;
        /* Of two cards on one subnet, the kernel uses only one. */
        if (!route || address_list_has(&routes, route)) continue;
        routes.items[routes.count++] = *route;
        shared |= 1U << i;
    }
    if (routes.count < 2) return routes;
    if (tcp->cards.among != shared) choose(tcp, shared);
    for (routes.count = 0; routes.count < tcp->cards.count; routes.count++)
        routes.items[routes.count] =
            *address_on(host, host->names[tcp->cards.chosen[routes.count]], theirs);
    return routes;
}

const char *tcp_card_name(struct sluice_link *link, int index) {
    struct tcp_stream *trunk = link->state, *stream = index == 0 ? trunk : NULL;
    list_for_each (node, &trunk->rails)
        if (tcp_rail_at(node)->is_enlisted && --index == 0) stream = tcp_rail_at(node);
    struct sockaddr_storage name = {0};
    struct address own;
    if (!stream ||
        getsockname(stream->watch.fd, (struct sockaddr *)&name, &(socklen_t){sizeof name}) ||
        !address_from_socket((struct sockaddr *)&name, &own))
        return NULL;
    const struct tcp_host *host = &trunk->tcp->host;
    for (int i = 0; i < host->allowed.count; i++)
        if (memcmp(host->allowed.items[i].bytes, own.bytes, sizeof own.bytes) == 0)
            return host->names[i];
    return "other"; /* the kernel's route starts at an interface that the parameters exclude */
}
