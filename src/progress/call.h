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
 * off, and a call only notes that it is open. The progress thread may then *borrow* the library:
 * it turns the locks on while no call is open, and a later call turns them off again. */
#pragma once

#include "progress/engine.h"

#define WHOLE_PROCESS (~(channel_set)0)

/* The MPI call that a thread is in. */
struct call {
    const char *name;         /* "MPI_Send" */
    const void *site;         /* its return address; see call_origin() */
    channel_set scope;        /* the channels that it holds, while the locks are on */
    bool is_lockless;         /* it only reads what never changes */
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

enum call_duty { DUTY_LOCK = 1, DUTY_PROFILE = 2, DUTY_OBSERVE = 4, DUTY_LOAN = 8 };

/* What entering and leaving involve; usually nothing. It changes only while no other thread can be
 * entering, or else for a loan, which call.c orders. */
extern HIDDEN _Atomic unsigned call_duties;

static ALWAYS_INLINE bool call_has_duty(unsigned duties) {
    return atomic_load_explicit(&call_duties, memory_order_relaxed) & duties;
}

/* Whether a call is open, while the locks are off. With the locks on for good it is not written,
 * since all threads would share it. */
extern HIDDEN atomic_bool call_is_open;

static ALWAYS_INLINE bool call_opens_freely(void) {
    if (unlikely(call_has_duty(~0U))) return false;
    atomic_store_explicit(&call_is_open, true, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst); /* the store above stays before the load below */
    return !call_has_duty(~0U);
}

void call_enter_with_duties(channel_set scope);
void call_leave_with_duties(void);

/* A macro, so that `scope` is worked out only where there are locks to take. */
#define call_enter(call_name, call_site, scope)                                                    \
    (current_call.name = (call_name), current_call.site = (call_site),                             \
     likely(call_opens_freely()) ? (void)0 : call_enter_with_duties(scope))

static ALWAYS_INLINE void call_leave(void) {
    if (unlikely(call_has_duty(~0U))) return call_leave_with_duties();
    /* Release: all that the call has written, for the progress thread. */
    atomic_store_explicit(&call_is_open, false, memory_order_release);
}

/* The same for a call that holds nothing. Programs make those from several threads at any thread
 * level, so they write nothing that threads share. */
static ALWAYS_INLINE void call_enter_lockless(const char *name, const void *site) {
    current_call.name = name;
    current_call.site = site;
    current_call.scope = 0;
    if (unlikely(call_has_duty(DUTY_PROFILE | DUTY_OBSERVE))) return call_enter_with_duties(0);
    current_call.is_lockless = true;
}

static ALWAYS_INLINE void call_leave_lockless(void) {
    if (unlikely(!current_call.is_lockless)) return call_leave();
    current_call.is_lockless = false;
}

/* Makes a lockless call an ordinary one that holds no channel, and leaves any other as it is. */
void call_end_lockless(void);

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
/* For a call that holds nothing. False if another thread is in the channel. */
bool call_try_hold(struct engine *engine);

/* Brackets a user's callback or a long system call, during which the call holds no lock. Neither
 * may happen in a request's completion callback or a frame's handler: defer them with a task. */
struct call call_suspend(void);
void call_resume(struct call suspended);

/* The locks start on. The first initialisation may turn them off, and a session, a server or the
 * file worker turns them on for good; the caller is inside a call, and is the only thread that is.
 */
void call_set_locking(bool on);

/* A call does this before there is a thread to borrow. */
void call_prepare_loans(void);
/* The locks are on from a borrow that succeeds until it is given back. */
bool call_borrow(void);
void call_give_back(void);

/* The name of the call that the progress thread is always in, and the file worker too. */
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
