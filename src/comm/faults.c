/* Which members of a communicator have died, and revoking it.
 *
 * A revocation floods a binomial graph: each member that learns of it tells the living members at a
 * distance of 1, 2, 4 and so on, in both directions. So it reaches all in log P steps, by many
 * paths. A death may have cut some of them, so after each the members tell their new neighbours. */
#include "comm/faults.h"

#include "base/report.h"
#include "boot/deaths.h"
#include "boot/peer.h"
#include "comm/recovery.h"
#include "p2p/failure.h"

#include <stdlib.h>

/* Up to this size the member that revokes tells all others itself, and so needs no relay to poll.
 */
enum { TELL_ALL_LIMIT = 64 };

/* Under the whole process. Contexts that were revoked when no communicator here had them. */
static struct map revoked_early;

static bool has_member(struct comm *comm, int peer) {
    return peer >= 0 && (group_rank_of(comm->messages.group, peer) != MPI_UNDEFINED ||
                         group_rank_of(comm->messages.remote, peer) != MPI_UNDEFINED);
}

/* Walks the dead members in the order of their deaths; -1 at the end. `*cursor` starts at 0. */
static int next_dead(struct comm *comm, int *cursor) {
    while (*cursor < messaging.deaths) {
        int peer = peer_find(*boot_death((*cursor)++));
        if (has_member(comm, peer)) return peer;
    }
    return -1;
}

static int count_dead(struct comm *comm) {
    int count = 0;
    for (int cursor = 0; next_dead(comm, &cursor) >= 0;) count++;
    return count;
}

static int compare_seats(const void *left, const void *right) {
    return *(const int *)left - *(const int *)right;
}

bool side_comes_first(const struct group *one, const struct group *other) {
    if (!other->size) return true;
    struct sluice_peer a = peer_name(group_peer(one, 0)), b = peer_name(group_peer(other, 0));
    return a.job != b.job ? a.job < b.job : a.rank < b.rank;
}

static int seat_of(const struct roster *roster, int peer) {
    int rank = group_rank_of(roster->sides[0], peer);
    if (rank != MPI_UNDEFINED) return rank;
    return roster->sides[0]->size + group_rank_of(roster->sides[1], peer);
}

struct roster roster_of(struct comm *comm, int deaths) {
    struct group *own = comm->messages.group;
    struct group *other = team_is_inter(&comm->messages) ? comm->messages.remote : &group_empty;
    struct roster roster = {.size = own->size + other->size,
                            .own_side = !side_comes_first(own, other),
                            .dead_count = deaths};
    roster.sides[roster.own_side] = own;
    roster.sides[!roster.own_side] = other;
    roster.own_seat = roster.own_side * other->size + own->rank;
    roster.dead = allocate_or_abort((deaths + 1) * sizeof *roster.dead, "the list of dead ranks");
    for (int i = 0, cursor = 0; i < deaths; i++)
        roster.dead[i] = seat_of(&roster, next_dead(comm, &cursor));
    qsort(roster.dead, (size_t)deaths, sizeof *roster.dead, compare_seats);
    return roster;
}

int roster_living_before(const struct roster *roster, int seat) {
    int dead = 0;
    while (dead < roster->dead_count && roster->dead[dead] < seat) dead++;
    return seat - dead;
}

int roster_living_peer(const struct roster *roster, int index) {
    int seat = index;
    for (int i = 0; i < roster->dead_count && roster->dead[i] <= seat; i++) seat++;
    int first_size = roster->sides[0]->size;
    return seat < first_size ? group_peer(roster->sides[0], seat)
                             : group_peer(roster->sides[1], seat - first_size);
}

void recovery_post(int peer, struct sluice_frame frame, const void *payload) {
    struct link *link;
    int error = link_open(channels, peer, &link);
    if (!error) link_post(link, frame, payload);
    if (error && !error_is_fault(error)) report_fatal(error, "%s", error_sentence(error));
}

