/* Payloads that overflow into messages.
 *
 * The root of a broadcast, and the other members of a reduce, need not wait for anybody, but shared
 * memory lets them run only a few rounds ahead. A program may rely on more, as it may rely on the
 * buffering of sends. So a writer that has waited a while for room sends the payload to its readers
 * as an ordinary message instead. Their budgets bound those, and the stall detector rescues them.
 *
 * The functions here take the place of round.h's claim, publish and await in such collectives. */
#pragma once

#include "coll/shm/round.h"

struct shm_received {
    int64_t total;
    const char *overflow; /* NULL if the payload is in shared memory */
};

/* Starts a message that belongs to a round. The collective ends only when it has. A member must
 * have published in the round before it sends one, or the reader would take it for the payload. */
MUST_USE int shm_start_transfer(struct shm_group *shm, struct shm_round round, enum step_kind kind,
                                int member, struct buffer data);
/* `*truncated` becomes true if a message was longer than its receive. */
MUST_USE int shm_await_transfers(struct shm_group *shm, bool *truncated);
void shm_cancel_transfers(struct shm_group *shm);
/* The same for the overflows alone, which arrive in the library's own memory. */
void shm_cancel_overflows(struct shm_group *shm);
/* For a team that has halted. Gives its error once no transfer is pending. */
MUST_USE int shm_outlast_transfers(struct shm_group *shm);
bool shm_overflow_has_come(const struct shm_group *shm, int member, uint64_t flag);

/* The rare parts of the functions below. */
MUST_USE int shm_await_room(struct shm_group *shm, uint64_t number, int64_t size, char **payload);
MUST_USE int shm_send_overflow(struct shm_group *shm, struct shm_round round, int64_t total,
                               const int *readers, int count);
MUST_USE int shm_receive_overflow(struct shm_group *shm, uint64_t flag, int member,
                                  struct shm_received *received);
void shm_free_incoming(struct shm_group *shm);

/* `*payload` is for the caller to fill, who must then call shm_send() with no wait in between. */
static ALWAYS_INLINE MUST_USE int shm_send_begin(struct shm_group *shm, struct shm_round round,
                                                 int64_t size, char **payload) {
    *payload = shm_payload(shm, round, shm->rank, size);
    if (likely(shm_is_known_free(shm, round, size) && !shm->outgoing)) return MPI_SUCCESS;
    return shm_await_room(shm, round.number - shm_depth(shm, size), size, payload);
}

static ALWAYS_INLINE MUST_USE int shm_send(struct shm_group *shm, struct shm_round round,
                                           int64_t total, const int *readers, int count) {
    if (unlikely(shm->outgoing)) return shm_send_overflow(shm, round, total, readers, count);
    shm_publish(shm, round, total, readers, count);
    return MPI_SUCCESS;
}

static ALWAYS_INLINE MUST_USE int shm_receive(struct shm_group *shm, struct shm_round round,
                                              int member, struct shm_received *received) {
    const struct shm_slot *slot = shm_slot_of(shm, round, member);
    if (!shm_flag_is_set(slot, round.flag)) {
        if (likely(!shm->incoming)) TRY(shm_await_flag(shm, member, slot, round.flag));
        if (unlikely(!shm_flag_is_set(slot, round.flag)))
            return shm_receive_overflow(shm, round.flag, member, received);
    }
    *received = (struct shm_received){slot->total, NULL};
    return MPI_SUCCESS;
}

static ALWAYS_INLINE const char *shm_received_payload(const struct shm_group *shm,
                                                      struct shm_round round, int member,
                                                      struct shm_received received, int64_t size) {
    return received.overflow ? received.overflow : shm_payload(shm, round, member, size);
}

/* shm_finish() for a round with shm_receive(). */
static ALWAYS_INLINE void shm_finish_receiving(struct shm_group *shm, struct shm_round round) {
    if (unlikely(shm->incoming)) shm_free_incoming(shm);
    shm_finish(shm, round);
}
