/* Accepting connections. Anyone may connect, so a caller is a stranger until its hello is found
 * signed. Strangers are few and short-lived: the oldest makes way for a new one. Each is told to
 * call again, since it may be a rank that has been computing since it connected. */
#include "base/error.h"
#include "config/parameters.h"
#include "transport/tcp/handshake.h"
#include "transport/transport.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { STRANGER_LIMIT = 64, ACCEPTS_PER_CALL = 32 };

/* An accepted connection whose handshake is under way. */
struct tcp_caller {
    struct tcp_endpoint *tcp;
    struct list node; /* in tcp->strangers or tcp->known */
    struct watch watch;
    struct address address;
    bool is_stranger;
    struct timer hello_timer;
    struct tcp_transcript transcript;
    uint8_t proof[AUTH_PROOF_SIZE];
    size_t message_size; /* of the hello or the proof, so far */
};

static struct tcp_caller *caller_at(struct list *node) {
    return container_of(node, struct tcp_caller, node);
}

static void caller_unlist(struct tcp_caller *caller) {
    caller->tcp->stranger_count -= caller->is_stranger;
    caller->is_stranger = false;
    timer_stop(&caller->hello_timer);
    list_remove(&caller->node);
}

static void caller_destroy(struct tcp_caller *caller) {
    caller->tcp->counters->tcp_strangers += caller->is_stranger;
    caller_unlist(caller);
    tcp_watch_close(caller->tcp, &caller->watch);
    free(caller);
}

static void send_status(int fd, enum tcp_reply_status status) {
    handshake_write(fd, &(struct tcp_reply){.status = status}, sizeof(struct tcp_reply));
}

static void caller_dismiss(struct tcp_caller *caller, enum tcp_reply_status status) {
    send_status(caller->watch.fd, status);
    caller_destroy(caller);
}

static struct sluice_peer name_of(const struct tcp_caller *caller) {
    const struct tcp_hello *hello = &caller->transcript.hello;
    return (struct sluice_peer){hello->from_job, hello->from_rank};
}

static bool is_replay(const struct tcp_endpoint *tcp, const struct tcp_hello *hello) {
    list_for_each (node, &tcp->known)
        if (memcmp(&caller_at(node)->transcript.hello, hello, sizeof *hello) == 0) return true;
    return false;
}

static void take_hello(struct tcp_caller *caller) {
    struct tcp_endpoint *tcp = caller->tcp;
    struct tcp_transcript *transcript = &caller->transcript;
    const struct tcp_hello *hello = &transcript->hello;
    if (memcmp(hello->magic, HELLO_MAGIC, sizeof hello->magic) != 0) return caller_destroy(caller);
    if (hello->to_job != tcp->core->self.job || hello->to_rank != tcp->core->self.rank ||
        hello->channel != tcp->endpoint->channel)
        return caller_dismiss(caller, REPLY_REJECTED);
    const uint8_t *secret = tcp->core->secret(name_of(caller));
    if (!secret) return caller_dismiss(caller, REPLY_RETRY);
    if (!auth_check(hello->signature, secret, ROLE_HELLO, hello,
                    offsetof(struct tcp_hello, signature)))
        return caller_dismiss(caller, REPLY_REJECTED);
    if (is_replay(tcp, hello)) return caller_dismiss(caller, REPLY_RETRY);

    caller_unlist(caller);
    list_append(&tcp->known, &caller->node);
    socket_keep_alive(caller->watch.fd, min64(parameters.btl_tcp_timeout, hello->timeout_s));
    struct tcp_reply reply = {.status = REPLY_ACCEPTED};
    if (auth_random(reply.challenge, AUTH_CHALLENGE_SIZE)) return caller_destroy(caller);
    memcpy(transcript->challenge, reply.challenge, AUTH_CHALLENGE_SIZE);
    transcript->terms = reply.terms = tcp_terms_for(tcp, &caller->address);
    auth_prove(reply.proof, secret, ROLE_LISTENER, transcript, sizeof *transcript);
    if (!handshake_write(caller->watch.fd, &reply, sizeof reply)) caller_destroy(caller);
}

