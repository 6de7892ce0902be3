/* A layout gives each node a host. Three are compared by the weight of the edges that they cut:
 *
 *   given   Each node is where the member with its number is.
 *   tiles   In a grid on hosts with equally many ranks, each host gets a box of the best shape.
 *   grown   In any graph, each host in turn starts from one node and keeps adding the node that is
 *           tied most strongly to those that it has. */
#include "comm/reorder.h"

#include "base/error.h"
#include "base/map.h"
#include "base/report.h"
#include "boot/peer.h"
#include "config/parameters.h"

#include <stdlib.h>
#include <string.h>

enum { NO_HOST = -1 };

struct graph_arc {
    int to, weight;
};

struct reordering {
    int size, host_count; /* hosts are numbered in the order of their lowest ranks */
    const struct reorder_plan *plan;
    /* Each edge is an arc at both its nodes. Those of node n start at `arcs[starts[n]]`. */
    struct graph_arc *arcs;
    int64_t
        *ties; /* for each node: 1 + its weight to the growing host, or 0 if it has no arc there */
    /* One allocation, with `size` + 2 numbers for each. */
    int *starts, *host_sizes, *given, *best, *trial, *frontier, *reached, *was_reached;
};

bool reorder_may_help(const struct group *group, int size) {
    if (!parameters.topo_reorder) return false;
    for (int rank = 1; rank < size; rank++)
        if (peer_host(group_peer(group, rank)) != peer_host(group_peer(group, 0))) return true;
    return false;
}

static int find_hosts(struct reordering *work, const struct group *group) {
    struct map numbers = {0}; /* by host, its entry in `host_sizes` */
    bool has_room = true;
    for (int rank = 0; rank < work->size && has_room; rank++) {
        uint64_t host = peer_host(group_peer(group, rank));
        int *count = map_get(&numbers, host);
        if (!count)
            has_room = map_put(&numbers, host, count = &work->host_sizes[work->host_count++]);
        ++*count;
        work->given[rank] = (int)(count - work->host_sizes);
    }
    map_clear(&numbers);
    return has_room ? MPI_SUCCESS : error_no_memory("reordering ranks");
}

/* Only counts the arcs while there is no room for them. Then it moves each start to its place. */
static void add_edge(struct reordering *work, struct graph_edge edge) {
    if (edge.from < 0 || edge.to < 0 || edge.from == edge.to) return;
    if (work->arcs) {
        work->arcs[work->starts[edge.from + 1]++] = (struct graph_arc){edge.to, edge.weight};
        work->arcs[work->starts[edge.to + 1]++] = (struct graph_arc){edge.from, edge.weight};
    } else {
        work->starts[edge.from + 2]++;
        work->starts[edge.to + 2]++;
    }
}

static void add_edges(struct reordering *work) {
    const struct reorder_plan *plan = work->plan;
    for (int d = plan->dimensions - 1, stride = 1; d >= 0; stride *= plan->extents[d--]) {
        for (int node = 0, last = plan->extents[d] - 1; node < work->size; node++) {
            if (node / stride % (last + 1) < last)
                add_edge(work, (struct graph_edge){node, node + stride, 1});
            else if (plan->periodic[d])
                add_edge(work, (struct graph_edge){node, node - last * stride, 1});
        }
    }
    for (int node = 0, edge = 0; plan->index && node < work->size; node++)
        for (; edge < plan->index[node]; edge++)
            add_edge(work, (struct graph_edge){node, plan->neighbors[edge], 1});
    for (int64_t edge = 0; edge < plan->edge_count; edge++) add_edge(work, plan->edges[edge]);
}

static int list_arcs(struct reordering *work) {
    add_edges(work);
    for (int node = 0; node < work->size; node++) work->starts[node + 2] += work->starts[node + 1];
    work->arcs = calloc(work->starts[work->size + 1] + 1, sizeof *work->arcs);
    if (!work->arcs) return error_no_memory("reordering ranks");
    add_edges(work);
    return MPI_SUCCESS;
}

static int64_t cut_of(const struct reordering *work, const int *layout) {
    int64_t cut = 0;
    for (int node = 0; node < work->size; node++)
        for (int at = work->starts[node]; at < work->starts[node + 1]; at++)
            if (layout[node] != layout[work->arcs[at].to]) cut += work->arcs[at].weight;
    return cut;
}

static void keep_if_better(struct reordering *work) {
    if (cut_of(work, work->trial) < cut_of(work, work->best))
        memcpy(work->best, work->trial, work->size * sizeof *work->best);
}

/* The fewest edges that tiles of this volume cut in the first `dimensions`, and such a tile's side
 * in the last of those. INT64_MAX if none fits. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as the grid has dimensions
static int64_t fit_tile(const struct reordering *work, int dimensions, int volume, int *best_side) {
    if (dimensions == 0) return volume == 1 ? 0 : INT64_MAX;
    int extent = work->plan->extents[dimensions - 1];
    int64_t least = INT64_MAX;
    for (int side = (int)min64(volume, extent), unused; side > 0; side--) {
        if (volume % side || extent % side) continue;
        int64_t rest = fit_tile(work, dimensions - 1, volume / side, &unused),
                tiles = extent / side;
        int64_t borders = tiles > 1 && work->plan->periodic[dimensions - 1] ? tiles : tiles - 1;
        int64_t cut = borders * (work->size / extent);
        if (rest >= least - cut) continue;
        least = rest + cut;
        *best_side = side;
    }
    return least;
}

/* A host's ranks divide the grid's, so some tile always fits. */
static void try_tiles(struct reordering *work) {
    int volume = work->host_sizes[0], stride = 1, host_stride = 1;
    for (int host = 1; host < work->host_count; host++)
        if (work->host_sizes[host] != volume) return;
    memset(work->trial, 0, work->size * sizeof *work->trial);
    for (int d = work->plan->dimensions - 1; d >= 0; d--) {
        int extent = work->plan->extents[d], side = 1;
        fit_tile(work, d + 1, volume, &side);
        for (int node = 0; node < work->size; node++)
            work->trial[node] += node / stride % extent / side * host_stride;
        volume /= side;
        stride *= extent;
        host_stride *= extent / side;
    }
    keep_if_better(work);
}

