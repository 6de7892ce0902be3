/* Packed series, as other processes send them. Each byte of the input stands for one int, so that
 * small counts are likely. One that is accepted can be read, and copied value by value. */
#include "base/series.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    int *words = must_allocate(size, sizeof *words);
    for (size_t i = 0; i < size; i++)
        words[i] = data[i] >= 254 ? (data[i] == 254 ? INT32_MAX : INT32_MIN) : data[i] - '0';
    struct series series;
    size_t taken = series_unpack(&series, words, size * sizeof *words);
    EXPECT(taken <= size * sizeof *words);
    if (taken) EXPECT_EQUAL(series_pack(&series, NULL), taken);
    struct series copy = {0};
    int count = (int)min64(series.count, 300);
    for (int i = 0; i < count; i++) series_append(&copy, series_at(&series, i));
    for (int i = 0; i < count; i++) {
        EXPECT_EQUAL(series_at(&copy, i), series_at(&series, i));
        EXPECT_EQUAL(series_at(&copy, series_find(&copy, series_at(&copy, i))),
                     series_at(&copy, i));
    }
    series_free(&copy);
    series_free(&series);
    free(words);
    return 0;
}
