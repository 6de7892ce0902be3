/* Calling a peer. Its addresses are tried from the likeliest down, each soon after the one before,
 * and the first at which the peer proves itself wins. So a dead route, or an address that leads
 * to another host, costs a moment and not a time-out. A peer that has taken the connection may be
 * slow for as long as it likes.
 *
 * A listener whose backlog is full, because its rank computes while thousands call, is as silent as
 * a dead route. So a silent address is probed at a second port of the peer's, where the kernel
 * refuses every connection. For as long as the refusals come, the caller keeps trying. */
#include "base/error.h"
#include "base/report.h"
#include "config/parameters.h"
#include "transport/tcp/handshake.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

enum {
    STAGGER_NS = 50 * TCP_MILLISECOND_NS,
    /* After an address that takes the connection: most likely the peer is only busy. */
    SLOW_STAGGER_NS = 1000 * TCP_MILLISECOND_NS,
    REDIAL_NS = 100 * TCP_MILLISECOND_NS,
    REDIAL_WAIT_MS = 50,
    HANG_UP_LIMIT = 4,
};

enum attempt_state {
    ATTEMPT_WAITING,
    ATTEMPT_CONNECTING,
    ATTEMPT_GREETING,
    ATTEMPT_PROVING,
    ATTEMPT_FAILED
};

/* One of the peer's addresses. */
struct tcp_attempt {
    struct tcp_endpoint *tcp;
    struct tcp_dial *dial;
    struct address address;
    struct watch watch;
    enum attempt_state state;
    int hang_ups;
    bool is_redial;
    int probe_fd; /* a connection to the peer's probe port, or -1 */
    struct socket_liveness liveness;
    struct tcp_transcript transcript;
    struct tcp_reply reply;
    size_t reply_size;
    char failure[96];
};

struct tcp_dial {
    struct tcp_stream *stream;
    uint16_t port, probe_port;
    int timeout_s; /* the shorter of the two ends', since each must hear the other often enough */
    struct timer timer; /* starts the first attempt that is waiting */
    int count;
    struct tcp_attempt attempts[];
};

static int find_attempt(const struct tcp_dial *dial, enum attempt_state state) {
    for (int i = 0; i < dial->count; i++)
        if (dial->attempts[i].state == state) return i;
    return -1;
}

bool tcp_dial_has_sent_proof(const struct tcp_dial *dial) {
    return dial && find_attempt(dial, ATTEMPT_PROVING) >= 0;
}

static void probe_stop(struct tcp_attempt *attempt) {
    if (attempt->probe_fd >= 0) close(attempt->probe_fd);
    attempt->probe_fd = -1;
}

/* True if the probe that an earlier call started has been answered. */
static bool probe_host(struct tcp_attempt *attempt) {
    struct pollfd probe = {attempt->probe_fd, POLLOUT, 0};
    if (probe.fd >= 0 && poll(&probe, 1, 0) > 0) {
        int error = socket_error(probe.fd);
        probe_stop(attempt);
        if (!error || error == ECONNREFUSED) return true;
    }
    if (attempt->probe_fd < 0 && attempt->dial->probe_port)
        attempt->probe_fd = socket_connect(&attempt->address, attempt->dial->probe_port);
    return false;
}

static void attempt_stop(struct tcp_attempt *attempt, enum attempt_state state) {
    tcp_watch_close(attempt->tcp, &attempt->watch);
    probe_stop(attempt);
    attempt->state = state;
}

/* Leaves the rest to the timer, so that a dial is never freed under its caller. */
static void attempt_fail(struct tcp_attempt *attempt, const char *failure) {
    snprintf(attempt->failure, sizeof attempt->failure, "%s", failure);
    attempt_stop(attempt, ATTEMPT_FAILED);
    timer_start(attempt->tcp->engine, &attempt->dial->timer, 0);
}

