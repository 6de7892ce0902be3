#include "mpirun/head/runs.h"

#include "mpirun/agent/input.h"
#include "mpirun/cli/options.h"
#include "mpirun/head/deaths.h"
#include "mpirun/head/ending.h"
#include "mpirun/head/mpir.h"
#include "mpirun/head/spawn.h"
#include "mpirun/placement/map.h"
#include "mpirun/placement/ranges.h"
#include "mpirun/report/output.h"
#include "mpirun/report/profile/profile.h"
#include "mpirun/schedulers/remote.h"
#include "mpirun/wire/tree.h"

#include <signal.h>
#include <stdlib.h>

struct list runs = LIST_INITIALIZER(runs);

static bool is_ending;

struct job_run *run_find(int job) {
    list_for_each_item (struct job_run, run, &runs)
        if (run->job->number == job) return run;
    return NULL;
}

static void run_free(struct job_run *run) {
    if (run->is_launched) send_to_all(JOB_FORGET, run->job->number, 0);
    list_remove(&run->node);
    for (int i = 0; i < run->job->app_count; i++) pool_free(&run->pools[i]);
    deaths_forget_run(run);
    unmap_job(run->job);
    job_free(run->job);
    map_clear(&run->connections);
    free(run->pools);
    free(run->is_busy);
    free(run->exit_before_init);
    free(run);
}

void run_dismiss(struct job_run *run, int signal_number) {
    run->is_dismissed = true;
    if (run->is_launched)
        send_to_all(JOB_END, run->job->number, signal_number);
    else
        run_free(run);
}

static void refuse(struct job_run *run, int status, const char *reason) {
    char *report = text_format("mpirun: %s", reason);
    if (!run->is_dismissed && run->job->number > 0) reply_to(&run->request, true, reason);
    if (!run->is_dismissed && run->job->number == 0) ending_fail(status, report);
    free(report);
    run_dismiss(run, SIGKILL);
}

/* Starts the agents that are wanted. False if the run must wait for them, or has been refused. */
static bool has_agents(struct job_run *run, const bool *is_wanted) {
    int *numbers = allocate(host_count, sizeof *numbers), count = 0;
    char **names = allocate(host_count, sizeof *names);
    const char *loss = NULL;
    run->awaited_agents = 0;
    for (int host = 0; host < host_count; host++) {
        if (!is_wanted[host] || hosts[host].state == HOST_IS_READY) continue;
        run->awaited_agents++;
        if (hosts[host].state == HOST_IS_LOST) loss = hosts[host].loss;
        if (hosts[host].state != HOST_IS_IDLE) continue;
        hosts[host].state = HOST_IS_STARTING;
        names[count] = hosts[host].login ? hosts[host].login : hosts[host].name;
        numbers[count++] = host;
    }
    tree_grow(numbers, names, count);
    free(numbers);
    free(names);
    bool is_ready = run->awaited_agents == 0;
    if (loss) refuse(run, 1, loss);
    return is_ready;
}

/* Marks the other hosts whose hardware the mapping needs, or with `all` every host that it may use.
 * False if there is none. */
static bool mark_hosts(const struct job_run *run, bool all, bool *is_wanted) {
    const struct job *job = run->job;
    bool has_any = false;
    for (int i = 0; i < job->app_count; i++) {
        const struct host_pool *pool = &run->pools[i];
        for (const struct offer *offer = pool->offers; offer < pool->offers + pool->count; offer++)
            if (all ||
                (offer->host != own_host && map_needs_shape(job, &job->apps[i], pool, offer)))
                has_any = is_wanted[offer->host] = true;
    }
    return has_any;
}

static bool has_shapes(struct job_run *run) {
    bool *is_wanted = allocate(host_count, sizeof *is_wanted);
    /* Hosts that were started after the mapping would be in another step. */
    if (mark_hosts(run, false, is_wanted) && remote_starts_step()) mark_hosts(run, true, is_wanted);
    bool is_ready = has_agents(run, is_wanted);
    free(is_wanted);
    return is_ready;
}

static char *check_debugged_ranks(const struct job *job) {
    for (int rank = 0; rank < job->size; rank++)
        if (ranges_have(job->debugged_ranks, rank)) return NULL;
    return text_format("--debug names rank %.40s, but the last is %d", job->debugged_ranks,
                       job->size - 1);
}

static bool map(struct job_run *run) {
    struct job *job = run->job;
    char *error = map_job(job, run->pools);
    if (!error && job->input_rank >= job->size)
        error = text_format("--stdin names rank %d, but the last is %d", job->input_rank,
                            job->size - 1);
    if (!error && job->debugged_ranks) error = check_debugged_ranks(job);
    if (!error && !options.only_maps) error = output_begin_job(job);
    if (error) {
        refuse(run, 1, error);
        free(error);
        return false;
    }
    if (options.displays_map || job->displays_map || options.only_maps) {
        char *text = map_describe(job);
        output_print(text);
        free(text);
    }
    if (options.only_maps) {
        run_free(run);
        return false;
    }
    run->is_busy = allocate(host_count, sizeof *run->is_busy);
    return run->is_mapped = true;
}

