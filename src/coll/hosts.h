/* What a team knows of its hosts, and the collectives that use it. */
#pragma once

#include "coll/collective.h"
#include "coll/placement.h"

struct coll_state {
    struct node *node;           /* shared with the members on this host, or NULL */
    struct placement *placement; /* NULL if all members are on this host */
};

/* Like intra_emit() on a whole team, but uses shared memory and spares the network. */
void hosts_emit(const struct circle *all, const struct collective *call);
void hosts_close(struct team *team);
