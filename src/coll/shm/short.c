/* The collectives of a flat group that take one round, for contiguous bytes on the host. Checking
 * every case and setting up a task would take longer than they do. They take the same round as the
 * general algorithms, so other members may be running those. On meeting anything unusual, such as a
 * lack of room or a size that differs, they return SHM_UNSUITED, and a task resumes the round.
 *
 * Each function is compiled once for each kind that it serves, so tests of the kind cost nothing.
 */
#include "coll/shm/edges.h"
#include "coll/shm/shm.h"
#include "coll/shm/task.h"

/* Within these sizes, in bytes, the general algorithms take one round too. */
enum { SHORT_BLOCK = 8 << 10, SHORT_BLOCKS = 64 << 10 };

#define REQUIRE(condition)                                                                         \
    if (unlikely(!(condition))) return SHM_UNSUITED

struct byte_span {
    char *at;
    int64_t size;
};

/* A block for each member. `each` is the first, or in a v form one item at displacement 0. */
struct byte_blocks {
    struct byte_span each;
    const struct blocks *varied;
};

static ALWAYS_INLINE bool find_bytes(const struct buffer *buffer, struct byte_span *bytes) {
    bytes->size = buffer_size(buffer);
    return buffer_cpu_address(buffer, 0, &bytes->at) && !buffer_is_bottom(buffer) &&
           !buffer_is_in_place(buffer);
}

static ALWAYS_INLINE bool find_blocks(const struct blocks *blocks, bool is_varied,
                                      struct byte_blocks *found) {
    found->varied = is_varied ? blocks : NULL;
    if (!find_bytes(&blocks->each, &found->each)) return false;
    if (is_varied) found->each.size = blocks->each.type->size;
    return !is_varied || (blocks->varied && !blocks->types);
}

static ALWAYS_INLINE struct byte_span bytes_at(struct byte_blocks blocks, int member) {
    int64_t unit = blocks.each.size;
    if (!blocks.varied) return (struct byte_span){blocks.each.at + member * unit, unit};
    return (struct byte_span){blocks.each.at + blocks.varied->displacements[member] * unit,
                              blocks.varied->counts[member] * unit};
}

/* Finds the buffer that this member's block among `all` comes from or goes to. */
static ALWAYS_INLINE bool find_own(const struct blocks *own, struct byte_blocks all, int rank,
                                   struct byte_span *found) {
    struct byte_span block = *found = bytes_at(all, rank);
    return blocks_in_place(own) || (find_bytes(&own->each, found) && found->size == block.size &&
                                    found->at != block.at && found->at != all.each.at);
}

static ALWAYS_INLINE void copy_own(struct byte_span to, struct byte_span from) {
    if (to.at != from.at) copy_bytes(to.at, from.at, to.size);
}

/* An empty collective takes no round, and is left to the checks. */
static ALWAYS_INLINE bool is_short(int64_t block) {
    return block > 0 && block <= SHORT_BLOCK;
}

static ALWAYS_INLINE bool are_short(const struct shm_group *shm, int64_t block, int64_t all) {
    return is_short(block) && block * shm->size <= all;
}

/* Giving. A round that is resumed may have published already. */

/* Only a task can go on once the wait for room has been given up; see overflow.h. */
static ALWAYS_INLINE int claim(struct shm_group *shm, struct shm_round round, int64_t size) {
    if (likely(shm_is_known_free(shm, round, size))) return MPI_SUCCESS;
    TRY(shm_await_acks(shm, round.number - shm_depth(shm, size), true));
    return shm_is_known_free(shm, round, size) ? MPI_SUCCESS : SHM_UNSUITED;
}

/* Publishes for one `reader`, or with NO_MEMBER for all. */
static ALWAYS_INLINE int give(struct shm_group *shm, struct shm_round round, struct byte_span data,
                              int64_t total, int reader) {
    if (shm_has_published(shm, round)) return MPI_SUCCESS;
    TRY(claim(shm, round, total));
    copy_bytes(shm_payload(shm, round, shm->rank, total), data.at, data.size);
    if (reader == NO_MEMBER)
        shm_publish_to_all(shm, round, total);
    else
        shm_publish(shm, round, total, &reader, 1);
    return MPI_SUCCESS;
}

