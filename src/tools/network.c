/* Each rank has a partner on each other host, or on 16 of them: the rank with the same place there.
 * It greets them all at once, and then measures with one after another. Rank 0 gathers and prints.
 *
 * Any link may be dead, so there is no collective call, and every wait has a time limit. A rank
 * answers its partners' pings in all of its waits, and judges a link only by its own pings. Two
 * ends therefore need not agree on anything: the turns only keep measurements out of each other's
 * way. A rank names its dead links itself, through the launcher, since it may not reach rank 0. */
#include "tools/network.h"

#include "base/report.h"
#include "base/words.h"
#include "boot/boot.h"
#include "comm/comm.h"
#include "config/parameters.h"
#include "p2p/link.h"
#include "p2p/p2p.h"
#include "world/world.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { PING_TAG, ECHO_TAG, TURN_TAG, SURVEY_TAG, END_TAG };
enum { SMALL_PINGS = 1000, LARGE_PINGS = 8, LARGE_SIZE = 4 << 20, SERIES_NS = 200000000 };

/* A rank that has sent nothing for a while is measuring nothing, and naps between its polls. */
enum { QUIET_NS = 50000000, NAP_US = 1000 };

static int64_t last_sent_ns;
static struct rank_survey own;
static struct request *pings[PARTNER_LIMIT]; /* the receives that serve each partner, or NULL */
static char outgoing[LARGE_SIZE], incoming[LARGE_SIZE];

static void must(int error) {
    if (error) report_fatal(1, "%s", error_sentence(error));
}

/* Both of these leave the failure of a link to the wait for an answer. */
static void send_to(int rank, int tag, const void *data, size_t size) {
    struct request *request;
    last_sent_ns = clock_ns();
    if (p2p_isend(&comm_world.messages, buffer_of_bytes(data, (int64_t)size), rank, tag,
                  SEND_STANDARD, &request) == MPI_SUCCESS)
        request_free(&request);
}

static struct request *expect_from(int rank, int tag, void *data, size_t size) {
    struct request *request;
    return p2p_irecv(&comm_world.messages, buffer_of_bytes(data, (int64_t)size), rank, tag,
                     &request)
               ? NULL
               : request;
}

static void serve_partners(void) {
    progress_test(process_engine);
    if (clock_ns() - last_sent_ns > QUIET_NS) usleep(NAP_US);
    for (int i = 0; i < own.link_count; i++) {
        if (!pings[i] || pings[i]->state == REQUEST_PENDING || pings[i]->status.error) continue;
        request_destroy(pings[i]);
        send_to(own.links[i].peer, ECHO_TAG, NULL, 0);
        pings[i] = expect_from(own.links[i].peer, PING_TAG, incoming, sizeof incoming);
    }
}

static int64_t deadline_after(int timeouts) {
    return clock_ns() + timeouts * parameters.btl_tcp_timeout * 1000000000;
}

/* Whether the message has come. The request is given up in any case. */
static bool await(struct request *request, int64_t deadline) {
    if (!request) return false;
    while (request->state == REQUEST_PENDING && clock_ns() < deadline) serve_partners();
    bool has_come = request->state != REQUEST_PENDING && !request->status.error;
    request_free(&request);
    return has_come;
}

/* In each round, the hosts whose numbers add up to the same sum make pairs. */
static void choose_partners(void) {
    int rounds = (int)min64(boot.host_count, PARTNER_LIMIT);
    for (int64_t round = 0; round < rounds; round++) {
        int sum = (int)(round * boot.host_count / rounds);
        int host = (sum - boot.host + boot.host_count) % boot.host_count, peer = -1;
        for (int place = 0; place <= boot.local_rank && peer < boot.size; place++)
            peer = rank_map_next(&boot.map, host, peer + 1);
        if (host == boot.host || peer == boot.size) continue;
        pings[own.link_count] = expect_from(peer, PING_TAG, incoming, sizeof incoming);
        own.links[own.link_count++].peer = peer;
    }
}

static void give_up_on(struct link_result *result) {
    char topic[64];
    int error = p2p_check_peer(result->peer);
    result->is_alive = false;
    snprintf(topic, sizeof topic, "dead %d %d", boot.rank, result->peer);
    report_warning(topic, "its link to rank %d is dead: %s", result->peer,
                   error ? error_sentence(error) : "no answer has come within btl_tcp_timeout");
}

static void greet_partners(void) {
    int64_t deadline = deadline_after(1);
    for (int i = 0; i < own.link_count; i++) send_to(own.links[i].peer, PING_TAG, NULL, 0);
    for (struct link_result *result = own.links; result < own.links + own.link_count; result++) {
        result->is_alive = await(expect_from(result->peer, ECHO_TAG, NULL, 0), deadline);
        if (!result->is_alive) give_up_on(result);
    }
}

