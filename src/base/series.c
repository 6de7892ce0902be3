/* A series keeps its form until a value does not fit, and is then written anew in the next. */
#include "base/series.h"

#include <stdlib.h>
#include <string.h>

enum {
    LONGEST_SHORT_LIST = 1024,
    FEW_RUNS = 64,       /* a search may try each of so many */
    MOST_DIMENSIONS = 32 /* each at least doubles the count */
};

/* The innermost comes first in `words`. */
struct lattice_dimension {
    int extent, stride;
};

struct series_run {
    int start; /* the index of its first value */
    int first, stride;
};

static struct lattice_dimension *dimensions_of(const struct series *series, int *count) {
    *count = series->word_count / (int)(sizeof(struct lattice_dimension) / sizeof(int));
    return (struct lattice_dimension *)series->words;
}

static struct series_run *runs_of(const struct series *series, int *count) {
    *count = series->word_count / (int)(sizeof(struct series_run) / sizeof(int));
    return (struct series_run *)series->words;
}

struct series series_range(int first, int stride, int count) {
    return (struct series){count, first, stride, .last = first + (count - 1) * stride,
                           .is_unordered = count > 1 && stride <= 0};
}

void series_free(struct series *series) {
    free(series->words);
    free(series->by_value);
    *series = (struct series){0};
}

/* In 64 bits, since the value that would come next may be no int. */
static int64_t lattice_at(const struct series *series, int index) {
    int count;
    const struct lattice_dimension *inner = dimensions_of(series, &count);
    int64_t value = series->first;
    for (int d = 0; d < count; index /= inner[d++].extent)
        value += (int64_t)(index % inner[d].extent) * inner[d].stride;
    return value + (int64_t)index * series->stride;
}

static int64_t run_at(const struct series_run *run, int index) {
    return run->first + (int64_t)(index - run->start) * run->stride;
}

int series_compute(const struct series *series, int index) {
    if (series->form == SERIES_LATTICE) return (int)lattice_at(series, index);
    int count;
    const struct series_run *run = runs_of(series, &count);
    for (; count > 1; count -= count / 2)
        if (run[count / 2].start <= index) run += count / 2;
    return (int)run_at(run, index);
}

static void add_words(struct series *series, const void *words, size_t size) {
    int count = (int)(size / sizeof(int));
    if (series->word_count + count > series->capacity) {
        int capacity = (int)min64(max64(2 * (int64_t)series->capacity, 32), INT32_MAX);
        int *grown = reallocarray(series->words, (size_t)capacity, sizeof *grown);
        series->has_failed = !grown;
        if (!grown) return;
        series->words = grown;
        series->capacity = capacity;
    }
    memcpy(series->words + series->word_count, words, size);
    series->word_count += count;
}

/* A value that breaks the pattern just where a whole layer has ended begins a new dimension. */
static bool extend_lattice(struct series *series, int value) {
    if (series->count == 0) series->first = value;
    if (lattice_at(series, series->count) == value) return true;
    int count, layer = 1;
    const struct lattice_dimension *inner = dimensions_of(series, &count);
    for (int d = 0; d < count; d++) layer *= inner[d].extent;
    int stride;
    if (series->count % layer != 0 || __builtin_sub_overflow(value, series->first, &stride))
        return false;
    struct lattice_dimension outermost = {series->count / layer, series->stride};
    if (outermost.extent > 1) add_words(series, &outermost, sizeof outermost);
    series->stride = stride;
    return true;
}

/* False once a table would be smaller, unless the list is still short. */
static bool extend_runs(struct series *series, int value) {
    int count;
    struct series_run *runs = runs_of(series, &count);
    if (count > 0) {
        struct series_run *last = &runs[count - 1];
        if (series->count == last->start + 1) last->stride = (int)((int64_t)value - last->first);
        if (run_at(last, series->count) == value) return true;
    }
    if (series->word_count > max64(series->count, LONGEST_SHORT_LIST)) return false;
    add_words(series, &(struct series_run){series->count, value, 1}, sizeof(struct series_run));
    return true;
}

