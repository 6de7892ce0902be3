/* Agreement among the living members of a communicator, on which MPIX_Comm_agree and _shrink rest.
 *
 * All ranks learn of deaths in one order, so the number of dead members that a rank knows of, its
 * *view*, says who they are. In each view the living form a tree. Votes go up it, the root decides,
 * and the decision comes down. A death makes every member that is undecided start again:
 *
 *   QUESTION   to each child, in any view but the first, since it may have decided and moved on
 *   VOTE       to the parent, once all children have voted in this view
 *   DECISION   from a member that has one, to each that has sent it either of those, or does later
 *
 * A root decides only when all the living have voted in its view. Each was undecided then, and
 * hears the dead no more, so no earlier decision can still reach one of them.
 *
 * A member takes up a communicator's agreements one at a time. So once one is decided, nobody needs
 * the one before. docs/models/agreement.pml checks all this. */
#include "base/report.h"
#include "comm/build.h"
#include "comm/faults.h"
#include "comm/recovery.h"
#include "config/parameters.h"
#include "p2p/failure.h"
#include "progress/waiter.h"

#include <stdlib.h>
#include <string.h>

enum { FAN_OUT = 8, NO_VIEW = -1 };
enum agreement_step { QUESTION, VOTE, DECISION };

/* The votes of a subtree, or of all. */
struct ballot {
    int32_t view;
    int32_t acknowledged; /* the fewest deaths that any voter has */
    int32_t flags[2];     /* the bitwise AND over each side of the roster */
    uint64_t context;     /* in the decision of a shrink */
};

/* A frame for an agreement that this rank has not decided, and may not have begun. */
struct letter {
    struct list node;
    int peer;
    uint64_t number;
    enum agreement_step step;
    struct ballot ballot;
};

/* The agreements in one context. With mpi_ft_enable this outlives the communicator. */
struct minutes {
    uint64_t context;
    uint64_t decided; /* how many, which is the number of the current one */
    struct ballot last_decision;
    struct list letters;
    struct list queue; /* of struct voter, the current one first */
};

/* One call's part in an agreement. */
struct voter {
    struct request request;
    struct list node;
    struct comm *comm;
    int flag, acknowledged;
    int asked_in, voted_in; /* views */
    int *result;            /* of an agree */
    struct comm *shrunk;    /* of a shrink; retained */
};

/* Under the whole process, by context. */
static struct map all_minutes;

static struct letter *letter_at(struct list *node) {
    return container_of(node, struct letter, node);
}

static struct minutes *minutes_open(uint64_t context) {
    struct minutes *minutes = map_get(&all_minutes, context);
    if (minutes) return minutes;
    minutes = allocate_or_abort(sizeof *minutes, "an agreement");
    minutes->context = context;
    list_init(&minutes->letters);
    list_init(&minutes->queue);
    if (!map_put(&all_minutes, context, minutes)) report_no_memory("an agreement");
    return minutes;
}

static void post(const struct minutes *minutes, int peer, uint64_t number, enum agreement_step step,
                 const struct ballot *ballot) {
    recovery_post(peer, frame_of(FRAME_AGREEMENT, step, minutes->context, number, sizeof *ballot),
                  ballot);
}

static void merge(struct ballot *sum, const struct ballot *part) {
    sum->acknowledged = (int32_t)min64(sum->acknowledged, part->acknowledged);
    sum->flags[0] &= part->flags[0];
    sum->flags[1] &= part->flags[1];
}

/* Adds the votes that have come in the view of `sum`, and counts them. */
static int add_votes(struct minutes *minutes, struct ballot *sum) {
    int count = 0;
    list_for_each (node, &minutes->letters) {
        const struct letter *letter = letter_at(node);
        if (letter->number != minutes->decided || letter->step != VOTE ||
            letter->ballot.view != sum->view)
            continue;
        merge(sum, &letter->ballot);
        count++;
    }
    return count;
}

/* Does what is due in the current view. True if this rank is the root, and has decided on `sum`. */
static bool take_part(struct minutes *minutes, struct voter *voter, struct ballot *sum) {
    int view = voter->comm->faults.deaths;
    if (voter->voted_in == view) return false;
    struct roster roster = roster_of(voter->comm, view);
    int own = roster_living_before(&roster, roster.own_seat);
    int64_t first_child = (int64_t)own * FAN_OUT + 1;
    int children = (int)max64(min64(roster.size - view - first_child, FAN_OUT), 0);
    *sum = (struct ballot){view, voter->acknowledged, {~0, ~0}, 0};
    sum->flags[roster.own_side] = voter->flag;
    for (int i = 0; view > 0 && voter->asked_in != view && i < children; i++)
        post(minutes, roster_living_peer(&roster, (int)first_child + i), minutes->decided, QUESTION,
             sum);
    voter->asked_in = view;
    bool has_all = add_votes(minutes, sum) == children;
    if (has_all) voter->voted_in = view;
    if (has_all && own > 0)
        post(minutes, roster_living_peer(&roster, (own - 1) / FAN_OUT), minutes->decided, VOTE,
             sum);
    if (has_all && own == 0 && voter->shrunk) sum->context = context_mint();
    free(roster.dead);
    return has_all && own == 0;
}

