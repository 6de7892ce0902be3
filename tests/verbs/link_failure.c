/* `link_failure verbs|ofi`: a link that fails with work under way leaves the endpoint's others
 * working. No MPI program can show that while a failed link ends the job, so this plays the core
 * for three endpoints in one process, each with a channel and a rank of its own. */
#include "boot/boot.h"
#include "config/parameters.h"
#include "expect.h"
#include "memory/registration.h"
#include "observe/counters.h"
#include "progress/event_loop.h"
#include "transport/candidates.h"
#include "transport/services.h"

#include <sched.h>
#include <string.h>

enum { RANKS = 3, SIZE = 100000, MANY_FRAMES = 300 };

static const struct sluice_transport *transport;

static struct test_rank {
    struct sluice_core core;
    struct sluice_endpoint endpoint;
    struct sluice_link links[RANKS];
    uint64_t sent[RANKS], received[RANKS];
    int failures, closures;
    bool computes;
} ranks[RANKS];
static int bulks_done, accesses_failed;

static struct test_rank *owner_of(const struct sluice_link *link) {
    return &ranks[link->endpoint->channel];
}

static bool deliver(struct sluice_link *link, const struct sluice_frame *frame,
                    const void *payload) {
    (void)payload;
    EXPECT_EQUAL(frame->word[0], owner_of(link)->received[link->peer.rank]++);
    return true;
}

static struct sluice_link *link_accept(struct sluice_endpoint *endpoint, struct sluice_peer peer,
                                       const void *address, size_t size) {
    struct sluice_link *link = &ranks[endpoint->channel].links[peer.rank];
    if (link->endpoint) return link->state ? link : NULL;
    *link = (struct sluice_link){.peer = peer, .endpoint = endpoint};
    transport->connect(link, address, size);
    return link;
}

static void link_proved(struct sluice_link *link) {
    EXPECT(link->state);
}

static void link_closed(struct sluice_link *link) {
    owner_of(link)->closures++;
}

static void link_failed(struct sluice_link *link, const char *cause) {
    EXPECT(*cause);
    owner_of(link)->failures++;
}

static void bulk_done(struct sluice_bulk *bulk, bool moved) {
    (void)bulk, (void)moved;
    bulks_done++;
}

static void access_done(struct sluice_access *access, bool succeeded) {
    (void)access;
    EXPECT(!succeeded);
    accesses_failed++;
}

static const uint8_t *secret(struct sluice_peer peer) {
    static const uint8_t key[SLUICE_SECRET_SIZE] = {1};
    (void)peer;
    return key;
}

static void poll_all(void) {
    for (int r = 0; r < RANKS; r++) {
        if (ranks[r].computes) continue;
        transport->poll(&ranks[r].endpoint);
        events_tend(&engines[r], clock_ns());
    }
    sched_yield();
}

static bool try_to_send(int from, int to) {
    struct sluice_frame frame = {0, 1, {ranks[from].sent[to]}};
    if (!transport->reserve(&ranks[from].links[to], &frame)) return false;
    transport->commit(&ranks[from].links[to]);
    ranks[from].sent[to]++;
    return true;
}

/* More frames go each way than there are receive buffers. */
static void exchange(int one, int other) {
    for (int f = 0; f < MANY_FRAMES; f++) {
        while (!try_to_send(one, other)) poll_all();
        while (ranks[other].received[one] < ranks[one].sent[other]) poll_all();
        while (!try_to_send(other, one)) poll_all();
    }
    while (ranks[one].received[other] < ranks[other].sent[one]) poll_all();
}

/* The other learns this one's address from its greeting. */
static void call(int from, int to) {
    const struct sluice_endpoint *other = &ranks[to].endpoint;
    link_accept(&ranks[from].endpoint, ranks[to].core.self, other->address, other->address_size);
}

static void open_endpoints(void) {
    memset(ranks, 0, sizeof ranks);
    bulks_done = accesses_failed = 0;
    for (int r = 0; r < RANKS; r++) {
        struct sluice_core *core = &ranks[r].core;
        *core = (struct sluice_core){.deliver = deliver,
                                     .bulk_done = bulk_done,
                                     .link_accept = link_accept,
                                     .link_closed = link_closed,
                                     .link_failed = link_failed,
                                     .link_proved = link_proved};
        services_provide(core);
        core->self = (struct sluice_peer){1, r};
        core->secret = secret;
        struct sluice_endpoint *endpoint = &ranks[r].endpoint;
        *endpoint = (struct sluice_endpoint){.core = core, .transport = transport, .channel = r};
        if (transport->open(endpoint) != SLUICE_OPEN_READY)
            expect_failed(__FILE__, __LINE__, endpoint->problem);
    }
}

static void open_all(void) {
    open_endpoints();
    call(0, 1);
    call(0, 2);
    exchange(0, 1);
    exchange(0, 2);
}

static void close_all(void) {
    for (int r = 0; r < RANKS; r++)
        for (int peer = 0; peer < RANKS; peer++)
            if (ranks[r].links[peer].state) transport->disconnect(&ranks[r].links[peer]);
    for (int r = 0; r < RANKS; r++)
        while (!transport->is_drained(&ranks[r].endpoint)) poll_all();
    for (int r = RANKS - 1; r >= 0; r--) {
        transport->close(&ranks[r].endpoint);
        const struct counters *counters = &channel_counters[r].counters;
        EXPECT_EQUAL(counters->registered_memory.size, 0);
        EXPECT_EQUAL(counters->verbs_buffers.size + counters->ofi_buffers.size, 0);
    }
}

