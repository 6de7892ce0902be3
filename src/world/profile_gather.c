#include "world/profile_gather.h"

#include "base/report.h"
#include "boot/agent.h"
#include "boot/boot.h"
#include "coll/coll.h"
#include "config/parameters.h"
#include "observe/gathered.h"
#include "observe/profile.h"
#include "os/procfs.h"
#include "os/retry.h"
#include "p2p/p2p.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { GATHER_TAG = INT32_MAX }; /* which the team's collectives never reach */
enum { CLOCK_READINGS = 32 };
enum query { QUERY_CLOCK, QUERY_RECORD };

static struct own_profile {
    struct memory_sample samples[2]; /* at the start and at the end */
    /* Absolute, since the program may change its folder; empty if the file is not wanted. */
    char report[PATH_MAX], trace[PATH_MAX];
} * own;

struct writer {
    pid_t pid;
    int fd; /* its standard input */
};

static void read_command(char *text, size_t room) {
    size_t length = file_read(text, room, "/proc/self/cmdline");
    for (size_t i = 0; i + 1 < length; i++)
        if (!text[i]) text[i] = ' ';
}

static int writer_start(struct writer *writer) {
    char command[1024];
    char *stats = parameters.profile_stats ? "1" : "0";
    char *words[] = {NULL, WRITE_PROFILE_FLAG, stats, own->report, own->trace, command, NULL};
    read_command(command, sizeof command);
    return agent_start_mpirun(words, &writer->pid, &writer->fd);
}

/* False if the writer failed; it has then said why. */
static bool writer_finish(const struct writer *writer) {
    int status = 0; /* which stays if the program ignores or reaps its children itself */
    shutdown(writer->fd, SHUT_WR);
    for (char byte; RETRY_TRANSFER(recv(writer->fd, &byte, 1, 0)) > 0;) continue;
    close(writer->fd);
    TEMP_FAILURE_RETRY(waitpid(writer->pid, &status, 0));
    return status == 0;
}

static int make_absolute(char absolute[PATH_MAX], const char *path) {
    char folder[PATH_MAX] = "";
    if (*path && *path != '/' && !getcwd(folder, sizeof folder))
        return error_raise_errno(MPI_ERR_OTHER, "cannot find the folder for %s", path);
    if (snprintf(absolute, PATH_MAX, "%s%s%s", folder, *folder ? "/" : "", path) < PATH_MAX)
        return MPI_SUCCESS;
    return error_raise(MPI_ERR_ARG, "the path %.60s... of the profile is too long", path);
}

/* So that a mistake costs no more than the start of a job. */
static int check_paths(void) {
    struct writer writer;
    TRY(make_absolute(own->report, parameters.profile_report));
    TRY(make_absolute(own->trace, parameters.profile_trace));
    TRY(writer_start(&writer));
    if (writer_finish(&writer)) return MPI_SUCCESS;
    return error_raise(MPI_ERR_ARG, "the profile could not be written; correct or unset the "
                                    "parameters profile_report and profile_trace");
}

int profile_gather_start(void) {
    bool has_trace = *parameters.profile_trace;
    bool is_wanted = parameters.profile_stats || *parameters.profile_report || has_trace;
    if (!is_wanted || getenv(LAUNCHER_VARIABLE)) return MPI_SUCCESS;
    if (!own && !(own = calloc(1, sizeof *own))) return error_no_memory("the profile");
    if (boot.rank == 0) TRY(check_paths());
    int64_t events = has_trace ? ledger_event_share(parameters.trace_limit, boot.size) : 0;
    int fd = ledger_create(boot.size, events);
    if (fd < 0) return error_raise_errno(MPI_ERR_OTHER, "cannot make memory for the profile");
    own->samples[0] = ledger_sample(getpid(), counters_read(process_engine));
    return profile_start(fd);
}

void profile_gather_stop(void) {
    free(own);
    own = NULL;
}

