/* One case at one size: its buffers, and the MPI objects that last for all its rounds. */
#pragma once

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>

enum { BLOCK_PER_RANK = -1, MOST_BLOCKS = 64 };

/* A block is `bytes` long, and a buffer is a row of blocks. */
struct trial {
    const struct bench_case *bench;
    MPI_Comm comm;
    int rank, ranks;
    int left, right; /* the neighbours in a ring, in which data goes to the right */
    int bytes, blocks;
    unsigned char *out, *in;
    unsigned round;    /* the same on all ranks; each round has different data */
    bool touches_data; /* if false, the data is neither written nor read */
    MPI_Request requests[2 * MOST_BLOCKS];
    void *state; /* the case's own, and freed with the trial */
};

void trial_open(struct trial *t, const struct bench_case *bench, MPI_Comm comm, int bytes);
/* Runs one round, and returns its number of transfers. */
int trial_run(struct trial *t);
/* Runs one round into a cleared buffer, and checks it even if other rounds are not checked. */
void trial_check(struct trial *t);
void trial_close(struct trial *t);

/* These end the job with a message that names the case. */
void trial_require(const struct trial *t, bool data_is_right);
void *trial_allocate(const struct trial *t, size_t size); /* zeroed, and on a page boundary */

/* Stands for a program's own work. A step is one multiplication that waits for the last. */
void compute(int steps);

static inline size_t block_start(const struct trial *t, int block) {
    return (size_t)block * t->bytes;
}

static inline size_t buffer_size(const struct trial *t) {
    return block_start(t, t->blocks);
}
