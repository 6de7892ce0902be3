/* The compiled form of a datatype: where its bytes lie, with no record of their types.
 *
 *     loop     = `count` items, `stride` apart; an item is a run of bytes, or a sequence
 *     sequence = a list of runs, or of loops
 *
 * Loops are merged as they are made, so a contiguous type of any history is one run, and a column
 * of a subarray is one loop. Sequences never change and are shared, so a layout takes no more
 * memory than the arguments that made it. */
#pragma once

#include "base/compiler.h"

struct loop {
    int64_t displacement;
    int64_t count, stride; /* at least one item */
    int64_t size;          /* bytes of data in one item */
    struct sequence *body; /* a counted reference; NULL if the item is a run */
};

struct sequence {
    int64_t references; /* under the whole process, which making a type needs */
    int64_t length;
    int64_t *starts;        /* see sequence_start(); not used if there is a `run_size` */
    int64_t *displacements; /* the entries, if all are runs; or else NULL */
    struct loop *loops;     /* the entries otherwise */
    int64_t run_size;       /* nonzero if all entries are runs of this size */
    int64_t low, high;      /* the bounds of the data */
    int64_t last_start;     /* where the last run begins */
    int depth;
    bool sorted;         /* no run begins below the one before it */
    bool ascending;      /* each byte lies above the one before it */
    int64_t wire_number; /* scratch for wire.c, under the whole process; otherwise 0 */
};

/* Walks recurse once for each level, in frames of about 200 bytes. */
enum { NESTING_LIMIT = 1024 };

/* It holds the product of any two sizes, so a comparison afterwards finds an overflow. */
typedef __int128 wide_int;

static inline bool fits_int64(wide_int value) {
    return value >= -INT64_MAX && value <= INT64_MAX;
}

static inline struct loop loop_of_run(int64_t displacement, int64_t size) {
    return (struct loop){.displacement = displacement, .count = 1, .size = size};
}

static inline bool loop_is_run(const struct loop *loop) {
    return loop->count == 1 && !loop->body;
}

static inline int64_t loop_size(const struct loop *loop) {
    return loop->count * loop->size;
}

/* Where entry `i` begins in the packed form. For `length`, that is the end. */
static inline int64_t sequence_start(const struct sequence *body, int64_t i) {
    return body->run_size ? i * body->run_size : body->starts[i];
}

static inline int64_t sequence_entry_size(const struct sequence *body, int64_t i) {
    return body->run_size ? body->run_size : body->starts[i + 1] - body->starts[i];
}

static inline struct loop loop_share(const struct loop *loop) {
    if (loop->body) loop->body->references++;
    return *loop;
}

/* The lowest address of data, and the one past the highest. */
static inline void loop_bounds(const struct loop *loop, int64_t *low, int64_t *high) {
    int64_t reach = (loop->count - 1) * loop->stride;
    *low = loop->displacement + (loop->body ? loop->body->low : 0) + min64(reach, 0);
    *high = loop->displacement + (loop->body ? loop->body->high : loop->size) + max64(reach, 0);
}

/* An empty sequence with room for `length` entries, and one reference; NULL if memory is short. */
struct sequence *sequence_allocate(int64_t length, bool of_runs, int64_t run_size);
/* Leaves the loop empty. */
void loop_release(struct loop *loop);
/* Whether each byte of the packed form lies above the one before it. */
bool loop_is_ascending(const struct loop *loop);
/* Whether no run begins below the one before it. Runs may overlap. */
bool loop_is_sorted(const struct loop *loop);
/* The entry that holds byte `offset` of the sequence's packed form. */
int64_t sequence_find(const struct sequence *body, int64_t offset);
/* Replaces the loop by `count` copies of itself, `stride` apart. It returns false, and does
 * nothing, if that would need a new sequence. */
bool loop_try_repeat(struct loop *loop, int64_t count, int64_t stride);
/* The same, but it makes a sequence if it must, and puts the first copy at `displacement`. Failure
 * leaves the loop empty. */
int loop_repeat(struct loop *loop, wide_int displacement, int64_t count, wide_int stride);

/* Joins loops into one. Starts zeroed. */
struct loop_list {
    struct loop *loops;
    int64_t length, capacity;
    int64_t size;
};

/* Takes over the loop's reference, even if it fails. */
int loop_list_add(struct loop_list *list, struct loop loop);
/* Makes one loop of the list, and frees the list. If `error`, the outcome of the additions, is set,
 * it makes an empty loop and returns that error. */
int loop_list_finish(struct loop_list *list, int error, struct loop *joined);

int layout_too_large(void);
int layout_too_deep(void);
