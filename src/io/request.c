/* An access as a request. A collective one is a chain of stages, each of which starts one exchange
 * and names the stage to follow it, so the blocking and nonblocking calls are the same code:
 *
 *   share_summaries -> decide -> open_round -> describe -> exchange -> close_round
 *                                    ^------------- end_or_continue <-------'
 *
 * An independent access is a single stage. Stages make datatypes, so their task takes the whole
 * process, and gives that up during each system call. For a nonblocking access that is not small
 * the task runs on the thread of worker.h, while the progress thread moves the messages.
 *
 * Each round starts at the lowest byte that any member has left, so gaps in the file cost nothing.
 * A file's collective accesses run one at a time, in the order in which they were started. */
#include "coll/schedule/request.h"
#include "base/report.h"
#include "coll/coll.h"
#include "coll/collective.h"
#include "config/parameters.h"
#include "io/agreement.h"
#include "io/representation.h"
#include "io/round.h"
#include "io/worker.h"
#include "observe/counters.h"
#include "p2p/p2p.h"

#include <stdlib.h>

enum {
    SMALL_RUN = 32 << 10, /* longer runs are worth a system call each */
    /* The same where such a call only copies to or from one host's cache. Writers take turns. */
    SMALL_LOCAL_READ = 4 << 10,
    SMALL_LOCAL_WRITE = 16 << 10,
    SAMPLED_RUNS = 16,
    SMALL_ACCESS = 64 << 10, /* is copied in about the time that waking a thread takes */
    NARROWEST_DOMAIN = 64 << 10,
};

/* What a member tells the others at the start. */
struct access_summary {
    int64_t ranked_error;
    int64_t low, high, size; /* the bounds are valid if it is ascending */
    int32_t ascending, has_small_runs;
};

struct io_request;
typedef void io_stage(struct io_request *operation);

struct io_request {
    struct request request;
    struct task task;
    bool is_on_worker;
    struct list node; /* in one of the file's two lists */
    struct io_access access;
    io_stage *next;
    struct request *awaited;

    int64_t ranked_error; /* this member's first error; in the end, the one that all agree on */
    struct saved_sentence sentence;
    int rank;

    struct access_summary summary, *summaries;
    int64_t high; /* of all members' data */
    int64_t
        outcome[2]; /* after a round: the ranked error, and minus the lowest byte that is left */
    struct two_phase_round round;
};

static void note(struct io_request *operation, int error) {
    if (!error || operation->ranked_error) return;
    operation->ranked_error = ranked_error_of(error, operation->rank);
    sentence_save(&operation->sentence, error);
}

static struct buffer words(const void *base, int64_t count) {
    return buffer_of(base, count, datatype_named(HANDLE_INT64_T));
}

static void run_collective(struct io_request *operation, struct collective call, io_stage *next) {
    int error = collective_run(file_team(operation->access.file), &call, FORM_NONBLOCKING,
                               &operation->awaited);
    note(operation, error);
    operation->next = error ? NULL : next;
}

static void run_schedule(struct io_request *operation, struct schedule *schedule, io_stage *next) {
    int error = schedule_make_request(schedule, NULL, false, &operation->awaited);
    note(operation, error);
    operation->next = error ? NULL : next;
}

/* Every member gets the error in the words of the one that met it. */
static void share_error(struct io_request *operation, int64_t ranked_error) {
    struct buffer text = buffer_of_bytes(&operation->sentence, sizeof operation->sentence);
    operation->ranked_error = ranked_error;
    run_collective(
        operation,
        (struct collective){COLL_BCAST, .out.each = text, .root = ranked_error_rank(ranked_error)},
        NULL);
}

static io_stage open_round;

static void end_or_continue(struct io_request *operation) {
    struct io_access *access = &operation->access;
    if (operation->outcome[0]) {
        share_error(operation, operation->outcome[0]);
        return;
    }
    access->moved = operation->round.end - access->range.begin;
    operation->round.start = -operation->outcome[1];
    if (operation->round.start < INT64_MAX) operation->next = open_round;
}

