/* Random graphs, with loops and repeated edges, come out the same from every constructor. */
#include "check.h"

#include <string.h>

enum { EDGES = 24 };

static struct edge {
    int source, destination, named_by;
} edges[EDGES]; /* an edge's weight is its number */

static int list_edges(int into, int *neighbors, int *weights) {
    int count = 0;
    for (int i = 0; i < EDGES; i++) {
        if ((into ? edges[i].destination : edges[i].source) != world_rank) continue;
        neighbors[count] = into ? edges[i].source : edges[i].destination;
        weights[count++] = i;
    }
    return count;
}

static void expect_edges(MPI_Comm *graph) {
    int counts[2], weighted, neighbors[2][EDGES], weights[2][EDGES], unused[EDGES];
    MPI_Dist_graph_neighbors_count(*graph, &counts[1], &counts[0], &weighted);
    MPI_Dist_graph_neighbors(*graph, EDGES, neighbors[1], weights[1], EDGES, neighbors[0],
                             weights[0]);
    EXPECT(weighted);
    for (int into = 0; into < 2; into++) {
        EXPECT_EQUAL(counts[into], list_edges(into, unused, unused));
        unsigned seen = 0;
        for (int i = 0; i < counts[into]; i++) {
            struct edge edge = edges[weights[into][i]];
            EXPECT_EQUAL(edge.source, into ? neighbors[into][i] : world_rank);
            EXPECT_EQUAL(edge.destination, into ? world_rank : neighbors[into][i]);
            seen |= 1U << weights[into][i];
        }
        EXPECT_EQUAL(__builtin_popcount(seen), counts[into]);
    }
    MPI_Comm_free(graph);
}

static void adjacent(void) {
    int neighbors[2][EDGES], weights[2][EDGES];
    int out = list_edges(0, neighbors[0], weights[0]), in = list_edges(1, neighbors[1], weights[1]);
    MPI_Comm graph;
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, in, neighbors[1], weights[1], out, neighbors[0],
                                   weights[0], MPI_INFO_NULL, 0, &graph);
    expect_edges(&graph);
}

static void general(void) {
    int sources[EDGES], degrees[EDGES], destinations[EDGES], weights[EDGES], count = 0;
    for (int i = 0; i < EDGES; i++) {
        if (edges[i].named_by != world_rank) continue;
        sources[count] = edges[i].source;
        degrees[count] = 1;
        destinations[count] = edges[i].destination;
        weights[count++] = i;
    }
    MPI_Comm graph;
    MPI_Dist_graph_create(MPI_COMM_WORLD, count, sources, degrees, destinations,
                          count ? weights : MPI_WEIGHTS_EMPTY, MPI_INFO_NULL, 1, &graph);
    expect_edges(&graph);

    int in, out, weighted;
    MPI_Dist_graph_create(MPI_COMM_WORLD, count, sources, degrees, destinations, MPI_UNWEIGHTED,
                          MPI_INFO_NULL, 1, &graph);
    MPI_Dist_graph_neighbors_count(graph, &in, &out, &weighted);
    EXPECT(!weighted && in == list_edges(1, sources, weights));
    MPI_Comm_free(&graph);
}

static void whole(void) {
    int index[EDGES], list[EDGES], count = 0, own[EDGES], copy[2][EDGES], nodes, degree;
    for (int node = 0; node < world_size; node++) {
        for (int i = 0; i < EDGES; i++)
            if (edges[i].source == node) list[count++] = edges[i].destination;
        index[node] = count;
    }
    MPI_Comm graph;
    MPI_Graph_create(MPI_COMM_WORLD, world_size, index, list, 0, &graph);
    MPI_Graphdims_get(graph, &nodes, &count);
    MPI_Graph_get(graph, EDGES, EDGES, copy[0], copy[1]);
    EXPECT(nodes == world_size && count == EDGES && !memcmp(copy[1], list, sizeof list));
    EXPECT(!memcmp(copy[0], index, world_size * sizeof(int)));
    MPI_Graph_neighbors_count(graph, world_rank, &degree);
    MPI_Graph_neighbors(graph, world_rank, EDGES, copy[0]);
    EXPECT(degree == list_edges(0, own, copy[1]) && !memcmp(own, copy[0], degree * sizeof(int)));
    MPI_Comm_free(&graph);
    int mapped;
    MPI_Graph_map(MPI_COMM_WORLD, 1, (int[]){0}, NULL, &mapped);
    EXPECT_EQUAL(mapped, world_rank ? MPI_UNDEFINED : 0);
}

int main(void) {
    test_begin();
    uint64_t seed = test_seed();
    for (int round = 1; round <= 6; round++) {
        for (int i = 0; i < EDGES; i++) {
            edges[i].source = random_below(&seed, world_size);
            edges[i].destination = random_below(&seed, round) % world_size;
            edges[i].named_by = random_below(&seed, round) % world_size;
        }
        adjacent();
        general();
        whole();
    }
    MPI_Comm graph;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Graph_create(MPI_COMM_WORLD, 0, NULL, NULL, 0, &graph);
    EXPECT(graph == MPI_COMM_NULL);
    EXPECT_ERROR(MPI_Graph_create(MPI_COMM_WORLD, 1, (int[]){1}, (int[]){1}, 0, &graph),
                 MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Dist_graph_create(MPI_COMM_WORLD, 1, (int[]){0}, (int[]){1}, &world_size,
                                       MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &graph),
                 MPI_ERR_RANK);
    return test_end();
}
