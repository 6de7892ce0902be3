/* Barriers, made of empty messages. */
#include "coll/algorithms/algorithms.h"
#include "coll/algorithms/tree.h"

static void signal_step(const struct subgroup *subgroup, enum step_kind kind, int member) {
    subgroup_transfer(subgroup, kind, member, buffer_of_bytes(NULL, 0));
}

/* The dissemination barrier. After the round at distance d, a member knows that d times the radix
 * have entered. */
void subgroup_barrier(const struct subgroup *subgroup) {
    int radix = subgroup_radix(subgroup);
    for (int64_t distance = 1; distance < subgroup->size; distance *= radix) {
        int64_t end = min64(distance * radix, subgroup->size);
        for (int64_t shift = distance; shift < end; shift += distance)
            signal_step(subgroup, STEP_SEND, subgroup_shift(subgroup, (int)shift));
        for (int64_t shift = distance; shift < end; shift += distance)
            signal_step(subgroup, STEP_RECEIVE, subgroup_shift(subgroup, (int)-shift));
        schedule_wait(subgroup->schedule);
    }
}

void subgroup_fan_in(const struct subgroup *subgroup) {
    struct tree_position position;
    tree_find_position(subgroup->size, subgroup->rank, 0, subgroup_radix(subgroup), &position);
    for (int i = 0; i < position.child_count; i++)
        signal_step(subgroup, STEP_RECEIVE, position.children[i].rank);
    schedule_wait(subgroup->schedule);
    if (position.parent != NO_MEMBER) signal_step(subgroup, STEP_SEND, position.parent);
    schedule_wait(subgroup->schedule);
}

void subgroup_fan_out(const struct subgroup *subgroup) {
    subgroup_bcast(subgroup, buffer_of_bytes(NULL, 0), 0);
}
