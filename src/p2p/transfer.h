/* The request of one send or receive. */
#pragma once

#include "p2p/link.h"
#include "p2p/p2p.h"

enum phase {
    PHASE_POSTED,       /* a receive in its matcher */
    PHASE_QUEUED,       /* a send that waits for room on its link */
    PHASE_AWAITING_CTS, /* a send that waits for its receiver */
    PHASE_MOVING,       /* it needs nothing more from the other end's program */
};

struct transfer {
    struct request request;
    struct buffer data;
    struct team *team; /* NULL for a receive that the library makes to keep or drop a message */
    int rank, tag;
    enum phase phase;
    uint8_t mode; /* enum send_mode */
    bool may_be_cancelled;
    bool prefers_bulk; /* although it is small enough to be eager */

    /* Set once they are needed. */
    int64_t size;         /* bytes that are sent, or that reach the buffer */
    int64_t message_size; /* at a receiver; more than `size` if the message is cut */
    int64_t moved;
    struct link *link;
    uint32_t partner;   /* the other end's token */
    int lost_peer;      /* if it has failed for a fault: that peer, or -1 if its team has halted */
    uint8_t plan;       /* enum sluice_bulk_plan */
    uint8_t steps_left; /* of a send: the transport's part and the receiver's FIN may both be due */
    bool is_bulk;       /* a send has offered its buffer to the transport */
    bool is_in_transport; /* which is moving its bulk */
    bool has_answered;    /* it counts in `receives_moving` */
    /* The flags from cancel_race.h of this send's RTS, and of the next with its token; 0 if
     * unknown.
     */
    uint8_t race, next_race;
    struct sluice_bulk bulk;
    struct device_transfer *on_device; /* see device.c; NULL whenever the transfer is not pending */
    union {
        struct list
            node; /* of a send, in one of its link's queues or in the channel's `awaiting_cts` */
        struct transfer *next_in_fifo; /* of a receive, in its matcher */
        uint32_t posting;              /* of a receive that has been filed: its entry, as a hint */
    };
};

extern HIDDEN const struct request_kind send_kind, receive_kind;
/* A send that its sender has cancelled alone, while it is in the channel's `withdrawn`. */
extern HIDDEN const struct request_kind withdrawn_kind;

static inline struct transfer *transfer_of(struct request *request) {
    return container_of(request, struct transfer, request);
}

static inline struct transfer *send_at(struct list *node) {
    return container_of(node, struct transfer, node);
}

static inline bool request_is_transfer(const struct request *request) {
    return request->kind == &receive_kind || request->kind == &send_kind;
}

static inline uint32_t transfer_token(const struct transfer *transfer) {
    return transfer->request.object.index;
}

static inline struct channel *transfer_channel(const struct transfer *transfer) {
    return &channels[transfer->request.object.channel];
}

static inline void transfer_set_in_transport(struct transfer *transfer, bool is_in_transport) {
    transfer_channel(transfer)->bulks_moving += is_in_transport - transfer->is_in_transport;
    transfer->is_in_transport = is_in_transport;
}

static inline void transfer_set_answered(struct transfer *receive, bool has_answered) {
    transfer_channel(receive)->receives_moving += has_answered - receive->has_answered;
    receive->has_answered = has_answered;
}

int transfer_add_spare(struct channel *channel);

/* NULL for MPI_ERR_NO_MEM, which has been explained. */
static ALWAYS_INLINE struct transfer *transfer_make(struct channel *channel,
                                                    const struct request_kind *kind,
                                                    struct team *team, const struct buffer *data,
                                                    int rank, int tag) {
    if (unlikely(!channel->pool->spares) && transfer_add_spare(channel)) return NULL;
    struct request *request = request_pool_take(channel->pool);
    struct transfer *transfer = transfer_of(request);
    request->kind = kind;
    request->state = REQUEST_PENDING;
    request->status = STATUS_EMPTY;
    request->on_complete = NULL;
    request->owner = team ? team->owner : NULL;
    if (request->owner) object_retain(request->owner);
    request->operand = &data->type->object;
    object_retain(request->operand);
    transfer->data = *data;
    transfer->team = team;
    transfer->rank = rank;
    transfer->tag = tag;
    return transfer;
}

/* For one that holds no reference. */
void transfer_free(struct transfer *transfer);

/* The pending transfer that a frame from `link` names. A wrong token ends the job. */
struct transfer *transfer_named(struct link *link, const struct sluice_frame *frame, uint32_t token,
                                const struct request_kind *kind);

/* Describes its buffer in `bulk`, if its transport can move that as a whole. */
bool transfer_prepare_bulk(struct transfer *transfer);
/* Gives back whatever the transport holds for the transfer. */
void transfer_release_bulk(struct transfer *transfer);

/* The words for a receive or probe that no message has matched. */
void transfer_describe_source(struct team *team, int source, int tag, struct wait_account *account);

void transfers_finalize(void);
