/* Encrypted links between real endpoints, through a relay on loopback that tampers with them. Each
 * caller sends a row of frames, which rank 1 echoes. */
#include "tcp/stand_in.h"

enum { FRAMES = 4, RECORD_HEADER = 8, VICTIM = 2, ROOM = 1 << 17, FIRST_RANK = 2 };
enum { CALLER_HANDSHAKE = sizeof(struct tcp_hello) + AUTH_PROOF_SIZE };
enum trick {
    FAITHFUL,
    ALTER_DATA,
    ALTER_TAG,
    ALTER_LENGTH,
    REPLAY,
    DROP,
    DROP_LAST,
    SPLICE, /* in place of one, the record with the same number from another connection */
    REFLECT,
    DOWNGRADE,
    TRICKS
};

static const char marker[] = "a text that must not be seen on the wire";
static const uint32_t lengths[FRAMES] = {sizeof marker, 60000, 3001, 64 << 10};
static char text[64 << 10], foreign[ROOM];

static struct relayed_link {
    struct sluice_core core;
    struct sluice_endpoint endpoint;
    struct peer callee;
    int near, far; /* the relay's sockets to the caller and to rank 1 */
    size_t handshake_up, handshake_down, have;
    int records, echoes;
    char record[ROOM];
} cases[TRICKS];

static bool check_echo(struct sluice_link *link, const struct sluice_frame *frame,
                       const void *payload) {
    struct relayed_link *self = container_of(link->endpoint, struct relayed_link, endpoint);
    EXPECT_EQUAL(frame->word[0], self->echoes);
    EXPECT_EQUAL(frame->length, lengths[self->echoes++]);
    EXPECT(memcmp(payload, text, frame->length) == 0);
    return true;
}

/* In pieces, so that records are cut at many places. The other end may have hung up. */
static void forward(int fd, const char *bytes, size_t size) {
    for (size_t sent = 0, piece = 3; sent < size; piece = piece * 3 + 1) {
        ssize_t more = socket_send(fd, bytes + sent, min64(piece % ROOM, size - sent));
        if (more < 0) return;
        sent += more;
        handle_news();
    }
}

static void forward_record(struct relayed_link *self, enum trick trick, size_t size) {
    EXPECT(!memmem(self->record, size, marker, sizeof marker));
    int number = self->records++;
    if (trick == DROP_LAST && number == FRAMES) return; /* the longest frame takes two */
    if (trick == DROP_LAST || number != VICTIM) trick = FAITHFUL;
    if (self == cases && number == VICTIM) memcpy(foreign, self->record, size);
    if (trick == ALTER_DATA) self->record[size / 2] ^= 1;
    if (trick == ALTER_TAG) self->record[size - 1] ^= 1;
    if (trick == ALTER_LENGTH) self->record[1] ^= 0x40;
    if (trick == REPLAY) forward(self->far, self->record, size);
    if (trick != DROP) forward(self->far, trick == SPLICE ? foreign : self->record, size);
}

static size_t record_size(const struct relayed_link *self) {
    struct cipher cipher;
    uint32_t length;
    if (self->have < RECORD_HEADER) return RECORD_HEADER;
    cipher_start(&cipher, ciphers_available(), secret);
    memcpy(&length, self->record, sizeof length);
    return RECORD_HEADER + length + cipher.tag_size;
}

static void relay(enum trick trick) {
    struct relayed_link *self = &cases[trick];
    char bytes[ROOM];
    ssize_t size = socket_receive(self->far, bytes, sizeof bytes);
    if (size > 0) {
        bool is_record = self->handshake_down >= 2 * sizeof(struct tcp_reply);
        if (trick == DOWNGRADE && !self->handshake_down)
            bytes[offsetof(struct tcp_reply, terms)] = ENCRYPTION_OPTIONAL;
        self->handshake_down += size;
        if (trick != REFLECT || !is_record) forward(self->near, bytes, size);
    }
    if (self->handshake_up < CALLER_HANDSHAKE) {
        size = socket_receive(self->near, bytes, CALLER_HANDSHAKE - self->handshake_up);
        if (size > 0) forward(self->far, bytes, size);
        self->handshake_up += max64(size, 0);
        return;
    }
    size = socket_receive(self->near, self->record + self->have, record_size(self) - self->have);
    self->have += max64(size, 0);
    if (self->have < record_size(self)) return;
    if (trick == REFLECT)
        forward(self->near, self->record, self->have);
    else
        forward_record(self, trick, self->have);
    self->have = 0;
}

