/* The data that the cases write and check. It depends on the rank, the place and the round, so
 * that stale or misplaced data is wrong. A failed check ends the job. */
#pragma once

#include "trial.h"

/* Writes this round's first `size` bytes of this rank. */
void write_bytes(const struct trial *t, void *to, size_t size);
/* `got` must hold what rank `from` wrote, from its byte `at` on. */
void check_bytes(const struct trial *t, const void *got, size_t size, int from, size_t at);

/* Chooses whose floats a sum has: `count` ranks around the ring, from `first`. Call it before the
 * next two. */
void choose_summands(const struct trial *t, int first, int count);
void write_floats(const struct trial *t, void *to, size_t size);
/* `got` must hold the sums, from byte `at` on. */
void check_sums(const struct trial *t, const void *got, size_t size, size_t at);

static inline void write_out(const struct trial *t) {
    write_bytes(t, t->out, buffer_size(t));
}

/* The incoming buffer must be a copy of the outgoing one of rank `from`. */
static inline void check_in(const struct trial *t, int from) {
    check_bytes(t, t->in, buffer_size(t), from, 0);
}
