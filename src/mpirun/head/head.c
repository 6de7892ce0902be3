/* The head: the part of mpirun that hears from all agents, and decides for the whole run. */
#include "mpirun/head/head.h"

#include "mpirun/agent/agent.h"
#include "mpirun/agent/input.h"
#include "mpirun/cli/options.h"
#include "mpirun/head/connections.h"
#include "mpirun/head/deaths.h"
#include "mpirun/head/ending.h"
#include "mpirun/head/mpir.h"
#include "mpirun/head/runs.h"
#include "mpirun/head/spawn.h"
#include "mpirun/report/check.h"
#include "mpirun/report/output.h"
#include "mpirun/report/profile/clocks.h"
#include "mpirun/report/profile/profile.h"
#include "mpirun/report/profile/records.h"
#include "mpirun/report/status.h"
#include "mpirun/wire/setup.h"

#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum { STATUS_TIMED_OUT = ETIMEDOUT }; /* as in Open MPI */

static void on_output_failure(int error) {
    /* The signal that ends a job may end the reader of its output too. */
    if (ending_has_begun()) return;
    char *report = text_format("mpirun: cannot write the job's output: %s", strerror(error));
    ending_note_error(error == EPIPE ? 128 + SIGPIPE : 1, error == EPIPE ? NULL : report);
    ending_fail(1, NULL);
    free(report);
}

static void on_table_at_timeout(const char *table) {
    char *report = text_format("mpirun: the job has reached its time limit of %d s (--timeout or "
                               "MPIEXEC_TIMEOUT)\n%s",
                               options.timeout_s, table);
    ending_fail(STATUS_TIMED_OUT, report);
    free(report);
}

static void on_timeout(struct alarm *alarm) {
    (void)alarm;
    status_collect(options.shows_stacks, on_table_at_timeout);
}

static void warn_once(struct reader payload) {
    static struct strings topics;
    const char *topic = take_text(&payload);
    if (ending_has_begun() || strings_have(&topics, topic)) return;
    strings_add(&topics, topic);
    output_say("%s", take_text(&payload));
}

static const char *const protocol_names[] = {
    [JOINED_BY_SLUICE] = "Sluice", [JOINED_BY_PMI] = "PMI", [JOINED_BY_PMIX] = "PMIx"};

static void note_join(struct job_run *run, const struct control_message *message) {
    static bool has_told;
    if (message->value < JOINED_BY_SLUICE || message->value > JOINED_BY_PMIX) die_garbled();
    const char *protocol = protocol_names[message->value], *host = hosts[message->host].name;
    if (run->protocol && run->protocol != message->value) {
        char *line =
            text_format("mpirun: the ranks run on different MPI libraries: rank %d on host %s "
                        "starts through %s, and others through %s; give all the same library",
                        message->rank, host, protocol, protocol_names[run->protocol]);
        ending_fail(1, line);
        free(line);
    } else if (message->value != JOINED_BY_SLUICE && run->awaits_init) {
        ending_fail(1, "mpirun: a spawned program runs on its own MPI library, so it cannot meet "
                       "its parent; let it load Sluice's");
    } else if (message->value != JOINED_BY_SLUICE && !has_told && !options.is_quiet) {
        has_told = true;
        output_say("mpirun: the ranks cannot load Sluice (a container, a static binary or "
                   "an RPATH?), so they run as one job on their own MPI library, through %s",
                   protocol);
    }
    run->protocol = message->value;
}

/* A job in which no rank calls MPI is fine, unless a parent waits for it. */
static void note_initialisation(const struct control_message *message, struct reader payload) {
    struct job_run *run = run_find(message->job);
    if (!run) return;
    if (message->type == JOB_JOINED)
        note_join(run, message);
    else if (!run->exit_before_init)
        run->exit_before_init = text_copy(take_text(&payload));
    if (run->exit_before_init && (run->protocol || run->awaits_init))
        ending_fail_unless_signalled(1, run->exit_before_init);
}

static bool is_dismissed(int job) {
    const struct job_run *run = run_find(job);
    return run && run->is_dismissed;
}

static void note_failure(const struct control_message *message, struct reader payload) {
    const char *report = take_text(&payload);
    /* The library also aborts, when it loses a peer; after a signal that is to be expected. */
    bool is_certain = message->type == JOB_CRASHED ||
                      (message->type == RANK_ABORT && strstr(report, "MPI_Abort"));
    if (!ending_has_begun() && connections_contain_failure(run_find(message->job))) {
        if (*report) output_say("%s", report);
        ending_note_error(message->value, NULL);
        return;
    }
    (is_certain ? ending_fail : ending_fail_unless_signalled)(message->value, report);
}

