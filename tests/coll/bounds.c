/* Counts the messages and bytes in the schedule of each collective, without running it, and holds
 * them to the known bounds for up to 65,536 ranks. */
#include "boot/peer.h"
#include "coll/algorithms/algorithms.h"
#include "coll/calls.h"
#include "coll/hosts.h"
#include "expect.h"

enum { MAX_RANKS = 65536, SMALL = 8, RANKS_PER_HOST = 16 };

/* For one rank; the larger of what it sends and what it receives. */
struct cost {
    int64_t messages, bytes;
};

static struct group *group;

/* Counts only what crosses between hosts if there are several. */
static struct cost cost_at(int rank, const struct collective *call) {
    group->rank = rank;
    struct team team = {group, group, rank, group->size, .name = "a team"};
    struct schedule schedule;
    schedule_init(&schedule, call->op, NULL);
    collective_emit(&schedule, &team, call, FORM_NONBLOCKING);
    EXPECT_EQUAL(schedule_outcome(&schedule), MPI_SUCCESS);
    struct cost ways[2] = {{0}};
    for (size_t i = 0; i < schedule.step_count; i++) {
        const struct step *step = &schedule.steps[i];
        if (step->kind != STEP_SEND && step->kind != STEP_RECEIVE) continue;
        if (boot.host_count > 1 && step->transfer.rank % boot.host_count == rank % boot.host_count)
            continue;
        ways[step->kind == STEP_SEND].messages++;
        ways[step->kind == STEP_SEND].bytes += buffer_size(&step->data);
    }
    schedule_release(&schedule);
    if (group->host_map) group->free_host_map(group->host_map);
    group->host_map = NULL;
    return (struct cost){max64(ways[0].messages, ways[1].messages),
                         max64(ways[0].bytes, ways[1].bytes)};
}

/* The buffers are never touched, so their addresses are made up. */
static struct collective call_of(enum collective_kind kind, int64_t bytes) {
    bool reduces = kind >= COLL_REDUCE && kind <= COLL_EXSCAN;
    return (struct collective){kind, blocks_of((void *)((uintptr_t)1 << 40), bytes, datatype_byte),
                               blocks_of((void *)((uintptr_t)2 << 40), bytes, datatype_byte),
                               reduces ? op_named(HANDLE_BOR) : NULL, .root = 0};
}

/* At every rank of a small team, and at a sample of a large one. */
static void expect_within(enum collective_kind kind, int64_t bytes, struct cost bound) {
    int size = group->size, stride = size <= 40 ? 1 : size / (bound.messages > 1000 ? 2 : 13);
    struct collective call = call_of(kind, bytes);
    if (kind == COLL_BCAST || kind == COLL_GATHER || kind == COLL_SCATTER || kind == COLL_REDUCE)
        call.root = (size - 1) / stride / 2 * stride;
    int64_t busiest = 0;
    for (int rank = 0; rank < size; rank += stride) {
        struct cost cost = cost_at(rank, &call);
        busiest = max64(busiest, cost.messages);
        if (cost.messages <= bound.messages && cost.bytes <= bound.bytes) continue;
        fprintf(stderr, "kind %d of %ld bytes, rank %d of %d\n", kind, (long)bytes, rank, size);
        EXPECT_EQUAL(max64(cost.messages, bound.messages), bound.messages);
        EXPECT_EQUAL(cost.bytes, bound.bytes);
    }
    EXPECT(busiest > 0);
}

static int64_t log_of(int64_t count) {
    int64_t log = 0;
    while (((int64_t)1 << log) < count) log++;
    return log;
}

/* The bytes of the rounds that divide a vector of `n` bytes. The first moves less than all of it,
 * and the others a fraction that shrinks by the radix. Shares are rounded to whole bytes. */
static int64_t dividing_bytes(int64_t p, int64_t n) {
    return 4 * n / 3 + 4 * log_of(p);
}

static void check_small_data(int64_t p) {
    int64_t log = log_of(p), few = p <= FEW_MEMBERS ? p - 1 : log, n = SMALL;
    int64_t doubling = p == (int64_t)1 << log ? log : 2 * log - 2;
    expect_within(COLL_BARRIER, 0, (struct cost){log, 0});
    expect_within(COLL_BCAST, n, (struct cost){log, log * n});
    expect_within(COLL_GATHER, n, (struct cost){few, (p - 1) * n});
    expect_within(COLL_SCATTER, n, (struct cost){few, (p - 1) * n});
    expect_within(COLL_ALLGATHER, n, (struct cost){2 * log, (p - 1) * n});
    expect_within(COLL_ALLTOALL, n, (struct cost){few, max64(log * (p / 2), p - 1) * n});
    expect_within(COLL_REDUCE, n, (struct cost){log, log * n});
    expect_within(COLL_ALLREDUCE, n, (struct cost){doubling, doubling * n});
    expect_within(COLL_REDUCE_SCATTER, n, (struct cost){3 * log, dividing_bytes(p, p * n)});
    expect_within(COLL_SCAN, n, (struct cost){log, log * n});
    expect_within(COLL_EXSCAN, n, (struct cost){log + 1, (log + 1) * n});
}

