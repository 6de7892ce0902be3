/* Intercommunicators between processes that can reach each other's leaders already. */
#include "comm/build.h"

#include "base/tolerate.h"
#include "boot/peer.h"
#include "comm/handshake.h"
#include "comm/recovery.h"
#include "p2p/p2p.h"

/* The leaders' link is messages here, in a reserved context that only the two of them use. */
struct message_link {
    struct leader_link leaders;
    struct team team;
};

static int leaders_swap(struct leader_link *link, const void *out, size_t size,
                        struct byte_string *in) {
    struct team *team = &container_of(link, struct message_link, leaders)->team;
    return byte_string_exchange(team, &(struct byte_string){(uint8_t *)out, size}, 0, in, 0);
}

static int message_link_open(struct message_link *link, const struct group *holder, int rank,
                             uint64_t key) {
    if (!holder) return error_raise(MPI_ERR_COMM, "the leader's way to the other group is null");
    if (rank < 0 || rank >= holder->size)
        return error_raise(MPI_ERR_RANK, "remote_leader is %d, but the ranks there are 0 to %d",
                           rank, holder->size - 1);
    int peer = group_peer(holder, rank);
    if (peer == boot.rank)
        return error_raise(MPI_ERR_RANK, "remote_leader is %d, which is the local leader", rank);
    struct group *self, *other;
    TRY(group_of_range(boot.rank, 1, NULL, &self));
    int error = group_of_range(peer, 1, NULL, &other);
    if (error) {
        group_release(self);
        return error;
    }
    /* A sum, because the two leaders name each other in opposite orders. */
    key = context_mix_number(key, context_mix_peer(key, boot.rank) + context_mix_peer(key, peer));
    link->team = team_of(self, other, key, "the leaders of two groups", NULL);
    auth_derive(link->leaders.key, peer_secret(peer), "leaders", &key, sizeof key);
    return MPI_SUCCESS;
}

static void message_link_close(struct message_link *link) {
    if (!link->team.group) return;
    p2p_team_close(&link->team, true);
    group_release(link->team.group);
    group_release(link->team.remote);
}

/* `holder` is a group that contains the other leader. It and `key` are significant only at the
 * leader. */
static int connect_groups(struct comm *local, int leader, const struct group *holder,
                          int remote_leader, uint64_t key, struct comm *peers, struct comm **made) {
    if (leader < 0 || leader >= local->messages.size)
        return error_raise(MPI_ERR_RANK, "local_leader is %d, but the local ranks are 0 to %d",
                           leader, local->messages.size - 1);
    struct message_link link = {.leaders.swap = leaders_swap};
    int error = MPI_SUCCESS;
    if (local->messages.rank == leader)
        error = message_link_open(&link, holder, remote_leader, key);
    link.team.owner = peers ? &peers->object : NULL; /* revoking it ends the leaders' exchange */
    error = intercomm_handshake(local, leader, &link.leaders, error, made);
    message_link_close(&link);
    return error;
}

int intercomm_create(struct comm *local, int leader, struct comm *peers, int remote_leader, int tag,
                     struct comm **made) {
    TRY(comm_require_intra(local));
    if (tag < 0) tolerate("the tag of MPI_Intercomm_create is negative");
    uint64_t key = context_mix_number(peers ? peers->messages.context : 0, (uint64_t)tag);
    return connect_groups(local, leader, peers ? peers->messages.remote : NULL, remote_leader, key,
                          peers, made);
}

int intercomm_create_from_groups(struct group *group, int leader, struct group *remote,
                                 int remote_leader, const char *tag, const struct info *info,
                                 struct errhandler *errhandler, struct comm **made) {
    struct comm *local, *comm = NULL;
    *made = NULL;
    if (remote == &group_empty) return MPI_SUCCESS;
    TRY(comm_create_from_group(group, tag, NULL, errhandler, &local));
    if (!local) return MPI_SUCCESS;
    int error =
        connect_groups(local, leader, remote, remote_leader, context_mix_text(0, tag), NULL, &comm);
    comm_release(local);
    return comm_give(comm, error ? error : comm_set_info(comm, info), made);
}

int intercomm_merge(struct comm *comm, bool high, struct comm **made) {
    TRY(comm_require_inter(comm));
    uint64_t context;
    int other_high;
    TRY(comm_agree_on_context(comm, &context));
    TRY(team_lowest(&comm->collectives, high, &other_high));
    struct group *own = comm->messages.group, *other = comm->messages.remote, *group;
    bool is_first = high == other_high ? side_comes_first(own, other) : !high;
    struct series peers = {0};
    const struct group *sides[2] = {is_first ? own : other, is_first ? other : own};
    for (int side = 0; side < 2; side++)
        for (int rank = 0; rank < sides[side]->size; rank++)
            series_append(&peers, group_peer(sides[side], rank));
    TRY(group_make(&peers, own->session, &group));
    int error = comm_build(group, group, context, comm->scope.errhandler, made);
    group_release(group);
    return error;
}
