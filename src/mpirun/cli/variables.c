#include "mpirun/cli/variables.h"

#include "config/parameters.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct strings from_files, for_all;

static struct strings *environment_for(const struct flag_use *use) {
    int scope = use->row->number;
    bool is_for_all = scope == FOR_ALL_PROGRAMS || (scope == FOR_ALL_IF_FIRST && use->app == 0);
    return is_for_all ? &for_all : &use->job->apps[use->app].environment;
}

static char *check_name(const char *flag, const char *name, const char *forbidden) {
    if (*name && *name != '=' && !strpbrk(name, forbidden)) return NULL;
    return text_format("%s takes the name of a variable, not \"%.40s\"", flag, name);
}

/* Adds NAME=value, or else mpirun's own variables that NAME or PREFIX* selects. */
static void export(struct strings *environment, const char *text) {
    if (strchr(text, '=')) strings_add(environment, text);
    for (char **variable = environ; *variable; variable++)
        if (variable_is_named_by(*variable, text)) strings_add(environment, *variable);
}

FLAG_HANDLER(take_export) {
    char *error = check_name(use->name, use->values[0], "");
    if (!error) export(environment_for(use), use->values[0]);
    return error;
}

static char *take_list(const struct flag_use *use, void (*add)(struct strings *, const char *)) {
    struct strings names = {0};
    strings_add_words(&names, use->values[0], ",");
    char *error = NULL;
    for (int i = 0; i < names.count && !error; i++)
        if (!(error = check_name(use->name, names.items[i], "=")))
            add(environment_for(use), names.items[i]);
    strings_free(&names);
    return error;
}

FLAG_HANDLER(take_export_list) {
    return take_list(use, export);
}

FLAG_HANDLER(take_unset_list) {
    return take_list(use, strings_add);
}

FLAG_HANDLER(take_variable) {
    char *error = check_name(use->name, use->values[0], "=");
    if (!error) strings_print(environment_for(use), "%s=%s", use->values[0], use->values[1]);
    return error;
}

/* The first value is like PATH[:], with the separator in brackets. */
static char *extend(const struct flag_use *use, bool is_prefix) {
    const char *given = use->values[0], *bracket = strchr(given, '['), *more = use->values[1];
    char *error = check_name(use->name, given, "=");
    if (error) return error;
    char *name = text_format("%.*s", (int)strcspn(given, "["), given);
    struct app so_far = {0};
    strings_add_all(&so_far.environment, &for_all);
    strings_add_all(&so_far.environment, environment_for(use));
    const char *old = app_variable(&so_far, name);
    if (!old || !*old)
        strings_print(environment_for(use), "%s=%s", name, more);
    else
        strings_print(environment_for(use), "%s=%s%.1s%s", name, is_prefix ? more : old,
                      bracket ? bracket + 1 : ":", is_prefix ? old : more);
    strings_free(&so_far.environment);
    free(name);
    return NULL;
}

FLAG_HANDLER(take_prefix) {
    return extend(use, true);
}

FLAG_HANDLER(take_suffix) {
    return extend(use, false);
}

void variables_add_from_file(const char *text) {
    export(&from_files, text);
}

const struct strings *variables_for_all(void) {
    return &for_all;
}

bool variable_is_parameter(const char *variable) {
    return strchr(variable, '=') &&
           (text_starts_with(variable, "SLUICE_") || text_starts_with(variable, "OMPI_MCA_") ||
            text_starts_with(variable, "PRTE_MCA_"));
}

void variables_give(struct app *app) {
    struct strings environment = {0}, listed = {0};
    strings_add_all(&environment, &from_files);
    strings_add_words(&listed, parameters.mca_base_env_list,
                      parameters.mca_base_env_list_delimiter);
    for (int i = 0; i < listed.count; i++) {
        char *error = check_name("mca_base_env_list", listed.items[i], "");
        if (error) die("%s", error);
        export(&environment, listed.items[i]);
    }
    for (int i = 0; i < for_all.count; i++)
        if (!variable_is_parameter(for_all.items[i])) strings_add(&environment, for_all.items[i]);
    strings_add_all(&environment, &app->environment);
    strings_free(&app->environment);
    strings_free(&listed);
    app->environment = environment;
}
