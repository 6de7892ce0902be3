/* Writing and checking are timed with the call, so they must be quick, and equally so with any
 * compiler. The data therefore repeats, and is copied from or compared with a table that stays in
 * the first cache. */
#include "data.h"

#include <string.h>

/* A table is one period longer than a piece, so that a piece can start anywhere in the period. */
enum { PERIOD = 251, PIECE = 16 * PERIOD, TABLE = PIECE + PERIOD * sizeof(float) };

static float summands[TABLE / sizeof(float)], sums[TABLE / sizeof(float)];

static void repeat(const struct trial *t, char *to, size_t size, const void *piece) {
    for (size_t at = 0; at < size && t->touches_data; at += PIECE)
        memcpy(to + at, piece, size - at < PIECE ? size - at : PIECE);
}

static void compare(const struct trial *t, const char *got, size_t size, const void *piece) {
    for (size_t at = 0; at < size && t->touches_data; at += PIECE)
        trial_require(t, memcmp(got + at, piece, size - at < PIECE ? size - at : PIECE) == 0);
}

static const unsigned char *bytes_of(const struct trial *t, int rank, size_t at) {
    static unsigned char table[TABLE];
    if (!table[0])
        for (int i = 0; i < TABLE; i++) table[i] = i % PERIOD + 1;
    return &table[(at + 37 * (size_t)rank + t->round) % PERIOD];
}

void write_bytes(const struct trial *t, void *to, size_t size) {
    repeat(t, to, size, bytes_of(t, t->rank, 0));
}

void check_bytes(const struct trial *t, const void *got, size_t size, int from, size_t at) {
    compare(t, got, size, bytes_of(t, from, at));
}

/* The floats are whole numbers under 256, so that on 65,536 ranks every order gives one sum. */
static float summand(int rank, size_t index) {
    return (float)((index + 37 * (size_t)rank) % PERIOD + 1);
}

void choose_summands(const struct trial *t, int first, int count) {
    for (size_t i = 0; i < TABLE / sizeof(float); i++) {
        summands[i] = summand(t->rank, i);
        sums[i] = 0;
        for (int k = 0; k < count; k++) sums[i] += summand((first + k) % t->ranks, i);
    }
}

void write_floats(const struct trial *t, void *to, size_t size) {
    repeat(t, to, size, &summands[t->round % PERIOD]);
}

void check_sums(const struct trial *t, const void *got, size_t size, size_t at) {
    compare(t, got, size, &sums[(at / sizeof(float) + t->round) % PERIOD]);
}
