#include "mpirun/wire/tree.h"

#include "base/map.h"
#include "base/report.h"
#include "config/parameters.h"
#include "mpirun/placement/topology.h"
#include "mpirun/schedulers/remote.h"
#include "mpirun/wire/child.h"
#include "mpirun/wire/liveness.h"
#include "mpirun/wire/setup.h"
#include "mpirun/wire/step.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    BACKLOG_LIMIT = 256 << 10, /* of the link to the parent, before output is paused */
};

int this_host;
const char *this_host_name;
bool output_is_paused;

static message_handler *head_handler, *agent_handler;
static struct bytes queue_up, queue_down; /* for this process */

static struct control_link parent;
static void (*on_orphaned)(void);
static int no_input_fd = -1; /* standard output, which the link closes when its input ends */
static struct liveness parent_liveness;
static bool is_congested_above, parent_is_suspended;

static struct map routes; /* for each host below, the child that leads to it */
static struct alarm heartbeat;

static void enqueue(struct bytes *queue, const struct control_message *message,
                    const void *payload) {
    buffer_add(queue, message, sizeof *message);
    buffer_add(queue, payload, message->size);
}

void tree_pass_up(const struct control_message *message, const void *payload) {
    if (head_handler)
        enqueue(&queue_up, message, payload);
    else
        link_send(&parent, message, payload);
}

void send_up(struct control_message message, const void *payload, size_t size) {
    message.size = (uint32_t)size;
    message.host = this_host;
    tree_pass_up(&message, payload);
}

void send_text_up(struct control_message message, const char *format, ...) {
    char text[4096];
    format_arguments(text, sizeof text, format);
    send_up(message, text, strlen(text) + 1);
}

static void send_to_children(const struct control_message *message, const void *payload) {
    list_for_each_item (struct child, child, &children)
        if (child->has_greeted) link_send(&child->link, message, payload);
}

void send_down(struct control_message message, const void *payload, size_t size) {
    message.size = (uint32_t)size;
    struct child *child = map_get(&routes, (uint64_t)message.host);
    if (message.host == ALL_HOSTS) send_to_children(&message, payload);
    if (message.host == ALL_HOSTS || message.host == this_host)
        enqueue(&queue_down, &message, payload);
    else if (child)
        link_send(&child->link, &message, payload);
}

void send_to_all(int type, int job, int value) {
    send_down((struct control_message){0, type, ALL_HOSTS, job, 0, value}, NULL, 0);
}

void send_toward(int host, struct control_message message, const void *payload, size_t size) {
    struct child *child = map_get(&routes, (uint64_t)host);
    message.size = (uint32_t)size;
    message.host = this_host;
    link_send(child ? &child->link : &parent, &message, payload);
}

static bool is_for_next_agent(const struct control_message *message) {
    return message->type == TREE_LOOKUP_ADDRESS || message->type == TREE_ADDRESS;
}

/* The handlers may queue more, so they work on a queue that has been set aside. */
static void deliver(struct bytes *queue, message_handler *handler) {
    struct bytes batch = *queue;
    *queue = (struct bytes){0};
    struct control_message message;
    for (struct reader payload; message_take(&batch, 0, &message, &payload);)
        handler(&message, payload);
    buffer_free(&batch);
}

void tree_flush(void) {
    deliver(&queue_down, agent_handler);
}

void tree_set_congested(bool is_congested) {
    is_congested_above = is_congested;
}

void tree_turn(void) {
    bool must_pause = is_congested_above || parent.output.size > BACKLOG_LIMIT;
    if (must_pause != output_is_paused)
        send_to_children(&(struct control_message){.type = TREE_PAUSE, .value = must_pause}, NULL);
    output_is_paused = must_pause;

    if (queue_down.size)
        deliver(&queue_down, agent_handler);
    else if (queue_up.size)
        deliver(&queue_up, head_handler);
    else
        loop_turn();
}

static void on_child_message(struct control_link *link, const struct control_message *message,
                             struct reader payload) {
    (void)link;
    if (is_for_next_agent(message))
        enqueue(&queue_down, message, payload.data);
    else if (message->type != TREE_HEARTBEAT)
        tree_pass_up(message, payload.data);
}

