/* On one host the state lies in shared memory, and every member updates it itself. Across hosts
 * rank 0 keeps it and serves commands from the others, with the progress thread's help while it
 * computes. A window would cost every member that thread for every open file, because the first use
 * of the shared pointer is not collective.
 *
 * The server's task holds channel 0 alone, and touches only this file's state and messages. */
#include "io/shared.h"

#include "base/report.h"
#include "coll/coll.h"
#include "io/agreement.h"
#include "memory/rwlock.h"
#include "memory/segment.h"
#include "p2p/channel.h"
#include "p2p/p2p.h"

#include <stdlib.h>

/* The first three are the kinds of request, and the tags of their replies. An add or a lock goes to
 * the server with TAG_COMMAND, and an unlock with TAG_RELEASE. */
enum file_tag { TAG_ADD, TAG_LOCK, TAG_UNLOCK, TAG_COMMAND, TAG_RELEASE };

struct file_command {
    int64_t kind, amount;
};

/* The reply to a lock, once a holder has been lost. It may still be in the midst of its access. */
enum { HOLDER_IS_LOST = -1 };

struct lock_waiter {
    struct list node;
    int rank;
};

struct file_shared_state {
    _Atomic int64_t
        *position; /* `own_position`, unless it is mapped; the rwlock follows it there */
    _Atomic int64_t own_position;
    int64_t segment_offset;
    struct rwlock_users lock_users;
    int *lock_peers; /* the members, if they are all on one host */

    /* The server, at rank 0 of a file that spans hosts. */
    struct team *team;
    struct task task;
    struct request *command_receive;
    struct file_command command;
    struct list lock_queue;         /* the first waiter holds the lock */
    struct request *unlock_receive; /* from that one, so it fails if that one is lost */
    bool holder_is_lost, has_thread;
};

static void require_success(int error) {
    if (error) report_fatal(error, "cannot serve a file's other ranks: %s", error_sentence(error));
}

static void reply_sent(struct request *request) {
    free(request->context);
    request_destroy(request);
}

static void reply(struct file_shared_state *shared, int rank, enum file_tag tag, int64_t value) {
    int64_t *copy = allocate_or_abort(sizeof *copy, "a reply about a file");
    struct request *request;
    *copy = value;
    int error = p2p_isend(shared->team, buffer_of_bytes(copy, sizeof *copy), rank, tag,
                          SEND_STANDARD, &request);
    if (!error && request->state == REQUEST_PENDING) {
        request->context = copy;
        request->on_complete = reply_sent;
        return;
    }
    free(copy);
    if (!error) request_destroy(request);
    if (error != MPI_ERR_PROC_ABORTED) require_success(error);
}

static void on_receive(struct request *request) {
    task_schedule(process_engine, request->context);
}

static void start_receive(struct file_shared_state *shared, struct buffer data, int rank,
                          enum file_tag tag, struct request **request) {
    require_success(p2p_irecv(shared->team, data, rank, tag, request));
    if ((*request)->state != REQUEST_PENDING) return task_schedule(process_engine, &shared->task);
    (*request)->context = &shared->task;
    (*request)->on_complete = on_receive;
}

/* True, with the request freed, if the receive has completed. */
static bool take_receive(struct request **request, struct status *status) {
    if (!*request || (*request)->state == REQUEST_PENDING) return false;
    *status = (*request)->status;
    request_destroy(*request);
    *request = NULL;
    return true;
}

static int pop_waiter(struct file_shared_state *shared) {
    struct lock_waiter *waiter =
        container_of(list_pop(&shared->lock_queue), struct lock_waiter, node);
    int rank = waiter->rank;
    free(waiter);
    return rank;
}

static void grant_lock(struct file_shared_state *shared) {
    while (!shared->unlock_receive && !list_is_empty(&shared->lock_queue)) {
        int rank = container_of(shared->lock_queue.next, struct lock_waiter, node)->rank;
        if (shared->holder_is_lost || p2p_check_peer(group_peer(shared->team->group, rank))) {
            reply(shared, pop_waiter(shared), TAG_LOCK, HOLDER_IS_LOST);
            continue;
        }
        start_receive(shared, buffer_of_bytes(NULL, 0), rank, TAG_RELEASE, &shared->unlock_receive);
        reply(shared, rank, TAG_LOCK, 0);
    }
}