static void launch(struct job_run *run) {
    const struct job *job = run->job;
    bool *is_used = allocate(host_count, sizeof *is_used);
    for (int host = 0; host < job->known_hosts; host++) is_used[host] = job->ranks_on[host];
    if (has_agents(run, is_used)) {
        for (int host = 0; host < job->known_hosts; host++)
            run->busy_hosts += run->is_busy[host] = is_used[host];
        run->starting_hosts = run->busy_hosts;
        run->is_launched = true;
        profile_begin(job);
        struct bytes payload = {0};
        job_put(&payload, job);
        send_down((struct control_message){.type = JOB_LAUNCH, .host = ALL_HOSTS}, payload.data,
                  payload.size);
        buffer_free(&payload);
    }
    free(is_used);
}

static void advance(struct job_run *run) {
    if (!run->is_launched && (run->is_mapped || (has_shapes(run) && map(run)))) launch(run);
}

void run_begin(struct job *job, const struct control_message *request) {
    static int next_number;
    struct job_run *run = allocate(1, sizeof *run);
    job->number = next_number++;
    run->job = job;
    if (request) run->request = *request;
    run->awaits_init = job->parent_port != NULL;
    run->pools = allocate(job->app_count, sizeof *run->pools);
    list_append(&runs, &run->node);
    char *error = is_ending ? text_copy("the job is ending") : NULL;
    if (!error) error = map_read_pools(job, run->pools);
    if (error)
        refuse(run, 1, error);
    else
        advance(run);
    free(error);
}

static void advance_all(void) {
    list_for_each_item (struct job_run, run, &runs) advance(run);
}

bool run_is_busy_on(const struct job_run *run, int host) {
    return run->is_busy && host < run->job->known_hosts && run->is_busy[host];
}

static void finish_on(struct job_run *run, int host) {
    if (!run_is_busy_on(run, host)) return;
    run->is_busy[host] = false;
    run->busy_hosts--;
    deaths_note_arrival(run, host);
    if (run->busy_hosts == 0) run_free(run);
}

static void note_start(const struct job_run *run) {
    if (run->job->number > 0) reply_to(&run->request, false, "");
    if (run->job->number == 0) mpir_announce(run->job);
    input_start(run->job);
}

void runs_receive(const struct control_message *message, struct reader payload) {
    struct job_run *run = run_find(message->job);
    if (message->type == HOST_READY) {
        struct host *host = &hosts[message->host];
        memcpy(&host->shape, take_bytes(&payload, sizeof host->shape), sizeof host->shape);
        host->state = HOST_IS_READY;
        deaths_tell_host(message->host);
        list_for_each_item (struct job_run, waiter, &runs)
            if (--waiter->awaited_agents <= 0) advance(waiter);
    } else if (run && message->type == HOST_STARTED) {
        if (--run->starting_hosts == 0) note_start(run);
    } else if (run && message->type == HOST_DONE) {
        deaths_note_finalized(message->value);
        finish_on(run, message->host);
    } else if (run && message->type == HOST_AT_BARRIER) {
        deaths_note_arrival(run, message->host);
    } else if (run) {
        refuse(run, message->value, take_text(&payload));
    }
}

void runs_route(struct control_message message, struct reader payload) {
    const struct job_run *run = run_find(message.job);
    if (!run || !run->is_launched || message.rank < 0 || message.rank >= run->job->size) return;
    message.host = rank_map_host(&run->job->map, message.rank);
    send_down(message, payload.data, payload.size);
}

bool runs_lose_host(int host, const char *reason) {
    bool was_busy = false;
    hosts[host].state = HOST_IS_LOST;
    if (!hosts[host].loss) hosts[host].loss = text_copy(reason);
    list_for_each_item (struct job_run, run, &runs) {
        was_busy |= run_is_busy_on(run, host);
        finish_on(run, host);
    }
    advance_all();
    return was_busy;
}

static void stop_launching(void) {
    is_ending = true;
    list_for_each_item (struct job_run, run, &runs) {
        if (run->is_launched) continue;
        if (run->job->number > 0) reply_to(&run->request, true, "the job is ending");
        run_free(run);
    }
}

void runs_end(int signal_number) {
    stop_launching();
    list_for_each_item (struct job_run, run, &runs)
        send_to_all(JOB_END, run->job->number, signal_number);
}

void runs_terminate(int signal_number) {
    stop_launching();
    send_to_all(JOB_TERMINATE, 0, signal_number);
}
