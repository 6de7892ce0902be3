/* One round of a collective access by two-phase I/O. Each aggregator takes a *file domain*, a range
 * of the file that it reads or writes for all the members:
 *
 *   file     |---- domain 0 ----|---- domain 1 ----|
 *   rank 0    a   a   a   a   a   a   a   a   a
 *   rank 1      b   b   b   b   b   b   b   b   b
 *
 * A member cuts its view at the domains' edges, and sends each aggregator its piece as a datatype
 * in wire form. The data then travels as ordinary messages, straight between the member's memory
 * and the domain, so neither side lists runs or packs a copy.
 *
 * A step that fails still sends and receives every message that the others expect. */
#pragma once

#include "coll/schedule/schedule.h"
#include "io/access.h"
#include "io/storage.h"

/* What this member exchanges with one other. */
struct round_member {
    /* Where the other is an aggregator of this member's data. */
    void *own_wire;
    struct buffer own_data;
    /* Where the other has data in this member's domain. */
    void *wire;
    struct datatype *piece_type; /* its displacements are offsets in the file */
};

struct two_phase_round {
    struct io_access *access;
    struct team *team;
    int64_t start, width;     /* of the domains */
    int64_t first_aggregator; /* takes the first domain, and the others follow in a circle */
    int64_t end;              /* the position that this round takes the access to */
    /* One entry for each rank. */
    struct round_member *members;
    int64_t *sizes_out, *sizes_in; /* of the wire forms */

    struct workspace domain;
    int64_t low, high; /* the bounds of the pieces in the domain */
};

/* The steps, in order. The sizes are exchanged after the first, and each schedule is run. */
int round_cut(struct two_phase_round *round);
int round_describe(struct two_phase_round *round, struct schedule *schedule);
int round_exchange(struct two_phase_round *round, struct schedule *schedule, int error);
int round_store(struct two_phase_round *round);
void round_clear(struct two_phase_round *round);
