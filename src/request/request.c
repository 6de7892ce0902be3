/* A single request: its life, and the calls that wait for it or test it. */
#include "request/completion.h"

struct request_pool request_pools[CHANNEL_LIMIT];
struct request request_finished;
bool requests_may_be_interrupted;

int request_init(struct request *request, const struct request_kind *kind, struct object *owner) {
    *request = (struct request){
        .kind = kind,
        .state = kind->start ? REQUEST_INACTIVE : REQUEST_PENDING,
        .status = STATUS_EMPTY,
        .owner = owner,
    };
    TRY(object_init(&request->object, OBJECT_REQUEST, NULL));
    if (!owner) return MPI_SUCCESS;
    request->object.channel = owner->channel;
    object_retain(owner);
    return MPI_SUCCESS;
}

void request_destroy(struct request *request) {
    if (request == &request_finished || (request->is_pooled && request_recycle(request))) return;
    struct object *owner = request->owner;
    if (!request->kind->frees_handle) object_forget(&request->object);
    request->kind->free(request);
    if (owner) object_release(owner);
}

static void set_failed_owner(struct request_pool *pool, struct object *owner) {
    if (owner) object_retain(owner);
    struct object *previous = pool->failed_owner;
    pool->failed_owner = owner;
    if (previous) object_release(previous);
}

/* The record is kept in the lowest channel that the call holds, which need not be the request's, so
 * that request_failed_owner() can find it without the request. */
static void note_failure(struct request *request) {
    set_failed_owner(&request_pools[call_channel()], request->owner);
}

struct object *request_failed_owner(void) {
    return request_pools[call_channel()].failed_owner;
}

void requests_expect_interruptions(void) {
    requests_may_be_interrupted = true;
}

int request_report_interruption(struct request *request) {
    note_failure(request);
    return error_raise(MPIX_ERR_PROC_FAILED_PENDING,
                       "a rank that could match this receive from any source has died; call "
                       "MPIX_Comm_ack_failed and wait again, or cancel the receive");
}

int requests_init(void) {
    static const struct request_kind finished_kind = {0};
    requests_may_be_interrupted = false;
    TRY(request_init(&request_finished, &finished_kind, NULL));
    request_finished.state = REQUEST_COMPLETE;
    return MPI_SUCCESS;
}

void requests_finalize(void) {
    for_each_channel (index, channels_open()) set_failed_owner(&request_pools[index], NULL);
    if (request_finished.kind) object_forget(&request_finished.object);
    request_finished.kind = NULL;
}

static bool is_settled(void *request) {
    return !request_is_pending(request);
}

static void describe(void *subject, struct wait_account *account) {
    struct request *request = subject;
    request->kind->describe(request, account);
}

static int check_interruption(void *request) {
    return request_is_interrupted(request) ? request_report_interruption(request) : MPI_SUCCESS;
}

int request_await(struct request *request) {
    static const struct wait_kind one_request = {is_settled, describe, check_interruption};
    if (request->state == REQUEST_PENDING && request->kind->hasten) request->kind->hasten(request);
    if (request->state != REQUEST_PENDING) return MPI_SUCCESS;
    struct engine *engine = object_engine(&request->object);
    engine->awaited = request;
    int error = wait_until(engine, &one_request, request);
    engine->awaited = NULL;
    return error;
}

int request_inspect(struct request *request, struct status *status) {
    if (!request_is_active(request)) {
        if (status) *status = STATUS_EMPTY;
        return MPI_SUCCESS;
    }
    if (request->status.error) error_take_up(request->status.error);
    if (request->kind->settle) request->kind->settle(request);
    if (status) *status = request->status;
    if (request->status.error) note_failure(request);
    return request->status.error;
}

int request_conclude_slowly(struct request **slot, struct status *status) {
    struct request *request = *slot;
    int error = request_inspect(request, status);
    if (!request) return error;
    if (request->kind->start) {
        request->state = REQUEST_INACTIVE;
        return error;
    }
    int retire_error = request->kind->retire ? request->kind->retire(request) : MPI_SUCCESS;
    if (retire_error && !error) {
        note_failure(request);
        error = retire_error;
        if (status) status->error = error;
    }
    request_destroy(request);
    *slot = NULL;
    return error;
}

int request_wait(struct request **request, struct status *status) {
    if (*request) TRY(request_await(*request));
    return request_conclude(request, status);
}

static bool test(struct request *request) {
    if (request_is_pending(request)) {
        struct engine *engine = object_engine(&request->object);
        engine->awaited = request;
        progress_test_messages(engine);
        engine->awaited = NULL;
    }
    return !request_is_pending(request);
}

int request_test(struct request **request, bool *is_over, struct status *status) {
    *is_over = test(*request);
    return *is_over ? request_conclude(request, status) : check_interruption(*request);
}

int request_get_status(struct request *request, bool *is_over, struct status *status) {
    *is_over = test(request);
    return *is_over ? request_inspect(request, status) : check_interruption(request);
}

static int discard(struct request *request) {
    int error = request->kind->retire ? request->kind->retire(request) : MPI_SUCCESS;
    request_destroy(request);
    return error;
}

static void discard_on_completion(struct request *request) {
    discard(request);
}

int request_free(struct request **slot) {
    struct request *request = *slot;
    *slot = NULL;
    if (request->state != REQUEST_PENDING) return discard(request);
    request->on_complete = discard_on_completion;
    return MPI_SUCCESS;
}

int request_cancel(struct request *request) {
    /* A generalized request hears of it even when it is complete. */
    bool may_cancel = request->state == REQUEST_PENDING || request->kind->retire;
    if (may_cancel && request->kind->cancel) return request->kind->cancel(request);
    if (request->state == REQUEST_COMPLETE || request->kind->cancel) return MPI_SUCCESS;
    return error_raise(MPI_ERR_REQUEST, "only a send, a receive or a generalized request can be "
                                        "cancelled; wait for this request instead");
}

int request_start(struct request *request) {
    if (!request->kind->start)
        return error_raise(MPI_ERR_REQUEST, "the request is not persistent; make it with a call "
                                            "whose name ends in _init");
    if (request->state != REQUEST_INACTIVE)
        return error_raise(MPI_ERR_REQUEST, "the request is already active; complete it with "
                                            "MPI_Wait or MPI_Test before starting it again");
    request->state = REQUEST_PENDING;
    request->status = STATUS_EMPTY;
    int error = request->kind->start(request);
    if (error) request->state = REQUEST_INACTIVE;
    return error;
}

int request_start_all(int count, struct request **requests) {
    for (int i = 0; i < count; i++) TRY(request_start(requests[i]));
    return MPI_SUCCESS;
}
