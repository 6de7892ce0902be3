/* Reduce and allreduce. A small vector travels whole, in a logarithmic number of rounds. A larger
 * one is first divided among the members (shares.h), and a long one goes a slice at a time. */
#include "coll/algorithms/shares.h"

/* Among many hosts, an allreduce divides a vector of this many bytes, and goes on dividing shares
 * of this many. */
enum { LARGE_VECTOR_AMONG_MANY = 1536, LARGE_SHARE_AMONG_MANY = 4096 };

static void reduce_by_tree(const struct subgroup *subgroup, struct buffer in, struct buffer out,
                           int root) {
    struct schedule *schedule = subgroup->schedule;
    struct buffer partial = in;
    int rank = subgroup->rank;
    struct tree_round round = tree_bottom(subgroup->size, rank);
    for (bool has_sum = rank == root; tree_climb(&round, subgroup_radix(subgroup));) {
        int leader = round.first <= root && root < round.end ? root : round.first;
        if (leader != rank) {
            subgroup_send(subgroup, leader, partial);
            break;
        }
        if (round.child_count == 1) continue;
        if (!has_sum) out = scratch_like(subgroup, in);
        has_sum = true;
        int64_t mark = schedule->leases;
        struct operands places = operands_like(subgroup, in, round.child_count);
        for (int child = 0; child < round.child_count; child++)
            if (child != round.own_child)
                subgroup_receive(subgroup, tree_child(&round, child, root).rank,
                                 operand_at(&places, child));
        combine_in_order(schedule, &places, round.own_child, partial, out);
        schedule_reclaim(schedule, mark);
        partial = out;
    }
    if (rank == root) schedule_copy(schedule, out, partial);
    schedule_wait(schedule);
}

static void reduce_in_pieces(const struct subgroup *subgroup, struct buffer in, struct buffer out,
                             int root) {
    struct pieces operands = pieces_even(in, subgroup->size);
    struct pieces results = pieces_even(out, subgroup->size);
    struct buffer own = piece_at(&results, subgroup->rank);
    if (subgroup->rank != root) own = scratch_like(subgroup, own);
    shares_reduce_scatter(subgroup, &operands, own);
    subgroup_gather_pieces(subgroup, own, results, root);
}

/* In pieces every member waits for the root. Programs count on small reductions running ahead of
 * it, as they do wherever the vector fits an eager message, so those keep to the tree. With only
 * two members, pieces would move as many bytes as the whole vector does. */
void subgroup_reduce(const struct subgroup *subgroup, struct buffer in, struct buffer out,
                     int root) {
    bool in_pieces = is_chosen(parameters.coll_reduce_algorithm, "pieces",
                               subgroup->size > 2 && load_of(subgroup, in) > LARGEST_EAGER_REDUCE);
    struct pieces operands = slices_of(in, slice_size(subgroup));
    struct pieces results = pieces_even(buffer_like(out, in), operands.count);
    for (int i = 0; i < operands.count; i++) {
        int64_t mark = subgroup->schedule->leases;
        (in_pieces ? reduce_in_pieces : reduce_by_tree)(subgroup, piece_at(&operands, i),
                                                        piece_at(&results, i), root);
        schedule_reclaim(subgroup->schedule, mark);
    }
}

/* Recursive doubling, with any radix. All members of a child have its partial result, and each
 * hears from one member of every other child. If children differ in size, the members of the larger
 * one share those of the smaller. */
static void exchange_whole(const struct subgroup *subgroup, const struct tree_round *round,
                           struct buffer partial, struct buffer out) {
    int64_t mark = subgroup->schedule->leases;
    struct subtree own = tree_child(round, round->own_child, NO_MEMBER);
    int index = subgroup->rank - own.first, count = round->child_count;
    for (int turn = 1; turn < count; turn++) {
        struct subtree to = tree_child(round, (round->own_child + turn) % count, NO_MEMBER);
        for (int member = to.first + index; member < to.end; member += own.end - own.first)
            subgroup_send(subgroup, member, partial);
    }
    struct operands places = operands_like(subgroup, out, count);
    for (int child = 0; child < count; child++) {
        if (child == round->own_child) continue;
        struct subtree from = tree_child(round, child, NO_MEMBER);
        subgroup_receive(subgroup, from.first + index % (from.end - from.first),
                         operand_at(&places, child));
    }
    combine_in_order(subgroup->schedule, &places, round->own_child, partial, out);
    schedule_reclaim(subgroup->schedule, mark);
}

/* Whether to divide the shares again after `round`. All members get the same answer. Dividing
 * between the last two subtrees would move as many bytes as exchanging their shares does. */
static bool suits_dividing(const struct subgroup *subgroup, const struct tree_round *round,
                           struct buffer vector) {
    /* A small vector is spared the divisions. */
    if (buffer_size(&vector) < LARGE_VECTOR_AMONG_MANY)
        return is_chosen(parameters.coll_reduce_algorithm, "pieces", false);
    int subtrees = round->width ? round->tree.leaves / round->width : subgroup->size;
    int64_t share = buffer_size(&vector) / (subgroup->size / subtrees);
    int64_t large = round->width ? LARGE_SHARE_AMONG_MANY : LARGE_VECTOR_AMONG_MANY;
    if (!spans_many_hosts(subgroup)) large = LARGE_REDUCTION;
    return is_chosen(parameters.coll_reduce_algorithm, "pieces", subtrees > 2 && share >= large);
}

/* The lower rounds divide the vector for as long as that pays, the upper ones exchange what is
 * left, and then the lower ones are played backwards. A round that divides costs a second one, but
 * cuts the bytes of all the rounds above it. */
static void allreduce_slice(const struct subgroup *subgroup, struct buffer in, struct buffer out) {
    struct tree_round divided[MOST_ROUNDS], round = tree_bottom(subgroup->size, subgroup->rank);
    int count = 0;
    while (suits_dividing(subgroup, &round, in) && tree_climb(&round, shares_radix(subgroup))) {
        struct shares parent = shares_even(out, round.first, round.end);
        shares_divide(subgroup, &round, in, parent, share_of(parent, subgroup->rank, out));
        divided[count++] = round;
        in = out;
    }
    while (tree_climb(&round, subgroup_radix(subgroup))) {
        if (count)
            shares_exchange(subgroup, &round, &divided[count - 1], out);
        else
            exchange_whole(subgroup, &round, in, out);
        in = out;
    }
    schedule_copy(subgroup->schedule, out, in);
    while (count--)
        shares_collect(subgroup, &divided[count],
                       shares_even(out, divided[count].first, divided[count].end), out);
}

void subgroup_allreduce(const struct subgroup *subgroup, struct buffer in, struct buffer out) {
    struct pieces operands = slices_of(in, slice_size(subgroup));
    struct pieces results = pieces_even(out, operands.count);
    for (int i = 0; i < operands.count; i++)
        allreduce_slice(subgroup, piece_at(&operands, i), piece_at(&results, i));
}
