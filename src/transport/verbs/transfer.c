/* A large message is read by its receiver, straight from one program's buffer into the other's.
 *
 * A message of one chunk is registered when it is sent, and its ticket is all that the receiver
 * needs. A longer one is offered chunk by chunk once it is matched, so that each end registers the
 * next chunk while the card moves this one, and neither pins more than a few:
 *
 *   sender:    register, OFFER   register, OFFER   ...                  unregister, register, OFFER
 *   receiver:          register, read    register, read   ...   TAKEN
 *
 * The sender deals the chunks out over the cards that reach the receiver (stripe.c), and each is
 * registered only with its own card. If either end cannot register a chunk, or its card fails, the
 * core sends the message again in frames. */
#include "base/report.h"
#include "transport/verbs/verbs.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_CHUNKS = 2 * MOST_RAILS }; /* in flight over several cards */

/* A notice is a frame of kind 0, whose first word is the other end's transfer. OFFER has a chunk as
 * its payload. TAKEN has none, and its second word counts the chunks that have been read. */
struct verbs_offer {
    uint64_t address;
    uint32_t size, key; /* size 0: the sender gives up */
    uint64_t sender;
    uint64_t rail;
};

struct verbs_transfer {
    struct verbs_endpoint *endpoint;
    struct verbs_connection *connection; /* it may be gone by the time this is released */
    struct sluice_bulk *bulk;
    struct list node; /* in its connection's `transfers` */
    bool is_sender, failed;
    uint64_t partner;
    uint64_t offered_bytes, started_bytes;
    /* Counts of chunks. A chunk is offered, started by the receiver, finished, then reported. */
    uint64_t offered, started, finished, reported;
    bool has_last_offer;
    struct verbs_chunk {
        struct verbs_transfer *transfer; /* set while it is being read */
        struct verbs_offer offer;
        struct sluice_registration *registration;
    } chunks[MOST_CHUNKS];
};

static struct verbs_chunk *chunk_at(struct verbs_transfer *transfer, uint64_t number) {
    return &transfer->chunks[number % MOST_CHUNKS];
}

/* The chunk's registration, or NULL. */
static const struct ibv_mr *chunk_register(const struct verbs_transfer *transfer,
                                           struct verbs_chunk *chunk, const void *address,
                                           size_t size) {
    const struct verbs_rail *rail = &transfer->endpoint->rails[chunk->offer.rail];
    chunk->registration =
        transfer->endpoint->core->cache_acquire(rail->cache, address, size, transfer->bulk->memory);
    if (chunk->registration) return chunk->registration->handle;
    if (!transfer->endpoint->has_copied)
        report_warning(
            "verbs-copy",
            "some large messages are copied, which is slower, because %s cannot register "
            "their buffers: %s.",
            rail->device->name,
            transfer->bulk->memory.kind != SLUICE_MEMORY_HOST
                ? "it or the GPU's driver has no dma-buf, which takes Linux 5.12 and NVIDIA's open "
                  "kernel modules. `--mca gpu_rdma 0` stops the attempts"
            : errno == EFAULT ? "they are read-only, or not ordinary memory"
                              : verbs_cause(errno).text);
    transfer->endpoint->has_copied = true;
    return NULL;
}

static void chunk_release(const struct verbs_transfer *transfer, struct verbs_chunk *chunk) {
    transfer->endpoint->core->cache_release(chunk->registration);
    chunk->registration = NULL;
}

static struct verbs_transfer *transfer_make(struct sluice_link *link, struct sluice_bulk *bulk) {
    struct verbs_transfer *transfer = calloc(1, sizeof *transfer);
    if (!transfer) return NULL;
    transfer->endpoint = link->endpoint->state;
    transfer->connection = link->state;
    transfer->bulk = bulk;
    list_init(&transfer->node);
    return bulk->state = transfer;
}

void verbs_bulk_release(struct sluice_endpoint *endpoint, struct sluice_bulk *bulk) {
    (void)endpoint;
    struct verbs_transfer *transfer = bulk->state;
    for (int c = 0; c < MOST_CHUNKS; c++) chunk_release(transfer, &transfer->chunks[c]);
    list_remove(&transfer->node);
    free(transfer);
    bulk->state = NULL;
}

static void schedule(struct verbs_transfer *transfer) {
    struct verbs_connection *connection = transfer->connection;
    if (list_is_empty(&transfer->node)) list_append(&connection->transfers, &transfer->node);
    if (list_is_empty(&connection->busy_node))
        list_append(&transfer->endpoint->busy_connections, &connection->busy_node);
}

