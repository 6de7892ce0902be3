/* One-sided operations on each kind of window, and the life of a window. Every rank is the origin
 * for the rank on its right. A rank touches its own window only inside an epoch that allows it. */
#include "cases.h"
#include "data.h"

#include <stdint.h>
#include <stdlib.h>

enum kind { CREATED, ALLOCATED, SHARED, DYNAMIC };
enum { OPERATIONS = 8, LINE = 64, WORD = sizeof(int64_t) };

struct window {
    MPI_Win win;
    MPI_Group origin, target;
    unsigned char *base, *source; /* the window's own memory, and what is put */
    MPI_Aint start;               /* of the target's memory */
};

static void make_window(const struct trial *t, struct window *w) {
    /* Windows are whole cache lines, so that the ranks of a host do not share one. */
    MPI_Aint size = ((MPI_Aint)buffer_size(t) + LINE - 1) / LINE * LINE, address;
    w->base = t->out;
    if (t->bench->variant == CREATED) {
        MPI_Win_create(w->base, size, 1, MPI_INFO_NULL, t->comm, &w->win);
    } else if (t->bench->variant == ALLOCATED) {
        MPI_Win_allocate(size, 1, MPI_INFO_NULL, t->comm, &w->base, &w->win);
    } else if (t->bench->variant == SHARED) {
        MPI_Win_allocate_shared(size, 1, MPI_INFO_NULL, t->comm, &w->base, &w->win);
    } else {
        MPI_Win_create_dynamic(MPI_INFO_NULL, t->comm, &w->win);
        MPI_Win_attach(w->win, w->base, size);
        MPI_Get_address(w->base, &address);
        MPI_Sendrecv(&address, 1, MPI_AINT, t->left, 0, &w->start, 1, MPI_AINT, t->right, 0,
                     t->comm, MPI_STATUS_IGNORE);
    }
}

static void free_window(const struct trial *t, struct window *w) {
    if (t->bench->variant == DYNAMIC) MPI_Win_detach(w->win, w->base);
    MPI_Win_free(&w->win);
}

static void open_window(struct trial *t) {
    struct window *w = t->state = trial_allocate(t, sizeof *w);
    MPI_Group all;
    MPI_Comm_group(t->comm, &all);
    MPI_Group_incl(all, 1, &t->left, &w->origin);
    MPI_Group_incl(all, 1, &t->right, &w->target);
    MPI_Group_free(&all);
    w->source = trial_allocate(t, buffer_size(t));
    choose_summands(t, t->left, 2);
    make_window(t, w);
}

static void close_window(struct trial *t) {
    struct window *w = t->state;
    MPI_Barrier(t->comm);
    free_window(t, w);
    free(w->source);
    MPI_Group_free(&w->origin);
    MPI_Group_free(&w->target);
}

static void put(const struct trial *t, const struct window *w, int block) {
    size_t at = block_start(t, block);
    MPI_Put(w->source + at, t->bytes, MPI_BYTE, t->right, w->start + at, t->bytes, MPI_BYTE,
            w->win);
}

static void get(const struct trial *t, const struct window *w, int block) {
    size_t at = block_start(t, block);
    MPI_Get(t->in + at, t->bytes, MPI_BYTE, t->right, w->start + at, t->bytes, MPI_BYTE, w->win);
}

static int check_put(const struct trial *t, const struct window *w) {
    check_bytes(t, w->base, buffer_size(t), t->left, 0);
    return t->blocks;
}

static int check_get(const struct trial *t) {
    check_in(t, t->right);
    return t->blocks;
}

static int put_fence(struct trial *t) {
    const struct window *w = t->state;
    write_bytes(t, w->source, buffer_size(t));
    MPI_Win_fence(MPI_MODE_NOPRECEDE, w->win);
    for (int i = 0; i < t->blocks; i++) put(t, w, i);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, w->win);
    return check_put(t, w);
}

static int get_fence(struct trial *t) {
    const struct window *w = t->state;
    write_bytes(t, w->base, buffer_size(t));
    MPI_Win_fence(MPI_MODE_NOPRECEDE, w->win);
    for (int i = 0; i < t->blocks; i++) get(t, w, i);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, w->win);
    return check_get(t);
}

static int put_pscw(struct trial *t) {
    const struct window *w = t->state;
    write_bytes(t, w->source, buffer_size(t));
    MPI_Win_post(w->origin, 0, w->win);
    MPI_Win_start(w->target, 0, w->win);
    for (int i = 0; i < t->blocks; i++) put(t, w, i);
    MPI_Win_complete(w->win);
    MPI_Win_wait(w->win);
    return check_put(t, w);
}

static int accumulate(struct trial *t) {
    const struct window *w = t->state;
    int count = t->bytes / (int)sizeof(float);
    write_floats(t, w->source, t->bytes);
    write_floats(t, w->base, t->bytes);
    MPI_Win_fence(MPI_MODE_NOPRECEDE, w->win);
    MPI_Accumulate(w->source, count, MPI_FLOAT, t->right, w->start, count, MPI_FLOAT, MPI_SUM,
                   w->win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, w->win);
    check_sums(t, w->base, t->bytes, 0);
    return 1;
}

