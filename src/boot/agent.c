/* A rank's side of boot/protocol.h. The socket blocks: the agent always reads, and answers soon. */
#include "boot/agent.h"

#include "base/error.h"
#include "base/report.h"
#include "boot/deaths.h"
#include "boot/launcher.h"
#include "boot/listener.h"
#include "observe/profile.h"
#include "os/prefix.h"
#include "os/retry.h"

#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static void on_readable(struct watch *watch, uint32_t events);

static struct watch connection = {-1, on_readable};
static char *(*describe_wait)(void);
static void (*note_presence)(int rank, enum presence presence);
static pid_t own_mpirun;
static int status_serial; /* of the latest query */
static bool is_in_last_barrier;

static int launcher_gone(void) {
    return error_raise(MPI_ERR_OTHER, "mpirun has gone, so this rank ends too");
}

static bool receive_all(void *data, size_t size) {
    for (char *next = data; size > 0;) {
        ssize_t received = RETRY_TRANSFER(recv(connection.fd, next, size, 0));
        if (received <= 0) return false;
        next += received;
        size -= received;
    }
    return true;
}

static int tell(int type, int value, const void *payload, size_t size) {
    struct control_message message = {.size = (uint32_t)size, .type = type, .value = value};
    bool is_sent =
        send_all(connection.fd, &message, sizeof message) && send_all(connection.fd, payload, size);
    return is_sent ? MPI_SUCCESS : launcher_gone();
}

/* The payload gets a final zero of its own. */
static int receive(struct control_message *message, char **payload) {
    if (!receive_all(message, sizeof *message) || message->size > MESSAGE_LIMIT)
        return launcher_gone();
    *payload = calloc(message->size + 1, 1);
    if (!*payload) return error_no_memory("a message from mpirun");
    if (receive_all(*payload, message->size)) return MPI_SUCCESS;
    free(*payload);
    return launcher_gone();
}

static void disconnect(void) {
    close(connection.fd);
    connection.fd = -1;
}

static void await_closing(void) {
    for (char byte; receive_all(&byte, 1);) continue;
}

static int answer_status(int serial, char *row) {
    int error = tell(RANK_STATUS, serial, row, row ? strlen(row) + 1 : 0);
    free(row);
    return error;
}

static void take_presence(const struct control_message *message, const char *payload) {
    int32_t presence;
    if (!note_presence || message->size != sizeof presence) return;
    memcpy(&presence, payload, sizeof presence);
    note_presence(message->value, presence);
}

/* A rank's row describes the waits of all its channels, which needs the whole process. */
static void describe_status(struct task *task) {
    (void)task;
    answer_status(status_serial, describe_wait ? describe_wait() : NULL);
}

static void take_deaths(const char *payload, size_t size) {
    struct sluice_peer name;
    for (size_t at = 0; at + sizeof name <= size; at += sizeof name) {
        memcpy(&name, payload + at, sizeof name);
        boot_take_death(name);
    }
}

/* False unless the message is one that mpirun may send at any time. */
static bool take_news(const struct control_message *message, const char *payload) {
    if (message->type == RANK_PRESENCE)
        take_presence(message, payload);
    else if (message->type == RANK_ADDRESS)
        boot_take_contact(message->rank, payload, message->size);
    else if (message->type == RANK_DEATHS)
        take_deaths(payload, message->size);
    else if (message->type == RANK_LAST_BARRIER)
        is_in_last_barrier = false;
    else
        return false;
    return true;
}

static void on_readable(struct watch *watch, uint32_t events) {
    static struct task status_task = {
        .run = describe_status, .needs_process = true, .only_inspects = true};
    (void)events;
    struct control_message message;
    /* A call to agent_ask() may have taken the message since the wait loop saw it. */
    if (RETRY_TRANSFER(recv(watch->fd, &message, 1, MSG_PEEK | MSG_DONTWAIT)) < 0 &&
        errno == EAGAIN)
        return;
    char *payload;
    /* The agent has closed the connection: the job is over, and whoever ended it has said why. */
    if (receive(&message, &payload)) _exit(1);
    if (message.type == RANK_STATUS_QUERY) {
        status_serial = message.value;
        task_schedule(process_engine, &status_task);
    } else if (!take_news(&message, payload)) {
        _exit(1);
    }
    free(payload);
}

static bool is_connected(void) {
    return connection.fd >= 0;
}

int boot_watch(void) {
    return is_connected() ? watch_set(process_engine, &connection, EPOLLIN) : MPI_SUCCESS;
}

void boot_unwatch(void) {
    if (is_connected()) watch_remove(process_engine, &connection);
}

void boot_on_status_query(char *(*describe)(void)) {
    describe_wait = describe;
}

