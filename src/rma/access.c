/* Puts, gets and accumulates: their checks, and all there is to them when the target is direct. */
#include "base/cpu.h"
#include "rma/epoch.h"
#include "rma/remote.h"
#include "rma/update.h"

#include <stdlib.h>

/* How much of an array is updated under one hold of the mutex. */
enum { STAGE_BYTES = 8 << 10 };

/* Requests */

struct rma_request {
    struct request request;
    struct join join;
    int peer;
};

static void request_free_record(struct request *request) {
    free(container_of(request, struct rma_request, request));
}

static void request_describe(struct request *request, struct wait_account *account) {
    account_add_peer(account, container_of(request, struct rma_request, request)->peer);
    account_add_text(account, "for an operation on %s",
                     container_of(request->owner, struct window, object)->comm->scope.name);
}

static void request_settle(struct request *request) {
    if (request->status.error)
        error_explain(request->status.error, "the target has not attached all of that memory");
}

static void request_joined(struct join *join) {
    struct rma_request *made = container_of(join, struct rma_request, join);
    if (join->failed) made->request.status.error = MPI_ERR_RMA_RANGE;
    request_complete(&made->request);
}

static int request_make(struct window *window, int rank, struct rma_request **result) {
    static const struct request_kind kind = {
        .free = request_free_record, .describe = request_describe, .settle = request_settle};
    struct rma_request *made = malloc(sizeof *made);
    if (!made) return error_no_memory("a request");
    int error = request_init(&made->request, &kind, &window->object);
    if (error) {
        free(made);
        return error;
    }
    made->join = (struct join){1, false, request_joined};
    made->peer = window->comm->messages.group->peers[rank == MPI_PROC_NULL ? window->rank : rank];
    *result = made;
    return MPI_SUCCESS;
}

/* Checks */

COLD static int refuse_range(const struct target *target, const struct place *place) {
    return error_raise(place->displacement < 0 ? MPI_ERR_DISP : MPI_ERR_RMA_RANGE,
                       "%lld of %s at displacement %lld do not lie within the window of rank %d, "
                       "which has %lld bytes in units of %lld",
                       (long long)place->count, datatype_describe(place->type),
                       (long long)place->displacement, place->rank, (long long)target->size,
                       (long long)target->unit);
}

