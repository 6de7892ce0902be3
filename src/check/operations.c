/* Nonblocking and persistent operations, from their start until the program learns of their end.
 *
 * For a nonblocking one the program gets a *proxy* in place of the core's request. So each has a
 * handle of its own, even a send that was complete at once, and the checker hears when it is
 * retired, by whichever call. A persistent request outlives its operations, and is left as it is:
 * the checker looks at it after each call that it is given to. */
#include "base/report.h"
#include "check/checker.h"
#include "request/completion.h"

#include <stdlib.h>

static struct list operations = LIST_INITIALIZER(operations);
static struct map persistent; /* by request */

static struct operation *operation_of(struct request *proxy) {
    return container_of(proxy, struct operation, proxy);
}

struct operation *operation_make(struct request *request, bool is_persistent) {
    struct operation *operation = allocate_or_abort(sizeof *operation, "the checker");
    operation->request = request;
    operation->caller = caller_current();
    operation->is_persistent = is_persistent;
    list_init(&operation->posted);
    list_append(&operations, &operation->node);
    return operation;
}

static void begin(struct operation *operation) {
    operation->is_active = operation->was_started = true;
    if (operation->is_partitioned) return; /* its buffer changes hands a partition at a time */
    uses_begin(operation->uses, operation->caller);
    if (operation->receive.data.type) receive_post(operation);
}

static void end(struct operation *operation) {
    if (!operation->is_active) return;
    operation->is_active = false;
    receive_conclude(operation);
    uses_end(operation->uses, true);
}

static void operation_free(struct operation *operation) {
    uses_free(&operation->uses);
    if (operation->send.data.type) object_release(&operation->send.data.type->object);
    if (operation->receive.data.type) object_release(&operation->receive.data.type->object);
    receive_unpost(operation);
    list_remove(&operation->node);
    free(operation);
}

/* The proxy. */

static void complete_if_over(struct operation *operation) {
    if (request_is_pending(operation->request) || request_is_pending(operation->barrier)) return;
    operation->proxy.status = operation->request->status;
    request_complete(&operation->proxy);
}

static void on_part_complete(struct request *part) {
    complete_if_over(part->context);
}

static void follow(struct operation *operation, struct request *part) {
    if (!request_is_pending(part)) return;
    part->on_complete = on_part_complete;
    part->context = operation;
}

static void proxy_describe(struct request *proxy, struct wait_account *account) {
    struct operation *operation = operation_of(proxy);
    struct request *part =
        request_is_pending(operation->request) ? operation->request : operation->barrier;
    part->kind->describe(part, account);
}

static int proxy_cancel(struct request *proxy) {
    return request_cancel(operation_of(proxy)->request);
}

static void proxy_settle(struct request *proxy) {
    struct request *request = operation_of(proxy)->request;
    if (request->kind->settle) request->kind->settle(request);
    proxy->status = request->status;
}

static int proxy_retire(struct request *proxy) {
    struct operation *operation = operation_of(proxy);
    end(operation);
    if (operation->barrier) request_free(&operation->barrier);
    return operation->request ? request_free(&operation->request) : MPI_SUCCESS;
}

/* The Fortran binding destroys some requests without retiring them, after it has let go of its copy
 * of their buffer. */
static void proxy_free(struct request *proxy) {
    uses_end(operation_of(proxy)->uses, false);
    proxy_retire(proxy);
    operation_free(operation_of(proxy));
}

static const struct request_kind proxy_kind = {.free = proxy_free,
                                               .describe = proxy_describe,
                                               .cancel = proxy_cancel,
                                               .settle = proxy_settle,
                                               .retire = proxy_retire};

void operation_hand_out(struct operation *operation, struct request **request) {
    if (operation->is_persistent) {
        struct operation *stale = map_get(&persistent, (uintptr_t)*request);
        if (stale) operation_free(stale);
        if (!map_put(&persistent, (uintptr_t)*request, operation)) report_no_memory("the checker");
        return;
    }
    if (request_init(&operation->proxy, &proxy_kind, operation->request->owner))
        report_no_memory("the checker");
    *request = &operation->proxy;
    begin(operation);
    follow(operation, operation->request);
    follow(operation, operation->barrier);
    complete_if_over(operation);
}

/* The calls that take requests. */

static struct operation *operation_find(struct request *request) {
    if (request->kind == &proxy_kind) return operation_of(request);
    return request->kind->start ? map_get(&persistent, (uintptr_t)request) : NULL;
}

static void for_each_request(const struct observed_call *call,
                             void (*visit)(enum mpi_function, struct request *)) {
    for (int i = 0; i < call->argument_count; i++) {
        const struct call_parameter *parameter = &call->parameters[i];
        if (parameter->object_kind != OBJECT_REQUEST) continue;
        struct request *single = (struct request *)call->arguments[i].pointer;
        bool is_indirect = parameter->is_array || parameter->is_output;
        struct request *const *requests = is_indirect ? call->arguments[i].pointer : &single;
        int64_t count = parameter->is_array ? call->arguments[i].length : 1;
        for (int64_t j = 0; j < count; j++)
            if (requests[j]) visit(call->function, requests[j]);
    }
}

static void report_misuse(enum mistake kind, const struct operation *operation, const char *problem,
                          const char *remedy) {
    finding_report(kind, problem, side_of(operation->caller, "makes the request"),
                   side_of(caller_current(), "is given it"), remedy);
}

