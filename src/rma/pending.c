/* These waits need no test for a lost peer: what is pending is made of requests and RDMA accesses,
 * which then complete with an error. */
#include "rma/pending.h"

#include "rma/batch.h"
#include "rma/epoch.h"

#include <stdlib.h>

static struct pending_op *pending_at(struct list *node) {
    return container_of(node, struct pending_op, node);
}

void pending_begin(struct pending_op *pending, struct window *window, struct target *target,
                   void (*done)(struct completion *)) {
    *pending = (struct pending_op){completion_of(done), window, target,
                                   .serial = window->pending_serial++};
    list_append(&window->pending, &pending->node);
    window->pending_count++;
    object_retain(&window->object);
}

void pending_end(struct pending_op *pending) {
    struct window *window = pending->window;
    if (unlikely(pending->completion.error))
        window_defer_error(window, pending->target, pending->completion.error);
    list_remove(&pending->node);
    window->pending_count--;
    object_release(&window->object);
}

static void unbatched_done(struct completion *completion) {
    struct pending_op *pending = container_of(completion, struct pending_op, completion);
    if (pending->user) completion_finish(pending->user, completion->error);
    pending_end(pending);
    free(pending);
}

struct pending_op *pending_make(struct window *window, struct target *target,
                                struct completion *user, size_t size) {
    struct pending_op *pending = malloc(size);
    if (!pending) {
        (void)error_no_memory("one-sided operations");
        return NULL;
    }
    pending_begin(pending, window, target, unbatched_done);
    pending->traits = PENDING_ACCESSES | PENDING_USES_ORIGIN | PENDING_UNBATCHED;
    pending->user = user;
    if (user) user->parts++;
    return pending;
}

/* Only operations older than `before` count, so that other threads cannot prolong the wait. */
struct pending_wait {
    struct window *window;
    int rank;
    unsigned traits;
    uint64_t before;
};

static bool is_awaited(const struct pending_wait *wait, const struct pending_op *pending) {
    return pending->serial < wait->before && pending->traits & wait->traits &&
           (wait->rank == EVERY_RANK || wait->rank == pending->target->rank);
}

static bool are_complete(void *subject) {
    struct pending_wait *wait = subject;
    list_for_each (node, &wait->window->pending) {
        if (is_awaited(wait, pending_at(node))) return false;
    }
    return true;
}

static void describe(void *subject, struct wait_account *account) {
    struct pending_wait *wait = subject;
    const struct pending_op *first = NULL;
    list_for_each (node, &wait->window->pending) {
        const struct pending_op *pending = pending_at(node);
        if (!is_awaited(wait, pending)) continue;
        account_add_peer(account, window_peer(wait->window, pending->target->rank));
        if (pending->traits & PENDING_LOCKS) account_add_anyone(account); /* any may hold it */
        if (pending->target->may_bypass) account_add_outside(account);
        if (!first) first = pending;
    }
    if (first)
        account_add_text(account, "for %s rank %d, %s",
                         first->traits & PENDING_LOCKS ? "the lock of" : "operations on",
                         first->target->rank, wait->window->comm->scope.name);
}

int pending_await(struct window *window, int rank, unsigned traits) {
    static const struct wait_kind kind = {are_complete, describe, NULL};
    struct pending_wait wait = {window, rank, traits, window->pending_serial};
    if (are_complete(&wait)) return MPI_SUCCESS;
    if (rank == EVERY_RANK)
        batches_send_all(window);
    else if (window_target(window, rank)->batch)
        batch_send(window_target(window, rank)->batch);
    return are_complete(&wait) ? MPI_SUCCESS : wait_until(window_engine(window), &kind, &wait);
}

static bool has_room(void *subject) {
    return ((struct pending_wait *)subject)->window->pending_count < PENDING_LIMIT;
}

int pending_await_room(struct window *window) {
    static const struct wait_kind kind = {has_room, describe, NULL};
    if (window->pending_count < PENDING_LIMIT) return MPI_SUCCESS;
    batches_send_all(window);
    return wait_until(window_engine(window), &kind,
                      &(struct pending_wait){window, EVERY_RANK, ~0U, UINT64_MAX});
}
