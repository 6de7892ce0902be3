/* The agents directly below this one in the tree: starting each, and reporting its loss. */
#pragma once

#include "mpirun/agent/process.h"
#include "mpirun/schedulers/remote.h"
#include "mpirun/wire/callback.h"
#include "mpirun/wire/liveness.h"

/* An agent directly below this one, and the launcher that leads to it, such as ssh. In a step of
 * Slurm the two are apart: one child is srun, and each agent is a child with no process. */
struct child {
    struct list node;
    struct control_link link;
    struct liveness liveness;
    struct process process;
    struct source errors;
    struct bytes error_tail; /* the end of what both have written to standard error */
    struct alarm loss_report;
    struct agent_callback callback;
    struct agent_call call;
    int *numbers; /* its own host, then those below it */
    struct strings names;
    char *program;
    const char *advice;
    int stop_signal, wait_status;
    int awaited_agents; /* of a step, that have yet to say where they wait */
    bool is_step, uses_tcp, has_no_input, has_greeted, is_lost;
};

extern struct list children;

typedef void child_receiver(struct control_link *link, const struct control_message *message,
                            struct reader payload);

/* Starts an agent on the first of these hosts, which will start the others. */
struct child *child_start(const int *numbers, char *const *names, int count,
                          child_receiver *receive);
/* The parts of that, for step.c. child_run() frees the command. */
void child_init(struct child *child, const int *numbers, char *const *names, int count);
void child_run(struct child *child, struct remote_command remote);
/* Reports the cause for every host that is cut off. */
PRINTF_LIKE(2) void child_lose(struct child *child, const char *format, ...);
/* Call it once for each heartbeat. It reports the child lost if its link is cut. */
void child_check(struct child *child);
/* Tells them all to exit, and waits a little for them. */
void children_close(void);
