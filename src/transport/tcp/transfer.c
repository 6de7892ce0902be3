/* The record of a large transfer, at either end. */
#include "transport/tcp/tcp.h"

#include <stdlib.h>

bool tcp_transfer_add(struct tcp_stream *trunk, struct tcp_direction *direction,
                      struct sluice_bulk *bulk, uint64_t number) {
    struct tcp_transfer *transfer = malloc(sizeof *transfer);
    if (!transfer) return false;
    *transfer = (struct tcp_transfer){.bulk = bulk, .number = number, .end = UINT64_MAX};
    list_append(&direction->transfers, &transfer->node);
    bulk->state = transfer;
    if (trunk->rail_plan && bulk->size > STRIPE) tcp_rails_call(trunk);
    return true;
}

void tcp_transfer_begin_chunk(struct tcp_direction *direction, struct tcp_transfer *transfer,
                              const struct sluice_frame *header) {
    uint64_t offset = header->word[0] >> OFFSET_SHIFT;
    direction->transfer = transfer;
    direction->position = (char *)transfer->bulk->buffer + offset;
    direction->chunk_left = header->length;
    transfer->begun += header->length;
    if ((uint8_t)header->word[0] == CONTROL_LAST_CHUNK) transfer->end = offset + header->length;
}

void tcp_transfer_advance(struct tcp_endpoint *tcp, struct tcp_direction *direction, size_t size) {
    struct tcp_transfer *transfer = direction->transfer;
    transfer->moved += size;
    direction->position += size;
    direction->chunk_left -= size;
    if (direction->chunk_left) return;
    direction->transfer = NULL;
    if (transfer->moved < transfer->end || transfer->moved < transfer->begun) return;
    list_remove(&transfer->node);
    tcp->core->bulk_done(transfer->bulk, true);
}

void tcp_transfer_release(struct sluice_endpoint *endpoint, struct sluice_bulk *bulk) {
    (void)endpoint;
    struct tcp_transfer *transfer = bulk->state;
    list_remove(&transfer->node);
    free(transfer);
    bulk->state = NULL;
}

void tcp_transfers_abandon(struct tcp_direction *direction) {
    list_for_each (node, &direction->transfers) list_remove(node);
    direction->transfer = NULL;
    direction->chunk_left = 0;
}
