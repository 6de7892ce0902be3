/* The TCP transport against strangers, impostors and faulty peers, and how it gathers frames. */
#include "base/cpu.h"
#include "tcp/stand_in.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/resource.h>

enum { FLOOD = 200 };

static void check_strangers(void) {
    char garbage[300];
    memset(garbage, 0x5a, sizeof garbage);
    int fd = call();
    put(fd, garbage, sizeof garbage);
    expect_hang_up(fd);

    struct tcp_transcript forged = {.hello = hello_from(0, wrong_secret)};
    EXPECT_EQUAL(greet(fd = call(), &forged), REPLY_REJECTED);
    expect_hang_up(fd);

    struct tcp_transcript misdirected = {.hello = hello_on(1, 0, secret)};
    EXPECT_EQUAL(greet(fd = call(), &misdirected), REPLY_REJECTED);
    expect_hang_up(fd);
    misdirected.hello.channel = 0; /* which the signature covers */
    EXPECT_EQUAL(greet(fd = call(), &misdirected), REPLY_REJECTED);
    expect_hang_up(fd);

    /* A recorded handshake fails at the proof, and so does the listener's own proof. */
    struct tcp_transcript recorded = {.hello = hello_from(0, secret)}, replayed = recorded;
    EXPECT_EQUAL(greet(fd = call(), &recorded), REPLY_ACCEPTED);
    EXPECT_EQUAL(prove(fd, &recorded, ROLE_LISTENER), REPLY_REJECTED);
    expect_hang_up(fd);
    EXPECT_EQUAL(greet(fd = call(), &replayed), REPLY_ACCEPTED);
    EXPECT_EQUAL(prove(fd, &recorded, ROLE_CALLER), REPLY_REJECTED);
    expect_hang_up(fd);
    EXPECT(!peers[0].link.state);
}

/* A slow rank keeps its place through a flood of silent callers, and outlasts them. */
static void check_silence(void) {
    struct tcp_transcript transcript = {.hello = hello_from(2, secret)};
    int slow = call(), silent[FLOOD];
    EXPECT_EQUAL(greet(slow, &transcript), REPLY_ACCEPTED);
    int64_t before = endpoint_counters(&endpoint)->tcp_strangers;
    for (int i = 0; i < FLOOD; i++) {
        silent[i] = call();
        watches_poll(process_engine);
    }
    EXPECT(endpoint_counters(&endpoint)->tcp_strangers - before >= FLOOD / 2);
    for (int i = 0; i < FLOOD; i++) {
        struct tcp_reply answer;
        EXPECT(get(silent[i], &answer, sizeof answer));
        EXPECT_EQUAL(answer.status, REPLY_RETRY);
        expect_hang_up(silent[i]);
    }
    EXPECT_EQUAL(prove(slow, &transcript, ROLE_CALLER), REPLY_ACCEPTED);

    put(slow, &(struct sluice_frame){.word = {CONTROL_GOODBYE}}, HEADER_SIZE);
    expect_hang_up(slow);
    EXPECT_EQUAL(peers[2].fate, FATE_CLOSED);
}

/* A peer that has finished is silent, and its last frames must not be dropped for that. */
static void check_unread_input_is_no_silence(void) {
    struct socket_liveness liveness = {0};
    int sender = socket_connect(&peer_address.list.items[0], peer_address.port), receiver;
    TURN_UNTIL((receiver = socket_accept(listener, NULL)) >= 0);
    char bytes[2] = {0};
    put(sender, bytes, sizeof bytes);
    EXPECT(get(receiver, bytes, 1));
    for (int i = 0; i < 2 * SOCKET_CHECKS_PER_TIMEOUT; i++)
        EXPECT(!socket_is_cut(receiver, &liveness));
    EXPECT(get(receiver, bytes, 1));
    for (int i = 1; i < SOCKET_CHECKS_PER_TIMEOUT; i++) EXPECT(!socket_is_cut(receiver, &liveness));
    EXPECT(!liveness.segments || socket_is_cut(receiver, &liveness));
    close(sender);
    close(receiver);
}