static void run_command(struct file_shared_state *shared, int rank) {
    if (shared->command.kind == TAG_ADD) {
        reply(shared, rank, TAG_ADD, atomic_fetch_add(shared->position, shared->command.amount));
        return;
    }
    struct lock_waiter *waiter = allocate_or_abort(sizeof *waiter, "a file's lock");
    waiter->rank = rank;
    list_append(&shared->lock_queue, &waiter->node);
}

static void serve(struct task *task) {
    struct file_shared_state *shared = container_of(task, struct file_shared_state, task);
    struct status status;
    if (take_receive(&shared->unlock_receive, &status)) {
        shared->holder_is_lost = status.error;
        reply(shared, pop_waiter(shared), TAG_UNLOCK, 0);
    }
    if (take_receive(&shared->command_receive, &status) && !status.error)
        run_command(shared, status.source);
    grant_lock(shared);
    if (!shared->command_receive)
        start_receive(shared, buffer_of_bytes(&shared->command, sizeof shared->command),
                      MPI_ANY_SOURCE, TAG_COMMAND, &shared->command_receive);
}

static int start_serving(struct file *file) {
    struct file_shared_state *shared = file->shared;
    shared->team = &file->comm->messages;
    shared->team->serves_survivors = true;
    shared->task.run = serve;
    serve(&shared->task);
    if (!file->hints.serve_in_background) return MPI_SUCCESS;
    TRY(progress_thread_start());
    shared->has_thread = true;
    return MPI_SUCCESS;
}

static int cancel_receive(struct request **request) {
    if (!*request) return MPI_SUCCESS;
    (*request)->on_complete = NULL;
    request_cancel(*request);
    TRY(request_await(*request));
    request_destroy(*request);
    *request = NULL;
    return MPI_SUCCESS;
}

static int stop_serving(struct file_shared_state *shared) {
    if (shared->has_thread) progress_thread_stop();
    task_cancel(&shared->task);
    if (shared->unlock_receive) shared->unlock_receive->on_complete = NULL;
    TRY(cancel_receive(&shared->command_receive));
    TRY(cancel_receive(&shared->unlock_receive));
    while (!list_is_empty(&shared->lock_queue)) pop_waiter(shared);
    return MPI_SUCCESS;
}

/* No other thread can get in between the send and the receive, so each gets its own reply. */
static int ask_server(struct file *file, enum file_tag kind, int64_t amount, int64_t *result) {
    struct team *team = &file->comm->messages;
    struct file_command command = {kind, amount};
    struct request *send, *receive;
    bool is_command = kind != TAG_UNLOCK;
    TRY(p2p_isend(team, buffer_of_bytes(&command, is_command ? sizeof command : 0), 0,
                  is_command ? TAG_COMMAND : TAG_RELEASE, SEND_STANDARD, &send));
    int error = p2p_irecv(team, buffer_of_bytes(result, sizeof *result), 0, kind, &receive);
    if (!error) error = request_wait(&receive, NULL);
    int send_error = request_wait(&send, NULL);
    return error ? error : send_error;
}

static size_t mapped_size(const struct file *file) {
    return sizeof(int64_t) + rwlock_size(file_team(file)->size);
}

static int map_state(struct file *file, int error) {
    struct file_shared_state *shared = file->shared;
    const struct group *group = file_team(file)->group;
    int64_t offset = -1;
    void *address;
    if (!error && group->rank == 0) error = segment_reserve(mapped_size(file), &offset);
    TRY(coll_bcast(file_team(file), buffer_of_bytes(&offset, sizeof offset), 0));
    if (error || offset < 0) return error;
    TRY(segment_map(offset, mapped_size(file), &address));
    shared->position = address;
    shared->segment_offset = offset;
    return MPI_SUCCESS;
}

static int list_lock_users(struct file_shared_state *shared, const struct group *group) {
    int *peers = shared->lock_peers = malloc(group->size * sizeof *peers);
    if (!peers) return error_no_memory("a file");
    for (int rank = 0; rank < group->size; rank++) peers[rank] = group_peer(group, rank);
    shared->lock_users = (struct rwlock_users){process_engine, group->size, peers};
    return MPI_SUCCESS;
}