/* A process that has started an mpirun of its own, to spawn, is not a rank of that one's jobs. */
bool boot_knows_presence(void) {
    return is_connected() && !own_mpirun;
}

int boot_enter_last_barrier(void) {
    is_in_last_barrier = boot_knows_presence();
    return is_in_last_barrier ? tell(RANK_LAST_BARRIER, 0, NULL, 0) : MPI_SUCCESS;
}

bool boot_last_barrier_is_over(void) {
    return !is_in_last_barrier;
}

void boot_note_connection(uint64_t job, bool has_met) {
    if (is_connected()) tell(RANK_CONNECTION, has_met ? 1 : -1, &job, sizeof job);
}

bool agent_send_finding(int count, const void *texts, size_t size) {
    return boot_knows_presence() && tell(RANK_FINDING, count, texts, size) == MPI_SUCCESS;
}

void boot_ask_presence(int rank) {
    tell(RANK_PRESENCE, rank, NULL, 0);
}

void boot_on_presence(void (*handler)(int rank, enum presence presence)) {
    note_presence = handler;
}

int agent_ask(struct control_message *message, const void *payload, char **answer) {
    TRY(tell(message->type, message->value, payload, message->size));
    for (;;) {
        TRY(receive(message, answer));
        if (message->type != RANK_STATUS_QUERY && !take_news(message, *answer)) return MPI_SUCCESS;
        free(*answer);
        if (message->type == RANK_STATUS_QUERY) TRY(answer_status(message->value, NULL));
    }
}

static void send_warning(const char *topic, const char *text) {
    size_t topic_size = strlen(topic) + 1, text_size = strlen(text) + 1;
    struct control_message message = {.size = (uint32_t)(topic_size + text_size),
                                      .type = RANK_WARNING};
    if (!send_all(connection.fd, &message, sizeof message) ||
        !send_all(connection.fd, topic, topic_size) || !send_all(connection.fd, text, text_size))
        fprintf(stderr, "%s\n", text);
}

/* Stays alive until mpirun has the report, or a peer's complaint at its exit could come first. */
static void send_abort(int exit_code, const char *text) {
    if (tell(RANK_ABORT, exit_code, text, strlen(text) + 1) == MPI_SUCCESS)
        await_closing();
    else
        fprintf(stderr, "%s\n", text);
}

static int make_socket_pair(int pair[2]) {
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) == 0) return MPI_SUCCESS;
    return error_raise_errno(MPI_ERR_OTHER, "cannot make a socket to talk to mpirun");
}

static int send_request(struct agent_socket listener, const struct agent_request *request) {
    int pair[2], error = listener.fd < 0 ? MPI_SUCCESS : make_socket_pair(pair);
    if (!error && listener.fd >= 0) {
        connection.fd = pair[0];
        if (!send_with_descriptor(listener.fd, request, sizeof *request, pair[1])) disconnect();
        close(pair[1]);
    }
    if (!error && !is_connected())
        error = error_raise_errno(MPI_ERR_OTHER,
                                  "cannot reach the mpirun that started this "
                                  "process (set " LAUNCHER_VARIABLE "=" RUN_ALONE " to run alone)");
    listener_release(listener);
    return error;
}

static int take_welcome(int rank, const char *payload, size_t size) {
    struct welcome welcome = {0};
    if (size >= sizeof welcome) memcpy(&welcome, payload, sizeof welcome);
    if (rank < 0 || rank >= welcome.size || size < sizeof welcome + welcome.map_bytes)
        return launcher_gone();
    /* The agent has checked the map, so only memory can be lacking. */
    if (!rank_map_load(&boot.map, welcome.size, payload + sizeof welcome, welcome.map_bytes))
        return error_no_memory("the list of ranks");
    boot.rank = rank;
    boot.size = welcome.size;
    memcpy(boot.secret, welcome.secret, sizeof boot.secret);
    boot.job = welcome.job;
    boot.app_number = welcome.app_number;
    boot.universe_size = welcome.universe_size;
    boot.host_cpus = welcome.host_cpus;
    boot.launcher_pid = welcome.launcher_pid;
    const char *port = payload + sizeof welcome + welcome.map_bytes;
    if (*port && !(boot.parent_port = strdup(port))) return error_no_memory("the parent's port");
    return MPI_SUCCESS;
}

static int take_ledger(void) {
    char byte;
    int fd;
    if (receive_with_descriptor(connection.fd, &byte, 1, &fd, NULL) != 1) return launcher_gone();
    return profile_start(fd);
}

