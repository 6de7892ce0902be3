/* A rank's inbox in shared memory: many senders, one reader.
 *
 *   slots    [stamp|sender|frame|32 bytes] [stamp|...] ...   one cache line for each frame
 *   lines    [payload .........] [payload ....] ...          for payloads that fit no slot
 *   parcels  [payload ...]  [payload ...]                    which travel; see parcel.h
 *
 * A sender claims a slot, and lines if it needs them, by advancing one word, fills them, and
 * stores the slot's stamp last. The reader polls the next stamp and nothing else. Slots never hold
 * anything else where a stamp goes, so the reader need not clear them.
 * Zeroed memory is an empty inbox, so a rank can be sent to before it has started. */
#pragma once

#include "base/cpu.h"
#include "sluice/transport.h"

#include <stdatomic.h>

enum {
    INBOX_SLOTS = 1024,
    INBOX_LINES = 8192,
    SLOT_PAYLOAD = SHORT_COPY,
    INBOX_COPIES = 8,
    INBOX_PARCELS = 8,
    PARCEL_SIZE = 16 << 10,
    SHORT_PAYLOAD = 2 * CACHE_LINE, /* too few lines to be worth dirtying */
};

struct slot {
    _Alignas(CACHE_LINE) _Atomic uint32_t stamp; /* how many slots were claimed up to this one */
    uint16_t sender;                             /* local rank */
    atomic_char bait; /* never read: any sender may store here at any time, to fetch the line */
    struct sluice_frame frame;
    union {
        char payload[SLOT_PAYLOAD];
        int32_t parcel; /* of a longer payload; NO_PARCEL if that is in the lines */
    };
};
_Static_assert(sizeof(struct slot) == CACHE_LINE, "a small message is one cache line");

/* A position says how far the two rings have got: slots in its high half and lines in its low. Both
 * counts wrap, and one atomic word holds them. */
typedef uint64_t position;

static const position ONE_SLOT = (position)1 << 32;

static inline uint32_t slots_at(position at) {
    return at >> 32;
}

static inline uint32_t lines_at(position at) {
    return at;
}

/* A large message that both ends are copying; see copy.c. */
struct shared_copy {
    OWN_LINE _Atomic uint64_t claims;
    _Atomic uint32_t helped; /* chunks that the sender has finished */
    atomic_bool failed;
};

struct inbox {
    /* Written by senders. */
    OWN_LINE _Atomic position claimed;
    _Atomic position known_freed; /* a recent `freed`, to keep senders off the reader's line */

    /* Written by the owner. */
    OWN_LINE _Atomic position freed;

    /* A bit for each parcel. The owner sets them, and whoever sends one home clears its bit. */
    OWN_LINE atomic_uint parcels_away;

    /* Seldom written. */
    OWN_LINE atomic_bool room_is_awaited; /* a sender has gone to sleep on a full ring */
    atomic_bool has_left;
    _Atomic int32_t pid; /* 0 until the owner allows cross-process copies */
    uint64_t cookie, cookie_address;

    struct shared_copy copies[INBOX_COPIES];
    struct slot slots[INBOX_SLOTS];
    _Alignas(PAGE) char gap[MID_PAGE];
    char lines[INBOX_LINES][CACHE_LINE];
    char parcels[INBOX_PARCELS][PARCEL_SIZE];
};

enum reach { REACH_UNKNOWN, REACH_GRANTED, REACH_REFUSED };

/* What this rank keeps about a local peer. */
struct neighbour {
    struct inbox *inbox;
    struct sluice_link *link;
    int local_rank;
    position last_claim; /* where this rank's latest frame there ends */
    bool has_left;
    bool was_full;    /* a frame was refused since the last sleep */
    enum reach reach; /* whether the kernel copies to and from its memory */
};

static inline uint32_t lines_for(uint32_t length) {
    return (length + CACHE_LINE - 1) / CACHE_LINE;
}

/* The position after a frame at `before` with `length` bytes in the lines, which never wrap. */
static inline position position_after(position before, uint32_t length) {
    uint32_t needed = lines_for(length), until_end = INBOX_LINES - lines_at(before) % INBOX_LINES;
    uint32_t lines = lines_at(before) + (needed <= until_end ? needed : until_end + needed);
    return (slots_at(before) + 1) * ONE_SLOT + lines;
}

/* The slot of the frame that starts at `at`. */
static inline struct slot *slot_at(struct inbox *inbox, position at) {
    return &inbox->slots[slots_at(at) % INBOX_SLOTS];
}

/* The `length` bytes in the lines of the frame that ends at `after`. */
static inline char *lines_before(struct inbox *inbox, position after, uint32_t length) {
    return inbox->lines[(lines_at(after) - lines_for(length)) % INBOX_LINES];
}
