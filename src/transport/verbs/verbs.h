/* What the files of the verbs transport share.
 *
 *   verbs.c       the transport's entry points, and the poll of an endpoint's completion queue
 *   device.c      libibverbs and the choice of ports
 *   queues.c      the queues and buffers that an endpoint's connections share
 *   greeting.c    opening a connection, by datagrams
 *   connection.c  frames on a reliable connection
 *   pool.c        the bound on queue pairs, which idle connections give back
 *   closing.c     the end of a connection
 *   transfer.c    large messages, by RDMA read
 *   stripe.c      a connection's queue pairs on further cards, for those reads
 *   region.c      puts, gets and atomics on windows
 *
 * Each endpoint opens its cards for itself. So its doorbells, the driver's locks and the cards'
 * events are its own, and endpoints on different threads have nothing to contend for. */
#pragma once

#include "os/auth.h"
#include "transport/endpoint.h"
#include "transport/verbs/device.h"

enum {
    GREETING_SENDS = 16,
    MOST_RECEIVE_BLOCKS = 8,
    STRIPE_DEPTH = 16, /* reads on one stripe */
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

/* One card, as an endpoint has opened it. */
struct verbs_rail {
    const struct verbs_device *device;
    struct ibv_context *context;
    struct ibv_pd *domain;
    struct ibv_comp_channel *completion_channel;
    struct ibv_cq *completions;
    struct sluice_cache *cache;
    struct sluice_watch *completion_watch, *device_watch;
    bool is_armed;              /* the next completion will make the completion channel readable */
    int read_count, read_limit; /* of the stripes on a rail after the first */
};

/* All of it is under the lock of its channel. */
struct verbs_endpoint {
    OWN_LINE struct sluice_endpoint *base;
    const struct sluice_core *core;
    struct counters *counters;
    struct verbs_address address;
    bool is_closing;
    int rail_count;
    struct verbs_rail rails[MOST_RAILS]; /* only stripe.c and transfer.c use any but the first */

    /* queues.c */
    struct ibv_srq *receives; /* NULL if the card has none, and each connection has its own */
    struct ibv_mr *receive_blocks[MOST_RECEIVE_BLOCKS];
    int block_buffers, block_count, block_limit;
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
    int greeting_receives;
    struct ibv_ah *greeting_routes[GREETING_SENDS]; /* set while that buffer is being sent */
    struct list greetings_due;                      /* connections that wait for a buffer */
    bool is_accepting;                              /* the new connection is about to answer */

    /* connection.c */
    struct verbs_connection **connections; /* by index */
    uint32_t connection_capacity, first_free, inline_wish;
    struct verbs_slot *reserved;

    /* pool.c. It counts connections that have a queue pair. */
    int pool_limit, pool_count;
    int early_count, draining_count; /* among those: `is_early`; draining or drained */
    struct list open;                /* least recently used first */
    struct list waiting;             /* for a queue pair */
    struct timer sweep;
    struct task thread_start;
    bool is_crowded; /* it has used half of its pool */
    bool is_refused; /* the card had no queue pair at the last try */
    bool has_thread, has_warned;

    /* closing.c */
    struct list last_sends_due; /* connections that wait for room for a farewell, or to drain */
    struct list quiet;          /* those that are ready to be freed */
    int leaving_count;

    struct list busy_connections; /* transfer.c: those whose transfers have a step to take */
    bool has_copied;              /* and it has told the user of a message that was copied */
    struct list waiting_accesses; /* region.c: those whose last piece has not started */
};

/* The values travel in greetings.
 *
 *   greeting --> listening --> open --> draining --> drained --> idle --> greeting ...
 *
 * From any of these, a connection goes to leaving or stopped, for good. */
enum verbs_state {
    CONNECTION_IDLE,      /* it has no queue pair, and wants none */
    CONNECTION_GREETING,  /* the two queue pairs are not yet joined at this end */
    CONNECTION_LISTENING, /* this end can receive */
    CONNECTION_OPEN,      /* so can the other */
    CONNECTION_DRAINING,  /* it is giving its queue pair back, and posts nothing new */
    CONNECTION_DRAINED,   /* all its requests have completed, and it waits for the peer's */
    CONNECTION_LEAVING,   /* the link is gone, and the farewell is not yet acknowledged */
    CONNECTION_STOPPED,   /* either end has left, or it has failed */
};

/* A posted request, and who hears of its completion. */
struct verbs_work {
    struct verbs_slot *slot;
    struct verbs_chunk *reader;
    struct verbs_access *access;
    bool is_signalled, is_farewell;
};

/* What a greeting says of a connection's stripes, by rail. */
struct verbs_stripes_offer {
    uint32_t state;
    uint32_t qps[MOST_RAILS]; /* 0 for none */
    struct verbs_port ports[MOST_RAILS];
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
    uint32_t sent, received;             /* and of the sends among them, each way */
    int slots_held;
    struct verbs_work *work;       /* SEND_DEPTH of them, while it has a queue pair */
    struct ibv_mr *receive_block;  /* if the card has no shared receive queue */
    struct verbs_stripes *stripes; /* NULL until a large message asks for them */

