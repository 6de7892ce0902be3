/* The lanes, and the collectives that work on one vector: barrier, broadcast and reductions. */
#include "coll/algorithms/hierarchy.h"

/* Bytes above which a vector takes four lanes, among few hosts and among many, and how many times
 * larger it must be to take all. */
enum { LANES_FROM = 65536, LANES_AMONG_MANY_FROM = 4096, ALL_LANES_FACTOR = 4, MOST_LANES = 16 };

struct hierarchy hierarchy_of(const struct subgroup *all, const struct host_map *map,
                              host_emitter *on_host) {
    struct host_place place = host_map_place(map, all->rank);
    struct hierarchy hierarchy = {*all, *all, map, place.host, on_host};
    hierarchy.all.map = map;
    hierarchy.host.rank = place.index;
    hierarchy.host.size = host_map_size(map, place.host);
    hierarchy.host.ranks = map->ranks_here;
    return hierarchy;
}

struct lanes hierarchy_lanes(const struct hierarchy *hierarchy, int count) {
    const struct subgroup *host = &hierarchy->host;
    struct lanes lanes = {count, .own = hierarchy->all};
    lanes.own.rank = hierarchy->host_number;
    lanes.own.size = hierarchy->map->host_count;
    lanes.own.lanes = count;
    /* The lane in whose stretch of the host's members this one lies. */
    lanes.own.lane = (int)(((host->rank + 1L) * count - 1) / host->size);
    lanes.leads = lane_leader(host->size, lanes.own.lane, count) == host->rank;
    return lanes;
}

struct lanes hierarchy_lanes_for(const struct hierarchy *hierarchy, int64_t size) {
    int64_t from = spans_many_hosts(&hierarchy->all) ? LANES_AMONG_MANY_FROM : LANES_FROM;
    int64_t count = size <= from ? 1 : size < from * ALL_LANES_FACTOR ? 4 : MOST_LANES;
    if (parameters.coll_leaders) count = parameters.coll_leaders;
    return hierarchy_lanes(hierarchy, (int)min64(count, hierarchy->map->least_per_host));
}

static struct buffer part_of_lane(struct buffer vector, int lane, int lanes) {
    struct pieces parts = pieces_even(vector, lanes);
    return piece_at(&parts, lane);
}

static struct buffer own_part(const struct lanes *lanes, struct buffer vector) {
    if (!lanes->leads) return buffer_slice(vector, 0, 0);
    return part_of_lane(vector, lanes->own.lane, lanes->count);
}

/* A block of `vector` for each member of this host, which is empty unless that member leads. */
static struct blocks leaders_blocks(const struct hierarchy *hierarchy, int lanes,
                                    struct buffer vector) {
    int size = hierarchy->host.size;
    int64_t *counts =
        schedule_allocate(hierarchy->all.schedule, 2L * size * (int64_t)sizeof *counts);
    if (!counts) return (struct blocks){0};
    int64_t *starts = counts + size;
    for (int member = 0, lane = 0; member < size; member++) {
        starts[member] = even_piece_start(vector.count, lanes, lane);
        if (lane < lanes && member == lane_leader(size, lane, lanes)) lane++;
        counts[member] = even_piece_start(vector.count, lanes, lane) - starts[member];
    }
    return (struct blocks){buffer_slice(vector, 0, 0), true, counts, starts, NULL};
}

static void bcast_on_host(const struct hierarchy *hierarchy, struct buffer data, int root) {
    if (hierarchy->host.size == 1) return;
    hierarchy->on_host(&hierarchy->host,
                       &(struct collective){COLL_BCAST, .out.each = data, .root = root});
}

void hierarchy_spread(const struct hierarchy *hierarchy, int lanes, struct buffer vector) {
    if (lanes == 1) {
        bcast_on_host(hierarchy, vector, 0);
        return;
    }
    struct collective call = {COLL_ALLGATHER, .in.each = buffer_of_bytes(MPI_IN_PLACE, 0),
                              .out = leaders_blocks(hierarchy, lanes, vector)};
    if (!hierarchy->all.schedule->broken) hierarchy->on_host(&hierarchy->host, &call);
}

