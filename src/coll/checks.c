#include "coll/checks.h"

#include "base/tolerate.h"
#include "config/parameters.h"

static bool has_data(struct buffer buffer) {
    return buffer_size(&buffer) > 0;
}

static COLD int refuse_in_place(const char *name) {
    return error_raise(MPI_ERR_BUFFER, "%s may not be MPI_IN_PLACE here; give a buffer", name);
}

int collective_check_in_place(const struct team *team, const struct collective *call) {
    bool possible = !team_is_inter(team) && !collective_is_by_edges(call);
    bool scatters = call->kind == COLL_SCATTER;
    bool gives = collective_gives(team, call), gets = collective_gets(team, call);
    if (gives && blocks_in_place(&call->in) &&
        !(possible && !scatters && (gets || call->kind == COLL_EXSCAN)))
        return refuse_in_place("sendbuf");
    if (gets && blocks_in_place(&call->out) && !(possible && scatters && gives))
        return refuse_in_place(call->kind == COLL_BCAST ? "buffer" : "recvbuf");
    return MPI_SUCCESS;
}

/* MPI_BOTTOM is NULL too, so NULL is wrong only if the data would start at address zero. */
static int check_address(struct buffer buffer, const char *name) {
    if (!buffer_starts_at_null(&buffer) || !has_data(buffer)) return MPI_SUCCESS;
    return error_raise(MPI_ERR_BUFFER, "%s is NULL, but has data; give a buffer", name);
}

static int check_blocks(const struct blocks *blocks, int count, const char *name) {
    if (!blocks->varied || !buffer_is_bottom(&blocks->each)) return MPI_SUCCESS;
    for (int i = 0; i < count; i++) {
        struct buffer block = block_at(blocks, i);
        /* Only the displacements of a w form, which are in bytes, can make up an address. */
        if (!blocks->types) block = buffer_slice(blocks->each, 0, block.count);
        TRY(check_address(block, name));
    }
    return MPI_SUCCESS;
}

/* The operands of a reduce-scatter, as one buffer. */
static struct buffer all_operands(const struct team *team, const struct collective *call) {
    struct buffer all = collective_source(call)->each;
    all.count *= team->size;
    for (int rank = 0; call->out.varied && rank < team->size; rank++)
        all.count += call->out.counts[rank];
    return all;
}

/* This covers the buffers that no single count describes; the binding has checked the others. */
static int check_addresses(const struct team *team, const struct collective *call) {
    if (call->kind == COLL_REDUCE_SCATTER) {
        struct buffer own = call->out.each;
        if (call->out.varied) own.count = call->out.counts[team->rank];
        TRY(check_address(own, "recvbuf"));
        return check_address(all_operands(team, call), "the buffer of operands");
    }
    if (call->kind == COLL_EXSCAN && blocks_in_place(&call->in))
        return check_address(call->out.each, "recvbuf");
    int peers = team->remote->size;
    if (collective_gives(team, call))
        TRY(check_blocks(&call->in, collective_blocks_in(call, peers), "sendbuf"));
    if (!collective_gets(team, call)) return MPI_SUCCESS;
    return check_blocks(&call->out, collective_blocks_out(call, peers), "recvbuf");
}

static bool start_together(struct buffer a, struct buffer b) {
    return buffers_share_address(&a, &b) && has_data(a) && has_data(b) &&
           a.type->true_lb == b.type->true_lb;
}

/* Whether the program has passed the same memory twice, where it could have said MPI_IN_PLACE. */
static bool is_aliased(const struct team *team, const struct collective *call) {
    const struct blocks *in = &call->in, *out = &call->out;
    if (team_is_inter(team) || blocks_in_place(in) || blocks_in_place(out) ||
        !collective_gives(team, call) ||
        (!collective_gets(team, call) && call->kind != COLL_EXSCAN))
        return false;
    switch (call->kind) {
    case COLL_GATHER:
    case COLL_ALLGATHER:
        return start_together(in->each, block_at(out, team->rank));
    case COLL_SCATTER:
        return start_together(block_at(in, team->rank), out->each);
    case COLL_ALLTOALL:
        return buffers_share_address(&in->each, &out->each) &&
               start_together(block_at(in, team->rank), block_at(out, team->rank));
    case COLL_REDUCE_SCATTER:
        return buffers_share_address(&in->each, &out->each) && has_data(all_operands(team, call));
    default:
        return !collective_is_by_edges(call) && start_together(in->each, out->each);
    }
}

