/* Entering and leaving the library, and the locks that a call holds meanwhile.
 *
 * Each channel has a lock, and none is above them. A call that sends, receives, waits or accesses a
 * window holds the lock of that object's channel. Any other call holds *the whole process*, which
 * means the locks of all open channels, taken in rising order. So:
 *
 *   a channel's state     is read and written under that channel's lock
 *   the process's state   is written under all the locks, and may be read under any one
 *
 * The bindings take the locks, so the core reads as single-threaded code with one rule: other
 * threads may run wherever it waits, polls or suspends. Under MPI_THREAD_SINGLE the locks are
 * off, and cost one predictable branch. */
#pragma once

#include "progress/engine.h"

#define WHOLE_PROCESS (~(channel_set)0)

/* The MPI call that a thread is in. */
struct call {
    const char *name;         /* "MPI_Send" */
    const void *site;         /* its return address; see call_origin() */
    channel_set scope;        /* the channels that it holds, while the locks are on */
    const void *fortran_site; /* the return address of the thread's latest Fortran call */
};

/* The library's one thread-local variable. The loader gives it room when it loads the library, so
 * using it never allocates. */
extern HIDDEN _Thread_local struct call current_call __attribute__((tls_model("initial-exec")));

/* Where the code of the Fortran library lies, once that has been loaded. */
extern HIDDEN struct code_range { uintptr_t start, size; } call_fortran_code;

/* The call's return address in the program. A Fortran call comes by way of the Fortran library. */
static inline const void *call_origin(const struct call *call) {
    bool is_fortran = (uintptr_t)call->site - call_fortran_code.start < call_fortran_code.size;
    return is_fortran ? call->fortran_site : call->site;
}

enum call_duty { DUTY_LOCK = 1, DUTY_PROFILE = 2, DUTY_OBSERVE = 4 };

/* What entering and leaving involve; usually nothing. It changes only while no other thread can be
 * entering, so it orders nothing. */
extern HIDDEN _Atomic unsigned call_duties;

static ALWAYS_INLINE bool call_has_duty(unsigned duties) {
    return atomic_load_explicit(&call_duties, memory_order_relaxed) & duties;
}

void call_enter_with_duties(channel_set scope);
void call_leave_with_duties(void);

/* A macro, so that `scope` is worked out only where there are locks to take. */
#define call_enter(call_name, call_site, scope)                                                    \
    (current_call.name = (call_name), current_call.site = (call_site),                             \
     unlikely(call_has_duty(~0U)) ? call_enter_with_duties(scope) : (void)0)

static ALWAYS_INLINE void call_leave(void) {
    if (unlikely(call_has_duty(~0U))) call_leave_with_duties();
}

static inline channel_set call_scope(void) {
    return call_has_duty(DUTY_LOCK) ? current_call.scope : WHOLE_PROCESS;
}

/* With one channel open, its lock is the whole process. */
static inline bool call_holds_process(void) {
    return !(channels_open() & ~call_scope());
}

/* The lowest channel that the call holds, for state that has a part in each. There must be one. */
static inline int call_channel(void) {
    return __builtin_ctz(call_scope());
}

/* Makes the call hold these channels and no others, and returns what it held. Taking more than it
 * has is a suspension, since it first gives up what it has. */
channel_set call_hold(channel_set scope);

/* Brackets a user's callback or a long system call, during which the call holds no lock. Neither
 * may happen in a request's completion callback or a frame's handler: defer them with a task. */
struct call call_suspend(void);
void call_resume(struct call suspended);

/* The locks start on. The first initialisation may turn them off, and a session or the progress
 * thread turns them on again; the caller is inside a call, and is the only thread that is. */
void call_set_locking(bool on);

/* The name of the call that the progress thread is always in. */
extern HIDDEN const char PROGRESS_THREAD_NAME[];

static inline bool progress_thread_is_current(void) {
    return current_call.name == PROGRESS_THREAD_NAME;
}

/* How a profiler times calls and waits. A profiled job has one channel. */
struct waiter;
struct call_profiler {
    void (*enter)(void);
    void (*leave)(void);
    void (*resume)(void);
    void (*wait)(const struct waiter *waiter); /* the call is still waiting */
};

/* Valid while there is DUTY_PROFILE. */
extern HIDDEN const struct call_profiler *call_profiler;
