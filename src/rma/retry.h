/* Some holders of a lock ring no doorbell when they leave: a network card cannot, and an accumulate
 * would be slowed by it. While this timer runs, a thread that waits for one of them sleeps only in
 * naps, which start short because such a hold mostly is. */
#pragma once

#include "progress/engine.h"

enum { FIRST_RETRY_NS = 16000, LONGEST_RETRY_NS = 1000000 };

/* It starts zeroed, and runs until timer_stop(). */
struct retry_timer {
    struct timer timer;
    struct engine *engine;
    int64_t delay_ns;
};

static inline void retry_again(struct timer *timer) {
    struct retry_timer *retry = container_of(timer, struct retry_timer, timer);
    timer_start(retry->engine, timer, retry->delay_ns);
    retry->delay_ns = min64(2 * retry->delay_ns, LONGEST_RETRY_NS);
}

static inline void retry_start(struct retry_timer *retry, struct engine *engine) {
    *retry = (struct retry_timer){{.fire = retry_again}, engine, FIRST_RETRY_NS};
    retry_again(&retry->timer);
}
