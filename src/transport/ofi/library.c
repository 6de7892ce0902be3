/* Loading libfabric. Left to itself it patches the allocator to keep its registration cache fresh,
 * and it and its dependencies install signal handlers. It reads its settings only from the
 * environment, so they are put there while it starts. A further channel opens while the program's
 * threads run, when changing the environment is not safe, and libfabric has read it by then. */
#include "base/error.h"
#include "transport/ofi/ofi.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LIBRARY "libfabric.so.1"
#define MONITOR "FI_MR_CACHE_MONITOR"

/* A user's own value wins. */
static const char *const SETTINGS[][2] = {
    {"FI_MR_CUDA_CACHE_MONITOR_ENABLED", "0"},
    {"FI_MR_ROCR_CACHE_MONITOR_ENABLED", "0"},
    {"FI_EFA_ENABLE_SHM_TRANSFER", "0"},
    {"IPATH_NO_BACKTRACE", "1"},
    /* These two would bind the process to a core of their choosing. */
    {"IPATH_NO_CPUAFFINITY", "1"},
    {"HFI_NO_CPUAFFINITY", "1"},
};

struct ofi_process_state {
    bool is_ours[LENGTH_OF(SETTINGS)];
    struct sigaction actions[SIGSYS + 1]; /* the standard signals */
    sigset_t mask;
};

static void shield_process(struct ofi_process_state *state, bool is_first) {
    for (size_t i = 0; i < LENGTH_OF(SETTINGS); i++) {
        state->is_ours[i] = is_first && !getenv(SETTINGS[i][0]);
        if (state->is_ours[i]) setenv(SETTINGS[i][0], SETTINGS[i][1], 0);
    }
    for (int number = 1; number <= SIGSYS; number++)
        sigaction(number, NULL, &state->actions[number]);
    sigset_t all; /* a provider's threads inherit the mask */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &state->mask);
}

static void restore_process(const struct ofi_process_state *state) {
    for (size_t i = 0; i < LENGTH_OF(SETTINGS); i++)
        if (state->is_ours[i]) unsetenv(SETTINGS[i][0]);
    for (int number = 1; number <= SIGSYS; number++) {
        struct sigaction now;
        if (sigaction(number, NULL, &now) == 0 &&
            now.sa_handler != state->actions[number].sa_handler)
            sigaction(number, &state->actions[number], NULL);
    }
    pthread_sigmask(SIG_SETMASK, &state->mask, NULL);
}

/* The library is never unloaded: its providers leave threads and exit handlers behind. */
static int load(void) {
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!library) return error_raise(MPI_ERR_OTHER, "%s; install libfabric", dlerror());
    ofi.fi = (struct ofi_library){
        .version = dlsym(library, "fi_version"),
        .getinfo = dlsym(library, "fi_getinfo"),
        .dupinfo = dlsym(library, "fi_dupinfo"),
        .freeinfo = dlsym(library, "fi_freeinfo"),
        .fabric = dlsym(library, "fi_fabric"),
        .strerror = dlsym(library, "fi_strerror"),
    };
    dlclose(library);
    if (ofi.fi.version && ofi.fi.getinfo && ofi.fi.dupinfo && ofi.fi.freeinfo && ofi.fi.fabric &&
        ofi.fi.strerror)
        return MPI_SUCCESS;
    return error_raise(MPI_ERR_OTHER, LIBRARY " lacks libfabric's functions; reinstall it");
}

/* Asks in the way that libfabric will, since cxi refuses to open if its monitor does not start.
 * Before 2.0 it wants the kernel's own faults too, which takes a privilege on most hosts. */
static bool has_userfaultfd(bool is_recent) {
    int fd = (int)syscall(SYS_userfaultfd, O_CLOEXEC | (is_recent ? UFFD_USER_MODE_ONLY : 0));
    return fd >= 0 && close(fd) == 0;
}

/* The two monitors here patch nothing. Other providers get none, since they use Sluice's cache, and
 * a range can belong to only one userfaultfd. A libfabric that does not know the name kdreg2 would
 * patch the allocator instead. */
static const char *choose_monitor(void) {
    bool is_recent = ofi.fi.version() >= FI_VERSION(2, 0);
    if (!ofi_provider_needs_monitor()) return "disabled";
    if (has_userfaultfd(is_recent)) return "userfaultfd";
    return is_recent && access("/dev/kdreg2", R_OK | W_OK) == 0 ? "kdreg2" : "disabled";
}

int ofi_library_run(int (*start)(struct ofi_endpoint *), struct ofi_endpoint *self) {
    bool is_first = self->base->channel == 0;
    struct ofi_process_state state;
    shield_process(&state, is_first);
    int error = is_first ? load() : MPI_SUCCESS;
    bool sets_monitor = is_first && !error && !getenv(MONITOR);
    if (is_first && !error) ofi.monitor = sets_monitor ? choose_monitor() : getenv(MONITOR);
    if (sets_monitor) setenv(MONITOR, ofi.monitor, 0);
    if (!error) error = start(self);
    if (sets_monitor) unsetenv(MONITOR);
    restore_process(&state);
    return error;
}

int ofi_check(const struct ofi_endpoint *self, ssize_t result, const char *action) {
    if (result >= 0) return MPI_SUCCESS;
    return error_raise(MPI_ERR_OTHER,
                       "the provider %s cannot %s on %s: %s; FI_LOG_LEVEL=warn shows more, and "
                       "btl_ofi_device or mtl_ofi_provider_include chooses another",
                       self->info->fabric_attr->prov_name, action, self->info->domain_attr->name,
                       ofi.fi.strerror((int)-result));
}
