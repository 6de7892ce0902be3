#include "coll/hosts.h"

#include "boot/peer.h"
#include "coll/algorithms/algorithms.h"
#include "coll/algorithms/hierarchy.h"
#include "coll/shm/shm.h"
#include "config/parameters.h"
#include "transport/transport.h"

#include <stdlib.h>

static bool is_on_this_host(const struct group *group) {
    if (boot.host_count == 1 && !peers_include_other_jobs()) return true;
    for (int rank = 0; rank < group->size; rank++)
        if (peer_local_rank(group_peer(group, rank)) < 0) return false;
    return true;
}

static int make_state(struct team *team, bool spans_hosts) {
    struct coll_state *state = calloc(1, sizeof *state);
    if (state && spans_hosts) state->map = host_map_of(team->group);
    if (!state || (spans_hosts && !state->map)) {
        free(state);
        return error_no_memory("a communicator's collectives");
    }
    team->coll = state;
    return MPI_SUCCESS;
}

void hosts_close(struct team *team) {
    struct coll_state *state = team->coll;
    if (!state) return;
    if (state->shm) shm_group_close(state->shm);
    free(state);
    team->coll = NULL;
    team->shm = NULL;
}

/* Counts a blocking call, and says whether the team should now open a shared-memory group. That
 * makes the members wait for each other, so it is left to a collective that does so anyway. */
static bool is_time_for_shm(struct team *team, enum collective_kind kind) {
    if (++team->blocking_calls <= parameters.coll_sm_after + team->shm_delay) return false;
    if (kind != COLL_BARRIER && kind != COLL_ALLREDUCE && kind != COLL_ALLGATHER &&
        kind != COLL_ALLTOALL)
        return false;
    /* If the pool is empty now, try again ever more rarely. */
    team->shm_delay = 2 * team->blocking_calls;
    return parameters.coll_sm_pool_limit > 0 && transport_is_allowed("sm");
}

static struct shm_group *find_shm(const struct subgroup *host, enum collective_kind kind) {
    struct team *team = host->team;
    if (team->coll && team->coll->shm) return team->coll->shm;
    if (host->size < 2 || !is_time_for_shm(team, kind)) return NULL;
    if (!team->coll) schedule_note(host->schedule, make_state(team, false));
    if (!team->coll) return NULL;
    team->coll->shm = shm_group_open(host);
    if (!team->coll->map) team->shm = team->coll->shm;
    return team->coll->shm;
}

static void emit_on_host(const struct subgroup *host, const struct collective *call) {
    struct schedule *schedule = host->schedule;
    struct shm_group *shm = schedule->room && host->team->coll ? host->team->coll->shm : NULL;
    if (call->kind == COLL_REDUCE && !call->op) {
        if (shm)
            schedule_note(schedule, shm_barrier(shm));
        else
            subgroup_fan_in(host);
    } else if (!shm || !shm_supports(call, host->size)) {
        intra_emit(host, call);
    } else if (call->kind == COLL_BCAST) {
        int64_t given;
        struct buffer data = schedule_relayed(schedule, call->out.each);
        schedule_note(schedule, shm_bcast(shm, &data, call->root, &given));
        schedule_note_relay(schedule, given, buffer_size(&data));
    } else {
        schedule_note(schedule, shm_run(shm, call));
    }
}

void hosts_emit(const struct subgroup *all, const struct collective *call) {
    struct team *team = all->team;
    if (!team->coll && all->size > 1 && !is_on_this_host(team->group)) {
        schedule_note(all->schedule, make_state(team, true));
        if (!team->coll) return;
    }
    if (!team->coll || !team->coll->map) {
        if (all->schedule->room) find_shm(all, call->kind);
        emit_on_host(all, call);
        return;
    }
    struct hierarchy hierarchy = hierarchy_of(all, team->coll->map, emit_on_host);
    if (all->schedule->room) find_shm(&hierarchy.host, call->kind);
    hierarchy_emit(&hierarchy, call);
}
