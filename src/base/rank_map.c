#include "base/rank_map.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int end_of(const struct rank_map *map, int index) {
    return index + 1 < map->count ? map->blocks[index + 1].first_rank : map->size;
}

static int block_of(const struct rank_map *map, int rank) {
    int low = 0;
    for (int high = map->count; high - low > 1;) {
        int middle = low + (high - low) / 2;
        *(map->blocks[middle].first_rank <= rank ? &low : &high) = middle;
    }
    return low;
}

int rank_map_host(const struct rank_map *map, int rank) {
    const struct rank_block *block = &map->blocks[block_of(map, rank)];
    return block->first_host + (rank - block->first_rank) / block->width % block->hosts;
}

int rank_map_next(const struct rank_map *map, int host, int from) {
    for (int i = block_of(map, from); i < map->count; i++) {
        const struct rank_block *block = &map->blocks[i];
        int64_t place = (int64_t)host - block->first_host;
        if (place < 0 || place >= block->hosts) continue;
        int64_t period = (int64_t)block->hosts * block->width;
        int64_t offset = max64(from - block->first_rank, 0);
        int64_t run = offset / period * period + place * block->width;
        if (run + block->width <= offset) run += period;
        int64_t rank = block->first_rank + max64(run, offset);
        if (rank < end_of(map, i)) return (int)rank;
    }
    return map->size;
}

/* A block lists only hosts that get ranks from it. */
bool rank_map_add_block(struct rank_map *map, int first_host, int hosts, int width,
                        int rank_count) {
    if (map->count == map->capacity) {
        void *larger = reallocarray(map->blocks, 2 * (size_t)map->count + 1, sizeof *map->blocks);
        if (!larger) return false;
        map->blocks = larger;
        map->capacity = 2 * map->count + 1;
    }
    hosts = (int)min64(hosts, (rank_count - 1) / width + 1);
    map->blocks[map->count++] = (struct rank_block){map->size, first_host, hosts, width};
    map->size += rank_count;
    return true;
}

/* Removes the ranks that the last block dealt to its latest host, and returns their number. */
static int take_back_run(struct rank_map *map) {
    struct rank_block *last = &map->blocks[map->count - 1];
    int earlier_runs = (map->size - last->first_rank - 1) / last->width;
    int run = map->size - last->first_rank - earlier_runs * last->width;
    map->size -= run;
    last->hosts = (int32_t)min64(last->hosts, earlier_runs);
    map->count -= earlier_runs == 0;
    return run;
}

bool rank_map_add(struct rank_map *map, int host, int rank_count) {
    if (rank_count == 0) return true;
    /* Only the whole of a host's run shows whether it keeps to the last block's pattern. */
    if (map->count && rank_map_host(map, map->size - 1) == host) rank_count += take_back_run(map);
    struct rank_block *last = map->count ? &map->blocks[map->count - 1] : NULL;
    if (last && rank_count <= last->width && (map->size - last->first_rank) % last->width == 0) {
        int runs = (map->size - last->first_rank) / last->width;
        if (runs == last->hosts && host == last->first_host + runs) last->hosts++;
        if (host == last->first_host + runs % last->hosts) {
            map->size += rank_count;
            return true;
        }
    }
    return rank_map_add_block(map, host, 1, rank_count, rank_count);
}

bool rank_map_repeats(const struct rank_map *map, int period) {
    const struct rank_block *last = &map->blocks[map->count - 1];
    return (int64_t)last->hosts * last->width == period && map->size - last->first_rank >= period;
}

static bool add_checked(struct rank_map *map, struct rank_block block, int64_t rank_count) {
    return rank_count > 0 && block.first_host >= 0 && block.hosts > 0 && block.width > 0 &&
           block.hosts <= INT32_MAX - block.first_host &&
           rank_map_add_block(map, block.first_host, block.hosts, block.width, (int)rank_count);
}

bool rank_map_load(struct rank_map *map, int size, const void *blocks, size_t bytes) {
    bool is_good = bytes > 0 && bytes % sizeof *map->blocks == 0;
    for (size_t at = 0; is_good && at < bytes; at += sizeof *map->blocks) {
        struct rank_block pair[2] = {[1].first_rank = size};
        memcpy(pair, (const char *)blocks + at, (size_t)min64(sizeof pair, (int64_t)(bytes - at)));
        is_good = pair[0].first_rank == map->size && pair[1].first_rank <= size &&
                  add_checked(map, pair[0], (int64_t)pair[1].first_rank - map->size);
    }
    if (!is_good) rank_map_free(map);
    return is_good;
}

/* The text's blocks each make one turn, and the whole list repeats until all ranks are placed. */
bool rank_map_parse(struct rank_map *map, int size, const char *text) {
    static const char start[] = "(vector";
    bool is_good = strncmp(text, start, strlen(start)) == 0;
    for (const char *next = ")"; is_good && map->size < size;) {
        bool is_first = *next == ')';
        if (is_first) next = text + strlen(start);
        struct rank_block block = {0};
        int length = 0;
        sscanf(next, ",(%9d,%9d,%9d)%n", &block.first_host, &block.hosts, &block.width, &length);
        next += length;
        int64_t left = size - map->size, turn = (int64_t)block.hosts * block.width;
        is_good = length > 0 &&
                  add_checked(map, block, is_first && *next == ')' ? left : min64(turn, left));
    }
    if (!is_good) rank_map_free(map);
    return is_good;
}

void rank_map_free(struct rank_map *map) {
    free(map->blocks);
    *map = (struct rank_map){0};
}

int rank_map_host_limit(const struct rank_map *map) {
    int64_t limit = 0;
    for (int i = 0; i < map->count; i++)
        limit = max64(limit, map->blocks[i].first_host + map->blocks[i].hosts);
    return (int)limit;
}

bool rank_map_is_ordered(const struct rank_map *map) {
    int64_t seen = 0;
    for (int i = 0; i < map->count; i++) {
        if (map->blocks[i].first_host > seen) return false;
        seen = max64(seen, map->blocks[i].first_host + map->blocks[i].hosts);
    }
    return true;
}
