/* The TCP transport: opening an endpoint, what it publishes, and the entry points. */
#include "transport/tcp/tcp.h"

#include "base/error.h"
#include "config/parameters.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FRAME_MINIMUM = 64 << 10, ENVELOPE_ROOM = 256 };
_Static_assert(sizeof(struct tcp_address) <= SLUICE_ADDRESS_LIMIT, "an address fits");

static size_t size_of(const struct tcp_address *address) {
    return offsetof(struct tcp_address, list.items) + address->list.count * sizeof(struct address);
}

static int describe_host(const struct sluice_endpoint *first, struct tcp_host *host) {
    if (first) {
        *host = ((const struct tcp_endpoint *)first->state)->host;
        return MPI_SUCCESS;
    }
    host->loopback_id = address_loopback_id();
    host->ciphers = ciphers_available();
    TRY(address_list_own("", "", &host->interfaces));
    return address_list_own_named(parameters.btl_tcp_if_include, parameters.btl_tcp_if_exclude,
                                  &host->allowed, host->names);
}

static int listen_and_describe(struct tcp_endpoint *tcp, bool one_host) {
    struct tcp_address address;
    memset(&address, 0, sizeof address); /* the padding travels too */
    strncpy(address.version, SLUICE_VERSION, sizeof address.version - 1);
    address.loopback_id = tcp->host.loopback_id;
    address.timeout_s = parameters.btl_tcp_timeout;
    address.list = tcp->host.allowed;
    struct address_list *list = &address.list;

    bool only_loopback = address_is_loopback(&list->items[list->count - 1]);
    bool is_confined = one_host && !only_loopback && address_is_loopback(&list->items[0]);
    if (is_confined || only_loopback) list->count = 1;
    TRY(tcp_listen_start(tcp, list->count == 1 ? &list->items[0] : NULL, &address));
    tcp->is_confined = is_confined;
    tcp->endpoint->address_size = size_of(&address);
    memcpy(tcp->endpoint->address, &address, size_of(&address));
    return MPI_SUCCESS;
}

static enum sluice_open_result result_of(int error, struct sluice_endpoint *endpoint) {
    if (!error) return SLUICE_OPEN_READY;
    snprintf(endpoint->problem, sizeof endpoint->problem, "%s", error_sentence(error));
    return SLUICE_OPEN_UNUSABLE;
}

static void tcp_close(struct sluice_endpoint *endpoint) {
    struct tcp_endpoint *tcp = endpoint->state;
    tcp_listen_stop(tcp);
    tcp_streams_free(tcp);
    tcp_buffers_free(tcp);
    free(tcp);
    endpoint->state = NULL;
}

static enum sluice_open_result tcp_open(struct sluice_endpoint *endpoint) {
    struct tcp_endpoint *tcp = allocate_own_lines(sizeof *tcp);
    if (!tcp) return result_of(error_no_memory("a TCP endpoint"), endpoint);
    endpoint->state = tcp;
    endpoint->eager_limit = parameters.btl_tcp_eager_limit;
    endpoint->frame_limit = max64(endpoint->eager_limit, FRAME_MINIMUM) + ENVELOPE_ROOM;
    *tcp = (struct tcp_endpoint){.core = endpoint->core,
                                 .endpoint = endpoint,
                                 .engine = endpoint_engine(endpoint),
                                 .counters = endpoint_counters(endpoint),
                                 .frame_limit = endpoint->frame_limit,
                                 .buffer_size = 2 * tcp_wire_size(endpoint->frame_limit),
                                 .last_route.prefix_bits = 128};
    tcp_streams_init(tcp);
    tcp_listen_init(tcp);
    int error = describe_host(endpoint->first, &tcp->host);
    if (!error) error = listen_and_describe(tcp, tcp->core->one_host);
    if (error) tcp_close(endpoint);
    return result_of(error, endpoint);
}

static enum sluice_open_result tcp_widen(struct sluice_endpoint *endpoint) {
    struct tcp_endpoint *tcp = endpoint->state;
    return result_of(tcp->is_confined ? listen_and_describe(tcp, false) : MPI_SUCCESS, endpoint);
}

static bool is_well_formed(const struct tcp_address *address, size_t size) {
    if (address->list.count > ADDRESS_LIMIT || size != size_of(address)) return false;
    for (int i = 0; i < address->list.count; i++)
        if (address->list.items[i].prefix_bits > 128) return false;
    return true;
}

static void call(struct tcp_stream *stream, const void *published, size_t size) {
    struct tcp_address address = {0};
    memcpy(&address, published, min64(size, sizeof address));
    if (strncmp(address.version, SLUICE_VERSION, sizeof address.version) != 0)
        tcp_stream_fail(stream,
                        "it runs Sluice %.*s and this rank runs %s; install the same version "
                        "on every host",
                        (int)sizeof address.version, address.version, SLUICE_VERSION);
    else if (!is_well_formed(&address, size))
        tcp_stream_fail(stream, "the TCP address that it published is malformed");
    else
        tcp_dial_start(stream, &address);
}

/* With no address, the peer has called, and listen.c is about to hand over its socket. */
static void tcp_connect(struct sluice_link *link, const void *published, size_t size) {
    struct tcp_stream *stream = tcp_stream_create(link);
    if (published) call(stream, published, size);
}

void question_ask(struct question *question, const void *address, size_t size) {
    struct tcp_stream *stream = tcp_stream_create(&question->to);
    stream->purpose = PURPOSE_QUESTION;
    call(stream, address, size);
}

const struct sluice_transport tcp_transport = {
    .version = SLUICE_TRANSPORT_VERSION,
    .size = sizeof(struct sluice_transport),
    .name = "tcp",
    .priority = 10,
    .open = tcp_open,
    .widen = tcp_widen,
    .is_drained = tcp_streams_are_drained,
    .close = tcp_close,
    .connect = tcp_connect,
    .is_flushed = tcp_send_is_flushed,
    .disconnect = tcp_stream_disconnect,
    .reserve = tcp_send_reserve,
    .commit = tcp_send_commit,
    .send = tcp_send_frame,
    .poll = tcp_poll,
    .arm = tcp_arm,
    .disarm = tcp_disarm,
    .bulk_receive = tcp_receive_bulk,
    .bulk_send = tcp_send_bulk,
    .bulk_release = tcp_transfer_release,
    .card_name = tcp_card_name,
};
