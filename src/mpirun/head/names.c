/* Published names. The head keeps those of its own jobs. For the user's other jobs on its host, it
 * serves each from an abstract socket, so there is no name server to start and no file to leave. */
#include "mpirun/head/spawn.h"
#include "os/auth.h"

#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { ANSWER_MS = 5000 };

struct published_name {
    struct list node;
    char *name, *port;
    struct source listener;
};

/* A look-up that has gone to another mpirun. */
struct name_inquiry {
    struct source socket;
    struct alarm deadline;
    struct control_message request;
    char *name;
};

static struct list entries = LIST_INITIALIZER(entries);

static struct published_name *find_entry(const char *name) {
    list_for_each_item (struct published_name, entry, &entries)
        if (strcmp(entry->name, name) == 0) return entry;
    return NULL;
}

static int open_socket(const char *name, enum socket_end end) {
    uint8_t key[AUTH_KEY_SIZE] = {0}, hash[AUTH_KEY_SIZE];
    char hex[2 * sizeof hash + 1], text[100];
    auth_derive(hash, key, "published name", name, strlen(name));
    sodium_bin2hex(hex, sizeof hex, hash, sizeof hash);
    snprintf(text, sizeof text, "sluice/name/%u/%s", getuid(), hex);
    return abstract_socket(text, SOCK_SEQPACKET | SOCK_NONBLOCK, end);
}

static bool is_same_user(int fd) {
    struct ucred peer;
    socklen_t size = sizeof peer;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == getuid();
}

static void on_caller(struct source *listener) {
    const char *port = container_of(listener, struct published_name, listener)->port;
    int fd = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0) return;
    if (is_same_user(fd)) send(fd, port, strlen(port), MSG_NOSIGNAL);
    close(fd);
}

/* If another mpirun has the socket already, this one's jobs still see their own entry. */
static void publish(const char *name, const char *port) {
    struct published_name *entry = allocate(1, sizeof *entry);
    *entry = (struct published_name){.name = text_copy(name), .port = text_copy(port)};
    list_append(&entries, &entry->node);
    int fd = open_socket(name, SOCKET_BINDS);
    if (fd < 0) return;
    source_open(&entry->listener, fd, POLLIN, on_caller);
    if (listen(fd, SOMAXCONN) < 0) source_close(&entry->listener);
}

static void forget(struct published_name *entry) {
    list_remove(&entry->node);
    source_close(&entry->listener);
    free(entry->name);
    free(entry->port);
    free(entry);
}

static void refuse(const struct control_message *request, const char *name, const char *why) {
    char *text = text_format("the name \"%.200s\" %s", name, why);
    reply_to(request, true, text);
    free(text);
}

static void conclude(struct source *socket) {
    struct name_inquiry *inquiry = container_of(socket, struct name_inquiry, socket);
    char port[2048] = "";
    if (socket->is_open && is_same_user(socket->fd) &&
        recv(socket->fd, port, sizeof port - 1, 0) > 0)
        reply_to(&inquiry->request, false, port);
    else
        refuse(&inquiry->request, inquiry->name,
               "is not published by this job, nor by another of this user on mpirun's host");
    source_close(socket);
    alarm_cancel(&inquiry->deadline);
    free(inquiry->name);
    free(inquiry);
}

static void on_no_answer(struct alarm *alarm) {
    conclude(&container_of(alarm, struct name_inquiry, deadline)->socket);
}

static void inquire(const struct control_message *request, const char *name) {
    struct name_inquiry *inquiry = allocate(1, sizeof *inquiry);
    *inquiry = (struct name_inquiry){.request = *request, .name = text_copy(name)};
    int fd = open_socket(name, SOCKET_CONNECTS);
    if (fd >= 0) source_open(&inquiry->socket, fd, POLLIN, conclude);
    alarm_set(&inquiry->deadline, fd >= 0 ? ANSWER_MS : 0, on_no_answer);
}

void names_receive(const struct control_message *request, struct reader payload) {
    const char *name = take_text(&payload), *port = take_text(&payload);
    struct published_name *entry = find_entry(name);
    if (request->type == RANK_LOOKUP_NAME) {
        if (entry)
            reply_to(request, false, entry->port);
        else
            inquire(request, name);
    } else if (request->type == RANK_PUBLISH_NAME && entry) {
        refuse(request, name, "is published already; unpublish it first");
    } else if (request->type == RANK_PUBLISH_NAME) {
        publish(name, port);
        reply_to(request, false, "");
    } else if (entry && strcmp(entry->port, port) == 0) {
        forget(entry);
        reply_to(request, false, "");
    } else {
        refuse(request, name, "was not published with that port by this job");
    }
}
