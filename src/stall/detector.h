/* The parts of the stall detector, and all of its state. It belongs to the process, runs from a
 * timer and from its own frames, holds the whole process while it runs, and sees messaging only
 * through p2p/inspect.h.
 *
 *   stall.c     the timer, and the frames that come in
 *   snapshot.c  what this rank is doing, found at a bounded cost
 *   reach.c     which ranks may be sent to: those that have started and have not ended
 *   chase.c     edge chasing, which finds a cycle of waits whatever the other ranks do
 *   proof.c     waves over a tree of all ranks, which show that nothing can move
 *   report.c    the table of what each rank waits for
 *
 * A healthy job must not be able to tell that the detector runs. So it never waits, nobody waits
 * for its frames, and only a verdict that covers every rank ends a job. */
#pragma once

#include "base/map.h"
#include "observe/wait_account.h"
#include "p2p/inspect.h"

#define MILLISECONDS(count) ((int64_t)(count)*1000000)

enum {
    /*                                  word[0]       word[1]       detail      payload      */
    FRAME_HELLO = FRAME_FIRST_STALL, /*                                                      */
    FRAME_CHASE,                     /* origin's job  rank, serial  purpose     path         */
    FRAME_RESCUE,                    /* wave, or 0                  doublings                */
    FRAME_WAVE,                      /* wave          doublings     has demand               */
    FRAME_TALLY,                     /* wave                                    struct tally */
    FRAME_ROW_WANTED,                /* gatherer                    of a subtree             */
    FRAME_ROW,                       /* gatherer      whose                     text         */
};

enum stance {
    STANCE_BUSY,    /* computing, about to go on, or with work in hand on some thread */
    STANCE_POLLING, /* in MPI_Test or the like, so what it waits for is unknown */
    STANCE_BLOCKED,
};

/* What a rank does between its polls. */
enum pastime { PASTIME_WORK, PASTIME_SLEEP, PASTIME_NOTHING };

/* This rank's state at one moment. */
struct snapshot {
    enum stance stance;
    struct wait_account account; /* of its waits; if it is polling, of its offered sends */
    struct frame_totals totals;
    uint64_t wait_serial;        /* changes with each wait */
    int64_t waited_ns, quiet_ns; /* in this wait; since any frame or new wait */
    bool has_free_threads;       /* which are not waiting in MPI, and may yet call it */
    /* It cannot send or receive anything until every peer in `account` has done its part. */
    bool is_certain;
    enum pastime pastime; /* if it is polling */
};

/* What a wave adds up over the ranks. */
struct tally {
    struct frame_totals totals;
    uint64_t wait_serials;
    uint64_t ended;      /* ranks that have left the job */
    uint64_t held;       /* ranks that wait for a send which could be buffered */
    uint64_t unprovable; /* ranks that something other than a frame could wake */
    uint64_t polling;
    uint64_t dozing; /* of those, the ones that sleep between polls, and have no held send */
};

enum finding { FINDING_PROVED, FINDING_UNPROVED, FINDING_CYCLE };

struct stall_detector {
    bool is_on, is_threaded;
    /* Each under its channel's lock. That of channel 0 is always running. */
    struct stall_alarm {
        struct timer timer;
        struct task look;
        uint64_t idle_wait; /* the latest wait that has run out of things to do */
    } alarms[CHANNEL_LIMIT];

    struct {
        struct snapshot latest;
        uint64_t activity; /* changes with each frame and each wait */
        int64_t quiet_since_ns;
        bool is_described, has_other_steps; /* both hold until `activity` changes */
        int64_t paid_until_ns;              /* when the time spent so far will have been earned */
        struct usage {
            int64_t at_ns, cpu_ns, sleeps;
            unsigned polls;
        } usage;
        enum pastime pastime; /* up to the time of `usage` */
    } own;

    struct map presence; /* by rank, what the launcher has said */

    struct {
        int64_t next_rescue_ns, next_guess_ns, next_cycle_ns;
        uint64_t wait_serial;  /* the wait that these times belong to */
        uint32_t serial;       /* of this rank's latest chase */
        uint32_t stale_serial; /* chases up to this one began in an earlier wait */
        struct map forwarded;  /* by origin and purpose, the latest serial that came through */
        int recent;            /* how many have been forwarded since `recent_since_ns` */
        int64_t recent_since_ns;
    } chase;

    struct {
        enum { WAVE_NONE, WAVE_CALLED, WAVE_COUNTING } state;
        int caller;           /* -1 at the root */
        uint64_t caller_wave; /* the caller's number for the wave */
        uint64_t number;      /* this rank's own, which answers to it must carry */
        bool has_demand;      /* held sends are to be rescued, with so many doublings */
        int doublings;
        struct map called; /* the ranks that were sent the wave or a demand */
        int answers_due;
        struct tally sum;
        int64_t next_guess_ns; /* until when this rank's budget is not raised on a guess again */
    } wave;

    struct {
        struct tally previous;
        int64_t unchanged_since_ns;
        int all_guesses; /* each makes the next wait twice as long */
        int demands;     /* made since the tally last changed */
        int guesses;     /* of those, the ones that allowed a raise with no proof */
    } root;

    struct {
        char **rows; /* by rank, while rows are being gathered; NULL for one that is due */
        int rows_due;
        int64_t next_question_ns, pause_ns;
        int asker; /* where the rows of the ranks under this one go */
        enum finding finding;
        bool has_warned;
    } report;
};

extern HIDDEN struct stall_detector detector;

/* Makes the timer fire at the next chance. */
void stall_look_soon(void);

/* Valid until the next call. A rank that has no time to spare for looking counts as busy. */
const struct snapshot *snapshot_take(void);
/* The same at any cost, for the user's own question. */
const struct snapshot *snapshot_take_now(void);
/* Whether nothing but a new frame can move this rank, and none has come for `duration_ns`. */
bool snapshot_is_still(const struct snapshot *snapshot, int64_t duration_ns);
/* Calls `visit` once for each peer that is awaited in one of these ways. */
enum edges { HELD_SENDS = 1, OTHER_WAITS = 2 };
void snapshot_visit(const struct snapshot *snapshot, enum edges edges,
                    void (*visit)(int peer, const void *context), const void *context);
bool snapshot_has_held_send(const struct snapshot *snapshot);

enum reachability { PEER_NOT_YET, PEER_REACHED, PEER_ENDED };
void reach_init(void);
/* Opens a link to the peer if that is known to be safe, and otherwise starts to find out. */
enum reachability reach_peer(int peer);
/* Sends a frame if the peer can be reached now. */
void reach_and_send(int peer, struct sluice_frame frame, const void *payload);
void reach_forget_failures(void);

/* The functions for frames return false for one that makes no sense. */

void chase_advance(const struct snapshot *snapshot);
bool chase_on_frame(const struct sluice_frame *frame, const void *payload);
void chase_on_rescue(int peer, int doublings);

/* Visits the nearest ranks under `parent` in the tree of all ranks that have not ended, and those
 * on the way that have. False if some cannot be reached yet. */
bool proof_visit_children(int parent, void (*visit)(int rank, bool has_ended, const void *context),
                          const void *context);
void proof_advance(const struct snapshot *snapshot);
bool proof_on_frame(int peer, const struct sluice_frame *frame, const void *payload);

/* `ranks` is NULL for the whole job. */
void stall_report_start(enum finding finding, const int32_t *ranks, int count);
void stall_report_advance(void);
bool stall_report_on_frame(int peer, const struct sluice_frame *frame, const void *payload);
void stall_report_end(void);
/* This rank's row for `mpirun --status`; NULL if it is not waiting. */
char *stall_status_row(void);
