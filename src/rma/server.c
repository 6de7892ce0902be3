/* A server has one receive posted, and runs each batch as it arrives. Two things can hold it up,
 * both of them locks that a neighbour or a card holds:
 *
 *   the lock of MPI_Win_lock   only that origin's reply waits, and other batches go on
 *   the accumulate lock        the batch stops at that run, and no other is received meanwhile
 *
 * The server is then *blocked*, and its channel's poller keeps trying. */
#include "rma/server.h"

#include "base/report.h"
#include "datatype/copy.h"
#include "p2p/p2p.h"
#include "rma/channel_state.h"
#include "rma/lock.h"
#include "rma/memory.h"
#include "rma/protocol.h"
#include "rma/rdma.h"
#include "rma/retry.h"
#include "rma/update.h"

#include <stdlib.h>

/* A message that the server owes an origin: the reply to a batch, or a long put's acknowledgement.
 * It leaves when its completion is done. */
struct server_reply {
    struct completion completion;
    struct window *window;
    int rank, tag;
    struct rwlock_request lock_request;
    struct list node; /* in `lock_waiters` */
    int64_t size;     /* from `header` on */
    struct reply_header header;
    char fetched[];
};

struct window_server {
    struct window *window;
    struct request *receive; /* NULL while a batch is being run */
    bool has_thread;
    struct task thread_start; /* for a neighbour that has asked */
    struct list node;         /* in the channel's `blocked_servers` */
    struct list lock_waiters; /* replies that wait for the lock, oldest first */

    /* The batch that is being run, and how far it has got. */
    struct server_reply *reply; /* NULL between batches */
    const struct rma_command *next, *end;
    char *result;
    int64_t next_run;
    struct retry_timer retry; /* runs while the server is blocked */

    struct batch_header header;
    char commands[BATCH_LIMIT - sizeof(struct batch_header)];
};

static void reply_free(struct completion *completion) {
    struct server_reply *reply = container_of(completion, struct server_reply, completion);
    object_release(&reply->window->object);
    free(reply);
}

static void reply_send(struct completion *completion) {
    struct server_reply *reply = container_of(completion, struct server_reply, completion);
    *completion = completion_of(reply_free);
    window_send(reply->window, buffer_of_bytes(&reply->header, reply->size), reply->rank,
                reply->tag, completion);
    completion_finish(completion, MPI_SUCCESS);
}

static struct server_reply *reply_make(struct window *window, int rank, int tag, int64_t size) {
    struct server_reply *reply =
        allocate_or_abort(sizeof *reply + (size_t)size, "a one-sided reply");
    *reply = (struct server_reply){completion_of(reply_send), window, rank, tag, .size = size};
    object_retain(&window->object);
    return reply;
}

static void reply_fail(struct server_reply *reply, uint8_t fetch, int error) {
    if (!reply->header.error) reply->header.error = error;
    if (fetch != NO_FETCH) reply->header.failed_fetches |= 1ULL << fetch;
}

static struct server_reply *waiter_at(struct list *node) {
    return container_of(node, struct server_reply, node);
}

static bool poll_blocked(struct poller *poller);

static void set_blocked(struct window_server *server, bool is_blocked) {
    struct rma_channel *channel = window_channel_state(server->window);
    if (is_blocked != list_is_empty(&server->node)) return;
    if (is_blocked && !channel->poller.poll) {
        list_init(&channel->blocked_servers);
        channel->poller.poll = poll_blocked;
        poller_add(window_engine(server->window), &channel->poller);
    }
    if (is_blocked) {
        list_append(&channel->blocked_servers, &server->node);
        retry_start(&server->retry, window_engine(server->window));
    } else {
        list_remove(&server->node);
        timer_stop(&server->retry.timer);
    }
    if (!list_is_empty(&channel->blocked_servers)) return;
    poller_remove(window_engine(server->window), &channel->poller);
    channel->poller.poll = NULL;
}

/* The server works one slot of its member's rwlock for all the remote origins. Each one's
 * `served_lock` says what is held for it. */
static struct rwlock_request lock_request_of(const struct window *window, enum lock_mode mode) {
    return (struct rwlock_request){.lock = control_rwlock(window->control),
                                   .users = &window->lock_users,
                                   .slot = window->neighbour_count,
                                   .mode = mode};
}

int server_check_lock_holders(const struct window *window, const struct rwlock_request *request) {
    for_each_target (origin, window) {
        enum lock_mode held = origin->served_lock;
        if (held == LOCK_EXCLUSIVE || (held == LOCK_SHARED && request->mode == LOCK_EXCLUSIVE))
            TRY(p2p_check_peer(window_peer(window, origin->rank)));
    }
    return MPI_SUCCESS;
}

/* True if the origin now has the lock, or never will. */
static bool decide_lock(struct server_reply *reply) {
    struct window *window = reply->window;
    int error = p2p_check_peer(window_peer(window, reply->rank));
    if (!error && rwlock_try(&reply->lock_request)) {
        window_target(window, reply->rank)->served_lock = (uint8_t)reply->lock_request.mode;
        return true;
    }
    if (!error) error = lock_check_neighbours(window, window->own, &reply->lock_request);
    if (!error) return false;
    rwlock_withdraw(&reply->lock_request);
    reply_fail(reply, NO_FETCH, error);
    return true;
}

