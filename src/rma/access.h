/* The entrance that every put, get and accumulate goes through. */
#pragma once

#include "rma/protocol.h"

/* One operation. The caller sets `kind`, the origin's buffers and `op`. */
struct rma_access {
    enum command_kind kind;               /* PUT, GET, UPDATE or SWAP */
    const struct buffer *origin, *result; /* either may be NULL */
    const struct buffer *expected;        /* of a SWAP */
    const struct op *op;

    struct target *member;
    int64_t offset;       /* of the target's items in its window, in bytes */
    struct buffer target; /* their count and datatype, at address 0 */
    int64_t from, to;     /* which bytes of the packed form */
    /* Of the request, if there is one. It gets a part for each use of the origin's memory. */
    struct completion *completion;
};

/* Checks the place and the epoch, fills in the rest of `access`, and starts it. `request` is NULL
 * except in the request-based forms. */
int access_issue(struct window *window, struct rma_access *access, const struct place *place,
                 struct request **request);
