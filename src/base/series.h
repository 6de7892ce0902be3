/* A list of ints that takes little memory where it is regular, as lists of ranks mostly are. It has
 * the first of three forms that fits:
 *
 *   lattice   0 1 2  10 11 12  20 21    Nested strides, as in a range of ranks or a plane of a
 * grid. runs      0 1 2 3 4  6 7 8          Pieces that have one stride each. table     5 0 7 1
 * Anything. A short list that has more than one stride is a table too, since that is the fastest to
 * read.
 *
 * Start from a zeroed one, append the values, and finish it. It is compact all the while. */
#pragma once

#include "base/compiler.h"

enum series_form { SERIES_LATTICE, SERIES_RUNS, SERIES_TABLE };

struct series {
    int count;
    int first, stride; /* of a lattice; the stride is that of its outermost dimension */
    enum series_form form;
    /* A lattice's inner dimensions, the runs, or the table. NULL if there is only one stride. */
    int *words;
    int word_count, capacity;
    int *by_value;     /* the indices in the order of their values, if series_find() needs that */
    int last;          /* value */
    bool is_unordered; /* some value is no greater than the one before it */
    bool has_failed;   /* for lack of memory */
};

/* `count` values, `stride` apart. It holds no memory. */
struct series series_range(int first, int stride, int count);
/* A lack of memory shows in series_finish(). */
void series_append(struct series *series, int value);
/* False if memory ran out, and the series is then empty. */
MUST_USE bool series_finish(struct series *series);
void series_free(struct series *series);

__attribute__((pure)) int series_compute(const struct series *series, int index);

static inline int series_at(const struct series *series, int index) {
    /* Unsigned, because the product alone may be no int. */
    if (likely(!series->words)) return (int)(series->first + (unsigned)index * series->stride);
    if (likely(series->form == SERIES_TABLE)) return series->words[index];
    return series_compute(series, index);
}

/* An index that has this value, or -1. It takes logarithmic time at most if the values differ. */
int series_find(struct series *series, int value);
/* The same for a single search: it builds no index, and so may take linear time. */
int series_scan(const struct series *series, int value);
/* The first search of an irregular series writes to it. After this call none does, so threads may
 * search together. False if memory ran out. */
bool series_prepare_search(struct series *series);

/* For a message. Writes the series to `out` unless that is NULL, and returns its bytes. */
size_t series_pack(const struct series *series, void *out);
/* Returns the bytes that it has read, or 0 if they make no series. A lack of memory shows in
 * `has_failed`. */
size_t series_unpack(struct series *series, const void *in, size_t size);
