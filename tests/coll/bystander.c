/* A nonblocking neighbourhood collective waits for no rank but the neighbours, even behind a
 * collective that does. Rank 2 has no neighbour, and starts only once the others have finished. */
#include "check.h"

int main(void) {
    test_begin();
    int other = 1 - world_rank, degree = world_rank < 2, weight = 1;
    MPI_Comm graph;
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, degree, &other, &weight, degree, &other, &weight,
                                   MPI_INFO_NULL, 0, &graph);
    for (int round = 0; round < 40; round++) {
        MPI_Request barrier, exchange;
        int out = round + world_rank, in = -1;
        if (world_rank == 2) MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, graph, MPI_STATUS_IGNORE);
        MPI_Ibarrier(graph, &barrier);
        MPI_Ineighbor_alltoall(&out, 1, MPI_INT, &in, 1, MPI_INT, graph, &exchange);
        MPI_Wait(&exchange, MPI_STATUS_IGNORE);
        EXPECT_EQUAL(in, degree ? round + other : -1);
        if (world_rank == 0) MPI_Send(NULL, 0, MPI_BYTE, 2, 0, graph);
        MPI_Wait(&barrier, MPI_STATUS_IGNORE);
    }
    MPI_Comm_free(&graph);
    return test_end();
}