static int check_aliasing(const struct team *team, struct collective *call) {
    if (likely(!is_aliased(team, call))) return MPI_SUCCESS;
    if (call->kind == COLL_ALLTOALL)
        return error_raise(MPI_ERR_BUFFER, "sendbuf and recvbuf are the same memory, so blocks "
                                           "would be overwritten unsent; use MPI_IN_PLACE");
    if (parameters.coll_check_aliasing)
        return error_raise(MPI_ERR_BUFFER, "sendbuf and recvbuf are the same memory; use "
                                           "MPI_IN_PLACE, or run with --mca coll_check_aliasing 0");
    tolerate("sendbuf and recvbuf are the same memory; use MPI_IN_PLACE");
    struct buffer *own = call->kind == COLL_SCATTER ? &call->out.each : &call->in.each;
    *own = buffer_of(MPI_IN_PLACE, own->count, own->type);
    return MPI_SUCCESS;
}

/* Whether no rank has any data. In a v or w form a rank cannot tell, so the answer is no. */
static bool has_no_data(const struct team *team, const struct collective *call) {
    if (call->in.varied || call->out.varied) return false;
    if (call->op) return !has_data(call->out.each) && !team_is_inter(team);
    if (collective_gets(team, call) && !blocks_in_place(&call->out) && has_data(call->out.each))
        return false;
    if (collective_gives(team, call) && !blocks_in_place(&call->in) && has_data(call->in.each))
        return false;
    return !team_is_inter(team) && !collective_is_by_edges(call);
}

/* Finds out whether the blocks are on a GPU, from the first that has data. */
static int locate(struct blocks *blocks, int count) {
    struct buffer first = blocks->each;
    if (blocks_in_place(blocks) || count == 0) return MPI_SUCCESS;
    for (int i = 0; blocks->varied && i < count && !has_data(first); i++)
        first = block_at(blocks, i);
    blocks->each.memory = buffer_locate(&first);
    return buffer_is_unusable(&blocks->each) ? MPI_ERR_BUFFER : MPI_SUCCESS;
}

static NOINLINE int locate_buffers(const struct team *team, struct collective *call) {
    bool is_in_place = blocks_in_place(&call->in);
    int peers = team->remote->size;
    if (call->kind == COLL_REDUCE_SCATTER) {
        struct blocks operands = {.each = all_operands(team, call)}, own = {.each = call->out.each};
        if (call->out.varied) own.each.count = call->out.counts[team->rank];
        TRY(locate(&operands, 1));
        TRY(locate(&own, 1));
        call->out.each.memory = (is_in_place ? operands : own).each.memory;
        if (!is_in_place) call->in.each.memory = operands.each.memory;
        return MPI_SUCCESS;
    }
    if (collective_gives(team, call)) TRY(locate(&call->in, collective_blocks_in(call, peers)));
    if (collective_gets(team, call) || (call->kind == COLL_EXSCAN && is_in_place))
        TRY(locate(&call->out, collective_blocks_out(call, peers)));
    return MPI_SUCCESS;
}

int collective_check(const struct team *team, struct collective *call, bool *is_empty) {
    *is_empty = false;
    if (call->kind == COLL_BARRIER) return MPI_SUCCESS;
    if (team_is_inter(team) && (call->kind == COLL_SCAN || call->kind == COLL_EXSCAN))
        return error_raise(MPI_ERR_COMM, "a scan is not defined on an intercommunicator; use "
                                         "MPI_Intercomm_merge to make an ordinary communicator");
    /* A rank that takes no part may have passed anything as its operation. */
    if (call->root == MPI_PROC_NULL) call->op = NULL;
    if (call->op) TRY(op_check(call->op, call->out.each.type));
    if (blocks_in_place(&call->in) || blocks_in_place(&call->out))
        TRY(collective_check_in_place(team, call));
    if (buffer_is_bottom(&call->in.each) || buffer_is_bottom(&call->out.each))
        TRY(check_addresses(team, call));
    TRY(check_aliasing(team, call));
    *is_empty = has_no_data(team, call);
    return gpu_is_possible() && !*is_empty ? locate_buffers(team, call) : MPI_SUCCESS;
}
