/* Taking and recording steps, and the memory that they work in. */
#include "coll/schedule/schedule.h"

#include "base/report.h"
#include "base/tolerate.h"
#include "coll/shm/shm.h"
#include "memory/gpu/scratch.h"
#include "observe/counters.h"
#include "p2p/p2p.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct scratch_chunk {
    struct scratch_chunk *next;
    int64_t size;
    int64_t lease;               /* its number, from 1, or else one of the values below */
    struct gpu_block *on_device; /* in place of `bytes` */
    max_align_t bytes[];
};

enum { CHUNK_PERMANENT = 0, CHUNK_FREE = -1 };
enum { SCRATCH_ALIGNMENT = _Alignof(max_align_t) };

static void fail(struct schedule *schedule, struct schedule_failure failure) {
    if (!schedule->failure.class) schedule->failure = failure;
    schedule->has_halted |= error_halts(failure.class);
}

void schedule_note(struct schedule *schedule, int error) {
    if (unlikely(error)) fail(schedule, (struct schedule_failure){.class = error});
}

static COLD void run_out_of_memory(struct schedule *schedule) {
    schedule->broken = true;
    schedule_note(schedule, error_no_memory("a collective's work space"));
}

static const char *advice_on(int class) {
    if (class == MPI_ERR_PROC_ABORTED)
        return ", because that rank is lost; go on with a communicator that leaves it out";
    if (class == MPIX_ERR_PROC_FAILED)
        return ", because a member has died; go on with a communicator from MPIX_Comm_shrink";
    return class == MPIX_ERR_REVOKED ? ", because the communicator has been revoked" : "";
}

int schedule_outcome(const struct schedule *schedule) {
    const struct schedule_failure *failure = &schedule->failure;
    if (unlikely(schedule->fell_short))
        tolerate("this rank's count in the broadcast is larger than the root's");
    if (likely(failure->cause == FAILURE_EXPLAINED)) return failure->class;
    if (failure->cause == FAILURE_TRANSFER)
        return error_raise(failure->class, "the collective's transfer with rank %d failed%s",
                           failure->rank, advice_on(failure->class));
    return error_raise(failure->class,
                       "%s than the %" PRId64 " bytes that this rank expects came from %s; give "
                       "counts and datatypes that agree on all ranks",
                       failure->cause == FAILURE_LONG ? "more" : "fewer", failure->expected,
                       failure->rank < 0 ? "its own send buffer" : "another rank");
}

void schedule_init(struct schedule *schedule, struct op *op, struct schedule_room *room) {
    *schedule = (struct schedule){.room = room, .op = op};
    if (!room) return;
    schedule->transfers = room->transfers;
    schedule->transfer_capacity = LENGTH_OF(room->transfers);
}

/* A recorded step keeps its datatypes alive, since the program may free them meanwhile. */
static void visit_types(const struct step *step, void (*visit)(struct object *)) {
    if (step->data.type) visit(&step->data.type->object);
    if (step->kind == STEP_COPY) visit(&step->from.type->object);
}

static void drop_steps_from(struct schedule *schedule, size_t first) {
    while (schedule->step_count > first)
        visit_types(&schedule->steps[--schedule->step_count], object_release);
}

void schedule_release(struct schedule *schedule) {
    if (schedule->steps) {
        for (size_t i = 0; i < schedule->step_count; i++)
            if (schedule->steps[i].kind == STEP_SHM) shm_step_release(schedule->steps[i].shm);
        drop_steps_from(schedule, 0);
        free(schedule->steps);
    }
    for (struct scratch_chunk *next; schedule->scratch; schedule->scratch = next) {
        next = schedule->scratch->next;
        if (schedule->scratch->on_device) gpu_block_give(schedule->scratch->on_device);
        free(schedule->scratch);
    }
}

void *schedule_allocate(struct schedule *schedule, int64_t size) {
    size_t rounded = round_up(size, SCRATCH_ALIGNMENT);
    struct schedule_room *room = schedule->room;
    if (room && rounded <= sizeof room->scratch - schedule->room_used) {
        schedule->room_used += rounded;
        return room->scratch + schedule->room_used - rounded;
    }
    struct scratch_chunk *scratch = malloc(sizeof *scratch + rounded);
    if (!scratch) {
        run_out_of_memory(schedule);
        return NULL;
    }
    *scratch = (struct scratch_chunk){schedule->scratch, size, CHUNK_PERMANENT, NULL};
    schedule->scratch = scratch;
    return scratch->bytes;
}

static struct scratch_chunk *find_free(const struct schedule *schedule, int64_t size,
                                       bool is_on_device) {
    struct scratch_chunk *best = NULL;
    for (struct scratch_chunk *chunk = schedule->scratch; chunk; chunk = chunk->next)
        if (chunk->lease == CHUNK_FREE && chunk->size >= size &&
            (chunk->on_device != NULL) == is_on_device && (!best || chunk->size < best->size))
            best = chunk;
    return best;
}

