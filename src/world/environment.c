/* MPI_INFO_ENV, versions, clocks and the other calls that ask about the surroundings. */
#include "world/environment.h"

#include "base/report.h"
#include "boot/boot.h"
#include "config/parameters.h"
#include "memory/registration.h"
#include "os/procfs.h"
#include "progress/event.h"
#include "world/world.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

static const struct {
    int level;
    const char *name;
} thread_levels[] = {
    {MPI_THREAD_SINGLE, "MPI_THREAD_SINGLE"},
    {MPI_THREAD_FUNNELED, "MPI_THREAD_FUNNELED"},
    {MPI_THREAD_SERIALIZED, "MPI_THREAD_SERIALIZED"},
    {MPI_THREAD_MULTIPLE, "MPI_THREAD_MULTIPLE"},
};

const char *thread_level_name(int level) {
    for (size_t i = 0; i < LENGTH_OF(thread_levels); i++)
        if (thread_levels[i].level == level) return thread_levels[i].name;
    return NULL;
}

int thread_level_named(const char *name) {
    for (size_t i = 0; i < LENGTH_OF(thread_levels); i++)
        if (!strcasecmp(thread_levels[i].name, name)) return thread_levels[i].level;
    return -1;
}

/* The words of a command line, each ended by a zero byte, cut to what an info value can hold. */
struct command_line {
    char words[MPI_MAX_INFO_VAL];
    size_t size;
};

static void command_line_read(struct command_line *line, int argc, char *const *argv) {
    size_t limit = sizeof line->words - 1;
    for (int i = 0; argv && i < argc && argv[i] && line->size < limit; i++)
        line->size +=
            (size_t)snprintf(line->words + line->size, limit - line->size, "%s", argv[i]) + 1;
    if (!line->size) line->size = file_read(line->words, sizeof line->words, "/proc/self/cmdline");
    if (line->size > limit) line->size = limit;
}

static int describe_command(struct info *info, int argc, char *const *argv) {
    struct command_line line = {0};
    command_line_read(&line, argc, argv);
    if (line.size == 0) return MPI_SUCCESS;
    TRY(info_set(info, "command", line.words));
    size_t first = strlen(line.words) + 1;
    for (size_t i = first; i + 1 < line.size; i++)
        if (!line.words[i]) line.words[i] = ' ';
    return first < line.size ? info_set(info, "argv", line.words + first) : MPI_SUCCESS;
}

static int describe_process(struct info *info, int argc, char *const *argv) {
    TRY(describe_command(info, argc, argv));
    struct utsname system;
    if (uname(&system) == 0) {
        TRY(info_set(info, "host", system.nodename));
        TRY(info_set(info, "arch", system.machine));
    }
    char directory[MPI_MAX_INFO_VAL];
    return getcwd(directory, sizeof directory) ? info_set(info, "wdir", directory) : MPI_SUCCESS;
}

int environment_init(void) {
    TRY(describe_process(&info_env, 0, NULL));
    TRY(info_set_number(&info_env, "maxprocs", boot.size));
    TRY(info_set(&info_env, "mpi_initial_errhandler", parameters.mpi_initial_errhandler));
    const char *kinds = parameters.mpi_memory_alloc_kinds;
    if (!*kinds || strlen(kinds) > MPI_MAX_INFO_VAL) return MPI_SUCCESS;
    return info_set(&info_env, "mpi_memory_alloc_kinds", kinds);
}

void environment_finalize(void) {
    info_clear(&info_env);
}

int environment_create_info(int argc, char *const *argv, struct info **made) {
    struct info *info;
    TRY(info_create(&info));
    /* Only what is known before initialisation too, so that the answer never changes. */
    int error = describe_process(info, argc, argv);
    const char *size = getenv("OMPI_COMM_WORLD_SIZE");
    if (!error && size) error = info_set(info, "maxprocs", size);
    return info_give(info, error, made);
}

int world_get_version(int *version, int *subversion) {
    *version = MPI_VERSION;
    *subversion = MPI_SUBVERSION;
    return MPI_SUCCESS;
}

int world_get_library_version(char *text, int *length) {
    *length = snprintf(text, MPI_MAX_LIBRARY_VERSION_STRING, "Sluice %s, for MPI %d.%d",
                       SLUICE_VERSION, MPI_VERSION, MPI_SUBVERSION);
    return MPI_SUCCESS;
}

int world_get_processor_name(char *name, int *length) {
    snprintf(name, MPI_MAX_PROCESSOR_NAME, "%s", report_host_name());
    *length = (int)strlen(name);
    return MPI_SUCCESS;
}

double world_time(void) {
    return (double)clock_ns() * 1e-9;
}

double world_tick(void) {
    struct timespec resolution = {.tv_nsec = 1};
    clock_getres(CLOCK_MONOTONIC, &resolution);
    return (double)resolution.tv_sec + (double)resolution.tv_nsec * 1e-9;
}

int memory_allocate(int64_t size, const struct info *info, void *address) {
    if (size < 0) return error_raise(MPI_ERR_ARG, "size is %lld", (long long)size);
    int64_t alignment = info_number(info, "mpi_minimum_memory_alignment", CACHE_LINE);
    if (alignment < CACHE_LINE || (alignment & (alignment - 1))) alignment = CACHE_LINE;
    void *memory;
    if (posix_memalign(&memory, (size_t)alignment, (size_t)max64(size, 1)))
        return error_raise(MPI_ERR_NO_MEM, "%lld bytes of memory are not available; ask for less",
                           (long long)size);
    registration_own(memory, (size_t)size);
    memcpy(address, &memory, sizeof memory);
    return MPI_SUCCESS;
}

int memory_free(void *address) {
    registration_disown(address);
    free(address);
    return MPI_SUCCESS;
}
