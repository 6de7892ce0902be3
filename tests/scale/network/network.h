/* A model of a cluster's network, which plays the steps that the library emits for a collective.
 *
 * It is LogGP with queues. A rank's core pays an overhead for each message that it sends or
 * receives, and copies and reduces at a fixed rate. A message then queues at the sender's card,
 * crosses the network after a fixed latency, and queues at the receiver's card. The switches are
 * never congested. Times are in microseconds, and rates in bytes for each microsecond. */
#pragma once

#include "coll/collective.h"

struct cluster {
    int hosts, ranks_per_host,
        cards; /* ranks fill the hosts in order, and share the cards evenly */
    double latency, overhead;
    double card_gap;  /* between the starts of two messages on one card */
    double card_rate; /* in each direction */
    double core_rate;
    int64_t eager_limit; /* A message up to here is copied at both ends. A longer one is not, but
                          * waits for its receive, and for a round trip. */
};

/* What one rank does, as far as it takes time. */
struct action {
    enum { ACTION_SEND, ACTION_RECEIVE, ACTION_WORK, ACTION_WAIT, ACTION_AWAIT } kind;
    bool is_watched;
    int peer; /* a rank */
    int64_t bytes;
};

struct script {
    struct action *actions;
    size_t count;
    int64_t host_bytes; /* the size of the steps within the host, which are not played */
};

struct network_figures {
    double time;        /* until the last rank is done */
    int hops;           /* messages in the longest chain, each sent after the one before arrived */
    int64_t card_bytes; /* through the busiest card, in its busier direction */
    int connections;    /* of the busiest rank */
};

static inline int cluster_card(const struct cluster *cluster, int rank) {
    int index = rank % cluster->ranks_per_host;
    return rank / cluster->ranks_per_host * cluster->cards +
           index * cluster->cards / cluster->ranks_per_host;
}

/* Plays the scripts of ranks 0, `stride`, 2 * `stride` and so on, whose peers must be among them.
 * Each stands for `weight` ranks that do the same on its card at the same time. It ends the program
 * if a message is not received with its own size, or if the ranks deadlock. */
struct network_figures network_play(const struct cluster *cluster, const struct script *scripts,
                                    int stride, int weight);

/* scripts.c: the library's side. */

void library_open(const struct cluster *cluster);
void library_close(void);
/* `bytes` is the vector of a broadcast or reduction, and otherwise one block. The root is rank 0.
 * The caller frees `actions`. */
struct script script_of(int rank, enum collective_kind kind, int64_t bytes);
/* Prints the messages that a rank sends, within its host too, and their bytes, for a job that uses
 * no shared memory for collectives. */
void print_counts(int rank, enum collective_kind kind, int64_t bytes);
