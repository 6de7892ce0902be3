/* Gathers, scatters and all-to-alls whose small blocks are forwarded by relays, so that a member
 * connects to one member of each other host instead of to all of them.
 *
 * Only a block's two ends know its size, so it travels as a record that says whom it is from and
 * for, and how long it is. It takes two hops. Its *hub* is the root, or in an all-to-all the member
 * that it is for. Its relay is the member that has the hub's index on the host of its other end:
 *
 *     gather, all-to-all    source --within a host--> relay --network--> hub
 *     scatter               hub --network--> relay --within a host--> destination
 *
 * In a hop, a member tells each of its targets how many bytes it has for it, and then sends them.
 * So the steps depend on what has arrived, and are emitted in stages (schedule_then()). Large
 * blocks go directly, after the hops. A receiver knows them as those for which no record came. */
#include "coll/algorithms/hierarchy.h"

#include <stdlib.h>

/* Members are named by their positions in the host map. The block's bytes follow. */
struct block_record {
    int from, relay, to;
    int size; /* END_OF_PACKET where a packet has not arrived */
};

enum { END_OF_PACKET = -1, HOPS = 2 };

/* The members that this one sends to or receives from in a hop, in rising order. For each there is
 * a packet of records, and the packets follow each other in `bytes`. */
struct hop_side {
    int count;
    int *positions;
    int64_t *sizes;
    char *bytes;
};

struct routing {
    struct subgroup all;
    enum collective_kind kind;
    int position, root; /* the root as a rank */
    struct blocks in, out;
    bool is_in_place, has_lost;
    int64_t largest;           /* the bytes of a block that is still forwarded */
    int own_peers, most_peers; /* see start_if_dense() */
    int hop;                   /* the one that is under way */
    struct hop_side targets[HOPS], sources[HOPS];
};

static int rank_of(const struct routing *routing, int position) {
    return series_at(&routing->all.map->ranks, position);
}

static int position_of(const struct routing *routing, int rank) {
    return series_at(&routing->all.map->positions, rank);
}

static int relay_on(const struct host_map *map, int host, int hub_index) {
    return host_map_start(map, host) + hub_index % host_map_size(map, host);
}

/* Planning the hops. */

static void side_add(struct hop_side *side, int position) {
    if (side->positions) side->positions[side->count] = position;
    side->count++;
}

/* Lists this member's partners. It is called once to count them, and again to write them down. */
static void list_partners(const struct hierarchy *hierarchy, struct routing *routing) {
    const struct host_map *map = hierarchy->map;
    int here = hierarchy->host_number, index = hierarchy->host.rank, size = hierarchy->host.size;
    bool all_are_hubs = routing->kind == COLL_ALLTOALL, scatters = routing->kind == COLL_SCATTER;
    struct hop_side *own_relays = scatters ? &routing->sources[1] : &routing->targets[0];
    struct hop_side *clients = scatters ? &routing->targets[1] : &routing->sources[0];
    struct hop_side *hubs = scatters ? &routing->sources[0] : &routing->targets[1];
    struct hop_side *relays = scatters ? &routing->targets[0] : &routing->sources[1];
    struct host_place root = host_map_place(map, routing->root);
    bool is_relay = all_are_hubs || root.index % size == index;
    for (int member = 0; member < size; member++) {
        int position = host_map_start(map, here) + member;
        if (all_are_hubs || root.index % size == member) side_add(own_relays, position);
        if (is_relay) side_add(clients, position);
    }
    if (is_relay && !all_are_hubs) side_add(hubs, position_of(routing, routing->root));
    if (!all_are_hubs && routing->all.rank != routing->root) return;
    for (int host = 0; host < map->host_count; host++) {
        side_add(relays, relay_on(map, host, index));
        for (int hub = index; all_are_hubs && hub < host_map_size(map, host); hub += size)
            side_add(hubs, host_map_start(map, host) + hub);
    }
}

