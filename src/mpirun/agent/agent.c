#include "mpirun/agent/agent.h"

#include "config/parameters.h"
#include "mpirun/agent/input.h"
#include "mpirun/agent/signals.h"
#include "mpirun/pmi/service.h"
#include "mpirun/report/profile/keeper.h"
#include "mpirun/schedulers/scheduler.h"
#include "os/procfs.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

struct list shares = LIST_INITIALIZER(shares);
static bool must_sweep;
static bool is_terminating; /* a signal from outside has told the jobs to end */
static int own_signal;      /* the last such signal that reached this agent itself */
static bool is_orphaned;

enum { SIGNAL_WAIT_MS = 500 };

static struct share *find_share(int job) {
    list_for_each_item (struct share, share, &shares)
        if (share->job->number == job) return share;
    return NULL;
}

struct rank *agent_find_rank(int job, int number) {
    struct share *share = find_share(job);
    for (int i = 0; share && !share->is_done && i < share->count; i++)
        if (share->ranks[i].number == number) return &share->ranks[i];
    return NULL;
}

static struct rank *find_leader(pid_t group) {
    list_for_each_item (struct share, share, &shares) {
        for (struct rank *rank = share->ranks; rank < share->ranks + share->count; rank++)
            if (rank->process.has_group && rank->process.pid == group) return rank;
    }
    return NULL;
}

struct rank *agent_find_rank_of(pid_t pid) {
    struct rank *rank = NULL;
    for (char name[PROCESS_NAME_SIZE]; pid > 0 && pid != getpid() && !rank;
         pid = procfs_parent(pid, name))
        if (!(rank = find_leader(pid))) rank = find_leader(getpgid(pid));
    return rank;
}

bool agent_is_terminating(void) {
    return is_terminating;
}

static void tell_head(const struct share *share, int type) {
    send_up((struct control_message){.type = type, .job = share->job->number}, NULL, 0);
}

static void share_release(struct share *share) {
    service_close(share);
    for (int i = 0; i < share->count; i++) rank_close(&share->ranks[i]);
    alarm_cancel(&share->deadline);
    segments_close(share);
    binding_release(&share->binding);
    share->is_done = true;
}

static void on_deadline(struct alarm *alarm) {
    struct share *share = container_of(alarm, struct share, deadline);
    for (int i = 0; i < share->count; i++) rank_drain(&share->ranks[i]);
    share_release(share);
    struct control_message done = {.type = HOST_DONE, .job = share->job->number};
    for (int i = 0; i < share->count; i++)
        done.value += share->ranks[i].state == RANK_HAS_FINALIZED;
    send_up(done, NULL, 0);
}

static void start_grace(struct share *share) {
    if (!share->deadline.is_set)
        alarm_set(&share->deadline, parameters.odls_base_sigkill_timeout * 1000, on_deadline);
}

/* A wrapper, such as a shell, may die of the signal while its program writes a checkpoint. */
static bool has_survivors(const struct share *share) {
    for (const struct rank *rank = share->ranks; rank < share->ranks + share->count; rank++)
        if ((rank->was_killed && rank->process.has_group) || link_is_open(&rank->link)) return true;
    return false;
}

/* A stream that outlives its rank is held by a child, such as a tee, which gets time to finish. */
void share_check_done(struct share *share) {
    if (share->is_done || share->running > 0) return;
    if (is_terminating && !share->is_ending && has_survivors(share)) return;
    if (share->open_streams > 0)
        start_grace(share);
    else
        on_deadline(&share->deadline);
}

/* A rank that is stopped must go on, to take a signal that ends it. */
static void signal_rank(const struct rank *rank, int number) {
    process_signal_group(&rank->process, number);
    if (signal_ends_job(number)) process_signal_group(&rank->process, SIGCONT);
}

static void signal_all_ranks(int number) {
    list_for_each_item (const struct share, share, &shares) {
        for (int i = 0; i < share->count && number != share->ending_signal; i++)
            signal_rank(&share->ranks[i], number);
    }
}

static void terminate(int number) {
    must_sweep = is_terminating = true;
    list_for_each_item (struct share, share, &shares) {
        if (share->ending_signal == SIGKILL) continue;
        share->is_ending = false;
        alarm_cancel(&share->deadline);
        share_check_done(share);
    }
    signal_pass_on(number, signal_all_ranks);
}

static void share_end(struct share *share, int signal_number) {
    must_sweep = true; /* ranks that are done may have left children too */
    if (share->is_done) return;
    share->is_ending = true;
    share->ending_signal = signal_number;
    for (struct rank *rank = share->ranks; rank < share->ranks + share->count; rank++) {
        if (share->job->is_adopted) {
            share->running = 0; /* it exits when its link closes */
        } else if (rank->state == RANK_HAS_ABORTED && signal_number != SIGKILL) {
            link_close(&rank->link); /* it is waiting for this, to exit by itself */
        } else {
            signal_rank(rank, signal_number);
        }
    }
    start_grace(share);
    share_check_done(share);
}