static bool attempt_watch(struct tcp_attempt *attempt, uint32_t epoll_events) {
    int error = watch_set(attempt->tcp->engine, &attempt->watch, epoll_events);
    if (error) attempt_fail(attempt, error_sentence(error));
    return !error;
}

static void attempt_postpone(struct tcp_attempt *attempt) {
    attempt_stop(attempt, ATTEMPT_WAITING);
    attempt->is_redial = true;
    timer_start(attempt->tcp->engine, &attempt->dial->timer, REDIAL_NS);
}

/* A crowded listener's kernel resets connections, so a few hang-ups mean nothing. The kernel's own
 * time-out may be shorter than btl_tcp_timeout, which tcp_dial_check_liveness() enforces. */
static void attempt_interrupt(struct tcp_attempt *attempt, int error) {
    bool has_hung_up = !error || error == ECONNRESET || error == EPIPE;
    attempt->hang_ups += has_hung_up;
    if (!has_hung_up && error != ETIMEDOUT)
        attempt_fail(attempt, strerror(error));
    else if (attempt->hang_ups < HANG_UP_LIMIT)
        attempt_postpone(attempt);
    else
        attempt_fail(attempt, "another program hangs up");
}

static const uint8_t *secret_for(const struct tcp_attempt *attempt) {
    return attempt->tcp->core->secret(attempt->dial->stream->link->peer);
}

static void send_hello(struct tcp_attempt *attempt) {
    struct sluice_peer self = attempt->tcp->core->self, peer = attempt->dial->stream->link->peer;
    const struct question *question = tcp_stream_question(attempt->dial->stream);
    struct tcp_hello *hello = &attempt->transcript.hello;
    *hello = (struct tcp_hello){.magic = HELLO_MAGIC,
                                .from_job = self.job,
                                .to_job = peer.job,
                                .from_rank = self.rank,
                                .to_rank = peer.rank,
                                .channel = attempt->tcp->endpoint->channel,
                                .timeout_s = parameters.btl_tcp_timeout,
                                .subject = question ? question->subject : 0,
                                .purpose = attempt->dial->stream->purpose,
                                .terms = tcp_terms_for(attempt->tcp, &attempt->address)};
    int error = auth_random(hello->challenge, AUTH_CHALLENGE_SIZE);
    if (error) return attempt_fail(attempt, error_sentence(error));
    auth_prove(hello->signature, secret_for(attempt), ROLE_HELLO, hello,
               offsetof(struct tcp_hello, signature));

    error = socket_error(attempt->watch.fd);
    if (error || !handshake_write(attempt->watch.fd, hello, sizeof *hello))
        return attempt_interrupt(attempt, error ? error : errno);
    attempt->state = ATTEMPT_GREETING;
    attempt->liveness = (struct socket_liveness){0};
    socket_keep_alive(attempt->watch.fd, attempt->dial->timeout_s);
    if (attempt_watch(attempt, EPOLLIN))
        timer_start(attempt->tcp->engine, &attempt->dial->timer, SLOW_STAGGER_NS);
}

static bool reply_proves(const struct tcp_attempt *attempt, const char *role) {
    return auth_check(attempt->reply.proof, secret_for(attempt), role, &attempt->transcript,
                      sizeof attempt->transcript);
}

static void send_proof(struct tcp_attempt *attempt) {
    struct tcp_transcript *transcript = &attempt->transcript;
    memcpy(transcript->challenge, attempt->reply.challenge, AUTH_CHALLENGE_SIZE);
    transcript->terms = attempt->reply.terms;
    if (!reply_proves(attempt, ROLE_LISTENER))
        return attempt_fail(attempt, "what answers does not know the job's secret");

    struct tcp_dial *dial = attempt->dial;
    for (struct tcp_attempt *other = dial->attempts; other < dial->attempts + dial->count; other++)
        if (other != attempt) attempt_stop(other, ATTEMPT_FAILED);
    uint8_t proof[AUTH_PROOF_SIZE];
    auth_prove(proof, secret_for(attempt), ROLE_CALLER, transcript, sizeof *transcript);
    attempt->state = ATTEMPT_PROVING;
    if (!handshake_write(attempt->watch.fd, proof, sizeof proof)) attempt_interrupt(attempt, errno);
}

