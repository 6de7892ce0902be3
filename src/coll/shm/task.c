/* Which collectives run in shared memory and by which algorithm, and how each begins and ends. */
#include "coll/shm/task.h"

#include "base/report.h"
#include "base/tolerate.h"
#include "coll/algorithms/algorithms.h"
#include "coll/shm/shm.h"
#include "config/parameters.h"
#include "p2p/p2p.h"

#include <inttypes.h>
#include <stdlib.h>

/* Switch points, in bytes. */
enum {
    /* Up to this size of all the operands that a root reads, whole vectors beat slices. */
    ROOT_READS_ALL = 256 << 10,
    /* In a tree they do so up to this size of one operand too, by the cache model. */
    LEADER_READS_ALL = 1 << 10,
    /* Beyond this, messages take fewer rounds, and may be copied only once. */
    LARGEST_ALLTOALL = 8 * SHM_CELL_SIZE,
    /* Some programs count on a user's operation getting these whole, as it does with messages. */
    WHOLE_ALLREDUCE = (16 << 10) - 1,
    WHOLE_REDUCE = 64 << 10,
    LARGEST_SLICED_ITEM = 256,
};
_Static_assert(ROOT_READS_ALL / 3 <= SHM_CELL_SIZE, "three members reduce in one part");

static bool may_slice(const struct collective *call, int size) {
    if (!call->op->user.function) return true;
    int64_t whole = call->kind == COLL_REDUCE ? WHOLE_REDUCE : WHOLE_ALLREDUCE;
    return size > 2 && call->out.each.type->size <= LARGEST_SLICED_ITEM &&
           buffer_size(&call->out.each) > whole;
}

enum { LARGEST_THROUGH_HOST = 32 << 10 };

/* Messages go from device to device, and shared memory would take the data through the host. No
 * member knows where the others' buffers are, so the choice rests on a size that all of them know.
 */
bool shm_suits(const struct shm_group *shm, const struct collective *call) {
    if (likely(!shm->has_gpus) || call->kind == COLL_BARRIER) return true;
    if (call->kind == COLL_REDUCE && !call->op) return true;
    if (call->kind == COLL_GATHER || call->kind == COLL_SCATTER || call->out.varied ||
        collective_is_by_edges(call))
        return false;
    return buffer_size(&call->out.each) <= LARGEST_THROUGH_HOST;
}

bool shm_supports(const struct collective *call, int size) {
    const struct buffer *out = &call->out.each;
    switch (call->kind) {
    case COLL_ALLTOALL:
        if (call->out.varied) return !blocks_in_place(&call->in);
        return buffer_size(&collective_source(call)->each) * size <= LARGEST_ALLTOALL;
    case COLL_REDUCE:
    case COLL_ALLREDUCE:
        return !call->op || may_slice(call, size) || buffer_size(out) <= SHM_CELL_SIZE;
    case COLL_REDUCE_SCATTER:
        return out->type->size > 0 && out->type->size <= LARGEST_SLICED_ITEM &&
               out->type->size * size <= SHM_CELL_SIZE;
    case COLL_SCAN:
    case COLL_EXSCAN:
        return out->count * reduction_item_size(call->op, out->type) <= LARGEST_SHM_SCAN &&
               !shm_leaves_scans();
    default:
        return true;
    }
}

/* The operand of a user's operation is in packed form. With `is_shared`, other data that the
 * collective has yet to read may lie in the same memory, so the view is a copy. */
static ALWAYS_INLINE struct host_view open_view(const struct op *op, const struct buffer *buffer,
                                                bool is_shared) {
    if (likely(!op->user.function))
        return unlikely(is_shared) ? host_view_copy_in(buffer) : host_view_open(buffer);
    char *packed;
    if (buffer_cpu_address(buffer, 0, &packed) && !is_shared)
        return (struct host_view){packed, NULL};
    packed = allocate_or_abort(max64(buffer_size(buffer), 1), "the operands of a user's operation");
    buffer_pack(buffer, 0, packed, buffer_size(buffer));
    return (struct host_view){packed, packed};
}

static COLD void close_views(struct shm_task *task) {
    bool is_packed = task->call->op->user.function;
    if (is_packed && task->result_view.allocation)
        buffer_unpack(&task->result, 0, task->result_view.items, buffer_size(&task->result));
    host_view_close(task->result_view, is_packed ? NULL : &task->result);
    host_view_close(task->operand_view, NULL);
}

/* Integers give the same result in any order, so they take the tree that follows the machine best.
 */
static bool is_exact(const struct op *op, const struct datatype *type) {
    return !op->user.function && (type->family == FAMILY_INTEGER ||
                                  type->family == FAMILY_LOGICAL || type->family == FAMILY_BYTE);
}

static ALWAYS_INLINE void begin_reduction(struct shm_task *task, const struct buffer *in,
                                          int64_t result_count, bool is_shared) {
    const struct collective *call = task->call;
    int64_t item = reduction_item_size(call->op, in->type);
    task->result = buffer_retyped(call->out.each, result_count, in->type);
    task->operand_view = open_view(call->op, in, false);
    if (result_count) task->result_view = open_view(call->op, &task->result, is_shared);
    task->total = in->count * item;
    task->reduction = (struct reduction){
        call->op, in->type, item, task->operand_view.items, task->result_view.items, task->total};
    if (!is_exact(call->op, in->type)) task->tree = &task->shm->whole[1];
}

