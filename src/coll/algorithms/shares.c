#include "coll/algorithms/shares.h"

struct combination {
    struct schedule *schedule;
    const struct operands *operands;
    int own_index;
    struct buffer own, out;
};

/* Returns where the result is: in the place of the last operand, or in `out` for all of them. */
static struct buffer combine(const struct combination *all, int first, int end) {
    struct buffer result = operand_at(all->operands, end - 1);
    if (end - first == 1) return first == all->own_index ? all->own : result;
    int middle = first + tree_left_size(end - first);
    struct buffer left = combine(all, first, middle), right = combine(all, middle, end);
    if (end - first == all->operands->count) result = all->out;
    schedule_reduce(all->schedule, left, right, result);
    return result;
}

void combine_in_order(struct schedule *schedule, const struct operands *operands, int own_index,
                      struct buffer own, struct buffer out) {
    struct combination all = {schedule, operands, own_index, own, out};
    schedule_copy(schedule, out, combine(&all, 0, operands->count));
}

/* Items `first` to `end - 1` of a vector. */
struct items {
    int64_t first, end;
};

static struct items items_of(struct shares shares, int member) {
    int piece = member - shares.first;
    return (struct items){piece_start(&shares.pieces, piece),
                          piece_start(&shares.pieces, piece + 1)};
}

static struct items items_in_both(struct items a, struct items b) {
    int64_t first = max64(a.first, b.first);
    return (struct items){first, max64(first, min64(a.end, b.end))};
}

static struct buffer items_in(struct buffer vector, struct items items) {
    return buffer_slice(vector, items.first, items.end - items.first);
}

/* The first member whose share ends after an item. */
static int holder_of(struct shares shares, int64_t item) {
    int low = 0, high = shares.pieces.count;
    while (low < high) {
        int middle = low + (high - low) / 2;
        if (piece_start(&shares.pieces, middle + 1) > item)
            high = middle;
        else
            low = middle + 1;
    }
    return shares.first + low;
}

/* Sends or receives `items` of `vector`, each to or from the other member that holds it. It
 * begins with holder number `start`, so that members need not all turn to the same one first. */
static void transfer_items(const struct subgroup *subgroup, enum step_kind kind,
                           struct shares holders, struct items items, struct buffer vector,
                           int start) {
    if (items.first == items.end) return;
    int first = holder_of(holders, items.first);
    int count = holder_of(holders, items.end - 1) + 1 - first;
    for (int turn = 0; turn < count; turn++) {
        int member = first + (start + turn) % count;
        struct buffer data = items_in(vector, items_in_both(items, items_of(holders, member)));
        if (member != subgroup->rank && buffer_size(&data))
            subgroup_transfer(subgroup, kind, member, data);
    }
}

static struct shares shares_of_child(const struct tree_round *round, int child,
                                     struct buffer vector) {
    struct subtree subtree = tree_child(round, child, NO_MEMBER);
    return shares_even(vector, subtree.first, subtree.end);
}

/* A child's operand, which has these items, addressed as if it were the whole vector. */
static struct buffer place_as_vector(const struct operands *places, int child, struct items items) {
    return buffer_slice(operand_at(places, child), -items.first, items.end);
}

void shares_divide(const struct subgroup *subgroup, const struct tree_round *round,
                   struct buffer partial, struct shares parent, struct buffer out) {
    struct schedule *schedule = subgroup->schedule;
    int64_t mark = schedule->leases;
    struct items had = items_of(shares_of_child(round, round->own_child, partial), subgroup->rank);
    struct items gets = items_of(parent, subgroup->rank), kept = items_in_both(had, gets);
    struct operands places = operands_like(subgroup, items_in(partial, gets), round->child_count);
    for (int child = 0; child < round->child_count; child++)
        transfer_items(subgroup, STEP_RECEIVE, shares_of_child(round, child, partial), gets,
                       place_as_vector(&places, child, gets), 0);
    transfer_items(subgroup, STEP_SEND, parent, had, partial, round->own_child + 1);
    struct buffer own = partial;
    if (kept.end - kept.first < gets.end - gets.first) {
        own = place_as_vector(&places, round->own_child, gets);
        schedule_copy(schedule, items_in(own, kept), items_in(partial, kept));
    }
    combine_in_order(schedule, &places, round->own_child, items_in(own, gets), out);
    schedule_reclaim(schedule, mark);
}

void shares_exchange(const struct subgroup *subgroup, const struct tree_round *round,
                     const struct tree_round *held, struct buffer vector) {
    struct tree tree = round->tree;
    int64_t mark = subgroup->schedule->leases;
    struct items own = items_of(shares_even(vector, held->first, held->end), subgroup->rank);
    struct operands places = operands_like(subgroup, items_in(vector, own), round->child_count);
    for (int turn = 1; turn < round->child_count; turn++) {
        int child = round->own_child ^ turn;
        int leaf = tree_leaf(tree, held->first) + (child - round->own_child) * round->child_width;
        struct shares twin =
            shares_even(vector, tree_rank(tree, leaf), tree_rank(tree, leaf + held->width));
        transfer_items(subgroup, STEP_SEND, twin, own, vector, 0);
        transfer_items(subgroup, STEP_RECEIVE, twin, own, place_as_vector(&places, child, own), 0);
    }
    combine_in_order(subgroup->schedule, &places, round->own_child, items_in(vector, own),
                     items_in(vector, own));
    schedule_reclaim(subgroup->schedule, mark);
}

void shares_collect(const struct subgroup *subgroup, const struct tree_round *round,
                    struct shares parent, struct buffer vector) {
    struct shares own_child = shares_of_child(round, round->own_child, vector);
    transfer_items(subgroup, STEP_RECEIVE, parent, items_of(own_child, subgroup->rank), vector, 0);
    for (int turn = 1; turn <= round->child_count; turn++) {
        int child = (subgroup->rank - round->first + turn) % round->child_count;
        transfer_items(subgroup, STEP_SEND, shares_of_child(round, child, vector),
                       items_of(parent, subgroup->rank), vector, 0);
    }
    schedule_wait(subgroup->schedule);
}

static bool is_last(const struct subgroup *subgroup, const struct tree_round *round) {
    return round->end - round->first == subgroup->size;
}

void shares_reduce_scatter(const struct subgroup *subgroup, const struct pieces *in,
                           struct buffer out) {
    struct buffer partial = in->whole;
    if (subgroup->size == 1) schedule_copy(subgroup->schedule, out, partial);
    struct tree_round round = tree_bottom(subgroup->size, subgroup->rank);
    while (tree_climb(&round, shares_radix(subgroup))) {
        if (is_last(subgroup, &round)) {
            shares_divide(subgroup, &round, partial, (struct shares){0, *in}, out);
            return;
        }
        struct shares parent = shares_even(partial, round.first, round.end);
        int own = subgroup->rank - round.first;
        struct pieces sums = pieces_scratch(subgroup->schedule, parent.pieces, own, own + 1);
        shares_divide(subgroup, &round, partial, parent, piece_at(&sums, own));
        partial = sums.whole;
    }
}

void shares_allgather(const struct subgroup *subgroup, const struct pieces *pieces) {
    struct tree_round rounds[MOST_ROUNDS], round = tree_bottom(subgroup->size, subgroup->rank);
    int count = 0;
    while (tree_climb(&round, shares_radix(subgroup))) rounds[count++] = round;
    while (count--) {
        struct shares parent = shares_even(pieces->whole, rounds[count].first, rounds[count].end);
        if (is_last(subgroup, &rounds[count])) parent.pieces = *pieces;
        shares_collect(subgroup, &rounds[count], parent, pieces->whole);
    }
}