/* Reduces the host's operands, so that each leader has its lane's part, and returns where that is.
 * It is in `part` unless this member is alone on its host. */
static struct buffer reduce_on_host(const struct hierarchy *hierarchy, int lanes, struct buffer in,
                                    struct buffer part) {
    if (hierarchy->host.size == 1) return in;
    struct collective call = {COLL_REDUCE, .in.each = in, .out.each = buffer_like(part, in),
                              .op = hierarchy->all.schedule->op};
    if (lanes > 1) {
        call.kind = COLL_REDUCE_SCATTER;
        call.in.each.count = 0;
        call.out = leaders_blocks(hierarchy, lanes, in);
        call.out.each = buffer_slice(part, 0, 0);
    }
    if (!hierarchy->all.schedule->broken) hierarchy->on_host(&hierarchy->host, &call);
    return part;
}

void hierarchy_hand_over(const struct hierarchy *hierarchy, struct buffer data, int from, int to) {
    const struct subgroup *all = &hierarchy->all;
    if (from == to) return;
    if (all->rank == from) subgroup_send(all, to, data);
    if (all->rank == to) subgroup_receive(all, from, data);
    schedule_wait(all->schedule);
}

/* On a root's host, passes each lane's part between its leader, which has it in `own`, and the
 * root's `vector`. `at_root` is what the root does. */
static void pass_parts(const struct hierarchy *hierarchy, const struct lanes *lanes,
                       enum step_kind at_root, int root, struct buffer vector, struct buffer own) {
    const struct subgroup *host = &hierarchy->host;
    for (int lane = 0; lane < lanes->count && host->rank == root; lane++) {
        int leader = lane_leader(host->size, lane, lanes->count);
        if (leader != root)
            subgroup_transfer(host, at_root, leader, part_of_lane(vector, lane, lanes->count));
    }
    if (lanes->leads && host->rank != root)
        subgroup_transfer(host, at_root == STEP_SEND ? STEP_RECEIVE : STEP_SEND, root, own);
    schedule_wait(host->schedule);
}

static void barrier(const struct hierarchy *hierarchy) {
    struct lanes lanes = hierarchy_lanes(hierarchy, 1);
    struct buffer nothing = buffer_of_bytes(NULL, 0);
    if (hierarchy->host.size > 1)
        hierarchy->on_host(&hierarchy->host, &(struct collective){COLL_REDUCE, .in.each = nothing,
                                                                  .out.each = nothing});
    if (lanes.leads) subgroup_barrier(&lanes.own);
    bcast_on_host(hierarchy, nothing, 0);
}

/* The root's own host comes last, since the others have their own copying still to do. */
static void bcast_in_lanes(const struct hierarchy *hierarchy, const struct lanes *lanes,
                           struct buffer data, struct host_place root) {
    struct schedule *schedule = hierarchy->all.schedule;
    bool is_here = root.host == hierarchy->host_number;
    bool is_root = is_here && root.index == hierarchy->host.rank;
    schedule->is_broadcast = false; /* A part that is short leaves a hole, so it is an error. */
    struct buffer bytes = bcast_bytes(&hierarchy->all, data, is_root);
    if (schedule->broken) return;
    if (is_here) pass_parts(hierarchy, lanes, STEP_SEND, root.index, bytes, own_part(lanes, bytes));
    if (lanes->leads) subgroup_bcast(&lanes->own, own_part(lanes, bytes), root.host);
    if (is_here)
        bcast_on_host(hierarchy, bytes, root.index);
    else
        hierarchy_spread(hierarchy, lanes->count, bytes);
    bcast_unpack(&hierarchy->all, data, bytes, is_root);
}

static void bcast(const struct hierarchy *hierarchy, struct buffer data, int root_rank) {
    struct host_place root = host_map_place(hierarchy->map, root_rank);
    struct lanes lanes = hierarchy_lanes_for(hierarchy, buffer_size(&data));
    if (lanes.count > 1) {
        bcast_in_lanes(hierarchy, &lanes, data, root);
        return;
    }
    bool host_first = root.host == hierarchy->host_number && root.index != 0;
    if (host_first) bcast_on_host(hierarchy, data, root.index);
    if (lanes.leads) subgroup_bcast(&lanes.own, data, root.host);
    if (!host_first) bcast_on_host(hierarchy, data, 0);
}

