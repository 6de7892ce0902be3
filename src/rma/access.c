/* Puts, gets and accumulates: their checks, and the choice between a direct and a remote target. */
#include "rma/access.h"

#include "rma/access_request.h"
#include "rma/direct.h"
#include "rma/epoch.h"
#include "rma/remote.h"

COLD static int refuse_range(const struct target *target, const struct place *place) {
    return error_raise(place->displacement < 0 ? MPI_ERR_DISP : MPI_ERR_RMA_RANGE,
                       "%lld of %s at displacement %lld do not lie within the window of rank %d, "
                       "which has %lld bytes in units of %lld",
                       (long long)place->count, datatype_describe(place->type),
                       (long long)place->displacement, place->rank, (long long)target->size,
                       (long long)target->unit);
}

static ALWAYS_INLINE bool locate(const struct window *window, const struct place *place,
                                 struct rma_access *access) {
    int64_t low, high;
    wide_int offset = (wide_int)place->displacement * access->member->unit;
    bool fits = datatype_span(place->type, place->count, &low, &high);
    if (window->flavor != MPI_WIN_FLAVOR_DYNAMIC && low != high)
        fits &= offset + low >= 0 && offset + high <= access->member->size;
    access->offset = (int64_t)offset;
    access->target = buffer_of(NULL, place->count, place->type);
    return fits;
}

/* The access does not fit every member's window, so it must wait to hear of its target's own. */
COLD static int locate_exactly(struct window *window, const struct place *place,
                               struct rma_access *access) {
    TRY(remote_await_description(window, access->member));
    return locate(window, place, access) ? MPI_SUCCESS : refuse_range(access->member, place);
}

static int check_room(const char *from, int64_t size, const char *to, int64_t room) {
    if (likely(size <= room)) return MPI_SUCCESS;
    return error_raise(MPI_ERR_TYPE,
                       "the %s count and datatype make %lld bytes, but the %s ones hold only %lld",
                       from, (long long)size, to, (long long)room);
}

/* Types with two names, such as MPI_LONG and MPI_INT64_T, may mix. */
static int check_operands(const struct op *op, const struct datatype *own,
                          const struct place *place) {
    const struct datatype *target = place->type;
    bool is_empty = place->count == 0 || own->size == 0 || target->size == 0;
    if (is_empty && !op->user.function) return MPI_SUCCESS;
    TRY(op_check_one_sided(op, target));
    const struct datatype *ours = own->element, *theirs = target->element;
    if (ours == theirs || op == op_named(HANDLE_REPLACE) || op == op_named(HANDLE_NO_OP) ||
        (ours && ours->family == theirs->family && ours->format == theirs->format &&
         ours->size == theirs->size))
        return MPI_SUCCESS;
    return error_raise(MPI_ERR_TYPE,
                       "an accumulate needs one predefined type at both ends, but the origin has "
                       "%s and the target %s",
                       ours ? datatype_describe(ours) : "several", datatype_describe(theirs));
}

static int perform(struct window *window, const struct rma_access *access) {
    if (!access->member->is_direct) return remote_access(window, access);
    return direct_access(window, access);
}

static int prepare(struct window *window, struct rma_access *access, const struct place *place) {
    TRY(window_check_rank(window, place->rank));
    access->member = window_target(window, place->rank);
    if (unlikely(!target_is_ready(window, access->member)))
        TRY(window_open_target(window, access->member));
    if (unlikely(!locate(window, place, access))) TRY(locate_exactly(window, place, access));
    int64_t size = buffer_size(&access->target);
    access->to = access->origin ? buffer_size(access->origin) : size;
    TRY(check_room("origin's", access->to, "target's", size));
    return access->result ? check_room("target's", size, "result's", buffer_size(access->result))
                          : MPI_SUCCESS;
}

/* As in a send and receive, the origin may have less data than the target has room for. An
 * accumulate that fetches must then still fetch the rest of the target, which takes a second
 * access. */
static int perform_whole(struct window *window, struct rma_access *access) {
    TRY(perform(window, access));
    if (likely(access->kind != COMMAND_UPDATE || !access->result ||
               access->to == buffer_size(&access->target)))
        return MPI_SUCCESS;
    access->from = access->to;
    access->to = buffer_size(&access->target);
    access->origin = NULL;
    access->op = op_named(HANDLE_NO_OP);
    return perform(window, access);
}

int access_issue(struct window *window, struct rma_access *access, const struct place *place,
                 struct request **request) {
    bool has_target = place->rank != MPI_PROC_NULL;
    if (likely(has_target)) TRY(prepare(window, access, place));
    if (likely(!request)) return has_target ? perform_whole(window, access) : MPI_SUCCESS;

    struct access_request *made;
    TRY(access_request_make(window, place->rank, &made));
    access->completion = &made->completion;
    int error = has_target ? perform_whole(window, access) : MPI_SUCCESS;
    window_order_reads(); /* the request of a direct operation is complete at once */
    *request = &made->request;
    completion_finish(&made->completion, MPI_SUCCESS);
    if (error)
        request_free(request);
    else
        window_keep_moving(window);
    return error;
}

NOINLINE int window_put_slowly(struct window *window, struct buffer origin, struct place place,
                               struct request **request) {
    return access_issue(window, &(struct rma_access){.kind = COMMAND_PUT, .origin = &origin},
                        &place, request);
}

NOINLINE int window_get_slowly(struct window *window, struct buffer result, struct place place,
                               struct request **request) {
    return access_issue(window, &(struct rma_access){.kind = COMMAND_GET, .result = &result},
                        &place, request);
}

int window_accumulate(struct window *window, struct buffer origin, struct place place,
                      const struct op *op, struct request **request) {
    if (op == op_named(HANDLE_NO_OP))
        return error_raise(MPI_ERR_OP, "MPI_NO_OP is only for the calls that also fetch");
    TRY(check_operands(op, origin.type, &place));
    /* Programs scatter single items by the million, as into a histogram. */
    char *operand = NULL, *item = NULL;
    if (!request && buffer_size(&origin) > 0 && place.count == 1 &&
        direct_addresses(window, &origin, &place, &operand, &item)) {
        struct buffer memory = buffer_of(item, 1, place.type);
        return update_apply(window,
                            &(struct update){window_recent_target(window, place.rank), op, &memory,
                                             .size = place.type->size, .operand = operand});
    }
    struct rma_access access = {.kind = COMMAND_UPDATE, .origin = &origin, .op = op};
    return access_issue(window, &access, &place, request);
}

int window_get_accumulate(struct window *window, struct buffer origin, struct buffer result,
                          struct place place, const struct op *op, struct request **request) {
    bool only_reads = op == op_named(HANDLE_NO_OP);
    if (!only_reads) TRY(check_operands(op, origin.type, &place));
    if (result.type != origin.type) TRY(check_operands(op, result.type, &place));
    struct rma_access access = {
        .kind = COMMAND_UPDATE, .origin = only_reads ? NULL : &origin, .result = &result, .op = op};
    return access_issue(window, &access, &place, request);
}
