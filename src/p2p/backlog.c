/* A small send that had no credit is fetched as soon as there is room. A large one is left at its
 * sender, which spares a copy, until a stall shows that the program relies on buffering. */
#include "p2p/backlog.h"

#include "base/report.h"
#include "boot/peer.h"
#include "config/parameters.h"
#include "object/comm.h"
#include "p2p/credit.h"
#include "p2p/inspect.h"
#include "p2p/unexpected.h"

#include <stdio.h>

static const int64_t SECOND_NS = 1000000000;
static const int64_t LONG_HOLD_NS = 3 * SECOND_NS;
/* A large send is fetched only after this time, in case its receive is about to be posted. */
static const int64_t LARGE_GRACE_NS = 2000000;
/* The same for a small send of an exchange, whose sender has offered it as a bulk transfer. */
static const int64_t BULK_GRACE_NS = 500000;

static struct matcher *matcher_at(struct list *node) {
    return container_of(node, struct matcher, holding);
}

static bool is_small(const struct entry *entry) {
    return entry->arrival.flags & RTS_SMALL;
}

const char *context_label(uint64_t context) {
    uint32_t index = 0;
    for (struct object *object; (object = object_next(&index));) {
        if (object->kind != OBJECT_COMM) continue;
        const struct comm *comm = container_of(object, struct comm, object);
        if (context == comm->messages.context || context == comm->collectives.context)
            return team_label(&comm->messages);
    }
    return "a communicator that this rank has yet to make";
}

struct description {
    char text[256];
};

/* Names a message for the user. It looks through all objects, so it needs the whole process. */
static struct description describe(const struct matcher *matcher, const struct entry *entry) {
    struct description description;
    char tag[32] = "a collective";
    if (context_is_programs(matcher->context)) snprintf(tag, sizeof tag, "tag %d", entry->tag);
    snprintf(description.text, sizeof description.text, "rank %d (%lld bytes, %s, on %s)",
             peer_name(unexpected_sender(entry)).rank, (long long)entry->arrival.size, tag,
             context_label(matcher->context));
    return description;
}

/* Envelopes are not bounded by the budget, because a nonblocking send must never block. */
static bool envelopes_pass_budget(const struct channel *channel) {
    enum { WORTH_A_WARNING = 1 << 20 };
    return channel->counters->held_envelopes.size > max64(budget_limit(), WORTH_A_WARNING);
}

static void warn_of_envelopes(struct task *task) {
    struct channel *channel = container_of(task, struct channel, envelope_warner);
    const struct matcher *fullest = NULL;
    list_for_each (node, &channel->holding) {
        if (!fullest || matcher_at(node)->unexpected.count > fullest->unexpected.count)
            fullest = matcher_at(node);
    }
    if (!fullest) return;
    channel->has_warned_of_envelopes = true;
    report_warning("envelopes",
                   "the pool held_envelopes has passed pml_unexpected_limit (%lld bytes) with "
                   "sends that are started but not received, the latest from %s. Complete "
                   "nonblocking sends before starting more, or post their receives earlier.",
                   (long long)budget_limit(),
                   describe(fullest, queue_newest(&fullest->unexpected)).text);
}

void backlog_count(struct matcher *matcher, const struct entry *entry, int change) {
    struct channel *channel = matcher->channel;
    *(is_small(entry) ? &matcher->small_held : &matcher->large_held) += change;
    if (change < 0) {
        channel->any_left_since_hold = true;
        if (!matcher->small_held && !matcher->large_held) list_remove(&matcher->holding);
        return;
    }
    if (list_is_empty(&matcher->holding)) list_append(&channel->holding, &matcher->holding);
    if (!channel->has_warned_of_envelopes && envelopes_pass_budget(channel))
        task_schedule(channel->engine, &channel->envelope_warner);
    if (!is_small(entry) || !(entry->arrival.flags & RTS_BULK) ||
        unexpected_sender(entry) == boot.rank)
        backlog_schedule_fetch(channel);
    else if (!timer_is_running(&channel->bulk_fetcher))
        timer_start(channel->engine, &channel->bulk_fetcher, BULK_GRACE_NS);
}

static void end_grace(struct timer *timer) {
    backlog_schedule_fetch(container_of(timer, struct channel, bulk_fetcher));
}

void backlog_schedule_fetch(struct channel *channel) {
    task_schedule(channel->engine, &channel->small_fetcher);
    if (messaging.buffers_large && !timer_is_running(&channel->large_fetcher))
        timer_start(channel->engine, &channel->large_fetcher, LARGE_GRACE_NS);
}

/* The oldest small send whose data is still at its sender. The queue's bookmark is left just before
 * it, so that the next search starts there and a long queue is scanned only once. */
static struct entry *oldest_small(struct matcher *matcher) {
    if (!matcher->small_held) return NULL;
    struct queue *unexpected = &matcher->unexpected;
    struct entry *entry = queue_after_bookmark(unexpected);
    for (; !unexpected_is_fetchable(entry) || !is_small(entry);
         entry = queue_next(unexpected, entry))
        unexpected->bookmark = entry - unexpected->entries;
    return entry;
}

