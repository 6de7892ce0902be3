#include "coll/coll.h"

#include "coll/checks.h"
#include "coll/hosts.h"
#include "coll/schedule/request.h"
#include "p2p/channel.h"
#include "p2p/p2p.h"

/* An empty collective sends nothing and takes no tag, as in Open MPI. So it does no harm that some
 * programs make such a call on some ranks only. */
static int run_empty(struct team *team, enum collective_form form, struct request **request) {
    if (form == FORM_BLOCKING) return MPI_SUCCESS;
    struct schedule schedule;
    schedule_init(&schedule, NULL, NULL);
    return schedule_make_request(&schedule, team->owner, form == FORM_PERSISTENT, request);
}

/* Not inlined, to keep its large frame off the way to shared memory. */
static NOINLINE int run_schedule(struct team *team, const struct collective *call,
                                 enum collective_form form, struct request **request) {
    struct schedule schedule;
    struct schedule_room room;
    schedule_init(&schedule, call->op, form == FORM_BLOCKING ? &room : NULL);
    collective_emit(&schedule, team, call, form);
    if (form != FORM_BLOCKING)
        return schedule_make_request(&schedule, team->owner, form == FORM_PERSISTENT, request);
    schedule_release(&schedule);
    return schedule_outcome(&schedule);
}

/* The group in which all of the team's members run collectives of this form, if there is one. */
static ALWAYS_INLINE struct shm_group *
group_for(const struct team *team, const struct collective *call, enum collective_form form) {
    if (form != FORM_NONBLOCKING) return form == FORM_BLOCKING ? team->shm : NULL;
    if (shm_would_hold_up(call, form)) return NULL;
    struct shm_group *shm = team->tracks[FORM_NONBLOCKING].group;
    return shm && shm->is_started && shm->size == team->size ? shm : NULL;
}

static NOINLINE int check_and_run(struct team *team, struct collective *call,
                                  enum collective_form form, struct request **request) {
    bool is_empty;
    TRY(collective_check(team, call, &is_empty));
    if (unlikely(team_channel(team)->knows_faults)) {
        int error = p2p_check_members(team); /* a request reports it when it completes */
        if (error && form == FORM_BLOCKING) return error;
    }
    if (unlikely(is_empty)) return run_empty(team, form, request);
    struct shm_group *shm = group_for(team, call, form);
    /* Only a schedule's request sees to it that a thread of the program runs a user's operation. */
    if (!shm || !shm_supports(call, team->size) || !shm_suits(shm, call) ||
        collective_needs_elements(call) ||
        (form != FORM_BLOCKING && call->op && call->op->user.function))
        return run_schedule(team, call, form, request);
    collective_take_number(team, form);
    if (form != FORM_BLOCKING) return shm_start(shm, call, false, request);
    /* Without a GPU the short way has been tried already. */
    int outcome = gpu_is_possible() ? shm_run_short(shm, call) : SHM_UNSUITED;
    return outcome == SHM_UNSUITED ? shm_run(shm, call) : outcome;
}

/* The short way comes before the checks, since it takes only arguments that would pass them. */
static NOINLINE int run_on_host(struct team *team, struct collective *call,
                                enum collective_form form, struct request **request) {
    struct shm_group *shm = group_for(team, call, form);
    if (!shm || !list_is_empty(&shm->queue) || unlikely(team_channel(team)->knows_faults))
        return check_and_run(team, call, form, request);
    int outcome = shm_run_short(shm, call);
    /* A request reports its error when it completes. */
    if (outcome == SHM_UNSUITED || (form != FORM_BLOCKING && outcome > 0))
        return check_and_run(team, call, form, request);
    collective_take_number(team, form);
    if (form == FORM_BLOCKING) return outcome;
    if (outcome == SHM_AGAIN) return shm_start(shm, call, true, request);
    *request = &request_finished;
    return MPI_SUCCESS;
}

/* For a process that has loaded some library after this one, which may be a GPU's driver. */
static NOINLINE int run_beside_libraries(struct team *team, struct collective *call,
                                         enum collective_form form, struct request **request) {
    if (call->kind != COLL_BARRIER && gpu_is_in_use())
        return check_and_run(team, call, form, request);
    if (form == FORM_BLOCKING && collective_is_small(team, call))
        return collective_run_small(team, call);
    return run_on_host(team, call, form, request);
}

NOINLINE int collective_run_general(struct team *team, struct collective *call,
                                    enum collective_form form, struct request **request) {
    return (gpu_is_possible() ? run_beside_libraries : run_on_host)(team, call, form, request);
}

int coll_barrier(struct team *team) {
    return collective_run(team, &(struct collective){.kind = COLL_BARRIER}, FORM_BLOCKING, NULL);
}

int coll_bcast(struct team *team, struct buffer data, int root) {
    struct collective call = {COLL_BCAST, .out.each = data, .root = root};
    return collective_run(team, &call, FORM_BLOCKING, NULL);
}

#define ALLREDUCE_OF(operand, result, operation)                                                   \
    (&(struct collective){COLL_ALLREDUCE,                                                          \
                          .in.each = buffer_of(operand, (result).count, (result).type),            \
                          .out.each = (result), .op = (operation)})

int coll_allreduce(struct team *team, const void *in, struct buffer out, struct op *op) {
    return collective_run(team, ALLREDUCE_OF(in, out, op), FORM_BLOCKING, NULL);
}

int coll_iallreduce(struct team *team, const void *in, struct buffer out, struct op *op,
                    struct request **request) {
    return collective_run(team, ALLREDUCE_OF(in, out, op), FORM_NONBLOCKING, request);
}

int coll_allgather(struct team *team, struct buffer in, struct buffer out) {
    struct collective call = {COLL_ALLGATHER, .in.each = in, .out.each = out};
    return collective_run(team, &call, FORM_BLOCKING, NULL);
}

int coll_alltoall(struct team *team, struct buffer in, struct buffer out) {
    struct collective call = {COLL_ALLTOALL, .in.each = in, .out.each = out};
    return collective_run(team, &call, FORM_BLOCKING, NULL);
}

void coll_team_close(struct team *team) {
    shm_team_close(team);
}

void coll_finalize(void) {
    shm_pool_finalize();
}