bool server_grant_locks(struct window_server *server) {
    bool has_answered = false;
    list_for_each (node, &server->lock_waiters) {
        if (!decide_lock(waiter_at(node))) continue;
        list_remove(node);
        completion_finish(&waiter_at(node)->completion, MPI_SUCCESS);
        has_answered = true;
    }
    return has_answered;
}

static void run_lock(struct window_server *server, enum lock_mode mode) {
    struct server_reply *reply = server->reply;
    reply->lock_request = lock_request_of(server->window, mode);
    if (decide_lock(reply)) return;
    list_append(&server->lock_waiters, &reply->node);
    reply->completion.parts++;
    set_blocked(server, true);
}

static void run_unlock(struct window_server *server, enum lock_mode mode) {
    struct rwlock_request held = lock_request_of(server->window, mode);
    window_target(server->window, server->reply->rank)->served_lock = LOCK_NONE;
    rwlock_release(&held);
    server_grant_locks(server);
}

/* The lock may have been granted since the origin sent this. */
static void age_lock_request(struct window_server *server, int rank) {
    list_for_each (node, &server->lock_waiters) {
        if (waiter_at(node)->rank == rank) waiter_at(node)->lock_request.age++;
    }
    server_grant_locks(server);
}

/* An origin has checked its access already, except in a dynamic window. */
static bool is_allowed(struct server_reply *reply, const struct rma_command *command) {
    struct window *window = reply->window;
    for (int64_t r = 0; r < command->count && window->flavor == MPI_WIN_FLAVOR_DYNAMIC; r++) {
        int64_t address = command->offset + r * command->stride;
        if (window_holds(window, address, command_span(command))) continue;
        if (!reply->header.error) reply->header.address = address;
        reply_fail(reply, command->fetch, MPI_ERR_RMA_RANGE);
        return false;
    }
    return true;
}

static struct buffer run_of(const struct window *window, const struct rma_command *command,
                            int64_t run) {
    struct datatype *element = command_element(command);
    return window_own_buffer(window, command->offset + run * command->stride,
                             command->length / element->size, element);
}

static void run_copy(struct window_server *server, const struct rma_command *command) {
    const char *operand = (const char *)(command + 1);
    bool is_put = command->kind == COMMAND_PUT;
    int64_t length = command->length;
    if (!is_allowed(server->reply, command)) return;
    struct buffer run = target_buffer(server->window->own, command->offset, length, datatype_byte);
    char *memory;
    if (likely(buffer_cpu_address(&run, 0, &memory))) {
        if (is_put)
            copy_strided(memory, command->stride, operand, length, length, command->count);
        else
            copy_strided(server->result, length, memory, command->stride, length, command->count);
        return;
    }
    for (int64_t r = 0; r < command->count; r++) {
        run = run_of(server->window, command, r);
        if (is_put)
            buffer_unpack(&run, 0, operand + r * length, length);
        else
            buffer_pack(&run, 0, server->result + r * length, length);
    }
}

/* False if it has stopped at `next_run`, because a neighbour is in the way. */
static bool run_update(struct window_server *server, const struct rma_command *command) {
    struct window *window = server->window;
    if (!is_allowed(server->reply, command)) return true;
    for (; server->next_run < command->count; server->next_run++) {
        struct buffer run = run_of(window, command, server->next_run);
        struct update update = command_update(command, server->next_run, &run, server->result);
        update.target = window->own;
        if (likely(update_try(window, &update))) continue;
        int error = update_check_blocker(window, window->own);
        if (error) reply_fail(server->reply, command->fetch, error);
        return error != MPI_SUCCESS;
    }
    return true;
}

/* A refused run still has its message, with no bytes, since the origin is waiting for it. */
static void run_long(struct server_reply *reply, const struct rma_command *command) {
    struct window *window = reply->window;
    struct buffer run = run_of(window, command, 0);
    if (!is_allowed(reply, command)) run.count = 0;
    int tag = (int)command->element;
    if (command->kind == COMMAND_LONG_GET) {
        window_send(window, run, reply->rank, tag + LONG_GET_DATA, NULL);
        return;
    }
    struct server_reply *ack = reply_make(window, reply->rank, tag + LONG_PUT_ACK, 0);
    window_receive(window, run, reply->rank, tag + LONG_PUT_DATA, &ack->completion);
    completion_finish(&ack->completion, MPI_SUCCESS);
}

/* False if the command must be run again later. */
static bool run_command(struct window_server *server, const struct rma_command *command) {
    switch ((enum command_kind)command->kind) {
    case COMMAND_PUT:
    case COMMAND_GET:
        run_copy(server, command);
        break;
    case COMMAND_UPDATE:
    case COMMAND_SWAP:
        if (!run_update(server, command)) return false;
        break;
    case COMMAND_LONG_PUT:
    case COMMAND_LONG_GET:
        run_long(server->reply, command);
        return true;
    case COMMAND_LOCK:
        run_lock(server, command->op);
        break;
    case COMMAND_UNLOCK:
        run_unlock(server, command->op);
    }
    if (command->fetch != NO_FETCH) server->result += command->length * command->count;
    return true;
}

