/* Graph topologies, in which every member knows the whole graph. */
#include "comm/topology.h"

#include "comm/build.h"

static int first_edge(const int *index, int node) {
    return node > 0 ? index[node - 1] : 0;
}

static int check_graph(const struct comm *comm, int node_count, const int *index,
                       const int *edges) {
    TRY(comm_require_intra(comm));
    if (node_count < 0 || node_count > comm->messages.size)
        return error_raise(MPI_ERR_ARG, "nnodes is %d, but the communicator has %d ranks",
                           node_count, comm->messages.size);
    for (int node = 0; node < node_count; node++)
        if (index[node] < first_edge(index, node))
            return error_raise(MPI_ERR_ARG, "index[%d] is %d, but must be at least %d", node,
                               index[node], first_edge(index, node));
    int edge_count = first_edge(index, node_count);
    if (edge_count > 0 && !edges) return error_raise(MPI_ERR_ARG, "edges is NULL");
    for (int i = 0; i < edge_count; i++)
        if (edges[i] < 0 || edges[i] >= node_count)
            return error_raise(MPI_ERR_ARG, "edges[%d] is %d, but the nodes are 0 to %d", i,
                               edges[i], node_count - 1);
    return MPI_SUCCESS;
}

static int attach_graph(struct comm *comm, int node_count, const int *index, const int *edges) {
    int rank = comm->messages.rank, edge_count = first_edge(index, node_count);
    TRY(topology_allocate(MPI_GRAPH, 0, 0, (int64_t)node_count + edge_count, &comm->topology));
    struct topology *topology = comm->topology;
    topology->graph.node_count = node_count;
    topology->graph.edge_count = edge_count;
    topology->graph.index = topology->storage;
    topology->graph.edges = topology->storage + node_count;
    topology->sources = topology->destinations = topology->graph.edges + first_edge(index, rank);
    topology->source_count = topology->destination_count = index[rank] - first_edge(index, rank);
    TRY(ints_give(topology->graph.index, node_count, index, node_count));
    return ints_give(topology->graph.edges, edge_count, edges, edge_count);
}

int graph_create(struct comm *comm, int node_count, const int *index, const int *edges,
                 bool reorder, struct comm **made) {
    TRY(check_graph(comm, node_count, index, edges));
    struct reorder_plan plan = {.index = index, .neighbors = edges};
    TRY(topology_build_comm(comm, node_count, reorder ? &plan : NULL, made));
    if (!*made) return MPI_SUCCESS;
    return comm_give(*made, attach_graph(*made, node_count, index, edges), made);
}

int graph_map(const struct comm *comm, int node_count, const int *index, const int *edges,
              int *rank) {
    TRY(check_graph(comm, node_count, index, edges));
    struct reorder_plan plan = {.index = index, .neighbors = edges};
    return topology_map(comm, node_count, &plan, rank);
}

int graph_dimensions(const struct comm *comm, int *node_count, int *edge_count) {
    TRY(topology_require(comm, MPI_GRAPH));
    *node_count = comm->topology->graph.node_count;
    *edge_count = comm->topology->graph.edge_count;
    return MPI_SUCCESS;
}

int graph_get(const struct comm *comm, int index_capacity, int edge_capacity, int *index,
              int *edges) {
    TRY(topology_require(comm, MPI_GRAPH));
    const struct topology *topology = comm->topology;
    TRY(ints_give(index, index_capacity, topology->graph.index, topology->graph.node_count));
    return ints_give(edges, edge_capacity, topology->graph.edges, topology->graph.edge_count);
}

int graph_neighbor_count(const struct comm *comm, int rank, int *count) {
    TRY(topology_require(comm, MPI_GRAPH));
    const struct topology *topology = comm->topology;
    if (rank < 0 || rank >= topology->graph.node_count)
        return error_raise(MPI_ERR_RANK, "rank is %d, but the nodes are 0 to %d", rank,
                           topology->graph.node_count - 1);
    *count = topology->graph.index[rank] - first_edge(topology->graph.index, rank);
    return MPI_SUCCESS;
}

int graph_neighbors(const struct comm *comm, int rank, int capacity, int *neighbors) {
    int count;
    TRY(graph_neighbor_count(comm, rank, &count));
    const struct topology *topology = comm->topology;
    return ints_give(neighbors, capacity,
                     topology->graph.edges + first_edge(topology->graph.index, rank), count);
}
