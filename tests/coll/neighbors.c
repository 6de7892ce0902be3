/* Neighbourhood collectives, also where a rank is a neighbour twice over, or its own. */
#include "forms.h"

enum { DEGREE = 6, NOTHING = -7 };

/* Block `i` comes from `sources[i]`, which sent it as its block `edges[i]`. */
static void check_exchanges(MPI_Comm comm, int count, const int *sources, const int *edges) {
    int in[DEGREE], out[DEGREE], ones[DEGREE], forwards[DEGREE], backwards[DEGREE];
    MPI_Aint forward_bytes[DEGREE], backward_bytes[DEGREE];
    MPI_Datatype types[DEGREE];
    for (int i = 0; i < DEGREE; i++) {
        in[i] = 100 * world_rank + i;
        ones[i] = 1;
        forward_bytes[i] = (forwards[i] = i) * (MPI_Aint)sizeof(int);
        backward_bytes[i] = (backwards[i] = DEGREE - 1 - i) * (MPI_Aint)sizeof(int);
        types[i] = MPI_INT;
    }
    for (int turn = 0; turn < 5 * FORM_COUNT; turn++) {
        enum form form = turn % FORM_COUNT;
        int kind = turn / FORM_COUNT;
        for (int i = 0; i < DEGREE; i++) out[i] = NOTHING;
        if (kind == 0)
            RUN(form, Neighbor_allgather, neighbor_allgather, in, 1, MPI_INT, out, 1, MPI_INT,
                comm);
        if (kind == 1)
            RUN(form, Neighbor_allgatherv, neighbor_allgatherv, in, 1, MPI_INT, out, ones,
                backwards, MPI_INT, comm);
        if (kind == 2)
            RUN(form, Neighbor_alltoall, neighbor_alltoall, in, 1, MPI_INT, out, 1, MPI_INT, comm);
        if (kind == 3)
            RUN(form, Neighbor_alltoallv, neighbor_alltoallv, in, ones, forwards, MPI_INT, out,
                ones, backwards, MPI_INT, comm);
        if (kind == 4)
            RUN(form, Neighbor_alltoallw, neighbor_alltoallw, in, ones, forward_bytes, types, out,
                ones, backward_bytes, types, comm);
        for (int i = 0; i < DEGREE; i++) {
            int absent = i >= count || sources[i] == MPI_PROC_NULL;
            EXPECT_EQUAL(out[kind == 0 || kind == 2 ? i : backwards[i]],
                         absent ? NOTHING : 100 * sources[i] + (kind < 2 ? 0 : edges[i]));
        }
    }
}

static void check_grid(int periodic) {
    int sizes[] = {1, 2, world_size / 2}, periods[] = {periodic, periodic, periodic};
    int sources[DEGREE], edges[] = {1, 0, 3, 2, 5, 4};
    MPI_Comm grid;
    MPI_Cart_create(MPI_COMM_WORLD, 3, sizes, periods, 0, &grid);
    for (int axis = 0; axis < 3; axis++)
        MPI_Cart_shift(grid, axis, 1, &sources[2 * axis], &sources[2 * axis + 1]);
    check_exchanges(grid, DEGREE, sources, edges);
    MPI_Comm_free(&grid);
}

/* A chain with double edges: the first rank has no source, and the last no destination. */
static void check_graph(void) {
    int sources[] = {world_rank - 1, world_rank - 1}, targets[] = {world_rank + 1, world_rank + 1};
    int in = world_rank > 0 ? 2 : 0, out = world_rank < world_size - 1 ? 2 : 0, weights[] = {1, 1};
    MPI_Comm graph;
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, in, sources, weights, out, targets, weights,
                                   MPI_INFO_NULL, 0, &graph);
    check_exchanges(graph, in, sources, (int[]){0, 1});
    MPI_Comm_free(&graph);
}

enum { MOST_EDGES = 150, MOST_WORDS = 60000 };

/* The words on an edge: none, a few, and more than shared memory carries in one round. */
static int words_on(int edge, int turn) {
    static const int WORDS[] = {1, 0, 300, 20000, 5, 2500};
    return edge < DEGREE ? WORDS[(edge + turn) % DEGREE] : edge % 3;
}

/* A ring in which each rank has `edges` edges to the next. With no edge back to the first rank,
 * that one runs ahead of the second, which starts only once it has finished. */
static void check_sizes(int edges, int turns, int is_closed) {
    static int in[MOST_WORDS], out[MOST_WORDS];
    int sources[MOST_EDGES], targets[MOST_EDGES], counts[MOST_EDGES], starts[MOST_EDGES];
    int left = (world_rank + world_size - 1) % world_size, right = (world_rank + 1) % world_size;
    int gets = is_closed || world_rank > 0, gives = is_closed || right > 0;
    for (int i = 0; i < edges; i++) {
        sources[i] = left;
        targets[i] = right;
        counts[i] = 1;
    }
    MPI_Comm ring;
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, gets * edges, sources, counts, gives * edges,
                                   targets, counts, MPI_INFO_NULL, 0, &ring);
    for (int i = 0; i < 3; i++) MPI_Barrier(ring); /* so that it may have its shared memory */
    if (!is_closed && world_rank == 1) MPI_Recv(NULL, 0, MPI_INT, 0, 0, ring, MPI_STATUS_IGNORE);
    for (int turn = 0; turn < turns; turn++) {
        int total = 0, wrong = 0;
        for (int i = 0; i < edges; total += counts[i++]) {
            starts[i] = total;
            counts[i] = is_closed ? words_on(i, turn / 2) : 1 + i;
        }
        for (int i = 0; i < total; i++) in[i] = (i * 1000 + turn) * 8 + world_rank;
        EXPECT_EQUAL(RUN(is_closed ? turn % 2 : BLOCKING, Neighbor_alltoallv, neighbor_alltoallv,
                         in, counts, starts, MPI_INT, out, counts, starts, MPI_INT, ring),
                     MPI_SUCCESS);
        for (int i = 0; gets && i < total; i++) wrong += out[i] != (i * 1000 + turn) * 8 + left;
        EXPECT_EQUAL(wrong, 0);
    }
    if (!is_closed && world_rank == 0) MPI_Send(NULL, 0, MPI_INT, 1, 0, ring);
    MPI_Comm_free(&ring);
}

int main(void) {
    test_begin();
    check_grid(0);
    check_grid(1);
    check_graph();
    check_sizes(1, 2 * DEGREE, 1);
    check_sizes(DEGREE, 2 * DEGREE, 1);
    check_sizes(MOST_EDGES, 6, 1);
    check_sizes(2, 300, 0);
    return test_end();
}
