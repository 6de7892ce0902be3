/* PBS Professional, OpenPBS and Torque. Their tools start a task through the job's task manager,
 * which gives it no input and sends its output to the job's own, so the agent calls back. */
#include "mpirun/schedulers/scheduler.h"

#include <stdlib.h>
#include <string.h>

static char *read_allocation(struct host_pool *pool) {
    return allocation_read_node_file(pool, "PBS node file", getenv("PBS_NODEFILE"));
}

static char *find_named(const char *name) {
    const char *prefix = getenv("PBS_EXEC");
    return scheduler_find_program(name, text_format("%s/bin", prefix ? prefix : "/opt/pbs"));
}

/* Torque has only pbsdsh. */
static char *find_tool(void) {
    if (!getenv("PBS_ENVIRONMENT") || !getenv("PBS_JOBID")) return NULL;
    char *path = find_named("pbs_tmrsh");
    return path ? path : find_named("pbsdsh");
}

static void add_arguments(struct strings *command, const struct member *host) {
    if (strcmp(basename(command->items[0]), "pbs_tmrsh") == 0)
        strings_add(command, host->name);
    else
        strings_print_words(command, "-n %d --", host->index);
}

const struct scheduler scheduler_pbs = {
    "tm",
    "PBS_NODEFILE",
    .read = read_allocation,
    find_tool,
    add_arguments,
    .advice = "the job's own error output may say more, and --mca plm rsh uses ssh"};
