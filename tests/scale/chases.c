/* The stall detector's edge chasing in a ring of 4,096 ranks that each wait for the next. This one
 * process plays them all, with the real stall/chase.c. The cycle is found, and no rank sends more
 * than a logarithmic number of frames. The build renames the functions that are replaced here. */
#include "boot/boot.h"
#include "expect.h"
#include "stall/detector.h"

#include <string.h>

enum { LOG_RANKS = 12, RANKS = 1 << LOG_RANKS };

struct frame_on_its_way {
    struct list node;
    int to;
    struct sluice_frame frame;
    char payload[];
};

static struct list on_their_way = LIST_INITIALIZER(on_their_way);
static __typeof__(detector.chase) states[RANKS];
static struct awaited next_rank;
static struct snapshot waiting = {.stance = STANCE_BLOCKED,
                                  .account = {.awaited = &next_rank, .awaited_count = 1},
                                  .waited_ns = MILLISECONDS(6000),
                                  .quiet_ns = MILLISECONDS(6000),
                                  .is_certain = true};
static int sent[RANKS], rescues, reports;

int64_t clock_ns(void) {
    return 1;
}

const struct snapshot *snapshot_take(void) {
    return &waiting;
}

bool snapshot_is_still(const struct snapshot *snapshot, int64_t duration_ns) {
    return snapshot->quiet_ns >= duration_ns;
}

enum reachability reach_peer(int peer) {
    (void)peer;
    return PEER_REACHED;
}

enum link_state p2p_link_state(int peer) {
    (void)peer;
    return LINK_OPEN;
}

void stall_report_start(enum finding finding, const int32_t *ranks, int count) {
    EXPECT(finding == FINDING_CYCLE && count > 1 && ranks[1] == (ranks[0] + 1) % RANKS);
    reports++;
}

void reach_and_send(int peer, struct sluice_frame frame, const void *payload) {
    sent[boot.rank]++;
    if ((int)frame_kind(&frame) == FRAME_RESCUE) {
        rescues++;
        return;
    }
    struct frame_on_its_way *copy = must_allocate(1, sizeof *copy + frame.length);
    copy->to = peer;
    copy->frame = frame;
    memcpy(copy->payload, payload, frame.length);
    list_append(&on_their_way, &copy->node);
}

static void become(int rank) {
    states[boot.rank] = detector.chase;
    boot.rank = rank;
    detector.chase = states[rank];
    next_rank.peer = (rank + 1) % RANKS;
}

/* Returns the most frames that one rank has sent. */
static int stall(bool in_held_sends) {
    next_rank.is_held_send = in_held_sends;
    waiting.wait_serial++;
    memset(sent, 0, sizeof sent);
    for (int rank = 0; rank < RANKS; rank++) {
        become(rank);
        chase_advance(&waiting);
    }
    while (!list_is_empty(&on_their_way)) {
        struct frame_on_its_way *next =
            container_of(list_pop(&on_their_way), struct frame_on_its_way, node);
        become(next->to);
        EXPECT(chase_on_frame(&next->frame, next->payload));
        free(next);
    }
    int most = 0;
    for (int rank = 0; rank < RANKS; rank++) most = (int)max64(most, sent[rank]);
    return most;
}

int main(void) {
    boot = (struct boot){.job = test_seed(), .size = RANKS};
    int for_rescue = stall(true), for_report = stall(false);
    printf(
        "Stall detector, a ring of %d waits: the busiest rank sends %d frames to rescue it, and %d "
        "to report it\n",
        RANKS, for_rescue, for_report);
    EXPECT(rescues > 0 && for_rescue <= 32 * LOG_RANKS);
    EXPECT(reports == 1 && for_report <= 3 * LOG_RANKS);
    return 0;
}
