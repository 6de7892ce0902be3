/* A set of address ranges, which may overlap, in which those that meet a given range are found in
 * logarithmic time. It is a treap by the low end, whose nodes know the highest end below them. */
#pragma once

#include "base/compiler.h"

/* An address in the low half, and in the high half a number for the space that it belongs to. */
typedef unsigned __int128 wide_address;

struct interval {
    wide_address low, high, highest;
    struct interval *children[2];
};

static inline struct interval interval_of(uint64_t space, int64_t address, int64_t size) {
    wide_address low = (wide_address)space << 64 | (uint64_t)address;
    return (struct interval){.low = low, .high = low + (uint64_t)size};
}

/* An empty set is NULL. */
void intervals_add(struct interval **set, struct interval *interval);
void intervals_remove(struct interval **set, struct interval *interval);

/* The first that overlaps `wanted` and that `accepts`, if given, is true of; or NULL. */
struct interval *intervals_find(struct interval *set, const struct interval *wanted,
                                bool (*accepts)(const struct interval *found,
                                                const struct interval *wanted));
