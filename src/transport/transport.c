/* Opening transports, and choosing among them.
 *
 * A rank reaches itself by `self` and its host's ranks by `sm`, with no look-up. For the network
 * each channel has a contact, which lists the transports that it opened and its address on each:
 *
 *   name NUL | address size, 2 bytes | address | name NUL | ...
 *
 * Two ranks use the best transport that is in both their contacts, so they agree without talking.
 */
#include "transport/transport.h"

#include "base/error.h"
#include "base/report.h"
#include "boot/peer.h"
#include "config/parameters.h"
#include "transport/services.h"
#include "transport/sm/between_jobs.h"
#include "transport/sm/sm.h"

#include <stdio.h>

enum { OPEN_LIMIT = 10, FRAME_LIMIT_MINIMUM = 1024 };

extern const struct sluice_transport self_transport, tcp_transport;

struct open_endpoint {
    struct poller poller;
    struct sluice_endpoint endpoint;
};

/* One channel's endpoints. The network's follow those that serve this host, best first, and
 * last of all shared memory between jobs. */
struct endpoints {
    struct open_endpoint *opened[OPEN_LIMIT];
    int count, local_count;
    struct contact contact;
};

/* Written only under the whole process. */
static struct {
    struct sluice_core core;
    question_answerer *answer;
    bool meets_other_jobs;
    struct endpoints of[CHANNEL_LIMIT];
} transports;

static struct sluice_endpoint *endpoint_of(struct poller *poller) {
    return &container_of(poller, struct open_endpoint, poller)->endpoint;
}

static bool poll_endpoint(struct poller *poller) {
    return endpoint_of(poller)->transport->poll(endpoint_of(poller));
}

static bool arm_endpoint(struct poller *poller) {
    return endpoint_of(poller)->transport->arm(endpoint_of(poller));
}

static void disarm_endpoint(struct poller *poller) {
    endpoint_of(poller)->transport->disarm(endpoint_of(poller));
}

static void explain_failure(const struct sluice_endpoint *endpoint) {
    error_explain(MPI_ERR_OTHER, "the %s transport cannot be used: %.*s", endpoint->transport->name,
                  (int)sizeof endpoint->problem, endpoint->problem);
}

static enum sluice_open_result open_checked(struct sluice_endpoint *endpoint) {
    enum sluice_open_result result = endpoint->transport->open(endpoint);
    if (result != SLUICE_OPEN_READY || (endpoint->frame_limit >= FRAME_LIMIT_MINIMUM &&
                                        endpoint->address_size <= SLUICE_ADDRESS_LIMIT))
        return result;
    endpoint->transport->close(endpoint);
    snprintf(endpoint->problem, sizeof endpoint->problem,
             "its frame limit or address size breaks sluice/transport.h");
    return SLUICE_OPEN_UNUSABLE;
}

/* Leaves a sentence unless it is ready. */
static enum sluice_open_result open_endpoint(int channel,
                                             const struct sluice_transport *transport) {
    struct open_endpoint *open = allocate_own_lines(sizeof *open);
    if (!open) {
        error_explain(MPI_ERR_OTHER, "out of memory for the %s transport; give the job more memory",
                      transport->name);
        return SLUICE_OPEN_UNUSABLE;
    }
    open->poller = (struct poller){transport->poll ? poll_endpoint : NULL,
                                   transport->arm ? arm_endpoint : NULL,
                                   transport->disarm ? disarm_endpoint : NULL};
    open->endpoint = (struct sluice_endpoint){
        .core = &transports.core, .transport = transport, .channel = channel};
    for (int i = 0; channel > 0 && i < transports.of->count; i++)
        if (transports.of->opened[i]->endpoint.transport == transport)
            open->endpoint.first = &transports.of->opened[i]->endpoint;
    enum sluice_open_result result = open_checked(&open->endpoint);
    if (result == SLUICE_OPEN_READY) {
        struct endpoints *endpoints = &transports.of[channel];
        endpoints->opened[endpoints->count++] = open;
        poller_add(&engines[channel], &open->poller);
    } else {
        explain_failure(&open->endpoint);
        free(open);
    }
    return result;
}

static int add_to_contact(struct contact *contact, const struct sluice_endpoint *endpoint) {
    const char *name = endpoint->transport->name;
    size_t name_size = strlen(name) + 1;
    uint16_t size = endpoint->address_size;
    if (contact->size + name_size + sizeof size + size > CONTACT_LIMIT)
        return error_raise(MPI_ERR_OTHER,
                           "the addresses of this rank's transports pass %d bytes; "
                           "choose fewer with --mca btl",
                           CONTACT_LIMIT);
    uint8_t *end = mempcpy(contact->bytes + contact->size, name, name_size);
    end = mempcpy(mempcpy(end, &size, sizeof size), endpoint->address, size);
    contact->size = end - contact->bytes;
    return MPI_SUCCESS;
}

