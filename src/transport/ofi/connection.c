/* Frames on untagged messages.
 *
 * Each end starts with a hello, signed with the job's secret, which gives its address and the name
 * that the other must put on its packets. No frame is taken before the peer has used this end's
 * name. So none waits in here while the provider connects, and a peer that is sent one will answer
 * a goodbye.
 *
 * Providers match messages in order but may complete them in any, so packets are numbered. A window
 * of unacknowledged packets bounds what a provider buffers when the posted receives run out.
 *
 * Closing the endpoint discards what is under way, so it waits for each peer's goodbye, which shows
 * that the peer has all that it needs. The peer may compute for any time first. The wait has a
 * short limit only where no frame can be lost: the peer has said goodbye, or has been sent none.
 * No launcher reports the death of a rank in another job, so such a peer is sent a packet now and
 * then, on which the provider may report an error, and is given up after btl_ofi_goodbye_timeout.
 */
#include "base/error.h"
#include "base/report.h"
#include "config/parameters.h"
#include "os/auth.h"
#include "transport/ofi/ofi.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ROLE_HELLO "ofi hello"

enum {
    WINDOW = 128,
    MILLISECOND_NS = 1000000,
    FIRST_HELLO_DELAY_NS = 50 * MILLISECOND_NS,
    /* When a process dies its launcher knows why, so it is given time to speak first. */
    FAILURE_DELAY_NS = 1000 * MILLISECOND_NS,
    GOODBYE_WAIT_NS = 2000 * MILLISECOND_NS,
};

/* The transport's own frames have kind 0, and one of these in word[0]. Only a goodbye is numbered.
 */
enum ofi_control { CONTROL_HELLO, CONTROL_ACKNOWLEDGE, CONTROL_GOODBYE };

struct ofi_hello {
    uint64_t from_job, to_job;
    int32_t from_rank, to_rank;
    struct ofi_name name;
    struct ofi_address address;
    uint8_t signature[AUTH_PROOF_SIZE]; /* of the fields above */
};

static struct ofi_connection *connection_named(const struct ofi_endpoint *self,
                                               const struct ofi_header *header) {
    struct ofi_connection *connection =
        header->slot < self->slot_count ? self->connections[header->slot] : NULL;
    return connection && connection->own.cookie == header->cookie ? connection : NULL;
}

static void start_timer(struct ofi_connection *connection, int64_t delay_ns) {
    timer_start(connection->endpoint->engine, &connection->timer, delay_ns);
}

static PRINTF_LIKE(2) void fail(struct ofi_connection *connection, const char *format, ...) {
    if (connection->failure || connection->heard_goodbye) return;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&connection->failure, format, arguments) < 0) report_no_memory("a message");
    va_end(arguments);
    if (connection->link) start_timer(connection, FAILURE_DELAY_NS);
}

/* Whether the peer can be sent nothing, either yet or any more. */
static bool is_unreachable(const struct ofi_connection *connection) {
    return connection->heard_goodbye || connection->failure || !connection->remote.cookie;
}

bool ofi_connection_is_dead(const struct ofi_connection *connection) {
    return connection->failure || (!connection->link && !connection->remote.cookie);
}

static void send_packet(struct ofi_connection *connection, struct ofi_packet *packet,
                        bool is_numbered) {
    packet->header.cookie = connection->remote.cookie;
    packet->header.slot = connection->remote.slot;
    packet->header.sequence = is_numbered ? connection->next_to_send++ : 0;
    packet->header.acknowledged = connection->reported = connection->next_to_deliver;
    ofi_packet_send(connection, packet);
}

static void send_control(struct ofi_connection *connection, enum ofi_control control,
                         const void *payload, uint32_t length) {
    struct ofi_packet *packet = ofi_packet_take(connection->endpoint);
    if (!packet)
        return fail(connection, "no memory can be registered for a buffer; raise ulimit -l");
    packet->header.frame = (struct sluice_frame){.length = length, .word = {control}};
    if (length) memcpy(packet->payload, payload, length);
    send_packet(connection, packet, control == CONTROL_GOODBYE);
}

static void send_hello(struct ofi_connection *connection) {
    const struct ofi_endpoint *self = connection->endpoint;
    struct sluice_peer own = self->core->self, peer = connection->link->peer;
    struct ofi_hello hello = {own.job,         peer.job,      own.rank, peer.rank,
                              connection->own, self->address, {0}};
    auth_prove(hello.signature, self->core->secret(peer), ROLE_HELLO, &hello,
               offsetof(struct ofi_hello, signature));
    send_control(connection, CONTROL_HELLO, &hello, sizeof hello);
}

static void send_goodbye(struct ofi_connection *connection) {
    if (connection->said_goodbye) return;
    connection->said_goodbye = true;
    send_control(connection, CONTROL_GOODBYE, NULL, 0);
}