/* The core gives a link up, as when it hears of a death, and then the data comes after all. */
static void test_disconnect_during_a_transfer(void) {
    open_all();
    char *in = must_allocate(SIZE, 1), *out = memset(must_allocate(SIZE, 1), 1, SIZE);
    struct sluice_bulk receive = {.buffer = in, .size = SIZE}, send = {.buffer = out, .size = SIZE};
    struct sluice_ticket reply = {0};
    EXPECT(transport->bulk_receive(&ranks[0].links[1], &receive, NULL, &reply) !=
           SLUICE_BULK_FRAMES);
    transport->disconnect(&ranks[0].links[1]);
    transport->bulk_release(&ranks[0].endpoint, &receive);
    EXPECT(transport->bulk_send(&ranks[1].links[0], &send, &reply));
    while (!ranks[1].closures) poll_all();
    transport->disconnect(&ranks[1].links[0]);
    transport->bulk_release(&ranks[1].endpoint, &send);
    bulks_done = 0; /* the sender may have finished before it heard */
    exchange(0, 2);
    close_all();
    EXPECT(!memchr(in, 1, SIZE));
    EXPECT_EQUAL(bulks_done + ranks[0].failures + ranks[2].failures, 0);
    free(in);
    free(out);
}

/* Rank 1 never polls again, so it answers no farewell. */
static void test_a_lost_peer_is_not_awaited(void) {
    open_all();
    ranks[1].computes = true;
    while (try_to_send(0, 1)) continue;
    ranks[0].links[1].has_failed = ranks[1].links[0].has_failed = true;
    transport->disconnect(&ranks[0].links[1]);
    exchange(0, 2);
    close_all();
}

static struct sluice_access put_to_nowhere(void) {
    static char bytes[SIZE];
    static const struct sluice_ticket no_region = {{4096, UINT32_MAX}};
    return (struct sluice_access){.operation = SLUICE_PUT,
                                  .buffer = bytes,
                                  .size = SIZE,
                                  .region = &no_region,
                                  .done = access_done};
}

static void test_the_card_fails_one_link(void) {
    open_all();
    struct sluice_access puts[] = {put_to_nowhere(), put_to_nowhere()};
    for (int p = 0; p < 2; p++) transport->region_access(&ranks[0].links[1], &puts[p]);
    while (!ranks[0].failures) poll_all();
    exchange(0, 2);
    EXPECT_EQUAL(accesses_failed, 0);
    transport->disconnect(&ranks[0].links[1]);
    EXPECT_EQUAL(accesses_failed, 2);
    exchange(0, 2);
    EXPECT_EQUAL(ranks[0].failures + ranks[2].failures, 1);
    /* libfabric does not tell the target, which would wait for a goodbye. */
    ranks[1].links[0].has_failed = strcmp(transport->name, "ofi") == 0;
    close_all();
}

/* Stopping a queue pair completes all its requests at once, the unsignalled ones too. */
static void test_full_links_stop_together(void) {
    open_all();
    ranks[1].computes = ranks[2].computes = true;
    for (int idle = 0; idle < MANY_FRAMES; idle++, poll_all())
        while (try_to_send(0, 1) + try_to_send(0, 2)) idle = 0;
    struct sluice_access puts[] = {put_to_nowhere(), put_to_nowhere()};
    for (int peer = 1; peer < RANKS; peer++) {
        transport->region_access(&ranks[0].links[peer], &puts[peer - 1]);
        transport->disconnect(&ranks[0].links[peer]);
    }
    EXPECT_EQUAL(accesses_failed, 2);
    ranks[1].computes = ranks[2].computes = false;
    poll_all();
    close_all();
}

/* Each of two ranks may hold only one queue pair for a peer that has none yet, and rank 2 gets both
 * before it falls silent. */
static void test_a_silent_caller_keeps_nobody_waiting(void) {
    parameters.btl_verbs_queue_pairs = 3;
    open_endpoints();
    call(2, 0);
    call(2, 1);
    ranks[2].computes = true;
    while (!ranks[0].links[2].state || !ranks[1].links[2].state) poll_all();
    call(0, 1);
    exchange(0, 1);
    ranks[2].computes = false;
    exchange(0, 2);
    exchange(1, 2);
    close_all();
}

int main(int argc, char **argv) {
    EXPECT(argc == 2);
    setenv("SLUICE_btl", argv[1], 1);
    setenv("SLUICE_btl_verbs_receive_buffers", "8", 1);
    setenv("SLUICE_btl_verbs_timeout", "14", 1);
    setenv("SLUICE_btl_ofi_register", "1", 1);
    setenv("SLUICE_btl_ofi_one_sided", "always", 1);
    EXPECT(parameters_load() == 0);
    boot.size = boot.local_size = RANKS;
    boot.host_count = 1;
    const struct sluice_transport *const *named;
    EXPECT(candidates_list(&named) == 0 && *named);
    transport = *named;
    for (int r = 0; r < RANKS; r++) EXPECT(engine_open(r) == 0);
    test_disconnect_during_a_transfer();
    test_a_lost_peer_is_not_awaited();
    test_the_card_fails_one_link();
    if (strcmp(transport->name, "verbs") == 0) test_full_links_stop_together();
    if (strcmp(argv[1], "verbs") == 0) test_a_silent_caller_keeps_nobody_waiting();
    engines_close();
    candidates_free();
    puts("passed");
    return 0;
}
