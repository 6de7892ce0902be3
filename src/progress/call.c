#include "progress/waiter.h"

/* gcc takes the model from the definition, whatever the declaration says. */
_Thread_local struct call current_call __attribute__((tls_model("initial-exec")));
_Atomic unsigned call_duties = DUTY_LOCK;
struct code_range call_fortran_code;
const struct call_profiler *call_profiler;
const char PROGRESS_THREAD_NAME[] = "the progress thread";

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
    if (!call_has_duty(~(unsigned)DUTY_LOCK)) return acquire(scope);
    /* Observers keep one record for the process, so an observed call takes all the locks. */
    if (call_has_duty(DUTY_LOCK)) acquire(WHOLE_PROCESS);
    if (call_has_duty(DUTY_PROFILE)) call_profiler->enter();
}

static NOINLINE void leave_slowly(void) {
    if (call_has_duty(DUTY_PROFILE)) call_profiler->leave();
    if (call_has_duty(DUTY_LOCK)) release();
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
    struct call suspended = {current_call.name, current_call.site, call_scope(),
                             current_call.fortran_site};
    if (call_has_duty(DUTY_LOCK)) release();
    current_call.scope = 0;
    return suspended;
}

void call_resume(struct call suspended) {
    current_call = suspended;
    if (call_has_duty(DUTY_LOCK)) acquire(suspended.scope);
    if (call_has_duty(DUTY_PROFILE)) call_profiler->resume();
}

void call_set_locking(bool on) {
    if (on == call_has_duty(DUTY_LOCK)) return;
    if (on) acquire(WHOLE_PROCESS);
    atomic_fetch_xor_explicit(&call_duties, DUTY_LOCK, memory_order_relaxed);
    if (!on) release();
}
