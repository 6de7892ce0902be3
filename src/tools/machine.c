/* Checks of the machine. Where it can, each tries the thing itself instead of reading a setting. */
#include "tools/machine.h"

#include "base/text.h"
#include "base/words.h"
#include "config/parameters.h"
#include "memory/monitor.h"
#include "os/address.h"
#include "os/procfs.h"
#include "os/resources.h"

#include <dlfcn.h>
#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ENOUGH_LOCKED_MEMORY = 1 << 30 };

static PRINTF_LIKE(2) void add(struct machine_finding *finding, const char *format, ...) {
    size_t used = strlen(finding->found);
    if (used && used + 3 < sizeof finding->found)
        used = stpcpy(finding->found + used, ", ") - finding->found;
    format_arguments(finding->found + used, sizeof finding->found - used, format);
}

static void advise(struct machine_finding *finding, const char *effect, const char *remedy) {
    finding->effect = effect;
    finding->remedy = remedy;
}

static bool has_library(const char *name) {
    return dlopen(name, RTLD_LAZY) != NULL;
}

static bool has_command(const char *name) {
    const char *folders = getenv("PATH");
    for (struct word folder; folders && word_next(&folders, ":", &folder);) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%.*s/%s", folder.length, folder.start, name);
        if (access(path, X_OK) == 0) return true;
    }
    return false;
}

static bool has_rdma_device(void) {
    glob_t devices;
    bool any = glob("/sys/class/infiniband/*", 0, NULL, &devices) == 0;
    globfree(&devices);
    return any;
}

static void check_cores(struct machine_finding *finding) {
    int allowed = cpus_allowed(), quota = cpus_quota();
    add(finding, "%d of %ld CPUs", allowed, sysconf(_SC_NPROCESSORS_ONLN));
    if (quota == INT_MAX)
        add(finding, "no quota");
    else
        add(finding, "a quota of %d", quota);
    if (quota < allowed)
        advise(finding, "ranks beyond the quota take turns, and wait without spinning",
               "raise the cgroup's CPU limit (docker --cpus), or start fewer ranks");
}

/* In a child, because a seccomp filter may kill the caller. */
static void check_copy(struct machine_finding *finding) {
    char original = 1, copy = 0;
    pid_t parent = getpid();
    prctl(PR_SET_PTRACER, parent);
    pid_t child = fork();
    if (child == 0) {
        struct iovec to = {&copy, 1}, from = {&original, 1};
        _exit(process_vm_readv(parent, &to, 1, &from, 1, 0) == 1 ? 0 : errno);
    }
    int status;
    if (child < 0 || waitpid(child, &status, 0) < 0) {
        add(finding, "not tried: %s", strerror(errno));
    } else if (WIFSIGNALED(status)) {
        add(finding, "process_vm_readv kills its caller");
        advise(finding, "a rank dies at its first large message",
               "use --mca btl_sm_single_copy_mechanism none");
    } else if (WEXITSTATUS(status)) {
        add(finding, "refused: %s", strerror(WEXITSTATUS(status)));
        advise(finding, "large messages on a host are copied twice, which may be slower",
               "set kernel.yama.ptrace_scope to 0 or 1; in a container, add SYS_PTRACE");
    } else {
        add(finding, "works");
    }
}

static void ignore_loss(uintptr_t start, uintptr_t end) {
    (void)start, (void)end;
}

static void check_userfaultfd(struct machine_finding *finding) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (monitor_start(&lock, ignore_loss)) {
        monitor_stop();
        add(finding, "works");
        return;
    }
    add(finding, "refused: %s", strerror(errno));
    advise(finding, "over RDMA, buffers are registered for each transfer",
           "use MPI_Alloc_mem, or allow the call: Linux 5.11, and a container's seccomp profile");
}

static void check_locked_memory(struct machine_finding *finding) {
    struct rlimit limit;
    getrlimit(RLIMIT_MEMLOCK, &limit);
    if (limit.rlim_cur == RLIM_INFINITY)
        add(finding, "unlimited");
    else
        add(finding, "%llu KiB", (unsigned long long)limit.rlim_cur >> 10);
    if (limit.rlim_cur >= ENOUGH_LOCKED_MEMORY) return;
    if (has_rdma_device())
        advise(finding, "over RDMA, large messages are copied instead of sent in place",
               "set memlock to unlimited in /etc/security/limits.conf, and for the batch daemon");
    else
        add(finding, "which matters only for RDMA");
}

