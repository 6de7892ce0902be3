/* A loop of tests skips most looks at the timers and sockets, but the first test after a pause
 * does not, wherever the loop stopped. */
#include "expect.h"
#include "progress/event_loop.h"
#include "progress/wait.h"

enum { LOOP = 1000, STOPS = 4, SEVERAL_TICKS_NS = 40000000 };

static int firings;

static void count_firing(struct timer *timer) {
    (void)timer;
    firings++;
}

int main(void) {
    EXPECT_EQUAL(wait_init(1, 1), 0);
    struct timer timer = {.fire = count_firing};
    for (int stop = 0; stop < STOPS; stop++) {
        for (int i = 0; i < LOOP + stop; i++) progress_test_messages(process_engine);
        timer_start(process_engine, &timer, SEVERAL_TICKS_NS);
        while (clock_ns() < events_next_due(process_engine)) continue;
        progress_test_messages(process_engine);
        EXPECT_EQUAL(firings, stop + 1);
    }
    wait_finalize();
    return 0;
}
