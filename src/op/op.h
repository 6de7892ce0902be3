/* Reduction operations. */
#pragma once

#include "object/callback.h"
#include "op/op_kernels.h"

struct op {
    struct object object;
    bool commutative;
    struct callback user;   /* `function` is NULL for a predefined operation */
    uint8_t code;           /* which predefined operation */
    uint8_t plain_families; /* a bit for each family of datatypes that `kernels` serve */
    kernel *const *kernels; /* by number format */
    bool freed;             /* by the program; a request may still hold it */
    struct list node;       /* among the user's operations */
};

/* For example op_named(HANDLE_SUM). */
static inline struct op *op_named(unsigned index) {
    return (struct op *)handle_first_page[index];
}

/* The loop that op_apply() would run on a short array, for a caller that cannot spare the time to
 * choose it for each step. NULL unless `op` is predefined and `type` is
 * a plain number that it is defined on. */
static inline kernel *op_kernel(const struct op *op, const struct datatype *type) {
    return op->plain_families >> type->family & 1 ? op->kernels[type->format] : NULL;
}

/* For messages: its name, or "a user's operation". */
const char *op_describe(const struct op *op);

/* MPI_ERR_OP, with a sentence, unless `op` is defined on `type`. A predefined operation also takes
 * a derived type that is made of one predefined type. */
int op_check(const struct op *op, const struct datatype *type);
/* The same for an accumulate, which takes MPI_REPLACE and MPI_NO_OP, and no user's operation. */
int op_check_one_sided(const struct op *op, const struct datatype *type);

/* out = left op right, for three buffers with the same count and datatype. `out` may be `left` or
 * `right`, except that a user's operation needs `out` != `left`; it also suspends the call. A
 * predefined operation needs no alignment. MPI_REPLACE gives `right`, and MPI_NO_OP gives `left`.
 * It writes to nothing but `out`, and so needs no lock. */
void op_reduce(const struct op *op, const struct buffer *left, const struct buffer *right,
               const struct buffer *out);
/* The same for items that are known to be in host memory. */
void op_apply(const struct op *op, const void *left, const void *right, void *out, int64_t count,
              struct datatype *type);

/* target = target op packed, for a predefined operation, on `size` bytes of the target's packed
 * form from `offset`. Both are multiples of the size of its element. */
void op_accumulate(const struct op *op, const struct buffer *target, int64_t offset,
                   const void *packed, int64_t size);

/* The MPI calls. */
int op_create(struct callback function, bool commutative, struct op **result);
int op_free(struct op **handle);
int op_reduce_local(struct buffer in, struct buffer inout, const struct op *op);

/* Makes the predefined operations. */
int ops_init(void);
/* Frees the operations that the program did not. */
void ops_finalize(void);
