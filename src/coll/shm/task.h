/* One collective while it runs in a shared-memory group, and the algorithms that run it.
 *
 * An algorithm returns MPI_SUCCESS when it has finished, SHM_AGAIN as round.h explains, or the
 * error with which it has abandoned the group. Members that disagree on a size are not such an
 * error: an algorithm notes that in the task, and keeps the members in step. */
#pragma once

#include "coll/algorithms/algorithms.h"
#include "coll/shm/combine.h"
#include "coll/shm/overflow.h"
#include "config/parameters.h"

/* Up to this size of all the operands that one member reads, in bytes, it may read them whole. */
enum { SHM_ALL_READ_ALL = 32 << 10 };

struct shm_task {
    struct shm_group *shm;
    const struct collective *call;
    int (*algorithm)(struct shm_task *task); /* NULL once it has finished */
    uint64_t first_round;
    int64_t total; /* bytes that all members must agree on; after a broadcast, the root's */
    int turn;      /* for an algorithm that takes the members in turn */
    bool is_truncated;
    bool is_sliced; /* a broadcast has gone on to a pipeline */
    int odd_member; /* whose size differs from this member's, or NO_MEMBER */
    int64_t odd_size, expected_size;

    /* For a reduction. */
    struct reduction reduction;
    struct shm_tree *tree;
    struct buffer result; /* no items if this member gets none */
    struct host_view operand_view, result_view;
};

/* `call` must pass shm_supports(), and outlive the task. */
void shm_task_begin(struct shm_task *task, struct shm_group *shm, const struct collective *call);
/* SHM_AGAIN, or else the collective's outcome. */
MUST_USE int shm_task_advance(struct shm_task *task);
/* Both, in a group that may block. */
MUST_USE int shm_task_run(struct shm_task *task, struct shm_group *shm,
                          const struct collective *call);

/* For a task that has succeeded, and whose result no schedule passes on. */
void shm_tolerate_short_bcast(const struct shm_task *task);

/* The error for a member whose size differs from this member's. A size of -1 means that the member
 * has itself seen two that differ. */
COLD int shm_mismatch(const struct shm_group *shm, int member, int64_t theirs, int64_t own);
COLD void shm_note_mismatch(struct shm_task *task, int member, int64_t theirs, int64_t own);

static inline bool shm_sizes_agree(const struct shm_task *task) {
    return likely(task->odd_member == NO_MEMBER);
}

/* What this member's flags say, so that a disagreement spreads with the data. */
static inline int64_t shm_announced_total(const struct shm_task *task) {
    return shm_sizes_agree(task) ? task->total : -1;
}

static ALWAYS_INLINE struct shm_round shm_task_round(const struct shm_task *task) {
    return shm_current(task->shm, task->call->kind);
}

static inline int64_t shm_rounds_done(const struct shm_task *task) {
    return (int64_t)(task->shm->round + 1 - task->first_round);
}

/* A member that has entered this collective has finished the one before. */
static inline void shm_note_all_have_entered(const struct shm_task *task) {
    if (task->shm->finished < task->first_round) task->shm->finished = task->first_round - 1;
}

/* Waits for a member's payload of `size` bytes, and checks its total. */
static ALWAYS_INLINE MUST_USE int shm_await_payload(struct shm_task *task, struct shm_round round,
                                                    int member, int64_t size,
                                                    const char **payload) {
    struct shm_received received;
    TRY(shm_receive(task->shm, round, member, &received));
    if (unlikely(received.total != task->total))
        shm_note_mismatch(task, member, received.total, task->total);
    *payload = shm_received_payload(task->shm, round, member, received, size);
    return MPI_SUCCESS;
}

/* Puts the address of each listed member's payload in the group's `operands`, and `own` in the
 * place of this member's: the readers of that may have taken its cache line away. */
