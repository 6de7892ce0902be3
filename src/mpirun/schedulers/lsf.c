/* IBM Spectrum LSF. Its blaunch takes the place of ssh, and passes on the standard streams. */
#include "mpirun/schedulers/scheduler.h"

#include <stdlib.h>
#include <unistd.h>

/* `list` is like "h1 4 h2 2" if it has counts, and else like "h1 h1 h2". */
static char *read_hosts(struct host_pool *pool, const char *list, bool has_counts) {
    struct strings words = {0};
    strings_add_words(&words, list, BLANKS);
    char *error = NULL;
    for (int i = 0, slots = 1; i < words.count && !error; i += 1 + has_counts)
        if (!has_counts ||
            (i + 1 < words.count && text_to_number(words.items[i + 1], 1, RANK_LIMIT, &slots)))
            error = allocation_add(pool, words.items[i], slots, 0);
        else
            error = text_format("cannot make sense of LSF's LSB_MCPU_HOSTS \"%.200s\"; unset "
                                "LSB_JOBID to run outside the allocation",
                                list);
    strings_free(&words);
    return error;
}

/* The file comes first, because LSF leaves out the variables when they would be too long. */
static char *read_allocation(struct host_pool *pool) {
    const char *path = getenv("LSB_DJOB_HOSTFILE"), *counted = getenv("LSB_MCPU_HOSTS"),
               *repeated = getenv("LSB_HOSTS");
    if (path && (access(path, R_OK) == 0 || (!counted && !repeated)))
        return allocation_read_node_file(pool, "LSF host file", path);
    if (counted) return read_hosts(pool, counted, true);
    return repeated ? read_hosts(pool, repeated, false) : NULL;
}

static char *find_tool(void) {
    const char *folder = getenv("LSF_BINDIR");
    return scheduler_find_program("blaunch", folder ? text_copy(folder) : NULL);
}

static void add_arguments(struct strings *command, const struct member *host) {
    strings_add(command, host->name);
}

const struct scheduler scheduler_lsf = {"lsf",     "LSB_JOBID",   .read = read_allocation,
                                        find_tool, add_arguments, .runs_shell = true};
