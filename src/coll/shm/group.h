/* The members of a team that are on one host, and the region of memory that they share for
 * collectives. round.h explains how they use it. Each member writes only what is its own:
 *
 *   header
 *   places                          where the member is bound
 *   ack                             the last round that the member has finished reading
 *   slots   [round % slots]         a flag, a size and a small payload
 *   cells   [round % SHM_CELLS]     a large payload
 *   trays   [round % SHM_TRAYS]     one in between, in a group with more than the fewest slots
 *
 * pool.c lays these out. The region holds no lock, so a member that dies leaves nothing half taken.
 */
#pragma once

#include "coll/collective.h"
#include "coll/shm/levels.h"
#include "memory/doorbell.h"

enum {
    SHM_FEWEST_SLOTS = 16,
    SHM_CELLS = 4,
    SHM_CELL_SIZE = 128 << 10,
    SHM_TRAYS = 2 * SHM_FEWEST_SLOTS,
    SHM_TRAY_SIZE = 4 << 10,
    SHM_TRAYS_AT = SHM_CELLS * SHM_CELL_SIZE, /* from the first cell */
    SHM_SLOT_PAYLOAD = 2 * CACHE_LINE - 16,
    SHM_MEMBER_LIMIT = 4096,
    SHM_GROUP_BITS = 12, /* of a group's number on its host */
};

struct shm_slot {
    OWN_LINE _Atomic uint64_t flag; /* the round's number and the collective's kind */
    int64_t total; /* the bytes of the whole collective, according to the writer's arguments */
    char payload[SHM_SLOT_PAYLOAD];
};

struct shm_ack {
    OWN_LINE _Atomic uint64_t round;
    atomic_bool uses_region; /* with mpi_ft_enable, so that others can leave for a dead member */
};

struct shm_header {
    /* The highest round whose acks a member may be asleep for. It only grows. */
    OWN_LINE _Atomic uint64_t awaited_round;
    _Atomic int abandoned_by;   /* 1 + a member that has left a collective unfinished, or 0 */
    atomic_bool has_overflowed; /* see overflow.h */
    /* How the members agree on their first collective in the region; see pool.c. */
    _Atomic int joined;
    _Atomic int64_t verdict;
    atomic_bool has_gpus;        /* a member had loaded a GPU's driver when it joined */
    _Atomic uint64_t gpus_since; /* or else the round in which one first had its data on a GPU */
    OWN_LINE struct cpu_place places[];
};

struct shm_member {
    struct shm_slot *slot; /* the first */
    struct shm_ack *ack;
    char *cells;
    struct doorbell *doorbell;
    uint64_t lent; /* the latest round in which this rank has published for that member to read */
    int rank;      /* in the team */
    int next_edge; /* scratch; see edges.h */
};

/* What the shortest collectives need of another member. */
struct shm_peer {
    const struct shm_slot *slot;
    struct doorbell *doorbell;
};

/* A wait for a member's flag or ack to come within bounds, or for a message's request. */
struct shm_wait {
    enum { SHM_FLAG, SHM_ACK, SHM_ACK_FOR_A_WHILE, SHM_TRANSFER } kind;
    int member;
    const _Atomic uint64_t *word;
    uint64_t lowest, highest;
    struct request *request;
};

/* The values of the parameter coll_sm_algorithm. */
enum shm_choice { SHM_AUTO, SHM_TREE, SHM_EXCHANGE, SHM_PIPELINE };

/* One member's private view of the group. It is under the lock of the team's channel. */
struct shm_group {
    OWN_LINE uint64_t round;   /* the latest that this member has finished */
    uint64_t finished;         /* all that it has published up to this round has been read */
    uint64_t last_slot;        /* each member has one more, which is a power of two */
    size_t row_size;           /* the bytes from one of a member's slots to the next */
    struct shm_slot *own_slot; /* the first */
    struct shm_ack *own_ack;
    struct shm_header *header;
    const struct shm_peer *peers_end;
    int rank, size;
    struct engine *engine;
    bool has_small_rounds; /* see small.h and short.c; false once the group has failed */
    bool is_flat;          /* each member reads all the others, and the trees have one level */
    bool has_failed;       /* see shm_abandon() */
    bool is_crowded;       /* the host has more ranks than CPUs; all members agree on this */
    bool is_started;       /* collectives run in it; until then the trees are not built */
    bool has_gpus;         /* as in the header */
    bool may_block;        /* it serves blocking collectives, not requests */
    bool may_spin;         /* it may block, or its first request is being awaited */
    int tray_size;         /* 0 if it has no trays */
    enum shm_choice choice;
    int radix;
    uint64_t published;   /* the latest round in which this member has */
    uint64_t lent_to_all; /* as `lent`, for every member */
    struct shm_member *members;
    const char **operands;    /* scratch: an address for each member */
    struct shm_operands list; /* scratch, with room for every member */
    uint8_t *all_merges;      /* of all the members in rank order, as one list of operands */
    struct team *team;
    int number; /* among the groups of the host */

    struct shm_wait wait; /* the latest that was not over at once */

    /* See step.c. */
    struct list queue, waiting_node;

    /* See overflow.c. */
    struct shm_message *incoming, *outgoing;
    struct request **transfers;
    int transfer_count, transfer_capacity;
    struct timer patience;
    bool is_impatient;
    const struct shm_ack *laggard; /* the member that this one last gave up waiting for */
    uint64_t laggard_round;        /* and how far it had come */

    /* For data that travels whole, and in slices. The second of each pair keeps the order. */
    struct shm_tree whole[2], sliced[2];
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

/* The member's number in boot/peer.h. */
static inline int shm_peer_number(const struct shm_group *shm, int member) {
    return group_peer(shm->team->group, shm->members[member].rank);
}

static inline const struct shm_route *shm_route(const struct shm_group *shm, struct shm_tree *tree,
                                                int root) {
    if (tree->route.root != root) shm_tree_find_route(tree, shm->rank, root);
    return &tree->route;
}
