/* A reader makes its private rings once some peer has sent it a number of frames.
 *
 * A sender that finds itself busy with a peer takes a free private ring there. A reader whose rings
 * are all taken asks for the quietest back, if a peer in the shared ring is far busier.
 *
 *   sender                                  reader
 *   takes a ring; JOIN      -------------->  starts to poll the ring
 *   frames, in the ring     -------------->
 *                           <--------------  RECALL
 *   LEAVE                   -------------->  reads the ring to its end, and frees it
 *
 * The notices go through the shared ring, behind the sender's frames there and ahead of its next,
 * so its frames stay in order. A notice that finds no room is dropped along with the step that it
 * would announce, which is tried again later. Nobody ever waits. */
#include "transport/sm/assignment.h"

#include "boot/boot.h"
#include "config/parameters.h"
#include "memory/segment.h"
#include "os/place.h"
#include "transport/sm/receive.h"
#include "transport/sm/send.h"

#include <unistd.h>

enum notice { NOTICE_JOIN, NOTICE_RECALL, NOTICE_LEAVE };

enum {
    /* A peer is busy if it gets BUSY_FRAMES out of BUSY_PERIOD frames. So an all-to-all of many
     * ranks takes no private rings, which would only spread its frames over more pages. */
    BUSY_FRAMES = 32,
    BUSY_PERIOD = 512,
    REVIEW_PERIOD = 1024, /* frames through the reader's shared ring */
};

static bool send_notice(struct sm_peer *to, enum notice notice, uint64_t ring) {
    return send_to_shared_ring(to, (struct sluice_frame){.word = {notice, ring}});
}

/* Each ring starts on a page of its own, so that it can be mapped alone. */
static size_t ring_size(void) {
    return round_up(sizeof(struct ring), getpagesize());
}

static bool join(struct sm_peer *to, int64_t rings, int number) {
    void *ring;
    if (segment_map(rings + number * (int64_t)ring_size(), ring_size(), &ring)) return false;
    if (!send_notice(to, NOTICE_JOIN, number)) {
        segment_unmap(ring, ring_size());
        return false;
    }
    to->ring_number = number;
    send_use_ring(to, ring);
    return true;
}

static void return_to_shared_ring(struct sm_peer *to) {
    segment_unmap(to->ring, ring_size());
    send_use_ring(to, &to->inbox->shared_ring);
}

static void take_free_ring(struct sm_peer *to) {
    /* Only the number passes through it: the rings are zeroed memory. */
    int64_t rings = atomic_load_explicit(&to->inbox->private_rings, memory_order_relaxed);
    for (int ring = 0; rings && ring < parameters.btl_sm_private_rings; ring++) {
        _Atomic uint32_t *writer = &to->inbox->writers[ring];
        uint32_t nobody = 0;
        /* Acquire: the reader has read all that the ring's last writer put there. */
        if (atomic_load_explicit(writer, memory_order_relaxed) ||
            !atomic_compare_exchange_strong_explicit(writer, &nobody, boot.local_rank + 1,
                                                     memory_order_acquire, memory_order_relaxed))
            continue;
        if (!join(to, rings, ring))
            atomic_store_explicit(writer, 0, memory_order_release); /* passes on that acquire */
        return;
    }
}

void assignment_count_sent(struct sm_peer *to) {
    uint32_t now = ++to->sm->sent;
    if (now - to->sent_since > BUSY_PERIOD) {
        to->sent_since = now;
        to->sent = 0;
    }
    if (++to->sent % BUSY_FRAMES == 0) take_free_ring(to);
}

