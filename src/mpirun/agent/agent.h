/* An agent: it starts the ranks of its host, speaks for them, and ends them. */
#pragma once

#include "base/map.h"
#include "mpirun/agent/process.h"
#include "mpirun/head/job.h"
#include "mpirun/placement/binding.h"
#include "mpirun/wire/tree.h"

enum rank_state { RANK_IS_NEW, RANK_IS_IN_MPI, RANK_HAS_FINALIZED, RANK_HAS_ABORTED };

struct stream {
    struct source source;
    struct rank *rank;
    bool was_used;
};

struct rank {
    struct share *share;
    int number;
    enum rank_state state;
    int protocol; /* the enum join_protocol by which it last joined, or 0 */
    /* How often it has initialised MPI. Each time is a job of its own to the library, with a new
     * id, memfd and addresses, so that `sh -c './a; ./b'` works. */
    int generation;
    struct process process;      /* the one that was started, which may be a wrapper */
    pid_t mpi_pid;               /* the one that last initialised */
    int mpi_pidfd;               /* the same process once it has finalized, or 0 */
    bool was_killed;             /* `process` died of a signal, or gave a shell's status for that */
    bool is_dead, is_at_barrier; /* see deaths.c */
    struct control_link link;
    struct pmi_client *pmi; /* see pmi/service.h; or NULL */
    struct stream streams[2];
    struct kept_ledger *ledger; /* for a profile, or NULL */
    struct alarm overdue;       /* its link has ended early, and its exit should say why */
    struct {
        pid_t pid; /* the process that waits to join, or 0 */
        int fd;
        struct alarm look;
    } hold; /* see hold.c */
};

/* This host's share of a job. It may have no ranks. */
struct share {
    struct list node;
    struct job *job;
    struct rank *ranks;
    int count, running, open_streams;
    struct binding binding;
    struct list segments;    /* memfds that some ranks have yet to take */
    struct map addresses;    /* see addresses.c */
    struct service *service; /* see pmi/service.h; or NULL */
    struct alarm deadline;
    int joined_protocols;   /* a bit for each enum join_protocol that the head has been told of */
    int ending_signal;      /* the one that its ranks were sent after a failure, or 0 */
    int barrier_generation; /* of its ranks in the last barrier, until the head is told; or 0 */
    bool has_lifelines, has_exit_before_init, is_ending, is_done;
};

/* agent.c */
extern struct list shares;
void agent_receive(const struct control_message *message, struct reader payload);
struct rank *agent_find_rank(int job, int number);
/* The rank that is this process or one of its ancestors, or NULL. */
struct rank *agent_find_rank_of(pid_t pid);
void share_check_done(struct share *share);
/* Whether a signal from outside has told the jobs to end. */
bool agent_is_terminating(void);
/* Kills all ranks, and whatever they started if any job was ended early. */
void agent_close(void);
_Noreturn void agent_main(void);

/* rank.c */
/* 0 or an errno value. */
int rank_start(struct rank *rank, const char *program, bool offers_pmi);
/* Takes the socket on standard input as the link of a rank that is running already. */
bool rank_adopt(struct rank *rank);
void rank_connect(struct rank *rank, int fd);
/* Records that it has initialised MPI. */
void rank_note_join(struct rank *rank, enum join_protocol protocol);
void rank_note_finalize(struct rank *rank, enum join_protocol protocol);
/* The process that is in MPI, or else the one that was started; 0 if that has ended. */
pid_t rank_pid(const struct rank *rank);
/* Tells the head which processes these ranks are, for head/mpir.h. They all run `program`. */
void ranks_announce(const struct rank *ranks, int count, const char *program);
void rank_drain(struct rank *rank);
void rank_close(struct rank *rank);
/* A line that names the rank and ends in `text`, malloc'ed. */
char *rank_describe(const struct rank *rank, const char *text);
PRINTF_LIKE(4) void rank_report(struct rank *rank, int type, int status, const char *format, ...);

/* listener.c */
/* The socket that ranks inherit. */
int listener_open(void);
/* The value of LAUNCHER_VARIABLE, malloc'ed. */
char *listener_variable(const struct rank *rank);
/* Lets a process in as that rank, and keeps `fd`. */
void listener_welcome(struct rank *rank, pid_t pid, int fd);
void segments_close(struct share *share);
/* For the head: takes the socket of each `mpirun --status`. */
void listener_on_status_request(void (*handler)(int fd, bool wants_stacks));
/* For `mpirun --status`: a socket to that mpirun. */
int listener_connect_for_status(int pid, bool wants_stacks);

/* hold.c */
/* False if the rank may join at once. Otherwise it keeps `fd`, and welcomes the process later. */
bool hold_begin(struct rank *rank, pid_t pid, int fd);
void hold_cancel(struct rank *rank);

/* stacks.c */
/* Answers with a HOST_STACK for each rank. */
void stacks_take(const struct share *share, int serial);

/* environment.c */
void environment_of_rank(const struct rank *rank, struct strings *environment);
/* Formats NAME=value, and lets it replace a variable of that name. */
PRINTF_LIKE(2) void environment_put(struct strings *environment, const char *format, ...);

/* deaths.c */
void deaths_declare(struct rank *rank, int status, const char *how);
void deaths_receive(const struct control_message *message, struct reader payload);
/* Tells a rank that has just joined of the earlier deaths. */
void deaths_tell_rank(struct rank *rank);
void last_barrier_enter(struct rank *rank);
/* Call it when a rank has finalized or ended. */
void last_barrier_check(struct share *share);
void last_barrier_release(struct share *share);

/* presence.c */
void presence_ask(const struct rank *asker, int whose);
void presence_receive(const struct share *share, const struct control_message *message,
                      struct reader payload);

/* addresses.c */
void addresses_publish(struct rank *rank, struct reader bytes);
void addresses_lookup(struct rank *rank, int whose);
void addresses_receive(struct share *share, const struct control_message *message,
                       struct reader payload);
void addresses_free(struct share *share);
