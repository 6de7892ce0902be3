/* The calls that wait for or test all, any or some of an array of requests. */
#include "request/completion.h"

struct request_array {
    int count;
    struct request **requests;
    /* Where the latest search stopped: for all, no request before it is pending; for any, it is the
     * first that is complete. */
    int at;
};

static ALWAYS_INLINE int treat(enum treatment treatment, struct request **slot,
                               struct status *status) {
    return treatment == REQUEST_CONCLUDE ? request_conclude(slot, status)
                                         : request_inspect(*slot, status);
}

static COLD int failed_in_status(int error) {
    return error_raise(MPI_ERR_IN_STATUS, "a request failed with error class %d: %s", error,
                       error_sentence(error));
}

static bool all_are_over(void *subject) {
    struct request_array *array = subject;
    int at = array->at;
    while (at < array->count && !request_is_pending(array->requests[at])) at++;
    array->at = at;
    return at == array->count;
}

static bool is_complete(const struct request *request) {
    return request && request->state == REQUEST_COMPLETE;
}

/* Also true if none is active. */
static bool any_is_over(void *subject) {
    struct request_array *array = subject;
    struct request **next = array->requests, **end = next + array->count;
    while (next < end && !request_is_active(*next)) next++;
    bool none_is_active = next == end;
#pragma GCC unroll 4
    for (; next < end; next++)
        if (unlikely(is_complete(*next))) break;
    array->at = (int)(next - array->requests);
    return next < end || none_is_active;
}

static bool first_is_over(void *subject) {
    return !request_is_pending(((struct request_array *)subject)->requests[0]);
}

static int describe_pending(struct request_array *array, struct wait_account *account) {
    int pending = 0;
    for (int i = 0; i < array->count; i++) {
        struct request *request = array->requests[i];
        if (!request_is_pending(request)) continue;
        request->kind->describe(request, account);
        pending++;
    }
    return pending;
}

static void describe_all(void *subject, struct wait_account *account) {
    describe_pending(subject, account);
}

static void describe_any(void *subject, struct wait_account *account) {
    if (describe_pending(subject, account) > 1) account_add_anyone(account);
}

/* The index of the first request that is interrupted, or MPI_UNDEFINED. */
static int find_interrupted(const struct request_array *array) {
    for (int i = 0; unlikely(requests_may_be_interrupted) && i < array->count; i++)
        if (request_is_interrupted(array->requests[i])) return i;
    return MPI_UNDEFINED;
}

static int check_interruptions(void *array) {
    return find_interrupted(array) == MPI_UNDEFINED ? MPI_SUCCESS : MPIX_ERR_PROC_FAILED_PENDING;
}

/* The next three end a call for any, some or all of the requests, if it has found none over. */

static int interrupt_any(const struct request_array *array, int *index) {
    *index = find_interrupted(array);
    if (likely(*index == MPI_UNDEFINED)) return MPI_SUCCESS;
    return request_report_interruption(array->requests[*index]);
}

static int interrupt_some(const struct request_array *array, int *found, int *indexes,
                          struct status *statuses) {
    int index, error = interrupt_any(array, &index);
    *found = error != MPI_SUCCESS;
    if (likely(!error)) return MPI_SUCCESS;
    *indexes = index;
    if (statuses) *statuses = (struct status){MPI_ANY_SOURCE, MPI_ANY_TAG, .error = error};
    return failed_in_status(error);
}

static int interrupt_all(enum treatment treatment, const struct request_array *array,
                         struct status *statuses) {
    int index = find_interrupted(array);
    if (likely(index == MPI_UNDEFINED)) return MPI_SUCCESS;
    for (int i = 0; i < array->count; i++) {
        struct request **slot = &array->requests[i];
        struct status status = STATUS_EMPTY;
        if (request_is_pending(*slot))
            status.error =
                request_is_interrupted(*slot) ? MPIX_ERR_PROC_FAILED_PENDING : MPI_ERR_PENDING;
        else
            treat(treatment, slot, &status);
        if (statuses) statuses[i] = status;
    }
    return failed_in_status(request_report_interruption(array->requests[index]));
}

static const struct wait_kind ALL = {all_are_over, describe_all, NULL};
static const struct wait_kind ANY = {any_is_over, describe_any, check_interruptions};
static const struct wait_kind FIRST_OF_ALL = {first_is_over, describe_all, check_interruptions};

/* The channels of the requests, all of which the call holds. */
static channel_set channels_of(const struct request_array *array) {
    if (likely(channels_open() == 1)) return 1;
    channel_set channels = 0;
    for (int i = 0; i < array->count; i++) channels |= request_scope(array->requests[i]);
    return channels;
}

static void poll_channels(const struct request_array *array) {
    for_each_channel (index, channels_of(array)) progress_poll(&engines[index]);
}

/* For a test that is about to fail. True if anything happened. */
static bool test_channels(const struct request_array *array) {
    bool busy = false;
    for_each_channel (index, channels_of(array)) busy |= progress_test_messages(&engines[index]);
    return busy;
}

static int await_any(struct request_array *array) {
    return any_is_over(array) ? MPI_SUCCESS : wait_across(channels_of(array), &ANY, array);
}

