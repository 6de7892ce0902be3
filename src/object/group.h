/* An ordered set of peers. It never changes, so communicators share it. */
#pragma once

#include "base/series.h"
#include "object/session.h"

struct group {
    struct object object;
    int size;
    int rank;                /* of this process, or MPI_UNDEFINED */
    struct series peers;     /* by rank; see boot/peer.h */
    int64_t handles;         /* the references that the program holds */
    struct session *session; /* NULL in the world model */
    /* Where the members are, which coll/ works out once for all the group's communicators. It is
     * freed by `free_host_map`, or by free() if that is NULL. */
    void *_Atomic host_map;
    void (*free_host_map)(void *map);
};

extern HIDDEN struct group group_empty;

static inline int group_peer(const struct group *group, int rank) {
    return series_at(&group->peers, rank);
}

/* Finishes `peers`, and takes them over whether or not it succeeds. With none, the group is
 * `group_empty`. */
int group_make(struct series *peers, struct session *session, struct group **made);
/* The peers from `first` on. */
int group_of_range(int first, int size, struct session *session, struct group **made);
/* Takes NULL too. */
void group_release(struct group *group);
/* A further reference, for the program to free. */
struct group *group_hand_out(struct group *group);

/* MPI_UNDEFINED if the peer is no member. Takes constant or logarithmic time. */
int group_rank_of(struct group *group, int peer);
/* After this, group_rank_of() only reads the group, and so needs the lock of one channel only. */
int group_prepare_search(struct group *group);
/* How many members of `group` are in `other` too. */
int group_overlap(const struct group *group, struct group *other);
bool group_is_in_this_job(const struct group *group);

/* The MPI calls. */
int group_free(struct group **group);
int group_compare(struct group *first, struct group *second, int *result);
int group_translate_ranks(struct group *from, int count, const int *ranks, struct group *to,
                          int *translated);
int group_union(struct group *first, struct group *second, struct group **made);
int group_intersection(struct group *first, struct group *second, struct group **made);
int group_difference(struct group *first, struct group *second, struct group **made);
int group_incl(struct group *group, int count, const int *ranks, struct group **made);
int group_excl(struct group *group, int count, const int *ranks, struct group **made);
int group_range_incl(struct group *group, int count, int ranges[][3], struct group **made);
int group_range_excl(struct group *group, int count, int ranges[][3], struct group **made);
