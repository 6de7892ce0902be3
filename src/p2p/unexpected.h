/* Messages that arrive before their receive. */
#pragma once

#include "p2p/matcher.h"
#include "p2p/transfer.h"

/* A message that has left its matcher. */
struct envelope {
    int source, tag;
    struct arrival arrival;
};

void unexpected_keep_eager(struct matcher *matcher, struct link *link,
                           const struct sluice_frame *frame, const void *payload);
void unexpected_keep_rts(struct matcher *matcher, struct link *link,
                         const struct sluice_frame *frame, const struct rts *rts,
                         const void *extra);

/* The oldest message that a receive matches, or NULL. With `will_take` its sender can no longer
 * cancel it, and the caller must take it. */
struct entry *unexpected_find_slowly(struct matcher *matcher, int source, int tag, bool will_take);

static inline struct entry *unexpected_find(struct matcher *matcher, int source, int tag,
                                            bool will_take) {
    struct entry *entry = matcher_find_unexpected(matcher, source, tag);
    if (likely(!entry || !(entry->arrival.flags & RTS_CANCELLABLE))) return entry;
    return unexpected_find_slowly(matcher, source, tag, will_take);
}

struct envelope unexpected_take(struct matcher *matcher, struct entry *entry);
/* Matches the message with `receive`, which completes now or once the data is here. */
void unexpected_claim(struct envelope envelope, struct transfer *receive);
/* For messages that will never be received: their senders may complete. */
void unexpected_drop_all(struct matcher *matcher);

void unexpected_on_cancel(struct link *link, const struct sluice_frame *frame);

/* Whether the entry is a standard send whose data is still at its sender. */
static inline bool unexpected_is_fetchable(const struct entry *entry) {
    return entry->arrival.state != ARRIVAL_KEPT && !(entry->arrival.flags & RTS_SYNCHRONOUS);
}

int unexpected_sender(const struct entry *entry);
/* Fetches such an entry's data into the budget; false if there is no room. */
bool unexpected_fetch(struct matcher *matcher, struct entry *entry);