int shared_state_open(struct file *file) {
    const struct group *group = file_team(file)->group;
    struct file_shared_state *shared = file->shared = calloc(1, sizeof *shared + rwlock_size(1));
    int error = shared ? MPI_SUCCESS : error_no_memory("a file");
    if (shared) {
        shared->position = &shared->own_position;
        list_init(&shared->lock_queue);
        if (file->host_count == 1) error = list_lock_users(shared, group);
    }
    if (file->host_count == 1 && group->size > 1)
        error = map_state(file, error);
    else if (file->host_count > 1 && group->rank == 0 && !error)
        error = start_serving(file);
    return file_agree(file, error);
}

static bool is_mapped(const struct file_shared_state *shared) {
    return shared->position != &shared->own_position;
}

int shared_state_close(struct file *file, bool is_idle) {
    struct file_shared_state *shared = file->shared;
    if (!shared) return MPI_SUCCESS;
    file->shared = NULL;
    if (shared->team) TRY(stop_serving(shared));
    if (is_mapped(shared)) {
        segment_unmap(shared->position, mapped_size(file));
        if (is_idle && file_team(file)->rank == 0)
            segment_release(shared->segment_offset, mapped_size(file));
    }
    free(shared->lock_peers);
    free(shared);
    return MPI_SUCCESS;
}

int shared_pointer_add(struct file *file, int64_t amount, int64_t *before) {
    if (file->host_count > 1 && file_team(file)->rank != 0)
        return ask_server(file, TAG_ADD, amount, before);
    *before = atomic_fetch_add(file->shared->position, amount);
    return MPI_SUCCESS;
}

void shared_pointer_set(struct file *file, int64_t position) {
    atomic_store(file->shared->position, position);
}

/* A file with one member needs the lock for its threads, and has it after its state. */
static struct rwlock_request lock_request_of(const struct file *file) {
    struct file_shared_state *shared = file->shared;
    void *lock = is_mapped(shared) ? (void *)(shared->position + 1) : (void *)(shared + 1);
    return (struct rwlock_request){.lock = lock,
                                   .users = &shared->lock_users,
                                   .slot = file_team(file)->rank,
                                   .mode = LOCK_EXCLUSIVE};
}

struct file_lock_wait {
    const struct file *file;
    struct rwlock_request request;
};

static bool is_due(void *subject) {
    return rwlock_is_due(&((struct file_lock_wait *)subject)->request);
}

/* The holder is in the file system, and needs no message to finish. */
static void describe(void *subject, struct wait_account *account) {
    const struct file_lock_wait *wait = subject;
    account_add_outside(account);
    account_add_text(account, "for another rank's atomic access to \"%s\"", wait->file->name);
}

static int check_holders(void *subject) {
    const struct rwlock_request *request = &((struct file_lock_wait *)subject)->request;
    for (int slot = 0; channels[0].knows_faults && slot < request->users->count; slot++)
        if (rwlock_waits_for(request, slot)) TRY(p2p_check_peer(request->users->peers[slot]));
    return MPI_SUCCESS;
}

static int lock_in_memory(const struct file *file) {
    static const struct wait_kind kind = {is_due, describe, check_holders};
    struct file_lock_wait wait = {file, lock_request_of(file)};
    int error = MPI_SUCCESS;
    while (!error && !rwlock_try(&wait.request)) error = wait_until(process_engine, &kind, &wait);
    if (error) rwlock_withdraw(&wait.request);
    return error;
}

int atomic_mode_lock(struct file *file) {
    if (file->host_count == 1) return lock_in_memory(file);
    int64_t outcome;
    TRY(ask_server(file, TAG_LOCK, 0, &outcome));
    if (outcome != HOLDER_IS_LOST) return MPI_SUCCESS;
    return error_raise(p2p_loss_class(),
                       "a rank was lost during an atomic access to \"%.256s\"; open the file again",
                       file->name);
}

int atomic_mode_unlock(struct file *file) {
    if (file->host_count > 1) return ask_server(file, TAG_UNLOCK, 0, &(int64_t){0});
    struct rwlock_request held = lock_request_of(file);
    rwlock_release(&held);
    return MPI_SUCCESS;
}