static bool extend(struct series *series, int value) {
    if (series->form == SERIES_LATTICE) return extend_lattice(series, value);
    if (series->form == SERIES_RUNS) return extend_runs(series, value);
    add_words(series, &value, sizeof value);
    return true;
}

static void rewrite(struct series *series, enum series_form form) {
    struct series fresh = {.form = form};
    for (int i = 0; i < series->count; i++) series_append(&fresh, series_at(series, i));
    series_free(series);
    *series = fresh;
}

void series_append(struct series *series, int value) {
    while (!series->has_failed && !extend(series, value)) rewrite(series, series->form + 1);
    series->is_unordered |= series->count > 0 && value <= series->last;
    series->last = value;
    series->count++;
}

bool series_finish(struct series *series) {
    if (series->word_count > LONGEST_SHORT_LIST) {
        int *exact = reallocarray(series->words, (size_t)series->word_count, sizeof *exact);
        if (exact) series->words = exact;
        series->capacity = series->word_count;
    }
    if (!series->has_failed && series->words && series->form != SERIES_TABLE &&
        series->count <= LONGEST_SHORT_LIST)
        rewrite(series, SERIES_TABLE);
    if (!series->has_failed) return true;
    series_free(series);
    return false;
}

/* A dimension, and how far the index moves with each step along it. */
struct lattice_axis {
    int64_t extent, stride, weight;
};

/* Finds the steps along each axis that add up to `distance`. The axes come with the longest stride
 * first, so in a grid only one number of steps leaves a rest that the other axes can cover. */
static int64_t find_steps(const struct lattice_axis *axes, int count, int64_t distance,
                          int64_t index_limit) {
    if (count == 0) return distance == 0 && index_limit > 0 ? 0 : -1;
    int64_t lowest = 0, highest = 0, stride = axes->stride, from = 0, to = 0;
    for (int d = 1; d < count; d++) {
        lowest += min64((axes[d].extent - 1) * axes[d].stride, 0);
        highest += max64((axes[d].extent - 1) * axes[d].stride, 0);
    }
    if (stride) {
        from = max64((distance - (stride > 0 ? highest : lowest)) / stride, 0);
        to = min64((distance - (stride > 0 ? lowest : highest)) / stride, axes->extent - 1);
    }
    for (int64_t steps = from; steps <= to; steps++) {
        int64_t index = steps * axes->weight;
        int64_t rest =
            find_steps(axes + 1, count - 1, distance - steps * stride, index_limit - index);
        if (rest >= 0) return index + rest;
    }
    return -1;
}

static int find_in_lattice(const struct series *series, int value) {
    struct lattice_axis axes[MOST_DIMENSIONS] = {0};
    int count;
    const struct lattice_dimension *inner = dimensions_of(series, &count);
    int64_t weight = 1;
    for (int d = 0; d <= count; d++) {
        struct lattice_axis axis = {(series->count + weight - 1) / weight, series->stride, weight};
        if (d < count) axis = (struct lattice_axis){inner[d].extent, inner[d].stride, weight};
        int at = d;
        for (; at > 0 && llabs(axes[at - 1].stride) < llabs(axis.stride); at--)
            axes[at] = axes[at - 1];
        axes[at] = axis;
        weight *= axis.extent;
    }
    return (int)find_steps(axes, count + 1, (int64_t)value - series->first, series->count);
}

/* Looks among the indices from the run's start to `end`. */
static int find_in_run(const struct series_run *run, int end, int value) {
    int64_t index = run->start + (run->stride ? ((int64_t)value - run->first) / run->stride : 0);
    return index >= run->start && index < end && run_at(run, (int)index) == value ? (int)index : -1;
}

static int find_in_runs(const struct series *series, int value) {
    int count, index = -1;
    const struct series_run *runs = runs_of(series, &count);
    for (int r = 0; r < count && index < 0; r++)
        index = find_in_run(&runs[r], r + 1 < count ? runs[r + 1].start : series->count, value);
    return index;
}