/* Publishes all the blocks but this member's, as exchange.c lays them out. */
static ALWAYS_INLINE int give_equal_blocks(struct shm_group *shm, struct shm_round round,
                                           struct byte_span first) {
    if (shm_has_published(shm, round)) return MPI_SUCCESS;
    int64_t length = (shm->size - 1) * first.size, before = shm->rank * first.size;
    TRY(claim(shm, round, length));
    char *payload = shm_payload(shm, round, shm->rank, length);
    copy_bytes(payload, first.at, before);
    copy_bytes(payload + before, first.at + before + first.size, length - before);
    shm_publish_to_all(shm, round, first.size);
    return MPI_SUCCESS;
}

/* The same after a list of entries, as rooted.c lays them out. */
static ALWAYS_INLINE int give_listed_blocks(struct shm_group *shm, struct shm_round round,
                                            struct byte_blocks in) {
    if (shm_has_published(shm, round)) return MPI_SUCCESS;
    int rank = shm->rank, members = shm->size;
    int64_t start = members * (int64_t)sizeof(struct block_entry), total = start;
    for (int member = 0; member < members; member++) {
        REQUIRE(bytes_at(in, member).size <= SHORT_BLOCK);
        total += member == rank ? 0 : bytes_at(in, member).size;
    }
    REQUIRE(total <= SHORT_BLOCKS);
    TRY(claim(shm, round, total));
    char *payload = shm_payload(shm, round, rank, total);
    for (int position = 0; position < members; position++) {
        int member = shm->whole->order[position];
        struct byte_span block =
            member == rank ? (struct byte_span){NULL, 0} : bytes_at(in, member);
        block_entry_set(payload, position, start, block.size);
        copy_bytes(payload + start, block.at, block.size);
        start += block.size;
    }
    shm_publish_to_all(shm, round, total);
    return MPI_SUCCESS;
}

/* The same for each edge, as edges.h lays them out. Edges to this member itself are among them. */
static ALWAYS_INLINE int give_to_edges(struct shm_group *shm, struct shm_round round,
                                       const struct topology *topology, struct byte_blocks in,
                                       bool is_personal) {
    if (shm_has_published(shm, round)) return MPI_SUCCESS;
    int edges = topology->destination_count;
    int64_t start = edge_entries_size(topology), total = start + (is_personal ? 0 : in.each.size);
    for (int edge = 0; is_personal && edge < edges; edge++)
        if (topology->destinations[edge] != MPI_PROC_NULL) total += bytes_at(in, edge).size;
    REQUIRE(edges > 0 && edges <= MOST_LISTED_EDGES && total <= SHORT_BLOCKS);
    TRY(claim(shm, round, total));
    char *payload = shm_payload(shm, round, shm->rank, total);
    if (!is_personal) copy_bytes(payload + start, in.each.at, in.each.size);
    for (int edge = 0; edge < edges; edge++) {
        struct byte_span block = is_personal ? bytes_at(in, edge) : in.each;
        edge_entry_set(payload, edge, topology->destinations[edge], start, block.size);
        if (!is_personal || topology->destinations[edge] == MPI_PROC_NULL) continue;
        copy_bytes(payload + start, block.at, block.size);
        start += block.size;
    }
    shm_publish_to_all(shm, round, total);
    return MPI_SUCCESS;
}

/* Taking. */

static ALWAYS_INLINE int await_flag(struct shm_group *shm, struct shm_round round, int member) {
    const struct shm_slot *slot = shm_slot_of(shm, round, member);
    if (!shm_flag_is_set(slot, round.flag)) {
        TRY(shm_await_flag(shm, member, slot, round.flag));
        REQUIRE(shm_flag_is_set(slot, round.flag));
    }
    return MPI_SUCCESS;
}

