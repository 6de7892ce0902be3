/* The neighbourhood collectives in their three forms, on a ring. */
#include "data.h"
#include "forms.h"

/* A ring as a graph. No edge is there twice, so on up to two ranks each has one neighbour. */
struct ring {
    MPI_Comm comm;
    int degree, sources[2], counts[2], starts[2];
    MPI_Aint addresses[2];
    MPI_Datatype types[2];
};

static void open_ring(struct trial *t) {
    struct ring *r = t->state = trial_allocate(t, sizeof *r);
    *r = (struct ring){.degree = t->ranks > 2 ? 2 : 1,
                       .sources = {t->left, t->right},
                       .counts = {t->bytes, t->bytes},
                       .starts = {0, t->bytes},
                       .addresses = {0, t->bytes},
                       .types = {MPI_BYTE, MPI_BYTE}};
    const int weights[] = {1, 1};
    MPI_Dist_graph_create_adjacent(t->comm, r->degree, r->sources, weights, r->degree,
                                   (int[]){t->right, t->left}, weights, MPI_INFO_NULL, false,
                                   &r->comm);
}

static void close_ring(struct trial *t) {
    MPI_Comm_free(&((struct ring *)t->state)->comm);
}

/* Block i must have come from byte i * `step` of neighbour i. */
static int check_neighbours(const struct trial *t, const struct ring *r, size_t step) {
    for (int i = 0; i < r->degree; i++)
        check_bytes(t, t->in + block_start(t, i), t->bytes, r->sources[i], i * step);
    return 1;
}

static int neighbor_allgather(struct trial *t) {
    const struct ring *r = t->state;
    write_bytes(t, t->out, t->bytes);
    CALL(t, Neighbor_allgather, Ineighbor_allgather, t->out, t->bytes, MPI_BYTE, t->in, t->bytes,
         MPI_BYTE, r->comm);
    return check_neighbours(t, r, 0);
}

static int neighbor_allgatherv(struct trial *t) {
    const struct ring *r = t->state;
    write_bytes(t, t->out, t->bytes);
    CALL(t, Neighbor_allgatherv, Ineighbor_allgatherv, t->out, t->bytes, MPI_BYTE, t->in, r->counts,
         r->starts, MPI_BYTE, r->comm);
    return check_neighbours(t, r, 0);
}

static int neighbor_alltoall(struct trial *t) {
    const struct ring *r = t->state;
    write_bytes(t, t->out, block_start(t, r->degree));
    CALL(t, Neighbor_alltoall, Ineighbor_alltoall, t->out, t->bytes, MPI_BYTE, t->in, t->bytes,
         MPI_BYTE, r->comm);
    return check_neighbours(t, r, t->bytes);
}

static int neighbor_alltoallv(struct trial *t) {
    const struct ring *r = t->state;
    write_bytes(t, t->out, block_start(t, r->degree));
    CALL(t, Neighbor_alltoallv, Ineighbor_alltoallv, t->out, r->counts, r->starts, MPI_BYTE, t->in,
         r->counts, r->starts, MPI_BYTE, r->comm);
    return check_neighbours(t, r, t->bytes);
}

static int neighbor_alltoallw(struct trial *t) {
    const struct ring *r = t->state;
    write_bytes(t, t->out, block_start(t, r->degree));
    CALL(t, Neighbor_alltoallw, Ineighbor_alltoallw, t->out, r->counts, r->addresses, r->types,
         t->in, r->counts, r->addresses, r->types, r->comm);
    return check_neighbours(t, r, t->bytes);
}

#define RING .smallest = 1, .blocks = 2, .open = open_ring, .close = close_ring

static const struct bench_case cases[] = {
    FORMS(neighbor_allgather, RING), FORMS(neighbor_allgatherv, RING),
    FORMS(neighbor_alltoall, RING),  FORMS(neighbor_alltoallv, RING),
    FORMS(neighbor_alltoallw, RING), {0},
};

const struct family neighbor_family = {"neighbors", "neighbourhood collectives", .cases = cases};