static int bisect(const struct series *series, int value) {
    for (int low = 0, high = series->count; low < high;) {
        int middle = low + (high - low) / 2;
        int index = series->by_value ? series->by_value[middle] : middle;
        int found = series_at(series, index);
        if (found == value) return index;
        if (found < value)
            low = middle + 1;
        else
            high = middle;
    }
    return -1;
}

static int compare_by_value(const void *left, const void *right, void *series) {
    int a = series_at(series, *(const int *)left), b = series_at(series, *(const int *)right);
    return (a > b) - (a < b);
}

bool series_prepare_search(struct series *series) {
    bool has_few_runs = series->form == SERIES_RUNS &&
                        series->word_count * sizeof(int) <= FEW_RUNS * sizeof(struct series_run);
    if (series->by_value || !series->is_unordered || series->form == SERIES_LATTICE || has_few_runs)
        return true;
    int *indices = malloc((size_t)series->count * sizeof *indices);
    if (!indices) return false;
    for (int i = 0; i < series->count; i++) indices[i] = i;
    qsort_r(indices, (size_t)series->count, sizeof *indices, compare_by_value, series);
    series->by_value = indices;
    return true;
}

int series_scan(const struct series *series, int value) {
    if (!series->words)
        return find_in_run(&(struct series_run){0, series->first, series->stride}, series->count,
                           value);
    if (series->form == SERIES_LATTICE) return find_in_lattice(series, value);
    if (series->by_value || !series->is_unordered) return bisect(series, value);
    if (series->form == SERIES_RUNS) return find_in_runs(series, value);
    for (int i = 0; i < series->count; i++)
        if (series->words[i] == value) return i;
    return -1;
}

int series_find(struct series *series, int value) {
    /* With no memory for the index, a slow answer is better than none. */
    series_prepare_search(series);
    return series_scan(series, value);
}

/* The words follow it. */
struct series_header {
    int32_t count, first, stride, form, word_count;
};

size_t series_pack(const struct series *series, void *out) {
    struct series_header header = {series->count, series->first, series->stride,
                                   (int32_t)series->form, series->word_count};
    size_t words_size = series->word_count * sizeof(int);
    if (out) out = mempcpy(out, &header, sizeof header);
    if (out && words_size) memcpy(out, series->words, words_size);
    return sizeof header + words_size;
}

static bool is_sound(const struct series *series) {
    int count;
    if (series->form == SERIES_TABLE) return series->word_count == series->count;
    if (series->form == SERIES_RUNS) {
        const struct series_run *runs = runs_of(series, &count);
        for (int r = 0; r < count; r++)
            if (r ? runs[r].start <= runs[r - 1].start || runs[r].start >= series->count
                  : runs[r].start != 0)
                return false;
        return count > 0;
    }
    const struct lattice_dimension *inner = dimensions_of(series, &count);
    for (int d = 0, layers = series->count; d < count; layers /= inner[d++].extent)
        if (inner[d].extent < 2 || inner[d].extent > layers) return false;
    return series->form == SERIES_LATTICE;
}

size_t series_unpack(struct series *series, const void *in, size_t size) {
    struct series_header header;
    *series = (struct series){0};
    if (size < sizeof header) return 0;
    memcpy(&header, in, sizeof header);
    size_t words_size = (uint32_t)header.word_count * sizeof(int);
    if (header.count < 0 || words_size > size - sizeof header) return 0;
    *series = (struct series){header.count, header.first, header.stride,
                              (enum series_form)header.form, .is_unordered = true};
    if (words_size) {
        series->words = malloc(words_size);
        series->has_failed = !series->words;
        if (!series->words) return 0;
        memcpy(series->words, (const char *)in + sizeof header, words_size);
        series->capacity = series->word_count = header.word_count;
    }
    if (is_sound(series)) return sizeof header + words_size;
    series_free(series);
    return 0;
}
