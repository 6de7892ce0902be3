/* Grid Engine. A job in a parallel environment has a file of its hosts, and `qrsh -inherit` starts
 * a task of the same job on one of them. */
#include "config/parameters.h"
#include "mpirun/cli/lines.h"
#include "mpirun/schedulers/scheduler.h"

#include <stdlib.h>

/* A line is "HOST SLOTS QUEUE PROCESSORS", and a host has one for each queue that gave it slots. */
static char *take_line(void *pool, const struct line *line) {
    struct strings words = {0};
    strings_add_words(&words, line->text, BLANKS);
    char *error = NULL;
    int slots;
    if (words.count > 1 && text_to_number(words.items[1], 1, RANK_LIMIT, &slots))
        error = allocation_add(pool, words.items[0], slots, 0);
    else if (words.count)
        error = text_copy("it must start with a host and its number of slots");
    strings_free(&words);
    return error;
}

static char *read_allocation(struct host_pool *pool) {
    const char *path = getenv("PE_HOSTFILE");
    char *error = lines_read("Grid Engine host file", path, LINES_OF_NAMES, take_line, pool);
    return error || pool->count ? error
                                : text_format("the Grid Engine host file %s names no host", path);
}

static char *find_tool(void) {
    const char *root = getenv("SGE_ROOT"), *architecture = getenv("ARC");
    if (parameters.plm_rsh_disable_qrsh || !root || !getenv("JOB_ID")) return NULL;
    return scheduler_find_program(
        "qrsh", architecture ? text_format("%s/bin/%s", root, architecture) : NULL);
}

static void add_arguments(struct strings *command, const struct member *host) {
    /* -V carries what the agent may need to start at all, such as LD_LIBRARY_PATH. */
    strings_print_words(command, "-inherit -V %s", host->name);
}

const struct scheduler scheduler_grid_engine = {
    "sge",
    "PE_HOSTFILE",
    .read = read_allocation,
    find_tool,
    add_arguments,
    .runs_shell = true,
    .advice = "the parallel environment needs control_slaves TRUE, or else use --mca plm rsh"};
