/* How a collective uses the hosts of its team: shared memory within each, and leaders between them.
 */
#pragma once

#include "coll/collective.h"
#include "coll/host_map.h"

/* Made on first use, and under the lock of the team's channel. */
struct coll_state {
    struct shm_group *shm;      /* shared with the members on this host, or NULL */
    const struct host_map *map; /* NULL if all members are on this host */
};

/* Like intra_emit() on a whole team, but uses shared memory and sends less over the network. */
void hosts_emit(const struct subgroup *all, const struct collective *call);
void hosts_close(struct team *team);
