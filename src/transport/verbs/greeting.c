/* How the two ends of a connection tell each other its state. Each endpoint has one datagram queue
 * pair, which its address names, and both ends send the same kind of greeting. To open:
 *
 *   A: my challenge                                     ->
 *                                                       <-  B: my challenge, yours, my queue pair
 *   A: both challenges, my queue pair, I am listening   ->
 *                                                       <-  B: both challenges, I am open
 *
 * Every greeting carries a proof of the shared secret, and is believed only if it returns this
 * end's fresh challenge. Either end may start, or both. A greeting says all that there is to know,
 * so a lost or repeated one does no harm. An end that awaits an answer repeats itself and asks for
 * one; otherwise a greeting is answered only if it has changed something.
 *
 * A peer that computes does not answer, so silence is never an error. The core finds out by another
 * network whether the peer is polling. */
#include "base/report.h"
#include "transport/verbs/verbs.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define ROLE "verbs greeting"
#define FIRST_PAUSE_NS 10000000LL
#define LONGEST_PAUSE_NS 1000000000LL
#define SILENCE_TO_REPORT_NS 300000000000LL
/* A rank that has ever closed an idle connection answers even while it computes; see pool.c. */
#define FAREWELL_PATIENCE_NS 2000000000LL

enum { QUEUE_KEY = 0x51c1ce, MOST_ROUTE_FAILURES = 8 };

struct verbs_greeting {
    struct sluice_peer from, to;
    struct verbs_address address; /* the sender's */
    uint32_t qp, index, your_index, epoch, sent;
    uint8_t state, read_depth, needs_answer, is_crowded;
    struct verbs_stripes_offer stripes;
    uint8_t challenge[AUTH_CHALLENGE_SIZE], your_challenge[AUTH_CHALLENGE_SIZE];
    uint8_t proof[AUTH_PROOF_SIZE]; /* of all the above */
};

struct verbs_greeting_buffers {
    struct verbs_greeting out[GREETING_SENDS];
    struct {
        struct ibv_grh route; /* a datagram arrives behind room for this */
        struct verbs_greeting greeting;
    } in[];
};

static const uint8_t no_challenge[AUTH_CHALLENGE_SIZE];

static struct verbs_greeting_buffers *buffers(const struct verbs_endpoint *self) {
    return self->greeting_memory->addr;
}

static int post_receive(struct verbs_endpoint *self, uint32_t index) {
    struct ibv_sge place = {(uintptr_t)&buffers(self)->in[index], sizeof buffers(self)->in[0],
                            self->greeting_memory->lkey};
    struct ibv_recv_wr request = {work_id(WORK_GREETING_RECEIVE, index, 0), NULL, &place, 1},
                       *refused;
    return ibv_post_recv(self->greeting_qp, &request, &refused);
}

