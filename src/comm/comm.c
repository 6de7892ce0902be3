/* The life of a communicator, and the local questions about one. */
#include "comm/build.h"

#include "base/report.h"
#include "boot/peer.h"
#include "coll/coll.h"
#include "comm/recovery.h"
#include "comm/topology.h"
#include "config/parameters.h"
#include "object/error_code.h"
#include "p2p/buffered.h"
#include "p2p/matcher.h"
#include "p2p/p2p.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

struct comm comm_world, comm_self, *comm_parent;

/* Under the whole process. */
static struct {
    struct attributes attributes; /* MPI_TAG_UB and its kin, which every communicator shows */
} predefined;

/* Messages that were still waiting for a receive when their communicator ended. */
static struct {
    int64_t count;
    char first[MPI_MAX_OBJECT_NAME + 64];
} unreceived;

static const char unnamed[] = "an unnamed communicator";

static bool is_predefined(const struct comm *comm) {
    return comm == &comm_world || comm == &comm_self;
}

static void use_channel(struct comm *comm, int channel) {
    comm->object.channel = channel;
    comm->messages.channel = comm->collectives.channel = comm->local.channel = channel;
    context_count_user(channel, +1);
}

/* Sets every field but the scope. Clearing the whole record first would double the cost. */
static void comm_open(struct comm *comm, struct group *group, struct group *remote,
                      uint64_t context) {
    object_retain(&group->object);
    object_retain(&remote->object);
    comm->messages = team_of(group, remote, context, unnamed, &comm->object);
    comm->collectives = team_of(group, remote, context + 1, unnamed, &comm->object);
    comm->local = team_of(group, group, context + 2, unnamed, &comm->object);
    use_channel(comm, context_channel(context));
    comm->topology = NULL;
    comm->send_buffer = NULL;
    comm->session_send_buffer = group->session ? &group->session->send_buffer : NULL;
    comm->attributes = (struct attributes){0};
    comm->profiled_collectives = 0;
    comm->assertions = 0;
    comm->asserted_kinds = NULL;
    comm->is_private = comm->is_freed = false;
    comm->faults = (struct comm_faults){0};
    if (unlikely(channels->knows_faults || messaging.deaths)) faults_catch_up(comm);
}

int comm_set_context(struct comm *comm, uint64_t context) {
    TRY(p2p_open_channel(context_channel(context)));
    context_count_user(comm->object.channel, -1);
    use_channel(comm, context_channel(context));
    comm->messages.context = context;
    comm->collectives.context = context + 1;
    comm->local.context = context + 2;
    if (unlikely(channels->knows_faults)) faults_catch_up(comm);
    return MPI_SUCCESS;
}

void comm_set_groups(struct comm *comm, struct group *group, struct group *remote) {
    object_retain(&group->object);
    object_retain(&remote->object);
    group_release(comm->messages.group);
    group_release(comm->messages.remote);
    struct team *teams[] = {&comm->messages, &comm->collectives, &comm->local};
    for (size_t i = 0; i < LENGTH_OF(teams); i++)
        *teams[i] =
            team_of(group, teams[i] == &comm->local ? group : remote, i, unnamed, &comm->object);
}

static void count_unreceived(const struct team *team) {
    const struct matcher *matcher = map_get(&team_channel(team)->matchers, team->context);
    if (!matcher || !matcher->unexpected.count || team->fault) return;
    const struct entry *oldest = queue_next(&matcher->unexpected, NULL);
    if (!unreceived.count && context_is_programs(team->context))
        snprintf(unreceived.first, sizeof unreceived.first, "from rank %d with tag %d on %s",
                 oldest->source, oldest->tag, team_label(team));
    else if (!unreceived.count)
        snprintf(unreceived.first, sizeof unreceived.first, "from rank %d in a collective on %s",
                 oldest->source, team_label(team));
    unreceived.count += matcher->unexpected.count;
}

/* The checker says more, and after a failure such messages are no mistake. */
void comms_report_unreceived(void) {
    if (unreceived.count && !parameters.mpi_check && !parameters.mpi_ft_enable)
        report_warning("unreceived", "%lld %s never received, %s%s; mpirun --check finds the call",
                       (long long)unreceived.count,
                       unreceived.count == 1 ? "message was" : "messages were",
                       unreceived.count == 1 ? "" : "the first ", unreceived.first);
    unreceived.count = 0;
}

