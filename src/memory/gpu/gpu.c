/* Noticing that the program has loaded a GPU's driver, and asking that driver about addresses.
 *
 * The loader adds each library to the end of a list. Sluice holds on to the library that was last
 * when Sluice itself was loaded, so the `l_next` of that entry is NULL until the program loads
 * something more, and a call has only that word to look at. A process that has loaded more asks the
 * loader for its count of libraries instead, and reads their names when the count has changed. */
#include "memory/gpu/gpu.h"

#include "base/error.h"
#include "base/map.h"
#include "base/text.h"
#include "config/parameters.h"
#include "memory/gpu/context.h"
#include "memory/gpu/ipc.h"
#include "os/memory_checker.h"
#include "os/sonames.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

static const struct gpu_driver *const DRIVERS[] = {&cuda_driver};
/* Sluice cannot use these vendors' memory, but can say so in place of crashing. */
static const char *const OTHER_DRIVERS[] = {"libhsa-runtime64.so", "libze_loader.so"};

static void *const NEVER = NULL, *const ALWAYS = (void *)DRIVERS;

void *const volatile *_Atomic gpu_sentinel = &NEVER;
const struct gpu_driver *gpu_driver;

enum { GRANULE_SHIFT = 21, GRANULES = 256 };

static struct {
    void *anchor; /* the library whose `l_next` is watched */
    const struct link_map *last_at_init;
    pthread_mutex_t lock;   /* lets one thread at a time bind a driver */
    atomic_bool has_driver; /* storing it publishes `gpu_driver` */
    atomic_bool has_other_driver;
    _Atomic uint64_t loads_seen; /* stored after the two above */
    /* Regions of 2 MiB, a GPU's page, in which the CPU could read. A stale entry costs only the
     * diagnosis of a bad pointer, so these order nothing. */
    _Atomic uintptr_t readable[GRANULES];
} loader = {.lock = PTHREAD_MUTEX_INITIALIZER};

struct library_survey {
    uint64_t loads;
    const struct gpu_driver *driver;
    char driver_path[PATH_MAX];
};

static int note_library(struct dl_phdr_info *library, size_t size, void *argument) {
    (void)size;
    struct library_survey *survey = argument;
    const char *name = last_part(library->dlpi_name);
    survey->loads = library->dlpi_adds;
    for (size_t i = 0; i < LENGTH_OF(OTHER_DRIVERS); i++)
        if (text_starts_with(name, OTHER_DRIVERS[i])) loader.has_other_driver = true;
    for (size_t i = 0; i < LENGTH_OF(DRIVERS); i++) {
        if (!text_starts_with(name, DRIVERS[i]->library)) continue;
        survey->driver = DRIVERS[i];
        snprintf(survey->driver_path, sizeof survey->driver_path, "%s", library->dlpi_name);
    }
    return 0;
}

/* Sluice keeps the driver loaded for good, since it will call it from any thread. */
static void survey_libraries(void) {
    struct library_survey survey = {0};
    dl_iterate_phdr(note_library, &survey);
    void *library = survey.driver ? dlopen(survey.driver_path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    pthread_mutex_lock(&loader.lock);
    if (library && !loader.has_driver && survey.driver->bind(library)) {
        gpu_driver = survey.driver;
        loader.has_driver = true;
    }
    if (loader.has_driver || loader.has_other_driver) gpu_sentinel = &ALWAYS;
    loader.loads_seen = survey.loads;
    pthread_mutex_unlock(&loader.lock);
}

static int count_loads(struct dl_phdr_info *library, size_t size, void *loads) {
    (void)size;
    *(uint64_t *)loads = library->dlpi_adds;
    return 1;
}

bool gpu_driver_is_loaded(void) {
    if (!gpu_is_possible()) return false;
    if (loader.has_driver) return true;
    uint64_t loads = 0;
    dl_iterate_phdr(count_loads, &loads);
    if (loads != loader.loads_seen) survey_libraries();
    return loader.has_driver;
}

bool gpu_is_in_use(void) {
    return gpu_driver_is_loaded() || (gpu_is_possible() && loader.has_other_driver);
}

/* The kernel reads the mask before it looks at `how`, so this call only tells whether it could. */
static bool cpu_can_read(const void *address) {
    uintptr_t granule = (uintptr_t)address >> GRANULE_SHIFT;
    _Atomic uintptr_t *known = &loader.readable[hash_mix(granule) % GRANULES];
    if (atomic_load_explicit(known, memory_order_relaxed) == granule) return true;
    if (checker_tracks_definedness()) return true; /* which would object to the call */
    int saved = errno;
    syscall(SYS_rt_sigprocmask, -1, (uintptr_t)address & ~(uintptr_t)7, NULL, sizeof(uint64_t));
    bool can_read = errno != EFAULT;
    errno = saved;
    if (can_read) atomic_store_explicit(known, granule, memory_order_relaxed);
    return can_read;
}

struct sluice_memory gpu_locate_slowly(const void *address) {
    struct gpu_allocation allocation = {.place = GPU_UNKNOWN};
    if (gpu_driver_is_loaded())
        gpu_driver->inspect(address, &allocation);
    else if (!loader.has_other_driver)
        return HOST_MEMORY;
    if (allocation.place == GPU_DEVICE) return gpu_context_admit(address, &allocation);
    if (allocation.place == GPU_PINNED || cpu_can_read(address)) return HOST_MEMORY;
    error_explain(
        MPI_ERR_BUFFER, "the buffer at %p is in no memory that the CPU or CUDA has; %s", address,
        loader.has_other_driver ? "if it is on an AMD or Intel GPU, copy it to the host first"
                                : "it may have been freed, or its context destroyed");
    return (struct sluice_memory){MEMORY_UNUSABLE, 0};
}

uint64_t gpu_registrable_id(const void *address, size_t size) {
    struct gpu_allocation allocation;
    gpu_driver->inspect(address, &allocation);
    bool holds_all = (uintptr_t)address + size <= (uintptr_t)allocation.base + allocation.size;
    return allocation.is_registrable && holds_all ? allocation.id : 0;
}

int gpu_export_dma_buf(struct sluice_memory memory, void *pages, size_t size) {
    struct gpu_context *context = gpu_enter(memory);
    int fd = gpu_driver->export_dma_buf(pages, size);
    gpu_leave(context);
    return fd;
}

static struct link_map *last_library(void) {
    struct link_map *last = _r_debug.r_map;
    while (last->l_next) last = last->l_next;
    return last;
}

/* The reference keeps the entry from being freed under a call that reads it. */
AT_LOAD static void hold_last_library(void) {
    loader.anchor = dlopen(last_library()->l_name, RTLD_LAZY | RTLD_NOLOAD);
}

static void watch_anchor(void) {
    struct link_map *anchor = NULL;
    if (loader.anchor) dlinfo(loader.anchor, RTLD_DI_LINKMAP, &anchor);
    gpu_sentinel = anchor ? (void *const *)&anchor->l_next : &ALWAYS;
    survey_libraries();
}

int gpu_init(void) {
    loader.last_at_init = last_library();
    if (parameters.gpu_support) watch_anchor();
    return MPI_SUCCESS;
}

/* Otherwise a transport's library would look like one that the program has loaded. */
int gpu_note_own_libraries(void) {
    if (!parameters.gpu_support || last_library() == loader.last_at_init) return MPI_SUCCESS;
    hold_last_library();
    watch_anchor();
    return MPI_SUCCESS;
}

void gpu_finalize(void) {
    gpu_imports_close_idle(0);
    gpu_contexts_close();
}
