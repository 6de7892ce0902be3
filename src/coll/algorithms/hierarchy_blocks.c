/* Gather, scatter, allgather and all-to-all in two levels. The blocks of a host travel together, so
 * they are *staged*: packed in the order of the host map's positions. */
#include "coll/algorithms/hierarchy.h"
#include "coll/algorithms/shares.h"

/* Up to this many bytes for a host, one leader carries an all-to-all of tiny blocks. */
enum { LARGEST_LED_ALLTOALL = 65536 };
/* From this many bytes for a host, a turn of a ring is worth its latency, however small the blocks.
 */
enum { LARGE_TURN = 262144 };

static int rank_at(const struct hierarchy *hierarchy, int position) {
    return series_at(&hierarchy->map->ranks, position);
}

/* Where each position's block lies in the staging, which has no memory yet. */
static struct pieces staging_layout(const struct hierarchy *hierarchy, const struct blocks *sizes) {
    int size = hierarchy->all.size;
    if (!sizes->varied) return pieces_like(buffer_of_bytes(NULL, block_size(sizes, 0)), size);
    int64_t *starts =
        schedule_allocate(hierarchy->all.schedule, (size + 1L) * (int64_t)sizeof *starts);
    if (!starts) return pieces_even(buffer_of_bytes(NULL, 0), size);
    starts[0] = 0;
    for (int i = 0; i < size; i++)
        starts[i + 1] = starts[i] + block_size(sizes, rank_at(hierarchy, i));
    return (struct pieces){buffer_of_bytes(NULL, starts[size]), size, starts};
}

static int64_t host_start(const struct hierarchy *hierarchy, const struct pieces *staging,
                          int host) {
    return piece_start(staging, host_map_start(hierarchy->map, host));
}

/* Bytes `first` to `end - 1` of the staging, divided by host. */
static struct pieces pieces_by_host(const struct hierarchy *hierarchy, const struct pieces *staging,
                                    int64_t first, int64_t end) {
    int count = hierarchy->map->host_count;
    int64_t *starts =
        schedule_allocate(hierarchy->all.schedule, (count + 1L) * (int64_t)sizeof *starts);
    for (int host = 0; starts && host <= count; host++)
        starts[host] = min64(max64(host_start(hierarchy, staging, host), first), end) - first;
    return (struct pieces){buffer_slice(staging->whole, first, end - first), count, starts};
}

/* Whether the blocks, taken as one buffer, have the staging's order and size. They then are `*run`.
 */
static bool form_one_run(const struct hierarchy *hierarchy, const struct pieces *staging,
                         const struct blocks *blocks, struct buffer *run) {
    int size = hierarchy->all.size;
    if (!hierarchy->map->in_rank_order || !blocks_follow_each_other(blocks, size)) return false;
    *run = block_at(blocks, 0);
    if (!blocks->varied) run->count *= size;
    for (int rank = 1; blocks->varied && rank < size; rank++) run->count += blocks->counts[rank];
    return buffer_size(run) == staging->whole.count;
}

/* Gives the staging its memory, and says whether that is the blocks' own. */
static bool place_staging(const struct hierarchy *hierarchy, struct pieces *staging,
                          const struct blocks *blocks) {
    struct buffer run, bytes;
    bool is_shared =
        form_one_run(hierarchy, staging, blocks, &run) && buffer_as_bytes(&run, &bytes);
    staging->whole = is_shared ? bytes : scratch_bytes(&hierarchy->all, staging->whole.count);
    return is_shared;
}

static void fill_staging(const struct hierarchy *hierarchy, const struct pieces *staging,
                         const struct blocks *in) {
    struct buffer run;
    if (form_one_run(hierarchy, staging, in, &run)) {
        schedule_copy(hierarchy->all.schedule, staging->whole, run);
        return;
    }
    for (int i = 0; i < staging->count; i++)
        schedule_copy(hierarchy->all.schedule, piece_at(staging, i),
                      block_at(in, rank_at(hierarchy, i)));
}

