#include "rma/card.h"

#include "observe/counters.h"
#include "p2p/p2p.h"
#include "rma/rdma.h"

#include <string.h>

enum {
    LONGEST_UPDATE = 1024,
    /* Holds that are added in vain keep the server out, so an origin that has met resistance goes
     * straight to the server for so many operations. */
    PAUSE_AFTER_CONFLICT = 32,
};

/* A chain of accesses, of which each starts when the one before is complete. */
struct card_task {
    struct pending_op pending; /* first, for pending_make() */
    struct rdma_access access;
    struct completion step;
    void (*next)(struct card_task *task);
    struct rma_batch *batch; /* NULL for MPI_Win_lock, and once the batch has been passed on */
    enum lock_mode mode;     /* of its hold; LOCK_NONE if it needs none */
    uint64_t holds_offset;   /* in the control block */
    uint64_t old;            /* what an atomic has fetched */
    _Alignas(max_align_t) char copy[];
};

/* The target's next batch may leave now. */
static struct rma_batch *give_back_batch(struct card_task *task) {
    struct window *window = task->pending.window;
    struct rma_batch *batch = task->batch;
    task->batch = NULL;
    task->pending.target->has_batch_on_card = false;
    if (task->pending.target->batch) task_schedule(window_engine(window), &window->send_task);
    return batch;
}

static void finish(struct card_task *task) {
    if (task->batch) batch_send_to_server(give_back_batch(task));
    completion_finish(&task->pending.completion, MPI_SUCCESS);
}

static void step_done(struct completion *step) {
    struct card_task *task = container_of(step, struct card_task, step);
    if (likely(!step->error)) return task->next(task);
    if (task->batch) completion_finish(&give_back_batch(task)->pending.completion, step->error);
    completion_finish(&task->pending.completion, step->error);
}

static void take_step(struct card_task *task, struct sluice_access request,
                      void (*next)(struct card_task *)) {
    struct link *link = rdma_link(task->pending.window, task->pending.target);
    task->step = completion_of(step_done);
    task->next = next;
    task->access = (struct rdma_access){request, task->pending.window, &task->step};
    if (link)
        rdma_submit(link, &task->access);
    else
        completion_finish(&task->step, p2p_loss_class());
}

/* Entering and leaving a lock. */

static void add_to_holds(struct card_task *task, uint64_t amount,
                         void (*next)(struct card_task *)) {
    take_step(task,
              (struct sluice_access){SLUICE_FETCH_ADD, &task->old, sizeof task->old,
                                     .region = &task->pending.target->keys->control,
                                     .offset = task->holds_offset, .operand = amount},
              next);
}

static void leave(struct card_task *task) {
    if (task->mode == LOCK_NONE) return finish(task);
    add_to_holds(task, -card_hold(task->mode), finish);
}

static void back_off(struct card_task *task) {
    task->pending.target->card_pause = PAUSE_AFTER_CONFLICT;
    leave(task);
}

static void update(struct card_task *task);

static void check_accumulate_lock(struct card_task *task) {
    struct window_control copy;
    memcpy(&copy, task->copy, offsetof(struct window_control, card_holds));
    if (copy.mode != UPDATE_WITH_LOCK || copy.is_aliased || copy.lock_owner || copy.cpu_is_waiting)
        return back_off(task);
    update(task);
}

static void check_window_lock(struct card_task *task) {
    struct target *target = task->pending.target;
    if (!rwlock_admits_card((struct rwlock *)task->copy, target->keys->lock_users, task->mode))
        return back_off(task);
    target->is_locked_by_card = true;
    counters_of(window_engine(task->pending.window))->rma_card_locks++;
    finish(task);
}

static void look_for_cpus(struct card_task *task) {
    const struct target_keys *keys = task->pending.target->keys;
    if (card_holds_exclude(task->old, task->mode)) return back_off(task);
    struct sluice_access read = {SLUICE_GET, task->copy,
                                 offsetof(struct window_control, card_holds),
                                 .region = &keys->control};
    if (task->batch) return take_step(task, read, check_accumulate_lock);
    read.offset = sizeof(struct window_control);
    read.size = rwlock_size(keys->lock_users);
    take_step(task, read, check_window_lock);
}

