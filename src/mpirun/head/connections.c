#include "mpirun/head/connections.h"

#include <signal.h>

/* A rank may fail just after a disconnection that other ranks have yet to report. */
enum { REPORTS_MS = 1000 };

static bool has_any_disconnected;

/* A job is known by the low half of its id, which stays the same if it starts MPI again. */
static uint32_t key_of(const struct job_run *run) {
    return (uint32_t)run->job->id;
}

static struct {
    struct alarm alarm;
    struct failed_job {
        uint32_t key;
        int awaiting_parent; /* the number of the job that still waits to meet it, or -1 */
        int number;
    } * jobs;
    int count;
} failed;

void connections_receive(const struct control_message *message, struct reader payload) {
    uint64_t id;
    memcpy(&id, take_bytes(&payload, sizeof id), sizeof id);
    struct job_run *run = run_find(message->job);
    if (!run) return;
    intptr_t count =
        (intptr_t)map_get(&run->connections, (uint32_t)id) + (message->value > 0 ? 1 : -1);
    if (count <= 0)
        map_remove(&run->connections, (uint32_t)id);
    else if (!map_put(&run->connections, (uint32_t)id, (void *)count))
        allocated(NULL);
    run->has_met_a_job = true;
    has_any_disconnected |= message->value < 0;
}

static int awaiting_parent_of(const struct job_run *run) {
    return run->awaits_init && !run->has_met_a_job ? run->request.job : -1;
}

static void end_job(struct job_run *run) {
    failed.jobs = resize(failed.jobs, failed.count + 1, sizeof *failed.jobs);
    failed.jobs[failed.count++] =
        (struct failed_job){key_of(run), awaiting_parent_of(run), run->job->number};
    run_dismiss(run, SIGTERM);
}

static bool depends_on(const struct job_run *run, struct failed_job job) {
    return map_get(&run->connections, job.key) || job.awaiting_parent == run->job->number ||
           awaiting_parent_of(run) == job.number;
}

/* The list grows as it is walked. */
static void end_connected_jobs(struct alarm *alarm) {
    (void)alarm;
    for (int i = 0; i < failed.count; i++) {
        list_for_each_item (struct job_run, run, &runs)
            if (!run->is_dismissed && depends_on(run, failed.jobs[i])) end_job(run);
    }
    failed.count = 0;
}

bool connections_contain_failure(struct job_run *run) {
    bool is_only_job = runs.next == runs.previous;
    if (!run || !has_any_disconnected || is_only_job) return false;
    end_job(run);
    alarm_set(&failed.alarm, REPORTS_MS, end_connected_jobs);
    return true;
}
