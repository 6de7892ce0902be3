#include "mpirun/wire/child.h"

#include "config/parameters.h"
#include "mpirun/placement/hosts.h"
#include "mpirun/wire/setup.h"
#include "mpirun/wire/step.h"
#include "mpirun/wire/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ERROR_TAIL_LIMIT = 2000, EXIT_WAIT_MS = 500, CLOSING_MS = 3000 };

struct list children = LIST_INITIALIZER(children);
static bool is_closing;

static bool read_error_tail(struct child *child) {
    char chunk[ERROR_TAIL_LIMIT];
    ssize_t size = read(child->errors.fd, chunk, sizeof chunk);
    if (size == 0) source_close(&child->errors);
    for (ssize_t i = 0; i < size; i++)
        if (chunk[i] != '\r') buffer_add(&child->error_tail, &chunk[i], 1);
    buffer_drop(&child->error_tail, max64((int64_t)child->error_tail.size - ERROR_TAIL_LIMIT, 0));
    return size > 0;
}

static void on_errors(struct source *source) {
    read_error_tail(container_of(source, struct child, errors));
}

static bool has_started(const struct child *child) {
    return child->is_step ? child->awaited_agents == 0 : child->has_greeted;
}

/* Its own host; or of a step's, the first that has yet to be heard from and how many more. */
static const char *hosts_text(const struct child *child) {
    static char text[HOST_NAME_LIMIT + 32];
    char *const *name = child->names.items;
    while (child->awaited_agents && strstr(*name, STEP_CALL_MARK)) name++;
    int more =
        !child->is_step ? 0 : (has_started(child) ? child->names.count : child->awaited_agents) - 1;
    int length = snprintf(text, sizeof text, "host %.*s",
                          (int)min64((int64_t)strcspn(*name, " "), HOST_NAME_LIMIT), *name);
    if (more) snprintf(text + length, sizeof text - length, " and %d more", more);
    return text;
}

/* The end of what it has written to standard error, after a colon; or nothing. It is malloc'ed. */
static char *last_words(struct child *child) {
    while (child->errors.is_open && read_error_tail(child)) continue;
    struct bytes *words = &child->error_tail;
    while (words->size && words->data[words->size - 1] == '\n') words->size--;
    return words->size ? text_format(":\n%.*s", (int)words->size, words->data) : text_copy("");
}

void child_lose(struct child *child, const char *format, ...) {
    char *cause = text_of_arguments(format), *words = last_words(child);
    char *text = text_format("%s %s: %s%s", has_started(child) ? "lost" : "cannot start on",
                             hosts_text(child), cause, words);
    free(words);
    for (int i = 0; i < child->names.count && !child->is_lost && !is_closing; i++) {
        struct control_message message = {(uint32_t)strlen(text) + 1, HOST_LOST,
                                          .host = child->numbers[i]};
        tree_pass_up(&message, text);
    }
    free(text);
    free(cause);
    child->is_lost = true;
    alarm_cancel(&child->loss_report);
    link_close(&child->link);
    source_close(&child->errors);
    callback_close(&child->callback);
    callback_hang_up(&child->call);
    process_signal_group(&child->process, child->stop_signal);
}

static void launch(struct child *child);

static void report_loss(struct alarm *alarm) {
    struct child *child = container_of(alarm, struct child, loss_report);
    const char *how = wait_status_text(child->wait_status), *advice = child->advice;
    if (WEXITSTATUS(child->wait_status) == STATUS_NOT_FOUND)
        advice = "install Sluice there, or name its folder with --prefix";
    if (child->has_no_input && !child->uses_tcp) {
        process_release(&child->process);
        link_close(&child->link);
        source_close(&child->errors);
        child->has_greeted = false;
        launch(child);
    } else if (!child->program) {
        child_lose(child, "its agent has gone");
    } else if (child->process.is_running) {
        child_lose(child, "%s closed the connection", child->program);
    } else if (child->has_greeted) {
        child_lose(child, "its agent has gone, and %s %s", child->program, how);
    } else {
        child_lose(child, "%s %s%s%s", child->program, how, advice ? "; " : "",
                   advice ? advice : "");
    }
}