/* No member leaves before this reduction, so each can then read what it wrote. */
static void close_round(struct io_request *operation) {
    struct two_phase_round *round = &operation->round;
    const struct view_range *range = &operation->access.range;
    if (!operation->ranked_error) note(operation, round_store(round));
    round_clear(round);
    operation->outcome[0] = operation->ranked_error;
    operation->outcome[1] =
        round->end < range->end ? -view_range_address(range, round->end) : -INT64_MAX;
    struct buffer outcome = words(operation->outcome, LENGTH_OF(operation->outcome));
    struct buffer in_place = words(MPI_IN_PLACE, outcome.count);
    run_collective(operation,
                   (struct collective){COLL_ALLREDUCE, .in.each = in_place, .out.each = outcome,
                                       .op = op_named(HANDLE_MAX)},
                   end_or_continue);
}

static void exchange(struct io_request *operation) {
    struct schedule schedule;
    schedule_init(&schedule, NULL, NULL);
    note(operation,
         round_exchange(&operation->round, &schedule, ranked_error_class(operation->ranked_error)));
    run_schedule(operation, &schedule, close_round);
}

static void describe(struct io_request *operation) {
    struct schedule schedule;
    schedule_init(&schedule, NULL, NULL);
    note(operation, round_describe(&operation->round, &schedule));
    run_schedule(operation, &schedule, exchange);
}

/* Domains meet where stripes do, or else pages, so that no two aggregators share one. */
static void place_domains(struct two_phase_round *round, int64_t high) {
    const struct file *file = round->access->file;
    const struct file_hints *hints = &file->hints;
    int64_t unit = hints->striping.unit, servers = hints->striping.factor;
    int64_t count = hints->aggregator_count;
    if (!unit) unit = min64(hints->buffer_size & -hints->buffer_size, LARGEST_PAGE);
    round->start -= round->start % unit;
    int64_t share = max64((high - round->start - 1) / count + 1, NARROWEST_DOMAIN);
    round->width =
        min64((min64(share, hints->buffer_size) - 1) / unit * unit + unit, hints->buffer_size);
    /* Lustre widens a writer's lock over all that one server holds of the file. So across hosts the
     * stripes are dealt to the aggregators as they are to the servers, the same way in each round.
     */
    if (round->access->writing && file->host_count > 1 && servers > 1 && count > 1 &&
        (count % servers == 0 || servers % count == 0)) {
        round->width = unit;
        round->first_aggregator = round->start / unit % count;
    }
}

static void open_round(struct io_request *operation) {
    struct two_phase_round *round = &operation->round;
    place_domains(round, operation->high);
    counters_of(process_engine)->io_rounds++;
    note(operation, round_cut(round));
    run_collective(operation,
                   (struct collective){COLL_ALLTOALL, .in.each = words(round->sizes_out, 1),
                                       .out.each = words(round->sizes_in, 1)},
                   describe);
}

static void move_alone(struct io_request *operation) {
    note(operation, access_move_alone(&operation->access));
}

/* As after an aggregated write, no member leaves before all the data is in the file. */
static void move_unaggregated(struct io_request *operation) {
    move_alone(operation);
    if (operation->access.writing)
        run_collective(operation, (struct collective){.kind = COLL_BARRIER}, NULL);
}

/* Aggregating pays if runs are small, and the members' data interleaves or joins up. */
static void decide(struct io_request *operation) {
    const struct file *file = operation->access.file;
    struct access_summary all = {.low = INT64_MAX, .ascending = true};
    wide_int spans = 0, sizes = 0;
    int holders = 0;
    for (int rank = 0; rank < file_team(file)->size; rank++) {
        const struct access_summary *one = &operation->summaries[rank];
        all.ranked_error = max64(all.ranked_error, one->ranked_error);
        if (one->size == 0) continue;
        all.low = min64(all.low, one->low);
        all.high = max64(all.high, one->high);
        all.ascending &= one->ascending;
        all.has_small_runs |= one->has_small_runs;
        spans += one->high - one->low;
        sizes += one->size;
        holders++;
    }
    int64_t span = all.high - all.low;
    bool pays = holders > 1 && all.has_small_runs && (spans > span || sizes >= span);
    bool forced = CHOICE_ENABLE == (operation->access.writing ? file->hints.aggregate_writes
                                                              : file->hints.aggregate_reads);
    operation->round.start = all.low;
    operation->high = all.high;
    if (all.ranked_error)
        share_error(operation, all.ranked_error);
    else if (holders > 0 && all.ascending && (pays || forced))
        operation->next = open_round;
    else
        move_unaggregated(operation);
}

