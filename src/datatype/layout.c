/* Makes layouts, and keeps each in its simplest form. Every size and address in a finished loop
 * fits 64 bits, so the code that walks one checks nothing. */
#include "datatype/layout.h"

#include "base/error.h"

#include <stdlib.h>

/* A sequence this short is copied into the list that holds it, where its runs may merge. */
enum { INLINE_RUNS = 8 };

int layout_too_large(void) {
    return error_raise(MPI_ERR_VALUE_TOO_LARGE,
                       "the datatype's size or bounds do not fit 64 bits; check its counts, "
                       "strides and displacements");
}

int layout_too_deep(void) {
    return error_raise(MPI_ERR_TYPE,
                       "the datatype is nested more than %d levels deep; list its parts in one "
                       "MPI_Type_create_struct instead",
                       NESTING_LIMIT);
}

void loop_release(struct loop *loop) {
    struct sequence *body = loop->body;
    *loop = loop_of_run(0, 0);
    if (!body || --body->references > 0) return;
    for (int64_t i = 0; body->loops && i < body->length; i++) loop_release(&body->loops[i]);
    free(body);
}

bool loop_is_ascending(const struct loop *loop) {
    const struct sequence *body = loop->body;
    if (body && !body->ascending) return false;
    return loop->count == 1 || loop->stride >= (body ? body->high - body->low : loop->size);
}

bool loop_is_sorted(const struct loop *loop) {
    const struct sequence *body = loop->body;
    if (body && !body->sorted) return false;
    return loop->count == 1 || loop->stride >= (body ? body->last_start - body->low : 0);
}

int64_t sequence_find(const struct sequence *body, int64_t offset) {
    if (body->run_size) return offset / body->run_size;
    int64_t low = 0, high = body->length;
    while (high - low > 1) {
        int64_t middle = low + (high - low) / 2;
        if (body->starts[middle] <= offset)
            low = middle;
        else
            high = middle;
    }
    return low;
}

struct sequence *sequence_allocate(int64_t length, bool of_runs, int64_t run_size) {
    size_t entry = of_runs ? sizeof(int64_t) : sizeof(struct loop);
    int64_t starts = run_size ? 1 : length + 1;
    struct sequence *body = malloc(sizeof *body + starts * sizeof(int64_t) + length * entry);
    if (!body) return NULL;
    *body = (struct sequence){.references = 1,
                              .length = length,
                              .starts = (int64_t *)(body + 1),
                              .run_size = run_size,
                              .low = INT64_MAX,
                              .high = INT64_MIN,
                              .last_start = INT64_MIN,
                              .depth = 1,
                              .sorted = true,
                              .ascending = true};
    if (of_runs)
        body->displacements = body->starts + starts;
    else
        body->loops = (struct loop *)(body->starts + starts);
    body->starts[0] = 0;
    return body;
}

static void sequence_set(struct sequence *body, int64_t i, const struct loop *entry) {
    int64_t low, high;
    loop_bounds(entry, &low, &high);
    body->ascending &= low >= body->high && loop_is_ascending(entry);
    body->sorted &= low >= body->last_start && loop_is_sorted(entry);
    body->last_start =
        high - (entry->body ? entry->body->high - entry->body->last_start : entry->size);
    body->low = min64(body->low, low);
    body->high = max64(body->high, high);
    body->starts[i + 1] = body->starts[i] + loop_size(entry);
    if (entry->body && entry->body->depth >= body->depth) body->depth = entry->body->depth + 1;
    if (body->loops)
        body->loops[i] = loop_share(entry);
    else
        body->displacements[i] = entry->displacement;
}

/* Makes a loop of one item, which is a new sequence of the entries. */
static int enclose(const struct loop *entries, int64_t length, struct loop *result) {
    bool runs = true, even = true;
    for (int64_t i = 0; i < length; i++) {
        runs &= loop_is_run(&entries[i]);
        even &= entries[i].size == entries[0].size;
    }
    struct sequence *body = sequence_allocate(length, runs, 0);
    if (!body) return error_no_memory("a datatype");
    for (int64_t i = 0; i < length; i++) sequence_set(body, i, &entries[i]);
    if (runs && even) body->run_size = entries[0].size;
    *result = (struct loop){.count = 1, .size = body->starts[length], .body = body};
    int error = MPI_SUCCESS;
    if (body->depth > NESTING_LIMIT)
        error = layout_too_deep();
    else if (!fits_int64((wide_int)body->high - body->low))
        error = layout_too_large();
    if (error) loop_release(result);
    return error;
}

