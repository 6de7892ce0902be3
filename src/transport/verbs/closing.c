/* The end of a connection, which outlives its link.
 *
 *   leaving --(farewell acknowledged)--> stopped --(last receive)--> quiet --(polled)--> freed
 *
 * The farewell tells the peer that this end is about to stop answering, and that this is no
 * failure. It is the last send on the connection itself, so it cannot be lost or overtake a frame,
 * and the peer's card acknowledges it even while the peer computes. A connection that is not open
 * has no such way, and says its farewell in a greeting.
 *
 * Destroying a queue pair makes its driver discard its completions, and a buffer of the shared
 * receive queue that one of them names would never be posted again. So it is first stopped, and is
 * destroyed once the card has reported its last receive and a poll has emptied the completion
 * queue. Some drivers make no such report, so a timer stands in for it. */
#include "transport/verbs/verbs.h"

enum { LAST_RECEIVE_WAIT_NS = 1000000000 };

static void free_when_possible(struct verbs_connection *connection) {
    if (connection->is_quiet && list_is_empty(&connection->closing_node))
        list_append(&connection->endpoint->quiet, &connection->closing_node);
}

void verbs_note_last_receive(struct verbs_connection *connection) {
    connection->is_quiet = true;
    /* If the card stopped it, its failed completions have yet to say why. */
    if (connection->state != CONNECTION_STOPPED) return;
    timer_stop(&connection->timer);
    free_when_possible(connection);
}

static void assume_last_receive(struct timer *timer) {
    verbs_note_last_receive(container_of(timer, struct verbs_connection, timer));
}

void verbs_stop(struct verbs_connection *connection) {
    if (connection->state == CONNECTION_STOPPED) return free_when_possible(connection);
    connection->endpoint->leaving_count -= connection->state == CONNECTION_LEAVING;
    verbs_pool_forget(connection);
    verbs_stripes_free(connection);
    connection->state = CONNECTION_STOPPED;
    list_remove(&connection->closing_node);
    list_remove(&connection->greeting_node);
    timer_stop(&connection->timer);
    struct ibv_qp_attr next = {.qp_state = IBV_QPS_ERR};
    if (connection->qp && verbs.ibv.modify_qp(connection->qp, &next, IBV_QP_STATE) != 0)
        verbs_queue_pair_free(connection); /* the card is beyond use */
    if (connection->is_quiet || !connection->qp || connection->receive_block)
        return verbs_note_last_receive(connection);
    verbs_timer_start(connection, assume_last_receive, LAST_RECEIVE_WAIT_NS);
}

void verbs_take_farewell(struct verbs_connection *connection) {
    const struct sluice_core *core = connection->endpoint->core;
    if (connection->state == CONNECTION_STOPPED) return;
    verbs_stop(connection);
    if (!connection->link) return;
    if (list_is_empty(&connection->accesses))
        core->link_closed(connection->link);
    else
        core->link_failed(connection->link, "it closed its link during a put or get to its window");
}

static bool uses_program_memory(const struct verbs_connection *connection) {
    for (uint32_t request = connection->retired; request != connection->posted; request++)
        if (connection->work[request % SEND_DEPTH].reader) return true;
    return !list_is_empty(&connection->accesses) || verbs_stripes_are_reading(connection);
}

void verbs_disconnect(struct sluice_link *link) {
    struct verbs_connection *connection = link->state;
    link->state = connection->link = NULL;
    list_for_each (node, &connection->transfers) list_remove(node);
    list_remove(&connection->busy_node);
    if (link->has_failed || connection->state == CONNECTION_STOPPED ||
        uses_program_memory(connection)) {
        verbs_stop(connection);
        return verbs_accesses_fail(connection);
    }

    /* A peer that has never been heard from knows nothing that it would have to forget. */
    if (!connection->is_heard && !connection->epoch) return verbs_stop(connection);

    enum verbs_state state = connection->state;
    timer_stop(&connection->timer);
    list_remove(&connection->greeting_node);
    verbs_pool_forget(connection);
    connection->state = CONNECTION_LEAVING;
    connection->endpoint->leaving_count++;
    connection->has_farewell = state >= CONNECTION_OPEN;
    /* The peer of a drained connection may or may not still have its queue pair. */
    if (!connection->has_farewell || state == CONNECTION_DRAINED) verbs_greet(connection);
    if (!connection->has_farewell || connection->state == CONNECTION_STOPPED) return;
    if (verbs_queues_have_room(connection))
        verbs_post_farewell(connection);
    else
        list_append(&connection->endpoint->last_sends_due, &connection->closing_node);
}

bool verbs_closings_advance(struct verbs_endpoint *self, bool has_emptied_completions) {
    bool advanced = has_emptied_completions && !list_is_empty(&self->quiet);
    while (advanced && !list_is_empty(&self->quiet)) {
        struct verbs_connection *connection =
            container_of(list_pop(&self->quiet), struct verbs_connection, closing_node);
        verbs_queue_pair_free(connection); /* for the pool, even if the core keeps the link */
        if (!connection->link) verbs_connection_free(connection);
    }
    list_for_each (node, &self->last_sends_due) {
        struct verbs_connection *connection =
            container_of(node, struct verbs_connection, closing_node);
        if (!verbs_queues_have_room(connection)) continue;
        list_remove(node);
        if (connection->state == CONNECTION_LEAVING)
            verbs_post_farewell(connection);
        else
            verbs_pool_drain(connection);
        advanced = true;
    }
    return advanced;
}
