/* What this rank is doing. Finding out takes time in proportion to its requests, of which there may
 * be millions, and three rules keep that under 2% of the rank's time. A wait is described only when
 * it has lasted 64 times as long as that is expected to take. A costly description is kept for as
 * long as no frame moves. And each snapshot is followed by 64 times its CPU time in which none is
 * taken, apart from a small allowance for bursts. */
#include "stall/detector.h"

#include "observe/counters.h"
#include "os/thread.h"
#include "progress/event_loop.h"
#include "progress/waiter.h"

#include <sys/resource.h>

enum { TIME_SHARE = 64, SPIN_POLL_NS = 20000, POLLS_PER_SLEEP = 16, WAKING_NS = 200000 };

static const int64_t BURST_NS = MILLISECONDS(100), COSTLY_NS = MILLISECONDS(1) / 2;
static const int64_t DESCRIBE_AFTER_NS = MILLISECONDS(20);
static const int64_t USAGE_SPAN_NS = MILLISECONDS(200);

/* Judged by CPU time and by voluntary sleeps, neither of which depends on the host's load. */
static enum pastime find_pastime(int64_t now_ns) {
    struct usage before = detector.own.usage;
    if (now_ns - before.at_ns < USAGE_SPAN_NS) return detector.own.pastime;
    struct rusage used;
    getrusage(RUSAGE_SELF, &used);
    int64_t cpu_ns = MILLISECONDS((used.ru_utime.tv_sec + used.ru_stime.tv_sec) * 1000) +
                     (used.ru_utime.tv_usec + used.ru_stime.tv_usec) * 1000;
    detector.own.usage = (struct usage){now_ns, cpu_ns, used.ru_nvcsw, wait_poll_count()};
    int64_t polls = wait_poll_count() - before.polls;
    int64_t busy_ns = cpu_ns - before.cpu_ns, sleeps = used.ru_nvcsw - before.sleeps;
    if (busy_ns < polls * SPIN_POLL_NS && sleeps * POLLS_PER_SLEEP < polls)
        detector.own.pastime = PASTIME_NOTHING;
    else
        detector.own.pastime = busy_ns < sleeps * WAKING_NS ? PASTIME_SLEEP : PASTIME_WORK;
    return detector.own.pastime;
}

/* How long a stall must have lasted to be worth describing. That is bound by reading the requests.
 */
static int64_t describe_after_ns(void) {
    enum { BYTES_PER_NS = 4 };
    return max64(DESCRIBE_AFTER_NS, TIME_SHARE * counters_total().requests.size / BYTES_PER_NS);
}

/* Returns how many threads are waiting. */
static int find_stance(struct snapshot *snapshot, int64_t now_ns) {
    int count = 0;
    bool is_busy = events_have_work();
    for (struct waiter *waiter = NULL; (waiter = waiter_next(waiter));) {
        is_busy |= waiter->kind->is_over(waiter->subject);
        if (waiter->since_ns)
            snapshot->waited_ns = max64(snapshot->waited_ns, now_ns - waiter->since_ns);
        snapshot->wait_serial += waiter->serial * CHANNEL_LIMIT + __builtin_ctz(waiter->channels);
        count++;
    }
    if (count)
        is_busy |= snapshot->waited_ns < describe_after_ns();
    else
        is_busy |= progress_thread_is_current();
    snapshot->stance = is_busy ? STANCE_BUSY : count ? STANCE_BLOCKED : STANCE_POLLING;
    return count;
}

static void describe(struct wait_account *account) {
    int64_t before_ns = thread_cpu_ns();
    account_free(account);
    *account = (struct wait_account){.is_wordless = true};
    for (struct waiter *waiter = NULL; (waiter = waiter_next(waiter));)
        waiter->kind->describe(waiter->subject, account);
    if (!waiter_next(NULL))
        p2p_describe_rendezvous(account);
    else if (account_is_certain(account))
        detector.own.has_other_steps = p2p_count_library_steps() > account->library_steps;
    /* Only requests can be that many, and unlike a lock's, their description needs a frame to
     * change. */
    detector.own.is_described = thread_cpu_ns() - before_ns > COSTLY_NS;
}

const struct snapshot *snapshot_take_now(void) {
    struct snapshot *snapshot = &detector.own.latest;
    int64_t now_ns = clock_ns();
    *snapshot = (struct snapshot){.account = snapshot->account};
    int waiting = find_stance(snapshot, now_ns);

    uint64_t frames = p2p_count_frames(&snapshot->totals);
    uint64_t activity = hash_mix(frames) + hash_mix(~snapshot->wait_serial) + waiting;
    if (activity != detector.own.activity) {
        detector.own.activity = activity;
        detector.own.quiet_since_ns = now_ns;
        detector.own.is_described = false;
    }
    snapshot->quiet_ns = now_ns - detector.own.quiet_since_ns;

    /* Work in hand may change what a wait waits for with no frame. */
    if (snapshot->stance == STANCE_BUSY) detector.own.is_described = false;
    /* A rank that polls while frames move is not worth describing. */
    if (snapshot->stance == STANCE_POLLING && snapshot->quiet_ns < describe_after_ns())
        snapshot->stance = STANCE_BUSY;
    if (snapshot->stance == STANCE_BUSY) return snapshot;

    if (!detector.own.is_described) describe(&snapshot->account);
    if (!waiting) snapshot->pastime = find_pastime(now_ns);
    snapshot->has_free_threads =
        waiting && detector.is_threaded && threads_count_programs() > waiting;
    snapshot->is_certain = waiting == 1 && !snapshot->has_free_threads &&
                           account_is_certain(&snapshot->account) && !detector.own.has_other_steps;
    return snapshot;
}

const struct snapshot *snapshot_take(void) {
    static const struct snapshot busy = {.stance = STANCE_BUSY};
    int64_t now_ns = clock_ns();
    if (detector.own.paid_until_ns - now_ns > BURST_NS) return &busy;
    int64_t before_ns = thread_cpu_ns();
    const struct snapshot *snapshot = snapshot_take_now();
    detector.own.paid_until_ns =
        max64(detector.own.paid_until_ns, now_ns) + TIME_SHARE * (thread_cpu_ns() - before_ns);
    return snapshot;
}

bool snapshot_is_still(const struct snapshot *snapshot, int64_t duration_ns) {
    return snapshot->stance != STANCE_BUSY && snapshot->quiet_ns >= duration_ns &&
           !snapshot->account.is_moving && !p2p_has_work();
}

void snapshot_visit(const struct snapshot *snapshot, enum edges edges,
                    void (*visit)(int peer, const void *context), const void *context) {
    struct map seen = {0};
    for (int i = 0; i < snapshot->account.awaited_count; i++) {
        struct awaited *awaited = &snapshot->account.awaited[i];
        if (!(edges & (awaited->is_held_send ? HELD_SENDS : OTHER_WAITS)) ||
            map_get(&seen, awaited->peer))
            continue;
        map_put(&seen, awaited->peer, awaited); /* without memory, a peer is visited twice */
        visit(awaited->peer, context);
    }
    map_clear(&seen);
}

bool snapshot_has_held_send(const struct snapshot *snapshot) {
    for (int i = 0; i < snapshot->account.awaited_count; i++)
        if (snapshot->account.awaited[i].is_held_send) return true;
    return false;
}