/* NULL if the device has no room, and the host's memory must do. */
static void *lease_on_device(struct schedule *schedule, int64_t size) {
    struct scratch_chunk *chunk = find_free(schedule, size, true);
    if (!chunk) {
        struct gpu_block *block = gpu_block_in(schedule->memory, size, false);
        if (!block) return NULL;
        chunk = allocate_or_abort(sizeof *chunk, "a collective's work space");
        *chunk = (struct scratch_chunk){schedule->scratch, block->size, .on_device = block};
        schedule->scratch = chunk;
    }
    chunk->lease = ++schedule->leases;
    return chunk->on_device->address;
}

void *schedule_lease(struct schedule *schedule, int64_t size) {
    struct scratch_chunk *best = find_free(schedule, size, false), *newest = schedule->scratch;
    void *bytes = best ? best->bytes : schedule_allocate(schedule, size);
    if (schedule->scratch != newest) best = schedule->scratch;
    if (best) best->lease = ++schedule->leases;
    return bytes;
}

void schedule_reclaim(struct schedule *schedule, int64_t mark) {
    for (struct scratch_chunk *chunk = schedule->scratch; chunk; chunk = chunk->next)
        if (chunk->lease > mark) chunk->lease = CHUNK_FREE;
}

struct buffer schedule_scratch(struct schedule *schedule, int64_t count, struct datatype *type) {
    int64_t low, size = datatype_footprint(type, count, &low);
    bool suits_device = schedule->memory.kind != SLUICE_MEMORY_HOST && size > GPU_SMALL_COPY;
    void *on_device = unlikely(suits_device) ? lease_on_device(schedule, size) : NULL;
    return buffer_displaced(on_device ? buffer_in_memory(on_device, count, type, schedule->memory)
                                      : buffer_of(schedule_lease(schedule, size), count, type),
                            -low);
}

static COLD bool grow_transfers(struct schedule *schedule) {
    size_t capacity = 2 * schedule->transfer_capacity + 4;
    struct pending_transfer *transfers = schedule_allocate(schedule, capacity * sizeof *transfers);
    if (!transfers) return false;
    for (size_t i = 0; i < schedule->transfer_count; i++) transfers[i] = schedule->transfers[i];
    schedule->transfers = transfers;
    schedule->transfer_capacity = capacity;
    return true;
}

void schedule_note_relay(struct schedule *schedule, int64_t size, int64_t room) {
    if (likely(size >= room)) return;
    if (!schedule->is_broadcast) {
        fail(schedule, (struct schedule_failure){MPI_ERR_COUNT, FAILURE_SHORT, 0, room});
        return;
    }
    schedule->fell_short = true;
    schedule->relayed_size = size;
}

struct buffer schedule_relayed(const struct schedule *schedule, struct buffer data) {
    if (likely(!schedule->fell_short)) return data;
    struct buffer bytes;
    if (buffer_as_bytes(&data, &bytes)) return buffer_slice(bytes, 0, schedule->relayed_size);
    data.count = (schedule->relayed_size + data.type->size - 1) / data.type->size;
    return data;
}

static void start_transfer(struct schedule *schedule, const struct step *step) {
    if (schedule->transfer_count == schedule->transfer_capacity && !grow_transfers(schedule))
        return;
    struct team *team = step->transfer.team;
    int rank = step->transfer.rank, tag = step->transfer.tag, error;
    struct pending_transfer *transfer = &schedule->transfers[schedule->transfer_count];
    transfer->rank = rank;
    transfer->is_relay = step->transfer.is_relay;
    transfer->is_watched = step->transfer.is_watched;
    if (step->kind == STEP_SEND) {
        transfer->expected = -1;
        struct buffer data =
            transfer->is_relay ? schedule_relayed(schedule, step->data) : step->data;
        counters_of(team_engine(team))->coll_messages_sent++;
        counters_of(team_engine(team))->coll_bytes_sent += buffer_size(&data);
        error = p2p_isend(team, data, rank, tag, SEND_STANDARD, &transfer->request);
    } else {
        transfer->expected = buffer_size(&step->data);
        error = p2p_irecv(team, step->data, rank, tag, &transfer->request);
    }
    /* The transfers that have started may depend on this one, and would be awaited for ever. */
    if (error == MPI_ERR_NO_MEM && schedule->transfer_count)
        report_no_memory("a message of a collective that is under way");
    schedule_note(schedule, error);
    schedule->transfer_count += !error;
}

static void judge_transfer(struct schedule *schedule, const struct pending_transfer *transfer) {
    const struct status *status = &transfer->request->status;
    struct schedule_failure failure = {status->error, FAILURE_TRANSFER, transfer->rank,
                                       transfer->expected};
    if (status->error == MPI_ERR_TRUNCATE) failure.cause = FAILURE_LONG;
    if (!status->error && transfer->is_relay && schedule->is_broadcast) {
        schedule_note_relay(schedule, status->bytes, transfer->expected);
    } else if (!status->error && schedule->exact && status->bytes < transfer->expected) {
        failure.class = MPI_ERR_COUNT;
        failure.cause = FAILURE_SHORT;
    }
    if (unlikely(failure.class)) fail(schedule, failure);
}

