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

/* The team's group, for a collective that goes straight to it. That collective still uses up a tag,
 * because another member, whose datatype differs, may reach the group by way of a schedule. */
static inline struct shm_group *shm_enter(struct team *team) {
    team->next_tag++;
    return team->shm;
}

/* A blocking collective. With a predefined operation, the datatype must be its own element. */
int shm_run(struct shm_group *shm, const struct collective *call);

/* For schedule/. A recorded step runs until it must wait, and returns false; `resume` is then
 * scheduled when it can go on. Once it is over, it adds to `*index` the steps to leave out. */
bool shm_step_advance(struct shm_step *step, struct schedule *schedule, struct task *resume,
                      size_t *index);
void shm_step_describe(const struct shm_step *step, struct wait_account *account);
void shm_step_release(struct shm_step *step);
