/* Buffers. An endpoint's streams share a few, so an idle link costs none and a busy one finds its
 * buffer in the cache. */
#include "base/report.h"
#include "transport/tcp/tcp.h"

#include <stdlib.h>
#include <string.h>

static struct tcp_buffer *buffer_create(struct tcp_endpoint *tcp) {
    /* Not zeroed, so only the pages that come to be used take memory. */
    struct tcp_buffer *buffer = malloc(sizeof *buffer + tcp->buffer_size);
    if (!buffer) report_no_memory("a TCP buffer");
    gauge_add(&tcp->counters->tcp_buffers, tcp->buffer_size);
    return buffer;
}

static void buffer_destroy(struct tcp_endpoint *tcp, struct tcp_buffer *buffer) {
    gauge_add(&tcp->counters->tcp_buffers, -(int64_t)tcp->buffer_size);
    free(buffer);
}

struct tcp_buffer *tcp_buffer_need(struct tcp_endpoint *tcp, struct tcp_buffer **holder) {
    if (!*holder) {
        *holder = tcp->spare_count ? tcp->spares[--tcp->spare_count] : buffer_create(tcp);
        (*holder)->start = (*holder)->end = 0;
    }
    return *holder;
}

void tcp_buffer_compact(struct tcp_buffer *buffer) {
    memmove(buffer->bytes, buffer->bytes + buffer->start, tcp_buffer_used(buffer));
    buffer->end -= buffer->start;
    buffer->start = 0;
}

void tcp_buffer_drop(struct tcp_endpoint *tcp, struct tcp_buffer **holder) {
    if (!*holder) return;
    if (tcp->spare_count < LENGTH_OF(tcp->spares))
        tcp->spares[tcp->spare_count++] = *holder;
    else
        buffer_destroy(tcp, *holder);
    *holder = NULL;
}

void tcp_buffers_free(struct tcp_endpoint *tcp) {
    while (tcp->spare_count) buffer_destroy(tcp, tcp->spares[--tcp->spare_count]);
}