/* Describes the place with an offset in the window for a base. */
static int locate(struct window *window, const struct place *place, struct buffer *found) {
    const struct target *target = &window->targets[place->rank];
    int64_t low, high;
    wide_int offset = (wide_int)place->displacement * target->unit;
    bool fits = datatype_span(place->type, place->count, &low, &high);
    if (window->flavor != MPI_WIN_FLAVOR_DYNAMIC && low != high)
        fits &= offset + low >= 0 && offset + high <= target->size;
    if (unlikely(!fits)) return refuse_range(target, place);
    *found = buffer_of((void *)(uintptr_t)offset, place->count, place->type);
    return MPI_SUCCESS;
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

/* Direct targets */

static void copy(const struct buffer *to, const struct buffer *from, int64_t size) {
    if (likely(to->type->dense && from->type->dense))
        copy_bytes(buffer_start(to), buffer_start(from), (size_t)size);
    else
        buffer_copy(to, from, size);
}

static void update_directly(struct window *window, const struct access *access,
                            const struct buffer *memory) {
    const struct buffer *origin = access->origin, *result = access->result;
    const struct datatype *element = memory->type->element;
    int64_t step = STAGE_BYTES - (element ? STAGE_BYTES % element->size : 0);
    char operands[STAGE_BYTES], results[STAGE_BYTES];
    for (int64_t offset = access->from; offset < access->to; offset += step) {
        int64_t size = min64(step, access->to - offset);
        const char *operand = origin ? operands : NULL;
        if (origin && buffer_is_contiguous(origin))
            operand = buffer_byte(origin, offset);
        else if (origin)
            buffer_pack(origin, offset, operands, size);
        update_apply(window, window->targets[access->rank].control, access->op, memory, offset,
                     size, operand, result ? results : NULL);
        if (result) buffer_unpack(result, offset, results, size);
    }
}

static int perform(struct window *window, const struct access *access) {
    const struct target *target = &window->targets[access->rank];
    if (!target->is_direct) return remote_access(window, access);
    if (access->from == access->to) return MPI_SUCCESS;
    struct buffer memory = access->target;
    memory.base = (void *)((uintptr_t)target->base + (uintptr_t)memory.base);
    if (access->kind == COMMAND_PUT) {
        copy(&memory, access->origin, access->to);
        window->has_plain_stores = true;
    } else if (access->kind == COMMAND_GET) {
        copy(access->result, &memory, access->to);
    } else if (access->kind == COMMAND_UPDATE) {
        update_directly(window, access, &memory);
    } else {
        update_swap(window, target->control, buffer_start(&memory), access->to,
                    access->origin->base, access->expected, access->result->base);
    }
    return MPI_SUCCESS;
}

/* Every operation */

static int prepare(struct window *window, struct access *access, const struct place *place) {
    TRY(window_check_rank(window, place->rank));
    if (unlikely(!target_is_ready(window, &window->targets[place->rank])))
        TRY(window_open_target(window, place->rank));
    TRY(locate(window, place, &access->target));
    int64_t size = buffer_size(&access->target);
    access->rank = place->rank;
    access->to = access->origin ? buffer_size(access->origin) : size;
    TRY(check_room("origin's", access->to, "target's", size));
    return access->result ? check_room("target's", size, "result's", buffer_size(access->result))
                          : MPI_SUCCESS;
}

/* As in a send and receive, the origin may have less than the target has room for. The rest of the
 * target is then only fetched. */
static int perform_whole(struct window *window, struct access *access) {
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

static int issue(struct window *window, struct access *access, const struct place *place,
                 struct request **request) {
    bool has_target = place->rank != MPI_PROC_NULL;
    if (likely(has_target)) TRY(prepare(window, access, place));
    if (likely(!request)) return has_target ? perform_whole(window, access) : MPI_SUCCESS;

    struct rma_request *made;
    TRY(request_make(window, place->rank, &made));
    access->join = &made->join;
    int error = has_target ? perform_whole(window, access) : MPI_SUCCESS;
    window_order_reads(); /* the request of a direct operation is complete at once */
    *request = &made->request;
    join_release(&made->join);
    if (error)
        request_free(request);
    else
        window_keep_moving(window);
    return error;
}

int window_put(struct window *window, struct buffer origin, struct place place,
               struct request **request) {
    return issue(window, &(struct access){.kind = COMMAND_PUT, .origin = &origin}, &place, request);
}

int window_get(struct window *window, struct buffer result, struct place place,
               struct request **request) {
    return issue(window, &(struct access){.kind = COMMAND_GET, .result = &result}, &place, request);
}

int window_accumulate(struct window *window, struct buffer origin, struct place place,
                      const struct op *op, struct request **request) {
    if (op == op_named(HANDLE_NO_OP))
        return error_raise(MPI_ERR_OP, "MPI_NO_OP is only for the calls that also fetch");
    TRY(check_operands(op, origin.type, &place));
    struct access access = {.kind = COMMAND_UPDATE, .origin = &origin, .op = op};
    return issue(window, &access, &place, request);
}

int window_get_accumulate(struct window *window, struct buffer origin, struct buffer result,
                          struct place place, const struct op *op, struct request **request) {
    bool only_reads = op == op_named(HANDLE_NO_OP);
    if (!only_reads) TRY(check_operands(op, origin.type, &place));
    if (result.type != origin.type) TRY(check_operands(op, result.type, &place));
    struct access access = {
        .kind = COMMAND_UPDATE, .origin = only_reads ? NULL : &origin, .result = &result, .op = op};
    return issue(window, &access, &place, request);
}

static int check_single(const struct datatype *type, bool has_buffers) {
    if (!type->predefined)
        return error_raise(MPI_ERR_TYPE, "this call takes one item of a predefined datatype");
    return has_buffers ? MPI_SUCCESS : error_raise(MPI_ERR_BUFFER, "a buffer is NULL");
}

static NOINLINE int fetch_and_op(struct window *window, const void *origin, void *result,
                                 struct datatype *type, int rank, int64_t displacement,
                                 const struct op *op) {
    bool has_buffers = result && (origin || op == op_named(HANDLE_NO_OP));
    TRY(check_single(type, has_buffers || rank == MPI_PROC_NULL));
    return window_get_accumulate(window, buffer_of(origin, 1, type), buffer_of(result, 1, type),
                                 place_of(rank, displacement, 1, type), op, NULL);
}

#define ADD_ATOMICALLY(type, word, origin, result)                                                 \
    do {                                                                                           \
        type value;                                                                                \
        memcpy(&value, origin, sizeof value);                                                      \
        value = __atomic_fetch_add((type *)(word), value, __ATOMIC_SEQ_CST);                       \
        memcpy(result, &value, sizeof value);                                                      \
    } while (0)

/* False unless the word is aligned, and may be accessed directly now. */
static ALWAYS_INLINE bool add_to_word(struct window *window, const struct target *target,
                                      int64_t displacement, size_t size, const void *origin,
                                      void *result) {
    int64_t offset;
    if (unlikely(!target->is_direct || !target_is_ready(window, target) ||
                 __builtin_mul_overflow(displacement, target->unit, &offset) || offset < 0 ||
                 (uint64_t)offset + size > (uint64_t)target->size))
        return false;
    char *word = target->base + offset;
    struct control *own = window->control;
    if (unlikely((uintptr_t)word % size || !update_begin_atomic(own, target->control)))
        return false;
    if (size == 8)
        ADD_ATOMICALLY(uint64_t, word, origin, result);
    else
        ADD_ATOMICALLY(uint32_t, word, origin, result);
    update_end_atomic(own);
    return true;
}

/* A shared counter is what this call is mostly for, and takes one instruction. */
int window_fetch_and_op(struct window *window, const void *origin, void *result,
                        struct datatype *type, int rank, int64_t displacement,
                        const struct op *op) {
    if (likely(op == op_named(HANDLE_SUM) && type->family == FAMILY_INTEGER && origin && result &&
               (unsigned)rank < (unsigned)window->size)) {
        const struct target *target = &window->targets[rank];
        if (likely(type->size == 8)
                ? add_to_word(window, target, displacement, 8, origin, result)
                : type->size == 4 && add_to_word(window, target, displacement, 4, origin, result))
            return MPI_SUCCESS;
    }
    return fetch_and_op(window, origin, result, type, rank, displacement, op);
}

int window_compare_and_swap(struct window *window, const void *origin, const void *compare,
                            void *result, struct datatype *type, int rank, int64_t displacement) {
    TRY(check_single(type, (origin && compare && result) || rank == MPI_PROC_NULL));
    if (type->family != FAMILY_INTEGER && type->family != FAMILY_LOGICAL &&
        type->family != FAMILY_BYTE)
        return error_raise(MPI_ERR_TYPE,
                           "%s cannot be compared; give an integer, logical or byte type",
                           datatype_describe(type));
    struct buffer desired = buffer_of(origin, 1, type), old = buffer_of(result, 1, type);
    struct access access = {
        .kind = COMMAND_SWAP, .origin = &desired, .result = &old, .expected = compare};
    return issue(window, &access, &(struct place){rank, displacement, 1, type}, NULL);
}
