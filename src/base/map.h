/* A hash table from 64-bit keys to pointers. A zeroed one is empty, and an empty one holds no
 * memory beyond a few slots. */
#pragma once

#include "base/compiler.h"

struct map {
    struct map_slot {
        uint64_t key;
        void *value; /* NULL in a free slot */
    } * slots;
    size_t capacity, count;
};

void *map_get(const struct map *map, uint64_t key);
/* Adds or replaces; false if memory ran out. `value` is not NULL. */
bool map_put(struct map *map, uint64_t key, void *value);
void map_remove(struct map *map, uint64_t key);
void map_clear(struct map *map);
/* The same, after free() on each value. */
void map_free_values(struct map *map);

/* Visits each value, as a pointer to `type`. The body may neither change the map nor `break`. */
/* NOLINTBEGIN(bugprone-macro-parentheses): an argument is a type */
#define map_for_each(type, item, map)                                                              \
    for (size_t item##_at = 0; item##_at < (map)->capacity; item##_at++)                           \
        for (type *item = (map)->slots[item##_at].value; item; item = NULL)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Every bit of the result depends on every bit of `x`. */
static inline uint64_t hash_mix(uint64_t x) {
    x = (x ^ (x >> 32)) * 0x9e3779b97f4a7c15;
    x = (x ^ (x >> 29)) * 0xbf58476d1ce4e5b9;
    return x ^ (x >> 32);
}

uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t size);