/* The link ends and the process exits in either order, and the report needs both. */
static void schedule_loss_report(struct child *child) {
    bool has_both = !child->process.is_running && !link_is_open(&child->link);
    if (!child->is_lost) alarm_set(&child->loss_report, has_both ? 0 : EXIT_WAIT_MS, report_loss);
}

static void on_child_link_ended(struct control_link *link) {
    schedule_loss_report(container_of(link, struct child, link));
}

static void on_child_exit(struct process *process, int wait_status) {
    struct child *child = container_of(process, struct child, process);
    child->wait_status = wait_status;
    /* An agent that has called back needs its launcher no more. */
    if (!child->uses_tcp || !link_is_open(&child->link)) schedule_loss_report(child);
}

static void on_child_line(struct control_link *link, char *line) {
    struct child *child = container_of(link, struct child, link);
    if (strcmp(line, NO_INPUT_LINE) == 0) child->has_no_input = true;
    if (strcmp(line, READY_LINE) == 0) link->receive_line = NULL;
    if (!setup_is_greeting(line)) return;
    struct bytes setup = {0};
    put_strings(&setup, &child->names);
    for (int i = 0; i < child->names.count; i++) put_number(&setup, child->numbers[i]);
    char *refusal = setup_put(&setup, line);
    if (refusal) {
        child_lose(child, "%s", refusal);
        free(refusal);
    } else {
        child->has_greeted = true;
        buffer_free(&child->error_tail); /* a banner explains no later failure */
        link_send(link, &(struct control_message){.size = (uint32_t)setup.size, TREE_SETUP},
                  setup.data);
        link_send(link, &(struct control_message){.type = TREE_PAUSE, .value = output_is_paused},
                  NULL);
    }
    buffer_free(&setup);
}

static void on_called_back(struct agent_callback *callback, int fd) {
    link_open(&container_of(callback, struct child, callback)->link, fd, fd);
}

static void on_answered(struct agent_call *call, int fd) {
    struct child *child = container_of(call, struct child, call);
    if (fd >= 0)
        link_open(&child->link, fd, fd);
    else
        child_lose(child,
                   "host %s cannot reach its agent at the port and addresses "
                   "%s; check the firewall, choose ports with "
                   "btl_tcp_port_min_v4, or use ssh with --mca plm rsh",
                   this_host_name, strchr(child->names.items[0], ',') + 1);
}

static void make_pipe(const struct child *child, int ends[2]) {
    if (pipe2(ends, O_CLOEXEC) < 0)
        die("cannot start on %s: %s", hosts_text(child), errno_text(errno));
}

/* Gives the launcher's three streams, and opens this side's ends. */
static void open_streams(struct child *child, int streams[3]) {
    int in[2], out[2], errors[2];
    make_pipe(child, errors);
    make_nonblocking(errors[0]);
    source_open(&child->errors, errors[0], POLLIN, on_errors);
    streams[2] = errors[1];
    if (child->uses_tcp) {
        streams[0] = open("/dev/null", O_RDONLY | O_CLOEXEC);
        streams[1] = fcntl(errors[1], F_DUPFD_CLOEXEC, 0);
        return;
    }
    make_pipe(child, in);
    make_pipe(child, out);
    link_open(&child->link, out[0], in[1]);
    streams[0] = in[0];
    streams[1] = out[1];
}

void child_run(struct child *child, struct remote_command remote) {
    free(child->program);
    child->program = text_copy(basename(remote.words.items[0]));
    child->advice = remote.advice;
    child->stop_signal = remote.stop_signal;
    struct command command = {remote.words.items[0], remote.words.items, remote.environment.items,
                              .death_signal = remote.stop_signal};
    open_streams(child, command.streams);
    int error = process_start(&child->process, &command, on_child_exit);
    for (int i = 0; i < 3; i++) close(command.streams[i]);
    if (error)
        child_lose(child, "cannot run %s: %s; install it, or set plm_rsh_agent",
                   remote.words.items[0], errno_text(error));
    strings_free(&remote.words);
    strings_free(&remote.environment);
}

