/* mpirun's command line. */
#pragma once

#include "mpirun/head/job.h"

struct options {
    int timeout_s;  /* or 0 */
    int status_pid; /* of --status, or 0 */
    bool displays_map, only_maps, is_quiet, shows_stacks;
    const char *app_file; /* or NULL */
    bool has_read_app_file;
    const char *common_directory, *wrapper,
        *default_hosts; /* for all programs; the last may be NULL */
};

extern struct options options;

/* Returns the job to run, or exits: after --help or the like, or with one line about a mistake.
 * Loads the parameters, and puts them into the environment for the ranks. */
struct job *options_parse(char **arguments);
/* The job of `mpirun --serve`. */
struct job *options_for_serving(void);
