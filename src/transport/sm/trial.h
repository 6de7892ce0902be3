/* Which way of moving a large message is faster depends on the CPU, the kernel and the size, so
 * the receiver times both on real messages and keeps the winner. */
#pragma once

#include "base/compiler.h"

enum method { METHOD_PIPELINED, METHOD_DIRECT, METHOD_COUNT };

struct trial {
    enum method method;
    struct contest *contest; /* NULL if this message is not being timed */
    int64_t began_ns;        /* 0 if its time does not count */
};

/* Each method runs several times in a row: its first runs pay for the other's cache state. */
enum { RUNS_PER_METHOD = 7 };

/* The pipeline always runs first, whatever the last verdict was: the two ends of an exchange must
 * try the same method at the same time, since each works for both. */
struct contest {
    int messages, period;
    float speeds[RUNS_PER_METHOD]; /* of the method that is running */
    float pipelines_speed;
    enum method winner;
};

struct trials {
    /* For each power of two. A rank that sends while it receives has no idle core for the pipeline
     * to use, so that case has contests of its own. */
    struct contest contests[2][48];
    int in_flight;
    struct trial timed; /* the one under way, if it has a contest */
};

struct trial trial_begin(struct trials *trials, uint64_t size, bool is_exchange);
void trial_end(struct trials *trials, struct trial trial, uint64_t size);

/* For a message that does not go the way that its trial says. */
static inline void trial_void(struct trial *trial) {
    trial->began_ns = 0;
}
