/* Splitting a communicator. Every member gives all others its color, its key and a fresh context,
 * and each new communicator takes the context of its rank 0. That is the fastest way for a few
 * hundred members; split_tree.c has the way for more. */
#include "comm/build.h"

#include "boot/peer.h"
#include "coll/coll.h"
#include "comm/byte_string.h"
#include "config/parameters.h"

#include <stdlib.h>

struct split_entry {
    union {
        int32_t color;
        int32_t rank; /* once the entries of other colors are dropped */
    };
    int32_t key;
    uint64_t context;
};

static int compare_entries(const void *left, const void *right) {
    const struct split_entry *a = left, *b = right;
    if (a->key != b->key) return a->key < b->key ? -1 : 1;
    return a->rank - b->rank;
}

/* Moves the entries of one color to the front, in their new order, and counts them. */
static int select_entries(struct split_entry *entries, const struct group *old, int color,
                          bool by_host) {
    int count = 0;
    bool is_sorted = true;
    for (int rank = 0; rank < old->size && color != MPI_UNDEFINED; rank++) {
        if (entries[rank].color != color) continue;
        if (by_host && peer_local_rank(group_peer(old, rank)) < 0) continue;
        entries[count] = entries[rank];
        entries[count].rank = rank;
        if (count > 0 && entries[count].key < entries[count - 1].key) is_sorted = false;
        count++;
    }
    if (!is_sorted) qsort(entries, (size_t)count, sizeof *entries, compare_entries);
    return count;
}

/* Makes the group of the ranks of `team->remote` that have this rank's color. `*context` becomes
 * the lower of itself and that group's, so that both sides of an intercommunicator choose alike. */
static int gather_group(struct team *team, struct split_entry own, bool by_host,
                        struct group **made, uint64_t *context) {
    const struct group *old = team->remote;
    struct split_entry *entries = malloc((size_t)old->size * sizeof *entries);
    if (!entries) return error_no_memory("splitting a communicator");
    int error = coll_allgather(team, buffer_of_bytes(&own, sizeof own),
                               buffer_of_bytes(entries, sizeof own));
    int count = error ? 0 : select_entries(entries, old, own.color, by_host);
    struct series peers = {0};
    for (int i = 0; i < count; i++) series_append(&peers, group_peer(old, entries[i].rank));
    if (count > 0 && entries[0].context < *context) *context = entries[0].context;
    if (!error) error = group_make(&peers, old->session, made);
    free(entries);
    return error;
}

int comm_select_members(const struct group *old, const struct series *ranks, struct group **made) {
    struct series peers = {0};
    for (int i = 0; i < ranks->count; i++) {
        int rank = series_at(ranks, i);
        if (rank < 0 || rank >= old->size || i >= old->size) {
            series_free(&peers);
            return error_malformed();
        }
        series_append(&peers, group_peer(old, rank));
    }
    return group_make(&peers, old->session, made);
}

int comm_partition(struct comm *comm, int color, int key, bool by_host, struct comm **made) {
    bool is_inter = team_is_inter(&comm->collectives);
    struct group *group = NULL, *remote = NULL;
    uint64_t context = UINT64_MAX;
    int error;
    *made = NULL;
    if (!is_inter && comm->local.size > parameters.comm_split_allgather_max) {
        error = split_by_tree(&comm->local, color, key, by_host, &remote, &context);
    } else {
        struct split_entry own = {.color = color, .key = key, .context = context_mint()};
        error = gather_group(&comm->collectives, own, by_host, &remote, &context);
        if (!error && is_inter) error = gather_group(&comm->local, own, by_host, &group, &context);
    }
    if (!error && remote->size > 0)
        error =
            comm_build(is_inter ? group : remote, remote, context, comm->scope.errhandler, made);
    group_release(group);
    group_release(remote);
    return error;
}

int comm_split(struct comm *comm, int color, int key, struct comm **made) {
    if (color < 0 && color != MPI_UNDEFINED)
        return error_raise(MPI_ERR_ARG, "color is %d; use 0 or more, or MPI_UNDEFINED", color);
    return comm_partition(comm, color, key, false, made);
}
