/* A schedule is one member's part in a collective: sends, receives and local work, in order.
 *
 * An algorithm only emits steps. A blocking collective takes each step as it is emitted, and so
 * stores none. A nonblocking or persistent one records them, and request.c plays them back.
 * Transfers overlap with each other and with copies. A wait lets all earlier transfers finish, and
 * every reduction begins with one.
 *
 * A step that fails does not stop the later ones, so no other member is left waiting. The schedule
 * ends with the first error. A death or a revocation halts the team (p2p/failure.h), so that the
 * later steps fail too and pass on no wrong data. */
#pragma once

#include "object/team.h"
#include "op/op.h"
#include "request/request.h"

enum step_kind {
    STEP_SEND,
    STEP_RECEIVE,
    STEP_WAIT,
    STEP_AWAIT, /* waits only for the oldest watched transfer, which is then watched no more */
    STEP_COPY,
    STEP_REDUCE,
    STEP_CALLBACK,
    STEP_SHM,   /* a whole collective among the members on a host; see shm/step.c */
    STEP_STAGE, /* see schedule_then() */
};

struct schedule;

struct step {
    enum step_kind kind;
    struct buffer data; /* what is sent, or else what is written */
    union {
        struct {
            struct team *team;
            int rank, tag;
            bool is_relay;   /* see subgroup_relay() */
            bool is_watched; /* by a later STEP_AWAIT */
        } transfer;
        struct buffer from;
        struct shm_step *shm;
        struct {
            struct buffer left, right;
        } reduce;
        struct {
            void (*run)(const struct step *step);
            char *array; /* these four are for `run` */
            int64_t size, stride, rows;
        } callback;
        struct {
            void (*run)(struct schedule *schedule, void *context);
            void *context;
            int64_t mark; /* of the scratch memory that earlier steps work in */
        } stage;
    };
};

/* A send or receive that has not been seen to finish. */
struct pending_transfer {
    struct request *request;
    int64_t expected; /* bytes; -1 for a send */
    int rank;
    bool is_relay, is_watched;
};

/* Space on the stack of a blocking collective, so that a small one needs no malloc. */
struct schedule_room {
    struct pending_transfer transfers[64];
    _Alignas(CACHE_LINE) char scratch[4096];
};

/* The first thing that went wrong. */
struct schedule_failure {
    int class;
    /* Unless it has been explained already, schedule_outcome() words the error from this. */
    enum { FAILURE_EXPLAINED, FAILURE_TRANSFER, FAILURE_LONG, FAILURE_SHORT } cause;
    int rank;         /* of the other end; -1 for a local copy */
    int64_t expected; /* bytes */
};

struct schedule {
    struct schedule_room *room; /* NULL if steps are recorded */
    struct op *op;
    /* Whether a message that is too short is an error, as one that is too long always is. It is set
     * wherever data is combined or forwarded, since the missing bytes would become wrong data. */
    bool exact;
    bool is_broadcast; /* a relayed message may then be short, even though `exact` is set */
    bool fell_short;   /* a relayed message was short, and had only `relayed_size` bytes */
    int64_t relayed_size;
    bool broken;     /* memory ran out, and later steps were dropped */
    bool has_halted; /* data is missing, so nothing more is computed from it */
    struct schedule_failure failure;
    struct pending_transfer *transfers;
    size_t transfer_count, transfer_capacity;
    struct step *steps;
    size_t step_count, step_capacity;
    size_t room_used;
    struct scratch_chunk *scratch;
    struct sluice_memory memory; /* where the operands of a reduction are, and so its scratch */
    struct shm_track *shm_track; /* of a persistent collective */
    int64_t leases;              /* how many times scratch memory has been handed out */
};

/* With `room`, steps are taken at once. */
void schedule_init(struct schedule *schedule, struct op *op, struct schedule_room *room);
/* No transfer may be pending. */
void schedule_release(struct schedule *schedule);
/* The class of the first failure, with its sentence. */
int schedule_outcome(const struct schedule *schedule);
/* Notes the result of a function that has given its error a sentence already. */
void schedule_note(struct schedule *schedule, int error);

/* For algorithms. */

void schedule_add(struct schedule *schedule, const struct step *step);
void schedule_wait(struct schedule *schedule);
void schedule_copy(struct schedule *schedule, struct buffer to, struct buffer from);
/* out = left op right, on as many items as `out` has. If `out` is `left`, then `right` may be
 * overwritten. */
void schedule_reduce(struct schedule *schedule, struct buffer left, struct buffer right,
                     struct buffer out);

/* Waits, and then lets `stage` emit the rest of the schedule, which may so depend on data that has
 * arrived. It must be the last step that is emitted. A recorded schedule calls `stage` each time
 * that it is played, when the call's arguments are gone and the schedule has moved. A stage takes
 * its memory from schedule_lease(). */
void schedule_then(struct schedule *schedule, void (*stage)(struct schedule *, void *context),
                   void *context);
/* Keeps a datatype alive that only a stage uses. */
void schedule_keep(struct schedule *schedule, struct datatype *type);

/* Notes that a relay brought `size` bytes where this rank has room for `room`. */
void schedule_note_relay(struct schedule *schedule, int64_t size, int64_t room);
/* The part of `data` that the relayed message has filled. */
struct buffer schedule_relayed(const struct schedule *schedule, struct buffer data);

/* Memory that lasts as long as the schedule. If there is none, the schedule is marked `broken`. The
 * result may then still be given to steps, which are dropped, but the algorithm must not touch it.
 */
void *schedule_allocate(struct schedule *schedule, int64_t size);
/* The same for memory that only steps work in, which lasts until it is reclaimed. */
void *schedule_lease(struct schedule *schedule, int64_t size);
struct buffer schedule_scratch(struct schedule *schedule, int64_t count, struct datatype *type);
/* Lets later steps reuse all that was leased since `leases` had the value `mark`. So a long vector
 * goes through the same memory, slice by slice. No pending transfer may use that memory. */
void schedule_reclaim(struct schedule *schedule, int64_t mark);

/* The memory of `place`, with the count and datatype of `model`. */
static inline struct buffer buffer_like(struct buffer place, struct buffer model) {
    return buffer_retyped(place, model.count, model.type);
}

/* For playing back. */

static inline bool step_waits(const struct step *step) {
    return step->kind == STEP_WAIT || step->kind == STEP_REDUCE || step->kind == STEP_STAGE;
}

/* The transfer that a STEP_AWAIT is for; NULL if it could not be started. */
struct pending_transfer *schedule_watched(const struct schedule *schedule);
/* Starts a transfer, or does local work; a reduction may suspend the call. */
void schedule_take(struct schedule *schedule, const struct step *step);
/* Waits for the pending transfers, notes how they ended, and frees them. */
void schedule_collect(struct schedule *schedule);