static void reduce(const struct hierarchy *hierarchy, struct buffer in, struct buffer out,
                   int root_rank) {
    struct schedule *schedule = hierarchy->all.schedule;
    struct host_place root = host_map_place(hierarchy->map, root_rank);
    /* In one lane, the other members need not wait for the root. */
    int64_t size = buffer_size(&in);
    struct lanes lanes = hierarchy_lanes_for(hierarchy, size > LARGEST_EAGER_REDUCE ? size : 0);
    struct pieces operands = slices_of(in, slice_size(&lanes.own) * lanes.count);
    struct pieces results = pieces_even(buffer_like(out, in), operands.count);
    for (int i = 0; i < operands.count; i++) {
        int64_t mark = schedule->leases;
        struct buffer result = piece_at(&results, i), sum = own_part(&lanes, result);
        if (hierarchy->all.rank != root_rank) sum = scratch_like(&hierarchy->all, sum);
        struct buffer partial = reduce_on_host(hierarchy, lanes.count, piece_at(&operands, i), sum);
        if (lanes.leads) subgroup_reduce(&lanes.own, partial, sum, root.host);
        if (root.host == hierarchy->host_number)
            pass_parts(hierarchy, &lanes, STEP_RECEIVE, root.index, result, sum);
        schedule_reclaim(schedule, mark);
    }
}

static void allreduce(const struct hierarchy *hierarchy, struct buffer in, struct buffer out) {
    /* The leaders have about twice the work of a broadcast. */
    struct lanes lanes = hierarchy_lanes_for(hierarchy, 2 * buffer_size(&in));
    struct buffer part = own_part(&lanes, out);
    struct buffer partial = reduce_on_host(hierarchy, lanes.count, in, part);
    if (lanes.leads) subgroup_allreduce(&lanes.own, partial, part);
    hierarchy_spread(hierarchy, lanes.count, out);
}

static bool reduce_scatter(const struct hierarchy *hierarchy, const struct collective *call) {
    const struct subgroup *all = &hierarchy->all;
    struct pieces pieces = collective_pieces(all->schedule, call, all->size);
    if (!is_chosen(parameters.coll_hierarchy, "on", buffer_size(&pieces.whole) < LARGE_REDUCTION))
        return false;
    struct buffer operands = pieces.whole;
    pieces.whole = scratch_like(all, operands);
    if (all->schedule->broken || !buffer_size(&operands)) return true;
    allreduce(hierarchy, operands, pieces.whole);
    struct buffer own = piece_at(&pieces, all->rank);
    schedule_copy(all->schedule, buffer_like(call->out.each, own), own);
    return true;
}

/* False, with nothing emitted, if the call should run among all members instead. */
static bool emit_in_levels(const struct hierarchy *hierarchy, const struct collective *call) {
    struct buffer in = collective_source(call)->each, out = call->out.each;
    if (call->op && !call->op->commutative && !hierarchy->map->in_rank_order) return false;
    switch (call->kind) {
    case COLL_BARRIER:
        barrier(hierarchy);
        return true;
    case COLL_BCAST:
        bcast(hierarchy, out, call->root);
        return true;
    case COLL_REDUCE:
        reduce(hierarchy, in, out, call->root);
        return true;
    case COLL_ALLREDUCE:
        allreduce(hierarchy, in, out);
        return true;
    case COLL_REDUCE_SCATTER:
        return hierarchy->map->most_per_host > 1 && reduce_scatter(hierarchy, call);
    default:
        return hierarchy_move_blocks(hierarchy, call) || hierarchy_route_blocks(hierarchy, call);
    }
}

void hierarchy_emit(const struct hierarchy *hierarchy, const struct collective *call) {
    if (is_chosen(parameters.coll_hierarchy, "off", false) || !emit_in_levels(hierarchy, call))
        intra_emit(&hierarchy->all, call);
}