static bool may_need_frames(const struct ofi_connection *connection) {
    return connection->is_known && !is_unreachable(connection);
}

static void await_foreign_goodbye(struct ofi_connection *connection) {
    int64_t limit_ns = parameters.btl_ofi_goodbye_timeout * 1000 * MILLISECOND_NS;
    int64_t waited_ns = clock_ns() - connection->left_ns;
    connection->is_overdue = limit_ns && waited_ns >= limit_ns;
    if (connection->is_overdue)
        return report_warning("ofi goodbye",
                              "a rank of another job has not answered over libfabric for %lld "
                              "seconds, so this rank stops waiting for it. If it is alive, it may "
                              "miss the last messages; raise btl_ofi_goodbye_timeout.",
                              (long long)parameters.btl_ofi_goodbye_timeout);
    start_timer(connection, limit_ns ? min64(waited_ns, limit_ns - waited_ns) : waited_ns);
    if (!connection->unfinished) send_control(connection, CONTROL_ACKNOWLEDGE, NULL, 0);
}

static void on_timer(struct timer *timer) {
    struct ofi_connection *connection = container_of(timer, struct ofi_connection, timer);
    if (!connection->link && may_need_frames(connection)) {
        await_foreign_goodbye(connection);
    } else if (!connection->link) {
        connection->is_overdue = true;
    } else if (connection->failure) {
        connection->endpoint->core->link_failed(connection->link, connection->failure);
    } else if (!connection->remote.cookie) {
        /* A rank of another job drops hellos until it has learned of this job. */
        start_timer(connection, connection->delay_ns *= 2);
        if (!connection->unfinished) send_hello(connection);
    }
}

static void connection_free(struct ofi_connection *connection) {
    connection->endpoint->connections[connection->own.slot] = NULL;
    timer_stop(&connection->timer);
    free(connection->failure);
    free(connection);
}

static void free_if_done(struct ofi_connection *connection) {
    if (connection->link) return;
    if (connection->unfinished || !is_unreachable(connection)) {
        if (!timer_is_running(&connection->timer) && !connection->is_overdue &&
            (connection->is_foreign || !may_need_frames(connection)))
            start_timer(connection, GOODBYE_WAIT_NS);
        return;
    }
    list_for_each (node, &connection->early) {
        list_remove(node);
        ofi_packet_post(connection->endpoint,
                        container_of(node, struct ofi_packet, operation.node));
    }
    connection_free(connection);
}

void ofi_connection_finish(struct ofi_connection *connection, const char *failure) {
    if (unlikely(failure))
        fail(connection, "the provider %s on %s reports \"%s\"; check that process and the fabric",
             ofi.info->fabric_attr->prov_name, ofi.info->domain_attr->name, failure);
    /* The answer lets the peer close, so it waits for large messages that the goodbye overtook. */
    if (unlikely(connection->heard_goodbye) && connection->remote.cookie &&
        list_is_empty(&connection->transfers))
        send_goodbye(connection);
    connection->unfinished--;
    free_if_done(connection);
}

static struct ofi_connection *connection_make(struct sluice_link *link) {
    struct ofi_endpoint *self = link->endpoint->state;
    if ((self->slot_count & (self->slot_count - 1)) == 0) { /* full at each power of two */
        struct ofi_connection **larger =
            reallocarray(self->connections, 2 * self->slot_count + 1, sizeof *larger);
        if (!larger) report_no_memory("a link");
        self->connections = larger;
    }
    struct ofi_connection *connection = allocate_or_abort(sizeof *connection, "a link");
    connection->endpoint = self;
    connection->link = link;
    connection->is_foreign = link->peer.job != self->core->self.job;
    connection->own.slot = self->slot_count;
    connection->timer.fire = on_timer;
    list_init(&connection->early);
    list_init(&connection->transfers);
    list_init(&connection->accesses);
    return link->state = self->connections[self->slot_count++] = connection;
}

/* A provider need not cope with an address that it has already, as when two jobs connect again. */
static bool insert_address(struct ofi_endpoint *self, const struct ofi_address *address, int rail,
                           fi_addr_t *number) {
    uint8_t name[sizeof address->names + 1] = {0}; /* it may be a string */
    memcpy(name, address->names + (size_t)rail * address->name_size, address->name_size);
    uint64_t key = hash_bytes(0, name, address->name_size);
    *number = (uintptr_t)map_get(&self->inserted, key) - 1;
    if (*number != FI_ADDR_NOTAVAIL) return true;
    if (fi_av_insert(self->addresses, name, 1, number, 0, NULL) != 1) return false;
    if (!map_put(&self->inserted, key, (void *)(uintptr_t)(*number + 1)))
        report_no_memory("a link");
    return true;
}

