#include "rma/batch.h"

#include "observe/counters.h"
#include "rma/card.h"
#include "rma/channel_state.h"
#include "rma/cross_copy.h"
#include "rma/rdma.h"

#include <stdlib.h>
#include <string.h>

static void batch_free(const struct engine *engine, struct rma_batch *batch) {
    gauge_add(&counters_of(engine)->rma_batches, -(int64_t)sizeof *batch);
    free(batch);
}

static COLD void take_description(struct rma_batch *batch, int batch_error) {
    struct target *target = batch->pending.target;
    struct target_description description;
    target->was_asked = target->is_described = !batch_error;
    if (batch_error) return;
    memcpy(&description, batch->fetched, sizeof description);
    target->size = description.size;
    target->unit = description.unit;
    target->base = description.base;
    rdma_take_keys(batch->pending.window, target, &description);
}

/* If the batch has failed as a whole, no reply has come. */
static void deliver_fetches(struct rma_batch *batch, int batch_error) {
    const char *data = batch->fetched;
    if (unlikely(batch->header.wants_description)) {
        take_description(batch, batch_error);
        data += sizeof(struct target_description);
    }
    for (int f = 0; f < batch->fetch_count; data += batch->fetches[f++].size) {
        struct fetch *fetch = &batch->fetches[f];
        int error = batch_error;
        if (!error && batch->reply.failed_fetches >> f & 1) error = (int)batch->reply.error;
        if (!error) buffer_unpack(&fetch->result, fetch->offset, data, fetch->size);
        object_release(&fetch->result.type->object);
        if (fetch->user) completion_finish(fetch->user, error);
    }
}

static void batch_done(struct completion *completion) {
    struct rma_batch *batch = container_of(completion, struct rma_batch, pending.completion);
    struct window *window = batch->pending.window;
    struct rma_channel *channel = window_channel_state(window);
    const struct engine *engine = window_engine(window);
    batch->pending.target->batches_at_server -= batch->is_at_server;
    deliver_fetches(batch, completion->error);
    if (unlikely(!completion->error && batch->reply.error)) {
        completion->error = (int)batch->reply.error;
        if (completion->error == MPI_ERR_RMA_RANGE) window->refused_address = batch->reply.address;
    }
    pending_end(&batch->pending);
    if (channel->spare_count < SPARE_BATCH_LIMIT)
        channel->spares[channel->spare_count++] = batch;
    else
        batch_free(engine, batch);
}

void batches_trim(void) {
    for_each_channel (index, channels_open()) {
        struct rma_channel *channel = &rma_channels[index];
        while (channel->spare_count)
            batch_free(&engines[index], channel->spares[--channel->spare_count]);
    }
}

/* Nothing polls between the send and the receive, so the reply cannot come first. */
bool batch_send_to_server(struct rma_batch *batch) {
    struct pending_op *pending = &batch->pending;
    struct window *window = pending->window;
    struct buffer commands =
        buffer_of_bytes(&batch->header, (int64_t)sizeof batch->header + batch->size);
    struct buffer reply =
        buffer_of_bytes(&batch->reply, (int64_t)sizeof batch->reply + batch->header.fetched_size);
    int rank = pending->target->rank;
    batch->is_at_server = true;
    pending->target->batches_at_server++;
    counters_of(window_engine(window))->rma_batches_sent++;
    bool is_sent = window_send(window, commands, rank, TAG_BATCH, &pending->completion);
    if (is_sent) window_receive(window, reply, rank, TAG_REPLY, &pending->completion);
    completion_finish(&pending->completion, MPI_SUCCESS);
    return is_sent;
}

bool batch_send(struct rma_batch *batch) {
    struct window *window = batch->pending.window;
    struct target *target = batch->pending.target;
    if (target->has_batch_on_card) return true;
    enum copy_outcome outcome = cross_copy_batch(batch);
    if (outcome == COPY_BLOCKED) {
        task_schedule(window_engine(window), &window->send_task);
        return true;
    }
    target->batch = NULL;
    if (outcome == COPY_DECLINED) return card_start_batch(batch) || batch_send_to_server(batch);
    completion_finish(&batch->pending.completion, MPI_SUCCESS);
    return true;
}