static void on_parent_ended(struct control_link *link) {
    link_close(link);
    is_congested_above = false;
    if (!this_host_name) dprintf(no_input_fd, "\n" NO_INPUT_LINE "\n");
    tree_flush();
    on_orphaned();
}

static void on_heartbeat(struct alarm *alarm) {
    alarm_set(alarm, heartbeat_interval_ms(), on_heartbeat);
    struct control_message message = {.type = TREE_HEARTBEAT};
    send_to_children(&message, NULL);
    link_send(&parent, &message, NULL);
    if (link_is_open(&parent)) {
        enum link_health health =
            liveness_check(&parent_liveness, &parent, true, parameters.plm_timeout);
        if (health == LINK_IS_CUT || (health == LINK_HAS_TIMED_OUT && !parent_is_suspended))
            on_parent_ended(&parent);
    }
    list_for_each_item (struct child, child, &children) child_check(child);
}

static void add_child(const int *numbers, char *const *names, int count) {
    struct child *child = child_start(numbers, names, count, on_child_message);
    for (int i = 0; i < count; i++)
        if (!map_put(&routes, (uint64_t)numbers[i], child)) allocated(NULL);
}

static void add_branches(const int *numbers, char *const *names, int count) {
    /* Where the job is to outlive a host, no agent may depend on another. */
    bool is_flat = !remote_allows_tree() || parameters.mpi_ft_enable;
    int64_t branches =
        count > parameters.routed_radix && !is_flat ? parameters.routed_radix : count;
    for (int64_t i = 0; i < branches; i++) {
        int first = (int)(i * count / branches), next = (int)((i + 1) * count / branches);
        add_child(numbers + first, names + first, next - first);
    }
}

void tree_grow(const int *numbers, char *const *names, int count) {
    if (head_handler && count > 0 && remote_starts_step())
        step_start(numbers, count, add_branches);
    else
        add_branches(numbers, names, count);
    if (!heartbeat.is_set && (count > 0 || link_is_open(&parent))) on_heartbeat(&heartbeat);
}

static void take_setup(struct reader payload) {
    static struct strings names;
    take_strings(&payload, &names);
    if (names.count == 0) die_garbled();
    int *numbers = allocate(names.count, sizeof *numbers);
    for (int i = 0; i < names.count; i++) numbers[i] = take_number(&payload, 1, HOST_LIMIT);
    dprintf(no_input_fd, READY_LINE "\n");
    close(no_input_fd);
    this_host = numbers[0];
    setup_take(payload, this_host);
    names.items[0][strcspn(names.items[0], " ")] = '\0'; /* how it is reached may follow */
    this_host_name = names.items[0];
    tree_grow(numbers + 1, names.items + 1, names.count - 1);
    free(numbers);
    struct shape shape = topology_shape();
    send_up((struct control_message){.type = HOST_READY}, &shape, sizeof shape);
}

static void on_parent_message(struct control_link *link, const struct control_message *message,
                              struct reader payload) {
    (void)link;
    /* mpirun stops itself after it has passed on Ctrl-Z, and sends no heartbeat until it goes on.
     */
    if (message->type == JOB_SIGNAL && (message->value == SIGTSTP || message->value == SIGCONT))
        parent_is_suspended = message->value == SIGTSTP;
    if (message->type == TREE_SETUP)
        take_setup(payload);
    else if (message->type == TREE_PAUSE)
        is_congested_above = message->value;
    else if (is_for_next_agent(message))
        enqueue(&queue_down, message, payload.data);
    else if (message->type != TREE_HEARTBEAT)
        send_down(*message, payload.data, payload.size);
}

void tree_init_head(message_handler *to_head, message_handler *to_agent) {
    head_handler = to_head;
    agent_handler = to_agent;
    this_host_name = report_host_name();
}

void tree_init_agent(message_handler *to_agent, void (*orphaned)(void)) {
    agent_handler = to_agent;
    on_orphaned = orphaned;
    setup_greet(STDOUT_FILENO);
    no_input_fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    parent = (struct control_link){on_parent_message, on_parent_ended, .ends_lines = true};
    link_open(&parent, STDIN_FILENO, STDOUT_FILENO);
}

void tree_close(void) {
    alarm_cancel(&heartbeat);
    link_close(&parent);
    children_close();
}
