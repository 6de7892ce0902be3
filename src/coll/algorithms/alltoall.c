/* All-to-all: directly, by Bruck's algorithm if blocks are tiny, and by swaps if it is in place. */
#include "coll/algorithms/algorithms.h"

static void alltoall_directly(const struct subgroup *subgroup, const struct blocks *in,
                              const struct blocks *out) {
    for (int first = 1; first < subgroup->size; first += PEERS_AT_ONCE) {
        int end = (int)min64(first + PEERS_AT_ONCE, subgroup->size);
        schedule_wait(subgroup->schedule);
        for (int turn = first; turn < end; turn++) {
            int from = subgroup_shift(subgroup, -turn);
            subgroup_receive(subgroup, from, block_at(out, from));
        }
        for (int turn = first; turn < end; turn++) {
            int to = subgroup_shift(subgroup, turn);
            subgroup_send(subgroup, to, block_at(in, to));
        }
    }
    schedule_copy(subgroup->schedule, block_at(out, subgroup->rank), block_at(in, subgroup->rank));
    schedule_wait(subgroup->schedule);
}

/* In each turn, the two members whose ranks add up to the turn's number swap blocks. So one spare
 * block is enough. */
static void alltoall_in_place(const struct subgroup *subgroup, const struct blocks *blocks) {
    int64_t largest = 0;
    for (int member = 0; member < subgroup->size; member++)
        if (member != subgroup->rank) largest = max64(largest, block_size(blocks, member));
    struct buffer spare = scratch_bytes(subgroup, largest);
    for (int turn = 0; turn < subgroup->size; turn++) {
        int partner = (turn - subgroup->rank + subgroup->size) % subgroup->size;
        if (partner == subgroup->rank) continue;
        spare.count = block_size(blocks, partner);
        schedule_copy(subgroup->schedule, spare, block_at(blocks, partner));
        subgroup_receive(subgroup, partner, block_at(blocks, partner));
        subgroup_send(subgroup, partner, spare);
        schedule_wait(subgroup->schedule);
    }
}

/* The steps below see their `array`, of `size` bytes, as runs of `stride` bytes. */

static void pack_odd_runs(const struct step *step) {
    int64_t run = step->callback.stride, size = step->callback.size;
    for (int64_t at = run, done = 0; at < size; at += 2 * run, done += run)
        buffer_unpack(&step->data, done, step->callback.array + at, min64(run, size - at));
}

static void unpack_odd_runs(const struct step *step) {
    int64_t run = step->callback.stride, size = step->callback.size;
    for (int64_t at = run, done = 0; at < size; at += 2 * run, done += run)
        buffer_pack(&step->data, done, step->callback.array + at, min64(run, size - at));
}

static void unpack_runs_reversed(const struct step *step) {
    int64_t run = step->callback.stride, size = step->callback.size;
    for (int64_t at = 0; at < size; at += run)
        buffer_unpack(&step->data, at, step->callback.array + size - run - at, run);
}

static void add_array_step(const struct subgroup *subgroup, void (*run)(const struct step *),
                           struct buffer data, struct buffer array, int64_t stride) {
    char *bytes;
    buffer_cpu_address(&array, 0, &bytes); /* which never refuses a schedule's own bytes */
    schedule_add(subgroup->schedule,
                 &(struct step){STEP_CALLBACK, data,
                                .callback = {run, bytes, array.count, .stride = stride}});
}

/* Bruck's algorithm. Place i of the array holds the block for the member i places on. In each round
 * a block travels one bit of that distance. */
static void alltoall_by_forwarding(const struct subgroup *subgroup, struct buffer in_each,
                                   struct buffer out_each) {
    struct schedule *schedule = subgroup->schedule;
    schedule->exact = true;
    int size = subgroup->size, rank = subgroup->rank;
    int64_t block = buffer_size(&in_each);
    struct pieces in = pieces_like(in_each, size), out = pieces_like(out_each, size);
    struct pieces array = pieces_even(scratch_bytes(subgroup, size * block), size);
    struct buffer leaving = scratch_bytes(subgroup, size / 2 * block);
    struct buffer arriving = scratch_like(subgroup, leaving);

    schedule_copy(schedule, pieces_run(&array, 0, size - rank), pieces_run(&in, rank, size));
    schedule_copy(schedule, pieces_run(&array, size - rank, size), pieces_run(&in, 0, rank));
    for (int64_t bit = 1; bit < size; bit *= 2) {
        int64_t moving = size / (2 * bit) * bit + max64(size % (2 * bit) - bit, 0);
        leaving.count = arriving.count = moving * block;
        subgroup_receive(subgroup, subgroup_shift(subgroup, (int)-bit), arriving);
        add_array_step(subgroup, pack_odd_runs, leaving, array.whole, bit * block);
        subgroup_send(subgroup, subgroup_shift(subgroup, (int)bit), leaving);
        schedule_wait(schedule);
        add_array_step(subgroup, unpack_odd_runs, arriving, array.whole, bit * block);
    }
    /* Place i now holds the block of the member i places back. */
    add_array_step(subgroup, unpack_runs_reversed, pieces_run(&out, 0, rank + 1),
                   pieces_run(&array, 0, rank + 1), block);
    add_array_step(subgroup, unpack_runs_reversed, pieces_run(&out, rank + 1, size),
                   pieces_run(&array, rank + 1, size), block);
}

static bool suits_forwarding(const struct subgroup *subgroup, const struct blocks *in,
                             const struct blocks *out) {
    if (out->varied) return false;
    int64_t block = block_size(out, 0);
    return block > 0 && block == block_size(in, 0) &&
           is_chosen(parameters.coll_alltoall_algorithm, "bruck",
                     subgroup->size > FEW_MEMBERS && block <= TINY_BLOCK);
}

void subgroup_alltoall(const struct subgroup *subgroup, const struct blocks *in,
                       const struct blocks *out) {
    if (suits_forwarding(subgroup, in, out))
        alltoall_by_forwarding(subgroup, in->each, out->each);
    else if (in == out)
        alltoall_in_place(subgroup, out);
    else
        alltoall_directly(subgroup, in, out);
}
