/* Sends and receives. Each send has a note, and the receive that matches the message expects it.
 *
 * Messages with one source and tag match receives in the order in which those were posted, but the
 * program may complete the receives in any order. So a receive expects its note only after all
 * earlier receives that have been matched have expected theirs. */
#include "base/report.h"
#include "check/checker.h"
#include "p2p/matcher.h"

#include <inttypes.h>

static struct list posted = LIST_INITIALIZER(posted); /* oldest first */
static struct map patterns; /* how many of those have each communicator, source and tag */
static uint64_t outgoing;   /* calls so far that may have made another rank send */

void messages_count_outgoing(void) {
    outgoing++;
}

static struct call_note describe_send(enum note_kind kind, const struct comm *comm,
                                      const struct leg *send, const struct call_site *caller) {
    struct call_note note = note_of(kind, comm, send->tag, caller);
    note.data = signature_of(&send->data);
    note.destination = send->rank;
    return note;
}

void message_announce(const struct comm *comm, const struct leg *send,
                      const struct call_site *caller) {
    if (send->rank < 0) return;
    struct call_note note = describe_send(NOTE_MESSAGE, comm, send, caller);
    note_send(comm, send->rank, &note);
}

static void report_race(const struct comm *comm, const struct call_site *caller, int source,
                        int other_source, int other_tag) {
    finding_report(MISTAKE_RACE, "another message could have matched a wildcard receive",
                   side_of(caller,
                           "took a message of rank %d, and not that of rank %d with tag %d, "
                           "on %s",
                           source, other_source, other_tag, team_label(&comm->messages)),
                   NO_SIDE, "If the order matters, name the source or use different tags.");
}

/* A message could have matched the previous wildcard receive if, since that ended, this rank has
 * done nothing that the sender could have been waiting for. */
static void look_for_race(const struct comm *comm, const struct leg *receive,
                          const struct status *status, const struct call_site *caller) {
    if (comm->is_freed) return;
    struct comm_record *record = comm_record_of(comm);
    if (record->wildcard.caller && record->wildcard.outgoing == outgoing &&
        record->wildcard.source != status->source &&
        envelope_matches(status->source, status->tag, MPI_ANY_SOURCE, record->wildcard.tag))
        report_race(comm, record->wildcard.caller, record->wildcard.source, status->source,
                    status->tag);
    if (receive->rank != MPI_ANY_SOURCE) return;
    record->wildcard.caller = caller;
    record->wildcard.tag = receive->tag;
    record->wildcard.source = status->source;
    record->wildcard.outgoing = outgoing;
}

static void expect(const struct comm *comm, const struct leg *receive, const struct status *status,
                   const struct call_site *caller) {
    struct call_note note = note_of(NOTE_MESSAGE, comm, status->tag, caller);
    note.data = signature_of_prefix(&receive->data, status->bytes);
    note_expect(comm, status->source, &note);
    look_for_race(comm, receive, status, caller);
}

static uint64_t pattern_of(const struct comm *comm, int source, int tag) {
    return hash_mix(hash_mix(comm->messages.context) + pair_of(source, tag));
}

static void count_pattern(uint64_t pattern, int change) {
    uintptr_t count = (uintptr_t)map_get(&patterns, pattern) + change;
    if (count && !map_put(&patterns, pattern, (void *)count)) report_no_memory("the checker");
    if (!count) map_remove(&patterns, pattern);
    if (!patterns.count) map_clear(&patterns);
}

void receive_post(struct operation *operation) {
    if (!operation->comm || operation->receive.rank == MPI_PROC_NULL) return;
    operation->pattern =
        pattern_of(operation->comm, operation->receive.rank, operation->receive.tag);
    count_pattern(operation->pattern, +1);
    list_append(&posted, &operation->posted);
}

void receive_unpost(struct operation *operation) {
    if (!list_is_empty(&operation->posted)) count_pattern(operation->pattern, -1);
    list_remove(&operation->posted);
}

/* How many of the posted receives could have matched such a message. */
static uintptr_t count_rivals(const struct comm *comm, const struct status *status) {
    const int sources[] = {status->source, MPI_ANY_SOURCE}, tags[] = {status->tag, MPI_ANY_TAG};
    uintptr_t count = 0;
    for (int i = 0; i < 4 && patterns.count; i++)
        count += (uintptr_t)map_get(&patterns, pattern_of(comm, sources[i / 2], tags[i % 2]));
    return count;
}

/* Its source is negative until a message has matched. */
static const struct status *status_of(const struct operation *operation) {
    struct request *request = operation->request;
    if (!request_is_transfer(request))
        request = container_of(request, struct compound, request)->parts[RECEIVING];
    return &request->status;
}

static void pair_if_matched(struct operation *operation) {
    const struct status *status = status_of(operation);
    if (status->source < 0) return;
    receive_unpost(operation);
    expect(operation->comm, &operation->receive, status, operation->caller);
}

void receives_pair_before(const struct operation *end) {
    list_for_each (node, &posted) {
        if (end && node == &end->posted) return;
        pair_if_matched(container_of(node, struct operation, posted));
    }
}

