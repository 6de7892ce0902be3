/* The proof that a job can never move again, by counting frames in waves.
 *
 * The root sends a wave down a tree of all ranks, and tallies come back up. A rank takes part only
 * while it waits and is quiet, and otherwise keeps the wave, so a healthy job pays a few frames.
 * Counts only rise, so if two waves in a row have equal sums, every rank was in one and the same
 * wait, and no frame moved, from its first tally to its second. Those spans all include the moment
 * between the waves. If as many frames were received as sent, none was in flight then either, and
 * nothing is left that could end a wait. docs/models/stall.pml checks this.
 *
 * A rank that has ended leaves a hole in the tree, and its caller takes over its children. The root
 * is the lowest rank that has not ended. Closed links are left out of the counts, and the proof
 * waits until all links to ended ranks are closed, since their last frames come before that.
 *
 * Before any verdict, the receivers of held sends are told to buffer them. With a proof they may
 * raise their budgets as far as it takes. If some rank polls or has other threads, there is none:
 * they get the room that they have, and then a doubling after 10 s, the next after 20 s, and so on.
 * A rank that sleeps between polls may well wait for a device or the clock, so with one of those
 * the first takes a minute. */
#include "stall/detector.h"

#include "base/report.h"
#include "boot/peer.h"

#include <string.h>

enum { FAN_OUT = 8 };

static const int64_t JOIN_AFTER_NS = MILLISECONDS(1000);
static const int64_t UNPROVED_AFTER_NS = MILLISECONDS(6000);
static const int64_t FIRST_GUESS_NS = MILLISECONDS(10000),
                     FIRST_DOZING_GUESS_NS = MILLISECONDS(60000);

static void add(const struct tally *part) {
    struct tally *sum = &detector.wave.sum;
    frame_totals_add(&sum->totals, &part->totals);
    sum->wait_serials += part->wait_serials;
    sum->ended += part->ended;
    sum->held += part->held;
    sum->unprovable += part->unprovable;
    sum->polling += part->polling;
    sum->dozing += part->dozing;
}

/* Another job's ranks are not in the tree, so a rank that they could wake is not stuck at all. */
static bool awaits_other_job(const struct wait_account *account) {
    for (int i = 0; i < account->awaited_count; i++)
        if (account->awaited[i].peer >= boot.size) return true;
    return account->anyone && peers_include_other_jobs();
}

/* A rank that polls between pieces of work is computing. It takes part only if it is itself held
 * back, since ranks that all test their sends before they receive could not go on otherwise. */
static bool takes_part(const struct snapshot *snapshot) {
    return snapshot_is_still(snapshot, JOIN_AFTER_NS) && !awaits_other_job(&snapshot->account) &&
           (snapshot->stance == STANCE_BLOCKED || snapshot->pastime != PASTIME_WORK ||
            snapshot_has_held_send(snapshot));
}

/* Ancestors are tried first, so that a rank mostly contacts only its parent. */
static bool is_root(void) {
    for (int rank = boot.rank; rank > 0;) {
        rank = (rank - 1) / FAN_OUT;
        if (reach_peer(rank) != PEER_ENDED) return false;
    }
    for (int rank = 0; rank < boot.rank; rank++)
        if (reach_peer(rank) != PEER_ENDED) return false;
    return true;
}