static bool insert_addresses(struct ofi_connection *connection, const struct ofi_address *address) {
    struct ofi_endpoint *self = connection->endpoint;
    if (!address->rail_count ||
        (uint64_t)address->rail_count * address->name_size > sizeof address->names)
        return false;
    connection->rail_count = min64(self->rail_count, address->rail_count);
    for (int i = 1; i < connection->rail_count; i++)
        if (!insert_address(self->rails[i], address, i, &connection->rail_addresses[i]))
            return false;
    return insert_address(self, address, 0, &connection->address);
}

void ofi_connect(struct sluice_link *link, const void *published, size_t size) {
    struct ofi_connection *connection = connection_make(link);
    struct ofi_endpoint *self = connection->endpoint;
    int error = auth_random(&connection->own.cookie, sizeof connection->own.cookie);
    connection->own.cookie |= 1;
    if (error) return fail(connection, "%s", error_sentence(error));
    struct ofi_address address = {0};
    memcpy(&address, published, min64(size, sizeof address));
    if (strncmp(address.version, SLUICE_VERSION, sizeof address.version) != 0)
        return fail(connection,
                    "it runs Sluice %.*s and this rank runs %s; install the same version on "
                    "every host",
                    (int)sizeof address.version, address.version, SLUICE_VERSION);
    if (!insert_addresses(connection, &address))
        return fail(connection, "the provider %s does not accept its address",
                    ofi.info->fabric_attr->prov_name);
    if (self->is_accepting) return;
    if (connection->is_foreign)
        start_timer(connection, connection->delay_ns = FIRST_HELLO_DELAY_NS);
    send_hello(connection);
}

void ofi_disconnect(struct sluice_link *link) {
    struct ofi_connection *connection = link->state;
    ofi_transfers_cancel(connection);
    ofi_accesses_fail(connection);
    link->state = connection->link = NULL;
    connection->left_ns = clock_ns();
    timer_stop(&connection->timer);
    if (!is_unreachable(connection)) send_goodbye(connection);
    if (link->has_failed) fail(connection, "the peer is lost"); /* so no answer is awaited */
    free_if_done(connection);
}

/* Frames for a peer that has said goodbye are taken and dropped. */
void *ofi_reserve(struct sluice_link *link, const struct sluice_frame *frame) {
    struct ofi_connection *connection = link->state;
    struct ofi_endpoint *self = connection->endpoint;
    bool is_full = connection->stalled ||
                   (uint16_t)(connection->next_to_send - connection->acknowledged) >= WINDOW;
    if (!connection->heard_goodbye && (is_full || !may_need_frames(connection))) return NULL;
    self->reserved = ofi_packet_take(self);
    if (!self->reserved) return NULL;
    self->reserved->header.frame = *frame;
    return self->reserved->payload;
}

void ofi_commit(struct sluice_link *link) {
    struct ofi_connection *connection = link->state;
    struct ofi_endpoint *self = connection->endpoint;
    if (likely(!connection->heard_goodbye))
        send_packet(connection, self->reserved, true);
    else
        ofi_packet_free(self, self->reserved);
}

/* A connection that has failed is not flushed, so that the core waits to hear of the failure. */
bool ofi_is_flushed(struct sluice_link *link) {
    const struct ofi_connection *connection = link->state;
    if (!connection->is_known || connection->heard_goodbye) return true;
    return !connection->stalled && !connection->failure;
}

bool ofi_is_drained(struct sluice_endpoint *endpoint) {
    struct ofi_endpoint *self = endpoint->state;
    self->is_closing = true;
    for (; self->drained_slots < self->slot_count; self->drained_slots++) {
        const struct ofi_connection *connection = self->connections[self->drained_slots];
        if (connection && !connection->is_overdue && !ofi_connection_is_dead(connection))
            return false;
    }
    return true;
}

static void acknowledge(struct ofi_connection *connection) {
    if (!is_unreachable(connection) && !connection->said_goodbye)
        send_control(connection, CONTROL_ACKNOWLEDGE, NULL, 0);
}

static void answer_hello(struct ofi_endpoint *self, const struct ofi_hello *hello) {
    if (self->is_closing) return;
    self->is_accepting = true;
    struct sluice_link *link =
        self->core->link_accept(self->base, (struct sluice_peer){hello->from_job, hello->from_rank},
                                &hello->address, sizeof hello->address);
    self->is_accepting = false;
    struct ofi_connection *connection = link ? link->state : NULL;
    if (!connection || connection->failure) return;
    if (!connection->remote.cookie) connection->remote = hello->name;
    if (connection->remote.cookie == hello->name.cookie) send_hello(connection);
}

