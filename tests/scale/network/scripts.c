/* Has the library record a rank's schedule for a made-up job, and turns that into a script. The
 * buffers are never touched, so their addresses are made up too. */
#include "network.h"

#include "boot/peer.h"
#include "coll/algorithms/hierarchy.h"
#include "coll/calls.h"
#include "expect.h"

#include <inttypes.h>

static struct group world;
static int ranks_per_host;
static int64_t host_bytes;

void library_open(const struct cluster *cluster) {
    ranks_per_host = cluster->ranks_per_host;
    int size = cluster->hosts * ranks_per_host;
    boot = (struct boot){
        .size = size, .local_size = ranks_per_host, .host_count = cluster->hosts, .segment_fd = -1};
    EXPECT(rank_map_add_block(&boot.map, 0, cluster->hosts, ranks_per_host, size));
    EXPECT(!peers_init() && !datatypes_init() && !ops_init());
    world = (struct group){.size = size, .peers = series_range(0, 1, size)};
}

static void forget_host_map(void) {
    if (world.host_map) world.free_host_map(world.host_map);
    world.host_map = NULL;
}

void library_close(void) {
    forget_host_map();
    peers_finalize();
    rank_map_free(&boot.map);
    datatypes_finalize();
    objects_finalize();
}

static struct collective call_of(enum collective_kind kind, int64_t bytes) {
    bool reduces = kind >= COLL_REDUCE && kind <= COLL_EXSCAN;
    struct datatype *type = reduces ? datatype_named(HANDLE_DOUBLE) : datatype_byte;
    return (struct collective){kind,
                               blocks_of((void *)((uintptr_t)1 << 46), bytes / type->size, type),
                               blocks_of((void *)((uintptr_t)2 << 46), bytes / type->size, type),
                               reduces ? op_named(HANDLE_SUM) : NULL, .root = 0};
}

/* The steps within a host are the cache model's subject. Only their size is noted. */
static void note_host_step(const struct subgroup *host, const struct collective *call) {
    bool has_one_vector = call->kind == COLL_BCAST || call->kind == COLL_REDUCE;
    for (int member = 0; member < (has_one_vector ? 1 : host->size); member++)
        host_bytes += block_size(call->kind == COLL_SCATTER ? &call->in : &call->out, member);
}

static bool is_on_network(const struct step *step, int rank) {
    return (step->kind == STEP_SEND || step->kind == STEP_RECEIVE) &&
           step->transfer.rank / ranks_per_host != rank / ranks_per_host;
}

static void add_actions(struct script *script, const struct step *step, int rank) {
    struct action *actions = script->actions;
    EXPECT(step->kind != STEP_STAGE); /* Its steps depend on data, and the model moves none. */
    if (step_waits(step)) actions[script->count++] = (struct action){.kind = ACTION_WAIT};
    if (step->kind == STEP_AWAIT) actions[script->count++] = (struct action){.kind = ACTION_AWAIT};
    if (step->kind == STEP_COPY || step->kind == STEP_REDUCE || step->kind == STEP_CALLBACK)
        actions[script->count++] = (struct action){ACTION_WORK, .bytes = buffer_size(&step->data)};
    if (is_on_network(step, rank))
        actions[script->count++] = (struct action){
            step->kind == STEP_SEND ? ACTION_SEND : ACTION_RECEIVE, step->transfer.is_watched,
            step->transfer.rank, buffer_size(&step->data)};
}

/* All ranks use the host map of rank 0. It differs from their own only in its list of the ranks on
 * this host, which no host but the root's needs once its own steps are left out. */
struct script script_of(int rank, enum collective_kind kind, int64_t bytes) {
    struct collective call = call_of(kind, bytes);
    struct team team = {&world, &world, rank, world.size, .name = "the model's"};
    struct schedule schedule;
    schedule_init(&schedule, call.op, NULL);
    struct subgroup all = {&schedule, &team, .rank = rank, .size = world.size};
    const struct host_map *map = host_map_of(&world);
    EXPECT(map);
    struct hierarchy hierarchy = hierarchy_of(&all, map, note_host_step);
    host_bytes = 0;
    hierarchy_emit(&hierarchy, &call);
    EXPECT_EQUAL(schedule_outcome(&schedule), MPI_SUCCESS);
    struct script script = {must_allocate(2 * schedule.step_count + 1, sizeof *script.actions), 0,
                            host_bytes};
    for (size_t i = 0; i < schedule.step_count; i++) add_actions(&script, &schedule.steps[i], rank);
    schedule_release(&schedule);
    return script;
}

void print_counts(int rank, enum collective_kind kind, int64_t bytes) {
    struct collective call = call_of(kind, bytes);
    struct team team = {&world, &world, rank, world.size, .name = "the model's"};
    struct schedule schedule;
    schedule_init(&schedule, call.op, NULL);
    world.rank = rank;
    forget_host_map();
    collective_emit(&schedule, &team, &call, FORM_NONBLOCKING);
    int64_t messages = 0, sent = 0;
    for (size_t i = 0; i < schedule.step_count; i++) {
        const struct step *step = &schedule.steps[i];
        messages += step->kind == STEP_SEND;
        sent += step->kind == STEP_SEND ? buffer_size(&step->data) : 0;
    }
    printf("%d %" PRId64 " %" PRId64 "\n", rank, messages, sent);
    schedule_release(&schedule);
    coll_team_close(&team);
}
