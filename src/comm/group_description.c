/* The jobs' secret tokens are encrypted on every hop, because a transport does not encrypt.
 *
 * A process closes its links to a job that none of its groups contains any more, and does not wait
 * for the other end. So when two processes connect again, one may hold a link that the other has
 * closed, with the news still on its way. To find such links, each member lists the jobs that it
 * still knows. */
#include "comm/group_description.h"

#include "boot/peer.h"
#include "coll/coll.h"
#include "p2p/p2p.h"
#include "transport/transport.h"

#include <stdlib.h>
#include <string.h>

enum { TAG_ENTRY, TAG_JOBS };

/* Its tail follows it: the member's contact, and the jobs that it knows. */
struct member_entry {
    uint64_t job, host, handshake;
    int64_t rank;
    uint32_t contact_size, acquaintance_count;
};

static size_t entry_tail_size(const struct member_entry *entry) {
    return entry->contact_size + entry->acquaintance_count * sizeof(struct acquaintance);
}

void group_description_free(struct group_description *description) {
    free(description->members.bytes);
    free(description->jobs.bytes);
    *description = (struct group_description){0};
}

static const struct job_identity *find_job(const struct group_description *description,
                                           uint64_t id) {
    const struct job_identity *jobs = (const struct job_identity *)description->jobs.bytes;
    for (size_t i = 0; i < description->jobs.size / sizeof *jobs; i++)
        if (jobs[i].id == id) return &jobs[i];
    return NULL;
}

static int add_member(struct group_description *description, int peer,
                      const struct member_entry *entry, const struct byte_string *tail) {
    TRY(byte_string_append(&description->members, entry, sizeof *entry));
    TRY(byte_string_append(&description->members, tail->bytes, tail->size));
    if (find_job(description, entry->job)) return MPI_SUCCESS;
    struct job_identity job;
    peer_job_identity(peer, &job);
    return byte_string_append(&description->jobs, &job, sizeof job);
}

static int describe_self(uint64_t handshake, struct member_entry *entry, struct byte_string *tail) {
    const struct contact *contact;
    TRY(transports_open_network(0, &contact));
    *entry = (struct member_entry){boot.job, peer_host(boot.rank), handshake, boot.rank,
                                   .contact_size = (uint32_t)contact->size};
    TRY(byte_string_append(tail, contact->bytes, contact->size));
    struct acquaintance known;
    for (int cursor = 0; peers_next_acquaintance(&cursor, &known); entry->acquaintance_count++)
        TRY(byte_string_append(tail, &known, sizeof known));
    return MPI_SUCCESS;
}

static int send_entry(struct team *team, int leader, const struct member_entry *entry,
                      const struct byte_string *tail) {
    TRY(p2p_send(team, buffer_of_bytes(entry, sizeof *entry), leader, TAG_ENTRY, SEND_STANDARD));
    return p2p_send(team, buffer_of_bytes(tail->bytes, (int64_t)tail->size), leader, TAG_ENTRY,
                    SEND_STANDARD);
}

static int receive_entry(struct team *team, int rank, struct group_description *description,
                         struct byte_string *tail) {
    struct member_entry entry;
    TRY(p2p_recv(team, buffer_of_bytes(&entry, sizeof entry), rank, TAG_ENTRY, NULL));
    TRY(byte_string_allocate(tail, entry_tail_size(&entry)));
    TRY(p2p_recv(team, buffer_of_bytes(tail->bytes, (int64_t)tail->size), rank, TAG_ENTRY, NULL));
    return add_member(description, group_peer(team->group, rank), &entry, tail);
}

int group_description_gather(struct team *team, int leader, uint64_t handshake,
                             struct group_description *description) {
    struct member_entry own = {0};
    struct byte_string own_tail = {0}, tail = {0};
    int error = team_agree_on_error(team, describe_self(handshake, &own, &own_tail));
    if (!error && team->rank != leader) error = send_entry(team, leader, &own, &own_tail);
    for (int rank = 0; !error && team->rank == leader && rank < team->size; rank++)
        error = rank == leader ? add_member(description, boot.rank, &own, &own_tail)
                               : receive_entry(team, rank, description, &tail);
    free(own_tail.bytes);
    free(tail.bytes);
    return error;
}