/* Finds the `size` bytes that a member has given to all, or with `is_personal` to this one. */
static ALWAYS_INLINE int find_given(struct shm_group *shm, struct shm_round round, int member,
                                    int64_t size, bool is_personal, const char **given) {
    TRY(await_flag(shm, round, member));
    REQUIRE(shm_slot_of(shm, round, member)->total == size);
    *given = shm_payload(shm, round, member, is_personal ? (shm->size - 1) * size : size);
    if (is_personal) *given += shm_index_without(shm->rank, member) * size;
    return MPI_SUCCESS;
}

static ALWAYS_INLINE int take(struct shm_group *shm, struct shm_round round, int member,
                              int64_t total, bool is_personal, struct byte_span to) {
    const char *given = NULL;
    TRY(find_given(shm, round, member, total, is_personal, &given));
    copy_bytes(to.at, given, to.size);
    return MPI_SUCCESS;
}

static ALWAYS_INLINE int take_listed(struct shm_group *shm, struct shm_round round, int member,
                                     struct byte_span to) {
    TRY(await_flag(shm, round, member));
    const char *payload = shm_payload(shm, round, member, shm_slot_of(shm, round, member)->total);
    struct block_entry entry = block_entry_at(payload, shm->whole->position_of[shm->rank]);
    REQUIRE(entry.size == to.size);
    copy_bytes(to.at, payload + entry.start, to.size);
    return MPI_SUCCESS;
}

/* The collectives. */

static ALWAYS_INLINE int barrier(struct shm_group *shm, struct shm_round round) {
    TRY(give(shm, round, (struct byte_span){NULL, 0}, 0, NO_MEMBER));
    for (int member = 0; member < shm->size; member++)
        if (member != shm->rank) TRY(await_flag(shm, round, member));
    shm->finished = round.number - 1;
    return MPI_SUCCESS;
}

static ALWAYS_INLINE int bcast(struct shm_group *shm, struct shm_round round,
                               const struct collective *call) {
    struct byte_span data;
    REQUIRE(find_bytes(&call->out.each, &data) && is_short(data.size));
    if (shm->rank == call->root) return give(shm, round, data, data.size, NO_MEMBER);
    return take(shm, round, call->root, data.size, false, data);
}

static ALWAYS_INLINE int gather(struct shm_group *shm, struct shm_round round,
                                const struct collective *call, bool is_varied) {
    struct byte_span in;
    struct byte_blocks out;
    if (shm->rank != call->root) {
        REQUIRE(find_bytes(&call->in.each, &in) && is_short(in.size));
        return give(shm, round, in, in.size, call->root);
    }
    REQUIRE(find_blocks(&call->out, is_varied, &out) && find_own(&call->in, out, shm->rank, &in));
    REQUIRE(in.size <= SHORT_BLOCK && out.each.size > 0);
    for (int member = 0; member < shm->size; member++) {
        struct byte_span block = bytes_at(out, member);
        if (member != shm->rank && block.size)
            TRY(take(shm, round, member, block.size, false, block));
    }
    copy_own(bytes_at(out, shm->rank), in);
    return MPI_SUCCESS;
}

static ALWAYS_INLINE int scatter(struct shm_group *shm, struct shm_round round,
                                 const struct collective *call, bool is_varied) {
    struct byte_blocks in;
    struct byte_span out;
    if (shm->rank != call->root) {
        REQUIRE(find_bytes(&call->out.each, &out) && is_short(out.size));
        return take_listed(shm, round, call->root, out);
    }
    REQUIRE(find_blocks(&call->in, is_varied, &in) && find_own(&call->out, in, shm->rank, &out));
    REQUIRE(in.each.size > 0);
    TRY(give_listed_blocks(shm, round, in));
    copy_own(out, bytes_at(in, shm->rank));
    return MPI_SUCCESS;
}