void schedule_collect(struct schedule *schedule) {
    for (size_t i = 0; i < schedule->transfer_count; i++) {
        struct pending_transfer *transfer = &schedule->transfers[i];
        if (transfer->request->state == REQUEST_PENDING)
            schedule_note(schedule, request_await(transfer->request));
        judge_transfer(schedule, transfer);
        request_destroy(transfer->request);
    }
    schedule->transfer_count = 0;
}

static void copy(struct schedule *schedule, const struct buffer *to, const struct buffer *from) {
    int64_t room = buffer_size(to), size = buffer_size(from);
    if (size > room)
        fail(schedule, (struct schedule_failure){MPI_ERR_TRUNCATE, FAILURE_LONG, -1, room});
    buffer_copy(to, from, min64(size, room));
}

struct pending_transfer *schedule_watched(const struct schedule *schedule) {
    for (size_t i = 0; i < schedule->transfer_count; i++)
        if (schedule->transfers[i].is_watched) return &schedule->transfers[i];
    return NULL;
}

/* The transfer stays on the list, and is judged with the others at the next wait. */
static void await_watched(struct schedule *schedule) {
    struct pending_transfer *transfer = schedule_watched(schedule);
    if (!transfer) return;
    transfer->is_watched = false;
    if (transfer->request->state == REQUEST_PENDING)
        schedule_note(schedule, request_await(transfer->request));
}

/* A persistent collective first forgets what the stage emitted the last time. */
static void run_stage(struct schedule *schedule, const struct step *step) {
    if (!schedule->room) drop_steps_from(schedule, step - schedule->steps + 1);
    schedule_reclaim(schedule, step->stage.mark);
    if (!schedule->has_halted) step->stage.run(schedule, step->stage.context);
}

void schedule_take(struct schedule *schedule, const struct step *step) {
    switch (step->kind) {
    case STEP_SEND:
    case STEP_RECEIVE:
        start_transfer(schedule, step);
        break;
    case STEP_WAIT:
    case STEP_SHM: /* it is only ever recorded, and request.c plays it */
        break;
    case STEP_AWAIT:
        await_watched(schedule);
        break;
    case STEP_STAGE:
        run_stage(schedule, step);
        break;
    case STEP_COPY:
        copy(schedule, &step->data, &step->from);
        break;
    case STEP_REDUCE:
        if (!schedule->has_halted)
            op_reduce(schedule->op, &step->reduce.left, &step->reduce.right, &step->data);
        break;
    case STEP_CALLBACK:
        step->callback.run(step);
        break;
    }
}

static void record(struct schedule *schedule, const struct step *step) {
    if (schedule->step_count == schedule->step_capacity) {
        size_t capacity = 2 * schedule->step_capacity + 4;
        struct step *steps = realloc(schedule->steps, capacity * sizeof *steps);
        if (!steps) {
            run_out_of_memory(schedule);
            return;
        }
        schedule->steps = steps;
        schedule->step_capacity = capacity;
    }
    schedule->steps[schedule->step_count++] = *step;
    visit_types(step, object_retain);
}

void schedule_add(struct schedule *schedule, const struct step *step) {
    if (unlikely(schedule->broken)) return;
    if (!schedule->room) {
        record(schedule, step);
        return;
    }
    if (step_waits(step)) schedule_collect(schedule);
    schedule_take(schedule, step);
}

void schedule_wait(struct schedule *schedule) {
    if (schedule->room)
        schedule_collect(schedule);
    else if (schedule->step_count && schedule->steps[schedule->step_count - 1].kind != STEP_WAIT)
        schedule_add(schedule, &(struct step){.kind = STEP_WAIT});
}

void schedule_then(struct schedule *schedule, void (*stage)(struct schedule *, void *context),
                   void *context) {
    schedule_add(schedule, &(struct step){STEP_STAGE, .stage = {stage, context, schedule->leases}});
}

void schedule_keep(struct schedule *schedule, struct datatype *type) {
    schedule_add(schedule, &(struct step){STEP_WAIT, .data = buffer_of(NULL, 0, type)});
}

void schedule_copy(struct schedule *schedule, struct buffer to, struct buffer from) {
    bool same = buffers_coincide(&to, &from) && to.count >= from.count;
    if (same || buffer_size(&from) == 0) return;
    schedule_add(schedule, &(struct step){STEP_COPY, to, .from = from});
}

void schedule_reduce(struct schedule *schedule, struct buffer left, struct buffer right,
                     struct buffer out) {
    if (out.count == 0) {
        schedule_wait(schedule);
        return;
    }
    left = buffer_like(left, out);
    right = buffer_like(right, out);
    /* A user's function can only replace its right operand. */
    struct buffer result = out;
    if (schedule->op->user.function && buffers_share_address(&out, &left)) result = right;
    schedule_add(schedule, &(struct step){STEP_REDUCE, result, .reduce = {left, right}});
    schedule_copy(schedule, out, result);
}