static int ask(struct team *world, int rank, enum query query, void *answer, size_t size) {
    TRY(p2p_send(world, buffer_of_bytes(&query, sizeof query), rank, GATHER_TAG, SEND_STANDARD));
    return p2p_recv(world, buffer_of_bytes(answer, (int64_t)size), rank, GATHER_TAG, NULL);
}

static int answer(struct team *world, const void *data, size_t size) {
    return p2p_send(world, buffer_of_bytes(data, (int64_t)size), 0, GATHER_TAG, SEND_STANDARD);
}

/* The quickest round trip counts, and the answer is taken to be from its middle. */
static int compare_clocks(struct team *world, int rank, struct gathered_rank *gathered) {
    for (int i = 0; i < CLOCK_READINGS; i++) {
        int64_t asked = clock_ns(), theirs;
        TRY(ask(world, rank, QUERY_CLOCK, &theirs, sizeof theirs));
        int64_t round_trip = max64(clock_ns() - asked, 1);
        if (i > 0 && round_trip >= gathered->round_trip) continue;
        gathered->round_trip = round_trip;
        gathered->clock_offset = asked + round_trip / 2 - theirs;
    }
    return MPI_SUCCESS;
}

/* A writer that has failed takes nothing more, but the other ranks must still be served. */
static int pass_on(struct team *world, int rank, bool is_new_host, const struct writer *writer) {
    struct gathered_rank clock = {0}, gathered;
    if (is_new_host) TRY(compare_clocks(world, rank, &clock));
    TRY(ask(world, rank, QUERY_RECORD, &gathered, sizeof gathered));
    gathered.clock_offset = clock.clock_offset;
    gathered.round_trip = clock.round_trip;
    int64_t size = (int64_t)gathered.record_size;
    void *record = allocate_or_abort(size, "the profile");
    int error = p2p_recv(world, buffer_of_bytes(record, size), rank, GATHER_TAG, NULL);
    if (!error) {
        send_all(writer->fd, &gathered, sizeof gathered);
        send_all(writer->fd, record, size);
    }
    free(record);
    return error;
}

/* Rank 0 asks one rank at a time, so it never holds more than two records. */
static int collect(struct team *world, const struct gathered_rank *gathered, const void *record) {
    struct writer writer;
    TRY(writer_start(&writer));
    send_all(writer.fd, gathered, sizeof *gathered);
    send_all(writer.fd, record, gathered->record_size);
    int error = MPI_SUCCESS;
    /* Without mpirun, hosts are numbered in the order of their first ranks. */
    for (int rank = 1, hosts = 1; rank < world->size && !error; rank++) {
        bool is_new_host = rank_map_host(&boot.map, rank) == hosts;
        hosts += is_new_host;
        error = pass_on(world, rank, is_new_host, &writer);
    }
    writer_finish(&writer);
    return error;
}

static int contribute(struct team *world, const struct gathered_rank *gathered,
                      const void *record) {
    for (enum query query = QUERY_CLOCK;;) {
        TRY(p2p_recv(world, buffer_of_bytes(&query, sizeof query), 0, GATHER_TAG, NULL));
        if (query == QUERY_RECORD) break;
        int64_t now = clock_ns();
        TRY(answer(world, &now, sizeof now));
    }
    TRY(answer(world, gathered, sizeof *gathered));
    return answer(world, record, gathered->record_size);
}

int profile_gather(struct team *world) {
    if (!own) return MPI_SUCCESS;
    TRY(coll_barrier(world)); /* the wait for the last rank belongs in the profile */
    own->samples[1] = ledger_sample(getpid(), counters_read(process_engine));
    size_t size;
    void *record = profile_record(own->samples, LENGTH_OF(own->samples), &size);
    if (!record) report_no_memory("the profile");
    struct gathered_rank gathered = {
        .record_size = size, .rank_count = boot.size, .host = boot.host};
    snprintf(gathered.host_name, sizeof gathered.host_name, "%s", report_host_name());
    snprintf(gathered.program, sizeof gathered.program, "%s", program_invocation_short_name);
    int error = (world->rank == 0 ? collect : contribute)(world, &gathered, record);
    free(record);
    return error;
}
