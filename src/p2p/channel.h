/* A channel is all the mutable state of messaging for the communicators that use it: links, match
 * queues, a request pool, counters, and one endpoint of each transport. It is under the lock of its
 * engine (progress/engine.h), so threads on different channels share nothing on a message's way.
 *
 * Every member of a communicator uses the channel of the same number for it; see comm/context.h. */
#pragma once

#include "base/map.h"
#include "object/team.h"
#include "observe/counters.h"
#include "request/pool.h"
#include "sluice/transport.h"

enum { RECENT_LINKS = 256 };

struct channel {
    OWN_LINE struct engine *engine; /* NULL until the channel is open */
    struct request_pool *pool;
    struct counters *counters;
    bool is_ready; /* its endpoints have opened too */

    /* A link is made on first use, so these grow with the peers that this rank talks to. */
    struct list links;
    struct map links_by_peer;
    int forgiven_links;    /* see `is_forgiven` in link.h */
    bool knows_faults;     /* a loss or a revocation, so operations are checked; see failure.h */
    struct list congested; /* links with something queued */
    struct poller congestion_poller;
    struct list unwired; /* links that wait for their peer's contact; see wireup.c */
    struct task wireup, failure;
    /* See route.c. */
    struct map hosts_with_dead_routes;
    int open_questions;

    struct map matchers; /* by context */
    struct matcher *recent_matcher;

    struct list awaiting_cts; /* sends whose receiver has only the envelope */
    int library_rendezvous;   /* those of them that belong to collectives */
    int shm_waits;            /* collective requests that wait for a store to shared memory */
    uint64_t shm_waits_ended; /* to the stall detector, each is movement, as a frame is */
    struct map withdrawn;     /* by token, cancelled sends that their receiver may still know of */
    _Atomic bool *cancel_races; /* see cancel_race.h; mapped on first use */
    int64_t sends_pending;      /* queued, awaiting CTS or moving */
    int64_t receives_moving;    /* that have answered an RTS */
    int64_t bulks_moving;       /* transfers that a transport is carrying without frames */

    /* Long eager messages since the poll of that number; see prefers_bulk() in send.c. */
    int64_t burst_bytes;
    unsigned burst_poll;

    /* The channel's share of the budget, and how much of that is in use; see credit.c. */
    int64_t allowance, committed;

    /* See backlog.c. */
    struct list holding; /* matchers with standard sends that could be fetched */
    struct task small_fetcher, hold_warner, envelope_warner;
    struct timer bulk_fetcher, large_fetcher, hold_timer;
    bool any_left_since_hold, has_warned_of_envelopes;

    /* See device.c. */
    struct list device_pulls;
    struct poller device_poller;
    struct timer import_timer;
    int device_pipelines;

    /* See burst.c. */
    struct timer trim_timer;
    int64_t burst_peak;
    bool trim_is_due;

    /* See buffered.c. */
    struct bsend_block *sent_blocks;
    struct task block_sweeper;

    /* A cache before `links_by_peer`, indexed by the low bits of the peer; see link_find(). */
    struct link *recent_links[RECENT_LINKS];
};

extern HIDDEN struct channel channels[CHANNEL_LIMIT];

struct frame_queue {
    struct list frames;
    struct task handler;
};

/* What messaging has for the process as a whole. It is written under the whole process, unless a
 * field says otherwise. */
struct messaging {
    int channel_limit;     /* how many channels this rank spreads new communicators over */
    bool is_closing;       /* the program has sent all that it will */
    bool has_ended;        /* the links are closed for good, and no new one is accepted */
    bool buffers_large;    /* a stall has shown that the program relies on it */
    struct map lost_peers; /* by peer, the cause as text */
    int deaths;            /* how many of those in boot/deaths.h have taken effect */
    /* comm/'s; see comm/faults.c. */
    void (*on_loss)(void);
    bool (*on_recovery_frame)(int peer, const struct sluice_frame *frame, const void *payload);
    bool (*on_stall_frame)(int peer, const struct sluice_frame *frame, const void *payload);
    /* Frames and contacts that need the whole process. Under channel 0's lock. */
    struct frame_queue deferred;
    struct frame_queue for_detector; /* the stall detector's, which wait for the program */
};

extern HIDDEN struct messaging messaging;

static inline struct channel *team_channel(const struct team *team) {
    return &channels[team->channel];
}

static inline int channel_index(const struct channel *channel) {
    return channel->engine->index;
}