const char *verbs_greetings_open(struct verbs_endpoint *self) {
    size_t size =
        sizeof *buffers(self) + (size_t)self->greeting_receives * sizeof *buffers(self)->in;
    if (!(self->greeting_memory = verbs_memory_make(self, size))) return "register its buffers";
    struct ibv_qp_init_attr shape = {
        .send_cq = self->rails->completions,
        .recv_cq = self->rails->completions,
        .cap = {GREETING_SENDS, (uint32_t)self->greeting_receives, 1, 1, 0},
        .qp_type = IBV_QPT_UD,
        .sq_sig_all = 1};
    if (!(self->greeting_qp = verbs.ibv.create_qp(self->rails->domain, &shape)))
        return "make a datagram queue pair";
    struct ibv_qp_attr next = {.qp_state = IBV_QPS_INIT,
                               .qkey = QUEUE_KEY,
                               .pkey_index = verbs.devices->partition_index,
                               .port_num = verbs.devices->port_number};
    int error = verbs.ibv.modify_qp(self->greeting_qp, &next,
                                    IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
    for (int r = 0; r < self->greeting_receives && !error; r++)
        error = post_receive(self, (uint32_t)r);
    next.qp_state = IBV_QPS_RTR;
    if (!error) error = verbs.ibv.modify_qp(self->greeting_qp, &next, IBV_QP_STATE);
    next.qp_state = IBV_QPS_RTS;
    if (!error) error = verbs.ibv.modify_qp(self->greeting_qp, &next, IBV_QP_STATE | IBV_QP_SQ_PSN);
    self->address.greeting_qp = self->greeting_qp->qp_num;
    errno = error;
    return error ? "start its datagram queue pair" : NULL;
}

void verbs_greetings_close(struct verbs_endpoint *self) {
    if (self->greeting_qp) verbs.ibv.destroy_qp(self->greeting_qp);
    for (int s = 0; s < GREETING_SENDS; s++)
        if (self->greeting_routes[s]) verbs.ibv.destroy_ah(self->greeting_routes[s]);
    verbs_memory_free(self, self->greeting_memory);
}

/* Signs and sends the greeting in a buffer. Returns 0 or an errno. */
static int send_buffer(struct verbs_endpoint *self, uint32_t slot, const struct verbs_address *to) {
    struct verbs_greeting *greeting = &buffers(self)->out[slot];
    const uint8_t *secret = self->core->secret(greeting->to);
    if (!secret) return 0;
    greeting->from = self->core->self;
    greeting->address = self->address;
    auth_prove(greeting->proof, secret, ROLE, greeting, offsetof(struct verbs_greeting, proof));

    struct ibv_ah_attr path = verbs_path_to(verbs.devices, &to->port);
    errno = EINVAL;
    struct ibv_ah *route = verbs.ibv.create_ah(self->rails->domain, &path);
    if (!route) return errno;
    struct ibv_sge place = {(uintptr_t)greeting, sizeof *greeting, self->greeting_memory->lkey};
    struct ibv_send_wr *refused, request = {.wr_id = work_id(WORK_GREETING_SEND, slot, 0),
                                            .sg_list = &place,
                                            .num_sge = 1,
                                            .opcode = IBV_WR_SEND,
                                            .wr.ud = {route, to->greeting_qp, QUEUE_KEY}};
    int error = ibv_post_send(self->greeting_qp, &request, &refused);
    if (error)
        verbs.ibv.destroy_ah(route);
    else
        self->greeting_routes[slot] = route;
    return error;
}

static void send_greeting(struct verbs_connection *connection, uint32_t slot) {
    struct verbs_endpoint *self = connection->endpoint;
    struct verbs_greeting *greeting = memset(&buffers(self)->out[slot], 0, sizeof *greeting);
    greeting->to = connection->peer;
    greeting->qp = connection->qp ? connection->qp->qp_num : 0;
    greeting->index = connection->index;
    greeting->your_index = connection->peer_index;
    greeting->epoch = connection->epoch;
    greeting->sent = connection->sent;
    greeting->state = (uint8_t)connection->state;
    greeting->read_depth = verbs_read_depth();
    greeting->needs_answer = connection->needs_answer;
    /* Many peers may be called before the first has answered and taken a queue pair. */
    greeting->is_crowded = self->is_crowded || connection->index >= (uint32_t)self->pool_limit / 2;
    verbs_stripes_describe(connection, &greeting->stripes);
    memcpy(greeting->challenge, connection->challenge, AUTH_CHALLENGE_SIZE);
    memcpy(greeting->your_challenge, connection->peer_challenge, AUTH_CHALLENGE_SIZE);
    connection->needs_answer = false;

    /* On Ethernet the kernel must find the neighbour, which times out now and then under load. */
    int error = send_buffer(self, slot, &connection->peer_address);
    connection->route_failures = error ? connection->route_failures + 1 : 0;
    if (error && (error != ETIMEDOUT || connection->route_failures == MOST_ROUTE_FAILURES)) {
        char cause[512];
        (void)snprintf(cause, sizeof cause,
                       "%s. Check the network, btl_verbs_if_include and "
                       "btl_verbs_gid_index",
                       verbs_cause(error).text);
        verbs_fail(connection, "find a route", cause);
    }
}

/* A greeting that must wait for a buffer says what is true when it leaves. */
static void send_queued(struct verbs_endpoint *self) {
    for (uint32_t slot = 0; slot < GREETING_SENDS; slot++) {
        while (!self->greeting_routes[slot] && !list_is_empty(&self->greetings_due)) {
            struct verbs_connection *connection = container_of(
                list_pop(&self->greetings_due), struct verbs_connection, greeting_node);
            send_greeting(connection, slot);
            /* The peer of a connection that never opened may be gone, and is not waited for. */
            if (connection->state == CONNECTION_LEAVING && !connection->has_farewell &&
                !connection->epoch)
                verbs_stop(connection);
        }
    }
}

static void enqueue(struct verbs_connection *connection) {
    if (list_is_empty(&connection->greeting_node))
        list_append(&connection->endpoint->greetings_due, &connection->greeting_node);
    send_queued(connection->endpoint);
}

bool verbs_greetings_are_sent(const struct verbs_endpoint *self) {
    for (uint32_t slot = 0; slot < GREETING_SENDS; slot++)
        if (self->greeting_routes[slot]) return false;
    return true;
}

static bool awaits_answer(const struct verbs_connection *connection) {
    if (connection->state == CONNECTION_OPEN) return verbs_stripes_await_answer(connection);
    /* One that waits for this rank's own pool speaks again when its turn comes. */
    if (connection->state == CONNECTION_GREETING) return list_is_empty(&connection->pool_node);
    return connection->state != CONNECTION_IDLE && connection->state != CONNECTION_DRAINING;
}

static void greet_again(struct timer *timer) {
    struct verbs_connection *connection = container_of(timer, struct verbs_connection, timer);
    if (!awaits_answer(connection)) return;
    int64_t silence = clock_ns() - connection->greeting_since_ns;
    if (connection->state == CONNECTION_LEAVING && !connection->has_farewell &&
        silence > FAREWELL_PATIENCE_NS)
        return verbs_stop(connection);
    if (connection->state < CONNECTION_OPEN && silence > SILENCE_TO_REPORT_NS)
        report_warning("verbs-silence",
                       "rank %d has not answered on %s for five minutes. Unless it has been "
                       "computing all that time, the two ports cannot reach each other: check "
                       "btl_verbs_if_include and btl_verbs_gid_index, or use --mca btl ^verbs.",
                       connection->peer.rank, verbs.devices->name);
    verbs_pool_reconsider(connection);
    /* The random part spreads out the ranks that overflowed one peer's queue together. */
    int64_t pause = min64(silence, LONGEST_PAUSE_NS);
    verbs_timer_start(connection, greet_again, pause / 2 + pause * connection->challenge[0] / 256);
    connection->needs_answer = true;
    enqueue(connection);
}

void verbs_greet(struct verbs_connection *connection) {
    if (connection->state == CONNECTION_STOPPED) return;
    connection->greeting_since_ns = clock_ns();
    if (awaits_answer(connection))
        verbs_timer_start(connection, greet_again, FIRST_PAUSE_NS);
    else
        timer_stop(&connection->timer);
    enqueue(connection);
}

static bool is_genuine(const struct verbs_endpoint *self, const struct verbs_greeting *greeting) {
    struct sluice_peer own = self->core->self;
    if (greeting->to.job != own.job || greeting->to.rank != own.rank) return false;
    const uint8_t *secret = self->core->secret(greeting->from);
    return secret && auth_check(greeting->proof, secret, ROLE, greeting,
                                offsetof(struct verbs_greeting, proof));
}

static void note_caller(struct verbs_connection *connection,
                        const struct verbs_greeting *greeting) {
    connection->is_heard = true;
    connection->heard_ns = clock_ns();
    connection->peer_index = greeting->index;
    memcpy(connection->peer_challenge, greeting->challenge, AUTH_CHALLENGE_SIZE);
}

static void answer_first(struct verbs_endpoint *self, const struct verbs_greeting *greeting) {
    if (self->is_closing) return;
    self->is_accepting = true;
    struct sluice_link *link = self->core->link_accept(
        self->base, greeting->from, &greeting->address, sizeof greeting->address);
    self->is_accepting = false;
    struct verbs_connection *connection = link ? link->state : NULL;
    if (!connection || connection->state != CONNECTION_GREETING || connection->is_proved) return;
    note_caller(connection, greeting);
    /* The caller takes its queue pair on this answer, which may be the program's last poll. */
    if (greeting->is_crowded) verbs_pool_stay_attentive(self);
    connection->needs_answer = true; /* which will prove the route to this end too */
    verbs_pool_admit(connection);
    verbs_greet(connection);
}

/* This needs no connection, since that may be gone by the time a farewell is repeated. */
static void acknowledge_farewell(struct verbs_endpoint *self,
                                 const struct verbs_greeting *farewell) {
    uint32_t slot = 0;
    while (self->greeting_routes[slot])
        if (++slot == GREETING_SENDS) return;
    struct verbs_greeting *greeting = memset(&buffers(self)->out[slot], 0, sizeof *greeting);
    greeting->to = farewell->from;
    greeting->your_index = farewell->index;
    greeting->state = CONNECTION_STOPPED;
    memcpy(greeting->your_challenge, farewell->challenge, AUTH_CHALLENGE_SIZE);
    send_buffer(self, slot, &farewell->address);
}

/* Follows a peer that is in the same epoch. True if it should hear what has changed. */
static bool follow(struct verbs_connection *connection, const struct verbs_greeting *greeting) {
    if (greeting->state == CONNECTION_IDLE) return false;
    enum verbs_state before = connection->state;
    const struct ibv_qp *qp_before = connection->qp;
    if (connection->state <= CONNECTION_GREETING) {
        connection->state = CONNECTION_GREETING;
        note_caller(connection, greeting);
        if (greeting->qp) connection->peer_qp = greeting->qp;
        connection->peer_reads = greeting->read_depth;
        verbs_pool_admit(connection);
    }
    if (connection->state == CONNECTION_LISTENING && greeting->state >= CONNECTION_LISTENING)
        verbs_pool_note_open(connection);
    bool has_news = greeting->state < CONNECTION_OPEN &&
                    (connection->state != before || connection->qp != qp_before);
    /* An end that drains still opens stripes, since the peer may have yet to read from it. */
    if (connection->state >= CONNECTION_OPEN && connection->state <= CONNECTION_DRAINED)
        has_news |= verbs_stripes_hear(connection, &greeting->stripes);
    if (greeting->state == CONNECTION_DRAINED)
        verbs_pool_note_peer_drained(connection, greeting->sent);
    else
        verbs_pool_drain(connection); /* its last reads may have gone with a stripe */
    return has_news;
}

static void answer(struct verbs_endpoint *self, const struct verbs_greeting *greeting) {
    if (greeting->state == CONNECTION_LEAVING) acknowledge_farewell(self, greeting);
    struct verbs_connection *connection = verbs_connection_at(self, greeting->your_index);
    if (!connection ||
        memcmp(greeting->your_challenge, connection->challenge, AUTH_CHALLENGE_SIZE) != 0)
        return;
    if (greeting->state == CONNECTION_LEAVING ||
        (greeting->state == CONNECTION_STOPPED && connection->state == CONNECTION_LEAVING))
        return verbs_take_farewell(connection);
    if (connection->state >= CONNECTION_LEAVING || greeting->state == CONNECTION_STOPPED) return;

    connection->is_proved = true;
    self->core->link_proved(connection->link);
    if (greeting->is_crowded) verbs_pool_stay_attentive(self);
    /* A later epoch means that the peer has freed its queue pair: withdrawn it, or drained it. */
    bool is_later = (int32_t)(greeting->epoch - connection->epoch) > 0;
    bool restarts = is_later && connection->state < CONNECTION_OPEN;
    if (restarts)
        verbs_pool_restart(connection, greeting->epoch);
    else if (is_later)
        verbs_pool_note_peer_drained(connection, greeting->sent);
    if ((greeting->epoch == connection->epoch && follow(connection, greeting)) || restarts)
        verbs_greet(connection);
    else if (greeting->needs_answer && connection->state != CONNECTION_STOPPED)
        enqueue(connection);
}

static void require_success(const struct ibv_wc *completion) {
    if (completion->status != IBV_WC_SUCCESS)
        report_fatal(1, "%s can open no more connections: %s. Check the port with ibv_devinfo.",
                     verbs.devices->name, verbs.ibv.wc_status_str(completion->status));
}

void verbs_greeting_received(struct verbs_endpoint *self, const struct ibv_wc *completion) {
    uint32_t index = work_index(completion->wr_id);
    struct verbs_greeting greeting; /* the proof covers its padding too */
    memcpy(&greeting, &buffers(self)->in[index].greeting, sizeof greeting);
    /* A stranger's datagram may be too long. If that stopped the queue, the next one says so. */
    if (completion->status != IBV_WC_LOC_LEN_ERR) require_success(completion);
    post_receive(self, index);
    if (completion->status != IBV_WC_SUCCESS ||
        completion->byte_len != sizeof buffers(self)->in[0] || !is_genuine(self, &greeting))
        return;
    if (memcmp(greeting.your_challenge, no_challenge, AUTH_CHALLENGE_SIZE) == 0)
        answer_first(self, &greeting);
    else
        answer(self, &greeting);
}

void verbs_greeting_sent(struct verbs_endpoint *self, const struct ibv_wc *completion) {
    uint32_t slot = work_index(completion->wr_id);
    require_success(completion);
    verbs.ibv.destroy_ah(self->greeting_routes[slot]);
    self->greeting_routes[slot] = NULL;
    send_queued(self);
}