static void fetch_small(struct task *task) {
    struct channel *channel = container_of(task, struct channel, small_fetcher);
    list_for_each (node, &channel->holding) {
        struct entry *entry;
        while ((entry = oldest_small(matcher_at(node))) &&
               unexpected_fetch(matcher_at(node), entry)) {
        }
        if (entry && !timer_is_running(&channel->hold_timer)) {
            channel->any_left_since_hold = false;
            timer_start(channel->engine, &channel->hold_timer, LONG_HOLD_NS);
        }
    }
}

static void fetch_large(struct timer *timer) {
    struct channel *channel = container_of(timer, struct channel, large_fetcher);
    list_for_each (node, &channel->holding) {
        struct matcher *matcher = matcher_at(node);
        struct entry *entry = NULL;
        while (matcher->large_held && (entry = queue_next(&matcher->unexpected, entry)))
            if (unexpected_is_fetchable(entry) && !unexpected_fetch(matcher, entry)) break;
    }
}

static void end_hold(struct timer *timer) {
    struct channel *channel = container_of(timer, struct channel, hold_timer);
    if (budget_limit() > parameters.pml_unexpected_limit) return; /* the user has been told */
    if (channel->any_left_since_hold)
        backlog_reconsider(channel); /* which times the next hold */
    else
        task_schedule(channel->engine, &channel->hold_warner);
}

static void warn_of_long_hold(struct task *task) {
    struct channel *channel = container_of(task, struct channel, hold_warner);
    list_for_each (node, &channel->holding) {
        struct entry *entry = oldest_small(matcher_at(node));
        if (!entry) continue;
        report_warning("held-back",
                       "the pool unexpected_messages is full at %lld bytes, so a send from %s has "
                       "been held back for %lld s. The job goes on once this rank receives. To "
                       "let senders run further ahead, raise --mca pml_unexpected_limit.",
                       (long long)counters_total().unexpected_messages.size,
                       describe(matcher_at(node), entry).text,
                       (long long)(LONG_HOLD_NS / SECOND_NS));
        return;
    }
}

static struct entry *oldest_from(struct channel *channel, int peer, struct matcher **found_in) {
    list_for_each (node, &channel->holding) {
        struct matcher *matcher = *found_in = matcher_at(node);
        for (struct entry *entry = NULL; (entry = queue_next(&matcher->unexpected, entry));)
            if (unexpected_is_fetchable(entry) && unexpected_sender(entry) == peer) return entry;
    }
    return NULL;
}

static bool rescue(struct channel *channel, int peer, int doublings) {
    struct matcher *matcher;
    struct entry *entry = oldest_from(channel, peer, &matcher);
    bool is_guess = doublings != RESCUE_IS_CERTAIN;
    if (!entry || (is_guess && !budget_could_fit(credit_cost(entry->arrival.size), doublings)))
        return false;
    struct description message = describe(matcher, entry);
    messaging.buffers_large |= !is_small(entry);

    int64_t budget = budget_limit();
    budget_gather();
    bool is_fetched = unexpected_fetch(matcher, entry);
    while (!is_fetched && doublings-- && budget_raise())
        is_fetched = unexpected_fetch(matcher, entry);
    backlog_reconsider(channel);
    /* The program may well be safe, and has lost nothing. */
    if (is_guess && budget_limit() == budget) return false;
    if (is_fetched)
        report_warning("buffering",
                       "the program %s on buffering: a send from %s must end before its receive "
                       "starts. The job goes on, with the pool unexpected_messages allowed %lld "
                       "bytes, and twice that whenever it stalls again. Post the receive first, or "
                       "use MPI_Isend or MPI_Sendrecv; or raise --mca pml_unexpected_limit.",
                       is_guess ? "has stalled, and may rely" : "relies", message.text,
                       (long long)budget_limit());
    else
        report_warning("buffering-max",
                       "a send from %s is stalled until it is buffered, but the pool "
                       "unexpected_messages may not grow past %lld bytes. Post the receive first, "
                       "or raise --mca pml_unexpected_max.",
                       message.text, (long long)budget_limit());
    return budget_limit() > budget;
}

/* The detector does not know which channel the peer waits on, so each gives up one send. */
bool p2p_rescue(int peer, int doublings) {
    bool was_raised = false;
    for_each_channel (index, channels_open())
        was_raised |= rescue(&channels[index], peer,
                             was_raised && doublings != RESCUE_IS_CERTAIN ? 0 : doublings);
    return was_raised;
}

void backlog_open(struct channel *channel) {
    list_init(&channel->holding);
    channel->small_fetcher.run = fetch_small;
    channel->bulk_fetcher.fire = end_grace;
    channel->large_fetcher.fire = fetch_large;
    channel->hold_timer.fire = end_hold;
    channel->hold_warner = (struct task){.run = warn_of_long_hold, .needs_process = true};
    channel->envelope_warner = (struct task){.run = warn_of_envelopes, .needs_process = true};
}
