/* The two ways of a large message are timed again soon, since a first verdict comes from cold
 * buffers, and seldom from then on. Which of them wins is left to the benchmarks. */
#include "expect.h"
#include "transport/sm/trial.h"

enum { SIZE = 4 << 20, SOON = 40, MANY = 10000 };

/* Of the next `messages`, how many begin a run of timed ones. */
static int count_contests(int messages) {
    static bool was_timed;
    static struct trials trials;
    int contests = 0;
    for (int i = 0; i < messages; i++) {
        struct trial trial = trial_begin(&trials, SIZE, false);
        contests += trial.began_ns && !was_timed;
        was_timed = trial.began_ns;
        trial_end(&trials, trial, SIZE);
    }
    return contests;
}

int main(void) {
    EXPECT_EQUAL(count_contests(SOON), 2);
    int later = count_contests(MANY);
    EXPECT(later >= MANY / 1000 && later <= MANY / 400);
    return 0;
}