/* A rank with no descriptor left tells its caller so, and goes on. */
static void check_lack_of_descriptors(void) {
    struct rlimit limit;
    struct tcp_reply reply;
    EXPECT_EQUAL(getrlimit(RLIMIT_NOFILE, &limit), 0);
    int fd = call(), lowest_free = dup(fd);
    close(lowest_free);
    EXPECT_EQUAL(setrlimit(RLIMIT_NOFILE, &(struct rlimit){lowest_free, limit.rlim_max}), 0);
    EXPECT(get(fd, &reply, sizeof reply));
    EXPECT_EQUAL(setrlimit(RLIMIT_NOFILE, &limit), 0);
    EXPECT_EQUAL(reply.status, REPLY_NO_DESCRIPTOR);
    expect_hang_up(fd);
}

static void check_calls_that_cross(int rank, enum tcp_reply_status expected) {
    connect_to(rank, &peer_address);
    uint8_t proof[AUTH_PROOF_SIZE];
    int theirs = answer_call(secret), ours;
    EXPECT(get(theirs, proof, sizeof proof));
    EXPECT_EQUAL(try_to_join(rank, &ours), expected);
    if (expected != REPLY_ACCEPTED)
        put(theirs, &(struct tcp_reply){.status = REPLY_ACCEPTED}, sizeof(struct tcp_reply));
    expect_hang_up(expected == REPLY_ACCEPTED ? theirs : ours);

    struct sluice_frame frame = {.kind = 1};
    int winner = expected == REPLY_ACCEPTED ? ours : theirs;
    put(winner, &frame, sizeof frame);
    EXPECT(get(winner, &frame, sizeof frame));
    close(winner);
}

static void check_gathering(void) {
    struct {
        struct sluice_frame header;
        char payload[8];
    } frames[100], echoes[LENGTH_OF(frames)];
    memset(frames, 0, sizeof frames);
    for (size_t i = 0; i < LENGTH_OF(frames); i++) {
        frames[i].header = (struct sluice_frame){1 + i % 8, 1, {i}};
        memset(frames[i].payload, 'x', frames[i].header.length);
    }
    int fd = join(4);
    int64_t before = endpoint_counters(&endpoint)->tcp_writes;
    put(fd, frames, sizeof frames / 2 + 5); /* ends inside a header */
    EXPECT(get(fd, echoes, sizeof echoes / 2));
    put(fd, (char *)frames + sizeof frames / 2 + 5, sizeof frames / 2 - 5);
    EXPECT(get(fd, echoes + LENGTH_OF(echoes) / 2, sizeof echoes / 2));
    EXPECT(memcmp(frames, echoes, sizeof frames) == 0);
    EXPECT_EQUAL(endpoint_counters(&endpoint)->tcp_writes - before, 2);

    const struct tcp_stream *stream = peers[4].link.state;
    EXPECT(!stream->in.buffer && !stream->out.buffer);
    close(fd);
}

static uint32_t packets_received(int fd) {
    struct tcp_info info = {0};
    EXPECT_EQUAL(getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}), 0);
    return info.tcpi_data_segs_in;
}

/* The program's own sends each go to the kernel at once, which gathers those of a burst. */
static void check_burst(void) {
    enum { BURST = 200 };
    int fd = join(12);
    struct sluice_link *link = &peers[12].link;
    struct sluice_frame frame = {.kind = 1};
    int64_t writes = endpoint_counters(&endpoint)->tcp_writes;
    uint32_t packets = packets_received(fd);
    for (; frame.word[0] < BURST; frame.word[0]++) EXPECT(tcp_transport.send(link, &frame, NULL));
    EXPECT_EQUAL(endpoint_counters(&endpoint)->tcp_writes - writes, BURST);
    for (int i = 0; i < BURST; i++) {
        EXPECT(get(fd, &frame, sizeof frame));
        EXPECT_EQUAL(frame.word[0], i);
    }
    EXPECT(packets_received(fd) - packets < BURST / 4);

    /* After a poll, a lone send is not held. */
    turn();
    EXPECT(tcp_transport.send(link, &(struct sluice_frame){.kind = 1}, NULL));
    EXPECT(get(fd, &frame, sizeof frame));
    EXPECT_EQUAL(frame.length, 0);
    close(fd);
}

/* Returns the bytes of filler that came before a frame with this payload. */
static int filler_before(int fd, struct sluice_link *link, const char *payload, uint32_t length) {
    struct sluice_frame frame = {.length = length, .kind = 1};
    EXPECT(tcp_transport.send(link, &frame, payload));
    int filler = 0;
    while (get(fd, &frame, sizeof frame) && !frame.kind && frame.word[0] == CONTROL_FILLER)
        filler += HEADER_SIZE;
    char received[length];
    EXPECT(frame.length == length && get(fd, received, length));
    EXPECT(memcmp(received, payload, length) == 0);
    turn();
    return filler;
}

