/* Rank maps against plain lists, and the number of blocks that regular jobs take. */
#include "base/rank_map.h"
#include "expect.h"

enum { MOST_RANKS = 80, MOST_HOSTS = 6 };

static void expect_same(const struct rank_map *map, const int *hosts, int size) {
    EXPECT_EQUAL(map->size, size);
    int seen = 0;
    bool is_ordered = true;
    for (int rank = 0; rank < size; rank++) {
        EXPECT_EQUAL(rank_map_host(map, rank), hosts[rank]);
        is_ordered &= hosts[rank] <= seen;
        seen = (int)max64(seen, hosts[rank] + 1);
    }
    EXPECT_EQUAL(rank_map_host_limit(map), seen);
    EXPECT_EQUAL(rank_map_is_ordered(map), is_ordered);
    for (int host = 0; host <= MOST_HOSTS; host++) {
        for (int from = size, next = size; from >= 0; from--) {
            if (from < size && hosts[from] == host) next = from;
            EXPECT_EQUAL(rank_map_next(map, host, from), next);
        }
    }
}

/* Most runs keep to a pattern, so that blocks grow, wrap around and break off. */
static void check_random_map(uint64_t *seed) {
    struct rank_map map = {0}, copy = {0};
    int hosts[MOST_RANKS], size = 0, host = 0;
    int period = 1 + random_below(seed, MOST_HOSTS), width = 1 + random_below(seed, 3);
    while (size < MOST_RANKS - 4) {
        int count = random_below(seed, 5) ? width : 1 + random_below(seed, 4);
        EXPECT(rank_map_add(&map, host, count));
        while (count-- > 0) hosts[size++] = host;
        host = random_below(seed, 5) ? (host + 1) % period : random_below(seed, MOST_HOSTS);
    }
    expect_same(&map, hosts, size);
    EXPECT(rank_map_load(&copy, size, map.blocks, rank_map_bytes(&map)));
    expect_same(&copy, hosts, size);
    rank_map_free(&copy);
    rank_map_free(&map);
}

static void check_regular_map(int width) {
    struct rank_map map = {0};
    for (int rank = 0; rank < 127950; rank++) EXPECT(rank_map_add(&map, rank / width % 1000, 1));
    EXPECT_EQUAL(map.count, 1);
    rank_map_free(&map);
}

/* `hosts` has a digit for each rank. */
static void check_text(const char *text, const char *hosts, int blocks) {
    struct rank_map map = {0};
    int list[MOST_RANKS], size = 0;
    for (; hosts[size]; size++) list[size] = hosts[size] - '0';
    EXPECT_EQUAL(rank_map_parse(&map, size, text), blocks > 0);
    EXPECT_EQUAL(map.count, blocks);
    if (blocks) expect_same(&map, list, size);
    rank_map_free(&map);
}

int main(void) {
    uint64_t seed = test_seed();
    for (int i = 0; i < 500; i++) check_random_map(&seed);
    check_regular_map(1);
    check_regular_map(4);
    check_regular_map(128);
    check_text("(vector,(0,2,2))", "0011001", 1);
    check_text("(vector,(0,4,2)) found=TRUE", "001", 1);
    check_text("(vector,(0,2,3),(2,1,1))", "00011120", 3);
    check_text("(vector,(0,2,0))", "00", 0);
    check_text("(vector,(0,1,1),", "00", 0);
    check_text("(vector)", "00", 0);
    check_text("", "0", 0);
    return 0;
}
