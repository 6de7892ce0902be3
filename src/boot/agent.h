/* A rank's connection to the agent of mpirun on its host. */
#pragma once

#include "boot/protocol.h"

/* Starts an mpirun for this process alone, unless it is connected to one. */
int agent_require(void);
/* Ends the connection, if there is one, and waits for any mpirun that was started. */
void agent_leave(void);

/* Sends a message and waits for the one that answers it, whose payload the caller frees. */
int agent_ask(struct control_message *message, const void *payload, char **answer);

/* Sends RANK_FINDING; false if this rank was not started by mpirun. */
bool agent_send_finding(int count, const void *texts, size_t size);

/* Starts Sluice's mpirun with the `words` after the first, which it overwrites. `fd` becomes a
 * socket that leads to its standard input. */
int agent_start_mpirun(char **words, pid_t *pid, int *fd);

/* Whether a rank has started MPI, or has left the job for good. Only mpirun can tell. A question
 * does not block: `handler` gets the answer later, and must only take note of it. */
bool boot_knows_presence(void);
void boot_ask_presence(int rank);
void boot_on_presence(void (*handler)(int rank, enum presence presence));
