/* The checker's set of ranges finds an overlap exactly when a scan of all ranges does. */
#include "check/intervals.h"
#include "base/map.h"
#include "expect.h"

enum { RANGES = 200, STEPS = 20000 };

static struct interval random_range(uint64_t seed) {
    uint64_t bits = hash_mix(seed);
    return interval_of(bits % 2, (int64_t)(bits >> 8 & 1023), (int64_t)(bits >> 32 & 15) + 1);
}

static bool overlap(const struct interval *one, const struct interval *other) {
    return one->low < other->high && other->low < one->high;
}

int main(void) {
    static struct interval ranges[RANGES];
    static bool is_in[RANGES];
    struct interval *set = NULL;
    for (uint64_t step = 1; step <= STEPS; step++) {
        size_t index = hash_mix(3 * step) % RANGES;
        if (is_in[index]) {
            intervals_remove(&set, &ranges[index]);
        } else {
            ranges[index] = random_range(3 * step + 1);
            intervals_add(&set, &ranges[index]);
        }
        is_in[index] = !is_in[index];

        struct interval wanted = random_range(3 * step + 2);
        bool exists = false;
        for (int i = 0; i < RANGES; i++) exists |= is_in[i] && overlap(&ranges[i], &wanted);
        const struct interval *found = intervals_find(set, &wanted, NULL);
        EXPECT_EQUAL(found != NULL, exists);
        EXPECT(!found || (is_in[found - ranges] && overlap(found, &wanted)));
    }
    return 0;
}
