#include "mpirun/head/job.h"

#include "base/error.h"
#include "mpirun/placement/ranges.h"
#include "mpirun/wire/tree.h"
#include "os/auth.h"

#include <limits.h>
#include <stdlib.h>

struct job *job_create(void) {
    struct job *job = allocate(1, sizeof *job);
    if (auth_random(&job->id, sizeof job->id) != MPI_SUCCESS) die("cannot get random numbers");
    return job;
}

struct app *job_add_app(struct job *job) {
    job->apps = grow(job->apps, job->app_count, sizeof *job->apps);
    job->apps[job->app_count] = (struct app){0};
    return &job->apps[job->app_count++];
}

void job_free(struct job *job) {
    for (int i = 0; i < job->app_count; i++) {
        struct app *app = &job->apps[i];
        strings_free(&app->arguments);
        strings_free(&app->environment);
        free(app->directory);
        free(app->hosts);
        free(app->host_file);
    }
    free(job->apps);
    free(job->origin);
    free(job->cpu_list);
    free(job->parent_port);
    strings_free(&job->slots);
    strings_free(&job->local_slots);
    free(job->excluded_cpus);
    free(job->input_ranks);
    free(job->debugged_ranks);
    free(job->rank_file);
    rank_map_free(&job->map);
    rank_map_free(&job->ordinals);
    free(job->ranks_on);
    free(job);
}

int job_app_of(const struct job *job, int rank) {
    int app = 0;
    while (rank >= job->apps[app].count) rank -= job->apps[app++].count;
    return app;
}

bool job_give_input(struct job *job, const char *ranks) {
    if (word_is(word_of(ranks), "all")) ranks = "*";
    if (!ranges_are_valid(ranks)) return false;
    job->input_ranks = text_copy(ranks);
    job->input_rank = (int)min64(strtoll(ranks, NULL, 10), RANK_LIMIT);
    return true;
}

bool job_rank_gets_input(const struct job *job, int rank) {
    return job->input_ranks ? ranges_have(job->input_ranks, rank) : rank == job->input_rank;
}

bool variable_is_named_by(const char *variable, const char *entry) {
    size_t length = strcspn(entry, "*=");
    if (entry[length] == '=' || strncmp(variable, entry, length) != 0) return false;
    return entry[length] == '*' || variable[length] == '=' || !variable[length];
}

const char *app_variable(const struct app *app, const char *name) {
    size_t length = strlen(name);
    for (int i = app->environment.count - 1; i >= 0; i--) {
        const char *variable = app->environment.items[i];
        if (text_starts_with(variable, name) && variable[length] == '=')
            return variable + length + 1;
        if (variable_is_named_by(name, variable)) return NULL;
    }
    return getenv(name);
}

void app_search_first(struct app *app, const char *folders) {
    const char *path = app_variable(app, "PATH");
    strings_print(&app->environment, "PATH=%s:%s", folders, path ? path : "/usr/bin:/bin");
}

static void put_map(struct bytes *payload, const struct rank_map *map) {
    put_number(payload, map->count);
    buffer_add(payload, map->blocks, rank_map_bytes(map));
}

static void take_map(struct reader *payload, int size, struct rank_map *map) {
    size_t bytes = take_number(payload, 1, size) * sizeof *map->blocks;
    if (!rank_map_load(map, size, take_bytes(payload, bytes), bytes) ||
        rank_map_host_limit(map) > HOST_LIMIT)
        die_garbled();
}

void job_put(struct bytes *payload, const struct job *job) {
    put_number(payload, job->number);
    buffer_add(payload, &job->id, sizeof job->id);
    buffer_add(payload, &job->policy, sizeof job->policy);
    put_text(payload, job->origin);
    put_number(payload, job->is_adopted);
    put_text(payload, job->cpu_list);
    put_text(payload, job->parent_port);
    put_number(payload, job->input_rank);
    put_number(payload, job->merges_errors);
    put_number(payload, job->universe_size);
    put_number(payload, job->app_count);
    for (const struct app *app = job->apps; app < job->apps + job->app_count; app++) {
        put_number(payload, app->count);
        put_text(payload, app->directory);
        put_strings(payload, &app->arguments);
        put_strings(payload, &app->environment);
    }
    put_map(payload, &job->map);
    put_map(payload, &job->ordinals);
    put_strings(payload, &job->slots);
    put_strings(payload, &job->local_slots);
    put_text(payload, job->excluded_cpus);
    put_text(payload, job->input_ranks);
    put_text(payload, job->debugged_ranks);
    put_number(payload, job->awaits_tool);
}

static char *take_optional_text(struct reader *payload) {
    const char *text = take_text(payload);
    return *text ? text_copy(text) : NULL;
}

static void take_policy(struct reader *payload, struct policy *policy) {
    memcpy(policy, take_bytes(payload, sizeof *policy), sizeof *policy);
    if ((uint32_t)policy->map_by >= LEVEL_COUNT || (uint32_t)policy->rank_by >= LEVEL_COUNT ||
        (uint32_t)policy->bind_to >= LEVEL_COUNT || policy->cpus_per_rank < 0 ||
        policy->ranks_per_object < 0)
        die_garbled();
}

struct job *job_take(struct reader payload) {
    struct job *job = allocate(1, sizeof *job);
    job->number = take_number(&payload, 0, INT_MAX);
    memcpy(&job->id, take_bytes(&payload, sizeof job->id), sizeof job->id);
    take_policy(&payload, &job->policy);
    job->origin = text_copy(take_text(&payload));
    job->is_adopted = take_number(&payload, 0, 1);
    job->cpu_list = take_optional_text(&payload);
    job->parent_port = take_optional_text(&payload);
    job->input_rank = take_number(&payload, NO_RANK, RANK_LIMIT);
    job->merges_errors = take_number(&payload, 0, 1);
    job->universe_size = take_number(&payload, 0, INT_MAX);
    for (int count = take_number(&payload, 1, RANK_LIMIT); count > 0; count--) {
        struct app *app = job_add_app(job);
        app->count = take_number(&payload, 1, RANK_LIMIT - job->size);
        app->directory = text_copy(take_text(&payload));
        take_strings(&payload, &app->arguments);
        take_strings(&payload, &app->environment);
        if (app->arguments.count == 0) die_garbled();
        job->size += app->count;
    }
    take_map(&payload, job->size, &job->map);
    take_map(&payload, job->size, &job->ordinals);
    if (!rank_map_is_ordered(&job->ordinals)) die_garbled();
    take_strings(&payload, &job->slots);
    take_strings(&payload, &job->local_slots);
    job->excluded_cpus = take_optional_text(&payload);
    job->input_ranks = take_optional_text(&payload);
    job->debugged_ranks = take_optional_text(&payload);
    job->awaits_tool = take_number(&payload, 0, 1);
    if (job->slots.count && job->slots.count < job->size) die_garbled();
    return job;
}
