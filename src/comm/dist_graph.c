/* Distributed graph topologies, in which a member knows only its own edges.
 *
 * MPI_Dist_graph_create lets any member name any edge, so that member must tell the ranks at both
 * ends. The news travels in log P steps: in step k a member passes on, to the rank 2^k after it,
 * whatever has that bit in its remaining distance. So nobody needs a table of all ranks.
 *
 * Edges name nodes. After a reordering, node n is the process that has rank n in the new
 * communicator, and it gets the edges that were given for n. */
#include "comm/topology.h"

#include "coll/algorithms/tree.h"
#include "coll/coll.h"
#include "comm/build.h"
#include "comm/byte_string.h"

#include <stdlib.h>

static int check_ranks(const struct comm *comm, int count, const int *ranks, const char *name) {
    for (int i = 0; i < count; i++)
        if (ranks[i] != MPI_PROC_NULL && (ranks[i] < 0 || ranks[i] >= comm->messages.size))
            return error_raise(MPI_ERR_RANK, "%s[%d] is %d, but the ranks are 0 to %d", name, i,
                               ranks[i], comm->messages.size - 1);
    return MPI_SUCCESS;
}

static int check_weights(int count, const int *weights, const char *name) {
    if (weights == MPI_UNWEIGHTED || count == 0) return MPI_SUCCESS;
    if (!weights || weights == MPI_WEIGHTS_EMPTY)
        return error_raise(MPI_ERR_ARG, "%s is empty; give %d weights, or MPI_UNWEIGHTED", name,
                           count);
    for (int i = 0; i < count; i++)
        if (weights[i] < 0)
            return error_raise(MPI_ERR_ARG, "%s[%d] is %d, but must not be negative", name, i,
                               weights[i]);
    return MPI_SUCCESS;
}

static int attach_lists(struct comm *comm, int source_count, int destination_count, bool weighted) {
    TRY(topology_allocate(MPI_DIST_GRAPH, source_count, destination_count,
                          weighted ? (int64_t)source_count + destination_count : 0,
                          &comm->topology));
    if (!weighted) return MPI_SUCCESS;
    comm->topology->distributed.source_weights = comm->topology->storage;
    comm->topology->distributed.destination_weights = comm->topology->storage + source_count;
    return MPI_SUCCESS;
}

static bool is_array(const int *weights) {
    return weights && weights != MPI_UNWEIGHTED && weights != MPI_WEIGHTS_EMPTY;
}

/* Copies a list of neighbours, with its weights if both sides have some. */
static int copy_list(int *ranks, int *weights, int capacity, const int *from_ranks,
                     const int *from_weights, int count) {
    if (is_array(weights) && is_array(from_weights))
        TRY(ints_give(weights, capacity, from_weights, count));
    return ints_give(ranks, capacity, from_ranks, count);
}

/* The edges that one member names. */
struct edge_list {
    int count, total;
    const int *sources, *degrees, *destinations, *weights;
};

static int write_edges(const struct edge_list *list, struct byte_string *string) {
    TRY(byte_string_allocate(string, list->total * sizeof(struct graph_edge)));
    struct graph_edge *edges = (struct graph_edge *)string->bytes;
    for (int i = 0, edge = 0; i < list->count; i++)
        for (int end = edge + list->degrees[i]; edge < end; edge++)
            edges[edge] = (struct graph_edge){list->sources[i], list->destinations[edge],
                                              is_array(list->weights) ? list->weights[edge] : 1};
    return MPI_SUCCESS;
}

/* Rank 0 gets the edges of all members, by way of a tree. */
static int gather_edges(struct team *team, struct byte_string *edges, struct byte_string *more) {
    struct tree_position position;
    tree_find_position(team->size, team->rank, 0, 2, &position);
    for (int i = position.child_count - 1; i >= 0; i--) {
        TRY(byte_string_exchange(team, NULL, MPI_PROC_NULL, more, position.children[i].rank));
        TRY(byte_string_append(edges, more->bytes, more->size));
    }
    if (team->rank == 0) return MPI_SUCCESS;
    return byte_string_exchange(team, edges, position.parent, NULL, MPI_PROC_NULL);
}

