/* The tree of agents. Each host has one agent, which starts and watches its ranks. mpirun is the
 * agent of host 0, and also the head, which makes the decisions for the whole run.
 *
 *                 head + agent 0
 *                 /            \           each edge is the standard input and output
 *            agent 1          agent 4      of ssh or a batch system's tool, or else TCP;
 *            /     \             |         see callback.h and step.h
 *      agent 2   agent 3      agent 5
 *
 * A message for this same process is queued too, so no handler ever runs inside another. */
#pragma once

#include "mpirun/wire/link.h"

enum { ALL_HOSTS = -1, HOST_LIMIT = 1 << 16 };

/* The agents also pass on a rank's messages, which are numbered below these. */
enum tree_message {
    /* Between neighbours */
    TREE_SETUP = RANK_MESSAGE_COUNT, /* see setup.h */
    TREE_HEARTBEAT,
    TREE_PAUSE,          /* down; value: whether to stop reading the ranks' output */
    TREE_LOOKUP_ADDRESS, /* see addresses.c */
    TREE_ADDRESS,

    /* To the head */
    HOST_READY,   /* its cores, threads, packages and NUMA nodes */
    HOST_LOST,    /* why */
    HOST_STARTED, /* its ranks of the job */
    HOST_DONE,    /* they have ended, and all their output is sent; value: how many finalized */
    JOB_REFUSED,  /* value: exit status; why the ranks could not start */
    JOB_FAILED,   /* value: exit status; why */
    JOB_NONFATAL_EXIT,    /* the same after MPI_Finalize, where the other ranks may finish */
    JOB_JOINED,           /* a rank has initialised MPI; value: enum join_protocol */
    JOB_EXIT_BEFORE_INIT, /* a rank has ended before that; what to say if others wait for it */
    JOB_NOTE,             /* a line for standard error */
    JOB_OUTPUT,           /* value: 1 or 2; bytes, or none at the end */
    HOST_RECORD,          /* a rank's profile; see profile/keeper.h */
    HOST_CLOCK,           /* see profile/clocks.c */
    INPUT_TAKEN,          /* value: how many bytes, or -1 if the rank wants no more */

    /* To agents */
    /* The job to start; head/job.c has its format. */
    JOB_LAUNCH,
    JOB_SIGNAL, /* value: which; for all jobs */
    JOB_END,    /* value: the signal to send before SIGKILL */
    JOB_FORGET,
    JOB_PROFILE, /* ranks keep ledgers from now on; value: how many events each may hold */
    CLOCK_QUERY,
    INPUT_BYTES,   /* or none at the end */
    JOB_TERMINATE, /* value: a signal from outside that ends all jobs, with no time limit */

    /* To the head */
    HOST_SIGNALLED, /* value: the signal that an agent got from outside */
    JOB_CRASHED,    /* as JOB_FAILED, for a rank that a signal such as SIGSEGV has killed */
    JOB_RAN_APART,  /* what to say: ranks that cannot reach mpirun run MPI as jobs of one */

    /* To the head, which repeats it to all agents */
    JOB_FENCE, /* see pmi/fence.c */

    /* With mpi_ft_enable; see head/deaths.h. The last goes to agents, and the others to the head.
     */
    JOB_RANK_DIED,   /* value: exit status; why, and the rank's generation */
    HOST_AT_BARRIER, /* the head answers all agents with RANK_LAST_BARRIER */
    JOB_DEATHS,      /* value: the number of the first; a struct sluice_peer for each */

    /* For debugging. Those that start with JOB go to agents, and the others to the head. */
    JOB_STACKS,     /* value: a serial number */
    HOST_STACK,     /* value: that number; the stack of `rank`, as report/stack_tree.h takes it */
    HOST_PROCESSES, /* a program's path; the number and pid of each rank that runs it */
    JOB_RELEASE,    /* the debugger that started mpirun has found the ranks */
};

/* How a rank found its job. */
enum join_protocol { JOINED_BY_SLUICE = 1, JOINED_BY_PMI, JOINED_BY_PMIX };

typedef void message_handler(const struct control_message *message, struct reader payload);

extern int this_host;
extern const char *this_host_name;
/* The head's output is backed up, so ranks' output stays in their pipes. */
extern bool output_is_paused;

/* Makes this process the root. */
void tree_init_head(message_handler *to_head, message_handler *to_agent);
/* Makes it the child of whoever holds its standard streams. `orphaned` is called when that link
 * has ended, and what is sent up afterwards is dropped. */
void tree_init_agent(message_handler *to_agent, void (*orphaned)(void));

/* Both fill in `size`, and send_up() the host. */
void send_up(struct control_message message, const void *payload, size_t size);
void send_down(struct control_message message, const void *payload, size_t size);
/* To all agents, with no payload. */
void send_to_all(int type, int job, int value);
PRINTF_LIKE(2) void send_text_up(struct control_message message, const char *format, ...);
/* To the agent that is next on the way to `host`. It is for the two messages about addresses. */
void send_toward(int host, struct control_message message, const void *payload, size_t size);
/* Relays a message that is complete already. */
void tree_pass_up(const struct control_message *message, const void *payload);

/* Handles the queued messages, or if there are none runs a turn of the loop. */
void tree_turn(void);
/* Gives this host's agent its last messages, which say whether a job failed. */
void tree_flush(void);
/* For the head: whether its own output is backed up. */
void tree_set_congested(bool is_congested);

/* Starts agents for these hosts, below this one. Each reports HOST_READY or HOST_LOST. */
void tree_grow(const int *numbers, char *const *names, int count);
/* Tells the agents below to exit, and waits a little for them. */
void tree_close(void);
