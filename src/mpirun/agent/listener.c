/* The socket at which ranks join; see boot/protocol.h. Anyone on the host can send to it, so a rank
 * shows the token from its environment, or else must be a descendant of a rank. `mpirun --status`
 * must be the same user. */
#include "mpirun/agent/agent.h"
#include "mpirun/report/profile/keeper.h"
#include "mpirun/wire/setup.h"

#include <signal.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

struct segment {
    struct list node;
    int generation, fd, takers_left;
};

static struct source listener;
static int inherited_end;
static char listener_name[AGENT_NAME_SIZE], token[TOKEN_LENGTH + 1];
static void (*on_status_request)(int fd, bool wants_stacks);

static void segment_close(struct segment *segment) {
    list_remove(&segment->node);
    close(segment->fd);
    free(segment);
}

void segments_close(struct share *share) {
    list_for_each_item (struct segment, segment, &share->segments) segment_close(segment);
}

static struct segment *segment_for(struct share *share, int generation) {
    list_for_each_item (struct segment, segment, &share->segments)
        if (segment->generation == generation) return segment;
    struct segment *segment = allocate(1, sizeof *segment);
    *segment = (struct segment){.generation = generation, .takers_left = share->count};
    segment->fd = memfd_create("sluice", MFD_CLOEXEC);
    if (segment->fd < 0) die("cannot make shared memory: %s", errno_text(errno));
    list_append(&share->segments, &segment->node);
    return segment;
}

static void send_reply(int fd, char reply, struct segment *segment) {
    send_with_descriptor(fd, &reply, 1, segment ? segment->fd : -1);
    if (segment && --segment->takers_left == 0) segment_close(segment);
}

static void send_welcome(struct rank *rank) {
    const struct job *job = rank->share->job;
    struct welcome welcome;
    memset(&welcome, 0, sizeof welcome);
    welcome.job = job_id_in_generation(job, rank->generation);
    auth_derive(welcome.secret, run_key, "job", &welcome.job, sizeof welcome.job);
    welcome.size = job->size;
    welcome.app_number = job_app_of(job, rank->number);
    welcome.universe_size = job->universe_size;
    welcome.host_cpus = rank->share->binding.host_cpus;
    welcome.launcher_pid = getpid();
    welcome.map_bytes = (uint32_t)rank_map_bytes(&job->ordinals);

    struct bytes payload = {0};
    buffer_add(&payload, &welcome, sizeof welcome);
    buffer_add(&payload, job->ordinals.blocks, welcome.map_bytes);
    put_text(&payload, job->parent_port && rank->generation == 1 ? job->parent_port : "");
    link_send(&rank->link,
              &(struct control_message){(uint32_t)payload.size, RANK_WELCOME, .rank = rank->number},
              payload.data);
    buffer_free(&payload);
}

/* A debugger wants the program, and not the wrapper that has started it. */
static void announce_wrapped(const struct rank *rank) {
    char *link = text_format("/proc/%d/exe", rank->mpi_pid), *program = realpath(link, NULL);
    if (program) ranks_announce(rank, 1, program);
    free(program);
    free(link);
}

void listener_welcome(struct rank *rank, pid_t pid, int fd) {
    struct share *share = rank->share;
    rank->generation++;
    rank->mpi_pid = pid;
    int ledger = keeper_open_ledger(rank);
    send_reply(fd, ledger < 0 ? JOIN_ACCEPTED : JOIN_PROFILED,
               share->count > 1 ? segment_for(share, rank->generation) : NULL);
    if (ledger >= 0) send_with_descriptor(fd, "", 1, ledger);
    rank_connect(rank, fd);
    send_welcome(rank);
    deaths_tell_rank(rank);
    if (pid != rank->process.pid) announce_wrapped(rank);
}

/* Whether some other live process is, or was, this rank. */
static bool is_taken(const struct rank *rank, pid_t caller) {
    if (rank->hold.pid) return true;
    if (rank->protocol != JOINED_BY_SLUICE) return false;
    if (rank->state != RANK_HAS_FINALIZED) return true;
    if (caller == rank->mpi_pid || rank->mpi_pid <= 0) return false;
    /* A pidfd is readable once its process has ended. Linux before 5.3 has only the number. */
    return rank->mpi_pidfd ? poll(&(struct pollfd){rank->mpi_pidfd, POLLIN, 0}, 1, 0) == 0
                           : kill(rank->mpi_pid, 0) == 0;
}

