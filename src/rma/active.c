/* Active-target synchronisation. A fence is a barrier. A post or a complete is a *signal*: for a
 * neighbour it raises a count in that one's control block, and otherwise it is an empty message. An
 * origin waits for its operations to complete before it signals or enters a fence, so a target need
 * not count them. */
#include "base/tolerate.h"
#include "boot/peer.h"
#include "coll/coll.h"
#include "config/parameters.h"
#include "p2p/channel.h"
#include "p2p/p2p.h"
#include "rma/epoch.h"
#include "rma/pending.h"

#include <stdlib.h>

int window_fence(struct window *window, int assertions) {
    TRY(window_check_assertions(assertions, MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOPRECEDE |
                                                MPI_MODE_NOSUCCEED | MPI_MODE_NOCHECK));
    if (unlikely(window->access >= ACCESS_LOCKS) && window_forgives_epochs(window)) {
        tolerate("MPI_Win_fence is called while the window is locked");
        TRY(window_finish_operations(window, EVERY_RANK, PENDING_ACCESSES));
        return coll_barrier(&window->comm->collectives);
    }
    if (window->access > ACCESS_FENCE || window->posted.list)
        return window_refuse_epoch(window, "every other kind of epoch to be closed");
    int error = window_finish_operations(window, EVERY_RANK, PENDING_ACCESSES);
    window->access = ACCESS_NONE;
    window->all_are_open = false;
    window->follows_fence = !(assertions & MPI_MODE_NOSUCCEED);
    TRY(coll_barrier(&window->comm->collectives));
    return error;
}

/* The window's group has had its index since the window was made, so this only reads it. */
static int epoch_group_make(struct window *window, const struct group *group,
                            struct epoch_group *members) {
    struct epoch_member *list = malloc(((size_t)group->size + 1) * sizeof *list);
    if (!list) return error_no_memory("an epoch's group");
    for (int p = 0; p < group->size; p++) {
        int rank = group_rank_of(window->comm->messages.group, group_peer(group, p));
        if (rank == MPI_UNDEFINED) {
            free(list);
            return error_raise(MPI_ERR_GROUP, "rank %d of the group is no member of the window", p);
        }
        list[p] = (struct epoch_member){window_target(window, rank), NULL};
    }
    *members = (struct epoch_group){group->size, SIGNAL_KINDS, list};
    return MPI_SUCCESS;
}

/* The checker's notes of an epoch's accesses must reach the target before the epoch's end does, so
 * in a checked job the signals are messages too. */
static bool signals_by_counts(const struct target *member) {
    return member->control && !parameters.mpi_check;
}

/* The signals that one neighbour has given another. Only the giver writes the count, which may
 * wrap, since it is never more than one epoch ahead. */
static _Atomic uint8_t *signal_count(const struct window *window, const struct target *from,
                                     const struct target *to, enum epoch_signal kind) {
    return (_Atomic uint8_t *)to->control + signals_offset(window) +
           (size_t)from->slot * SIGNAL_KINDS + kind;
}

static void epoch_group_expect(struct window *window, struct epoch_group *members,
                               enum epoch_signal kind) {
    members->awaited = kind;
    for (struct epoch_member *p = members->list; p < members->list + members->count; p++) {
        if (signals_by_counts(p->target))
            p->target->signals_due[kind]++;
        else
            p->signal = window_start_receive(window, buffer_of_bytes(NULL, 0), p->target->rank,
                                             TAG_SIGNAL + (int)kind);
    }
}

/* False if the member is lost. Release: all that this process has done to the window's memory. */
static bool give_signal(struct window *window, const struct target *to, enum epoch_signal kind,
                        struct doorbell_batch *sleepers) {
    if (!signals_by_counts(to))
        return window_send(window, buffer_of_bytes(NULL, 0), to->rank, TAG_SIGNAL + (int)kind,
                           NULL);
    int peer = window->lock_users.peers[to->slot];
    atomic_fetch_add_explicit(signal_count(window, window->own, to, kind), 1, memory_order_release);
    if (to != window->own)
        doorbell_batch_add(sleepers, &doorbells_of(window_engine(window))[peer_local_rank(peer)]);
    return !p2p_check_peer(peer);
}

/* A member that is lost does not keep the others from getting their signals. */
static int epoch_group_signal(struct window *window, const struct epoch_group *members,
                              enum epoch_signal kind) {
    struct doorbell_batch sleepers;
    sleepers.count = 0;
    int lost = -1;
    for (int p = 0; p < members->count; p++)
        if (!give_signal(window, members->list[p].target, kind, &sleepers))
            lost = members->list[p].target->rank;
    doorbell_batch_ring(&sleepers);
    channels[window->object.channel].shm_waits_ended++; /* it is movement, as a frame would be */
    if (lost < 0) return MPI_SUCCESS;
    window_explain_error(window, lost, p2p_loss_class());
    return p2p_loss_class();
}

void epoch_group_free(struct epoch_group *members) {
    for (int p = 0; p < members->count; p++) {
        struct request *signal = members->list[p].signal;
        if (signal && signal->state == REQUEST_PENDING) request_cancel(signal);
        if (signal) request_destroy(signal);
    }
    free(members->list);
    *members = (struct epoch_group){0};
}

