/* Virtual topologies. A topology never changes once its communicator is
 * made, so a query about it needs no lock; its count of references needs the whole process. */
#pragma once

#include "comm/comm.h"
#include "comm/reorder.h"
#include "object/topology.h"

/* A topology with room for its lists of neighbours, and for `ints` more numbers in its `storage`.
 */
int topology_allocate(int kind, int source_count, int destination_count, int64_t ints,
                      struct topology **made);
/* Both take NULL too. */
struct topology *topology_retain(struct topology *topology);
void topology_release(struct topology *topology);
/* MPI_ERR_TOPOLOGY unless the communicator has a topology of that kind. */
int topology_require(const struct comm *comm, int kind);
/* Collective. A communicator of the members with these ranks, or NULL if this is none of them.
 * Members may give different lists, if those have no rank in common. */
int topology_build_selection(struct comm *comm, const struct series *ranks, struct comm **made);
/* Collective. A communicator of the first `size` members, or NULL on the others. With `plan` they
 * are renumbered as reorder_find() says; only rank 0 reads what it points to. */
int topology_build_comm(struct comm *comm, int size, const struct reorder_plan *plan,
                        struct comm **made);
/* Local. The rank that this member would have in that communicator, or MPI_UNDEFINED. */
int topology_map(const struct comm *comm, int size, const struct reorder_plan *plan, int *rank);
/* Copies `count` ints, or as many as the program has room for. */
int ints_give(int *to, int capacity, const int *from, int count);

/* The MPI calls. Periods and remain_dims are true where they are not 0. */
int topology_test(const struct comm *comm, int *kind);
int dims_create(int nodes, int dimensions, int *extents);

int cart_create(struct comm *comm, int dimensions, const int *extents, const int *periodic,
                bool reorder, struct comm **made);
int cart_map(const struct comm *comm, int dimensions, const int *extents, const int *periodic,
             int *rank);
int cart_sub(struct comm *comm, const int *remain, struct comm **made);
int cart_dimensions(const struct comm *comm, int *dimensions);
int cart_get(const struct comm *comm, int capacity, int *extents, int *periodic, int *coordinates);
int cart_rank(const struct comm *comm, const int *coordinates, int *rank);
int cart_coordinates(const struct comm *comm, int rank, int capacity, int *coordinates);
int cart_shift(const struct comm *comm, int direction, int distance, int *source, int *destination);

int graph_create(struct comm *comm, int node_count, const int *index, const int *edges,
                 bool reorder, struct comm **made);
int graph_map(const struct comm *comm, int node_count, const int *index, const int *edges,
              int *rank);
int graph_dimensions(const struct comm *comm, int *node_count, int *edge_count);
int graph_get(const struct comm *comm, int index_capacity, int edge_capacity, int *index,
              int *edges);
int graph_neighbor_count(const struct comm *comm, int rank, int *count);
int graph_neighbors(const struct comm *comm, int rank, int capacity, int *neighbors);

int dist_graph_create(struct comm *comm, int count, const int *sources, const int *degrees,
                      const int *destinations, const int *weights, const struct info *info,
                      bool reorder, struct comm **made);
int dist_graph_create_adjacent(struct comm *comm, int source_count, const int *sources,
                               const int *source_weights, int destination_count,
                               const int *destinations, const int *destination_weights,
                               const struct info *info, bool reorder, struct comm **made);
int dist_graph_neighbor_count(const struct comm *comm, int *source_count, int *destination_count,
                              bool *weighted);
int dist_graph_neighbors(const struct comm *comm, int source_capacity, int *sources,
                         int *source_weights, int destination_capacity, int *destinations,
                         int *destination_weights);
