/* One-sided accesses. Two conflict if they touch the same byte of a window, nothing orders them,
 * and they are neither both reads nor both atomic.
 *
 * An origin compares its own accesses until it completes them. Those of different origins are
 * compared at the target, through notes, in the three cases where nothing can have ordered them:
 *
 *   - they lie between the same two fences;
 *   - they lie between the same MPI_Win_post and MPI_Win_wait of the target;
 *   - they lie under shared locks in the same *quiet phase*. One begins when a rank leaves a
 *     barrier, and ends with its first call from which it could learn anything of another rank. */
#include "base/report.h"
#include "check/checker.h"
#include "check/intervals.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum access_mode { MODE_READ, MODE_ATOMIC_READ, MODE_UPDATE, MODE_WRITE, MODE_COUNT };
enum { RUNS_COMPARED = 16, ARRIVALS_KEPT = 16384 };

/* These keep the numbers of such epochs apart from those of fences. */
static const uint64_t PHASE_MARK = 1ULL << 63, EXPOSURE_MARK = 1ULL << 62;

/* Bytes of a window that one access touches. */
struct window_claim {
    struct interval bytes; /* in a space for the window, target, epoch and mode */
    struct list node;
    struct call_note note;
    bool fetches; /* so that it is over once it is complete at the origin */
};

/* This rank's dealings with one member. An origin's n-th start at a target matches that target's
 * n-th post for the origin. */
struct target_record {
    struct list claims; /* with `uses`, what is under way to it */
    struct tracked_buffer *uses;
    uint32_t starts, posts;
    uint64_t exposure; /* the epoch of the latest post for it */
};

struct window_record {
    uint64_t fences, exposures;
    struct map targets; /* by rank */
};

static struct {
    struct map records; /* by context */
    struct interval *claims;
    struct list arrivals; /* the claims of other origins, oldest first */
    int arrival_count;
    uint64_t quiet_phase; /* the same number at all ranks; 0 outside one */
} windows = {.arrivals = LIST_INITIALIZER(windows.arrivals)};

static bool modes_conflict(int one, int other) {
    if (one == MODE_WRITE || other == MODE_WRITE) return true;
    return (one == MODE_UPDATE && other == MODE_READ) || (one == MODE_READ && other == MODE_UPDATE);
}

static struct interval bytes_of(const struct call_note *note, int mode) {
    uint64_t space = hash_mix(hash_mix(note->context) + note->number) + note->access.target;
    return interval_of(hash_mix(space) / 2 / MODE_COUNT * MODE_COUNT + mode, note->access.offset,
                       note->access.size);
}

static struct finding_side describe(const struct call_note *note) {
    static const char *const verbs[] = {"reads", "reads", "updates", "writes"};
    return side_of(&note->caller, "%s bytes %" PRId64 " to %" PRId64 " at rank %d of %s",
                   verbs[note->access.mode], note->access.offset,
                   note->access.offset + note->access.size - 1, note->access.target, note->label);
}

/* Compares the access with the earlier ones, and appends it to `claims`. It returns NULL instead if
 * one of those stands for it, so that a loop of accumulates takes no memory. */
static struct window_claim *claim_add(struct list *claims, const struct call_note *note,
                                      bool fetches) {
    bool is_at_origin = note->number == 0, is_covered = false;
    struct interval own = bytes_of(note, note->access.mode);
    for (int mode = 0; mode < MODE_COUNT; mode++) {
        struct interval wanted = bytes_of(note, mode);
        struct interval *found = intervals_find(windows.claims, &wanted, NULL);
        if (!found) continue;
        const struct window_claim *other = container_of(found, struct window_claim, bytes);
        bool is_same_origin = other->note.caller.rank == note->caller.rank;
        is_covered |= found->low <= own.low && own.high <= found->high && other->fetches == fetches;
        if (modes_conflict(mode, note->access.mode) && is_same_origin == is_at_origin)
            finding_report(MISTAKE_CONFLICT, "two one-sided accesses conflict in one epoch",
                           describe(&other->note), describe(note),
                           "Complete the first before the second starts, or use accumulates for "
                           "both.");
    }
    struct window_claim *claim = is_covered ? NULL : tracking_allocate(sizeof *claim);
    if (!claim) return NULL;
    *claim = (struct window_claim){.bytes = own, .note = *note, .fetches = fetches};
    intervals_add(&windows.claims, &claim->bytes);
    list_append(claims, &claim->node);
    return claim;
}

static void claim_drop(struct list *node) {
    struct window_claim *claim = container_of(node, struct window_claim, node);
    intervals_remove(&windows.claims, &claim->bytes);
    list_remove(node);
    tracking_free(claim, sizeof *claim);
}