/* NULL means MPI_ERR_NO_MEM. Without a batch, it concerns the lock of MPI_Win_lock. */
static struct card_task *task_make(struct window *window, struct target *target,
                                   struct rma_batch *batch, enum lock_mode mode) {
    size_t room = batch ? LONGEST_UPDATE : rwlock_size(target->keys->lock_users);
    struct card_task *task =
        (struct card_task *)pending_make(window, target, NULL, sizeof *task + room);
    if (!task) return NULL;
    task->pending.traits = PENDING_RELEASES;
    task->batch = batch;
    task->mode = mode;
    task->holds_offset = batch
                             ? offsetof(struct window_control, card_holds)
                             : sizeof(struct window_control) + offsetof(struct rwlock, card_holds);
    return task;
}

static bool may_enter(struct window *window, struct target *target) {
    if (!rdma_link(window, target) || !target->keys->lock_users) return false;
    if (!target->card_pause) return true;
    target->card_pause--;
    return false;
}

/* Locks. */

bool card_start_lock(struct window *window, struct target *target) {
    struct card_task *task =
        may_enter(window, target) ? task_make(window, target, NULL, target->lock) : NULL;
    if (!task) return false;
    task->pending.traits = PENDING_LOCKS;
    add_to_holds(task, card_hold(task->mode), look_for_cpus);
    return true;
}

int card_unlock(struct window *window, struct target *target) {
    TRY(pending_await(window, target->rank, PENDING_ACCESSES));
    TRY(pending_await_room(window));
    struct card_task *task = task_make(window, target, NULL, target->lock);
    if (!task) return MPI_ERR_NO_MEM;
    target->is_locked_by_card = false;
    leave(task);
    return MPI_SUCCESS;
}

/* Accumulates. */

static bool is_one_word(const struct target *target, const struct rma_command *command) {
    uint64_t size = (uint64_t)command_span(command);
    return (size == 4 || size == 8) && (target->base + (uint64_t)command->offset) % size == 0;
}

static bool is_card_atomic(const struct target *target, const struct rma_command *command) {
    const struct datatype *element = command_element(command);
    return is_one_word(target, command) && command->length == 8 &&
           (command->kind == COMMAND_SWAP ||
            (command->op == HANDLE_SUM && element->family == FAMILY_INTEGER && element->size == 8));
}

static void complete_batch(struct card_task *task) {
    counters_of(window_engine(task->pending.window))->rma_card_updates++;
    completion_finish(&give_back_batch(task)->pending.completion, MPI_SUCCESS);
    leave(task);
}

static void combine(struct card_task *task) {
    const struct rma_command *command = batch_first(task->batch);
    struct sluice_access write = task->access.request;
    command_apply(command, 0, task->copy, task->batch->fetched);
    if (!command->operand_size) return complete_batch(task);
    write.operation = SLUICE_PUT;
    take_step(task, write, complete_batch);
}

static void update(struct card_task *task) {
    const struct target *target = task->pending.target;
    const struct rma_command *command = batch_first(task->batch);
    struct sluice_access request = {SLUICE_GET, task->copy, (uint64_t)command_span(command),
                                    .region = &target->keys->memory,
                                    .offset = (uint64_t)command->offset};
    if (!is_card_atomic(target, command)) return take_step(task, request, combine);
    const char *operand = (const char *)(command + 1);
    request.operation = command->kind == COMMAND_SWAP ? SLUICE_COMPARE_SWAP : SLUICE_FETCH_ADD;
    request.buffer = task->batch->fetched;
    memcpy(&request.operand, operand, 8);
    if (command->kind == COMMAND_SWAP) memcpy(&request.expected, operand + 8, 8);
    take_step(task, request, complete_batch);
}

/* A server takes one round trip for a whole batch, so it gets those of more than one run, and all
 * of them if it is sure to come by. */
bool card_start_batch(struct rma_batch *batch) {
    struct window *window = batch->pending.window;
    struct target *target = batch->pending.target;
    const struct rma_command *command = batch_first(batch);
    if (batch->run_count != 1 || batch->kinds & ~UPDATE_KINDS || target->batches_at_server ||
        command_span(command) > LONGEST_UPDATE || window_has_active_targets(window) ||
        !may_enter(window, target))
        return false;
    bool shares =
        is_card_atomic(target, command) || (is_one_word(target, command) && !command->operand_size);
    bool is_alone = target->lock == LOCK_EXCLUSIVE && target->state == TARGET_OPEN;
    struct card_task *task = task_make(window, target, batch,
                                       is_alone ? LOCK_NONE
                                       : shares ? LOCK_SHARED
                                                : LOCK_EXCLUSIVE);
    if (!task) return false;
    target->has_batch_on_card = true;
    if (is_alone)
        update(task);
    else
        add_to_holds(task, card_hold(task->mode), look_for_cpus);
    return true;
}
