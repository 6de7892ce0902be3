/* A collective in shared memory as one step of a schedule.
 *
 * A group runs one collective at a time, and all its members must run them in the same order. So a
 * team has a *track*, with a group of its own, for each set of collectives that MPI orders:
 *
 *   blocking      They run at once.
 *   nonblocking   They queue in the order in which they were started.
 *   persistent    They may be started in any order, so each has a track to itself. It is recorded
 *                 before that has a group, so its messages are recorded too, and are left out once
 *                 they are not needed.
 *
 * While a recorded step waits, a poller of its channel watches the flag for it. */
#include "boot/boot.h"
#include "coll/algorithms/algorithms.h"
#include "coll/shm/pool.h"
#include "coll/shm/shm.h"
#include "coll/shm/task.h"
#include "observe/wait_account.h"
#include "p2p/channel.h"

struct shm_step {
    struct shm_task task;
    struct collective call;
    struct shm_group *shm; /* NULL while it is in no queue */
    struct list node;      /* in that queue */
    struct task *resume;   /* NULL until the schedule has come to this step */
    bool is_running;
    struct buffer data;      /* of a broadcast; `call` has only as much as has come to its root */
    int in_types, out_types; /* how many of each a w form has */
    /* Of a persistent collective. */
    struct shm_track *track;
    struct subgroup host;
    size_t message_steps;
};

/* The groups of a channel whose steps wait. The poller is added only while there are any. */
struct group_watcher {
    OWN_LINE struct poller poller;
    struct list groups;
};

static struct group_watcher watchers[CHANNEL_LIMIT];

static struct shm_step *first_step(const struct shm_group *shm) {
    return container_of(shm->queue.next, struct shm_step, node);
}

static struct shm_group *group_at(struct list *node) {
    return container_of(node, struct shm_group, waiting_node);
}

static void stop_watching(struct shm_group *shm) {
    struct group_watcher *watcher = &watchers[shm->engine->index];
    if (list_is_empty(&shm->waiting_node)) return;
    list_remove(&shm->waiting_node);
    team_channel(shm->team)->shm_waits_ended++;
    if (--team_channel(shm->team)->shm_waits == 0) poller_remove(shm->engine, &watcher->poller);
}

static bool poll_groups(struct poller *poller) {
    bool has_news = false;
    list_for_each (node, &container_of(poller, struct group_watcher, poller)->groups) {
        struct shm_group *shm = group_at(node);
        if (!SHM_WAIT.is_over(shm) && !SHM_WAIT.failure(shm)) continue;
        stop_watching(shm);
        task_schedule(shm->engine, first_step(shm)->resume);
        has_news = true;
    }
    return has_news;
}

static bool arm_groups(struct poller *poller) {
    list_for_each (node, &container_of(poller, struct group_watcher, poller)->groups)
        shm_ask_to_be_woken(group_at(node));
    return true;
}

static void watch(struct shm_group *shm) {
    struct group_watcher *watcher = &watchers[shm->engine->index];
    if (team_channel(shm->team)->shm_waits++ == 0) {
        watcher->poller = (struct poller){.poll = poll_groups, .arm = arm_groups};
        list_init(&watcher->groups);
        poller_add(shm->engine, &watcher->poller);
    }
    list_append(&watcher->groups, &shm->waiting_node);
}

static void enqueue(struct shm_step *step, struct shm_group *shm) {
    step->shm = shm;
    list_append(&shm->queue, &step->node);
}

static void dequeue(struct shm_step *step) {
    struct shm_group *shm = step->shm;
    list_remove(&step->node);
    step->shm = NULL;
    step->resume = NULL;
    step->is_running = false;
    if (!list_is_empty(&shm->queue) && first_step(shm)->resume)
        task_schedule(shm->engine, first_step(shm)->resume);
}

/* The root of a host passes on only as much of a broadcast as it has itself received. */
static struct collective *as_relayed(struct collective *call, const struct schedule *schedule) {
    if (call->kind == COLL_BCAST) call->out.each = schedule_relayed(schedule, call->out.each);
    return call;
}

static void note_outcome(const struct shm_task *task, int error, struct schedule *schedule) {
    schedule_note(schedule, error);
    if (!error && task->call->kind == COLL_BCAST)
        schedule_note_relay(schedule, task->total, buffer_size(&task->call->out.each));
}

bool shm_step_advance(struct shm_step *step, struct schedule *schedule, struct task *resume,
                      size_t *index) {
    if (!step->shm) {
        struct shm_group *shm = shm_track_enter(step->track, step->host.tag, &step->host);
        if (!shm || !shm_suits(shm, &step->call)) return true;
        enqueue(step, shm);
    }
    step->resume = resume;
    if (first_step(step->shm) != step) return false;
    stop_watching(step->shm);
    if (!step->is_running) {
        step->call.out.each = step->data;
        shm_task_begin(&step->task, step->shm, as_relayed(&step->call, schedule));
        step->is_running = true;
    }
    int error = shm_task_advance(&step->task);
    if (error == SHM_AGAIN) {
        watch(step->shm);
        return false;
    }
    note_outcome(&step->task, error, schedule);
    dequeue(step);
    *index += step->message_steps;
    return true;
}

