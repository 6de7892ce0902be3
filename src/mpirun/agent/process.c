#include "mpirun/agent/process.h"

#include "mpirun/support.h"
#include "mpirun/wire/loop.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static const int handled_signals[] = {SIGCHLD, SIGINT,  SIGTERM, SIGHUP,  SIGQUIT,
                                      SIGUSR1, SIGUSR2, SIGALRM, SIGTSTP, SIGCONT};

static struct list groups = LIST_INITIALIZER(groups); /* the processes with `has_group` */
static struct source signals;
static void (*pass_signal_on)(int number);
static void (*tell_tracer)(pid_t pid, int wait_status);

/* What mpirun was started with, and hands down. */
static sigset_t original_mask;
static struct rlimit original_file_limit;
/* A shell that exec'ed mpirun may have left it children, such as the tee of >(tee log). */
static struct strings inherited_children;

bool signal_ends_job(int number) {
    return number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT;
}

bool signal_is_for_job(int number) {
    return signal_ends_job(number) || number == SIGUSR1 || number == SIGUSR2;
}

/* A child that has not been reaped keeps the number of its group from being used again. */
static bool group_is_ours(const struct process *process) {
    siginfo_t info;
    return process->is_running || (process->has_group && waitid(P_PGID, process->pid, &info,
                                                                WEXITED | WNOHANG | WNOWAIT) == 0);
}

static void forget_group(struct process *process) {
    if (process->has_group) list_remove(&process->node);
    process->has_group = false;
}

/* A callback may release any process, so each search starts from the beginning. */
static struct process *find_running(pid_t pid) {
    list_for_each_item (struct process, process, &groups)
        if (process->is_running && process->pid == pid) return process;
    return NULL;
}

static struct process *find_empty_group(void) {
    list_for_each_item (struct process, process, &groups)
        if (!group_is_ours(process)) return process;
    return NULL;
}

void processes_on_wait_status(void (*handler)(pid_t pid, int wait_status)) {
    tell_tracer = handler;
}

static void reap(void) {
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (tell_tracer) tell_tracer(pid, status);
        struct process *process = find_running(pid);
        if (!process || WIFSTOPPED(status)) continue;
        process->is_running = false;
        if (!group_is_ours(process)) forget_group(process);
        process->ended(process, status);
    }
    for (struct process *process; (process = find_empty_group());) {
        forget_group(process);
        if (process->group_ended) process->group_ended(process);
    }
}

static void on_signals(struct source *source) {
    for (struct signalfd_siginfo info; read(source->fd, &info, sizeof info) > 0;) {
        if (info.ssi_signo == SIGCHLD)
            reap();
        else
            pass_signal_on((int)info.ssi_signo);
    }
}

static void list_children(struct strings *children) {
    siginfo_t info;
    if (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) < 0) return;
    FILE *file = fopen("/proc/thread-self/children", "re");
    if (!file) return;
    for (char pid[16]; fscanf(file, "%15s", pid) == 1;) strings_add(children, pid);
    fclose(file);
}

static void take_signals(void) {
    sigset_t taken;
    sigemptyset(&taken);
    for (size_t i = 0; i < LENGTH_OF(handled_signals); i++) sigaddset(&taken, handled_signals[i]);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler == SIG_IGN)
        sigdelset(&taken, SIGHUP); /* nohup */

    /* Blocked, these two turn into errors of read() and write(). */
    sigset_t blocked = taken;
    sigaddset(&blocked, SIGPIPE);
    sigaddset(&blocked, SIGTTIN);
    sigprocmask(SIG_BLOCK, &blocked, &original_mask);
    for (size_t i = 0; i < LENGTH_OF(handled_signals); i++)
        if (sigismember(&taken, handled_signals[i])) signal(handled_signals[i], SIG_DFL);

    int fd = signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK);
    if (fd < 0) die("cannot watch for signals: %s", errno_text(errno));
    source_open(&signals, fd, POLLIN, on_signals);
}

void processes_init(void (*on_signal)(int number)) {
    pass_signal_on = on_signal;
    take_signals();
    getrlimit(RLIMIT_NOFILE, &original_file_limit);
    struct rlimit raised = {original_file_limit.rlim_max, original_file_limit.rlim_max};
    setrlimit(RLIMIT_NOFILE, &raised);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    list_children(&inherited_children);
}

/* As a subreaper, mpirun inherits the children of each process that it kills here. */
void processes_sweep(void) {
    for (bool found = true; found;) {
        found = false;
        struct strings children = {0};
        list_children(&children);
        for (int i = 0; i < children.count; i++) {
            int pid;
            if (strings_have(&inherited_children, children.items[i]) ||
                !text_to_number(children.items[i], 2, INT32_MAX, &pid))
                continue;
            /* Only while it has not been reaped is the number sure to be the child's. */
            pid_t reaped = waitpid(pid, NULL, WNOHANG);
            if (reaped == 0 && kill(pid, SIGKILL) == 0) reaped = waitpid(pid, NULL, 0);
            found |= reaped == pid;
        }
        strings_free(&children);
    }
}

struct exec_request {
    const struct command *command;
    const int *lifeline;
    pid_t parent;
    int error;
};

/* Whichever end the kernel closes first, it signals the owner of the other. The rank ties it before
 * it runs the program, so that no child can start outside its reach. */
static void tie_lifeline(const int lifeline[2]) {
    for (int end = 0; end < 2; end++) {
        fcntl(lifeline[end], F_SETOWN, -getpid());
        fcntl(lifeline[end], F_SETSIG, SIGKILL);
        fcntl(lifeline[end], F_SETFL, O_ASYNC);
    }
}

