/* Programs call MPI_Testany and its kin over and over on a long array, of which at most a few
 * requests are over. Converting the whole array would then be most of each call. So these functions
 * work on the program's own handles, and return true if they have done all that the call must.
 * They leave anything unusual, and every error, to the rest of the binding. A wrong handle after
 * the request that decides a call is found by the first call that gets that far. */
#pragma once

#include "binding/convert.h"
#include "request/completion.h"

enum { ALL_PENDING = -1, LONGEST_REMEMBERED = 1024 };

/* The latest array that was found ALL_PENDING. It still is while the engine's `none_has_ended`
 * stays set. It is under the lock of channel 0. */
static struct {
    int count;
    MPI_Request handles[LONGEST_REMEMBERED];
} pending_array;

static ALWAYS_INLINE bool shortcut_applies(int count, const MPI_Request *handles) {
    return count > 0 && handles && channels_open() == 1 && !requests_may_be_interrupted;
}

/* The index of the first handle that is complete or wrong. If there is none it gives ALL_PENDING,
 * or `count` if no request is active. */
static ALWAYS_INLINE int find_first_over(int count, const MPI_Request *handles) {
    size_t size = count * sizeof *handles;
    if (process_engine->none_has_ended && count == pending_array.count &&
        memcmp(handles, pending_array.handles, size) == 0)
        return ALL_PENDING;
    bool has_pending = false;
    for (int i = 0; i < count; i++) {
        if (handles[i] == request_out(NULL)) continue;
        const struct request *request = request_in(handles[i]);
        if (!request || request->state == REQUEST_COMPLETE) return i;
        has_pending |= request->state == REQUEST_PENDING;
    }
    if (!has_pending) return count;
    if (count <= LONGEST_REMEMBERED) {
        memcpy(pending_array.handles, handles, size);
        pending_array.count = count;
        process_engine->none_has_ended = true;
    }
    return ALL_PENDING;
}

/* The same, after a poll if none is over. */
static inline int test_first_over(int count, const MPI_Request *handles) {
    int first = find_first_over(count, handles);
    if (first != ALL_PENDING || !progress_test_messages(process_engine)) return first;
    return find_first_over(count, handles);
}

static inline bool conclude_first(int first, int count, MPI_Request *handles, int *index,
                                  MPI_Status *user_status) {
    struct request *request = first >= 0 && first < count ? request_in(handles[first]) : NULL;
    struct status status;
    if (!request_conclude_at_once(&request, &status)) return false;
    handles[first] = request_out(NULL);
    *index = first;
    if (is_real_status(user_status)) status_out(user_status, &status);
    return true;
}

static inline bool shortcut_waitany(int count, MPI_Request *handles, int *index,
                                    MPI_Status *status) {
    return shortcut_applies(count, handles) && index &&
           conclude_first(find_first_over(count, handles), count, handles, index, status);
}

static inline bool shortcut_testany(int count, MPI_Request *handles, int *index, int *flag,
                                    MPI_Status *status) {
    if (!shortcut_applies(count, handles) || !index || !flag) return false;
    int first = test_first_over(count, handles);
    *index = MPI_UNDEFINED;
    *flag = first != ALL_PENDING;
    return !*flag || conclude_first(first, count, handles, index, status);
}

static inline bool shortcut_testsome(int count, MPI_Request *handles, int *found,
                                     const int *indexes, const MPI_Status *statuses) {
    (void)statuses;
    if (!shortcut_applies(count, handles) || !found || !indexes) return false;
    *found = 0;
    return test_first_over(count, handles) == ALL_PENDING;
}

static inline bool shortcut_testall(int count, MPI_Request *handles, int *flag,
                                    const MPI_Status *statuses) {
    (void)statuses;
    if (!shortcut_applies(count, handles) || !flag) return false;
    for (int i = 0; i < count; i++) {
        const struct request *request = request_in(handles[i]);
        if (!request && handles[i] != request_out(NULL)) return false;
        if (!request_is_pending(request)) continue;
        *flag = false;
        return !progress_test_messages(process_engine);
    }
    return false;
}
