/* One rank, as its agent sees it: a process, two streams of output, and a link while it is in MPI.
 */
#include "config/parameters.h"
#include "mpirun/agent/agent.h"
#include "mpirun/agent/input.h"
#include "mpirun/pmi/service.h"
#include "mpirun/report/profile/keeper.h"
#include "observe/crash.h"
#include "os/prefix.h"
#include "os/retry.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

enum {
    CHUNK_SIZE = 64 << 10,
    DRAIN_LIMIT = 1 << 20, /* more than a pipe holds: a child of the rank may still be writing */
    OVERDUE_MS = 1000,
    /* Not the hard limit, which may be a billion: some programs close every possible descriptor. */
    AMPLE_FILES = 1 << 16,
};

static struct control_message message_from(const struct rank *rank, int type, int value) {
    return (struct control_message){
        .type = type, .job = rank->share->job->number, .rank = rank->number, .value = value};
}

char *rank_describe(const struct rank *rank, const char *text) {
    const struct job *job = rank->share->job;
    return text_format("mpirun: %srank %d (%s) on host %s %s", job->number ? "spawned " : "",
                       rank->number, job->apps[job_app_of(job, rank->number)].arguments.items[0],
                       this_host_name, text);
}

void rank_report(struct rank *rank, int type, int status, const char *format, ...) {
    char text[1024];
    format_arguments(text, sizeof text, format);
    char *line = rank_describe(rank, text);
    send_text_up(message_from(rank, type, status), "%s", line);
    free(line);
}

static void send_output(struct stream *stream, const char *data, size_t size) {
    int fd = stream == &stream->rank->streams[0] ? STDOUT_FILENO : STDERR_FILENO;
    send_up(message_from(stream->rank, JOB_OUTPUT, fd), data, size);
    stream->was_used = true;
}

static void stream_close(struct stream *stream) {
    if (!stream->source.is_open) return;
    source_close(&stream->source);
    stream->rank->share->open_streams--;
    if (stream->was_used) send_output(stream, NULL, 0);
}

/* In a container that lacks Sluice's folder, the loader complains of LD_AUDIT in every process.
 * mpirun's one note says it better. Returns the new size. */
static size_t drop_loader_complaints(char *chunk, size_t size) {
    char *complaint = text_format("ERROR: ld.so: object '%s/lib/" AUDIT_MODULE "' cannot be loaded",
                                  install_prefix());
    for (char *line, *end; (line = memmem(chunk, size, complaint, strlen(complaint))) &&
                           (end = memchr(line, '\n', chunk + size - line));
         size -= end + 1 - line)
        memmove(line, end + 1, chunk + size - (end + 1));
    free(complaint);
    return size;
}

/* A terminal gives 4 KiB at a time, so this reads on until the chunk is full. */
static size_t stream_read(struct stream *stream) {
    char chunk[CHUNK_SIZE];
    size_t size = 0;
    ssize_t got = 0;
    while (size < sizeof chunk &&
           (got = RETRY_TRANSFER(read(stream->source.fd, chunk + size, sizeof chunk - size))) > 0)
        size += got;
    bool has_ended = got == 0 || (got < 0 && errno != EAGAIN);
    const struct rank *rank = stream->rank;
    bool has_errors = stream == &rank->streams[1] || rank->share->job->merges_errors;
    size_t kept =
        size && has_errors && rank->share->service ? drop_loader_complaints(chunk, size) : size;
    if (kept) send_output(stream, chunk, kept);
    if (has_ended) stream_close(stream);
    return size;
}

static void on_output(struct source *source) {
    struct stream *stream = container_of(source, struct stream, source);
    stream_read(stream);
    share_check_done(stream->rank->share);
}

/* So that a rank's last words come before the report of its end. */
void rank_drain(struct rank *rank) {
    for (struct stream *stream = rank->streams; stream < rank->streams + 2; stream++)
        for (int total = 0; stream->source.is_open && total < DRAIN_LIMIT; total += CHUNK_SIZE)
            if (stream_read(stream) < CHUNK_SIZE) break;
}

