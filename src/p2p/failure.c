#include "p2p/failure.h"

#include "base/report.h"
#include "boot/deaths.h"
#include "boot/peer.h"
#include "config/parameters.h"
#include "p2p/credit.h"
#include "p2p/device.h"
#include "p2p/matcher.h"
#include "p2p/route.h"
#include "p2p/send.h"
#include "progress/waiter.h"
#include "request/completion.h"
#include "transport/transport.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A rank often dies just after a collective that others have yet to leave. Those that are under way
 * therefore get this long to finish, unless they need the dead rank itself. */
static const int64_t GRACE_NS = 100000000;
/* How long news of a death may come after a link broke, beyond the time that mpirun allows a host.
 */
enum { NEWS_DELAY_S = 10, USUAL_HOST_TIMEOUT_S = 60 };

/* Both timers are channel 0's. */
static struct {
    struct timer grace, news;
    bool awaits_news; /* of a peer whose link has broken */
} watch;

int p2p_loss_class(void) {
    return parameters.mpi_ft_enable ? MPIX_ERR_PROC_FAILED : MPI_ERR_PROC_ABORTED;
}

static bool is_lost(int peer) {
    return map_get(&messaging.lost_peers, peer);
}

int p2p_check_peer(int peer) {
    const char *cause = map_get(&messaging.lost_peers, peer);
    return cause ? error_raise(p2p_loss_class(), "%s", cause) : MPI_SUCCESS;
}

/* -1 if there is none. */
static int find_lost_member(const struct group *group) {
    const struct map *lost = &messaging.lost_peers;
    for (size_t i = 0; i < lost->capacity; i++) {
        int peer = (int)lost->slots[i].key;
        if (lost->slots[i].value && series_scan(&group->peers, peer) >= 0) return peer;
    }
    return -1;
}

/* Teams. */

static struct comm *comm_of(const struct team *team) {
    return team->owner && team->owner->kind == OBJECT_COMM ? (struct comm *)team->owner : NULL;
}

/* The communicator whose collectives run in the team, or NULL. */
static struct comm *comm_of_collectives(const struct team *team) {
    struct comm *comm = comm_of(team);
    return comm && (team == &comm->collectives || team == &comm->local) ? comm : NULL;
}

static void review(struct task *task);

static void schedule_review(struct channel *channel) {
    channel->failure.run = review;
    channel->failure.needs_process = true;
    task_schedule(channel->engine, &channel->failure);
}

/* A revocation has the last word. Without `shm`, collectives take the way that has the checks. */
static void halt(struct team *team, int error) {
    if (team->fault == error || team->fault == MPIX_ERR_REVOKED) return;
    team->fault = (uint8_t)error;
    team->shm = NULL;
    schedule_review(team_channel(team));
}

void p2p_halt(struct team *team, int error) {
    struct comm *comm = comm_of_collectives(team);
    if (!comm) return;
    halt(&comm->collectives, error);
    halt(&comm->local, error);
}

void failure_revoke(struct comm *comm) {
    failure_expect_faults();
    comm->faults.is_revoked = true;
    halt(&comm->messages, MPIX_ERR_REVOKED);
    p2p_halt(&comm->collectives, MPIX_ERR_REVOKED);
}

/* A team that is no part of a communicator's record finds out here: a partitioned request's, and
 * one in a reserved context, which is on channel 0 and needs all its members. */
int failure_of_team(struct team *team) {
    const struct comm *comm = comm_of(team);
    if (comm && comm->faults.is_revoked) team->fault = MPIX_ERR_REVOKED;
    if (!team->fault && team->context % 4 == 3 && messaging.deaths &&
        !timer_is_running(&watch.grace) && find_lost_member(team->remote) >= 0)
        team->fault = MPIX_ERR_PROC_FAILED;
    return team->fault;
}

static int explain_team(const struct team *team, int error) {
    if (error == MPIX_ERR_REVOKED)
        return error_raise(error, "%s has been revoked; go on with one from MPIX_Comm_shrink",
                           team_label(team));
    return error_raise(error,
                       "a member of %s has died; MPIX_Comm_get_failed names it, and "
                       "MPIX_Comm_shrink makes a communicator without it",
                       team_label(team));
}

