/* --stats, --report and --trace, as the rest of the head sees them.
 *
 *   rank: observe/profile.c -> ledger -> agent: keeper.c -> head: records.c
 *     -> summary.c, findings.c -> stats.c, page.c, trace.c
 *
 * Under another launcher the records come from rank 0 instead, through gathered.c. */
#pragma once

#include "mpirun/head/job.h"
#include "mpirun/wire/link.h"

struct profile_wishes {
    bool has_stats;
    const char *report, *trace; /* paths, or NULL */
};

extern struct profile_wishes profile_wishes;

/* Exits with a line about `flag` unless the file can be written. Leaves it as it is. */
void profile_check_path(const char *flag, const char *path);

/* Takes the parameters profile_stats, profile_report and profile_trace where no flag was given. */
void profile_wish(bool has_stats, const char *report, const char *trace);

/* Before each job is launched. */
void profile_begin(const struct job *job);
/* Prints and writes what was wished for; false if a file could not be written. */
bool profile_finish(void);

/* The whole of `mpirun --write-profile`, given the four words after that. */
int profile_write_gathered(char **words);
