#include "coll/shm/levels.h"

#include "coll/algorithms/tree.h"
#include "coll/schedule/subgroup.h"

#include <limits.h>
#include <stdlib.h>

struct tree_builder {
    struct shm_tree *tree;
    const struct cpu_place *places;
    int node_count;
};

/* The outermost level at which two members' places differ, or PLACE_LEVELS. */
static int level_between(const struct tree_builder *builder, int one, int other) {
    const int32_t *a = builder->places[one].at, *b = builder->places[other].at;
    int level = 0;
    while (level < PLACE_LEVELS &&
           (a[level] == b[level] || (level == PLACE_NUMA_NODE && builder->tree->skips_numa)))
        level++;
    return level;
}

static int by_place(const void *left, const void *right, void *context) {
    const struct tree_builder *builder = context;
    int one = *(const int *)left, other = *(const int *)right;
    int level = level_between(builder, one, other);
    if (level == PLACE_LEVELS) return one - other;
    return builder->places[one].at[level] < builder->places[other].at[level] ? -1 : 1;
}

/* The level of the boundary before a position. */
static int level_before(const struct tree_builder *builder, int position) {
    const int *order = builder->tree->order;
    return level_between(builder, order[position - 1], order[position]);
}

/* The outermost boundary within a run of positions. */
static int level_within(const struct tree_builder *builder, int first, int end) {
    int level = PLACE_LEVELS;
    for (int at = first + 1; at < end; at++) level = (int)min64(level, level_before(builder, at));
    return level;
}

static int find_middle(const struct tree_builder *builder, int first, int end, int level) {
    if (builder->tree->keeps_order) return first + tree_left_size(end - first);
    int parts = 1, middle = first;
    for (int at = first + 1; at < end; at++) parts += level_before(builder, at) == level;
    for (int left = tree_left_size(parts); left > 0;)
        left -= level_before(builder, ++middle) == level;
    return middle;
}

/* Halves a run until its parts have no boundary of `level` within them, or there are `most` of
 * them, and adds a node for each. */
static void add_parts(struct tree_builder *builder, int first, int end, int level, int most) {
    struct shm_node *nodes = builder->tree->nodes;
    if (end - first == 1 || most == 1 || level_within(builder, first, end) > level) {
        nodes[builder->node_count++] = (struct shm_node){.first = first, .end = end};
        return;
    }
    int middle = find_middle(builder, first, end, level);
    add_parts(builder, first, middle, level, most / 2);
    add_parts(builder, middle, end, level, most / 2);
    nodes[builder->node_count - 1].merges++;
}

static void add_children(struct tree_builder *builder, struct shm_node *node, int radix) {
    int level = level_within(builder, node->first, node->end);
    node->first_child = builder->node_count;
    add_parts(builder, node->first, node->end, level, INT_MAX);
    int parts = builder->node_count - node->first_child;
    if (parts >= 2 * radix) {
        /* The lower nodes get the full radix, and this one gets what is left over. */
        int most = 2 * tree_over(parts - 1).leaves;
        while (most > radix) most /= radix;
        builder->node_count = node->first_child;
        add_parts(builder, node->first, node->end, level, most);
    }
    node->end_child = builder->node_count;
    for (int child = node->first_child; child < node->end_child; child++)
        builder->tree->nodes[child].depth = node->depth + 1;
}

static void add_neighbours(struct shm_tree *tree, const struct shm_node *own, int position,
                           const struct shm_node *other) {
    int first, end;
    for (shm_overlap(own, position, other, &first, &end); first < end; first++) {
        int listed = 0;
        while (listed < tree->neighbour_count && tree->neighbours[listed] != tree->order[first])
            listed++;
        if (listed == tree->neighbour_count)
            tree->neighbours[tree->neighbour_count++] = tree->order[first];
    }
}

