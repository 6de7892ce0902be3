/* A nonblocking collective that is nothing but one step in shared memory needs no schedule. Its
 * request is that step, in one allocation. */
#include "base/float_mode.h"
#include "coll/shm/shm.h"
#include "coll/shm/step.h"

#include <stdlib.h>

struct shm_request {
    struct request request;
    struct task resume;
    struct float_mode float_mode; /* of the thread that started it */
    struct shm_step step;
    int64_t arrays[];
};

static struct shm_step *step_of(struct request *request) {
    return &container_of(request, struct shm_request, request)->step;
}

static void advance(struct task *resume) {
    struct shm_request *self = container_of(resume, struct shm_request, resume);
    if (unlikely(progress_thread_is_current())) float_mode_set(self->float_mode);
    int error = shm_step_run(&self->step);
    if (error == SHM_AGAIN) return;
    self->request.status.error = error;
    request_complete(&self->request);
}

static void hasten(struct request *request) {
    shm_step_hasten(step_of(request));
}

static void describe(struct request *request, struct wait_account *account) {
    shm_step_describe(step_of(request), account);
}

/* A mistake is named in the call that completes the request, whichever thread has found it. */
static void settle(struct request *request) {
    const struct shm_step *step = step_of(request);
    if (step->has_task && !request->status.error) shm_tolerate_short_bcast(&step->task);
}

static void free_request(struct request *request) {
    shm_step_drop_call(step_of(request));
    free(request);
}

static const struct request_kind KIND = {
    .free = free_request, .describe = describe, .hasten = hasten, .settle = settle};

int shm_start(struct shm_group *shm, const struct collective *call, bool is_waiting,
              struct request **request) {
    struct shm_request *self =
        malloc(sizeof *self + shm_step_array_size(call, shm->rank, shm->size));
    int error = self ? request_init(&self->request, &KIND, shm->team->owner)
                     : error_no_memory("a collective's request");
    if (unlikely(error)) {
        free(self);
        return shm_abandon(shm, error);
    }
    *request = &self->request;
    self->float_mode = float_mode_get();
    self->resume = (struct task){.run = advance};
    shm_step_keep_call(&self->step, call, shm->rank, shm->size, self->arrays);
    shm_step_enqueue(&self->step, shm);
    self->step.resume = &self->resume;
    if (is_waiting)
        shm_step_watch(&self->step);
    else
        advance(&self->resume);
    return MPI_SUCCESS;
}
