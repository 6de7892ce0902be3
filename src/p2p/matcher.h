/* The two match queues of one context. A message may make the matcher before its team exists. */
#pragma once

#include "base/error.h"
#include "object/team.h"
#include "p2p/queue.h"
#include "p2p/transfer.h"

struct matcher {
    uint64_t context;
    struct channel *channel;
    /* Receives wait in a plain FIFO for as long as messages match its first. Then they are filed
     * in `posted`, so all of those are older than any in the FIFO. */
    struct transfer *fifo, **fifo_end;
    struct queue posted, unexpected;
    uint64_t turns;         /* receives filed so far */
    bool has_seen_wildcard; /* among its receives */
    int team_count;

    /* Standard sends in `unexpected` whose data is still at the sender. */
    uint32_t small_held, large_held;
    struct list holding; /* in the channel's `holding` while there are any */

    /* The RTS entries in `unexpected` by sender and token, once a cancellation has had to look
     * deep. */
    struct map rts_index;
    bool has_rts_index;

    struct map partition_turns; /* see partitioned.c */
};

/* Whether the program chose the tags; a communicator's other contexts follow its first. */
static inline bool context_is_programs(uint64_t context) {
    return context % 4 == 0;
}

int matcher_attach(struct team *team);
void matchers_close(struct channel *channel);

static inline int matcher_require(struct team *team) {
    return likely(team->matcher) ? MPI_SUCCESS : matcher_attach(team);
}

struct matcher *matcher_for_frame_slowly(struct channel *channel, uint64_t context);

static inline struct matcher *matcher_for_frame(struct channel *channel, uint64_t context) {
    struct matcher *recent = channel->recent_matcher;
    return likely(recent && recent->context == context)
               ? recent
               : matcher_for_frame_slowly(channel, context);
}

static inline bool envelope_matches(int source, int tag, int wanted_source, int wanted_tag) {
    return (likely(wanted_source == source) || wanted_source == MPI_ANY_SOURCE) &&
           (likely(wanted_tag == tag) || wanted_tag == MPI_ANY_TAG);
}

static inline bool matcher_has_receives(const struct matcher *matcher) {
    return matcher->fifo || matcher->posted.count;
}

static inline bool matcher_is_empty(const struct matcher *matcher) {
    return !matcher_has_receives(matcher) && !matcher->unexpected.count;
}

static inline void matcher_post(struct matcher *matcher, struct transfer *receive) {
    receive->phase = PHASE_POSTED;
    receive->next_in_fifo = NULL;
    *matcher->fifo_end = receive;
    matcher->fifo_end = &receive->next_in_fifo;
}

static inline struct transfer *matcher_leave_fifo(struct matcher *matcher,
                                                  struct transfer **place) {
    struct transfer *receive = *place;
    *place = receive->next_in_fifo;
    if (!*place) matcher->fifo_end = place;
    return receive;
}

/* Whether the oldest receive is the first in the FIFO, and matches a message. */
static inline bool matcher_fifo_matches(const struct matcher *matcher, int source, int tag) {
    const struct transfer *first = matcher->fifo;
    return first && !matcher->posted.count &&
           envelope_matches(source, tag, first->rank, first->tag);
}

struct transfer *matcher_search_posted(struct matcher *matcher, int source, int tag);

/* Takes the oldest receive that a message matches; NULL if there is none. */
static ALWAYS_INLINE struct transfer *matcher_take_posted(struct matcher *matcher, int source,
                                                          int tag) {
    if (likely(matcher_fifo_matches(matcher, source, tag)))
        return matcher_leave_fifo(matcher, &matcher->fifo);
    return matcher_search_posted(matcher, source, tag);
}

bool matcher_has_posted(struct matcher *matcher, int source, int tag);
void matcher_withdraw(struct matcher *matcher, struct transfer *receive);
int matcher_count_posted(const struct matcher *matcher);

struct entry *matcher_search_unexpected(struct matcher *matcher, int source, int tag);

/* The oldest message that a receive matches, or NULL. */
static inline struct entry *matcher_find_unexpected(struct matcher *matcher, int source, int tag) {
    return matcher->unexpected.count ? matcher_search_unexpected(matcher, source, tag) : NULL;
}
