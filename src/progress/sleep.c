/* MPI promises that an operation advances while the process is in any call, so a thread that waits
 * on one channel must also serve those that no thread is serving. It must not disturb those that
 * are served, and tells them apart without their locks:
 *
 *   this thread held its lock last          nobody else is using it: poll it, and sleep on it
 *   nobody has polled it for a millisecond  poll it, after which this thread has held it last
 *   otherwise                               leave it, and look again after a nap
 *
 * At most one thread sleeps on a channel. Any other thread that uses the channel wakes it, because
 * it may have taken the news or added a timer. Only one lock is held at a time here, so their order
 * does not matter. */
#include "progress/sleep.h"

#include "config/parameters.h"
#include "progress/event_loop.h"

enum {
    MILLISECOND_NS = 1000000,
    NEGLECT_NS = 900000,
    SECOND_LOOK_NS = MILLISECOND_NS, /* a thousand times what a store needs to reach other cores */
    SHORTEST_NAP_NS = MILLISECOND_NS,
    LONGEST_NAP_NS = 50 * MILLISECOND_NS,
    LONGEST_PROGRESS_NAP_NS = 8 * MILLISECOND_NS,
};

static bool has_locks(void) {
    return call_has_duty(DUTY_LOCK);
}

static bool was_last_mine(struct engine *engine) {
    return !has_locks() || lock_was_last_mine(&engine->lock);
}

/* Whether nobody has polled the engine since the last look at its count. The count is in a cache
 * line that the channel's own thread writes, so all other threads together look once a millisecond.
 */
static bool is_neglected(struct engine *engine, int64_t now_ns) {
    if (now_ns - atomic_load_explicit(&engine->seen_ns, memory_order_relaxed) < NEGLECT_NS)
        return false;
    atomic_store_explicit(&engine->seen_ns, now_ns, memory_order_relaxed);
    unsigned polls = atomic_load_explicit(&engine->poll_count, memory_order_relaxed);
    return atomic_exchange_explicit(&engine->seen_poll_count, polls, memory_order_relaxed) == polls;
}

static bool needs_visit(struct engine *engine, int64_t now_ns) {
    if (engine_has_sleeper(engine)) return false;
    return was_last_mine(engine) || (now_ns && is_neglected(engine, now_ns));
}

/* Wakes nobody, for a holder that has changed nothing. */
static void leave_quietly(void) {
    if (!has_locks()) return;
    for_each_channel (index, current_call.scope & channels_open())
        lock_release(&engines[index].lock);
    current_call.scope = 0;
}

static bool poll_and_leave(struct engine *engine, int64_t now_ns) {
    bool busy = now_ns && events_tend(engine, now_ns);
    busy |= events_poll(engine);
    call_hold(0);
    return busy;
}

static bool visit(struct engine *engine, int64_t now_ns) {
    return call_try_hold(engine) && poll_and_leave(engine, now_ns);
}

channel_set channels_visit(channel_set channels, int64_t now_ns) {
    channel_set chosen = 0, busy = 0;
    for_each_channel (index, channels & channels_open())
        if (needs_visit(&engines[index], now_ns)) chosen |= 1U << index;
    if (!chosen) return 0;
    struct call call = call_suspend();
    for_each_channel (index, chosen)
        if (visit(&engines[index], now_ns)) busy |= 1U << index;
    call_resume(call);
    return busy;
}

/* One sleep, which may be made of several naps. A channel is armed once its transports have been
 * told to make a descriptor ready when there is news, and this thread is its sleeper. */
struct slumber {
    const struct waiter *waiter;
    channel_set armed;
    int64_t next_due_ns; /* of the armed channels' timers */
    int64_t idle_since_ns;
    /* News that was on its way while a channel was armed wakes nobody (memory/doorbell.h). So the
     * naps are short until the channels have been polled after this time. */
    int64_t second_look_ns;
    bool is_disturbed; /* another thread has used an armed channel */
};

static void set_sleeper(struct engine *engine, bool has_sleeper) {
    atomic_store_explicit(&engine->has_sleeper, has_sleeper, memory_order_relaxed);
    engine->must_interrupt = has_sleeper;
}

static bool any_wait_is_over(struct engine *engine) {
    list_for_each (node, &engine->waiters) {
        const struct waiter *waiter = waiter_at(node);
        if (waiter->channels == engine_set(engine) && waiter_is_over(waiter)) return true;
    }
    return false;
}

/* Ends this thread's time as the sleeper. False if another thread has used the channel meanwhile.
 */
static bool reenter(struct slumber *slumber, struct engine *engine) {
    call_hold(engine_set(engine));
    bool is_undisturbed = engine->must_interrupt;
    slumber->is_disturbed |= !is_undisturbed;
    set_sleeper(engine, false);
    return is_undisturbed;
}