/* A decision counts once this rank knows of the deaths that it covers, and only if its sender is
 * not known to be dead by then. */
static bool find_decision(struct minutes *minutes, int view, struct ballot *decision) {
    list_for_each (node, &minutes->letters) {
        const struct letter *letter = letter_at(node);
        if (letter->number != minutes->decided || letter->step != DECISION ||
            letter->ballot.view > view || map_get(&messaging.lost_peers, letter->peer))
            continue;
        *decision = letter->ballot;
        return true;
    }
    return false;
}

static void answer_letters(struct minutes *minutes) {
    list_for_each (node, &minutes->letters) {
        struct letter *letter = letter_at(node);
        if (letter->number != minutes->decided) continue;
        if (letter->step != DECISION)
            post(minutes, letter->peer, letter->number, DECISION, &minutes->last_decision);
        list_remove(node);
        free(letter);
    }
}

static int living_of_side(const struct roster *roster, int side, struct group **made) {
    int start = side ? roster->sides[0]->size : 0;
    int end = roster_living_before(roster, start + roster->sides[side]->size);
    struct series peers = {0};
    for (int index = roster_living_before(roster, start); index < end; index++)
        series_append(&peers, roster_living_peer(roster, index));
    return group_make(&peers, roster->sides[roster->own_side]->session, made);
}

static int conclude_shrink(const struct voter *voter, const struct roster *roster,
                           uint64_t context) {
    struct group *group = NULL, *remote = NULL;
    int error = living_of_side(roster, roster->own_side, &group);
    if (!error && team_is_inter(&voter->comm->messages))
        error = living_of_side(roster, !roster->own_side, &remote);
    if (!error) comm_set_groups(voter->shrunk, group, remote ? remote : group);
    group_release(group);
    group_release(remote);
    return error ? error : comm_set_context(voter->shrunk, context);
}

static int conclude(const struct voter *voter, const struct ballot *decision) {
    struct roster roster = roster_of(voter->comm, decision->view);
    int error = MPI_SUCCESS;
    if (voter->shrunk) {
        error = conclude_shrink(voter, &roster, decision->context);
    } else if (voter->result) {
        *voter->result = decision->flags[roster.own_side ^ team_is_inter(&voter->comm->messages)];
        if (decision->acknowledged < decision->view) error = MPIX_ERR_PROC_FAILED;
    }
    free(roster.dead);
    return error;
}

/* Without mpi_ft_enable only some members know of a loss, so they cannot agree on it. */
static bool is_hopeless(const struct comm *comm) {
    return failure_find_source(&comm->collectives, MPI_ANY_SOURCE) >= 0 ||
           failure_find_source(&comm->local, MPI_ANY_SOURCE) >= 0;
}

static void advance(struct minutes *minutes) {
    for (bool has_more = !list_is_empty(&minutes->queue); has_more;) {
        struct voter *voter = container_of(minutes->queue.next, struct voter, node);
        struct ballot decision;
        if (is_hopeless(voter->comm)) {
            voter->request.status.error = MPI_ERR_PROC_ABORTED;
        } else if (find_decision(minutes, voter->comm->faults.deaths, &decision) ||
                   take_part(minutes, voter, &decision)) {
            minutes->last_decision = decision;
            answer_letters(minutes);
            minutes->decided++;
            voter->request.status.error = conclude(voter, &decision);
        } else {
            return;
        }
        list_remove(&voter->node);
        has_more = !list_is_empty(&minutes->queue); /* the last request may free the minutes */
        if (voter->shrunk) object_release(&voter->shrunk->object);
        waiters_wake_all(object_engine(&voter->request.object));
        request_complete(&voter->request);
    }
}

bool agreements_on_frame(int peer, const struct sluice_frame *frame, const void *payload) {
    struct letter letter = {.peer = peer, .number = frame->word[1], .step = frame_detail(frame)};
    if (frame->length != sizeof letter.ballot || frame_detail(frame) > DECISION) return false;
    memcpy(&letter.ballot, payload, sizeof letter.ballot);
    struct minutes *minutes = minutes_open(frame->word[0]);
    if (letter.number + 1 == minutes->decided && letter.step != DECISION)
        post(minutes, peer, letter.number, DECISION, &minutes->last_decision);
    if (letter.number < minutes->decided) return true;
    struct letter *kept = allocate_or_abort(sizeof *kept, "an agreement");
    *kept = letter;
    list_append(&minutes->letters, &kept->node);
    advance(minutes);
    return letter.ballot.view >= 0;
}

