/* What the files of the shared-memory transport keep in a process's own memory.
 *
 *   sm.c           opening, links, sleeping      assignment.c   who has a private ring
 *   send.c         writing frames                pool.c         buffers for middling payloads
 *   receive.c      reading frames                copy.c         large messages, by the kernel
 *   dirtying.c     how a reader leaves lines     trial.c        whether that copy is faster
 *   mend.c         what a dead rank has left */
#pragma once

#include "memory/doorbell.h"
#include "transport/endpoint.h"
#include "transport/sm/dirtying.h"
#include "transport/sm/inbox.h"
#include "transport/sm/pool.h"
#include "transport/sm/trial.h"

enum reach { REACH_UNKNOWN, REACH_GRANTED, REACH_REFUSED };

/* A ring of this rank's, as its reader sees it. */
struct ring_reader {
    struct ring *ring;
    position consumed;
    struct slot *next;      /* the slot at `consumed`, ready for the loops that poll it */
    struct sm_peer *writer; /* NULL for the shared ring */
    uint32_t reviewed_at;   /* slots consumed when assignment.c last looked */
    bool is_recalled;
};

static inline void reader_open(struct ring_reader *reader, struct ring *ring) {
    *reader = (struct ring_reader){.ring = ring, .next = ring_slot(ring, 0)};
}

static inline void reader_move_to(struct ring_reader *reader, position consumed) {
    reader->consumed = consumed;
    reader->next = ring_slot(reader->ring, consumed);
}

/* The state of a link. */
struct sm_peer {
    /* Sending. */
    struct ring *ring; /* the peer's shared ring, or the private one that this rank has there */
    position tail;     /* where this rank's latest frame in it ends */
    struct slot *next; /* the slot at `tail`, in a private ring */
    /* The slot count up to which a private ring is known to have room. With the shared ring it
     * equals that of `tail`, so that one test keeps the fast path off a full or a shared ring. */
    uint32_t slot_limit;
    struct doorbell *doorbell;
    struct sm_endpoint *sm;
    position known_freed; /* of a private ring */
    int ring_number;      /* among the peer's private rings */
    bool was_full;        /* a frame was refused since the last sleep */

    /* Receiving. */
    struct ring_reader *reader; /* of the ring that the peer's frames come through */

    /* For assignment.c: frames through the shared rings, and when each count began. */
    uint32_t sent, sent_since, received, received_since;

    struct inbox *inbox;
    struct sluice_link *link;
    int local_rank;
    bool has_left;
    enum reach reach; /* whether the kernel copies to and from its memory */
};

/* A frame that has its room. The slot is written last and at once, since the reader pulls its line
 * away between writes. */
struct reservation {
    struct sluice_frame frame;
    int buffer;
};

/* The state of an endpoint. */
struct sm_endpoint {
    /* The rings in use, which a poll visits in turn. The shared one is the first of `readers`. */
    int active_count, next_active;
    struct ring_reader *active[1 + PRIVATE_RINGS];
    struct ring_reader readers[1 + PRIVATE_RINGS];

    /* The peer that the latest frames have all gone to, once there have been enough of them, and
     * the slot that this rank will probably write next; see send.c. NULL if they are unknown. */
    struct sm_peer *steady_peer;
    struct slot *likely_slot;
    int idle_polls;
    bool any_was_full;
    struct reservation uncommitted;
    int latest_rank, streak; /* whom the latest frame went to, and how many in a row */

    /* For assignment.c: frames through the shared rings, and the busiest sender since a review. */
    uint32_t sent, received, most_received;
    char *private_rings; /* NULL until they are offered */

    struct sluice_endpoint *endpoint;
    struct inbox *inboxes, *own_inbox;
    struct sm_peer **peers; /* by local rank; NULL until there is a link */
    struct pool pool;
    struct dirtying dirtying;

    /* For mend.c: the slots of the shared ring that a dead rank may have claimed end here. */
    struct poller mender;
    uint32_t doubtful_until;

    /* For copy.c. */
    struct poller copy_poller;
    struct list copies;      /* those that the kernel is copying, or may have to */
    uint64_t records_in_use; /* a bit for each of the inbox's `copies` */
    int exposed_sends;
    uint64_t exposed_bytes;
    bool was_exchange; /* this rank has been sending during the latest large message to it */
    /* Kept for reuse, because an aligned allocation would add noticeably to a message's time. */
    struct direct_copy *spare_copy;
    uint64_t cookie;
    bool copy_is_allowed, copy_is_forced, must_copy_alone;
    struct trials trials;
};

static inline bool peer_has_private_ring(const struct sm_peer *to) {
    return to->ring != &to->inbox->shared_ring;
}
