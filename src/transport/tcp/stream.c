/* The life of a link's socket.
 *
 *   CONNECTING --> OPEN --> CLOSED    the peer said goodbye
 *        |           |----> BROKEN    the core is told by a timer, and then disconnects
 *        '--> BROKEN '----> draining  this end has disconnected, and has bytes to deliver
 *
 * No clock limits any of these states. A stream fails only when the peer's kernel has been silent
 * for btl_tcp_timeout, and that kernel answers even while its process computes or is stopped. */
#include "base/report.h"
#include "config/parameters.h"
#include "transport/tcp/tcp.h"

#include <errno.h>
#include <linux/sockios.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    /* When a process dies its launcher knows why, so it is given time to speak first. */
    FAILURE_DELAY_NS = TCP_SECOND_NS,
    SHORTEST_DRAIN_PAUSE_NS = TCP_MILLISECOND_NS,
    LONGEST_DRAIN_PAUSE_NS = 100 * TCP_MILLISECOND_NS,
};

static struct tcp_stream *stream_at(struct list *node) {
    return container_of(node, struct tcp_stream, node);
}

void tcp_watch_close(struct tcp_endpoint *tcp, struct watch *watch) {
    if (watch->fd < 0) return;
    watch_remove(tcp->engine, watch);
    close(watch->fd);
    watch->fd = -1;
}

void tcp_stream_watch(struct tcp_stream *stream, uint32_t epoll_events) {
    if (likely(!watch_set(stream->tcp->engine, &stream->watch, epoll_events))) return;
    stream->watch_error = errno;
    timer_start(stream->tcp->engine, &stream->failure_timer, 0);
}

static void start_liveness_timer(struct tcp_endpoint *tcp) {
    timer_start(tcp->engine, &tcp->liveness_timer,
                parameters.btl_tcp_timeout * TCP_SECOND_NS / SOCKET_CHECKS_PER_TIMEOUT);
}

static void check_liveness(struct timer *timer) {
    struct tcp_endpoint *tcp = container_of(timer, struct tcp_endpoint, liveness_timer);
    list_for_each (node, &tcp->streams) {
        struct tcp_stream *stream = stream_at(node);
        char text[ADDRESS_TEXT_SIZE];
        if (stream->dial)
            tcp_dial_check_liveness(stream->dial);
        else if (stream->state == STREAM_OPEN && socket_is_cut(stream->watch.fd, &stream->liveness))
            tcp_stream_fail(
                stream,
                "nothing has come from %s for %d seconds, so the link is cut or that host "
                "is down; to ride out longer outages, raise btl_tcp_timeout",
                address_format(&stream->remote, text), (int)parameters.btl_tcp_timeout);
        else if (stream->records && stream->link)
            tcp_records_follow_up(stream);
    }
    if (!list_is_empty(&tcp->streams)) start_liveness_timer(tcp);
}

static void do_without_rail(struct tcp_stream *rail, const char *cause) {
    report_warning("tcp rail",
                   "large messages to rank %d use fewer network cards than they could: %s. --mca "
                   "btl_tcp_rails 1 turns striping off.",
                   rail->link->peer.rank, cause);
    tcp_stream_close(rail);
}

static void report_failure(struct timer *timer) {
    struct tcp_stream *stream = container_of(timer, struct tcp_stream, failure_timer);
    const char *cause = stream->cause ? stream->cause : "the TCP link failed";
    if (stream->state == STREAM_OPEN)
        tcp_stream_fail(stream,
                        "this rank cannot watch its socket (%s); check the host's free memory and "
                        "fs.epoll.max_user_watches",
                        strerror(stream->watch_error));
    else if (stream->purpose == PURPOSE_QUESTION)
        tcp_stream_answer(stream, false, cause);
    else if (stream->purpose == PURPOSE_RAIL)
        do_without_rail(stream, cause);
    else if (stream->state == STREAM_BROKEN)
        stream->tcp->core->link_failed(stream->link, cause);
}