static void *notice_reserve(struct verbs_transfer *transfer, uint32_t length, uint64_t word) {
    struct sluice_frame frame = {length, 0, {transfer->partner, word}};
    return verbs_reserve(transfer->connection->link, &frame);
}

/* The sender */

static struct verbs_offer offer_make(const struct verbs_transfer *transfer,
                                     struct verbs_chunk *chunk, const char *start, uint64_t size,
                                     int rail) {
    chunk->offer.rail = (uint64_t)rail;
    const struct ibv_mr *memory = chunk_register(transfer, chunk, start, size);
    return memory ? (struct verbs_offer){(uintptr_t)start, (uint32_t)size, memory->rkey, 0,
                                         chunk->offer.rail}
                  : (struct verbs_offer){0};
}

bool verbs_bulk_expose(struct sluice_link *link, struct sluice_bulk *bulk,
                       struct sluice_ticket *ticket) {
    /* The core asks again at each poll until its RTS can leave, so nothing is registered before. */
    if (bulk->size > verbs.chunk_size || !verbs_takes_frames(link->state)) return false;
    struct verbs_transfer *transfer = transfer_make(link, bulk);
    if (!transfer) return false;
    struct verbs_offer offer =
        offer_make(transfer, &transfer->chunks[0], bulk->buffer, bulk->size, 0);
    *ticket = (struct sluice_ticket){{offer.address, offer.key}};
    if (!offer.size) verbs_bulk_release(link->endpoint, bulk);
    return offer.size;
}

bool verbs_bulk_send(struct sluice_link *link, struct sluice_bulk *bulk,
                     const struct sluice_ticket *reply) {
    if (!bulk->state && !transfer_make(link, bulk))
        report_fatal(1, "out of memory for a large send; give the job more memory");
    struct verbs_transfer *transfer = bulk->state;
    chunk_release(transfer, &transfer->chunks[0]);
    transfer->is_sender = true;
    transfer->partner = reply->word[0];
    schedule(transfer);
    return true;
}

/* False if the connection has no room for all that could be sent. */
static bool send_offers(struct verbs_transfer *transfer) {
    const struct sluice_bulk *bulk = transfer->bulk;
    uint64_t most = (uint64_t)max64(CHUNKS_IN_FLIGHT, 2 * (int64_t)transfer->endpoint->rail_count);
    while (!transfer->has_last_offer && transfer->offered - transfer->reported < most) {
        int rail = bulk->size > verbs.chunk_size
                       ? verbs_stripe_choose(transfer->connection, transfer->offered)
                       : 0;
        void *payload = notice_reserve(transfer, sizeof(struct verbs_offer), 0);
        if (!payload) return false;
        struct verbs_offer offer = offer_make(
            transfer, chunk_at(transfer, transfer->offered++),
            (char *)bulk->buffer + transfer->offered_bytes,
            (uint64_t)min64(verbs.chunk_size, bulk->size - transfer->offered_bytes), rail);
        offer.sender = (uintptr_t)transfer;
        memcpy(payload, &offer, sizeof offer);
        verbs_commit(transfer->connection->link);
        transfer->offered_bytes += offer.size;
        transfer->has_last_offer = !offer.size || transfer->offered_bytes == bulk->size;
    }
    return true;
}

/* The receiver */

static void accept_offer(struct verbs_transfer *transfer, struct verbs_offer offer) {
    transfer->partner = offer.sender;
    transfer->offered_bytes += offer.size;
    transfer->failed |= !offer.size;
    transfer->has_last_offer = !offer.size || transfer->offered_bytes == transfer->bulk->size;
    chunk_at(transfer, transfer->offered++)->offer = offer;
}

/* After a failure the remaining offers are passed over, so that none arrives for a freed transfer.
 * False if the connection has no room. */
