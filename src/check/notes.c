/* Notes travel as ordinary messages in a context of their own, which spans the job. Each rank
 * always has one receive posted for them, so they are read in order by whichever call polls, and
 * never fill the memory for unexpected messages.
 *
 * A note and its partner have the same key: kind, context, number and sender. Until its partner
 * comes, each waits in the queue of that key, which therefore holds notes of one side only. */
#include "base/report.h"
#include "boot/peer.h"
#include "check/checker.h"
#include "comm/context.h"
#include "config/parameters.h"

#include <stdio.h>
#include <stdlib.h>

struct waiting_note {
    struct waiting_note *next; /* in a ring, in which the oldest follows the newest */
    bool is_own;
    struct call_note note;
};

static struct {
    struct team team;
    struct request *listening;
    struct call_note arrived;
    struct map queues;     /* the newest of each key */
    struct map comms;      /* struct comm_record, by context */
    struct map distrusted; /* a set of contexts; another rank may name one that is not yet here */
    struct map unflushed;  /* a set of peers */
} notes;

static void set_add(struct map *set, uint64_t member) {
    if (!map_put(set, member, set)) report_no_memory("the checker");
}

struct comm_record *comm_record_of(const struct comm *comm) {
    const struct team *team = &comm->messages;
    struct comm_record *record = map_get(&notes.comms, team->context);
    if (record) return record;
    record = allocate_or_abort(sizeof *record, "the checker");
    if (!map_put(&notes.comms, team->context, record)) report_no_memory("the checker");
    /* After a failure, members rightly differ in what they have called and received. */
    record->has_notes = !parameters.mpi_ft_enable && group_is_in_this_job(team->group) &&
                        group_is_in_this_job(team->remote);
    return record;
}

void comm_record_drop(const struct comm *comm) {
    free(map_get(&notes.comms, comm->messages.context));
    map_remove(&notes.comms, comm->messages.context);
}

struct call_note note_of(enum note_kind kind, const struct comm *comm, uint64_t number,
                         const struct call_site *caller) {
    struct call_note note = {
        .kind = kind, .context = comm->messages.context, .number = number, .caller = *caller};
    snprintf(note.label, sizeof note.label, "%s", team_label(&comm->messages));
    return note;
}

static void on_sent(struct request *request) {
    tracking_free(request->context, sizeof(struct call_note));
    request_destroy(request);
}

void note_send(const struct comm *comm, int rank, const struct call_note *note) {
    if (!comm_record_of(comm)->has_notes) return;
    struct call_note *copy = tracking_allocate(sizeof *copy);
    if (!copy) return;
    *copy = *note;
    int peer = group_peer(comm->messages.remote, rank);
    set_add(&notes.unflushed, peer);
    struct request *request;
    /* If the peer cannot be reached, the program's own call is about to say so. */
    if (p2p_isend(&notes.team, buffer_of_bytes(copy, sizeof *copy), peer, 0, SEND_STANDARD,
                  &request))
        return tracking_free(copy, sizeof *copy);
    if (request->state == REQUEST_PENDING) {
        request->context = copy;
        request->on_complete = on_sent;
    } else {
        tracking_free(copy, sizeof *copy);
        request_destroy(request);
    }
}

static bool is_distrusted(const struct call_note *note) {
    return note->kind == NOTE_MESSAGE && map_get(&notes.distrusted, note->context);
}

static void compare(const struct call_note *theirs, const struct call_note *own) {
    if (own->kind == NOTE_MESSAGE || own->kind == NOTE_PARTITIONS)
        messages_compare(theirs, own);
    else
        collectives_compare(theirs, own);
}

static void pair(const struct call_note *note, int sender, bool is_own) {
    if (tracking_has_stopped() || is_distrusted(note)) return;
    uint64_t key = hash_mix(hash_mix(hash_mix(note->context) + note->number) + sender) + note->kind;
    struct waiting_note *newest = map_get(&notes.queues, key);
    if (newest && newest->is_own != is_own) {
        struct waiting_note *oldest = newest->next;
        newest->next = oldest->next;
        if (oldest == newest) map_remove(&notes.queues, key);
        compare(is_own ? &oldest->note : note, is_own ? note : &oldest->note);
        tracking_free(oldest, sizeof *oldest);
        return;
    }
    struct waiting_note *added = tracking_allocate(sizeof *added);
    if (!added) return;
    *added = (struct waiting_note){newest ? newest->next : added, is_own, *note};
    if (newest) newest->next = added;
    if (!map_put(&notes.queues, key, added)) report_no_memory("the checker");
}

