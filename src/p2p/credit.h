/* The receiver's budget for unexpected messages, and the credit that it lends to senders. */
#pragma once

#include "p2p/link.h"

enum {
    /* The credit that each link starts with, which the budget does not pay for. */
    FIRST_CREDIT = 4096,
    MESSAGE_OVERHEAD = 128, /* what keeping a message costs besides its data */
};

static inline int64_t credit_cost(int64_t size) {
    return size + MESSAGE_OVERHEAD;
}

/* Returns what is owed, and fits the window to the link's share. `wanted` is the cost of a
 * message that found too little credit, or 0. */
void credit_settle(struct link *link, int64_t wanted);

/* Whether, with `cost` added, the peer is owed enough credit to be worth a frame. */
static inline bool credit_is_due(const struct link *link, int64_t cost) {
    return 4 * (link->owed + cost) >= link->window;
}

/* An eager message met its receive, so it cost no memory. */
static inline void credit_owe(struct link *link, int64_t cost) {
    link->owed += cost;
    if (unlikely(credit_is_due(link, 0))) credit_settle(link, 0);
}

/* An eager message is being kept. */
void credit_keep(struct link *link, int64_t cost);
/* Takes room in the budget for something that no credit has paid for; false if there is none. */
bool credit_take_room(struct channel *channel, int64_t cost);
/* Something kept for `peer` is gone. */
void credit_release(struct channel *channel, int peer, int64_t cost);

void credit_open(struct link *link);
/* Takes back all that was lent to a peer that will send no more. */
void credit_reclaim(struct link *link);
void credit_close(struct link *link);

void budget_init(void);
int64_t budget_limit(void);

/* The rest needs the whole process. This takes back what the channels have drawn and do not use. */
void budget_gather(void);
/* Whether so many doublings of the budget would make room for `cost`. */
bool budget_could_fit(int64_t cost, int doublings);
/* Doubles the budget; false at pml_unexpected_max. */
bool budget_raise(void);
