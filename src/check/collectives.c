/* Collectives. Each member sends a note about its call to the next in a ring, so if any two members
 * differ, two neighbours do. The blocks of a v or w form differ from pair to pair, and each has a
 * note of its own. On an intercommunicator no notes are sent.
 *
 * A correct program must work if every collective waits for all members, so those that need not are
 * given a barrier. */
#include "check/checker.h"
#include "config/parameters.h"
#include "object/topology.h"

#include <stdio.h>
#include <string.h>

static bool is_varied(const struct collective *call) {
    return call->in.varied || call->out.varied;
}

/* Whether the core will accept the call. `call` gets the form in which the core will run it. */
static bool prepare(const struct movement *moved, struct collective *call) {
    *call = moved->collective;
    if (collective_is_by_edges(call) && !call->topology) return false;
    return collective_is_accepted(&moved->comm->collectives, call);
}

static struct buffer all_operands(const struct team *team, const struct collective *call) {
    struct buffer all = collective_source(call)->each;
    all.count = call->out.varied ? 0 : call->out.each.count * team->size;
    for (int rank = 0; call->out.varied && rank < team->size; rank++)
        all.count += call->out.counts[rank];
    return all;
}

/* `ranks`, if given, has the neighbour that each block is for. */
static void add_blocks(struct tracked_buffer **uses, const struct blocks *blocks, int count,
                       const int *ranks, bool is_written) {
    if (!blocks->varied && !ranks)
        return uses_add(uses, buffer_slice(blocks->each, 0, blocks->each.count * count),
                        is_written);
    for (int i = 0; i < count; i++)
        if (!ranks || ranks[i] != MPI_PROC_NULL) uses_add(uses, block_at(blocks, i), is_written);
}

static void add_neighborhood_uses(struct tracked_buffer **uses, const struct collective *call) {
    const struct topology *topology = call->topology;
    if (topology->source_count)
        add_blocks(uses, &call->out, topology->source_count, topology->sources, true);
    if (call->kind == COLL_NEIGHBOR_ALLTOALL && topology->destination_count)
        add_blocks(uses, &call->in, topology->destination_count, topology->destinations, false);
}

static void add_uses(struct tracked_buffer **uses, const struct team *team,
                     const struct collective *call) {
    if (collective_is_by_edges(call)) return add_neighborhood_uses(uses, call);
    enum collective_kind kind = call->kind;
    bool gives = collective_gives(team, call) && !blocks_in_place(&call->in);
    bool gets = collective_gets(team, call) && !blocks_in_place(&call->out);
    int all = team->remote->size;
    if (kind == COLL_REDUCE_SCATTER) {
        uses_add(uses, all_operands(team, call), !gives);
        struct buffer own = call->out.each;
        if (call->out.varied) own.count = call->out.counts[team->rank];
        if (gives) uses_add(uses, own, true);
        return;
    }
    if (gives)
        add_blocks(uses, &call->in, kind == COLL_SCATTER || kind == COLL_ALLTOALL ? all : 1, NULL,
                   false);
    bool gathers = kind == COLL_GATHER || kind == COLL_ALLGATHER || kind == COLL_ALLTOALL;
    bool is_source =
        kind == COLL_BCAST && call->root == (team_is_inter(team) ? MPI_ROOT : team->rank);
    if (gets) add_blocks(uses, &call->out, gathers ? all : 1, NULL, !is_source);
}

static struct call_note header_of(const struct observed_call *call, const struct comm *comm) {
    struct call_note note =
        note_of(NOTE_COLLECTIVE, comm, comm_record_of(comm)->collectives++, caller_current());
    note.function = call->function;
    return note;
}

static void pass_round(const struct comm *comm, const struct call_note *note) {
    const struct team *team = &comm->messages;
    if (team->size == 1) return;
    note_send(comm, (team->rank + 1) % team->size, note);
    note_expect(comm, (team->rank + team->size - 1) % team->size, note);
}

