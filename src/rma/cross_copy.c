#include "rma/cross_copy.h"

#include "base/report.h"
#include "config/parameters.h"
#include "memory/doorbell.h"
#include "observe/counters.h"
#include "os/memory_checker.h"
#include "rma/batch.h"
#include "rma/mailbox.h"
#include "transport/transport.h"

#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    /* A polling target makes half of a long copy, which keeps it from its own work only so long. */
    SMALLEST_SHARED_COPY = 64 << 10,
    LARGEST_COPY = 2 << 20,
    /* The kernel copies once and a mailbox twice, so only short puts and gets gain from that. */
    MOST_BYTES_PER_OFFERED_RUN = 512,
    STAGE_RUNS = 64,
    WIDEST_GAP = 256, /* that a get reads across; it is less than a page, so all of it is mapped */
    CHEAP_BATCH = 8 * RUN_COST,
    MANY_RUNS = 128, /* cost the kernel more than it costs to wake a thread */
};

#define COPIED_KINDS (1U << COMMAND_PUT | 1U << COMMAND_GET | UPDATE_KINDS)

/* The sm transport has told Yama which processes may read this one. */
bool cross_copy_is_allowed(void) {
    return strcmp(parameters.btl_sm_single_copy_mechanism, "none") != 0 &&
           transport_is_allowed("sm");
}

static uint64_t cookie_of(const struct window *window, int rank) {
    return hash_mix(window->comm->messages.context) + (uint64_t)rank;
}

struct copy_contact cross_copy_contact(struct window *window) {
    window->cookie = cookie_of(window, window->rank);
    return (struct copy_contact){getpid(), (uintptr_t)&window->cookie};
}

static bool move(int pid, bool is_write, void *here, size_t size, const struct iovec *there,
                 int count) {
    errno = EFAULT; /* of a copy that stops halfway */
    return (is_write ? process_vm_writev : process_vm_readv)(pid, &(struct iovec){here, size}, 1,
                                                             there, count, 0) == (ssize_t)size;
}

bool cross_copy_move(struct kernel_copy copy) {
    return move(copy.pid, copy.is_write, (void *)copy.here, copy.size,
                &(struct iovec){(void *)copy.there, copy.size}, 1);
}

static COLD void warn_of_refusal(const struct target *target, const char *cause) {
    report_warning("cross-copy",
                   "cannot copy to or from the window of rank %d (%s), so one-sided operations "
                   "travel as messages, which is slower. Allow process_vm_readv between the ranks, "
                   "or hide this with --mca btl_sm_single_copy_mechanism none.",
                   target->rank, cause);
}

/* Across namespaces a pid can name another process, so this reads a number that only the neighbour
 * has. The empty write shows whether a filter forbids that call. */
bool cross_copy_probe(const struct window *window, const struct target *target,
                      struct copy_contact contact) {
    if (checker_tracks_definedness()) return false; /* it would not see the neighbours write */
    uint64_t found = 0;
    struct iovec there = {(void *)(uintptr_t)contact.cookie_address, sizeof found};
    bool works = move(target->pid, false, &found, sizeof found, &there, 1) &&
                 move(target->pid, true, &found, 0, &there, 1);
    if (works && found == cookie_of(window, target->rank)) return true;
    warn_of_refusal(target, works ? "it is in another pid namespace" : strerror(errno));
    return false;
}

/* The kernel cannot copy some memory, such as a device's that is mapped, and a process may withdraw
 * its permission. */
static COLD void give_up(struct target *target) {
    warn_of_refusal(target, strerror(errno));
    target->pid = 0;
}

/* The list of a dynamic window. Only its owner writes it, and an origin that may access a region
 * has heard from the owner since that was attached, so the entries need no ordering. */

static struct listed_region *free_entry(const struct window *window) {
    struct listed_region *regions = window->control->regions;
    for (int r = 0; r < LISTED_REGIONS; r++)
        if (!regions[r].end) return &regions[r];
    return NULL;
}

bool cross_copy_can_list(const struct window *window) {
    return free_entry(window);
}

void cross_copy_list(struct window *window, uint64_t start, uint64_t end) {
    struct listed_region *entry = free_entry(window);
    if (!entry) return;
    entry->start = start;
    entry->end = end;
}

void cross_copy_unlist(struct window *window, uint64_t start) {
    struct listed_region *regions = window->control->regions;
    for (int r = 0; r < LISTED_REGIONS; r++)
        if (regions[r].start == start) regions[r].end = 0;
}

/* A run may cross from one region into an adjacent one. */
static bool is_listed(const struct target *target, uint64_t start, int64_t size) {
    const struct listed_region *regions = target->control->regions;
    uint64_t end = start + (uint64_t)size;
    for (int r = 0; r < LISTED_REGIONS && start < end; r++) {
        uint64_t region_end = regions[r].end;
        if (start < regions[r].start || start >= region_end) continue;
        if (end <= region_end) return true;
        start = region_end;
        r = -1;
    }
    return false;
}

