/* The end of a queue pair. Destroying one makes its driver discard its completions, and a buffer of
 * the shared receive queue that one of them names would never be posted again. So it takes steps:
 *
 *   stopped --(the card has used its last buffer)--> quiet --(no completion is left)--> destroyed
 *
 * The card's word may never come: older soft-RoCE gives none, and a queue pair that had failed gave
 * it earlier. A wait that is far longer than a card needs then stands in for it. */
#include "base/report.h"
#include "transport/verbs/verbs.h"

#include <stdlib.h>

enum { PATIENCE_NS = 1000000000 };

struct drain {
    struct ibv_qp *qp;
    struct timer patience;
    struct list node; /* in `stopped` or `quiet` */
};

static struct list stopped = LIST_INITIALIZER(stopped), quiet = LIST_INITIALIZER(quiet);

static void become_quiet(struct drain *drain) {
    timer_stop(&drain->patience);
    list_remove(&drain->node);
    list_append(&quiet, &drain->node);
}

static void lose_patience(struct timer *timer) {
    become_quiet(container_of(timer, struct drain, patience));
}

void drain_begin(struct ibv_qp *qp) {
    if (ibv.modify_qp(qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE) != 0) {
        ibv.destroy_qp(qp); /* the only other way to stop it */
        return;
    }
    struct drain *drain = allocate_or_abort(sizeof *drain, "a connection");
    drain->qp = qp;
    drain->patience.fire = lose_patience;
    timer_start(&drain->patience, PATIENCE_NS);
    list_append(&stopped, &drain->node);
}

void drain_note_last_receive(const struct ibv_qp *qp) {
    list_for_each (node, &stopped) {
        struct drain *drain = container_of(node, struct drain, node);
        if (drain->qp == qp) become_quiet(drain);
    }
}

void drains_finish(void) {
    list_for_each (node, &quiet) {
        struct drain *drain = container_of(node, struct drain, node);
        list_remove(node);
        ibv.destroy_qp(drain->qp);
        free(drain);
    }
}

void drains_close(void) {
    list_for_each (node, &stopped) become_quiet(container_of(node, struct drain, node));
    drains_finish();
}