int p2p_check_team(struct team *team) {
    return failure_of_team(team) ? explain_team(team, team->fault) : MPI_SUCCESS;
}

int p2p_check_members(struct team *team) {
    const struct comm *comm = comm_of_collectives(team);
    if (comm && comm->faults.deaths) p2p_halt(team, MPIX_ERR_PROC_FAILED);
    return p2p_check_team(team);
}

/* Transfers. */

static void fail_with(struct transfer *transfer, int error, int peer) {
    transfer->phase = PHASE_MOVING;
    transfer_set_answered(transfer, false);
    device_release(transfer);
    transfer->lost_peer = peer;
    transfer->request.status.error = error;
    if (transfer->team && error_halts(error)) p2p_halt(transfer->team, error);
    request_complete(&transfer->request);
}

void transfer_fail(struct transfer *transfer, int peer) {
    fail_with(transfer, is_lost(peer) ? p2p_loss_class() : MPI_ERR_PROC_ABORTED, peer);
}

void failure_explain(struct transfer *transfer) {
    int error = transfer->request.status.error;
    if (transfer->lost_peer < 0)
        explain_team(transfer->team, error);
    else if (!p2p_check_peer(transfer->lost_peer))
        error_explain(error, "the sender has finalized or disconnected; receive every message "
                             "before MPI_Comm_disconnect");
}

bool failure_bars_send(struct team *team, int rank) {
    return failure_of_team(team) ||
           (parameters.mpi_ft_enable && is_lost(group_peer(team->remote, rank)));
}

void failure_refuse(struct transfer *transfer) {
    const struct team *team = transfer->team;
    if (team->fault)
        fail_with(transfer, team->fault, -1);
    else
        transfer_fail(transfer, group_peer(team->remote, transfer->rank));
}

int failure_find_source(const struct team *team, int source) {
    if (source >= 0) {
        int peer = group_peer(team->remote, source);
        return is_lost(peer) ? peer : -1;
    }
    bool needs_all = !team->serves_survivors && !parameters.mpi_ft_enable;
    return source == MPI_ANY_SOURCE && needs_all ? find_lost_member(team->remote) : -1;
}

static bool is_interrupted(const struct team *team, int source) {
    const struct comm *comm = comm_of(team);
    return source == MPI_ANY_SOURCE && comm && team == &comm->messages && !team->fault &&
           !team->serves_survivors && comm->faults.deaths > comm->faults.acknowledged;
}

int failure_check_source(struct team *team, int source) {
    TRY(p2p_check_team(team));
    if (is_interrupted(team, source)) return explain_team(team, MPIX_ERR_PROC_FAILED);
    int lost = failure_find_source(team, source);
    return lost < 0 ? MPI_SUCCESS : p2p_check_peer(lost);
}

bool failure_interrupts(struct request *receive) {
    const struct transfer *transfer = transfer_of(receive);
    return transfer->phase == PHASE_POSTED && is_interrupted(transfer->team, transfer->rank);
}

void failure_give_up(struct request *receive) {
    if (!request_is_interrupted(receive)) return;
    struct transfer *transfer = transfer_of(receive);
    matcher_withdraw(transfer->team->matcher, transfer);
    fail_with(transfer, MPIX_ERR_PROC_FAILED, -1);
}

/* Walks the pending transfers. A completion may free some and start others. */
static struct transfer *next_transfer(uint32_t *index) {
    for (struct object *object; (object = object_next(index));) {
        struct request *request = container_of(object, struct request, object);
        if (object->kind == OBJECT_REQUEST && request_is_transfer(request) &&
            request->state == REQUEST_PENDING)
            return transfer_of(request);
    }
    return NULL;
}

