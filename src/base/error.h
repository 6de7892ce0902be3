/* How a failure travels. Whoever first sees it explains it in a sentence and returns an MPI error
 * class; every caller passes the class up; the binding hands both to the error handler. */
#pragma once

#include "base/compiler.h"
#include "mpi_constants.h"

/* Records the sentence for this thread, and evaluates to `class`. */
#define error_raise(class, ...) (error_explain((class), __VA_ARGS__), (class))

/* For a system call that has just failed: appends errno's words and, where a limit was reached,
 * how to raise it. Evaluates to `class`. */
#define error_raise_errno(class, ...) (error_explain_errno((class), __VA_ARGS__), (class))

#define error_no_memory(what)                                                                      \
    error_raise(MPI_ERR_NO_MEM, "out of memory for %s; give the job more memory", (what))

/* Returns from the calling function if `call` fails. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        int try_error = (call);                                                                    \
        if (unlikely(try_error)) return try_error;                                                 \
    } while (0)

COLD PRINTF_LIKE(2) void error_explain(int class, const char *format, ...);
COLD PRINTF_LIKE(2) void error_explain_errno(int class, const char *format, ...);

/* This thread's latest sentence if it explains `class`, or else "". A thread that has had no room
 * for one gets general words for MPI_ERR_NO_MEM. */
const char *error_sentence(int class);

/* For the one thread that works in the background: its latest sentence is left for whichever thread
 * next takes up that class, as it reports the operation that failed. */
void error_leave_sentences(void);
COLD void error_take_up(int class);
