/* The TCP handshake and stream, over loopback. The first line names the part that the fuzzer plays,
 * which takes the handshake to some point. Each further line arrives by itself, and is
 *
 *   LENGTH KIND WORD WORD SIZE    a frame's header, and SIZE bytes
 *   !bytes                        these, with | for a zero byte
 *
 * On an encrypted link, a header and its bytes go in one record, and the others go as they are.
 */
#include "fuzz.h"

#include "tcp/stand_in.h"

enum { PEER = 0, SIZE_LIMIT = 70000 };

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    stand_in_open();
    return 0;
}

static int play_replayer(void) {
    struct tcp_transcript transcript = {.hello = hello_from(PEER, secret)};
    int fd = call();
    EXPECT_EQUAL(greet(fd, &transcript), REPLY_ACCEPTED);
    return fd;
}

static int play_listener(void) {
    connect_to(PEER, &peer_address);
    return answer_call(secret);
}

static int play_impostor(void) {
    int fd;
    connect_to(PEER, &peer_address);
    TURN_UNTIL((fd = socket_accept(listener, NULL)) >= 0);
    return fd;
}

static int play_peer(void) {
    return join(PEER);
}

static struct cipher sealer; /* in use if it has a tag size */

static int play_encrypting_peer(void) {
    struct tcp_transcript transcript = {.hello = hello_from(PEER, secret)};
    struct tcp_hello *hello = &transcript.hello;
    hello->terms = (struct tcp_terms){ENCRYPTION_ALWAYS, ciphers_available()};
    auth_prove(hello->signature, secret, ROLE_HELLO, hello, offsetof(struct tcp_hello, signature));
    int fd = call();
    EXPECT_EQUAL(greet(fd, &transcript), REPLY_ACCEPTED);
    EXPECT_EQUAL(prove(fd, &transcript, ROLE_CALLER), REPLY_ACCEPTED);
    uint8_t key[AUTH_KEY_SIZE];
    auth_derive(key, secret, KEY_OF_CALLER, &transcript, sizeof transcript);
    cipher_start(&sealer, ciphers_available(), key);
    return fd;
}

static void send_bytes(int fd, const char *bytes, uint32_t size) {
    static char record[8 + HEADER_SIZE + SIZE_LIMIT + 32];
    if (!sealer.tag_size) return (void)socket_send(fd, bytes, size);
    memcpy(record, (uint32_t[]){size, ~size}, 8);
    cipher_seal(&sealer, record + 8, bytes, size);
    socket_send(fd, record, 8 + size + sealer.tag_size);
}

static const struct part {
    const char *name;
    int (*begin)(void);
    bool may_join;
} parts[] = {
    {"peer", play_peer, true},          {"listener", play_listener, true},
    {"replayer", play_replayer, false}, {"impostor", play_impostor, false},
    {"stranger", call, false},          {"encrypted", play_encrypting_peer, true},
};

static void settle(int fd) {
    static char echoes[SIZE_LIMIT];
    while (handle_news() || socket_receive(fd, echoes, sizeof echoes) > 0) continue;
}

static void send_line(int fd, char *line) {
    static char bytes[HEADER_SIZE + SIZE_LIMIT];
    size_t size = strlen(line);
    if (*line == '!') {
        for (char *bar = line; (bar = strchr(bar, '|')); bar++) *bar = '\0';
        socket_send(fd, line + 1, size - 1);
    } else {
        struct sluice_frame header;
        header.length = next_number(&line);
        header.kind = next_number(&line);
        header.word[0] = next_number(&line);
        header.word[1] = next_number(&line);
        memcpy(bytes, &header, HEADER_SIZE);
        send_bytes(fd, bytes, HEADER_SIZE + next_number(&line) % SIZE_LIMIT);
    }
    settle(fd);
}

/* With no lingering, so that a long run does not use up the ports. */
static void hang_up(int fd) {
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    close(fd);
    while (handle_news()) continue;
}

static void play(const struct part *part, char *lines) {
    struct sluice_link *link = &peers[PEER].link;
    struct sluice_bulk bulks[] = {{.buffer = malloc(13), .size = 13},
                                  {.buffer = malloc(5000), .size = 5000}};
    sealer.tag_size = 0;
    int fd = part->begin();
    for (size_t i = 0; link->state && part->may_join && i < LENGTH_OF(bulks); i++)
        tcp_transport.bulk_receive(link, &bulks[i], NULL, &(struct sluice_ticket){0});
    while (lines) send_line(fd, strsep(&lines, "\n"));
    EXPECT(part->may_join || !link->state || !((struct tcp_stream *)link->state)->was_open);
    hang_up(fd);
    for (size_t i = 0; i < LENGTH_OF(bulks); i++) {
        if (bulks[i].state) tcp_transport.bulk_release(&endpoint, &bulks[i]);
        free(bulks[i].buffer);
    }
    disconnect_all();
    while ((fd = socket_accept(listener, NULL)) >= 0) hang_up(fd);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = input_as_text(data, size), *lines = text;
    const char *name = strsep(&lines, "\n");
    for (const struct part *part = parts; part < parts + LENGTH_OF(parts); part++)
        if (strcmp(name, part->name) == 0) play(part, lines);
    free(text);
    return 0;
}
