#include "mpirun/head/ending.h"

#include "config/parameters.h"
#include "mpirun/agent/process.h"
#include "mpirun/head/runs.h"
#include "mpirun/report/output.h"

#include <signal.h>
#include <stdlib.h>

enum {
    STRAGGLER_MS = 3000,  /* for agents to report, after they should have killed */
    SAME_EVENT_MS = 1000, /* within which news from several processes has one cause */
    PATIENCE_MS = 2000,
    SURVEY_MS = 500,
    STUCK_SURVEYS = 4,
};

static enum { RUNNING, SIGNALLED, FAILED } state;
static int exit_status;
static bool has_status, is_overdue, has_lost_host;
static int own_signals;         /* how many that end a job have reached mpirun itself */
static uint32_t passed_signals; /* a bit for each of those that the ranks have been sent */

/* For ending_act(). */
static int pending_kill;
static uint32_t pending_signals;
static char *pending_report;

static struct alarm deadline, just_failed;

void ending_note_error(int status, const char *report) {
    if (has_status) return;
    has_status = true;
    exit_status = status && !(status & 0xff) ? 1 : status & 0xff;
    if (report) pending_report = text_copy(report);
}

void ending_fail(int status, const char *report) {
    if (state == FAILED) return;
    /* What ends the job is worth a line, even if an earlier status stands. */
    if (has_status && report) output_say("%s", report);
    ending_note_error(status, report);
    if (state == RUNNING) alarm_set(&just_failed, SAME_EVENT_MS, NULL);
    pending_kill = SIGTERM;
    state = FAILED;
}

/* Once a rank has gone, the others are asked again and again whether they wait in MPI. The serial
 * numbers of these questions are negative, and an agent says yes for each rank that has ended. */
static struct {
    struct alarm alarm;
    int serial, missing, stuck;
} survey;

static void on_survey_due(struct alarm *alarm) {
    if (state != SIGNALLED) return;
    survey.stuck = survey.serial && survey.missing == 0 ? survey.stuck + 1 : 0;
    if (survey.stuck == STUCK_SURVEYS) {
        ending_fail(1, "mpirun: a rank has ended without MPI_Finalize, and all that are left wait "
                       "in MPI; killing them");
        pending_kill = SIGKILL;
        return;
    }
    survey.serial--;
    survey.missing = 0;
    list_for_each_item (const struct job_run, run, &runs) {
        for (int host = 0; host < run->job->known_hosts; host++)
            if (hosts[host].state != HOST_IS_LOST) survey.missing += run->job->ranks_on[host];
        send_to_all(RANK_STATUS_QUERY, run->job->number, survey.serial);
    }
    alarm_set(alarm, SURVEY_MS, on_survey_due);
}

bool ending_takes_status(const struct control_message *message, struct reader payload) {
    if (message->value == survey.serial && payload.size) survey.missing--;
    return message->value < 0;
}

void ending_fail_unless_signalled(int status, const char *report) {
    if (state != SIGNALLED)
        ending_fail(status, report);
    else if (!survey.alarm.is_set)
        alarm_set(&survey.alarm, SURVEY_MS, on_survey_due);
}

void ending_lose_host(const char *report) {
    if (state == SIGNALLED) output_say("%s", report);
    has_lost_host |= state == RUNNING;
    ending_fail_unless_signalled(1, report);
}

static void on_slow_ranks(struct alarm *alarm) {
    (void)alarm;
    if (state == SIGNALLED && !list_is_empty(&runs))
        output_say("mpirun: waiting for the ranks to end; press Ctrl-C again to kill them");
}

/* The sender goes through the job's processes one by one, so the signal may have killed a rank or
 * an agent's link before it reaches mpirun. */
static bool explains_failure(int number) {
    return just_failed.is_set && (exit_status == 128 + number || has_lost_host);
}

static void terminate(int number) {
    static struct alarm hint;
    if (state == RUNNING) {
        char *report =
            text_format("mpirun: ending the job on signal %d (%s)", number, strsignal(number));
        ending_note_error(128 + number, number == SIGINT ? NULL : report);
        free(report);
        if (number == SIGINT) alarm_set(&hint, PATIENCE_MS, on_slow_ranks);
        state = SIGNALLED;
    } else if (state == FAILED && explains_failure(number)) {
        alarm_cancel(&just_failed);
        alarm_cancel(&deadline);
        pending_kill = 0;
        state = SIGNALLED;
        ending_fail_unless_signalled(1, NULL);
    }
    if (state == SIGNALLED) pending_signals |= 1U << (number & 31) & ~passed_signals;
    passed_signals |= pending_signals;
}

/* One warning from a batch system reaches mpirun and its agents, and is passed on once. */
static void forward_warning(int number, bool is_from_agent) {
    static struct alarm recent[2][2]; /* by signal and by who got it */
    struct alarm *own = &recent[number == SIGUSR2][0], *relayed = &recent[number == SIGUSR2][1];
    if (relayed->is_set || (is_from_agent && own->is_set)) return;
    send_to_all(JOB_SIGNAL, 0, number);
    alarm_set(is_from_agent ? relayed : own, SAME_EVENT_MS, NULL);
}

static void stop_self(struct alarm *alarm) {
    (void)alarm;
    raise(SIGSTOP);
}

void ending_on_signal(int number) {
    static struct alarm stop;
    if (signal_ends_job(number)) {
        terminate(number);
        if (own_signals++ == 0 || number != SIGINT) return;
        state = FAILED;
        alarm_cancel(&just_failed);
        pending_kill = SIGKILL;
    } else if (signal_is_for_job(number)) {
        forward_warning(number, false);
    } else {
        send_to_all(JOB_SIGNAL, 0, number);
        /* A little later, so that the local agent has had its turn. */
        if (number == SIGTSTP) alarm_set(&stop, 10, stop_self);
        if (number == SIGCONT) alarm_cancel(&stop);
    }
}

void ending_on_agent_signal(int number) {
    if (signal_ends_job(number))
        terminate(number);
    else if (signal_is_for_job(number))
        forward_warning(number, true);
}

static void on_deadline(struct alarm *alarm) {
    (void)alarm;
    is_overdue = true;
}

void ending_act(void) {
    char *report = pending_report;
    pending_report = NULL;
    if (report) output_say("%s", report);
    free(report);
    for (int number = 1; pending_signals; number++) {
        if (pending_signals & 1U << number) runs_terminate(number);
        pending_signals &= ~(1U << number);
    }
    if (!pending_kill) return;
    runs_end(pending_kill);
    pending_kill = 0;
    alarm_set(&deadline, parameters.odls_base_sigkill_timeout * 1000 + STRAGGLER_MS, on_deadline);
}

bool ending_has_begun(void) {
    return state != RUNNING;
}

bool ending_is_overdue(void) {
    return is_overdue;
}

/* A reader may take its time, but after a signal it must not keep mpirun for ever. */
bool ending_abandons_output(void) {
    static struct alarm patience;
    static bool is_counting;
    if (own_signals && !is_counting) alarm_set(&patience, PATIENCE_MS, NULL);
    is_counting |= own_signals > 0;
    return is_counting && !patience.is_set;
}

int ending_status(void) {
    return exit_status;
}
