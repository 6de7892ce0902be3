#include "coll/hosts.h"

#include "boot/peer.h"
#include "coll/algorithms/algorithms.h"
#include "coll/algorithms/hierarchy.h"
#include "coll/shm/shm.h"

static bool is_on_this_host(const struct group *group) {
    if (boot.host_count == 1 && !peers_include_other_jobs()) return true;
    for (int rank = 0; rank < group->size; rank++)
        if (peer_local_rank(group_peer(group, rank)) < 0) return false;
    return true;
}

void hosts_emit(const struct subgroup *all, const struct collective *call) {
    struct team *team = all->team;
    if (!team->host_map && (all->size == 1 || team->shm || is_on_this_host(team->group))) {
        shm_emit(all, call);
        return;
    }
    if (!team->host_map) team->host_map = host_map_of(team->group);
    if (!team->host_map) {
        schedule_note(all->schedule, error_no_memory("a communicator's collectives"));
        return;
    }
    struct hierarchy hierarchy = hierarchy_of(all, team->host_map, shm_emit);
    hierarchy_emit(&hierarchy, call);
}