static void check_filler(void) {
    enum { LONG = 4 * PAGE, MALLOC_OFFSET = 16 };
    static _Alignas(PAGE) char pages[LONG + PAGE];
    for (size_t i = 0; i < sizeof pages; i++) pages[i] = (char)(i % 251);
    int fd = join(13);
    struct sluice_link *link = &peers[13].link;
    EXPECT(filler_before(fd, link, pages + MALLOC_OFFSET, LONG) > 2 * CACHE_LINE);
    EXPECT_EQUAL(filler_before(fd, link, pages + MID_PAGE, LONG), 0);
    EXPECT_EQUAL(filler_before(fd, link, pages, PAGE + 8), 0);

    struct sluice_frame frames[] = {{.word = {CONTROL_FILLER}}, {.kind = 1, .word = {7}}}, echo;
    put(fd, frames, 5);
    turn();
    put(fd, (char *)frames + 5, sizeof frames - 5);
    EXPECT(get(fd, &echo, sizeof echo));
    EXPECT_EQUAL(echo.word[0], 7);
    close(fd);
}

/* The core may give up a link in the middle of a chunk, and free the buffer at once. */
static void check_disconnect_in_a_transfer(void) {
    enum { RANK = 14, SIZE = 64 };
    char room[SIZE] = {0}, data[SIZE];
    memset(data, 1, SIZE);
    int fd = join(RANK);
    struct sluice_bulk bulk = {.buffer = room, .size = SIZE};
    struct sluice_ticket reply = {0};
    EXPECT_EQUAL(tcp_transport.bulk_receive(&peers[RANK].link, &bulk, NULL, &reply),
                 SLUICE_BULK_PUSH);
    put(fd, &(struct sluice_frame){SIZE, 0, {CONTROL_LAST_CHUNK, reply.word[0]}}, HEADER_SIZE);
    put(fd, data, SIZE / 2);
    TURN_UNTIL(room[SIZE / 2 - 1]);
    put(fd, data, SIZE / 2);
    tcp_transport.disconnect(&peers[RANK].link);
    struct sluice_frame goodbye;
    EXPECT(get(fd, &goodbye, sizeof goodbye) && goodbye.word[0] == CONTROL_GOODBYE);
    expect_hang_up(fd);
    turn();
    EXPECT(bulk.state && !room[SIZE / 2]);
    tcp_transport.bulk_release(&endpoint, &bulk);
}

static int join_with_rail(int rank) {
    struct tcp_transcript transcript = {.hello = hello_from(rank, secret)};
    struct tcp_hello *hello = &transcript.hello;
    hello->purpose = PURPOSE_RAIL;
    auth_prove(hello->signature, secret, ROLE_HELLO, hello, offsetof(struct tcp_hello, signature));
    int fd = call();
    EXPECT_EQUAL(greet(fd, &transcript), REPLY_ACCEPTED);
    EXPECT_EQUAL(prove(fd, &transcript, ROLE_CALLER), REPLY_ACCEPTED);
    put(fd, &(struct sluice_frame){.word = {CONTROL_FILLER}}, HEADER_SIZE);
    return fd;
}

/* A message's last chunk, and the goodbye behind it, overtake its first chunk on a rail. */
static void check_goodbye_that_overtakes_a_rail(void) {
    enum { RANK = 14, HALF = 8 };
    const struct sluice_frame goodbye = {.word = {CONTROL_GOODBYE}};
    char room[2 * HALF] = "";
    peers[RANK] = (struct peer){0};
    int trunk = join(RANK), rail = join_with_rail(RANK);
    struct sluice_bulk bulk = {.buffer = room, .size = sizeof room};
    struct sluice_ticket reply = {0};
    tcp_transport.bulk_receive(&peers[RANK].link, &bulk, NULL, &reply);
    put(trunk,
        &(struct sluice_frame){HALF, 0, {CONTROL_LAST_CHUNK | HALF << OFFSET_SHIFT, reply.word[0]}},
        HEADER_SIZE);
    put(trunk, "the end", HALF);
    put(trunk, &goodbye, HEADER_SIZE);
    expect_hang_up(trunk);
    EXPECT(bulk.state && peers[RANK].fate == FATE_NONE);
    put(rail, &(struct sluice_frame){HALF, 0, {CONTROL_CHUNK, reply.word[0]}}, HEADER_SIZE);
    put(rail, "this is ", HALF);
    put(rail, &goodbye, HEADER_SIZE);
    expect_hang_up(rail);
    EXPECT(!bulk.state && peers[RANK].fate == FATE_CLOSED && strcmp(room, "this is the end") == 0);
    tcp_transport.disconnect(&peers[RANK].link);
}