static int build_comm(struct comm *comm, const struct edge_list *list, bool reorder,
                      struct comm **made) {
    int size = comm->messages.size;
    if (!reorder || !reorder_may_help(comm->messages.group, size))
        return topology_build_comm(comm, size, NULL, made);
    int64_t own = list->total, total = 0;
    TRY(coll_allreduce(&comm->collectives, &own,
                       buffer_of(&total, 1, object_find(HANDLE_INT64_T, OBJECT_DATATYPE)),
                       op_named(HANDLE_SUM)));
    struct byte_string edges = {0}, more = {0};
    int error = MPI_SUCCESS;
    if (total <= REORDER_EDGE_LIMIT) {
        error = write_edges(list, &edges);
        if (!error) error = gather_edges(&comm->local, &edges, &more);
    }
    struct reorder_plan plan = {.edges = (struct graph_edge *)edges.bytes, .edge_count = total};
    if (!error) error = topology_build_comm(comm, size, &plan, made);
    free(edges.bytes);
    free(more.bytes);
    return error;
}

/* The process that now has this one's old rank gets its lists. */
static int pass_lists_on(const struct comm *old, struct comm *graph, struct byte_string *out,
                         struct byte_string *in) {
    int to = old->messages.rank, rank = graph->messages.rank;
    if (to == rank) return MPI_SUCCESS;
    int from = series_scan(&graph->messages.group->peers, group_peer(old->messages.group, rank));
    const struct topology *own = graph->topology;
    int shape[] = {own->source_count, own->destination_count, !!own->distributed.source_weights};
    size_t offset = 0, size = ((size_t)shape[0] + shape[1]) * (1 + shape[2]) * sizeof(int);
    TRY(byte_string_append(out, shape, sizeof shape));
    TRY(byte_string_append(out, own->storage, size));
    TRY(byte_string_exchange(&graph->local, out, to, in, from));
    TRY(byte_string_take(in, &offset, shape, sizeof shape));
    topology_release(graph->topology);
    graph->topology = NULL;
    TRY(attach_lists(graph, shape[0], shape[1], shape[2]));
    size = ((size_t)shape[0] + shape[1]) * (1 + shape[2]) * sizeof(int);
    return byte_string_take(in, &offset, graph->topology->storage, size);
}

int dist_graph_create_adjacent(struct comm *comm, int source_count, const int *sources,
                               const int *source_weights, int destination_count,
                               const int *destinations, const int *destination_weights,
                               const struct info *info, bool reorder, struct comm **made) {
    TRY(comm_require_intra(comm));
    TRY(check_ranks(comm, source_count, sources, "sources"));
    TRY(check_ranks(comm, destination_count, destinations, "destinations"));
    TRY(check_weights(source_count, source_weights, "sourceweights"));
    TRY(check_weights(destination_count, destination_weights, "destweights"));
    struct comm *graph;
    struct edge_list outgoing = {1,
                                 destination_count,
                                 &comm->messages.rank,
                                 &destination_count,
                                 destinations,
                                 destination_weights};
    TRY(build_comm(comm, &outgoing, reorder, &graph));
    bool weighted = source_weights != MPI_UNWEIGHTED || destination_weights != MPI_UNWEIGHTED;
    int error = attach_lists(graph, source_count, destination_count, weighted);
    if (error) return comm_give(graph, error, made);
    struct topology *lists = graph->topology;
    copy_list(lists->sources, lists->distributed.source_weights, source_count, sources,
              source_weights, source_count);
    copy_list(lists->destinations, lists->distributed.destination_weights, destination_count,
              destinations, destination_weights, destination_count);
    struct byte_string out = {0}, in = {0};
    error = pass_lists_on(comm, graph, &out, &in);
    free(out.bytes);
    free(in.bytes);
    return comm_give(graph, error ? error : comm_set_info(graph, info), made);
}

/* What the rank at one end of an edge is told about it. */
struct edge_end {
    int rank, neighbor, weight;
    int neighbor_is_source;
    int author, number; /* who named the edge, and its place in that member's list */
};

static int write_ends(const struct edge_list *list, int author, struct byte_string *string) {
    TRY(byte_string_allocate(string, 2 * sizeof(struct edge_end) * list->total));
    struct edge_end *first = (struct edge_end *)string->bytes, *next = first;
    for (int i = 0, edge = 0; i < list->count; i++) {
        for (int end = edge + list->degrees[i]; edge < end; edge++) {
            int weight = is_array(list->weights) ? list->weights[edge] : 0;
            int source = list->sources[i], destination = list->destinations[edge];
            if (source != MPI_PROC_NULL)
                *next++ = (struct edge_end){source, destination, weight, false, author, edge};
            if (destination != MPI_PROC_NULL)
                *next++ = (struct edge_end){destination, source, weight, true, author, edge};
        }
    }
    string->size = (size_t)(next - first) * sizeof *next;
    return MPI_SUCCESS;
}

