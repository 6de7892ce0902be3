/* `incast SENDERS`: that many ranks send to one that keeps going off to compute, and that has few
 * queue pairs and fewer receive buffers. So many processes would be slow, so this plays the core
 * for all of them, each with an endpoint of its own. */
#include "boot/boot.h"
#include "config/parameters.h"
#include "expect.h"
#include "observe/counters.h"
#include "progress/event_loop.h"
#include "transport/candidates.h"
#include "transport/services.h"

#include <sched.h>
#include <string.h>
#include <sys/resource.h>

enum { FRAMES = 12, PAYLOAD = 1000, DESCRIPTORS_OF_A_RANK = 5, ROUNDS_OF_COMPUTING = 4 };

static const struct sluice_transport *transport;
static int size;
static int64_t frames_left;

static struct incast_rank {
    struct sluice_core core;
    struct sluice_endpoint endpoint;
    struct sluice_link to_root, from_root;
    uint64_t sent, received;
} * ranks;

static bool deliver(struct sluice_link *link, const struct sluice_frame *frame,
                    const void *payload) {
    EXPECT_EQUAL(frame->word[0], ranks[link->peer.rank].received++);
    EXPECT_EQUAL(frame->word[1], link->peer.rank);
    for (uint32_t at = 0; at < frame->length; at++)
        EXPECT_EQUAL(((const uint8_t *)payload)[at], (uint8_t)(frame->word[0] + frame->word[1]));
    frames_left--;
    return true;
}

static struct sluice_link *link_accept(struct sluice_endpoint *endpoint, struct sluice_peer peer,
                                       const void *address, size_t address_size) {
    struct sluice_link *link =
        peer.rank ? &ranks[peer.rank].from_root : &ranks[endpoint->core->self.rank].to_root;
    if (link->endpoint) return link->state ? link : NULL;
    *link = (struct sluice_link){.peer = peer, .endpoint = endpoint};
    transport->connect(link, address, address_size);
    return link;
}

static void ignore(struct sluice_link *link) {
    (void)link;
}

static void link_failed(struct sluice_link *link, const char *cause) {
    (void)link;
    expect_failed(__FILE__, __LINE__, cause);
}

static const uint8_t *secret(struct sluice_peer peer) {
    static const uint8_t key[SLUICE_SECRET_SIZE] = {1};
    (void)peer;
    return key;
}

/* The senders share channel 1, so that their timers run while those of rank 0 do not. */
static void open_rank(int rank) {
    struct sluice_core *core = &ranks[rank].core;
    *core = (struct sluice_core){.deliver = deliver,
                                 .link_accept = link_accept,
                                 .link_proved = ignore,
                                 .link_closed = ignore,
                                 .link_failed = link_failed};
    services_provide(core);
    core->self = (struct sluice_peer){1, rank};
    core->secret = secret;
    core->job_size = 2; /* which gives it the fewest buffers for greetings, so that many are lost */
    struct sluice_endpoint *endpoint = &ranks[rank].endpoint;
    *endpoint = (struct sluice_endpoint){.core = core, .transport = transport, .channel = rank > 0};
    if (transport->open(endpoint) != SLUICE_OPEN_READY)
        expect_failed(__FILE__, __LINE__, endpoint->problem);
}

/* Every other frame is too long to go inline. */
static void send_what_fits(int rank) {
    for (struct incast_rank *self = &ranks[rank]; self->sent < FRAMES; self->sent++) {
        struct sluice_frame frame = {self->sent % 2 ? PAYLOAD : 8, 1, {self->sent, rank}};
        void *payload = transport->reserve(&self->to_root, &frame);
        if (!payload) return;
        memset(payload, (uint8_t)(self->sent + rank), frame.length);
        transport->commit(&self->to_root);
    }
}

static void poll_all(bool root_computes) {
    for (int rank = 1; rank < size; rank++) {
        transport->poll(&ranks[rank].endpoint);
        send_what_fits(rank);
    }
    events_tend(&engines[1], clock_ns());
    if (root_computes) return;
    while (transport->poll(&ranks->endpoint)) continue;
    events_tend(&engines[0], clock_ns());
    const struct counters *root = &channel_counters[0].counters;
    EXPECT((int64_t)(root->verbs_connections - root->verbs_idle_closes) <
           parameters.btl_verbs_queue_pairs);
    sched_yield();
}

int main(int argc, char **argv) {
    EXPECT(argc == 2);
    size = 1 + (int)strtol(argv[1], NULL, 10);
    struct rlimit descriptors;
    EXPECT(getrlimit(RLIMIT_NOFILE, &descriptors) == 0);
    descriptors.rlim_cur = descriptors.rlim_max;
    if (descriptors.rlim_max < (rlim_t)size * DESCRIPTORS_OF_A_RANK) return 77;
    EXPECT(setrlimit(RLIMIT_NOFILE, &descriptors) == 0);
    setenv("SLUICE_btl", "verbs", 1);
    EXPECT(parameters_load() == 0);
    boot.size = size;
    boot.local_size = boot.host_count = 1;
    const struct sluice_transport *const *named;
    EXPECT(candidates_list(&named) == 0 && *named);
    transport = *named;
    EXPECT(engine_open(0) == 0 && engine_open(1) == 0);
    ranks = must_allocate(size, sizeof *ranks);
    for (int rank = 0; rank < size; rank++) open_rank(rank);
    for (int rank = 1; rank < size; rank++)
        link_accept(&ranks[rank].endpoint, ranks->core.self, ranks->endpoint.address,
                    ranks->endpoint.address_size);

    frames_left = (int64_t)FRAMES * (size - 1);
    for (int round = 0; frames_left; round++) poll_all(round / ROUNDS_OF_COMPUTING % 2 == 0);
    for (int rank = 1; rank < size; rank++) EXPECT_EQUAL(ranks[rank].received, FRAMES);

    /* Most of the links are idle by now, and their farewells overflow the queue of rank 0. */
    for (int rank = 1; rank < size; rank++) transport->disconnect(&ranks[rank].to_root);
    for (int rank = 1; rank < size; rank++)
        while (!transport->is_drained(&ranks[rank].endpoint)) poll_all(false);
    for (int rank = 1; rank < size; rank++) transport->disconnect(&ranks[rank].from_root);
    while (!transport->is_drained(&ranks->endpoint)) poll_all(false);
    for (int rank = size - 1; rank >= 0; rank--) transport->close(&ranks[rank].endpoint);
    engines_close();
    candidates_free();
    free(ranks);
    puts("passed");
    return 0;
}
