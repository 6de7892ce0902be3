/* What an origin and a remote target say to each other, as messages on the window's own
 * communicator.
 *
 *   origin:  batch of commands, with their operands  -->
 *                                                    <--  one reply, with all that they fetched
 *
 * A server runs one batch at a time, so an origin's accumulates keep their order, and a reply means
 * that the batch is complete at the target. The origin flattens datatypes into strided runs of
 * bytes and cuts those to fit, so neither end makes a datatype, which would need the whole process.
 * A long run of a put or get travels as a message of its own, which a transport can move without a
 * copy.
 *
 * An origin's first batch for a target asks for its description, which then opens the reply's data.
 * So a member learns the size, displacement unit and keys of only those that it deals with.
 *
 * An empty message in place of a batch raises the age of the origin's waiting request for a shared
 * lock (see memory/rwlock.h), and has no reply. Nor has a message of one byte, which asks a
 * neighbour to start its progress thread. */
#pragma once

#include "rma/update.h"

enum {
    BATCH_LIMIT = 16 << 10, /* bytes in a batch, and in the data of its reply */
    FETCH_LIMIT = 64,       /* operations in a batch that fetch something */
    NO_FETCH = FETCH_LIMIT,
};

enum rma_tag { TAG_BATCH, TAG_REPLY, TAG_SIGNAL, TAG_FIRST_LONG = TAG_SIGNAL + SIGNAL_KINDS };
/* Each long run has a set of these tags to itself. */
enum long_tag { LONG_PUT_DATA, LONG_PUT_ACK, LONG_GET_DATA, LONG_TAG_COUNT };

enum command_kind {
    COMMAND_PUT,
    COMMAND_GET,
    COMMAND_UPDATE, /* any accumulate */
    COMMAND_SWAP,   /* its operand is the desired value, then the expected one */
    COMMAND_LONG_PUT,
    COMMAND_LONG_GET,
    COMMAND_LOCK, /* the last of its batch, whose reply waits until the lock is held */
    COMMAND_UNLOCK,
};

#define UPDATE_KINDS (1U << COMMAND_UPDATE | 1U << COMMAND_SWAP)

/* A command's operand follows it, padded to a multiple of 8 bytes. */
struct rma_command {
    uint8_t kind;
    uint8_t op;    /* the index of an update's operation, or an enum lock_mode */
    uint8_t fetch; /* which of the batch's fetches this belongs to, or NO_FETCH */
    uint8_t zero;  /* in place of padding, which would travel uninitialised */
    uint16_t operand_size;
    uint16_t count; /* of runs */
    int64_t offset; /* of the first run in the window; in a dynamic window, its address */
    int64_t length; /* of each run, in packed bytes */
    int32_t stride;
    uint32_t element; /* an update's, as the index of a named type; a long run's first tag */
};

struct batch_header {
    int32_t fetched_size;
    int32_t wants_description;
};

struct target_description {
    int64_t size, unit;
    uint64_t base;
    int32_t has_memory_key;
    int32_t lock_users; /* of its rwlock, if it has a key for its control block; or else 0 */
    struct sluice_ticket memory_key, control_key;
};

/* The fetched data follows it. */
struct reply_header {
    /* Of the first command that failed: MPI_ERR_RMA_RANGE if memory at `address` is not attached to
     * a dynamic window, or p2p_loss_class() if a lost member holds a lock. */
    int64_t error, address;
    uint64_t failed_fetches; /* one bit each */
};

/* Pairs such as MPI_DOUBLE_INT have padding, so an array of them is not one run of bytes. */
static inline bool element_has_padding(const struct datatype *element) {
    return element->size != element->extent;
}

static inline const struct rma_command *command_after(const struct rma_command *command) {
    return (const void *)((const char *)(command + 1) + round_up(command->operand_size, 8));
}

/* What each of the command's runs is an array of. */
static inline struct datatype *command_element(const struct rma_command *command) {
    return command->kind == COMMAND_UPDATE ? datatype_named(command->element) : datatype_byte;
}

/* The bytes of the window that one run covers. An element with padding is a run by itself. */
static inline int64_t command_span(const struct rma_command *command) {
    const struct datatype *element = command_element(command);
    return element_has_padding(element) ? element->true_extent : command->length;
}

/* One run of an accumulate or a swap, on `memory`. What all its runs fetch goes to `results`. */
struct update command_update(const struct rma_command *command, int64_t run,
                             const struct buffer *memory, char *results);
/* Carries out one run of a put, get, accumulate or swap on the window's bytes, or on a copy of
 * them. */
void command_apply(const struct rma_command *command, int64_t run, char *copy, char *results);

/* A completion counter: `done` runs when all its parts have finished. */
struct completion {
    int64_t parts;
    int error; /* the first of its parts' */
    void (*done)(struct completion *completion);
};

/* It starts with one part, so that it cannot finish while its maker is still adding others. */
static inline struct completion completion_of(void (*done)(struct completion *)) {
    return (struct completion){1, MPI_SUCCESS, done};
}

/* One part has finished. */
static inline void completion_finish(struct completion *completion, int error) {
    if (!completion->error) completion->error = error;
    if (--completion->parts == 0) completion->done(completion);
}

/* Each starts a message, as a new part of `completion` unless that is NULL. The part fails if the
 * other end is lost. The send returns false if that is known already: expect no answer then. */
bool window_send(struct window *window, struct buffer data, int rank, int tag,
                 struct completion *completion);
void window_receive(struct window *window, struct buffer data, int rank, int tag,
                    struct completion *completion);
/* The same receive, for a caller that looks after the request itself. */
struct request *window_start_receive(struct window *window, struct buffer data, int rank, int tag);
/* Asks a neighbour to start its progress thread, unless this process has done so already. */
void window_call_for_thread(struct window *window, struct target *target);
