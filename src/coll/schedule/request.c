/* A recorded schedule runs until it comes to a step that must wait. When the last pending transfer
 * completes, a task takes it further. That is a task, and not the completion's callback, because a
 * user's operation suspends the call. No transfer is pending while the operation runs, so nothing
 * can lead another thread into the same schedule. All of it runs under the owner's channel. */
#include "coll/schedule/request.h"

#include "base/float_mode.h"
#include "coll/shm/shm.h"

#include <stdlib.h>

struct schedule_request {
    struct request request;
    struct task task;
    struct schedule schedule;
    size_t next_step;
    size_t awaited; /* transfers that will call transfer_done() */
    /* Of the thread that started it, so that the bits do not depend on which thread reduces. */
    struct float_mode float_mode;
};

static struct schedule_request *schedule_request_of(struct request *request) {
    return container_of(request, struct schedule_request, request);
}

static struct engine *engine_of(const struct schedule_request *self) {
    return object_engine(&self->request.object);
}

static void transfer_done(struct request *request) {
    struct schedule_request *self = request->context;
    if (--self->awaited == 0) task_schedule(engine_of(self), &self->task);
}

static void call_when_done(struct schedule_request *self, struct request *request) {
    if (request->state != REQUEST_PENDING) return;
    request->on_complete = transfer_done;
    request->context = self;
    self->awaited++;
}

/* True if the transfers so far are over; otherwise the task will run once they are. */
static bool finish_transfers(struct schedule_request *self) {
    struct schedule *schedule = &self->schedule;
    if (schedule->transfer_count == 0) return true;
    for (size_t i = 0; i < schedule->transfer_count; i++)
        call_when_done(self, schedule->transfers[i].request);
    if (self->awaited) return false;
    schedule_collect(schedule);
    return true;
}

/* The same for the oldest watched transfer alone. */
static bool finish_watched(struct schedule_request *self) {
    const struct pending_transfer *transfer = schedule_watched(&self->schedule);
    if (transfer) call_when_done(self, transfer->request);
    return !self->awaited;
}

static void advance(struct task *task) {
    struct schedule_request *self = container_of(task, struct schedule_request, task);
    struct schedule *schedule = &self->schedule;
    if (unlikely(progress_thread_is_current()) && schedule->op) float_mode_set(self->float_mode);
    for (; self->next_step < schedule->step_count; self->next_step++) {
        const struct step *step = &schedule->steps[self->next_step];
        if (step_waits(step) && !finish_transfers(self)) return;
        if (step->kind == STEP_AWAIT && !finish_watched(self)) return;
        if ((step->kind == STEP_REDUCE || step->kind == STEP_SHM) && schedule->op &&
            schedule->op->user.function && task_defer_to_program(engine_of(self), task))
            return;
        if (step->kind == STEP_SHM) {
            if (!shm_step_advance(step->shm, schedule, task, &self->next_step)) return;
        } else if (step->kind != STEP_WAIT) {
            schedule_take(schedule, step);
        }
    }
    if (!finish_transfers(self)) return;
    self->request.status.error = schedule->failure.class;
    request_complete(&self->request);
}

static void begin(struct schedule_request *self) {
    if (self->schedule.op) self->float_mode = float_mode_get();
    advance(&self->task);
}

static int start(struct request *request) {
    struct schedule_request *self = schedule_request_of(request);
    self->schedule.failure = (struct schedule_failure){0};
    self->schedule.fell_short = false;
    self->next_step = 0;
    begin(self);
    return MPI_SUCCESS;
}

/* NULL unless the schedule has come to a step in shared memory. */
static struct shm_step *current_shm_step(const struct schedule_request *self) {
    if (self->next_step == self->schedule.step_count) return NULL;
    const struct step *step = &self->schedule.steps[self->next_step];
    return step->kind == STEP_SHM ? step->shm : NULL;
}

static void hasten(struct request *request) {
    struct shm_step *step = current_shm_step(schedule_request_of(request));
    if (step) shm_step_hasten(step);
}

static void describe(struct request *request, struct wait_account *account) {
    struct schedule_request *self = schedule_request_of(request);
    if (current_shm_step(self))
        shm_step_describe(current_shm_step(self), account);
    else if (!self->awaited) /* it is about to run, or is inside a user's operation */
        account_add_outside(account);
    for (size_t i = 0; i < self->schedule.transfer_count; i++) {
        struct request *transfer = self->schedule.transfers[i].request;
        if (transfer->state == REQUEST_PENDING && transfer->on_complete == transfer_done)
            transfer->kind->describe(transfer, account);
    }
}

static void settle(struct request *request) {
    request->status.error = schedule_outcome(&schedule_request_of(request)->schedule);
}

static void free_request(struct request *request) {
    struct schedule_request *self = schedule_request_of(request);
    if (self->schedule.op) object_release(&self->schedule.op->object);
    schedule_release(&self->schedule);
    free(self);
}

static const struct request_kind nonblocking_kind = {
    .free = free_request, .describe = describe, .hasten = hasten, .settle = settle};
static const struct request_kind persistent_kind = {
    .free = free_request, .describe = describe, .hasten = hasten, .settle = settle, .start = start};

int schedule_make_request(struct schedule *schedule, struct object *owner, bool persistent,
                          struct request **request) {
    struct schedule_request *self = malloc(sizeof *self);
    int error = self ? schedule_outcome(schedule) : error_no_memory("a collective's request");
    if (!error) {
        *self = (struct schedule_request){.task.run = advance, .schedule = *schedule};
        error =
            request_init(&self->request, persistent ? &persistent_kind : &nonblocking_kind, owner);
    }
    if (error) {
        schedule_release(schedule);
        free(self);
        return error;
    }
    if (schedule->op) object_retain(&schedule->op->object);
    *request = &self->request;
    if (!persistent) begin(self);
    return MPI_SUCCESS;
}
