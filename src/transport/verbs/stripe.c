/* A stripe is a connection's queue pair on a further card. It joins rails of the same number at the
 * two ends, and carries nothing but reads of the chunks of large messages.
 *
 * Most connections never need stripes, so the first large message asks for them, and goes on over
 * the first rail meanwhile. They open by greetings, through the same three states as a connection,
 * and end with its queue pair. A sender uses a stripe only after a read of no bytes has crossed it.
 * One that fails is dropped, and the connection goes on with the rest. */
#include "base/report.h"
#include "transport/verbs/verbs.h"

#include <errno.h>
#include <stdlib.h>

enum { POLL_BATCH = 16 };

struct verbs_stripe {
    struct ibv_qp *qp; /* NULL if either end lacks this rail, or it has failed */
    bool is_proved;
    uint32_t posted, retired;
    struct verbs_chunk *readers[STRIPE_DEPTH]; /* NULL for the read that proves it */
};

struct verbs_stripes {
    enum verbs_state state;
    int reader_count;
    struct verbs_stripe of[MOST_RAILS]; /* the first is not used */
};

static struct verbs_chunk *retire_read(struct verbs_connection *connection, int rail) {
    struct verbs_stripe *stripe = &connection->stripes->of[rail];
    struct verbs_chunk *reader = stripe->readers[stripe->retired++ % STRIPE_DEPTH];
    connection->endpoint->rails[rail].read_count--;
    connection->stripes->reader_count -= reader != NULL;
    return reader;
}

/* The card touches no more memory for it after this. */
static void drop(struct verbs_connection *connection, int rail, bool tells_readers) {
    struct verbs_stripe *stripe = &connection->stripes->of[rail];
    if (stripe->qp) verbs.ibv.destroy_qp(stripe->qp);
    stripe->qp = NULL;
    stripe->is_proved = false;
    while (stripe->retired != stripe->posted) {
        struct verbs_chunk *reader = retire_read(connection, rail);
        if (reader && tells_readers) verbs_transfer_read_done(reader, false);
    }
}

static void give_up(struct verbs_connection *connection, int rail, const char *cause) {
    report_warning(
        "verbs-stripe",
        "large messages between this rank and rank %d do without %s, which is slower: %s. "
        "Check that port and its peer, or name it in btl_verbs_if_exclude.",
        connection->peer.rank, connection->endpoint->rails[rail].device->name, cause);
    drop(connection, rail, true);
}

void verbs_stripes_free(struct verbs_connection *connection) {
    for (int rail = 1; connection->stripes && rail < MOST_RAILS; rail++)
        drop(connection, rail, false);
    free(connection->stripes);
    connection->stripes = NULL;
}

static void stripes_make(struct verbs_connection *connection) {
    connection->stripes = allocate_or_abort(sizeof *connection->stripes, "a connection");
    connection->stripes->state = CONNECTION_GREETING;
    for (int r = 1; r < connection->endpoint->rail_count; r++) {
        const struct verbs_rail *rail = &connection->endpoint->rails[r];
        /* With sq_sig_all, mlx5 would have the CPU copy a short read to its place, even a GPU's. */
        struct ibv_qp_init_attr shape = {.send_cq = rail->completions,
                                         .recv_cq = rail->completions,
                                         .cap = {STRIPE_DEPTH, 1, 1, 1, 0},
                                         .qp_type = IBV_QPT_RC};
        errno = EINVAL;
        struct ibv_qp *qp = connection->stripes->of[r].qp =
            verbs.ibv.create_qp(rail->domain, &shape);
        int error = qp ? verbs_queue_pair_start(qp, rail->device) : errno;
        if (error) give_up(connection, r, verbs_cause(error).text);
    }
}

static void stripes_ask(struct verbs_connection *connection) {
    if (connection->stripes || connection->state != CONNECTION_OPEN) return;
    stripes_make(connection);
    verbs_greet(connection);
}

void verbs_stripes_describe(const struct verbs_connection *connection,
                            struct verbs_stripes_offer *offer) {
    if (!connection->stripes) return;
    offer->state = connection->stripes->state;
    for (int rail = 1; rail < MOST_RAILS; rail++) {
        const struct ibv_qp *qp = connection->stripes->of[rail].qp;
        if (!qp) continue;
        offer->qps[rail] = qp->qp_num;
        offer->ports[rail] = connection->endpoint->rails[rail].device->address;
    }
}

bool verbs_stripes_await_answer(const struct verbs_connection *connection) {
    return connection->stripes && connection->stripes->state != CONNECTION_OPEN;
}

static void join(struct verbs_connection *connection, int rail,
                 const struct verbs_stripes_offer *offer) {
    int error = verbs_queue_pair_join(connection, connection->stripes->of[rail].qp,
                                      connection->endpoint->rails[rail].device, &offer->ports[rail],
                                      offer->qps[rail]);
    if (error) give_up(connection, rail, verbs_cause(error).text);
}

