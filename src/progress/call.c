/* A loan is made as a lock's bias is revoked (lock.c), so that a call pays no fence for it:
 *
 *   a call:  store `call_is_open`        the borrower:  set DUTY_LOAN
 *            (no fence)                                 membarrier: a fence on every thread's CPU
 *            load the duties                            set DUTY_LOCK, unless a call is open */
#include "os/membarrier.h"
#include "progress/waiter.h"

/* gcc takes the model from the definition, whatever the declaration says. */
_Thread_local struct call current_call __attribute__((tls_model("initial-exec")));
_Atomic unsigned call_duties = DUTY_LOCK;
atomic_bool call_is_open;
struct code_range call_fortran_code;
const struct call_profiler *call_profiler;
const char PROGRESS_THREAD_NAME[] = "the progress thread";

/* The mutex protects the flag, and every change to DUTY_LOAN and DUTY_LOCK. */
static struct {
    pthread_mutex_t mutex;
    bool is_in_use;
} loan = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static void set_duties(unsigned duties, bool on) {
    if (on)
        atomic_fetch_or_explicit(&call_duties, duties, memory_order_release);
    else
        atomic_fetch_and_explicit(&call_duties, ~duties, memory_order_release);
}

/* After this the locks stay on, or stay off, for as long as the caller is not suspended. */
static void open_call(void) {
    if (call_opens_freely()) return;
    unsigned duties = atomic_load_explicit(&call_duties, memory_order_relaxed);
    if (duties && !(duties & DUTY_LOAN)) return;
    pthread_mutex_lock(&loan.mutex);
    atomic_store_explicit(&call_is_open, true, memory_order_relaxed);
    if (call_has_duty(DUTY_LOAN) && !loan.is_in_use) set_duties(DUTY_LOAN | DUTY_LOCK, false);
    pthread_mutex_unlock(&loan.mutex);
}

static bool is_one_channel(channel_set scope) {
    return scope && !(scope & (scope - 1));
}

static struct engine *lowest_engine(channel_set scope) {
    return &engines[__builtin_ctz(scope)];
}

/* A channel opens only under all the locks, so the set of open ones is read after the first lock
 * has been taken, when it can no longer change. */
static NOINLINE void acquire_several(channel_set scope) {
    if (!scope) return;
    lock_acquire(&lowest_engine(scope)->lock);
    for_each_channel (index, scope & (scope - 1) & channels_open())
        lock_acquire(&engines[index].lock);
}

static ALWAYS_INLINE void acquire(channel_set scope) {
    if (likely(is_one_channel(scope)))
        lock_acquire(&lowest_engine(scope)->lock);
    else
        acquire_several(scope);
    current_call.scope = scope;
}

static NOINLINE void release_several(channel_set scope) {
    for_each_channel (index, scope & channels_open()) engine_leave(&engines[index]);
}

static ALWAYS_INLINE void release(void) {
    channel_set scope = current_call.scope;
    if (likely(is_one_channel(scope)))
        engine_leave(lowest_engine(scope));
    else
        release_several(scope);
}

static NOINLINE void enter_slowly(channel_set scope) {
    open_call();
    /* Observers keep one record for the process, so an observed call takes all the locks. */
    if (call_has_duty(DUTY_LOCK))
        acquire(call_has_duty(DUTY_PROFILE | DUTY_OBSERVE) ? WHOLE_PROCESS : scope);
    if (call_has_duty(DUTY_PROFILE)) call_profiler->enter();
}

static NOINLINE void leave_slowly(void) {
    if (call_has_duty(DUTY_PROFILE)) call_profiler->leave();
    if (call_has_duty(DUTY_LOCK)) return release();
    atomic_store_explicit(&call_is_open, false, memory_order_release); /* as in call_leave() */
}

static ALWAYS_INLINE bool only_locks(void) {
    return atomic_load_explicit(&call_duties, memory_order_relaxed) == DUTY_LOCK;
}

SHORT_PATH void call_enter_with_duties(channel_set scope) {
    if (likely(only_locks() && is_one_channel(scope) &&
               lock_acquire_by_bias(&lowest_engine(scope)->lock)))
        current_call.scope = scope;
    else
        enter_slowly(scope);
}

SHORT_PATH void call_leave_with_duties(void) {
    if (likely(only_locks() && is_one_channel(current_call.scope)))
        engine_leave(lowest_engine(current_call.scope));
    else
        leave_slowly();
}

void call_end_lockless(void) {
    if (current_call.is_lockless) open_call();
    current_call.is_lockless = false;
}

bool call_try_hold(struct engine *engine) {
    if (call_has_duty(DUTY_LOCK) && !lock_try(&engine->lock)) return false;
    current_call.scope = engine_set(engine);
    return true;
}

channel_set call_hold(channel_set scope) {
    channel_set held = call_scope();
    if (held == scope || !call_has_duty(DUTY_LOCK)) return held;
    if (scope & channels_open() & ~held) {
        release();
        acquire(scope);
    } else {
        release_several(held & ~scope);
        current_call.scope = scope;
    }
    return held;
}

struct call call_suspend(void) {
    struct call suspended = current_call;
    if (call_has_duty(DUTY_LOCK))
        release();
    else if (!suspended.is_lockless)
        suspended.scope = WHOLE_PROCESS;
    current_call.scope = 0;
    current_call.is_lockless = false;
    return suspended;
}

/* A call that was made meanwhile, by a user's callback, has closed the library behind it. */
void call_resume(struct call suspended) {
    current_call = suspended;
    if (suspended.is_lockless) return;
    open_call();
    if (call_has_duty(DUTY_LOCK)) acquire(suspended.scope);
    if (call_has_duty(DUTY_PROFILE)) call_profiler->resume();
}

void call_set_locking(bool on) {
    bool was_on = call_has_duty(DUTY_LOCK);
    if (on && !was_on) acquire(WHOLE_PROCESS);
    pthread_mutex_lock(&loan.mutex);
    atomic_store_explicit(&call_is_open, true, memory_order_relaxed);
    set_duties(DUTY_LOCK, on);
    set_duties(DUTY_LOAN, false);
    pthread_mutex_unlock(&loan.mutex);
    if (was_on && !on) release();
}

/* An observed call does not note that it is open, and its cost hides that of the locks. */
void call_prepare_loans(void) {
    if (call_has_duty(DUTY_LOCK)) return;
    if (call_has_duty(DUTY_PROFILE | DUTY_OBSERVE) ||
        !membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED))
        call_set_locking(true);
}

static bool is_open(void) {
    /* Acquire: all that the latest call has written. */
    return atomic_load_explicit(&call_is_open, memory_order_acquire);
}

bool call_borrow(void) {
    pthread_mutex_lock(&loan.mutex);
    if (!call_has_duty(DUTY_LOCK) && !is_open()) {
        set_duties(DUTY_LOAN, true);
        if (membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED) && !is_open())
            set_duties(DUTY_LOCK, true);
        else
            set_duties(DUTY_LOAN, false);
    }
    bool is_lent = loan.is_in_use = call_has_duty(DUTY_LOCK);
    pthread_mutex_unlock(&loan.mutex);
    return is_lent;
}

void call_give_back(void) {
    pthread_mutex_lock(&loan.mutex);
    loan.is_in_use = false;
    pthread_mutex_unlock(&loan.mutex);
}