static void launch(struct child *child) {
    struct remote_command remote = remote_command_for(child->names.items[0]);
    child->uses_tcp = remote.lacks_streams || child->has_no_input;
    if (child->uses_tcp)
        strings_adopt(&remote.words, callback_listen(&child->callback, NULL, on_called_back));
    child_run(child, remote);
}

void child_init(struct child *child, const int *numbers, char *const *names, int count) {
    child->link =
        (struct control_link){NULL, on_child_link_ended, on_child_line, .ends_lines = true};
    list_append(&children, &child->node);
    child->numbers = allocate(count, sizeof *numbers);
    for (int i = 0; i < count; i++) {
        child->numbers[i] = numbers[i];
        strings_add(&child->names, names[i]);
    }
}

struct child *child_start(const int *numbers, char *const *names, int count,
                          child_receiver *receive) {
    struct child *child = allocate(1, sizeof *child);
    child_init(child, numbers, names, count);
    child->link.receive = receive;
    const char *mark = strstr(names[0], STEP_CALL_MARK);
    if (mark) {
        uint8_t key[AUTH_KEY_SIZE];
        step_private_key(key);
        child->uses_tcp = true;
        callback_call(&child->call, mark + strlen(STEP_CALL_MARK), key, on_answered);
    } else {
        launch(child);
    }
    return child;
}

/* A step that has started is silent, since its agents have links of their own. */
void child_check(struct child *child) {
    if (child->is_lost || (child->is_step && has_started(child))) return;
    bool is_starting = !has_started(child);
    const char *limit = is_starting ? "plm_start_timeout" : "plm_timeout";
    enum link_health health =
        liveness_check(&child->liveness, &child->link, false,
                       is_starting ? parameters.plm_start_timeout : parameters.plm_timeout);
    int seconds = (int)(child->liveness.silent_ms / 1000);
    if (health == LINK_HAS_GONE_QUIET)
        send_text_up((struct control_message){.type = JOB_NOTE},
                     "mpirun: no word from %s for %d s; %s, so the job waits (%s sets a limit)",
                     hosts_text(child), seconds,
                     is_starting ? "it may be slow to start" : "its agent may only be stopped",
                     limit);
    else if (health != LINK_IS_FINE)
        child_lose(child, "no word from it for %d s (%s); it is down, or the network to it is",
                   seconds, health == LINK_IS_CUT ? "plm_link_timeout" : limit);
}

static bool any_child_runs(void) {
    list_for_each_item (struct child, child, &children)
        if (child->process.is_running) return true;
    return false;
}

static void on_closing_over(struct alarm *alarm) {
    (void)alarm;
    list_for_each_item (struct child, child, &children) process_release(&child->process);
}

/* An agent's link may end before srun has passed on the reason, so that comes at the end. */
static void quote_failed_step(struct child *child) {
    if (!child->is_step || child->is_lost || child->wait_status == 0) return;
    char *words = last_words(child);
    note("%s %s%s", child->program, wait_status_text(child->wait_status), words);
    free(words);
}

void children_close(void) {
    static struct alarm deadline;
    is_closing = true;
    list_for_each_item (struct child, child, &children) {
        if (!has_started(child)) child_lose(child, "not needed");
        if (child->uses_tcp && link_is_open(&child->link)) shutdown(child->link.in.fd, SHUT_WR);
        source_close(&child->link.out);
    }
    alarm_set(&deadline, CLOSING_MS, on_closing_over);
    while (any_child_runs()) loop_turn();
    list_for_each_item (struct child, child, &children) quote_failed_step(child);
}