struct tcp_stream *tcp_stream_create(struct sluice_link *link) {
    struct tcp_endpoint *tcp = link->endpoint->state;
    struct tcp_stream *stream = allocate_own_lines(sizeof *stream);
    if (!stream) report_no_memory("a TCP link");
    *stream = (struct tcp_stream){.tcp = tcp,
                                  .link = link,
                                  .watch = {-1, tcp_stream_ready},
                                  .failure_timer.fire = report_failure};
    list_init(&stream->in.transfers);
    list_init(&stream->out.transfers);
    list_init(&stream->due);
    list_init(&stream->rails);
    stream->trunk = stream;
    tcp->stream_count++;
    if (list_is_empty(&tcp->streams)) start_liveness_timer(tcp);
    list_append(&tcp->streams, &stream->node);
    link->state = stream;
    return stream;
}

void tcp_stream_open(struct tcp_stream *stream, int fd, const struct address *remote,
                     const struct tcp_transcript *transcript, bool is_caller) {
    stream->remote = *remote;
    tcp_dial_cancel(stream);
    timer_stop(&stream->failure_timer); /* the peer may find a route where this end found none */
    stream->state = STREAM_OPEN;
    stream->was_open = true;
    stream->watch.fd = fd;
    tcp_stream_watch(stream, EPOLLIN);
    stream->tcp->open_count++;
    stream->tcp->counters->tcp_links_opened++;
    tcp_stream_note_traffic(stream);
    if (!is_caller) {
        free(stream->rail_plan); /* the calls crossed, and the rails are the peer's to open */
        stream->rail_plan = NULL;
    }
    if (!tcp_records_start(stream, transcript, is_caller)) return;
    if (stream->purpose == PURPOSE_LINK)
        stream->is_enlisted = true;
    else if (is_caller && tcp_send_filler(stream))
        tcp_rail_enlist(stream);
}

/* Gives up the socket and all that waits for it. */
static void stream_stop(struct tcp_stream *stream, enum tcp_stream_state state) {
    struct tcp_endpoint *tcp = stream->tcp;
    tcp_dial_cancel(stream);
    tcp->open_count -= stream->state == STREAM_OPEN;
    tcp->blocked_count -= stream->blocked;
    stream->blocked = false;
    stream->state = state;
    if (tcp->busy == stream) {
        tcp->busy = NULL;
        tcp->busy_is_unwatched = false;
    }
    tcp_watch_close(tcp, &stream->watch);
    list_remove(&stream->due);
    stream->in.transfer = NULL; /* the others may still arrive on rails */
    tcp_transfers_abandon(&stream->out);
    tcp_buffer_drop(tcp, &stream->in.buffer);
    tcp_buffer_drop(tcp, &stream->out.buffer);
    tcp_records_stop(stream);
}

static void stream_destroy(struct tcp_stream *stream) {
    stream_stop(stream, STREAM_CLOSED);
    timer_stop(&stream->failure_timer);
    list_remove(&stream->node);
    list_remove(&stream->rails);
    tcp_transfers_abandon(&stream->in);
    stream->tcp->stream_count--;
    free(stream->rail_plan);
    free(stream->cause);
    free(stream);
}

void tcp_stream_answer(struct tcp_stream *stream, bool is_yes, const char *failure) {
    struct question *question = tcp_stream_question(stream);
    question->to.state = NULL;
    question->done(question, is_yes, failure);
    stream_destroy(stream);
}

void question_cancel(struct question *question) {
    if (question_is_open(question)) tcp_stream_disconnect(&question->to);
}

/* It no longer serves a link. The timer frees it, once it has nothing left to deliver. */
static void stream_detach(struct tcp_stream *stream) {
    struct tcp_endpoint *tcp = stream->tcp;
    stream->link = NULL;
    stream->trunk = stream;
    list_remove(&stream->rails);
    timer_stop(&stream->failure_timer);
    tcp->drain_pause_ns = SHORTEST_DRAIN_PAUSE_NS;
    timer_start(tcp->engine, &tcp->drain_timer, tcp->drain_pause_ns);
}

static void rail_stop(struct tcp_stream *rail) {
    stream_stop(rail, STREAM_CLOSED);
    stream_detach(rail);
}

/* The goodbye on a trunk may overtake chunks on its rails, so the link is closed by the last. */
static void close_if_last(struct tcp_stream *trunk) {
    if (trunk->state != STREAM_CLOSED || !list_is_empty(&trunk->rails)) return;
    if (list_is_empty(&trunk->in.transfers))
        trunk->tcp->core->link_closed(trunk->link);
    else
        tcp_stream_fail(trunk, "it has left, and part of a large message from it has not come; "
                               "check each network between the two hosts");
}

