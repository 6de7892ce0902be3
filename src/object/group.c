/* Groups: their life, and finding a peer in one. */
#include "object/group.h"

#include "boot/peer.h"

#include <stdlib.h>

struct group group_empty = {.rank = MPI_UNDEFINED, .stride = 1};

AT_LOAD static void group_empty_register(void) {
    object_init_predefined(&group_empty.object, OBJECT_GROUP, HANDLE_GROUP_EMPTY);
}

static void group_destroy(struct object *object) {
    struct group *group = (struct group *)object;
    peers_release(group->peers, group->size);
    if (group->session) object_release(&group->session->object);
    free(group->ranks_by_peer);
    free(group);
}

int group_begin(int capacity, struct session *session, struct group **made) {
    struct group *group = object_allocate(sizeof *group + (size_t)capacity * sizeof(int),
                                          OBJECT_GROUP, group_destroy, "a group");
    if (!group) return MPI_ERR_NO_MEM;
    group->rank = MPI_UNDEFINED;
    group->session = session;
    if (session) object_retain(&session->object);
    *made = group;
    return MPI_SUCCESS;
}

struct group *group_seal(struct group *group) {
    if (group->size == 0) {
        group_release(group);
        object_retain(&group_empty.object);
        return &group_empty;
    }
    const int *peers = group->peers;
    group->stride = group->size > 1 ? peers[1] - peers[0] : 1;
    for (int rank = 0; rank < group->size; rank++) {
        if (peers[rank] == boot.rank) group->rank = rank;
        if (rank > 0 && peers[rank] - peers[rank - 1] != group->stride) group->stride = 0;
    }
    peers_retain(peers, group->size);
    return group;
}

int group_of_range(int first, int size, struct session *session, struct group **made) {
    struct group *group;
    TRY(group_begin(size, session, &group));
    for (int i = 0; i < size; i++) group_append(group, first + i);
    *made = group_seal(group);
    return MPI_SUCCESS;
}

void group_release(struct group *group) {
    if (group) object_release(&group->object);
}

struct group *group_hand_out(struct group *group) {
    object_retain(&group->object);
    group->handles++;
    return group;
}

int group_free(struct group **group) {
    if (*group != &group_empty) {
        if ((*group)->handles == 0)
            return error_raise(MPI_ERR_GROUP, "the group has been freed already");
        (*group)->handles--;
        group_release(*group);
    }
    *group = NULL;
    return MPI_SUCCESS;
}

static int compare_by_peer(const void *left, const void *right, void *group) {
    const int *peers = ((const struct group *)group)->peers;
    return peers[*(const int *)left] - peers[*(const int *)right];
}

static bool group_index(struct group *group) {
    int *ranks = malloc((size_t)group->size * sizeof *ranks);
    if (!ranks) return false;
    for (int rank = 0; rank < group->size; rank++) ranks[rank] = rank;
    qsort_r(ranks, (size_t)group->size, sizeof *ranks, compare_by_peer, group);
    group->ranks_by_peer = ranks;
    return true;
}

static int rank_by_stride(const struct group *group, int peer) {
    int distance = peer - group->peers[0], rank = distance / group->stride;
    bool is_member = distance % group->stride == 0 && rank >= 0 && rank < group->size;
    return is_member ? rank : MPI_UNDEFINED;
}

static int rank_by_index(const struct group *group, int peer) {
    for (int low = 0, high = group->size; low < high;) {
        int middle = low + (high - low) / 2, rank = group->ranks_by_peer[middle];
        if (group->peers[rank] == peer) return rank;
        if (group->peers[rank] < peer)
            low = middle + 1;
        else
            high = middle;
    }
    return MPI_UNDEFINED;
}

int group_rank_of(struct group *group, int peer) {
    if (group->size == 0) return MPI_UNDEFINED;
    if (group->stride) return rank_by_stride(group, peer);
    if (group->ranks_by_peer || group_index(group)) return rank_by_index(group, peer);
    /* With no memory for the index, a slow answer is better than none. */
    for (int rank = 0; rank < group->size; rank++)
        if (group->peers[rank] == peer) return rank;
    return MPI_UNDEFINED;
}

int group_overlap(const struct group *group, struct group *other) {
    int count = 0;
    for (int rank = 0; rank < group->size; rank++)
        count += group_rank_of(other, group->peers[rank]) != MPI_UNDEFINED;
    return count;
}