static void empty_staging(const struct hierarchy *hierarchy, const struct pieces *staging,
                          const struct blocks *out) {
    struct buffer run;
    if (form_one_run(hierarchy, staging, out, &run)) {
        schedule_copy(hierarchy->all.schedule, run, staging->whole);
        return;
    }
    for (int i = 0; i < staging->count; i++)
        schedule_copy(hierarchy->all.schedule, block_at(out, rank_at(hierarchy, i)),
                      piece_at(staging, i));
}

static void on_host(const struct hierarchy *hierarchy, enum collective_kind kind, struct buffer in,
                    struct blocks out) {
    if (hierarchy->all.schedule->broken) return;
    hierarchy->on_host(&hierarchy->host, &(struct collective){kind, .in.each = in, .out = out});
}

/* Allgather. */

/* Blocks for the members of this host, whose counts and displacements are yet to be filled in. */
static int64_t *blocks_for_host(const struct hierarchy *hierarchy, struct buffer base,
                                struct blocks *blocks) {
    int size = hierarchy->host.size;
    int64_t *numbers =
        schedule_allocate(hierarchy->all.schedule, 2L * size * (int64_t)sizeof *numbers);
    if (numbers)
        *blocks = (struct blocks){buffer_slice(base, 0, 0), true, numbers, numbers + size, NULL};
    return numbers;
}

/* An allgather on this host, in place, of its members' pieces, which start at `first`. */
static void share_pieces(const struct hierarchy *hierarchy, const struct pieces *staging,
                         int first) {
    int size = hierarchy->host.size;
    struct blocks blocks = {.each = piece_at(staging, first)};
    int64_t *numbers = staging->starts ? blocks_for_host(hierarchy, staging->whole, &blocks) : NULL;
    for (int member = 0; numbers && member < size; member++) {
        numbers[member] = piece_at(staging, first + member).count;
        numbers[size + member] = piece_start(staging, first + member);
    }
    if (size > 1) on_host(hierarchy, COLL_ALLGATHER, buffer_of_bytes(MPI_IN_PLACE, 0), blocks);
}

/* Each lane gathers its own part of the result, from the hosts whose blocks lie in that part. */
static void allgather_in_rounds(const struct hierarchy *hierarchy, struct pieces staging,
                                struct buffer in, const struct blocks *out) {
    int first_here = host_map_start(hierarchy->map, hierarchy->host_number);
    bool is_shared = place_staging(hierarchy, &staging, out);
    struct buffer own = piece_at(&staging, first_here + hierarchy->host.rank);
    struct buffer own_block = block_at(out, hierarchy->all.rank);
    schedule_copy(hierarchy->all.schedule, is_shared ? own_block : own, in);
    share_pieces(hierarchy, &staging, first_here);
    int64_t total = staging.whole.count;
    struct lanes lanes = hierarchy_lanes_for(hierarchy, total);
    if (lanes.leads) {
        struct pieces part = pieces_by_host(
            hierarchy, &staging, even_piece_start(total, lanes.count, lanes.own.lane),
            even_piece_start(total, lanes.count, lanes.own.lane + 1));
        shares_allgather(&lanes.own, &part);
    }
    hierarchy_spread(hierarchy, lanes.count, staging.whole);
    if (!is_shared) empty_staging(hierarchy, &staging, out);
}

/* Sends or receives this member's share of the blocks of host `owner`. On any host, the block with
 * index i is in the care of member i, counted round the members that the host has. */
static void pass_blocks(const struct hierarchy *hierarchy, enum step_kind kind, int neighbour,
                        int owner, const struct blocks *out) {
    const struct host_map *map = hierarchy->map;
    for (int i = hierarchy->host.rank; i < host_map_size(map, owner); i += hierarchy->host.size)
        subgroup_transfer(&hierarchy->all, kind,
                          host_map_rank(map, neighbour, i % host_map_size(map, neighbour)),
                          block_at(out, host_map_rank(map, owner, i)));
}