static ALWAYS_INLINE int allgather(struct shm_group *shm, struct shm_round round,
                                   const struct collective *call, bool is_varied) {
    struct byte_span in;
    struct byte_blocks out;
    REQUIRE(find_blocks(&call->out, is_varied, &out) && find_own(&call->in, out, shm->rank, &in));
    int64_t largest = in.size;
    for (int member = 0; is_varied && member < shm->size; member++)
        largest = max64(largest, bytes_at(out, member).size);
    REQUIRE(is_short(largest));
    TRY(give(shm, round, in, largest, NO_MEMBER));
    copy_own(bytes_at(out, shm->rank), in);
    for (int member = 0; member < shm->size; member++)
        if (member != shm->rank)
            TRY(take(shm, round, member, largest, false, bytes_at(out, member)));
    shm->finished = round.number - 1;
    return MPI_SUCCESS;
}

static ALWAYS_INLINE int alltoall(struct shm_group *shm, struct shm_round round,
                                  const struct collective *call, bool is_varied) {
    struct byte_blocks in, out;
    REQUIRE(find_blocks(&call->out, is_varied, &out));
    if (!is_varied && blocks_in_place(&call->in))
        in = out;
    else
        REQUIRE(find_blocks(&call->in, is_varied, &in) && in.each.at != out.each.at);
    struct byte_span from = bytes_at(in, shm->rank), to = bytes_at(out, shm->rank);
    REQUIRE(from.size == to.size && (is_varied || are_short(shm, to.size, SHORT_BLOCKS)));
    TRY(is_varied ? give_listed_blocks(shm, round, in) : give_equal_blocks(shm, round, in.each));
    copy_own(to, from);
    bool has_heard_all = true;
    for (int member = 0; member < shm->size; member++) {
        struct byte_span block = bytes_at(out, member);
        if (member == shm->rank) continue;
        if (!is_varied)
            TRY(take(shm, round, member, block.size, true, block));
        else if (block.size)
            TRY(take_listed(shm, round, member, block));
        else
            has_heard_all = false;
    }
    if (has_heard_all) shm->finished = round.number - 1;
    return MPI_SUCCESS;
}

static ALWAYS_INLINE int neighbors(struct shm_group *shm, struct shm_round round,
                                   const struct collective *call, bool is_personal) {
    const struct topology *topology = call->topology;
    struct byte_blocks in, out;
    REQUIRE(find_blocks(&call->in, is_personal && call->in.varied, &in) &&
            find_blocks(&call->out, call->out.varied, &out));
    TRY(give_to_edges(shm, round, topology, in, is_personal));
    edges_rewind(shm, topology->sources, topology->source_count);
    for (int turn = 0; turn < topology->source_count; turn++) {
        int edge = neighbor_edge_in_turn(topology, turn), member = topology->sources[edge];
        if (member == MPI_PROC_NULL) continue;
        TRY(await_flag(shm, round, member));
        int64_t total = shm_slot_of(shm, round, member)->total;
        const char *payload = shm_payload(shm, round, member, total);
        struct byte_span block = bytes_at(out, edge);
        struct edge_entry entry = {0};
        REQUIRE(edges_find_next(shm, member, payload, total, &entry) && entry.size == block.size);
        copy_bytes(block.at, payload + entry.start, block.size);
    }
    return MPI_SUCCESS;
}

/* Reduces the operands of the first `count` members. This member's own is `in`. */
static ALWAYS_INLINE int combine_given(struct shm_group *shm, struct shm_round round,
                                       const struct reduction *reduction, enum collective_kind kind,
                                       int count) {
    const char **operands = shm->operands;
    operands[shm->rank] = reduction->in;
    for (int member = 0; member < count; member++)
        if (member != shm->rank)
            TRY(find_given(shm, round, member, reduction->size, kind == COLL_REDUCE_SCATTER,
                           &operands[member]));
    if (count == shm->size) shm->finished = round.number - 1;
    if (count == 2 && reduction->size < VECTOR_STEP) {
        op_kernel(reduction->op, reduction->type)(operands[0], operands[1], reduction->out,
                                                  reduction->size);
        return MPI_SUCCESS;
    }
    bool is_scan = kind == COLL_SCAN || kind == COLL_EXSCAN;
    if (is_scan && count > 2) shm_list_scan_operands(shm, count - 1, 1, count);
    reduction_combine(reduction, operands, is_scan ? shm->list.merges : shm->all_merges, count);
    return MPI_SUCCESS;
}

