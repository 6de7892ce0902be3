/* The operands of a reduction in shared memory, and how several of them become one.
 *
 * For a predefined operation they are arrays of a predefined type, so their sizes count the padding
 * of a pair such as MPI_DOUBLE_INT. For a user's operation they are in packed form. */
#pragma once

#include "base/cpu.h"
#include "op/op.h"

/* This member's side of a reduction, or of a part of one. */
struct reduction {
    const struct op *op; /* NULL for a barrier */
    struct datatype *type;
    int64_t item; /* bytes */
    const char *in;
    char *out; /* may be `in`; not written at a member that gets no result */
    int64_t size;
};

static inline int64_t reduction_item_size(const struct op *op, const struct datatype *type) {
    return op->user.function ? type->size : type->extent;
}

/* At most `size` bytes from `offset` on. */
static inline struct reduction reduction_part(struct reduction whole, int64_t offset,
                                              int64_t size) {
    whole.in = (const char *)((uintptr_t)whole.in + offset);
    whole.out = (char *)((uintptr_t)whole.out + offset);
    whole.size = min64(size, whole.size - offset);
    return whole;
}

void reduction_copy_pairs(struct datatype *type, char *to, const char *from, int64_t size);

/* Leaves a pair's padding alone, since the program may keep other data there. */
static ALWAYS_INLINE void reduction_copy(const struct reduction *reduction, char *to,
                                         const char *from, int64_t size) {
    if (likely(reduction->item == reduction->type->size))
        copy_bytes(to, from, size);
    else
        reduction_copy_pairs(reduction->type, to, from, size);
}

void reduction_combine_many(const struct reduction *reduction, const char *const *operands,
                            const uint8_t *merges, int count);
/* The same with a kernel that the caller has chosen, for a payload that fits a slot. */
void reduction_combine_small(kernel *combine, const char *const *operands, const uint8_t *merges,
                             int count, char *out, int64_t size);

/* Reduces `count` operands into `reduction->out`, which may be one of them, in the order that
 * struct shm_operands explains. A user's operation suspends the call. */
static ALWAYS_INLINE void reduction_combine(const struct reduction *reduction,
                                            const char *const *operands, const uint8_t *merges,
                                            int count) {
    if (reduction->size <= 0) return;
    if (count == 1) {
        if (reduction->out != *operands)
            reduction_copy(reduction, reduction->out, *operands, reduction->size);
    } else if (count == 2 && !reduction->op->user.function) {
        op_apply(reduction->op, operands[0], operands[1], reduction->out,
                 (uint32_t)reduction->size / (uint32_t)reduction->item, reduction->type);
    } else {
        reduction_combine_many(reduction, operands, merges, count);
    }
}