static int summarize(struct io_access *access, struct access_summary *summary) {
    struct view_range *range = &access->range;
    if (!access->writing && range->ascending && range->begin < range->end) {
        int64_t file_size;
        TRY(storage_size(access->file, &file_size));
        range->end = view_range_find(range, file_size);
    }
    summary->size = range->end - range->begin;
    if (summary->size == 0) return MPI_SUCCESS;
    struct run runs[SAMPLED_RUNS];
    int count = buffer_runs(&range->tiles, range->begin, summary->size, runs, SAMPLED_RUNS);
    int64_t sampled = 0;
    for (int i = 0; i < count; i++) sampled += runs[i].size;
    summary->low = view_range_address(range, range->begin);
    summary->high = view_range_address(range, range->end - 1) + 1;
    summary->ascending = range->ascending;
    bool is_local = access->file->host_count == 1 && !access->file->hints.striping.unit;
    int64_t local_run = access->writing ? SMALL_LOCAL_WRITE : SMALL_LOCAL_READ;
    summary->has_small_runs = sampled < count * (is_local ? local_run : SMALL_RUN);
    return MPI_SUCCESS;
}

static void share_summaries(struct io_request *operation) {
    struct access_summary *summary = &operation->summary;
    if (!operation->ranked_error) note(operation, summarize(&operation->access, summary));
    summary->ranked_error = operation->ranked_error;
    run_collective(
        operation,
        (struct collective){COLL_ALLGATHER, .in.each = buffer_of_bytes(summary, sizeof *summary),
                            .out.each = buffer_of_bytes(operation->summaries, sizeof *summary)},
        decide);
}

static struct io_request *first_operation(const struct file *file) {
    return container_of(file->operations.next, struct io_request, node);
}

static void resume(struct io_request *operation) {
    if (operation->is_on_worker)
        io_worker_submit(&operation->task);
    else
        task_schedule(process_engine, &operation->task);
}

static void finish(struct io_request *operation) {
    struct file *file = operation->access.file;
    struct status *status = &operation->request.status;
    if (operation->summaries) round_clear(&operation->round);
    note(operation,
         access_finish(&operation->access, ranked_error_class(operation->ranked_error), status));
    status->error = ranked_error_class(operation->ranked_error);
    list_remove(&operation->node);
    if (operation->summaries && operation->is_on_worker) progress_thread_stop();
    if (operation->summaries && !list_is_empty(&file->operations)) resume(first_operation(file));
    request_complete(&operation->request);
}

static void exchange_done(struct request *request) {
    resume(request->context);
}

static void run_stages(struct io_request *operation) {
    for (;;) {
        struct request *awaited = operation->awaited;
        if (awaited && awaited->state == REQUEST_PENDING) {
            awaited->context = operation;
            awaited->on_complete = exchange_done;
            return;
        }
        if (awaited) {
            if (awaited->kind->settle) awaited->kind->settle(awaited);
            note(operation, awaited->status.error);
            /* After these errors messages are missing, which the next stage would need. */
            if (awaited->status.error == MPI_ERR_NO_MEM || error_is_fault(awaited->status.error))
                operation->next = NULL;
            request_destroy(awaited);
            operation->awaited = NULL;
        }
        io_stage *next = operation->next;
        if (!next) break;
        operation->next = NULL;
        next(operation);
    }
    finish(operation);
}

static void advance(struct task *task) {
    struct io_request *operation = container_of(task, struct io_request, task);
    /* Any stage may call the functions of a representation that the program has registered. */
    if (operation->access.file->view.representation->kind == REPRESENTATION_USER &&
        task_defer_to_program(process_engine, task))
        return;
    /* Stages make datatypes, which needs the whole process. */
    channel_set held = call_hold(WHOLE_PROCESS);
    run_stages(operation);
    call_hold(held);
}

/* Only the first of a file's collective accesses waits for other ranks; the rest wait for it. */
static void describe_queue(void *subject, struct wait_account *account) {
    const struct file *file = subject;
    struct request *awaited =
        list_is_empty(&file->operations) ? NULL : first_operation(file)->awaited;
    if (awaited && awaited->state == REQUEST_PENDING)
        awaited->kind->describe(awaited, account);
    else
        account_add_outside(account);
}

