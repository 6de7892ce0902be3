/* A watched request stands in front of the real one, and passes everything on. */
#include "binding/fortran_support.h"

#include "binding/binding.h"

void sluice_fortran_locate(const char *start, const char *end) {
    call_fortran_code = (struct code_range){(uintptr_t)start, end - start};
}

void sluice_fortran_enter(const void *return_address) {
    current_call.fortran_site = return_address;
}

struct comm_shape sluice_fortran_shape(MPI_Comm handle, int root) {
    struct comm_shape shape = {0};
    ENTER_LOCKLESS("a Fortran call");
    const struct comm *comm = comm_in(handle);
    if (comm) {
        shape.rank = comm->messages.rank;
        shape.members = members(comm);
        shape.peers = peers(comm);
        shape.is_root = is_root(comm, rank_in(root));
    }
    if (comm && comm->topology) {
        shape.indegree = indegree(comm);
        shape.outdegree = outdegree(comm);
    }
    call_leave_lockless();
    return shape;
}

int sluice_fortran_fail(const struct fortran_call *call, int class, const char *sentence) {
    ENTER(call->name);
    void *owner = NULL;
    if (call->comm) owner = comm_in(call->comm);
    if (call->win) owner = window_in(call->win);
    if (call->fh) owner = file_owner(file_in(call->fh));
    return fail(owner, error_raise(class, "%s", sentence));
}

struct watched {
    struct request request;
    struct request *inner;
    watcher *watch;
    void *context;
};

static struct watched *watched_of(struct request *request) {
    return container_of(request, struct watched, request);
}

static void inner_completed(struct request *inner) {
    struct watched *watched = inner->context;
    watched->watch(watched->context, WATCH_COMPLETE);
    watched->request.status = inner->status;
    request_complete(&watched->request);
}

static void watched_free(struct request *request) {
    struct watched *watched = watched_of(request);
    watched->inner->on_complete = NULL;
    request_destroy(watched->inner);
    watched->watch(watched->context, WATCH_FREE);
    free(watched);
}

static void watched_describe(struct request *request, struct wait_account *account) {
    struct request *inner = watched_of(request)->inner;
    inner->kind->describe(inner, account);
}

static int watched_start(struct request *request) {
    struct watched *watched = watched_of(request);
    watched->watch(watched->context, WATCH_START);
    watched->inner->state = REQUEST_PENDING;
    watched->inner->status = STATUS_EMPTY;
    return watched->inner->kind->start(watched->inner);
}

static int watched_cancel(struct request *request) {
    return request_cancel(watched_of(request)->inner);
}

static void watched_settle(struct request *request) {
    struct request *inner = watched_of(request)->inner;
    if (inner->kind->settle) inner->kind->settle(inner);
    request->status = inner->status;
}

static int watch_request(struct request **request, watcher *watch, void *context) {
#define WATCHED_METHODS                                                                            \
    .free = watched_free, .describe = watched_describe, .cancel = watched_cancel,                  \
    .settle = watched_settle
    static const struct request_kind once = {WATCHED_METHODS};
    static const struct request_kind persistent = {WATCHED_METHODS, .start = watched_start};
    struct request *inner = *request;
    if (inner->state == REQUEST_COMPLETE) {
        watch(context, WATCH_COMPLETE);
        watch(context, WATCH_FREE);
        return MPI_SUCCESS;
    }
    struct watched *watched = malloc(sizeof *watched);
    if (!watched) return error_no_memory("a request");
    *watched = (struct watched){.inner = inner, .watch = watch, .context = context};
    int code =
        request_init(&watched->request, inner->kind->start ? &persistent : &once, inner->owner);
    if (code) {
        free(watched);
        return code;
    }
    inner->on_complete = inner_completed;
    inner->context = watched;
    *request = &watched->request;
    return MPI_SUCCESS;
}

int sluice_fortran_watch(MPI_Request *handle, watcher *watch, void *context) {
    ENTER_ON("a Fortran call", requests_scope(handle, 1));
    struct request *request = request_in(*handle);
    if (!request) return bad_handle(NULL, "request", OBJECT_REQUEST, (intptr_t)*handle);
    int code = watch_request(&request, watch, context);
    if (code) return fail(request->owner, code);
    *handle = request_out(request);
    call_leave();
    return MPI_SUCCESS;
}

static void *copy_anywhere(void *to, const void *from, size_t size) {
    struct buffer target = buffer_of_user(to, (int64_t)size, datatype_byte);
    struct buffer source = buffer_of_user(from, (int64_t)size, datatype_byte);
    buffer_copy(&target, &source, (int64_t)size);
    return to;
}

copier *sluice_fortran_copier(const void *address) {
    enum sluice_memory_kind kind = gpu_locate(address).kind;
    return kind == SLUICE_MEMORY_HOST || kind == MEMORY_UNUSABLE ? memcpy : copy_anywhere;
}
