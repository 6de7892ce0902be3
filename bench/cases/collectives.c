/* Every collective in its blocking, nonblocking and persistent form. The root is rank 0, reductions
 * add floats, and in the forms with counts every other block is half as long. */
#include "data.h"
#include "forms.h"

#include <stdlib.h>

enum { FLOAT = sizeof(float) };

/* The arguments that have an entry for each rank. */
struct lists {
    int *counts, *starts;
    MPI_Datatype *types;
};

static int halved_if_odd(int count, int number) {
    return number % 2 ? (count + 1) / 2 : count;
}

static void open_lists(struct trial *t, int count, int shift) {
    struct lists *l = t->state = trial_allocate(t, sizeof *l);
    l->counts = trial_allocate(t, t->ranks * sizeof(int));
    l->starts = trial_allocate(t, t->ranks * sizeof(int));
    l->types = trial_allocate(t, t->ranks * sizeof(MPI_Datatype));
    for (int i = 0; i < t->ranks; i++) {
        l->counts[i] = halved_if_odd(count, i + shift);
        l->starts[i] = i * count;
        l->types[i] = MPI_BYTE;
    }
}

static void close_lists(struct trial *t) {
    struct lists *l = t->state;
    free(l->counts);
    free(l->starts);
    free(l->types);
}

static void open_by_rank(struct trial *t) {
    open_lists(t, t->bytes, 0);
}

/* Both ranks of a pair get the same count, and the next rank gets a whole block. */
static void open_by_pair(struct trial *t) {
    open_lists(t, t->bytes, t->rank + 1);
}

/* Block i must have come from byte `at` of rank i. Without lists, all blocks are whole. */
static void check_blocks(const struct trial *t, size_t at) {
    const struct lists *l = t->state;
    for (int i = 0; i < t->ranks; i++)
        check_bytes(t, t->in + block_start(t, i), l ? l->counts[i] : t->bytes, i, at);
}

static int barrier(struct trial *t) {
    CALL(t, Barrier, Ibarrier, t->comm);
    return 1;
}

static int bcast(struct trial *t) {
    if (t->rank == 0) write_out(t);
    CALL(t, Bcast, Ibcast, t->rank == 0 ? t->out : t->in, t->bytes, MPI_BYTE, 0, t->comm);
    if (t->rank != 0) check_in(t, 0);
    return 1;
}

static int gather(struct trial *t) {
    write_bytes(t, t->out, t->bytes);
    CALL(t, Gather, Igather, t->out, t->bytes, MPI_BYTE, t->in, t->bytes, MPI_BYTE, 0, t->comm);
    if (t->rank == 0) check_blocks(t, 0);
    return 1;
}

static int gatherv(struct trial *t) {
    const struct lists *l = t->state;
    write_bytes(t, t->out, l->counts[t->rank]);
    CALL(t, Gatherv, Igatherv, t->out, l->counts[t->rank], MPI_BYTE, t->in, l->counts, l->starts,
         MPI_BYTE, 0, t->comm);
    if (t->rank == 0) check_blocks(t, 0);
    return 1;
}

static int scatter(struct trial *t) {
    if (t->rank == 0) write_out(t);
    CALL(t, Scatter, Iscatter, t->out, t->bytes, MPI_BYTE, t->in, t->bytes, MPI_BYTE, 0, t->comm);
    check_bytes(t, t->in, t->bytes, 0, block_start(t, t->rank));
    return 1;
}

static int scatterv(struct trial *t) {
    const struct lists *l = t->state;
    if (t->rank == 0) write_out(t);
    CALL(t, Scatterv, Iscatterv, t->out, l->counts, l->starts, MPI_BYTE, t->in, l->counts[t->rank],
         MPI_BYTE, 0, t->comm);
    check_bytes(t, t->in, l->counts[t->rank], 0, block_start(t, t->rank));
    return 1;
}

static int allgather(struct trial *t) {
    write_bytes(t, t->out, t->bytes);
    CALL(t, Allgather, Iallgather, t->out, t->bytes, MPI_BYTE, t->in, t->bytes, MPI_BYTE, t->comm);
    check_blocks(t, 0);
    return 1;
}

static int allgatherv(struct trial *t) {
    const struct lists *l = t->state;
    write_bytes(t, t->out, l->counts[t->rank]);
    CALL(t, Allgatherv, Iallgatherv, t->out, l->counts[t->rank], MPI_BYTE, t->in, l->counts,
         l->starts, MPI_BYTE, t->comm);
    check_blocks(t, 0);
    return 1;
}

static int alltoall(struct trial *t) {
    write_out(t);
    CALL(t, Alltoall, Ialltoall, t->out, t->bytes, MPI_BYTE, t->in, t->bytes, MPI_BYTE, t->comm);
    check_blocks(t, block_start(t, t->rank));
    return 1;
}

static int alltoallv(struct trial *t) {
    const struct lists *l = t->state;
    write_out(t);
    CALL(t, Alltoallv, Ialltoallv, t->out, l->counts, l->starts, MPI_BYTE, t->in, l->counts,
         l->starts, MPI_BYTE, t->comm);
    check_blocks(t, block_start(t, t->rank));
    return 1;
}