struct signal_wait {
    struct window *window;
    struct epoch_group *members;
};

/* MPI_SUCCESS if the member's signal has come, an error if the member is lost, or else SILENT. */
enum { SILENT = -1 };

static int signal_state(const struct signal_wait *wait, int index) {
    const struct window *window = wait->window;
    const struct request *signal = wait->members->list[index].signal;
    const struct target *from = wait->members->list[index].target;
    if (signal) return signal->state == REQUEST_PENDING ? SILENT : signal->status.error;
    enum epoch_signal kind = wait->members->awaited;
    if (kind == SIGNAL_KINDS) return MPI_SUCCESS;
    uint8_t given =
        atomic_load_explicit(signal_count(window, from, window->own, kind), memory_order_acquire);
    if ((int8_t)(given - from->signals_due[kind]) >= 0) return MPI_SUCCESS;
    return first_error(p2p_check_peer(window->lock_users.peers[from->slot]), SILENT);
}

static bool have_arrived(void *subject) {
    const struct signal_wait *wait = subject;
    for (int p = wait->members->count - 1; p >= 0; p--)
        if (signal_state(wait, p) == SILENT) return false;
    return true;
}

static void describe_signals(void *subject, struct wait_account *account) {
    const struct signal_wait *wait = subject;
    const struct window *window = wait->window;
    int first = -1;
    for (int p = wait->members->count - 1; p >= 0; p--) {
        if (signal_state(wait, p) != SILENT) continue;
        first = wait->members->list[p].target->rank;
        account_add_peer(account, window_peer(window, first));
    }
    account_add_text(account, "for %s at rank %d, %s",
                     wait->members == &window->posted ? "MPI_Win_complete" : "MPI_Win_post", first,
                     window->comm->scope.name);
}

static int epoch_group_await(struct window *window, struct epoch_group *members) {
    static const struct wait_kind kind = {have_arrived, describe_signals, NULL};
    struct signal_wait wait = {window, members};
    TRY(wait_until(window_engine(window), &kind, &wait));
    for (int p = 0; p < members->count; p++) {
        int error = signal_state(&wait, p);
        if (!error) continue;
        window_explain_error(window, members->list[p].target->rank, error);
        return error;
    }
    return MPI_SUCCESS;
}

static void set_started(struct window *window, enum target_state state) {
    for (int p = 0; p < window->started.count; p++)
        window->started.list[p].target->state = (uint8_t)state;
}

int window_await_posts(struct window *window) {
    TRY(epoch_group_await(window, &window->started));
    set_started(window, TARGET_OPEN);
    return MPI_SUCCESS;
}

int window_post(struct window *window, const struct group *group, int assertions) {
    TRY(window_check_assertions(assertions, MPI_MODE_NOCHECK | MPI_MODE_NOSTORE | MPI_MODE_NOPUT));
    if (window->posted.list || window->access == ACCESS_FENCE || window->access == ACCESS_FREED)
        return window_refuse_epoch(window, "the last exposure epoch to be closed");
    TRY(epoch_group_make(window, group, &window->posted));
    epoch_group_expect(window, &window->posted, SIGNAL_COMPLETE);
    /* The epoch opens even if a member is lost. MPI_Win_wait reports that, and closes it. */
    if (!(assertions & MPI_MODE_NOCHECK)) epoch_group_signal(window, &window->posted, SIGNAL_POST);
    return MPI_SUCCESS;
}

/* Waiting for the posts is left to the first operation, unless the program can reach the targets
 * with loads and stores of its own. */
int window_start(struct window *window, const struct group *group, int assertions) {
    TRY(window_check_assertions(assertions, MPI_MODE_NOCHECK));
    if (window->access != ACCESS_NONE)
        return window_refuse_epoch(window, "the last access epoch to be closed");
    TRY(epoch_group_make(window, group, &window->started));
    if (!(assertions & MPI_MODE_NOCHECK)) epoch_group_expect(window, &window->started, SIGNAL_POST);
    window_begin_access(window, ACCESS_GROUP);
    set_started(window, TARGET_OPENING);
    return window->shares_addresses ? window_await_posts(window) : MPI_SUCCESS;
}

/* This and window_wait() close the epoch even if they return an error. */
int window_complete(struct window *window) {
    if (window->access != ACCESS_GROUP) return window_refuse_epoch(window, "an MPI_Win_start");
    int error = epoch_group_await(window, &window->started);
    error = first_error(error, window_finish_operations(window, EVERY_RANK, PENDING_ACCESSES));
    error = first_error(error, epoch_group_signal(window, &window->started, SIGNAL_COMPLETE));
    set_started(window, TARGET_CLOSED);
    epoch_group_free(&window->started);
    window->access = ACCESS_NONE;
    return error;
}

int window_wait(struct window *window) {
    if (!window->posted.list) return window_refuse_epoch(window, "an MPI_Win_post");
    int error = epoch_group_await(window, &window->posted);
    epoch_group_free(&window->posted);
    return error;
}

int window_test(struct window *window, bool *over) {
    struct signal_wait signals = {window, &window->posted};
    if (!have_arrived(&signals)) progress_test(window_engine(window));
    *over = have_arrived(&signals);
    return *over ? window_wait(window) : MPI_SUCCESS;
}
