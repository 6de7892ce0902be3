/* Messages from and to a GPU's memory, where no network card takes that memory itself.
 *
 * Between two devices of one host, the RTS says where the data is, and the receiver's device copies
 * it from there. Otherwise the data travels in frames, and passes through two pinned chunks at each
 * end, so that the device moves one while the link is busy with the other:
 *
 *   device --> [ chunk | chunk ] --frames--> [ chunk | chunk ] --> device */
#pragma once

#include "p2p/transfer.h"

/* Whether the devices at the link's ends may be able to reach each other. */
bool device_link_is_local(const struct link *link);

/* Fills in the ticket of an RTS; false if the memory cannot be shared. */
bool device_expose(struct transfer *send, struct sluice_ticket *ticket);
/* Starts the copy, which ends in receive_on_bulk_done(); false if the data must come in frames. */
bool device_pull(struct transfer *receive, const struct sluice_ticket *ticket);

/* The send's next bytes in host memory, of which there may be fewer than `*length`. NULL if the
 * caller is to pack them itself. */
const char *device_next_bytes(struct transfer *send, uint32_t *length);
/* Takes the receive's next bytes. All are on the device when it returns from the last. */
void device_store(struct transfer *receive, int64_t offset, const char *bytes, int64_t length);

void device_release_slowly(struct transfer *transfer);

/* Waits for the device to let go of the transfer's buffer, and frees what the transfer has here. */
static inline void device_release(struct transfer *transfer) {
    if (unlikely(transfer->on_device)) device_release_slowly(transfer);
}
