/* What a process knows of one member of a window. It has a record of each member on its own host,
 * and of any other only once it has dealt with that one, so its memory does not grow with the job.
 */
#pragma once

#include "datatype/datatype.h"

struct window;

enum target_state {
    TARGET_CLOSED,
    TARGET_OPENING, /* in an epoch, but its lock or its MPI_Win_post has yet to be confirmed */
    TARGET_OPEN,
};

enum epoch_signal { SIGNAL_POST, SIGNAL_COMPLETE, SIGNAL_KINDS };

struct target {
    int rank;
    bool is_direct;
    bool has_fast_paths; /* it is direct, the CPU may use `address`, and that is not aliased */
    uint8_t state;       /* enum target_state */
    uint8_t lock;        /* the enum lock_mode that this process holds or has asked for */
    /* Where its memory starts in this process, if it is direct or this process itself. That may be
     * the program's own memory, so reach it through target_buffer(). */
    char *address;
    struct sluice_memory memory;
    int64_t size, unit;             /* until it is described, what holds for every member */
    struct window_control *control; /* NULL unless this process shares memory with it */
    int slot;                       /* its place among the neighbours, if it is one */
    bool is_described;              /* a member on another host describes itself when first used */
    bool was_asked;                 /* for its description */
    uint8_t served_lock;            /* the enum lock_mode that this process's server holds for it */
    uint8_t error;                  /* of an operation on it, until a flush reports that */
    bool may_bypass; /* the shared lock that is awaited will pass writers, so that is no deadlock */
    uint8_t signals_due[SIGNAL_KINDS]; /* how many a neighbour should have given; see active.c */
    bool is_nested; /* MPI_Win_lock has been called on it inside MPI_Win_lock_all */

    /* A remote target. */
    struct rma_batch *batch;             /* commands that have not been sent yet */
    int batches_at_server;               /* sent, and not yet answered */
    int pid;                             /* 0 unless the kernel copies to and from it */
    struct request *call_for_thread;     /* see protocol.h; NULL if this process has made none */
    uint64_t base;                       /* where its memory starts in its own process */
    uint8_t offer_pause, offers_to_skip; /* see mailbox_is_promising() */
    struct target_keys *keys;            /* NULL unless the card reaches its memory */
    bool is_locked_by_card;
    bool has_batch_on_card;
    uint8_t card_pause; /* how many locks and updates go to its server before the card is tried */

    struct target *previous;
};

/* Items at `offset` bytes in the memory of a target that is direct, or is this process. Addresses
 * are added as integers, since a dynamic window starts at address 0. */
static inline struct buffer target_buffer(const struct target *target, int64_t offset,
                                          int64_t count, struct datatype *type) {
    struct buffer items =
        buffer_of((void *)((uintptr_t)target->address + (uintptr_t)offset), count, type);
    items.memory = target->memory;
    return items;
}

/* The rare part of window_target(). */
__attribute__((returns_nonnull)) struct target *target_find(struct window *window, int rank);
/* Makes this process's own record. */
void targets_open(struct window *window);
void targets_free(struct window *window);