static void begin_reduce(struct shm_task *task) {
    const struct shm_group *shm = task->shm;
    const struct collective *call = task->call;
    bool is_rooted = call->kind != COLL_ALLREDUCE && call->kind != COLL_BARRIER;
    task->algorithm = is_rooted ? shm_reduce_by_tree : shm_allreduce_by_tree;
    if (!call->op) {
        task->reduction = (struct reduction){.type = datatype_byte, .item = 1};
        return;
    }
    const struct buffer *in = &collective_source(call)->each;
    begin_reduction(task, in, is_rooted && call->root != shm->rank ? 0 : in->count, false);
    int64_t largest_whole = (is_rooted ? ROOT_READS_ALL : SHM_ALL_READ_ALL) / shm->size;
    if (!shm->is_flat)
        largest_whole = max64(largest_whole, is_rooted ? 2 * LEADER_READS_ALL : LEADER_READS_ALL);
    enum shm_choice choice = shm->choice;
    if (choice == SHM_AUTO && task->total > SHM_SLOT_PAYLOAD) {
        if (shm->size == 2)
            choice = SHM_EXCHANGE;
        else if (task->total > largest_whole)
            choice = SHM_PIPELINE;
    }
    if (choice == SHM_EXCHANGE && !is_rooted) task->algorithm = shm_allreduce_by_exchange;
    if (choice == SHM_PIPELINE && may_slice(call, shm->size)) task->algorithm = shm_pipeline;
}

/* Where each block counts as much as the largest, this many would mostly be padding. */
static bool are_uneven(int64_t largest, int64_t sum, int count) {
    return largest * count > 2 * sum + SHM_ALL_READ_ALL;
}

/* A flat group exchanges, unless that would leave the work to a few of its members. */
static void begin_reduce_scatter(struct shm_task *task) {
    const struct shm_group *shm = task->shm;
    const struct collective *call = task->call;
    const struct blocks *out = &call->out;
    struct buffer in = collective_source(call)->each;
    int64_t largest = out->each.count, own = out->varied ? out->counts[shm->rank] : largest;
    in.count = out->varied ? 0 : own * shm->size;
    for (int member = 0; out->varied && member < shm->size; member++) {
        in.count += out->counts[member];
        largest = max64(largest, out->counts[member]);
    }
    begin_reduction(task, &in, own, blocks_in_place(&call->in) && shm->rank > 0);
    largest *= task->reduction.item;
    bool exchanges = shm->is_flat && !are_uneven(largest, task->total, shm->size);
    if (shm->choice != SHM_AUTO) exchanges = shm->choice == SHM_EXCHANGE;
    task->algorithm = exchanges ? shm_reduce_scatter_by_exchange : shm_pipeline;
    if (exchanges) task->total = largest;
    if (in.count == 0) task->algorithm = NULL;
}

static void begin_allgather(struct shm_task *task) {
    const struct shm_group *shm = task->shm;
    const struct collective *call = task->call;
    struct buffer given = own_block(&call->in, &call->out, shm->rank);
    struct buffer own = block_at(&call->out, shm->rank);
    enum shm_choice choice = shm->choice;
    int64_t sum = 0;
    task->total = call->out.varied ? 0 : buffer_size(&given);
    for (int member = 0; call->out.varied && member < shm->size; member++) {
        sum += block_size(&call->out, member);
        task->total = max64(task->total, block_size(&call->out, member));
    }
    if (choice == SHM_AUTO && shm->is_flat) choice = SHM_EXCHANGE;
    if (choice == SHM_AUTO)
        choice =
            call->out.varied && are_uneven(task->total, sum, shm->size) ? SHM_TREE : SHM_PIPELINE;
    task->algorithm = choice == SHM_EXCHANGE   ? shm_exchange_blocks
                      : choice == SHM_PIPELINE ? shm_pipeline
                                               : shm_allgather_by_bcasts;
    task->is_truncated = buffer_size(&given) > buffer_size(&own);
    if ((choice != SHM_EXCHANGE || call->out.varied) && !buffers_coincide(&own, &given))
        buffer_copy(&own, &given, min64(buffer_size(&own), buffer_size(&given)));
}

static int refuse(struct shm_task *task) {
    return shm_refuse(task->shm);
}

