/* Edge chasing. A waiting rank sends a frame to the ranks that it waits for, and they forward it to
 * those that they wait for. A frame that comes back has found a cycle. Only a rank whose wait is
 * certain forwards it: one that computes, polls, waits for any source or has other threads may
 * yet go on by itself. A cycle through a held send is broken by buffering that send, whatever
 * that does to the budget. Any other cycle is reported, and left running.
 *
 * Where thousands of ranks wait for each other, each would get a chase from all the others. So
 * every chase has a random level, which is k or more for one in 2^k, and a rank that has forwarded
 * many lately wants a higher level of the next. All ranks see the same level, so the highest few
 * chases go all the way, and one is enough. A chase that is dropped is only a delay: its origin
 * tries again with a new level, and the waves do not depend on it. */
#include "stall/detector.h"

#include "base/error.h"
#include "base/report.h"
#include "boot/agent.h"
#include "boot/peer.h"

#include <string.h>

enum purpose {
    FOR_RESCUE, /* starts along a held send; carries the origin's number for its receiver */
    FOR_REPORT, /* avoids held sends; carries the ranks that it has passed */
};

enum { PATH_LIMIT = 256, CHASES_PER_LEVEL = 32, REMEMBERED_CHASES = 1024 };

static const int64_t RESCUE_AFTER_NS = MILLISECONDS(40), RESCUE_GAP_NS = MILLISECONDS(2000);
static const int64_t GUESS_AFTER_NS = MILLISECONDS(10000), GUESS_GAP_NS = MILLISECONDS(10000);
static const int64_t CYCLE_AFTER_NS = MILLISECONDS(5000), CYCLE_GAP_NS = MILLISECONDS(30000);
static const int64_t MEMBER_AFTER_NS = MILLISECONDS(2000), RECENT_NS = MILLISECONDS(100);

struct chase {
    enum purpose purpose;
    struct sluice_peer origin;
    uint32_t serial;
    int length;
    int32_t path[PATH_LIMIT];
};

/* A peer that has stopped reading gets no pile of frames. */
static void send_unless_congested(int peer, struct sluice_frame frame, const void *payload) {
    if (!p2p_is_congested(peer)) reach_and_send(peer, frame, payload);
}

static void forward(int peer, const void *context) {
    const struct chase *chase = context;
    send_unless_congested(peer,
                          frame_of(FRAME_CHASE, chase->purpose, chase->origin.job,
                                   pair_of(chase->origin.rank, chase->serial),
                                   chase->length * sizeof *chase->path),
                          chase->path);
}

static void start_along_held_send(int receiver, const void *context) {
    struct chase chase = *(const struct chase *)context;
    chase.path[0] = receiver;
    forward(receiver, &chase);
}

static void ask_for_spare_room(int receiver, const void *unused) {
    (void)unused;
    send_unless_congested(receiver, frame_of(FRAME_RESCUE, 0, 0, 0, 0), NULL);
}

/* The proof ends such a job once its other ranks wait too. It needs the launcher to tell who has
 * ended, so under another launcher this is the only chance. */
static void report_if_ended(int peer, const void *unused) {
    (void)unused;
    if (peer >= boot.size || reach_peer(peer) != PEER_ENDED) return;
    const char *advice = "Check that each receive has its send, and that all ranks call the same "
                         "collectives.";
    if (!boot_knows_presence())
        report_fatal(MPI_ERR_PROC_ABORTED, "deadlock: %s waits for rank %d, which has ended. %s",
                     current_call.name, peer, advice);
    report_warning("stall",
                   "part of the job is stuck: %s waits for rank %d, which has ended. %s The job is "
                   "left running; end it if this is not intended.",
                   current_call.name, peer, advice);
}

/* First at `threshold_ns`, and then ever more seldom. */
static bool is_due(int64_t *next_ns, int64_t stalled_ns, int64_t threshold_ns,
                   int64_t longest_gap_ns) {
    if (stalled_ns < threshold_ns || clock_ns() < *next_ns) return false;
    *next_ns = clock_ns() + min64(stalled_ns / 2, longest_gap_ns);
    return true;
}

static struct chase new_chase(enum purpose purpose) {
    return (struct chase){purpose, peer_name(boot.rank), ++detector.chase.serial, 1, {boot.rank}};
}

static void begin_wait(uint64_t wait_serial) {
    detector.chase.wait_serial = wait_serial;
    detector.chase.stale_serial = detector.chase.serial;
    detector.chase.next_rescue_ns = detector.chase.next_guess_ns = detector.chase.next_cycle_ns = 0;
    map_clear(&detector.chase.forwarded);
    detector.chase.recent = 0;
}

