/* The wait loop.
 *
 *   spin --(nothing for a while)--> yield --(nothing for longer)--> arm, poll once more, sleep
 *
 * Of the threads that wait on one channel, one, the leader, does this. The others park on a futex,
 * and whoever holds the channel's lock wakes those whose wait is over. A thread that waits across
 * several channels never parks, since no other thread holds all the locks to test its wait. */
#include "progress/sleep.h"

#include "base/cpu.h"
#include "base/error.h"
#include "os/futex.h"
#include "progress/event_loop.h"
#include "progress/idle.h"

enum {
    TIGHT_SPINS = 64, /* with no pause, which can last as long as a cache line travels */
    POLLS_PER_VISIT = 64,
    POLLS_PER_CLOCK = 1024,
    LIVELY_VISITS = 1024,
};

static void (*idle_hook)(struct engine *engine, const struct waiter *waiter);

/* The lock, which the parked thread takes next, orders everything else and keeps `waiter` alive. */
static void unpark(struct engine *engine, struct waiter *waiter) {
    if (!atomic_exchange_explicit(&waiter->parked, 0, memory_order_relaxed)) return;
    engine->parked_count--;
    futex_wake(&waiter->parked);
}

static bool is_parked(struct waiter *waiter) {
    return atomic_load_explicit(&waiter->parked, memory_order_relaxed);
}

void waiters_reconsider(struct engine *engine) {
    list_for_each (node, &engine->waiters) {
        struct waiter *waiter = waiter_at(node);
        if (is_parked(waiter) && waiter_is_over(waiter)) unpark(engine, waiter);
    }
    if (!engine->must_interrupt) return;
    engine->must_interrupt = false;
    events_interrupt(engine);
}

void waiters_wake_all(struct engine *engine) {
    list_for_each (node, &engine->waiters) unpark(engine, waiter_at(node));
}

static void tell_profiler(const struct waiter *waiter) {
    if (call_has_duty(DUTY_PROFILE)) call_profiler->wait(waiter);
}

static void park(struct engine *engine, struct waiter *waiter) {
    if (!waiter->since_ns) waiter->since_ns = clock_ns();
    tell_profiler(waiter);
    atomic_store_explicit(&waiter->parked, 1, memory_order_relaxed);
    engine->parked_count++;
    struct call call = call_suspend();
    while (is_parked(waiter)) futex_wait(&waiter->parked, 1, FUTEX_FOR_EVER);
    call_resume(call);
    tell_profiler(waiter);
}

/* A program with one thread often waits on one communicator for something that first needs another.
 * So a channel on which a visit found news is visited after every idle poll, for a while. */
static NOINLINE bool visit_others(struct engine *engine, channel_set others, int64_t now_ns) {
    channel_set busy = channels_visit(others, now_ns);
    engine->lively_others |= busy;
    if (busy)
        engine->lively_visits_left = LIVELY_VISITS;
    else if (engine->lively_others && --engine->lively_visits_left == 0)
        engine->lively_others = 0;
    return busy;
}

/* What a poll leaves out most of the time: descriptors, timers and the other channels. */
static bool look_around(struct engine *engine, int64_t now_ns) {
    bool busy = now_ns && events_tend(engine, now_ns);
    channel_set others = channels_open() & ~engine_set(engine);
    return (others && visit_others(engine, others, now_ns)) || busy;
}

static ALWAYS_INLINE unsigned next_poll_count(struct engine *engine) {
    return atomic_load_explicit(&engine->poll_count, memory_order_relaxed) + 1;
}

bool progress_poll(struct engine *engine) {
    unsigned count = next_poll_count(engine);
    atomic_store_explicit(&engine->poll_count, count, memory_order_relaxed);
    if (unlikely(count % POLLS_PER_VISIT == 0) &&
        look_around(engine, count % POLLS_PER_CLOCK ? 0 : clock_ns()))
        return true;
    return events_poll(engine) ||
           (unlikely(engine->lively_others) && visit_others(engine, engine->lively_others, 0));
}

SHORT_PATH bool progress_may_skip_poll(struct engine *engine) {
    unsigned count = next_poll_count(engine);
    if (unlikely(count % POLLS_PER_VISIT == 0 || call_has_duty(DUTY_PROFILE) ||
                 engine->lively_others || !list_is_empty(&engine->waiters) ||
                 !list_is_empty(&engine->tasks)))
        return false;
    atomic_store_explicit(&engine->poll_count, count, memory_order_relaxed);
    return true;
}

static bool poll_for_test(struct engine *engine) {
    if (progress_poll(engine)) return true;
    int64_t now = events_clock_at_pace(engine);
    return now && look_around(engine, now);
}

void progress_test(struct engine *engine) {
    if (poll_for_test(engine)) return;
    if (engine->is_crowded || lock_is_wanted(&engine->lock)) idle_yield(engine, 0);
}

bool progress_test_messages(struct engine *engine) {
    if (poll_for_test(engine)) {
        idle_after_news(engine);
        return true;
    }
    if (lock_is_wanted(&engine->lock))
        idle_yield(engine, 0);
    else
        idle_after_test(engine);
    return false;
}

/* What a polling thread has done since anything last happened. */
struct idleness {
    unsigned spins, yields;
    int64_t since_ns;
};

