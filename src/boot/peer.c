/* The table of peers. This job's ranks need no entry: `boot` knows them. */
#include "boot/peer.h"

#include "base/error.h"
#include "os/auth.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

struct other_rank {
    uint64_t host;
    /* The number of the latest handshake that introduced it, as that rank counts its handshakes. */
    uint64_t handshake;
    size_t contact_size;
    uint8_t contact[];
};

struct other_job {
    struct other_job *next; /* in order of `first` */
    struct job_identity identity;
    int first, size;
    uint64_t since;     /* the first handshake that made it known, by the count of this process */
    int64_t references; /* one for each member of each group */
    uint8_t key[JOB_SECRET_SIZE];
    struct other_rank *members[]; /* NULL for a rank that was never introduced */
};

static struct other_job *other_jobs;
static int *local_peers; /* in rising order; NULL if the whole job is local */

static bool is_ours(int peer) {
    return peer < boot.size;
}

/* For a peer of another job. */
static struct other_job *job_of(int peer) {
    struct other_job *job = other_jobs;
    while (peer - job->first >= job->size) job = job->next;
    return job;
}

static struct other_job *job_find(uint64_t id) {
    struct other_job *job = other_jobs;
    while (job && job->identity.id != id) job = job->next;
    return job;
}

static const struct other_rank *member_of(int peer) {
    const struct other_job *job = job_of(peer);
    return job->members[peer - job->first];
}

struct sluice_peer peer_name(int peer) {
    if (is_ours(peer)) return (struct sluice_peer){boot.job, peer};
    const struct other_job *job = job_of(peer);
    return (struct sluice_peer){job->identity.id, peer - job->first};
}

int peer_find(struct sluice_peer name) {
    if (name.rank < 0) return -1;
    if (name.job == boot.job) return is_ours(name.rank) ? name.rank : -1;
    const struct other_job *job = job_find(name.job);
    bool is_known = job && name.rank < job->size && job->members[name.rank];
    return is_known ? job->first + name.rank : -1;
}

static int compare_ints(const void *left, const void *right) {
    return *(const int *)left - *(const int *)right;
}

int peer_local_rank(int peer) {
    if (!is_ours(peer)) return -1;
    if (!local_peers) return peer;
    const int *found =
        bsearch(&peer, local_peers, (size_t)boot.local_size, sizeof peer, compare_ints);
    return found ? (int)(found - local_peers) : -1;
}

int peer_of_local_rank(int local_rank) {
    return local_peers ? local_peers[local_rank] : local_rank;
}

uint64_t peer_host(int peer) {
    if (!is_ours(peer)) return member_of(peer)->host;
    return boot.job + (local_peers ? (uint64_t)rank_map_host(&boot.map, peer) : 0);
}

void peer_contact(int peer, struct contact *contact) {
    const struct other_rank *member = member_of(peer);
    contact->size = member->contact_size;
    memcpy(contact->bytes, member->contact, member->contact_size);
}

bool peer_is_known(int peer) {
    const struct other_job *job = other_jobs;
    while (job && peer - job->first >= job->size) job = job->next;
    return is_ours(peer) || (job && peer >= job->first);
}

const uint8_t *peer_secret(int peer) {
    return is_ours(peer) ? boot.secret : job_of(peer)->key;
}

bool peers_include_other_jobs(void) {
    for (const struct other_job *job = other_jobs; job; job = job->next)
        if (job->references > 0) return true;
    return false;
}

void peer_job_identity(int peer, struct job_identity *identity) {
    if (is_ours(peer)) {
        *identity = (struct job_identity){.id = boot.job, .size = boot.size};
        auth_derive(identity->token, boot.secret, "job token", &boot.job, sizeof boot.job);
    } else {
        *identity = job_of(peer)->identity;
    }
}

static void derive_key(struct other_job *job) {
    struct job_identity own;
    peer_job_identity(boot.rank, &own);
    const struct job_identity *low = own.id < job->identity.id ? &own : &job->identity;
    const struct job_identity *high = low == &own ? &job->identity : &own;
    auth_derive(job->key, low->token, "pair of jobs", high->token, sizeof high->token);
}

