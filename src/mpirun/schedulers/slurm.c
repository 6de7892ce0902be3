/* Slurm. The allocation is in the environment, and the agents are the tasks of one step. */
#include "base/words.h"
#include "config/parameters.h"
#include "mpirun/schedulers/remote.h"
#include "mpirun/schedulers/scheduler.h"

#include <stdlib.h>
#include <string.h>

/* `counts` is like 4(x3),2. */
static bool add_with_counts(struct host_pool *pool, const struct strings *names,
                            const char *counts) {
    int done = 0;
    for (struct word word; word_next(&counts, ",", &word);) {
        char *end;
        long slots = strtol(word.start, &end, 10);
        long repeats = text_starts_with(end, "(x") ? strtol(end + 2, NULL, 10) : 1;
        if (slots < 1 || slots > RANK_LIMIT) return false;
        for (; repeats > 0 && done < names->count; repeats--) {
            if (names->count > 1 && remote_starts_step()) hosts_share_launcher(names->items[done]);
            char *error = pool_add(pool, names->items[done++], (int)slots, 0);
            if (!error) continue;
            free(error);
            return false;
        }
    }
    return done == names->count;
}

static char *read_allocation(struct host_pool *pool) {
    const char *list = getenv("SLURM_JOB_NODELIST"), *counts = getenv("SLURM_TASKS_PER_NODE");
    /* Inside a step, as in `srun --pty bash`, the tasks are those of the step. */
    const char *step = getenv("SLURM_STEP_NODELIST");
    if (!list) list = getenv("SLURM_NODELIST");
    if (!counts || (step && list && strcmp(step, list) != 0))
        counts = getenv("SLURM_JOB_CPUS_PER_NODE");
    if (!list) return NULL;
    struct strings names = {0};
    bool is_good =
        counts && host_list_expand(&names, list) && add_with_counts(pool, &names, counts);
    strings_free(&names);
    if (is_good) return NULL;
    return text_format("cannot make sense of Slurm's nodes \"%.200s\" with tasks \"%.200s\"; unset "
                       "SLURM_JOB_ID to run outside the allocation",
                       list, counts ? counts : "");
}

/* They would change the step's streams or the places of its tasks, give an agent and all of its
 * ranks the share of one task even with --whole, or ask some of the nodes for the GPUs of all. */
bool slurm_variable_misleads_srun(const char *variable) {
    return word_is_in((struct word){variable, (int)strcspn(variable, "=")},
                      "SLURM_LABELIO,SLURM_UNBUFFEREDIO,SLURM_STDINMODE,SLURM_STDOUTMODE,"
                      "SLURM_STDERRMODE,SLURM_EXACT,SLURM_EXCLUSIVE,SLURM_CPUS_PER_TASK,"
                      "SRUN_CPUS_PER_TASK,SLURM_TRES_PER_TASK,SLURM_CPUS_PER_GPU,"
                      "SLURM_GPUS_PER_TASK,SLURM_NTASKS_PER_GPU,SLURM_GPUS,SLURM_GPU_BIND,"
                      "SLURM_TRES_BIND,SLURM_MEM_BIND,SLURM_DISTRIBUTION,SLURM_HOSTFILE");
}

/* The step takes the whole of the job's share of each node, beside any other step. It ends if an
 * agent fails, since no other process may know of that one yet. */
void slurm_add_step_command(struct strings *command, const struct strings *names) {
    strings_print_words(command,
                        "srun --nodes=%d --ntasks=%d --ntasks-per-node=1 --overlap --whole "
                        "--cpu-bind=none --mpi=none --export=ALL --chdir=/ --quiet "
                        "%s --wait=0 %s --nodelist",
                        names->count, names->count,
                        parameters.mpi_ft_enable ? "--kill-on-bad-exit=0 --no-kill"
                                                 : "--kill-on-bad-exit=1",
                        parameters.plm_slurm_args);
    strings_adopt(command, host_list_compress(names));
}

const struct scheduler scheduler_slurm = {"slurm", "SLURM_JOB_ID", .read = read_allocation};
