/* Prefix reductions. An exclusive one is an inclusive one of operands moved up by one member. */
#include "coll/algorithms/algorithms.h"

/* After the round at distance d, `sum` covers the 2d members up to this one. */
static void scan_by_doubling(const struct subgroup *subgroup, struct buffer sum, int first) {
    int64_t mark = subgroup->schedule->leases;
    struct buffer theirs = scratch_like(subgroup, sum);
    for (int distance = 1; distance < subgroup->size - first; distance *= 2) {
        if (distance < subgroup->size - subgroup->rank)
            subgroup_send(subgroup, subgroup->rank + distance, sum);
        if (subgroup->rank - distance >= first) {
            subgroup_receive(subgroup, subgroup->rank - distance, theirs);
            schedule_reduce(subgroup->schedule, theirs, sum, sum);
        }
    }
    schedule_wait(subgroup->schedule);
    schedule_reclaim(subgroup->schedule, mark);
}

/* Pieces follow each other down the line of members, so each byte is sent once. With several
 * pieces for each member, filling the pipeline takes a small part of the time. A piece is small
 * enough to stay in the cache from its arrival until it has been passed on. */
static void scan_by_pipeline(const struct subgroup *subgroup, struct buffer in, struct buffer out,
                             int first) {
    enum { PIECE = 256 << 10 };
    int count = (int)min64(max64(4L * subgroup->size, buffer_size(&in) / PIECE), in.count);
    struct pieces operands = pieces_even(in, count), sums = pieces_even(out, count);
    struct buffer theirs = scratch_like(subgroup, piece_at(&operands, 0));
    for (int i = 0; i < count; i++) {
        struct buffer own = piece_at(&operands, i), sum = piece_at(&sums, i);
        if (subgroup->rank > first) {
            subgroup_receive(subgroup, subgroup->rank - 1, buffer_like(theirs, own));
            schedule_reduce(subgroup->schedule, theirs, own, sum);
            own = sum;
        }
        if (subgroup->rank + 1 < subgroup->size) subgroup_send(subgroup, subgroup->rank + 1, own);
        schedule_copy(subgroup->schedule, sum, own);
        subgroup_throttle(subgroup, i);
    }
    schedule_wait(subgroup->schedule);
}

/* An inclusive scan among the members from `first` on. `in` may be `out`. */
static void scan_from(const struct subgroup *subgroup, struct buffer in, struct buffer out,
                      int first) {
    bool is_large =
        in.count >= subgroup->size && buffer_size(&in) / subgroup->size >= 4 * LARGE_PIECE;
    if (is_chosen(parameters.coll_scan_algorithm, "pipeline", is_large)) {
        scan_by_pipeline(subgroup, in, out, first);
        return;
    }
    schedule_copy(subgroup->schedule, out, in);
    struct pieces slices = slices_of(out, slice_size(subgroup));
    for (int i = 0; i < slices.count; i++) scan_by_doubling(subgroup, piece_at(&slices, i), first);
}

void subgroup_scan(const struct subgroup *subgroup, struct buffer in, struct buffer out) {
    scan_from(subgroup, in, out, 0);
}

void subgroup_exscan(const struct subgroup *subgroup, struct buffer in, struct buffer out) {
    struct buffer moved = buffers_share_address(&in, &out) ? scratch_like(subgroup, in) : out;
    if (subgroup->rank > 0) subgroup_receive(subgroup, subgroup->rank - 1, moved);
    if (subgroup->rank + 1 < subgroup->size) subgroup_send(subgroup, subgroup->rank + 1, in);
    schedule_wait(subgroup->schedule);
    if (subgroup->rank > 0) scan_from(subgroup, moved, out, 1);
}
