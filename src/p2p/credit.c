/* A sender may have at most its `window` of eager bytes unanswered. The receiver answers with
 * credit when a message meets its receive, or at once if the budget has room to keep it. Otherwise
 * the credit is `withheld` until the program takes that sender's messages.
 *
 *   committed = lent + kept - withheld <= budget         lent = sum of (window - FIRST_CREDIT)
 *   lent <= budget / 2
 *
 * The budget belongs to the process. Each channel draws an allowance from it in large steps, and
 * gives back what it has to spare, so that a message seldom touches what the channels share.
 *
 * Since a link's withheld bytes fit its window, kept <= budget + FIRST_CREDIT for each link. */
#include "p2p/credit.h"

#include "boot/boot.h"
#include "config/parameters.h"
#include "observe/tool_event.h"
#include "os/resources.h"

enum {
    /* So large that few frames have to return credit, even with the largest eager messages. */
    WINDOW_LIMIT = 8 << 20,
    FIRST_RAISE = 64 << 10, /* what a budget of nothing doubles to */
    DRAWS = 64,             /* steps in which the channels draw the whole budget */
    MEMORY_SHARE = 4,       /* by default, the ranks of a host may fill a quarter of it */
};

/* The atomic fields are plain sums, which order nothing. */
static struct budget {
    int64_t limit; /* written under the whole process */
    _Atomic int64_t undrawn, lent, link_count;
} budget;

void budget_init(void) {
    budget =
        (struct budget){parameters.pml_unexpected_limit, parameters.pml_unexpected_limit, 0, 0};
}

int64_t budget_limit(void) {
    return budget.limit;
}

static int64_t sum_of(_Atomic int64_t *sum) {
    return atomic_load_explicit(sum, memory_order_relaxed);
}

static void add_to(_Atomic int64_t *sum, int64_t change) {
    if (change) atomic_fetch_add_explicit(sum, change, memory_order_relaxed);
}

static int64_t draw(int64_t wanted) {
    int64_t undrawn = sum_of(&budget.undrawn), drawn;
    do {
        drawn = min64(undrawn, max64(wanted, budget.limit / DRAWS));
    } while (drawn &&
             !atomic_compare_exchange_weak_explicit(&budget.undrawn, &undrawn, undrawn - drawn,
                                                    memory_order_relaxed, memory_order_relaxed));
    return drawn;
}

/* As much of `wanted` as the budget has room for. */
static int64_t room_for(struct channel *channel, int64_t wanted) {
    if (wanted <= 0) return 0;
    int64_t lacking = wanted - (channel->allowance - channel->committed);
    if (unlikely(lacking > 0)) channel->allowance += draw(lacking);
    return min64(wanted, max64(channel->allowance - channel->committed, 0));
}

static void give_back(struct channel *channel, int64_t kept) {
    int64_t spare = channel->allowance - channel->committed - kept;
    if (spare <= 0) return;
    channel->allowance -= spare;
    add_to(&budget.undrawn, spare);
}

static void share_spare_room(struct channel *channel) {
    int64_t step = budget.limit / DRAWS;
    if (unlikely(channel->allowance - channel->committed > 2 * step) && channels_open() != 1)
        give_back(channel, step);
}

/* How much the link's window should grow, or shrink if others have opened since it was lent. */
static int64_t window_change(const struct link *link, int64_t wanted) {
    int64_t share =
        min64(FIRST_CREDIT + budget.limit / 2 / sum_of(&budget.link_count), WINDOW_LIMIT);
    int64_t change = min64(max64(2 * link->window, 4 * wanted), share) - link->window;
    if (change <= 0) return max64(change, -link->owed);
    return room_for(link->channel, min64(change, budget.limit / 2 - sum_of(&budget.lent)));
}

static void lend(struct link *link, int64_t change) {
    link->window += change;
    link->channel->committed += change;
    add_to(&budget.lent, change);
}

void credit_settle(struct link *link, int64_t wanted) {
    int64_t absorbed = room_for(link->channel, link->withheld);
    link->channel->committed += absorbed;
    link->withheld -= absorbed;
    link->owed += absorbed;

    int64_t change = window_change(link, wanted);
    lend(link, change);
    int64_t credit = link->owed + change;
    link->owed = 0;
    if (credit) link_post(link, frame_of(FRAME_CREDIT, 0, credit, 0, 0), NULL);
}

bool credit_take_room(struct channel *channel, int64_t cost) {
    if (room_for(channel, cost) < cost) {
        share_spare_room(channel);
        return false;
    }
    channel->committed += cost;
    gauge_add(&channel->counters->unexpected_messages, cost);
    return true;
}

void credit_keep(struct link *link, int64_t cost) {
    if (credit_take_room(link->channel, cost)) {
        credit_owe(link, cost);
    } else {
        link->withheld += cost;
        gauge_add(&link->channel->counters->unexpected_messages, cost);
    }
}

void credit_release(struct channel *channel, int peer, int64_t cost) {
    struct link *link = link_find(channel, peer);
    int64_t repaid = link ? min64(cost, link->withheld) : 0;
    gauge_add(&channel->counters->unexpected_messages, -cost);
    channel->committed -= cost - repaid;
    share_spare_room(channel);
    if (!repaid) return;
    link->withheld -= repaid;
    credit_owe(link, repaid);
}

void credit_open(struct link *link) {
    link->window = FIRST_CREDIT;
    add_to(&budget.link_count, +1);
}

void credit_reclaim(struct link *link) {
    lend(link, FIRST_CREDIT - link->window);
    link->channel->committed += link->withheld; /* its messages stay */
    link->withheld = link->owed = 0;
}

void credit_close(struct link *link) {
    credit_reclaim(link);
    add_to(&budget.link_count, -1);
}

void budget_gather(void) {
    for_each_channel (index, channels_open()) give_back(&channels[index], 0);
}

static int64_t doubled(int64_t limit) {
    return max64(2 * limit, FIRST_RAISE);
}

bool budget_could_fit(int64_t cost, int doublings) {
    int64_t limit = budget.limit, committed = 0;
    for_each_channel (index, channels_open()) committed += channels[index].committed;
    while (doublings-- > 0 && cost > limit - committed) limit = doubled(limit);
    return cost <= limit - committed;
}

bool budget_raise(void) {
    int64_t most = parameters.pml_unexpected_max, before = budget.limit;
    if (!most) most = resources_memory() / MEMORY_SHARE / boot.local_size;
    if (before >= most) return false;
    budget.limit = min64(doubled(before), most);
    add_to(&budget.undrawn, budget.limit - before);
    channels->counters->budget_raises++;
    tool_event_raise(EVENT_BUDGET_RAISED, before, budget.limit, most);
    return true;
}
