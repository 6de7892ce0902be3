#include "mpirun/wire/callback.h"

#include "base/error.h"
#include "config/parameters.h"
#include "mpirun/support.h"
#include "os/socket.h"

#include <errno.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* An address that drops packets holds up the next one only briefly, and its attempt goes on. */
enum { NEXT_ADDRESS_MS = 2000, ANSWER_MS = 60000 };

static _Noreturn void refuse_word(void) {
    die("the flags for agents are only for mpirun's own use");
}

static void read_key(uint8_t key[AUTH_KEY_SIZE], const char *hex) {
    size_t size;
    if (sodium_hex2bin(key, AUTH_KEY_SIZE, hex, strlen(hex), NULL, &size, NULL) ||
        size != AUTH_KEY_SIZE)
        refuse_word();
}

static void derive_key(uint8_t key[AUTH_KEY_SIZE], const uint8_t seed[AUTH_KEY_SIZE]) {
    const char *cookie = getenv("PBS_JOBCOOKIE");
    auth_derive(key, seed, "callback", cookie ? cookie : "", cookie ? strlen(cookie) : 0);
}

static bool send_proof(int fd, const uint8_t *key, const char *role, const struct address *called) {
    uint8_t proof[AUTH_PROOF_SIZE];
    auth_prove(proof, key, role, called->bytes, sizeof called->bytes);
    return socket_send(fd, proof, sizeof proof) == sizeof proof;
}

/* A proof is the first thing on its connection, and small, so it arrives in one piece. */
static bool receive_proof(int fd, const uint8_t *key, const char *role,
                          const struct address *called) {
    uint8_t proof[AUTH_PROOF_SIZE];
    return socket_receive(fd, proof, sizeof proof) == sizeof proof &&
           auth_check(proof, key, role, called->bytes, sizeof called->bytes);
}

static void on_proof(struct source *source) {
    struct agent_callback *callback =
        container_of(source, struct callback_caller, source)->callback;
    struct sockaddr_storage name = {0};
    struct address called;
    bool is_proved =
        getsockname(source->fd, (struct sockaddr *)&name, &(socklen_t){sizeof name}) == 0 &&
        address_from_socket((struct sockaddr *)&name, &called) &&
        receive_proof(source->fd, callback->key, "caller", &called) &&
        send_proof(source->fd, callback->key, "listener", &called);
    if (!is_proved) {
        source_close(source);
        return;
    }
    int fd = source_release(source);
    callback_close(callback);
    callback->connected(callback, fd);
}

static void on_call(struct source *listener) {
    struct agent_callback *callback = container_of(listener, struct agent_callback, listener);
    int fd = socket_accept(listener->fd, NULL);
    if (fd < 0 && errno == EMFILE) die("cannot take an agent's call: raise ulimit -Hn");
    if (fd < 0) return;
    struct callback_caller *caller = &callback->callers[callback->call_count++ % CALLER_LIMIT];
    source_close(&caller->source);
    caller->callback = callback;
    source_open(&caller->source, fd, POLLIN, on_proof);
}

char *callback_listen(struct agent_callback *callback, const char *public_key,
                      void (*connected)(struct agent_callback *, int)) {
    uint8_t seed[AUTH_KEY_SIZE], private_key[AUTH_KEY_SIZE], theirs[AUTH_KEY_SIZE];
    struct address_list own;
    struct port_range ports =
        socket_port_range(parameters.btl_tcp_port_min_v4, parameters.btl_tcp_port_range_v4);
    uint16_t port = 0;
    int fd = -1;
    int error =
        public_key ? auth_exchange_begin(private_key, seed) : auth_random(seed, sizeof seed);
    /* A parent may be on a login node, which need not have the network that the ranks are to use.
     */
    if (!error)
        error = address_list_own(public_key ? "" : parameters.btl_tcp_if_include,
                                 public_key ? "" : parameters.btl_tcp_if_exclude, &own);
    if (!error) error = socket_listen(NULL, ports, &fd, &port);
    if (error) die("cannot wait for an agent's call: %s", error_sentence(error));
    if (public_key) {
        read_key(theirs, public_key);
        if (!auth_exchange_end(callback->key, private_key, theirs)) refuse_word();
    } else {
        derive_key(callback->key, seed);
    }
    callback->connected = connected;
    source_open(&callback->listener, fd, POLLIN, on_call);

    char hex[2 * sizeof seed + 1], text[ADDRESS_TEXT_SIZE];
    struct bytes word = {0};
    buffer_print(&word, "%s,%d", sodium_bin2hex(hex, sizeof hex, seed, sizeof seed), port);
    for (int i = 0; i < own.count; i++)
        buffer_print(&word, ",%s", address_format(&own.items[i], text));
    return word.storage;
}