/* Gives all members of this host the blocks of host `owner`. */
static void share_blocks(const struct hierarchy *hierarchy, int owner, const struct blocks *out) {
    int size = hierarchy->host.size, count = host_map_size(hierarchy->map, owner);
    for (int first = 0; first < count && size > 1; first += size) {
        struct blocks blocks;
        int64_t *numbers = blocks_for_host(hierarchy, out->each, &blocks);
        if (!numbers) return;
        for (int member = 0; member < size; member++) {
            int rank = host_map_rank(hierarchy->map, owner, (int)min64(first + member, count - 1));
            numbers[member] = first + member < count ? block_at(out, rank).count : 0;
            numbers[size + member] =
                out->varied ? out->displacements[rank] : rank * out->each.count;
        }
        on_host(hierarchy, COLL_ALLGATHER, buffer_of_bytes(MPI_IN_PLACE, 0), blocks);
    }
}

/* The hosts form a ring, on which every member carries blocks. While one host's blocks are on their
 * way, the members share those that came before. Nothing is staged. */
static void allgather_by_ring(const struct hierarchy *hierarchy, struct buffer in,
                              const struct blocks *out) {
    struct schedule *schedule = hierarchy->all.schedule;
    struct subgroup ring = hierarchy_lanes(hierarchy, 1).own;
    schedule_copy(schedule, block_at(out, hierarchy->all.rank), in);
    for (int turn = 0; turn < ring.size; turn++) {
        int64_t mark = schedule->leases;
        int owner = subgroup_shift(&ring, -turn);
        if (turn + 1 < ring.size) {
            pass_blocks(hierarchy, STEP_RECEIVE, subgroup_shift(&ring, -1),
                        subgroup_shift(&ring, -turn - 1), out);
            pass_blocks(hierarchy, STEP_SEND, subgroup_shift(&ring, 1), owner, out);
        }
        share_blocks(hierarchy, owner, out);
        schedule_wait(schedule);
        schedule_reclaim(schedule, mark);
    }
}

/* Among few hosts, the rounds would send a host's blocks through only some of its cards. Among
 * many, a ring takes too many turns, unless it spares a large staging. Every turn lasts as long as
 * the host with the most data takes. */
static bool suits_ring(const struct hierarchy *hierarchy, const struct pieces *staging) {
    int count = hierarchy->map->host_count;
    int64_t total = staging->whole.count, largest = 0;
    if (count > PEERS_AT_ONCE && hierarchy->map->in_rank_order) return false;
    if (total / hierarchy->all.size < LARGE_PIECE && total / count < LARGE_TURN) return false;
    for (int host = 0; host < count; host++)
        largest = max64(largest, host_start(hierarchy, staging, host + 1) -
                                     host_start(hierarchy, staging, host));
    return largest / 2 <= total / count;
}

static void allgather(const struct hierarchy *hierarchy, struct buffer in,
                      const struct blocks *out) {
    struct pieces staging = staging_layout(hierarchy, out);
    if (is_chosen(parameters.coll_allgather_algorithm, "ring", suits_ring(hierarchy, &staging))) {
        allgather_by_ring(hierarchy, in, out);
    } else {
        hierarchy->all.schedule->exact = true;
        allgather_in_rounds(hierarchy, staging, in, out);
    }
}

/* Gather and scatter. Small blocks of one size go through the tree of the hosts' first members. */

struct rooted {
    struct pieces staging; /* has memory at the root, and at the leader of its host */
    struct lanes lanes;
    int host, leader;   /* the root's */
    struct buffer here; /* at a leader, room for the blocks of its host */
    struct pieces hosts;
};

static bool plan_rooted(const struct hierarchy *hierarchy, struct buffer own,
                        const struct blocks *roots, int root, struct rooted *plan) {
    const struct subgroup *all = &hierarchy->all;
    if (roots->varied) return false;
    struct blocks sizes = {.each = all->rank == root ? roots->each : own};
    if (!is_chosen(parameters.coll_gather_algorithm, "tree", block_size(&sizes, 0) <= SMALL_BLOCK))
        return false;
    all->schedule->exact = true;
    plan->staging = staging_layout(hierarchy, &sizes);
    plan->lanes = hierarchy_lanes(hierarchy, 1);
    plan->host = host_map_place(hierarchy->map, root).host;
    plan->leader = host_map_rank(hierarchy->map, plan->host, 0);
    if (all->rank == root || all->rank == plan->leader)
        plan->staging.whole = scratch_like(all, plan->staging.whole);
    plan->here = piece_at(&plan->staging, 0);
    if (!plan->lanes.leads) return true;
    plan->hosts = pieces_by_host(hierarchy, &plan->staging, 0, plan->staging.whole.count);
    plan->here = piece_at(&plan->hosts, hierarchy->host_number);
    if (all->rank != plan->leader) plan->here = scratch_like(all, plan->here);
    return true;
}

