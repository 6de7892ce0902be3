/* The tree that all algorithms use over a run of ranks. Every reduction combines its operands in
 * this shape, whatever the algorithm, so they all give the same bits, and none needs a commutative
 * operation.
 *
 * It is a complete binary tree. If the number of ranks is not a power of two, its first leaves
 * hold two ranks each:
 *
 *                  .
 *            .           .            6 ranks: ((0 1) (2 3)) (4 5)
 *         0 1   2 3    4    5
 */
#pragma once

#include "base/compiler.h"

struct tree {
    int leaves; /* a power of two */
    int pairs;  /* leaves with two ranks */
};

static inline struct tree tree_over(int size) {
    int leaves = 1 << (31 - __builtin_clz((unsigned)size));
    return (struct tree){leaves, size - leaves};
}

/* The lowest rank in a leaf. For the leaf after the last, it gives the number of ranks. */
static inline int tree_rank(struct tree tree, int leaf) {
    return leaf + (leaf < tree.pairs ? leaf : tree.pairs);
}

static inline int tree_leaf(struct tree tree, int rank) {
    return rank < 2 * tree.pairs ? rank / 2 : rank - tree.pairs;
}

/* How many of `size` ranks, at least two, are in the left subtree. Every subtree has the same shape
 * as a whole tree over its ranks would. */
static inline int tree_left_size(int size) {
    struct tree tree = tree_over(size);
    return tree_rank(tree, tree.leaves / 2);
}

/* Ranks `first` to `end - 1`, and the one of them that leads them. */
struct subtree {
    int rank, first, end;
};

/* An algorithm climbs the tree in rounds. In each, the subtree that a rank is in joins its
 * neighbours, as one of the `child_count` children of a larger subtree. That count is the radix,
 * a power of two, but it may be less in the first round and in the last. */
struct tree_round {
    struct tree tree;
    int width, child_width; /* in leaves; 0 for single ranks */
    int first, end;         /* the ranks of the larger subtree */
    int child_count, own_child;
};

enum { LARGEST_RADIX = 16 };

/* Before the first round, a rank is a subtree by itself. */
static inline struct tree_round tree_bottom(int size, int rank) {
    return (struct tree_round){tree_over(size), .first = rank, .end = rank + 1};
}

/* Goes on to the next round. False, with nothing changed, if the subtree is the whole tree. */
bool tree_climb(struct tree_round *round, int radix);
/* `root` leads each subtree that holds it, and the lowest rank leads any other. */
struct subtree tree_child(const struct tree_round *round, int child, int root);

/* A rank's place when data flows to or from a root. */
struct tree_position {
    int parent;         /* -1 for the root */
    struct subtree own; /* the largest that this rank leads */
    int child_count;
    struct subtree children[8 * LARGEST_RADIX]; /* the largest first */
};

void tree_find_position(int size, int rank, int root, int radix, struct tree_position *position);