PRINTF_LIKE(3) static bool refuse(const struct share *share, int status, const char *format, ...) {
    char *reason = text_of_arguments(format);
    send_up(
        (struct control_message){.type = JOB_REFUSED, .job = share->job->number, .value = status},
        reason, strlen(reason) + 1);
    free(reason);
    return false;
}

static const char *program_fault(const char *name, int error, bool was_found) {
    if (error == ENOENT && was_found)
        return "its interpreter is missing; in a script, check the #! line, also for a CR at its "
               "end";
    if (error == ENOENT && !strchr(name, '/'))
        return "it is neither on PATH nor in the working directory";
    return errno_text(error);
}

static bool refuse_program(const struct share *share, const struct app *app, int error,
                           bool was_found) {
    const char *name = app->arguments.items[0];
    return refuse(share, error == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN,
                  "cannot run %s on host %s: %s", name, this_host_name,
                  program_fault(name, error, was_found));
}

static bool find_program(const struct share *share, const struct app *app, char **program) {
    char *inside = text_format("%s/.", app->directory);
    int error = access(inside, X_OK) == 0 ? 0 : errno;
    free(inside);
    if (error)
        return refuse(share, 1, "cannot enter %s on host %s: %s; name another with --wdir",
                      app->directory, this_host_name, strerror(error));
    const char *name = app->arguments.items[0];
    *program = program_find(name, app_variable(app, "PATH"), app->directory);
    if (!*program && errno == ENOENT) *program = program_find(name, "", share->job->origin);
    return *program || refuse_program(share, app, errno, false);
}

static bool start_ranks(struct share *share, char **programs) {
    const struct job *job = share->job;
    struct rank *end = share->ranks + share->count;
    for (struct rank *rank = share->ranks; rank < end; rank++) {
        int app = job_app_of(job, rank->number);
        if (!programs[app] && !find_program(share, &job->apps[app], &programs[app])) return false;
    }
    char *refusal = binding_choose(&share->binding, job, share->count);
    if (refusal) {
        refuse(share, 1, "%s", refusal);
        free(refusal);
        return false;
    }
    for (int i = 0; i < share->count && job->policy.report_bindings; i++) {
        char *text = binding_describe(&share->binding, i);
        rank_report(&share->ranks[i], JOB_NOTE, 0, "%s", text);
        free(text);
    }
    bool offers_pmi = false;
    for (int app = 0; app < job->app_count; app++)
        offers_pmi |= programs[app] && !service_is_needless(programs[app]);
    for (struct rank *rank = share->ranks, *first = rank; rank < end; rank++) {
        int app = job_app_of(job, rank->number),
            error = rank_start(rank, programs[app], offers_pmi);
        if (error) return refuse_program(share, &job->apps[app], error, true);
        if (rank + 1 < end && job_app_of(job, rank[1].number) == app) continue;
        ranks_announce(first, (int)(rank + 1 - first), programs[app]);
        first = rank + 1;
    }
    return true;
}

enum {
    FILES_PER_RANK = 3,     /* two streams, and a link or the PMI socket */
    FILES_PER_LIFELINE = 2, /* which a job does without where descriptors are scarce */
    FILES_TO_SPARE = 8,     /* for a rank that is being started, and for shared memory */
};

static bool has_descriptors(struct share *share) {
    long needed = (long)share->count * (FILES_PER_RANK + keeper_is_active()) + FILES_TO_SPARE;
    /* One more for each rank covers a PMI socket beside its link. */
    long ample = needed + (long)share->count * (FILES_PER_LIFELINE + 1);
    long spare = descriptors_free(ample), limit = sysconf(_SC_OPEN_MAX);
    share->has_lifelines = spare >= ample;
    return spare >= needed ||
           refuse(share, 1,
                  "%d ranks on host %s need %ld open files, but the hard limit is %ld; "
                  "lower -n, or raise ulimit -n",
                  share->count, this_host_name, limit - spare + needed, limit);
}

static void launch(struct job *job) {
    struct share *share = allocate(1, sizeof *share);
    share->job = job;
    list_append(&shares, &share->node);
    list_init(&share->segments);
    rank_map_for_each (rank, &job->map, this_host) share->count++;
    if (share->count) signals_watch();
    if (share->count && !has_descriptors(share)) {
        share->count = 0;
        tell_head(share, HOST_DONE);
    }
    share->ranks = allocate(share->count, sizeof *share->ranks);
    for (int i = 0, rank = -1; i < share->count; i++) {
        rank = rank_map_next(&job->map, this_host, rank + 1);
        share->ranks[i] = (struct rank){.share = share, .number = rank};
    }
    share->is_done = share->count == 0;
    if (share->is_done) return;

    char **programs = allocate(job->app_count, sizeof *programs);
    if (job->is_adopted ? rank_adopt(share->ranks) : start_ranks(share, programs))
        tell_head(share, HOST_STARTED);
    else
        share_end(share, SIGKILL);
    for (int i = 0; i < job->app_count; i++) free(programs[i]);
    free(programs);
}

