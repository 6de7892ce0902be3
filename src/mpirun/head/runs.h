/* The jobs that the head has in hand, each from its request to the end of its last rank.
 *
 *   asked for -> (agents start) -> mapped -> (more agents start) -> launched -> started -> over */
#pragma once

#include "base/map.h"
#include "mpirun/placement/hosts.h"
#include "mpirun/wire/link.h"

struct job_run {
    struct list node;
    struct job *job;
    struct host_pool *pools;        /* one for each program */
    struct control_message request; /* from the rank that spawns it */
    bool is_mapped, is_launched;
    bool
        is_dismissed; /* it is being ended apart from the others, so its ranks' exits are no news */
    bool *is_busy;    /* for each of the job's known hosts: it has ranks that have not ended */
    int busy_hosts, starting_hosts;
    int awaited_agents;     /* at least so many must still report before it can advance */
    struct map connections; /* how many of its ranks know each other job; see connections.h */
    bool has_met_a_job;
    bool awaits_init;       /* a parent waits for its ranks to call MPI_Init */
    int protocol;           /* an enum join_protocol, or 0 until a rank has called it */
    char *exit_before_init; /* the report of a rank that ended without initialising */
    /* For deaths.c: two sets, and how many last barriers are over. */
    struct map dead_ranks, arrived_hosts;
    int barriers;
};

extern struct list runs;

/* Takes the job. `request` is NULL for the first. */
void run_begin(struct job *job, const struct control_message *request);
struct job_run *run_find(int job);
bool run_is_busy_on(const struct job_run *run, int host);
/* Ends one job, as runs_end() does all. It may free the run. */
void run_dismiss(struct job_run *run, int signal_number);

/* Handles HOST_READY, HOST_STARTED, HOST_DONE, HOST_AT_BARRIER and JOB_REFUSED. */
void runs_receive(const struct control_message *message, struct reader payload);
/* Passes a message on to the agent of the rank that it names. */
void runs_route(struct control_message message, struct reader payload);
/* True if the host had ranks running. */
bool runs_lose_host(int host, const char *reason);
/* Sends every rank a signal, then SIGKILL after a while, and starts no more jobs. */
void runs_end(int signal_number);
/* The same with no SIGKILL, for a signal from outside. It takes back an earlier runs_end(). */
void runs_terminate(int signal_number);