/* The peer has used this end's name, so packets travel both ways. */
static void note_known(struct ofi_connection *connection) {
    if (likely(connection->is_known) || !connection->link) return;
    connection->is_known = true;
    connection->endpoint->core->link_proved(connection->link);
}

static void take_hello(struct ofi_endpoint *self, const struct ofi_packet *packet) {
    struct ofi_hello hello;
    if (packet->header.frame.length != sizeof hello) return;
    memcpy(&hello, packet->payload, sizeof hello);
    struct sluice_peer own = self->core->self, peer = {hello.from_job, hello.from_rank};
    const uint8_t *secret = self->core->secret(peer);
    if (hello.to_job != own.job || hello.to_rank != own.rank || !secret ||
        !auth_check(hello.signature, secret, ROLE_HELLO, &hello,
                    offsetof(struct ofi_hello, signature)))
        return;
    if (!packet->header.cookie) return answer_hello(self, &hello);

    /* This is an answer. It is for one connection, and must not make a new one if that is gone. */
    struct ofi_connection *connection = connection_named(self, &packet->header);
    if (!connection || !connection->link) return;
    if (!connection->remote.cookie) connection->remote = hello.name;
    note_known(connection);
    /* The peer may have frames that wait to see its name used, or a goodbye that overtook this. */
    if (connection->heard_goodbye)
        send_goodbye(connection);
    else
        acknowledge(connection);
}

static void deliver(struct ofi_connection *connection, struct ofi_packet *packet) {
    struct ofi_endpoint *self = connection->endpoint;
    connection->next_to_deliver++;
    if (likely(packet->header.frame.kind)) {
        if (connection->link)
            self->core->deliver(connection->link, &packet->header.frame, packet->payload);
    } else {
        /* A send may have failed because the peer was leaving, which is no failure. */
        connection->heard_goodbye = true;
        timer_stop(&connection->timer);
        if (connection->link) self->core->link_closed(connection->link);
    }
    ofi_packet_post(self, packet);
}

static struct ofi_packet *next_early(struct ofi_connection *connection) {
    list_for_each (node, &connection->early) {
        struct ofi_packet *packet = container_of(node, struct ofi_packet, operation.node);
        if (packet->header.sequence != connection->next_to_deliver) continue;
        list_remove(node);
        return packet;
    }
    return NULL;
}

/* A packet was lost on a connection that has failed, so later ones would wait for ever, and would
 * hold buffers that the other connections need. */
static void keep_early(struct ofi_connection *connection, struct ofi_packet *packet) {
    if (connection->failure && !connection->link)
        ofi_packet_post(connection->endpoint, packet);
    else
        list_append(&connection->early, &packet->operation.node);
}

/* All that a further rail receives in packets is probes. */
static void take_probe(struct ofi_endpoint *rail, const struct ofi_header *header) {
    const struct ofi_endpoint *first = rail->rails[0];
    struct ofi_connection *connection = connection_named(first, header);
    for (int i = 1; connection && i < first->rail_count; i++)
        if (first->rails[i] == rail) connection->heard_rails |= 1U << i;
}

void ofi_packet_arrived(struct ofi_endpoint *self, struct ofi_packet *packet, size_t size) {
    const struct ofi_header *header = &packet->header;
    if (size < sizeof *header || size - sizeof *header != header->frame.length)
        return ofi_packet_post(self, packet);
    if (unlikely(self->rails[0] != self)) {
        take_probe(self, header);
        return ofi_packet_post(self, packet);
    }
    bool is_control = header->frame.kind == 0;
    if (unlikely(is_control && header->frame.word[0] == CONTROL_HELLO)) {
        take_hello(self, packet);
        return ofi_packet_post(self, packet);
    }
    struct ofi_connection *connection = connection_named(self, header);
    if (!connection) return ofi_packet_post(self, packet);

    note_known(connection);
    if ((int16_t)(header->acknowledged - connection->acknowledged) > 0)
        connection->acknowledged = header->acknowledged;
    if (is_control && header->frame.word[0] != CONTROL_GOODBYE)
        return ofi_packet_post(self, packet);
    if (header->sequence != connection->next_to_deliver) return keep_early(connection, packet);

    connection->unfinished++; /* the core may disconnect in here */
    for (; packet; packet = next_early(connection)) deliver(connection, packet);
    if ((uint16_t)(connection->next_to_deliver - connection->reported) >= WINDOW / 2)
        acknowledge(connection);
    ofi_connection_finish(connection, NULL);
}

void ofi_connections_free(struct ofi_endpoint *self) {
    for (size_t slot = 0; slot < self->slot_count; slot++)
        if (self->connections[slot]) connection_free(self->connections[slot]);
    free(self->connections);
    map_clear(&self->inserted);
}
