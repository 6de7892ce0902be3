/* A stand-in for libibverbs, with cards that all processes of a test share. It
 * follows rdma-core's manual pages, and gives no more than was asked for: a queue is exactly as
 * deep as requested, and every key, access right and change of state is checked.
 *
 *   fabric.c      the file that the processes share, its locks, and the settings
 *   profile.c     how the cards of three vendors differ
 *   device.c      the cards, their ports, and asynchronous events
 *   memory.c      protection domains, memory regions and address handles
 *   completion.c  completion queues and channels
 *   queue_pair.c  queue pairs, their state machine, and receive queues
 *   requester.c   send queues, retries, and the thread that stands for the card
 *   responder.c   what the card at the other end does with a request
 *
 * What a peer's card would need to know lies in the shared file. The requester's process plays the
 * responder too, and copies with process_vm_writev, so a target needs no CPU, as with a real card.
 * It reaches memory by address, so it cannot show a stale registration.
 *
 * Locks are taken in this order: context, queue pair, card, receive queue, completion queue. */
#pragma once

#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/queue.h>

/* The header wraps these in macros. */
#undef ibv_query_port
#undef ibv_reg_mr

enum {
    PORT = 1,
    MAX_HOSTS = 4,
    MAX_CARDS = 8, /* of one host */
    MAX_KEYS = 8,  /* in a port's table of partitions */
    FULL_MEMBER = 0x8000,
    MTU_BYTES = 4096,
    MAX_QP = 1 << 17,
    MAX_MR = 1 << 17,
    MAX_WR = 1 << 15,
    MAX_INLINE = 256,
    MAX_READS = 16,
    MAX_MESSAGE = 1 << 30,
};

struct profile {
    const char *name;
    bool is_roce, has_srq, has_atomics;
    bool reports_last_receive; /* when the program itself stops a queue pair */
    int max_qp;
    uint32_t max_inline;
    int full_error;   /* when the card has no queue pair left */
    int inline_error; /* for asking too much; 0 leaves errno as it was */
};

/* From the variables STAND_IN_VERBS_<NAME>; docs/rdma.md lists them. A set of cards has a bit for
 * each. */
struct settings {
    const struct profile *profile;
    int host;
    int max_cqe, max_qp, max_qp_of_process;
    int down_cards, dead_cards, other_subnet_cards, slow_cards;
    int dead_after; /* the dead cards first carry this many bytes */
    int route_timeout_every;
    int command_us; /* how long the firmware takes to make, change or destroy a queue pair */
    int old_fork;   /* the kernel does not copy pinned pages at a fork */
    int no_memlock; /* for a process that plays many ranks */
    uint16_t keys[MAX_KEYS];
    int drop_every; /* each process loses every such datagram; 0 for none */
    int defer;      /* requests wait for the card's thread, instead of running when posted */
};

/* The shared file. Its objects refer to each other by their offsets in it. */

typedef uint64_t fabric_offset;
typedef _Atomic pid_t fabric_lock; /* the holder, or 0 */

/* A pipe of some process, to which any process can write an event. */
struct event_pipe {
    pid_t pid;
    int fd;
};

struct shared_cq {
    fabric_lock lock;
    struct event_pipe channel, async_events;
    struct ibv_cq *handle; /* in its owner */
    bool is_armed, has_overrun;
    uint32_t depth;
    _Atomic uint64_t taken, added; /* written under the lock; a poll may compare them without it */
    struct shared_cqe {
        struct ibv_wc completion;
        uint64_t retires; /* for a send: polling it frees the send queue up to this count */
    } entries[];
};

struct shared_rq {
    fabric_lock lock;
    uint32_t depth, domain;
    uint64_t taken, added;
    struct shared_receive {
        uint64_t id;
        struct ibv_sge place;
    } entries[];
};

/* Tests read these counts from the start of the file. */
struct shared_card {
    _Atomic uint64_t bytes; /* sent and received */
    _Atomic uint64_t queue_pairs, most_queue_pairs, made_queue_pairs;
    _Atomic uint64_t not_ready; /* how often it had no receive buffer for a reliable send */
    _Atomic uint64_t relaxed_regions;
    _Atomic uint64_t dead_from; /* one more than the `bytes` at which it dies, or 0 */
    _Atomic uint32_t subnet;
    fabric_lock lock; /* makes its atomic operations atomic, to each other but not to a CPU */
};

struct shared_qp {
    _Atomic uint32_t number; /* 0 in a free entry */
    fabric_lock lock;        /* a responder holds it throughout, so a change of state stops it */
    _Atomic enum ibv_qp_state state;
    enum ibv_qp_type type;
    pid_t pid;
    struct event_pipe async_events;
    struct ibv_qp *handle; /* in its owner */
    fabric_offset receives, receive_cq;
    bool has_srq;
    atomic_bool is_unplugged;
    int card;
    uint16_t partition;
    uint32_t domain, access, qkey, peer, first_psn, max_reads;
};