static void take_answer(struct tcp_attempt *attempt) {
    bool is_yes = reply_proves(attempt, ROLE_YES);
    if (is_yes || reply_proves(attempt, ROLE_NO))
        tcp_stream_answer(attempt->dial->stream, is_yes, NULL);
    else
        attempt_fail(attempt, "the answer was altered on its way");
}

static void attempt_succeed(struct tcp_attempt *attempt) {
    if (attempt != attempt->dial->attempts && !address_is_loopback(&attempt->address))
        attempt->tcp->last_route = attempt->address;
    if (attempt->dial->stream->purpose == PURPOSE_QUESTION) return take_answer(attempt);
    int fd = attempt->watch.fd;
    watch_remove(attempt->tcp->engine, &attempt->watch);
    attempt->watch.fd = -1;
    struct tcp_transcript transcript = attempt->transcript; /* the attempt is about to be freed */
    tcp_stream_open(attempt->dial->stream, fd, &attempt->address, &transcript, true);
}

static void take_reply(struct tcp_attempt *attempt) {
    switch (attempt->reply.status) {
    case REPLY_ACCEPTED:
        return attempt->state == ATTEMPT_GREETING ? send_proof(attempt) : attempt_succeed(attempt);
    case REPLY_RETRY:
        return attempt_postpone(attempt);
    case REPLY_REJECTED:
        return attempt_fail(attempt, "another rank or job answers");
    case REPLY_NO_LINK:
        return attempt_fail(attempt,
                            "the peer has chosen another transport, or has given up on this link");
    case REPLY_NO_DESCRIPTOR:
        return attempt_fail(attempt, "the peer has too many open files; raise ulimit -n");
    default:
        return attempt_fail(attempt, "another program answers");
    }
}

static void attempt_ready(struct watch *watch, uint32_t events) {
    (void)events;
    struct tcp_attempt *attempt = container_of(watch, struct tcp_attempt, watch);
    if (attempt->state == ATTEMPT_CONNECTING) return send_hello(attempt);
    enum handshake_input input =
        handshake_read(watch->fd, &attempt->reply, sizeof attempt->reply, &attempt->reply_size);
    if (input == INPUT_FAILED)
        attempt_interrupt(attempt, errno);
    else if (input == INPUT_COMPLETE)
        take_reply(attempt);
}

static void attempt_start(struct tcp_attempt *attempt) {
    attempt->watch.fd = socket_connect(&attempt->address, attempt->dial->port);
    if (attempt->watch.fd < 0)
        return attempt_fail(attempt, errno == EMFILE ? "too many open files; raise ulimit -n"
                                                     : strerror(errno));
    attempt->state = ATTEMPT_CONNECTING;
    attempt->reply_size = 0;
    if (!attempt_watch(attempt, EPOLLOUT)) return;
    /* A program that polls seldom would be dismissed for its late hello every time, so from the
     * second try on this waits a moment for the connection. */
    struct pollfd connected = {attempt->watch.fd, POLLOUT, 0};
    if (poll(&connected, 1, attempt->is_redial ? REDIAL_WAIT_MS : 0) > 0) send_hello(attempt);
}

static void give_up(struct tcp_dial *dial) {
    char tried[1024] = "", text[ADDRESS_TEXT_SIZE];
    for (struct tcp_attempt *each = dial->attempts; each < dial->attempts + dial->count; each++) {
        size_t used = strlen(tried);
        if (*each->failure)
            snprintf(tried + used, sizeof tried - used, "%s%s (%s)", used ? ", " : "",
                     address_format(&each->address, text), each->failure);
    }
    tcp_stream_fail(
        dial->stream,
        "there is no TCP route to its port %d: %s. If the process is alive, name a network "
        "that the hosts share in btl_tcp_if_include, or ports that the firewall allows in "
        "btl_tcp_port_min_v4 and btl_tcp_port_range_v4",
        dial->port, tried);
}

