/* A ring of frames from one process to another, in memory that only the two have. It starts zeroed.
 *
 *   [frame|payload] [frame|payload .........] [kind 0: the next is at the start]
 *
 * A side that goes to sleep sets its flag and then reads the other's count; the other writes its
 * count and then reads the flag. All four are sequentially consistent, so one of the two sides sees
 * the other. A count also hands over the bytes before it. */
#pragma once

#include "base/compiler.h"
#include "sluice/transport.h"

#include <stdatomic.h>
#include <string.h>

enum { PAIR_RING_SIZE = 128 << 10, PAIR_FRAME_LIMIT = 16 << 10 };

struct pair_ring {
    OWN_LINE _Atomic uint64_t written;
    OWN_LINE _Atomic uint64_t freed;
    /* Each stays set until the other side has woken the sleeper, who may be awake by then. */
    OWN_LINE atomic_bool awaits_frame;
    atomic_bool awaits_room;
    OWN_LINE char bytes[PAIR_RING_SIZE];
};

static inline uint64_t pair_ring_span(const struct sluice_frame *frame) {
    return round_up(sizeof *frame + frame->length, CACHE_LINE);
}

static inline bool pair_ring_take_flag(atomic_bool *flag) {
    return atomic_load(flag) && atomic_exchange(flag, false);
}

/* Where the payload goes, or NULL if there is no room. `*end` is for the commit. */
static inline void *pair_ring_reserve(struct pair_ring *ring, const struct sluice_frame *frame,
                                      uint64_t *end) {
    uint64_t at = atomic_load(&ring->written), left = PAIR_RING_SIZE - at % PAIR_RING_SIZE;
    uint64_t start = pair_ring_span(frame) > left ? at + left : at;
    *end = start + pair_ring_span(frame);
    if (*end - atomic_load(&ring->freed) > PAIR_RING_SIZE) return NULL;
    if (start != at) memset(ring->bytes + at % PAIR_RING_SIZE, 0, sizeof *frame);
    return mempcpy(ring->bytes + start % PAIR_RING_SIZE, frame, sizeof *frame);
}

/* True if the reader must be woken. */
static inline bool pair_ring_commit(struct pair_ring *ring, uint64_t end) {
    atomic_store(&ring->written, end);
    return pair_ring_take_flag(&ring->awaits_frame);
}

static inline bool pair_ring_has_frame(struct pair_ring *ring) {
    return atomic_load(&ring->written) != atomic_load(&ring->freed);
}

/* The next frame's payload, or NULL if the ring is damaged. `*end` is for pair_ring_free(). */
static inline const void *pair_ring_read(struct pair_ring *ring, struct sluice_frame *frame,
                                         uint64_t *end) {
    uint64_t at = atomic_load(&ring->freed) / CACHE_LINE * CACHE_LINE;
    memcpy(frame, ring->bytes + at % PAIR_RING_SIZE, sizeof *frame);
    if (!frame->kind) {
        at += PAIR_RING_SIZE - at % PAIR_RING_SIZE;
        memcpy(frame, ring->bytes, sizeof *frame);
    }
    *end = at + pair_ring_span(frame);
    if (!frame->kind || pair_ring_span(frame) > PAIR_RING_SIZE - at % PAIR_RING_SIZE) return NULL;
    return ring->bytes + at % PAIR_RING_SIZE + sizeof *frame;
}

/* True if the writer must be woken. */
static inline bool pair_ring_free(struct pair_ring *ring, uint64_t end) {
    atomic_store(&ring->freed, end);
    return pair_ring_take_flag(&ring->awaits_room);
}

/* Each asks to be woken, and is false if there is no need to sleep. */
static inline bool pair_ring_await_frame(struct pair_ring *ring) {
    atomic_store(&ring->awaits_frame, true);
    return !pair_ring_has_frame(ring);
}

/* A ring that is half empty has room for any frame, and a fuller one will be freed further. */
static inline bool pair_ring_await_room(struct pair_ring *ring) {
    atomic_store(&ring->awaits_room, true);
    return atomic_load(&ring->written) - atomic_load(&ring->freed) > PAIR_RING_SIZE / 2;
}