/* Under Yama a debugger may attach only to its own descendants, unless the process allows it. */
static bool receive_reply(char *reply) {
    if (receive_with_descriptor(connection.fd, reply, 1, &boot.segment_fd, NULL) != 1) return false;
    if (*reply != JOIN_HELD) return true;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0UL, 0UL, 0UL);
    ssize_t received = receive_with_descriptor(connection.fd, reply, 1, &boot.segment_fd, NULL);
    prctl(PR_SET_PTRACER, 0UL, 0UL, 0UL, 0UL);
    return received == 1;
}

static int enter(struct agent_socket listener, const struct agent_request *request) {
    TRY(send_request(listener, request));
    char reply;
    if (!receive_reply(&reply))
        return error_raise(MPI_ERR_OTHER,
                           "mpirun turned this rank away: its job is ending, or " LAUNCHER_VARIABLE
                           " is stale");
    if (reply == JOIN_ALONE) return MPI_SUCCESS;
    if (reply == JOIN_PROFILED) TRY(take_ledger());
    struct control_message message;
    char *payload;
    TRY(receive(&message, &payload));
    int error = take_welcome(message.rank, payload, message.size);
    free(payload);
    return error;
}

static int join_at(struct agent_socket listener, const struct agent_request *request) {
    static const struct report_sink sink = {send_warning, send_abort};
    int error = enter(listener, request);
    if (!error && boot.size > 0)
        report_configure(boot.rank, &sink);
    else if (is_connected())
        disconnect();
    return error;
}

static int join(void) {
    const char *variable = getenv(LAUNCHER_VARIABLE);
    if (!variable || strcmp(variable, RUN_ALONE) == 0) return MPI_SUCCESS;
    struct agent_request request = {.version = PROTOCOL_VERSION, .purpose = REQUEST_JOIN};
    int inherited;
    char token[TOKEN_LENGTH + 1] = "", name[100];
    if (sscanf(variable, "%d %d %d %32s %99s", &request.job, &request.rank, &inherited, token,
               name) != 5)
        return error_raise(MPI_ERR_OTHER, "%s was not set by this version of mpirun; unset it",
                           LAUNCHER_VARIABLE);
    memcpy(request.token, token, TOKEN_LENGTH);
    return join_at(listener_connect(inherited, name), &request);
}

/* Without this, a wrapper such as `env -i` would turn each rank into a job of one. */
static int join_as_descendant(void) {
    static const struct agent_request request = {.version = PROTOCOL_VERSION,
                                                 .purpose = REQUEST_JOIN_AS_DESCENDANT};
    if (getenv(LAUNCHER_VARIABLE)) return MPI_SUCCESS;
    struct agent_socket listener = listener_search();
    return listener.fd < 0 ? MPI_SUCCESS : join_at(listener, &request);
}

/* Waits for the agent, so that a second initialisation cannot overtake the end of the first. */
void agent_leave(void) {
    profile_stop();
    if (!is_connected()) return;
    if (tell(RANK_FINALIZE, 0, NULL, 0) == MPI_SUCCESS) await_closing();
    disconnect();
    if (own_mpirun) TEMP_FAILURE_RETRY(waitpid(own_mpirun, NULL, 0));
    own_mpirun = 0;
}

/* 0 or an errno value. */
static int spawn_with_input(char **words, int fd, pid_t *pid) {
    posix_spawn_file_actions_t actions;
    int error = posix_spawn_file_actions_init(&actions);
    if (error) return error;
    error = posix_spawn_file_actions_adddup2(&actions, fd, STDIN_FILENO);
    if (!error) error = posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    if (!error) error = posix_spawn(pid, *words, &actions, NULL, words, environ);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

int agent_start_mpirun(char **words, pid_t *pid, int *fd) {
    char path[PATH_MAX];
    int pair[2];
    snprintf(path, sizeof path, "%s/bin/mpirun", install_prefix());
    TRY(make_socket_pair(pair));
    words[0] = path;
    int error = spawn_with_input(words, pair[1], pid);
    words[0] = NULL;
    close(pair[1]);
    if (!error) {
        *fd = pair[0];
        return MPI_SUCCESS;
    }
    close(pair[0]);
    errno = error;
    return error_raise_errno(MPI_ERR_SPAWN, "cannot run %s", path);
}

int agent_require(void) {
    if (is_connected()) return MPI_SUCCESS;
    TRY(agent_start_mpirun((char *[]){NULL, "--serve", NULL}, &own_mpirun, &connection.fd));
    return boot_watch();
}

static int publish_contact(const struct contact *contact) {
    return tell(RANK_PUBLISH_ADDRESS, 0, contact->bytes, contact->size);
}

static int ask_contact(int rank) {
    return tell(RANK_LOOKUP_ADDRESS, rank, NULL, 0);
}

const struct launcher launcher_mpirun = {join, agent_leave, publish_contact, ask_contact};
const struct launcher launcher_mpirun_above = {join_as_descendant, agent_leave, publish_contact,
                                               ask_contact};