static void note_node(struct shm_tree *tree, const struct shm_node *node, int own_position) {
    tree->height = node->depth;
    if (node->end_child) {
        int *narrowest = &tree->narrowest[node->depth];
        if (!*narrowest || shm_node_size(node) < *narrowest) *narrowest = shm_node_size(node);
    }
    if (!shm_node_holds(node, own_position)) return;
    tree->path[tree->own_depth = node->depth] = node;
    if (node->depth) {
        const struct shm_node *parent = tree->path[node->depth - 1];
        add_neighbours(tree, node, own_position, parent);
        for (int sibling = parent->first_child; sibling < parent->end_child; sibling++)
            add_neighbours(tree, node, own_position, &tree->nodes[sibling]);
    }
    for (int child = node->first_child; child < node->end_child; child++)
        add_neighbours(tree, node, own_position, &tree->nodes[child]);
}

static int leader_of(const struct shm_tree *tree, const struct shm_node *node, int root) {
    bool holds_root = root != NO_MEMBER && shm_node_holds(node, tree->position_of[root]);
    return holds_root ? root : tree->order[node->first];
}

/* Lists a node's leader. If that is `rank`, it lists the leaders of the node's children instead. */
static void list_leaders(const struct shm_tree *tree, const struct shm_node *node, int rank,
                         int root, struct shm_operands *list) {
    int leader = leader_of(tree, node, root);
    if (leader != rank || !node->end_child) {
        list->members[list->count] = leader;
        list->merges[list->count] = !tree->keeps_order && list->count > 0;
        list->count++;
        return;
    }
    for (int child = node->first_child; child < node->end_child; child++) {
        list_leaders(tree, &tree->nodes[child], rank, root, list);
        if (tree->keeps_order) list->merges[list->count - 1] += tree->nodes[child].merges;
    }
}

void shm_tree_find_route(struct shm_tree *tree, int rank, int root) {
    struct shm_route *route = &tree->route;
    int highest = root == NO_MEMBER, depth = highest;
    while (leader_of(tree, tree->path[depth], root) != rank) depth++;
    route->root = root;
    route->parent = depth > highest ? leader_of(tree, tree->path[depth - 1], root) : NO_MEMBER;
    route->led = tree->path[depth];
    route->children.count = 0;
    list_leaders(tree, tree->path[depth], rank, root, &route->children);
}

size_t shm_tree_memory(int size) {
    return round_up(size * (2 * sizeof(struct shm_node) + 5 * sizeof(int) + 2), sizeof(int));
}

static void divide_memory(struct shm_tree *tree, void *memory, size_t size) {
    tree->nodes = memory;
    tree->order = (int *)(tree->nodes + 2 * size);
    tree->position_of = tree->order + size;
    tree->neighbours = tree->position_of + size;
    tree->top.members = tree->neighbours + size;
    tree->route.children.members = tree->top.members + size;
    tree->top.merges = (uint8_t *)(tree->route.children.members + size);
    tree->route.children.merges = tree->top.merges + size;
}

void shm_tree_build(struct shm_tree *tree, void *memory, const struct cpu_place *places, int size,
                    int rank, int radix) {
    struct tree_builder builder = {tree, places, 1};
    divide_memory(tree, memory, size);
    for (int member = 0; member < size; member++) tree->order[member] = member;
    if (!tree->keeps_order) qsort_r(tree->order, size, sizeof *tree->order, by_place, &builder);
    for (int position = 0; position < size; position++)
        tree->position_of[tree->order[position]] = position;

    /* Children are added behind their parents, so the nodes end up in the order of their depths. */
    struct shm_node *whole = tree->nodes;
    *whole = (struct shm_node){.end = size};
    for (struct shm_node *node = whole; node < tree->nodes + builder.node_count; node++) {
        if (shm_node_size(node) > 1) add_children(&builder, node, radix);
        note_node(tree, node, tree->position_of[rank]);
    }
    for (int child = whole->first_child; child < whole->end_child; child++) {
        tree->top.members[tree->top.count] = tree->order[tree->nodes[child].first];
        tree->top.merges[tree->top.count++] = (uint8_t)tree->nodes[child].merges;
    }
    shm_tree_find_route(tree, rank, NO_MEMBER);
}
