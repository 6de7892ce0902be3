/* A card has a fixed number of queue pairs, so an endpoint has a share of them, however many peers
 * it has. When that runs low, the connections that were used least recently give theirs back:
 *
 *   A: posts nothing more, and waits for its completions
 *   A: I have drained, after n sends  -->  B: finishes what it is doing, and drains too
 *                                          B: has received n, so frees its queue pair
 *   A: has received m, so frees its   <--  B: I am idle in the next epoch, after m sends
 *
 * No request is under way at either end by then, so none is lost or repeated. The link stays, and
 * its next frame opens the connection again.
 *
 * Two things could make ranks wait for each other here. One end must take its queue pair before the
 * other has one, and such early ones could fill two pools; so they get a quarter of a pool, and one
 * whose peer falls silent is withdrawn. And a peer that computes would not agree to close; so an
 * endpoint that has used half of its pool asks its further peers to run the progress thread. */
#include "base/error.h"
#include "base/report.h"
#include "config/parameters.h"
#include "progress/wait.h"
#include "transport/verbs/verbs.h"

#include <errno.h>

enum {
    FEWEST_CONNECTIONS = 2,
    SPARE_DIVISOR = 8, /* this part of the pool is freed in advance, so that few have to wait */
    EARLY_DIVISOR = 4,
    EARLY_PATIENCE_NS = 100000000,
    MOST_DOUBLINGS = 10,
    SWEEP_PAUSE_NS = 1000000,
    LONGEST_TURN = 20, /* sweeps, after which even a busy connection makes way */
};

static struct verbs_connection *connection_at(struct list *node) {
    return container_of(node, struct verbs_connection, pool_node);
}

static void start_thread(struct task *task) {
    const struct verbs_endpoint *self = container_of(task, struct verbs_endpoint, thread_start);
    int error = self->is_closing ? MPI_SUCCESS : progress_thread_keep();
    if (error) report_warning("verbs-thread", "%s", error_sentence(error));
}

void verbs_pool_stay_attentive(struct verbs_endpoint *self) {
    if (!self->has_thread) task_schedule(endpoint_engine(self->base), &self->thread_start);
    self->has_thread = true;
}

static bool is_full(const struct verbs_endpoint *self) {
    return self->pool_count >= self->pool_limit || self->is_refused;
}

/* How many more connections should drain. While one waits, that is at least one at each sweep,
 * since the peers of those that have drained already may be computing. */
static int shortage(const struct verbs_endpoint *self) {
    int count = self->pool_count - self->draining_count - self->pool_limit +
                self->pool_limit / SPARE_DIVISOR;
    return is_full(self) && !list_is_empty(&self->waiting) ? (int)max64(count, 1) : count;
}

static void sweep_soon(struct verbs_endpoint *self) {
    if (!timer_is_running(&self->sweep))
        timer_start(endpoint_engine(self->base), &self->sweep, SWEEP_PAUSE_NS);
}

static void start_draining(struct verbs_connection *connection) {
    struct verbs_endpoint *self = connection->endpoint;
    if (!connection->has_peer_drained && !self->has_warned) {
        report_warning("verbs-pool",
                       "this rank has more peers than queue pairs on %s (%d), so connections close "
                       "and open again, which is slower. If the card has room, raise "
                       "btl_verbs_queue_pairs%s.",
                       verbs.devices->name,
                       (self->is_refused ? self->pool_count : self->pool_limit) + 1,
                       self->receives ? "" : " and btl_verbs_receive_buffers");
        self->has_warned = true;
    }
    connection->state = CONNECTION_DRAINING;
    self->draining_count++;
    verbs_pool_drain(connection);
}

static uint32_t activity_of(const struct verbs_connection *connection) {
    return connection->posted + connection->received;
}

