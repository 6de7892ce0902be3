/* Send queues. A request runs as soon as it is posted. If the responder is not ready or does not
 * answer, the context's thread tries again, as a card would while the program computes or sleeps.
 *
 * A request holds its place in the queue until its completion, or a later one, has been polled. A
 * queue pair in the error state completes every request that is left, signalled or not. */
#include "fabric.h"

#include <errno.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { RETRY_PAUSE_US = 1000, RNR_FOR_EVER = 7 };

static int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

/* Each try waits 4.096 microseconds times 2 to the power of the timeout, or for ever if that is 0.
 */
static bool should_retry(struct queue_pair *qp, enum ibv_wc_status status) {
    const struct ibv_qp_attr *limits = &qp->attributes;
    if (status != IBV_WC_RETRY_EXC_ERR) {
        qp->unanswered_since_ns = 0;
        return status == IBV_WC_RNR_RETRY_EXC_ERR &&
               (limits->rnr_retry == RNR_FOR_EVER || qp->not_ready_count++ < limits->rnr_retry);
    }
    if (!qp->unanswered_since_ns) qp->unanswered_since_ns = now_ns();
    int64_t patience = (limits->retry_cnt + 1) * (INT64_C(4096) << limits->timeout);
    return !limits->timeout || now_ns() - qp->unanswered_since_ns < patience;
}

static bool datagram_is_lost(void) {
    static atomic_int count;
    return settings.drop_every && ++count % settings.drop_every == 0;
}

static enum ibv_wc_status execute(struct queue_pair *qp, const struct send_request *request) {
    bool is_read = request->wr.opcode == IBV_WR_RDMA_READ || opcode_is_atomic(request->wr.opcode),
         is_datagram = qp->verbs.qp_type == IBV_QPT_UD;
    if (qp->shared->state == IBV_QPS_ERR) return IBV_WC_WR_FLUSH_ERR;
    if (request->bytes.length > (is_datagram ? MTU_BYTES : MAX_MESSAGE)) return IBV_WC_LOC_LEN_ERR;
    if (opcode_is_atomic(request->wr.opcode) && request->bytes.length != sizeof(uint64_t))
        return IBV_WC_LOC_LEN_ERR;
    if (!(request->wr.send_flags & IBV_SEND_INLINE) &&
        !region_allows(qp->verbs.pd->handle, request->bytes, is_read ? IBV_ACCESS_LOCAL_WRITE : 0))
        return IBV_WC_LOC_PROT_ERR;
    if (!is_datagram) return respond(qp, request);
    if (!datagram_is_lost()) respond(qp, request);
    return IBV_WC_SUCCESS;
}

static enum ibv_wc_opcode completion_opcode(enum ibv_wr_opcode opcode) {
    static const enum ibv_wc_opcode opcodes[] = {[IBV_WR_RDMA_WRITE] = IBV_WC_RDMA_WRITE,
                                                 [IBV_WR_SEND] = IBV_WC_SEND,
                                                 [IBV_WR_SEND_WITH_IMM] = IBV_WC_SEND,
                                                 [IBV_WR_RDMA_READ] = IBV_WC_RDMA_READ,
                                                 [IBV_WR_ATOMIC_CMP_AND_SWP] = IBV_WC_COMP_SWAP,
                                                 [IBV_WR_ATOMIC_FETCH_AND_ADD] = IBV_WC_FETCH_ADD};
    return opcodes[opcode];
}

static void complete(struct queue_pair *qp, const struct send_request *request,
                     enum ibv_wc_status status) {
    const struct ibv_send_wr *wr = &request->wr;
    qp->executed++;
    qp->not_ready_count = 0;
    /* There mlx5 delivers a short read in its completion, and the CPU copies it to its place. */
    require(!qp->signals_all || wr->opcode != IBV_WR_RDMA_READ || !wr->num_sge ||
                !region_is_on_gpu(request->bytes.lkey),
            "a queue pair with sq_sig_all reads into a GPU's memory");
    if (status == IBV_WC_SUCCESS && !qp->signals_all && !(wr->send_flags & IBV_SEND_SIGNALED))
        return;
    struct ibv_wc completion = {.wr_id = wr->wr_id,
                                .status = status,
                                .opcode = completion_opcode(wr->opcode),
                                .qp_num = qp->verbs.qp_num};
    completion_add(((struct completion_queue *)qp->verbs.send_cq)->shared, completion,
                   qp->executed);
    if (status == IBV_WC_SUCCESS) return;
    fabric_acquire(&qp->shared->lock);
    queue_pair_break(qp->shared);
    fabric_release(&qp->shared->lock);
}

