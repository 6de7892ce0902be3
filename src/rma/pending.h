/* The operations that an origin has started and that are not yet complete at their targets: batches
 * of commands, long transfers and RDMA accesses. A flush waits for these. A window allows only so
 * many, which bounds the memory at both ends however fast a program issues operations. */
#pragma once

#include "rma/protocol.h"

enum { PENDING_LIMIT = 64 };

/* What a flush can wait for. A pending operation has any number of these. */
enum pending_trait {
    PENDING_ACCESSES = 1,    /* it reads or writes the target's memory, or unlocks it */
    PENDING_USES_ORIGIN = 2, /* the origin's buffers are not free yet */
    PENDING_UNBATCHED = 4,   /* it is in no batch, so later batches may overtake it */
    PENDING_LOCKS = 8,
    PENDING_RELEASES = 16,  /* the card gives up a lock, which only MPI_Win_free waits for */
    PENDING_DESCRIBES = 32, /* it brings the target's description */
};

struct pending_op {
    struct completion completion;
    struct window *window;
    struct target *target;
    unsigned traits;
    uint64_t serial;
    struct completion *user; /* of an unbatched operation's request; may be NULL */
    struct list node;
};

/* Lists it in the window. Its completion starts with one part, which is the caller's. */
void pending_begin(struct pending_op *pending, struct window *window, struct target *target,
                   void (*done)(struct completion *));
/* Takes it off the list, and leaves its error, if it has one, for the next flush. */
void pending_end(struct pending_op *pending);
/* Begins an unbatched operation, which is the first member of `size` new bytes and frees them when
 * it ends. NULL means MPI_ERR_NO_MEM, which has been explained. */
struct pending_op *pending_make(struct window *window, struct target *target,
                                struct completion *user, size_t size);

/* Waits until the window has fewer than PENDING_LIMIT. */
MUST_USE int pending_await_room(struct window *window);
/* Waits for those that have any of the traits and go to `rank`, which may be EVERY_RANK. Their own
 * errors are left for window_take_error(). */
MUST_USE int pending_await(struct window *window, int rank, unsigned traits);