/* It runs only while the pool is short or a peer has drained, so frames pay nothing for it. */
static void sweep(struct timer *timer) {
    struct verbs_endpoint *self = container_of(timer, struct verbs_endpoint, sweep);
    struct list busy = LIST_INITIALIZER(busy);
    int wanted = shortage(self);
    bool is_urgent = is_full(self) && !list_is_empty(&self->waiting), is_awaited = false;
    list_for_each (node, &self->open) {
        struct verbs_connection *connection = connection_at(node);
        bool is_idle = connection->activity == activity_of(connection) &&
                       (int32_t)(connection->signalled - connection->retired) <= 0 &&
                       !verbs_stripes_are_reading(connection);
        bool has_had_turn = ++connection->age > LONGEST_TURN;
        connection->activity = activity_of(connection);
        bool should_drain = connection->has_peer_drained
                                ? is_idle || has_had_turn
                                : wanted > 0 && (is_idle || (is_urgent && has_had_turn));
        /* Stripes may take longer to open than a turn lasts, and their reads would never start. */
        if (should_drain && !verbs_stripes_await_answer(connection)) {
            list_remove(node);
            start_draining(connection);
            wanted--;
            continue;
        }
        is_awaited |= connection->has_peer_drained;
        if (is_idle) continue;
        list_remove(node);
        list_append(&busy, node);
    }
    while (!list_is_empty(&busy)) list_append(&self->open, list_pop(&busy));
    if (is_awaited || self->is_refused || (shortage(self) > 0 && !list_is_empty(&self->open)))
        sweep_soon(self);
    self->is_refused = false;
}

void verbs_pool_note_open(struct verbs_connection *connection) {
    struct verbs_endpoint *self = connection->endpoint;
    connection->state = CONNECTION_OPEN;
    connection->activity =
        activity_of(connection) - 1; /* it is not idle before it has had a poll */
    connection->age = 0;
    list_append(&self->open, &connection->pool_node);
    if (shortage(self) > 0) sweep_soon(self);
}

void verbs_pool_note_peer_drained(struct verbs_connection *connection, uint32_t peer_sent) {
    if (connection->state < CONNECTION_OPEN || connection->state > CONNECTION_DRAINED) return;
    if (!connection->has_peer_drained) connection->age = 0;
    connection->has_peer_drained = true;
    connection->peer_sent = peer_sent;
    if (connection->state == CONNECTION_OPEN) sweep_soon(connection->endpoint);
    verbs_pool_drain(connection);
}

void verbs_pool_drain(struct verbs_connection *connection) {
    struct verbs_endpoint *self = connection->endpoint;
    enum verbs_state before = connection->state;
    if (before == CONNECTION_DRAINING && verbs_flush(connection) &&
        !verbs_stripes_are_reading(connection) && connection->state == CONNECTION_DRAINING)
        connection->state = CONNECTION_DRAINED;
    if (connection->state == CONNECTION_DRAINED && connection->has_peer_drained &&
        connection->received == connection->peer_sent) {
        verbs_queue_pair_free(connection);
        connection->state = CONNECTION_IDLE;
        connection->epoch++;
        connection->peer_qp = 0;
        connection->is_heard = connection->has_peer_drained = false;
        self->draining_count--;
        self->counters->verbs_idle_closes++;
    }
    if (connection->state != before) return verbs_greet(connection);
    /* With no room for its flush, no completion of its own is due that would bring it back here. */
    if (before == CONNECTION_DRAINING && connection->signalled != connection->posted &&
        list_is_empty(&connection->closing_node))
        list_append(&self->last_sends_due, &connection->closing_node);
}

static void end_being_early(struct verbs_connection *connection) {
    connection->endpoint->early_count -= connection->is_early;
    connection->is_early = false;
}

void verbs_pool_forget(struct verbs_connection *connection) {
    connection->endpoint->draining_count -=
        connection->state == CONNECTION_DRAINING || connection->state == CONNECTION_DRAINED;
    end_being_early(connection);
    list_remove(&connection->pool_node);
    list_remove(&connection->closing_node);
}

void verbs_pool_restart(struct verbs_connection *connection, uint32_t epoch) {
    verbs_pool_forget(connection);
    verbs_queue_pair_free(connection);
    connection->state = CONNECTION_GREETING;
    connection->epoch = epoch;
    connection->peer_qp = 0;
    connection->is_heard = false;
}

/* The peer may be joining the queue pair at this moment, and the new epoch undoes that. Patience
 * doubles each time, so that a peer that is only slow gets its turn in the end. */
