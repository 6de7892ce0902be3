/* How the members of a shared-memory group (group.h) pass data to each other.
 *
 * Collectives run in numbered rounds. In each round a member does these things, or some of them:
 *
 *   claim     waits until the earlier readers have finished with the memory that it is to reuse
 *   publish   writes its payload, to its slot if it is small and otherwise to a tray or cell,
 *             and then sets the slot's flag
 *   await     waits for other members' flags, and then reads their payloads where they lie
 *   finish    writes the round's number to its ack, to say that it has done with the payloads
 *
 * A claim seldom has to read the acks, because a member that publishes in a collective must have
 * finished the one before. A flag holds the collective's kind, so members that call different
 * collectives keep waiting, and the stall detector reports them.
 *
 * In a group that serves requests, a function that would have to wait returns SHM_AGAIN, and the
 * algorithm is later called again from its start. So an algorithm waits before it acts, and finds
 * how far it has come from the rounds that it has published in and finished.
 *
 * A wait fails if a member is lost or has abandoned the group, or if the team has halted. The
 * caller must then return the error without publishing again. */
#pragma once

#include "base/cpu.h"
#include "coll/shm/group.h"

enum { SHM_KIND_BITS = 4, SHM_AGAIN = -1, SHM_UNSUITED = -2 /* see short.c */ };

struct shm_round {
    uint64_t number;
    uint64_t flag; /* the value that members set their flags to */
    size_t row;    /* the distance in bytes from a member's first slot to this round's */
};

static ALWAYS_INLINE size_t shm_row(const struct shm_group *shm, uint64_t number) {
    return (number & shm->last_slot) * shm->row_size;
}

static ALWAYS_INLINE struct shm_round shm_round_at(const struct shm_group *shm, uint64_t number,
                                                   enum collective_kind kind) {
    return (struct shm_round){number, number << SHM_KIND_BITS | kind, shm_row(shm, number)};
}

/* The first round that this member has not finished. */
static ALWAYS_INLINE struct shm_round shm_current(const struct shm_group *shm,
                                                  enum collective_kind kind) {
    return shm_round_at(shm, shm->round + 1, kind);
}

static ALWAYS_INLINE bool shm_has_published(const struct shm_group *shm, struct shm_round round) {
    return shm->published >= round.number;
}

/* The slot in another row that belongs to the same member as `first`, which is in the first row. */
static ALWAYS_INLINE struct shm_slot *shm_slot_in(const struct shm_slot *first, size_t row) {
    return (struct shm_slot *)((char *)first + row);
}

static ALWAYS_INLINE struct shm_slot *shm_slot_of(const struct shm_group *shm,
                                                  struct shm_round round, int member) {
    return shm_slot_in(shm->members[member].slot, round.row);
}

/* Where a member's payload of `size` bytes is. */
static ALWAYS_INLINE char *shm_payload(const struct shm_group *shm, struct shm_round round,
                                       int member, int64_t size) {
    if (size <= SHM_SLOT_PAYLOAD) return shm_slot_of(shm, round, member)->payload;
    if (size <= shm->tray_size)
        return shm->members[member].cells + SHM_TRAYS_AT + round.number % SHM_TRAYS * SHM_TRAY_SIZE;
    /* Two members swap cells on each lap, so that each writes lines that it has just read. */
    member ^= shm->size == 2 && round.number / SHM_CELLS % 2;
    return shm->members[member].cells + round.number % SHM_CELLS * SHM_CELL_SIZE;
}

/* Large data goes in parts, a round for each, so that writing one overlaps with reading another.
 * Members that share CPUs cannot overlap, and pay a context switch for each round. */
static inline int64_t shm_part_size(const struct shm_group *shm, int64_t total) {
    if (shm->is_crowded) return SHM_CELL_SIZE;
    return min64(max64((int64_t)round_up(total / 4, CACHE_LINE), 8 << 10), SHM_CELL_SIZE / 2);
}

/* Waiting. */

/* Succeeds once the wait is over, which is not to say that its word has come. */
MUST_USE int shm_wait(struct shm_group *shm, const struct shm_wait *wait);
/* The same for a flag, which most waits are for. */
MUST_USE int shm_await_flag(struct shm_group *shm, int member, const struct shm_slot *slot,
                            uint64_t flag);
/* Its subject is the group, and it concerns the group's `wait`. */
extern HIDDEN const struct wait_kind SHM_WAIT;
/* Call before sleeping in the group's `wait`. */
void shm_ask_to_be_woken(const struct shm_group *shm);

/* Claiming. */

/* How many rounds pass before a payload of this size is written to the same place again. */
static ALWAYS_INLINE uint64_t shm_depth(const struct shm_group *shm, int64_t size) {
    if (size <= SHM_SLOT_PAYLOAD) return shm->last_slot + 1;
    return size <= shm->tray_size ? SHM_TRAYS : SHM_CELLS;
}

static ALWAYS_INLINE bool shm_is_known_free(const struct shm_group *shm, struct shm_round round,
                                            int64_t size) {
    return round.number <= shm->finished + shm_depth(shm, size);
}