static void before_start(struct request *request, struct operation *operation) {
    messages_count_outgoing();
    if (!request->kind->start || request->state != REQUEST_INACTIVE) return;
    /* The Fortran binding has wrapped the request, so it may send a message that has no note. */
    if (!operation && request->owner && request->owner->kind == OBJECT_COMM)
        notes_distrust((struct comm *)request->owner, EVERY_RANK);
    if (operation && operation->send.data.type && !operation->is_partitioned)
        message_announce(operation->comm, &operation->send, operation->caller);
}

static void before_free(struct request *request, struct operation *operation) {
    if (operation->is_active && (operation->is_collective || operation->is_partitioned))
        report_misuse(MISTAKE_REQUEST, operation,
                      "the request of an active collective or partitioned operation is freed",
                      "Complete it with MPI_Wait or MPI_Test instead.");
    else if (operation->is_active && operation->receive.data.type && !request->status.cancelled)
        report_misuse(MISTAKE_DOUBTFUL_REQUEST, operation, "an active receive is freed",
                      "Nothing then says when its data has come. Complete it with MPI_Wait.");
    if (operation->idle_wait && !operation->was_started)
        finding_report(
            MISTAKE_DOUBTFUL_REQUEST, "a persistent request is waited for, but is never started",
            side_of(operation->caller, "makes the request"),
            side_of(operation->idle_wait, "returns at once"), "Call MPI_Start before the wait.");
    /* From now on only the program knows when the buffer is its own again. */
    uses_free(&operation->uses);
    operation->is_freed = true;
    if (!operation->is_persistent) return;
    if (!list_is_empty(&operation->posted)) notes_distrust(operation->comm, MPI_PROC_NULL);
    map_remove(&persistent, (uintptr_t)request);
    operation_free(operation);
}

static void before_request(enum mpi_function function, struct request *request) {
    struct operation *operation = operation_find(request);
    if (function == FUNCTION_Start || function == FUNCTION_Startall)
        return before_start(request, operation);
    if (function == FUNCTION_Cancel && !operation && request->owner &&
        request->owner->kind == OBJECT_COMM)
        notes_distrust((struct comm *)request->owner, EVERY_RANK);
    if (!operation) return;
    if (function == FUNCTION_Request_free) return before_free(request, operation);
    if (function == FUNCTION_Cancel && operation->is_collective)
        report_misuse(MISTAKE_REQUEST, operation, "a collective operation is cancelled",
                      "Complete it with MPI_Wait or MPI_Test instead.");
    else if (function == FUNCTION_Cancel && operation->send.data.type)
        notes_distrust(operation->comm, operation->send.rank);
    else if ((function == FUNCTION_Wait || function == FUNCTION_Waitall) && !operation->was_started)
        operation->idle_wait = caller_current();
}

void operations_before(const struct observed_call *call) {
    switch (call->function) {
    case FUNCTION_Start:
    case FUNCTION_Startall:
    case FUNCTION_Cancel:
    case FUNCTION_Request_free:
    case FUNCTION_Wait:
    case FUNCTION_Waitall:
        for_each_request(call, before_request);
        break;
    default:
        break;
    }
}

static void after_start(enum mpi_function function, struct request *request) {
    (void)function;
    struct operation *operation = operation_find(request);
    if (!operation || !operation->is_persistent || operation->is_active) return;
    if (request->state != REQUEST_INACTIVE)
        begin(operation);
    else if (operation->send.data.type) /* the start has failed, but its note has left */
        notes_distrust(operation->comm, operation->send.rank);
}

static void after_completion(enum mpi_function function, struct request *request) {
    (void)function;
    struct operation *operation = operation_find(request);
    if (operation && request->state == REQUEST_INACTIVE) end(operation);
}

/* The program may have learnt that the operation is over, and may then use its buffer. */
static void after_inspection(enum mpi_function function, struct request *request) {
    (void)function;
    struct operation *operation = operation_find(request);
    if (operation && request->state == REQUEST_COMPLETE) uses_end(operation->uses, true);
}

void operations_after(const struct observed_call *call) {
    switch (call->function) {
    case FUNCTION_Start:
    case FUNCTION_Startall:
        return for_each_request(call, after_start);
    case FUNCTION_Wait:
    case FUNCTION_Waitall:
    case FUNCTION_Waitany:
    case FUNCTION_Waitsome:
    case FUNCTION_Test:
    case FUNCTION_Testall:
    case FUNCTION_Testany:
    case FUNCTION_Testsome:
        if (persistent.count) for_each_request(call, after_completion);
        return;
    case FUNCTION_Request_get_status:
    case FUNCTION_Request_get_status_all:
    case FUNCTION_Request_get_status_any:
    case FUNCTION_Request_get_status_some:
        return for_each_request(call, after_inspection);
    default:
        return;
    }
}

void operations_report_unfinished(void) {
    list_for_each_item (const struct operation, operation, &operations) {
        if (operation->is_freed) continue;
        struct finding_side made = side_of(operation->caller, "makes the request");
        if (operation->is_active)
            finding_report(MISTAKE_INCOMPLETE, "a request is never completed", made, NO_SIDE,
                           "Complete it with MPI_Wait or MPI_Test before MPI_Finalize.");
        else
            finding_report(MISTAKE_LEAK, "a persistent request is never freed", made, NO_SIDE,
                           "Free it with MPI_Request_free.");
    }
}

/* A proxy that is still pending may yet be completed as the links close, so it only lets go of what
 * the checker is about to free. */
void operations_finalize(void) {
    list_for_each_item (struct operation, operation, &operations) {
        uses_free(&operation->uses);
        receive_unpost(operation);
        operation->is_active = false;
        operation->is_freed = true;
        if (operation->is_persistent) operation_free(operation);
    }
    map_clear(&persistent);
}
