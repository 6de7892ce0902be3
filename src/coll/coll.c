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

NOINLINE int collective_run_general(struct team *team, struct collective *call,
                                    enum collective_form form, struct request **request) {
    bool is_empty;
    TRY(collective_check(team, call, &is_empty));
    if (unlikely(team_channel(team)->knows_faults)) {
        int error = p2p_check_members(team); /* a request reports it when it completes */
        if (error && form == FORM_BLOCKING) return error;
    }
    if (unlikely(is_empty)) return run_empty(team, form, request);
    if (team->shm && form == FORM_BLOCKING && shm_supports(call, team->size) &&
        shm_suits(team->shm, call) && !collective_needs_elements(call))
        return shm_run(shm_enter(team), call);
    return run_schedule(team, call, form, request);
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