static void relay_all(int count) {
    for (int trick = 0; trick < count; trick++) {
        relay(trick);
        tcp_transport.poll(&cases[trick].endpoint);
    }
    turn();
}

static void start(enum trick trick) {
    struct relayed_link *self = &cases[trick];
    self->core = *endpoint.core;
    self->core.self.rank = FIRST_RANK + (int)trick;
    self->core.deliver = check_echo;
    self->endpoint = (struct sluice_endpoint){.core = &self->core, .transport = &tcp_transport};
    EXPECT_EQUAL(tcp_transport.open(&self->endpoint), SLUICE_OPEN_READY);
    struct sluice_link *link = &self->callee.link;
    *link = (struct sluice_link){.peer = {JOB, SELF}, .endpoint = &self->endpoint};
    tcp_transport.connect(link, &peer_address, endpoint.address_size);
    TURN_UNTIL((self->near = socket_accept(listener, NULL)) >= 0);
    self->far = call();
    for (int i = 0; i < FRAMES && trick != DOWNGRADE; i++)
        while (!self->callee.fate &&
               !tcp_transport.send(link, &(struct sluice_frame){lengths[i], 1, {i}}, text))
            if (trick == REFLECT && ((struct tcp_stream *)link->state)->was_open)
                return;
            else
                relay_all((int)trick + 1);
}

static void expect_failure(struct peer *end, const char *words) {
    while (!end->fate) relay_all(TRICKS);
    if (!strstr(end->cause, words)) expect_failed(__FILE__, __LINE__, end->cause);
}

/* Every construction that the CPU has, and the change of key after a million records. */
static void check_ciphers(void) {
    for (uint8_t bit = 1; bit & ciphers_available(); bit *= 2) {
        struct cipher sealer, opener;
        char sealed[sizeof marker + 32], plain[sizeof marker];
        cipher_start(&sealer, bit, secret);
        sealer.count = (1 << 20) - 2;
        opener = sealer;
        for (int i = 0; i < 3; i++) {
            cipher_seal(&sealer, sealed, marker, sizeof marker);
            EXPECT(cipher_open(&opener, plain, sealed, sizeof marker));
            EXPECT(strcmp(plain, marker) == 0);
            EXPECT_EQUAL(memcmp(sealer.key, secret, sizeof secret) != 0, i > 0);
        }
        EXPECT(!cipher_open(&opener, plain, sealed, sizeof marker));
    }
}

int main(void) {
    check_ciphers();
    for (size_t i = 0; i < sizeof text; i++) text[i] = marker[i % sizeof marker];
    EXPECT_EQUAL(parameter_set("btl_tcp_encrypt", "always"), 0);
    stand_in_open();
    start(FAITHFUL);
    while (cases[FAITHFUL].echoes < FRAMES) relay_all(1);
    for (enum trick trick = FAITHFUL + 1; trick < TRICKS; trick++) start(trick);

    for (enum trick trick = ALTER_DATA; trick <= SPLICE; trick++) {
        expect_failure(&peers[FIRST_RANK + trick], "was altered, replayed or dropped");
        int intact = trick == DROP_LAST ? FRAMES - 1 : VICTIM + (trick == REPLAY);
        EXPECT(cases[trick].echoes <= intact);
    }
    expect_failure(&cases[REFLECT].callee, "was altered, replayed or dropped");
    EXPECT_EQUAL(cases[REFLECT].echoes, 0);
    expect_failure(&cases[DOWNGRADE].callee, "does not know the job's secret");
    EXPECT(!cases[FAITHFUL].callee.fate && !peers[FIRST_RANK].fate);

    for (struct relayed_link *each = cases; each < cases + TRICKS; each++) {
        tcp_transport.disconnect(&each->callee.link);
        tcp_transport.close(&each->endpoint);
    }
    disconnect_all();
    tcp_transport.close(&endpoint);
    EXPECT_EQUAL(endpoint_counters(&endpoint)->tcp_buffers.size, 0);
    wait_finalize();
    parameters_unload();
    return 0;
}