static ALWAYS_INLINE int reduce(struct shm_group *shm, struct shm_round round,
                                const struct collective *call, enum collective_kind kind) {
    int rank = shm->rank, count = shm->size;
    if (kind == COLL_SCAN || kind == COLL_EXSCAN) {
        REQUIRE(!shm_leaves_scans());
        count = rank + (kind == COLL_SCAN);
    }
    if (kind == COLL_REDUCE && rank != call->root) count = 0;
    struct datatype *type = call->out.each.type;
    struct byte_span in, out;
    REQUIRE(call->op && op_kernel(call->op, type));
    REQUIRE(find_bytes(&call->out.each, &out) || count == 0);
    if (count && blocks_in_place(&call->in))
        in = out;
    else
        REQUIRE(find_bytes(&call->in.each, &in) &&
                (in.at != out.at || (kind == COLL_REDUCE && count == 0)));
    bool takes_more = kind == COLL_REDUCE || kind == COLL_REDUCE_SCATTER;
    REQUIRE(are_short(shm, in.size, takes_more ? SHORT_BLOCKS : SHM_ALL_READ_ALL));
    if (kind == COLL_REDUCE_SCATTER) {
        TRY(give_equal_blocks(shm, round, in));
        in.at += rank * in.size;
    } else if (kind == COLL_REDUCE) {
        if (count == 0) TRY(give(shm, round, in, in.size, call->root));
    } else if (kind == COLL_ALLREDUCE || rank + 1 < shm->size) {
        TRY(give(shm, round, in, in.size, NO_MEMBER));
    }
    if (count == 0) return MPI_SUCCESS;
    struct reduction reduction = {call->op, type, type->size, in.at, out.at, in.size};
    return combine_given(shm, round, &reduction, kind, count);
}

static ALWAYS_INLINE int take_round(struct shm_group *shm, struct shm_round round,
                                    const struct collective *call) {
    switch (call->kind) {
    case COLL_BARRIER:
        return barrier(shm, round);
    case COLL_BCAST:
        return bcast(shm, round, call);
    case COLL_GATHER:
        return call->out.varied ? gather(shm, round, call, true) : gather(shm, round, call, false);
    case COLL_SCATTER:
        return call->in.varied ? scatter(shm, round, call, true) : scatter(shm, round, call, false);
    case COLL_ALLGATHER:
        return call->out.varied ? allgather(shm, round, call, true)
                                : allgather(shm, round, call, false);
    case COLL_ALLTOALL:
        return call->out.varied ? alltoall(shm, round, call, true)
                                : alltoall(shm, round, call, false);
    case COLL_REDUCE:
        return reduce(shm, round, call, COLL_REDUCE);
    case COLL_ALLREDUCE:
        return reduce(shm, round, call, COLL_ALLREDUCE);
    case COLL_REDUCE_SCATTER:
        return call->out.varied ? SHM_UNSUITED : reduce(shm, round, call, COLL_REDUCE_SCATTER);
    case COLL_SCAN:
        return reduce(shm, round, call, COLL_SCAN);
    case COLL_EXSCAN:
        return reduce(shm, round, call, COLL_EXSCAN);
    case COLL_NEIGHBOR_ALLGATHER:
        return neighbors(shm, round, call, false);
    default:
        return neighbors(shm, round, call, true);
    }
}

int shm_run_short(struct shm_group *shm, const struct collective *call) {
    REQUIRE(shm->has_small_rounds && !shm->team->fault && (!shm->has_gpus || shm_suits(shm, call)));
    struct shm_round round = shm_current(shm, call->kind);
    TRY(take_round(shm, round, call));
    shm_finish(shm, round);
    return MPI_SUCCESS;
}