void collectives_before_constructor(const struct observed_call *call, const struct comm *comm) {
    messages_count_outgoing();
    if (team_is_inter(&comm->messages)) return;
    struct call_note note = header_of(call, comm);
    pass_round(comm, &note);
}

static const char DIFFERENT_DATA[] = "the members of a collective differ in their data";

/* In a plain form all blocks are alike, so each member names one, and compares its two itself. */
static void describe_plain(struct call_note *note, const struct team *team,
                           const struct collective *call) {
    bool gives = collective_gives(team, call) && !blocks_in_place(&call->in) && !call->op;
    bool gets = (collective_gets(team, call) && !blocks_in_place(&call->out)) || call->op;
    note->collective.has_data = gives || gets;
    if (gives || gets) note->data = signature_of(gives ? &call->in.each : &call->out.each);
    if (!gives || !gets) return;
    struct signature got = signature_of(&call->out.each);
    signatures_compare(MISTAKE_COLLECTIVE, "a collective sends and receives different data",
                       &note->caller, &note->data, &note->caller, &got, note->label);
}

/* The block that this member sends to `rank`; and below, the one that it receives from `rank`. */
static bool block_to(const struct team *team, const struct collective *call, int rank,
                     struct buffer *block) {
    if (!collective_gives(team, call) || (call->kind == COLL_GATHER && rank != call->root))
        return false;
    if (call->kind == COLL_SCATTER || call->kind == COLL_ALLTOALL)
        *block = block_at(collective_source(call), rank);
    else
        *block = own_block(&call->in, &call->out, team->rank);
    return true;
}

static bool block_from(const struct team *team, const struct collective *call, int rank,
                       struct buffer *block) {
    if (!collective_gets(team, call) || (call->kind == COLL_SCATTER && rank != call->root))
        return false;
    *block = call->kind == COLL_SCATTER ? own_block(&call->out, &call->in, team->rank)
                                        : block_at(&call->out, rank);
    return true;
}

static void exchange_blocks(const struct comm *comm, struct call_note note,
                            const struct collective *call) {
    const struct team *team = &comm->collectives;
    note.kind = NOTE_BLOCK;
    struct buffer block;
    for (int rank = 0; rank < team->size; rank++) {
        if (block_to(team, call, rank, &block)) {
            note.data = signature_of(&block);
            note_send(comm, rank, &note);
        }
        if (block_from(team, call, rank, &block)) {
            note.data = signature_of(&block);
            note_expect(comm, rank, &note);
        }
    }
}

static void send_notes(const struct observed_call *observed, const struct collective *call) {
    const struct comm *comm = observed->movement->comm;
    const struct team *team = &comm->collectives;
    struct call_note note = header_of(observed, comm);
    note.collective.root = call->root;
    if (call->op)
        snprintf(note.collective.op, sizeof note.collective.op, "%s", op_describe(call->op));
    if (call->kind == COLL_REDUCE_SCATTER && call->out.varied) {
        struct buffer operands = all_operands(team, call);
        note.data = signature_of(&operands);
        note.collective.has_data = true;
        for (int rank = 0; rank < team->size; rank++)
            note.collective.counts =
                hash_mix(note.collective.counts + call->out.counts[rank] * operands.type->size + 1);
    } else if (!collective_is_by_edges(call) && !is_varied(call)) {
        describe_plain(&note, team, call);
    }
    pass_round(comm, &note);
    if (is_varied(call) && !call->op && !collective_is_by_edges(call))
        exchange_blocks(comm, note, call);
}

/* Every member starts it, but one whose call is suppressed does not wait for it. NULL if there is
 * nothing to wait for. */