static void share_free(struct share *share) {
    share_release(share);
    list_remove(&share->node);
    addresses_free(share);
    job_free(share->job);
    free(share->ranks);
    free(share);
}

/* A rank that is outside MPI cannot answer, so the agent does. */
static void query_status(const struct share *share, struct control_message query) {
    query.size = 0; /* whatever came with it stays behind */
    for (struct rank *rank = share->ranks; rank < share->ranks + share->count; rank++) {
        struct control_message answer = {
            .type = RANK_STATUS, .job = query.job, .rank = rank->number, .value = query.value};
        if (link_is_open(&rank->link))
            link_send(&rank->link, &query, NULL);
        else if (query.value < 0 && !rank->process.has_group) /* see head/ending.c */
            send_text_up(answer, "has ended");
        else
            send_up(answer, NULL, 0);
    }
}

static void share_receive(struct share *share, const struct control_message *message,
                          struct reader payload) {
    struct rank *rank;
    switch (message->type) {
    case JOB_END:
        share_end(share, message->value);
        break;
    case JOB_FORGET:
        share_free(share);
        break;
    case TREE_ADDRESS:
    case TREE_LOOKUP_ADDRESS:
        addresses_receive(share, message, payload);
        break;
    case JOB_FENCE:
        fence_receive(share, message, payload);
        break;
    case RANK_STATUS_QUERY:
        query_status(share, *message);
        break;
    case JOB_STACKS:
        stacks_take(share, message->value);
        break;
    case JOB_RELEASE:
        share->job->awaits_tool = false;
        break;
    case RANK_PRESENCE:
        presence_receive(share, message, payload);
        break;
    case RANK_LAST_BARRIER:
        last_barrier_release(share);
        break;
    case RANK_REPLY:
        rank = agent_find_rank(message->job, message->rank);
        if (rank) link_send(&rank->link, message, payload.data);
        break;
    default:
        die_garbled();
    }
}

void agent_receive(const struct control_message *message, struct reader payload) {
    if (message->type == JOB_LAUNCH) {
        launch(job_take(payload));
    } else if (message->type == INPUT_BYTES) {
        input_feed(payload);
    } else if (message->type == JOB_PROFILE || message->type == CLOCK_QUERY) {
        keeper_receive(message, payload);
    } else if (message->type == JOB_DEATHS) {
        deaths_receive(message, payload);
    } else if (message->type == JOB_SIGNAL) {
        signal_pass_on(message->value, signal_all_ranks);
    } else if (message->type == JOB_TERMINATE) {
        terminate(message->value);
    } else {
        struct share *share = find_share(message->job);
        if (share) share_receive(share, message, payload);
    }
}

void agent_close(void) {
    list_for_each_item (struct share, share, &shares) {
        must_sweep |= !share->is_done;
        share_free(share);
    }
    pmix_server_stop();
    tree_close();
    if (must_sweep) processes_sweep();
}

static bool any_share_runs(void) {
    list_for_each_item (struct share, share, &shares)
        if (!share->is_done) return true;
    return false;
}

static _Noreturn void leave(void) {
    agent_close();
    exit(0);
}

/* A batch system's signal may kill the link to the head as well. The ranks then keep their time,
 * since a batch system that has reached this agent will send SIGKILL in the end. */
static void on_orphan_wait_over(struct alarm *alarm) {
    (void)alarm;
    if (!own_signal) leave();
    if (!is_terminating) terminate(own_signal);
}

static void on_orphaned(void) {
    static struct alarm wait;
    if (!scheduler_current() || !any_share_runs()) leave();
    is_orphaned = true;
    alarm_set(&wait, SIGNAL_WAIT_MS, on_orphan_wait_over);
}

/* The head passes the signal on to every host, this one included. */
static void on_signal(int number) {
    if (signal_ends_job(number)) own_signal = number;
    if (own_signal && !this_host_name) die("the agent got signal %d as it started", number);
    if (this_host_name && signal_is_for_job(number))
        send_up((struct control_message){.type = HOST_SIGNALLED, .value = number}, NULL, 0);
}

void agent_main(void) {
    signal(SIGHUP, SIG_DFL); /* ssh and its like ignore it, but the ranks must not inherit that */
    processes_init(on_signal);
    tree_init_agent(agent_receive, on_orphaned);
    while (!is_orphaned || any_share_runs()) tree_turn();
    leave();
}