static bool prepare_rank(const struct command *command, const int lifeline[2]) {
    if (setpgid(0, 0) < 0) return false;
    if (command->wants_lifeline) tie_lifeline(lifeline);
    /* A CPU may have left the cgroup since the topology was read; the rank then runs unbound. */
    if (command->cpus) sched_setaffinity(0, sizeof *command->cpus, command->cpus);
    for (size_t i = 0; i < LENGTH_OF(command->inherited); i++)
        if (command->inherited[i] >= 0) fcntl(command->inherited[i], F_SETFD, 0);
    /* RDMA locks memory, and batch systems copy a login node's low soft limit to all hosts. */
    struct rlimit locked;
    if (getrlimit(RLIMIT_MEMLOCK, &locked) == 0)
        setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){locked.rlim_max, locked.rlim_max});
    return chdir(command->directory) == 0;
}

/* This calls the kernel directly, because a sanitizer's signal() would write to the parent's
 * memory. The kernel's structure starts with the handler. */
static bool prepare_launcher(void) {
    const uintptr_t ignore[4] = {(uintptr_t)SIG_IGN};
    for (int number = 1; number < 32; number++)
        if (signal_is_for_job(number)) syscall(SYS_rt_sigaction, number, ignore, NULL, _NSIG / 8);
    return setsid() >= 0;
}

/* Runs in the parent's memory while the parent waits, so it makes only system calls. */
static int run_child(void *argument) {
    struct exec_request *request = argument;
    const struct command *command = request->command;
    prctl(PR_SET_PDEATHSIG, command->death_signal);
    bool is_ready =
        getppid() == request->parent &&
        (command->is_rank ? prepare_rank(command, request->lifeline) : prepare_launcher());
    for (int fd = 0; fd < 3 && is_ready; fd++) is_ready = dup2(command->streams[fd], fd) == fd;
    if (is_ready) {
        struct rlimit files = original_file_limit;
        if (files.rlim_cur < (rlim_t)command->least_files)
            files.rlim_cur = files.rlim_max < (rlim_t)command->least_files
                                 ? files.rlim_max
                                 : (rlim_t)command->least_files;
        setrlimit(RLIMIT_NOFILE, &files);
        sigprocmask(SIG_SETMASK, &original_mask, NULL);
        execvpe(command->path, command->arguments, command->environment);
    }
    request->error = errno;
    return STATUS_NOT_FOUND;
}

/* glibc's clone() by its other name: ThreadSanitizer takes any call of the first for a fork. */
int clone_directly(int (*run)(void *), void *stack, int flags, void *argument,
                   ...) __asm__("__clone");

int process_start(struct process *process, const struct command *command,
                  void (*ended)(struct process *, int)) {
    /* execvpe() copies the arguments of a script with no #! line to its stack. */
    static _Alignas(16) char stack[4 << 20];
    if (command->wants_lifeline && pipe2(process->lifeline, O_CLOEXEC) < 0) return errno;
    process->has_lifeline = command->wants_lifeline;
    struct exec_request request = {command, process->lifeline, getpid(), 0};
    process->pid =
        clone_directly(run_child, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, &request);
    if (process->pid < 0) return errno;
    if (request.error) return request.error;
    process->is_running = process->has_group = true;
    process->ended = ended;
    list_append(&groups, &process->node);
    return 0;
}

void process_signal_group(const struct process *process, int number) {
    if (process->has_group && group_is_ours(process)) kill(-process->pid, number);
}

void process_release(struct process *process) {
    if (!process->has_lifeline) process_signal_group(process, SIGKILL);
    forget_group(process);
    for (int end = 0; end < 2 && process->has_lifeline; end++) close(process->lifeline[end]);
    *process = (struct process){0};
}

long descriptors_free(long enough) {
    long limit = sysconf(_SC_OPEN_MAX), count = 0;
    /* Descriptors are handed out from the bottom, so a free one high up has free ones above it. */
    if (limit > 2 * enough && fcntl((int)(limit - enough), F_GETFD) < 0) return enough;
    for (int fd = 0; fd < limit && count < enough; fd++) count += fcntl(fd, F_GETFD) < 0;
    return count;
}

static char *try_program(const char *directory, const char *folder, const char *name, int *error) {
    char *path = *name == '/'     ? text_copy(name)
                 : *folder == '/' ? text_format("%s/%s", folder, name)
                                  : text_format("%s/%s/%s", directory, folder, name);
    struct stat file;
    if (stat(path, &file) == 0) {
        if (!S_ISDIR(file.st_mode) && access(path, X_OK) == 0) return path;
        *error = S_ISDIR(file.st_mode) ? EISDIR : EACCES;
    }
    free(path);
    return NULL;
}

char *program_find(const char *name, const char *search_path, const char *directory) {
    struct strings folders = {0};
    if (!strchr(name, '/'))
        strings_add_words(&folders, search_path ? search_path : "/usr/bin:/bin", ":");
    if (directory) strings_add(&folders, ".");
    char *path = NULL;
    int error = ENOENT;
    for (int i = 0; i < folders.count && !path; i++)
        path = try_program(directory ? directory : ".", folders.items[i], name, &error);
    strings_free(&folders);
    errno = error;
    return path;
}

const char *wait_status_text(int wait_status) {
    static char text[100];
    if (WIFSIGNALED(wait_status))
        snprintf(text, sizeof text, "was killed by signal %d (%s)", WTERMSIG(wait_status),
                 strsignal(WTERMSIG(wait_status)));
    else
        snprintf(text, sizeof text, "exited with status %d", WEXITSTATUS(wait_status));
    return text;
}

const char *errno_text(int error) {
    if (error == EMFILE) return "too many open files; raise ulimit -n";
    if (error == EAGAIN) return "too many processes; raise ulimit -u";
    return strerror(error);
}
