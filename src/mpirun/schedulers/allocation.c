#include "mpirun/schedulers/allocation.h"

#include "boot/protocol.h"
#include "mpirun/agent/process.h"
#include "mpirun/cli/lines.h"
#include "mpirun/schedulers/scheduler.h"

#include <stdlib.h>
#include <strings.h>

static struct member *members;
static int member_count;

static bool is_set(const char *variable) {
    const char *value = variable ? getenv(variable) : NULL;
    return value && *value;
}

const struct scheduler *scheduler_current(void) {
    /* Flux is first because it may run inside a job of any of the others. */
    static const struct scheduler *const all[] = {&scheduler_flux, &scheduler_slurm, &scheduler_lsf,
                                                  &scheduler_grid_engine, &scheduler_pbs};
    for (size_t i = 0; i < LENGTH_OF(all); i++)
        if (is_set(all[i]->sign) && !is_set(all[i]->countersign)) return all[i];
    return NULL;
}

char *allocation_read(struct host_pool *pool) {
    const struct scheduler *scheduler = scheduler_current();
    /* An mpirun that a rank starts stays on that rank's host. */
    if (!scheduler || getenv(LAUNCHER_VARIABLE)) return NULL;
    while (member_count > 0) free(members[--member_count].name);
    return scheduler->read(pool);
}

char *allocation_add(struct host_pool *pool, const char *name, int slots, int index) {
    if (!member_count || strcmp(members[member_count - 1].name, name) != 0) {
        members = grow(members, member_count, sizeof *members);
        members[member_count++] = (struct member){text_copy(name), index};
    }
    return pool_add(pool, name, slots, 0);
}

struct node_file {
    struct host_pool *pool;
    int slot_count;
};

static char *take_node_line(void *context, const struct line *line) {
    struct node_file *file = context;
    struct strings words = {0};
    strings_add_words(&words, line->text, BLANKS);
    char *error = NULL;
    if (words.count > 1) error = text_copy("it must have one host name on each line");
    if (words.count == 1) error = allocation_add(file->pool, words.items[0], 1, file->slot_count++);
    strings_free(&words);
    return error;
}

char *allocation_read_node_file(struct host_pool *pool, const char *what, const char *path) {
    struct node_file file = {pool, 0};
    char *error = lines_read(what, path, LINES_OF_NAMES, take_node_line, &file);
    return error || file.slot_count ? error : text_format("the %s %s names no host", what, path);
}

const struct member *allocation_find(const char *name) {
    const struct member *in_domain = NULL;
    size_t length = strlen(name);
    for (int i = 0; i < member_count; i++) {
        const struct member *member = &members[i];
        if (strncasecmp(member->name, name, length) != 0) continue;
        if (!member->name[length]) return member;
        if (member->name[length] == '.' && !in_domain) in_domain = member;
    }
    return in_domain;
}

char *scheduler_find_program(const char *name, char *folder) {
    char *path = folder ? program_find(name, folder, NULL) : NULL;
    free(folder);
    return path ? path : program_find(name, getenv("PATH"), NULL);
}
