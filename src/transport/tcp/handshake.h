/* How two endpoints come to share one socket.
 *
 *   caller                                            listener
 *   hello: both names, the channel, a challenge  ->
 *                                                <-   reply: a challenge, proof of the secret
 *   proof of the secret                          ->
 *                                                <-   reply: accepted or not
 *
 * The hello is signed too. It could be a replay, so it admits nobody. But it tells a rank of the
 * job, which may compute for hours before its next step, from a stranger, who is soon dismissed.
 *
 * When both call at once and both have sent their proofs, the call of the lower name wins.
 *
 * A question (transport/question.h) travels in the hello. The last reply then has the answer in its
 * proof, which is made in one of two roles. */
#pragma once

#include "os/auth.h"
#include "transport/tcp/tcp.h"

#define HELLO_MAGIC "Sluice\3"
#define ROLE_HELLO "tcp hello " SLUICE_VERSION
#define ROLE_LISTENER "tcp listener"
#define ROLE_CALLER "tcp caller"
#define ROLE_YES "tcp yes"
#define ROLE_NO "tcp no"
#define KEY_OF_CALLER "tcp records of the caller"
#define KEY_OF_LISTENER "tcp records of the listener"

/* A connection is encrypted if either end says one of the last two. */
enum tcp_encryption {
    ENCRYPTION_OPTIONAL,
    ENCRYPTION_REFUSED,
    ENCRYPTION_NEEDED,
    ENCRYPTION_ALWAYS
};

/* What one end wants of a connection. The proofs cover both ends' terms. */
struct tcp_terms {
    uint8_t encryption;
    uint8_t ciphers; /* from ciphers_available() */
};

struct tcp_terms tcp_terms_for(const struct tcp_endpoint *tcp, const struct address *remote);

struct tcp_hello {
    char magic[8];
    uint64_t from_job, to_job;
    int32_t from_rank, to_rank;
    int32_t channel;
    uint32_t timeout_s; /* the caller's btl_tcp_timeout */
    uint8_t challenge[AUTH_CHALLENGE_SIZE];
    uint32_t subject; /* of a question */
    uint16_t purpose;
    struct tcp_terms terms;
    uint8_t signature[AUTH_PROOF_SIZE]; /* of the fields above */
};

enum tcp_reply_status {
    REPLY_ACCEPTED = 1,
    REPLY_RETRY,         /* the hello is late or from an unknown job, or there is another socket */
    REPLY_REJECTED,      /* the hello is for another endpoint, or not signed with the secret */
    REPLY_NO_LINK,       /* the listener uses another transport, or its link has failed */
    REPLY_NO_DESCRIPTOR, /* the listener has too many open files */
};

struct tcp_reply {
    uint8_t status;
    uint8_t challenge[AUTH_CHALLENGE_SIZE];
    uint8_t proof[AUTH_PROOF_SIZE];
    struct tcp_terms terms;
};

/* What both proofs cover. */
struct tcp_transcript {
    struct tcp_hello hello;
    uint8_t challenge[AUTH_CHALLENGE_SIZE]; /* the listener's, like the terms */
    struct tcp_terms terms;
    uint8_t zeros[6]; /* in place of padding, which could hold anything */
};

enum handshake_input { INPUT_PARTIAL, INPUT_COMPLETE, INPUT_FAILED };

/* Reads no further than the message, since frames may follow it. `*have` is 0 between messages. */
static inline enum handshake_input handshake_read(int fd, void *message, size_t size,
                                                  size_t *have) {
    ssize_t received = socket_receive(fd, (char *)message + *have, size - *have);
    if (received < 0) return INPUT_FAILED;
    *have = (*have + received) % size;
    return received && !*have ? INPUT_COMPLETE : INPUT_PARTIAL;
}

/* A new socket always has room for a message, though a kernel short of memory takes it in parts. */
static inline bool handshake_write(int fd, const void *message, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t sent = socket_send(fd, (const char *)message + done, size - done);
        if (sent <= 0) return false;
        done += sent;
    }
    return true;
}
