/* Windows, and the MPI calls on them.
 *
 * Each member of a window is a target, which an origin reaches in one of two ways:
 *
 *   direct   its memory is mapped here: loads, stores and CPU atomics  (direct.h, update.h)
 *   remote   operations become long runs and batches of commands       (remote.h, batch.h)
 *
 * The origin carries those out itself where it can, so that the target takes no part: on one host
 * by the kernel's cross-process copy (cross_copy.h), and between hosts by the network card (rdma.h,
 * card.h). The rest travels as messages to the target's server (server.h). Every way works the same
 * control block of the target's, so origins of all kinds exclude each other properly.
 *
 * A window is on the channel of its private communicator. Operations, synchronisation and the
 * server hold that channel alone. The calls that make, change and free a window hold the whole
 * process, so what they alone write may be read anywhere. */
#pragma once

#include "base/map.h"
#include "memory/rwlock.h"
#include "object/comm.h"
#include "object/info.h"
#include "op/op.h"
#include "request/request.h"
#include "rma/target.h"

enum { EVERY_RANK = -1, RECENT_TARGETS = 256 };

enum access_epoch {
    ACCESS_NONE,
    ACCESS_FENCE, /* begins with the first operation after a fence */
    ACCESS_GROUP,
    ACCESS_LOCKS,
    ACCESS_LOCK_ALL,
    ACCESS_FREED, /* a request keeps the record alive */
};

/* The group that was given to MPI_Win_start or MPI_Win_post. */
struct epoch_group {
    int count;
    enum epoch_signal awaited; /* SIGNAL_KINDS if none is */
    struct epoch_member {
        struct target *target;
        struct request *signal; /* receives its post or its complete; NULL for a neighbour */
    } * list;                   /* NULL outside such an epoch */
};

/* It is aligned, so that windows on different channels share no cache line. */
struct window {
    OWN_LINE union {
        struct object object;
        struct scope scope;
    };
    int rank, size;
    struct target *own;
    struct window_control *control; /* this process's own */

    /* Epochs. */
    enum access_epoch access;
    bool all_are_open;     /* direct targets need no state of their own in this epoch */
    bool follows_fence;    /* an operation outside any epoch opens one */
    bool has_plain_stores; /* since the last memory fence */
    bool shares_addresses; /* the program may load from and store to other members' memory */
    int lock_count;
    uint8_t calls_since_poll; /* a poll is due when it wraps */
    struct epoch_group started, posted;

    /* Remote targets. */
    struct list pending; /* see pending.h; oldest first */
    int pending_count;
    bool has_copied_at_once; /* since the last flush; see remote.c */
    uint64_t pending_serial;
    struct task send_task;        /* sends the unsent batches */
    int failed_count;             /* targets that have an `error` */
    int64_t refused_address;      /* of the latest MPI_ERR_RMA_RANGE from a target */
    struct window_rdma *rdma;     /* NULL until an origin whose card can reach the memory asks */
    struct window_server *server; /* NULL if every origin is direct */
    bool has_mailbox;             /* see mailbox.h */
    bool needs_thread;            /* some origin's passive epochs may need the server */

    /* Memory. The neighbours are the members that have a `control` here, this process included. */
    int flavor;
    bool is_aliased; /* another window of this process has some of the same memory */
    /* This process has entered the last barrier. Once the others have, its control block may be
     * another window's at any time. */
    bool is_being_freed;
    int neighbour_count;
    struct target **neighbours; /* in the order of their ranks */
    uint64_t cookie;            /* see cross_copy_probe() */
    /* The users of each neighbour's rwlock: the neighbours in order, and last that one's server. */
    struct rwlock_users lock_users;
    struct window_memory {
        char *address; /* the mapping that holds the neighbours' controls and memory */
        size_t size;
        int64_t alignment;
        int64_t offset;   /* in the host's segment; -1 if the mapping is private */
        bool is_reserver; /* this process has reserved the range, and is to release it */
    } memory;
    struct range *attached; /* a dynamic window's regions */
    int64_t empty_attachments;

    struct comm *comm; /* private */
    struct info *hints;
    struct attributes attributes;
    struct list node; /* in `open_windows` */

    /* What holds for every member. If their displacement units differ, the size is -1. */
    int64_t least_size, common_unit;
    int first_with_memory;                 /* the lowest such rank, or 0 if there is none */
    struct map targets;                    /* by rank */
    struct target *last_target;            /* all are chained from this one */
    struct target *recent[RECENT_TARGETS]; /* in front of `targets`; none is NULL */
};