/* A poll that found nothing is not worth a second pass over the requests. */
static bool test(const struct wait_kind *kind, struct request_array *array) {
    return kind->is_over(array) || (test_channels(array) && kind->is_over(array));
}

static ALWAYS_INLINE int treat_all(enum treatment treatment, int count, struct request **requests,
                                   struct status *statuses) {
    int failure = MPI_SUCCESS;
    for (int i = 0; i < count; i++) {
        int error = treat(treatment, &requests[i], statuses ? &statuses[i] : NULL);
        if (unlikely(error)) failure = error;
    }
    return failure ? failed_in_status(failure) : MPI_SUCCESS;
}

/* Follows an any_is_over() that was true. */
static int treat_any(enum treatment treatment, const struct request_array *array, int *index,
                     struct status *status) {
    *index = array->at < array->count ? array->at : MPI_UNDEFINED;
    if (*index == MPI_UNDEFINED) return request_inspect(NULL, status);
    return treat(treatment, &array->requests[*index], status);
}

static int treat_some(enum treatment treatment, const struct request_array *array, int *found,
                      int *indexes, struct status *statuses) {
    int failure = MPI_SUCCESS, count = 0;
    bool any_active = false;
    for (int i = 0; i < array->count; i++) {
        any_active |= request_is_active(array->requests[i]);
        if (!is_complete(array->requests[i])) continue;
        int error = treat(treatment, &array->requests[i], statuses ? &statuses[count] : NULL);
        if (error) failure = error;
        indexes[count++] = i;
    }
    *found = any_active ? count : MPI_UNDEFINED;
    return failure ? failed_in_status(failure) : MPI_SUCCESS;
}

/* Waits on the channel of the first request alone, which serves the others too if nobody else does.
 * The rest are there to be described. */
static int await_first(int count, struct request **requests) {
    if (requests[0]->kind->hasten) requests[0]->kind->hasten(requests[0]);
    return wait_until(object_engine(&requests[0]->object), &FIRST_OF_ALL,
                      &(struct request_array){count, requests, 0});
}

int request_await_all(int count, struct request **requests) {
    for (int at = 0; at < count; at++)
        if (request_is_pending(requests[at])) TRY(await_first(count - at, requests + at));
    return MPI_SUCCESS;
}

/* Concludes each send and receive as soon as it ends, so that little is left to do after the last.
 * It stops at the first request that could fail, because a wait after that would lose the details
 * of its error. Returns how many it has concluded. */
static ALWAYS_INLINE int conclude_in_turn(int count, struct request **requests,
                                          struct status *statuses) {
    int at = 0;
    for (; at < count; at++) {
        if (unlikely(request_is_pending(requests[at])) && await_first(count - at, requests + at))
            break;
        if (unlikely(!request_conclude_at_once(&requests[at], statuses ? &statuses[at] : NULL)))
            break;
    }
    return at;
}

int request_wait_all(int count, struct request **requests, struct status *statuses) {
    int done = statuses ? conclude_in_turn(count, requests, statuses)
                        : conclude_in_turn(count, requests, NULL);
    if (likely(done == count)) return MPI_SUCCESS;
    struct request_array rest = {count - done, requests + done, 0};
    if (statuses) statuses += done;
    /* Another thread may acknowledge the death between the wait and the look at its cause. */
    while (request_await_all(rest.count, rest.requests))
        TRY(interrupt_all(REQUEST_CONCLUDE, &rest, statuses));
    return treat_all(REQUEST_CONCLUDE, rest.count, rest.requests, statuses);
}

int request_wait_any(int count, struct request **requests, int *index, struct status *status) {
    struct request_array array = {count, requests, 0};
    while (await_any(&array)) TRY(interrupt_any(&array, index));
    return treat_any(REQUEST_CONCLUDE, &array, index, status);
}

/* A poll comes first even if one is over, so that a busy request cannot starve the others. */
int request_wait_some(int count, struct request **requests, int *found, int *indexes,
                      struct status *statuses) {
    struct request_array array = {count, requests, 0};
    poll_channels(&array);
    while (await_any(&array)) TRY(interrupt_some(&array, found, indexes, statuses));
    return treat_some(REQUEST_CONCLUDE, &array, found, indexes, statuses);
}

int request_test_all(int count, struct request **requests, bool *is_over, struct status *statuses,
                     enum treatment treatment) {
    struct request_array array = {count, requests, 0};
    *is_over = test(&ALL, &array);
    return *is_over ? treat_all(treatment, count, requests, statuses)
                    : interrupt_all(treatment, &array, statuses);
}

int request_test_any(int count, struct request **requests, int *index, bool *is_over,
                     struct status *status, enum treatment treatment) {
    struct request_array array = {count, requests, 0};
    *is_over = test(&ANY, &array);
    return *is_over ? treat_any(treatment, &array, index, status) : interrupt_any(&array, index);
}

int request_test_some(int count, struct request **requests, int *found, int *indexes,
                      struct status *statuses, enum treatment treatment) {
    struct request_array array = {count, requests, 0};
    if (any_is_over(&array))
        poll_channels(&array);
    else if (!test_channels(&array))
        return interrupt_some(&array, found, indexes, statuses);
    return treat_some(treatment, &array, found, indexes, statuses);
}
