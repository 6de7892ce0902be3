/* The processes that this one knows. A peer is a (job, rank) pair, numbered locally: the ranks of
 * this job are peers 0 to size - 1, and each job met by spawn or connect takes a further range. */
#pragma once

#include "base/series.h"
#include "boot/boot.h"
#include "sluice/transport.h"

/* The same in every process, unlike the peer's number. */
struct sluice_peer peer_name(int peer);
/* The number of a named process, or -1 if its job is unknown here. */
int peer_find(struct sluice_peer name);
/* The peer's local rank if it shares this rank's segment, or else -1. */
int peer_local_rank(int peer);
/* The reverse of peer_local_rank(). */
int peer_of_local_rank(int local_rank);
/* Equal for peers that share a segment, and the same value in every process. */
uint64_t peer_host(int peer);
/* For a peer of another job, which a handshake has introduced. */
void peer_contact(int peer, struct contact *contact);
/* False once the peer's job has been forgotten. */
bool peer_is_known(int peer);
/* The key that this process and the peer share, to prove themselves to each other. */
const uint8_t *peer_secret(int peer);
/* Whether any process of another job is connected. */
bool peers_include_other_jobs(void);

/* What a process must learn about another job. Two jobs derive their key from both tokens, so a
 * third can introduce them; neither learns the key that the other uses among its own ranks. */
struct job_identity {
    uint64_t id;
    int64_t size;
    uint8_t token[JOB_SECRET_SIZE];
};

void peer_job_identity(int peer, struct job_identity *identity);

/* A job that this process knows. `since` is the number of the handshake that made it known; a
 * process counts its handshakes from 1. */
struct acquaintance {
    uint64_t job, since;
};

/* Makes a job known, if it is not yet, and gives the peer number of its rank 0. */
int peers_add_job(const struct job_identity *identity, uint64_t handshake, int *first);
/* Records how to reach a peer of another job. `handshake` is by the peer's count. */
int peer_introduce(int peer, uint64_t host, uint64_t handshake, const void *contact, size_t size);
/* Walks the other jobs. `*cursor` starts at 0. */
bool peers_next_acquaintance(int *cursor, struct acquaintance *acquaintance);
/* Whether the peer has forgotten this job since the two last met. `since` is the handshake from
 * which the peer now knows this job, by the peer's count. */
bool peer_has_forgotten(int peer, uint64_t since);
/* Finds another job that is in no group. Close its links, then forget it. */
bool peers_find_unused_job(int *first, int *size);
void peers_forget_job(int first);

/* A group keeps the jobs of its members known. */
void peers_retain(const struct series *peers);
void peers_release(const struct series *peers);

int peers_init(void);
void peers_finalize(void);
