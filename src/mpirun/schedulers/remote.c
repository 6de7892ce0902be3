#include "mpirun/schedulers/remote.h"

#include "base/words.h"
#include "config/parameters.h"
#include "mpirun/agent/process.h"
#include "mpirun/schedulers/scheduler.h"
#include "os/prefix.h"

#include <ctype.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define GPU_VARIABLES                                                                              \
    "CUDA_VISIBLE_DEVICES,NVIDIA_VISIBLE_DEVICES,ROCR_VISIBLE_DEVICES,HIP_VISIBLE_DEVICES,"        \
    "GPU_DEVICE_ORDINAL,ZE_AFFINITY_MASK,SLURM_JOB_GPUS"

static bool is_named_in(const char *variable, const char *names) {
    return word_is_in((struct word){variable, (int)strcspn(variable, "=")}, names);
}

/* The batch system whose tool starts the agents, or NULL for the remote shell. */
static const struct scheduler *chosen_scheduler(void) {
    const char *wish = parameters.plm;
    if (strcmp(wish, "slurm") == 0) return &scheduler_slurm;
    const struct scheduler *current = scheduler_current();
    if (!current || strcmp(wish, current->name) == 0) return current;
    bool is_open = *wish == '^' ? strcmp(wish + 1, current->name) != 0 : strcmp(wish, "auto") == 0;
    return is_open && !parameter_text("plm_rsh_agent") ? current : NULL;
}

bool remote_starts_step(void) {
    return chosen_scheduler() == &scheduler_slurm;
}

bool remote_allows_tree(void) {
    if (parameters.plm_rsh_no_tree_spawn) return false;
    const struct scheduler *scheduler = chosen_scheduler();
    if (!scheduler) return !strstr(parameters.plm_rsh_agent, "pbs_tmrsh");
    char *tool = scheduler->find_tool ? scheduler->find_tool() : NULL;
    bool has_tool = tool;
    free(tool);
    return !has_tool;
}

/* False if there is no tool, or if the host is not in the allocation by that name. */
static bool add_scheduler_tool(const struct scheduler *scheduler, const char *host,
                               struct strings *words) {
    const struct member *member = allocation_find(host);
    char *tool = scheduler && scheduler->find_tool && member ? scheduler->find_tool() : NULL;
    if (!tool) return false;
    strings_adopt(words, tool);
    scheduler->add_arguments(words, member);
    return true;
}

/* plm_rsh_agent may offer a choice, as in "ssh : rsh". The first that exists is taken. */
static void add_remote_shell(struct strings *command) {
    struct strings choices = {0};
    strings_add_words(&choices, parameters.plm_rsh_agent, ":");
    char *path = NULL;
    for (int i = 0; i < choices.count && !path; i++) {
        strings_free(command);
        strings_add_words(command, choices.items[i], " \t");
        if (command->count) path = program_find(command->items[0], getenv("PATH"), ".");
    }
    if (!command->count) strings_add(command, "ssh");
    free(path);
    strings_free(&choices);
}

static bool runs(const struct strings *words, const char *program) {
    return strcmp(basename(words->items[0]), program) == 0;
}

/* sshd answers these probes even while the agent is stopped, so only a real fault ends ssh. */
static void add_ssh_options(struct strings *words) {
    int timeout = (int)parameters.plm_link_timeout;
    strings_print_words(
        words, "-x -T -o ConnectTimeout=%d -o ServerAliveInterval=%d -o ServerAliveCountMax=3",
        timeout, timeout / 4);
}

/* A plain path stays as it is, so that it also suits a command that runs its words with no shell,
 * as `kubectl exec` does. */
static void add_for_shell(struct strings *words, const char *path) {
    bool is_plain = true;
    for (const char *c = path; *c; c++)
        is_plain &= isalnum((unsigned char)*c) || strchr("/._-+@:,", *c);
    struct bytes word = {0};
    buffer_print(&word, "%s", is_plain ? "" : "'");
    for (const char *c = path; *c; c++) buffer_print(&word, *c == '\'' ? "'\\%c'" : "%c", *c);
    buffer_print(&word, "%s", is_plain ? "" : "'");
    strings_adopt(words, word.storage);
}

