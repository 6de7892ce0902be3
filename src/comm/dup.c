/* Duplicating a communicator. One member makes a context id, and an allreduce spreads it. A
 * broadcast would do for that, but programs rely on what other libraries do: no member has the copy
 * before all members have asked for it.
 *
 * On an intercommunicator each side makes one. An allreduce within the side and another between the
 * sides tell every member both, and all take the larger. */
#include "comm/build.h"

#include "coll/coll.h"
#include "comm/recovery.h"
#include "comm/topology.h"
#include "config/parameters.h"

#include <stdlib.h>

struct agreement {
    int count; /* of allreduces */
    struct team *teams[2];
    uint64_t own, found[2];
};

static ALWAYS_INLINE struct agreement agreement_begin(struct comm *comm) {
    return (struct agreement){.count = team_is_inter(&comm->collectives) ? 2 : 1,
                              .teams = {&comm->collectives, &comm->local},
                              .own = comm->collectives.rank == 0 ? context_mint() : 0};
}

static struct buffer agreement_result(struct agreement *agreement, int i) {
    return buffer_of(&agreement->found[i], 1, object_find(HANDLE_UINT64_T, OBJECT_DATATYPE));
}

static uint64_t agreed_context(const struct agreement *agreement) {
    return agreement->found[agreement->found[1] > agreement->found[0]];
}

int comm_agree_on_context(struct comm *comm, uint64_t *context) {
    struct agreement agreement = agreement_begin(comm);
    for (int i = 0; i < agreement.count; i++)
        TRY(coll_allreduce(agreement.teams[i], &agreement.own, agreement_result(&agreement, i),
                           op_named(HANDLE_BOR)));
    *context = agreed_context(&agreement);
    return MPI_SUCCESS;
}

static int build_like(struct comm *comm, uint64_t context, struct errhandler *errhandler,
                      struct comm **made) {
    return comm_build(comm->messages.group, comm->messages.remote, context, errhandler, made);
}

int comm_dup_private(struct comm *comm, enum channel_choice choice, struct comm **made) {
    uint64_t context;
    struct comm *meeting = NULL;
    if (parameters.mpi_ft_enable) TRY(meeting_open(comm, &meeting));
    int error = comm_agree_on_context(comm, &context);
    if (!error && choice == FIRST_CHANNEL) context = context_on_first_channel(context);
    if (!error) error = build_like(comm, context, &errors_return, made);
    if (error) {
        meeting_excuse(meeting);
        return error;
    }
    (*made)->is_private = true;
    (*made)->faults.meeting = meeting;
    return MPI_SUCCESS;
}

static int inherit(struct comm *comm, const struct info *info, struct comm *copy) {
    copy->topology = topology_retain(comm->topology);
    if (info) TRY(comm_set_info(copy, info));
    if (!comm->attributes.newest) return MPI_SUCCESS;
    return attributes_copy(&comm->attributes, &comm->object, &copy->attributes, &copy->object);
}

int comm_dup(struct comm *comm, const struct info *info, struct comm **made) {
    uint64_t context;
    struct comm *copy;
    TRY(comm_agree_on_context(comm, &context));
    TRY(build_like(comm, context, comm->scope.errhandler, &copy));
    return comm_give(copy, inherit(comm, info, copy), made);
}

/* The copy exists from the start, so that it has the attributes of that moment. It gets its
 * context when the allreduces end. */
struct idup {
    struct request request;
    struct task finisher;
    struct comm *copy; /* retained while the request is pending */
    struct agreement agreement;
    struct request *parts[2];
    int pending; /* the parts, and one more while they are being started */
};

static void idup_free(struct request *request) {
    free(request);
}

static void idup_describe(struct request *request, struct wait_account *account) {
    struct idup *idup = (struct idup *)request;
    for (size_t i = 0; i < LENGTH_OF(idup->parts); i++)
        if (idup->parts[i]) idup->parts[i]->kind->describe(idup->parts[i], account);
}

static const struct request_kind idup_kind = {.free = idup_free, .describe = idup_describe};

/* The copy's channel may have to be opened, which needs the whole process. */
static void idup_finish(struct task *task) {
    struct idup *idup = container_of(task, struct idup, finisher);
    int error = comm_set_context(idup->copy, agreed_context(&idup->agreement));
    if (error) idup->request.status.error = error;
    object_release(&idup->copy->object);
    request_complete(&idup->request);
}

static void idup_advance(struct idup *idup, int error) {
    if (error) idup->request.status.error = error;
    if (--idup->pending > 0) return;
    idup->finisher = (struct task){.run = idup_finish, .needs_process = true};
    task_schedule(object_engine(&idup->request.object), &idup->finisher);
}

static void part_completed(struct request *part) {
    struct idup *idup = part->context;
    int error = part->status.error;
    idup->parts[part == idup->parts[1]] = NULL;
    request_destroy(part);
    idup_advance(idup, error);
}

static int idup_start(struct idup *idup, struct comm *comm) {
    struct agreement *agreement = &idup->agreement;
    *agreement = agreement_begin(comm);
    for (int i = 0; i < agreement->count; i++) {
        struct request *part;
        TRY(coll_iallreduce(agreement->teams[i], &agreement->own, agreement_result(agreement, i),
                            op_named(HANDLE_BOR), &part));
        if (part->state == REQUEST_PENDING) {
            idup->parts[i] = part;
            idup->pending++;
            part->context = idup;
            part->on_complete = part_completed;
        } else {
            TRY(request_wait(&part, NULL));
        }
    }
    return MPI_SUCCESS;
}

static int idup_begin(struct comm *comm, struct comm *copy, struct idup **made) {
    struct idup *idup = calloc(1, sizeof *idup);
    if (!idup) return error_no_memory("a request");
    int error = request_init(&idup->request, &idup_kind, &comm->object);
    if (error) {
        free(idup);
        return error;
    }
    object_retain(&copy->object);
    idup->copy = copy;
    idup->pending = 1;
    *made = idup;
    return MPI_SUCCESS;
}

int comm_idup(struct comm *comm, const struct info *info, struct comm **made,
              struct request **request) {
    struct comm *copy;
    struct idup *idup;
    TRY(build_like(comm, 0, comm->scope.errhandler, &copy));
    int error = idup_begin(comm, copy, &idup);
    if (error) return comm_give(copy, error, made);
    error = idup_start(idup, comm);
    if (!error) error = inherit(comm, info, copy);
    if (error)
        idup->request.on_complete = request_destroy; /* the others still need this rank's part */
    *request = error ? NULL : &idup->request;
    idup_advance(idup, MPI_SUCCESS);
    return comm_give(copy, error, made);
}
