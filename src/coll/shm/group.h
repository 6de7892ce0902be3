/* The members of a team that are on one host, and the region of memory that they share for
 * collectives. round.h explains how they use it. Each member writes only its own part of a row:
 *
 *   header
 *   acks    [member]                       the last round that the member has finished reading
 *   slots   [round % SHM_SLOTS][member]    a flag, a size and a small payload
 *   cells   [member][round % SHM_CELLS]    a large payload
 *
 * The region holds no lock and no count, so a member that dies leaves nothing half taken. */
#pragma once

#include "coll/collective.h"
#include "memory/doorbell.h"

enum {
    SHM_SLOTS = 16,
    SHM_CELLS = 4,
    SHM_CELL_SIZE = 128 << 10,
    SHM_SLOT_PAYLOAD = 2 * CACHE_LINE - 16,
    SHM_WORD_BITS = 64,
    SHM_MEMBER_LIMIT = SHM_WORD_BITS * SHM_WORD_BITS,
};

struct shm_slot {
    OWN_LINE _Atomic uint64_t flag; /* the round's number and the collective's kind */
    int64_t total; /* the bytes of the whole collective, according to the writer's arguments */
    char payload[SHM_SLOT_PAYLOAD];
};

struct shm_ack {
    OWN_LINE _Atomic uint64_t round;
};

struct shm_header {
    /* The highest round whose acks a member may be asleep for. It only grows. */
    OWN_LINE _Atomic uint64_t awaited_round;
    _Atomic int abandoned_by;   /* 1 + a member that has left a collective unfinished, or 0 */
    atomic_bool has_overflowed; /* see overflow.h */
    /* A bit for each member that has closed the group, and a bit for each full word of those. */
    _Atomic uint64_t closed_words, closed[SHM_WORD_BITS];
    struct shm_ack acks[];
};

/* Another member of the group. */
struct shm_peer {
    const struct shm_slot *slot; /* its slot in the first row */
    struct doorbell *doorbell;
};

/* One member's private view of the group. It is under the lock of the team's channel. */
struct shm_group {
    OWN_LINE uint64_t round;   /* the latest that this member has begun */
    uint64_t finished;         /* all members are known to have finished this round */
    size_t row_size;           /* the bytes of one round's slots */
    struct shm_slot *own_slot; /* in the first row */
    struct shm_ack *own_ack;
    struct shm_header *header;
    const struct shm_peer *peers_end;
    int rank, size;
    bool is_flat;    /* a barrier or a small allreduce takes one round; false once it has failed */
    bool has_failed; /* see shm_abandon() */
    bool is_crowded; /* the host has more ranks than CPUs; all members agree on this */
    int radix;       /* of the butterfly that a group which is not flat uses */
    struct shm_slot *slots;
    char *cells;
    const char **operands; /* scratch: an address for each member */
    struct team *team;
    struct engine *engine;
    const int *ranks; /* each member's rank in the team; NULL if it is the same */
    int64_t offset;   /* of the region in the host's segment */

    /* See overflow.c. */
    struct shm_message *messages;
    const struct shm_ack *laggard; /* the member that this one last gave up waiting for */
    uint64_t laggard_round;        /* and how far it had come */

    struct shm_peer peers[]; /* the other members, in order; there is at least one */
};

/* NOLINTBEGIN(bugprone-macro-parentheses): `peer` is declared here */
#define shm_for_each_peer(peer, shm)                                                               \
    for (const struct shm_peer *(peer) = (shm)->peers; (peer);                                     \
         (peer) = (peer) + 1 == (shm)->peers_end ? NULL : (peer) + 1)
/* NOLINTEND(bugprone-macro-parentheses) */

/* The position of `member` in a list of all members but `left_out`. */
static inline int shm_index_without(int member, int left_out) {
    return member - (member > left_out);
}

static inline int shm_team_rank(const struct shm_group *shm, int member) {
    return shm->ranks ? shm->ranks[member] : member;
}

/* The member's number in boot/peer.h. */
static inline int shm_peer_number(const struct shm_group *shm, int member) {
    return group_peer(shm->team->group, shm_team_rank(shm, member));
}