/* Others may have left once this rank is finalizing, though not while MPI_COMM_WORLD is revoked. */
static void spread_revocation(struct comm *comm, bool is_origin) {
    if (messaging.is_closing && comm != &comm_world) return;
    struct sluice_frame frame = frame_of(FRAME_REVOKE, 0, comm->messages.context, 0, 0);
    struct roster roster = roster_of(comm, comm->faults.deaths);
    int64_t living = roster.size - roster.dead_count;
    int own = roster_living_before(&roster, roster.own_seat);
    bool tells_all = is_origin && living <= TELL_ALL_LIMIT;
    for (int64_t step = 1; 2 * step <= living; step = tells_all ? step + 1 : 2 * step) {
        recovery_post(roster_living_peer(&roster, (int)((own + step) % living)), frame, NULL);
        if (2 * step == living) break;
        recovery_post(roster_living_peer(&roster, (int)((own + living - step) % living)), frame,
                      NULL);
    }
    free(roster.dead);
}

static void revoke_here(struct comm *comm, bool is_origin) {
    if (comm->faults.is_revoked) return;
    failure_revoke(comm);
    spread_revocation(comm, is_origin);
}

int comm_revoke(struct comm *comm) {
    revoke_here(comm, true);
    progress_poll(process_engine); /* starts the links that are new */
    return MPI_SUCCESS;
}

bool comm_is_revoked(const struct comm *comm) {
    progress_test(process_engine);
    return comm->faults.is_revoked;
}

static struct comm *next_comm(uint32_t *index) {
    for (struct object *object; (object = object_next(index));)
        if (object->kind == OBJECT_COMM) return (struct comm *)object;
    return NULL;
}

static void on_revocation(uint64_t context) {
    uint32_t index = 0;
    for (struct comm *comm; (comm = next_comm(&index));)
        if (comm->messages.context == context) return revoke_here(comm, false);
    if (!map_put(&revoked_early, context, &revoked_early)) report_no_memory("a revocation");
    failure_expect_faults();
}

static bool on_frame(int peer, const struct sluice_frame *frame, const void *payload) {
    if (frame_kind(frame) == FRAME_AGREEMENT) return agreements_on_frame(peer, frame, payload);
    on_revocation(frame->word[0]);
    return true;
}

static void on_loss(void) {
    uint32_t index = 0;
    for (struct comm *comm; (comm = next_comm(&index));) {
        int known = comm->faults.deaths;
        comm->faults.deaths = count_dead(comm);
        if (comm->faults.is_revoked && comm->faults.deaths > known) spread_revocation(comm, false);
        agreements_reconsider(comm);
    }
}

void faults_catch_up(struct comm *comm) {
    failure_catch_up();
    comm->faults.deaths = count_dead(comm);
    if (!map_get(&revoked_early, comm->messages.context)) return;
    map_remove(&revoked_early, comm->messages.context);
    revoke_here(comm, false);
}

static int group_of_dead(struct comm *comm, int count, struct group **made) {
    struct series peers = {0};
    for (int i = 0, cursor = 0; i < count; i++) series_append(&peers, next_dead(comm, &cursor));
    struct group *group;
    TRY(group_make(&peers, comm->messages.group->session, &group));
    *made = group_hand_out(group);
    group_release(group);
    return MPI_SUCCESS;
}

int comm_get_failed(struct comm *comm, struct group **made) {
    progress_test(process_engine);
    return group_of_dead(comm, comm->faults.deaths, made);
}

int comm_get_acked(struct comm *comm, struct group **made) {
    return group_of_dead(comm, comm->faults.acknowledged, made);
}

int comm_ack_failed(struct comm *comm, int count, int *acknowledged) {
    struct comm_faults *faults = &comm->faults;
    progress_test(process_engine);
    faults->acknowledged = (int)max64(faults->acknowledged, min64(count, faults->deaths));
    *acknowledged = faults->acknowledged;
    return MPI_SUCCESS;
}

int faults_init(void) {
    messaging.on_loss = on_loss;
    messaging.on_recovery_frame = on_frame;
    return MPI_SUCCESS;
}

void faults_finalize(void) {
    messaging.on_loss = NULL;
    messaging.on_recovery_frame = NULL;
    map_clear(&revoked_early);
    agreements_finalize();
}
