/* Allgather: Bruck's algorithm for small blocks, and a ring for large ones. */
#include "coll/algorithms/algorithms.h"

/* Sends or receives `count` pieces from `first` on. They take two messages if they wrap around. */
static void transfer_pieces(const struct subgroup *subgroup, enum step_kind kind, int member,
                            const struct pieces *pieces, int first, int count) {
    int wrapped = (int)max64(count - (subgroup->size - first), 0);
    struct buffer runs[] = {pieces_run(pieces, first, first + count - wrapped),
                            pieces_run(pieces, 0, wrapped)};
    for (size_t i = 0; i < LENGTH_OF(runs); i++)
        if (buffer_size(&runs[i])) subgroup_transfer(subgroup, kind, member, runs[i]);
}

/* Bruck's algorithm, without its rotation: the run that a member has, from its own piece on,
 * doubles in each round. No piece reaches a member twice. */
static void allgather_by_doubling(const struct subgroup *subgroup, const struct pieces *pieces) {
    for (int have = 1; have < subgroup->size; have *= 2) {
        int count = (int)min64(have, subgroup->size - have);
        int from = subgroup_shift(subgroup, have), to = subgroup_shift(subgroup, -have);
        transfer_pieces(subgroup, STEP_RECEIVE, from, pieces, from, count);
        transfer_pieces(subgroup, STEP_SEND, to, pieces, subgroup->rank, count);
        schedule_wait(subgroup->schedule);
    }
}

/* A ring moves as many bytes as Bruck's algorithm, but needs no staging for blocks with gaps. */
static void allgather_by_ring(const struct subgroup *subgroup, const struct blocks *out) {
    int next = subgroup_shift(subgroup, 1), previous = subgroup_shift(subgroup, -1);
    for (int turn = 0; turn < subgroup->size - 1; turn++) {
        subgroup_receive(subgroup, previous, block_at(out, subgroup_shift(subgroup, -turn - 1)));
        subgroup_send(subgroup, next, block_at(out, subgroup_shift(subgroup, -turn)));
        schedule_wait(subgroup->schedule);
    }
}

/* Every turn of a ring lasts as long as its largest block takes, so it suits only blocks of
 * similar sizes. */
static bool suits_ring(const struct blocks *blocks, int count) {
    if (!blocks->varied) return block_size(blocks, 0) >= LARGE_PIECE;
    int64_t total = 0, largest = 0;
    for (int i = 0; i < count; i++) {
        total += block_size(blocks, i);
        largest = max64(largest, block_size(blocks, i));
    }
    return total / count >= max64(LARGE_PIECE, largest / 2);
}

void subgroup_allgather(const struct subgroup *subgroup, struct buffer in,
                        const struct blocks *out) {
    if (is_chosen(parameters.coll_allgather_algorithm, "ring", suits_ring(out, subgroup->size))) {
        schedule_copy(subgroup->schedule, block_at(out, subgroup->rank), in);
        allgather_by_ring(subgroup, out);
        return;
    }
    struct pieces pieces = pieces_for_blocks(subgroup->schedule, out, subgroup->size);
    schedule_copy(subgroup->schedule, piece_at(&pieces, subgroup->rank), in);
    allgather_by_doubling(subgroup, &pieces);
    pieces_to_blocks(subgroup->schedule, out, &pieces);
}
