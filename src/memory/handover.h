/* How a reader leaves the lines of shared memory that their writer will use again.
 *
 * Some CPUs take three to seven times as long to fetch a line back for writing if its reader has
 * left it clean than if the reader has written to it. On others that write is only a cost. So the
 * ranks of a host time both ways, and readers dirty what they have read where that pays. */
#pragma once

#include "base/compiler.h"

#include <stdatomic.h>

struct handover {
    bool dirties;
    int rest; /* payloads until this rank next looks at the host's probe */
};

extern HIDDEN struct handover handover;

void handover_probe(void);

/* Call for each payload of several lines that is written or read. */
static inline void handover_learn(void) {
    if (unlikely(--handover.rest < 0)) handover_probe();
}

/* For the last reader of these bytes, which are lost. No other line is touched. */
void handover_dirty(void *bytes, size_t size);
/* memcpy and handover_dirty() in one pass, so that dirtying overlaps with fetching. */
void handover_copy(void *to, void *from, size_t size);

/* Needs segment_init(). */
int handover_init(void);
void handover_finalize(void);
