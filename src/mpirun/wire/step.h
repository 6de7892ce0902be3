/* Starting all agents as one step of Slurm. A step has one network id on Slingshot, one prolog and
 * one entry in the controller's books, so a step for each host would not do.
 *
 * The agents cannot share srun's streams. Each listens on a port and writes one line that says
 * where. The head then grows the usual tree, in which a parent calls its children instead of
 * starting them. An agent takes only a call that proves the private half of the key on its command
 * line, which is derived from the run's key. So no secret passes through srun. */
#pragma once

#include "os/auth.h"

#define STEP_AGENT_FLAG "--step-agent"
/* Stands between a host's name and the word by which its agent is called. */
#define STEP_CALL_MARK " at "

/* For the head. Once all agents wait, `grow` gets the hosts' numbers and marked names. */
void step_start(const int *numbers, int count, void (*grow)(const int *, char *const *, int));
void step_private_key(uint8_t key[AUTH_KEY_SIZE]);

/* For an agent: makes its parent's call its standard input and output, or exits. */
void step_await_parent(const char *public_key);