int group_description_swap(struct leader_link *link, const struct group_description *own,
                           struct group_description *other) {
    struct byte_string out = {0}, in = {0};
    TRY(link->swap(link, own->members.bytes, own->members.size, &other->members));
    int error = byte_string_seal(&out, link->key, own->jobs.bytes, own->jobs.size);
    if (!error) error = link->swap(link, out.bytes, out.size, &in);
    if (!error) error = byte_string_unseal(&other->jobs, link->key, &in);
    free(out.bytes);
    free(in.bytes);
    return error;
}

static int send_jobs(struct team *team, const struct byte_string *jobs,
                     struct byte_string *sealed) {
    for (int rank = 0; rank < team->size; rank++) {
        if (rank == team->rank) continue;
        TRY(byte_string_seal(sealed, peer_secret(group_peer(team->group, rank)), jobs->bytes,
                             jobs->size));
        TRY(p2p_send(team, buffer_of_bytes(sealed->bytes, (int64_t)sealed->size), rank, TAG_JOBS,
                     SEND_STANDARD));
    }
    return MPI_SUCCESS;
}

static int receive_jobs(struct team *team, int leader, uint64_t size, struct byte_string *jobs,
                        struct byte_string *sealed) {
    TRY(byte_string_allocate(sealed, size + AUTH_SEAL_OVERHEAD));
    TRY(p2p_recv(team, buffer_of_bytes(sealed->bytes, (int64_t)sealed->size), leader, TAG_JOBS,
                 NULL));
    return byte_string_unseal(jobs, peer_secret(group_peer(team->group, leader)), sealed);
}

int group_description_share(struct team *team, int leader, struct group_description *description) {
    uint64_t size = description->jobs.size;
    TRY(coll_bcast(team, buffer_of_bytes(&size, sizeof size), leader));
    TRY(byte_string_share(team, leader, &description->members));
    struct byte_string sealed = {0};
    int error = team->rank == leader
                    ? send_jobs(team, &description->jobs, &sealed)
                    : receive_jobs(team, leader, size, &description->jobs, &sealed);
    free(sealed.bytes);
    return error;
}

/* The number of the member's handshake since which it has known this job, or UINT64_MAX. */
static uint64_t known_since(const struct member_entry *entry, const uint8_t *tail) {
    for (size_t i = 0; i < entry->acquaintance_count; i++) {
        struct acquaintance known;
        memcpy(&known, tail + entry->contact_size + i * sizeof known, sizeof known);
        if (known.job == boot.job) return known.since;
    }
    return UINT64_MAX;
}

/* Makes a peer of the member whose entry starts at `*offset`, and moves the offset past it. */
static int admit_member(const struct group_description *description, uint64_t handshake,
                        size_t *offset, int *peer) {
    struct member_entry entry;
    size_t left = description->members.size - *offset;
    if (left < sizeof entry) return error_malformed();
    memcpy(&entry, description->members.bytes + *offset, sizeof entry);
    const uint8_t *tail = description->members.bytes + *offset + sizeof entry;
    const struct job_identity *job = find_job(description, entry.job);
    if (entry.contact_size > CONTACT_LIMIT || entry_tail_size(&entry) > left - sizeof entry ||
        !job || entry.rank < 0 || entry.rank >= job->size)
        return error_malformed();
    *offset += sizeof entry + entry_tail_size(&entry);
    TRY(peers_add_job(job, handshake, peer));
    *peer += (int)entry.rank;
    bool is_stale = peer_has_forgotten(*peer, known_since(&entry, tail));
    TRY(peer_introduce(*peer, entry.host, entry.handshake, tail, entry.contact_size));
    if (is_stale) p2p_disconnect(*peer);
    return MPI_SUCCESS;
}

int group_description_admit(const struct group_description *description, uint64_t handshake,
                            struct session *session, struct group **made) {
    struct series peers = {0};
    int error = MPI_SUCCESS, peer = -1;
    for (size_t offset = 0; offset < description->members.size && !error;) {
        error = admit_member(description, handshake, &offset, &peer);
        if (!error) series_append(&peers, peer);
    }
    if (error) series_free(&peers);
    return error ? error : group_make(&peers, session, made);
}
