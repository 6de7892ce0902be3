#include "coll/host_map.h"

#include "boot/peer.h"

#include <stdlib.h>

struct host_rank {
    uint64_t host;
    int rank;
};

static int by_host_and_rank(const void *left, const void *right) {
    const struct host_rank *a = left, *b = right;
    if (a->host != b->host) return a->host < b->host ? -1 : 1;
    return a->rank - b->rank;
}

static void sort_ranks(struct host_rank *ranks, int size) {
    qsort(ranks, size, sizeof *ranks, by_host_and_rank);
}

/* Lists the ranks host by host. The second sort puts the hosts in the order of their leaders. */
static void list_ranks(const struct group *group, struct host_rank *ranks) {
    for (int rank = 0; rank < group->size; rank++)
        ranks[rank] = (struct host_rank){peer_host(group_peer(group, rank)), rank};
    sort_ranks(ranks, group->size);
    for (int i = 0; i < group->size;) {
        struct host_rank leader = ranks[i];
        for (; i < group->size && ranks[i].host == leader.host; i++) ranks[i].host = leader.rank;
    }
    sort_ranks(ranks, group->size);
}

static void fill(struct host_map *map, const struct host_rank *ranks, int size) {
    for (int i = 0; i < size; i++) {
        int rank = ranks[i].rank;
        if (ranks[i].host == (uint64_t)rank) {
            map->leaders[map->host_count] = rank;
            map->starts[map->host_count++] = i;
        }
        map->order[i] = rank;
        map->host_of[rank] = map->host_count - 1;
        map->index_of[rank] = i - map->starts[map->host_count - 1];
        map->most_per_host = (int)max64(map->most_per_host, map->index_of[rank] + 1);
        map->in_rank_order &= rank == i;
    }
    map->starts[map->host_count] = size;
}

struct host_map *host_map_make(const struct group *group) {
    size_t size = group->size;
    struct host_rank *ranks = malloc(size * sizeof *ranks);
    struct host_map *map = calloc(1, sizeof *map + (5 * size + 1) * sizeof(int));
    if (!ranks || !map) {
        free(ranks);
        free(map);
        return NULL;
    }
    map->in_rank_order = true;
    map->order = map->numbers;
    map->leaders = map->order + size;
    map->host_of = map->leaders + size;
    map->index_of = map->host_of + size;
    map->starts = map->index_of + size;
    list_ranks(group, ranks);
    fill(map, ranks, group->size);
    free(ranks);
    return map;
}
