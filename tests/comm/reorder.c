/* With `reorder`, fewer edges cross between hosts, and each node has the neighbours that were given
 * for its number. It runs on 16 ranks of simulated hosts. The arguments are how many edges of a
 * 4 x 4 grid may cross at most, and the number of hosts. */
#include "check.h"

#include <stdbool.h>

enum { SIDE = 4, NODES = SIDE * SIDE, MOST_NEIGHBORS = 4 };

static int own_host;

static int find_hosts(void) {
    MPI_Comm host;
    int is_first, hosts;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Allreduce(&world_rank, &own_host, 1, MPI_INT, MPI_MIN, host);
    MPI_Comm_free(&host);
    is_first = own_host == world_rank;
    MPI_Allreduce(&is_first, &hosts, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    return hosts;
}

static int rank_in(MPI_Comm comm) {
    int rank;
    MPI_Comm_rank(comm, &rank);
    return rank;
}

/* Asks the neighbours where they are, and frees the communicator. Each edge counts at both ends. */
static int count_crossings(MPI_Comm comm) {
    int hosts[MOST_NEIGHBORS] = {own_host, own_host, own_host, own_host}, own = 0, all;
    MPI_Neighbor_allgather(&own_host, 1, MPI_INT, hosts, 1, MPI_INT, comm);
    for (int i = 0; i < MOST_NEIGHBORS; i++) own += hosts[i] != own_host;
    MPI_Allreduce(&own, &all, 1, MPI_INT, MPI_SUM, comm);
    EXPECT((rank_in(comm) == 0) == (world_rank == 0));
    MPI_Comm_free(&comm);
    return all / 2;
}

static int cut_of_grid(int rows, int columns, int periodic, bool reorder) {
    int extents[] = {rows, columns}, periods[] = {periodic, periodic}, mapped;
    MPI_Comm grid, row;
    MPI_Cart_map(MPI_COMM_WORLD, 2, extents, periods, &mapped);
    MPI_Cart_create(MPI_COMM_WORLD, 2, extents, periods, reorder, &grid);
    EXPECT((grid == MPI_COMM_NULL) == (world_rank >= rows * columns));
    EXPECT((grid == MPI_COMM_NULL) == (mapped == MPI_UNDEFINED));
    if (grid == MPI_COMM_NULL) return -1;
    int rank = rank_in(grid), first;
    EXPECT_EQUAL(rank, reorder ? mapped : world_rank);
    MPI_Cart_sub(grid, (int[]){false, true}, &row);
    EXPECT_EQUAL(rank_in(row), rank % columns);
    MPI_Allreduce(&rank, &first, 1, MPI_INT, MPI_MIN, row);
    EXPECT_EQUAL(first, rank / columns * columns);
    MPI_Comm_free(&row);
    return count_crossings(grid);
}

/* The same grid with its nodes numbered out of order. 7 is its own inverse modulo 16. */
static int neighbors_of(int node, int *neighbors) {
    int place = node * 7 % NODES, count = 0;
    if (place >= SIDE) neighbors[count++] = (place - SIDE) * 7 % NODES;
    if (place % SIDE > 0) neighbors[count++] = (place - 1) * 7 % NODES;
    if (place % SIDE < SIDE - 1) neighbors[count++] = (place + 1) * 7 % NODES;
    if (place < NODES - SIDE) neighbors[count++] = (place + SIDE) * 7 % NODES;
    return count;
}

static int cut_of_graph(bool reorder) {
    int index[NODES], edges[NODES * MOST_NEIGHBORS], mapped;
    for (int node = 0, count = 0; node < NODES; node++)
        index[node] = count += neighbors_of(node, edges + count);
    MPI_Comm graph;
    MPI_Graph_map(MPI_COMM_WORLD, NODES, index, edges, &mapped);
    MPI_Graph_create(MPI_COMM_WORLD, NODES, index, edges, reorder, &graph);
    EXPECT_EQUAL(rank_in(graph), reorder ? mapped : world_rank);
    return count_crossings(graph);
}

static int cut_of_distributed(bool adjacent, bool reorder) {
    int node = adjacent ? world_rank : (world_rank + 5) % NODES;
    int given[MOST_NEIGHBORS], count = neighbors_of(node, given), found[MOST_NEIGHBORS];
    MPI_Comm graph;
    if (adjacent)
        MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, count, given, MPI_UNWEIGHTED, count, given,
                                       MPI_UNWEIGHTED, MPI_INFO_NULL, reorder, &graph);
    else
        MPI_Dist_graph_create(MPI_COMM_WORLD, 1, &node, &count, given, MPI_UNWEIGHTED,
                              MPI_INFO_NULL, reorder, &graph);
    count = neighbors_of(rank_in(graph), given);
    MPI_Dist_graph_neighbors(graph, 0, NULL, MPI_UNWEIGHTED, count, found, MPI_UNWEIGHTED);
    for (int i = 0; i < count; i++) EXPECT_EQUAL(found[i], given[i]);
    return count_crossings(graph);
}

/* Light edges make a ring of the nodes in order. A heavy one joins each to the opposite node. */
static void check_weights(void) {
    int to[] = {(world_rank + 1) % NODES, (world_rank + NODES / 2) % NODES};
    int from[] = {(world_rank + NODES - 1) % NODES, to[1]}, weights[] = {1, 100 + world_rank};
    int found[2], hosts[2];
    MPI_Comm graph;
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 2, from, (int[]){1, 100 + to[1]}, 2, to, weights,
                                   MPI_INFO_NULL, true, &graph);
    MPI_Dist_graph_neighbors(graph, 0, NULL, MPI_UNWEIGHTED, 2, found, weights);
    EXPECT_EQUAL(weights[1], 100 + rank_in(graph));
    MPI_Neighbor_allgather(&own_host, 1, MPI_INT, hosts, 1, MPI_INT, graph);
    EXPECT_EQUAL(hosts[1], own_host);
    MPI_Comm_free(&graph);
}

int main(int argc, char **argv) {
    test_begin();
    EXPECT(argc == 3 && world_size == NODES);
    long most = strtol(argv[1], NULL, 10);
    EXPECT_EQUAL(find_hosts(), strtol(argv[2], NULL, 10));
    EXPECT(cut_of_grid(SIDE, SIDE, false, false) > most);
    EXPECT(cut_of_grid(SIDE, SIDE, false, true) <= most);
    EXPECT(cut_of_grid(SIDE, SIDE, true, true) <= cut_of_grid(SIDE, SIDE, true, false));
    EXPECT(cut_of_grid(2, 7, false, true) <= cut_of_grid(2, 7, false, false));
    EXPECT(cut_of_graph(false) > most);
    EXPECT(cut_of_graph(true) <= most);
    for (int adjacent = 0; adjacent < 2; adjacent++) {
        EXPECT(cut_of_distributed(adjacent, false) > most);
        EXPECT(cut_of_distributed(adjacent, true) <= most);
    }
    check_weights();
    return test_end();
}