/* Each operation has a lock of its own. The barriers keep them apart from the target's accesses. */
static void lock_each(const struct trial *t, const struct window *w, int lock,
                      void (*operate)(const struct trial *, const struct window *, int)) {
    MPI_Barrier(t->comm);
    for (int i = 0; i < t->blocks; i++) {
        MPI_Win_lock(lock, t->right, 0, w->win);
        operate(t, w, i);
        MPI_Win_unlock(t->right, w->win);
    }
    MPI_Barrier(t->comm);
}

static int put_lock(struct trial *t) {
    const struct window *w = t->state;
    write_bytes(t, w->source, buffer_size(t));
    lock_each(t, w, MPI_LOCK_EXCLUSIVE, put);
    MPI_Win_lock(MPI_LOCK_SHARED, t->rank, 0, w->win);
    check_put(t, w);
    MPI_Win_unlock(t->rank, w->win);
    return t->blocks;
}

static int get_lock(struct trial *t) {
    const struct window *w = t->state;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, t->rank, 0, w->win);
    write_bytes(t, w->base, buffer_size(t));
    MPI_Win_unlock(t->rank, w->win);
    lock_each(t, w, MPI_LOCK_SHARED, get);
    return check_get(t);
}

static void open_locked(struct trial *t) {
    open_window(t);
    MPI_Win_lock_all(0, ((struct window *)t->state)->win);
}

static void close_locked(struct trial *t) {
    MPI_Win_unlock_all(((struct window *)t->state)->win);
    close_window(t);
}

static int put_flush(struct trial *t) {
    const struct window *w = t->state;
    write_bytes(t, w->source, buffer_size(t));
    MPI_Barrier(t->comm);
    for (int i = 0; i < t->blocks; i++) {
        put(t, w, i);
        MPI_Win_flush(t->right, w->win);
    }
    MPI_Barrier(t->comm);
    MPI_Win_sync(w->win);
    return check_put(t, w);
}

/* The target's word counts the rounds. Its origin sets it, and is the only rank to change it. */
static void open_counter(struct trial *t) {
    static const int64_t zero;
    open_locked(t);
    const struct window *w = t->state;
    MPI_Put(&zero, 1, MPI_INT64_T, t->right, w->start, 1, MPI_INT64_T, w->win);
    MPI_Win_flush(t->right, w->win);
}

static int fetch_add(struct trial *t) {
    const struct window *w = t->state;
    int64_t one = 1, old;
    MPI_Fetch_and_op(&one, &old, MPI_INT64_T, t->right, w->start, MPI_SUM, w->win);
    MPI_Win_flush(t->right, w->win);
    trial_require(t, old == t->round - 1);
    return 1;
}

static int compare_swap(struct trial *t) {
    const struct window *w = t->state;
    int64_t next = t->round, last = next - 1, old;
    MPI_Compare_and_swap(&next, &last, &old, MPI_INT64_T, t->right, w->start, w->win);
    MPI_Win_flush(t->right, w->win);
    trial_require(t, old == last);
    return 1;
}

/* The size is that of the window, of which one word is used. */
static int cycle(struct trial *t) {
    struct window w = {.start = 0};
    make_window(t, &w);
    write_bytes(t, w.base, WORD);
    MPI_Win_fence(MPI_MODE_NOPRECEDE, w.win);
    MPI_Get(t->in, WORD, MPI_BYTE, t->right, w.start, WORD, MPI_BYTE, w.win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, w.win);
    check_bytes(t, t->in, WORD, t->right, 0);
    free_window(t, &w);
    return 1;
}

#define KINDS(name, ...)                                                                           \
    {name "_create", .variant = CREATED, __VA_ARGS__},                                             \
        {name "_allocate", .variant = ALLOCATED, __VA_ARGS__},                                     \
        {name "_shared", .variant = SHARED, .needs_one_host = true, __VA_ARGS__}, {                \
        name "_dynamic", .variant = DYNAMIC, __VA_ARGS__                                           \
    }
#define OPEN .open = open_window, .close = close_window
#define SEVERAL .smallest = 1, .blocks = OPERATIONS
#define COUNTER .smallest = WORD, .largest = WORD, .open = open_counter, .close = close_locked

static const struct bench_case cases[] = {
    KINDS("win", .run = cycle, .smallest = WORD),
    KINDS("put_fence", .run = put_fence, SEVERAL, OPEN),
    KINDS("get_fence", .run = get_fence, SEVERAL, OPEN),
    KINDS("put_pscw", .run = put_pscw, SEVERAL, OPEN),
    KINDS("put_lock", .run = put_lock, SEVERAL, OPEN),
    KINDS("get_lock", .run = get_lock, SEVERAL, OPEN),
    KINDS("put_flush", .run = put_flush, SEVERAL, .open = open_locked, .close = close_locked),
    KINDS("accumulate", .run = accumulate, .smallest = sizeof(float), OPEN),
    KINDS("fetch_add", .run = fetch_add, COUNTER),
    KINDS("compare_swap", .run = compare_swap, COUNTER),
    {0},
};

const struct family window_family = {"windows", "one-sided operations on each kind of window",
                                     .cases = cases};
