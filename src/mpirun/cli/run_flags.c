/* The flags about the run as a whole: how it starts, how long it may take, and what it reports. */
#include "base/report.h"
#include "config/parameters.h"
#include "mpirun/cli/options.h"
#include "mpirun/cli/settings.h"
#include "mpirun/placement/ranges.h"
#include "mpirun/report/profile/profile.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void drop_warning(const char *topic, const char *text) {
    (void)topic, (void)text;
}

FLAG_HANDLER(take_quiet) {
    static const struct report_sink silence = {.warn = drop_warning};
    (void)use;
    options.is_quiet = true;
    report_configure(NO_RANK, &silence);
    return NULL;
}

/* Seconds, or [[DAYS:]HOURS:]MINUTES:SECONDS. Both 0 and -1 mean no limit. */
FLAG_HANDLER(take_timeout) {
    static const int seconds_in[] = {1, 60, 3600, 86400};
    struct strings fields = {0};
    strings_add_words(&fields, use->values[0], ":");
    bool is_good = fields.count > 0 && fields.count <= (int)LENGTH_OF(seconds_in);
    int64_t seconds = 0;
    for (int i = 0, number = 0; is_good && i < fields.count; i++) {
        is_good = text_to_number(fields.items[i], fields.count > 1 ? 0 : -1, INT_MAX, &number);
        seconds += (int64_t)number * seconds_in[fields.count - 1 - i];
    }
    strings_free(&fields);
    if (!is_good)
        return text_format("%s takes a number of seconds, or a time such as 1:30:00, not \"%.40s\"",
                           use->name, use->values[0]);
    options.timeout_s = (int)min64(max64(seconds, 0), INT_MAX);
    return NULL;
}

FLAG_HANDLER(take_debugged_ranks) {
    const char *ranks = strcmp(use->values[0], "all") == 0 ? "*" : use->values[0];
    if (!ranges_are_valid(ranks))
        return text_format("%s takes ranks such as 0,2-5, or all, not \"%.40s\"", use->name, ranks);
    text_replace(&use->job->debugged_ranks, text_copy(ranks));
    return NULL;
}

FLAG_HANDLER(take_pid_file) {
    const char *path = use->values[0];
    FILE *file = strcmp(path, "-") == 0   ? stdout
                 : strcmp(path, "+") == 0 ? stderr
                                          : fopen(path, "we");
    bool is_written = file && fprintf(file, "%d\n", getpid()) >= 0 && fflush(file) == 0;
    char *error = is_written
                      ? NULL
                      : text_format("%s cannot write to %s: %s", use->name, path, strerror(errno));
    if (file && file != stdout && file != stderr) fclose(file);
    return error;
}

/* The row's word, if it has one, is the parameter that gets the value. */
FLAG_HANDLER(take_check) {
    char *error = settings_set(use, "mpi_check", "1");
    return error || !use->row->word ? error : settings_set(use, use->row->word, use->values[0]);
}

/* The ranks read the file, and may run in another folder. */
FLAG_HANDLER(take_suppressions) {
    char path[PATH_MAX];
    if (!realpath(use->values[0], path))
        return text_format("%s cannot read %s: %s", use->name, use->values[0], strerror(errno));
    char *error = take_check(use);
    return error ? error : settings_set(use, "check_suppressions", path);
}

FLAG_HANDLER(take_profile_path) {
    profile_check_path(use->name, use->values[0]);
    *use->row->kept = use->values[0];
    return NULL;
}

/* Hydra's SYSTEM is the number of slots, and its INFINITE leaves the size to the library. */
FLAG_HANDLER(take_universe_size) {
    int size;
    if (word_is_in(word_of(use->values[0]), "system,infinite")) return NULL;
    char *error = flag_number(use, 1, RANK_LIMIT, &size);
    if (!error) setenv("MPIEXEC_UNIVERSE_SIZE", use->values[0], 1);
    return error;
}

/* Hydra names a launcher by its scheduler, or by that scheduler's command. */
FLAG_HANDLER(take_launcher) {
    static const char *const launchers[][2] = {
        {"ssh,rsh", "rsh"},     {"slurm,srun", "slurm"}, {"sge,qrsh", "sge"},
        {"lsf,blaunch", "lsf"}, {"pbs,pbsdsh", "tm"},    {"fork", "auto"},
    };
    struct word name = word_of(use->values[0]);
    /* Slurm sets these variables in every job, where srun is the default anyway. */
    if (use->strength == FROM_OTHER_VARIABLE && word_is(name, "slurm")) return NULL;
    for (size_t i = 0; i < LENGTH_OF(launchers); i++) {
        if (!word_is_in(name, launchers[i][0])) continue;
        char *error = word_is(name, "rsh") ? settings_set(use, "plm_rsh_agent", "rsh") : NULL;
        return error ? error : settings_set(use, "plm", launchers[i][1]);
    }
    return text_format("%s takes ssh, rsh, slurm, sge, lsf, pbs or fork, not \"%.40s\"; "
                       "--launcher-exec names any other command",
                       use->name, use->values[0]);
}

/* Slurm sets --external-launcher in every job, for the way in which Hydra calls srun. */
FLAG_HANDLER(take_launcher_arguments) {
    const char *words = use->values[0];
    if (strcmp(words, "--external-launcher") == 0) return NULL;
    return settings_set(use, text_starts_with(words, "--") ? "plm_slurm_args" : "plm_rsh_args",
                        words);
}

FLAG_HANDLER(take_fault_tolerance) {
    struct word name = word_of(use->values[0]);
    if (word_is_in(name, "no,false,0")) return settings_set(use, "mpi_ft_enable", "0");
    if (word_is_in(name, "ulfm,mpi,yes,true,1")) return settings_set(use, "mpi_ft_enable", "1");
    return text_format("%s takes ulfm, mpi or no, not %.40s", use->name, use->values[0]);
}

/* The row's number is the kind of the directives. */
FLAG_HANDLER(take_directives) {
    return flag_apply_directives(use, use->row->number);
}
