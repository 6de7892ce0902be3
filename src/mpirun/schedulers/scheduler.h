/* What mpirun knows about each batch system: how to read a job's allocation, and which of the
 * system's own tools starts a process on another host of the job. Going through that tool keeps the
 * ranks within the job's limits and accounting, and works where users may not log in to nodes. */
#pragma once

#include "mpirun/placement/hosts.h"

/* A host of the allocation. */
struct member {
    char *name;
    int index; /* what the batch system's tool knows it by, if not by name */
};

struct scheduler {
    const char *name; /* as the parameter plm has it */
    /* The variable that is set in its jobs, and one or NULL that says the job is not mpirun's. */
    const char *sign, *countersign;
    /* Calls allocation_add() for each host. Returns NULL, or a malloc'ed reason why it cannot. */
    char *(*read)(struct host_pool *pool);
    /* The tool's path, malloc'ed, or NULL if it is not installed or is turned off. Slurm has none
     * of the rest, since it starts all agents at once. */
    char *(*find_tool)(void);
    /* Adds to the tool's path the words that come before the command to run on that host. */
    void (*add_arguments)(struct strings *command, const struct member *host);
    bool runs_shell;    /* the tool gives the command to a shell */
    const char *advice; /* for when the tool fails, or NULL */
};

extern const struct scheduler scheduler_flux, scheduler_slurm, scheduler_lsf, scheduler_grid_engine,
    scheduler_pbs;

/* The one whose job this process runs in, or NULL. */
const struct scheduler *scheduler_current(void);

/* For the readers. A host that comes again adds its slots. */
char *allocation_add(struct host_pool *pool, const char *name, int slots, int index);
/* Reads a file that has a host's name on a line for each slot; the index is the line's. */
char *allocation_read_node_file(struct host_pool *pool, const char *what, const char *path);
/* The host of the allocation that has this name, with or without its domain, or NULL. */
const struct member *allocation_find(const char *name);

/* Looks in the folder, which may be NULL and is freed, and then on PATH. */
char *scheduler_find_program(const char *name, char *folder);

/* Expands a list such as rack[1-2]n[01-03,07],login, as Slurm and Flux write it. */
bool host_list_expand(struct strings *names, const char *list);
/* The reverse, malloc'ed. */
char *host_list_compress(const struct strings *names);
/* Adds the words that start one task on each of these nodes. */
void slurm_add_step_command(struct strings *command, const struct strings *names);
/* Settings of srun that are meant for the user's own steps, and must not apply to an agent's. */
bool slurm_variable_misleads_srun(const char *variable);