static void wake_up(struct slumber *slumber, struct engine *engine) {
    slumber->armed &= ~engine_set(engine);
    events_disarm(engine);
    watches_poll(engine);
    events_tend(engine, clock_ns());
    call_hold(0);
}

/* Polls an armed engine a last time, and leaves it. False if there is news. */
static bool settle(struct slumber *slumber, struct engine *engine, bool is_safe) {
    if (!is_safe || events_poll(engine) || any_wait_is_over(engine)) {
        wake_up(slumber, engine);
        return false;
    }
    slumber->armed |= engine_set(engine);
    slumber->next_due_ns = min64(slumber->next_due_ns, events_next_due(engine));
    engine->sleeps++;
    set_sleeper(engine, true);
    leave_quietly();
    return true;
}

/* Arms the engine if this thread may sleep on it, and otherwise visits it if that is due. False if
 * there is news. The engine may have just opened, so only its atomic fields are read unlocked. */
static bool prepare(struct slumber *slumber, unsigned index, int64_t now_ns) {
    struct engine *engine = &engines[index];
    channel_set channel = 1U << index;
    if (slumber->armed & channel) return settle(slumber, engine, reenter(slumber, engine));
    if (slumber->waiter->channels & channel)
        call_hold(channel);
    else if (engine_has_sleeper(engine) || !was_last_mine(engine))
        return !(needs_visit(engine, now_ns) && visit(engine, now_ns));
    else if (!call_try_hold(engine))
        return true;

    if (engine_has_sleeper(engine) || (engine->leader && engine->leader != slumber->waiter)) {
        leave_quietly();
        return true;
    }
    /* The progress thread leaves some tasks for the program, whose threads must be free to come
     * from the other channels. */
    if (!list_is_empty(&engine->tasks) && (channels_open() != 1 || !progress_thread_is_current()))
        return !poll_and_leave(engine, now_ns);
    bool is_safe = events_arm(engine);
    slumber->second_look_ns = clock_ns() + SECOND_LOOK_NS;
    return settle(slumber, engine, is_safe);
}

/* False if there is news already. */
static bool prepare_all(struct slumber *slumber, int64_t now_ns) {
    slumber->next_due_ns = INT64_MAX;
    for_each_channel (index, channels_open())
        if (!prepare(slumber, index, now_ns)) return false;
    /* A wait on several channels needs all their locks for its test. A peer that another thread
     * gave up before this one was armed has woken nobody, so the test includes failure. */
    call_hold(slumber->waiter->channels);
    bool is_over = waiter_is_over(slumber->waiter) || waiter_failure(slumber->waiter);
    leave_quietly();
    return !is_over;
}

/* Naps grow with the time spent idle, so a long wait costs little, and a neglected channel waits
 * for a small share of it. The progress thread must take over soon after the program has left MPI,
 * so its naps grow only while the program sleeps too. */
static int64_t next_nap_ns(struct slumber *slumber, int64_t now_ns) {
    int64_t longest = LONGEST_NAP_NS;
    if (progress_thread_is_current()) {
        longest = LONGEST_PROGRESS_NAP_NS;
        for_each_channel (index, channels_open())
            if (!engine_has_sleeper(&engines[index])) slumber->idle_since_ns = now_ns;
    }
    return min64(SHORTEST_NAP_NS + (now_ns - slumber->idle_since_ns) / 8, longest);
}

/* A time-out that finds no news sleeps on without arming again. */
bool channels_sleep(const struct waiter *waiter, int64_t idle_since_ns) {
    struct slumber slumber = {.waiter = waiter, .idle_since_ns = idle_since_ns};
    struct call call = call_suspend();
    channel_set with_timers = 0;
    for (int64_t now = clock_ns(); !with_timers && prepare_all(&slumber, now);) {
        int64_t until = slumber.next_due_ns;
        if (now < slumber.second_look_ns) until = min64(until, slumber.second_look_ns);
        if (parameters.wait_sleep_limit_ms)
            until = min64(until, now + parameters.wait_sleep_limit_ms * MILLISECOND_NS);
        if (slumber.armed != channels_open())
            until = min64(until, now + next_nap_ns(&slumber, now));
        if (events_sleep(slumber.armed, until)) break;
        now = clock_ns();
        if (now >= slumber.next_due_ns) with_timers = slumber.armed;
    }
    for_each_channel (index, slumber.armed) {
        reenter(&slumber, &engines[index]);
        wake_up(&slumber, &engines[index]);
    }
    /* The wait loop would take a timer's tasks for news, and spin again after each of them. */
    for_each_channel (index, with_timers) visit(&engines[index], 0);
    call_resume(call);
    return !slumber.is_disturbed;
}