void verbs_pool_reconsider(struct verbs_connection *connection) {
    if (!connection->is_early || list_is_empty(&connection->endpoint->waiting) ||
        clock_ns() - connection->heard_ns < (int64_t)EARLY_PATIENCE_NS << connection->withdrawals)
        return;
    connection->withdrawals += connection->withdrawals < MOST_DOUBLINGS;
    verbs_pool_restart(connection, connection->epoch + 1);
}

static bool has_room_for(const struct verbs_connection *connection) {
    const struct verbs_endpoint *self = connection->endpoint;
    return !is_full(self) &&
           (connection->peer_qp || self->early_count < max64(self->pool_limit / EARLY_DIVISOR, 1));
}

/* Other jobs may hold the card's queue pairs. That is an error only if this rank has none that
 * it could give back. Drivers differ in their errno for it: Intel's gives EOVERFLOW. */
static void take_queue_pair(struct verbs_connection *connection) {
    struct verbs_endpoint *self = connection->endpoint;
    int error = verbs_queue_pair_make(connection);
    self->is_refused = error && self->pool_count > self->early_count;
    if (error && !self->is_refused)
        return verbs_fail(connection, "make a queue pair", verbs_cause(error).text);
    connection->is_early = !error;
    connection->heard_ns = clock_ns(); /* the peer had nothing to answer before */
    self->early_count += !error;
    self->is_crowded |= self->is_refused || self->pool_count > self->pool_limit / 2;
    if (self->is_crowded) verbs_pool_stay_attentive(self);
}

/* One whose peer already holds a queue pair for it goes first. */
static void wait_for_room(struct verbs_connection *connection) {
    struct verbs_endpoint *self = connection->endpoint;
    if (connection->peer_qp) list_remove(&connection->pool_node);
    if (list_is_empty(&connection->pool_node))
        list_append(connection->peer_qp ? self->waiting.next : &self->waiting,
                    &connection->pool_node);
}

void verbs_pool_admit(struct verbs_connection *connection) {
    struct verbs_endpoint *self = connection->endpoint;
    if (!connection->qp && has_room_for(connection)) take_queue_pair(connection);
    if (connection->state != CONNECTION_GREETING) return;
    if (connection->qp)
        list_remove(&connection->pool_node);
    else
        wait_for_room(connection);
    if (shortage(self) > 0) sweep_soon(self);
    if (!connection->qp || !connection->peer_qp) return;

    end_being_early(connection);
    int error = verbs_queue_pair_join(connection, connection->qp, verbs.devices,
                                      &connection->peer_address.port, connection->peer_qp);
    if (error == ETIMEDOUT) return; /* the neighbour was not found; the next greeting tries again */
    if (error) return verbs_fail(connection, "connect", verbs_cause(error).text);
    connection->state = CONNECTION_LISTENING;
    self->counters->verbs_connections++;
}

bool verbs_pool_advance(struct verbs_endpoint *self) {
    bool advanced = false;
    while (!list_is_empty(&self->waiting) && has_room_for(connection_at(self->waiting.next))) {
        struct verbs_connection *connection = connection_at(self->waiting.next);
        verbs_pool_admit(connection);
        if (connection->qp) verbs_greet(connection);
        advanced = true;
    }
    return advanced;
}

/* The first channels of a host's ranks get half of a card. The rest is for their further channels,
 * and for other jobs and the kernel. One queue pair of each share is for greetings. */
void verbs_pool_open(struct verbs_endpoint *self) {
    int64_t share = parameters.btl_verbs_queue_pairs;
    if (!share) share = verbs.devices->limits.max_qp / 2 / self->core->local_size;
    if (self->base->channel > 0) share /= CHANNEL_LIMIT;
    self->pool_limit = (int)max64(share - 1, FEWEST_CONNECTIONS);
    list_init(&self->open);
    list_init(&self->waiting);
    self->sweep.fire = sweep;
    self->thread_start = (struct task){.run = start_thread, .needs_process = true};
}

void verbs_pool_close(struct verbs_endpoint *self) {
    timer_stop(&self->sweep);
    task_cancel(&self->thread_start);
}
