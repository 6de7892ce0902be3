#include "rma/protocol.h"

#include "base/cpu.h"
#include "base/report.h"
#include "p2p/p2p.h"

struct update command_update(const struct rma_command *command, int64_t run,
                             const struct buffer *memory, char *results) {
    bool is_swap = command->kind == COMMAND_SWAP;
    int64_t at = run * command->length;
    const char *operand = (const char *)(command + 1) + at;
    return (struct update){.op = is_swap ? NULL : op_named(command->op),
                           .memory = memory,
                           .size = command->length,
                           .operand = command->operand_size ? operand : NULL,
                           .expected = is_swap ? operand + command->length : NULL,
                           .result = command->fetch != NO_FETCH ? results + at : NULL};
}

void command_apply(const struct rma_command *command, int64_t run, char *copy, char *results) {
    int64_t length = command->length;
    if (command->kind == COMMAND_PUT) {
        copy_bytes(copy, (const char *)(command + 1) + run * length, (size_t)length);
    } else if (command->kind == COMMAND_GET) {
        copy_bytes(results + run * length, copy, (size_t)length);
    } else {
        struct datatype *element = command_element(command);
        struct buffer memory = buffer_of(copy, length / element->size, element);
        struct update update = command_update(command, run, &memory, results);
        update_exclusively(&update);
    }
}

/* For a lack of memory. Half of an exchange may be under way, so the other end would wait for ever,
 * and inside a poll there is no call to return an error from. */
static void require(int error) {
    if (unlikely(error))
        report_fatal(error, "a one-sided operation cannot go on: %s", error_sentence(error));
}

static void part_done(struct request *request) {
    struct completion *completion = request->context;
    int error = request->status.error;
    request_destroy(request);
    if (completion) completion_finish(completion, error);
}

static void add_part(struct completion *completion, struct request *request) {
    if (request->state == REQUEST_PENDING) {
        if (completion) completion->parts++;
        request->context = completion;
        request->on_complete = part_done;
        return;
    }
    if (completion && !completion->error) completion->error = request->status.error;
    request_destroy(request);
}

bool window_send(struct window *window, struct buffer data, int rank, int tag,
                 struct completion *completion) {
    struct request *request;
    int error = p2p_isend(&window->comm->messages, data, rank, tag, SEND_STANDARD, &request);
    if (!error && unlikely(request->status.error)) {
        error = request->status.error;
        request_destroy(request);
    }
    if (unlikely(error_is_fault(error))) {
        if (completion) completion->error = error;
        return false;
    }
    require(error);
    add_part(completion, request);
    return true;
}

struct request *window_start_receive(struct window *window, struct buffer data, int rank, int tag) {
    struct request *request;
    require(p2p_irecv(&window->comm->messages, data, rank, tag, &request));
    return request;
}

void window_receive(struct window *window, struct buffer data, int rank, int tag,
                    struct completion *completion) {
    add_part(completion, window_start_receive(window, data, rank, tag));
}

/* The send is synchronous, so that MPI_Win_free can tell that it is no longer on its way. */
void window_call_for_thread(struct window *window, struct target *target) {
    if (target->call_for_thread) return;
    require(p2p_isend(&window->comm->messages, buffer_of_bytes("", 1), target->rank, TAG_BATCH,
                      SEND_SYNCHRONOUS, &target->call_for_thread));
}