static void add_port(struct machine_finding *finding, const char *state_path) {
    char text[64], device[64], port[8], state[32] = "unknown";
    if (file_read(text, sizeof text, "%s", state_path)) sscanf(text, "%*s %31s", state);
    if (sscanf(state_path, "/sys/class/infiniband/%63[^/]/ports/%7[^/]", device, port) == 2)
        add(finding, "%s:%s %s", device, port, state);
}

static void check_rdma(struct machine_finding *finding) {
    glob_t ports;
    if (glob("/sys/class/infiniband/*/ports/*/state", 0, NULL, &ports) == 0)
        for (size_t i = 0; i < ports.gl_pathc; i++) add_port(finding, ports.gl_pathv[i]);
    globfree(&ports);
    if (!has_rdma_device())
        add(finding, "none");
    else if (!has_library("libibverbs.so.1"))
        advise(finding, "jobs across hosts use TCP", "install libibverbs1 and ibverbs-providers");
    else if (access("/dev/infiniband", X_OK) != 0)
        advise(finding, "jobs across hosts use TCP",
               "load the ib_uverbs module; give a container /dev/infiniband");
    else if (!strstr(finding->found, " ACTIVE"))
        advise(finding, "jobs across hosts use TCP", "check the cable and the subnet manager");
}

static void check_addresses(struct machine_finding *finding) {
    struct address_list own = {0};
    if (address_list_own(parameters.btl_tcp_if_include, parameters.btl_tcp_if_exclude, &own))
        own.count = 0;
    for (int i = 0; i < own.count; i++) {
        char text[ADDRESS_TEXT_SIZE];
        if (!address_is_loopback(&own.items[i]))
            add(finding, "%s", address_format(&own.items[i], text));
    }
    if (*finding->found) return;
    add(finding, own.count ? "loopback only" : "none");
    advise(finding, "a job cannot span hosts over TCP",
           "bring an interface up, and check btl_tcp_if_include and btl_tcp_if_exclude");
}

static void check_libraries(struct machine_finding *finding) {
    const char *const names[] = {"libibverbs.so.1", "libfabric.so.1", parameters.pmix_library,
                                 "libdw.so.1"};
    for (size_t i = 0; i < LENGTH_OF(names); i++)
        if (has_library(names[i])) add(finding, "%s", names[i]);
    if (!*finding->found) add(finding, "none of the optional ones");
    if (!strstr(finding->found, "libdw"))
        advise(finding, "deadlock reports give no file and line", "install libdw1");
}

/* Whether IPC and dma-buf work shows only between two processes, so `mpirun --stats` tells that. */
static void check_gpus(struct machine_finding *finding) {
    if (!has_library("libcuda.so.1")) return add(finding, "no CUDA driver");
    if (!parameters.gpu_support) {
        add(finding, "CUDA, turned off");
        return advise(finding, "a buffer on a GPU crashes the rank", "unset gpu_support");
    }
    add(finding, "CUDA");
    add(finding, "on a host %s", parameters.gpu_ipc ? "by IPC" : "through pinned memory");
    add(finding, "between hosts %sthrough pinned memory",
        parameters.gpu_rdma ? "by the card if it can, else " : "");
}

static void check_launchers(struct machine_finding *finding) {
    if (getenv("SLURM_JOB_ID")) add(finding, "inside a Slurm job");
    if (getenv("PBS_NODEFILE")) add(finding, "inside a PBS job");
    bool has_ssh = has_command("ssh"), has_srun = has_command("srun");
    if (has_ssh) add(finding, "ssh");
    if (has_srun) add(finding, "srun");
    if (has_srun && !has_library(parameters.pmix_library))
        advise(finding, "srun --mpi=pmix cannot start a job",
               "install libpmix2, or use --mpi=pmi2");
    if (has_ssh || has_srun) return;
    add(finding, "neither ssh nor srun");
    advise(finding, "mpirun starts ranks on this host only",
           "install openssh-client, or set plm_rsh_agent");
}

void machine_examine(struct machine_finding findings[FINDING_COUNT]) {
    static const struct {
        const char *name;
        void (*check)(struct machine_finding *finding);
    } checks[FINDING_COUNT] = {
        {"cores", check_cores},
        {"cross-process copy", check_copy},
        {"userfaultfd", check_userfaultfd},
        {"locked memory", check_locked_memory},
        {"RDMA devices", check_rdma},
        {"GPUs", check_gpus},
        {"IP addresses", check_addresses},
        {"libraries", check_libraries},
        {"launchers", check_launchers},
    };
    for (int i = 0; i < FINDING_COUNT; i++) {
        findings[i] = (struct machine_finding){.name = checks[i].name};
        checks[i].check(&findings[i]);
    }
}