/* The C library flushes each line only to a terminal. Through a pipe, lines would come late, be cut
 * at the end of its buffer, and be lost in a crash. */
static bool open_terminal(int ends[2]) {
    int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
    struct termios modes;
    ends[0] = posix_openpt(flags);
    if (ends[0] < 0) return false;
    if (unlockpt(ends[0]) == 0 && tcgetattr(ends[0], &modes) == 0) {
        cfmakeraw(&modes);
        if (tcsetattr(ends[0], TCSANOW, &modes) == 0 &&
            (ends[1] = ioctl(ends[0], TIOCGPTPEER, flags)) >= 0)
            return true;
    }
    close(ends[0]);
    return false;
}

/* Returns the rank's end, or -1. */
static int stream_open(struct rank *rank, struct stream *stream, bool wants_terminal) {
    int ends[2];
    if (!(wants_terminal && open_terminal(ends)) && pipe2(ends, O_CLOEXEC) < 0) return -1;
    make_nonblocking(ends[0]);
    source_open(&stream->source, ends[0], POLLIN, on_output);
    stream->source.paused = &output_is_paused;
    stream->rank = rank;
    rank->share->open_streams++;
    return ends[1];
}

static bool is_crash(int wait_status) {
    return WIFSIGNALED(wait_status) && !signal_is_for_job(WTERMSIG(wait_status)) &&
           WTERMSIG(wait_status) != SIGPIPE;
}

/* Whether the job is to go on without this rank, if it dies. Another MPI library would not know. */
static bool may_die(const struct rank *rank) {
    return parameters.mpi_ft_enable && !agent_is_terminating() && !rank->share->is_ending &&
           rank->state != RANK_HAS_ABORTED &&
           (!rank->protocol || rank->protocol == JOINED_BY_SLUICE);
}

static const char *advice_for(const struct rank *rank, int wait_status) {
    bool would_help = !parameters.mpi_backtrace && !parameters.mpi_check &&
                      rank->protocol == JOINED_BY_SLUICE && WIFSIGNALED(wait_status) &&
                      crash_is_signal(WTERMSIG(wait_status));
    return would_help ? "; mpirun --backtrace shows where" : "";
}

static void judge_exit(struct rank *rank, int wait_status) {
    const char *how = wait_status_text(wait_status);
    int status = WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
    bool is_outside_mpi = rank->state == RANK_IS_NEW || rank->state == RANK_HAS_FINALIZED;
    bool has_failed_early = rank->state == RANK_IS_NEW && status &&
                            (WIFSIGNALED(wait_status) || parameters.orte_abort_on_non_zero_status);
    if (may_die(rank) && (rank->state == RANK_IS_IN_MPI || has_failed_early))
        return deaths_declare(rank, status, status ? how : "exited without calling MPI_Finalize");
    bool is_harmless =
        !parameters.orte_abort_on_non_zero_status || (may_die(rank) && WIFSIGNALED(wait_status));
    if (status && is_outside_mpi && is_harmless) {
        rank_report(rank, JOB_NOTE, 0, "%s; the other ranks carry on", how);
        status = 0;
    }
    if (rank->state == RANK_HAS_FINALIZED && !is_crash(wait_status) &&
        (WIFEXITED(wait_status) || agent_is_terminating())) {
        if (status) rank_report(rank, JOB_NONFATAL_EXIT, status, "%s", how);
    } else if (status) {
        rank_report(rank, is_crash(wait_status) ? JOB_CRASHED : JOB_FAILED, status, "%s%s", how,
                    advice_for(rank, wait_status));
    } else if (rank->state == RANK_IS_IN_MPI && !parameters.orte_allowed_exit_without_sync) {
        rank_report(rank, JOB_FAILED, 1, "exited without calling MPI_Finalize");
    } else if (rank->state == RANK_IS_NEW && !rank->share->has_exit_before_init) {
        rank->share->has_exit_before_init = true;
        rank_report(rank, JOB_EXIT_BEFORE_INIT, 1,
                    "exited without calling MPI_Init, for which other ranks wait");
    }
}

static void on_group_ended(struct process *process) {
    share_check_done(container_of(process, struct rank, process)->share);
}

