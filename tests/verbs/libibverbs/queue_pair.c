/* Queue pairs, reliable and datagram, with their state machine, and receive queues. */
#include "fabric.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

struct shared_receive_queue {
    struct ibv_srq verbs;
    fabric_offset receives;
    atomic_int children;
};

static atomic_int own_queue_pairs[MAX_CARDS];

static fabric_offset receives_make(const struct ibv_pd *pd, uint32_t depth) {
    fabric_offset offset =
        fabric_allocate(sizeof(struct shared_rq) + depth * sizeof(struct shared_receive));
    struct shared_rq *queue = fabric_at(offset);
    queue->depth = depth;
    queue->domain = pd->handle;
    return offset;
}

static int receives_add(struct shared_rq *queue, struct ibv_recv_wr *wr,
                        struct ibv_recv_wr **refused) {
    fabric_acquire(&queue->lock);
    for (; wr && wr->num_sge == 1 && queue->added - queue->taken < queue->depth; wr = wr->next)
        queue->entries[queue->added++ % queue->depth] =
            (struct shared_receive){wr->wr_id, *wr->sg_list};
    fabric_release(&queue->lock);
    if (!wr) return 0;
    *refused = wr;
    return wr->num_sge == 1 ? ENOMEM : EINVAL;
}

bool receive_take(struct shared_rq *queue, struct shared_receive *receive) {
    fabric_acquire(&queue->lock);
    bool found = queue->taken < queue->added;
    if (found) *receive = queue->entries[queue->taken++ % queue->depth];
    fabric_release(&queue->lock);
    return found;
}

static void receives_flush(struct shared_qp *qp) {
    for (struct shared_receive receive; receive_take(fabric_at(qp->receives), &receive);)
        completion_add(fabric_at(qp->receive_cq),
                       (struct ibv_wc){.wr_id = receive.id,
                                       .status = IBV_WC_WR_FLUSH_ERR,
                                       .qp_num = qp->number},
                       0);
}

int receives_post(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **refused) {
    struct shared_qp *shared = ((struct queue_pair *)qp)->shared;
    if (qp->srq || shared->state == IBV_QPS_RESET) {
        *refused = wr;
        return EINVAL;
    }
    int error = receives_add(fabric_at(shared->receives), wr, refused);
    if (shared->state == IBV_QPS_ERR) receives_flush(shared);
    return error;
}

int receives_post_shared(struct ibv_srq *srq, struct ibv_recv_wr *wr,
                         struct ibv_recv_wr **refused) {
    return receives_add(fabric_at(((struct shared_receive_queue *)srq)->receives), wr, refused);
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *srq_init_attr) {
    const struct ibv_srq_attr *shape = &srq_init_attr->attr;
    if (!settings.profile->has_srq) return refuse(EOPNOTSUPP);
    if (!shape->max_wr || shape->max_wr > MAX_WR || shape->max_sge > 1) return refuse(EINVAL);
    struct shared_receive_queue *srq = zeroed(sizeof *srq);
    srq->verbs = (struct ibv_srq){
        .context = pd->context, .srq_context = srq_init_attr->srq_context, .pd = pd};
    srq->receives = receives_make(pd, shape->max_wr);
    ((struct domain *)pd)->children++;
    return &srq->verbs;
}

int ibv_destroy_srq(struct ibv_srq *srq) {
    require(!((struct shared_receive_queue *)srq)->children,
            "a shared receive queue must outlive its queue pairs");
    ((struct domain *)srq->pd)->children--;
    free(srq);
    return 0;
}

static void count_as_child(const struct ibv_qp *qp, int change) {
    ((struct domain *)qp->pd)->children += change;
    ((struct completion_queue *)qp->send_cq)->children += change;
    ((struct completion_queue *)qp->recv_cq)->children += change;
    if (qp->srq) ((struct shared_receive_queue *)qp->srq)->children += change;
}

static struct shared_qp *claim_number(void) {
    for (int tries = 0; tries < MAX_QP; tries++) {
        uint32_t number = ++fabric->last_qp % (1 << 24);
        struct shared_qp *qp = &fabric->qps[number % MAX_QP];
        if (number > 1 && atomic_compare_exchange_strong(&qp->number, &(uint32_t){0}, number))
            return qp;
    }
    return NULL;
}

