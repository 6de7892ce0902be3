/* The modelled cores. Each is a coroutine with a clock of its own, and the one that is furthest
 * behind runs. So they act on shared memory in the order of modelled time, in every run alike. */
#pragma once

#include "machine.h"

struct core {
    int number;
    double now_ns;
};

/* The core that is running. */
extern struct core *core;

/* Runs `body` on each core, and returns when it has returned on all. */
void cores_run(void (*body)(void));

/* Lets the cores that are behind this one catch up. */
void core_keep_step(void);

/* For a loop that polls. If nothing has stirred this core since its last call, more polls would all
 * find the same, so it skips them until something does. */
void core_idle(void);
/* Something has happened, at the running core's time, that core `number` may be polling for. */
void core_stir(int number);

/* Waits for all cores, and sets their clocks to the latest. It costs nothing in the model. */
void cores_meet(void);

_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
