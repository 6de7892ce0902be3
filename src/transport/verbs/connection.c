/* A reliable connection carries each frame as one send, whose immediate value tells the receiver
 * which of its connections that is.
 *
 * A small frame is copied into the work request, and only now and then asks for a completion, which
 * retires all the requests before it. Any other holds a shared buffer, so it always asks. */
#include "base/map.h"
#include "base/report.h"
#include "config/parameters.h"
#include "transport/verbs/verbs.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    SIGNAL_EVERY = SEND_DEPTH / 4,
    MOST_SLOTS_HELD = 16,
    MOST_READS = 16,
    COMMON_INLINE = 96,       /* what Broadcom's and Intel's cards take */
    RETRY_LIMIT = 6,          /* soft-RoCE takes the most, 7, to mean "for ever" */
    RETRY_FOR_EVER = 7,       /* as every card does for a receiver that is not ready */
    NOT_READY_PAUSE_CODE = 12 /* 0.64 ms */
};

#define FAREWELL_BIT (1U << 31) /* in the immediate value */

struct verbs_connection *verbs_connection_at(const struct verbs_endpoint *self, uint32_t index) {
    return index < self->connection_capacity ? self->connections[index] : NULL;
}

static void enter_in_table(struct verbs_connection *connection) {
    struct verbs_endpoint *self = connection->endpoint;
    uint32_t index = self->first_free;
    while (verbs_connection_at(self, index)) index++;
    self->first_free = index + 1;
    if (index == self->connection_capacity) {
        self->connection_capacity = 2 * self->connection_capacity + 16;
        struct verbs_connection **larger =
            allocate_or_abort(self->connection_capacity * sizeof *self->connections, "connections");
        if (index) memcpy(larger, self->connections, index * sizeof *self->connections);
        free(self->connections);
        self->connections = larger;
    }
    self->connections[connection->index = index] = connection;
}

void verbs_fail(struct verbs_connection *connection, const char *action, const char *cause) {
    char text[512];
    (void)snprintf(text, sizeof text, "%s could not %s: %s", verbs.devices->name, action, cause);
    if (connection->state == CONNECTION_STOPPED) return;
    verbs_stop(connection);
    if (connection->link) connection->endpoint->core->link_failed(connection->link, text);
}

void verbs_connect(struct sluice_link *link, const void *address, size_t size) {
    struct verbs_connection *connection = allocate_or_abort(sizeof *connection, "a connection");
    link->state = connection;
    connection->endpoint = link->endpoint->state;
    connection->link = link;
    connection->peer = link->peer;
    connection->state = CONNECTION_GREETING;
    list_init(&connection->accesses);
    list_init(&connection->greeting_node);
    list_init(&connection->pool_node);
    list_init(&connection->closing_node);
    list_init(&connection->transfers);
    list_init(&connection->busy_node);
    memcpy(&connection->peer_address, address, (size_t)min64(size, sizeof(struct verbs_address)));
    enter_in_table(connection);
    if (auth_random(connection->challenge, AUTH_CHALLENGE_SIZE) != 0)
        verbs_fail(connection, "greet it", "the kernel gave no random bytes");
    else if (!connection->endpoint->is_accepting)
        verbs_greet(connection);
}

/* No query tells how much a card can send inline, so this asks for less until it agrees. Broadcom's
 * provider refuses without setting errno. A size that it has taken before is not the cause. */
static struct ibv_qp *create_queue_pair(struct verbs_connection *connection) {
    struct verbs_endpoint *self = connection->endpoint;
    for (uint32_t wish = self->inline_wish;;
         wish = wish > COMMON_INLINE ? COMMON_INLINE : wish / 2) {
        struct ibv_qp_init_attr shape = {.qp_context = connection,
                                         .send_cq = self->rails->completions,
                                         .recv_cq = self->rails->completions,
                                         .srq = self->receives,
                                         .cap = {SEND_DEPTH,
                                                 self->receives ? 0 : (uint32_t)self->block_buffers,
                                                 1, !self->receives, wish},
                                         .qp_type = IBV_QPT_RC};
        errno = EINVAL;
        struct ibv_qp *qp = verbs.ibv.create_qp(self->rails->domain, &shape);
        connection->inline_limit = shape.cap.max_inline_data;
        if (qp) self->inline_wish = wish;
        if (qp || errno == ENOMEM || !wish || self->pool_count) return qp;
    }
}

