/* A rank's figures for --stats, --report and --trace. They live in a memfd that the rank's agent
 * made, so the agent has them however the rank ends; without mpirun the rank makes its own. Only
 * the rank writes, holding the whole process, and pages that it never touches cost nothing.
 *
 *   | struct ledger | a ledger_peer for each slot | a ring of ledger_events |
 *
 * Times are nanoseconds of the host's monotonic clock. */
#pragma once

#include "observe/counters.h"

#include <sys/types.h>

enum {
    LEDGER_CALLS = 1024, /* more than MPI has functions */
    LEDGER_NAMES = 256,  /* what a uint8_t can number */
    LEDGER_LANES = 256,
    LEDGER_ARRIVALS = 1024,
    LEDGER_SIZES = 48,
    LEDGER_SUSPECTS = 8,
    LEDGER_SITES = 2048,
    LEDGER_OBJECTS = 32,
    TINY_MESSAGE = 256, /* bytes; what is under this costs by its number, and not by its size */
};

/* The slots after those of the job's own ranks. */
enum { SLOT_OTHER_JOBS, SLOT_ANYONE, EXTRA_SLOTS };

enum pool_number {
#define COUNTER(name, help)
#define GAUGE(name, help) POOL_##name,
#include "observe/counters.def"
#undef GAUGE
    POOL_COUNT
};

static inline const struct gauge *pool_gauge(const struct counters *all, int pool) {
    static const uint16_t offsets[] = {
#define GAUGE(name, help) offsetof(struct counters, name),
#include "observe/counters.def"
#undef COUNTER
#undef GAUGE
    };
    return (const struct gauge *)((const char *)all + offsets[pool]);
}

/* All calls of one MPI function. */
struct ledger_call {
    char name[48];
    int64_t count, ns, waited_ns, sent, received;
};

/* The calls of one MPI function from one place in the program. Number 0 takes those that have no
 * known place, or no room. Only the head looks up source lines, and only the few that it shows. */
struct ledger_site {
    uint64_t address; /* of the call, as its object was linked */
    uint32_t call, object;
    int64_t ns, waited_ns, sent;
    int64_t tiny; /* calls that sent some data, but less than TINY_MESSAGE */
};

/* A program or library that has call sites. */
struct ledger_object {
    char path[512];
};

/* What a rank had to run on. */
struct ledger_cpus {
    uint64_t mask_hash; /* ranks of a host with the same CPUs have the same; 0 if unknown */
    int32_t count;      /* CPUs that any of its threads may use */
    int32_t on_host;    /* CPUs that the host's ranks have between them */
    int32_t threads;    /* that OMP_NUM_THREADS asks for, as far as they exist */
};

/* Of a communicator or a transport. Number 0 is empty. */
struct ledger_name {
    char text[128];
};

struct ledger_peer {
    int64_t messages, bytes;        /* to it */
    int64_t fetches, fetched_bytes; /* from it, by one-sided operations */
    int64_t waited_ns;              /* for it */
    int32_t slot;                   /* only in a record */
    uint8_t transport;              /* a name, once a link is open */
};

/* Where a pool stood highest. */
struct ledger_peak {
    uint16_t call;
    uint8_t comm;
    bool has_sender;
    int32_t slot, tag; /* of whom most of it came from; the tag is negative for a collective */
};

/* When this rank entered a blocking collective. Every member derives the same key for it. */
struct ledger_arrival {
    uint64_t key;
    int64_t ns;
    int32_t members, call;
};

/* One call. */
struct ledger_event {
    int64_t begun_ns, ended_ns, sent, received;
    int32_t slot, tag; /* negative if it has none */
    uint16_t call;
    uint8_t lane, comm;
    bool is_unfinished;
};

/* A lane holds the call that one thread is in. */
struct ledger_lane {
    struct ledger_event event; /* `begun_ns` is 0 between calls */
    int64_t charged_ns;        /* up to when its wait is accounted for */
    uint32_t site, suspect_count;
    int32_t suspects[LEDGER_SUSPECTS]; /* the slots that it waits for */
};

struct ledger_summary {
    int64_t rank_count, event_capacity; /* set by the agent */
    int64_t begun_ns, ended_ns;         /* `ended_ns` is 0 while the rank is in MPI */
    uint64_t call_count, name_count, lane_count, arrival_count, site_count, object_count;
    uint64_t event_count;        /* ever; the ring has the latest */
    int64_t sizes[LEDGER_SIZES]; /* messages of 0 bytes, 1, 2 to 3, 4 to 7 and so on */
    struct ledger_cpus cpus;
    struct counters counters;
    struct ledger_peak peaks[POOL_COUNT];
};

struct ledger {
    struct ledger_summary summary;
    struct ledger_call calls[LEDGER_CALLS];
    struct ledger_name names[LEDGER_NAMES];
    struct ledger_lane lanes[LEDGER_LANES];
    struct ledger_arrival arrivals[LEDGER_ARRIVALS];
    struct ledger_site sites[LEDGER_SITES];
    struct ledger_object objects[LEDGER_OBJECTS];
    struct ledger_peer peers[];
};

static inline size_t ledger_size(int64_t rank_count, int64_t event_capacity) {
    return sizeof(struct ledger) + (rank_count + EXTRA_SLOTS) * sizeof(struct ledger_peer) +
           event_capacity * sizeof(struct ledger_event);
}

static inline struct ledger_event *ledger_events(struct ledger *ledger) {
    return (struct ledger_event *)&ledger->peers[ledger->summary.rank_count + EXTRA_SLOTS];
}

/* A memfd that holds an empty ledger, or -1 with errno. */
int ledger_create(int64_t rank_count, int64_t event_capacity);
/* One rank's share of the events that a job's trace may have. */
int64_t ledger_event_share(int64_t limit, int64_t rank_count);

struct memory_sample {
    int64_t ns, resident, pools; /* `resident` is 0 if the process has gone */
};

struct memory_sample ledger_sample(pid_t pid, const struct counters *of_process);

/* A record is a ledger without its unused parts: this heading, and then its calls, names, arrivals,
 * sites, objects, peers, samples and events. */
struct record_heading {
    struct ledger_summary summary;
    uint64_t peer_count, sample_count, kept_events;
    int32_t has_finalized;
    int32_t last_call; /* in which it ended, or -1 */
};

/* The malloc'ed record of a rank that has ended, or NULL. It ends the calls that are still open. */
void *ledger_record(struct ledger *ledger, const struct memory_sample *samples, size_t sample_count,
                    size_t *size);

/* The rank does these two as it goes, and the agent for a rank that died in a call. They trust no
 * number in the lane, since a program that crashes may have written over it. */
void ledger_charge_wait(struct ledger *ledger, struct ledger_lane *lane, int64_t now);
void ledger_end_call(struct ledger *ledger, struct ledger_lane *lane, int64_t now);