/* It has taken as long as some 16 direct operations, which brings the next poll nearer. Another
 * origin will not wait that long for its offer. */
static void note_copy(struct window *window) {
    window->calls_since_poll |= 15;
    mailbox_serve(window);
}

/* Whether the target's server alone may carry out commands of these kinds now. */
static bool needs_server(const struct target *target, unsigned kinds) {
    return !target->pid || target->batches_at_server || kinds & ~COPIED_KINDS ||
           (kinds & UPDATE_KINDS && target->control->is_aliased);
}

int64_t cross_copy_offer(struct window *window, const struct rma_access *access,
                         struct strided_runs run) {
    struct target *target = access->member;
    bool updates = access->kind >= COMMAND_UPDATE;
    if (!updates && run.length > MOST_BYTES_PER_OFFERED_RUN) return 0;
    if (target->pid && target->batch) batch_send(target->batch); /* to keep the order */
    if (target->batch || needs_server(target, 1U << access->kind) ||
        element_has_padding(access_element(access)) ||
        (access->origin && buffer_is_on_device(access->origin)) ||
        (access->result && buffer_is_on_device(access->result)) ||
        (window->flavor == MPI_WIN_FLAVOR_DYNAMIC &&
         !is_listed(target, (uint64_t)run.address, run.length)) ||
        !mailbox_is_promising(window, target) || (updates && !update_try_lock(window, target)))
        return 0;
    int64_t done = mailbox_offer_run(window, access, run);
    if (updates) update_unlock(target);
    note_copy(window);
    return done;
}

bool cross_copy_run(struct window *window, const struct rma_access *access, int64_t offset,
                    struct buffer own) {
    struct target *target = access->member;
    uint64_t address = target->base + (uint64_t)offset;
    int64_t size = buffer_size(&own);
    bool is_put = access->kind == COMMAND_PUT;
    char *here;
    /* MPI promises no order here, but other libraries keep it on one host. */
    if (target->pid && target->batch) batch_send(target->batch);
    if (!target->pid || !buffer_cpu_address(&own, 0, &here) ||
        (window->flavor == MPI_WIN_FLAVOR_DYNAMIC && !is_listed(target, address, size)))
        return false;
    for (int64_t done = 0; done < size; done += LARGEST_COPY) {
        struct kernel_copy copy = {target->pid, is_put, (uintptr_t)(here + done),
                                   address + (uint64_t)done,
                                   (size_t)min64(size - done, LARGEST_COPY)};
        if (copy.size < SMALLEST_SHARED_COPY ? cross_copy_move(copy)
                                             : mailbox_share_copy(window, target, copy))
            continue;
        give_up(target);
        return false;
    }
    window->has_plain_stores |= is_put;
    counters_of(window_engine(window))->rma_cross_copies++;
    note_copy(window);
    return true;
}

/* Batches. Successive runs of one kind are carried out on a copy of the bytes that they cover,
 * which one system call reads and one writes back. */

struct copy_stage {
    struct target *target;
    enum command_kind kind; /* PUT, GET or UPDATE, which includes swaps */
    int run_count, extent_count;
    size_t size;
    bool has_updated; /* so the batch cannot be carried out again */
    struct staged_run {
        const struct rma_command *command;
        int64_t index;
        char *copy, *results;
    } runs[STAGE_RUNS];
    struct iovec extents[STAGE_RUNS]; /* in the target; their bytes follow each other in `bytes` */
    _Alignas(max_align_t) char bytes[BATCH_LIMIT];
};

static bool stage_move(struct copy_stage *stage, bool is_write) {
    return move(stage->target->pid, is_write, stage->bytes, stage->size, stage->extents,
                stage->extent_count);
}

static bool stage_flush(struct copy_stage *stage) {
    if (!stage->run_count) return true;
    if (stage->kind != COMMAND_PUT && !stage_move(stage, false)) return false;
    bool has_changes = false;
    for (const struct staged_run *run = stage->runs; run < stage->runs + stage->run_count; run++) {
        command_apply(run->command, run->index, run->copy, run->results);
        has_changes |= run->command->operand_size > 0;
    }
    stage->has_updated |= has_changes && stage->kind == COMMAND_UPDATE;
    if (has_changes && !stage_move(stage, true)) return false;
    stage->run_count = stage->extent_count = 0;
    stage->size = 0;
    return true;
}

/* Gives the place of the run's bytes in the stage, or NULL if that must be flushed first. Updates
 * of the same bytes have to share one copy of them. */