/* The transport has let go of the transfer's buffer by now. */
static void fail_if_affected(struct transfer *transfer, int peer) {
    if (transfer->phase == PHASE_POSTED) {
        if (failure_find_source(transfer->team, transfer->rank) < 0) return;
        matcher_withdraw(transfer->team->matcher, transfer);
    } else {
        if (!transfer->link || transfer->link->peer != peer) return;
        transfer_set_in_transport(transfer, false);
        transfer_release_bulk(transfer);
        if (transfer->request.kind == &send_kind) send_abandon(transfer);
    }
    transfer_fail(transfer, peer);
}

/* A living receiver may be reading a send's buffer already, so the send is cancelled in the usual
 * way, and ends when the receiver has let go of it. */
static void fail_if_halted(struct transfer *transfer) {
    if (transfer->phase == PHASE_MOVING || transfer->request.status.error ||
        !failure_of_team(transfer->team))
        return;
    if (transfer->phase == PHASE_POSTED) {
        matcher_withdraw(transfer->team->matcher, transfer);
        failure_refuse(transfer);
        return;
    }
    transfer->lost_peer = -1;
    transfer->request.status.error = transfer->team->fault;
    send_cancel(&transfer->request);
}

/* Peers. */

void failure_expect_faults(void) {
    for_each_channel (index, channels_open()) channels[index].knows_faults = true;
}

/* A completion may start further transfers, which fail at once since the peer is marked. */
static void lose_peer(int peer, const char *cause) {
    char *copy = strdup(cause);
    if (!copy || !map_put(&messaging.lost_peers, peer, copy))
        report_no_memory("the list of lost peers");
    failure_expect_faults();
    for_each_channel (index, channels_open()) {
        struct link *link = link_find(&channels[index], peer);
        if (!link) continue;
        link->shared.has_failed = true;
        link_cut(link);
        credit_reclaim(link);
        free(link->cause);
        link->cause = NULL;
    }
    for_each_channel (index, channels_open()) {
        struct link *link = link_find(&channels[index], peer);
        struct transfer *incoming = link ? link->incoming : NULL;
        if (!incoming) continue;
        link->incoming = NULL;
        transfer_fail(incoming, peer);
    }
    uint32_t index = HANDLE_FIRST_USER;
    for (struct transfer *each; (each = next_transfer(&index));) fail_if_affected(each, peer);
}

void failure_catch_up(void) {
    for (int number = 0; number < messaging.deaths; number++) {
        int peer = peer_find(*boot_death(number));
        if (peer < 0 || is_lost(peer)) continue;
        char cause[200];
        snprintf(cause, sizeof cause,
                 "rank %d%s has died; MPIX_Comm_shrink makes a communicator without it",
                 boot_death(number)->rank, peer < boot.size ? "" : " of another job");
        lose_peer(peer, cause);
    }
}

static void on_death(void) {
    schedule_review(channels);
}

static void on_timer(struct timer *timer) {
    (void)timer;
    schedule_review(channels);
}

static void take_deaths(void) {
    while (boot_death(messaging.deaths)) messaging.deaths++;
    if (!timer_is_running(&watch.grace)) timer_start(process_engine, &watch.grace, GRACE_NS);
    watch.awaits_news = false;
    requests_expect_interruptions();
    failure_catch_up();
    for_each_channel (index, channels_open()) transports_mend((int)index);
    if (messaging.on_loss) messaging.on_loss();
}

/* One whose peer is not lost yet, or NULL. */
static struct link *find_broken_link(void) {
    for_each_channel (index, channels_open()) {
        list_for_each (node, &channels[index].links) {
            if (link_at(node)->cause) return link_at(node);
        }
    }
    return NULL;
}

/* Two living ranks that cannot talk could never agree on anything. */
static void await_news(const struct link *broken) {
    int64_t seconds =
        NEWS_DELAY_S + (parameters.plm_timeout ? parameters.plm_timeout : USUAL_HOST_TIMEOUT_S);
    if (!broken || messaging.has_ended)
        timer_stop(&watch.news);
    else if (!watch.awaits_news)
        timer_start(process_engine, &watch.news, seconds * 1000000000);
    else if (!timer_is_running(&watch.news))
        report_fatal(MPI_ERR_OTHER,
                     "%s. mpirun has not declared that rank dead within %d s, so the job cannot "
                     "go on; check the network between the two hosts",
                     broken->cause, (int)seconds);
    watch.awaits_news = broken;
}

