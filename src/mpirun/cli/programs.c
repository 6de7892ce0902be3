#include "mpirun/cli/programs.h"

#include "config/parameters.h"
#include "mpirun/cli/options.h"
#include "mpirun/cli/variables.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct app *app_of(const struct flag_use *use) {
    return &use->job->apps[use->app];
}

FLAG_HANDLER(take_count) {
    return flag_number(use, 0, RANK_LIMIT, &app_of(use)->count);
}

FLAG_HANDLER(take_app_file) {
    if (options.has_read_app_file)
        return text_format("%s cannot name a file of programs; leave out %s", options.app_file,
                           use->name);
    options.app_file = use->values[0];
    return NULL;
}

FLAG_HANDLER(take_directory) {
    text_replace(&app_of(use)->directory, text_copy(use->values[0]));
    return NULL;
}

FLAG_HANDLER(take_path) {
    app_search_first(app_of(use), use->values[0]);
    return NULL;
}

/* Here and for a host file, the row's number says whether surplus ranks wrap around. */
FLAG_HANDLER(take_hosts) {
    struct app *app = app_of(use);
    text_replace(&app->hosts, text_format("%s,%s", app->hosts ? app->hosts : "", use->values[0]));
    use->job->policy.wraps_around |= use->row->number;
    return NULL;
}

FLAG_HANDLER(take_host_file) {
    text_replace(&app_of(use)->host_file, text_copy(use->values[0]));
    use->job->policy.wraps_around |= use->row->number;
    return NULL;
}

static void put_wrapper_first(struct app *app) {
    struct strings arguments = {0};
    strings_add_words(&arguments, options.wrapper, BLANKS);
    strings_add_all(&arguments, &app->arguments);
    strings_free(&app->arguments);
    app->arguments = arguments;
}

static void complete_app(const struct job *job, struct app *app) {
    const struct app *first = job->apps;
    variables_give(app);
    if (*options.wrapper) put_wrapper_first(app);
    text_replace(
        &app->directory,
        path_from(job->origin, app->directory ? app->directory : options.common_directory));
    const char *list = app == first ? options.default_hosts : first->hosts;
    if (!app->host_file && !app->hosts && list) app->hosts = text_copy(list);
    const char *file = first->host_file ? first->host_file : parameters.orte_default_hostfile;
    if (!app->host_file && *file && strcmp(file, "none") != 0) app->host_file = text_copy(file);
}

/* Each host binds its ranks as it starts them, so a trial run starts a program that does nothing.
 */
static void replace_programs(struct job *job) {
    options.displays_map = true;
    options.only_maps = false;
    job->input_rank = NO_RANK;
    text_replace(&job->input_ranks, NULL);
    for (int i = 0; i < job->app_count; i++) {
        strings_free(&job->apps[i].arguments);
        strings_add(&job->apps[i].arguments, "true");
    }
}

void programs_complete(struct job *job) {
    /* By the name that the shell has for it, which holds on other hosts where a mount's may not. */
    job->origin = get_current_dir_name();
    if (!job->origin) die("the working directory has gone; cd to another");
    setenv("PWD", job->origin, 1);
    for (int i = 0; i < job->app_count; i++) complete_app(job, &job->apps[i]);
    if (options.only_maps && job->policy.report_bindings) replace_programs(job);
}