struct shared_mr {
    _Atomic uint32_t key; /* 0 in a free entry; the rest is written before anybody is told it */
    uint32_t domain, access;
    uint64_t start, size;
    uint64_t memory; /* where `start` lies in its owner */
    bool is_on_gpu;
};

struct fabric {
    struct shared_card cards[MAX_HOSTS * MAX_CARDS];
    _Atomic fabric_offset allocated;
    _Atomic uint32_t last_domain, last_qp, last_key;
    struct shared_qp qps[MAX_QP];     /* by number, modulo the size */
    struct shared_mr regions[MAX_MR]; /* by key, likewise */
};

/* The objects of one process. Each starts with what the program sees of it. */

struct context {
    struct ibv_context verbs;
    int card; /* in the fabric */
    struct event_pipe async_events;
    atomic_int children;
    pthread_mutex_t lock; /* for the send queues of its queue pairs, and the fields below */
    pthread_cond_t has_work;
    pthread_t thread;
    bool is_closing;
    LIST_HEAD(, queue_pair) busy; /* those with requests to retry */
};

struct domain {
    struct ibv_pd verbs;
    atomic_int children;
};

struct address_handle {
    struct ibv_ah verbs;
    int card;
};

struct completion_queue {
    struct ibv_cq verbs;
    struct shared_cq *shared;
    atomic_int children, unacknowledged;
};

struct send_request {
    struct ibv_send_wr wr;
    struct ibv_sge bytes;
    char inline_data[MAX_INLINE];
};

struct queue_pair {
    struct ibv_qp verbs;
    struct shared_qp *shared;
    struct ibv_qp_cap limits;
    struct ibv_qp_attr attributes;
    int peer_card;
    bool signals_all, is_busy;
    atomic_int unacknowledged;
    LIST_ENTRY(queue_pair) busy_node;
    uint64_t posted, executed;
    _Atomic uint64_t retired; /* a poll moves it, with no lock of the context */
    int64_t unanswered_since_ns;
    int not_ready_count;
    struct send_request requests[];
};

/* fabric.c */
extern struct fabric *fabric;
extern struct settings settings;
void fabric_attach(void);
/* Ends the process, for a mistake that a real library would punish later or never. */
void require(bool condition, const char *rule);
void *zeroed(size_t size);
void *refuse(int error); /* sets errno, and returns NULL */
fabric_offset fabric_allocate(size_t size);
void *fabric_at(fabric_offset offset);
void fabric_acquire(fabric_lock *lock);
void fabric_release(fabric_lock *lock);
/* Returns the end to read from. */
int event_pipe_open(struct event_pipe *events);
void event_pipe_write(struct event_pipe events, const void *event, size_t size);

/* profile.c */
const struct profile *profile_named(const char *name);

/* device.c */
int card_of(const struct ibv_context *context);
bool card_is_dead(int card);
bool path_is_valid(const struct ibv_ah_attr *path);
/* Gives the card that a valid path leads to, or -1. Returns 0, or ETIMEDOUT. */
int path_resolve(const struct ibv_context *context, const struct ibv_ah_attr *path, int *card);
/* `object` is the owner's handle; `qp_number` is 0 unless that is a queue pair. */
void async_event_raise(struct event_pipe events, enum ibv_event_type type, void *object,
                       uint32_t qp_number);

/* memory.c */
bool region_allows(uint32_t domain, struct ibv_sge bytes, uint32_t access);
bool region_is_on_gpu(uint32_t key);
/* Where bytes that a region allows lie in its owner. */
struct ibv_sge region_locate(struct ibv_sge bytes);

/* completion.c */
void completion_add(struct shared_cq *cq, struct ibv_wc completion, uint64_t retires);
void completions_discard(struct shared_cq *cq, uint32_t qp_number);
int completions_poll(struct ibv_cq *cq, int room, struct ibv_wc *completions);
int completions_notify(struct ibv_cq *cq, int solicited_only);

/* queue_pair.c */
int receives_post(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **refused);
int receives_post_shared(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **refused);
bool receive_take(struct shared_rq *queue, struct shared_receive *receive);
/* Call with the queue pair's lock. */
void queue_pair_break(struct shared_qp *qp);

/* requester.c */
int sends_post(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **refused);
/* Runs or flushes what it can of the send queue. Call with the context's lock. */
void sends_run(struct queue_pair *qp);
void *card_run(void *context);

/* responder.c. IBV_WC_RETRY_EXC_ERR stands for no answer, and IBV_WC_RNR_RETRY_EXC_ERR for a
 * receiver that is not ready; the requester decides whether to try again. */
enum ibv_wc_status respond(const struct queue_pair *requester, const struct send_request *request);
static inline bool opcode_is_atomic(enum ibv_wr_opcode opcode) {
    return opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || opcode == IBV_WR_ATOMIC_CMP_AND_SWP;
}

/* For a test to call: the process's queue pairs lose every packet from now on. */
void stand_in_unplug(void);