static bool queue_is_empty(void *subject) {
    const struct file *file = subject;
    return list_is_empty(&file->operations) && list_is_empty(&file->independents);
}

/* An access that needs a lost member completes with an error. */
int file_drain(struct file *file) {
    static const struct wait_kind DRAINED = {queue_is_empty, describe_queue, NULL};
    return wait_until(process_engine, &DRAINED, file);
}

static struct io_request *operation_of(struct request *request) {
    return container_of(request, struct io_request, request);
}

static void describe_request(struct request *request, struct wait_account *account) {
    if (operation_of(request)->summaries)
        describe_queue(operation_of(request)->access.file, account);
    else
        account_add_outside(account);
}

static void settle(struct request *request) {
    const struct io_request *operation = operation_of(request);
    if (operation->ranked_error)
        ranked_error_raise(operation->ranked_error, operation->rank, &operation->sentence);
}

static void free_request(struct request *request) {
    free(operation_of(request));
}

/* One block holds the operation and its arrays, which have an entry for each of `ranks`. */
static struct io_request *operation_allocate(const struct io_access *access, int ranks) {
    size_t entry =
        sizeof(struct access_summary) + sizeof(struct round_member) + 2 * sizeof(int64_t);
    struct io_request *operation = calloc(1, sizeof *operation + ranks * entry);
    if (!operation) return NULL;
    operation->task = (struct task){.run = advance, .needs_process = true};
    operation->access = *access;
    operation->rank = file_team(access->file)->rank;
    operation->next = move_alone;
    if (ranks == 0) return operation;
    struct two_phase_round *round = &operation->round;
    operation->next = share_summaries;
    operation->summaries = (struct access_summary *)(operation + 1);
    round->access = &operation->access;
    round->team = &access->file->comm->messages;
    round->members = (struct round_member *)(operation->summaries + ranks);
    round->sizes_out = (int64_t *)(round->members + ranks);
    round->sizes_in = round->sizes_out + ranks;
    return operation;
}

/* Whether the access takes a few system calls, which a cache is likely to serve. */
static bool is_small(const struct io_access *access) {
    struct run runs[SAMPLED_RUNS];
    int64_t size = access->range.end - access->range.begin;
    return size == 0 || (size < SMALL_ACCESS && access->file->nfs == NFS_PLAIN &&
                         buffer_runs(&access->range.tiles, access->range.begin, size, runs,
                                     SAMPLED_RUNS) < SAMPLED_RUNS);
}

/* The library's threads may not wait for the lock of atomic mode, or call the program's
 * conversions. */
static void move_to_background(struct io_request *operation) {
    struct file *file = operation->access.file;
    if (!parameters.mpi_async_progress || file->atomic ||
        file->view.representation->kind == REPRESENTATION_USER)
        return;
    progress_expect();
    if (is_small(&operation->access)) return;
    int error = io_worker_start();
    if (!error && operation->summaries) error = progress_thread_start();
    operation->is_on_worker = !error;
    if (error)
        report_warning("file-thread", "%s; nonblocking file accesses run inside MPI calls",
                       error_sentence(error));
}

int io_request_start(struct io_access *access, enum io_request_form form, int error,
                     struct request **request) {
    static const struct request_kind KIND = {
        .free = free_request, .describe = describe_request, .settle = settle};
    struct file *file = access->file;
    bool collective = form != IO_INDEPENDENT;
    struct io_request *operation =
        operation_allocate(access, collective ? file_team(file)->size : 0);
    if (!operation) return access_finish(access, error_no_memory("a file's request"), NULL);
    note(operation, error);
    error = request_init(&operation->request, &KIND, &file->object);
    if (error) {
        free(operation);
        return access_finish(access, error, NULL);
    }
    *request = &operation->request;
    if (form != IO_BLOCKING_COLLECTIVE) move_to_background(operation);
    list_append(collective ? &file->operations : &file->independents, &operation->node);
    if (collective && first_operation(file) != operation) return MPI_SUCCESS;
    if (operation->is_on_worker)
        resume(operation);
    else
        advance(&operation->task);
    return MPI_SUCCESS;
}

int io_request_wait(struct request *request, struct status *status) {
    TRY(request_await(request));
    settle(request);
    int error = request->status.error;
    if (status) *status = request->status;
    request_destroy(request);
    return error;
}
