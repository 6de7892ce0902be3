/* What a waiting thread does with its CPU: spin, yield or sleep. */
#pragma once

#include "progress/waiter.h"

/* Of this host. With more ranks than CPUs for them, spinning may only delay a peer. */
void idle_configure(int ranks, int cpus);
void idle_open(struct engine *engine);

/* Whether a wait that has had no news for so many yields, and since that time, should now sleep. */
bool idle_should_sleep(const struct engine *engine, const struct waiter *waiter, unsigned yields,
                       int64_t quiet_since_ns, int64_t now_ns);

/* After a test or a probe that found nothing. It may yield. */
void idle_after_test(struct engine *engine);

/* After one that found something: the next few that fail are worth a yield each. */
static inline void idle_after_news(struct engine *engine) {
    if (engine->is_crowded) engine->test_pace.tests_to_skip = engine->test_pace.vain_yields = 0;
}

/* Suspends the call, and gives the CPU to any other thread that wants it. What that shows of the
 * host decides how later waits go. `now_ns` is 0 if the caller has no time at hand. */
void idle_yield(struct engine *engine, int64_t now_ns);
