/* Collectives that work directly in memory which the members on one host share. */
#pragma once

#include "coll/collective.h"

/* Emits a collective among all of a team's members on this host, in any form: as one STEP_SHM if
 * it can, and otherwise as intra_emit() does. The result has the same bits either way. Transfers
 * that are pending may go on beside it. A reduce with no operation is the fan-in of a barrier. */
void shm_emit(const struct subgroup *host, const struct collective *call);
/* Waits for nobody. The memory returns to the pool when the last member has closed its team. */
void shm_team_close(struct team *team);
void shm_pool_finalize(void);

/* Whether shared memory has this collective for `size` members. They all get the same answer. */
bool shm_supports(const struct collective *call, int size);
/* The same question for a group, all of whose members may have their data on GPUs. */
bool shm_suits(const struct shm_group *shm, const struct collective *call);

/* These three take a collective straight to its group, with no schedule. For the last two, the
 * datatype of a predefined operation must be its own element. */

/* Runs a collective of one round, if no other is queued. Its arguments need not have been checked.
 * After SHM_AGAIN it may be called again, and after SHM_UNSUITED one of the next two must be. */
MUST_USE int shm_run_short(struct shm_group *shm, const struct collective *call);
int shm_run(struct shm_group *shm, const struct collective *call);
/* Starts a nonblocking collective with no user's operation. It `is_waiting` if shm_run_short() has
 * just given SHM_AGAIN for it. */
int shm_start(struct shm_group *shm, const struct collective *call, bool is_waiting,
              struct request **request);

/* For schedule/. A recorded step runs until it must wait, and returns false; `resume` is then
 * scheduled when it can go on. Once it is over, it adds to `*index` the steps to leave out. */
bool shm_step_advance(struct shm_step *step, struct schedule *schedule, struct task *resume,
                      size_t *index);
/* For a caller that is about to wait for the step's request; see struct request_kind. */
void shm_step_hasten(struct shm_step *step);
void shm_step_describe(const struct shm_step *step, struct wait_account *account);
void shm_step_release(struct shm_step *step);

/* Nonblocking collectives queue behind each other in a group, and programs expect a neighbourhood's
 * to wait only for the neighbours. So those go as messages. */
static inline bool shm_would_hold_up(const struct collective *call, enum collective_form form) {
    return form == FORM_NONBLOCKING && collective_is_by_edges(call);
}