static void note_whether_busy(struct queue_pair *qp) {
    struct context *context = (struct context *)qp->verbs.context;
    if (qp->is_busy == (qp->executed < qp->posted)) return;
    qp->is_busy = !qp->is_busy;
    if (qp->is_busy) {
        LIST_INSERT_HEAD(&context->busy, qp, busy_node);
        pthread_cond_signal(&context->has_work);
    } else {
        LIST_REMOVE(qp, busy_node);
    }
}

void sends_run(struct queue_pair *qp) {
    while (qp->executed < qp->posted) {
        const struct send_request *request = &qp->requests[qp->executed % qp->limits.max_send_wr];
        enum ibv_wc_status status = execute(qp, request);
        if (should_retry(qp, status)) break;
        complete(qp, request, status);
    }
    note_whether_busy(qp);
}

static bool opcode_is_valid(const struct queue_pair *qp, const struct ibv_send_wr *wr) {
    bool is_send = wr->opcode == IBV_WR_SEND || wr->opcode == IBV_WR_SEND_WITH_IMM;
    if (qp->verbs.qp_type == IBV_QPT_UD)
        return is_send && wr->wr.ud.ah && wr->wr.ud.ah->pd == qp->verbs.pd;
    if (wr->opcode == IBV_WR_RDMA_READ ||
        (opcode_is_atomic(wr->opcode) && settings.profile->has_atomics))
        return qp->attributes.max_rd_atomic && !(wr->send_flags & IBV_SEND_INLINE);
    return is_send || wr->opcode == IBV_WR_RDMA_WRITE;
}

static int enqueue(struct queue_pair *qp, const struct ibv_send_wr *wr) {
    if (qp->shared->state < IBV_QPS_RTS || !opcode_is_valid(qp, wr) ||
        (uint32_t)wr->num_sge > qp->limits.max_send_sge)
        return EINVAL;
    if (qp->posted - qp->retired == qp->limits.max_send_wr) return ENOMEM;
    struct send_request *request = &qp->requests[qp->posted % qp->limits.max_send_wr];
    request->wr = *wr;
    request->bytes = wr->num_sge ? *wr->sg_list : (struct ibv_sge){0};
    if (wr->send_flags & IBV_SEND_INLINE && request->bytes.length) {
        if (request->bytes.length > qp->limits.max_inline_data) return ENOMEM;
        memcpy(request->inline_data, (void *)request->bytes.addr, request->bytes.length);
        request->bytes.addr = (uintptr_t)request->inline_data;
    }
    qp->posted++;
    return 0;
}

int sends_post(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **refused) {
    struct queue_pair *self = (struct queue_pair *)qp;
    struct context *context = (struct context *)qp->context;
    int error = 0;
    pthread_mutex_lock(&context->lock);
    while (wr && !(error = enqueue(self, wr))) wr = wr->next;
    if (settings.defer)
        note_whether_busy(self);
    else
        sends_run(self);
    pthread_mutex_unlock(&context->lock);
    if (error) *refused = wr;
    return error;
}

void *card_run(void *context) {
    struct context *self = context;
    pthread_mutex_lock(&self->lock);
    while (!self->is_closing) {
        if (LIST_EMPTY(&self->busy)) {
            pthread_cond_wait(&self->has_work, &self->lock);
            continue;
        }
        pthread_mutex_unlock(&self->lock);
        usleep(RETRY_PAUSE_US);
        pthread_mutex_lock(&self->lock);
        for (struct queue_pair *qp = LIST_FIRST(&self->busy), *next; qp; qp = next) {
            next = LIST_NEXT(qp, busy_node);
            sends_run(qp);
        }
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}