/* True if it keeps `fd`. */
static bool admit(struct rank *rank, const struct agent_request *request, pid_t caller, int fd) {
    if (!rank || rank->share->is_ending || rank->is_dead) return false;
    if (strncmp(request->version, PROTOCOL_VERSION, sizeof request->version) != 0) {
        rank_report(
            rank, JOB_FAILED, 1,
            "uses Sluice %.31s, but mpirun is %s; use the mpirun that came with the library",
            request->version, PROTOCOL_VERSION);
        return false;
    }
    if (is_taken(rank, caller)) {
        send_reply(fd, JOIN_ALONE, NULL);
        return false;
    }
    if (!hold_begin(rank, caller, fd)) listener_welcome(rank, caller, fd);
    return true;
}

static void on_request(struct source *source) {
    struct agent_request request = {.purpose = -1};
    struct ucred sender = {.uid = (uid_t)-1};
    int fd;
    if (receive_with_descriptor(source->fd, &request, sizeof request, &fd, &sender) < 0) return;
    bool has_token = sodium_memcmp(request.token, token, TOKEN_LENGTH) == 0;
    bool is_owner = sender.uid == getuid() || sender.uid == 0;
    if (fd < 0 && has_token) die("cannot take a rank's connection: %s", errno_text(EMFILE));
    if (fd < 0) return;
    struct rank *rank = has_token ? agent_find_rank(request.job, request.rank) : NULL;
    if (request.purpose == REQUEST_JOIN_AS_DESCENDANT && is_owner) {
        rank = agent_find_rank_of(sender.pid);
        if (!rank) send_reply(fd, JOIN_ALONE, NULL);
    }
    if (admit(rank, &request, sender.pid, fd)) return;
    bool wants_stacks = request.purpose == REQUEST_STATUS_AND_STACKS;
    if ((request.purpose == REQUEST_STATUS || wants_stacks) && is_owner && on_status_request)
        on_status_request(fd, wants_stacks);
    else
        close(fd);
}

int listener_open(void) {
    if (listener.is_open) return inherited_end;
    uint8_t random[TOKEN_LENGTH / 2 + 8];
    if (auth_random(random, sizeof random) != 0) die("cannot get random numbers");
    sodium_bin2hex(token, sizeof token, random, TOKEN_LENGTH / 2);

    agent_socket_name(getpid(), listener_name);
    int fd = abstract_socket(listener_name, SOCK_DGRAM | SOCK_NONBLOCK, SOCKET_BINDS);
    if (fd < 0) { /* somebody has the name; only --status needs that one */
        size_t start = strlen(AGENT_NAME_START);
        sodium_bin2hex(listener_name + start, sizeof listener_name - start,
                       random + TOKEN_LENGTH / 2, 8);
        fd = abstract_socket(listener_name, SOCK_DGRAM | SOCK_NONBLOCK, SOCKET_BINDS);
    }
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) < 0 ||
        (inherited_end = abstract_socket(listener_name, SOCK_DGRAM, SOCKET_CONNECTS)) < 0)
        die("cannot make a socket for the ranks: %s", errno_text(errno));
    source_open(&listener, fd, POLLIN, on_request);
    return inherited_end;
}

char *listener_variable(const struct rank *rank) {
    int fd = listener_open();
    return text_format("%s=%d %d %d %s %s", LAUNCHER_VARIABLE, rank->share->job->number,
                       rank->number, fd, token, listener_name);
}

void listener_on_status_request(void (*handler)(int fd, bool wants_stacks)) {
    on_status_request = handler;
    listener_open();
}

int listener_connect_for_status(int pid, bool wants_stacks) {
    struct agent_request request = {.version = PROTOCOL_VERSION,
                                    .purpose =
                                        wants_stacks ? REQUEST_STATUS_AND_STACKS : REQUEST_STATUS};
    agent_socket_name(pid, listener_name);
    int fd = abstract_socket(listener_name, SOCK_DGRAM, SOCKET_CONNECTS), pair[2];
    if (fd < 0) die("process %d is not a running mpirun of Sluice on this host", pid);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0 ||
        !send_with_descriptor(fd, &request, sizeof request, pair[1]))
        die("cannot reach process %d: %s", pid, errno_text(errno));
    close(pair[1]);
    close(fd);
    return pair[0];
}
