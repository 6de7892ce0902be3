/* Which sockets a poll looks at.
 *
 * While one peer has all the traffic, a poll is one read of its socket. With several it is one look
 * at the watches, and once all have been quiet for a while it is no system call at all, so that TCP
 * does not slow down the shared memory beside it. A socket that stays the only busy one is not even
 * watched, which spares the kernel a wake-up call for each packet. */
#include "progress/progress_thread.h"
#include "transport/tcp/tcp.h"

#include <sys/epoll.h>

enum {
    STREAK = 8,            /* reads and writes in a row that make a stream the only busy one */
    LONG_STREAK = 64,      /* so many repay the two system calls to take its watch away */
    POLLS_PER_LOOK = 16,   /* at the other streams, while one is the only busy one */
    POLLS_TO_QUIET = 1024, /* after so many with no traffic, a poll makes no system call */
};

static void end_streak(struct tcp_endpoint *tcp) {
    if (tcp->busy_is_unwatched) tcp_stream_watch(tcp->busy, EPOLLIN);
    tcp->busy_is_unwatched = false;
    tcp->streak = 0;
}

void tcp_stream_note_traffic(struct tcp_stream *stream) {
    struct tcp_endpoint *tcp = stream->tcp;
    if (stream != tcp->busy)
        end_streak(tcp);
    else if (tcp->streak < LONG_STREAK)
        tcp->streak++;
    tcp->busy = stream;
    tcp->quiet_at = tcp->polls + POLLS_TO_QUIET;
}

void tcp_stream_set_blocked(struct tcp_stream *stream, bool blocked) {
    struct tcp_endpoint *tcp = stream->tcp;
    if (stream->blocked == blocked) return;
    if (tcp->busy_is_unwatched) end_streak(tcp);
    stream->blocked = blocked;
    if (blocked) progress_expect(); /* the end of a send that is complete may still be here */
    tcp->blocked_count += blocked ? 1 : -1;
    tcp_stream_watch(stream, blocked ? EPOLLIN | EPOLLOUT : EPOLLIN);
}

/* The frames that the core sends in answer leave together, after the input has been read. */
static bool receive_and_answer(struct tcp_stream *stream) {
    struct tcp_endpoint *tcp = stream->tcp;
    tcp->gathering = true;
    bool news = tcp_receive_available(stream);
    tcp->gathering = false;
    return tcp_send_due(tcp) || news;
}

void tcp_stream_ready(struct watch *watch, uint32_t events) {
    struct tcp_stream *stream = container_of(watch, struct tcp_stream, watch);
    if (events & EPOLLOUT) {
        tcp_stream_set_blocked(stream, false);
        tcp_send_soon(stream);
    }
    if (events & ~EPOLLOUT)
        receive_and_answer(stream);
    else
        tcp_send_due(stream->tcp);
}

static bool read_streams(struct tcp_endpoint *tcp) {
    if (tcp->blocked_count) return watches_poll(tcp->engine);
    if (tcp->streak == LONG_STREAK && !tcp->busy_is_unwatched && !tcp->is_armed) {
        watch_remove(tcp->engine, &tcp->busy->watch);
        tcp->busy_is_unwatched = true;
    }
    bool is_alone = tcp->open_count == 1 || (tcp->streak >= STREAK && tcp->polls % POLLS_PER_LOOK);
    bool news = (is_alone || tcp->busy_is_unwatched) && receive_and_answer(tcp->busy);
    return (!is_alone && watches_poll(tcp->engine)) || news;
}

bool tcp_poll(struct sluice_endpoint *endpoint) {
    struct tcp_endpoint *tcp = endpoint->state;
    bool sent = tcp_send_due(tcp);
    if (++tcp->polls <= tcp->quiet_at && tcp->busy) return read_streams(tcp) || sent;
    if (unlikely(tcp->busy_is_unwatched)) end_streak(tcp);
    return sent;
}

bool tcp_arm(struct sluice_endpoint *endpoint) {
    struct tcp_endpoint *tcp = endpoint->state;
    tcp->is_armed = true;
    if (tcp->busy_is_unwatched) end_streak(tcp);
    return list_is_empty(&tcp->due);
}

void tcp_disarm(struct sluice_endpoint *endpoint) {
    struct tcp_endpoint *tcp = endpoint->state;
    tcp->is_armed = false;
}