static struct buffer first_block(const struct rooted *plan) {
    return buffer_like(plan->here, piece_at(&plan->staging, 0));
}

static bool gather(const struct hierarchy *hierarchy, struct buffer in, const struct blocks *out,
                   int root) {
    struct rooted plan;
    if (!plan_rooted(hierarchy, in, out, root, &plan)) return false;
    on_host(hierarchy, COLL_GATHER, in, (struct blocks){.each = first_block(&plan)});
    if (plan.lanes.leads) subgroup_gather_pieces(&plan.lanes.own, plan.here, plan.hosts, plan.host);
    hierarchy_hand_over(hierarchy, plan.staging.whole, plan.leader, root);
    if (hierarchy->all.rank == root) empty_staging(hierarchy, &plan.staging, out);
    return true;
}

static bool scatter(const struct hierarchy *hierarchy, const struct blocks *in, struct buffer out,
                    int root) {
    struct rooted plan;
    if (!plan_rooted(hierarchy, out, in, root, &plan)) return false;
    if (hierarchy->all.rank == root) fill_staging(hierarchy, &plan.staging, in);
    hierarchy_hand_over(hierarchy, plan.staging.whole, root, plan.leader);
    if (plan.lanes.leads)
        subgroup_scatter_pieces(&plan.lanes.own, plan.hosts, plan.here, plan.host);
    on_host(hierarchy, COLL_SCATTER, first_block(&plan), (struct blocks){.each = out});
    return true;
}

/* All-to-all. */

/* The leaders' step. `rows` has the staged blocks of each member on this host. `columns` gets, for
 * each position, that member's blocks for this host. */
static void swap_host_blocks(const struct hierarchy *hierarchy, const struct subgroup *leaders,
                             const struct pieces *staging, const struct pieces *rows,
                             struct buffer columns) {
    int here = hierarchy->host.size;
    struct buffer leaving = scratch_like(leaders, columns);
    for (int turn = 0; turn < leaders->size; turn++) {
        int host = subgroup_shift(leaders, turn);
        int64_t start = host_start(hierarchy, staging, host);
        int64_t size = host_start(hierarchy, staging, host + 1) - start;
        struct buffer arriving = buffer_slice(columns, start * here, size * here);
        struct buffer message = turn ? buffer_slice(leaving, start * here, size * here) : arriving;
        for (int member = 0; member < here; member++)
            schedule_copy(leaders->schedule, buffer_slice(message, member * size, size),
                          buffer_slice(piece_at(rows, member), start, size));
        if (turn) subgroup_receive(leaders, host, arriving);
        if (turn) subgroup_send(leaders, host, message);
    }
    schedule_wait(leaders->schedule);
}

/* One message between each pair of hosts. */
static void alltoall_by_leaders(const struct hierarchy *hierarchy, const struct pieces *staging,
                                const struct blocks *out) {
    const struct subgroup *all = &hierarchy->all, *host = &hierarchy->host;
    struct lanes lanes = hierarchy_lanes(hierarchy, 1);
    int64_t row = staging->whole.count, block = row / all->size;
    struct buffer columns = scratch_bytes(all, row * host->size);
    struct pieces rows =
        pieces_even(lanes.leads ? scratch_like(all, columns) : columns, host->size);
    on_host(hierarchy, COLL_GATHER, staging->whole, (struct blocks){.each = piece_at(&rows, 0)});
    if (lanes.leads) swap_host_blocks(hierarchy, &lanes.own, staging, &rows, columns);
    if (all->schedule->broken) return;
    hierarchy_spread(hierarchy, 1, columns);
    for (int64_t i = 0; i < all->size; i++)
        schedule_copy(all->schedule, block_at(out, rank_at(hierarchy, (int)i)),
                      buffer_slice(columns, (i * host->size + host->rank) * block, block));
}

