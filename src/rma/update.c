#include "rma/update.h"

#include "base/cpu.h"
#include "memory/doorbell.h"

#include <sched.h>

enum { MOST_ATOMIC_ELEMENTS = 8, SPINS_BEFORE_YIELD = 200, WIDEST_SWAP = 16 };

union word {
    uint8_t bits8;
    uint16_t bits16;
    uint32_t bits32;
    uint64_t bits64;
};

static bool is_word(const void *address, int64_t size) {
    return size <= 8 && (size & (size - 1)) == 0 && ((uintptr_t)address & (size - 1)) == 0;
}

static void copy_word(void *to, const void *from, int64_t size) {
    copy_bytes(to, from, (uint64_t)size < 8 ? (size_t)size : 8);
}

/* On failure `*seen` becomes the present value. Sequentially consistent, like all the atomics on a
 * window's memory, since programs build their own locks from them. */
static bool word_swap(void *address, int64_t size, union word *seen, union word desired) {
#define SWAP(field)                                                                                \
    __atomic_compare_exchange_n((__typeof__(desired.field) *)address, &seen->field, desired.field, \
                                false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)
    return size == 8   ? SWAP(bits64)
           : size == 4 ? SWAP(bits32)
           : size == 2 ? SWAP(bits16)
                       : SWAP(bits8);
#undef SWAP
}

static union word word_load(const void *address, int64_t size) {
    union word word = {.bits64 = 0};
#define LOAD(field)                                                                                \
    word.field = __atomic_load_n((const __typeof__(word.field) *)address, __ATOMIC_SEQ_CST)
    (void)(size == 8   ? (LOAD(bits64))
           : size == 4 ? (LOAD(bits32))
           : size == 2 ? (LOAD(bits16))
                       : (LOAD(bits8)));
#undef LOAD
    return word;
}

/* Neither flag is held across anything but arithmetic, so this needs no polling and no wake-up.
 * Acquire: the holder's updates. */
static void await_clear(atomic_bool *flag) {
    for (int spins = 0; atomic_load_explicit(flag, memory_order_acquire); spins++) {
        if (spins < SPINS_BEFORE_YIELD)
            cpu_relax();
        else
            sched_yield();
    }
}

COLD static void change_to_mutex(struct window *window, struct control *target) {
    atomic_store(&target->uses_mutex, true);
    if (window->neighbour_count == 1) return;
    doorbell_fence_all();
    for (int n = 0; n < window->neighbour_count; n++)
        await_clear(&window->targets[window->neighbours[n]].control->in_atomic);
}

static void mutex_take(struct window *window, struct control *target) {
    while (atomic_exchange_explicit(&target->mutex, true, memory_order_acquire))
        await_clear(&target->mutex);
    if (unlikely(!atomic_load_explicit(&target->uses_mutex, memory_order_relaxed)))
        change_to_mutex(window, target);
    window->has_plain_stores = true;
}

static void mutex_give(struct control *target) {
    atomic_store_explicit(&target->mutex, false, memory_order_release);
}

void update_prepare(struct window *window) {
    for (int n = 0; n < window->neighbour_count && doorbell_needs_fence; n++)
        atomic_store(&window->targets[window->neighbours[n]].control->uses_mutex, true);
}

static void apply_to_word(const struct op *op, struct datatype *element, char *word,
                          const char *operand, char *result) {
    union word old = word_load(word, element->size), updated = old;
    if (operand) {
        do op_apply(op, &old, operand, &updated, 1, element);
        while (!word_swap(word, element->size, &old, updated));
    }
    if (result) copy_word(result, &old, element->size);
}

void update_apply(struct window *window, struct control *target, const struct op *op,
                  const struct buffer *memory, int64_t offset, int64_t size, const void *operand,
                  void *result) {
    struct datatype *element = memory->type->element;
    char *start = buffer_byte(memory, offset);
    if (element && element->dense && size <= MOST_ATOMIC_ELEMENTS * element->size &&
        buffer_is_contiguous(memory) && is_word(start, element->size) &&
        update_begin_atomic(window->control, target)) {
        for (int64_t at = 0; at < size; at += element->size)
            apply_to_word(op, element, start + at, operand ? (const char *)operand + at : NULL,
                          result ? (char *)result + at : NULL);
        update_end_atomic(window->control);
        return;
    }
    mutex_take(window, target);
    if (result) buffer_pack(memory, offset, result, size);
    if (operand) op_accumulate(op, memory, offset, operand, size);
    mutex_give(target);
}

void update_swap(struct window *window, struct control *target, void *memory, int64_t size,
                 const void *desired, const void *expected, void *result) {
    if (is_word(memory, size) && update_begin_atomic(window->control, target)) {
        union word seen = {.bits64 = 0}, wanted = seen;
        copy_word(&seen, expected, size);
        copy_word(&wanted, desired, size);
        word_swap(memory, size, &seen, wanted);
        update_end_atomic(window->control);
        copy_word(result, &seen, size);
        return;
    }
    char old[WIDEST_SWAP]; /* `result` may be one of the inputs */
    mutex_take(window, target);
    memcpy(old, memory, (size_t)size);
    if (memcmp(old, expected, (size_t)size) == 0) memcpy(memory, desired, (size_t)size);
    mutex_give(target);
    memcpy(result, old, (size_t)size);
}
