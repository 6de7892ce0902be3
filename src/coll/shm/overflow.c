#include "coll/shm/overflow.h"

#include "base/report.h"
#include "p2p/probe.h"

#include <stdlib.h>

struct shm_message {
    struct shm_message *next;
    struct request *request; /* that receives it, until it has */
    int member;              /* whom it is from */
    int64_t size;            /* of the payload */
    /* What travels. */
    int64_t total;
    char payload[];
};

/* The other members cannot go on without the payload, so a lack of memory ends the job. */
static struct shm_message *message_allocate(int64_t size) {
    struct shm_message *message = allocate_or_abort(sizeof *message + size, "a collective's data");
    message->size = size;
    return message;
}

static struct buffer message_bytes(struct shm_message *message) {
    return buffer_of_bytes(&message->total, (int64_t)sizeof message->total + message->size);
}

/* No schedule's messages have this form in their tags. A team may have several groups. */
static int tag_of(const struct shm_group *shm, uint64_t flag) {
    uint64_t bits = flag << SHM_GROUP_BITS | shm->number;
    return (int)(FORM_OVERFLOW << TAG_FORM_SHIFT | bits % (1U << TAG_FORM_SHIFT));
}

int shm_start_transfer(struct shm_group *shm, struct shm_round round, enum step_kind kind,
                       int member, struct buffer data) {
    if (shm->transfer_count == shm->transfer_capacity) {
        int capacity = 2 * shm->transfer_capacity + 8;
        struct request **grown = realloc(shm->transfers, capacity * sizeof(struct request *));
        if (!grown) return shm_abandon(shm, error_no_memory("a collective's messages"));
        shm->transfers = grown;
        shm->transfer_capacity = capacity;
    }
    struct request **request = &shm->transfers[shm->transfer_count];
    int rank = shm->members[member].rank, tag = tag_of(shm, round.flag);
    int error = kind == STEP_SEND ? p2p_isend(shm->team, data, rank, tag, SEND_STANDARD, request)
                                  : p2p_irecv(shm->team, data, rank, tag, request);
    if (error) return shm_abandon(shm, error);
    shm->transfer_count++;
    return MPI_SUCCESS;
}

/* The caller destroys the request. */
static int await_request(struct shm_group *shm, struct request *request) {
    if (request->state == REQUEST_PENDING)
        TRY(shm_wait(shm, &(struct shm_wait){SHM_TRANSFER, .request = request}));
    int error = request->status.error;
    if (!error || error == MPI_ERR_TRUNCATE) return MPI_SUCCESS;
    return shm_abandon(shm, error_raise(error,
                                        "a message of a collective on %s failed; go on with "
                                        "another communicator",
                                        team_label(shm->team)));
}

int shm_await_transfers(struct shm_group *shm, bool *truncated) {
    for (; shm->transfer_count > 0; shm->transfer_count--) {
        struct request *request = shm->transfers[shm->transfer_count - 1];
        TRY(await_request(shm, request));
        *truncated |= request->status.error == MPI_ERR_TRUNCATE;
        request_destroy(request);
    }
    free(shm->outgoing);
    shm->outgoing = NULL;
    return MPI_SUCCESS;
}

/* A transfer that is under way goes on in the program's buffer, so the call must outlast it. */
int shm_outlast_transfers(struct shm_group *shm) {
    for (; shm->transfer_count > 0; shm->transfer_count--) {
        struct request *request = shm->transfers[shm->transfer_count - 1];
        if (request->state == REQUEST_PENDING)
            TRY(shm_wait(shm, &(struct shm_wait){SHM_TRANSFER, .request = request}));
        request_destroy(request);
    }
    return shm_refuse(shm);
}

static void cancel(struct request **request) {
    request_cancel(*request);
    request_free(request);
}

/* A message's memory stays until the group closes, which a pending request puts off. */
void shm_cancel_transfers(struct shm_group *shm) {
    while (shm->transfer_count > 0) cancel(&shm->transfers[--shm->transfer_count]);
    shm_cancel_overflows(shm);
}

void shm_cancel_overflows(struct shm_group *shm) {
    for (struct shm_message *message = shm->incoming; message; message = message->next)
        if (message->request) cancel(&message->request);
}

/* One payload at a time is on its way, so the readers' budgets hold the writer back. */
int shm_await_room(struct shm_group *shm, uint64_t number, int64_t size, char **payload) {
    TRY(shm_await_transfers(shm, &(bool){false}));
    if ((int64_t)(number - shm->finished) > 0) TRY(shm_await_acks(shm, number, true));
    if ((int64_t)(number - shm->finished) <= 0) return MPI_SUCCESS;
    shm->outgoing = message_allocate(size);
    *payload = shm->outgoing->payload;
    return MPI_SUCCESS;
}

int shm_send_overflow(struct shm_group *shm, struct shm_round round, int64_t total,
                      const int *readers, int count) {
    shm->outgoing->total = total;
    shm->published = round.number;
    /* The message orders this: a reader sees it at the latest when it sees the message. */
    atomic_store_explicit(&shm->header->has_overflowed, true, memory_order_relaxed);
    for (int i = 0; i < count; i++)
        if (readers[i] != shm->rank)
            TRY(shm_start_transfer(shm, round, STEP_SEND, readers[i],
                                   message_bytes(shm->outgoing)));
    return MPI_SUCCESS;
}

bool shm_overflow_has_come(const struct shm_group *shm, int member, uint64_t flag) {
    return atomic_load_explicit(&shm->header->has_overflowed, memory_order_relaxed) &&
           probe_has_arrived(shm->team, shm->members[member].rank, tag_of(shm, flag));
}

/* The message has arrived, so the probe does not wait. */
static int start_receiving(struct shm_group *shm, uint64_t flag, int member) {
    int rank = shm->members[member].rank, tag = tag_of(shm, flag);
    struct status status;
    TRY(probe_wait(shm->team, rank, tag, NULL, &status));
    struct shm_message *message = message_allocate(status.bytes - (int64_t)sizeof message->total);
    message->member = member;
    message->next = shm->incoming;
    shm->incoming = message;
    return p2p_irecv(shm->team, message_bytes(message), rank, tag, &message->request);
}

/* An earlier attempt at the round may have begun to receive the message, or have all of it. */
int shm_receive_overflow(struct shm_group *shm, uint64_t flag, int member,
                         struct shm_received *received) {
    struct shm_message *message = shm->incoming;
    while (message && message->member != member) message = message->next;
    if (!message) {
        const struct shm_slot *slot =
            shm_slot_in(shm->members[member].slot, shm_row(shm, flag >> SHM_KIND_BITS));
        if (!shm_overflow_has_come(shm, member, flag)) TRY(shm_await_flag(shm, member, slot, flag));
        if (shm_flag_is_set(slot, flag)) {
            *received = (struct shm_received){slot->total, NULL};
            return MPI_SUCCESS;
        }
        int error = start_receiving(shm, flag, member);
        if (error) return shm_abandon(shm, error);
        message = shm->incoming;
    }
    if (message->request) {
        TRY(await_request(shm, message->request));
        request_destroy(message->request);
        message->request = NULL;
    }
    *received = (struct shm_received){message->total, message->payload};
    return MPI_SUCCESS;
}

void shm_free_incoming(struct shm_group *shm) {
    for (struct shm_message *next; shm->incoming; shm->incoming = next) {
        next = shm->incoming->next;
        free(shm->incoming);
    }
}