static void lose_broken_links(void) {
    for (struct link *link; (link = find_broken_link());) {
        report_warning("lost-peer", "%s. Calls that need that rank now return errors.",
                       link->cause);
        lose_peer(link->peer, link->cause);
        if (messaging.on_loss) messaging.on_loss();
    }
}

static void halt_damaged_collectives(void) {
    uint32_t index = 0;
    for (struct object *object; (object = object_next(&index));) {
        struct comm *comm = (struct comm *)object;
        if (object->kind == OBJECT_COMM && comm->faults.deaths)
            p2p_halt(&comm->collectives, MPIX_ERR_PROC_FAILED);
    }
}

/* Brings everything into line with the faults that are known. */
static void review(struct task *task) {
    (void)task;
    if (boot_death(messaging.deaths)) take_deaths();
    if (parameters.mpi_ft_enable)
        await_news(find_broken_link());
    else
        lose_broken_links();
    if (messaging.deaths && !timer_is_running(&watch.grace)) halt_damaged_collectives();
    uint32_t index = HANDLE_FIRST_USER;
    for (struct transfer *each; (each = next_transfer(&index));) fail_if_halted(each);
    for_each_channel (channel, channels_open()) waiters_wake_all(&engines[channel]);
}

bool failure_is_unsettled(void) {
    return timer_is_running(&watch.grace) || timer_is_running(&watch.news);
}

/* Links. */

/* The stall detector calls on ranks that the program may never talk to, and that may just have
 * left in good order. Such a link's failure loses nothing. */
static bool forgive(struct link *link) {
    if (!link_is_used(link) && link->peer < boot.size) {
        link->is_forgiven = true;
        link->channel->forgiven_links++;
    } else if (!messaging.is_closing || link->frames_sent || send_is_pending_on(link)) {
        return false;
    }
    link_closed(&link->shared);
    return true;
}

static void note_broken(struct link *link, const char *sentence) {
    link->cause = strdup(sentence);
    if (!link->cause) report_no_memory("the list of lost peers");
    link_silence(link);
    schedule_review(link->channel);
}

void link_failed(struct sluice_link *shared, const char *cause) {
    struct link *link = link_of(shared);
    if (link->is_closed || (link->trial && route_on_failure(link, cause)) || forgive(link)) return;
    char sentence[2 * MPI_MAX_ERROR_STRING + 1024];
    snprintf(sentence, sizeof sentence, "the %s%slink to rank %d%s failed: %s",
             link->transport ? link->transport->name : "", link->transport ? " " : "",
             shared->peer.rank, link->peer < boot.size ? "" : " of another job", cause);
    if (parameters.btl_abort_on_failure && !parameters.mpi_ft_enable)
        report_fatal(MPI_ERR_OTHER, "%s", sentence);
    note_broken(link, sentence);
}

void failure_retract_pardon(struct link *link) {
    if (!parameters.mpi_ft_enable || is_lost(link->peer)) return;
    char sentence[64];
    snprintf(sentence, sizeof sentence, "the link to rank %d failed", link->shared.peer.rank);
    link->is_forgiven = false;
    link->channel->forgiven_links--;
    note_broken(link, sentence);
}

void failure_forget(int peer) {
    free(map_get(&messaging.lost_peers, peer));
    map_remove(&messaging.lost_peers, peer);
}

void failures_init(void) {
    memset(&watch, 0, sizeof watch);
    watch.grace.fire = watch.news.fire = on_timer;
    boot_on_death(on_death);
    if (boot_death(0)) on_death();
}

void failures_finalize(void) {
    boot_on_death(NULL);
    struct map *lost = &messaging.lost_peers;
    for (size_t i = 0; i < lost->capacity; i++) free(lost->slots[i].value);
    map_clear(lost);
}