/* A target cannot tell when the last note of an epoch has come, so it keeps the latest of all. */
void windows_take_note(const struct call_note *note) {
    struct call_note placed = *note;
    if (note->access.start) {
        const struct window_record *record = map_get(&windows.records, note->context);
        const struct target_record *origin =
            record ? map_get(&record->targets, note->access.origin) : NULL;
        if (!origin || origin->posts != note->access.start) return;
        placed.number = origin->exposure;
    }
    if (claim_add(&windows.arrivals, &placed, false)) windows.arrival_count++;
    if (windows.arrival_count <= ARRIVALS_KEPT) return;
    claim_drop(windows.arrivals.next);
    windows.arrival_count--;
}

static struct window_record *record_of(const struct window *window) {
    struct window_record *record = map_get(&windows.records, window->comm->messages.context);
    if (record) return record;
    record = allocate_or_abort(sizeof *record, "the checker");
    if (!map_put(&windows.records, window->comm->messages.context, record))
        report_no_memory("the checker");
    return record;
}

static struct target_record *target_record_of(struct window_record *record, int rank) {
    struct target_record *target = map_get(&record->targets, rank);
    if (target) return target;
    target = allocate_or_abort(sizeof *target, "the checker");
    list_init(&target->claims);
    if (!map_put(&record->targets, rank, target)) report_no_memory("the checker");
    return target;
}

static void complete_target(struct target_record *target, bool is_only_local, bool verify) {
    if (!target) return;
    uses_end(target->uses, verify);
    uses_free(&target->uses);
    list_for_each (node, &target->claims)
        if (!is_only_local || container_of(node, struct window_claim, node)->fetches)
            claim_drop(node);
}

static void complete_all(struct window_record *record, bool is_only_local, bool verify) {
    map_for_each (struct target_record, target, &record->targets)
        complete_target(target, is_only_local, verify);
}

static void record_free(struct window_record *record) {
    complete_all(record, false, false);
    map_free_values(&record->targets);
    free(record);
}

/* The number under which the target may compare this access with other origins'; 0 if none. */
static uint64_t epoch_of(struct window *window, int rank) {
    if (window->access == ACCESS_FENCE) return record_of(window)->fences;
    bool is_shared =
        window->access == ACCESS_LOCK_ALL ||
        (window->access == ACCESS_LOCKS && window_target(window, rank)->lock == LOCK_SHARED);
    return is_shared ? windows.quiet_phase : 0;
}

static enum access_mode mode_of(bool is_atomic, bool only_reads) {
    if (is_atomic) return only_reads ? MODE_ATOMIC_READ : MODE_UPDATE;
    return only_reads ? MODE_READ : MODE_WRITE;
}

static void compare_with_target(const struct buffer *own, const struct buffer *target,
                                const struct call_note *note) {
    int64_t bytes = min64(buffer_size(own), buffer_size(target));
    struct signature here = signature_of_prefix(own, bytes);
    struct signature there = signature_of_prefix(target, bytes);
    signatures_compare(MISTAKE_DATATYPE,
                       "the origin and the target of an access differ in their data", &note->caller,
                       &here, &note->caller, &there, note->label);
}

static void after_access(const struct observed_call *call) {
    const struct movement *moved = call->movement;
    struct window *window = moved->window;
    const struct place *place = &moved->one_sided.target;
    const struct buffer *origin = &moved->one_sided.origin, *result = &moved->one_sided.result;
    if (place->rank < 0) return;
    bool only_reads = !origin->type || moved->op == op_named(HANDLE_NO_OP), fetches = result->type;
    struct buffer target = buffer_of(NULL, place->count, place->type);
    struct call_note note = note_of(NOTE_ACCESS, window->comm, 0, caller_current());
    snprintf(note.label, sizeof note.label, "%.31s",
             *window->scope.name ? window->scope.name : "an unnamed window");
    if (!only_reads) compare_with_target(origin, &target, &note);
    if (fetches) compare_with_target(result, &target, &note);
    if (window->access == ACCESS_NONE) return; /* tolerated, and complete already */

    struct target_record *record = target_record_of(record_of(window), place->rank);
    struct tracked_buffer *uses = NULL;
    if (!only_reads) uses_add(&uses, *origin, false);
    /* Programs give many atomics one result that they never read, so that is not held. */
    struct tracked_buffer *passing = NULL;
    bool is_atomic = moved->op || call->function == FUNCTION_Compare_and_swap;
    if (fetches) uses_add(is_atomic ? &passing : &uses, *result, true);
    uses_pass(&passing);
    /* With a request, either its completion or a flush frees the buffers, and ends a fetch. */
    if (moved->request) uses_pass(&uses);
    uses_begin(uses, caller_current());
    if (!window->pending_count && !window_target(window, place->rank)->batch) uses_seal(uses);
    uses_join(&record->uses, uses);

    struct run runs[RUNS_COMPARED];
    int64_t size = buffer_size(only_reads ? &target : origin);
    int count = size ? buffer_runs(&target, 0, size, runs, RUNS_COMPARED) : 0;
    int64_t offset = place->displacement * window_target(window, place->rank)->unit;
    note.access.mode = mode_of(is_atomic, only_reads);
    note.access.origin = window->rank;
    note.access.target = place->rank;
    note.access.start = window->access == ACCESS_GROUP ? record->starts : 0;
    for (int i = 0; i < count; i++) {
        note.access.offset = offset + runs[i].address;
        note.access.size = runs[i].size;
        note.number = 0;
        struct window_claim *claim = claim_add(&record->claims, &note, fetches);
        if (!claim) continue;
        if (fetches && moved->request) claim_drop(&claim->node);
        note.number = epoch_of(window, place->rank);
        if (note.number || note.access.start) note_send(window->comm, place->rank, &note);
    }
}