void chase_advance(const struct snapshot *snapshot) {
    if (snapshot->stance == STANCE_BUSY) return;
    if (snapshot->wait_serial != detector.chase.wait_serial) begin_wait(snapshot->wait_serial);
    int64_t stalled_ns =
        snapshot->stance == STANCE_BLOCKED ? snapshot->waited_ns : snapshot->quiet_ns;
    if (is_due(&detector.chase.next_guess_ns, stalled_ns, GUESS_AFTER_NS, GUESS_GAP_NS))
        snapshot_visit(snapshot, HELD_SENDS, ask_for_spare_room, NULL);
    if (!snapshot->is_certain) return;

    if (is_due(&detector.chase.next_rescue_ns, stalled_ns, RESCUE_AFTER_NS, RESCUE_GAP_NS)) {
        struct chase chase = new_chase(FOR_RESCUE);
        snapshot_visit(snapshot, HELD_SENDS, start_along_held_send, &chase);
    }
    if (snapshot_is_still(snapshot, 0) &&
        is_due(&detector.chase.next_cycle_ns, snapshot->quiet_ns, CYCLE_AFTER_NS, CYCLE_GAP_NS)) {
        struct chase chase = new_chase(FOR_REPORT);
        snapshot_visit(snapshot, OTHER_WAITS, report_if_ended, NULL);
        snapshot_visit(snapshot, OTHER_WAITS, forward, &chase);
    }
}

static void come_back(const struct snapshot *snapshot, const struct chase *chase) {
    if (snapshot->wait_serial != detector.chase.wait_serial ||
        (int32_t)(chase->serial - detector.chase.stale_serial) <= 0)
        return;
    if (chase->purpose == FOR_REPORT) {
        if (snapshot_is_still(snapshot, CYCLE_AFTER_NS))
            stall_report_start(FINDING_CYCLE, chase->path, chase->length);
    } else if (p2p_link_state(chase->path[0]) == LINK_OPEN) {
        reach_and_send(chase->path[0], frame_of(FRAME_RESCUE, RESCUE_IS_CERTAIN, 0, 0, 0), NULL);
        detector.chase.next_rescue_ns = 0; /* the same wait may need another */
    }
}

static uint64_t identity_of(const struct chase *chase) {
    return hash_mix(chase->origin.job) + pair_of(chase->origin.rank, chase->purpose);
}

static bool has_enough_level(const struct chase *chase) {
    if (clock_ns() - detector.chase.recent_since_ns > RECENT_NS) {
        detector.chase.recent_since_ns = clock_ns();
        detector.chase.recent = 0;
    }
    int level = __builtin_clzll(hash_mix(hash_mix(identity_of(chase)) + chase->serial) | 1);
    return level >= detector.chase.recent / CHASES_PER_LEVEL;
}

/* Counts the chase as forwarded, unless it has come this way before. */
static bool is_news(const struct chase *chase) {
    struct map *forwarded = &detector.chase.forwarded;
    void *serial = (void *)((uintptr_t)chase->serial + 1);
    if (map_get(forwarded, identity_of(chase)) == serial) return false;
    if (forwarded->count >= REMEMBERED_CHASES) map_clear(forwarded);
    detector.chase.recent++;
    return map_put(forwarded, identity_of(chase), serial);
}

/* Only one rank of a cycle gets its frame back, so a cycle is reported once. One that runs through
 * several jobs is reported by each, with its own ranks. That rank is the first in a scrambled
 * order, in which a chain of P waits carries about log P chases. */
static void forward_for_report(const struct snapshot *snapshot, struct chase *chase) {
    bool is_ours = chase->origin.job == boot.job;
    if (!snapshot_is_still(snapshot, MEMBER_AFTER_NS) ||
        (is_ours && hash_mix(chase->origin.rank) > hash_mix(boot.rank)) || !is_news(chase))
        return;
    if (is_ours && chase->length < PATH_LIMIT) chase->path[chase->length++] = boot.rank;
    snapshot_visit(snapshot, OTHER_WAITS, forward, chase);
}

bool chase_on_frame(const struct sluice_frame *frame, const void *payload) {
    struct chase chase = {
        .purpose = frame_detail(frame),
        .origin = {frame->word[0], pair_high(frame->word[1])},
        .serial = pair_low(frame->word[1]),
        .length = (int)(frame->length / sizeof *chase.path),
    };
    if (chase.length < 1 || frame->length > sizeof chase.path) return false;
    memcpy(chase.path, payload, frame->length);

    bool is_own = peer_find(chase.origin) == boot.rank;
    if (!is_own && !has_enough_level(&chase)) return true;
    const struct snapshot *snapshot = snapshot_take();
    if (!snapshot->is_certain) return true;
    if (is_own)
        come_back(snapshot, &chase);
    else if (chase.purpose == FOR_REPORT)
        forward_for_report(snapshot, &chase);
    else if (is_news(&chase))
        snapshot_visit(snapshot, HELD_SENDS | OTHER_WAITS, forward, &chase);
    return true;
}

/* The frame may have been on its way for long, so this rank checks that it has not moved on. A
 * sender that has merely waited for long gets what room the budget has, and no more. */
void chase_on_rescue(int peer, int doublings) {
    const struct snapshot *snapshot = snapshot_take();
    if (doublings == RESCUE_IS_CERTAIN && snapshot->is_certain)
        p2p_rescue(peer, RESCUE_IS_CERTAIN);
    else if (snapshot->stance != STANCE_BUSY &&
             max64(snapshot->waited_ns, snapshot->quiet_ns) >= MEMBER_AFTER_NS)
        p2p_rescue(peer, 0);
}
