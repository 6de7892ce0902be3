/* Both ends of a port. Anyone may connect to one, so a caller is a stranger until its hello is
 * found signed. Strangers delay nobody, and the oldest makes way for a new one. */
#include "world/port.h"

#include "config/parameters.h"
#include "os/socket.h"
#include "progress/wait.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#define ROLE_HELLO "port hello " SLUICE_VERSION
#define ROLE_OWNER "port owner"
#define ROLE_CALLER "port caller"

enum { STRANGER_LIMIT = 64 };

struct signed_challenge {
    uint8_t challenge[AUTH_CHALLENGE_SIZE];
    uint8_t proof[AUTH_PROOF_SIZE];
};

/* What both proofs and the wire's key cover. */
struct transcript {
    uint8_t caller[AUTH_CHALLENGE_SIZE], owner[AUTH_CHALLENGE_SIZE];
};

struct port {
    struct list node;
    struct watch listener;
    uint8_t secret[AUTH_KEY_SIZE];
    struct list strangers, queue; /* of callers, oldest first */
    int stranger_count;
    int references;                     /* its being open, and each thread that accepts */
    const char *awaited;                /* for the stall detector */
    char failure[MPI_MAX_ERROR_STRING]; /* why it takes no more calls, or empty */
};

struct caller {
    struct list node;
    struct port *port;
    struct watch watch;
    struct signed_challenge hello;
    size_t received;
};

static struct list ports = LIST_INITIALIZER(ports);

static struct caller *first_caller(const struct list *callers) {
    return container_of(callers->next, struct caller, node);
}

static void stranger_unlist(struct caller *caller) {
    watch_remove(process_engine, &caller->watch);
    list_remove(&caller->node);
    caller->port->stranger_count--;
}

static void caller_drop(struct caller *caller) {
    if (caller->received < sizeof caller->hello)
        stranger_unlist(caller);
    else
        list_remove(&caller->node);
    close(caller->watch.fd);
    free(caller);
}

static void stranger_ready(struct watch *watch, uint32_t events) {
    (void)events;
    struct caller *caller = container_of(watch, struct caller, watch);
    struct signed_challenge *hello = &caller->hello;
    ssize_t moved = socket_receive(watch->fd, (char *)hello + caller->received,
                                   sizeof *hello - caller->received);
    bool is_whole = moved > 0 && caller->received + (size_t)moved == sizeof *hello;
    if (moved < 0 || (is_whole && !auth_check(hello->proof, caller->port->secret, ROLE_HELLO,
                                              hello->challenge, sizeof hello->challenge))) {
        caller_drop(caller);
        return;
    }
    caller->received += (size_t)moved;
    if (!is_whole) return;
    stranger_unlist(caller);
    list_append(&caller->port->queue, &caller->node);
}

static void fail(struct port *port, const char *reason) {
    snprintf(port->failure, sizeof port->failure, "%s", reason);
    watch_remove(process_engine, &port->listener);
}

static void listener_ready(struct watch *watch, uint32_t events) {
    (void)events;
    struct port *port = container_of(watch, struct port, listener);
    int fd = socket_accept(watch->fd, NULL);
    if (fd < 0 && (errno == EMFILE || errno == ENFILE)) {
        error_explain_errno(MPI_ERR_PORT, "the port cannot take a connection");
        if (port->stranger_count)
            caller_drop(first_caller(&port->strangers));
        else
            fail(port, error_sentence(MPI_ERR_PORT));
    }
    if (fd < 0) return;
    if (port->stranger_count == STRANGER_LIMIT) caller_drop(first_caller(&port->strangers));
    struct caller *caller = malloc(sizeof *caller);
    if (!caller) {
        close(fd);
        return;
    }
    *caller = (struct caller){.port = port, .watch = {fd, stranger_ready}};
    list_append(&port->strangers, &caller->node);
    port->stranger_count++;
    if (watch_set(process_engine, &caller->watch, EPOLLIN))
        caller_drop(caller);
    else
        stranger_ready(&caller->watch, EPOLLIN);
}

static void port_release(struct port *port) {
    if (--port->references == 0) free(port);
}

