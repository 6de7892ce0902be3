#include "coll/placement.h"

#include "boot/peer.h"

#include <stdlib.h>

struct resident {
    uint64_t host;
    int rank;
};

static int by_host_and_rank(const void *left, const void *right) {
    const struct resident *a = left, *b = right;
    if (a->host != b->host) return a->host < b->host ? -1 : 1;
    return a->rank - b->rank;
}

static void sort_residents(struct resident *residents, int size) {
    qsort(residents, size, sizeof *residents, by_host_and_rank);
}

/* Names each host by its lowest rank, and sorts by that. */
static void list_residents(const struct group *group, struct resident *residents) {
    for (int rank = 0; rank < group->size; rank++)
        residents[rank] = (struct resident){peer_host(group->peers[rank]), rank};
    sort_residents(residents, group->size);
    for (int i = 0; i < group->size;) {
        struct resident leader = residents[i];
        for (; i < group->size && residents[i].host == leader.host; i++)
            residents[i].host = leader.rank;
    }
    sort_residents(residents, group->size);
}

static void fill(struct placement *placement, const struct resident *residents, int size) {
    for (int i = 0; i < size; i++) {
        int rank = residents[i].rank;
        if (residents[i].host == (uint64_t)rank) {
            placement->leaders[placement->host_count] = rank;
            placement->starts[placement->host_count++] = i;
        }
        placement->order[i] = rank;
        placement->host_of[rank] = placement->host_count - 1;
        placement->place_of[rank] = i - placement->starts[placement->host_count - 1];
        placement->most_on_a_host =
            (int)max64(placement->most_on_a_host, placement->place_of[rank] + 1);
        placement->in_rank_order &= rank == i;
    }
    placement->starts[placement->host_count] = size;
}

struct placement *placement_find(const struct group *group) {
    size_t size = group->size;
    struct resident *residents = malloc(size * sizeof *residents);
    struct placement *placement = calloc(1, sizeof *placement + (5 * size + 1) * sizeof(int));
    if (!residents || !placement) {
        free(residents);
        free(placement);
        return NULL;
    }
    placement->in_rank_order = true;
    placement->order = placement->numbers;
    placement->leaders = placement->order + size;
    placement->host_of = placement->leaders + size;
    placement->place_of = placement->host_of + size;
    placement->starts = placement->place_of + size;
    list_residents(group, residents);
    fill(placement, residents, group->size);
    free(residents);
    return placement;
}