bool verbs_stripes_hear(struct verbs_connection *connection,
                        const struct verbs_stripes_offer *offer) {
    if (offer->state == CONNECTION_IDLE) return false;
    if (!connection->stripes) stripes_make(connection);
    struct verbs_stripes *stripes = connection->stripes;
    enum verbs_state before = stripes->state;
    for (int rail = 1; rail < MOST_RAILS; rail++) {
        if (!offer->qps[rail]) drop(connection, rail, true);
        if (stripes->of[rail].qp && before == CONNECTION_GREETING) join(connection, rail, offer);
    }
    if (before != CONNECTION_OPEN)
        stripes->state =
            offer->state == CONNECTION_GREETING ? CONNECTION_LISTENING : CONNECTION_OPEN;
    return stripes->state != before && offer->state != CONNECTION_OPEN;
}

void verbs_stripe_read(struct verbs_connection *connection, int rail, struct ibv_sge *own,
                       uint64_t address, uint32_t key, struct verbs_chunk *reader) {
    struct verbs_stripe *stripe = &connection->stripes->of[rail];
    struct ibv_send_wr *refused, request = {.wr_id = connection->index,
                                            .sg_list = own,
                                            .num_sge = own != NULL,
                                            .opcode = IBV_WR_RDMA_READ,
                                            .send_flags = IBV_SEND_SIGNALED,
                                            .wr.rdma = {address, key}};
    stripe->readers[stripe->posted++ % STRIPE_DEPTH] = reader;
    connection->stripes->reader_count += reader != NULL;
    connection->endpoint->rails[rail].read_count++;
    int error = ibv_post_send(stripe->qp, &request, &refused);
    if (error) give_up(connection, rail, verbs_cause(error).text);
}

static bool has_room(const struct verbs_connection *connection, int r) {
    const struct verbs_stripe *stripe = &connection->stripes->of[r];
    const struct verbs_rail *rail = &connection->endpoint->rails[r];
    return connection->stripes->state == CONNECTION_OPEN && rail->read_count < rail->read_limit &&
           stripe->posted - stripe->retired < STRIPE_DEPTH;
}

int verbs_stripe_choose(struct verbs_connection *connection, uint64_t chunk_number) {
    if (connection->endpoint->rail_count > 1) stripes_ask(connection);
    int proved[MOST_RAILS] = {0}, count = 1;
    for (int rail = 1; connection->stripes && rail < MOST_RAILS; rail++) {
        const struct verbs_stripe *stripe = &connection->stripes->of[rail];
        if (stripe->is_proved)
            proved[count++] = rail;
        else if (stripe->qp && !stripe->posted && connection->state == CONNECTION_OPEN &&
                 has_room(connection, rail))
            verbs_stripe_read(connection, rail, NULL, 0, 0, NULL);
    }
    return proved[chunk_number % (uint64_t)count];
}

/* The connection may have closed and opened again since the sender chose this rail. */
enum verbs_stripe_state verbs_stripe_state(struct verbs_connection *connection, int rail) {
    stripes_ask(connection);
    if (!connection->stripes) return STRIPE_BUSY; /* it has just failed */
    if (connection->stripes->of[rail].qp)
        return has_room(connection, rail) ? STRIPE_READY : STRIPE_BUSY;
    verbs_greet(connection); /* the sender has not heard that the stripe is gone */
    return STRIPE_LOST;
}

bool verbs_stripes_are_reading(const struct verbs_connection *connection) {
    return connection->stripes && connection->stripes->reader_count;
}

static void take_completion(struct verbs_endpoint *self, int rail,
                            const struct ibv_wc *completion) {
    struct verbs_connection *connection = verbs_connection_at(self, (uint32_t)completion->wr_id);
    struct verbs_stripe *stripe =
        connection && connection->stripes ? &connection->stripes->of[rail] : NULL;
    if (!stripe || !stripe->qp || stripe->qp->qp_num != completion->qp_num) return;
    if (completion->status == IBV_WC_SUCCESS) {
        struct verbs_chunk *reader = retire_read(connection, rail);
        stripe->is_proved = true;
        if (reader) verbs_transfer_read_done(reader, true);
    } else if (connection->state > CONNECTION_DRAINING) {
        drop(connection, rail, false); /* the peer has freed its end, which is no fault */
    } else {
        give_up(connection, rail, verbs.ibv.wc_status_str(completion->status));
        verbs_greet(connection);
    }
    verbs_pool_drain(connection);
}

bool verbs_stripes_poll(struct verbs_endpoint *self) {
    bool found = false;
    for (int rail = 1; rail < self->rail_count; rail++) {
        if (!self->rails[rail].read_count) continue;
        struct ibv_wc completions[POLL_BATCH];
        int count = ibv_poll_cq(self->rails[rail].completions, POLL_BATCH, completions);
        if (count < 0)
            report_fatal(1, "the completion queue of %s has failed; see the kernel's log",
                         self->rails[rail].device->name);
        for (int c = 0; c < count; c++) take_completion(self, rail, &completions[c]);
        found |= count > 0;
    }
    return found;
}
