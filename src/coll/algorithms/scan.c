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
 * pieces for each member, filling the pipeline takes a small part of the time. */
static void scan_by_pipeline(const struct subgroup *subgroup, struct buffer sum, int first) {
    struct pieces pieces = pieces_even(sum, (int)min64(4L * subgroup->size, sum.count));
    struct buffer theirs = scratch_like(subgroup, piece_at(&pieces, 0));
    for (int i = 0; i < pieces.count; i++) {
        struct buffer piece = piece_at(&pieces, i);
        if (subgroup->rank > first) {
            subgroup_receive(subgroup, subgroup->rank - 1, buffer_like(theirs, piece));
            schedule_reduce(subgroup->schedule, theirs, piece, piece);
        }
        if (subgroup->rank + 1 < subgroup->size) subgroup_send(subgroup, subgroup->rank + 1, piece);
        subgroup_throttle(subgroup, i);
    }
    schedule_wait(subgroup->schedule);
}

/* An inclusive scan, in place, among the members from `first` on. */
static void scan_from(const struct subgroup *subgroup, struct buffer sum, int first) {
    bool is_large =
        sum.count >= subgroup->size && buffer_size(&sum) / subgroup->size >= 4 * LARGE_PIECE;
    if (is_chosen(parameters.coll_scan_algorithm, "pipeline", is_large)) {
        scan_by_pipeline(subgroup, sum, first);
        return;
    }
    struct pieces slices = slices_of(sum, slice_size(subgroup));
    for (int i = 0; i < slices.count; i++) scan_by_doubling(subgroup, piece_at(&slices, i), first);
}

void subgroup_scan(const struct subgroup *subgroup, struct buffer in, struct buffer out) {
    schedule_copy(subgroup->schedule, out, in);
    scan_from(subgroup, out, 0);
}

void subgroup_exscan(const struct subgroup *subgroup, struct buffer in, struct buffer out) {
    struct buffer moved = buffers_share_address(&in, &out) ? scratch_like(subgroup, in) : out;
    if (subgroup->rank > 0) subgroup_receive(subgroup, subgroup->rank - 1, moved);
    if (subgroup->rank + 1 < subgroup->size) subgroup_send(subgroup, subgroup->rank + 1, in);
    schedule_wait(subgroup->schedule);
    if (subgroup->rank == 0) return;
    schedule_copy(subgroup->schedule, out, moved);
    scan_from(subgroup, out, 1);
}