static bool start_reads(struct verbs_transfer *transfer) {
    while (!transfer->failed && transfer->started < transfer->offered) {
        if (!verbs_takes_requests(transfer->connection)) return false;
        struct verbs_chunk *chunk = chunk_at(transfer, transfer->started);
        int rail = (int)chunk->offer.rail;
        enum verbs_stripe_state state =
            rail ? verbs_stripe_state(transfer->connection, rail) : STRIPE_READY;
        if (state == STRIPE_BUSY) return false;
        char *into = (char *)transfer->bulk->buffer + transfer->started_bytes;
        const struct ibv_mr *memory =
            state == STRIPE_READY ? chunk_register(transfer, chunk, into, chunk->offer.size) : NULL;
        transfer->failed = !memory;
        if (!memory) break;
        /* A memory checker does not see the card write. */
        if (verbs.is_checked && transfer->bulk->memory.kind == SLUICE_MEMORY_HOST)
            memset(into, 0, chunk->offer.size);
        struct ibv_sge own = {(uintptr_t)into, chunk->offer.size, memory->lkey};
        chunk->transfer = transfer;
        transfer->started++;
        transfer->started_bytes += chunk->offer.size;
        if (rail)
            verbs_stripe_read(transfer->connection, rail, &own, chunk->offer.address,
                              chunk->offer.key, chunk);
        else
            verbs_post_rdma(transfer->connection, IBV_WR_RDMA_READ, &own, chunk->offer.address,
                            chunk->offer.key, (struct verbs_work){.reader = chunk});
    }
    if (transfer->failed && transfer->finished == transfer->started)
        transfer->finished = transfer->started = transfer->offered;
    return true;
}

static bool report_taken(struct verbs_transfer *transfer) {
    if (transfer->has_last_offer || transfer->reported == transfer->finished) return true;
    if (!notice_reserve(transfer, 0, transfer->finished)) return false;
    verbs_commit(transfer->connection->link);
    transfer->reported = transfer->finished;
    return true;
}

enum sluice_bulk_plan verbs_bulk_receive(struct sluice_link *link, struct sluice_bulk *bulk,
                                         const struct sluice_ticket *exposed,
                                         struct sluice_ticket *reply) {
    struct verbs_transfer *transfer = bulk->size ? transfer_make(link, bulk) : NULL;
    if (!transfer) return SLUICE_BULK_FRAMES;
    reply->word[0] = (uintptr_t)transfer;
    if (!exposed) return SLUICE_BULK_BOTH;
    accept_offer(transfer, (struct verbs_offer){exposed->word[0], (uint32_t)bulk->size,
                                                (uint32_t)exposed->word[1], 0, 0});
    if (!start_reads(transfer) || transfer->failed) schedule(transfer);
    return SLUICE_BULK_PULL;
}

/* Reads on different cards end in any order. */
void verbs_transfer_read_done(struct verbs_chunk *chunk, bool has_moved) {
    struct verbs_transfer *transfer = chunk->transfer;
    chunk->transfer = NULL;
    chunk_release(transfer, chunk);
    transfer->failed |= !has_moved;
    while (transfer->finished < transfer->started &&
           !chunk_at(transfer, transfer->finished)->transfer)
        transfer->finished++;
    schedule(transfer);
}

/* Both */

void verbs_transfer_notice(const struct sluice_frame *frame, const void *payload) {
    struct verbs_transfer *transfer = (struct verbs_transfer *)(uintptr_t)frame->word[0];
    if (frame->length) accept_offer(transfer, *(const struct verbs_offer *)payload);
    while (transfer->reported < frame->word[1])
        chunk_release(transfer, chunk_at(transfer, transfer->reported++));
    /* A sender that has made its last offer has told the core so, and must not do it again. */
    if (frame->length || !transfer->has_last_offer) schedule(transfer);
}

/* False if it must wait for room. Otherwise it leaves the list, and may have been freed. */
static bool advance(struct verbs_transfer *transfer) {
    if (transfer->is_sender ? !send_offers(transfer)
                            : !start_reads(transfer) || !report_taken(transfer))
        return false;
    list_remove(&transfer->node);
    if (!transfer->has_last_offer || transfer->connection->state == CONNECTION_STOPPED) return true;
    if (transfer->is_sender) {
        transfer->endpoint->core->bulk_done(transfer->bulk, true);
    } else if (transfer->finished == transfer->offered) {
        transfer->endpoint->counters->verbs_rdma_transfers += !transfer->failed;
        transfer->endpoint->counters->verbs_copied_transfers += transfer->failed;
        transfer->endpoint->core->bulk_done(transfer->bulk, !transfer->failed);
    }
    return true;
}

bool verbs_transfers_advance(struct verbs_endpoint *self) {
    bool advanced = false;
    list_for_each (node, &self->busy_connections) {
        struct list *queue = &container_of(node, struct verbs_connection, busy_node)->transfers;
        while (!list_is_empty(queue) &&
               advance(container_of(queue->next, struct verbs_transfer, node)))
            advanced = true;
        if (list_is_empty(queue)) list_remove(node);
    }
    return advanced;
}
