/* The trees in which the members of a shared-memory group follow the machine's levels.
 *
 *   host            .               A node is a run of members. Its children are the largest parts
 *   socket      .       .           of it that lie within one socket, NUMA node or L3 cache, so an
 *   L3         . .     . .          edge crosses one boundary at most. A node that would have twice
 *   member    01 23   45 67         the radix of children, or more, is divided further.
 *
 * A tree either sorts the members by their places, or *keeps their order*. Each node of the second
 * sort is a subtree of algorithms/tree.h, so a reduction in it has the bits that it has with
 * messages. The two are the same where consecutive ranks fill the machine and its parts have a
 * power of two of them.
 *
 * For small data the time goes into the steps from leader to leader, and a step between L3 caches
 * takes about as long within a NUMA node as within a socket. So its trees leave that level out. */
#pragma once

#include "os/place.h"

/* Each of the three levels, and the members within an L3, can be halved twelve times. */
enum { SHM_HEIGHT_LIMIT = 12 * (PLACE_LEVELS + 1) };

/* Members whose data is combined, from left to right. As on a calculator's stack, operand i is
 * pushed, and then the top two are replaced by their result `merges[i]` times. */
struct shm_operands {
    int count;
    int *members;
    uint8_t *merges;
};

struct shm_node {
    int first, end;             /* positions in the tree's order */
    int first_child, end_child; /* numbers of nodes; none for a leaf, which is one member */
    int depth;
    int merges; /* as an operand of its parent */
};

/* One member's part when data flows to or from a root. The root leads each node that holds it, and
 * a node's first member leads any other. With NO_MEMBER as the root, nobody leads the whole tree.
 */
struct shm_route {
    int root;
    int parent;                   /* NO_MEMBER if no leader is above this member */
    const struct shm_node *led;   /* the largest node that this member leads */
    struct shm_operands children; /* this member itself is among them */
};

struct shm_tree {
    struct shm_route route; /* the latest that was asked for */
    int height;             /* the depth of the deepest leaf */
    int own_depth;
    bool keeps_order, skips_numa; /* set before it is built */
    int *order, *position_of;
    struct shm_node *nodes;           /* the whole group first */
    struct shm_operands top;          /* the first member of each child of the whole */
    int *neighbours, neighbour_count; /* whose slices overlap this member's; see pipeline.c */
    const struct shm_node *path[SHM_HEIGHT_LIMIT + 1]; /* those that hold this member, by depth */
    int narrowest[SHM_HEIGHT_LIMIT]; /* the fewest members of a node with children, by depth */
};

/* Members that have agreed to use a group cannot back out, so the memory is taken before that. */
size_t shm_tree_memory(int size);
/* `memory` is aligned for an int. `radix` is a power of two. */
void shm_tree_build(struct shm_tree *tree, void *memory, const struct cpu_place *places, int size,
                    int rank, int radix);
void shm_tree_find_route(struct shm_tree *tree, int rank, int root);

static inline int shm_node_size(const struct shm_node *node) {
    return node->end - node->first;
}

static inline bool shm_node_holds(const struct shm_node *node, int position) {
    return node->first <= position && position < node->end;
}

/* If the members of each node divide a vector evenly, these are the positions in `other` whose
 * slices overlap the one that `position` has in `own`. */
static inline void shm_overlap(const struct shm_node *own, int position,
                               const struct shm_node *other, int *first, int *end) {
    int index = position - own->first, slices = shm_node_size(own), theirs = shm_node_size(other);
    *first = other->first + index * theirs / slices;
    *end = other->first + ((index + 1) * theirs + slices - 1) / slices;
}