static void note_death(const struct control_message *message, struct reader payload) {
    struct job_run *run = run_find(message->job);
    if (!run || run->is_dismissed) return;
    if (deaths_are_survivable(run)) return deaths_note_rank(run, message, payload);
    struct control_message failure = *message;
    failure.value = message->value ? message->value : 1;
    note_failure(&failure, payload);
}

static void note_lost_host(int host, const char *reason) {
    char *report = text_format("mpirun: %s", reason);
    bool is_survived = deaths_note_host(host, reason);
    if (runs_lose_host(host, reason) && !is_survived) ending_lose_host(report);
    free(report);
}

static void receive(const struct control_message *message, struct reader payload) {
    if (message->host < 0 || message->host >= host_count || message->job == INT_MAX) die_garbled();
    switch (message->type) {
    case JOB_OUTPUT:
        output_add(message->job, message->rank, message->value, payload);
        break;
    case JOB_NOTE:
        output_say("%s", take_text(&payload));
        break;
    case RANK_FINDING:
        check_receive(message, payload);
        break;
    case RANK_WARNING:
        warn_once(payload);
        break;
    case RANK_ABORT:
    case JOB_FAILED:
    case JOB_CRASHED:
        if (message->type == RANK_ABORT) check_note_abort(payload);
        if (!is_dismissed(message->job)) note_failure(message, payload);
        break;
    case JOB_RANK_DIED:
        note_death(message, payload);
        break;
    case JOB_NONFATAL_EXIT:
        ending_note_error(message->value, options.is_quiet ? NULL : take_text(&payload));
        break;
    case JOB_RAN_APART:
        ending_note_error(1, take_text(&payload));
        break;
    case RANK_CONNECTION:
        connections_receive(message, payload);
        break;
    case HOST_SIGNALLED:
        ending_on_agent_signal(message->value);
        break;
    case JOB_FENCE:
        send_down(
            (struct control_message){0, JOB_FENCE, ALL_HOSTS, message->job, 0, message->value},
            payload.data, payload.size);
        break;
    case JOB_JOINED:
    case JOB_EXIT_BEFORE_INIT:
        if (!is_dismissed(message->job)) note_initialisation(message, payload);
        break;
    case HOST_LOST:
        note_lost_host(message->host, take_text(&payload));
        break;
    case HOST_READY:
    case HOST_STARTED:
    case HOST_DONE:
    case HOST_AT_BARRIER:
    case JOB_REFUSED:
        runs_receive(message, payload);
        break;
    case INPUT_TAKEN:
        input_acknowledge(message->host, message->value);
        break;
    case RANK_SPAWN:
        spawn_receive(message, payload);
        break;
    case RANK_PUBLISH_NAME:
    case RANK_LOOKUP_NAME:
    case RANK_FORGET_NAME:
        names_receive(message, payload);
        break;
    case HOST_RECORD:
        records_receive(message, payload);
        break;
    case HOST_CLOCK:
        clocks_receive(message, payload);
        break;
    case RANK_PRESENCE:
        runs_route(*message, payload);
        break;
    case HOST_PROCESSES:
        mpir_receive(message, payload);
        break;
    case HOST_STACK:
        status_receive(message, payload);
        break;
    case RANK_STATUS:
        if (!ending_takes_status(message, payload)) status_receive(message, payload);
        break;
    default:
        die_garbled();
    }
    ending_act();
}

int head_run(struct job *job) {
    static struct alarm timeout;
    if (auth_random(run_key, sizeof run_key) != 0) die("cannot get random numbers");
    check_begin();
    processes_init(ending_on_signal);
    tree_init_head(receive, agent_receive);
    output_init(on_output_failure);
    hosts_init();
    spawn_init(job);
    listener_on_status_request(status_serve);
    if (options.timeout_s) alarm_set(&timeout, options.timeout_s * 1000LL, on_timeout);

    job->awaits_tool = mpir_is_debugged();
    run_begin(job, NULL);
    for (ending_act(); !list_is_empty(&runs) && !ending_is_overdue(); ending_act()) tree_turn();
    alarm_cancel(&timeout);
    tree_flush();
    agent_close();
    deaths_conclude();
    if (!check_finish()) ending_note_error(1, NULL);
    if (!profile_finish()) ending_note_error(1, NULL);

    output_finish();
    for (ending_act(); !output_is_written() && !ending_abandons_output(); ending_act()) loop_turn();
    return ending_status();
}