/* True if something turned up meanwhile. */
static bool give_up_cpu(struct engine *engine, struct waiter *waiter, struct idleness *idle) {
    if (!idle->yields && wait_yield_first(engine)) {
        idle->yields++;
        return false;
    }
    int64_t now = clock_ns();
    if (!waiter->since_ns) waiter->since_ns = now;
    if (!idle->since_ns) idle->since_ns = now;
    progress_note_waiting(now - idle->since_ns, now);
    /* The first yield is usually enough, and is spared the system call for descriptors. */
    if (idle->yields++ && look_around(engine, now)) return true;

    /* If another thread sleeps on the leader's channel, the leader only yields. Releasing the lock
     * wakes that thread, which then leaves the channel for the leader to sleep on. */
    if ((engine->leader == waiter && engine_has_sleeper(engine)) ||
        !idle_should_sleep(engine, waiter, idle->yields, idle->since_ns, now)) {
        idle_yield(engine, now);
        return false;
    }
    if (idle_hook) idle_hook(engine, waiter);
    channels_sleep(waiter, idle->since_ns);
    return false;
}

static void attend_to_duties(struct engine *engine, struct waiter *waiter) {
    tell_profiler(waiter);
    if (!call_has_duty(DUTY_LOCK)) return;
    bool is_wanted = false;
    for_each_channel (index, waiter->channels & channels_open()) {
        if (engines[index].parked_count) waiters_reconsider(&engines[index]);
        is_wanted |= lock_is_wanted(&engines[index].lock);
    }
    if (is_wanted) idle_yield(engine, 0);
}

static NOINLINE bool poll_several(channel_set channels) {
    bool busy = false;
    for_each_channel (index, channels & channels_open()) busy |= progress_poll(&engines[index]);
    return busy;
}

/* Polls until the wait is over, has failed, or a leader has lost its place. */
static ALWAYS_INLINE int keep_polling(struct engine *engine, struct waiter *waiter, bool leads) {
    struct idleness idle = {0};
    while (!leads || engine->leader == waiter) {
        bool busy = leads ? progress_poll(engine) : poll_several(waiter->channels);
        if (waiter_is_over(waiter)) break;
        if (unlikely(call_has_duty(~0U))) attend_to_duties(engine, waiter);
        if (!busy && idle.spins < engine->spin_limit) {
            if (idle.spins++ >= TIGHT_SPINS) cpu_relax();
            continue;
        }
        TRY(waiter_failure(waiter));
        if (busy || give_up_cpu(engine, waiter, &idle))
            idle = (struct idleness){0};
        else
            tell_profiler(waiter); /* the next poll may end it */
    }
    return MPI_SUCCESS;
}

static ALWAYS_INLINE int lead_or_park(struct engine *engine, struct waiter *waiter) {
    /* A leader on this thread is suspended beneath us, in a user's callback. */
    if (likely(!engine->leader) || engine->leader->thread == waiter->thread) {
        engine->leader = waiter;
        return keep_polling(engine, waiter, true);
    }
    if (progress_poll(engine) || waiter_is_over(waiter) || !engine->leader) return MPI_SUCCESS;
    TRY(waiter_failure(waiter));
    park(engine, waiter);
    return MPI_SUCCESS;
}

static NOINLINE void pass_on_lead(struct engine *engine) {
    list_for_each (node, &engine->waiters) {
        if (is_parked(waiter_at(node))) return unpark(engine, waiter_at(node));
    }
}

/* The call holds `channels`, of which `engine` has the lowest. */
static ALWAYS_INLINE int wait_holding(struct engine *engine, channel_set channels,
                                      const struct wait_kind *kind, void *subject) {
    struct waiter waiter = {
        .kind = kind,
        .subject = subject,
        .channels = channels,
        .call = current_call,
        .thread = thread_identity(),
        .serial = ++engine->wait_count,
    };
    list_append(&engine->waiters, &waiter.node);
    int error;
    do {
        error = channels == engine_set(engine) ? lead_or_park(engine, &waiter)
                                               : keep_polling(engine, &waiter, false);
    } while (!error && !waiter_is_over(&waiter));
    list_remove(&waiter.node);

    if (engine->leader == &waiter) engine->leader = NULL;
    if (unlikely(engine->parked_count) && !engine->leader) pass_on_lead(engine);
    return error;
}

/* Taking back the locks that the call held lets other threads in, and they may undo what it waited
 * for, so the test is repeated afterwards. */
int wait_across(channel_set channels, const struct wait_kind *kind, void *subject) {
    int error = MPI_SUCCESS;
    while (!error && !kind->is_over(subject)) {
        channel_set held = call_hold(channels);
        error = wait_holding(&engines[__builtin_ctz(channels)], channels, kind, subject);
        call_hold(held);
    }
    return error;
}

int wait_until(struct engine *engine, const struct wait_kind *kind, void *subject) {
    channel_set channel = engine_set(engine);
    if (unlikely(call_has_duty(DUTY_LOCK) && current_call.scope != channel))
        return wait_across(channel, kind, subject);
    return kind->is_over(subject) ? MPI_SUCCESS : wait_holding(engine, channel, kind, subject);
}

struct waiter *waiter_next(const struct waiter *waiter) {
    int first = waiter ? __builtin_ctz(waiter->channels) : -1;
    if (waiter && waiter->node.next != &engines[first].waiters) return waiter_at(waiter->node.next);
    for_each_channel (index, channels_open() & WHOLE_PROCESS << (first + 1))
        if (!list_is_empty(&engines[index].waiters)) return waiter_at(engines[index].waiters.next);
    return NULL;
}

unsigned wait_poll_count(void) {
    unsigned count = 0;
    for_each_channel (index, channels_open())
        count += atomic_load_explicit(&engines[index].poll_count, memory_order_relaxed);
    return count;
}

void wait_on_idle(void (*hook)(struct engine *engine, const struct waiter *waiter)) {
    idle_hook = hook;
}

int wait_init(int ranks, int cpus) {
    idle_configure(ranks, cpus);
    return engine_open(0);
}

void wait_finalize(void) {
    idle_hook = NULL;
    engines_close();
}