static void note_called(int rank) {
    if (!map_put(&detector.wave.called, rank, &detector)) report_no_memory("the stall detector");
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the tree
bool proof_visit_children(int parent, void (*visit)(int rank, bool has_ended, const void *context),
                          const void *context) {
    bool is_complete = true;
    int64_t first = (int64_t)parent * FAN_OUT + 1;
    for (int64_t child = first; child < min64(first + FAN_OUT, boot.size); child++) {
        enum reachability contact = child == boot.rank ? PEER_ENDED : reach_peer((int)child);
        if (contact != PEER_NOT_YET && child != boot.rank)
            visit((int)child, contact == PEER_ENDED, context);
        if (contact == PEER_ENDED) is_complete &= proof_visit_children((int)child, visit, context);
        is_complete &= contact != PEER_NOT_YET;
    }
    return is_complete;
}

static void note_child(int rank, bool has_ended, const void *unused) {
    (void)unused;
    detector.wave.sum.ended += has_ended;
    if (!has_ended) note_called(rank);
}

/* A demand is answered like a wave, so its effect is in the counts before the next wave starts. */
static void demand_rescue(int receiver, const void *unused) {
    (void)unused;
    note_called(receiver);
    detector.wave.answers_due++;
    reach_and_send(receiver,
                   frame_of(FRAME_RESCUE, detector.wave.doublings, detector.wave.number, 0, 0),
                   NULL);
}

static void call_children(const struct snapshot *snapshot) {
    struct map *called = &detector.wave.called;
    map_clear(called);
    detector.wave.sum = (struct tally){0};
    if (!proof_visit_children(detector.wave.caller < 0 ? 0 : boot.rank, note_child, NULL)) return;
    detector.wave.state = WAVE_COUNTING;
    detector.wave.answers_due = (int)called->count;
    struct sluice_frame wave = frame_of(FRAME_WAVE, detector.wave.has_demand,
                                        ++detector.wave.number, detector.wave.doublings, 0);
    for (size_t i = 0; i < called->capacity; i++)
        if (called->slots[i].value) reach_and_send((int)called->slots[i].key, wave, NULL);
    if (detector.wave.has_demand) snapshot_visit(snapshot, HELD_SENDS, demand_rescue, NULL);
}

static bool has_lost_a_child(void) {
    const struct map *called = &detector.wave.called;
    for (size_t i = 0; i < called->capacity; i++)
        if (called->slots[i].value && p2p_link_state((int)called->slots[i].key) != LINK_OPEN)
            return true;
    return false;
}

static void demand_in_next_wave(int doublings) {
    detector.wave.has_demand = true;
    detector.wave.doublings = doublings;
    detector.root.demands++;
    stall_look_soon();
}

static void judge_without_proof(const struct tally *sum) {
    int64_t unchanged_ns = clock_ns() - detector.root.unchanged_since_ns;
    int64_t first_guess_ns = sum->dozing ? FIRST_DOZING_GUESS_NS : FIRST_GUESS_NS;
    if (sum->held && !sum->dozing && !detector.root.demands) {
        demand_in_next_wave(0);
    } else if (sum->held && unchanged_ns >> detector.root.all_guesses >= first_guess_ns) {
        detector.root.all_guesses++;
        demand_in_next_wave(++detector.root.guesses);
    } else if (unchanged_ns >= UNPROVED_AFTER_NS && !sum->polling &&
               (!sum->held || detector.root.guesses)) {
        stall_report_start(FINDING_UNPROVED, NULL, boot.size);
    }
}

static void judge(void) {
    const struct tally *sum = &detector.wave.sum;
    bool is_unchanged = memcmp(sum, &detector.root.previous, sizeof *sum) == 0;
    bool is_in_flight = sum->totals.sent != sum->totals.received ||
                        ((sum->ended || boot.rank > 0) && sum->totals.open_links);
    bool had_demand = detector.wave.has_demand;
    detector.root.previous = *sum;
    detector.wave.has_demand = false;
    if (!is_unchanged || is_in_flight) {
        detector.root.unchanged_since_ns = clock_ns();
        detector.root.demands = detector.root.guesses = 0;
    } else if (had_demand) {
        return; /* its receivers may have been counted before they acted on it */
    } else if (sum->unprovable) {
        judge_without_proof(sum);
    } else if (sum->held && !detector.root.demands) {
        demand_in_next_wave(RESCUE_IS_CERTAIN);
    } else {
        stall_report_start(FINDING_PROVED, NULL, boot.size);
    }
}

static void answer(int rank, uint64_t wave, const struct tally *tally) {
    reach_and_send(rank, frame_of(FRAME_TALLY, 0, wave, 0, sizeof *tally), tally);
}

void proof_advance(const struct snapshot *snapshot) {
    if (!takes_part(snapshot)) return;
    if ((detector.wave.caller >= 0 || detector.wave.state == WAVE_NONE) && is_root()) {
        if (detector.wave.caller >= 0) detector.wave.has_demand = false; /* the last root's */
        detector.wave.caller = -1;
        detector.wave.state = WAVE_CALLED;
    }
    if (detector.wave.state == WAVE_COUNTING && has_lost_a_child())
        detector.wave.state = WAVE_CALLED;
    if (detector.wave.state == WAVE_CALLED) call_children(snapshot);
    if (detector.wave.state != WAVE_COUNTING || detector.wave.answers_due) return;

    bool is_polling = snapshot->stance == STANCE_POLLING;
    add(&(struct tally){
        .totals = snapshot->totals,
        .wait_serials = snapshot->wait_serial,
        .held = snapshot_has_held_send(snapshot),
        .unprovable = is_polling || snapshot->account.outside || snapshot->has_free_threads ||
                      peers_include_other_jobs(),
        .polling = is_polling,
        .dozing = snapshot->pastime == PASTIME_SLEEP && !snapshot_has_held_send(snapshot),
    });
    detector.wave.state = WAVE_NONE;
    if (detector.wave.caller < 0)
        judge();
    else
        answer(detector.wave.caller, detector.wave.caller_wave, &detector.wave.sum);
}

/* Many senders may pass on the same guess, and it is worth one raise. */
static void rescue(int sender, int doublings) {
    if (doublings != RESCUE_IS_CERTAIN && clock_ns() < detector.wave.next_guess_ns) doublings = 0;
    if (p2p_rescue(sender, doublings)) detector.wave.next_guess_ns = clock_ns() + FIRST_GUESS_NS;
}

bool proof_on_frame(int peer, const struct sluice_frame *frame, const void *payload) {
    int kind = frame_kind(frame);
    if (kind == FRAME_RESCUE) {
        rescue(peer, (int)frame_detail(frame));
        answer(peer, frame->word[0], &(struct tally){0});
    } else if (kind == FRAME_WAVE) {
        detector.wave.state = WAVE_CALLED;
        detector.wave.caller = peer;
        detector.wave.caller_wave = frame->word[0];
        detector.wave.has_demand = frame_detail(frame);
        detector.wave.doublings = (uint8_t)frame->word[1];
        stall_look_soon();
    } else {
        struct tally tally;
        if (frame->length != sizeof tally) return false;
        if (detector.wave.state != WAVE_COUNTING || frame->word[0] != detector.wave.number)
            return true; /* the wave has been started afresh since */
        memcpy(&tally, payload, sizeof tally);
        add(&tally);
        if (--detector.wave.answers_due == 0) stall_look_soon();
    }
    return true;
}