/* The shortest time in nanoseconds for a ping and its empty echo, which other traffic spares most.
 */
static double time_pings(struct link_result *result, size_t size, int count) {
    double best = INFINITY;
    int64_t end = clock_ns() + SERIES_NS;
    for (int i = 0; i < count && result->is_alive && (i < 2 || clock_ns() < end); i++) {
        struct request *echo = expect_from(result->peer, ECHO_TAG, NULL, 0);
        int64_t start = clock_ns();
        send_to(result->peer, PING_TAG, outgoing, size);
        if (!await(echo, deadline_after(1))) give_up_on(result);
        double time = (double)(clock_ns() - start);
        if (time < best) best = time;
    }
    return best;
}

static void note_route(struct link_result *result) {
    struct link *link = link_find(channels, result->peer);
    const struct sluice_transport *transport = link ? link->transport : NULL;
    snprintf(result->transport, sizeof result->transport, "%s", transport ? transport->name : "-");
    result->is_fallback = link && link->routes_left_behind;
    if (!transport || !result->is_alive || !transport->card_name) return;
    const char *card;
    for (int i = 0; (card = transport->card_name(&link->shared, i)); i++) {
        size_t used = strlen(own.cards);
        if (!word_is_in(word_of(card), own.cards))
            snprintf(own.cards + used, sizeof own.cards - used, "%s%s", used ? "," : "", card);
    }
}

static void await_turn(const struct link_result *result) {
    await(expect_from(result->peer, TURN_TAG, NULL, 0), deadline_after(result->is_alive ? 2 : 0));
}

/* The higher rank says that it is ready, the lower one measures, and then they change places. */
static void measure(struct link_result *result) {
    bool goes_second = boot.rank > result->peer;
    if (goes_second) send_to(result->peer, TURN_TAG, NULL, 0);
    await_turn(result);
    result->latency_us = time_pings(result, 0, SMALL_PINGS) / 2000;
    result->gigabits = 8.0 * LARGE_SIZE / time_pings(result, LARGE_SIZE, LARGE_PINGS);
    note_route(result);
    send_to(result->peer, TURN_TAG, NULL, 0);
    if (!goes_second) await_turn(result);
}

static void gather_and_print(void) {
    struct rank_survey *surveys = allocate_or_abort(boot.size * sizeof *surveys, "the survey");
    surveys[0] = own;
    /* Even if a rank is known to be lost, it gets the time to name its own dead links. */
    int64_t deadline = deadline_after(2);
    bool is_whole = true;
    for (int rank = 1; rank < boot.size; rank++)
        is_whole &= await(expect_from(rank, SURVEY_TAG, &surveys[rank], sizeof own),
                          max64(deadline, clock_ns() + SERIES_NS / 10));
    if (!is_whole)
        while (clock_ns() < deadline) serve_partners();
    bool is_sound = network_print(surveys, boot.size);
    fflush(stdout);
    if (!is_sound) report_fatal(1, "some links are dead; check the hosts that they share");
    for (int rank = 1; rank < boot.size; rank++) send_to(rank, END_TAG, NULL, 0);
    free(surveys);
}

static void survey(void) {
    parameters.btl_abort_on_failure = false;
    snprintf(own.host, sizeof own.host, "%s", report_host_name());
    memset(outgoing, 1, sizeof outgoing); /* untouched pages would all be the one page of zeros */
    choose_partners();
    greet_partners();
    for (int i = 0; i < own.link_count; i++) measure(&own.links[i]);
    if (boot.rank == 0) {
        gather_and_print();
    } else {
        send_to(0, SURVEY_TAG, &own, sizeof own);
        /* Unless all is well, rank 0 ends the job. */
        if (!await(expect_from(0, END_TAG, NULL, 0), INT64_MAX))
            for (;;) serve_partners();
    }
    for (int i = 0; i < own.link_count; i++) {
        if (!pings[i]) continue;
        request_cancel(pings[i]);
        request_free(&pings[i]);
    }
}

int network_survey(void) {
    call_enter("sluice_info --network", NULL, WHOLE_PROCESS);
    must(world_init(MPI_THREAD_SINGLE, NULL));
    bool has_links = boot.host_count > 1;
    if (has_links)
        survey();
    else if (boot.rank == 0)
        fputs("sluice_info: --network needs ranks on several hosts, as in\n"
              "  mpirun -H h1,h2,h3 sluice_info --network\n",
              stderr);
    int status = has_links || boot.rank > 0 ? 0 : 2;
    must(world_finalize());
    call_leave();
    return status;
}