static void on_exit_of_rank(struct process *process, int wait_status) {
    struct rank *rank = container_of(process, struct rank, process);
    rank->was_killed = WIFSIGNALED(wait_status) || WEXITSTATUS(wait_status) > 128;
    link_drain(&rank->link);
    pmi_drain(rank);
    alarm_cancel(&rank->overdue);
    rank_drain(rank);
    if (!rank->share->is_ending && !rank->is_dead) judge_exit(rank, wait_status);
    last_barrier_check(rank->share);
    keeper_send_record(rank);
    rank->share->running--;
    share_check_done(rank->share);
}

static bool open_streams(struct rank *rank, int streams[3]) {
    const struct job *job = rank->share->job;
    streams[0] = job_rank_gets_input(job, rank->number) ? input_open_for_rank(job)
                                                        : open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (streams[0] < 0) return false;
    streams[1] = stream_open(rank, &rank->streams[0], parameters.iof_use_terminal);
    if (streams[1] < 0) return false;
    streams[2] = job->merges_errors ? fcntl(streams[1], F_DUPFD_CLOEXEC, 0)
                                    : stream_open(rank, &rank->streams[1], false);
    return streams[2] >= 0;
}

int rank_start(struct rank *rank, const char *program, bool offers_pmi) {
    struct share *share = rank->share;
    const struct app *app = &share->job->apps[job_app_of(share->job, rank->number)];
    struct strings environment = {0};
    environment_of_rank(rank, &environment);
    struct command command = {
        .path = program,
        .arguments = app->arguments.items,
        .streams = {-1, -1, -1},
        .is_rank = true,
        .directory = app->directory,
        .death_signal = SIGKILL,
        .wants_lifeline = share->has_lifelines,
        .inherited = {listener_open(), -1},
        /* Over TCP a rank needs a socket for each peer, and two while both are connecting. */
        .least_files = AMPLE_FILES + 2 * share->job->size,
        .cpus = share->binding.cpus ? &share->binding.cpus[rank - share->ranks] : NULL,
    };
    rank->process.group_ended = on_group_ended;
    if (offers_pmi) command.inherited[1] = service_offer(rank, &environment);
    command.environment = environment.items;
    int error = (!offers_pmi || command.inherited[1] >= 0) && open_streams(rank, command.streams)
                    ? process_start(&rank->process, &command, on_exit_of_rank)
                    : errno;
    for (int i = 0; i < 3 && command.streams[i] >= 0; i++) close(command.streams[i]);
    if (command.inherited[1] >= 0) close(command.inherited[1]);
    strings_free(&environment);
    share->running += rank->process.is_running;
    return error;
}

pid_t rank_pid(const struct rank *rank) {
    if (rank->hold.pid) return rank->hold.pid;
    if (link_is_open(&rank->link) && rank->mpi_pid > 0) return rank->mpi_pid;
    return rank->process.is_running ? rank->process.pid : 0;
}

void ranks_announce(const struct rank *ranks, int count, const char *program) {
    if (ranks->share->job->number > 0) return;
    struct bytes payload = {0};
    put_text(&payload, program);
    for (const struct rank *rank = ranks; rank < ranks + count; rank++) {
        put_number(&payload, rank->number);
        put_number(&payload, rank_pid(rank));
    }
    send_up(message_from(ranks, HOST_PROCESSES, 0), payload.data, payload.size);
    buffer_free(&payload);
}

static void release_adopted(struct rank *rank) {
    if (rank->state != RANK_HAS_FINALIZED) send_up(message_from(rank, JOB_FAILED, 1), "", 1);
    rank->share->running = 0;
    share_check_done(rank->share);
}

