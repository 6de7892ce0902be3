/* Requests. Every nonblocking operation embeds one, and the wait and test calls see only that. */
#pragma once

#include "object/object.h"
#include "object/status.h"
#include "progress/wait.h"

struct request;

struct request_kind {
    /* Frees a request that is not pending. */
    void (*free)(struct request *request);
    bool frees_handle; /* `free` sees to the handle as well */
    void (*describe)(struct request *request, struct wait_account *account);
    /* Starts it again; set only for persistent requests. The state is REQUEST_PENDING by then. */
    int (*start)(struct request *request);
    /* Optional: runs before a wait for a pending request, and may end it sooner than the wait loop
     * would. It spins no longer than wait_briefly() does for any one event. */
    void (*hasten)(struct request *request);
    /* Optional. */
    int (*cancel)(struct request *request);
    /* Optional: runs in the user's wait or test call once the request is complete, to settle the
     * status and give its error a sentence. May run twice, and may suspend the call. */
    void (*settle)(struct request *request);
    /* Optional: runs once, when the program is done with the request. May suspend the call. */
    int (*retire)(struct request *request);
    /* Optional: whether a pending request is a receive from any source, on a communicator with a
     * death that the program has not acknowledged. Waits for it then fail, and it stays pending. */
    bool (*is_interrupted)(struct request *request);
};

enum request_state { REQUEST_INACTIVE, REQUEST_PENDING, REQUEST_COMPLETE };

struct request {
    struct object object;
    const struct request_kind *kind;
    enum request_state state;
    bool is_pooled; /* see pool.h */
    struct status status;
    struct object *owner;   /* whose error handler hears of a failure; retained; may be NULL */
    struct object *operand; /* of a pooled one: its datatype, which it retains */
    /* For the library's own requests. Runs inside a poll, so it may start transfers and free the
     * request, but may neither wait nor suspend: it schedules a task for that. */
    void (*on_complete)(struct request *request);
    void *context; /* for `on_complete` */
};

/* Gives the request a handle and an empty status. It starts inactive if its kind is persistent,
 * and otherwise pending. It belongs to its owner's channel, or with no owner to channel 0. */
int request_init(struct request *request, const struct request_kind *kind, struct object *owner);

/* Stands for every operation that was complete at once. It belongs to no channel. */
extern HIDDEN struct request request_finished;

/* The channel that a call on the request must hold, if any. */
static inline channel_set request_scope(const struct request *request) {
    return request && request != &request_finished ? 1U << request->object.channel : 0;
}

/* The operation is over, and `status` is filled in. The request may be freed by this call. */
static inline void request_complete(struct request *request) {
    request->state = REQUEST_COMPLETE;
    object_engine(&request->object)->none_has_ended = false;
    if (request->on_complete) request->on_complete(request);
}

/* Waits until the request is not pending. The operation's own error stays in its status. */
MUST_USE int request_await(struct request *request);
MUST_USE int request_await_all(int count, struct request **requests);
/* Releases the handle and the owner, and frees a request that is not pending. */
void request_destroy(struct request *request);

/* The MPI calls. A request that is freed becomes NULL; `status` may be NULL. */
int request_wait(struct request **request, struct status *status);
int request_test(struct request **request, bool *is_over, struct status *status);
int request_get_status(struct request *request, bool *is_over, struct status *status);
int request_start(struct request *request);
int request_free(struct request **slot);
int request_cancel(struct request *request);

int request_start_all(int count, struct request **requests);
int request_wait_all(int count, struct request **requests, struct status *statuses);
int request_wait_any(int count, struct request **requests, int *index, struct status *status);
int request_wait_some(int count, struct request **requests, int *found, int *indexes,
                      struct status *statuses);

/* What becomes of a request that is over: MPI_Test concludes it, MPI_Request_get_status looks. */
enum treatment { REQUEST_CONCLUDE, REQUEST_INSPECT };

int request_test_all(int count, struct request **requests, bool *is_over, struct status *statuses,
                     enum treatment treatment);
int request_test_any(int count, struct request **requests, int *index, bool *is_over,
                     struct status *status, enum treatment treatment);
int request_test_some(int count, struct request **requests, int *found, int *indexes,
                      struct status *statuses, enum treatment treatment);

/* After a wait or test call has failed: the object whose error handler applies, or NULL. It stays
 * alive until the next such failure. */
struct object *request_failed_owner(void);

/* Call at the first death. Until then no wait asks whether its requests are interrupted. */
void requests_expect_interruptions(void);

int requests_init(void);
void requests_finalize(void);
