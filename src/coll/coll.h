/* The entrance to the collectives. The MPI functions (calls.h) and the library's own collectives
 * all describe a call as a struct collective, and pass it to collective_run(). */
#pragma once

#include "coll/shm/shm.h"
#include "coll/shm/small.h"

/* Checks a collective's arguments, and runs or starts it. The blocking form takes no `request`.
 *
 * A blocking barrier or small allreduce that needs one round in shared memory runs right here, in
 * the caller. This is a macro, which evaluates `call` more than once, so that a compound literal is
 * then never stored: the compiler keeps its fields in registers. */
#define collective_run(team, call, form, request)                                                  \
    ((form) == FORM_BLOCKING && collective_is_small(team, call) &&                                 \
             ((call)->kind == COLL_BARRIER || !gpu_is_possible())                                  \
         ? collective_run_small(team, call)                                                        \
         : collective_run_general(team, call, form, request))

/* The parts of collective_run(). */

static ALWAYS_INLINE bool collective_small_operands(const struct collective *call, char **in,
                                                    char **out) {
    bool has_in = buffer_cpu_address(&call->in.each, 0, in);
    bool has_out = buffer_cpu_address(&call->out.each, 0, out);
    if (blocks_in_place(&call->in)) *in = *out;
    return has_in && has_out;
}

/* Arguments in host memory that pass this test are valid, and need no other check. */
static ALWAYS_INLINE bool collective_is_small(const struct team *team,
                                              const struct collective *call) {
    if (call->kind != COLL_BARRIER && call->kind != COLL_ALLREDUCE) return false;
    if (unlikely(!team->shm || !shm_is_ready_for_small(team->shm))) return false;
    if (call->kind == COLL_BARRIER) return true;
    const struct buffer *result = &call->out.each;
    char *in, *out;
    return likely(op_kernel(call->op, result->type) && buffer_size(result) > 0 &&
                  buffer_size(result) <= SHM_SLOT_PAYLOAD &&
                  !buffers_share_address(&call->in.each, result) &&
                  collective_small_operands(call, &in, &out));
}

static ALWAYS_INLINE int collective_run_small(struct team *team, const struct collective *call) {
    collective_take_number(team, FORM_BLOCKING);
    if (call->kind == COLL_BARRIER) return shm_small_round(team->shm, NULL, NULL, 0, NULL);
    char *in, *out;
    collective_small_operands(call, &in, &out);
    int64_t size = buffer_size(&call->out.each);
    kernel *combine = op_kernel(call->op, call->out.each.type);
    return shm_small_round(team->shm, in, out, size, combine);
}

/* It may change `call` to an equivalent form. */
int collective_run_general(struct team *team, struct collective *call, enum collective_form form,
                           struct request **request);

/* Short spellings of collective_run() for the library's own use. MPI_IN_PLACE works as in MPI. */

int coll_barrier(struct team *team);
int coll_bcast(struct team *team, struct buffer data, int root);
/* `in` is in host memory, and has the count and datatype of `out`. */
int coll_allreduce(struct team *team, const void *in, struct buffer out, struct op *op);
int coll_iallreduce(struct team *team, const void *in, struct buffer out, struct op *op,
                    struct request **request);
/* The buffers describe one member's block. */
int coll_allgather(struct team *team, struct buffer in, struct buffer out);
int coll_alltoall(struct team *team, struct buffer in, struct buffer out);

/* These need the whole process. */

/* Call when a team's life ends, before p2p_team_close(). It waits for nobody. */
void coll_team_close(struct team *team);
/* Call after the last team has closed. */
void coll_finalize(void);
