/* The card at the other end. It ignores packets for a queue pair that cannot receive or that
 * expects another peer, and a request that breaks its rules stops its queue pair too. */
#include "fabric.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

enum { PSN_MASK = (1 << 24) - 1 };

/* A process that has died gives no answer. */
static enum ibv_wc_status copy(pid_t pid, struct ibv_sge own, uint64_t address, bool is_read) {
    struct iovec here = {(void *)own.addr, own.length}, there = {(void *)address, own.length};
    ssize_t moved = !own.length ? kill(pid, 0)
                    : is_read   ? process_vm_readv(pid, &here, 1, &there, 1, 0)
                                : process_vm_writev(pid, &here, 1, &there, 1, 0);
    if (moved == (ssize_t)own.length) return IBV_WC_SUCCESS;
    require(moved < 0 && errno == ESRCH, "registered memory must stay mapped and within reach");
    return IBV_WC_RETRY_EXC_ERR;
}

static struct ibv_sge own_bytes(const struct send_request *request) {
    return request->wr.send_flags & IBV_SEND_INLINE ? request->bytes
                                                    : region_locate(request->bytes);
}

/* A datagram is placed behind room for a global routing header, whether or not it has one. */
static enum ibv_wc_status respond_to_send(const struct shared_qp *qp,
                                          const struct shared_qp *source,
                                          const struct send_request *request) {
    struct shared_rq *queue = fabric_at(qp->receives);
    struct shared_receive receive;
    if (!receive_take(queue, &receive)) {
        fabric->cards[qp->card].not_ready += qp->type == IBV_QPT_RC;
        return kill(qp->pid, 0) == 0 ? IBV_WC_RNR_RETRY_EXC_ERR : IBV_WC_RETRY_EXC_ERR;
    }
    uint32_t header = qp->type == IBV_QPT_UD ? sizeof(struct ibv_grh) : 0;
    bool has_immediate = request->wr.opcode == IBV_WR_SEND_WITH_IMM;
    struct ibv_wc completion = {.wr_id = receive.id,
                                .opcode = IBV_WC_RECV,
                                .byte_len = header + request->bytes.length,
                                .imm_data = has_immediate ? request->wr.imm_data : UINT32_MAX,
                                .wc_flags = has_immediate ? IBV_WC_WITH_IMM : 0,
                                .qp_num = qp->number,
                                .src_qp = source->number,
                                .slid = (uint16_t)(source->card + 1)};
    enum ibv_wc_status status;
    if (completion.byte_len > receive.place.length) {
        completion.status = IBV_WC_LOC_LEN_ERR;
        status = IBV_WC_REM_INV_REQ_ERR;
    } else if (!region_allows(queue->domain, receive.place, IBV_ACCESS_LOCAL_WRITE)) {
        completion.status = IBV_WC_LOC_PROT_ERR;
        status = IBV_WC_REM_OP_ERR;
    } else {
        status =
            copy(qp->pid, own_bytes(request), region_locate(receive.place).addr + header, false);
    }
    if (status != IBV_WC_RETRY_EXC_ERR) completion_add(fabric_at(qp->receive_cq), completion, 0);
    return status;
}

static enum ibv_wc_status respond_to_rdma(const struct shared_qp *qp,
                                          const struct queue_pair *requester,
                                          const struct send_request *request) {
    bool is_read = request->wr.opcode == IBV_WR_RDMA_READ;
    uint32_t access = is_read ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE;
    struct ibv_sge target = {request->wr.wr.rdma.remote_addr, request->bytes.length,
                             request->wr.wr.rdma.rkey};
    if (is_read && requester->attributes.max_rd_atomic > qp->max_reads)
        return IBV_WC_REM_INV_REQ_ERR;
    if (!(qp->access & access) || !region_allows(qp->domain, target, access))
        return IBV_WC_REM_ACCESS_ERR;
    return copy(qp->pid, own_bytes(request), region_locate(target).addr, is_read);
}

