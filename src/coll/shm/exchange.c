/* An exchange is a run of rounds in which every member publishes every part of its data, and reads
 * everybody else's. A member publishes each part before it reads the one before, so that the two
 * overlap. Each collective supplies the writing and the reading. Offsets lie within one member's
 * block or piece, and the task's total is the size of the largest. */
#include "coll/shm/task.h"

struct shm_exchange {
    struct shm_task *task;
    int copies;   /* a payload holds this many parts: one, or one for each other member */
    int64_t unit; /* parts are multiples of this many bytes */
    void (*write)(struct shm_task *, char *payload, int64_t offset, int64_t size);
    /* Optional: local work on a part, to do while the others' payloads are on their way. */
    void (*meanwhile)(struct shm_task *, int64_t offset, int64_t size);
    /* The group's `operands` hold the address of each other member's part for this one. */
    void (*read)(struct shm_task *, int64_t offset, int64_t size);
};

static ALWAYS_INLINE int publish_part(const struct shm_exchange *exchange, struct shm_round round,
                                      int64_t offset, int64_t step) {
    struct shm_task *task = exchange->task;
    struct shm_group *shm = task->shm;
    if (shm_has_published(shm, round)) return MPI_SUCCESS;
    int64_t size = min64(step, task->total - offset);
    TRY(shm_claim(shm, round, size * exchange->copies));
    exchange->write(task, shm_payload(shm, round, shm->rank, size * exchange->copies), offset,
                    size);
    shm_publish_to_all(shm, round, task->total);
    if (exchange->meanwhile) exchange->meanwhile(task, offset, size);
    return MPI_SUCCESS;
}

/* It is inlined, so that small collectives make no indirect calls. */
static ALWAYS_INLINE int run_exchange(const struct shm_exchange *exchange) {
    struct shm_task *task = exchange->task;
    struct shm_group *shm = task->shm;
    int64_t total = task->total, step = shm_part_size(shm, total);
    if (task->call->op && task->call->op->user.function) step = SHM_CELL_SIZE;
    if (min64(step, total) * exchange->copies > SHM_CELL_SIZE)
        step = SHM_CELL_SIZE / exchange->copies;
    if (step < total) step -= step % exchange->unit;
    for (int64_t offset = shm_rounds_done(task) * step;; offset += step) {
        struct shm_round round = shm_task_round(task);
        int64_t size = min64(step, total - offset);
        if (offset == 0) {
            TRY(publish_part(exchange, round, 0, step));
            /* Nobody publishes a second part before all are known to agree on how many there are.
             */
            TRY(shm_await_all(task, round, size * exchange->copies));
            shm->finished = round.number - 1;
        }
        bool is_last = offset + size == total || !shm_sizes_agree(task);
        if (!is_last)
            TRY(publish_part(exchange, shm_round_at(shm, round.number + 1, task->call->kind),
                             offset + step, step));
        if (offset > 0) {
            TRY(shm_await_all(task, round, size * exchange->copies));
            /* Each member published this part after it had finished the last but one. */
            shm->finished = round.number - 2;
        }
        for (int member = 0; exchange->copies > 1 && member < shm->size; member++)
            if (member != shm->rank)
                shm->operands[member] += shm_index_without(shm->rank, member) * size;
        if (shm_sizes_agree(task)) exchange->read(task, offset, size);
        shm_finish(shm, round);
        if (is_last) return MPI_SUCCESS;
    }
}

/* Allgather and all-to-all. Most blocks are plain bytes, and small enough for a call to matter. */

static ALWAYS_INLINE void pack_part(struct buffer block, int64_t offset, char *packed,
                                    int64_t size) {
    char *bytes;
    size = min64(size, buffer_size(&block) - offset);
    if (size <= 0) return;
    if (likely(buffer_cpu_address(&block, offset, &bytes)))
        copy_bytes(packed, bytes, size);
    else
        buffer_pack(&block, offset, packed, size);
}

static ALWAYS_INLINE void unpack_part(struct buffer block, int64_t offset, const char *packed,
                                      int64_t size) {
    char *bytes;
    size = min64(size, buffer_size(&block) - offset);
    if (size <= 0) return;
    if (likely(buffer_cpu_address(&block, offset, &bytes)))
        copy_bytes(bytes, packed, size);
    else
        buffer_unpack(&block, offset, packed, size);
}