static struct request *start_barrier(struct comm *comm, const struct collective *call) {
    bool waits_anyway =
        call->kind == COLL_BARRIER || call->kind == COLL_ALLREDUCE ||
        (!is_varied(call) && (call->kind == COLL_ALLGATHER || call->kind == COLL_ALLTOALL));
    if (!parameters.check_buffering || waits_anyway || collective_is_by_edges(call) ||
        !comm_record_of(comm)->has_notes)
        return NULL;
    struct request *barrier;
    if (collective_run_general(&comm->collectives, &(struct collective){.kind = COLL_BARRIER},
                               FORM_NONBLOCKING, &barrier))
        return NULL;
    if (!caller_may_not_buffer()) request_free(&barrier);
    return barrier;
}

void collectives_before(const struct observed_call *observed) {
    const struct movement *moved = observed->movement;
    struct collective call;
    messages_count_outgoing();
    if (!prepare(moved, &call)) return;
    if (!team_is_inter(&moved->comm->collectives)) send_notes(observed, &call);
    if (moved->form != FORM_BLOCKING) return;
    struct tracked_buffer *uses = NULL;
    add_uses(&uses, &moved->comm->collectives, &call);
    uses_pass(&uses);
    struct request *barrier = start_barrier(moved->comm, &call);
    /* If it fails, so does the collective itself, which then says why. */
    if (barrier && request_wait(&barrier, NULL) && barrier) request_free(&barrier);
}

void collectives_after(const struct observed_call *observed, struct operation *operation) {
    const struct movement *moved = observed->movement;
    struct collective call;
    operation->is_collective = true;
    if (!prepare(moved, &call)) return;
    add_uses(&operation->uses, &moved->comm->collectives, &call);
    if (moved->form == FORM_NONBLOCKING) operation->barrier = start_barrier(moved->comm, &call);
}

static struct finding_side describe_turn(const struct call_note *note) {
    return side_of(&note->caller, "collective call number %llu on %s",
                   (unsigned long long)note->number + 1, note->label);
}

void collectives_compare(const struct call_note *theirs, const struct call_note *own) {
    bool is_same_call = theirs->function == own->function;
    bool is_same_root = theirs->collective.root == own->collective.root;
    const struct call_site *they = &theirs->caller, *we = &own->caller;
    if (own->kind == NOTE_BLOCK) {
        if (is_same_call && is_same_root)
            signatures_compare(MISTAKE_COLLECTIVE, DIFFERENT_DATA, they, &theirs->data, we,
                               &own->data, own->label);
    } else if (!is_same_call) {
        finding_report(MISTAKE_COLLECTIVE,
                       "the members of a communicator call different collectives",
                       describe_turn(theirs), describe_turn(own),
                       "Call the same collectives in the same order on all members.");
    } else if (!is_same_root) {
        finding_report(MISTAKE_COLLECTIVE, "the members of a collective name different roots",
                       side_of(they, "root %d, on %s", theirs->collective.root, own->label),
                       side_of(we, "root %d, on %s", own->collective.root, own->label),
                       "Give the same root on all members.");
    } else if (strcmp(theirs->collective.op, own->collective.op) != 0) {
        finding_report(MISTAKE_COLLECTIVE, "the members of a reduction name different operations",
                       side_of(they, "%s, on %s", theirs->collective.op, own->label),
                       side_of(we, "%s, on %s", own->collective.op, own->label),
                       "Give the same operation on all members.");
    } else if (theirs->collective.counts != own->collective.counts) {
        finding_report(MISTAKE_COLLECTIVE, "the members of a reduce-scatter differ in recvcounts",
                       describe_turn(theirs), describe_turn(own),
                       "Give the same counts and datatype on all members.");
    } else if (theirs->collective.has_data && own->collective.has_data) {
        signatures_compare(MISTAKE_COLLECTIVE, DIFFERENT_DATA, they, &theirs->data, we, &own->data,
                           own->label);
    }
}

void collectives_report_unpaired(const struct call_note *note, bool is_own) {
    if (note->kind == NOTE_COLLECTIVE && !is_own)
        finding_report(MISTAKE_COLLECTIVE, "a collective is not called by all members",
                       describe_turn(note), NO_SIDE,
                       "Call the same collectives in the same order on all members.");
}
