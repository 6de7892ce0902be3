/* Prefix reductions. */
#include "coll/algorithms/algorithms.h"

/* After the round at distance d, `sum` covers the 2d members up to this one, from `first` on. */
static void double_slice(const struct subgroup *subgroup, struct buffer sum, int first) {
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

/* An inclusive scan among the members from `first` on. `in` may be `out`. */
static void scan_by_doubling(const struct subgroup *subgroup, struct buffer in, struct buffer out,
                             int first) {
    schedule_copy(subgroup->schedule, out, in);
    struct pieces slices = slices_of(out, slice_size(subgroup));
    for (int i = 0; i < slices.count; i++) double_slice(subgroup, piece_at(&slices, i), first);
}

/* With several pieces for each member, filling the pipeline takes a small part of the time. A piece
 * is small enough to stay in the cache from its arrival until it has been passed on. */
static int count_pieces(const struct subgroup *subgroup, struct buffer in) {
    enum { SHORT_PIECE = 2 * LARGE_PIECE, LONG_PIECE = 256 << 10 }; /* roughly */
    int64_t size = buffer_size(&in), wanted = min64(4L * subgroup->size, size / SHORT_PIECE + 1);
    return (int)min64(max64(wanted, size / LONG_PIECE), in.count);
}

/* Pieces follow each other down the line of members, so each byte is sent once. */
static void scan_by_pipeline(const struct subgroup *subgroup, struct buffer in, struct buffer out) {
    int count = count_pieces(subgroup, in);
    struct pieces operands = pieces_even(in, count), sums = pieces_even(out, count);
    struct buffer theirs = scratch_like(subgroup, piece_at(&operands, 0));
    for (int i = 0; i < count; i++) {
        struct buffer own = piece_at(&operands, i), sum = piece_at(&sums, i);
        if (subgroup->rank > 0) {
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

/* The same, but a member keeps what it receives. A reduction first waits for the last send, so one
 * piece of scratch holds all that is passed on. */
static void exscan_by_pipeline(const struct subgroup *subgroup, struct buffer in,
                               struct buffer out) {
    int count = count_pieces(subgroup, in);
    struct pieces operands = pieces_even(in, count), prefixes = pieces_even(out, count);
    bool is_first = subgroup->rank == 0, is_last = subgroup->rank + 1 == subgroup->size;
    bool is_staged = !is_last && buffers_share_address(&in, &out);
    struct buffer sums = scratch_like(subgroup, piece_at(&operands, 0));
    struct buffer stage = is_staged ? scratch_like(subgroup, sums) : sums;
    for (int i = 0; i < count; i++) {
        struct buffer sum = piece_at(&operands, i), kept = piece_at(&prefixes, i);
        struct buffer prefix = is_staged ? buffer_like(stage, sum) : kept;
        if (!is_first) subgroup_receive(subgroup, subgroup->rank - 1, prefix);
        if (!is_first && !is_last) {
            schedule_reduce(subgroup->schedule, prefix, sum, buffer_like(sums, sum));
            sum = buffer_like(sums, sum);
        }
        if (!is_last) subgroup_send(subgroup, subgroup->rank + 1, sum);
        if (!is_first && is_staged) schedule_copy(subgroup->schedule, kept, prefix);
        subgroup_throttle(subgroup, i);
    }
    schedule_wait(subgroup->schedule);
}

/* Shared memory takes the shorter scans, and doubling gives the same bits as that does. Some
 * programs count on their own operation getting a vector of middling size whole. */
static bool takes_pipeline(const struct subgroup *subgroup, struct buffer in) {
    int64_t size = buffer_size(&in);
    int64_t share = subgroup->schedule->op->user.function ? 4 * LARGE_PIECE : LARGE_PIECE / 2;
    bool is_large =
        in.count >= subgroup->size && size > LARGEST_SHM_SCAN && size / subgroup->size >= share;
    return is_chosen(parameters.coll_scan_algorithm, "pipeline", is_large);
}

void subgroup_scan(const struct subgroup *subgroup, struct buffer in, struct buffer out) {
    if (takes_pipeline(subgroup, in)) return scan_by_pipeline(subgroup, in, out);
    scan_by_doubling(subgroup, in, out, 0);
}

/* By doubling, this is an inclusive scan of operands that have moved up by one member. Between two
 * members, that move is all. */
void subgroup_exscan(const struct subgroup *subgroup, struct buffer in, struct buffer out) {
    if (subgroup->size > 2 && takes_pipeline(subgroup, in))
        return exscan_by_pipeline(subgroup, in, out);
    struct buffer moved = buffers_share_address(&in, &out) ? scratch_like(subgroup, in) : out;
    if (subgroup->rank > 0) subgroup_receive(subgroup, subgroup->rank - 1, moved);
    if (subgroup->rank + 1 < subgroup->size) subgroup_send(subgroup, subgroup->rank + 1, in);
    schedule_wait(subgroup->schedule);
    if (subgroup->rank > 0) scan_by_doubling(subgroup, moved, out, 1);
}
