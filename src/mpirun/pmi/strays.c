/* Noticing ranks that run as jobs of one.
 *
 * If a wrapper clears the environment, as `env -i` and `apptainer --cleanenv` do, the program finds
 * neither Sluice nor the offer of PMI. Its own library then takes it for a job of one, and tells
 * nobody. So until a rank joins, the agent looks now and then at what its first rank is running.
 * It ends nothing on such evidence: it says what it saw, and makes the exit status 1. */
#include "mpirun/pmi/service.h"
#include "os/linked_mpi.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    SHORTEST_REST_MS = 4,
    LONGEST_REST_MS = 1000,
    CONFIRM_MS = 10000, /* for a program that has Sluice, and finds the agent by itself */
    PROCESS_LIMIT = 64,
};

/* A file of /proc/PID, with a final zero. Empty if the process has gone. */
static struct bytes read_proc(const char *pid, const char *name) {
    char *path = text_format("/proc/%s/%s", pid, name);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    free(path);
    struct bytes bytes = {0};
    for (ssize_t size; fd >= 0 && (size = read(fd, buffer_room(&bytes, 4096), 4096)) > 0;)
        bytes.size += size;
    if (fd >= 0) close(fd);
    *buffer_room(&bytes, 1) = '\0';
    return bytes;
}

static bool has_lost_environment(const char *pid) {
    struct bytes variables = read_proc(pid, "environ");
    bool has_lost = true;
    for (const char *next = variables.data; next < variables.data + variables.size;
         next += strlen(next) + 1)
        has_lost &=
            !text_starts_with(next, "PMI_FD=") && !text_starts_with(next, LAUNCHER_VARIABLE "=");
    buffer_free(&variables);
    return has_lost;
}

static bool uses_mpi(const char *pid) {
    char *path = text_format("/proc/%s/exe", pid);
    struct bytes maps = read_proc(pid, "maps");
    bool uses = program_calls_mpi_init(path) || strstr(maps.data, "/mpi4py/MPI.");
    buffer_free(&maps);
    free(path);
    return uses;
}

/* The name of a stray among a process and its descendants, malloc'ed, or NULL. */
static char *find_stray(pid_t root) {
    struct strings pids = {0};
    char *name = NULL;
    strings_print(&pids, "%d", root);
    for (int i = 0; i < pids.count && i < PROCESS_LIMIT && !name; i++) {
        const char *pid = pids.items[i];
        /* The environment reads as empty during an exec, so it is read on both sides. */
        bool is_stray = has_lost_environment(pid) && uses_mpi(pid) && has_lost_environment(pid);
        char *children = text_format("task/%s/children", pid);
        struct bytes text = read_proc(pid, is_stray ? "cmdline" : children);
        if (!is_stray) strings_add_words(&pids, text.data, BLANKS);
        if (is_stray && text.size) name = text_copy(text.data);
        buffer_free(&text);
        free(children);
    }
    strings_free(&pids);
    return name;
}

static void report(const struct service *service, int type, const char *doubt) {
    const struct share *share = service->share;
    send_text_up(
        (struct control_message){.type = type, .job = share->job->number},
        "mpirun: %.200s on host %s has lost mpirun's environment, so %seach rank runs as a "
        "job of one; keep the environment (no env -i or --cleanenv), or set " LAUNCHER_VARIABLE
        "=" RUN_ALONE " if that is meant",
        service->strays.program, this_host_name, doubt);
}

static void on_look_due(struct alarm *alarm) {
    struct service *service = container_of(alarm, struct service, strays.alarm);
    struct stray_watch *watch = &service->strays;
    const struct share *share = service->share;
    if (share->joined_protocols) return;
    const struct rank *rank = share->ranks;
    while (rank < share->ranks + share->count - 1 && !rank->process.is_running) rank++;
    if (!watch->program && rank->process.is_running) {
        watch->program = find_stray(rank->process.pid);
        watch->seen_at_ms = watch->elapsed_ms;
    }
    if (watch->program && watch->elapsed_ms - watch->seen_at_ms >= CONFIRM_MS) {
        if (share->ranks->number == 0) report(service, JOB_NOTE, "unless it joins the job soon, ");
        return;
    }
    int64_t rest = min64(max64(watch->elapsed_ms / 8, SHORTEST_REST_MS), LONGEST_REST_MS);
    watch->elapsed_ms += rest;
    alarm_set(alarm, rest, on_look_due);
}

/* The plainest case can be read from the command line, however soon the program ends. */
static char *find_after_env(const struct app *app) {
    char *const *word = app->arguments.items;
    if (strcmp(basename(*word++), "env") != 0) return NULL;
    bool clears = false;
    for (; *word && (**word == '-' || strchr(*word, '=')); word++) {
        clears |= strcmp(*word, "-i") == 0 || strcmp(*word, "-") == 0 ||
                  strcmp(*word, "--ignore-environment") == 0;
        if (text_starts_with(*word, LAUNCHER_VARIABLE "=")) return NULL;
    }
    char *path = clears && *word ? program_find(*word, NULL, app->directory) : NULL;
    bool is_stray = path && program_calls_mpi_init(path);
    free(path);
    return is_stray ? text_copy(*word) : NULL;
}

void strays_watch(struct service *service) {
    const struct job *job = service->share->job;
    bool is_spawned_without_mpi = job->number > 0 && !job->parent_port;
    if (job->size == 1 || is_spawned_without_mpi) return;
    service->strays.program =
        find_after_env(&job->apps[job_app_of(job, service->share->ranks->number)]);
    alarm_set(&service->strays.alarm, SHORTEST_REST_MS, on_look_due);
}

void strays_conclude(struct service *service) {
    struct stray_watch *watch = &service->strays;
    if (watch->program && !service->share->joined_protocols) report(service, JOB_RAN_APART, "");
    alarm_cancel(&watch->alarm);
    free(watch->program);
}