/* Sending may complete operations and so change the list, which is why it is walked first. */
void batches_send_all(struct window *window) {
    struct rma_batch *unsent[PENDING_LIMIT];
    int count = 0;
    list_for_each (node, &window->pending) {
        struct pending_op *pending = container_of(node, struct pending_op, node);
        struct rma_batch *batch = pending->target->batch;
        if (batch && &batch->pending == pending) unsent[count++] = batch;
    }
    for (int b = 0; b < count; b++) batch_send(unsent[b]);
}

static void send_at_poll(struct task *task) {
    batches_send_all(container_of(task, struct window, send_task));
}

static int batch_make(struct window *window, struct target *target, struct rma_batch **result) {
    struct rma_channel *channel = window_channel_state(window);
    struct rma_batch *batch = channel->spare_count ? channel->spares[--channel->spare_count] : NULL;
    if (!batch) {
        if (!(batch = malloc(sizeof *batch))) return error_no_memory("one-sided operations");
        gauge_add(&counters_of(window_engine(window))->rma_batches, sizeof *batch);
    }
    pending_begin(&batch->pending, window, target, batch_done);
    batch->size = batch->run_count = batch->kinds = batch->fetch_count = 0;
    batch->is_at_server = false;
    batch->header = (struct batch_header){0};
    batch->reply = (struct reply_header){0};
    if (unlikely(!target->was_asked)) {
        batch->header = (struct batch_header){sizeof(struct target_description), true};
        batch->pending.traits |= PENDING_DESCRIBES;
        target->was_asked = true;
    }
    task_schedule(window_engine(window), &window->send_task);
    *result = target->batch = batch;
    return MPI_SUCCESS;
}

int64_t batch_operand_room(const struct rma_batch *batch) {
    return (int64_t)sizeof batch->commands - batch->size - (int64_t)sizeof(struct rma_command);
}

int batch_with_room(struct window *window, struct target *target, int64_t operand_size,
                    int64_t fetched_size, struct rma_batch **result) {
    for (;;) {
        struct rma_batch *batch = *result = target->batch;
        if (!batch && window->pending_count < PENDING_LIMIT)
            return batch_make(window, target, result);
        if (batch && batch_operand_room(batch) >= operand_size &&
            batch->fetch_count < FETCH_LIMIT &&
            batch->header.fetched_size + fetched_size <= BATCH_LIMIT)
            return MPI_SUCCESS;
        if (batch)
            batch_send(batch);
        else
            TRY(pending_await_room(window));
        if (batch && target->batch) TRY(pending_await(window, target->rank, ~0U));
    }
}

char *batch_append(struct rma_batch *batch, struct rma_command command) {
    char *start = batch->commands + batch->size, *operand = start + sizeof command;
    int64_t padded = (int64_t)round_up(command.operand_size, 8);
    if (padded) memset(operand + padded - 8, 0, 8);
    memcpy(start, &command, sizeof command);
    batch->size += (int64_t)sizeof command + padded;
    batch->run_count += command.count;
    batch->kinds |= 1U << command.kind;
    batch->pending.traits |= command.kind == COMMAND_LOCK ? PENDING_LOCKS : PENDING_ACCESSES;
    return operand;
}

static bool continues(const struct fetch *last, const struct fetch *next) {
    return buffers_coincide(&last->result, &next->result) &&
           last->result.count == next->result.count && last->user == next->user &&
           last->offset + last->size == next->offset;
}

uint8_t batch_add_fetch(struct rma_batch *batch, struct fetch fetch) {
    batch->header.fetched_size += (int32_t)fetch.size;
    batch->pending.traits |= PENDING_USES_ORIGIN;
    if (batch->fetch_count && continues(&batch->fetches[batch->fetch_count - 1], &fetch)) {
        batch->fetches[batch->fetch_count - 1].size += fetch.size;
    } else {
        batch->fetches[batch->fetch_count++] = fetch;
        object_retain(&fetch.result.type->object);
        if (fetch.user) fetch.user->parts++;
    }
    return (uint8_t)(batch->fetch_count - 1);
}

void batches_open(struct window *window) {
    list_init(&window->pending);
    window->send_task.run = send_at_poll;
}

void batches_close(struct window *window) {
    task_cancel(&window->send_task);
}
