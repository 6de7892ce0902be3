/* Which host each member of a group is on. Hosts are numbered in the order of their lowest ranks.
 *
 * List the ranks host by host, and a rank's place in that list is its *position*. The map keeps the
 * list, its inverse and the place where each host starts as series, so a regular placement takes a
 * few words whatever the number of ranks. It hangs on the group, which duplicates of a communicator
 * share. */
#pragma once

#include "object/group.h"

struct host_map {
    int host_count, least_per_host, most_per_host;
    bool in_rank_order;      /* each host has one run of ranks, so a position is a rank */
    struct series ranks;     /* by position */
    struct series positions; /* by rank */
    struct series starts;    /* the first position of each host, and then the group's size */
    int ranks_here[];        /* those on this process's host */
};

/* Makes the map on first use, under the lock of any channel. NULL if memory ran out. */
const struct host_map *host_map_of(struct group *group);

int host_map_host_at(const struct host_map *map, int position);

static inline int host_map_start(const struct host_map *map, int host) {
    return series_at(&map->starts, host);
}

static inline int host_map_size(const struct host_map *map, int host) {
    return host_map_start(map, host + 1) - host_map_start(map, host);
}

static inline int host_map_rank(const struct host_map *map, int host, int index) {
    return series_at(&map->ranks, host_map_start(map, host) + index);
}

/* A rank's host, and its index among the ranks there. */
struct host_place {
    int host, index;
};

static inline struct host_place host_map_place(const struct host_map *map, int rank) {
    int position = series_at(&map->positions, rank), host = host_map_host_at(map, position);
    return (struct host_place){host, position - host_map_start(map, host)};
}

/* Which of a host's `size` ranks leads one of its `lanes`. Each lane has its own stretch of the
 * ranks, and each leader is one place further into its stretch than the one before. So the leaders
 * are near different cards, whether ranks fill the sockets one by one or are dealt to them in turn.
 */
static inline int lane_leader(int size, int lane, int lanes) {
    return (int)((int64_t)lane * size / lanes) + lane % (size / lanes);
}
