/* How a collective uses the hosts of its team: shared memory within each, and leaders between them.
 */
#pragma once

#include "coll/collective.h"
#include "coll/host_map.h"

/* Like intra_emit() on a whole team, but uses shared memory and sends less over the network. */
void hosts_emit(const struct subgroup *all, const struct collective *call);