static enum ibv_wc_status respond_to_atomic(const struct shared_qp *qp,
                                            const struct queue_pair *requester,
                                            const struct send_request *request) {
    const struct ibv_send_wr *wr = &request->wr;
    uint64_t before = 0, after;
    struct ibv_sge target = {wr->wr.atomic.remote_addr, sizeof before, wr->wr.atomic.rkey};
    if (target.addr % sizeof before || requester->attributes.max_rd_atomic > qp->max_reads)
        return IBV_WC_REM_INV_REQ_ERR;
    if (!(qp->access & IBV_ACCESS_REMOTE_ATOMIC) ||
        !region_allows(qp->domain, target, IBV_ACCESS_REMOTE_ATOMIC))
        return IBV_WC_REM_ACCESS_ERR;
    uint64_t address = region_locate(target).addr;
    bool is_sum = wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
    fabric_acquire(&fabric->cards[qp->card].lock);
    enum ibv_wc_status status =
        copy(qp->pid, (struct ibv_sge){(uintptr_t)&before, sizeof before, 0}, address, true);
    after = is_sum ? before + wr->wr.atomic.compare_add : wr->wr.atomic.swap;
    if (status == IBV_WC_SUCCESS && (is_sum || before == wr->wr.atomic.compare_add))
        status =
            copy(qp->pid, (struct ibv_sge){(uintptr_t)&after, sizeof after, 0}, address, false);
    fabric_release(&fabric->cards[qp->card].lock);
    if (status == IBV_WC_SUCCESS) memcpy((void *)own_bytes(request).addr, &before, sizeof before);
    return status;
}

/* Two ports talk if they are in one partition, and at least one is a full member of it. */
static bool packets_pass(const struct shared_qp *one, const struct shared_qp *other) {
    return !one->is_unplugged && !other->is_unplugged && !card_is_dead(one->card) &&
           !card_is_dead(other->card) &&
           fabric->cards[one->card].subnet == fabric->cards[other->card].subnet &&
           ((one->partition ^ other->partition) & ~FULL_MEMBER) == 0 &&
           (one->partition | other->partition) > FULL_MEMBER;
}

static bool is_addressed(const struct shared_qp *qp, const struct queue_pair *requester,
                         const struct ibv_send_wr *wr) {
    if ((qp->state != IBV_QPS_RTR && qp->state != IBV_QPS_RTS) ||
        !packets_pass(qp, requester->shared) || qp->type != requester->verbs.qp_type)
        return false;
    if (qp->type == IBV_QPT_UD)
        return ((struct address_handle *)wr->wr.ud.ah)->card == qp->card &&
               wr->wr.ud.remote_qkey == qp->qkey;
    return requester->peer_card == qp->card && qp->peer == requester->verbs.qp_num &&
           ((qp->first_psn ^ requester->attributes.sq_psn) & PSN_MASK) == 0;
}

enum ibv_wc_status respond(const struct queue_pair *requester, const struct send_request *request) {
    const struct ibv_send_wr *wr = &request->wr;
    bool is_reliable = requester->verbs.qp_type == IBV_QPT_RC;
    uint32_t number = is_reliable ? requester->shared->peer : wr->wr.ud.remote_qpn;
    struct shared_qp *qp = &fabric->qps[number % MAX_QP];
    enum ibv_wc_status status = IBV_WC_RETRY_EXC_ERR;
    fabric_acquire(&qp->lock);
    if (qp->number == number && is_addressed(qp, requester, wr)) {
        if (opcode_is_atomic(wr->opcode))
            status = respond_to_atomic(qp, requester, request);
        else if (wr->opcode == IBV_WR_RDMA_READ || wr->opcode == IBV_WR_RDMA_WRITE)
            status = respond_to_rdma(qp, requester, request);
        else
            status = respond_to_send(qp, requester->shared, request);
    }
    if (status == IBV_WC_SUCCESS) {
        fabric->cards[qp->card].bytes += request->bytes.length;
        fabric->cards[requester->shared->card].bytes += request->bytes.length;
    }
    if (is_reliable && status != IBV_WC_SUCCESS && status != IBV_WC_RETRY_EXC_ERR &&
        status != IBV_WC_RNR_RETRY_EXC_ERR)
        queue_pair_break(qp);
    fabric_release(&qp->lock);
    return status;
}

void stand_in_unplug(void) {
    pid_t self = getpid();
    for (uint32_t q = 0; q < MAX_QP && q <= fabric->last_qp; q++)
        if (fabric->qps[q].number && fabric->qps[q].pid == self) fabric->qps[q].is_unplugged = true;
}
