#include "rma/update.h"

#include "base/cpu.h"
#include "memory/doorbell.h"
#include "p2p/p2p.h"
#include "rma/retry.h"

#include <pthread.h>

enum { MOST_ATOMIC_ELEMENTS = 8 };

/* Orders the updates of aliased windows. Nothing waits, or takes another mutex, while it is held.
 */
static pthread_mutex_t alias_mutex = PTHREAD_MUTEX_INITIALIZER;

union atomic_word {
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
static bool word_swap(void *address, int64_t size, union atomic_word *seen,
                      union atomic_word desired) {
#define SWAP(field)                                                                                \
    __atomic_compare_exchange_n((__typeof__(desired.field) *)address, &seen->field, desired.field, \
                                false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)
    return size == 8   ? SWAP(bits64)
           : size == 4 ? SWAP(bits32)
           : size == 2 ? SWAP(bits16)
                       : SWAP(bits8);
#undef SWAP
}

static union atomic_word word_load(const void *address, int64_t size) {
    union atomic_word word = {.bits64 = 0};
#define LOAD(field)                                                                                \
    word.field = __atomic_load_n((const __typeof__(word.field) *)address, __ATOMIC_SEQ_CST)
    (void)(size == 8   ? (LOAD(bits64))
           : size == 4 ? (LOAD(bits32))
           : size == 2 ? (LOAD(bits16))
                       : (LOAD(bits8)));
#undef LOAD
    return word;
}

static void apply_to_word(const struct update *update, char *word, int64_t size, int64_t at) {
    union atomic_word old = {.bits64 = 0}, updated = old;
    if (update->expected) {
        copy_word(&old, update->expected, size);
        copy_word(&updated, update->operand, size);
        word_swap(word, size, &old, updated);
    } else {
        updated = old = word_load(word, size);
        if (update->operand) {
            do
                op_apply(update->op, &old, update->operand + at, &updated, 1,
                         update->memory->type->element);
            while (!word_swap(word, size, &old, updated));
        }
    }
    if (update->result) copy_word(update->result + at, &old, size);
}

static bool try_with_atomics(struct window *window, const struct update *update) {
    const struct datatype *element = update->memory->type->element;
    if (!element) return false;
    int64_t size = update->expected ? update->size : element->size;
    struct buffer memory = buffer_flattened(*update->memory);
    char *start;
    if (update->size > MOST_ATOMIC_ELEMENTS * size || element->size != element->extent ||
        !buffer_cpu_address(&memory, update->offset, &start) || !is_word(start, size) ||
        !update_begin_atomic(window->control, update->target->control, update->target->rank))
        return false;
    for (int64_t at = 0; at < update->size; at += size) apply_to_word(update, start + at, size, at);
    update_end_atomic(window->control);
    return true;
}

/* The member that keeps others from taking the target's accumulate lock, or -1; for a card, the
 * target itself. Acquire: the updates of a member that has left its CPU atomics come before those
 * under the lock. */
static int find_blocker(const struct window *window, const struct target *target) {
    struct window_control *control = target->control;
    if (atomic_load_explicit(&control->mode, memory_order_acquire) == UPDATE_WITH_LOCK)
        return atomic_load_explicit(&control->card_holds, memory_order_relaxed)
                   ? target->rank
                   : atomic_load_explicit(&control->lock_owner, memory_order_relaxed) - 1;
    for (int n = 0; n < window->neighbour_count; n++) {
        const struct target *other = window->neighbours[n];
        if (atomic_load_explicit(&other->control->in_atomic, memory_order_acquire) ==
            target->rank + 1)
            return other->rank;
    }
    return -1;
}

/* Any member may finish a change that another has begun, so a member that dies halfway blocks
 * nobody. */
COLD bool update_change_to_lock(struct window *window, const struct target *target) {
    struct window_control *control = target->control;
    atomic_compare_exchange_strong(&control->mode, &(uint32_t){UPDATE_WITH_ATOMICS},
                                   UPDATE_IS_CHANGING);
    if (window->neighbour_count > 1) doorbell_fence_all();
    if (find_blocker(window, target) >= 0) return false;
    atomic_store(&control->mode, UPDATE_WITH_LOCK);
    return true;
}

/* Release: the memory's contents pass to the next holder. */
void update_unlock(const struct target *target) {
    atomic_store_explicit(&target->control->lock_owner, 0, memory_order_release);
}

/* Sequentially consistent: of this and a card that enters at the same time, one sees the other. */
bool update_try_lock(struct window *window, const struct target *target) {
    struct window_control *control = target->control;
    if (unlikely(atomic_load_explicit(&control->mode, memory_order_acquire) != UPDATE_WITH_LOCK) &&
        !update_change_to_lock(window, target))
        return false;
    if (!atomic_compare_exchange_strong(&control->lock_owner, &(int){0}, window->rank + 1))
        return false;
    bool has_cards = atomic_load(&control->card_holds);
    atomic_store_explicit(&control->cpu_is_waiting, has_cards, memory_order_relaxed);
    if (unlikely(has_cards)) update_unlock(target);
    return !has_cards;
}

void update_exclusively(const struct update *update) {
    if (update->result) buffer_pack(update->memory, update->offset, update->result, update->size);
    if (update->expected) {
        if (update->result && memcmp(update->result, update->expected, (size_t)update->size) == 0)
            buffer_unpack(update->memory, update->offset, update->operand, update->size);
    } else if (update->operand) {
        op_accumulate(update->op, update->memory, update->offset, update->operand, update->size);
    }
}

static bool try_with_lock(struct window *window, const struct update *update) {
    if (!update_try_lock(window, update->target)) return false;
    update_exclusively(update);
    update_unlock(update->target);
    window->has_plain_stores = true;
    return true;
}

bool update_try(struct window *window, const struct update *update) {
    bool is_aliased = window->is_aliased;
    if (unlikely(is_aliased)) pthread_mutex_lock(&alias_mutex);
    bool is_done = try_with_atomics(window, update) || try_with_lock(window, update);
    if (unlikely(is_aliased)) pthread_mutex_unlock(&alias_mutex);
    return is_done;
}

/* Where the kernel has no membarrier(), the change could not be made safely later. */
void update_prepare(struct window *window) {
    for (int n = 0; n < window->neighbour_count && doorbell_needs_fence; n++)
        atomic_store(&window->neighbours[n]->control->mode, UPDATE_WITH_LOCK);
}

int update_check_blocker(const struct window *window, const struct target *target) {
    int blocker = find_blocker(window, target);
    return blocker < 0 ? MPI_SUCCESS : p2p_check_peer(window_peer(window, blocker));
}

struct update_wait {
    struct window *window;
    const struct target *target;
};

static bool way_is_clear(void *subject) {
    const struct update_wait *wait = subject;
    return find_blocker(wait->window, wait->target) < 0;
}

static void describe(void *subject, struct wait_account *account) {
    const struct update_wait *wait = subject;
    account_add_outside(account);
    account_add_text(account, "for another accumulate at rank %d, %s", wait->target->rank,
                     wait->window->comm->scope.name);
}

static int check_blocker(void *subject) {
    const struct update_wait *wait = subject;
    return update_check_blocker(wait->window, wait->target);
}

static NOINLINE int await_blocker(struct window *window, const struct target *target) {
    static const struct wait_kind kind = {way_is_clear, describe, check_blocker};
    struct update_wait wait = {window, target};
    if (wait_briefly(window_engine(window), way_is_clear, &wait)) return MPI_SUCCESS;
    struct retry_timer retry;
    retry_start(&retry, window_engine(window));
    int error = wait_until(window_engine(window), &kind, &wait);
    timer_stop(&retry.timer);
    return error;
}

int update_apply(struct window *window, const struct update *update) {
    while (unlikely(!update_try(window, update))) TRY(await_blocker(window, update->target));
    return MPI_SUCCESS;
}
