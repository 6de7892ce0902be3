/* What the files of the verbs transport share.
 *
 *   verbs.c       the transport's entry points, and the poll of an endpoint's completion queue
 *   device.c      libibverbs and the choice of port
 *   queues.c      the queues and buffers that an endpoint's connections share
 *   greeting.c    opening a connection, by datagrams
 *   connection.c  frames on a reliable connection
 *   closing.c     the end of a connection
 *   transfer.c    large messages, by RDMA read
 *   region.c      puts, gets and atomics on windows
 *
 * Each endpoint opens the card for itself. So its doorbells, the driver's locks and the card's
 * events are its own, and endpoints on different threads have nothing to contend for. */
#pragma once

#include "os/auth.h"
#include "transport/endpoint.h"
#include "transport/verbs/device.h"

enum {
    GREETING_RECEIVES = 64,
    GREETING_SENDS = 16,
};

/* A work request's id: its kind, then two numbers. A failed completion tells no more than this. */
enum verbs_work_kind { WORK_RECEIVE, WORK_SEND, WORK_GREETING_RECEIVE, WORK_GREETING_SEND };

static inline uint64_t work_id(enum verbs_work_kind kind, uint32_t index, uint32_t sequence) {
    return (uint64_t)kind << 62 | (uint64_t)index << 32 | sequence;
}

static inline uint32_t work_index(uint64_t id) {
    return (uint32_t)(id >> 32) & ~(3U << 30);
}

/* A registered buffer for one outgoing frame. */
struct verbs_slot {
    struct verbs_slot *next;
    struct sluice_frame *frame;
    uint32_t key;
};

/* All of it is under the lock of its channel. */
struct verbs_endpoint {
    OWN_LINE struct sluice_endpoint *base;
    const struct sluice_core *core;
    struct counters *counters;
    struct ibv_context *context;
    struct verbs_address address;
    struct sluice_watch *completion_watch, *device_watch;
    bool is_armed; /* the next completion will make the completion channel readable */
    bool is_closing;

    /* queues.c */
    struct ibv_pd *domain;
    struct ibv_comp_channel *completion_channel;
    struct ibv_cq *completions;
    struct ibv_srq *receives;
    struct ibv_mr *receive_memory;
    struct sluice_cache *cache;
    struct verbs_slab *slabs;
    struct verbs_slot *free_slots;
    int64_t locked_share; /* how much of `ulimit -l` it plans its queues for */
    /* How many more requests may be posted. Each counts until it is retired, signalled or not,
     * because a queue pair that stops completes them all. */
    int completion_room;
    int signal_all_below; /* see verbs_commit */

    /* greeting.c */
    struct ibv_qp *greeting_qp;
    struct ibv_mr *greeting_memory;
    struct ibv_ah *greeting_routes[GREETING_SENDS]; /* set while that buffer is being sent */
    struct list greetings_due;                      /* connections that wait for a buffer */
    bool is_accepting;                              /* the new connection is about to answer */

    /* connection.c */
    struct verbs_connection **connections; /* by index */
    uint32_t connection_capacity, inline_wish;
    struct verbs_slot *reserved;

    /* closing.c */
    struct list farewells_due; /* connections that wait for room to send one */
    struct list quiet;         /* those that are ready to be freed */
    int leaving_count;

    struct list busy_connections; /* transfer.c: those whose transfers have a step to take */
    struct list waiting_accesses; /* region.c: those whose last piece has not started */
};

/* The values travel in greetings. */
enum verbs_state {
    CONNECTION_GREETING,  /* the peer's queue pair is not known yet */
    CONNECTION_LISTENING, /* this end can receive */
    CONNECTION_OPEN,      /* so can the other */
    CONNECTION_LEAVING,   /* the link is gone, and the farewell is not yet acknowledged */
    CONNECTION_STOPPED,   /* either end has left, or it has failed */
};

/* A posted request, and who hears of its completion. */
struct verbs_work {
    struct verbs_slot *slot;
    struct verbs_transfer *reader;
    struct verbs_access *access;
    bool is_signalled, is_farewell;
};

struct verbs_connection {
    struct verbs_endpoint *endpoint;
    struct sluice_link *link; /* NULL after `disconnect` */
    struct sluice_peer peer;
    struct ibv_qp *qp;
    enum verbs_state state;
    uint32_t index, peer_index; /* in each end's table of connections */
    uint32_t inline_limit;

    uint32_t posted, signalled, retired; /* counts of work requests, which wrap */
    int slots_held;
    struct verbs_work work[SEND_DEPTH];

    struct list transfers; /* those with a step to take */
    struct list busy_node;
    struct list accesses; /* all that are unfinished */

    struct verbs_address peer_address;
    uint8_t challenge[AUTH_CHALLENGE_SIZE], peer_challenge[AUTH_CHALLENGE_SIZE];
    struct list greeting_node;
    int64_t greeting_since_ns;

    struct timer timer; /* repeats the greeting, or waits for the last receive */
    struct list closing_node;
    bool is_quiet; /* the card has used its last receive buffer for it */
};