static void rail_retire(struct tcp_stream *rail) {
    struct tcp_stream *trunk = rail->trunk;
    rail_stop(rail);
    close_if_last(trunk);
}

void tcp_stream_close(struct tcp_stream *stream) {
    if (stream->purpose == PURPOSE_RAIL) return rail_retire(stream);
    stream_stop(stream, STREAM_CLOSED);
    list_for_each (node, &stream->rails)
        if (tcp_rail_at(node)->state != STREAM_OPEN) rail_stop(tcp_rail_at(node));
    close_if_last(stream);
}

void tcp_stream_fail(struct tcp_stream *stream, const char *format, ...) {
    if (!stream->link) return stream_destroy(stream);
    /* The end that finds a fault speaks at once, ahead of its peer, which sees only a hang-up. */
    int64_t delay_ns = stream->was_open && !stream->has_hung_up ? 0 : FAILURE_DELAY_NS;
    if (stream->is_enlisted)
        stream = stream->trunk;
    else if (stream->purpose == PURPOSE_RAIL && stream->was_open)
        return rail_retire(stream); /* its caller has given it up */
    free(stream->cause);
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&stream->cause, format, arguments) < 0) stream->cause = NULL;
    va_end(arguments);
    stream_stop(stream, STREAM_BROKEN);
    if (stream->trunk == stream)
        list_for_each (node, &stream->rails) rail_stop(tcp_rail_at(node));
    timer_start(stream->tcp->engine, &stream->failure_timer, delay_ns);
}

/* An open socket stays until the peer's kernel has acknowledged the last byte. If it were closed
 * sooner, any input would reset the connection, and this kernel would drop what it still holds. */
static void stream_leave(struct tcp_stream *stream, bool has_failed) {
    stream_detach(stream);
    stream->placed.payload = NULL;
    /* A lost peer is not waited for. In the middle of a chunk, a goodbye would pass for data. */
    if (has_failed || stream->state != STREAM_OPEN || stream->out.transfer)
        return stream_destroy(stream);
    tcp_transfers_abandon(&stream->in);
    tcp_transfers_abandon(&stream->out);
    tcp_send_goodbye(stream);
}

void tcp_stream_disconnect(struct sluice_link *link) {
    struct tcp_stream *trunk = link->state;
    link->state = NULL;
    while (!list_is_empty(&trunk->rails))
        stream_leave(tcp_rail_at(list_pop(&trunk->rails)), link->has_failed);
    stream_leave(trunk, link->has_failed);
}

static bool is_draining(const struct tcp_stream *stream) {
    if (stream->link) return false;
    int unacknowledged = 0;
    ioctl(stream->watch.fd, SIOCOUTQ, &unacknowledged);
    return stream->out.buffer || unacknowledged;
}

/* No epoll event says that the last byte has been acknowledged, so a timer looks. */
static void free_drained_streams(struct timer *timer) {
    struct tcp_endpoint *tcp = container_of(timer, struct tcp_endpoint, drain_timer);
    bool any_left = false;
    list_for_each (node, &tcp->streams) {
        struct tcp_stream *stream = stream_at(node);
        if (is_draining(stream))
            any_left = true;
        else if (!stream->link)
            stream_destroy(stream);
    }
    tcp->drain_pause_ns = min64(2 * tcp->drain_pause_ns, LONGEST_DRAIN_PAUSE_NS);
    if (any_left) timer_start(tcp->engine, timer, tcp->drain_pause_ns);
}

bool tcp_streams_are_drained(struct sluice_endpoint *endpoint) {
    const struct tcp_endpoint *tcp = endpoint->state;
    list_for_each (node, &tcp->streams)
        if (is_draining(stream_at(node))) return false;
    return true;
}

void tcp_streams_init(struct tcp_endpoint *tcp) {
    list_init(&tcp->streams);
    list_init(&tcp->due);
    tcp->liveness_timer.fire = check_liveness;
    tcp->drain_timer.fire = free_drained_streams;
}

void tcp_streams_free(struct tcp_endpoint *tcp) {
    list_for_each (node, &tcp->streams) stream_destroy(stream_at(node));
    timer_stop(&tcp->liveness_timer);
    timer_stop(&tcp->drain_timer);
}