static void side_allocate(struct schedule *schedule, struct hop_side *side) {
    side->positions = schedule_allocate(schedule, side->count * (int64_t)sizeof *side->positions);
    side->sizes = schedule_allocate(schedule, side->count * (int64_t)sizeof *side->sizes);
    side->count = 0;
}

/* What this member gives to and gets from each rank. */

static bool gives_to(const struct routing *routing, int rank) {
    if (routing->kind == COLL_ALLTOALL) return true;
    if (rank == routing->all.rank) return false;
    return (routing->kind == COLL_GATHER ? rank : routing->all.rank) == routing->root;
}

static struct buffer given_block(const struct routing *routing, int rank) {
    return routing->kind == COLL_GATHER ? routing->in.each : block_at(&routing->in, rank);
}

static struct buffer wanted_block(const struct routing *routing, int rank) {
    return routing->kind == COLL_SCATTER ? routing->out.each : block_at(&routing->out, rank);
}

/* An all-to-all leaves out empty blocks, as it does when it goes directly. */
static bool is_forwarded(const struct routing *routing, struct buffer block) {
    int64_t size = buffer_size(&block);
    return size <= routing->largest && (size > 0 || routing->kind != COLL_ALLTOALL);
}

/* Records. */

typedef void record_visitor(struct routing *routing, struct block_record record, struct buffer data,
                            void *context);

static void visit_own_block(struct routing *routing, int position, record_visitor *visit,
                            void *context) {
    const struct host_map *map = routing->all.map;
    int rank = rank_of(routing, position);
    if (!gives_to(routing, rank)) return;
    struct buffer block = given_block(routing, rank);
    if (!is_forwarded(routing, block)) return;
    bool scatters = routing->kind == COLL_SCATTER;
    int hub = scatters ? routing->position : position,
        end = scatters ? position : routing->position;
    int relay = relay_on(map, host_map_host_at(map, end),
                         hub - host_map_start(map, host_map_host_at(map, hub)));
    struct block_record record = {routing->position, relay, position, (int)buffer_size(&block)};
    visit(routing, record, block, context);
}

/* Visits the records that this member holds: at first its own, and then those of the last hop. */
static void visit_records(struct routing *routing, record_visitor *visit, void *context) {
    if (routing->hop == 0 && routing->kind == COLL_GATHER) {
        visit_own_block(routing, position_of(routing, routing->root), visit, context);
    } else if (routing->hop == 0 && routing->targets[0].count) {
        for (int position = 0; position < routing->all.size; position++)
            visit_own_block(routing, position, visit, context);
    }
    if (routing->hop == 0) return;
    const struct hop_side *side = &routing->sources[routing->hop - 1];
    const char *packet = side->bytes;
    for (int i = 0; i < side->count; packet += side->sizes[i++]) {
        struct block_record record;
        for (int64_t at = 0; at < side->sizes[i]; at += (int64_t)sizeof record + record.size) {
            memcpy(&record, packet + at, sizeof record);
            if (record.size == END_OF_PACKET) break;
            visit(routing, record, buffer_of_bytes(packet + at + sizeof record, record.size),
                  context);
        }
    }
}

static int compare_positions(const void *left, const void *right) {
    return *(const int *)left - *(const int *)right;
}

static int64_t target_of(const struct routing *routing, struct block_record record) {
    const struct hop_side *targets = &routing->targets[routing->hop];
    const int *found = bsearch(routing->hop ? &record.to : &record.relay, targets->positions,
                               targets->count, sizeof *found, compare_positions);
    return found - targets->positions;
}

static void measure_record(struct routing *routing, struct block_record record, struct buffer data,
                           void *context) {
    int64_t *sizes = context;
    sizes[target_of(routing, record)] += (int64_t)sizeof record + buffer_size(&data);
}

