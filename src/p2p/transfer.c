#include "p2p/transfer.h"

#include "config/parameters.h"
#include "observe/wait_account.h"
#include "p2p/burst.h"
#include "p2p/failure.h"
#include "p2p/matcher.h"
#include "p2p/receive.h"
#include "p2p/send.h"

#include <stdio.h>
#include <stdlib.h>

int transfer_add_spare(struct channel *channel) {
    struct transfer *transfer = object_allocate(sizeof *transfer, OBJECT_NONE, NULL, "a request");
    if (!transfer) return MPI_ERR_NO_MEM;
    transfer->request.object.channel = channel_index(channel);
    transfer->request.is_pooled = true;
    gauge_add(&channel->counters->requests, sizeof *transfer);
    request_pool_put(channel->pool, &transfer->request);
    return MPI_SUCCESS;
}

void transfer_free(struct transfer *transfer) {
    struct channel *channel = transfer_channel(transfer);
    object_forget(&transfer->request.object);
    gauge_add(&channel->counters->requests, -(int64_t)sizeof *transfer);
    free(transfer);
    burst_reconsider(channel);
}

/* Frees a finished transfer for which the channel's pool of spares had no room. */
static void free_surplus(struct request *request) {
    object_release(request->operand);
    transfer_free(transfer_of(request));
}

/* A withdrawn send keeps its token and its memory until its receiver has forgotten it. */
static void abandon(struct request *request) {
    request->object.kind = OBJECT_NONE;
    object_release(request->operand);
}

struct transfer *transfer_named(struct link *link, const struct sluice_frame *frame, uint32_t token,
                                const struct request_kind *kind) {
    struct request *request = object_find(token, OBJECT_REQUEST);
    if (!request || request->object.channel != channel_index(link->channel) ||
        request->kind != kind || request->state != REQUEST_PENDING)
        link_reject(link, frame);
    struct transfer *transfer = transfer_of(request);
    if (transfer->phase < PHASE_AWAITING_CTS || transfer->link != link) link_reject(link, frame);
    return transfer;
}

bool transfer_prepare_bulk(struct transfer *transfer) {
    const struct sluice_endpoint *endpoint = transfer->link->shared.endpoint;
    transfer->bulk = (struct sluice_bulk){.size = transfer->size};
    return endpoint->transport->bulk_receive &&
           buffer_device_address(&transfer->data, endpoint->memory_kinds, &transfer->bulk.buffer,
                                 &transfer->bulk.memory) &&
           (!buffer_is_on_device(&transfer->data) ||
            (parameters.gpu_rdma && gpu_registrable_id(transfer->bulk.buffer, transfer->size)));
}

void transfer_release_bulk(struct transfer *transfer) {
    if (!transfer->bulk.state) return;
    struct sluice_endpoint *endpoint = transfer->link->shared.endpoint;
    endpoint->transport->bulk_release(endpoint, &transfer->bulk);
    transfer->bulk.state = NULL;
}

static void describe_envelope(const char *verb, struct team *team, int rank, int tag,
                              struct wait_account *account) {
    account->library_steps += !context_is_programs(team->context);
    if (!account_wants_text(account)) return;
    char whom[32] = "any rank", label[32] = "";
    if (rank != MPI_ANY_SOURCE) snprintf(whom, sizeof whom, "rank %d", rank);
    if (context_is_programs(team->context))
        snprintf(label, sizeof label, tag == MPI_ANY_TAG ? ", any tag" : ", tag %d", tag);
    account_add_text(account, "%s %s%s, on %s", verb, whom, label, team_label(team));
}

void transfer_describe_source(struct team *team, int source, int tag,
                              struct wait_account *account) {
    if (source == MPI_ANY_SOURCE)
        account_add_anyone(account);
    else
        account_add_peer(account, group_peer(team->remote, source));
    describe_envelope("from", team, source, tag, account);
}

static void describe(struct request *request, struct wait_account *account) {
    struct transfer *transfer = transfer_of(request);
    if (transfer->phase == PHASE_POSTED) {
        transfer_describe_source(transfer->team, transfer->rank, transfer->tag, account);
    } else if (transfer->phase == PHASE_AWAITING_CTS) {
        if (transfer->mode == SEND_STANDARD)
            account_add_held_send(account, transfer->link->peer);
        else
            account_add_peer(account, transfer->link->peer);
        describe_envelope("to", transfer->team, transfer->rank, transfer->tag, account);
    } else {
        account->is_moving = true;
        account_add_text(account, "a message %s rank %d is under way",
                         request->kind == &send_kind ? "to" : "from",
                         request->kind == &send_kind ? transfer->rank : request->status.source);
    }
}

static void explain_error(struct request *request) {
    struct transfer *transfer = transfer_of(request);
    if (error_is_fault(request->status.error)) failure_explain(transfer);
    if (request->status.error != MPI_ERR_TRUNCATE) return;
    error_explain(MPI_ERR_TRUNCATE,
                  "the message from rank %d with tag %d has %lld bytes, but count %lld gives room "
                  "for %lld; receive with a larger count, or ask MPI_Probe for the size",
                  request->status.source, request->status.tag, (long long)transfer->message_size,
                  (long long)transfer->data.count, (long long)transfer->size);
}

const struct request_kind send_kind = {.free = free_surplus,
                                       .frees_handle = true,
                                       .describe = describe,
                                       .cancel = send_cancel,
                                       .settle = explain_error};
const struct request_kind receive_kind = {.free = free_surplus,
                                          .frees_handle = true,
                                          .describe = describe,
                                          .cancel = receive_cancel,
                                          .is_interrupted = failure_interrupts,
                                          .settle = explain_error};
const struct request_kind withdrawn_kind = {.free = abandon, .frees_handle = true};

/* Frees the spares, and whatever the program left behind: receives that nothing ever matched, and
 * requests that it never completed. Their communicators and datatypes are gone by now. */
void transfers_finalize(void) {
    struct object *object;
    for (uint32_t index = HANDLE_FIRST_USER; (object = object_next(&index));) {
        struct request *request = container_of(object, struct request, object);
        if (object->kind == OBJECT_NONE ||
            (object->kind == OBJECT_REQUEST &&
             (request_is_transfer(request) || request->kind == &withdrawn_kind)))
            transfer_free(transfer_of(request));
    }
    for_each_channel (index, channels_open()) *channels[index].pool = (struct request_pool){0};
}
