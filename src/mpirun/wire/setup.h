/* What a new agent and its parent say first. */
#pragma once

#include "mpirun/support.h"
#include "os/auth.h"

/* Random, and known to all agents. Each job's secret is derived from it. */
extern uint8_t run_key[AUTH_KEY_SIZE];

/* A new agent writes a greeting: a line with its version and a public key. */
void setup_greet(int fd);
/* False if the line is something else, such as a login script's chatter. */
bool setup_is_greeting(const char *line);
/* Answers a greeting with the run's key and environment, which only that agent can read: srun and
 * rsh do not encrypt. Returns NULL, or a malloc'ed reason to refuse the agent. */
char *setup_put(struct bytes *payload, const char *greeting);
void setup_take(struct reader payload, int host);

/* The agent's last line of text says whether the answer came. Messages follow the first. The second
 * means that its launcher gives it no standard input, so it must be started again to call back. */
#define READY_LINE "sluice-agent-ready"
#define NO_INPUT_LINE "sluice-agent-has-no-input"