/* A peer that reads nothing keeps the endpoint from draining, unless the core has given it up. */
static void check_draining(bool has_failed) {
    enum { RANK = 14 };
    static char bytes[32 << 10];
    peers[RANK] = (struct peer){0};
    int fd = join(RANK);
    struct sluice_link *link = &peers[RANK].link;
    int64_t unread = 0;
    while (tcp_transport.send(link, &(struct sluice_frame){sizeof bytes, 1, {0}}, bytes))
        unread += sizeof bytes;
    link->has_failed = has_failed;
    tcp_transport.disconnect(link);
    turn();
    EXPECT_EQUAL(tcp_transport.is_drained(&endpoint), has_failed);
    while (get(fd, bytes, sizeof bytes)) unread -= sizeof bytes;
    EXPECT(has_failed || unread <= 0);
    TURN_UNTIL(tcp_transport.is_drained(&endpoint));
    close(fd);
}

static void send_bad_header(int rank, struct sluice_frame header, struct sluice_bulk *expected) {
    int fd = join(rank);
    struct sluice_ticket reply = {0};
    if (expected) tcp_transport.bulk_receive(&peers[rank].link, expected, NULL, &reply);
    put(fd, &header, sizeof header);
    expect_hang_up(fd);
    if (expected) tcp_transport.bulk_release(&endpoint, expected);
}

static void expect_failure(int rank, const char *words) {
    TURN_UNTIL(peers[rank].fate != FATE_NONE);
    if (!strstr(peers[rank].cause, words)) expect_failed(__FILE__, __LINE__, peers[rank].cause);
}

/* Failures are announced after a delay, so they are all set going first. */
static void start_faults(void) {
    char room[16];
    send_bad_header(5, (struct sluice_frame){endpoint.frame_limit + 1, 1, {0}}, NULL);
    send_bad_header(6, (struct sluice_frame){8, 0, {CONTROL_CHUNK}}, NULL);
    send_bad_header(7, (struct sluice_frame){sizeof room + 1, 0, {CONTROL_LAST_CHUNK}},
                    &(struct sluice_bulk){.buffer = room, .size = sizeof room});

    connect_to(8, &peer_address);
    expect_hang_up(answer_call(wrong_secret)); /* with no proof sent to the impostor */

    struct tcp_address address = peer_address;
    snprintf(address.version, sizeof address.version, "0.0.9");
    connect_to(9, &address);
    address = peer_address;
    address.list.count = ADDRESS_LIMIT + 1;
    connect_to(10, &address);
    connect_to(11, &own);
}

static void expect_faults(void) {
    expect_failure(4, "probably died");
    expect_failure(5, "sent a frame of");
    expect_failure(6, "sent a chunk of 8 bytes");
    expect_failure(7, "sent a chunk of 17 bytes");
    expect_failure(8, "127.0.0.1 (what answers does not know the job's secret)");
    expect_failure(9, "it runs Sluice 0.0.9 and this rank runs " SLUICE_VERSION);
    expect_failure(10, "malformed");
    expect_failure(11, "127.0.0.1 (another rank or job answers)");
}

int main(void) {
    stand_in_open();
    check_lack_of_descriptors();
    check_strangers();
    check_unread_input_is_no_silence();
    check_calls_that_cross(0, REPLY_ACCEPTED);
    check_calls_that_cross(3, REPLY_RETRY);
    check_gathering();
    check_burst();
    check_filler();
    check_disconnect_in_a_transfer();
    check_goodbye_that_overtakes_a_rail();
    check_draining(false);
    check_draining(true);
    start_faults();
    check_silence();
    expect_faults();

    disconnect_all();
    TURN_UNTIL(tcp_transport.is_drained(&endpoint));
    tcp_transport.close(&endpoint);
    EXPECT_EQUAL(endpoint_counters(&endpoint)->tcp_buffers.size, 0);
    wait_finalize();
    parameters_unload();
    return 0;
}
