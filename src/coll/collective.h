/* A call of a collective as data, and the way from that to its schedule. */
#pragma once

#include "coll/schedule/subgroup.h"
#include "object/comm.h"
#include "object/topology.h"

/* A v or w form has the same kind as the plain one, and differs in its blocks. */
enum collective_kind {
    COLL_BARRIER,
    COLL_BCAST,
    COLL_GATHER,
    COLL_SCATTER,
    COLL_ALLGATHER,
    COLL_ALLTOALL,
    COLL_REDUCE,
    COLL_ALLREDUCE,
    COLL_REDUCE_SCATTER,
    COLL_SCAN,
    COLL_EXSCAN,
    COLL_NEIGHBOR_ALLGATHER,
    COLL_NEIGHBOR_ALLTOALL,
    COLL_KIND_COUNT,
};

/* Arguments that MPI ignores at this rank may hold anything, and are never looked at. */
struct collective {
    enum collective_kind kind;
    struct blocks in, out; /* a broadcast has only `out`; a reduce-scatter's counts are in `out` */
    struct op *op;
    int root;                        /* 0 if there is none */
    const struct topology *topology; /* for the neighbourhood collectives */
};

static inline bool collective_is_by_edges(const struct collective *call) {
    return call->kind == COLL_NEIGHBOR_ALLGATHER || call->kind == COLL_NEIGHBOR_ALLTOALL;
}

/* How many blocks the arrays of a v or w form describe, for a rank with so many `peers`. */
static inline int collective_blocks_in(const struct collective *call, int peers) {
    return collective_is_by_edges(call) ? call->topology->destination_count : peers;
}

static inline int collective_blocks_out(const struct collective *call, int peers) {
    return collective_is_by_edges(call) ? call->topology->source_count : peers;
}

/* Whether this rank gives data, so that its `in` is significant. */
static inline bool collective_gives(const struct team *team, const struct collective *call) {
    if (call->kind == COLL_BARRIER || call->kind == COLL_BCAST) return false;
    if (call->kind == COLL_SCATTER)
        return call->root == (team_is_inter(team) ? MPI_ROOT : team->rank);
    return call->root >= 0;
}

/* Whether this rank gets data, so that its `out` is significant. */
static inline bool collective_gets(const struct team *team, const struct collective *call) {
    if (call->kind == COLL_BARRIER) return false;
    if (call->kind == COLL_BCAST) return call->root != MPI_PROC_NULL;
    if (call->kind == COLL_GATHER || call->kind == COLL_REDUCE)
        return call->root == (team_is_inter(team) ? MPI_ROOT : team->rank);
    return call->kind == COLL_EXSCAN ? team->rank > 0 : call->root >= 0;
}

/* Where the data that this rank gives lies, also with MPI_IN_PLACE. */
static inline const struct blocks *collective_source(const struct collective *call) {
    return blocks_in_place(&call->in) ? &call->out : &call->in;
}

/* Whether a predefined operation is applied to a derived datatype. The data is then copied to
 * arrays of the datatype's elements first. */
static inline bool collective_needs_elements(const struct collective *call) {
    const struct datatype *type = call->out.each.type;
    return call->op && !call->op->user.function && type->element != type;
}

enum collective_form { FORM_BLOCKING, FORM_NONBLOCKING, FORM_PERSISTENT };
/* Where the form is in a tag, and the spare value that marks the messages of shm/overflow.h. */
enum { TAG_FORM_SHIFT = 29, FORM_OVERFLOW = FORM_PERSISTENT + 1 };

/* Takes the number of the team's next collective. One that goes straight to shared memory takes it
 * too, because another member, whose datatype differs, may get there by way of a schedule. */
static inline uint32_t collective_take_number(struct team *team, enum collective_form form) {
    return form == FORM_BLOCKING ? team->next_tag++ : team->next_request_tag++;
}

/* Emits this member's steps. An intercommunicator's team must be the `collectives` of a struct
 * comm. */
void collective_emit(struct schedule *schedule, struct team *team, const struct collective *call,
                     enum collective_form form);

/* The parts of collective_emit(). `across` addresses the other side of an intercommunicator. */
void intra_emit(const struct subgroup *subgroup, const struct collective *call);
void inter_emit(const struct subgroup *across, const struct subgroup *local,
                const struct collective *call);
void neighbor_emit(const struct subgroup *subgroup, const struct collective *call);

/* The edge whose block is received in the given turn. In a periodic dimension of one or two ranks,
 * both neighbours are the same rank. It sends downwards first, and that block must land in the one
 * for the neighbour above. So each pair of blocks is received in reverse order. */
static inline int neighbor_edge_in_turn(const struct topology *topology, int turn) {
    return turn ^ (topology->kind == MPI_CART);
}

static inline struct buffer neighbor_block_for(const struct collective *call, int edge) {
    return call->kind == COLL_NEIGHBOR_ALLGATHER ? call->in.each : block_at(&call->in, edge);
}

/* The operands of a reduce-scatter among `size` members. */
struct pieces collective_pieces(struct schedule *schedule, const struct collective *call, int size);