static bool wants_socket(const struct tcp_stream *stream, struct sluice_peer peer) {
    struct sluice_peer self = stream->tcp->core->self;
    bool is_lower = self.job != peer.job ? self.job < peer.job : self.rank < peer.rank;
    if (stream->state == STREAM_BROKEN) return !stream->was_open;
    return stream->state == STREAM_CONNECTING &&
           !(is_lower && tcp_dial_has_sent_proof(stream->dial));
}

static void answer_question(struct tcp_caller *caller, const uint8_t *secret) {
    const struct tcp_transcript *transcript = &caller->transcript;
    bool is_yes =
        transports_answer(transcript->hello.channel, name_of(caller), transcript->hello.subject);
    struct tcp_reply reply = {.status = REPLY_ACCEPTED};
    auth_prove(reply.proof, secret, is_yes ? ROLE_YES : ROLE_NO, transcript, sizeof *transcript);
    handshake_write(caller->watch.fd, &reply, sizeof reply); /* or else the caller asks again */
    caller_destroy(caller);
}

/* The socket serves both directions, so the peer's address is not needed. */
static struct tcp_stream *stream_for(const struct tcp_caller *caller) {
    struct tcp_endpoint *tcp = caller->tcp;
    if (caller->transcript.hello.purpose == PURPOSE_RAIL)
        return tcp_rail_accept(tcp, name_of(caller));
    struct sluice_link *link = tcp->core->link_accept(tcp->endpoint, name_of(caller), NULL, 0);
    return link ? link->state : NULL;
}

static void take_proof(struct tcp_caller *caller) {
    struct tcp_endpoint *tcp = caller->tcp;
    struct sluice_peer peer = name_of(caller);
    const uint8_t *secret = tcp->core->secret(peer);
    if (!secret || !auth_check(caller->proof, secret, ROLE_CALLER, &caller->transcript,
                               sizeof caller->transcript))
        return caller_dismiss(caller, REPLY_REJECTED);
    if (caller->transcript.hello.purpose == PURPOSE_QUESTION)
        return answer_question(caller, secret);

    struct tcp_stream *stream = stream_for(caller);
    if (!stream) return caller_dismiss(caller, REPLY_NO_LINK);
    if (!wants_socket(stream, peer)) return caller_dismiss(caller, REPLY_RETRY);

    /* If this write fails, the stream's first read will say why. */
    int fd = caller->watch.fd;
    send_status(fd, REPLY_ACCEPTED);
    watch_remove(tcp->engine, &caller->watch);
    caller->watch.fd = -1;
    tcp_stream_open(stream, fd, &caller->address, &caller->transcript, false);
    caller_destroy(caller);
}

static void caller_ready(struct watch *watch, uint32_t events) {
    (void)events;
    struct tcp_caller *caller = container_of(watch, struct tcp_caller, watch);
    void *message = caller->is_stranger ? (void *)&caller->transcript.hello : caller->proof;
    size_t size = caller->is_stranger ? sizeof(struct tcp_hello) : sizeof caller->proof;
    enum handshake_input input = handshake_read(watch->fd, message, size, &caller->message_size);
    if (input == INPUT_FAILED)
        caller_destroy(caller);
    else if (input == INPUT_PARTIAL)
        return;
    else if (caller->is_stranger)
        take_hello(caller);
    else
        take_proof(caller);
}

static void hello_is_late(struct timer *timer) {
    caller_dismiss(container_of(timer, struct tcp_caller, hello_timer), REPLY_RETRY);
}

static void dismiss_oldest_stranger(struct tcp_endpoint *tcp) {
    caller_dismiss(caller_at(list_pop(&tcp->strangers)), REPLY_RETRY);
}

/* If this fails, the caller sees a hang-up, and fails its link after a few of them. */
static void caller_create(struct tcp_endpoint *tcp, int fd, const struct address *address) {
    if (tcp->stranger_count == STRANGER_LIMIT) dismiss_oldest_stranger(tcp);
    struct tcp_caller *caller = malloc(sizeof *caller);
    if (!caller) {
        close(fd);
        return;
    }
    *caller = (struct tcp_caller){.tcp = tcp,
                                  .watch = {fd, caller_ready},
                                  .address = *address,
                                  .is_stranger = true,
                                  .hello_timer.fire = hello_is_late};
    tcp->stranger_count++;
    list_append(&tcp->strangers, &caller->node);
    timer_start(tcp->engine, &caller->hello_timer, parameters.btl_tcp_timeout * TCP_SECOND_NS);
    if (watch_set(tcp->engine, &caller->watch, EPOLLIN))
        caller_destroy(caller);
    else
        caller_ready(&caller->watch, EPOLLIN);
}

