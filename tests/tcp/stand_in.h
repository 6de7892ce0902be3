/* A stand-in for the core above the TCP transport, which is rank 1 of job 7, and the means to play
 * its peers on loopback. */
#pragma once

#include "config/parameters.h"
#include "expect.h"
#include "observe/counters.h"
#include "progress/event_loop.h"
#include "progress/wait.h"
#include "transport/tcp/handshake.h"

#include <sched.h>
#include <string.h>
#include <unistd.h>

enum { JOB = 7, SELF = 1, PEERS = 15 };
enum fate { FATE_NONE, FATE_CLOSED, FATE_FAILED };

static const uint8_t secret[AUTH_KEY_SIZE] = "the secret of this job", wrong_secret[AUTH_KEY_SIZE];
static struct sluice_endpoint endpoint;
static struct tcp_address own, peer_address; /* the latter is this program's listener */
static int listener;
static struct peer {
    struct sluice_link link;
    enum fate fate;
    char cause[512];
} peers[PEERS];

static inline struct peer *peer_of(struct sluice_link *link) {
    return container_of(link, struct peer, link);
}

static inline struct sluice_link *connect_to(int rank, const struct tcp_address *address) {
    struct sluice_link *link = &peers[rank].link;
    link->peer = (struct sluice_peer){JOB, rank};
    link->endpoint = &endpoint;
    if (!link->state) tcp_transport.connect(link, address, address ? endpoint.address_size : 0);
    return link;
}

static inline struct sluice_link *link_accept(struct sluice_endpoint *at, struct sluice_peer peer,
                                              const void *address, size_t size) {
    EXPECT(at == &endpoint && !address && !size);
    return peers[peer.rank].fate == FATE_FAILED ? NULL : connect_to(peer.rank, NULL);
}

/* Answers each frame, as the real core may. */
static inline bool deliver(struct sluice_link *link, const struct sluice_frame *frame,
                           const void *payload) {
    EXPECT(frame->kind && frame->length <= endpoint.frame_limit);
    EXPECT_EQUAL((uintptr_t)payload % FRAME_ALIGNMENT, 0);
    tcp_transport.send(link, frame, payload);
    return true;
}

/* Has a place for frames of odd kinds. It ends where the array does, for ASan to see an overrun. */
static inline void *place(struct sluice_link *link, struct sluice_frame *frame) {
    static _Alignas(FRAME_ALIGNMENT) char room[128 << 10];
    (void)link;
    EXPECT(frame->kind && frame->length <= endpoint.frame_limit);
    return frame->kind % 2 ? room + sizeof room - round_up(frame->length, FRAME_ALIGNMENT) : NULL;
}

static inline void link_closed(struct sluice_link *link) {
    peer_of(link)->fate = FATE_CLOSED;
}

static inline void link_failed(struct sluice_link *link, const char *cause) {
    peer_of(link)->fate = FATE_FAILED;
    snprintf(peer_of(link)->cause, sizeof peer_of(link)->cause, "%s", cause);
}

static inline void bulk_done(struct sluice_bulk *bulk, bool moved) {
    EXPECT(moved);
    tcp_transport.bulk_release(&endpoint, bulk);
}

static inline const uint8_t *secret_of(struct sluice_peer peer) {
    return peer.job == JOB && peer.rank >= 0 && peer.rank < PEERS ? secret : NULL;
}

static inline bool handle_news(void) {
    bool news = tcp_transport.poll(&endpoint);
    return watches_poll(process_engine) || news;
}

static inline void turn(void) {
    if (handle_news()) return;
    events_tend(process_engine, clock_ns());
    usleep(200);
}

#define TURN_UNTIL(condition)                                                                      \
    while (!(condition)) turn()

/* False if the connection ends first. */
static inline bool get(int fd, void *message, size_t size) {
    size_t have = 0;
    enum handshake_input input;
    TURN_UNTIL((input = handshake_read(fd, message, size, &have)) != INPUT_PARTIAL);
    EXPECT(input == INPUT_FAILED || !memmem(message, size, secret, 8));
    return input == INPUT_COMPLETE;
}

static inline void put(int fd, const void *message, size_t size) {
    for (size_t sent = 0; sent < size; sched_yield()) {
        ssize_t more = socket_send(fd, (const char *)message + sent, size - sent);
        EXPECT(more >= 0);
        sent += more;
    }
}

