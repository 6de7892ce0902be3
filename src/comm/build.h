/* What the constructors of communicators share. */
#pragma once

#include "comm/comm.h"
#include "comm/context.h"

/* Local. Retains the groups and the handler. `remote` is `group` for an intracommunicator. */
int comm_build(struct group *group, struct group *remote, uint64_t context,
               struct errhandler *errhandler, struct comm **made);
/* For a communicator that was built before its context was known. */
int comm_set_context(struct comm *comm, uint64_t context);
/* For one that was built before its members were known. comm_set_context() must follow. */
void comm_set_groups(struct comm *comm, struct group *group, struct group *remote);
/* Ends a constructor, and returns `error`. `*made` becomes the communicator, or with an error NULL,
 * and the communicator is released. */
int comm_give(struct comm *comm, int error, struct comm **made);

/* Collective on either kind of communicator: a fresh context, the same for all. No member
 * returns before all have entered. */
int comm_agree_on_context(struct comm *comm, uint64_t *context);
/* Collective. Members with the same color join, and with `by_host` only those of one host. */
int comm_partition(struct comm *comm, int color, int key, bool by_host, struct comm **made);
/* The same on an intracommunicator of any size, for which only its rank 0 needs more memory than
 * its new group takes. Members with MPI_UNDEFINED get `group_empty`. */
int split_by_tree(struct team *team, int color, int key, bool by_host, struct group **made,
                  uint64_t *context);
/* A group of the members of `old` that have these ranks, which may come from another process. */
int comm_select_members(const struct group *old, const struct series *ranks, struct group **made);

int comm_require_intra(const struct comm *comm);
int comm_require_inter(const struct comm *comm);

/* The part of MPI_Comm_free that can fail or wait. comm_release() does the rest. */
int comm_prepare_to_free(struct comm *comm);
