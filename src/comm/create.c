/* Making a communicator from a group. */
#include "comm/build.h"

#include "base/tolerate.h"
#include "coll/coll.h"

#include <string.h>

enum { TAG_OF_COMM_CREATE = -1 }; /* a program's tags are not negative */

static int create(struct group *group, uint64_t key, struct object *parent,
                  struct errhandler *errhandler, struct comm **made) {
    *made = NULL;
    if (group->rank == MPI_UNDEFINED) return MPI_SUCCESS;
    uint64_t context;
    TRY(context_agree_in_group(group, key, parent, &context));
    return comm_build(group, group, context, errhandler, made);
}

static int check_subset(struct comm *comm, const struct group *group) {
    if (group_overlap(group, comm->messages.group) == group->size) return MPI_SUCCESS;
    return error_raise(MPI_ERR_GROUP, "the group has members that are not in the communicator");
}

static int create_within(struct comm *comm, struct group *group, int tag, struct comm **made) {
    return create(group, context_mix_number(comm->messages.context, (uint64_t)tag), &comm->object,
                  comm->scope.errhandler, made);
}

int comm_create(struct comm *comm, struct group *group, struct comm **made) {
    TRY(check_subset(comm, group));
    if (!team_is_inter(&comm->messages)) {
        /* As in other libraries, the call also waits for the ranks outside the group. */
        if (group->size < comm->messages.size) TRY(coll_barrier(&comm->collectives));
        return create_within(comm, group, TAG_OF_COMM_CREATE, made);
    }
    int color = group->rank == MPI_UNDEFINED ? MPI_UNDEFINED : 0;
    return comm_partition(comm, color, group->rank, false, made);
}

int comm_create_group(struct comm *comm, struct group *group, int tag, struct comm **made) {
    TRY(comm_require_intra(comm));
    if (!group) {
        tolerate("the group is MPI_GROUP_NULL; give MPI_GROUP_EMPTY");
        group = &group_empty;
    }
    TRY(check_subset(comm, group));
    return create_within(comm, group, tag, made);
}

int comm_create_from_group(struct group *group, const char *tag, const struct info *info,
                           struct errhandler *errhandler, struct comm **made) {
    TRY(errhandler_check(errhandler, OBJECT_COMM));
    if (group->session && group->session->finalized)
        return error_raise(MPI_ERR_GROUP, "the group's session has been finalized");
    if (strlen(tag) >= MPI_MAX_STRINGTAG_LEN)
        return error_raise(MPI_ERR_ARG, "stringtag has %zu characters; the limit is %d",
                           strlen(tag), MPI_MAX_STRINGTAG_LEN - 1);
    struct comm *comm;
    TRY(create(group, context_mix_text(0, tag), NULL, errhandler, &comm));
    return comm_give(comm, comm_set_info(comm, info), made);
}
