/* What the wait and test calls do with a request that is over. A NULL request is the null one. */
#pragma once

#include "request/pool.h"

static inline bool request_is_pending(const struct request *request) {
    return request && request->state == REQUEST_PENDING;
}

static inline bool request_is_active(const struct request *request) {
    return request && request->state != REQUEST_INACTIVE;
}

extern HIDDEN bool requests_may_be_interrupted;

static inline bool request_is_interrupted(struct request *request) {
    return unlikely(requests_may_be_interrupted) && request_is_pending(request) &&
           request->kind->is_interrupted && request->kind->is_interrupted(request);
}

/* MPIX_ERR_PROC_FAILED_PENDING, with its sentence, for the error handler of the request's owner. */
COLD int request_report_interruption(struct request *request);

/* Gives its status and error, and leaves it as it is. */
int request_inspect(struct request *request, struct status *status);

int request_conclude_slowly(struct request **slot, struct status *status);

/* request_conclude() for a send or receive that has succeeded; false for anything else. */
static ALWAYS_INLINE bool request_conclude_at_once(struct request **slot, struct status *status) {
    struct request *request = *slot;
    if (request != &request_finished &&
        unlikely(!request || !request->is_pooled || request->status.error))
        return false;
    if (status) *status = request->status;
    if (request != &request_finished && unlikely(!request_recycle(request)))
        request_destroy(request);
    *slot = NULL;
    return true;
}

/* As request_inspect(), and then frees it, or makes it inactive if it is persistent. */
static ALWAYS_INLINE int request_conclude(struct request **slot, struct status *status) {
    return likely(request_conclude_at_once(slot, status)) ? MPI_SUCCESS
                                                          : request_conclude_slowly(slot, status);
}
