/* Collectives in two levels. The members on each host combine their data, leaders carry it over the
 * network, and each host spreads the result among its members.
 *
 * The leaders form *lanes*, with one member of every host in each. Small data takes one lane. A
 * larger vector is divided among up to 16, which work side by side, so that it has the use of
 * several cores and of all the cards of a host:
 *
 *               host 0     host 1     host 2
 *     lane 0    0 -------- 4 -------- 8         the first half of the vector
 *               1          5          9
 *               2          6          10
 *     lane 1    3 -------- 7 -------- 11        the second half
 *
 * The part within a host runs in shared memory if the host can, and is otherwise a schedule with
 * the same tree. So hosts need not agree on that, and the result's bits are the same. */
#pragma once

#include "coll/algorithms/algorithms.h"
#include "coll/collective.h"

/* Emits a collective among the members on one host. A reduce with no operation stands for the first
 * half of a barrier, after which member 0 knows that all have entered. */
typedef void host_emitter(const struct subgroup *host, const struct collective *call);

struct hierarchy {
    struct subgroup all, host;
    const struct host_map *map;
    int host_number;
    host_emitter *on_host;
};

struct hierarchy hierarchy_of(const struct subgroup *all, const struct host_map *map,
                              host_emitter *on_host);
void hierarchy_emit(const struct hierarchy *hierarchy, const struct collective *call);

/* For the files that hierarchy_emit() is made of. */

/* The lanes of one call, and the one that this member leads, if it leads one. */
struct lanes {
    int count;
    bool leads;
    struct subgroup own;
};

struct lanes hierarchy_lanes(const struct hierarchy *hierarchy, int count);
/* As many lanes as suit a vector of `size` bytes. */
struct lanes hierarchy_lanes_for(const struct hierarchy *hierarchy, int64_t size);
/* Each lane's leader has its even part of `vector`, and all members of its host get all parts. */
void hierarchy_spread(const struct hierarchy *hierarchy, int lanes, struct buffer vector);
/* Passes data between two members of the team, unless they are the same. */
void hierarchy_hand_over(const struct hierarchy *hierarchy, struct buffer data, int from, int to);

/* hierarchy_blocks.c has the collectives that move a block for each member, and routing.c forwards
 * their small blocks one by one. Each returns false, with nothing emitted, if it does not suit. */
bool hierarchy_move_blocks(const struct hierarchy *hierarchy, const struct collective *call);
bool hierarchy_route_blocks(const struct hierarchy *hierarchy, const struct collective *call);
