/* A series gives back what was appended and finds each value, in every form; and regular ones
 * take a few words. */
#include "base/series.h"
#include "expect.h"

enum { MOST = 6000, VALUES = 4 * MOST, FEW_WORDS = 12, TRIALS = 40 };

static int values[MOST];
static uint64_t state;

/* Returns the words that it took. */
static int check(int count) {
    static bool is_present[VALUES];
    struct series series = {0};
    for (int i = 0; i < count; i++) series_append(&series, values[i]);
    EXPECT(series_finish(&series));
    EXPECT_EQUAL(series.count, count);
    for (int i = 0; i < count; i++) {
        EXPECT_EQUAL(series_at(&series, i), values[i]);
        is_present[values[i]] = true;
        if (i % 97 == 0) EXPECT_EQUAL(values[series_scan(&series, values[i])], values[i]);
    }
    for (int value = 0; value < VALUES; value++) {
        int index = series_find(&series, value);
        EXPECT(is_present[value] ? index >= 0 && index < count && values[index] == value
                                 : index == -1);
        is_present[value] = false;
    }
    int words = series.word_count + (series.by_value ? count : 0);
    series_free(&series);
    return words;
}

/* A box in a grid of three dimensions, with its axes in any order and direction, and cut short. */
static void check_box(void) {
    int strides[] = {1, 24, 24 * 24}, extents[3], first = 0, count = 1;
    for (int d = 0; d < 3; d++) {
        int other = d + random_below(&state, 3 - d), stride = strides[other];
        strides[other] = strides[d];
        count *= extents[d] = 12 + random_below(&state, 7);
        strides[d] = random_below(&state, 2) ? stride : -stride;
        if (strides[d] < 0) first += 23 * stride;
    }
    count -= random_below(&state, 300);
    for (int i = 0; i < count; i++)
        values[i] = first + i % extents[0] * strides[0] + i / extents[0] % extents[1] * strides[1] +
                    i / extents[0] / extents[1] * strides[2];
    EXPECT(check(count) <= FEW_WORDS);
}

int main(void) {
    state = test_seed();
    for (int count = 0; count < 12; count++) {
        for (int i = 0; i < count; i++) values[i] = random_below(&state, 6);
        check(count);
    }
    for (int trial = 0; trial < TRIALS; trial++) check_box();

    for (int i = 0; i < MOST; i++) values[i] = VALUES - 1 - 3 * i;
    EXPECT_EQUAL(check(MOST), 0);
    for (int i = 0; i < MOST; i++) values[i] = i % 3 * 2 + i / 3 * 3; /* the layers overlap */
    EXPECT(check(MOST) <= FEW_WORDS);
    for (int i = 0; i < MOST; i++) values[i] = i / 128;
    EXPECT(check(MOST) <= FEW_WORDS);
    for (int i = 0; i < MOST; i++) values[i] = i + (i >= 1000) + (i >= 4321);
    EXPECT(check(MOST) <= FEW_WORDS);
    for (int i = 0; i < MOST; i++) values[i] = (i + 77) % MOST;
    EXPECT(check(MOST) <= FEW_WORDS);
    for (int i = 0; i < MOST; i++) values[i] = (MOST - i / 50 * 50) * 2 + i % 50 + i / 50 % 3;
    EXPECT(check(MOST) < 2 * MOST);
    for (int i = 0; i < MOST; i++) values[i] = 4 * i + random_below(&state, 4);
    EXPECT_EQUAL(check(MOST), MOST);
    for (int i = 0; i < MOST; i++) values[i] = random_below(&state, VALUES);
    EXPECT_EQUAL(check(MOST), 2 * MOST);
    return 0;
}
