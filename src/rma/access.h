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

/* Runs of one length at a constant stride, and where their bytes start in the packed form. */
struct strided_runs {
    int64_t address, length, count, stride;
    int64_t offset;
};

/* The unit that a command may not split: an element for an accumulate, and otherwise a byte. */
static inline struct datatype *access_element(const struct rma_access *access) {
    struct datatype *element = access->target.type->element;
    return element && access->kind >= COMMAND_UPDATE ? element : datatype_byte;
}

/* The command for a piece of the access. If it fetches, it belongs to fetch 0. */
static inline struct rma_command access_command(const struct rma_access *access,
                                                struct strided_runs piece) {
    int operands = (access->origin != NULL) + (access->expected != NULL);
    bool is_update = access->kind == COMMAND_UPDATE;
    return (struct rma_command){.kind = (uint8_t)access->kind,
                                .op = is_update ? (uint8_t)access->op->object.index : 0,
                                .fetch = access->result ? 0 : NO_FETCH,
                                .operand_size = (uint16_t)(operands * piece.length * piece.count),
                                .count = (uint16_t)piece.count,
                                .offset = piece.address,
                                .length = piece.length,
                                .stride = (int32_t)piece.stride,
                                .element = is_update ? access_element(access)->object.index : 0};
}

/* Writes the operand of that command. */
static inline void access_pack(const struct rma_access *access, struct strided_runs piece,
                               char *operand) {
    int64_t size = piece.length * piece.count;
    if (access->origin) buffer_pack(access->origin, piece.offset, operand, size);
    if (access->expected) buffer_pack(access->expected, 0, operand + size, size);
}

/* Checks the place and the epoch, fills in the rest of `access`, and starts it. `request` is NULL
 * except in the request-based forms. */
int access_issue(struct window *window, struct rma_access *access, const struct place *place,
                 struct request **request);