static void comm_close(struct comm *comm) {
    if (!comm->is_private) {
        count_unreceived(&comm->messages);
        count_unreceived(&comm->collectives);
    }
    context_count_user(comm->object.channel, -1);
    if (unlikely(comm->faults.meeting)) meeting_excuse(comm->faults.meeting);
    agreements_forget(comm);
    coll_team_close(&comm->collectives);
    coll_team_close(&comm->local);
    p2p_team_close(&comm->messages, false);
    p2p_team_close(&comm->collectives, false);
    p2p_team_close(&comm->local, false);
    attributes_discard(&comm->attributes);
    topology_release(comm->topology);
    free(comm->asserted_kinds);
    group_release(comm->messages.group);
    group_release(comm->messages.remote);
    scope_close(&comm->scope);
}

static void comm_destroy(struct object *object) {
    comm_close((struct comm *)object);
    free(object);
}

/* Calls write to a communicator, so where threads use several channels it has cache lines of its
 * own. Elsewhere that is not worth the slower allocation. */
static struct comm *comm_allocate(void) {
    enum { LINE = 2 * CACHE_LINE }; /* as in OWN_LINE */
    if (p2p_channel_limit() == 1) return malloc(sizeof(struct comm));
    return aligned_alloc(LINE, round_up(sizeof(struct comm), LINE));
}

int comm_build(struct group *group, struct group *remote, uint64_t context,
               struct errhandler *errhandler, struct comm **made) {
    TRY(p2p_open_channel(context_channel(context)));
    struct comm *comm = comm_allocate();
    if (!comm) return error_no_memory("a communicator");
    int error = scope_init(&comm->scope, OBJECT_COMM, comm_destroy, errhandler);
    if (error) {
        free(comm);
        return error;
    }
    comm_open(comm, group, remote, context);
    *made = comm;
    return MPI_SUCCESS;
}

int comm_give(struct comm *comm, int error, struct comm **made) {
    if (error) comm_release(comm);
    *made = error ? NULL : comm;
    return error;
}

void comm_release(struct comm *comm) {
    if (!comm) return;
    if (comm == comm_parent) comm_parent = NULL;
    comm->is_freed = true;
    object_release(&comm->object);
}

int comm_prepare_to_free(struct comm *comm) {
    if (is_predefined(comm))
        return error_raise(MPI_ERR_COMM, "the communicator is predefined, and cannot be freed");
    if (comm->is_freed) return error_raise(MPI_ERR_COMM, "the communicator has been freed already");
    if (comm->attributes.newest) TRY(attributes_delete_all(&comm->attributes, &comm->object));
    return comm->send_buffer ? send_buffer_detach_all(&comm->send_buffer) : MPI_SUCCESS;
}

int comm_free(struct comm **comm) {
    TRY(comm_prepare_to_free(*comm));
    comm_release(*comm);
    *comm = NULL;
    return MPI_SUCCESS;
}

static int open_predefined(struct comm *comm, uint32_t index, const char *name, int first, int size,
                           uint64_t context) {
    struct group *group;
    TRY(group_of_range(first, size, NULL, &group));
    object_init_predefined(&comm->object, OBJECT_COMM, index);
    comm->scope.errhandler = errhandler_initial();
    object_retain(&comm->scope.errhandler->object);
    comm_open(comm, group, group, context);
    group_release(group);
    return comm_set_name(comm, name);
}

int comms_open_world(void) {
    TRY(open_predefined(&comm_self, HANDLE_COMM_SELF, "MPI_COMM_SELF", boot.rank, 1, CONTEXT_SELF));
    return open_predefined(&comm_world, HANDLE_COMM_WORLD, "MPI_COMM_WORLD", 0, boot.size,
                           CONTEXT_WORLD);
}

/* Walks the communicators that the program holds. */
static struct comm *next_of_session(const struct session *session, uint32_t *index) {
    for (struct object *object; (object = object_next(index));) {
        struct comm *comm = (struct comm *)object;
        if (object->kind == OBJECT_COMM && comm->messages.group->session == session &&
            !comm->is_private && !comm->is_freed)
            return comm;
    }
    return NULL;
}