static inline void expect_hang_up(int fd) {
    char byte;
    EXPECT(!get(fd, &byte, 1));
    close(fd);
}

static inline int call(void) {
    int fd = socket_connect(&own.list.items[0], own.port);
    EXPECT(fd >= 0);
    return fd;
}

static inline struct tcp_hello hello_on(int channel, int rank, const uint8_t *key) {
    static uint8_t serial;
    struct tcp_hello hello = {
        HELLO_MAGIC, JOB, JOB, rank, SELF, channel, 2, {++serial}, .purpose = PURPOSE_LINK};
    auth_prove(hello.signature, key, ROLE_HELLO, &hello, offsetof(struct tcp_hello, signature));
    return hello;
}

static inline struct tcp_hello hello_from(int rank, const uint8_t *key) {
    return hello_on(0, rank, key);
}

static inline enum tcp_reply_status greet(int fd, struct tcp_transcript *transcript) {
    struct tcp_reply answer;
    put(fd, &transcript->hello, sizeof transcript->hello);
    EXPECT(get(fd, &answer, sizeof answer));
    memcpy(transcript->challenge, answer.challenge, sizeof answer.challenge);
    transcript->terms = answer.terms;
    EXPECT_EQUAL(auth_check(answer.proof, secret, ROLE_LISTENER, transcript, sizeof *transcript),
                 answer.status == REPLY_ACCEPTED);
    return answer.status;
}

static inline enum tcp_reply_status prove(int fd, const struct tcp_transcript *transcript,
                                          const char *role) {
    uint8_t proof[AUTH_PROOF_SIZE];
    struct tcp_reply answer;
    auth_prove(proof, secret, role, transcript, sizeof *transcript);
    put(fd, proof, sizeof proof);
    EXPECT(get(fd, &answer, sizeof answer));
    return answer.status;
}

static inline enum tcp_reply_status try_to_join(int rank, int *fd) {
    struct tcp_transcript transcript = {.hello = hello_from(rank, secret)};
    EXPECT_EQUAL(greet(*fd = call(), &transcript), REPLY_ACCEPTED);
    return prove(*fd, &transcript, ROLE_CALLER);
}

static inline int join(int rank) {
    int fd;
    EXPECT_EQUAL(try_to_join(rank, &fd), REPLY_ACCEPTED);
    return fd;
}

/* Takes the transport's call, and answers its hello with a proof made from `key`. */
static inline int answer_call(const uint8_t *key) {
    struct tcp_transcript transcript = {0};
    struct tcp_reply answer = {.status = REPLY_ACCEPTED};
    int fd;
    TURN_UNTIL((fd = socket_accept(listener, NULL)) >= 0);
    EXPECT(get(fd, &transcript.hello, sizeof transcript.hello));
    auth_prove(answer.proof, key, ROLE_LISTENER, &transcript, sizeof transcript);
    put(fd, &answer, sizeof answer);
    return fd;
}

static inline void stand_in_open(void) {
    static const struct sluice_core core = {.self = {JOB, SELF},
                                            .one_host = true,
                                            .deliver = deliver,
                                            .place = place,
                                            .link_accept = link_accept,
                                            .link_closed = link_closed,
                                            .link_failed = link_failed,
                                            .bulk_done = bulk_done,
                                            .secret = secret_of};
    EXPECT_EQUAL(parameter_set("btl_tcp_timeout", "2"), 0);
    EXPECT_EQUAL(wait_init(1, 1), 0);
    endpoint = (struct sluice_endpoint){.core = &core, .transport = &tcp_transport};
    EXPECT_EQUAL(tcp_transport.open(&endpoint), SLUICE_OPEN_READY);
    memcpy(&own, endpoint.address, endpoint.address_size);
    EXPECT(own.list.count == 1 && address_is_loopback(&own.list.items[0]));
    peer_address = own;
    EXPECT_EQUAL(
        socket_listen(own.list.items, (struct port_range){0}, &listener, &peer_address.port), 0);
}

static inline void disconnect_all(void) {
    for (struct peer *peer = peers; peer < peers + PEERS; peer++) {
        if (peer->link.state) tcp_transport.disconnect(&peer->link);
        *peer = (struct peer){0};
    }
}