/* The nodes that have been next to a placed one are in `reached`, and those next to the growing
 * host in `frontier`, both oldest first. */
struct growth {
    int frontier_size, reached_count;
    int next_reached, next_node; /* all before these are placed */
};

/* Taking the oldest among equals keeps a host's part round. A new part starts beside the oldest
 * ones, so that no small gaps are left between them. */
static int take_next_node(struct reordering *work, struct growth *growth) {
    int *frontier = work->frontier, best = 0;
    if (growth->frontier_size > 0) {
        for (int i = 1; i < growth->frontier_size; i++)
            if (work->ties[frontier[i]] > work->ties[frontier[best]]) best = i;
        int node = frontier[best];
        memmove(frontier + best, frontier + best + 1,
                (--growth->frontier_size - best) * sizeof *frontier);
        return node;
    }
    while (growth->next_reached < growth->reached_count) {
        int node = work->reached[growth->next_reached++];
        if (work->trial[node] == NO_HOST) return node;
    }
    while (work->trial[growth->next_node] != NO_HOST) growth->next_node++;
    return growth->next_node;
}

static void place(struct reordering *work, struct growth *growth, int node, int host) {
    work->trial[node] = host;
    for (int at = work->starts[node]; at < work->starts[node + 1]; at++) {
        struct graph_arc arc = work->arcs[at];
        if (work->trial[arc.to] != NO_HOST) continue;
        if (!work->was_reached[arc.to]++) work->reached[growth->reached_count++] = arc.to;
        if (!work->ties[arc.to]) work->frontier[growth->frontier_size++] = arc.to;
        work->ties[arc.to] = max64(work->ties[arc.to], 1) + arc.weight;
    }
}

static void try_growing(struct reordering *work) {
    struct growth growth = {0};
    for (int node = 0; node < work->size; node++) work->trial[node] = NO_HOST;
    for (int host = 0; host < work->host_count; host++) {
        for (int i = 0; i < work->host_sizes[host]; i++)
            place(work, &growth, take_next_node(work, &growth), host);
        while (growth.frontier_size > 0) work->ties[work->frontier[--growth.frontier_size]] = 0;
    }
    keep_if_better(work);
}

/* A host's nodes and its ranks are paired off in rising order. */
static int write_order(struct reordering *work, struct series *order) {
    int *lowest = work->host_sizes, *next = work->trial; /* a list of ranks for each host */
    for (int rank = work->size - 1; rank >= 0; rank--) {
        next[rank] = lowest[work->given[rank]];
        lowest[work->given[rank]] = rank;
    }
    *order = (struct series){0};
    for (int node = 0; node < work->size; node++) {
        int *rank = &lowest[work->best[node]];
        series_append(order, *rank);
        *rank = next[*rank];
    }
    return series_finish(order) ? MPI_SUCCESS : error_no_memory("reordering ranks");
}

static int compare_layouts(struct reordering *work, const struct group *group,
                           struct series *order) {
    int **arrays[] = {&work->host_sizes, &work->given,   &work->best,       &work->trial,
                      &work->frontier,   &work->reached, &work->was_reached};
    size_t length = (size_t)work->size + 2;
    work->starts = calloc((1 + LENGTH_OF(arrays)) * length, sizeof(int));
    work->ties = calloc(length, sizeof *work->ties);
    if (!work->starts || !work->ties) return error_no_memory("reordering ranks");
    for (size_t i = 0; i < LENGTH_OF(arrays); i++) *arrays[i] = work->starts + (i + 1) * length;
    TRY(find_hosts(work, group));
    TRY(list_arcs(work));
    memcpy(work->best, work->given, work->size * sizeof *work->best);
    if (work->plan->dimensions) try_tiles(work);
    try_growing(work);
    return write_order(work, order);
}

int reorder_find(const struct group *group, int size, const struct reorder_plan *plan,
                 struct series *order) {
    int64_t edge_count =
        plan->index ? plan->index[size - 1] : plan->edge_count + (int64_t)plan->dimensions * size;
    if (edge_count > REORDER_EDGE_LIMIT) {
        report_warning("reorder",
                       "a topology has %lld edges, and Sluice reorders ranks for at most %d; "
                       "they keep their order. Name only the edges that carry much data.",
                       (long long)edge_count, REORDER_EDGE_LIMIT);
        *order = series_range(0, 1, size);
        return MPI_SUCCESS;
    }
    struct reordering work = {.size = size, .plan = plan};
    int error = compare_layouts(&work, group, order);
    free(work.starts);
    free(work.ties);
    free(work.arcs);
    return error;
}
