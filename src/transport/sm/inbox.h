/* What one channel of a rank has in the host's shared memory.
 *
 * Any peer can send to the *shared ring*, where it claims a slot by compare-and-swap. A peer that
 * sends much takes one of a few *private rings* instead, in which it needs no atomic instruction
 * and knows which line it will write next. So memory grows linearly with the ranks of a host, and a
 * rank's busiest peers are as fast on a host of 128 as on a host of two. assignment.c has how
 * private rings change hands. Pages take memory only once they are used. */
#pragma once

#include "transport/sm/ring.h"

enum { PRIVATE_RINGS = 8, INBOX_COPIES = 64, INBOX_BUFFERS = 16, BUFFER_SIZE = 16 << 10 };

/* A large message that both ends are copying; see copy.c. */
struct shared_copy {
    OWN_LINE _Atomic uint64_t claims;
    _Atomic uint32_t helped; /* chunks that the sender has finished */
    atomic_bool failed;
};

struct inbox {
    /* The slot that this rank is claiming or has last claimed in another's shared ring: that rank's
     * local rank plus one in the high half, and the slot's number in the low. It is stored before
     * the claim. So a slot that is claimed and not filled always has an owner who can be named, and
     * is abandoned if no living rank names it. */
    OWN_LINE _Atomic uint64_t latest_claim;

    /* A bit for each buffer. The owner sets them, and whoever sends one home clears its bit. */
    OWN_LINE atomic_uint buffers_away;

    /* Seldom written. */
    OWN_LINE _Atomic uint32_t writers[PRIVATE_RINGS]; /* local rank plus one; 0 for a free ring */
    /* Where the private rings lie in the segment, one after the other; 0 until a peer has been
     * busy. They are apart from the inbox so that a rank maps only those that it reads or writes.
     */
    _Atomic int64_t private_rings;
    atomic_bool has_left;
    _Atomic int32_t pid; /* 0 until the owner allows cross-process copies */
    uint64_t cookie, cookie_address;

    struct shared_copy copies[INBOX_COPIES];
    struct ring shared_ring;
    _Alignas(PAGE) char gap[MID_PAGE];
    char buffers[INBOX_BUFFERS][BUFFER_SIZE]; /* see pool.h */
};

/* A value of `latest_claim`. */
static inline uint64_t claim_of(int local_rank, uint32_t slot) {
    return (uint64_t)(local_rank + 1) << 32 | slot;
}
