#include "coll/host_map.h"

#include "base/map.h"
#include "boot/peer.h"

#include <stdatomic.h>
#include <stdlib.h>

/* What is known of one host while a map is being made. */
struct host_census {
    struct host_census *next;
    struct series ranks;
    int next_position;
};

struct map_census {
    struct map by_name;
    struct host_census *first, *last;
};

static struct host_census *host_of_rank(struct map_census *census, const struct group *group,
                                        int rank) {
    uint64_t name = peer_host(group_peer(group, rank));
    struct host_census *host = map_get(&census->by_name, name);
    if (host) return host;
    host = calloc(1, sizeof *host);
    if (!host) return NULL;
    *(census->last ? &census->last->next : &census->first) = host;
    census->last = host;
    return map_put(&census->by_name, name, host) ? host : NULL;
}

static bool take_census(struct map_census *census, const struct group *group) {
    for (int rank = 0; rank < group->size; rank++) {
        struct host_census *host = host_of_rank(census, group, rank);
        if (!host) return false;
        series_append(&host->ranks, rank);
    }
    for (struct host_census *host = census->first; host; host = host->next)
        if (!series_finish(&host->ranks)) return false;
    return true;
}

static void drop_census(struct map_census *census) {
    for (struct host_census *next; census->first; census->first = next) {
        next = census->first->next;
        series_free(&census->first->ranks);
        free(census->first);
    }
    map_clear(&census->by_name);
}

static void free_map(void *memory) {
    struct host_map *map = memory;
    if (!map) return;
    series_free(&map->ranks);
    series_free(&map->positions);
    series_free(&map->starts);
    free(map);
}

static struct host_map *map_of_census(struct map_census *census, const struct group *group) {
    const struct series *here = &host_of_rank(census, group, group->rank)->ranks;
    struct host_map *map = calloc(1, sizeof *map + here->count * sizeof *map->ranks_here);
    if (!map) return NULL;
    for (int i = 0; i < here->count; i++) map->ranks_here[i] = series_at(here, i);
    map->least_per_host = group->size;
    int start = 0;
    for (struct host_census *host = census->first; host; host = host->next) {
        int size = host->ranks.count;
        map->host_count++;
        map->least_per_host = (int)min64(map->least_per_host, size);
        map->most_per_host = (int)max64(map->most_per_host, size);
        for (int i = 0; i < size; i++) series_append(&map->ranks, series_at(&host->ranks, i));
        series_append(&map->starts, start);
        host->next_position = start;
        start += size;
    }
    series_append(&map->starts, start);
    map->in_rank_order = true;
    for (int rank = 0; rank < group->size; rank++) {
        int position = host_of_rank(census, group, rank)->next_position++;
        series_append(&map->positions, position);
        map->in_rank_order &= position == rank;
    }
    if (series_finish(&map->ranks) && series_finish(&map->positions) && series_finish(&map->starts))
        return map;
    free_map(map);
    return NULL;
}

const struct host_map *host_map_of(struct group *group) {
    /* Acquire and release: a thread on another channel may have made the map, or be making one. */
    void *known = atomic_load_explicit(&group->host_map, memory_order_acquire);
    if (known) return known;
    struct map_census census = {0};
    struct host_map *map = take_census(&census, group) ? map_of_census(&census, group) : NULL;
    drop_census(&census);
    if (!map) return NULL;
    if (!atomic_compare_exchange_strong_explicit(&group->host_map, &known, map,
                                                 memory_order_acq_rel, memory_order_acquire)) {
        free_map(map);
        return known;
    }
    group->free_host_map = free_map;
    return map;
}

int host_map_host_at(const struct host_map *map, int position) {
    if (map->least_per_host == map->most_per_host) return position / map->most_per_host;
    int low = 0, high = map->host_count;
    while (high - low > 1) {
        int middle = low + (high - low) / 2;
        if (host_map_start(map, middle) <= position)
            low = middle;
        else
            high = middle;
    }
    return low;
}