static void pack_record(struct routing *routing, struct block_record record, struct buffer data,
                        void *context) {
    char **end = (char **)context + target_of(routing, record);
    memcpy(*end, &record, sizeof record);
    buffer_pack(&data, 0, *end + sizeof record, record.size);
    *end += sizeof record + record.size;
}

static void deliver_record(struct routing *routing, struct block_record record, struct buffer data,
                           void *context) {
    bool *has_come = context;
    int rank = rank_of(routing, record.from);
    has_come[routing->kind == COLL_SCATTER ? 0 : rank] = true;
    schedule_take(routing->all.schedule,
                  &(struct step){STEP_COPY, wanted_block(routing, rank), .from = data});
}

/* The stages, last first. */

/* Whether to wait for a block that came in no record. If a relay was lost, it may be a small one.
 */
static bool comes_directly(const struct routing *routing, struct buffer block, bool has_come) {
    return !has_come && !(routing->has_lost && buffer_size(&block) <= routing->largest);
}

static void finish_alltoall(struct routing *routing, const bool *has_come) {
    int size = routing->all.size;
    int64_t *counts = schedule_lease(routing->all.schedule, 2L * size * (int64_t)sizeof *counts);
    if (!counts) return;
    struct blocks in = routing->in, out = routing->out;
    for (int rank = 0; rank < size; rank++) {
        counts[rank] = is_forwarded(routing, block_at(&in, rank)) ? 0 : in.counts[rank];
        bool comes = comes_directly(routing, block_at(&out, rank), has_come[rank]);
        counts[size + rank] = comes ? out.counts[rank] : 0;
    }
    in.counts = counts;
    out.counts = counts + size;
    subgroup_alltoall(&routing->all, routing->is_in_place ? &out : &in, &out);
}

/* The root's own block is copied before a gather's receives and after a scatter's sends, because
 * some programs give as the root's own buffer another rank's block. */
static void finish_rooted(struct routing *routing, const bool *has_come) {
    const struct subgroup *all = &routing->all;
    bool is_root = all->rank == routing->root, scatters = routing->kind == COLL_SCATTER;
    for (int turn = 0; turn < (is_root ? all->size : 1); turn++) {
        int rank = is_root ? turn : routing->root;
        if (rank == all->rank) continue;
        if (is_root == scatters) {
            struct buffer block = given_block(routing, rank);
            if (!is_forwarded(routing, block)) subgroup_transfer(all, STEP_SEND, rank, block);
        } else if (comes_directly(routing, wanted_block(routing, rank), has_come[turn])) {
            subgroup_transfer(all, STEP_RECEIVE, rank, wanted_block(routing, rank));
        }
        subgroup_throttle(all, turn);
    }
    schedule_wait(all->schedule);
    if (is_root && scatters)
        schedule_copy(all->schedule, routing->out.each, block_at(&routing->in, all->rank));
}

static void deliver(struct schedule *schedule, struct routing *routing) {
    bool gets_many = routing->kind == COLL_ALLTOALL ||
                     (routing->kind == COLL_GATHER && routing->all.rank == routing->root);
    int count = gets_many ? routing->all.size : 1;
    bool *has_come = schedule_lease(schedule, count);
    if (!has_come) return;
    memset(has_come, 0, count);
    routing->has_lost = schedule->failure.class == MPI_ERR_PROC_ABORTED;
    visit_records(routing, deliver_record, has_come);
    if (routing->kind != COLL_ALLTOALL)
        finish_rooted(routing, has_come);
    else if (routing->out.varied)
        finish_alltoall(routing, has_come);
}

static void announce_packets(struct schedule *schedule, struct routing *routing);

static void end_hop(struct schedule *schedule, void *context) {
    struct routing *routing = context;
    if (++routing->hop < HOPS)
        announce_packets(schedule, routing);
    else
        deliver(schedule, routing);
}

static bool lease_packets(struct schedule *schedule, struct hop_side *side) {
    int64_t total = 0;
    for (int i = 0; i < side->count; i++) total += side->sizes[i];
    side->bytes = schedule_lease(schedule, total);
    return !schedule->broken;
}