/* The contact comes from another process, so nothing in it is trusted. */
static bool find_in_contact(const struct contact *contact, const char *name, struct route *route) {
    for (size_t at = 0; at < contact->size;) {
        const char *listed = (const char *)contact->bytes + at;
        uint16_t size;
        at += strnlen(listed, contact->size - at) + 1;
        if (at + sizeof size > contact->size) return false;
        memcpy(&size, contact->bytes + at, sizeof size);
        at += sizeof size;
        if (size > SLUICE_ADDRESS_LIMIT || at + size > contact->size) return false;
        if (strcmp(listed, name) == 0) {
            memcpy(route->address, contact->bytes + at, size);
            route->address_size = size;
            return true;
        }
        at += size;
    }
    return false;
}

static int write_contact(struct endpoints *endpoints) {
    endpoints->contact.size = 0;
    for (int i = endpoints->local_count; i < endpoints->count; i++)
        TRY(add_to_contact(&endpoints->contact, &endpoints->opened[i]->endpoint));
    return MPI_SUCCESS;
}

static bool has_network(const struct endpoints *endpoints) {
    return endpoints->count > endpoints->local_count;
}

/* The user hears of a transport that failed if they named it, or if the job will be slower for it.
 * If none opens, the last failure is the error. */
static int open_first_network(void) {
    const struct sluice_transport *const *candidate;
    TRY(candidates_list(&candidate));
    if (!*candidate)
        return error_raise(MPI_ERR_OTHER,
                           "this job needs a network transport, and btl is \"%s\"; add tcp",
                           parameters.btl);
    for (; *candidate; candidate++) {
        bool has_better = has_network(transports.of);
        enum sluice_open_result result = open_endpoint(0, *candidate);
        if (result == SLUICE_OPEN_READY) continue;
        if (!has_better && !candidate[1]) return MPI_ERR_OTHER;
        if (transport_is_named((*candidate)->name) ||
            (result == SLUICE_OPEN_UNUSABLE && !has_better))
            report_warning((*candidate)->name, "%s", error_sentence(MPI_ERR_OTHER));
    }
    return write_contact(transports.of);
}

/* A further channel opens what channel 0 has, and does without what fails if it can. */
static int open_further_network(int channel) {
    const struct endpoints *first = transports.of;
    for (int i = first->local_count; i < first->count; i++) {
        const struct sluice_transport *transport = first->opened[i]->endpoint.transport;
        if (transport != &sm_between_jobs && open_endpoint(channel, transport) != SLUICE_OPEN_READY)
            report_warning(transport->name,
                           "for a further channel, %s; or lower --mca mpi_channels",
                           error_sentence(MPI_ERR_OTHER));
    }
    if (has_network(first) && !has_network(&transports.of[channel])) return MPI_ERR_OTHER;
    return write_contact(&transports.of[channel]);
}

static int widen_network(struct endpoints *endpoints) {
    for (int i = endpoints->local_count; i < endpoints->count; i++) {
        struct sluice_endpoint *endpoint = &endpoints->opened[i]->endpoint;
        if (!endpoint->transport->widen ||
            endpoint->transport->widen(endpoint) == SLUICE_OPEN_READY)
            continue;
        explain_failure(endpoint);
        return MPI_ERR_OTHER;
    }
    return write_contact(endpoints);
}

static struct sluice_endpoint *endpoint_between_jobs(const struct endpoints *endpoints) {
    struct sluice_endpoint *last = &endpoints->opened[endpoints->count - 1]->endpoint;
    return last->transport == &sm_between_jobs ? last : NULL;
}

int transports_open_network(int channel, const struct contact **contact) {
    struct endpoints *endpoints = &transports.of[channel];
    *contact = &endpoints->contact;
    if (channel == 0 && transports.core.one_host) {
        transports.core.one_host = false;
        for_each_channel (index, channels_open()) TRY(widen_network(&transports.of[index]));
    }
    if (!has_network(endpoints))
        TRY(channel == 0 ? open_first_network() : open_further_network(channel));
    transports.meets_other_jobs |= channel == 0;
    if (!transports.meets_other_jobs || endpoint_between_jobs(endpoints) ||
        !transport_is_allowed(sm_between_jobs.name))
        return MPI_SUCCESS;
    if (open_endpoint(channel, &sm_between_jobs) != SLUICE_OPEN_READY) return MPI_ERR_OTHER;
    return write_contact(endpoints);
}

