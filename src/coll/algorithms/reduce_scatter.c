/* Reduce-scatter: directly if the pieces are large, and otherwise in the rounds of shares.h. */
#include "coll/algorithms/shares.h"

static struct buffer part_of(struct buffer piece, int part, int parts) {
    struct pieces all = pieces_even(piece, parts);
    return piece_at(&all, part);
}

/* Every piece goes straight to its owner, which moves the fewest bytes. An owner needs room for all
 * its operands, so long pieces go a part at a time. */
static void reduce_scatter_directly(const struct subgroup *subgroup, const struct pieces *in,
                                    struct buffer out) {
    struct schedule *schedule = subgroup->schedule;
    struct buffer longest = piece_at(in, 0);
    for (int member = 1; in->starts && member < subgroup->size; member++)
        longest.count = max64(longest.count, piece_at(in, member).count);
    int64_t part_size = parameters.coll_segment_size;
    if (!part_size) part_size = max64(slice_size(subgroup) / subgroup->size, LARGE_PIECE);
    int parts = slices_of(longest, part_size).count;
    for (int part = 0; part < parts; part++) {
        int64_t mark = schedule->leases;
        struct buffer own = part_of(piece_at(in, subgroup->rank), part, parts);
        struct operands places = operands_like(subgroup, own, subgroup->size);
        for (int turn = 1; turn < subgroup->size; turn++) {
            int from = subgroup_shift(subgroup, -turn), to = subgroup_shift(subgroup, turn);
            subgroup_receive(subgroup, from, operand_at(&places, from));
            subgroup_send(subgroup, to, part_of(piece_at(in, to), part, parts));
            subgroup_throttle(subgroup, turn);
        }
        combine_in_order(schedule, &places, subgroup->rank, own, part_of(out, part, parts));
        schedule_reclaim(schedule, mark);
    }
}

void subgroup_reduce_scatter(const struct subgroup *subgroup, const struct pieces *in,
                             struct buffer out) {
    bool is_large = buffer_size(&in->whole) / subgroup->size >= LARGE_PIECE;
    if (is_chosen(parameters.coll_reduce_scatter_algorithm, "direct", is_large))
        reduce_scatter_directly(subgroup, in, out);
    else
        shares_reduce_scatter(subgroup, in, out);
}
