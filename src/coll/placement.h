/* Where the members of a group are. Hosts are numbered by their lowest ranks, which lead them. */
#pragma once

#include "object/group.h"

struct placement {
    int host_count, most_on_a_host;
    bool in_rank_order; /* each host has one run of ranks */
    int *order;         /* the ranks, host by host */
    int *starts;        /* where each host begins in `order`, and where the last one ends */
    int *leaders;
    int *host_of, *place_of; /* for each rank: its host, and its place among the ranks there */
    int numbers[];
};

/* Returns malloc'ed memory, or NULL. */
struct placement *placement_find(const struct group *group);