/* It is written under the whole process. */
extern HIDDEN struct list open_windows;

static inline struct engine *window_engine(const struct window *window) {
    return object_engine(&window->object);
}

static inline int window_peer(const struct window *window, int rank) {
    return group_peer(window->comm->messages.group, rank);
}

/* The record of `rank` if it is at hand, or else another member's. Takes any number. */
static ALWAYS_INLINE struct target *window_recent_target(const struct window *window, int rank) {
    return window->recent[(unsigned)rank % RECENT_TARGETS];
}

/* The rank is valid. Makes the record if this is its first use. */
static inline struct target *window_target(struct window *window, int rank) {
    struct target *target = window_recent_target(window, rank);
    return likely(target->rank == rank) ? target : target_find(window, rank);
}

#define for_each_target(each, window)                                                              \
    for (struct target * (each) = (window)->last_target; each; (each) = (each)->previous)

static inline bool window_is_allocated(const struct window *window) {
    return window->flavor == MPI_WIN_FLAVOR_ALLOCATE || window->flavor == MPI_WIN_FLAVOR_SHARED;
}

/* In such an epoch the targets are bound to make an MPI call that waits for this process. */
static inline bool window_has_active_targets(const struct window *window) {
    return window->access == ACCESS_FENCE || window->access == ACCESS_GROUP;
}

/* Memory that the program gives to a window. Its kind is found out here, and nowhere else. */
static inline struct buffer exposed_buffer(void *base, int64_t size) {
    return base ? buffer_of_user(base, size, datatype_byte) : buffer_of_bytes(base, size);
}

/* Collective. `info` may be NULL. */
int window_create(void *base, int64_t size, int64_t unit, const struct info *info,
                  struct comm *comm, struct window **made);
int window_allocate(int64_t size, int64_t unit, const struct info *info, struct comm *comm,
                    void **base, struct window **made);
int window_allocate_shared(int64_t size, int64_t unit, const struct info *info, struct comm *comm,
                           void **base, struct window **made);
int window_create_dynamic(const struct info *info, struct comm *comm, struct window **made);
int window_free(struct window **handle);
/* Ends the windows that the program did not free. Call after the job's last barrier. */
void windows_finalize(void);

int window_attach(struct window *window, void *base, int64_t size);
int window_detach(struct window *window, const void *base);
int window_shared_query(struct window *window, int rank, int64_t *size, int64_t *unit, void **base);
int window_set_name(struct window *window, const char *name);
/* `window` may be NULL. */
int window_get_name(const struct window *window, char *name, int *length);
int window_set_info(struct window *window, const struct info *info);
int window_get_info(struct window *window, struct info **used);

/* Items in a member's window, as the program names them. */
struct place {
    int rank;
    int64_t displacement, count;
    struct datatype *type;
};

static inline struct place place_of(int rank, int64_t displacement, int64_t count,
                                    struct datatype *type) {
    return (struct place){rank, displacement, count, type};
}

/* `request` is NULL except in the request-based forms. */
int window_accumulate(struct window *window, struct buffer origin, struct place place,
                      const struct op *op, struct request **request);
int window_get_accumulate(struct window *window, struct buffer origin, struct buffer result,
                          struct place place, const struct op *op, struct request **request);
/* rma/direct.h has puts and gets, rma/atomic.h the two calls on a single item, and rma/epoch.h
 * window_flush(). */

/* `assertions` are MPI_MODE_ bits, or 0. */
int window_fence(struct window *window, int assertions);
int window_post(struct window *window, const struct group *group, int assertions);
int window_start(struct window *window, const struct group *group, int assertions);
int window_complete(struct window *window);
int window_wait(struct window *window);
int window_test(struct window *window, bool *over);

/* `type` is MPI_LOCK_SHARED or MPI_LOCK_EXCLUSIVE. */
int window_lock(struct window *window, int type, int rank, int assertions);
int window_unlock(struct window *window, int rank);
int window_lock_all(struct window *window, int assertions);
int window_unlock_all(struct window *window);
int window_flush_all(struct window *window);
int window_flush_local(struct window *window, int rank);
int window_flush_local_all(struct window *window);
int window_sync(struct window *window);