static inline void verbs_timer_start(struct verbs_connection *connection,
                                     void (*fire)(struct timer *), int64_t delay_ns) {
    connection->timer.fire = fire;
    timer_start(endpoint_engine(connection->endpoint->base), &connection->timer, delay_ns);
}

/* queues.c. Functions that return text return NULL, or else what could not be done, with errno. */
const char *verbs_queues_open(struct verbs_endpoint *self);
void verbs_queues_close(struct verbs_endpoint *self);
struct ibv_mr *verbs_memory_make(struct verbs_endpoint *self, size_t size);
void verbs_memory_free(struct verbs_endpoint *self, struct ibv_mr *memory);
struct verbs_slot *verbs_slot_take(struct verbs_endpoint *self);
void verbs_slot_return(struct verbs_endpoint *self, struct verbs_slot *slot);
struct sluice_frame *verbs_receive_buffer(const struct verbs_endpoint *self, uint32_t index);
void verbs_receives_post(struct verbs_endpoint *self, const uint32_t *indexes, int count);

/* greeting.c */
const char *verbs_greetings_open(struct verbs_endpoint *self);
void verbs_greetings_close(struct verbs_endpoint *self);
bool verbs_greetings_are_sent(const struct verbs_endpoint *self);
void verbs_greeting_begin(struct verbs_connection *connection);
/* Tells the peer of a connection that never opened to give it up, and then stops it. */
void verbs_greeting_withdraw(struct verbs_connection *connection);
void verbs_greeting_received(struct verbs_endpoint *self, const struct ibv_wc *completion);
void verbs_greeting_sent(struct verbs_endpoint *self, const struct ibv_wc *completion);

/* connection.c */
void verbs_connect(struct sluice_link *link, const void *address, size_t size);
struct verbs_connection *verbs_connection_at(const struct verbs_endpoint *self, uint32_t index);
void verbs_connection_free(struct verbs_connection *connection);
void verbs_connections_free(struct verbs_endpoint *self);
bool verbs_listen(struct verbs_connection *connection, uint32_t peer_qp, uint8_t peer_reads);
uint8_t verbs_read_depth(void);
/* Stops it, and tells the core. */
COLD void verbs_fail(struct verbs_connection *connection, const char *action, const char *cause);
bool verbs_is_flushed(struct sluice_link *link);
bool verbs_queues_have_room(const struct verbs_connection *connection);
bool verbs_takes_requests(const struct verbs_connection *connection);
bool verbs_takes_frames(const struct verbs_connection *connection);
void *verbs_reserve(struct sluice_link *link, const struct sluice_frame *frame);
void verbs_commit(struct sluice_link *link);
void verbs_post_rdma(struct verbs_connection *connection, enum ibv_wr_opcode opcode,
                     struct ibv_sge *own, uint64_t address, uint32_t key, struct verbs_work work);
void verbs_post_farewell(struct verbs_connection *connection);
void verbs_post_atomic(struct verbs_connection *connection, const struct sluice_access *atomic,
                       struct ibv_sge *old, uint64_t address, uint32_t key, struct verbs_work work);
void verbs_sent(struct verbs_endpoint *self, const struct ibv_wc *completion);
void verbs_received(struct verbs_endpoint *self, const struct ibv_wc *completion);

/* closing.c */
void verbs_disconnect(struct sluice_link *link);
/* The card touches no more memory for it after this. */
void verbs_stop(struct verbs_connection *connection);
void verbs_take_farewell(struct verbs_connection *connection);
void verbs_note_last_receive(struct verbs_connection *connection);
/* This and the others that advance take the steps that there is room for; true if there were any.
 */
bool verbs_closings_advance(struct verbs_endpoint *self, bool has_emptied_completions);

/* transfer.c */
bool verbs_bulk_expose(struct sluice_link *link, struct sluice_bulk *bulk,
                       struct sluice_ticket *ticket);
enum sluice_bulk_plan verbs_bulk_receive(struct sluice_link *link, struct sluice_bulk *bulk,
                                         const struct sluice_ticket *exposed,
                                         struct sluice_ticket *reply);
bool verbs_bulk_send(struct sluice_link *link, struct sluice_bulk *bulk,
                     const struct sluice_ticket *reply);
void verbs_bulk_release(struct sluice_endpoint *endpoint, struct sluice_bulk *bulk);
void verbs_transfer_notice(const struct sluice_frame *frame, const void *payload);
void verbs_transfer_read_done(struct verbs_transfer *transfer);
bool verbs_transfers_advance(struct verbs_endpoint *self);

/* region.c */
uint32_t verbs_region_operations(void);
/* What peers may do to a window, and so through a queue pair. */
unsigned verbs_remote_access(void);
void *verbs_region_open(struct sluice_endpoint *endpoint, void *address, size_t size,
                        struct sluice_memory memory, struct sluice_ticket *ticket);
void verbs_region_close(struct sluice_endpoint *endpoint, void *region);
bool verbs_region_access(struct sluice_link *link, struct sluice_access *request);
void verbs_access_piece_done(struct verbs_access *access);
bool verbs_accesses_advance(struct verbs_endpoint *self);
/* Call once the connection has stopped. */
void verbs_accesses_fail(struct verbs_connection *connection);

extern HIDDEN const struct sluice_transport verbs_transport;