static int alltoallw(struct trial *t) {
    const struct lists *l = t->state;
    write_out(t);
    CALL(t, Alltoallw, Ialltoallw, t->out, l->counts, l->starts, l->types, t->in, l->counts,
         l->starts, l->types, t->comm);
    check_blocks(t, block_start(t, t->rank));
    return 1;
}

static void sum_all(struct trial *t) {
    choose_summands(t, 0, t->ranks);
}

static void sum_to_here(struct trial *t) {
    choose_summands(t, 0, t->rank + 1);
}

static void sum_before(struct trial *t) {
    choose_summands(t, 0, t->rank);
}

static void sum_by_rank(struct trial *t) {
    sum_all(t);
    open_lists(t, t->bytes / FLOAT, 0);
}

static int reduce(struct trial *t) {
    write_floats(t, t->out, t->bytes);
    CALL(t, Reduce, Ireduce, t->out, t->in, t->bytes / FLOAT, MPI_FLOAT, MPI_SUM, 0, t->comm);
    if (t->rank == 0) check_sums(t, t->in, t->bytes, 0);
    return 1;
}

static int allreduce_from(struct trial *t, const void *from) {
    CALL(t, Allreduce, Iallreduce, from, t->in, t->bytes / FLOAT, MPI_FLOAT, MPI_SUM, t->comm);
    check_sums(t, t->in, t->bytes, 0);
    return 1;
}

static int allreduce(struct trial *t) {
    write_floats(t, t->out, t->bytes);
    return allreduce_from(t, t->out);
}

static int allreduce_in_place(struct trial *t) {
    write_floats(t, t->in, t->bytes);
    return allreduce_from(t, MPI_IN_PLACE);
}

static int scan(struct trial *t) {
    write_floats(t, t->out, t->bytes);
    CALL(t, Scan, Iscan, t->out, t->in, t->bytes / FLOAT, MPI_FLOAT, MPI_SUM, t->comm);
    check_sums(t, t->in, t->bytes, 0);
    return 1;
}

static int exscan(struct trial *t) {
    write_floats(t, t->out, t->bytes);
    CALL(t, Exscan, Iexscan, t->out, t->in, t->bytes / FLOAT, MPI_FLOAT, MPI_SUM, t->comm);
    if (t->rank > 0) check_sums(t, t->in, t->bytes, 0);
    return 1;
}

static int reduce_scatter_block(struct trial *t) {
    write_floats(t, t->out, buffer_size(t));
    CALL(t, Reduce_scatter_block, Ireduce_scatter_block, t->out, t->in, t->bytes / FLOAT, MPI_FLOAT,
         MPI_SUM, t->comm);
    check_sums(t, t->in, t->bytes, block_start(t, t->rank));
    return 1;
}

static int reduce_scatter(struct trial *t) {
    const struct lists *l = t->state;
    size_t before = 0;
    for (int i = 0; i < t->rank; i++) before += l->counts[i];
    write_floats(t, t->out, buffer_size(t));
    CALL(t, Reduce_scatter, Ireduce_scatter, t->out, t->in, l->counts, MPI_FLOAT, MPI_SUM, t->comm);
    check_sums(t, t->in, (size_t)l->counts[t->rank] * FLOAT, before * FLOAT);
    return 1;
}

#define EACH .smallest = 1, .blocks = BLOCK_PER_RANK
#define LISTS(opener) .open = (opener), .close = close_lists
#define SUMS(opener) .smallest = FLOAT, .open = (opener)

static const struct bench_case cases[] = {
    FORMS(barrier, .smallest = NO_SIZE),
    FORMS(bcast, .smallest = 1),
    FORMS(gather, EACH),
    FORMS(gatherv, EACH, LISTS(open_by_rank)),
    FORMS(scatter, EACH),
    FORMS(scatterv, EACH, LISTS(open_by_rank)),
    FORMS(allgather, EACH),
    FORMS(allgatherv, EACH, LISTS(open_by_rank)),
    FORMS(alltoall, EACH),
    FORMS(alltoallv, EACH, LISTS(open_by_pair)),
    FORMS(alltoallw, EACH, LISTS(open_by_pair)),
    FORMS(reduce, SUMS(sum_all)),
    FORMS(allreduce, SUMS(sum_all)),
    FORMS(scan, SUMS(sum_to_here)),
    FORMS(exscan, SUMS(sum_before)),
    FORMS(reduce_scatter_block, SUMS(sum_all), .blocks = BLOCK_PER_RANK),
    FORMS(reduce_scatter, SUMS(sum_by_rank), .blocks = BLOCK_PER_RANK, .close = close_lists),
    {"allreduce_in_place", .run = allreduce_in_place, SUMS(sum_all)},
    {"late_barrier", .run = barrier, .smallest = NO_SIZE, .is_uneven = true},
    {"late_bcast", .run = bcast, .smallest = 1, .is_uneven = true},
    {"late_allreduce", .run = allreduce, SUMS(sum_all), .is_uneven = true},
    {"late_alltoall", .run = alltoall, EACH, .is_uneven = true},
    {0},
};

const struct family collective_family = {"collectives", "in their three forms", .cases = cases};