int verbs_queue_pair_start(struct ibv_qp *qp, const struct verbs_device *device) {
    struct ibv_qp_attr next = {.qp_state = IBV_QPS_INIT,
                               .qp_access_flags = device == verbs.devices ? verbs_remote_access()
                                                                          : IBV_ACCESS_REMOTE_READ,
                               .pkey_index = device->partition_index,
                               .port_num = device->port_number};
    return verbs.ibv.modify_qp(
        qp, &next, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
}

int verbs_queue_pair_make(struct verbs_connection *connection) {
    if (!(connection->qp = create_queue_pair(connection))) return errno;
    connection->endpoint->pool_count++;
    connection->work = allocate_or_abort(SEND_DEPTH * sizeof *connection->work, "a connection");
    int error = verbs_queue_pair_start(connection->qp, verbs.devices);
    if (!error && !verbs_receives_add(connection)) error = errno;
    if (error) verbs_queue_pair_free(connection);
    return error;
}

uint8_t verbs_read_depth(void) {
    int64_t depth = MOST_READS;
    for (int d = 0; d < verbs.device_count; d++) {
        const struct ibv_device_attr *limits = &verbs.devices[d].limits;
        depth = min64(depth, min64(limits->max_qp_rd_atom, limits->max_qp_init_rd_atom));
    }
    return (uint8_t)depth;
}

/* Packet numbers start at random, so that no earlier user of the queue pair's number is heard. */
static uint32_t first_packet(const uint8_t *challenge, uint32_t epoch) {
    return hash_bytes(epoch, challenge, AUTH_CHALLENGE_SIZE) % (1 << 24);
}

int verbs_queue_pair_join(const struct verbs_connection *connection, struct ibv_qp *qp,
                          const struct verbs_device *device, const struct verbs_port *peer_port,
                          uint32_t peer_qp) {
    uint8_t reads = (uint8_t)min64(verbs_read_depth(), connection->peer_reads);
    struct ibv_qp_attr next = {.qp_state = IBV_QPS_RTR,
                               .ah_attr = verbs_path_to(device, peer_port),
                               .path_mtu = (enum ibv_mtu)min64(device->address.mtu, peer_port->mtu),
                               .dest_qp_num = peer_qp,
                               .rq_psn =
                                   first_packet(connection->peer_challenge, connection->epoch),
                               .sq_psn = first_packet(connection->challenge, connection->epoch),
                               .max_dest_rd_atomic = reads,
                               .max_rd_atomic = reads,
                               .min_rnr_timer = NOT_READY_PAUSE_CODE,
                               .timeout = (uint8_t)parameters.btl_verbs_timeout,
                               .retry_cnt = RETRY_LIMIT,
                               .rnr_retry = RETRY_FOR_EVER};
    int error =
        verbs.ibv.modify_qp(qp, &next,
                            IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                                IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    next.qp_state = IBV_QPS_RTS;
    if (error) return error;
    return verbs.ibv.modify_qp(qp, &next,
                               IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC |
                                   IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY);
}

static struct verbs_work retire_oldest(struct verbs_connection *connection) {
    struct verbs_endpoint *self = connection->endpoint;
    struct verbs_work *work = &connection->work[connection->retired++ % SEND_DEPTH];
    self->completion_room++;
    if (work->slot) {
        verbs_slot_return(self, work->slot);
        connection->slots_held--;
    }
    return *work;
}

void verbs_queue_pair_free(struct verbs_connection *connection) {
    if (!connection->qp) return;
    verbs_stripes_free(connection);
    verbs.ibv.destroy_qp(connection->qp);
    while (connection->retired != connection->posted) retire_oldest(connection);
    verbs_memory_free(connection->endpoint, connection->receive_block);
    free(connection->work);
    connection->qp = NULL;
    connection->receive_block = NULL;
    connection->work = NULL;
    connection->endpoint->pool_count--;
}

void verbs_connection_free(struct verbs_connection *connection) {
    struct verbs_endpoint *self = connection->endpoint;
    verbs_queue_pair_free(connection);
    timer_stop(&connection->timer);
    list_remove(&connection->closing_node);
    self->connections[connection->index] = NULL;
    self->first_free = (uint32_t)min64(self->first_free, connection->index);
    free(connection);
}

void verbs_connections_free(struct verbs_endpoint *self) {
    for (uint32_t index = 0; index < self->connection_capacity; index++)
        if (self->connections[index]) verbs_connection_free(self->connections[index]);
    free(self->connections);
}

/* When there is no room, some request has asked for a completion, so a sleep will end. */
bool verbs_queues_have_room(const struct verbs_connection *connection) {
    return connection->endpoint->completion_room > 0 &&
           connection->posted - connection->retired < SEND_DEPTH;
}

bool verbs_takes_requests(struct verbs_connection *connection) {
    if (likely(connection->state == CONNECTION_OPEN)) return verbs_queues_have_room(connection);
    if (connection->state == CONNECTION_IDLE) {
        connection->state = CONNECTION_GREETING;
        verbs_greet(connection);
    }
    return false;
}

static void post(struct verbs_connection *connection, struct ibv_send_wr *request,
                 struct verbs_work work) {
    connection->work[connection->posted++ % SEND_DEPTH] = work;
    request->wr_id = work_id(WORK_SEND, connection->index, connection->posted);
    request->imm_data = htobe32(connection->peer_index | (work.is_farewell ? FAREWELL_BIT : 0));
    connection->endpoint->completion_room--;
    connection->sent += request->opcode == IBV_WR_SEND_WITH_IMM;
    if (work.is_signalled) {
        request->send_flags |= IBV_SEND_SIGNALED;
        connection->signalled = connection->posted;
    }
    struct ibv_send_wr *refused;
    int error = ibv_post_send(connection->qp, request, &refused);
    if (unlikely(error)) verbs_fail(connection, "queue a send", verbs_cause(error).text);
}

bool verbs_takes_frames(struct verbs_connection *connection) {
    return verbs_takes_requests(connection) && connection->slots_held < MOST_SLOTS_HELD;
}

void *verbs_reserve(struct sluice_link *link, const struct sluice_frame *frame) {
    struct verbs_endpoint *self = link->endpoint->state;
    if (!verbs_takes_frames(link->state) || !(self->reserved = verbs_slot_take(self))) return NULL;
    *self->reserved->frame = *frame;
    return self->reserved->frame + 1;
}

void verbs_commit(struct sluice_link *link) {
    struct verbs_connection *connection = link->state;
    struct verbs_endpoint *self = connection->endpoint;
    struct verbs_slot *slot = self->reserved;
    struct ibv_sge bytes = {(uintptr_t)slot->frame, sizeof *slot->frame + slot->frame->length,
                            slot->key};
    struct ibv_send_wr request = {.sg_list = &bytes, .num_sge = 1, .opcode = IBV_WR_SEND_WITH_IMM};
    if (bytes.length <= connection->inline_limit) {
        /* An idle connection keeps the room of its unsignalled sends, so those get half at most. */
        bool is_due = connection->posted - connection->signalled >= SIGNAL_EVERY - 1 ||
                      self->completion_room < self->signal_all_below;
        request.send_flags = IBV_SEND_INLINE;
        post(connection, &request, (struct verbs_work){.is_signalled = is_due});
        verbs_slot_return(self, slot);
    } else {
        connection->slots_held++;
        post(connection, &request, (struct verbs_work){.slot = slot, .is_signalled = true});
    }
}

void verbs_post_rdma(struct verbs_connection *connection, enum ibv_wr_opcode opcode,
                     struct ibv_sge *own, uint64_t address, uint32_t key, struct verbs_work work) {
    struct ibv_send_wr request = {
        .sg_list = own, .num_sge = 1, .opcode = opcode, .wr.rdma = {address, key}};
    if (opcode == IBV_WR_RDMA_WRITE && own->length <= connection->inline_limit)
        request.send_flags = IBV_SEND_INLINE;
    work.is_signalled = true;
    post(connection, &request, work);
}

void verbs_post_atomic(struct verbs_connection *connection, const struct sluice_access *atomic,
                       struct ibv_sge *old, uint64_t address, uint32_t key,
                       struct verbs_work work) {
    bool adds = atomic->operation == SLUICE_FETCH_ADD;
    struct ibv_send_wr request = {
        .sg_list = old,
        .num_sge = 1,
        .opcode = adds ? IBV_WR_ATOMIC_FETCH_AND_ADD : IBV_WR_ATOMIC_CMP_AND_SWP,
        .wr.atomic = {address, adds ? atomic->operand : atomic->expected, atomic->operand, key}};
    work.is_signalled = true;
    post(connection, &request, work);
}

/* Only a completion proves that frames arrived, so an empty send follows those that asked for none.
 */
bool verbs_flush(struct verbs_connection *connection) {
    if (connection->state == CONNECTION_STOPPED) return true;
    if (connection->signalled != connection->posted && verbs_queues_have_room(connection))
        post(connection, &(struct ibv_send_wr){.opcode = IBV_WR_SEND_WITH_IMM},
             (struct verbs_work){.is_signalled = true});
    return connection->retired == connection->posted;
}

bool verbs_is_flushed(struct sluice_link *link) {
    return verbs_flush(link->state);
}

void verbs_post_farewell(struct verbs_connection *connection) {
    post(connection, &(struct ibv_send_wr){.opcode = IBV_WR_SEND_WITH_IMM},
         (struct verbs_work){.is_signalled = true, .is_farewell = true});
}

/* NULL if the completion outlived its connection. */
static struct verbs_connection *connection_of(const struct verbs_endpoint *self,
                                              const struct ibv_wc *completion, uint32_t index) {
    struct verbs_connection *connection = verbs_connection_at(self, index);
    return connection && connection->qp && connection->qp->qp_num == completion->qp_num ? connection
                                                                                        : NULL;
}

COLD static void explain_failure(struct verbs_connection *connection,
                                 const struct ibv_wc *completion) {
    bool silent = completion->status == IBV_WC_RETRY_EXC_ERR;
    char cause[256];
    (void)snprintf(cause, sizeof cause, "%s (vendor code %#x)%s",
                   verbs.ibv.wc_status_str(completion->status), completion->vendor_err,
                   silent ? ". The peer has died, or the network loses packets: check the fabric, "
                            "or raise btl_verbs_timeout"
                          : "");
    verbs_fail(connection, "complete a transfer", cause);
}

void verbs_sent(struct verbs_endpoint *self, const struct ibv_wc *completion) {
    struct verbs_connection *connection =
        connection_of(self, completion, work_index(completion->wr_id));
    if (!connection) return;
    if (unlikely(completion->status != IBV_WC_SUCCESS)) explain_failure(connection, completion);
    while ((int32_t)((uint32_t)completion->wr_id - connection->retired) > 0) {
        struct verbs_work work = retire_oldest(connection);
        if (work.is_farewell) verbs_stop(connection);
        if (connection->state >= CONNECTION_LEAVING) continue; /* `disconnect` ends the rest */
        if (work.reader) verbs_transfer_read_done(work.reader, true);
        if (work.access) verbs_access_piece_done(work.access);
    }
    if (unlikely(connection->state != CONNECTION_OPEN)) verbs_pool_drain(connection);
}

void verbs_received(struct verbs_endpoint *self, const struct ibv_wc *completion) {
    if (unlikely(completion->status != IBV_WC_SUCCESS)) {
        if (completion->status == IBV_WC_WR_FLUSH_ERR) return; /* another completion says why */
        for (uint32_t index = 0; index < self->connection_capacity; index++)
            if (connection_of(self, completion, index))
                explain_failure(self->connections[index], completion);
        return;
    }
    uint32_t immediate = be32toh(completion->imm_data);
    struct verbs_connection *connection =
        connection_of(self, completion, immediate & ~FAREWELL_BIT);
    if (unlikely(connection && immediate & FAREWELL_BIT)) verbs_take_farewell(connection);
    if (!connection) return;
    /* The peer sends only once it is open, so this is as good as its last greeting. */
    if (unlikely(connection->state == CONNECTION_LISTENING)) verbs_pool_note_open(connection);
    if (connection->state < CONNECTION_LEAVING && completion->byte_len) {
        const char *block = verbs_receive_block(self, connection, completion->wr_id)->addr;
        const struct sluice_frame *frame = (const void *)(block + (uint32_t)completion->wr_id);
        if (frame->kind)
            self->core->deliver(connection->link, frame, frame + 1);
        else
            verbs_transfer_notice(frame, frame + 1);
    }
    connection->received++;
    if (unlikely(!self->receives) && connection->state != CONNECTION_STOPPED)
        verbs_receives_post(self, connection, &completion->wr_id, 1);
    if (unlikely(connection->state != CONNECTION_OPEN)) verbs_pool_drain(connection);
}
