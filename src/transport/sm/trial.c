#include "transport/sm/trial.h"

#include "progress/event.h"

#include <stdlib.h>

enum {
    /* A direct copy that is well behind after so few runs does not get the rest. */
    RUNS_TO_LOSE_CLEARLY = 3,
    /* The contest is held again now and then, since programs change phase and noise can pick the
     * wrong winner. At first that is soon: new buffers get faster with each message, which favours
     * the method that runs last. */
    SHORTEST_PERIOD = 32,
    PERIOD_GROWTH = 4,
    LONGEST_PERIOD = 512,
};

static const float CLEAR_LEAD = 1.15F;

struct trial trial_begin(struct trials *trials, uint64_t size, bool is_exchange) {
    int64_t power = min64(63 - __builtin_clzll(size | 1), LENGTH_OF(*trials->contests) - 1);
    struct contest *contest = &trials->contests[is_exchange][power];
    /* Behind another message, a time would mostly be that of the queue. Those behind it go its way,
     * so that the two methods do not take time from each other. */
    if (trials->in_flight++)
        return (struct trial){.method =
                                  trials->timed.contest ? trials->timed.method : contest->winner};

    if (contest->messages == contest->period) {
        contest->messages = 0;
        contest->period =
            min64(max64(contest->period * PERIOD_GROWTH, SHORTEST_PERIOD), LONGEST_PERIOD);
    }
    if (++contest->messages > METHOD_COUNT * RUNS_PER_METHOD)
        return (struct trial){.method = contest->winner};
    enum method method = contest->messages > RUNS_PER_METHOD ? METHOD_DIRECT : METHOD_PIPELINED;
    return trials->timed = (struct trial){method, contest, clock_ns()};
}

static int fastest_first(const void *a, const void *b) {
    return (*(const float *)a < *(const float *)b) - (*(const float *)a > *(const float *)b);
}

void trial_end(struct trials *trials, struct trial trial, uint64_t size) {
    struct contest *contest = trial.contest;
    trials->in_flight--;
    if (!contest) return;
    trials->timed.contest = NULL;
    if (!trial.began_ns) {
        contest->messages--;
        return;
    }
    int runs = (contest->messages - 1) % RUNS_PER_METHOD + 1;
    contest->speeds[runs - 1] = (float)size / (float)(clock_ns() - trial.began_ns + 1);
    qsort(contest->speeds, runs, sizeof *contest->speeds, fastest_first);
    /* The fastest run does not count, since a pipeline whose sender had a head start looks faster
     * than it is. */
    float typical = contest->speeds[RUNS_PER_METHOD / 3];
    if (trial.method == METHOD_PIPELINED) {
        contest->pipelines_speed = typical;
    } else if (runs == RUNS_PER_METHOD) {
        contest->winner = typical > contest->pipelines_speed ? METHOD_DIRECT : METHOD_PIPELINED;
    } else if (runs == RUNS_TO_LOSE_CLEARLY &&
               CLEAR_LEAD * contest->speeds[0] < contest->pipelines_speed) {
        contest->winner = METHOD_PIPELINED;
        contest->messages = METHOD_COUNT * RUNS_PER_METHOD;
    }
}
