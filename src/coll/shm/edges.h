/* The payload of a neighbourhood collective: an entry for each of its writer's edges, in their
 * order, and then the blocks. Two members may have several edges, whose blocks are taken in the
 * order in which they were given, so a reader keeps its place in each member's list.
 *
 * A member with so many edges that its readers would spend long in looking for theirs announces a
 * total of -1 instead, and sends all of its blocks as messages. */
#pragma once

#include "coll/shm/round.h"

enum { MOST_LISTED_EDGES = 128 };

struct edge_entry {
    signed member : 13; /* or MPI_PROC_NULL */
    unsigned start : 19;
    int32_t size; /* a negative size means that the block follows as a message */
};
_Static_assert(SHM_MEMBER_LIMIT <= 1 << 12 && SHM_CELL_SIZE < 1 << 19, "entries hold their values");

static ALWAYS_INLINE int64_t edge_entries_size(const struct topology *topology) {
    return topology->destination_count * (int64_t)sizeof(struct edge_entry);
}

static ALWAYS_INLINE void edge_entry_set(char *payload, int edge, int member, int64_t start,
                                         int64_t size) {
    struct edge_entry entry = {member, start, (int32_t)size};
    memcpy(payload + edge * sizeof entry, &entry, sizeof entry);
}

/* Goes back to the start of these members' lists. */
static ALWAYS_INLINE void edges_rewind(struct shm_group *shm, const int *members, int count) {
    for (int i = 0; i < count; i++)
        if (members[i] != MPI_PROC_NULL) shm->members[members[i]].next_edge = 0;
}

/* Finds the next of a member's edges that leads to this one; false if there is none. */
static ALWAYS_INLINE bool edges_find_next(struct shm_group *shm, int member, const char *payload,
                                          int64_t total, struct edge_entry *entry) {
    if (total <= 0) return false;
    memcpy(entry, payload, sizeof *entry);
    int count = (int)(entry->start / sizeof *entry); /* the list ends where the blocks start */
    for (int edge = shm->members[member].next_edge; edge < count; edge++) {
        memcpy(entry, payload + edge * sizeof *entry, sizeof *entry);
        if (entry->member != shm->rank) continue;
        shm->members[member].next_edge = edge + 1;
        return true;
    }
    return false;
}
