#include "base/allocate.h"
#include "base/report.h"
#include "rma/window.h"

/* The server makes records too, and has no call to return an error from. */
static struct target *target_make(struct window *window, int rank) {
    struct target *target = allocate_own_lines(sizeof *target);
    if (!target || !map_put(&window->targets, (uint64_t)rank, target))
        report_no_memory("a window's targets");
    target->rank = rank;
    target->size = window->least_size;
    target->unit = window->common_unit;
    target->previous = window->last_target;
    return window->last_target = target;
}

struct target *target_find(struct window *window, int rank) {
    struct target *target = map_get(&window->targets, (uint64_t)rank);
    return window->recent[rank % RECENT_TARGETS] = target ? target : target_make(window, rank);
}

void targets_open(struct window *window) {
    window->own = target_make(window, window->rank);
    for (int i = 0; i < RECENT_TARGETS; i++) window->recent[i] = window->own;
}

void targets_free(struct window *window) {
    for (struct target *target; (target = window->last_target); free(target)) {
        window->last_target = target->previous;
        free(target->keys);
    }
    map_clear(&window->targets);
}
