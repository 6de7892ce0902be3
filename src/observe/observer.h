/* The one hook through which a profiler or a checker sees the program's MPI calls.
 *
 * A binding checks and converts its arguments, and then tests job_is_observed(). If nobody
 * observes, it calls the core. Otherwise it calls the function's twin in generated/observed.c:
 *
 *   observers_before(call)  ->  the core's function  ->  observers_after(call, code)
 *
 * So an observer sees the core's values, whatever the program's ABI and language. It does not see
 * a call whose arguments the binding refuses, a call that takes no lock, MPI_T, or the queries of
 * api/functions/language.api. In an observed job, both callbacks hold the whole process. Other
 * threads' calls, and calls from the program's callbacks, can come between the two. */
#pragma once

#include "functions.h"
#include "progress/call.h"

/* An input scalar is in `number`. All else is in `pointer`, with the type that api/README.md gives
 * for its kind; a callback is a `struct callback *`. */
struct argument {
    union {
        int64_t number;
        const void *pointer;
    };
    int64_t length; /* of an array; negative if the binding cannot know it */
};

enum parameter_form {
    PARAMETER_IS_NUMBER,
    PARAMETER_IS_HANDLE,
    PARAMETER_IS_BUFFER,
    PARAMETER_IS_STATUS,
    PARAMETER_IS_STRING,
    PARAMETER_IS_OTHER,
};

/* Holds no pointer, so that the loader has nothing to relocate in the generated tables. */
struct call_parameter {
    char name[28];       /* as in the standard */
    uint8_t form;        /* an enum parameter_form */
    uint8_t object_kind; /* of a handle */
    bool is_output, is_array;
};

/* The call's name and its place in the program are in `current_call`. */
struct observed_call {
    enum mpi_function function; /* the same for the plain and the _c form */
    int argument_count;
    const struct call_parameter *parameters;
    /* A single status is there even if the program ignores it. */
    const struct argument *arguments;
    /* The same arguments by their meaning, in mpit/movement.h; NULL if the call moves no data. */
    const struct movement *movement;
};

struct observer {
    void (*before)(const struct observed_call *call);
    /* Outputs are now set. The error handler has not yet heard of `code`. */
    void (*after)(const struct observed_call *call, int code);
    struct observer *next;
};

static ALWAYS_INLINE bool job_is_observed(void) {
    return unlikely(call_has_duty(DUTY_OBSERVE));
}

/* Both are called during initialisation or finalisation, when no other thread is in a call. So an
 * observer gets no `before` for the call that adds it, and no `after` for the one that removes it.
 */
void observer_add(struct observer *observer);
void observer_remove(struct observer *observer);

void observers_before(const struct observed_call *call);
/* Returns `code`. */
int observers_after(const struct observed_call *call, int code);
