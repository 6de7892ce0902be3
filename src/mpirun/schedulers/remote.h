/* The command that starts an agent on another host: the batch system's tool, or a remote shell. */
#pragma once

#include "mpirun/support.h"

struct remote_command {
    struct strings words, environment;
    int stop_signal;    /* makes it give up, since it ignores SIGTERM */
    bool lacks_streams; /* it is known to carry neither input nor output; see wire/callback.h */
    const char *advice; /* for when it fails, or NULL */
};

/* `login` is NAME, or NAME port N. The words end with `mpirun --agent`. */
struct remote_command remote_command_for(const char *login);
/* Whether all agents start together, as one step of Slurm. */
bool remote_starts_step(void);
/* The words end with `mpirun`. */
struct remote_command remote_command_for_step(const struct strings *names);
/* Whether an agent can start further agents. Most batch tools work only on the job's first host. */
bool remote_allows_tree(void);

/* Whether a variable of mpirun's, as NAME=value, must be sent to the agents. */
bool remote_sends_variable(const char *variable);
/* Whether the variable is about the GPUs or folders of mpirun's host, so that it stays there. Both
 * this and the next take NAME or NAME=value. */
bool remote_describes_head(const char *variable);
/* Whether a batch system sets the variable for each host, so that an agent keeps its own value. */
bool remote_is_per_host(const char *variable);