int comms_detach_buffers(const struct session *session) {
    uint32_t index = 0;
    for (struct comm *comm; (comm = next_of_session(session, &index));)
        if (comm->send_buffer) TRY(send_buffer_detach_all(&comm->send_buffer));
    return MPI_SUCCESS;
}

void comms_close(const struct session *session) {
    uint32_t index = 0;
    for (struct comm *comm; (comm = next_of_session(session, &index));) {
        if (is_predefined(comm)) {
            object_forget(&comm->object);
            comm_close(comm);
        } else {
            comm_release(comm);
        }
    }
}

void comms_finalize(void) {
    faults_finalize();
    attributes_discard(&predefined.attributes);
}

int comm_require_intra(const struct comm *comm) {
    if (!team_is_inter(&comm->messages)) return MPI_SUCCESS;
    return error_raise(MPI_ERR_COMM, "an intercommunicator is not allowed here; "
                                     "MPI_Intercomm_merge makes an ordinary communicator of it");
}

int comm_require_inter(const struct comm *comm) {
    if (team_is_inter(&comm->messages)) return MPI_SUCCESS;
    return error_raise(MPI_ERR_COMM, "the communicator is not an intercommunicator");
}

int comm_compare(struct comm *first, struct comm *second, int *result) {
    int local, remote;
    group_compare(first->messages.group, second->messages.group, &local);
    group_compare(first->messages.remote, second->messages.remote, &remote);
    if (first == second)
        *result = MPI_IDENT;
    else if (local == MPI_UNEQUAL || remote == MPI_UNEQUAL)
        *result = MPI_UNEQUAL;
    else
        *result = local == MPI_IDENT && remote == MPI_IDENT ? MPI_CONGRUENT : MPI_SIMILAR;
    return MPI_SUCCESS;
}

int comm_group(struct comm *comm, struct group **group) {
    *group = group_hand_out(comm->messages.group);
    return MPI_SUCCESS;
}

int comm_remote_group(struct comm *comm, struct group **group) {
    TRY(comm_require_inter(comm));
    *group = group_hand_out(comm->messages.remote);
    return MPI_SUCCESS;
}

int comm_remote_size(const struct comm *comm, int *size) {
    TRY(comm_require_inter(comm));
    *size = comm->messages.remote->size;
    return MPI_SUCCESS;
}

int comm_set_name(struct comm *comm, const char *name) {
    scope_set_name(&comm->scope, name);
    comm->messages.name = comm->collectives.name = comm->local.name =
        comm->scope.name[0] ? comm->scope.name : unnamed;
    return MPI_SUCCESS;
}

int comm_get_name(const struct comm *comm, char *name, int *length) {
    *length = snprintf(name, MPI_MAX_OBJECT_NAME, "%s", comm ? comm->scope.name : "MPI_COMM_NULL");
    return MPI_SUCCESS;
}

static bool predefined_value(int keyval, int *value) {
    switch (keyval) {
    case MPI_TAG_UB:
        *value = INT_MAX;
        return true;
    case MPI_IO:
        *value = MPI_ANY_SOURCE;
        return true;
    case MPI_HOST:
        *value = MPI_PROC_NULL;
        return true;
    case MPI_WTIME_IS_GLOBAL:
        *value = boot.host_count == 1;
        return true;
    case MPI_APPNUM:
        *value = boot.app_number;
        return true;
    case MPI_LASTUSEDCODE:
        *value = error_last_used_code();
        return true;
    case MPI_UNIVERSE_SIZE:
        *value = boot.universe_size;
        return true;
    case MPIX_FT:
        *value = parameters.mpi_ft_enable;
        return true;
    default:
        return false;
    }
}

int comm_get_attribute(struct comm *comm, int keyval, void *value, bool *found,
                       enum attribute_form form) {
    struct attributes *list = &comm->attributes;
    int current;
    if (predefined_value(keyval, &current)) {
        list = &predefined.attributes;
        TRY(attribute_set_predefined(list, keyval, current, ATTRIBUTE_INT));
    }
    return attribute_get(list, &comm->object, keyval, value, found, form);
}
