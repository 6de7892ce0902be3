/* Turns an operation on a remote target into the kernel's copies, RDMA accesses, long transfers or
 * batched commands. */
#include "rma/remote.h"

#include "observe/counters.h"
#include "p2p/p2p.h"
#include "rma/batch.h"
#include "rma/cross_copy.h"
#include "rma/epoch.h"
#include "rma/rdma.h"

enum { RUNS_AT_ONCE = 256, LONG_RUN = BATCH_LIMIT, LONG_TAG_SETS = 1 << 24 };
/* From these lengths on, a system call of its own costs a run less than the copies into a batch. A
 * lock's epoch often has one operation, and an active one mostly has enough to fill the batch. */
enum { LONG_COPIED_RUN = 2 << 10, LONG_ACTIVE_RUN = 7 << 10 };

static void append(struct rma_batch *batch, const struct rma_access *access,
                   struct strided_runs piece) {
    struct rma_command command = access_command(access, piece);
    if (access->result)
        command.fetch =
            batch_add_fetch(batch, (struct fetch){*access->result, piece.offset,
                                                  piece.length * piece.count, access->completion});
    access_pack(access, piece, batch_append(batch, command));
}

/* Fills batches with as many whole runs as fit, or else with parts of the first. */
static int add_batched(struct window *window, const struct rma_access *access,
                       struct strided_runs piece) {
    int64_t grain = access_element(access)->size, run_done = 0;
    while (piece.count > 0) {
        struct rma_batch *batch;
        TRY(batch_with_room(window, access->member, access->origin ? 2 * grain : 0,
                            access->result ? grain : 0, &batch));
        int64_t room = access->origin ? batch_operand_room(batch) : BATCH_LIMIT;
        if (access->result) room = min64(room, BATCH_LIMIT - batch->header.fetched_size);

        struct strided_runs part = piece;
        part.address += run_done;
        part.length = min64(piece.length - run_done, room - room % grain);
        part.count = part.length == piece.length ? min64(piece.count, room / piece.length) : 1;
        append(batch, access, part);

        piece.offset += part.length * part.count;
        run_done += part.length;
        if (run_done < piece.length) continue;
        run_done = 0;
        piece.address += part.count * piece.stride;
        piece.count -= part.count;
    }
    return MPI_SUCCESS;
}

/* Moves the whole of `data` to or from one run at `address` in the target's window. */
static int add_long(struct window *window, const struct rma_access *access, int64_t address,
                    struct buffer data) {
    if (cross_copy_run(window, access, address, data)) return MPI_SUCCESS;
    int rank = access->member->rank;
    bool is_started;
    TRY(rdma_start(window, access, address, data, &is_started));
    if (is_started) return MPI_SUCCESS;
    struct rma_batch *batch;
    TRY(batch_with_room(window, access->member, 0, 0, &batch));
    struct pending_op *pending =
        pending_make(window, access->member, access->completion, sizeof *pending);
    if (!pending) return MPI_ERR_NO_MEM;
    struct completion *completion = &pending->completion;
    int tag = TAG_FIRST_LONG + (int)(pending->serial % LONG_TAG_SETS) * LONG_TAG_COUNT;
    struct rma_command command = {.kind = access->origin ? COMMAND_LONG_PUT : COMMAND_LONG_GET,
                                  .fetch = NO_FETCH,
                                  .count = 1,
                                  .offset = address,
                                  .length = buffer_size(&data),
                                  .element = (uint32_t)tag};
    /* An empty fetch lets the request of a get hear that the target has refused it. */
    if (access->result)
        command.fetch = batch_add_fetch(batch, (struct fetch){data, 0, 0, access->completion});
    batch_append(batch, command);
    bool is_sent = batch_send(batch);
    if (is_sent && access->result)
        window_receive(window, data, rank, tag + LONG_GET_DATA, completion);
    else if (is_sent && window_send(window, data, rank, tag + LONG_PUT_DATA, completion))
        window_receive(window, buffer_of_bytes(NULL, 0), rank, tag + LONG_PUT_ACK, completion);
    counters_of(window_engine(window))->rma_long_runs++;
    completion_finish(completion, is_sent ? MPI_SUCCESS : p2p_loss_class());
    return MPI_SUCCESS;
}

/* One copy between the GPU and the host is far quicker than one for each batch. */
static bool copy_through_host(struct window *window, const struct rma_access *access,
                              int64_t address, const struct buffer *own) {
    struct host_view view = host_view_open(own);
    bool is_done = cross_copy_run(window, access, address, buffer_of_bytes(view.items, own->count));
    host_view_close(view, is_done && access->result ? own : NULL);
    return is_done;
}

/* Chooses how the runs travel. */
static int add_piece(struct window *window, const struct rma_access *access,
                     struct strided_runs piece) {
    if (access->kind >= COMMAND_UPDATE) return add_batched(window, access, piece);
    struct buffer own = buffer_flattened(access->origin ? *access->origin : *access->result);
    bool is_contiguous = buffer_is_contiguous(&own);
    /* Data that the kernel cannot take as it lies is packed into batches, which it can take. */
    bool is_copied = access->member->pid;
    if (is_copied && is_contiguous && buffer_is_on_device(&own) && piece.length >= LONG_RUN &&
        piece.length == own.count && copy_through_host(window, access, piece.address, &own))
        return MPI_SUCCESS;
    int64_t long_run = window_has_active_targets(window) ? LONG_ACTIVE_RUN : LONG_COPIED_RUN;
    if (is_copied && (piece.length < long_run || !buffer_cpu_address(&own, 0, &(char *){NULL})))
        return add_batched(window, access, piece);
    if (!is_copied && piece.length < LONG_RUN) {
        bool is_started = false;
        if (piece.length == access->to && is_contiguous)
            TRY(rdma_start(window, access, piece.address, buffer_slice(own, 0, piece.length),
                           &is_started));
        return is_started ? MPI_SUCCESS : add_batched(window, access, piece);
    }
    if (piece.length == buffer_size(&own)) return add_long(window, access, piece.address, own);
    if (!is_contiguous) return add_batched(window, access, piece);
    for (int64_t r = 0; r < piece.count; r++)
        TRY(add_long(window, access, piece.address + r * piece.stride,
                     buffer_slice(own, piece.offset + r * piece.length, piece.length)));
    return MPI_SUCCESS;
}

