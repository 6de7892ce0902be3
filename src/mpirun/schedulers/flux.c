/* Flux. A batch script runs in an instance of its own, which has a broker on each of the job's
 * hosts. The instance is asked for its resources, and `flux exec` starts a process under a broker.
 */
#include "mpirun/schedulers/scheduler.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The words that a fixed command prints. */
static bool ask(const char *command, struct strings *words) {
    FILE *output = popen(command, "re");
    if (!output) return false;
    char *line = NULL;
    for (size_t size; getline(&line, &size, output) > 0;) strings_add_words(words, line, BLANKS);
    free(line);
    return pclose(output) == 0 && words->count > 0;
}

/* `group` is like rank[0-1,3]/core[0-15],gpu[0-1], for the brokers that have the same resources. */
static bool count_cores(const char *group, int *cores, int broker_count) {
    struct strings names = {0};
    char *list = text_copy(group), *slash = strchr(list, '/');
    if (slash) *slash = ',';
    bool is_good = slash && host_list_expand(&names, list);
    int count = 0;
    for (int i = 0; i < names.count; i++) count += text_starts_with(names.items[i], "core");
    for (int i = 0, rank; is_good && i < names.count; i++) {
        if (!text_starts_with(names.items[i], "rank")) continue;
        is_good = text_to_number(names.items[i] + strlen("rank"), 0, broker_count - 1, &rank);
        if (is_good) cores[rank] += count;
    }
    free(list);
    strings_free(&names);
    return is_good;
}

static char *read_allocation(struct host_pool *pool) {
    struct strings list = {0}, names = {0}, groups = {0};
    bool is_good = ask("flux getattr hostlist", &list) && host_list_expand(&names, list.items[0]) &&
                   ask("flux resource list --states=up --no-header --format='{rlist}'", &groups);
    int *cores = allocate(names.count, sizeof *cores);
    for (int i = 0; is_good && i < groups.count; i++)
        is_good = count_cores(groups.items[i], cores, names.count);
    char *error = is_good ? NULL
                          : text_copy("cannot learn the hosts and cores of the Flux instance from "
                                      "`flux getattr` and `flux resource list`; unset FLUX_URI to "
                                      "run outside it");
    for (int rank = 0; !error && rank < names.count; rank++)
        if (cores[rank]) error = allocation_add(pool, names.items[rank], cores[rank], rank);
    free(cores);
    strings_free(&list);
    strings_free(&names);
    strings_free(&groups);
    return error;
}

static char *find_tool(void) {
    return scheduler_find_program("flux", NULL);
}

static void add_arguments(struct strings *command, const struct member *host) {
    strings_print_words(command, "exec --rank=%d --dir=/", host->index);
}

/* In a task of `flux run`, the instance's resources belong to other jobs too. */
const struct scheduler scheduler_flux = {
    "flux",    "FLUX_URI",    "FLUX_JOB_ID",      read_allocation,
    find_tool, add_arguments, .runs_shell = false};