/* What this member gives to `member`. In a v form of an allgather that is its block of the result,
 * so that the others get as much as they expect. */
static ALWAYS_INLINE struct buffer given_block(const struct shm_task *task, int member) {
    const struct collective *call = task->call;
    if (call->kind == COLL_ALLTOALL) return block_at(collective_source(call), member);
    return call->out.varied ? block_at(&call->out, task->shm->rank)
                            : own_block(&call->in, &call->out, task->shm->rank);
}

static inline void write_blocks(struct shm_task *task, char *payload, int64_t offset,
                                int64_t size) {
    const struct shm_group *shm = task->shm;
    int copies = task->call->kind == COLL_ALLTOALL ? shm->size - 1 : 1;
    for (int i = 0; i < copies; i++)
        pack_part(given_block(task, i + (i >= shm->rank)), offset, payload + i * size, size);
}

/* Where it can, this copies part by part, because an allgather has just read each into the cache.
 */
static inline void copy_own_part(struct shm_task *task, int64_t offset, int64_t size) {
    struct buffer to = block_at(&task->call->out, task->shm->rank);
    struct buffer from = given_block(task, task->shm->rank);
    char *part;
    if (buffers_coincide(&to, &from)) return;
    if (likely(buffer_cpu_address(&from, offset, &part)))
        unpack_part(to, offset, part, size);
    else if (offset == 0)
        buffer_copy(&to, &from, min64(buffer_size(&to), task->total));
}

static inline void read_blocks(struct shm_task *task, int64_t offset, int64_t size) {
    const struct shm_group *shm = task->shm;
    for (int member = 0; member < shm->size; member++)
        if (member != shm->rank)
            unpack_part(block_at(&task->call->out, member), offset, shm->operands[member], size);
}

int shm_exchange_blocks(struct shm_task *task) {
    int copies = task->call->kind == COLL_ALLTOALL ? task->shm->size - 1 : 1;
    return run_exchange(
        &(struct shm_exchange){task, copies, 1, write_blocks, copy_own_part, read_blocks});
}

/* Reductions. */

/* All the members in rank order are one list of operands, whatever the group's trees are. */
static void combine_all(struct shm_task *task, const struct reduction *part) {
    struct shm_group *shm = task->shm;
    shm->operands[shm->rank] = part->in;
    reduction_combine(part, shm->operands, shm->all_merges, shm->size);
}

static void write_operand(struct shm_task *task, char *payload, int64_t offset, int64_t size) {
    reduction_copy(&task->reduction, payload, task->reduction.in + offset, size);
}

static void read_operands(struct shm_task *task, int64_t offset, int64_t size) {
    struct reduction part = reduction_part(task->reduction, offset, size);
    combine_all(task, &part);
}

/* For two members, this moves no more bytes than a pipeline would, and takes fewer rounds. */
int shm_allreduce_by_exchange(struct shm_task *task) {
    return run_exchange(
        &(struct shm_exchange){task, 1, task->reduction.item, write_operand, NULL, read_operands});
}

static void write_pieces(struct shm_task *task, char *payload, int64_t offset, int64_t size) {
    const char *piece = task->reduction.in;
    for (int member = 0; member < task->shm->size; piece += shm_piece_size(task, member++)) {
        if (member == task->shm->rank) continue;
        int64_t length = min64(size, shm_piece_size(task, member) - offset);
        if (length > 0) reduction_copy(&task->reduction, payload, piece + offset, length);
        payload += size;
    }
}

static void read_pieces(struct shm_task *task, int64_t offset, int64_t size) {
    struct reduction own = task->reduction;
    for (int member = 0; member < task->shm->rank; member++) own.in += shm_piece_size(task, member);
    own.size = shm_piece_size(task, task->shm->rank);
    own = reduction_part(own, offset, size);
    combine_all(task, &own);
}

int shm_reduce_scatter_by_exchange(struct shm_task *task) {
    return run_exchange(&(struct shm_exchange){task, task->shm->size - 1, task->reduction.item,
                                               write_pieces, NULL, read_pieces});
}
