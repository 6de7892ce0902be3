/* A batch collects small operations for one target, and is carried out as a whole: by the kernel
 * (cross_copy.h), by the card (card.h), or else as one message by the target's server. It leaves
 * when it is full, when a call waits for it, or at the channel's next poll.
 *
 * An origin's accumulates must keep their order. So while a target has a batch at its server the
 * next ones follow it there, and while it has one on the card they wait. */
#pragma once

#include "rma/pending.h"

/* Where some of a reply's data goes. */
struct fetch {
    struct buffer result;
    int64_t offset, size; /* in the packed form of `result` */
    struct completion *user;
};

struct rma_batch {
    struct pending_op pending;
    int64_t size; /* of `commands` */
    int64_t run_count;
    unsigned kinds; /* 1 << kind for each of its commands */
    bool is_at_server;
    int fetch_count;
    struct fetch fetches[FETCH_LIMIT];
    /* The message that goes out. */
    struct batch_header header;
    char commands[BATCH_LIMIT - sizeof(struct batch_header)];
    /* The message that comes back. */
    struct reply_header reply;
    char fetched[BATCH_LIMIT];
};

static inline const struct rma_command *batch_first(const struct rma_batch *batch) {
    return (const void *)batch->commands;
}

static inline const struct rma_command *batch_end(const struct rma_batch *batch) {
    return (const void *)(batch->commands + batch->size);
}

/* The kernel looks up the pages of each run, which takes as long as copying this many bytes. */
enum { RUN_COST = 512 };

static inline int64_t batch_kernel_cost(const struct rma_batch *batch) {
    return batch->run_count * RUN_COST + batch->size + batch->header.fetched_size;
}

/* Gives the target's unsent batch, with room for a command and that much data. It may wait. */
MUST_USE int batch_with_room(struct window *window, struct target *target, int64_t operand_size,
                             int64_t fetched_size, struct rma_batch **result);
int64_t batch_operand_room(const struct rma_batch *batch);
/* Returns the place for the command's operand. */
char *batch_append(struct rma_batch *batch, struct rma_command command);
/* Adds `fetch.size` bytes to the reply, and returns the number for the command's `fetch`. */
uint8_t batch_add_fetch(struct rma_batch *batch, struct fetch fetch);
/* False if the target is lost, in which case the batch has completed with an error. A batch that
 * cannot leave yet stays its target's unsent one, and leaves from a later poll. */
bool batch_send(struct rma_batch *batch);
/* The same for one that has left, and that only the server can carry out. */
bool batch_send_to_server(struct rma_batch *batch);
void batches_send_all(struct window *window);

void batches_open(struct window *window);
void batches_close(struct window *window);
/* Frees the batches that are kept for reuse. Needs the whole process. */
void batches_trim(void);
