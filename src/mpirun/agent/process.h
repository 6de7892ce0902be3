/* Starting processes, and making sure that none outlives mpirun.
 *
 * Each rank leads a process group, which hangs on a lifeline: a pipe whose two ends mpirun holds,
 * set up so that the kernel sends SIGKILL to the group when one closes. That needs no watchdog, and
 * works when mpirun itself gets SIGKILL. Without a lifeline, only the rank itself is killed then.
 *
 * A group's number may be given to a stranger once its last member is reaped. mpirun is a
 * subreaper, so it is the one that reaps them, and it signals only a group that has a child of its
 * own. */
#pragma once

#include "base/list.h"

#include <sched.h>
#include <sys/types.h>

/* The exit statuses that a shell gives. */
enum { STATUS_CANNOT_RUN = 126, STATUS_NOT_FOUND = 127 };

struct command {
    const char *path;
    char *const *arguments, *const *environment;
    int streams[3];
    /* A process that is no rank, such as ssh, gets a session of its own, so that it fails where it
     * would prompt. It ignores the signals that tell a job to end, because it must carry the ranks'
     * output until they have ended. */
    bool is_rank;
    int death_signal; /* what it gets when mpirun dies */
    /* The rest is for ranks. */
    bool wants_lifeline;
    const char *directory;
    int inherited[2];      /* descriptors that stay open in it, or -1 */
    int least_files;       /* its soft limit on descriptors, if the hard limit allows */
    const cpu_set_t *cpus; /* or NULL */
};

/* Starts zeroed. */
struct process {
    pid_t pid;
    bool is_running, has_lifeline;
    bool has_group; /* it runs, or processes that it left in its group do */
    int lifeline[2];
    void (*ended)(struct process *process, int wait_status);
    /* Optional: called when the last of those that it left in its group has ended. */
    void (*group_ended)(struct process *process);
    struct list node;
};

/* Prepares this process to be a parent, and passes on the signals that it is sent. */
void processes_init(void (*on_signal)(int number));
/* For a tracer: `handler` hears first of each process that has ended or that stops for ptrace. */
void processes_on_wait_status(void (*handler)(pid_t pid, int wait_status));
/* Whether a signal tells a job to end. */
bool signal_ends_job(int number);
/* Those, and the two that batch systems send as a warning. */
bool signal_is_for_job(int number);
/* Kills every process that is left, also those that escaped from their group. */
void processes_sweep(void);

/* 0 or an errno value. */
int process_start(struct process *process, const struct command *command,
                  void (*ended)(struct process *, int));
void process_signal_group(const struct process *process, int number);
/* Kills what is left of a rank's group, and forgets the process. */
void process_release(struct process *process);

/* How many more descriptors this process can open, counted up to `enough`. */
long descriptors_free(long enough);

/* Looks for a program as a shell would with this PATH, and then in `directory`, against which
 * relative names count. Returns a malloc'ed path, or NULL with errno set. */
char *program_find(const char *name, const char *search_path, const char *directory);
/* Such as "exited with status 3" or "was killed by signal 11 (Segmentation fault)". */
const char *wait_status_text(int wait_status);
/* strerror(), with the remedy if a limit was reached. */
const char *errno_text(int error);