void note_expect(const struct comm *comm, int rank, const struct call_note *own) {
    if (comm_record_of(comm)->has_notes) pair(own, group_peer(comm->messages.remote, rank), true);
}

void notes_distrust(const struct comm *comm, int rank) {
    struct comm_record *record = comm_record_of(comm);
    if (record->is_distrusted) return;
    record->is_distrusted = rank == EVERY_RANK;
    set_add(&notes.distrusted, comm->messages.context);
    struct call_note note = note_of(NOTE_DISTRUST, comm, 0, caller_current());
    if (rank >= 0) note_send(comm, rank, &note);
    for (int each = 0; rank == EVERY_RANK && each < comm->messages.remote->size; each++)
        note_send(comm, each, &note);
}

/* False if the receive has failed, which means that the job is ending. */
static bool take_arrived(void) {
    struct status status = notes.listening->status;
    request_destroy(notes.listening);
    notes.listening = NULL;
    if (status.error) return false;
    if (notes.arrived.kind == NOTE_DISTRUST)
        set_add(&notes.distrusted, notes.arrived.context);
    else if (notes.arrived.kind == NOTE_ACCESS)
        windows_take_note(&notes.arrived);
    else if (notes.arrived.kind != NOTE_FLUSH)
        pair(&notes.arrived, status.source, false);
    return true;
}

static int listen_for_notes(void);

static void on_arrived(struct request *request) {
    (void)request;
    if (take_arrived() && listen_for_notes()) report_no_memory("the checker");
}

static int listen_for_notes(void) {
    do {
        TRY(p2p_irecv(&notes.team, buffer_of_bytes(&notes.arrived, sizeof notes.arrived),
                      MPI_ANY_SOURCE, 0, &notes.listening));
        if (notes.listening->state == REQUEST_PENDING) {
            notes.listening->on_complete = on_arrived;
            break;
        }
    } while (take_arrived());
    return MPI_SUCCESS;
}

int notes_init(void) {
    struct group *job;
    TRY(group_of_range(0, boot.size, NULL, &job));
    notes.team = team_of(job, job, CONTEXT_CHECKER, "the checker's own communicator", NULL);
    return parameters.mpi_ft_enable ? MPI_SUCCESS : listen_for_notes();
}

/* A peer posts its next receive only when it has dealt with the last note. */
void notes_flush(void) {
    static const struct call_note flush = {.kind = NOTE_FLUSH};
    struct map peers = notes.unflushed;
    notes.unflushed = (struct map){0};
    for (size_t i = 0; i < peers.capacity; i++)
        if (peers.slots[i].value && p2p_send(&notes.team, buffer_of_bytes(&flush, sizeof flush),
                                             (int)peers.slots[i].key, 0, SEND_SYNCHRONOUS))
            break;
    map_clear(&peers);
}

void notes_visit_unpaired(void (*visit)(const struct call_note *note, bool is_own)) {
    map_for_each (const struct waiting_note, newest, &notes.queues) {
        if (is_distrusted(&newest->note)) continue;
        const struct waiting_note *each = newest;
        do {
            each = each->next;
            visit(&each->note, each->is_own);
        } while (each != newest);
    }
}

void notes_finalize(void) {
    if (notes.listening) {
        notes.listening->on_complete = NULL;
        request_cancel(notes.listening);
        request_free(&notes.listening);
    }
    p2p_team_close(&notes.team, false);
    group_release(notes.team.group);
    map_for_each (struct waiting_note, newest, &notes.queues) {
        while (newest->next != newest) {
            struct waiting_note *oldest = newest->next;
            newest->next = oldest->next;
            tracking_free(oldest, sizeof *oldest);
        }
        tracking_free(newest, sizeof *newest);
    }
    map_clear(&notes.queues);
    map_free_values(&notes.comms);
    map_clear(&notes.distrusted);
    map_clear(&notes.unflushed);
}
