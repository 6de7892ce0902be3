/* The caches. For each line of the host's shared memory they know which cores hold it and which
 * wrote it last, and each access moves the running core's clock.
 *
 *   a read   of a line that the core does not hold comes from its own L3 if a core there holds the
 *            line, and otherwise from the last writer
 *   a write  to a line that others hold is one invalidation, as far as the farthest of them
 *
 * Caches have no limit of size and no prefetcher, and a line's first touch is free. */
#pragma once

#include "machine.h"

#include <stddef.h>

enum access {
    READ,
    WRITE,
    ATOMIC_READ,
    ATOMIC_WRITE,
    ATOMIC_UPDATE,
    PREFETCH_FOR_WRITE,
};

struct traffic {
    long reads[DISTANCE_COUNT], invalidations[DISTANCE_COUNT];
    long flags[CORE_LIMIT]; /* each core's reads that an atomic load caused */
};

/* Since it was last cleared. */
extern struct traffic traffic;

/* If true a core has several misses under way, and only a store, an atomic update or a loop that
 * polls waits for them. If false it waits for each miss, and a line serves one reader at a time. */
extern bool misses_overlap;

/* Any other address is private memory, which always hits. */
void coherence_open(void *shared, size_t size);
void coherence_access(const volatile void *address, size_t size, enum access access);
/* The kernel copies between this core's private memory and that of core `owner`, who used it last.
 */
void coherence_copy_with(int owner, size_t size);
/* Waits until all of this core's accesses are complete. */
void coherence_drain(void);
