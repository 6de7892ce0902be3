/* A job: the ranks of one MPI_COMM_WORLD, what they run and where. */
#pragma once

#include "base/rank_map.h"
#include "mpirun/support.h"

enum { RANK_LIMIT = 1 << 22, NO_RANK = -1 };

/* The levels of a host's hardware, and two ways to walk the hosts. */
enum level {
    LEVEL_UNSET,
    LEVEL_NONE,
    LEVEL_SLOT,
    LEVEL_NODE,
    LEVEL_PACKAGE,
    LEVEL_NUMA,
    LEVEL_L3,
    LEVEL_L2,
    LEVEL_L1,
    LEVEL_CORE,
    LEVEL_THREAD,
    LEVEL_COUNT
};

/* Plain numbers, so that it travels as it is. */
struct policy {
    int32_t map_by, rank_by, bind_to;     /* levels */
    int32_t map_width, bind_width;        /* objects of the level that count as one, or 0 */
    int32_t ranks_per_object;             /* of the level `map_by`, or 0 */
    int32_t ranks_per_host;               /* or 0 */
    int32_t cpus_per_rank;                /* or 0 */
    int32_t mapping_spans, ranking_spans; /* the round robin goes over the objects of all hosts */
    int32_t wraps_around;         /* surplus ranks fill the hosts' slots again, as under Hydra */
    int32_t spreads;              /* an even spread is asked for, and not only the default */
    int32_t is_pinned;            /* as by Intel MPI: `cpus_per_rank` takes no slots from a host */
    int32_t numbers_are_physical; /* CPUs go by the kernel's numbers, and not hwloc's order */
    int32_t threads_are_cpus, never_oversubscribe, avoids_own_host, report_bindings;
};

/* One program of the job. Its ranks follow those of the program before it. */
struct app {
    int count; /* 0 until it is mapped: one for each slot */
    char *directory;
    struct strings arguments;
    struct strings environment; /* over mpirun's own: NAME=value, or NAME or PREFIX* to unset */
    /* Only for the head, to map it: */
    char *hosts, *host_file;
};

struct job {
    int number; /* 0 for the job on the command line, then in order of spawning */
    uint64_t id;
    struct app *apps;
    int app_count;
    struct policy policy;
    char *origin;                 /* where it was asked for: the last place to look for a program */
    char *cpu_list, *parent_port; /* or NULL */
    struct strings slots;         /* each rank's cores, in the words of a rank file; or empty */
    struct strings local_slots;   /* the same for the ranks of each host in turn; or empty */
    char *excluded_cpus;          /* by the kernel's numbers; or NULL */
    int input_rank;               /* the first that gets standard input, or NO_RANK */
    char *input_ranks;            /* all that get it, as in 0,2-5; NULL if there is only that one */
    char *debugged_ranks;         /* those that --debug holds, in the same form; or NULL */
    bool awaits_tool;             /* all ranks are held until JOB_RELEASE */
    bool merges_errors;           /* into standard output */
    bool is_adopted;              /* its one rank is the process that started `mpirun --serve` */

    /* Only for the head, to map it: */
    char *rank_file;    /* or NULL */
    bool is_sequential; /* a rank for each line of that, or for each host as it was listed */
    bool displays_map;  /* a spawn has asked for what --display-map prints */
    int listed_slots;   /* the ranks that a list of CPUs has room for on a host, or 0 */

    /* From mapping */
    int size, universe_size;
    struct rank_map map;      /* to the numbers that the run gives its hosts */
    struct rank_map ordinals; /* to the job's own hosts, from 0 in the order of their first ranks */
    /* Only for the head: how many hosts it uses, and its ranks on each host known at the time. */
    int host_count, *ranks_on, known_hosts;
};

struct job *job_create(void);
struct app *job_add_app(struct job *job);
void job_free(struct job *job);
int job_app_of(const struct job *job, int rank);
/* Gives standard input to ranks such as 0,2-5, or to "all". False if the text is neither. */
bool job_give_input(struct job *job, const char *ranks);
bool job_rank_gets_input(const struct job *job, int rank);

/* Whether `entry` is the variable's NAME, or a PREFIX* of it. `variable` is NAME or NAME=value. */
bool variable_is_named_by(const char *variable, const char *entry);
/* A variable's value for the program's ranks, or NULL. */
const char *app_variable(const struct app *app, const char *name);
/* Puts folders at the front of the program's PATH. */
void app_search_first(struct app *app, const char *folders);

void job_put(struct bytes *payload, const struct job *job);
struct job *job_take(struct reader payload);

/* Each time that its ranks initialise MPI, they are a job of their own to the library. */
static inline uint64_t job_id_in_generation(const struct job *job, int generation) {
    return job->id + ((uint64_t)generation << 32);
}
