/* A collective in shared memory as one step of a schedule, or as all of a request (request.c).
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
 * While a request's step waits, a poller of its channel watches the flag for it. */
#include "coll/shm/step.h"

#include "boot/boot.h"
#include "coll/algorithms/algorithms.h"
#include "coll/shm/pool.h"
#include "coll/shm/shm.h"
#include "observe/wait_account.h"
#include "p2p/channel.h"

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

void shm_step_watch(const struct shm_step *step) {
    struct shm_group *shm = step->shm;
    struct group_watcher *watcher = &watchers[shm->engine->index];
    if (team_channel(shm->team)->shm_waits++ == 0) {
        watcher->poller = (struct poller){.poll = poll_groups, .arm = arm_groups};
        list_init(&watcher->groups);
        poller_add(shm->engine, &watcher->poller);
    }
    list_append(&watcher->groups, &shm->waiting_node);
}

void shm_step_enqueue(struct shm_step *step, struct shm_group *shm) {
    step->shm = shm;
    step->has_task = false;
    list_append(&shm->queue, &step->node);
}

static void dequeue(struct shm_step *step) {
    struct shm_group *shm = step->shm;
    list_remove(&step->node);
    step->shm = NULL;
    step->resume = NULL;
    if (!list_is_empty(&shm->queue) && first_step(shm)->resume)
        task_schedule(shm->engine, first_step(shm)->resume);
}

int shm_step_run(struct shm_step *step) {
    struct shm_group *shm = step->shm;
    if (first_step(shm) != step) return SHM_AGAIN;
    stop_watching(shm);
    int outcome = step->has_task ? SHM_UNSUITED : shm_run_short(shm, &step->call);
    if (outcome == SHM_UNSUITED) {
        if (!step->has_task) shm_task_begin(&step->task, shm, &step->call);
        step->has_task = true;
        outcome = shm_task_advance(&step->task);
    }
    if (outcome == SHM_AGAIN)
        shm_step_watch(step);
    else
        dequeue(step);
    return outcome;
}

/* The step waits as a blocking one begins to, which sees a flag sooner than a poller does. Now and
 * then it leaves the wait to the poller, so that other messages move too. */
void shm_step_hasten(struct shm_step *step) {
    struct shm_group *shm = step->shm;
    if (!shm || first_step(shm) != step || list_is_empty(&shm->waiting_node) ||
        !progress_may_skip_poll(shm->engine))
        return;
    shm->may_spin = true;
    step->resume->run(step->resume);
    shm->may_spin = false;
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
        struct shm_group *shm =
            shm_track_enter(step->track, step->host.tag, &step->host, &step->call);
        if (!shm || !shm_suits(shm, &step->call)) return true;
        shm_step_enqueue(step, shm);
    }
    step->resume = resume;
    if (!step->has_task) {
        step->call.out.each = step->data;
        as_relayed(&step->call, schedule);
    }
    int error = shm_step_run(step);
    if (error == SHM_AGAIN) return false;
    if (step->has_task)
        note_outcome(&step->task, error, schedule);
    else
        schedule_note(schedule, error);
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

static ALWAYS_INLINE void visit_types(const struct blocks *blocks, int count,
                                      void (*visit)(struct object *)) {
    if (blocks->each.type) visit(&blocks->each.type->object);
    for (int i = 0; i < count; i++) visit(&blocks->types[i]->object);
}

/* The blocks of a scatter or a gather are significant only at its root. */
static bool has_in(const struct collective *call, int rank) {
    return call->kind != COLL_SCATTER || call->root == rank;
}

static bool has_out(const struct collective *call, int rank) {
    return call->kind != COLL_GATHER || call->root == rank;
}

size_t shm_step_array_size(const struct collective *call, int rank, int members) {
    size_t blocks = call->in.varied && has_in(call, rank) ? collective_blocks_in(call, members) : 0;
    if (call->out.varied && has_out(call, rank)) blocks += collective_blocks_out(call, members);
    return blocks * (2 * sizeof(int64_t) + sizeof(struct datatype *));
}

static const void *keep_array(const void *array, size_t size, char **room) {
    if (!array || !size) return NULL;
    *room += size;
    return memcpy(*room - size, array, size);
}

/* Returns the number of datatypes in the arrays. */
static ALWAYS_INLINE int keep_blocks(struct blocks *blocks, bool is_significant, int count,
                                     char **room) {
    if (!is_significant) *blocks = (struct blocks){.each = buffer_of_bytes(NULL, 0)};
    if (blocks->varied && !blocks_in_place(blocks)) {
        blocks->counts = keep_array(blocks->counts, count * sizeof(int64_t), room);
        blocks->displacements = keep_array(blocks->displacements, count * sizeof(int64_t), room);
        blocks->types = keep_array(blocks->types, count * sizeof(struct datatype *), room);
    }
    int types = blocks->types && !blocks_in_place(blocks) ? count : 0;
    visit_types(blocks, types, object_retain);
    return types;
}

void shm_step_keep_call(struct shm_step *step, const struct collective *call, int rank, int members,
                        void *arrays) {
    char *room = arrays;
    step->call = *call;
    step->in_types =
        keep_blocks(&step->call.in, has_in(call, rank), collective_blocks_in(call, members), &room);
    step->out_types = keep_blocks(&step->call.out, has_out(call, rank),
                                  collective_blocks_out(call, members), &room);
}

void shm_step_drop_call(struct shm_step *step) {
    visit_types(&step->call.in, step->in_types, object_release);
    visit_types(&step->call.out, step->out_types, object_release);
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
    shm_step_drop_call(step);
}

static struct shm_step *record_step(const struct subgroup *host, const struct collective *call) {
    struct schedule *schedule = host->schedule;
    size_t size = sizeof(struct shm_step) + shm_step_array_size(call, host->rank, host->size);
    struct shm_step *step = schedule_allocate(schedule, (int64_t)size);
    if (!step) return NULL;
    *step = (struct shm_step){.host = *host};
    schedule_add(schedule, &(struct step){STEP_SHM, .shm = step});
    if (schedule->broken) return NULL;
    shm_step_keep_call(step, call, host->rank, host->size, step + 1);
    step->data = step->call.out.each;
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
    if (shm_would_hold_up(call, form)) return emit_messages(host, call);
    bool is_supported = host->size > 1 && boot.segment_fd >= 0 && shm_supports(call, host->size);
    if (form == FORM_PERSISTENT) {
        (is_supported ? emit_persistent : emit_messages)(host, call);
        return;
    }
    struct shm_group *shm = shm_track_enter(&team->tracks[form], form, host, call);
    if (form == FORM_BLOCKING && host->size == team->size) team->shm = shm;
    if (!shm || !is_supported || !shm_suits(shm, call)) {
        emit_messages(host, call);
    } else if (form == FORM_NONBLOCKING) {
        struct shm_step *step = record_step(host, call);
        if (step) shm_step_enqueue(step, shm);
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
