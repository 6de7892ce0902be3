/* Linear probing, at most half full. Removal moves entries back, so there are no tombstones. */
#include "base/map.h"

#include <stdlib.h>

enum { SMALLEST_CAPACITY = 16 };

static size_t home_of(const struct map *map, uint64_t key) {
    return hash_mix(key) & (map->capacity - 1);
}

/* The key's slot, or the free one where it would go. */
static struct map_slot *slot_of(const struct map *map, uint64_t key) {
    size_t at = home_of(map, key);
    while (map->slots[at].value && map->slots[at].key != key) at = (at + 1) & (map->capacity - 1);
    return &map->slots[at];
}

static bool resize(struct map *map, size_t capacity) {
    struct map resized = {calloc(capacity, sizeof *map->slots), capacity, map->count};
    if (!resized.slots) return false;
    for (size_t at = 0; at < map->capacity; at++)
        if (map->slots[at].value) *slot_of(&resized, map->slots[at].key) = map->slots[at];
    free(map->slots);
    *map = resized;
    return true;
}

void *map_get(const struct map *map, uint64_t key) {
    return map->count ? slot_of(map, key)->value : NULL;
}

bool map_put(struct map *map, uint64_t key, void *value) {
    if (2 * map->count >= map->capacity &&
        !resize(map, map->capacity ? 2 * map->capacity : SMALLEST_CAPACITY))
        return false;
    struct map_slot *slot = slot_of(map, key);
    map->count += !slot->value;
    *slot = (struct map_slot){key, value};
    return true;
}

void map_remove(struct map *map, uint64_t key) {
    if (!map_get(map, key)) return;
    size_t mask = map->capacity - 1, hole = slot_of(map, key) - map->slots;
    for (size_t at = (hole + 1) & mask; map->slots[at].value; at = (at + 1) & mask) {
        size_t from_home = (at - home_of(map, map->slots[at].key)) & mask;
        if (from_home < ((at - hole) & mask)) continue;
        map->slots[hole] = map->slots[at];
        hole = at;
    }
    map->slots[hole].value = NULL;
    map->count--;
    if (map->capacity > SMALLEST_CAPACITY && 16 * map->count < map->capacity)
        resize(map, map->capacity / 2); /* staying large is harmless */
}

void map_clear(struct map *map) {
    free(map->slots);
    *map = (struct map){0};
}

void map_free_values(struct map *map) {
    map_for_each (void, value, map) free(value);
    map_clear(map);
}

uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t size) {
    uint64_t hash = seed + size;
    for (size_t i = 0; i < size; i++) hash = hash_mix(hash + ((const uint8_t *)bytes)[i] + 1);
    return hash;
}