static void shut(struct port *port) {
    fail(port, "the port was closed");
    if (port->listener.fd >= 0) close(port->listener.fd);
    list_for_each_item (struct caller, caller, &port->strangers) caller_drop(caller);
    list_for_each_item (struct caller, caller, &port->queue) caller_drop(caller);
    list_remove(&port->node);
    port_release(port);
}

static int start_listening(struct port *port, struct port_name *name) {
    struct address_list *addresses = &name->addresses;
    TRY(auth_random(port->secret, sizeof port->secret));
    memcpy(name->secret, port->secret, sizeof port->secret);
    TRY(address_list_own(parameters.btl_tcp_if_include, parameters.btl_tcp_if_exclude, addresses));
    if (address_is_loopback(&addresses->items[addresses->count - 1])) addresses->count = 1;
    struct port_range allowed =
        socket_port_range(parameters.btl_tcp_port_min_v4, parameters.btl_tcp_port_range_v4);
    TRY(socket_listen(addresses->count == 1 ? &addresses->items[0] : NULL, allowed,
                      &port->listener.fd, &name->number));
    return watch_set(process_engine, &port->listener, EPOLLIN);
}

int port_open(char *name) {
    struct port *port = malloc(sizeof *port);
    if (!port) return error_no_memory("a port");
    *port = (struct port){.listener = {-1, listener_ready}, .references = 1};
    list_init(&port->strangers);
    list_init(&port->queue);
    list_append(&ports, &port->node);
    struct port_name parts = {.loopback_id = address_loopback_id()};
    int error = start_listening(port, &parts);
    if (error)
        shut(port);
    else
        port_name_format(&parts, name);
    return error;
}

static int port_find(const char *name, struct port **found) {
    struct port_name parts;
    TRY(port_name_parse(name, &parts));
    list_for_each_item (struct port, port, &ports) {
        *found = port;
        if (!memcmp((*found)->secret, parts.secret, sizeof parts.secret)) return MPI_SUCCESS;
    }
    return error_raise(MPI_ERR_PORT, "this process has no open port of that name");
}

int port_close(const char *name) {
    struct port *port;
    TRY(port_find(name, &port));
    shut(port);
    return MPI_SUCCESS;
}

void ports_finalize(void) {
    list_for_each_item (struct port, port, &ports) shut(port);
}

static void derive_link_key(struct wire *wire, const uint8_t *secret,
                            const struct transcript *transcript) {
    auth_derive(wire->link.key, secret, "port", transcript, sizeof *transcript);
    wire_set_deadline(wire, 0);
}

/* Fails if the caller has given up, had only played back another's hello, or is slow: a caller that
 * was stopped meanwhile calls again. */
static int answer_first_caller(struct port *port, struct wire *wire) {
    struct caller *caller = first_caller(&port->queue);
    struct transcript transcript;
    struct signed_challenge answer;
    memcpy(transcript.caller, caller->hello.challenge, AUTH_CHALLENGE_SIZE);
    wire_init(wire, caller->watch.fd);
    list_remove(&caller->node);
    free(caller);
    socket_keep_alive(wire->watch.fd, (int)parameters.btl_tcp_timeout);
    wire_set_deadline(wire, parameters.btl_tcp_timeout);

    TRY(auth_random(answer.challenge, AUTH_CHALLENGE_SIZE));
    memcpy(transcript.owner, answer.challenge, AUTH_CHALLENGE_SIZE);
    auth_prove(answer.proof, port->secret, ROLE_OWNER, &transcript, sizeof transcript);
    TRY(wire_send(wire, &answer, sizeof answer));
    TRY(wire_receive(wire, answer.proof, sizeof answer.proof));
    if (!auth_check(answer.proof, port->secret, ROLE_CALLER, &transcript, sizeof transcript))
        return MPI_ERR_PORT;
    TRY(wire_send(wire, &(char){0}, 1)); /* the caller is admitted */
    derive_link_key(wire, port->secret, &transcript);
    return MPI_SUCCESS;
}

static bool has_news(void *subject) {
    const struct port *port = subject;
    return *port->failure || !list_is_empty(&port->queue);
}

static void describe_accept(void *subject, struct wait_account *account) {
    const struct port *port = subject;
    account_add_outside(account);
    account_add_text(account, "%s", port->awaited);
}

