#include "mpirun/head/spawn.h"

#include "mpirun/agent/agent.h"
#include "mpirun/cli/policy.h"
#include "mpirun/head/runs.h"
#include "mpirun/report/output.h"

#include <limits.h>
#include <stdlib.h>

static char *usual_hosts, *usual_host_file;
static bool input_is_free; /* no job has mpirun's standard input */

void reply_to(const struct control_message *request, bool is_refusal, const char *text) {
    struct control_message reply = *request;
    reply.type = RANK_REPLY;
    reply.value = is_refusal;
    send_down(reply, text, strlen(text) + 1);
}

static char *copy_if_any(const char *text) {
    return text && *text ? text_copy(text) : NULL;
}

void spawn_init(const struct job *first) {
    if (first->is_adopted) return;
    input_is_free = first->input_rank == NO_RANK;
    usual_hosts = copy_if_any(first->apps->hosts);
    usual_host_file = copy_if_any(first->apps->host_file);
}

static void note_ignored(const char *key, const char *reason) {
    static struct strings noted;
    if (strings_have(&noted, key)) return;
    strings_add(&noted, key);
    output_say("mpirun: the spawn key %s is ignored: %s", key, reason);
}

static char *take_input_target(struct job *job, const char *key, const char *value) {
    if (strcmp(value, "none") == 0) return NULL;
    if (!input_is_free) {
        note_ignored(key, "standard input goes to one job; start mpirun with --stdin none");
        return NULL;
    }
    input_is_free = !job_give_input(job, value);
    return input_is_free ? text_copy("it takes all, none or ranks such as 0,2") : NULL;
}

/* Returns NULL, or a malloc'ed reason why the value is bad. */
static char *take_setting(struct job *job, struct app *app, const char *key, const char *value) {
    char *text = NULL, *error = NULL;
    if (strcmp(key, "map_by") == 0 || (strcmp(key, "mapper") == 0 && strcmp(value, "seq") == 0)) {
        error = policy_read_mapping(job, value);
    } else if (strcmp(key, "rank_by") == 0) {
        error = policy_read_ranking(job, value);
    } else if (strcmp(key, "bind_to") == 0) {
        error = policy_read_binding(job, value);
    } else if (strcmp(key, "ppr") == 0) {
        error = policy_read_mapping(job, text = text_format("ppr:%s", value));
    } else if (strcmp(key, "npernode") == 0 || strcmp(key, "pernode") == 0) {
        if (!text_to_number(value, 1, RANK_LIMIT, &job->policy.ranks_per_host))
            error = text_copy("it takes a number of ranks");
    } else if (strcmp(key, "display_map") == 0) {
        job->displays_map = true;
    } else if (strcmp(key, "ompi_prefix") == 0) {
        app_search_first(app, text = text_format("%s/bin", value));
    } else if (strcmp(key, "ompi_stdin_target") == 0) {
        error = take_input_target(job, key, value);
    } else if (text_starts_with(key, "ompi_preload")) {
        note_ignored(key, "files are not copied, so each host needs them at the same path");
    }
    free(text);
    return error;
}

static char *take_settings(struct reader *payload, struct job *job, struct app *app) {
    struct strings lines = {0};
    strings_add_words(&lines, take_text(payload), "\n");
    char *error = NULL;
    for (int i = 0; i < lines.count && !error; i++) {
        char *value = lines.items[i], *key = strsep(&value, "=");
        char *cause = value ? take_setting(job, app, key, value) : NULL;
        if (cause) error = text_format("bad value of the info key %s: %s", key, cause);
        free(cause);
    }
    strings_free(&lines);
    return error;
}

/* boot/spawn.c writes this. */
static void take_command(struct reader *payload, struct app *app, const struct app *parent,
                         const char *origin) {
    app->count = take_number(payload, INT_MIN, INT_MAX);
    take_strings(payload, &app->arguments);
    if (app->arguments.count == 0) die_garbled();
    const char *directory = take_text(payload), *path = take_text(payload);
    const char *host_list = take_text(payload), *host_file = take_text(payload);
    app->directory = path_from(origin, directory);
    app->host_file = *host_file ? path_from(origin, host_file) : copy_if_any(usual_host_file);
    app->hosts = copy_if_any(*host_list || *host_file ? host_list : usual_hosts);

    strings_add_all(&app->environment, &parent->environment);
    strings_add_words(&app->environment, take_text(payload), "\n");
    if (*path) app_search_first(app, path);
}

void spawn_receive(const struct control_message *request, struct reader payload) {
    const struct job_run *run = run_find(request->job);
    if (!run || request->rank < 0 || request->rank >= run->job->size) return;
    const struct job *parent = run->job;
    struct job *job = job_create();
    job->origin = text_copy(take_text(&payload));
    job->parent_port = copy_if_any(take_text(&payload));
    job->input_rank = NO_RANK;
    job->merges_errors = parent->merges_errors;
    job->policy.report_bindings = parent->policy.report_bindings;
    job->policy.never_oversubscribe = parent->policy.never_oversubscribe;
    if (parent->policy.bind_to == LEVEL_NONE) job->policy.bind_to = LEVEL_NONE;
    if (parent->policy.map_by == LEVEL_NODE) job->policy.map_by = LEVEL_NODE;

    if (!payload.size) die_garbled();
    char *error = NULL;
    while (payload.size && !error) {
        struct app *app = job_add_app(job);
        take_command(&payload, app, &parent->apps[job_app_of(parent, request->rank)], job->origin);
        error = app->count > 0 ? take_settings(&payload, job, app)
                               : text_copy("each command to spawn needs at least one process");
    }
    if (error) {
        reply_to(request, true, error);
        job_free(job);
    } else {
        run_begin(job, request);
    }
    free(error);
}
