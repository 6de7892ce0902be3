/* A launcher's map of ranks, as PMI's text and as blocks. In one that is accepted, each rank is
 * found on its own host. */
#include "base/rank_map.h"
#include "fuzz.h"

enum { SIZE = 50 };

static void check(struct rank_map *map, bool is_accepted) {
    EXPECT_EQUAL(map->size, is_accepted ? SIZE : 0);
    for (int rank = 0; rank < map->size; rank++) {
        int host = rank_map_host(map, rank);
        EXPECT(host >= 0 && host < rank_map_host_limit(map));
        EXPECT_EQUAL(rank_map_next(map, host, rank), rank);
    }
    rank_map_free(map);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct rank_map map = {0};
    char *text = input_as_text(data, size);
    check(&map, rank_map_parse(&map, SIZE, text));
    check(&map, rank_map_load(&map, SIZE, data, size));
    free(text);
    return 0;
}
