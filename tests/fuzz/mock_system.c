#include "mock_system.h"

#include "mpirun/placement/map.h"

#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/stat.h>

enum { MOCK_RANK_LIMIT = 64 };

char *given_file;
void (*on_process_start)(struct process *process, const struct command *command);

static int refuse(void) {
    errno = EPERM;
    return -1;
}

/* libFuzzer is part of the same link, so outside the child the calls go through. */
#define REFUSED_IN_CHILD(name, parameters, arguments)                                              \
    MOCK(name);                                                                                    \
    int mock_##name parameters {                                                                   \
        return is_in_child ? refuse() : real_##name arguments;                                     \
    }

REFUSED_IN_CHILD(bind, (int fd, __CONST_SOCKADDR_ARG to, socklen_t size), (fd, to, size))
REFUSED_IN_CHILD(connect, (int fd, __CONST_SOCKADDR_ARG to, socklen_t size), (fd, to, size))
REFUSED_IN_CHILD(chdir, (const char *path), (path))
REFUSED_IN_CHILD(kill, (pid_t pid, int number), (pid, number))
REFUSED_IN_CHILD(mkdir, (const char *path, mode_t mode), (path, mode))
REFUSED_IN_CHILD(posix_openpt, (int flags), (flags))
REFUSED_IN_CHILD(unlink, (const char *path), (path))

MOCK(open);
int mock_open(const char *path, int flags, ...) {
    if (is_in_child && strcmp(path, "/dev/null") != 0) return refuse();
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = flags & O_CREAT ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    return real_open(path, flags, mode);
}

MOCK(fopen);
FILE *mock_fopen(const char *path, const char *mode) {
    static char host_file[] = "localhost slots=2\nfar:2\n";
    if (!is_in_child) return real_fopen(path, mode);
    if (given_file && *given_file && strcmp(path, "given") == 0 && *mode == 'r')
        return fmemopen(given_file, strlen(given_file), "r");
    errno = ENOENT;
    return strstr(path, "hosts") ? fmemopen(host_file, sizeof host_file - 1, "r") : NULL;
}

MOCK(poll);
int mock_poll(struct pollfd *fds, nfds_t count, int timeout_ms) {
    int ready = real_poll(fds, count, is_in_child ? 0 : timeout_ms);
    if (is_in_child && ready == 0 && timeout_ms != 0) exit(0);
    return ready;
}

MOCK(processes_init);
void mock_processes_init(void (*on_signal)(int number)) {
    (void)on_signal;
}

MOCK(processes_sweep);
void mock_processes_sweep(void) {}

/* The process runs for ever, and holds its streams open. */
MOCK(process_start);
int mock_process_start(struct process *process, const struct command *command,
                       void (*ended)(struct process *, int)) {
    *process = (struct process){.is_running = true, .ended = ended};
    list_init(&process->node);
    for (int i = 0; i < 3; i++) EXPECT(dup(command->streams[i]) >= 0 || errno == EMFILE);
    if (on_process_start) on_process_start(process, command);
    return 0;
}

MOCK(listener_open);
int mock_listener_open(void) {
    return -1;
}

MOCK(listener_variable);
char *mock_listener_variable(const struct rank *rank) {
    return text_format("%s=%d", LAUNCHER_VARIABLE, rank->number);
}

MOCK(listener_on_status_request);
void mock_listener_on_status_request(void (*handler)(int fd, bool wants_stacks)) {
    (void)handler;
}

/* Millions of ranks are allowed, but would take all of a fuzzer's time. */
MOCK(map_job);
char *mock_map_job(struct job *job, const struct host_pool *pools) {
    for (int i = 0; i < job->app_count; i++)
        if (job->apps[i].count > MOCK_RANK_LIMIT) return text_copy("too many ranks");
    char *error = real_map_job(job, pools);
    return error || job->size <= MOCK_RANK_LIMIT ? error : text_copy("too many ranks");
}

/* Real hardware takes milliseconds to read, and would make runs differ between machines. */
int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    unsetenv("SLURM_JOB_ID");
    unsetenv("PBS_NODEFILE");
    unsetenv("LSB_JOBID");
    unsetenv("PE_HOSTFILE");
    unsetenv("FLUX_URI");
    unsetenv(LAUNCHER_VARIABLE);
    setenv("HWLOC_PLUGINS_PATH", "/dev/null", 1);
    return setenv("HWLOC_SYNTHETIC", "package:2 core:2 pu:2", 1);
}