void agreements_reconsider(const struct comm *comm) {
    struct minutes *minutes = map_get(&all_minutes, comm->messages.context);
    if (minutes) advance(minutes);
}

static void minutes_free(struct minutes *minutes) {
    list_for_each_item (struct voter, voter, &minutes->queue) {
        if (!voter->result && !voter->shrunk) request_destroy(&voter->request); /* an excuse */
    }
    while (!list_is_empty(&minutes->letters)) free(letter_at(list_pop(&minutes->letters)));
    free(minutes);
}

void agreements_forget(const struct comm *comm) {
    if (likely(!all_minutes.count) || parameters.mpi_ft_enable) return;
    struct minutes *minutes = map_get(&all_minutes, comm->messages.context);
    map_remove(&all_minutes, comm->messages.context);
    if (minutes) minutes_free(minutes);
}

void agreements_finalize(void) {
    map_for_each (struct minutes, minutes, &all_minutes) minutes_free(minutes);
    map_clear(&all_minutes);
}

/* The calls. */

static void free_voter(struct request *request) {
    free(request);
}

static void describe(struct request *request, struct wait_account *account) {
    account_add_anyone(account);
    account_add_text(account, "for all living ranks to agree, on %s",
                     team_label(&((struct voter *)request)->comm->messages));
}

static void settle(struct request *request) {
    int error = request->status.error;
    if (error == MPIX_ERR_PROC_FAILED)
        error_explain(error, "the living have agreed, but not all of them had acknowledged the "
                             "dead; call MPIX_Comm_ack_failed or MPIX_Comm_shrink");
    if (error == MPI_ERR_PROC_ABORTED)
        error_explain(error, "a member is lost; to go on without it, run with --with-ft ulfm");
}

static int start(struct comm *comm, int *flag, struct comm *shrunk, struct request **request) {
    static const struct request_kind kind = {
        .free = free_voter, .describe = describe, .settle = settle};
    struct voter *voter = malloc(sizeof *voter);
    if (!voter) return error_no_memory("a request");
    *voter = (struct voter){.comm = comm,
                            .flag = flag ? *flag : 0,
                            .acknowledged = comm->faults.acknowledged,
                            .asked_in = NO_VIEW,
                            .voted_in = NO_VIEW,
                            .shrunk = shrunk};
    voter->result = flag;
    int error = request_init(&voter->request, &kind, &comm->object);
    if (error) {
        free(voter);
        return error;
    }
    /* Its frames come on channel 0, so that is where a call waits for it. */
    voter->request.object.channel = 0;
    if (shrunk) object_retain(&shrunk->object);
    *request = &voter->request;
    struct minutes *minutes = minutes_open(comm->messages.context);
    list_append(&minutes->queue, &voter->node);
    advance(minutes);
    return MPI_SUCCESS;
}

int comm_iagree(struct comm *comm, int *flag, struct request **request) {
    return start(comm, flag, NULL, request);
}

int comm_agree(struct comm *comm, int *flag) {
    struct request *request;
    TRY(comm_iagree(comm, flag, &request));
    return request_wait(&request, NULL);
}

int meeting_open(struct comm *parent, struct comm **made) {
    uint64_t key = context_mix_number(~parent->messages.context, parent->faults.meetings++);
    TRY(comm_build(parent->messages.group, parent->messages.remote,
                   context_on_first_channel(key - 3), &errors_return, made));
    (*made)->is_private = true;
    return MPI_SUCCESS;
}

void meeting_excuse(struct comm *meeting) {
    struct request *request;
    if (meeting && !messaging.is_closing && !start(meeting, NULL, NULL, &request))
        request_free(&request);
    comm_release(meeting);
}

int comm_meet_survivors(struct comm *comm, int *flag) {
    struct comm *meeting = comm->faults.meeting;
    if (comm->is_private && !meeting) return MPI_SUCCESS; /* it has met, and failed to end */
    struct request *request;
    TRY(comm_iagree(meeting ? meeting : comm, flag, &request));
    comm->faults.meeting = NULL;
    comm_release(meeting);
    TRY(request_await(request));
    if (request->status.error == MPIX_ERR_PROC_FAILED) request->status.error = MPI_SUCCESS;
    return request_wait(&request, NULL);
}

/* The new communicator has its handle from the start, and its members and context at the end. */
int comm_ishrink(struct comm *comm, struct comm **made, struct request **request) {
    struct comm *shrunk;
    TRY(comm_build(comm->messages.group, comm->messages.remote, 0, comm->scope.errhandler,
                   &shrunk));
    return comm_give(shrunk, start(comm, NULL, shrunk, request), made);
}

int comm_shrink(struct comm *comm, struct comm **made) {
    struct comm *shrunk;
    struct request *request;
    TRY(comm_ishrink(comm, &shrunk, &request));
    return comm_give(shrunk, request_wait(&request, NULL), made);
}