void shm_step_describe(const struct shm_step *step, struct wait_account *account) {
    struct shm_group *shm = step->shm;
    bool is_first = shm && first_step(shm) == step;
    if (shm && !list_is_empty(&shm->waiting_node) && !SHM_WAIT.is_over(shm)) {
        SHM_WAIT.describe(shm, account);
        account->library_steps += is_first;
    } else if (shm && !first_step(shm)->resume) {
        account_add_anyone(account);
        account_add_text(account, "for an earlier collective, %s", shm->team->name);
    } else {
        account_add_outside(account); /* it is about to run, or is inside a user's operation */
    }
}

static void visit_types(const struct blocks *blocks, int count, void (*visit)(struct object *)) {
    if (blocks->each.type) visit(&blocks->each.type->object);
    for (int i = 0; i < count; i++) visit(&blocks->types[i]->object);
}

static void close_track(struct shm_track *track) {
    if (track->group) stop_watching(track->group);
    shm_track_close(track);
}

/* A step that is still queued belongs to a request that could not be made. */
void shm_step_release(struct shm_step *step) {
    if (step->shm) {
        shm_abandon(step->shm, MPI_ERR_NO_MEM);
        dequeue(step);
    }
    if (step->track) close_track(step->track);
    step->call.out.each = step->data;
    visit_types(&step->call.in, step->in_types, object_release);
    visit_types(&step->call.out, step->out_types, object_release);
}

static void *keep_array(struct schedule *schedule, const void *array, size_t size) {
    void *copy = array ? schedule_allocate(schedule, (int64_t)size) : NULL;
    return copy ? memcpy(copy, array, size) : NULL;
}

/* The program's arrays may go once the call returns. Returns the number of datatypes in them. */
static int keep_blocks(const struct subgroup *host, struct blocks *blocks, bool is_significant) {
    if (!is_significant) *blocks = (struct blocks){.each = buffer_of_bytes(NULL, 0)};
    if (!blocks->varied || blocks_in_place(blocks)) return 0;
    size_t count = host->size;
    blocks->counts = keep_array(host->schedule, blocks->counts, count * sizeof(int64_t));
    blocks->displacements =
        keep_array(host->schedule, blocks->displacements, count * sizeof(int64_t));
    blocks->types = keep_array(host->schedule, blocks->types, count * sizeof(struct datatype *));
    return blocks->types ? host->size : 0;
}

static struct shm_step *record_step(const struct subgroup *host, const struct collective *call) {
    struct schedule *schedule = host->schedule;
    struct shm_step *step = schedule_allocate(schedule, sizeof *step);
    if (!step) return NULL;
    *step = (struct shm_step){.call = *call, .host = *host};
    bool is_root = call->root == host->rank;
    step->in_types = keep_blocks(host, &step->call.in, call->kind != COLL_SCATTER || is_root);
    step->out_types = keep_blocks(host, &step->call.out, call->kind != COLL_GATHER || is_root);
    step->data = step->call.out.each;
    schedule_add(schedule, &(struct step){STEP_SHM, .shm = step});
    if (schedule->broken) return NULL;
    visit_types(&step->call.in, step->in_types, object_retain);
    visit_types(&step->call.out, step->out_types, object_retain);
    return step;
}

static void emit_messages(const struct subgroup *host, const struct collective *call) {
    if (call->kind == COLL_REDUCE && !call->op)
        subgroup_fan_in(host);
    else
        intra_emit(host, call);
}

static void emit_persistent(const struct subgroup *host, const struct collective *call) {
    struct schedule *schedule = host->schedule;
    if (!schedule->shm_track) {
        schedule->shm_track = schedule_allocate(schedule, sizeof *schedule->shm_track);
        if (schedule->shm_track) *schedule->shm_track = (struct shm_track){0};
    }
    struct shm_step *step = record_step(host, call);
    if (!step) return;
    step->track = schedule->shm_track;
    size_t first = schedule->step_count;
    emit_messages(host, call);
    /* The last wait is not left out, since later steps may count on it. */
    schedule_wait(schedule);
    if (!schedule->broken) step->message_steps = schedule->step_count - 1 - first;
}

static void run_at_once(struct shm_group *shm, struct collective call, struct schedule *schedule) {
    struct shm_task task;
    note_outcome(&task, shm_task_run(&task, shm, as_relayed(&call, schedule)), schedule);
}

void shm_emit(const struct subgroup *host, const struct collective *call) {
    struct team *team = host->team;
    int form = host->tag >> TAG_FORM_SHIFT;
    bool is_supported = host->size > 1 && boot.segment_fd >= 0 && shm_supports(call, host->size);
    if (form == FORM_PERSISTENT) {
        (is_supported ? emit_persistent : emit_messages)(host, call);
        return;
    }
    struct shm_group *shm = shm_track_enter(&team->tracks[form], form, host);
    if (form == FORM_BLOCKING && host->size == team->size) team->shm = shm;
    if (!shm || !is_supported || !shm_suits(shm, call)) {
        emit_messages(host, call);
    } else if (form == FORM_NONBLOCKING) {
        struct shm_step *step = record_step(host, call);
        if (step) enqueue(step, shm);
        if (!step) shm_abandon(shm, MPI_ERR_NO_MEM);
    } else if (host->schedule->broken) {
        shm_abandon(shm, MPI_ERR_NO_MEM);
    } else {
        run_at_once(shm, *call, host->schedule);
    }
}

void shm_team_close(struct team *team) {
    for (size_t i = 0; i < LENGTH_OF(team->tracks); i++) close_track(&team->tracks[i]);
    team->shm = NULL;
}
