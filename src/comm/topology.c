/* What the three kinds of topology share. */
#include "comm/topology.h"

#include "comm/build.h"
#include "comm/byte_string.h"

#include <stdlib.h>
#include <string.h>

int topology_allocate(int kind, int source_count, int destination_count, int64_t ints,
                      struct topology **made) {
    int64_t total = ints + source_count + destination_count;
    struct topology *topology = calloc(1, sizeof *topology + (size_t)total * sizeof(int));
    if (!topology) return error_no_memory("a topology");
    topology->kind = kind;
    topology->references = 1;
    topology->source_count = source_count;
    topology->destination_count = destination_count;
    topology->sources = topology->storage + ints;
    topology->destinations = topology->sources + source_count;
    *made = topology;
    return MPI_SUCCESS;
}

struct topology *topology_retain(struct topology *topology) {
    if (topology) topology->references++;
    return topology;
}

void topology_release(struct topology *topology) {
    if (topology && --topology->references == 0) free(topology);
}

int topology_require(const struct comm *comm, int kind) {
    if (comm->topology && comm->topology->kind == kind) return MPI_SUCCESS;
    if (kind == MPI_CART)
        return error_raise(MPI_ERR_TOPOLOGY, "the communicator has no Cartesian topology; "
                                             "use one from MPI_Cart_create");
    return error_raise(MPI_ERR_TOPOLOGY,
                       "the communicator has no %sgraph topology; use one from %s",
                       kind == MPI_GRAPH ? "" : "distributed ",
                       kind == MPI_GRAPH ? "MPI_Graph_create" : "MPI_Dist_graph_create");
}

int topology_test(const struct comm *comm, int *kind) {
    *kind = comm->topology ? comm->topology->kind : MPI_UNDEFINED;
    return MPI_SUCCESS;
}

static int share_order(struct comm *comm, int size, const struct reorder_plan *plan,
                       struct series *order) {
    struct team *team = &comm->collectives;
    struct byte_string packed = {0};
    int error = team->rank == 0 ? reorder_find(team->group, size, plan, order) : MPI_SUCCESS;
    if (!error && team->rank == 0) error = byte_string_put_series(&packed, order);
    series_free(order);
    error = team_share_error(team, 0, error);
    if (!error) error = byte_string_share(team, 0, &packed);
    if (!error) error = byte_string_take_series(&packed, &(size_t){0}, order);
    free(packed.bytes);
    return error;
}

int topology_build_selection(struct comm *comm, const struct series *ranks, struct comm **made) {
    struct group *old = comm->messages.group, *group = NULL;
    uint64_t context;
    *made = NULL;
    TRY(comm_agree_on_context(comm, &context));
    bool is_all = ranks->count == old->size && !ranks->words && ranks->stride == 1;
    if (is_all) return comm_build(old, old, context, comm->scope.errhandler, made);
    TRY(comm_select_members(old, ranks, &group));
    int error = group->rank == MPI_UNDEFINED
                    ? MPI_SUCCESS
                    : comm_build(group, group, context, comm->scope.errhandler, made);
    group_release(group);
    return error;
}

int topology_build_comm(struct comm *comm, int size, const struct reorder_plan *plan,
                        struct comm **made) {
    struct series order = series_range(0, 1, size);
    bool is_reordered = plan && reorder_may_help(comm->messages.group, size);
    int error = is_reordered ? share_order(comm, size, plan, &order) : MPI_SUCCESS;
    if (!error) error = topology_build_selection(comm, &order, made);
    series_free(&order);
    return error;
}

int topology_map(const struct comm *comm, int size, const struct reorder_plan *plan, int *rank) {
    struct series order = series_range(0, 1, size);
    if (reorder_may_help(comm->messages.group, size))
        TRY(reorder_find(comm->messages.group, size, plan, &order));
    *rank = series_scan(&order, comm->messages.rank);
    if (*rank < 0) *rank = MPI_UNDEFINED;
    series_free(&order);
    return MPI_SUCCESS;
}

int ints_give(int *to, int capacity, const int *from, int count) {
    if (capacity < 0) return error_raise(MPI_ERR_ARG, "an array's length is given as %d", capacity);
    if (count > capacity) count = capacity;
    if (count == 0) return MPI_SUCCESS;
    if (!to) return error_raise(MPI_ERR_ARG, "an array for the result is NULL");
    memcpy(to, from, (size_t)count * sizeof *to);
    return MPI_SUCCESS;
}