static void transpose_array(const struct step *step) {
    int64_t block = step->callback.stride, rows = step->callback.rows;
    int64_t columns = step->callback.size / block / rows;
    const char *from = step->callback.array;
    for (int64_t row = 0; row < rows; row++)
        for (int64_t column = 0; column < columns; column++, from += block)
            buffer_unpack(&step->data, (column * rows + row) * block, from, block);
}

/* Both buffers are a schedule's own bytes, and hold a matrix of blocks. */
static void transpose(const struct hierarchy *hierarchy, struct buffer to, struct buffer from,
                      int rows) {
    char *bytes;
    buffer_cpu_address(&from, 0, &bytes);
    int64_t block = from.count / hierarchy->all.size;
    schedule_add(hierarchy->all.schedule,
                 &(struct step){STEP_CALLBACK, to,
                                .callback = {transpose_array, bytes, from.count, block, rows}});
}

/* On hosts of one size, every member leads a lane. It sends each host one message, with its blocks
 * for all the members there, who then swap what they got. */
static void alltoall_in_lanes(const struct hierarchy *hierarchy, struct pieces staging,
                              const struct blocks *out) {
    int hosts = hierarchy->map->host_count, here = hierarchy->host.size;
    struct lanes lanes = hierarchy_lanes(hierarchy, here);
    int64_t total = staging.whole.count;
    struct buffer first = staging.whole, second = scratch_like(&hierarchy->all, first);
    subgroup_alltoall(&lanes.own, &(struct blocks){.each = buffer_slice(first, 0, total / hosts)},
                      &(struct blocks){.each = buffer_slice(second, 0, total / hosts)});
    transpose(hierarchy, first, second, hosts);
    on_host(hierarchy, COLL_ALLTOALL, buffer_slice(first, 0, total / here),
            (struct blocks){.each = buffer_slice(second, 0, total / here)});
    transpose(hierarchy, first, second, here);
    empty_staging(hierarchy, &staging, out);
}

static bool alltoall(const struct hierarchy *hierarchy, const struct blocks *in,
                     const struct blocks *out) {
    const struct host_map *map = hierarchy->map;
    if (in->varied || block_size(in, 0) == 0) return false;
    int64_t block = block_size(in, 0), row = block * hierarchy->all.size;
    bool by_leaders = block <= TINY_BLOCK && map->host_count <= PEERS_AT_ONCE &&
                      row * map->most_per_host <= LARGEST_LED_ALLTOALL;
    bool in_lanes =
        map->least_per_host == map->most_per_host &&
        is_chosen(parameters.coll_hierarchy, "on",
                  block <= (hierarchy->all.size > PEERS_AT_ONCE ? SMALL_BLOCK : TINY_BLOCK));
    if (!by_leaders && !in_lanes) return false;
    hierarchy->all.schedule->exact = true;
    struct pieces staging = pieces_even(scratch_bytes(&hierarchy->all, row), hierarchy->all.size);
    fill_staging(hierarchy, &staging, in);
    if (by_leaders)
        alltoall_by_leaders(hierarchy, &staging, out);
    else
        alltoall_in_lanes(hierarchy, staging, out);
    return true;
}

bool hierarchy_move_blocks(const struct hierarchy *hierarchy, const struct collective *call) {
    const struct blocks *in = &call->in, *out = &call->out;
    int rank = hierarchy->all.rank;
    if (call->kind == COLL_ALLGATHER) {
        allgather(hierarchy, own_block(in, out, rank), out);
        return true;
    }
    if (hierarchy->map->most_per_host == 1) return false;
    if (call->kind == COLL_GATHER)
        return gather(hierarchy, own_block(in, out, rank), out, call->root);
    if (call->kind == COLL_SCATTER)
        return scatter(hierarchy, in, own_block(out, in, rank), call->root);
    return call->kind == COLL_ALLTOALL && alltoall(hierarchy, collective_source(call), out);
}