static void review_rings(struct sm_endpoint *sm) {
    struct ring_reader *quietest = NULL;
    uint32_t fewest = UINT32_MAX;
    for (struct ring_reader *each = &sm->readers[1]; each <= &sm->readers[PRIVATE_RINGS]; each++) {
        uint32_t frames = slots_at(each->consumed) - each->reviewed_at;
        each->reviewed_at = slots_at(each->consumed);
        /* One that was asked for may never come back, if its writer has left MPI for good. */
        if (!each->writer || each->is_recalled || frames >= fewest) continue;
        quietest = each;
        fewest = frames;
    }
    if (quietest && sm->active_count > parameters.btl_sm_private_rings &&
        sm->most_received / 2 > fewest + BUSY_FRAMES)
        quietest->is_recalled = send_notice(quietest->writer, NOTICE_RECALL, 0);
    else
        for (int i = 0; i < sm->active_count; i++) sm->active[i]->is_recalled = false;
    sm->most_received = 0;
}

static size_t size_of_rings(void) {
    return PRIVATE_RINGS * ring_size();
}

/* Where a limit on memory or on the segment's size refuses them, peers keep to the shared ring. */
static COLD void offer_rings(struct sm_endpoint *sm) {
    int64_t offset;
    if (!parameters.btl_sm_private_rings || segment_reserve(size_of_rings(), &offset)) return;
    if (segment_map(offset, size_of_rings(), (void **)&sm->private_rings))
        return segment_release(offset, size_of_rings());
    place_pages_here(sm->private_rings, size_of_rings());
    for (int i = 0; i < PRIVATE_RINGS; i++)
        reader_open(&sm->readers[1 + i], (struct ring *)(sm->private_rings + i * ring_size()));
    atomic_store_explicit(&sm->own_inbox->private_rings, offset, memory_order_relaxed);
}

void assignment_count_received(struct sm_peer *from) {
    struct sm_endpoint *sm = from->sm;
    uint32_t period = sm->received / REVIEW_PERIOD;
    if (from->received_since != period) {
        from->received_since = period;
        from->received = 0;
    }
    if (++from->received > sm->most_received) sm->most_received = from->received;
    if (from->received == BUSY_FRAMES / 2 && !sm->private_rings) offer_rings(sm);
    if (++sm->received % REVIEW_PERIOD == 0) review_rings(sm);
}

static void start_polling(struct sm_peer *from, struct ring_reader *reader) {
    struct sm_endpoint *sm = from->sm;
    reader->writer = from;
    reader->is_recalled = false;
    from->reader = sm->active[sm->active_count++] = reader;
    endpoint_counters(sm->endpoint)->sm_rings_assigned++;
}

static void stop_polling(struct sm_peer *from) {
    struct sm_endpoint *sm = from->sm;
    struct ring_reader *reader = from->reader;
    if (reader == sm->readers) return;
    int at = 0;
    while (sm->active[at] != reader) at++;
    sm->active[at] = sm->active[--sm->active_count];
    reader->writer = NULL;
    from->reader = sm->readers;
}

void assignment_on_notice(struct sm_peer *from, struct sluice_frame notice) {
    struct sm_endpoint *sm = from->sm;
    unsigned ring = notice.word[1] % PRIVATE_RINGS;
    if (notice.word[0] == NOTICE_JOIN) {
        start_polling(from, &sm->readers[1 + ring]);
        receive_some(sm, from->reader); /* a test's poll finds all that came before it */
    } else if (notice.word[0] == NOTICE_LEAVE) {
        receive_to_end(sm, from->reader);
        stop_polling(from);
        /* Release: `freed`, where the next writer starts. */
        atomic_store_explicit(&sm->own_inbox->writers[ring], 0, memory_order_release);
    } else if (peer_has_private_ring(from) && send_notice(from, NOTICE_LEAVE, from->ring_number)) {
        return_to_shared_ring(from);
    }
}

void assignment_disconnect(struct sm_peer *peer) {
    stop_polling(peer);
    if (peer_has_private_ring(peer)) return_to_shared_ring(peer);
}

/* The range is not released, since a peer may still have a ring of it mapped. */
void assignment_close(struct sm_endpoint *sm) {
    if (sm->private_rings) segment_unmap(sm->private_rings, size_of_rings());
}
