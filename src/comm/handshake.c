/* The steps of a handshake:
 *
 *   1. The leaders agree on a context, and tell their groups.
 *   2. If both groups lie in one job, the leaders exchange lists of ranks, and that is all.
 *   3. Otherwise they exchange descriptions of their groups. Both groups then confirm that they
 *      know the other's members, because a transport turns away a process that it does not know. */
#include "comm/handshake.h"

#include "boot/peer.h"
#include "coll/coll.h"
#include "comm/build.h"
#include "comm/group_description.h"
#include "p2p/p2p.h"
#include "progress/wait.h"

#include <stdlib.h>
#include <string.h>

struct handshake {
    struct team *team;
    int leader;
    struct leader_link *link; /* NULL except at the leader */
    struct {
        uint64_t context;
        uint64_t job; /* the one job that holds all members of both groups, or 0 */
        int64_t size; /* of the other group */
    } terms;
    struct group *remote;
};

/* Under the whole process. A handshake with another job and jobs_sweep() both wait, so threads
 * could interleave them. They must not, because a handshake tells the other side which jobs this
 * process still knows. */
static struct {
    uint64_t begun; /* handshakes with other jobs, which this numbers from 1 */
    int under_way;
    bool is_sweeping;
} handshakes;

static int swap_exactly(struct leader_link *link, const void *out, size_t out_size, void *in,
                        size_t in_size) {
    struct byte_string string = {0};
    int error = link->swap(link, out, out_size, &string);
    if (!error && string.size != in_size) error = error_malformed();
    if (!error) memcpy(in, string.bytes, in_size);
    free(string.bytes);
    return error;
}

/* Each leader proposes a context, and the lower one wins. */
static int agree_on_terms(struct handshake *handshake) {
    uint64_t context = context_mint(),
             job = group_is_in_this_job(handshake->team->group) ? boot.job : 0;
    handshake->terms.context = context;
    handshake->terms.job = job;
    handshake->terms.size = handshake->team->size;
    TRY(swap_exactly(handshake->link, &handshake->terms, sizeof handshake->terms, &handshake->terms,
                     sizeof handshake->terms));
    if (context < handshake->terms.context) handshake->terms.context = context;
    if (job != handshake->terms.job) handshake->terms.job = 0;
    bool is_sound = handshake->terms.context % 4 == 0 && handshake->terms.size > 0 &&
                    handshake->terms.size <= (handshake->terms.job ? boot.size : INT32_MAX);
    return is_sound ? MPI_SUCCESS : error_malformed();
}

static int swap_ranks(struct handshake *handshake, struct byte_string *other) {
    struct byte_string own = {0};
    int error = byte_string_put_series(&own, &handshake->team->group->peers);
    if (!error) error = handshake->link->swap(handshake->link, own.bytes, own.size, other);
    free(own.bytes);
    return error;
}

static int finish_within_job(struct handshake *handshake) {
    struct team *team = handshake->team;
    struct byte_string packed = {0};
    struct series peers = {0};
    /* A leader goes on once its whole group has entered, so no rank returns before that. */
    TRY(coll_barrier(team));
    int error = handshake->link ? swap_ranks(handshake, &packed) : MPI_SUCCESS;
    error = team_share_error(team, handshake->leader, error);
    if (!error) error = byte_string_share(team, handshake->leader, &packed);
    if (!error) error = byte_string_take_series(&packed, &(size_t){0}, &peers);
    if (!error && peers.count != handshake->terms.size) error = error_malformed();
    struct group job = {
        .size = boot.size, .peers = series_range(0, 1, boot.size), .session = team->group->session};
    if (!error) error = comm_select_members(&job, &peers, &handshake->remote);
    series_free(&peers);
    free(packed.bytes);
    return error;
}

/* Collective on both groups. If any member of either has an error, all return one. */
static int confirm(struct handshake *handshake, int error) {
    error = team_agree_on_error(handshake->team, error);
    if (handshake->link) {
        int32_t own = error, other = 0;
        int broken = swap_exactly(handshake->link, &own, sizeof own, &other, sizeof other);
        if (!error) error = broken;
        if (!error && other)
            error = error_raise(MPI_ERR_OTHER, "the other group could not connect; see its error");
    }
    return team_share_error(handshake->team, handshake->leader, error);
}

static int exchange_descriptions(struct handshake *handshake, struct group_description *own,
                                 struct group_description *other) {
    uint64_t number = ++handshakes.begun;
    struct team *team = handshake->team;
    TRY(confirm(handshake, group_description_gather(team, handshake->leader, number, own)));
    int error = handshake->link ? group_description_swap(handshake->link, own, other) : MPI_SUCCESS;
    TRY(team_share_error(team, handshake->leader, error));
    error = group_description_share(team, handshake->leader, other);
    if (!error)
        error = group_description_admit(other, number, team->group->session, &handshake->remote);
    if (!error && handshake->remote->size != handshake->terms.size) error = error_malformed();
    return confirm(handshake, error);
}

static bool sweep_is_over(void *unused) {
    (void)unused;
    return !handshakes.is_sweeping;
}

static void sweep_describe(void *unused, struct wait_account *account) {
    (void)unused;
    account_add_outside(account);
    account_add_text(account, "for another thread to close its links to another job");
}

static int finish_across_jobs(struct handshake *handshake) {
    static const struct wait_kind sweep_end = {sweep_is_over, sweep_describe, NULL};
    struct group_description own = {0}, other = {0};
    TRY(jobs_sweep());
    TRY(wait_until(process_engine, &sweep_end, NULL));
    handshakes.under_way++;
    int error = exchange_descriptions(handshake, &own, &other);
    handshakes.under_way--;
    group_description_free(&own);
    group_description_free(&other);
    return error;
}

int intercomm_handshake(struct comm *local, int leader, struct leader_link *link, int error,
                        struct comm **made) {
    struct team *team = &local->local;
    struct handshake handshake = {team, leader, .link = team->rank == leader ? link : NULL};
    *made = NULL;
    if (handshake.link && !error) error = agree_on_terms(&handshake);
    TRY(team_share_error(team, leader, error));
    TRY(coll_bcast(team, buffer_of_bytes(&handshake.terms, sizeof handshake.terms), leader));
    error = handshake.terms.job ? finish_within_job(&handshake) : finish_across_jobs(&handshake);
    if (!error && group_overlap(handshake.remote, team->group) > 0)
        error = error_raise(MPI_ERR_COMM, "the two groups of an intercommunicator must have no "
                                          "process in common");
    if (!error)
        error = comm_build(team->group, handshake.remote, handshake.terms.context,
                           local->scope.errhandler, made);
    group_release(handshake.remote);
    return error;
}

static int forget_unused_jobs(void) {
    objects_destroy_doomed(); /* a communicator that has just lost its last request */
    for (int first, size; peers_find_unused_job(&first, &size);) {
        for (int rank = 0; rank < size; rank++) TRY(p2p_disconnect(first + rank));
        peers_forget_job(first);
    }
    return MPI_SUCCESS;
}

int jobs_sweep(void) {
    if (handshakes.is_sweeping || handshakes.under_way)
        return MPI_SUCCESS; /* a later sweep will find them */
    handshakes.is_sweeping = true;
    int error = forget_unused_jobs();
    handshakes.is_sweeping = false;
    return error;
}
