/* Minting context ids, and agreeing on one without a communicator. */
#include "comm/context.h"

#include "boot/peer.h"
#include "coll/algorithms/tree.h"
#include "p2p/p2p.h"

/* Under the whole process. */
static struct {
    uint64_t minted; /* also across initialisations, which keep the job's id */
    int users[CHANNEL_LIMIT];
    /* Chosen for a communicator that is not built yet, so that threads which make theirs at the
     * same time choose differently. */
    channel_set promised;
} mint;

static int load_of(int channel) {
    return mint.users[channel] + (int)(mint.promised >> channel & 1);
}

static int choose_channel(void) {
    int chosen = 0;
    for (int channel = 1, limit = p2p_channel_limit(); channel < limit; channel++)
        if (load_of(channel) < load_of(chosen)) chosen = channel;
    mint.promised |= 1U << chosen;
    return chosen;
}

uint64_t context_mint(void) {
    uint64_t number = boot.job + mint.minted++ * (uint64_t)boot.size + (uint64_t)boot.rank;
    return 4 * (CHANNEL_LIMIT * number + choose_channel());
}

void context_count_user(int channel, int change) {
    mint.users[channel] += change;
    if (change > 0) mint.promised &= ~(1U << channel);
}

uint64_t context_mix_number(uint64_t context, uint64_t number) {
    uint64_t mixed = (context * 0x9e3779b97f4a7c15) ^ number;
    mixed = (mixed ^ (mixed >> 32)) * 0xd6e8feb86659fd93;
    mixed = (mixed ^ (mixed >> 32)) * 0xd6e8feb86659fd93;
    return (mixed ^ (mixed >> 32)) | 3;
}

uint64_t context_mix_text(uint64_t context, const char *text) {
    while (*text) context = context_mix_number(context, (unsigned char)*text++);
    return context_mix_number(context, 0);
}

uint64_t context_mix_peer(uint64_t context, int peer) {
    struct sluice_peer name = peer_name(peer);
    return context_mix_number(context_mix_number(context, name.job), (uint64_t)name.rank);
}

/* Empty messages go up a binomial tree, so that rank 0 knows that all have entered, and its `data`
 * comes down. These are plain messages: a team that is used once would gain nothing from the state
 * that coll/ keeps, and order alone tells successive creations apart. */
static int gather_and_announce(struct team *team, struct buffer data) {
    struct buffer nothing = buffer_of_bytes(NULL, 0);
    struct tree_position position;
    tree_find_position(team->size, team->rank, 0, 2, &position);
    for (int i = 0; i < position.child_count; i++)
        TRY(p2p_recv(team, nothing, position.children[i].rank, 0, NULL));
    if (team->rank > 0) {
        TRY(p2p_send(team, nothing, position.parent, 0, SEND_STANDARD));
        TRY(p2p_recv(team, data, position.parent, 0, NULL));
    }
    for (int i = 0; i < position.child_count; i++)
        TRY(p2p_send(team, data, position.children[i].rank, 0, SEND_STANDARD));
    return MPI_SUCCESS;
}

int context_agree_in_group(struct group *group, uint64_t key, struct object *parent,
                           uint64_t *context) {
    for (int rank = 0; rank < group->size; rank++)
        key = context_mix_peer(key, group_peer(group, rank));
    struct team team = team_of(group, group, key, "a group that is making a communicator", parent);
    if (group->rank == 0) *context = context_mint();
    int error = p2p_check_team(&team);
    if (!error) error = gather_and_announce(&team, buffer_of_bytes(context, sizeof *context));
    p2p_team_close(&team, true);
    return error;
}
