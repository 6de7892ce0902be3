/* When a wait sleeps and when a failed test yields. The clock, the yield and the sleep are this
 * file's own, so no real time passes and the host's load has no part. */
#include "config/parameters.h"
#include "expect.h"
#include "progress/wait.h"

#include <poll.h>
#include <sched.h>
#include <sys/resource.h>
#include <time.h>

static const int64_t US = 1000, MS = 1000000, SECOND = 1000000000;

static struct {
    int64_t now_ns, slept_ns, first_sleep_ns;
    long yields;
    int64_t news_ns, news_period_ns; /* news that wakes a sleeper, and does not end its wait */
    int64_t end_ns;
    bool end_is_silent; /* as when the writer of a flag has just missed the sleeper */
} world;

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved */
int clock_gettime(clockid_t clock, struct timespec *time) {
    (void)clock;
    world.now_ns += 20;
    *time = (struct timespec){world.now_ns / SECOND, world.now_ns % SECOND};
    return 0;
}

int sched_yield(void) {
    world.yields++;
    world.now_ns += 5 * US;
    return 0;
}

/* Every yield has given the CPU away. */
int getrusage(__rusage_who_t who, struct rusage *usage) {
    (void)who;
    *usage = (struct rusage){.ru_nivcsw = world.yields};
    return 0;
}

int ppoll(struct pollfd *fds, nfds_t count, const struct timespec *limit, const sigset_t *mask) {
    (void)fds, (void)count, (void)mask;
    if (!world.first_sleep_ns) world.first_sleep_ns = world.now_ns;
    if (world.end_is_silent) world.end_ns = min64(world.end_ns, world.now_ns + 10 * US);
    int64_t woken_ns = min64(world.news_ns, world.end_is_silent ? INT64_MAX : world.end_ns);
    int64_t until_ns = limit ? world.now_ns + limit->tv_sec * SECOND + limit->tv_nsec : INT64_MAX;
    int64_t end_ns = max64(min64(woken_ns, until_ns), world.now_ns);
    EXPECT(end_ns < INT64_MAX);
    world.slept_ns += end_ns - world.now_ns;
    world.now_ns = end_ns;
    return woken_ns <= until_ns;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static bool take_news(struct poller *poller) {
    (void)poller;
    if (world.now_ns < world.news_ns) return false;
    world.news_ns = world.news_period_ns ? world.now_ns + world.news_period_ns : INT64_MAX;
    return true;
}

static bool has_ended(void *subject) {
    (void)subject;
    return world.now_ns >= world.end_ns;
}

static void begin(int ranks, int cpus) {
    static struct poller poller = {.poll = take_news};
    world = (__typeof__(world)){.now_ns = world.now_ns + SECOND, .news_ns = INT64_MAX};
    EXPECT_EQUAL(wait_init(ranks, cpus), 0);
    poller_add(process_engine, &poller);
}

static void wait_for(int64_t duration_ns) {
    world.end_ns = world.now_ns + duration_ns;
    EXPECT_EQUAL(wait_until(process_engine, &(struct wait_kind){.is_over = has_ended}, NULL), 0);
    wait_finalize();
}

static void stays_awake_through_imbalance(void) {
    begin(128, 128);
    wait_for(25 * MS);
    EXPECT_EQUAL(world.first_sleep_ns, 0);
}

static void long_wait_is_cheap_despite_news(void) {
    begin(128, 128);
    world.news_period_ns = 100 * MS;
    world.news_ns = world.now_ns + world.news_period_ns;
    wait_for(3 * SECOND);
    EXPECT(world.slept_ns > 3 * SECOND / 100 * 95);
}

static void finds_a_store_that_rang_no_doorbell(void) {
    begin(128, 128);
    world.end_is_silent = true;
    wait_for(SECOND);
    EXPECT(world.first_sleep_ns && world.now_ns < world.first_sleep_ns + 2 * MS);
}

static long yields_in(int tests, int64_t work_ns) {
    long before = world.yields;
    for (int test = 0; test < tests; test++) {
        world.now_ns += work_ns;
        EXPECT(!progress_test_messages(process_engine));
    }
    return world.yields - before;
}

static void crowded_tests_yield_where_it_helps(void) {
    begin(8, 2);
    EXPECT(yields_in(20, 0) >= 19);
    yields_in(10000, 0);
    long yields = yields_in(10000, 0);
    EXPECT(yields >= 10 && yields <= 100);

    world.news_ns = 0;
    EXPECT(progress_test_messages(process_engine));
    EXPECT(yields_in(20, 0) >= 19);
    yields = yields_in(1000, 2 * US);
    EXPECT(yields >= 10 && yields <= 25);
    wait_finalize();
}

static void tests_keep_a_cpu_of_their_own(void) {
    begin(2, 2);
    EXPECT_EQUAL(yields_in(1000, 0), 0);
    wait_finalize();
}

int main(void) {
    EXPECT_EQUAL(unsetenv("SLUICE_wait_awake_ms"), 0);
    EXPECT_EQUAL(setenv("SLUICE_wait_sleep_limit_ms", "0", true), 0);
    EXPECT_EQUAL(parameters_load(), 0);
    stays_awake_through_imbalance();
    long_wait_is_cheap_despite_news();
    finds_a_store_that_rang_no_doorbell();
    crowded_tests_yield_where_it_helps();
    tests_keep_a_cpu_of_their_own();
    parameters_unload();
    return 0;
}