/* The buffers are verified before the call, since afterwards other ranks may rightly write them. */
void windows_before(const struct observed_call *call) {
    struct window *window = call->movement ? NULL : call_input(call, OBJECT_WINDOW);
    if (call->function == FUNCTION_Win_free)
        window = *(struct window *const *)call->arguments[0].pointer;
    if (!window) return;
    messages_count_outgoing();
    struct window_record *record = record_of(window);
    switch (call->function) {
    case FUNCTION_Win_flush:
    case FUNCTION_Win_unlock:
    case FUNCTION_Win_flush_local:
        return complete_target(map_get(&record->targets, call->arguments[0].number),
                               call->function == FUNCTION_Win_flush_local, true);
    case FUNCTION_Win_fence:
    case FUNCTION_Win_complete:
    case FUNCTION_Win_flush_all:
    case FUNCTION_Win_unlock_all:
    case FUNCTION_Win_flush_local_all:
        return complete_all(record, call->function == FUNCTION_Win_flush_local_all, true);
    case FUNCTION_Win_free:
        comm_record_drop(window->comm);
        map_remove(&windows.records, window->comm->messages.context);
        return record_free(record);
    default:
        return;
    }
}

static uint64_t phase_after(const struct comm *comm) {
    const struct team *team = &comm->messages;
    if (team_is_inter(team)) return 0;
    /* The parts of a split may share a context, but not their first member. */
    uint64_t identity = hash_mix(hash_mix(team->context) + group_peer(team->group, 0));
    return hash_mix(identity + comm_record_of(comm)->collectives) | PHASE_MARK;
}

static void count_start(const struct window *window) {
    for (int i = 0; i < window->started.count; i++)
        target_record_of(record_of(window), window->started.list[i].target->rank)->starts++;
}

static void count_post(const struct window *window) {
    struct window_record *record = record_of(window);
    record->exposures++;
    for (int i = 0; i < window->posted.count; i++) {
        struct target_record *origin =
            target_record_of(record, window->posted.list[i].target->rank);
        origin->posts++;
        origin->exposure = EXPOSURE_MARK | record->exposures;
    }
}

void windows_after(const struct observed_call *call, int code) {
    if (call->movement && call->movement->family == MOVES_ONE_SIDED) {
        if (!code) after_access(call);
        return;
    }
    switch (call->function) {
    case FUNCTION_Barrier:
    case FUNCTION_Win_create:
    case FUNCTION_Win_allocate:
        windows.quiet_phase = code ? 0 : phase_after(call_input(call, OBJECT_COMM));
        return;
    case FUNCTION_Win_lock:
        if (call->arguments[0].number != MPI_LOCK_SHARED) windows.quiet_phase = 0;
        return;
    case FUNCTION_Win_lock_all:
    case FUNCTION_Comm_rank:
    case FUNCTION_Comm_size:
        return;
    case FUNCTION_Win_fence:
        if (!code) record_of(call_input(call, OBJECT_WINDOW))->fences++;
        break;
    case FUNCTION_Win_start:
        if (!code) count_start(call_input(call, OBJECT_WINDOW));
        break;
    case FUNCTION_Win_post:
        if (!code) count_post(call_input(call, OBJECT_WINDOW));
        break;
    default:
        break;
    }
    windows.quiet_phase = 0;
}

void window_records_finalize(void) {
    map_for_each (struct window_record, record, &windows.records) record_free(record);
    map_clear(&windows.records);
    list_for_each (node, &windows.arrivals) claim_drop(node);
    windows.arrival_count = 0;
}
