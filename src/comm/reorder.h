/* Choosing which process is which node of a topology, so that few edges cross between hosts. */
#pragma once

#include "object/group.h"

/* One process holds all edges while it chooses, at 28 bytes each. */
enum { REORDER_EDGE_LIMIT = 1 << 24 };

/* An end may be MPI_PROC_NULL. */
struct graph_edge {
    int from, to, weight;
};

/* A topology, in the first of these three forms that it has. */
struct reorder_plan {
    int dimensions; /* as MPI_Cart_create takes it */
    const int *extents, *periodic;
    const int *index, *neighbors; /* as MPI_Graph_create takes it */
    const struct graph_edge *edges;
    int64_t edge_count;
};

/* False if the first `size` members of the group are to keep their ranks whatever the topology is.
 * All members get the same answer. */
bool reorder_may_help(const struct group *group, int size);
/* For each node, the rank of the member that is to be it. Rank 0 is node 0, and the ranks stay as
 * they are unless that makes less weight cross between hosts. */
int reorder_find(const struct group *group, int size, const struct reorder_plan *plan,
                 struct series *order);
