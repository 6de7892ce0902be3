#include "coll/algorithms/tree.h"

static struct subtree led_subtree(int first, int end, int root) {
    return (struct subtree){first <= root && root < end ? root : first, first, end};
}

bool tree_climb(struct tree_round *round, int radix) {
    struct tree tree = round->tree;
    int own = round->first, below = round->width;
    if (round->end - round->first == tree.leaves + tree.pairs) return false;
    int64_t wanted = below ? (int64_t)below * radix : tree.pairs ? radix / 2 : radix;
    int width = (int)min64(wanted, tree.leaves), leaf = tree_leaf(tree, own) & (width - 1);
    int first_leaf = tree_leaf(tree, own) - leaf;
    round->child_width = below;
    round->width = width;
    round->first = tree_rank(tree, first_leaf);
    round->end = tree_rank(tree, first_leaf + width);
    round->child_count = below ? width / below : round->end - round->first;
    round->own_child = below ? leaf / below : own - round->first;
    return true;
}

struct subtree tree_child(const struct tree_round *round, int child, int root) {
    int width = round->child_width, leaf = tree_leaf(round->tree, round->first) + child * width;
    if (!width) return led_subtree(round->first + child, round->first + child + 1, root);
    return led_subtree(tree_rank(round->tree, leaf), tree_rank(round->tree, leaf + width), root);
}

void tree_find_position(int size, int rank, int root, int radix, struct tree_position *position) {
    struct subtree *children = position->children;
    int count = 0;
    position->parent = -1;
    position->own = (struct subtree){rank, rank, rank + 1};
    for (struct tree_round round = tree_bottom(size, rank); tree_climb(&round, radix);) {
        struct subtree larger = led_subtree(round.first, round.end, root);
        if (larger.rank != rank) {
            position->parent = larger.rank;
            break;
        }
        position->own = larger;
        for (int child = round.child_count - 1; child >= 0; child--)
            if (child != round.own_child) children[count++] = tree_child(&round, child, root);
    }
    for (int low = 0, high = count - 1; low < high; low++, high--) {
        struct subtree smaller = children[low];
        children[low] = children[high];
        children[high] = smaller;
    }
    position->child_count = count;
}