static void on_message(struct control_link *link, const struct control_message *message,
                       struct reader payload) {
    struct rank *rank = container_of(link, struct rank, link);
    if (message->type == RANK_FINALIZE) {
        rank->state = RANK_HAS_FINALIZED;
        /* The process waits for the link to close, so its number is still its own. */
        if (rank->mpi_pid > 0)
            rank->mpi_pidfd = (int)max64(syscall(SYS_pidfd_open, rank->mpi_pid, 0), 0);
        link_close(link);
        if (rank->share->job->is_adopted) release_adopted(rank);
        last_barrier_check(rank->share);
    } else if (message->type == RANK_LAST_BARRIER) {
        last_barrier_enter(rank);
    } else if (message->type == RANK_PUBLISH_ADDRESS) {
        addresses_publish(rank, payload);
    } else if (message->type == RANK_PRESENCE) {
        presence_ask(rank, message->value);
    } else if (message->type == RANK_LOOKUP_ADDRESS) {
        addresses_lookup(rank, message->value);
    } else if (message->type >= 0 && message->type < RANK_MESSAGE_COUNT) {
        if (message->type == RANK_ABORT) rank->state = RANK_HAS_ABORTED;
        if (message->type == RANK_ABORT || message->type == RANK_WARNING) rank_drain(rank);
        send_up(message_from(rank, message->type, message->value), payload.data, payload.size);
        /* It waits to be let go, and after a signal the head may not end the job for it. */
        if (message->type == RANK_ABORT && agent_is_terminating()) link_close(link);
    }
}

static void on_overdue(struct alarm *alarm) {
    struct rank *rank = container_of(alarm, struct rank, overdue);
    rank_drain(rank);
    if (may_die(rank))
        deaths_declare(rank, 1, "left MPI without calling MPI_Finalize");
    else
        rank_report(rank, JOB_FAILED, 1, "left MPI without calling MPI_Finalize");
    share_check_done(rank->share);
}

static void on_link_ended(struct control_link *link) {
    struct rank *rank = container_of(link, struct rank, link);
    if (rank->share->job->is_adopted)
        release_adopted(rank);
    else if (may_die(rank)) /* a wrapper's exit would say no more, and may be far off */
        alarm_set(&rank->overdue, rank->mpi_pid == rank->process.pid ? OVERDUE_MS : 0, on_overdue);
    else if (!parameters.orte_allowed_exit_without_sync)
        alarm_set(&rank->overdue, OVERDUE_MS, on_overdue);
}

static void close_pidfd(struct rank *rank) {
    if (rank->mpi_pidfd) close(rank->mpi_pidfd);
    rank->mpi_pidfd = 0;
}

/* The head hears only of how each rank first joins: a wrapper may run several programs in turn. */
void rank_note_join(struct rank *rank, enum join_protocol protocol) {
    struct share *share = rank->share;
    if (link_is_open(&rank->link)) return; /* a library in a Sluice program may use PMIx too */
    if (!rank->protocol && !(share->joined_protocols & 1 << protocol)) {
        send_up(message_from(rank, JOB_JOINED, (int)protocol), NULL, 0);
        share->joined_protocols |= 1 << protocol;
    }
    rank->state = RANK_IS_IN_MPI;
    rank->protocol = (int)protocol;
    close_pidfd(rank);
    /* Where descriptors are scarce, the socket that the rank has not chosen makes room. */
    if (protocol == JOINED_BY_PMIX || (protocol == JOINED_BY_SLUICE && !share->has_lifelines))
        pmi_close(rank);
}

void rank_note_finalize(struct rank *rank, enum join_protocol protocol) {
    if (rank->protocol == (int)protocol) rank->state = RANK_HAS_FINALIZED;
}

void rank_connect(struct rank *rank, int fd) {
    rank_note_join(rank, JOINED_BY_SLUICE);
    rank->link = (struct control_link){.receive = on_message, .ended = on_link_ended};
    link_open(&rank->link, fd, fd);
}

bool rank_adopt(struct rank *rank) {
    int fd = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    if (fd < 0 || !freopen("/dev/null", "r", stdin)) die("cannot serve: %s", errno_text(errno));
    rank_connect(rank, fd);
    rank->share->running = 1;
    return true;
}

void rank_close(struct rank *rank) {
    process_release(&rank->process);
    hold_cancel(rank);
    close_pidfd(rank);
    keeper_send_record(rank);
    alarm_cancel(&rank->overdue);
    link_close(&rank->link);
    stream_close(&rank->streams[0]);
    stream_close(&rank->streams[1]);
}