static void add_srun_environment(struct strings *environment) {
    const char *preloaded = getenv("LD_PRELOAD");
    bool can_preload = !strpbrk(install_prefix(), " :"); /* the loader splits the list at those */
    if (can_preload)
        strings_print(environment, "LD_PRELOAD=%s/lib/sluice/srun_guard.so%s%s", install_prefix(),
                      preloaded ? ":" : "", preloaded ? preloaded : "");
    for (char **variable = environ; *variable; variable++)
        if (!remote_sends_variable(*variable) &&
            !(can_preload && text_starts_with(*variable, "LD_PRELOAD=")))
            strings_add(environment, *variable);
}

/* The other host's shell sees only this path. All else goes over the link. */
static void add_agent(struct strings *words, bool runs_shell) {
    const char *prefix = *parameters.plm_prefix ? parameters.plm_prefix : install_prefix();
    char *agent = text_format("%s/bin/mpirun", prefix);
    (runs_shell ? add_for_shell : strings_add)(words, agent);
    free(agent);
}

struct remote_command remote_command_for_step(const struct strings *names) {
    struct remote_command command = {.stop_signal = SIGPIPE};
    slurm_add_step_command(&command.words, names);
    add_agent(&command.words, false);
    add_srun_environment(&command.environment);
    return command;
}

struct remote_command remote_command_for(const char *login) {
    struct strings parts = {0};
    strings_add_words(&parts, login, " ");
    if (parts.count == 0) die_garbled();
    const char *host = parts.items[0], *port = parts.count > 2 ? parts.items[2] : NULL;
    struct remote_command command = {.stop_signal = SIGKILL};
    struct strings *words = &command.words;
    const struct scheduler *scheduler = chosen_scheduler();
    bool runs_shell, uses_tool = add_scheduler_tool(scheduler, host, words);
    if (uses_tool) {
        runs_shell = scheduler->runs_shell;
        command.advice = scheduler->advice;
    } else {
        add_remote_shell(words);
        strings_add_words(words, parameters.plm_rsh_args, " \t");
        if (runs(words, "ssh")) add_ssh_options(words);
        if (port) strings_print_words(words, "-p %s", port);
        strings_add(words, host);
        /* A shell that stayed as the agent's parent would die of a batch system's signal. */
        if (runs(words, "ssh")) strings_add(words, "exec");
        runs_shell = !runs(words, "pbs_tmrsh");
    }
    strings_free(&parts);
    command.lacks_streams = runs(words, "pbs_tmrsh") || runs(words, "pbsdsh");
    add_agent(words, runs_shell);
    strings_add(words, "--agent");
    /* A batch system's tool may pass its environment on. */
    for (char **variable = environ; *variable; variable++)
        if (!uses_tool || !is_named_in(*variable, GPU_VARIABLES))
            strings_add(&command.environment, *variable);
    return command;
}

bool remote_sends_variable(const char *variable) {
    /* srun carries the rest of the environment itself, and sets each node's own values in it. */
    if (remote_starts_step())
        return slurm_variable_misleads_srun(variable) || remote_describes_head(variable);
    /* These describe one host or login. `-x NAME` sends one all the same. */
    return !text_starts_with(variable, "SSH_") && !text_starts_with(variable, "XDG_SESSION_") &&
           !is_named_in(variable, "HOST,HOSTNAME,DISPLAY,XAUTHORITY,KRB5CCNAME,XDG_RUNTIME_DIR,"
                                  "DBUS_SESSION_BUS_ADDRESS");
}

bool remote_describes_head(const char *variable) {
    return is_named_in(variable, GPU_VARIABLES ",TMPDIR,TMP,TEMP,TEMPDIR");
}

bool remote_is_per_host(const char *variable) {
    return is_named_in(variable,
                       "PBS_NODENUM,PBS_VNODENUM,PBS_TASKNUM,PBS_MOMPORT,FLUX_URI,"
                       "SGE_BINDING,SGE_JOB_SPOOL_DIR,QUEUE,LSB_BIND_CPU_LIST,LSF_PM_TASKID");
}