static void dial_advance(struct timer *timer) {
    struct tcp_dial *dial = container_of(timer, struct tcp_dial, timer);
    int next = find_attempt(dial, ATTEMPT_WAITING);
    if (next >= 0) {
        timer_start(dial->stream->tcp->engine, timer, STAGGER_NS);
        return attempt_start(&dial->attempts[next]);
    }
    for (int i = 0; i < dial->count; i++)
        if (dial->attempts[i].state != ATTEMPT_FAILED) return;
    give_up(dial);
}

static void attempt_check_liveness(struct tcp_attempt *attempt) {
    struct socket_liveness *liveness = &attempt->liveness;
    bool is_cut = attempt->state == ATTEMPT_CONNECTING
                      ? ++liveness->silent_checks > SOCKET_CHECKS_PER_TIMEOUT
                      : socket_is_cut(attempt->watch.fd, liveness);
    if (liveness->silent_checks && probe_host(attempt)) {
        liveness->silent_checks = 0;
        attempt->hang_ups = 0;
        /* The kernel's own tries grow rarer, until they are a minute apart. */
        if (attempt->state == ATTEMPT_CONNECTING) attempt_postpone(attempt);
    } else if (is_cut) {
        attempt_fail(attempt, "no answer within btl_tcp_timeout");
    }
}

void tcp_dial_check_liveness(struct tcp_dial *dial) {
    for (int i = 0; i < dial->count; i++)
        if (dial->attempts[i].watch.fd >= 0) attempt_check_liveness(&dial->attempts[i]);
}

void tcp_dial_start(struct tcp_stream *stream, const struct tcp_address *address) {
    struct tcp_endpoint *tcp = stream->tcp;
    struct address_list routes = address->list;
    bool ids_known = address->loopback_id && tcp->host.loopback_id;
    bool is_here = ids_known && address->loopback_id == tcp->host.loopback_id;
    if (!is_here) {
        address_list_sort(&routes, &tcp->host.interfaces);
        struct address_list best = tcp_cards_routes(tcp, &address->list);
        for (int i = best.count - 1; i >= 0; i--) {
            struct address only = best.items[i];
            only.prefix_bits = 128;
            address_list_prefer(&routes, &only);
        }
        address_list_prefer(&routes, &tcp->last_route);
        if (stream->purpose == PURPOSE_LINK) tcp_rails_plan(stream, address, &best);
    }

    struct tcp_dial *dial =
        allocate_or_abort(sizeof *dial + routes.count * sizeof *dial->attempts, "a TCP link");
    dial->stream = stream;
    dial->port = address->port;
    dial->probe_port = address->probe_port;
    dial->timeout_s = min64(parameters.btl_tcp_timeout, address->timeout_s);
    dial->timer.fire = dial_advance;
    dial->count = routes.count;
    stream->dial = dial;
    for (int i = 0; i < routes.count; i++) {
        struct tcp_attempt *attempt = &dial->attempts[i];
        attempt->tcp = tcp;
        attempt->dial = dial;
        attempt->address = routes.items[i];
        attempt->probe_fd = -1;
        attempt->watch = (struct watch){.fd = -1, .ready = attempt_ready};
        if (ids_known && !is_here &&
            (address_is_loopback(&attempt->address) ||
             address_list_has(&tcp->host.interfaces, &attempt->address)))
            attempt_fail(attempt, "leads back to this host");
    }
    dial_advance(&dial->timer);
}

void tcp_dial_cancel(struct tcp_stream *stream) {
    struct tcp_dial *dial = stream->dial;
    if (!dial) return;
    for (int i = 0; i < dial->count; i++) attempt_stop(&dial->attempts[i], ATTEMPT_FAILED);
    timer_stop(&dial->timer);
    free(dial);
    stream->dial = NULL;
}