static void await_firmware(void) {
    if (settings.command_us) usleep((useconds_t)settings.command_us);
}

/* All processes draw on one card's queue pairs. */
static bool card_take_queue_pair(int number) {
    struct shared_card *card = &fabric->cards[number];
    fabric_acquire(&card->lock);
    bool has_room = card->queue_pairs < (uint64_t)settings.max_qp;
    card->queue_pairs += has_room;
    card->made_queue_pairs += has_room;
    if (card->queue_pairs > card->most_queue_pairs) card->most_queue_pairs = card->queue_pairs;
    fabric_release(&card->lock);
    if (has_room)
        require(++own_queue_pairs[number % MAX_CARDS] <= settings.max_qp_of_process,
                "a process has more queue pairs than STAND_IN_VERBS_MAX_QP_OF_PROCESS");
    return has_room;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr) {
    const struct ibv_qp_init_attr *shape = qp_init_attr;
    const struct ibv_qp_cap *cap = &shape->cap;
    if (shape->qp_type != IBV_QPT_RC && shape->qp_type != IBV_QPT_UD) return refuse(EOPNOTSUPP);
    if (!shape->send_cq || !shape->recv_cq || shape->send_cq->context != pd->context ||
        shape->recv_cq->context != pd->context || cap->max_send_wr > MAX_WR ||
        cap->max_send_sge > 1 || (shape->srq && shape->srq->context != pd->context) ||
        (!shape->srq && (cap->max_recv_wr > MAX_WR || cap->max_recv_sge > 1)))
        return refuse(EINVAL);
    if (cap->max_inline_data > settings.profile->max_inline)
        return settings.profile->inline_error ? refuse(settings.profile->inline_error) : NULL;
    if (!card_take_queue_pair(card_of(pd->context))) return refuse(settings.profile->full_error);
    struct shared_qp *shared = claim_number();
    require(shared, "the fabric has no more queue pairs");
    await_firmware();

    struct queue_pair *qp = zeroed(sizeof *qp + cap->max_send_wr * sizeof *qp->requests);
    qp->verbs = (struct ibv_qp){.context = pd->context,
                                .qp_context = shape->qp_context,
                                .pd = pd,
                                .send_cq = shape->send_cq,
                                .recv_cq = shape->recv_cq,
                                .srq = shape->srq,
                                .qp_num = shared->number,
                                .qp_type = shape->qp_type};
    qp->shared = shared;
    qp->limits = *cap;
    qp->signals_all = shape->sq_sig_all;
    count_as_child(&qp->verbs, 1);

    fabric_acquire(&shared->lock);
    shared->type = shape->qp_type;
    shared->pid = getpid();
    shared->card = card_of(pd->context);
    shared->async_events = ((struct context *)pd->context)->async_events;
    shared->handle = &qp->verbs;
    shared->domain = pd->handle;
    shared->has_srq = shape->srq;
    shared->is_unplugged = false;
    shared->receives = shape->srq ? ((struct shared_receive_queue *)shape->srq)->receives
                                  : receives_make(pd, cap->max_recv_wr);
    shared->receive_cq =
        (char *)((struct completion_queue *)shape->recv_cq)->shared - (char *)fabric;
    fabric_release(&shared->lock);
    return &qp->verbs;
}

int ibv_destroy_qp(struct ibv_qp *qp) {
    struct queue_pair *self = (struct queue_pair *)qp;
    struct context *context = (struct context *)qp->context;
    require(!self->unacknowledged, "a queue pair's events must be acknowledged");
    await_firmware();
    pthread_mutex_lock(&context->lock);
    if (self->is_busy) LIST_REMOVE(self, busy_node);
    fabric_acquire(&self->shared->lock);
    self->shared->state = IBV_QPS_RESET;
    fabric_release(&self->shared->lock);
    pthread_mutex_unlock(&context->lock);
    completions_discard(((struct completion_queue *)qp->send_cq)->shared, qp->qp_num);
    completions_discard(((struct completion_queue *)qp->recv_cq)->shared, qp->qp_num);
    self->shared->number = 0;
    count_as_child(qp, -1);
    fabric->cards[context->card].queue_pairs--;
    own_queue_pairs[context->card % MAX_CARDS]--;
    free(self);
    return 0;
}

