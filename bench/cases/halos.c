/* Several messages each way at once, as in a halo exchange. Block i goes 1 + i / 2 other ranks
 * around the ring, to the right and the left in turn, so in a small job neighbours repeat. */
#include "cases.h"
#include "data.h"

enum { FACES = 6, FACES_EDGES_AND_CORNERS = 26 };

/* `way` is 1 for the rank that gets the block, and -1 for the rank that sends it here. */
static int neighbour(const struct trial *t, int block, int way) {
    int distance = t->ranks > 1 ? 1 + block / 2 % (t->ranks - 1) : 0;
    return (t->rank + t->ranks + (block % 2 ? -way : way) * distance) % t->ranks;
}

static void post_receives(struct trial *t, bool is_persistent) {
    for (int i = 0; i < t->blocks; i++)
        (is_persistent ? MPI_Recv_init : MPI_Irecv)(t->in + block_start(t, i), t->bytes, MPI_BYTE,
                                                    neighbour(t, i, -1), i, t->comm,
                                                    &t->requests[i]);
}

static void post_sends(struct trial *t, bool is_persistent) {
    for (int i = 0; i < t->blocks; i++)
        (is_persistent ? MPI_Send_init : MPI_Isend)(t->out + block_start(t, i), t->bytes, MPI_BYTE,
                                                    neighbour(t, i, 1), i, t->comm,
                                                    &t->requests[t->blocks + i]);
}

static int finish(struct trial *t) {
    MPI_Waitall(2 * t->blocks, t->requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < t->blocks; i++)
        check_bytes(t, t->in + block_start(t, i), t->bytes, neighbour(t, i, -1), block_start(t, i));
    return t->blocks;
}

static int halo(struct trial *t) {
    post_receives(t, false);
    write_out(t);
    post_sends(t, false);
    return finish(t);
}

static int unexpected(struct trial *t) {
    write_out(t);
    post_sends(t, false);
    MPI_Barrier(t->comm);
    post_receives(t, false);
    return finish(t);
}

static void open_persistent(struct trial *t) {
    post_receives(t, true);
    post_sends(t, true);
}

static int persistent(struct trial *t) {
    write_out(t);
    MPI_Startall(2 * t->blocks, t->requests);
    return finish(t);
}

static const struct bench_case cases[] = {
    {"halo6", .run = halo, .blocks = FACES},
    {"halo26", .run = halo, .blocks = FACES_EDGES_AND_CORNERS},
    {"halo6_unexpected", .run = unexpected, .blocks = FACES},
    {"halo6_persistent", .run = persistent, .blocks = FACES, .open = open_persistent},
    {"late_halo6", .run = halo, .blocks = FACES, .is_uneven = true},
    {0},
};

const struct family halo_family = {"halos", "many neighbours at once", .cases = cases};