bool loop_try_repeat(struct loop *loop, int64_t count, int64_t stride) {
    if (count == 1) return true;
    if (loop_is_run(loop) && stride == loop->size) {
        loop->size *= count;
    } else if (loop->count == 1) {
        loop->count = count;
        loop->stride = stride;
    } else if ((wide_int)loop->count * loop->stride == stride) {
        loop->count *= count;
    } else {
        return false;
    }
    return true;
}

static bool repetition_fits(const struct loop *loop, wide_int displacement, int64_t count,
                            wide_int stride) {
    int64_t low, high, at, reach, unused;
    loop_bounds(loop, &low, &high);
    if (__builtin_add_overflow(displacement, 0, &at) || stride != (int64_t)stride ||
        __builtin_mul_overflow(count - 1, (int64_t)stride, &reach) ||
        __builtin_mul_overflow(count, loop_size(loop), &unused))
        return false;
    return !__builtin_add_overflow(at, loop->displacement, &unused) &&
           !__builtin_add_overflow(low, at, &low) && !__builtin_add_overflow(high, at, &high) &&
           !__builtin_add_overflow(reach < 0 ? low : high, reach, reach < 0 ? &low : &high) &&
           low != INT64_MIN && !__builtin_sub_overflow(high, low, &unused);
}

int loop_repeat(struct loop *loop, wide_int displacement, int64_t count, wide_int stride) {
    if (count == 1 && displacement == 0) return MPI_SUCCESS;
    bool empty = count == 0 || loop->size == 0;
    if (count == 1) stride = 0;
    if (empty || !repetition_fits(loop, displacement, count, stride)) {
        loop_release(loop);
        return empty ? MPI_SUCCESS : layout_too_large();
    }
    if (!loop_try_repeat(loop, count, (int64_t)stride)) {
        struct loop inner = *loop;
        *loop = loop_of_run(0, 0);
        int error = enclose(&inner, 1, loop);
        loop_release(&inner);
        if (error) return error;
        loop_try_repeat(loop, count, (int64_t)stride);
    }
    loop->displacement += (int64_t)displacement;
    return MPI_SUCCESS;
}

static int list_push(struct loop_list *list, const struct loop *loop) {
    if (__builtin_add_overflow(list->size, loop_size(loop), &list->size)) return layout_too_large();
    if (list->length > 0) {
        struct loop *last = &list->loops[list->length - 1];
        if (loop_is_run(last) && loop_is_run(loop) &&
            last->displacement + last->size == loop->displacement) {
            last->size += loop->size;
            return MPI_SUCCESS;
        }
    }
    if (list->length == list->capacity) {
        int64_t capacity = max64(8, 2 * list->capacity);
        struct loop *loops = reallocarray(list->loops, capacity, sizeof *loops);
        if (!loops) return error_no_memory("a datatype");
        list->loops = loops;
        list->capacity = capacity;
    }
    list->loops[list->length++] = loop_share(loop);
    return MPI_SUCCESS;
}

int loop_list_add(struct loop_list *list, struct loop loop) {
    const struct sequence *body = loop.body;
    int error = MPI_SUCCESS;
    if (loop.count == 1 && body && body->displacements && body->length <= INLINE_RUNS) {
        for (int64_t i = 0; i < body->length && !error; i++) {
            struct loop run = loop_of_run(loop.displacement + body->displacements[i],
                                          sequence_entry_size(body, i));
            error = list_push(list, &run);
        }
    } else if (loop.size > 0) {
        error = list_push(list, &loop);
    }
    loop_release(&loop);
    return error;
}

static wide_int distance_to_next(const struct loop *entry) {
    return (wide_int)entry[1].displacement - entry[0].displacement;
}

/* Programs often spell out as an indexed type what is really a vector. */
static bool list_is_regular(const struct loop_list *list) {
    const struct loop *first = list->loops;
    for (const struct loop *entry = first + 1; entry < first + list->length; entry++) {
        if (entry->count != first->count || entry->stride != first->stride ||
            entry->size != first->size || entry->body != first->body ||
            distance_to_next(entry - 1) != distance_to_next(first))
            return false;
    }
    return true;
}

static int list_join(const struct loop_list *list, struct loop *joined) {
    if (!list_is_regular(list)) return enclose(list->loops, list->length, joined);
    *joined = loop_share(list->loops);
    if (list->length == 1) return MPI_SUCCESS;
    return loop_repeat(joined, 0, list->length, distance_to_next(list->loops));
}

int loop_list_finish(struct loop_list *list, int error, struct loop *joined) {
    *joined = loop_of_run(0, 0);
    if (!error && list->length > 0) error = list_join(list, joined);
    for (int64_t i = 0; i < list->length; i++) loop_release(&list->loops[i]);
    free(list->loops);
    return error;
}
