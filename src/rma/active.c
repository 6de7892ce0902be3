/* Active-target synchronisation. A post and a complete are empty messages, and a fence is a
 * barrier. An origin waits for its operations to complete before it sends a complete or enters a
 * fence, so a target has nothing to count. */
#include "base/tolerate.h"
#include "coll/coll.h"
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
    struct epoch_member *list = calloc((size_t)group->size + 1, sizeof *list);
    if (!list) return error_no_memory("an epoch's group");
    for (int p = 0; p < group->size; p++) {
        list[p].rank = group_rank_of(window->comm->messages.group, group_peer(group, p));
        if (list[p].rank != MPI_UNDEFINED) continue;
        free(list);
        return error_raise(MPI_ERR_GROUP, "rank %d of the group is no member of the window", p);
    }
    *members = (struct epoch_group){group->size, list};
    return MPI_SUCCESS;
}

static void epoch_group_expect(struct window *window, struct epoch_group *members, int tag) {
    for (struct epoch_member *p = members->list; p < members->list + members->count; p++)
        p->signal = window_start_receive(window, buffer_of_bytes(NULL, 0), p->rank, tag);
}

/* A member that is lost does not keep the others from getting their signals. */
static int epoch_group_signal(struct window *window, const struct epoch_group *members, int tag) {
    int lost = -1;
    for (int p = 0; p < members->count; p++)
        if (!window_send(window, buffer_of_bytes(NULL, 0), members->list[p].rank, tag, NULL))
            lost = members->list[p].rank;
    if (lost < 0) return MPI_SUCCESS;
    window_explain_error(window, lost, p2p_loss_class());
    return p2p_loss_class();
}

static bool is_silent(const struct epoch_member *member) {
    return member->signal && member->signal->state == REQUEST_PENDING;
}

void epoch_group_free(struct epoch_group *members) {
    for (int p = 0; p < members->count; p++) {
        struct request *signal = members->list[p].signal;
        if (is_silent(&members->list[p])) request_cancel(signal);
        if (signal) request_destroy(signal);
    }
    free(members->list);
    *members = (struct epoch_group){0};
}

struct signal_wait {
    struct window *window;
    struct epoch_group *members;
};

static bool have_arrived(void *subject) {
    const struct epoch_group *members = ((struct signal_wait *)subject)->members;
    for (int p = members->count - 1; p >= 0; p--)
        if (is_silent(&members->list[p])) return false;
    return true;
}

static void describe_signals(void *subject, struct wait_account *account) {
    const struct signal_wait *signals = subject;
    const struct window *window = signals->window;
    int first = -1;
    for (int p = signals->members->count - 1; p >= 0; p--) {
        if (!is_silent(&signals->members->list[p])) continue;
        first = signals->members->list[p].rank;
        account_add_peer(account, window_peer(window, first));
    }
    account_add_text(account, "for %s at rank %d, %s",
                     signals->members == &window->posted ? "MPI_Win_complete" : "MPI_Win_post",
                     first, window->comm->scope.name);
}

/* The receive of a lost member's signal completes with an error. */
static int epoch_group_await(struct window *window, struct epoch_group *members) {
    static const struct wait_kind kind = {have_arrived, describe_signals, NULL};
    TRY(wait_until(window_engine(window), &kind, &(struct signal_wait){window, members}));
    for (int p = 0; p < members->count; p++) {
        const struct request *signal = members->list[p].signal;
        if (!signal || !signal->status.error) continue;
        window_explain_error(window, members->list[p].rank, signal->status.error);
        return signal->status.error;
    }
    return MPI_SUCCESS;
}

static void set_started(struct window *window, enum target_state state) {
    for (int p = 0; p < window->started.count; p++)
        window_target(window, window->started.list[p].rank)->state = (uint8_t)state;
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
    epoch_group_expect(window, &window->posted, TAG_COMPLETE);
    /* The epoch opens even if a member is lost. MPI_Win_wait reports that, and closes it. */
    if (!(assertions & MPI_MODE_NOCHECK)) epoch_group_signal(window, &window->posted, TAG_POST);
    return MPI_SUCCESS;
}

/* Waiting for the posts is left to the first operation, unless the program can reach the targets
 * with loads and stores of its own. */
int window_start(struct window *window, const struct group *group, int assertions) {
    TRY(window_check_assertions(assertions, MPI_MODE_NOCHECK));
    if (window->access != ACCESS_NONE)
        return window_refuse_epoch(window, "the last access epoch to be closed");
    TRY(epoch_group_make(window, group, &window->started));
    if (!(assertions & MPI_MODE_NOCHECK)) epoch_group_expect(window, &window->started, TAG_POST);
    window_begin_access(window, ACCESS_GROUP);
    set_started(window, TARGET_OPENING);
    return window->shares_addresses ? window_await_posts(window) : MPI_SUCCESS;
}

/* This and window_wait() close the epoch even if they return an error. */
int window_complete(struct window *window) {
    if (window->access != ACCESS_GROUP) return window_refuse_epoch(window, "an MPI_Win_start");
    int error = epoch_group_await(window, &window->started);
    error = first_error(error, window_finish_operations(window, EVERY_RANK, PENDING_ACCESSES));
    error = first_error(error, epoch_group_signal(window, &window->started, TAG_COMPLETE));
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