/* Offers the long runs of an accumulate to a neighbour, for as long as it takes them. */
static int add_runs(struct window *window, const struct rma_access *access,
                    struct strided_runs piece) {
    for (; piece.count && piece.length >= LONG_COPIED_RUN; piece.count--) {
        struct strided_runs run = {piece.address, piece.length, 1, 0, piece.offset};
        int64_t done = cross_copy_offer(window, access, run);
        if (!done) break;
        run = (struct strided_runs){run.address + done, run.length - done, 1, 0, run.offset + done};
        if (run.length) TRY(add_piece(window, access, run));
        piece.address += piece.stride;
        piece.offset += piece.length;
    }
    return piece.count ? add_piece(window, access, piece) : MPI_SUCCESS;
}

/* An element with padding counts as one run, and the server lays it out. */
static int list_runs(const struct rma_access *access, int64_t offset, struct run *runs) {
    const struct datatype *element = access_element(access);
    struct buffer target = buffer_displaced(access->target, access->offset);
    if (!element_has_padding(element))
        return buffer_runs(&target, offset, access->to - offset, runs, RUNS_AT_ONCE);
    int count = 0;
    for (; count < RUNS_AT_ONCE && offset < access->to; offset += element->size) {
        buffer_runs(&target, offset, 1, &runs[count], 1);
        runs[count++].size = element->size;
    }
    return count;
}

/* Whether `run` is the next of the piece's runs. */
static bool extend(struct strided_runs *piece, struct run run) {
    int64_t stride = piece->count == 1 ? run.address - piece->address : piece->stride;
    if (run.size != piece->length || stride != (int32_t)stride ||
        run.address != piece->address + piece->count * stride)
        return false;
    piece->stride = stride;
    piece->count++;
    return true;
}

/* Under a lock, a short operation is often the only one before its flush, and a batch would then
 * only delay it. */
static bool copy_at_once(struct window *window, const struct rma_access *access,
                         struct strided_runs run) {
    if (window->has_copied_at_once || window_has_active_targets(window) || access->from > 0)
        return false;
    window->has_copied_at_once = true;
    if (cross_copy_offer(window, access, run)) return true;
    struct buffer own;
    return access->kind < COMMAND_UPDATE &&
           buffer_as_bytes(access->origin ? access->origin : access->result, &own) &&
           cross_copy_run(window, access, run.address, buffer_slice(own, 0, run.length));
}

int remote_access(struct window *window, const struct rma_access *access) {
    if (access->from == access->to) return MPI_SUCCESS;
    if (likely(buffer_is_contiguous(&access->target) &&
               !element_has_padding(access_element(access)))) {
        struct strided_runs run = {access->offset + access->target.type->true_lb + access->from,
                                   access->to - access->from, 1, 0, access->from};
        if (!access->member->pid || run.length >= LONG_COPIED_RUN)
            return add_runs(window, access, run);
        return copy_at_once(window, access, run) ? MPI_SUCCESS : add_batched(window, access, run);
    }
    struct strided_runs piece = {0};
    for (int64_t offset = access->from; offset < access->to;) {
        struct run runs[RUNS_AT_ONCE];
        int count = list_runs(access, offset, runs);
        for (int r = 0; r < count; offset += runs[r++].size) {
            if (piece.count && extend(&piece, runs[r])) continue;
            TRY(add_runs(window, access, piece));
            piece = (struct strided_runs){runs[r].address, runs[r].size, 1, 0, offset};
        }
    }
    return add_runs(window, access, piece);
}

/* The first batch for a target asks for the description, even if it has no command. */
int remote_await_description(struct window *window, struct target *target) {
    struct rma_batch *batch;
    if (!target->was_asked) TRY(batch_with_room(window, target, 0, 0, &batch));
    TRY(pending_await(window, target->rank, PENDING_DESCRIBES));
    if (target->is_described) return MPI_SUCCESS;
    window_explain_error(window, target->rank, p2p_loss_class());
    return p2p_loss_class();
}

static int send_lock_command(struct window *window, struct target *target, enum command_kind kind) {
    struct rma_batch *batch;
    TRY(batch_with_room(window, target, 0, 0, &batch));
    batch_append(
        batch, (struct rma_command){.kind = (uint8_t)kind, .op = target->lock, .fetch = NO_FETCH});
    batch_send(batch);
    return MPI_SUCCESS;
}

int remote_lock(struct window *window, struct target *target) {
    return send_lock_command(window, target, COMMAND_LOCK);
}

void remote_age_lock(struct window *window, int rank) {
    window_send(window, buffer_of_bytes(NULL, 0), rank, TAG_BATCH, NULL);
}

int remote_unlock(struct window *window, struct target *target) {
    /* Batches keep their order, but the unlock could overtake anything else. */
    TRY(pending_await(window, target->rank, PENDING_UNBATCHED));
    return send_lock_command(window, target, COMMAND_UNLOCK);
}