static void transfer_packets(const struct routing *routing, enum step_kind kind,
                             const struct hop_side *side) {
    char *packet = side->bytes;
    for (int i = 0; i < side->count; packet += side->sizes[i++]) {
        if (!side->sizes[i]) continue;
        struct block_record end = {.size = END_OF_PACKET};
        if (kind == STEP_RECEIVE) memcpy(packet, &end, sizeof end);
        subgroup_transfer(&routing->all, kind, rank_of(routing, side->positions[i]),
                          buffer_of_bytes(packet, side->sizes[i]));
    }
}

static void swap_packets(struct schedule *schedule, void *context) {
    struct routing *routing = context;
    /* A rank whose count has made it choose another algorithm sends data in place of a size. */
    int64_t most = routing->all.size * (routing->largest + (int64_t)sizeof(struct block_record));
    struct hop_side *sources = &routing->sources[routing->hop];
    for (int i = 0; i < sources->count; i++)
        if (sources->sizes[i] < 0 || sources->sizes[i] > most) sources->sizes[i] = 0;
    if (!lease_packets(schedule, sources)) return;
    transfer_packets(routing, STEP_RECEIVE, sources);
    transfer_packets(routing, STEP_SEND, &routing->targets[routing->hop]);
    schedule_then(schedule, end_hop, routing);
}

static void transfer_sizes(const struct routing *routing, enum step_kind kind,
                           const struct hop_side *side) {
    for (int i = 0; i < side->count; i++)
        subgroup_transfer(&routing->all, kind, rank_of(routing, side->positions[i]),
                          buffer_of_bytes(&side->sizes[i], sizeof *side->sizes));
}

/* Sorts the records into a packet for each target, and tells the targets their sizes. */
static void announce_packets(struct schedule *schedule, struct routing *routing) {
    struct hop_side *targets = &routing->targets[routing->hop];
    struct hop_side *sources = &routing->sources[routing->hop];
    memset(targets->sizes, 0, targets->count * sizeof *targets->sizes);
    memset(sources->sizes, 0, sources->count * sizeof *sources->sizes);
    visit_records(routing, measure_record, targets->sizes);
    char **ends = schedule_lease(schedule, targets->count * (int64_t)sizeof *ends);
    if (!lease_packets(schedule, targets)) return;
    for (int i = 0; i < targets->count; i++)
        ends[i] = i ? ends[i - 1] + targets->sizes[i - 1] : targets->bytes;
    visit_records(routing, pack_record, (void *)ends);
    transfer_sizes(routing, STEP_RECEIVE, sources);
    transfer_sizes(routing, STEP_SEND, targets);
    schedule_then(schedule, swap_packets, routing);
}

/* In many an all-to-all of the v form, each member has data for a few others only. Relays would
 * then add messages, so they are used only if some member has small blocks for many. */
static void start_if_dense(struct schedule *schedule, void *context) {
    struct routing *routing = context;
    routing->all.schedule = schedule;
    routing->hop = 0;
    if (routing->most_peers > PEERS_AT_ONCE)
        announce_packets(schedule, routing);
    else
        subgroup_alltoall(&routing->all, routing->is_in_place ? &routing->out : &routing->in,
                          &routing->out);
}

static void count_peers(const struct hierarchy *hierarchy, struct routing *routing) {
    int first_here = routing->position - hierarchy->host.rank;
    for (int position = 0; position < routing->all.size; position++)
        routing->own_peers +=
            (position < first_here || position >= first_here + hierarchy->host.size) &&
            is_forwarded(routing, given_block(routing, rank_of(routing, position)));
    struct datatype *type = datatype_named(HANDLE_INT);
    struct collective vote = {COLL_ALLREDUCE, .in.each = buffer_of(&routing->own_peers, 1, type),
                              .out.each = buffer_of(&routing->most_peers, 1, type),
                              .op = op_named(HANDLE_MAX)};
    hierarchy->all.schedule->op = vote.op;
    hierarchy_emit(hierarchy, &vote);
}

