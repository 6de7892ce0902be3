/* The receiver's side of the protocol in frames.h. */
#pragma once

#include "p2p/transfer.h"

/* The receive has met its message. */
static inline void receive_match(struct transfer *receive, int source, int tag, int64_t size) {
    struct status *status = &receive->request.status;
    int64_t room = buffer_size(&receive->data);
    receive->phase = PHASE_MOVING;
    receive->message_size = size;
    receive->size = status->bytes = min64(size, room);
    status->source = source;
    status->tag = tag;
    if (unlikely(size > room)) status->error = MPI_ERR_TRUNCATE;
}

/* Completes a receive from MPI_PROC_NULL. */
void receive_nothing(struct transfer *receive);
/* Gives a matched receive the whole of its message, and completes it. */
void receive_deliver(struct transfer *receive, const void *bytes);
/* Gives it the first frame of an eager message that has more. */
void receive_begin_parts(struct transfer *receive, struct link *link, const void *bytes,
                         uint32_t length);
/* Asks the sender for the data of an RTS. `extra` is its ticket or its data, as `flags` say, or
 * NULL. */
void receive_answer_rts(struct transfer *receive, struct link *link, uint32_t token, unsigned flags,
                        const void *extra);

/* False if the receive that a blocking call is waiting for has completed. */
bool receive_on_eager(struct link *link, const struct sluice_frame *frame, const void *payload);
/* As `place` in sluice/transport.h. An eager message is matched now, and its frame becomes MORE. */
void *receive_place(struct link *link, struct sluice_frame *frame);
bool receive_on_more(struct link *link, const struct sluice_frame *frame, const void *payload);
void receive_on_rts(struct link *link, const struct sluice_frame *frame, const void *payload);
void receive_on_data(struct link *link, const struct sluice_frame *frame, const void *payload);
void receive_on_bulk_done(struct transfer *receive, bool moved);

int receive_cancel(struct request *request);