static char *stage_place(struct copy_stage *stage, uintptr_t start, size_t size) {
    char *copy = stage->bytes;
    uintptr_t end = 0;
    for (int e = 0; stage->kind == COMMAND_UPDATE && e < stage->extent_count; e++) {
        uintptr_t first = (uintptr_t)stage->extents[e].iov_base;
        end = first + stage->extents[e].iov_len;
        if (start < end && first < start + size)
            return first <= start && start + size <= end ? copy + (start - first) : NULL;
        copy += stage->extents[e].iov_len;
    }
    struct iovec *last = stage->extent_count ? &stage->extents[stage->extent_count - 1] : NULL;
    if (last) end = (uintptr_t)last->iov_base + last->iov_len;
    bool continues = last && start - end <= (stage->kind == COMMAND_GET ? WIDEST_GAP : 0);
    size_t added = size + (continues ? start - end : 0);
    if (stage->size + added > sizeof stage->bytes) return NULL;
    if (continues)
        last->iov_len += added;
    else
        stage->extents[stage->extent_count++] = (struct iovec){(void *)start, size};
    stage->size += added;
    return stage->bytes + stage->size - size;
}

static bool stage_command(struct copy_stage *stage, const struct rma_command *command,
                          char *results) {
    enum command_kind kind = command->kind == COMMAND_SWAP ? COMMAND_UPDATE : command->kind;
    if (kind != stage->kind && !stage_flush(stage)) return false;
    stage->kind = kind;
    for (int64_t r = 0; r < command->count;) {
        uintptr_t start = stage->target->base + (uint64_t)(command->offset + r * command->stride);
        char *copy = stage->run_count < STAGE_RUNS
                         ? stage_place(stage, start, (size_t)command_span(command))
                         : NULL;
        if (copy)
            stage->runs[stage->run_count++] = (struct staged_run){command, r++, copy, results};
        else if (!stage_flush(stage))
            return false;
    }
    return true;
}

static bool carry_out(struct rma_batch *batch) {
    struct copy_stage stage;
    memset(&stage, 0, offsetof(struct copy_stage, runs));
    stage.target = batch->pending.target;
    char *results = batch->fetched;
    const struct rma_command *command = batch_first(batch);
    for (; command < batch_end(batch) && stage_command(&stage, command, results);
         command = command_after(command))
        if (command->fetch != NO_FETCH) results += command->length * command->count;
    if (command == batch_end(batch) && stage_flush(&stage)) return true;
    if (stage.has_updated)
        report_fatal(MPI_ERR_OTHER,
                     "an accumulate on the window of rank %d stopped halfway (%s); check that the "
                     "window's memory is still allocated, and can be written",
                     stage.target->rank, strerror(errno));
    give_up(stage.target);
    return false;
}

static bool is_all_listed(const struct rma_batch *batch) {
    for (const struct rma_command *command = batch_first(batch); command < batch_end(batch);
         command = command_after(command))
        for (int64_t r = 0; r < command->count; r++)
            if (!is_listed(batch->pending.target, (uint64_t)(command->offset + r * command->stride),
                           command_span(command)))
                return false;
    return true;
}

/* A server is much faster than the kernel at many short runs, so it gets those if it is sure to
 * come by. */
static bool copy_batch(struct rma_batch *batch) {
    struct window *window = batch->pending.window;
    struct target *target = batch->pending.target;
    bool gains = batch->kinds & UPDATE_KINDS || batch->size + batch->header.fetched_size <=
                                                    batch->run_count * MOST_BYTES_PER_OFFERED_RUN;
    if (gains && mailbox_is_promising(window, target) && mailbox_offer_batch(batch)) return true;
    if ((window_has_active_targets(window) && batch_kernel_cost(batch) > CHEAP_BATCH) ||
        (batch->run_count > MANY_RUNS && target->control->has_thread))
        return false;
    if (batch->run_count > MANY_RUNS) window_call_for_thread(window, target);
    if (!carry_out(batch)) return false;
    doorbell_fence(); /* the batch is complete now, so no later load may overtake its stores */
    counters_of(window_engine(window))->rma_cross_copies++;
    return true;
}

enum copy_outcome cross_copy_batch(struct rma_batch *batch) {
    struct window *window = batch->pending.window;
    struct target *target = batch->pending.target;
    if (needs_server(target, batch->kinds) ||
        (window->flavor == MPI_WIN_FLAVOR_DYNAMIC && !is_all_listed(batch)))
        return COPY_DECLINED;
    bool updates = batch->kinds & UPDATE_KINDS;
    if (updates && !update_try_lock(window, target)) {
        sched_yield(); /* the holder may be waiting for this CPU */
        return COPY_BLOCKED;
    }
    bool is_done = copy_batch(batch);
    if (updates) update_unlock(target);
    if (is_done) note_copy(window);
    return is_done ? COPY_DONE : COPY_DECLINED;
}
