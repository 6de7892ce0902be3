#include "check/intervals.h"

#include "base/map.h"

static uint64_t priority(const struct interval *node) {
    return hash_mix((uintptr_t)node);
}

/* Equal low ends are ordered by the nodes' own addresses, so that each node has one place. */
static int side_for(const struct interval *node, const struct interval *parent) {
    return node->low != parent->low ? node->low > parent->low : (uintptr_t)node > (uintptr_t)parent;
}

static void refresh(struct interval *node) {
    node->highest = node->high;
    for (int side = 0; side < 2; side++)
        if (node->children[side] && node->children[side]->highest > node->highest)
            node->highest = node->children[side]->highest;
}

static void lift_child(struct interval **place, int side) {
    struct interval *parent = *place, *child = parent->children[side];
    parent->children[side] = child->children[!side];
    child->children[!side] = parent;
    refresh(parent);
    refresh(child);
    *place = child;
}

void intervals_add(struct interval **set, struct interval *interval) {
    struct interval *top = *set;
    if (!top) {
        interval->children[0] = interval->children[1] = NULL;
        interval->highest = interval->high;
        *set = interval;
        return;
    }
    int side = side_for(interval, top);
    intervals_add(&top->children[side], interval);
    if (priority(top->children[side]) > priority(top))
        lift_child(set, side);
    else
        refresh(top);
}

void intervals_remove(struct interval **set, struct interval *interval) {
    if (!*set) return;
    if (*set == interval) {
        struct interval *left = interval->children[0], *right = interval->children[1];
        if (!left || !right) {
            *set = left ? left : right;
            return;
        }
        lift_child(set, priority(right) > priority(left));
    }
    intervals_remove(&(*set)->children[side_for(interval, *set)], interval);
    refresh(*set);
}

struct interval *intervals_find(struct interval *set, const struct interval *wanted,
                                bool (*accepts)(const struct interval *found,
                                                const struct interval *wanted)) {
    for (; set && set->highest > wanted->low; set = set->children[1]) {
        struct interval *found = intervals_find(set->children[0], wanted, accepts);
        if (found) return found;
        if (set->low >= wanted->high) break;
        if (set->high > wanted->low && (!accepts || accepts(set, wanted))) return set;
    }
    return NULL;
}