/* Runs what is left of the batch, and replies; false if it has stopped again. */
static bool run_batch(struct window_server *server) {
    while (server->next < server->end) {
        if (unlikely(!run_command(server, server->next))) {
            set_blocked(server, true);
            return false;
        }
        server->next = command_after(server->next);
        server->next_run = 0;
    }
    struct server_reply *reply = server->reply;
    server->reply = NULL;
    completion_finish(&reply->completion, MPI_SUCCESS);
    return true;
}

static COLD void describe(struct window_server *server, int origin) {
    const struct target *own = server->window->own;
    struct target_description description = {
        .size = own->size, .unit = own->unit, .base = (uintptr_t)own->address};
    rdma_add_keys(server->window, origin, &description);
    memcpy(server->result, &description, sizeof description);
    server->result += sizeof description;
}

/* Takes the message that has been received. It has an error if its origin was lost on the way. */
static void begin_batch(struct window_server *server) {
    struct status status = server->receive->status;
    request_destroy(server->receive);
    server->receive = NULL;
    if (status.error) return;
    if (status.bytes == 0) return age_lock_request(server, status.source);
    if (status.bytes == 1)
        return task_schedule(window_engine(server->window), &server->thread_start);
    server->reply = reply_make(server->window, status.source, TAG_REPLY,
                               (int64_t)sizeof(struct reply_header) + server->header.fetched_size);
    server->next = (const void *)server->commands;
    server->end = (const void *)((const char *)&server->header + status.bytes);
    server->result = server->reply->fetched;
    if (unlikely(server->header.wants_description)) describe(server, status.source);
}

static void on_batch(struct request *receive);

/* Runs batches until one stops or none is left. */
static void serve(struct window_server *server) {
    while (!server->reply || run_batch(server)) {
        server->receive =
            window_start_receive(server->window, buffer_of_bytes(&server->header, BATCH_LIMIT),
                                 MPI_ANY_SOURCE, TAG_BATCH);
        if (server->receive->state == REQUEST_PENDING) {
            server->receive->on_complete = on_batch;
            server->receive->context = server;
            return;
        }
        begin_batch(server);
    }
}

static void on_batch(struct request *receive) {
    struct window_server *server = receive->context;
    begin_batch(server);
    serve(server);
}

static bool poll_blocked(struct poller *poller) {
    struct rma_channel *channel = container_of(poller, struct rma_channel, poller);
    bool has_moved = false;
    list_for_each (node, &channel->blocked_servers) {
        struct window_server *server = container_of(node, struct window_server, node);
        has_moved |= server_grant_locks(server);
        if (server->reply && run_batch(server)) {
            serve(server);
            has_moved = true;
        }
        set_blocked(server, server->reply || !list_is_empty(&server->lock_waiters));
    }
    return has_moved;
}

/* Without the thread the neighbour only goes on copying by itself. */
static void start_thread(struct task *task) {
    struct window *window = container_of(task, struct window_server, thread_start)->window;
    int error = window->is_being_freed ? MPI_SUCCESS : server_run_in_background(window);
    if (error) report_warning("window-thread", "%s", error_sentence(error));
}

int server_open(struct window *window) {
    struct window_server *server = window->server = malloc(sizeof *server);
    if (!server) return error_no_memory("a window");
    /* The pages of `commands` stay untouched until a batch comes. */
    memset(server, 0, offsetof(struct window_server, commands));
    server->window = window;
    server->thread_start = (struct task){.run = start_thread, .needs_process = true};
    list_init(&server->node);
    list_init(&server->lock_waiters);
    window->comm->messages.serves_survivors = true;
    serve(server);
    return MPI_SUCCESS;
}

int server_run_in_background(struct window *window) {
    window->needs_thread = true;
    if (!window->server || window->server->has_thread || window->size == 1 ||
        info_flag(window->hints, "no_locks", false))
        return MPI_SUCCESS;
    TRY(progress_thread_start());
    window->server->has_thread = true;
    atomic_store_explicit(&window->control->has_thread, true, memory_order_relaxed);
    return MPI_SUCCESS;
}

int server_close(struct window *window) {
    struct window_server *server = window->server;
    if (!server) return MPI_SUCCESS;
    if (server->receive) {
        server->receive->on_complete = NULL;
        request_cancel(server->receive);
        TRY(request_await(server->receive));
        request_destroy(server->receive);
    }
    task_cancel(&server->thread_start);
    set_blocked(server, false);
    if (server->has_thread) progress_thread_stop();
    if (server->reply) reply_free(&server->reply->completion);
    list_for_each (node, &server->lock_waiters) reply_free(&waiter_at(node)->completion);
    free(server);
    window->server = NULL;
    return MPI_SUCCESS;
}