    struct list transfers; /* those with a step to take */
    struct list busy_node;
    struct list accesses; /* all that are unfinished */

    struct verbs_address peer_address;
    uint8_t challenge[AUTH_CHALLENGE_SIZE], peer_challenge[AUTH_CHALLENGE_SIZE];
    struct list greeting_node;
    int64_t greeting_since_ns, heard_ns;
    uint32_t epoch;   /* how many queue pairs it has given back */
    uint32_t peer_qp; /* 0 until the peer has one in this epoch */
    uint8_t peer_reads;
    uint8_t route_failures; /* in a row */
    bool is_proved;         /* the peer has returned this end's challenge */
    bool is_heard;          /* the peer has spoken in this epoch */
    bool needs_answer;      /* its next greeting asks for one */

    struct list pool_node;  /* in its endpoint's `open` or `waiting` */
    uint32_t activity, age; /* its traffic up to the last sweep, and how many sweeps it has seen */
    uint32_t peer_sent;     /* in all, if the peer has drained */
    bool is_early;          /* it took its queue pair before the peer had one */
    bool has_peer_drained;
    uint8_t withdrawals; /* of early queue pairs */

    struct timer timer; /* repeats the greeting, or waits for the last receive */
    struct list closing_node;
    bool has_farewell; /* it is leaving with a send on its queue pair */
    bool is_quiet;     /* the card has used its last receive buffer for it */
};

static inline void verbs_timer_start(struct verbs_connection *connection,
                                     void (*fire)(struct timer *), int64_t delay_ns) {
    connection->timer.fire = fire;
    timer_start(endpoint_engine(connection->endpoint->base), &connection->timer, delay_ns);
}

/* queues.c. Functions that return text return NULL, or else what could not be done, with errno. */
const char *verbs_queues_open(struct verbs_endpoint *self);
void verbs_queues_close(struct verbs_endpoint *self);
const char *verbs_rail_open(struct verbs_endpoint *self, struct verbs_rail *rail, int completions);
void verbs_rail_close(struct verbs_endpoint *self, struct verbs_rail *rail);
struct ibv_mr *verbs_memory_make(struct verbs_endpoint *self, size_t size);
void verbs_memory_free(struct verbs_endpoint *self, struct ibv_mr *memory);
struct verbs_slot *verbs_slot_take(struct verbs_endpoint *self);
void verbs_slot_return(struct verbs_endpoint *self, struct verbs_slot *slot);
/* Provides receive buffers for a connection's new queue pair. False, with errno, if it cannot. */
bool verbs_receives_add(struct verbs_connection *connection);
/* Posts buffers by their ids: to the shared queue, or with `owner` to that connection's own. */
void verbs_receives_post(struct verbs_endpoint *self, const struct verbs_connection *owner,
                         const uint64_t *ids, int count);

/* A receive's id has the number of its block, and its offset in that. */
static inline struct ibv_mr *verbs_receive_block(const struct verbs_endpoint *self,
                                                 const struct verbs_connection *owner,
                                                 uint64_t id) {
    return self->receives ? self->receive_blocks[work_index(id)] : owner->receive_block;
}

/* greeting.c */
const char *verbs_greetings_open(struct verbs_endpoint *self);
void verbs_greetings_close(struct verbs_endpoint *self);
bool verbs_greetings_are_sent(const struct verbs_endpoint *self);
/* Tells the peer the connection's state, and repeats that for as long as it awaits an answer. */
void verbs_greet(struct verbs_connection *connection);
void verbs_greeting_received(struct verbs_endpoint *self, const struct ibv_wc *completion);
void verbs_greeting_sent(struct verbs_endpoint *self, const struct ibv_wc *completion);

/* connection.c */
void verbs_connect(struct sluice_link *link, const void *address, size_t size);
struct verbs_connection *verbs_connection_at(const struct verbs_endpoint *self, uint32_t index);
void verbs_connection_free(struct verbs_connection *connection);
void verbs_connections_free(struct verbs_endpoint *self);
/* These return 0 or an errno. The first gives the connection its queue pair. */
int verbs_queue_pair_make(struct verbs_connection *connection);
int verbs_queue_pair_start(struct ibv_qp *qp, const struct verbs_device *device);
int verbs_queue_pair_join(const struct verbs_connection *connection, struct ibv_qp *qp,
                          const struct verbs_device *device, const struct verbs_port *peer_port,
                          uint32_t peer_qp);
void verbs_queue_pair_free(struct verbs_connection *connection);
uint8_t verbs_read_depth(void);
/* Stops it, and tells the core. */
COLD void verbs_fail(struct verbs_connection *connection, const char *action, const char *cause);
bool verbs_is_flushed(struct sluice_link *link);
bool verbs_queues_have_room(const struct verbs_connection *connection);
/* Makes sure that a completion will retire all that is posted; true if none is left. */
bool verbs_flush(struct verbs_connection *connection);
/* These two also wake an idle connection, so ask again at each poll. */
bool verbs_takes_requests(struct verbs_connection *connection);
bool verbs_takes_frames(struct verbs_connection *connection);
void *verbs_reserve(struct sluice_link *link, const struct sluice_frame *frame);
void verbs_commit(struct sluice_link *link);
void verbs_post_rdma(struct verbs_connection *connection, enum ibv_wr_opcode opcode,
                     struct ibv_sge *own, uint64_t address, uint32_t key, struct verbs_work work);
void verbs_post_farewell(struct verbs_connection *connection);
void verbs_post_atomic(struct verbs_connection *connection, const struct sluice_access *atomic,
                       struct ibv_sge *old, uint64_t address, uint32_t key, struct verbs_work work);
void verbs_sent(struct verbs_endpoint *self, const struct ibv_wc *completion);
void verbs_received(struct verbs_endpoint *self, const struct ibv_wc *completion);

/* pool.c */
void verbs_pool_open(struct verbs_endpoint *self);
void verbs_pool_close(struct verbs_endpoint *self);
/* Takes the steps towards listening that the pool and the peer allow. */
void verbs_pool_admit(struct verbs_connection *connection);
/* Takes an early queue pair back, if the peer has fallen silent and others need it. */
void verbs_pool_reconsider(struct verbs_connection *connection);
/* Starts again in a later epoch, from a state in which no request can have been posted. */
void verbs_pool_restart(struct verbs_connection *connection, uint32_t epoch);
void verbs_pool_note_open(struct verbs_connection *connection);
void verbs_pool_note_peer_drained(struct verbs_connection *connection, uint32_t peer_sent);
/* Takes the steps towards being idle that are possible; call it when any has become so. */
void verbs_pool_drain(struct verbs_connection *connection);
/* Call before a connection leaves or stops. */
void verbs_pool_forget(struct verbs_connection *connection);
/* From now on this rank answers greetings even while it computes. */
void verbs_pool_stay_attentive(struct verbs_endpoint *self);
bool verbs_pool_advance(struct verbs_endpoint *self);

/* stripe.c */
void verbs_stripes_describe(const struct verbs_connection *connection,
                            struct verbs_stripes_offer *offer);
/* True if the peer should hear what has changed. */
bool verbs_stripes_hear(struct verbs_connection *connection,
                        const struct verbs_stripes_offer *offer);
bool verbs_stripes_await_answer(const struct verbs_connection *connection);
/* The rail for a message's chunk, among those that are known to reach the peer. */
int verbs_stripe_choose(struct verbs_connection *connection, uint64_t chunk_number);
enum verbs_stripe_state { STRIPE_READY, STRIPE_BUSY, STRIPE_LOST };
enum verbs_stripe_state verbs_stripe_state(struct verbs_connection *connection, int rail);
void verbs_stripe_read(struct verbs_connection *connection, int rail, struct ibv_sge *own,
                       uint64_t address, uint32_t key, struct verbs_chunk *reader);
bool verbs_stripes_are_reading(const struct verbs_connection *connection);
bool verbs_stripes_poll(struct verbs_endpoint *self);
void verbs_stripes_free(struct verbs_connection *connection);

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
void verbs_transfer_read_done(struct verbs_chunk *chunk, bool has_moved);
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
