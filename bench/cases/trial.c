/* Sets up a case at one size, runs its rounds, and ends the job if one goes wrong. */
#include "cases.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PAGE = 4096, LATE_STEPS = 10000 };

/* A case that asks for more than two blocks has this much in flight for each, or else one block. */
enum { BYTES_PER_BLOCK = 1 << 20 };

static _Noreturn void fail(const struct trial *t, const char *what) {
    fprintf(stderr, "sluice_bench: rank %d %s in %s at %d bytes\n", t->rank, what, t->bench->name,
            t->bytes);
    MPI_Abort(MPI_COMM_WORLD, 1);
    exit(1);
}

void trial_require(const struct trial *t, bool data_is_right) {
    if (!data_is_right) fail(t, "got wrong data");
}

void *trial_allocate(const struct trial *t, size_t size) {
    void *memory = aligned_alloc(PAGE, (size / PAGE + 1) * PAGE);
    if (!memory) fail(t, "ran out of memory; lower --max");
    return memset(memory, 0, size);
}

void compute(int steps) {
    volatile unsigned value = 1;
    for (int i = 0; i < steps; i++) value = value * 69069 + 1;
}

static int count_blocks(const struct trial *t) {
    int wanted = t->bench->blocks;
    if (wanted == BLOCK_PER_RANK) return t->ranks;
    if (wanted > 2 && t->bytes > BYTES_PER_BLOCK) wanted = wanted * BYTES_PER_BLOCK / t->bytes;
    return wanted > 0 ? wanted : 1;
}

void trial_open(struct trial *t, const struct bench_case *bench, MPI_Comm comm, int bytes) {
    *t = (struct trial){.bench = bench, .comm = comm, .bytes = bytes, .touches_data = true};
    MPI_Comm_rank(comm, &t->rank);
    MPI_Comm_size(comm, &t->ranks);
    t->left = (t->rank + t->ranks - 1) % t->ranks;
    t->right = (t->rank + 1) % t->ranks;
    t->blocks = count_blocks(t);
    t->out = trial_allocate(t, buffer_size(t));
    t->in = trial_allocate(t, buffer_size(t));
    for (int i = 0; i < 2 * MOST_BLOCKS; i++) t->requests[i] = MPI_REQUEST_NULL;
    if (bench->open) bench->open(t);
}

int trial_run(struct trial *t) {
    t->round++;
    if (t->bench->is_uneven && (int)(t->round % t->ranks) == t->rank) compute(LATE_STEPS);
    return t->bench->run(t);
}

void trial_check(struct trial *t) {
    bool touched = t->touches_data;
    memset(t->in, 0, buffer_size(t));
    t->touches_data = true;
    trial_run(t);
    t->touches_data = touched;
}

void trial_close(struct trial *t) {
    for (int i = 0; i < 2 * MOST_BLOCKS; i++)
        if (t->requests[i] != MPI_REQUEST_NULL) MPI_Request_free(&t->requests[i]);
    if (t->bench->close) t->bench->close(t);
    free(t->state);
    free(t->out);
    free(t->in);
}