static int take_call(struct port *port, struct wire *wire) {
    static const struct wait_kind kind = {has_news, describe_accept, NULL};
    for (;; wire_close(wire)) {
        TRY(wait_until(process_engine, &kind, port));
        if (*port->failure) return error_raise(MPI_ERR_PORT, "%s", port->failure);
        if (answer_first_caller(port, wire) == MPI_SUCCESS) return MPI_SUCCESS;
    }
}

int port_accept(const char *name, const char *awaited, struct wire *wire) {
    struct port *port;
    TRY(port_find(name, &port));
    port->references++;
    port->awaited = awaited;
    int error = take_call(port, wire);
    port_release(port);
    return error;
}

static int dial(struct wire *wire, const struct address *address, uint16_t number,
                int64_t timeout_s) {
    wire_init(wire, socket_connect(address, number));
    if (wire->watch.fd >= 0) {
        wire_set_deadline(wire, timeout_s);
        TRY(wire_await(wire, EPOLLOUT));
        errno = socket_error(wire->watch.fd);
        if (errno == 0) return MPI_SUCCESS;
    }
    char text[ADDRESS_TEXT_SIZE];
    return error_raise_errno(MPI_ERR_PORT, "%s port %d", address_format(address, text), number);
}

static int introduce(struct wire *wire, const uint8_t *secret, int64_t timeout_s, bool *is_owner) {
    struct transcript transcript;
    struct signed_challenge message;
    socket_keep_alive(wire->watch.fd, (int)parameters.btl_tcp_timeout);
    wire_set_deadline(wire, timeout_s);
    TRY(auth_random(message.challenge, AUTH_CHALLENGE_SIZE));
    memcpy(transcript.caller, message.challenge, AUTH_CHALLENGE_SIZE);
    auth_prove(message.proof, secret, ROLE_HELLO, message.challenge, AUTH_CHALLENGE_SIZE);
    TRY(wire_send(wire, &message, sizeof message));

    const char *awaited = wire->awaited;
    wire->awaited = "for the port's owner to call MPI_Comm_accept";
    TRY(wire_receive(wire, &message, sizeof message));
    wire->awaited = awaited;
    memcpy(transcript.owner, message.challenge, AUTH_CHALLENGE_SIZE);
    if (!auth_check(message.proof, secret, ROLE_OWNER, &transcript, sizeof transcript))
        return error_raise(MPI_ERR_PORT, "something else answered");
    auth_prove(message.proof, secret, ROLE_CALLER, &transcript, sizeof transcript);
    *is_owner = true;
    TRY(wire_send(wire, message.proof, sizeof message.proof));
    TRY(wire_receive(wire, &(char){0}, 1));
    wire->speaks_first = true;
    derive_link_key(wire, secret, &transcript);
    return MPI_SUCCESS;
}

/* Leaves the addresses that are worth a try, the best first. */
static int choose_addresses(struct port_name *name) {
    struct address_list *list = &name->addresses, own;
    if (name->loopback_id && name->loopback_id == address_loopback_id()) {
        list->count = 1;
        return MPI_SUCCESS;
    }
    TRY(address_list_own("", "", &own));
    address_list_sort(list, &own);
    return MPI_SUCCESS;
}

int port_connect(const char *name, int64_t timeout_s, struct wire *wire) {
    struct port_name parts;
    TRY(port_name_parse(name, &parts));
    TRY(choose_addresses(&parts));
    const struct address_list *list = &parts.addresses;
    int64_t share_s = max64(parameters.btl_tcp_timeout / list->count, 2);
    char cause[MPI_MAX_ERROR_STRING] = ""; /* on the route that got furthest */
    for (int i = 0; i < list->count; i++) {
        wire_close(wire);
        int error = dial(wire, &list->items[i], parts.number, share_s);
        bool is_reached = !error, is_owner = false;
        if (is_reached) error = introduce(wire, parts.secret, timeout_s, &is_owner);
        if (error != MPI_ERR_PORT) return error;
        if (i == 0 || is_reached) snprintf(cause, sizeof cause, "%s", error_sentence(error));
        if (is_reached && wire->is_late) break;
        if (is_owner) i--; /* it tired of waiting for this rank's proof */
    }
    return error_raise(MPI_ERR_PORT,
                       "cannot connect to the port (%s); check that it is still open, and that its "
                       "owner calls MPI_Comm_accept",
                       cause);
}
