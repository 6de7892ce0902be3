/* MPI_Fetch_and_op and MPI_Compare_and_swap, the operations on a single item. Each buffer is one
 * item of the call's datatype. */
#pragma once

#include "rma/epoch.h"
#include "rma/update.h"

#include <string.h>

int window_compare_and_swap(struct window *window, struct buffer origin, struct buffer compare,
                            struct buffer result, int rank, int64_t displacement);
int window_fetch_and_op_slowly(struct window *window, struct buffer origin, struct buffer result,
                               int rank, int64_t displacement, const struct op *op);

#define ADD_ATOMICALLY(type, word, operand, old)                                                   \
    do {                                                                                           \
        type value;                                                                                \
        memcpy(&value, operand, sizeof value);                                                     \
        value = __atomic_fetch_add((type *)(word), value, __ATOMIC_SEQ_CST);                       \
        memcpy(old, &value, sizeof value);                                                         \
    } while (0)

/* False unless the word is aligned, and may be accessed directly now. */
static ALWAYS_INLINE bool window_add_to_word(struct window *window, int rank, int64_t displacement,
                                             size_t size, const char *operand, char *old) {
    const struct target *target = window_recent_target(window, rank);
    int64_t offset;
    if (unlikely(target->rank != rank || !target->has_fast_atomics ||
                 (target->state != TARGET_OPEN && !window->all_are_open) ||
                 __builtin_mul_overflow(displacement, target->unit, &offset) || offset < 0 ||
                 (uint64_t)offset + size > (uint64_t)target->size))
        return false;
    char *word = target->address + offset;
    struct window_control *own = window->control;
    if (unlikely((uintptr_t)word % size || !update_begin_atomic(own, target->control, rank)))
        return false;
    if (size == 8)
        ADD_ATOMICALLY(uint64_t, word, operand, old);
    else
        ADD_ATOMICALLY(uint32_t, word, operand, old);
    update_end_atomic(own);
    return true;
}

#undef ADD_ATOMICALLY

/* This call is mostly used on a shared counter, which takes one instruction. It is inline so that
 * the buffers stay in registers. */
static ALWAYS_INLINE int window_fetch_and_op(struct window *window, struct buffer origin,
                                             struct buffer result, int rank, int64_t displacement,
                                             const struct op *op) {
    const struct datatype *type = result.type;
    char *operand, *old;
    if (likely(op == op_named(HANDLE_SUM) && type->family == FAMILY_INTEGER &&
               buffer_cpu_address(&origin, 0, &operand) && buffer_cpu_address(&result, 0, &old) &&
               operand && old) &&
        (likely(type->size == 8)
             ? window_add_to_word(window, rank, displacement, 8, operand, old)
             : type->size == 4 && window_add_to_word(window, rank, displacement, 4, operand, old)))
        return MPI_SUCCESS;
    return window_fetch_and_op_slowly(window, origin, result, rank, displacement, op);
}