/* A copy of the blocks that outlives the call. */
static struct blocks keep_blocks(struct schedule *schedule, struct blocks blocks, int count) {
    if (schedule->room) return blocks;
    schedule_keep(schedule, blocks.each.type);
    size_t size = count * sizeof *blocks.counts;
    int64_t *copy = blocks.varied ? schedule_allocate(schedule, 2 * (int64_t)size) : NULL;
    if (!copy) return blocks;
    blocks.counts = memcpy(copy, blocks.counts, size);
    blocks.displacements = memcpy(copy + count, blocks.displacements, size);
    return blocks;
}

static void keep_arguments(struct routing *routing, const struct collective *call) {
    struct schedule *schedule = routing->all.schedule;
    const struct team *team = routing->all.team;
    struct blocks in = *collective_source(call), out = call->out;
    if (call->kind == COLL_GATHER)
        in = (struct blocks){.each = own_block(&call->in, &out, team->rank)};
    if (call->kind == COLL_SCATTER) out = (struct blocks){.each = own_block(&out, &in, team->rank)};
    if (collective_gives(team, call)) routing->in = keep_blocks(schedule, in, team->size);
    if (collective_gets(team, call)) routing->out = keep_blocks(schedule, out, team->size);
}

/* The bytes of the largest block to forward, or -1 if the call should go directly. */
static int64_t largest_forwarded(const struct hierarchy *hierarchy, const struct collective *call) {
    bool is_alltoall = call->kind == COLL_ALLTOALL, scatters = call->kind == COLL_SCATTER;
    if (!is_alltoall && !scatters && call->kind != COLL_GATHER) return -1;
    if (hierarchy->map->most_per_host == 1 || call->out.types) return -1;
    if (!is_chosen(parameters.coll_hierarchy, "on", hierarchy->all.size > PEERS_AT_ONCE)) return -1;
    int64_t largest = is_alltoall ? SMALL_BLOCK : LARGE_PIECE;
    const struct blocks *many = scatters ? &call->in : &call->out;
    if (many->varied) return largest;
    bool has_many = is_alltoall || hierarchy->all.rank == call->root;
    const struct blocks *sample = has_many ? many : scatters ? &call->out : &call->in;
    if (is_alltoall) sample = collective_source(call);
    return block_size(sample, 0) <= largest ? largest : -1;
}

bool hierarchy_route_blocks(const struct hierarchy *hierarchy, const struct collective *call) {
    struct schedule *schedule = hierarchy->all.schedule;
    int64_t largest = largest_forwarded(hierarchy, call);
    if (largest < 0) return false;
    struct routing *routing = schedule_allocate(schedule, sizeof *routing);
    if (!routing) return true;
    *routing = (struct routing){hierarchy->all,     call->kind,
                                .root = call->root, .is_in_place = blocks_in_place(&call->in),
                                .largest = largest, .most_peers = INT32_MAX};
    routing->position = position_of(routing, hierarchy->all.rank);
    keep_arguments(routing, call);
    list_partners(hierarchy, routing);
    for (int hop = 0; hop < HOPS; hop++) {
        side_allocate(schedule, &routing->targets[hop]);
        side_allocate(schedule, &routing->sources[hop]);
    }
    if (schedule->broken) return true;
    list_partners(hierarchy, routing);
    if (call->kind == COLL_GATHER && hierarchy->all.rank == call->root)
        schedule_copy(schedule, block_at(&routing->out, call->root), routing->in.each);
    if (call->kind == COLL_ALLTOALL && call->out.varied &&
        !is_chosen(parameters.coll_hierarchy, "on", false))
        count_peers(hierarchy, routing);
    schedule_then(schedule, start_if_dense, routing);
    return true;
}