static ALWAYS_INLINE void begin(struct shm_task *task, struct shm_group *shm,
                                const struct collective *call) {
    /* Clearing the whole task would take longer than a small broadcast does. */
    task->shm = shm;
    task->call = call;
    task->first_round = shm->round + 1;
    task->total = task->turn = 0;
    task->is_truncated = task->is_sliced = false;
    task->odd_member = NO_MEMBER;
    task->tree = shm->whole;
    task->operand_view = task->result_view = (struct host_view){NULL, NULL};
    task->algorithm = refuse;
    if (unlikely(shm->has_failed || shm->team->fault)) return;
    switch (call->kind) {
    case COLL_BCAST:
        task->algorithm = shm_bcast;
        break;
    case COLL_GATHER:
        task->algorithm = shm_gather;
        break;
    case COLL_SCATTER:
        task->algorithm = shm_scatter;
        break;
    case COLL_ALLGATHER:
        begin_allgather(task);
        break;
    case COLL_ALLTOALL:
        task->algorithm = call->out.varied ? shm_alltoall_varied : shm_exchange_blocks;
        task->total = buffer_size(&collective_source(call)->each);
        task->is_truncated = task->total > buffer_size(&call->out.each);
        break;
    case COLL_REDUCE_SCATTER:
        begin_reduce_scatter(task);
        break;
    case COLL_SCAN:
    case COLL_EXSCAN:
        begin_reduction(task, &collective_source(call)->each,
                        call->kind == COLL_SCAN || shm->rank ? call->out.each.count : 0, false);
        task->algorithm = shm_scan;
        break;
    case COLL_NEIGHBOR_ALLGATHER:
    case COLL_NEIGHBOR_ALLTOALL:
        task->algorithm = shm_neighbors;
        break;
    default:
        begin_reduce(task);
    }
}

static COLD int explain(const struct shm_task *task) {
    if (!shm_sizes_agree(task))
        return shm_mismatch(task->shm, task->odd_member, task->odd_size, task->expected_size);
    return error_raise(MPI_ERR_TRUNCATE,
                       "more data has come than this rank has room for; give counts "
                       "and datatypes that agree on all ranks");
}

static ALWAYS_INLINE int advance(struct shm_task *task) {
    int error = task->algorithm ? task->algorithm(task) : MPI_SUCCESS;
    if (unlikely(task->shm->transfer_count) && (!error || error_halts(error))) {
        task->algorithm = NULL;
        if (!task->shm->has_failed) error = shm_await_transfers(task->shm, &task->is_truncated);
        if (task->shm->has_failed && task->shm->team->fault)
            error = shm_outlast_transfers(task->shm);
    }
    if (error == SHM_AGAIN) return error;
    if (unlikely(task->operand_view.allocation || task->result_view.allocation)) close_views(task);
    return likely(error || (shm_sizes_agree(task) && !task->is_truncated)) ? error : explain(task);
}

void shm_task_begin(struct shm_task *task, struct shm_group *shm, const struct collective *call) {
    begin(task, shm, call);
}

int shm_task_advance(struct shm_task *task) {
    return advance(task);
}

/* For a program that has loaded its GPU's driver late. In these collectives no member finishes
 * before all have begun, so all of them find a note that any made at the start, and none finds one
 * of a later collective that it could take for this one's. */
static bool may_note_gpus(const struct collective *call) {
    bool joins_all =
        call->kind == COLL_ALLREDUCE || call->kind == COLL_ALLGATHER || call->kind == COLL_ALLTOALL;
    return joins_all && !call->out.varied && buffer_size(&call->out.each) > LARGEST_THROUGH_HOST;
}

static ALWAYS_INLINE int run(struct shm_task *task, struct shm_group *shm,
                             const struct collective *call) {
    uint64_t first_round = shm->round + 1, none = 0;
    if (buffer_is_on_device(&call->out.each) && may_note_gpus(call))
        atomic_compare_exchange_strong(&shm->header->gpus_since, &none, first_round);
    begin(task, shm, call);
    TRY(advance(task));
    if (may_note_gpus(call)) shm->has_gpus = shm->header->gpus_since == first_round;
    return MPI_SUCCESS;
}

int shm_task_run(struct shm_task *task, struct shm_group *shm, const struct collective *call) {
    return run(task, shm, call);
}

void shm_tolerate_short_bcast(const struct shm_task *task) {
    if (task->call->kind == COLL_BCAST &&
        unlikely(task->total < buffer_size(&task->call->out.each)))
        tolerate("this rank's count in the broadcast is larger than the root's");
}

int shm_run(struct shm_group *shm, const struct collective *call) {
    struct shm_task task;
    TRY(run(&task, shm, call));
    shm_tolerate_short_bcast(&task);
    return MPI_SUCCESS;
}

void shm_note_mismatch(struct shm_task *task, int member, int64_t theirs, int64_t own) {
    if (!shm_sizes_agree(task)) return;
    task->odd_member = member;
    task->odd_size = theirs;
    task->expected_size = own;
}

int shm_mismatch(const struct shm_group *shm, int member, int64_t theirs, int64_t own) {
    if (theirs < 0)
        return error_raise(MPI_ERR_TRUNCATE, "the ranks give different numbers of bytes; give "
                                             "counts and datatypes that agree on all ranks");
    return error_raise(theirs > own ? MPI_ERR_TRUNCATE : MPI_ERR_COUNT,
                       "rank %d gives %" PRId64 " bytes where this rank has %" PRId64 "; give "
                       "counts and datatypes that agree on all ranks",
                       shm->members[member].rank, theirs, own);
}
