/* MPI_Fetch_and_op and MPI_Compare_and_swap, the operations on a single item. Each buffer is one
 * item of the call's datatype. */
#pragma once

#include "rma/direct.h"
#include "rma/epoch.h"

#include <string.h>

int window_compare_and_swap_slowly(struct window *window, struct buffer origin,
                                   struct buffer compare, struct buffer result, int rank,
                                   int64_t displacement);
int window_fetch_and_op_slowly(struct window *window, struct buffer origin, struct buffer result,
                               int rank, int64_t displacement, const struct op *op);

/* `expected` is NULL for an addition. */
#define UPDATE_ATOMICALLY(type, word, operand, expected, old)                                      \
    do {                                                                                           \
        type value, seen;                                                                          \
        memcpy(&value, operand, sizeof value);                                                     \
        if (expected) {                                                                            \
            memcpy(&seen, expected, sizeof seen);                                                  \
            __atomic_compare_exchange_n((type *)(word), &seen, value, false, __ATOMIC_SEQ_CST,     \
                                        __ATOMIC_SEQ_CST);                                         \
        } else {                                                                                   \
            seen = __atomic_fetch_add((type *)(word), value, __ATOMIC_SEQ_CST);                    \
        }                                                                                          \
        memcpy(old, &seen, sizeof seen);                                                           \
    } while (0)

/* False unless the word is aligned, and may be accessed directly now. */
static ALWAYS_INLINE bool update_word(struct window *window, int rank, int64_t displacement,
                                      int64_t size, const char *operand, const char *expected,
                                      char *old) {
    char *word = NULL;
    struct window_control *own = window->control;
    if (unlikely(!direct_address(window, rank, displacement, size, &word) ||
                 (uintptr_t)word % (size_t)size ||
                 !update_begin_atomic(own, window_recent_target(window, rank)->control, rank)))
        return false;
    if (size == 8)
        UPDATE_ATOMICALLY(uint64_t, word, operand, expected, old);
    else
        UPDATE_ATOMICALLY(uint32_t, word, operand, expected, old);
    update_end_atomic(own);
    return true;
}

#undef UPDATE_ATOMICALLY

/* The same for an integer of 4 or 8 bytes in the program's buffers. */
static ALWAYS_INLINE bool update_integer(struct window *window, int rank, int64_t displacement,
                                         const struct buffer *origin, const char *expected,
                                         const struct buffer *result) {
    const struct datatype *type = result->type;
    char *operand, *old;
    return likely(type->family == FAMILY_INTEGER && buffer_cpu_address(origin, 0, &operand) &&
                  buffer_cpu_address(result, 0, &old) && operand && old) &&
           (likely(type->size == 8)
                ? update_word(window, rank, displacement, 8, operand, expected, old)
                : type->size == 4 &&
                      update_word(window, rank, displacement, 4, operand, expected, old));
}

/* These calls are mostly used on a counter or a lock, which takes one instruction. They are inline
 * so that the buffers stay in registers. */
static ALWAYS_INLINE int window_fetch_and_op(struct window *window, struct buffer origin,
                                             struct buffer result, int rank, int64_t displacement,
                                             const struct op *op) {
    if (likely(op == op_named(HANDLE_SUM)) &&
        update_integer(window, rank, displacement, &origin, NULL, &result))
        return MPI_SUCCESS;
    return window_fetch_and_op_slowly(window, origin, result, rank, displacement, op);
}

static ALWAYS_INLINE int window_compare_and_swap(struct window *window, struct buffer origin,
                                                 struct buffer compare, struct buffer result,
                                                 int rank, int64_t displacement) {
    char *expected;
    if (likely(buffer_cpu_address(&compare, 0, &expected) && expected) &&
        update_integer(window, rank, displacement, &origin, expected, &result))
        return MPI_SUCCESS;
    return window_compare_and_swap_slowly(window, origin, compare, result, rank, displacement);
}
