/* Which host each rank of a job is on, in memory that does not grow with a regular job.
 *
 * The ranks are cut into blocks. A block deals its ranks to consecutive hosts, `width` in a row to
 * each, and starts again at its first host after its last:
 *
 *   hosts of the ranks     first_host  hosts  width
 *   0 0 0 1 1 1 2 2            0         3      3
 *   4 5 6 4 5 6 4              4         3      1
 *
 * So filling equal hosts one by one, or dealing to them in turn, takes one block. */
#pragma once

#include "base/compiler.h"

/* Plain numbers, so that it travels as it is. It ends where the next one starts. */
struct rank_block {
    int32_t first_rank, first_host, hosts, width;
};

/* A zeroed one has no ranks. */
struct rank_map {
    int size;
    int count, capacity;
    struct rank_block *blocks;
};

/* Each of these adds ranks at the end, and is false if memory ran out. */
bool rank_map_add(struct rank_map *map, int host, int rank_count);
bool rank_map_add_block(struct rank_map *map, int first_host, int hosts, int width, int rank_count);
/* Whether the map's last `period` ranks are a whole turn of its last block, so that raising `size`
 * by a multiple of that repeats them. */
bool rank_map_repeats(const struct rank_map *map, int period);

/* Fills an empty map from the blocks of one with `size` ranks, which may lie at any address and
 * have come from another process. False if they make no such map, or if memory ran out. */
bool rank_map_load(struct rank_map *map, int size, const void *blocks, size_t bytes);
/* The same from PMI's text, such as (vector,(0,2,4),(2,1,3)): first host, hosts and width. */
bool rank_map_parse(struct rank_map *map, int size, const char *text);
void rank_map_free(struct rank_map *map);

static inline size_t rank_map_bytes(const struct rank_map *map) {
    return (size_t)map->count * sizeof *map->blocks;
}

int rank_map_host(const struct rank_map *map, int rank);
/* The lowest rank on that host that is at least `from`, or the map's size. */
int rank_map_next(const struct rank_map *map, int host, int from);
/* One more than the highest host. */
int rank_map_host_limit(const struct rank_map *map);
/* Whether the hosts are numbered from 0 in the order of their first ranks. */
bool rank_map_is_ordered(const struct rank_map *map);

#define rank_map_for_each(rank, map, host)                                                         \
    for (int(rank) = rank_map_next(map, host, 0); (rank) < (map)->size;                            \
         (rank) = rank_map_next(map, host, (rank) + 1))
