/* The host map against the placement that it was made from, and its size in a large job. Also the
 * scratch memory of long reductions, since that is measured in the same way. */
#include "boot/peer.h"
#include "coll/algorithms/algorithms.h"
#include "coll/calls.h"
#include "expect.h"

#include <malloc.h>

enum { HOSTS = 1000, PER_HOST = 128 };

static int64_t heap_in_use(void) {
    struct mallinfo2 info = mallinfo2();
    return (int64_t)(info.uordblks + info.hblkhd);
}

static void check_lanes(int size) {
    for (int lanes = 1; lanes <= size; lanes++) {
        for (int lane = 0; lane < lanes; lane++) {
            int leader = lane_leader(size, lane, lanes);
            EXPECT(leader >= lane * size / lanes && leader < (lane + 1) * size / lanes);
        }
    }
}

static void check_against_placement(const struct host_map *map, const struct group *group) {
    int counts[HOSTS] = {0}, numbers[HOSTS], seen = 0;
    for (int rank = 0; rank < group->size; rank++) {
        int real_host = rank_map_host(&boot.map, group_peer(group, rank));
        if (!counts[real_host]) numbers[real_host] = seen++;
        struct host_place place = host_map_place(map, rank);
        EXPECT_EQUAL(place.host, numbers[real_host]);
        EXPECT_EQUAL(place.index, counts[real_host]++);
        EXPECT_EQUAL(host_map_rank(map, place.host, place.index), rank);
        if (place.host == 0) EXPECT_EQUAL(map->ranks_here[place.index], rank);
    }
    EXPECT_EQUAL(map->host_count, seen);
}

/* Checks every `stride`th rank of the job in `boot.map`, and then forgets the job. */
static void check_job(int stride, bool in_rank_order, int64_t most_bytes) {
    boot.size = boot.map.size;
    boot.local_size = 0;
    rank_map_for_each (rank, &boot.map, 0) boot.local_size++;
    EXPECT(!peers_init());
    int size = boot.size / stride;
    struct group group = {.size = size, .peers = series_range(0, stride, size)};
    int64_t before = heap_in_use();
    const struct host_map *map = host_map_of(&group);
    EXPECT(map && host_map_of(&group) == map);
    EXPECT(heap_in_use() - before <= most_bytes);
    EXPECT_EQUAL(map->in_rank_order, in_rank_order);
    check_against_placement(map, &group);
    group.free_host_map(group.host_map);
    peers_finalize();
    rank_map_free(&boot.map);
}

static void check_placements(void) {
    enum { FEW_WORDS = 16 << 10, WORDS_FOR_EACH_HOST = 64 << 10 };
    EXPECT(rank_map_add_block(&boot.map, 0, HOSTS, PER_HOST, HOSTS * PER_HOST - 5));
    check_job(1, true, FEW_WORDS);
    EXPECT(rank_map_add_block(&boot.map, 0, HOSTS, PER_HOST, HOSTS * PER_HOST));
    check_job(4, true, FEW_WORDS);
    EXPECT(rank_map_add_block(&boot.map, 0, HOSTS, 1, HOSTS * PER_HOST));
    check_job(1, false, FEW_WORDS);
    EXPECT(rank_map_add_block(&boot.map, 0, HOSTS, 8, HOSTS * PER_HOST));
    check_job(1, false, FEW_WORDS);
    EXPECT(rank_map_add_block(&boot.map, 0, HOSTS, 1, HOSTS * PER_HOST - 5));
    check_job(1, false, WORDS_FOR_EACH_HOST);
    uint64_t state = test_seed();
    for (int host = 0; host < HOSTS; host++)
        EXPECT(rank_map_add(&boot.map, host, 1 + random_below(&state, 2 * PER_HOST)));
    check_job(1, true, WORDS_FOR_EACH_HOST);
    for (int rank = 0; rank < 5000; rank++)
        EXPECT(rank_map_add(&boot.map, rank < 50 ? rank : random_below(&state, 50), 1));
    check_job(3, false, INT64_MAX);
}

/* The buffers are never touched, so their addresses are made up. */
static void check_scratch(int hosts, int per_host, enum collective_kind kind) {
    enum { BYTES = 256 << 20, MOST_SCRATCH = 24 << 20 };
    int size = boot.size = hosts * per_host;
    boot.host_count = hosts;
    boot.local_size = per_host;
    EXPECT(rank_map_add_block(&boot.map, 0, hosts, per_host, size) && !peers_init());
    struct group group = {.size = size, .peers = series_range(0, 1, size)};
    struct team team = {&group, &group, 0, size, .name = "a team"};
    int64_t count = kind == COLL_REDUCE_SCATTER ? BYTES / size : BYTES;
    struct collective call = {kind, blocks_of((void *)((uintptr_t)1 << 40), count, datatype_byte),
                              blocks_of((void *)((uintptr_t)2 << 40), count, datatype_byte),
                              op_named(HANDLE_BOR), .root = size - 1};
    struct schedule schedule;
    schedule_init(&schedule, call.op, NULL);
    int64_t before = heap_in_use();
    collective_emit(&schedule, &team, &call, FORM_NONBLOCKING);
    EXPECT_EQUAL(schedule_outcome(&schedule), MPI_SUCCESS);
    EXPECT(heap_in_use() - before <= MOST_SCRATCH);
    schedule_release(&schedule);
    coll_team_close(&team);
    if (group.host_map) group.free_host_map(group.host_map);
    peers_finalize();
    rank_map_free(&boot.map);
}

int main(void) {
    EXPECT(!parameters_load() && !datatypes_init() && !ops_init());
    boot.host_count = HOSTS;
    for (int size = 1; size <= PER_HOST; size++) check_lanes(size);
    check_placements();
    for (enum collective_kind kind = COLL_REDUCE; kind <= COLL_REDUCE_SCATTER; kind++) {
        check_scratch(1, 2, kind);
        check_scratch(1, 7, kind);
        check_scratch(20, 1, kind);
        check_scratch(20, 8, kind);
    }
    datatypes_finalize();
    objects_finalize();
    parameters_unload();
    return 0;
}
