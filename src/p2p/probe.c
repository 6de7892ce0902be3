#include "p2p/probe.h"

#include "p2p/early.h"
#include "p2p/receive.h"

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
           mailbox_find_arrived(probe->team->mailbox, probe->source, probe->tag);
}

static void describe(void *subject, struct wait_account *account) {
    struct probe *probe = subject;
    transfer_describe_source(probe->team, probe->source, probe->tag, account);
}

static int take(struct team *team, struct entry *entry, struct message **taken) {
    struct message *message =
        object_allocate(sizeof *message, OBJECT_MESSAGE, NULL, "a message handle");
    if (!message) return MPI_ERR_NO_MEM;
    message->team = team;
    message->envelope = early_take(team->mailbox, entry);
    if (team->owner) object_retain(team->owner);
    *taken = message;
    return MPI_SUCCESS;
}

static int report(const struct probe *probe, struct message **message, struct status *status) {
    if (probe->source == MPI_PROC_NULL) {
        if (status) *status = (struct status){.source = MPI_PROC_NULL, .tag = MPI_ANY_TAG};
        if (message) *message = &no_process;
        return MPI_SUCCESS;
    }
    struct entry *entry = mailbox_search_arrived(probe->team->mailbox, probe->source, probe->tag);
    if (status)
        *status = (struct status){
            .source = entry->source, .tag = entry->tag, .bytes = entry->arrival.size};
    return message ? take(probe->team, entry, message) : MPI_SUCCESS;
}

int probe_wait(struct team *team, int source, int tag, struct message **message,
               struct status *status) {
    static const struct wait_kind kind = {has_found, describe};
    struct probe probe = {team, source, tag};
    TRY(mailbox_require(team));
    wait_until(&kind, &probe);
    return report(&probe, message, status);
}

int probe_test(struct team *team, int source, int tag, bool *found, struct message **message,
               struct status *status) {
    struct probe probe = {team, source, tag};
    TRY(mailbox_require(team));
    if (!has_found(&probe)) progress_test();
    *found = has_found(&probe);
    if (message) *message = NULL;
    return *found ? report(&probe, message, status) : MPI_SUCCESS;
}

int probe_ireceive(struct buffer data, struct message **slot, struct request **request) {
    struct message *message = *slot;
    struct transfer *receive =
        transfer_make(&receive_kind, message->team, &data, MPI_PROC_NULL, MPI_ANY_TAG);
    if (unlikely(!receive)) return MPI_ERR_NO_MEM;
    *request = &receive->request;
    *slot = NULL;
    if (message == &no_process) {
        receive_nothing(receive);
        return MPI_SUCCESS;
    }
    early_claim(message->envelope, receive);
    if (message->team->owner) object_release(message->team->owner);
    object_forget(&message->object);
    free(message);
    return MPI_SUCCESS;
}

int probe_receive(struct buffer data, struct message **message, struct status *status) {
    struct request *request;
    TRY(probe_ireceive(data, message, &request));
    return request_wait(&request, status);
}