/* Raises `finished` to at least `number`, unless it `may_give_up` and has waited long. */
MUST_USE int shm_await_acks(struct shm_group *shm, uint64_t number, bool may_give_up);

/* Waits until this member may write its slot, and a payload of `size` bytes. */
static ALWAYS_INLINE MUST_USE int shm_claim(struct shm_group *shm, struct shm_round round,
                                            int64_t size) {
    if (likely(shm_is_known_free(shm, round, size))) return MPI_SUCCESS;
    return shm_await_acks(shm, round.number - shm_depth(shm, size), false);
}

/* Publishing. */

/* Takes the cache line of this member's next slot from its last readers, so that writing it will
 * not wait for them. */
static ALWAYS_INLINE void shm_prefetch_next_slot(const struct shm_group *shm, uint64_t number) {
    cpu_prefetch_for_write(shm_slot_in(shm->own_slot, shm_row(shm, number + 1)));
}

static ALWAYS_INLINE void shm_set_flag(const struct shm_group *shm, struct shm_round round,
                                       int64_t total) {
    struct shm_slot *slot = shm_slot_in(shm->own_slot, round.row);
    slot->total = total;
    /* Releases the total and the payload to shm_flag_is_set(). */
    atomic_store_explicit(&slot->flag, round.flag, memory_order_release);
    shm_prefetch_next_slot(shm, round.number);
}

/* Wakes those of the members who sleep, with one system call. With no list it wakes all. */
COLD void shm_wake(const struct shm_group *shm, const int *members, int count);

static ALWAYS_INLINE void shm_notify_all(const struct shm_group *shm) {
    shm_for_each_peer (peer, shm)
        if (doorbell_must_ring(peer->doorbell)) return shm_wake(shm, NULL, shm->size);
}

static ALWAYS_INLINE void shm_publish_to_all(struct shm_group *shm, struct shm_round round,
                                             int64_t total) {
    shm_set_flag(shm, round, total);
    shm_notify_all(shm);
    shm->published = shm->lent_to_all = round.number;
}

/* For `readers` alone to read. This member may be among them. */
static ALWAYS_INLINE void shm_publish(struct shm_group *shm, struct shm_round round, int64_t total,
                                      const int *readers, int count) {
    shm_set_flag(shm, round, total);
    shm->published = round.number;
    bool has_sleeper = false;
    for (int i = 0; i < count; i++) {
        if (readers[i] == shm->rank) continue;
        shm->members[readers[i]].lent = round.number;
        has_sleeper |= doorbell_must_ring(shm->members[readers[i]].doorbell);
    }
    if (unlikely(has_sleeper)) shm_wake(shm, readers, count);
}

/* Awaiting. */

static ALWAYS_INLINE bool shm_flag_is_set(const struct shm_slot *slot, uint64_t flag) {
    /* Acquires what shm_set_flag() released. */
    return atomic_load_explicit(&slot->flag, memory_order_acquire) == flag;
}

struct shm_spin {
    const struct shm_group *shm;
    const struct shm_slot *slot;
    uint64_t flag;
};

/* A member that is a round ahead polls this member's next slot, and so keeps taking its cache line.
 * This member therefore takes it back for as long as it spins. */
static ALWAYS_INLINE bool shm_spin_once(void *subject) {
    const struct shm_spin *spin = subject;
    if (shm_flag_is_set(spin->slot, spin->flag)) return true;
    shm_prefetch_next_slot(spin->shm, spin->flag >> SHM_KIND_BITS);
    return false;
}

/* The first microsecond of a wait for a flag; true if it is set by then. */
static ALWAYS_INLINE bool shm_spin_for_flag(const struct shm_group *shm,
                                            const struct shm_slot *slot, uint64_t flag) {
    return wait_briefly(shm->engine, shm_spin_once, &(struct shm_spin){shm, slot, flag});
}

/* Finishing. A member finishes every round, and in order. */

static ALWAYS_INLINE void shm_finish(struct shm_group *shm, struct shm_round round) {
    enum { ROUNDS_PER_POLL = 128 };
    shm->round = round.number;
    /* Releases this member's reads of the round, before a writer reuses that memory. */
    atomic_store_explicit(&shm->own_ack->round, round.number, memory_order_release);
    /* As in doorbell_notify(): a member raises `awaited_round` before it can fall asleep, so either
     * it sees the ack or this member sees that. */
    doorbell_order();
    if (unlikely(round.number <=
                 atomic_load_explicit(&shm->header->awaited_round, memory_order_relaxed)))
        shm_wake(shm, NULL, shm->size);
    /* A member that never has to wait must still move its other messages along. */
    if (unlikely(round.number % ROUNDS_PER_POLL == 0) && shm->may_block) progress_poll(shm->engine);
}

/* Failing. */

/* For a member that leaves a collective unfinished with `error`, which it returns. The members are
 * then out of step for good. So this one publishes nothing more, and the others' waits fail. */
COLD int shm_abandon(struct shm_group *shm, int error);
/* The error for a collective on a group that some member has abandoned. */
COLD int shm_refuse(const struct shm_group *shm);