static int route_ends(struct team *team, struct byte_string *held, struct byte_string *in) {
    int64_t size = team->size;
    for (int64_t step = 1; step < size; step *= 2) {
        /* Those that stay come to the front. */
        struct edge_end *ends = (struct edge_end *)held->bytes;
        size_t kept = 0;
        for (size_t i = 0; i < held->size / sizeof *ends; i++) {
            struct edge_end end = ends[i];
            if ((end.rank - team->rank + size) % size & step) continue;
            ends[i] = ends[kept];
            ends[kept++] = end;
        }
        struct byte_string out = {(uint8_t *)(ends + kept), held->size - kept * sizeof *ends};
        TRY(byte_string_exchange(team, &out, (int)((team->rank + step) % size), in,
                                 (int)((team->rank - step + size) % size)));
        held->size -= out.size;
        TRY(byte_string_append(held, in->bytes, in->size));
    }
    return MPI_SUCCESS;
}

/* Both ends of several edges between two ranks must list them in the same order. */
static int compare_ends(const void *left, const void *right) {
    const struct edge_end *a = left, *b = right;
    return a->author != b->author ? a->author - b->author : a->number - b->number;
}

static int read_ends(struct comm *comm, struct byte_string *string, bool weighted) {
    struct edge_end *ends = (struct edge_end *)string->bytes;
    size_t total = string->size / sizeof *ends;
    qsort(ends, total, sizeof *ends, compare_ends);
    int counts[2] = {0};
    for (size_t i = 0; i < total; i++) counts[ends[i].neighbor_is_source != 0]++;
    TRY(attach_lists(comm, counts[true], counts[false], weighted));
    const struct topology *lists = comm->topology;
    int *ranks[2] = {lists->destinations, lists->sources};
    int *weights[2] = {lists->distributed.destination_weights, lists->distributed.source_weights};
    for (const struct edge_end *end = ends; end < ends + total; end++) {
        bool side = end->neighbor_is_source;
        *ranks[side]++ = end->neighbor;
        if (weighted) *weights[side]++ = end->weight;
    }
    return MPI_SUCCESS;
}

static int check_edges(const struct comm *comm, struct edge_list *edges) {
    TRY(comm_require_intra(comm));
    TRY(check_ranks(comm, edges->count, edges->sources, "sources"));
    for (int i = 0; i < edges->count; i++)
        if (__builtin_add_overflow(edges->total, edges->degrees[i], &edges->total))
            return error_raise(MPI_ERR_ARG, "the degrees add up to more than an int can count; "
                                            "have other ranks name some of the edges");
    TRY(check_ranks(comm, edges->total, edges->destinations, "destinations"));
    return check_weights(edges->total, edges->weights, "weights");
}

int dist_graph_create(struct comm *comm, int count, const int *sources, const int *degrees,
                      const int *destinations, const int *weights, const struct info *info,
                      bool reorder, struct comm **made) {
    struct edge_list edges = {count, 0, sources, degrees, destinations, weights};
    TRY(check_edges(comm, &edges));
    struct comm *graph;
    TRY(build_comm(comm, &edges, reorder, &graph));
    struct byte_string held = {0}, in = {0};
    int error = write_ends(&edges, comm->messages.rank, &held);
    if (!error) error = route_ends(&graph->local, &held, &in);
    if (!error) error = read_ends(graph, &held, weights != MPI_UNWEIGHTED);
    free(held.bytes);
    free(in.bytes);
    return comm_give(graph, error ? error : comm_set_info(graph, info), made);
}

int dist_graph_neighbor_count(const struct comm *comm, int *source_count, int *destination_count,
                              bool *weighted) {
    TRY(topology_require(comm, MPI_DIST_GRAPH));
    *source_count = comm->topology->source_count;
    *destination_count = comm->topology->destination_count;
    *weighted = comm->topology->distributed.source_weights != NULL;
    return MPI_SUCCESS;
}

int dist_graph_neighbors(const struct comm *comm, int source_capacity, int *sources,
                         int *source_weights, int destination_capacity, int *destinations,
                         int *destination_weights) {
    TRY(topology_require(comm, MPI_DIST_GRAPH));
    const struct topology *lists = comm->topology;
    TRY(copy_list(sources, source_weights, source_capacity, lists->sources,
                  lists->distributed.source_weights, lists->source_count));
    return copy_list(destinations, destination_weights, destination_capacity, lists->destinations,
                     lists->distributed.destination_weights, lists->destination_count);
}
