#include "p2p/probe.h"

#include "p2p/failure.h"
#include "p2p/receive.h"
#include "p2p/unexpected.h"

#include <stdlib.h>

struct message {
    struct object object;
    struct team *team; /* whose owner it retains */
    struct envelope envelope;
};

struct probe {
    struct team *team;
    int source, tag;
};

static struct message no_process;

void probe_init(void) {
    object_init_predefined(&no_process.object, OBJECT_MESSAGE, HANDLE_MESSAGE_NO_PROC);
}

static bool has_found(void *subject) {
    struct probe *probe = subject;
    return probe->source == MPI_PROC_NULL ||
           matcher_find_unexpected(probe->team->matcher, probe->source, probe->tag);
}

bool probe_has_arrived(const struct team *team, int source, int tag) {
    struct matcher *matcher = map_get(&team_channel(team)->matchers, team->context);
    return matcher && matcher_find_unexpected(matcher, source, tag);
}

static void describe(void *subject, struct wait_account *account) {
    struct probe *probe = subject;
    transfer_describe_source(probe->team, probe->source, probe->tag, account);
}

static void message_free(struct message *message) {
    object_forget(&message->object);
    free(message);
}

/* `message` has its handle already, since nothing may fail once the entry has been secured. */
static void take(struct team *team, struct entry *entry, struct message *message) {
    message->object.channel = team->channel;
    message->team = team;
    message->envelope = unexpected_take(team->matcher, entry);
    if (team->owner) object_retain(team->owner);
}

/* Even after has_found(), the message may turn out to have been cancelled. */
static int report(const struct probe *probe, bool *found, struct message **message,
                  struct status *status) {
    if (unlikely(probe->team->fault)) return p2p_check_team(probe->team);
    *found = true;
    if (probe->source == MPI_PROC_NULL) {
        if (status) *status = (struct status){.source = MPI_PROC_NULL, .tag = MPI_ANY_TAG};
        if (message) *message = &no_process;
        return MPI_SUCCESS;
    }
    struct message *made = NULL;
    if (message &&
        !(made = object_allocate(sizeof *made, OBJECT_MESSAGE, NULL, "a message handle")))
        return MPI_ERR_NO_MEM;
    struct entry *entry = unexpected_find(probe->team->matcher, probe->source, probe->tag, message);
    *found = entry;
    if (entry && status)
        *status = (struct status){
            .source = entry->source, .tag = entry->tag, .bytes = entry->arrival.size};
    if (entry && made) {
        take(probe->team, entry, made);
        *message = made;
    } else if (made) {
        message_free(made);
    }
    return MPI_SUCCESS;
}

static int check_source(void *subject) {
    struct probe *probe = subject;
    if (likely(!team_channel(probe->team)->knows_faults)) return MPI_SUCCESS;
    return failure_check_source(probe->team, probe->source);
}

int probe_wait(struct team *team, int source, int tag, struct message **message,
               struct status *status) {
    static const struct wait_kind kind = {has_found, describe, check_source};
    struct probe probe = {team, source, tag};
    TRY(matcher_require(team));
    for (bool found = false; !found;) {
        TRY(wait_until(team_engine(team), &kind, &probe));
        TRY(report(&probe, &found, message, status));
    }
    return MPI_SUCCESS;
}

int probe_test(struct team *team, int source, int tag, bool *found, struct message **message,
               struct status *status) {
    struct probe probe = {team, source, tag};
    TRY(matcher_require(team));
    if (!has_found(&probe)) progress_test_messages(team_engine(team));
    *found = has_found(&probe);
    if (message) *message = NULL;
    return *found ? report(&probe, found, message, status) : check_source(&probe);
}

int probe_ireceive(struct buffer data, struct message **slot, struct request **request) {
    struct message *message = *slot;
    struct transfer *receive = transfer_make(&channels[message->object.channel], &receive_kind,
                                             message->team, &data, MPI_PROC_NULL, MPI_ANY_TAG);
    if (unlikely(!receive)) return MPI_ERR_NO_MEM;
    *request = &receive->request;
    *slot = NULL;
    if (message == &no_process) {
        receive_nothing(receive);
        return MPI_SUCCESS;
    }
    unexpected_claim(message->envelope, receive);
    if (message->team->owner) object_release(message->team->owner);
    message_free(message);
    return MPI_SUCCESS;
}

int probe_receive(struct buffer data, struct message **message, struct status *status) {
    struct request *request;
    TRY(probe_ireceive(data, message, &request));
    return request_wait(&request, status);
}