/* Left in the backlog, the caller would wait for ever. Told, it fails its link with the reason. */
static void refuse_for_lack_of_descriptors(struct tcp_endpoint *tcp, int listener) {
    if (tcp->spare_fd >= 0) close(tcp->spare_fd);
    int fd = socket_accept(listener, NULL);
    if (fd >= 0) {
        send_status(fd, REPLY_NO_DESCRIPTOR);
        close(fd);
    } else if (errno == EMFILE || errno == ENFILE) {
        tcp->core->warn("tcp descriptors",
                        "cannot accept a TCP connection: too many open files; raise ulimit -n");
    }
    tcp->spare_fd = eventfd(0, EFD_CLOEXEC);
}

static void listener_ready(struct watch *watch, uint32_t events) {
    (void)events;
    struct tcp_endpoint *tcp = container_of(watch, struct tcp_listener, watch)->tcp;
    for (int i = 0; i < ACCEPTS_PER_CALL; i++) {
        struct address address;
        int fd = socket_accept(watch->fd, &address);
        /* The kernel wants a free descriptor even if nobody is waiting, and only the first round
         * knows that somebody is. */
        if (fd >= 0)
            caller_create(tcp, fd, &address);
        else if ((errno != EMFILE && errno != ENFILE) || i > 0)
            return;
        else if (tcp->stranger_count)
            dismiss_oldest_stranger(tcp);
        else
            return refuse_for_lack_of_descriptors(tcp, watch->fd);
    }
}

/* A rank can do without a further channel, but not without channel 0. So the other channels leave
 * the start of a fixed range to the host's ranks, which may not all have opened their first yet. */
static int listen_in_range(const struct tcp_endpoint *tcp, const struct address *only,
                           struct port_range ports, int *fd, uint16_t *port) {
    if (!ports.first || tcp->endpoint->channel == 0) return socket_listen(only, ports, fd, port);
    int kept = tcp->core->local_size;
    struct port_range rest = {ports.first + kept, ports.count - kept};
    if (socket_listen(only, rest, fd, port) == MPI_SUCCESS) return MPI_SUCCESS;
    return error_raise(MPI_ERR_OTHER,
                       "channel %d cannot listen on any of the %d TCP ports from %d; a host needs "
                       "one for each channel of each of its ranks, so raise btl_tcp_port_range_v4 "
                       "or lower mpi_channels",
                       tcp->endpoint->channel, ports.count, ports.first);
}

void tcp_listen_init(struct tcp_endpoint *tcp) {
    list_init(&tcp->strangers);
    list_init(&tcp->known);
    tcp->spare_fd = eventfd(0, EFD_CLOEXEC);
}

int tcp_listen_start(struct tcp_endpoint *tcp, const struct address *only,
                     struct tcp_address *address) {
    struct port_range ports =
        socket_port_range(parameters.btl_tcp_port_min_v4, parameters.btl_tcp_port_range_v4);
    struct tcp_listener *listener = &tcp->listeners[tcp->listener_count];
    *listener = (struct tcp_listener){.tcp = tcp, .watch.ready = listener_ready};
    TRY(listen_in_range(tcp, only, ports, &listener->watch.fd, &address->port));
    int error = watch_set(tcp->engine, &listener->watch, EPOLLIN);
    if (error) {
        close(listener->watch.fd);
        return error;
    }
    listener->probe_fd = socket_hold_closed_port(only, ports, &address->probe_port);
    tcp->listener_count++;
    return MPI_SUCCESS;
}

void tcp_listen_stop(struct tcp_endpoint *tcp) {
    for (size_t i = 0; i < tcp->listener_count; i++) {
        tcp_watch_close(tcp, &tcp->listeners[i].watch);
        if (tcp->listeners[i].probe_fd >= 0) close(tcp->listeners[i].probe_fd);
    }
    if (tcp->spare_fd >= 0) close(tcp->spare_fd);
    list_for_each (node, &tcp->strangers) caller_destroy(caller_at(node));
    list_for_each (node, &tcp->known) caller_destroy(caller_at(node));
}
