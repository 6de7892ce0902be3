/* A rank with a CPU of its own spins for some microseconds, yields for `wait_awake_ms`, and then
 * sleeps. Where ranks outnumber CPUs it does not spin, since its peer may need this very CPU. Two
 * things that yields show can change that: a CPU that nobody else wants, as when the other ranks
 * sleep, and a CPU that other work keeps for whole time slices. */
#include "progress/idle.h"

#include "config/parameters.h"

#include <sched.h>
#include <sys/resource.h>

enum {
    SPINS = 512,          /* some microseconds, in which most answers come */
    QUIET_NS = 2000000,   /* after news that did not end the wait, in case more follows */
    CROWDED_YIELDS = 200, /* counted, not timed, since others use the CPU in between */
    SLICE_NS = 1000000,   /* about the shortest time slice */
    SMALL_CROWD = 12,
    UNTIMED_YIELDS = 15,
    /* Yields between two counts of this thread's context switches. */
    CROWDED_CENSUS = 64,
    LONELY_CENSUS = 2,
    /* For tests that fail. */
    PROMPT_YIELDS = 32,
    MOST_TESTS_PER_YIELD = 256,
    WORK_NS = 1000, /* a longer time between two tests is the program's own work */
    WORK_PER_YIELD_NS = 100000,
};

static struct { bool is_crowded, takes_census, may_prefer_sleep; } host;

void idle_configure(int ranks, int cpus) {
    bool crowded = ranks > cpus;
    host.is_crowded = parameters.mpi_yield_when_idle < 0 ? crowded : parameters.mpi_yield_when_idle;
    host.takes_census = crowded && parameters.mpi_yield_when_idle < 0;
    /* With many ranks crowded together, waking each other costs more than the time slices that
     * yields lose, and the wake-ups themselves make yields slow. */
    host.may_prefer_sleep = !crowded || ranks <= SMALL_CROWD;
}

static void set_crowded(struct engine *engine, bool is_crowded) {
    engine->is_crowded = is_crowded;
    engine->spin_limit = is_crowded ? 0 : SPINS;
    engine->yields_to_census = is_crowded ? CROWDED_CENSUS : LONELY_CENSUS;
    if (!is_crowded) engine->untimed_yields_left = 0;
}

void idle_open(struct engine *engine) {
    set_crowded(engine, host.is_crowded);
}

/* The time awake counts from the start of the wait, and not from the latest news. Otherwise a few
 * frames a second, such as the stall detector's, would keep a long wait from ever sleeping. */
bool idle_should_sleep(const struct engine *engine, const struct waiter *waiter, unsigned yields,
                       int64_t quiet_since_ns, int64_t now_ns) {
    if (now_ns < engine->sleep_at_once_until_ns) return true;
    if (host.is_crowded) return yields > CROWDED_YIELDS;
    int64_t awake_ns = parameters.wait_awake_ms * 1000000;
    return now_ns - waiter->since_ns > awake_ns &&
           now_ns - quiet_since_ns > min64(QUIET_NS, awake_ns);
}

/* The kernel counts a yield as an involuntary switch only if another thread took the CPU. */
static void take_census(struct engine *engine) {
    struct rusage usage;
    bool is_known = getrusage(RUSAGE_THREAD, &usage) == 0;
    set_crowded(engine, !is_known || usage.ru_nivcsw != engine->switches);
    if (is_known) engine->switches = usage.ru_nivcsw;
}

/* Beside a process that computes, a yield gives away a whole time slice, while a sleeper is let in
 * as soon as it is woken. So once most of the recent time has gone in slow yields, and not just in
 * one to a daemon, waits go straight to sleep for a while. */
static void learn_from_time(struct engine *engine, int64_t began, int64_t took) {
    enum { MOST_PER_YIELD = 8 * SLICE_NS, PATIENCE = 16 * SLICE_NS, REST = 200 * SLICE_NS };
    int64_t since_slow = began - engine->last_slow_ns;
    if (took < SLICE_NS) {
        if (engine->is_crowded && since_slow > PATIENCE)
            engine->untimed_yields_left = UNTIMED_YIELDS;
        return;
    }
    engine->lost_ns = max64(engine->lost_ns - since_slow, 0) + min64(took, MOST_PER_YIELD);
    engine->last_slow_ns = began + took;
    if (engine->lost_ns > PATIENCE)
        engine->sleep_at_once_until_ns = engine->last_slow_ns + REST + 8 * min64(took, REST);
}

void idle_yield(struct engine *engine, int64_t now_ns) {
    struct call call = call_suspend();
    sched_yield();
    call_resume(call);
    if (now_ns) learn_from_time(engine, now_ns, host.may_prefer_sleep ? clock_ns() - now_ns : 0);
    if (host.takes_census && --engine->yields_to_census == 0) take_census(engine);
}

/* A program that tests in a tight loop is waiting, probably for a rank that needs this CPU. So it
 * yields at each test, and less often once many yields have brought nothing. A program that works
 * between its tests has a use for the CPU, and yields only now and then. */
void idle_after_test(struct engine *engine) {
    struct test_pace *pace = &engine->test_pace;
    if (!host.is_crowded || pace->tests_to_skip-- > 0) return;
    int64_t now = clock_ns();
    bool has_worked = now - pace->tested_ns > WORK_NS;
    pace->tested_ns = now;
    pace->tests_to_skip = 0;
    if (has_worked && now - pace->yielded_ns < WORK_PER_YIELD_NS) return;
    idle_yield(engine, 0);
    pace->tested_ns = pace->yielded_ns = clock_ns();
    if (!has_worked) pace->vain_yields = (int)min64(pace->vain_yields + 1, MOST_TESTS_PER_YIELD);
    int beyond = pace->vain_yields - PROMPT_YIELDS;
    if (!engine->is_crowded)
        pace->tests_to_skip = has_worked ? 0 : MOST_TESTS_PER_YIELD;
    else if (beyond > 0 && !has_worked)
        pace->tests_to_skip = (int)min64(beyond * beyond / 4, MOST_TESTS_PER_YIELD);
}

bool wait_yield_first(struct engine *engine) {
    if (!engine->untimed_yields_left || call_has_duty(~0U)) return false;
    engine->untimed_yields_left--;
    sched_yield();
    return true;
}