void callback_close(struct agent_callback *callback) {
    source_close(&callback->listener);
    for (int i = 0; i < CALLER_LIMIT; i++) source_close(&callback->callers[i].source);
}

void callback_hang_up(struct agent_call *call) {
    alarm_cancel(&call->next);
    for (int i = 0; i < call->started; i++) source_close(&call->attempts[i].source);
}

static void on_next_due(struct alarm *alarm);

static void on_attempt(struct source *source) {
    struct call_attempt *attempt = container_of(source, struct call_attempt, source);
    struct agent_call *call = attempt->call;
    const struct address *address = &call->addresses.items[attempt - call->attempts];
    if (source->events == POLLOUT) {
        source->events = POLLIN;
        if (socket_error(source->fd) == 0 && send_proof(source->fd, call->key, "caller", address))
            return;
    } else if (receive_proof(source->fd, call->key, "listener", address)) {
        int fd = source_release(source);
        callback_hang_up(call);
        call->done(call, fd);
        return;
    }
    source_close(source);
    for (int i = 0; i < call->started; i++)
        if (call->attempts[i].source.is_open) return;
    alarm_set(&call->next, 0, on_next_due);
}

static void on_next_due(struct alarm *alarm) {
    struct agent_call *call = container_of(alarm, struct agent_call, next);
    bool has_tried_all = call->started == call->addresses.count, is_trying = false;
    while (call->started < call->addresses.count && !is_trying) {
        struct call_attempt *attempt = &call->attempts[call->started];
        int fd = socket_connect(&call->addresses.items[call->started++], (uint16_t)call->port);
        attempt->call = call;
        is_trying = fd >= 0;
        if (is_trying) source_open(&attempt->source, fd, POLLOUT, on_attempt);
    }
    for (int i = 0; i < call->started; i++) is_trying |= call->attempts[i].source.is_open;
    if (is_trying && !has_tried_all) {
        alarm_set(alarm, call->started < call->addresses.count ? NEXT_ADDRESS_MS : ANSWER_MS,
                  on_next_due);
        return;
    }
    callback_hang_up(call);
    call->done(call, -1);
}

void callback_call(struct agent_call *call, const char *word, const uint8_t *private_key,
                   void (*done)(struct agent_call *, int)) {
    struct strings parts = {0};
    strings_add_words(&parts, word, ",");
    struct address_list *theirs = &call->addresses, own;
    bool is_good = parts.count > 2 && parts.count <= 2 + ADDRESS_LIMIT &&
                   text_to_number(parts.items[1], 1, UINT16_MAX, &call->port);
    for (int i = 2; is_good && i < parts.count; i++)
        is_good = address_parse(parts.items[i], &theirs->items[theirs->count++]);
    if (!is_good) refuse_word();
    uint8_t seed[AUTH_KEY_SIZE];
    read_key(seed, parts.items[0]);
    strings_free(&parts);
    if (!private_key)
        derive_key(call->key, seed);
    else if (!auth_exchange_end(call->key, private_key, seed))
        refuse_word();
    if (address_list_own("", "", &own) == MPI_SUCCESS) address_list_sort(theirs, &own);
    call->done = done;
    alarm_set(&call->next, 0, on_next_due);
}

void callback_take_streams(int fd) {
    dup2(fd, STDIN_FILENO);
    dup2(fd, STDOUT_FILENO);
    close(fd);
}

static const char *called_word; /* NULL once the agent's call has been answered */

static void on_called_back(struct agent_call *call, int fd) {
    (void)call;
    if (fd < 0)
        die("the agent cannot reach mpirun at the port and addresses %s; check the firewall, or "
            "choose them with btl_tcp_if_include and btl_tcp_port_min_v4",
            strchr(called_word, ',') + 1);
    callback_take_streams(fd);
    called_word = NULL;
}

void callback_connect(const char *word) {
    static struct agent_call call;
    called_word = word;
    callback_call(&call, word, NULL, on_called_back);
    while (called_word) loop_turn();
}
