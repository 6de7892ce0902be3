#include "mpirun/cli/settings.h"

#include "base/error.h"
#include "config/parameter_file.h"
#include "config/parameters.h"
#include "mpirun/cli/variables.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct job *job_being_read;
static struct bytes tune_files;

static void export_parameter(const char *name, const char *text) {
    char *variable = text_format("SLUICE_%s", name);
    unsetenv(variable); /* so that it comes last, after any alias */
    setenv(variable, text, 1);
    free(variable);
}

char *settings_set(const struct flag_use *use, const char *name, const char *text) {
    int error = parameter_set_from(name, text, use->name, use->strength);
    return error ? text_copy(error_sentence(error)) : NULL;
}

/* The row's word is the parameter's name. */
FLAG_HANDLER(take_parameter) {
    return settings_set(use, use->row->word, use->values[0]);
}

FLAG_HANDLER(take_setting) {
    const char *name = use->values[0], *text = use->values[1];
    if (parameter_find(name) || flag_find(KIND_PARAMETER, word_of(name), false))
        return settings_set(use, name, text);
    int error = parameter_set(name, text);
    if (error) return text_copy(error_sentence(error));
    export_parameter(name, text); /* a plug-in may know it */
    static bool is_noted;
    if (is_noted || (text_starts_with(name, "btl_") && strchr(parameters.btl, '/'))) return NULL;
    is_noted = true;
    flags_note("Sluice has no use for %s, and ignores Open MPI parameters like it; "
               "sluice_info --all lists those that count",
               name);
    return NULL;
}

FLAG_HANDLER(take_tune_files) {
    buffer_print(&tune_files, "%s,", use->values[0]);
    return NULL;
}

void settings_load(void) {
    const struct strings *variables = variables_for_all();
    for (int i = 0; i < variables->count; i++)
        if (variable_is_parameter(variables->items[i])) putenv(variables->items[i]);
    int error = parameters_load();
    if (!error && tune_files.size)
        error = parameter_set("mca_base_envar_file_prefix", tune_files.data);
    if (error) die("%s", error_sentence(error));
    parameters_review();
}

/* Sites set these variables for everyone, and Open MPI pays them no heed, so a value that cannot be
 * honoured gets a note and does not stop the job. */
static void apply_variable(const char *variable) {
    struct word name = {variable, (int)strcspn(variable, "=")};
    bool is_launchers = text_starts_with(variable, "I_MPI_") ||
                        text_starts_with(variable, "HYDRA_") ||
                        text_starts_with(variable, "MPIEXEC_");
    if (!is_launchers || !variable[name.length] || !variable[name.length + 1]) return;
    struct flag_use use = {flag_find(KIND_VARIABLE, name, false), .strength = FROM_OTHER_VARIABLE,
                           .job = job_being_read};
    if (!use.row) return;
    use.name = text_keep("%.*s", name.length, name.start);
    char *error = flag_apply_setting(use, variable + name.length + 1);
    if (error && text_starts_with(variable, "MPIEXEC_")) die("%s", error);
    if (error) flags_note("%s; going on without it", error);
    free(error);
}

static void apply_parameter(const char *name, const char *text, const char *origin, int strength) {
    if (text_starts_with(name, EXPORT_PREFIX)) variables_add_from_file(text);
    /* It yields to a parameter from the same source that says the same thing directly. */
    struct flag_use use = {flag_find(KIND_PARAMETER, word_of(name), false), name,
                           .strength = strength - 1, .job = job_being_read};
    char *error = use.row && *text ? flag_apply_setting(use, text) : NULL;
    if (error) die("%s (%s)", error, origin);
}

void settings_apply_stand_ins(struct job *job) {
    static struct strings variables; /* flags point into them, and may change the environment */
    job_being_read = job;
    for (char **variable = environ; *variable; variable++)
        if (strchr("HIM", **variable)) strings_add(&variables, *variable);
    strings_add_all(&variables, variables_for_all());
    strings_add_all(&variables, &job->apps->environment);
    for (int i = 0; i < variables.count; i++) apply_variable(variables.items[i]);
    parameters_visit_others(apply_parameter);
}

void settings_export(void) {
    for (int i = 0; i < PARAMETER_COUNT; i++) {
        const char *text = parameter_text(parameter_table[i].name);
        if (text) export_parameter(parameter_table[i].name, text);
    }
    /* The files have been read, and need not exist on the other hosts. */
    export_parameter("mca_base_param_files", "none");
    if (*parameters.mca_base_envar_file_prefix)
        export_parameter("mca_base_envar_file_prefix", "none");
}