/* Too little for a message between each pair of ranks: still logarithmic, at a constant factor. */
static void check_medium_data(int64_t p) {
    int64_t log = log_of(p), n = (LARGE_BCAST / p + 1) * p;
    expect_within(COLL_BCAST, n, (struct cost){6, n + 4});
    expect_within(COLL_REDUCE, n, (struct cost){4 * log, dividing_bytes(p, n) + n});
    expect_within(COLL_ALLREDUCE, n,
                  (struct cost){6 * log, 2 * dividing_bytes(p, n) + log * n / 2});
}

/* No more bytes than the best algorithm known, or for a reduction a third more. */
static void check_large_data(int64_t p) {
    int64_t log = log_of(p), block = LARGE_PIECE, n = p * block, others = n - block;
    int64_t slices = n / (min64(p, 16) << 18) + 1;
    expect_within(COLL_BCAST, 2 * n, (struct cost){64, 2 * n + 64});
    expect_within(COLL_GATHER, block, (struct cost){p - 1, others});
    expect_within(COLL_SCATTER, block, (struct cost){p - 1, others});
    expect_within(COLL_ALLGATHER, block, (struct cost){p - 1, others});
    expect_within(COLL_ALLTOALL, block, (struct cost){p - 1, others});
    if (n > LARGEST_EAGER_REDUCE)
        expect_within(COLL_REDUCE, n, (struct cost){4 * log * slices, dividing_bytes(p, n) + n});
    else
        expect_within(COLL_REDUCE, n, (struct cost){log, log * n});
    expect_within(COLL_ALLREDUCE, n, (struct cost){6 * log * slices, 2 * dividing_bytes(p, n)});
    expect_within(COLL_REDUCE_SCATTER, block, (struct cost){p - 1, others});
    expect_within(COLL_SCAN, 4 * n, (struct cost){4 * p, 4 * n});
    expect_within(COLL_EXSCAN, 4 * n, (struct cost){4 * p + 1, 8 * n});
}

/* Ranks are dealt to the hosts in turn, so the first ones lead. Only they use the network. */
static void check_hosts(int hosts) {
    boot.host_count = hosts;
    boot.local_size = RANKS_PER_HOST;
    boot.size = group->size = hosts * RANKS_PER_HOST;
    EXPECT(rank_map_add_block(&boot.map, 0, hosts, 1, boot.size));
    EXPECT(!peers_init());
    for (enum collective_kind kind = 0; kind <= COLL_REDUCE_SCATTER; kind++) {
        if (hosts > PEERS_AT_ONCE && (kind == COLL_ALLTOALL || kind == COLL_REDUCE_SCATTER))
            continue;
        if (hosts > PEERS_AT_ONCE && kind == COLL_ALLGATHER) continue;
        struct collective call = call_of(kind, SMALL);
        int64_t bound = kind == COLL_ALLTOALL ? hosts - 1 : 4 * log_of(hosts);
        int64_t first = cost_at(0, &call).messages;
        EXPECT(first > 0 && first <= bound);
        EXPECT(cost_at(hosts - 1, &call).messages <= bound);
        EXPECT_EQUAL(cost_at(hosts, &call).messages, 0);
        EXPECT_EQUAL(cost_at(group->size - 1, &call).messages, 0);
    }
    peers_finalize();
    rank_map_free(&boot.map);
}

int main(void) {
    static const int LARGE_SIZES[] = {63, 64, 65, 1000, 4096, 49153, MAX_RANKS};
    boot = (struct boot){.size = MAX_RANKS, .local_size = 1, .host_count = 1, .segment_fd = -1};
    EXPECT(!parameters_load() && !datatypes_init() && !ops_init());
    group = must_allocate(1, sizeof *group);
    group->peers = series_range(0, 1, MAX_RANKS);

    for (int i = -32; i < (int)LENGTH_OF(LARGE_SIZES); i++) {
        group->size = i < 0 ? i + 34 : LARGE_SIZES[i];
        check_small_data(group->size);
        check_medium_data(group->size);
        check_large_data(group->size);
    }
    check_hosts(5);
    check_hosts(MAX_RANKS / RANKS_PER_HOST);
    free(group);
    datatypes_finalize();
    objects_finalize();
    parameters_unload();
    return 0;
}