void receive_conclude(struct operation *operation) {
    if (list_is_empty(&operation->posted)) return;
    const struct status *status = status_of(operation);
    if (status->source >= 0 && count_rivals(operation->comm, status) > 1)
        receives_pair_before(operation);
    pair_if_matched(operation);
    receive_unpost(operation);
}

static bool is_partitioned(const struct observed_call *call) {
    return call->function == FUNCTION_Psend_init || call->function == FUNCTION_Precv_init;
}

static void add_uses(struct tracked_buffer **uses, const struct movement *moved) {
    const struct leg *send = &moved->messages.send, *receive = &moved->messages.receive;
    bool sends = send->data.type && send->rank != MPI_PROC_NULL;
    bool receives = receive->data.type && receive->rank != MPI_PROC_NULL;
    if (receives) uses_add(uses, receive->data, true);
    if (sends && !(receives && buffers_coincide(&send->data, &receive->data)))
        uses_add(uses, send->data, false);
}

void messages_before(const struct observed_call *call) {
    const struct movement *moved = call->movement;
    if (moved->send_mode && caller_may_not_buffer()) *moved->send_mode = SEND_SYNCHRONOUS;
    if (moved->form == FORM_PERSISTENT) return;
    if (moved->messages.send.data.type) {
        messages_count_outgoing();
        message_announce(moved->comm, &moved->messages.send, caller_current());
    }
    /* A matched receive of MPI_MESSAGE_NO_PROC looks like any other, but writes nothing. */
    if (moved->form != FORM_BLOCKING || !moved->comm) return;
    struct tracked_buffer *uses = NULL;
    add_uses(&uses, moved);
    uses_pass(&uses);
}

/* Partitioned requests match in the order in which they are made. */
static void pair_partitions(const struct movement *moved) {
    bool sends = moved->messages.send.data.type;
    const struct leg *leg = sends ? &moved->messages.send : &moved->messages.receive;
    if (leg->rank < 0) return;
    struct call_note note = describe_send(NOTE_PARTITIONS, moved->comm, leg, caller_current());
    (sends ? note_send : note_expect)(moved->comm, leg->rank, &note);
}

static void after_blocking_receive(const struct movement *moved) {
    const struct leg *receive = &moved->messages.receive;
    const struct status *status = moved->status;
    if (count_rivals(moved->comm, status)) receives_pair_before(NULL);
    expect(moved->comm, receive, status, caller_current());
    struct matcher *matcher = moved->comm->messages.matcher;
    if (receive->rank != MPI_ANY_SOURCE || !matcher) return;
    const struct entry *rival = matcher_find_unexpected(matcher, MPI_ANY_SOURCE, receive->tag);
    if (rival && rival->source != status->source)
        report_race(moved->comm, caller_current(), status->source, rival->source, rival->tag);
}

void messages_after(const struct observed_call *call, int code, struct operation *operation) {
    const struct movement *moved = call->movement;
    if (!moved->comm) return;
    const struct leg *send = &moved->messages.send, *receive = &moved->messages.receive;
    if (code && code != MPI_ERR_TRUNCATE) {
        if (moved->form != FORM_PERSISTENT)
            notes_distrust(moved->comm, send->data.type ? send->rank : MPI_PROC_NULL);
        return;
    }
    if (!operation) {
        if (receive->data.type && moved->status->source >= 0) after_blocking_receive(moved);
        return;
    }
    operation->comm = moved->comm;
    operation->send = *send;
    operation->receive = *receive;
    if (send->data.type) object_retain(&send->data.type->object);
    if (receive->data.type) object_retain(&receive->data.type->object);
    operation->is_partitioned = is_partitioned(call);
    if (operation->is_partitioned)
        pair_partitions(moved);
    else
        add_uses(&operation->uses, moved);
}

/* The message has been taken, with no datatype to compare yet. */
void messages_after_probe(const struct comm *comm, const struct status *status) {
    if (status->source < 0) return;
    if (count_rivals(comm, status)) receives_pair_before(NULL);
    struct call_note note = note_of(NOTE_MESSAGE, comm, status->tag, caller_current());
    note.data.bytes = -1;
    note_expect(comm, status->source, &note);
}

void messages_compare(const struct call_note *send, const struct call_note *receive) {
    /* The core reports a message that is cut short. */
    if (send->kind == NOTE_MESSAGE && send->data.bytes != receive->data.bytes) return;
    signatures_compare(MISTAKE_DATATYPE, "a send and its receive differ in their data",
                       &send->caller, &send->data, &receive->caller, &receive->data,
                       receive->label);
}

void messages_report_unpaired(const struct call_note *note, bool is_own) {
    if (note->kind != NOTE_MESSAGE || is_own) return;
    finding_report(MISTAKE_UNRECEIVED, "a message is never received",
                   side_of(&note->caller, "%" PRId64 " of %s to rank %d with tag %d, on %s",
                           note->data.count, note->data.type, note->destination, (int)note->number,
                           note->label),
                   NO_SIDE,
                   "Receive it before MPI_Finalize, or correct its destination, tag or "
                   "communicator.");
}