void queue_pair_break(struct shared_qp *qp) {
    if (qp->state == IBV_QPS_ERR) return;
    qp->state = IBV_QPS_ERR;
    if (!qp->has_srq)
        receives_flush(qp);
    else if (settings.profile->reports_last_receive)
        async_event_raise(qp->async_events, IBV_EVENT_QP_LAST_WQE_REACHED, qp->handle, qp->number);
}

/* The steps of ibv_modify_qp(3). Each takes exactly its required attributes; the optional ones,
 * and the states for draining and resetting a queue pair, are left out of the stand-in. */
static bool step_is_valid(const struct shared_qp *qp, enum ibv_qp_state next, int mask) {
    static const int reliable[] = {
        [IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
        [IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                        IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
        [IBV_QPS_RTS] = IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT |
                        IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT};
    static const int datagram[] = {[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY,
                                   [IBV_QPS_RTS] = IBV_QP_SQ_PSN};
    if (next == IBV_QPS_ERR) return qp->state != IBV_QPS_RESET && mask == IBV_QP_STATE;
    return next == qp->state + 1 && next <= IBV_QPS_RTS &&
           mask == (IBV_QP_STATE | (qp->type == IBV_QPT_RC ? reliable : datagram)[next]);
}

static bool values_are_valid(const struct ibv_qp_attr *attr, int mask) {
    if (mask & IBV_QP_PORT)
        return attr->port_num == PORT &&
               attr->pkey_index < (settings.profile->is_roce ? 1 : MAX_KEYS);
    if (mask & IBV_QP_AV)
        return path_is_valid(&attr->ah_attr) && attr->path_mtu >= IBV_MTU_256 &&
               attr->path_mtu <= (settings.profile->is_roce ? IBV_MTU_1024 : IBV_MTU_4096) &&
               attr->max_dest_rd_atomic <= MAX_READS && attr->min_rnr_timer < 32;
    if (mask & IBV_QP_TIMEOUT)
        return attr->timeout < 32 && attr->retry_cnt < 8 && attr->rnr_retry < 8 &&
               attr->max_rd_atomic <= MAX_READS;
    return true;
}

static void take_step(struct queue_pair *qp, const struct ibv_qp_attr *attr) {
    struct shared_qp *shared = qp->shared;
    switch (attr->qp_state) {
    case IBV_QPS_INIT:
        shared->access = attr->qp_access_flags;
        shared->qkey = attr->qkey;
        shared->partition = settings.keys[attr->pkey_index];
        break;
    case IBV_QPS_RTR:
        shared->peer = attr->dest_qp_num;
        shared->first_psn = attr->rq_psn;
        shared->max_reads = attr->max_dest_rd_atomic;
        break;
    case IBV_QPS_RTS:
        qp->attributes.sq_psn = attr->sq_psn;
        qp->attributes.timeout = attr->timeout;
        qp->attributes.retry_cnt = attr->retry_cnt;
        qp->attributes.rnr_retry = attr->rnr_retry;
        qp->attributes.max_rd_atomic = attr->max_rd_atomic;
        break;
    default:
        queue_pair_break(shared);
    }
    shared->state = qp->verbs.state = attr->qp_state;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask) {
    struct queue_pair *self = (struct queue_pair *)qp;
    struct context *context = (struct context *)qp->context;
    await_firmware();
    pthread_mutex_lock(&context->lock);
    fabric_acquire(&self->shared->lock);
    bool is_valid =
        step_is_valid(self->shared, attr->qp_state, attr_mask) && values_are_valid(attr, attr_mask);
    int error = is_valid ? 0 : EINVAL;
    if (!error && attr_mask & IBV_QP_AV)
        error = path_resolve(qp->context, &attr->ah_attr, &self->peer_card);
    if (!error) take_step(self, attr);
    fabric_release(&self->shared->lock);
    sends_run(self);
    pthread_mutex_unlock(&context->lock);
    return error;
}