static ALWAYS_INLINE MUST_USE int shm_await_operands(struct shm_task *task, struct shm_round round,
                                                     const struct shm_operands *list, int64_t size,
                                                     const char *own) {
    struct shm_group *shm = task->shm;
    for (int i = 0; i < list->count; i++) {
        shm->operands[i] = own;
        if (list->members[i] != shm->rank)
            TRY(shm_await_payload(task, round, list->members[i], size, &shm->operands[i]));
    }
    return MPI_SUCCESS;
}

/* The same for all the other members, by their numbers. */
static ALWAYS_INLINE MUST_USE int shm_await_all(struct shm_task *task, struct shm_round round,
                                                int64_t size) {
    struct shm_group *shm = task->shm;
    for (int member = 0; member < shm->size; member++)
        if (member != shm->rank)
            TRY(shm_await_payload(task, round, member, size, &shm->operands[member]));
    return MPI_SUCCESS;
}

/* The bytes of a member's result in a reduce-scatter. */
static inline int64_t shm_piece_size(const struct shm_task *task, int member) {
    const struct blocks *out = &task->call->out;
    return (out->varied ? out->counts[member] : out->each.count) * task->reduction.item;
}

/* A payload with a block for each member starts with an entry for each. The entries and the blocks
 * are in the order of the tree, so those of a node lie together. */
struct block_entry {
    int32_t start, size; /* a negative size means that the block follows as a message */
};

static ALWAYS_INLINE struct block_entry block_entry_at(const char *payload, int position) {
    struct block_entry entry;
    memcpy(&entry, payload + position * sizeof entry, sizeof entry);
    return entry;
}

static ALWAYS_INLINE void block_entry_set(char *payload, int position, int64_t start,
                                          int64_t size) {
    struct block_entry entry = {(int32_t)start, (int32_t)size};
    memcpy(payload + position * sizeof entry, &entry, sizeof entry);
}

/* rooted.c */
int shm_bcast(struct shm_task *task);
int shm_allgather_by_bcasts(struct shm_task *task);
int shm_gather(struct shm_task *task);
int shm_scatter(struct shm_task *task);
int shm_alltoall_varied(struct shm_task *task);
/* The largest of `count` blocks that a round carries in `room` bytes. Up to this size the handshake
 * of a large message takes longer than a second copy, above all where members share CPUs. */
int64_t shm_largest_block(uint32_t room, uint32_t count);
void shm_copy_own_block(struct shm_task *task, struct buffer to, struct buffer from);
/* A block may be shorter than this member expects. One of a negative `size` follows as a message.
 */
int shm_take_block(struct shm_task *task, struct shm_round round, int member, struct buffer block,
                   const char *packed, int64_t size);
/* neighbors.c */
int shm_neighbors(struct shm_task *task);
/* reduce.c; the first two with no operation are the fan-in of a barrier, and a barrier. */
int shm_reduce_by_tree(struct shm_task *task);
int shm_allreduce_by_tree(struct shm_task *task);
int shm_scan(struct shm_task *task);
/* Fills the group's `list` with up to `radix` members that lie `stride` apart, from `last`
 * downwards, as the operands that recursive doubling would combine. */
void shm_list_scan_operands(struct shm_group *shm, int last, int stride, int radix);
/* exchange.c */
int shm_exchange_blocks(struct shm_task *task);
int shm_allreduce_by_exchange(struct shm_task *task);
int shm_reduce_scatter_by_exchange(struct shm_task *task);
/* pipeline.c: a reduce, an allreduce, a reduce-scatter or an allgather. */
int shm_pipeline(struct shm_task *task);
/* The rest of a broadcast whose first round has told all members its total. */
int shm_bcast_by_pipeline(struct shm_task *task, const struct buffer *data, int root);

/* The pipeline of messages combines in another order, so a job that forces it uses nothing else. */
static inline bool shm_leaves_scans(void) {
    return is_chosen(parameters.coll_scan_algorithm, "pipeline", false);
}
