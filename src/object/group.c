/* Groups: their life, and finding a peer in one. */
#include "object/group.h"

#include "boot/peer.h"

#include <stdlib.h>

struct group group_empty = {.rank = MPI_UNDEFINED};

AT_LOAD static void group_empty_register(void) {
    object_init_predefined(&group_empty.object, OBJECT_GROUP, HANDLE_GROUP_EMPTY);
}

static void group_destroy(struct object *object) {
    struct group *group = (struct group *)object;
    peers_release(&group->peers);
    if (group->session) object_release(&group->session->object);
    (group->free_host_map ? group->free_host_map : free)(group->host_map);
    series_free(&group->peers);
    free(group);
}

int group_make(struct series *peers, struct session *session, struct group **made) {
    if (!series_finish(peers)) return error_no_memory("a group");
    if (peers->count == 0) {
        object_retain(&group_empty.object);
        *made = &group_empty;
        return MPI_SUCCESS;
    }
    struct group *group = object_allocate(sizeof *group, OBJECT_GROUP, group_destroy, "a group");
    if (!group) {
        series_free(peers);
        return MPI_ERR_NO_MEM;
    }
    int rank = series_scan(peers, boot.rank);
    group->size = peers->count;
    group->rank = rank < 0 ? MPI_UNDEFINED : rank;
    group->peers = *peers;
    group->session = session;
    if (session) object_retain(&session->object);
    peers_retain(peers);
    *made = group;
    return MPI_SUCCESS;
}

int group_of_range(int first, int size, struct session *session, struct group **made) {
    struct series peers = series_range(first, 1, size);
    return group_make(&peers, session, made);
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

int group_rank_of(struct group *group, int peer) {
    int rank = series_find(&group->peers, peer);
    return rank < 0 ? MPI_UNDEFINED : rank;
}

int group_prepare_search(struct group *group) {
    return series_prepare_search(&group->peers) ? MPI_SUCCESS : error_no_memory("a group");
}

int group_overlap(const struct group *group, struct group *other) {
    if (group == other) return group->size;
    int count = 0;
    for (int rank = 0; rank < group->size; rank++)
        count += group_rank_of(other, group_peer(group, rank)) != MPI_UNDEFINED;
    return count;
}

bool group_is_in_this_job(const struct group *group) {
    if (!peers_include_other_jobs()) return true;
    for (int rank = 0; rank < group->size; rank++)
        if (group_peer(group, rank) >= boot.size) return false;
    return true;
}