void transports_init(const struct sluice_core *upcalls) {
    transports.core = *upcalls;
    transports.meets_other_jobs = false;
    services_provide(&transports.core);
}

void transports_on_question(question_answerer *answer) {
    transports.answer = answer;
}

bool transports_answer(int channel, struct sluice_peer asker, uint32_t subject) {
    return transports.answer && transports.answer(channel, asker, subject);
}

int transports_open(int channel) {
    struct endpoints *endpoints = &transports.of[channel];
    /* Open MPI makes users remember `self`; forgetting it is never what they meant. */
    if (open_endpoint(channel, &self_transport) != SLUICE_OPEN_READY) return MPI_ERR_OTHER;
    bool may_share = transport_is_allowed(sm_transport.name);
    if (may_share && boot.local_size > 1 &&
        open_endpoint(channel, &sm_transport) != SLUICE_OPEN_READY)
        return MPI_ERR_OTHER;
    endpoints->local_count = endpoints->count;
    if (channel > 0 || boot.size == 1 || (may_share && boot.host_count == 1)) return MPI_SUCCESS;
    TRY(open_first_network());
    return boot_publish_contact(&endpoints->contact);
}

bool transports_are_drained(int channel) {
    const struct endpoints *endpoints = &transports.of[channel];
    bool are_drained = true;
    for (int i = 0; i < endpoints->count; i++) {
        struct sluice_endpoint *endpoint = &endpoints->opened[i]->endpoint;
        if (endpoint->transport->is_drained)
            are_drained &= endpoint->transport->is_drained(endpoint);
    }
    return are_drained;
}

void transports_close(int channel) {
    struct endpoints *endpoints = &transports.of[channel];
    while (endpoints->count > 0) {
        struct open_endpoint *open = endpoints->opened[--endpoints->count];
        poller_remove(&engines[channel], &open->poller);
        open->endpoint.transport->close(&open->endpoint);
        free(open);
    }
    endpoints->local_count = 0;
    if (channel == 0) candidates_free();
}

struct sluice_endpoint *transport_for_local_peer(int channel, int peer) {
    const struct endpoints *endpoints = &transports.of[channel];
    if (peer == boot.rank) return &endpoints->opened[0]->endpoint;
    bool has_sm = endpoints->local_count > 1;
    return has_sm && peer_local_rank(peer) >= 0 ? &endpoints->opened[1]->endpoint : NULL;
}

void transports_mend(int channel) {
    const struct endpoints *endpoints = &transports.of[channel];
    if (endpoints->local_count > 1) sm_mend(&endpoints->opened[1]->endpoint);
}

struct sluice_endpoint *transport_by_preference(int channel, int preference) {
    const struct endpoints *endpoints = &transports.of[channel];
    int at = endpoints->local_count + preference;
    return at < endpoints->count ? &endpoints->opened[at]->endpoint : NULL;
}

int transport_preference(const struct sluice_endpoint *endpoint) {
    int preference = 0;
    for (const struct sluice_endpoint *each;
         (each = transport_by_preference(endpoint->channel, preference)) && each != endpoint;)
        preference++;
    return preference;
}

bool transport_for_questions(const struct sluice_endpoint *instead_of,
                             const struct contact *contact, struct route *route) {
    for (int i = transport_preference(instead_of) + 1;
         (route->endpoint = transport_by_preference(instead_of->channel, i)); i++)
        if (route->endpoint->transport == &tcp_transport)
            return find_in_contact(contact, tcp_transport.name, route);
    return false;
}

static bool leads_to(const struct contact *contact, struct route *route) {
    const struct sluice_transport *transport = route->endpoint->transport;
    return find_in_contact(contact, transport->name, route) &&
           (!transport->reaches ||
            transport->reaches(route->endpoint, route->address, route->address_size));
}

int transport_for_contact(int channel, int skipped, int peer, const struct contact *contact,
                          struct route *route) {
    route->endpoint = endpoint_between_jobs(&transports.of[channel]);
    if (route->endpoint && leads_to(contact, route)) return MPI_SUCCESS;
    for (int i = skipped; (route->endpoint = transport_by_preference(channel, i)); i++)
        if (leads_to(contact, route)) return MPI_SUCCESS;
    return error_raise(MPI_ERR_OTHER,
                       "no transport reaches rank %d with btl set to \"%s\"; allow one that both "
                       "ranks have, such as tcp",
                       peer_name(peer).rank, parameters.btl);
}
