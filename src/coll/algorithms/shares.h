/* Rounds in which a vector is divided among more and more members, and put together again.
 *
 * The members of a subtree (tree.h) hold its partial result between them, each an even *share*, in
 * rank order. In a round, the children's shares are dealt out afresh among all the members of their
 * parent, and each member combines what it gets:
 *
 *     child 0   |    0    |    1    |    2    |
 *     child 1   |      3       |      4       |
 *     parent    |  0  |  1  |  2  |  3  |  4  |     member 1 gets items from 0, 1 and 3
 *
 * Shares shrink by the radix in each round, so all rounds together move little more than the vector
 * once, for any number of members. Played backwards, the rounds are an allgather. */
#pragma once

#include "coll/algorithms/algorithms.h"
#include "coll/algorithms/tree.h"

enum { MOST_ROUNDS = 32 };

/* The members from `first` on hold one piece each. Only the pieces' bounds count. */
struct shares {
    int first;
    struct pieces pieces;
};

static inline struct shares shares_even(struct buffer vector, int first, int end) {
    return (struct shares){first, pieces_even(vector, end - first)};
}

/* A member's share of `vector`. */
static inline struct buffer share_of(struct shares shares, int member, struct buffer vector) {
    shares.pieces.whole = vector;
    return piece_at(&shares.pieces, member - shares.first);
}

/* Rounds that divide the data take twice the radix of the others. The first sends nearly all the
 * data whatever its radix, and the higher that is, the less is left for the later ones. */
static inline int shares_radix(const struct subgroup *subgroup) {
    return 2 * subgroup_radix(subgroup);
}

/* Scratch memory for one operand from each of the members or subtrees of a round. */
struct operands {
    struct buffer first;
    int count;
};

static inline struct operands operands_like(const struct subgroup *subgroup, struct buffer model,
                                            int count) {
    struct buffer all = schedule_scratch(subgroup->schedule, model.count * count, model.type);
    return (struct operands){buffer_like(all, model), count};
}

static inline struct buffer operand_at(const struct operands *operands, int index) {
    return buffer_slice(operands->first, index * operands->first.count, operands->first.count);
}

/* Combines the operands in the tree's order, and overwrites them. Number `own_index` is not among
 * them but in `own`, which changes only if it is `out`. */
void combine_in_order(struct schedule *schedule, const struct operands *operands, int own_index,
                      struct buffer own, struct buffer out);

/* One round of dividing. This member's share of its child's result is in `partial`, at its place in
 * the vector. It gets its share of the parent's result, as `parent` divides that, in `out`. */
void shares_divide(const struct subgroup *subgroup, const struct tree_round *round,
                   struct buffer partial, struct shares parent, struct buffer out);
/* One round in which shares stay as they are, in `vector`. Each subtree of the size of `held` has
 * the partial result of the child that it is in, and ends with that of the parent. */
void shares_exchange(const struct subgroup *subgroup, const struct tree_round *round,
                     const struct tree_round *held, struct buffer vector);
/* The way back from one round of dividing: each child ends with all of `vector`. */
void shares_collect(const struct subgroup *subgroup, const struct tree_round *round,
                    struct shares parent, struct buffer vector);

/* A reduce-scatter by dividing alone, and an allgather in place by collecting alone. */
void shares_reduce_scatter(const struct subgroup *subgroup, const struct pieces *in,
                           struct buffer out);
void shares_allgather(const struct subgroup *subgroup, const struct pieces *pieces);