static int job_add(const struct job_identity *identity, uint64_t handshake, int *first) {
    /* The lowest gap that fits, so that spawning over and over keeps peer numbers small. */
    struct other_job **link = &other_jobs;
    for (*first = boot.size; *link && (*link)->first - *first < identity->size;
         link = &(*link)->next)
        *first = (*link)->first + (*link)->size;
    if (identity->size > INT_MAX - *first)
        return error_raise(MPI_ERR_OTHER, "too many processes are connected; disconnect some");
    struct other_job *job = calloc(1, sizeof *job + (size_t)identity->size * sizeof *job->members);
    if (!job) return error_no_memory("the processes of another job");
    *job = (struct other_job){*link, *identity, .first = *first, .size = (int)identity->size,
                              .since = handshake};
    derive_key(job);
    boot_note_connection(identity->id, true);
    *link = job;
    return MPI_SUCCESS;
}

int peers_add_job(const struct job_identity *identity, uint64_t handshake, int *first) {
    struct other_job *job = job_find(identity->id);
    bool is_own = identity->id == boot.job;
    if (!job && !is_own && identity->size > 0) return job_add(identity, handshake, first);
    if (identity->size <= 0 || identity->size != (job ? job->size : boot.size))
        return error_raise(MPI_ERR_OTHER, "the other side gave a job a wrong size");
    if (job && handshake < job->since) job->since = handshake;
    *first = job ? job->first : 0;
    return MPI_SUCCESS;
}

int peer_introduce(int peer, uint64_t host, uint64_t handshake, const void *contact, size_t size) {
    if (is_ours(peer)) return MPI_SUCCESS;
    struct other_rank *member = malloc(sizeof *member + size);
    if (!member) return error_no_memory("the address of a process");
    *member = (struct other_rank){host, handshake, size};
    memcpy(member->contact, contact, size);
    struct other_job *job = job_of(peer);
    free(job->members[peer - job->first]);
    job->members[peer - job->first] = member;
    return MPI_SUCCESS;
}

bool peers_next_acquaintance(int *cursor, struct acquaintance *acquaintance) {
    const struct other_job *job = other_jobs;
    while (job && job->first <= *cursor) job = job->next;
    if (!job) return false;
    *cursor = job->first;
    *acquaintance = (struct acquaintance){job->identity.id, job->since};
    return true;
}

bool peer_has_forgotten(int peer, uint64_t since) {
    return !is_ours(peer) && member_of(peer) && since > member_of(peer)->handshake;
}

bool peers_find_unused_job(int *first, int *size) {
    for (const struct other_job *job = other_jobs; job; job = job->next) {
        if (job->references > 0) continue;
        *first = job->first;
        *size = job->size;
        return true;
    }
    return false;
}

void peers_forget_job(int first) {
    struct other_job **link = &other_jobs;
    while ((*link)->first != first) link = &(*link)->next;
    struct other_job *job = *link;
    *link = job->next;
    boot_note_connection(job->identity.id, false);
    for (int rank = 0; rank < job->size; rank++) free(job->members[rank]);
    free(job);
}

static void count_references(const struct series *peers, int change) {
    for (int i = 0; other_jobs && i < peers->count; i++) {
        int peer = series_at(peers, i);
        if (!is_ours(peer)) job_of(peer)->references += change;
    }
}

void peers_retain(const struct series *peers) {
    count_references(peers, 1);
}

void peers_release(const struct series *peers) {
    count_references(peers, -1);
}

int peers_init(void) {
    if (boot.local_size == boot.size) return MPI_SUCCESS;
    local_peers = malloc((size_t)boot.local_size * sizeof *local_peers);
    if (!local_peers) return error_no_memory("the table of peers");
    int count = 0;
    rank_map_for_each (peer, &boot.map, boot.host) local_peers[count++] = peer;
    return MPI_SUCCESS;
}

void peers_finalize(void) {
    while (other_jobs) peers_forget_job(other_jobs->first);
    free(local_peers);
    local_peers = NULL;
}
