/* Broadcast: through the tree if the data is small, and otherwise in a pipeline.
 *
 * In one tree, the inner members send the data several times over and the leaves send nothing. So
 * the pipeline has as many trees as each inner member has children, and every member is inner in
 * one of them at most. Each tree carries its own part of the data, in segments. No member, not even
 * the root, then sends more than the data's size. With two trees and seven members:
 *
 *            root 0                   root 0
 *              1                        4
 *           2     3                  5     6
 *          4 5   6                  1 2   3
 */
#include "coll/algorithms/algorithms.h"
#include "coll/algorithms/tree.h"

/* Among many hosts: the bytes of a host from which the pipeline pays. */
enum { LARGE_LOAD = 40960 };
/* Data of this many bytes takes one segment in each tree, among many hosts and elsewhere. */
enum { ONE_SEGMENT_AMONG_MANY = 49152, ONE_SEGMENT = 262144, MOST_SEGMENTS = 32 };

static void bcast_by_tree(const struct subgroup *subgroup, struct buffer data, int root) {
    struct tree_position position;
    tree_find_position(subgroup->size, subgroup->rank, root, subgroup_radix(subgroup), &position);
    if (position.parent != NO_MEMBER) subgroup_relay(subgroup, STEP_RECEIVE, position.parent, data);
    schedule_wait(subgroup->schedule);
    for (int i = 0; i < position.child_count; i++)
        subgroup_relay(subgroup, STEP_SEND, position.children[i].rank, data);
    schedule_wait(subgroup->schedule);
}

/* The members after the root, numbered from 0, form one block of `inner` members for each tree. A
 * tree's nodes are numbered as in a heap, and start with its own block. Fewer members than there
 * are trees are left over. They take turns at one leaf of each tree, and pass its data to each
 * other. */
struct forest {
    int size, root;
    int trees, inner, spare;
};

/* One member's neighbours in one tree. */
struct links {
    int parent;
    int child_count, children[LARGEST_RADIX];
};

static int member_numbered(const struct forest *forest, int number) {
    return (int)(((int64_t)forest->root + 1 + number) % forest->size);
}

static int member_at(const struct forest *forest, int tree, int node) {
    int in_blocks = forest->trees * forest->inner;
    if (forest->spare && node == forest->inner)
        return member_numbered(forest, in_blocks + tree % forest->spare);
    if (forest->spare && node > forest->inner) node--;
    return member_numbered(forest, (int)(((int64_t)tree * forest->inner + node) % in_blocks));
}

static void find_links(const struct forest *forest, int tree, int member, struct links *links) {
    int in_blocks = forest->trees * forest->inner, nodes = in_blocks + (forest->spare > 0);
    int number = member - forest->root - 1 + (member <= forest->root ? forest->size : 0);
    links->child_count = 0;
    if (member == forest->root) {
        links->parent = NO_MEMBER;
        links->children[links->child_count++] = member_at(forest, tree, 0);
        return;
    }
    int node = forest->inner;
    if (number < in_blocks) {
        node = number - tree * forest->inner;
        if (node < 0) node += in_blocks;
        if (forest->spare && node >= forest->inner) node++;
    } else if (member != member_at(forest, tree, node)) {
        links->parent = member_at(forest, tree, node);
        return;
    }
    links->parent = node ? member_at(forest, tree, (node - 1) / forest->trees) : forest->root;
    for (int i = 0; i < forest->trees; i++) {
        int64_t child = (int64_t)node * forest->trees + 1 + i;
        if (child < nodes)
            links->children[links->child_count++] = member_at(forest, tree, (int)child);
    }
    for (int other = in_blocks; number >= in_blocks && other < forest->size - 1; other++)
        if (other != number) links->children[links->child_count++] = member_numbered(forest, other);
}

/* Each segment costs messages, but shortens the time in which the pipeline fills. The best number
 * therefore grows with the square root of the size. */
static int count_segments(const struct subgroup *subgroup, struct buffer bytes, int trees) {
    if (parameters.coll_segment_size)
        return slices_of(bytes, parameters.coll_segment_size * trees).count;
    int64_t square = spans_many_hosts(subgroup) ? load_of(subgroup, bytes) / ONE_SEGMENT_AMONG_MANY
                                                : bytes.count / ONE_SEGMENT;
    int count = 1;
    while (count < MOST_SEGMENTS && (int64_t)count * count < square) count++;
    return count;
}

/* A member starts all its receives first. It then waits only for those that it must pass on, so the
 * trees in which it is a leaf never hold it up. */
static void bcast_by_pipeline(const struct subgroup *subgroup, struct buffer bytes, int root) {
    int others = subgroup->size - 1, trees = (int)min64(subgroup_radix(subgroup), others);
    struct forest forest = {subgroup->size, root, trees, others / trees, others % trees};
    struct links links[LARGEST_RADIX] = {0};
    for (int tree = 0; tree < trees; tree++)
        find_links(&forest, tree, subgroup->rank, &links[tree]);
    struct pieces segments = pieces_even(bytes, count_segments(subgroup, bytes, trees) * trees);
    for (int i = 0; i < segments.count && subgroup->rank != root; i++) {
        const struct links *own = &links[i % trees];
        struct step step =
            subgroup_step(subgroup, STEP_RECEIVE, own->parent, piece_at(&segments, i));
        step.transfer.is_watched = own->child_count > 0;
        schedule_add(subgroup->schedule, &step);
    }
    for (int i = 0; i < segments.count; i++) {
        const struct links *own = &links[i % trees];
        if (own->child_count && subgroup->rank != root)
            schedule_add(subgroup->schedule, &(struct step){.kind = STEP_AWAIT});
        for (int child = 0; child < own->child_count; child++)
            subgroup_transfer(subgroup, STEP_SEND, own->children[child], piece_at(&segments, i));
    }
    schedule_wait(subgroup->schedule);
}

struct buffer bcast_bytes(const struct subgroup *subgroup, struct buffer data, bool is_root) {
    struct buffer bytes;
    if (buffer_as_bytes(&data, &bytes)) return bytes;
    bytes = scratch_bytes(subgroup, buffer_size(&data));
    if (is_root) schedule_copy(subgroup->schedule, bytes, data);
    return bytes;
}

void bcast_unpack(const struct subgroup *subgroup, struct buffer data, struct buffer bytes,
                  bool is_root) {
    struct buffer own;
    if (!is_root && !buffer_as_bytes(&data, &own)) schedule_copy(subgroup->schedule, data, bytes);
}

void subgroup_bcast(const struct subgroup *subgroup, struct buffer data, int root) {
    bool is_large = spans_many_hosts(subgroup) ? load_of(subgroup, data) >= LARGE_LOAD
                                               : buffer_size(&data) >= LARGE_BCAST;
    if (subgroup->size <= 2 || !is_chosen(parameters.coll_bcast_algorithm, "pipeline", is_large)) {
        bcast_by_tree(subgroup, data, root);
        return;
    }
    struct buffer bytes = bcast_bytes(subgroup, data, subgroup->rank == root);
    bcast_by_pipeline(subgroup, bytes, root);
    bcast_unpack(subgroup, data, bytes, subgroup->rank == root);
}
