/* First the ranks are counted out to the hosts, and then they are numbered. A sequential job only
 * follows its list. */
#include "mpirun/placement/map.h"

#include "os/resources.h"

#include <stdlib.h>
#include <string.h>

struct bin {
    int host;
    int64_t room, limit; /* before the host is oversubscribed; at all */
    int64_t round;       /* its turn when the hosts are gone through again */
    int64_t count;
};

static int64_t cpus_per_slot(const struct policy *policy) {
    return policy->is_pinned ? 1 : max64(policy->cpus_per_rank, 1);
}

/* Whether flags, and not the slots, say how many ranks a host takes. */
static bool has_pattern(const struct policy *policy) {
    return policy->ranks_per_host || policy->ranks_per_object;
}

bool map_needs_shape(const struct job *job, const struct app *app, const struct host_pool *pool,
                     const struct offer *offer) {
    const struct policy *policy = &job->policy;
    if (job->is_sequential) return false;
    if (pool->count == 1 && app->count && !policy->never_oversubscribe) return false;
    if (policy->ranks_per_object || policy->mapping_spans || policy->ranking_spans) return true;
    return !policy->ranks_per_host && (offer->slots == 0 || cpus_per_slot(policy) > 1);
}

static int64_t slots_by_shape(const struct policy *policy, const struct offer *offer) {
    const struct shape *shape = host_shape(offer->host);
    if (policy->ranks_per_object)
        return (int64_t)policy->ranks_per_object * shape->count[policy->map_by];
    if (offer->slots && cpus_per_slot(policy) == 1) return offer->slots;
    bool by_threads = policy->threads_are_cpus || policy->map_by == LEVEL_THREAD;
    int64_t cpus = shape->count[by_threads ? LEVEL_THREAD : LEVEL_CORE];
    int64_t fit = max64(cpus / cpus_per_slot(policy), 1);
    return offer->slots ? min64(offer->slots, fit) : fit;
}

static int64_t slots_of(const struct job *job, const struct app *app, const struct host_pool *pool,
                        const struct offer *offer) {
    const struct policy *policy = &job->policy;
    if (policy->ranks_per_host && !policy->ranks_per_object) return policy->ranks_per_host;
    int64_t slots =
        map_needs_shape(job, app, pool, offer) ? slots_by_shape(policy, offer) : offer->slots;
    if (policy->ranks_per_host) return min64(slots, policy->ranks_per_host);
    return job->listed_slots ? min64(slots, job->listed_slots) : slots;
}

static struct bin bin_for(const struct job *job, const struct app *app,
                          const struct host_pool *pool, const struct offer *offer) {
    const struct policy *policy = &job->policy;
    int64_t slots = slots_of(job, app, pool, offer), taken = hosts[offer->host].ranks;
    /* A pattern starts afresh for a spawned job, and for a program that is to fill it. */
    bool starts_afresh = has_pattern(policy) && (job->number > 0 || !app->count);
    struct bin bin = {
        .host = offer->host,
        .room = starts_afresh ? slots : max64(slots - taken, 0),
        .limit = offer->max_slots ? max64(offer->max_slots - taken, 0) : RANK_LIMIT,
        .round = max64(slots, 1),
    };
    if (policy->never_oversubscribe) bin.limit = min64(bin.limit, bin.room);
    bin.room = min64(bin.room, bin.limit);
    return bin;
}

/* How many ranks a host takes before it is the next one's turn. */
struct map_turn {
    enum { ONE_RANK, ITS_SLOTS, ITS_OBJECTS, ALL_RANKS } size;
    int level; /* of the objects */
};

static int64_t turn_size(const struct bin *bin, struct map_turn turn) {
    if (turn.size == ITS_OBJECTS) return max64(host_shape(bin->host)->count[turn.level], 1);
    return turn.size == ONE_RANK ? 1 : turn.size == ITS_SLOTS ? bin->round : RANK_LIMIT;
}

/* Hydra, and a pattern, go round the hosts again when their slots are full. */
static bool wraps_around(const struct policy *policy) {
    return (policy->wraps_around || has_pattern(policy)) && policy->map_by != LEVEL_NODE;
}

static struct map_turn turn_for(int level, bool spans, int bin_count) {
    if (level == LEVEL_NODE) return (struct map_turn){ONE_RANK, level};
    return (struct map_turn){spans && bin_count > 1 ? ITS_OBJECTS : ALL_RANKS, level};
}

/* Returns how many ranks are left over. */
static int64_t deal(struct bin *bins, int bin_count, int64_t ranks, struct map_turn turn,
                    bool oversubscribes) {
    for (int64_t before = 0; ranks > 0 && ranks != before;) {
        before = ranks;
        /* Rounds in which every bin takes its whole turn are dealt at once. */
        int64_t rounds = RANK_LIMIT, period = 0;
        for (struct bin *bin = bins; bin < bins + bin_count; bin++) {
            int64_t space = (oversubscribes ? bin->limit : bin->room) - bin->count;
            if (space == 0) continue;
            rounds = min64(rounds, space / turn_size(bin, turn));
            period += turn_size(bin, turn);
        }
        rounds = max64(min64(rounds, ranks / max64(period, 1)), 1);
        for (struct bin *bin = bins; bin < bins + bin_count; bin++) {
            int64_t space = (oversubscribes ? bin->limit : bin->room) - bin->count;
            int64_t share = min64(min64(ranks, space), rounds * turn_size(bin, turn));
            bin->count += share;
            ranks -= share;
        }
    }
    return ranks;
}

static void count_ranks(struct job *job, int host, int64_t count) {
    job->size += (int)count;
    job->ranks_on[host] += (int)count;
    hosts[host].ranks += (int)count;
}

static void place_ranks(struct job *job, int host, int64_t count) {
    if (count <= 0) return;
    if (!job->ranks_on[host]) hosts[host].ordinal = job->host_count++;
    if (!rank_map_add(&job->map, host, (int)count) ||
        !rank_map_add(&job->ordinals, hosts[host].ordinal, (int)count))
        allocated(NULL);
    count_ranks(job, host, count);
}

/* Repeats the round of turns that has just ended, as often as every bin can take part, if the maps
 * describe that already. So dealing a million ranks in turn takes steps only for the hosts. */
static void repeat_round(struct job *job, struct bin *bins, int bin_count, struct map_turn turn) {
    int64_t rounds = RANK_LIMIT, period = 0;
    for (struct bin *bin = bins; bin < bins + bin_count; bin++) {
        rounds = min64(rounds, bin->count / turn_size(bin, turn));
        period += turn_size(bin, turn);
    }
    if (!rounds || !rank_map_repeats(&job->map, (int)period) ||
        !rank_map_repeats(&job->ordinals, (int)period))
        return;
    for (struct bin *bin = bins; bin < bins + bin_count; bin++) {
        count_ranks(job, bin->host, rounds * turn_size(bin, turn));
        bin->count -= rounds * turn_size(bin, turn);
    }
    job->map.size = job->ordinals.size = job->size;
}

static void number_ranks(struct job *job, int count, struct bin *bins, int bin_count) {
    const struct policy *policy = &job->policy;
    struct map_turn turn = turn_for(policy->rank_by ? policy->rank_by : policy->map_by,
                                    policy->ranking_spans, bin_count);
    if (!policy->rank_by && wraps_around(policy)) turn.size = ITS_SLOTS;

    for (int end = job->size + count, round = 0; job->size < end; round++) {
        for (struct bin *bin = bins; bin < bins + bin_count; bin++) {
            int64_t size = turn.size == ITS_SLOTS && !round ? bin->room : turn_size(bin, turn);
            size = min64(size, bin->count);
            place_ranks(job, bin->host, size);
            bin->count -= size;
        }
        if (round > 0) repeat_round(job, bins, bin_count, turn);
    }
}

static char *fill_bins(struct job *job, struct app *app, struct bin *bins, int bin_count) {
    const struct policy *policy = &job->policy;
    int64_t count = app->count;
    for (int i = 0; i < bin_count && !app->count; i++) count += bins[i].room;
    if (count == 0) return text_format("no slot is left for %s; give -n", app->arguments.items[0]);
    if (count > RANK_LIMIT - job->size)
        return text_format("a job can have at most %d ranks", RANK_LIMIT);
    app->count = (int)count;

    struct map_turn turn = turn_for(policy->map_by, policy->mapping_spans, bin_count);
    int64_t left = deal(bins, bin_count, count, turn, false);
    turn.size = wraps_around(policy) ? ITS_SLOTS : ONE_RANK;
    left = deal(bins, bin_count, left, turn, true);
    if (left)
        return text_format("%d ranks of %s do not fit: %s allows %d; add hosts, or lower -n",
                           app->count, app->arguments.items[0],
                           policy->never_oversubscribe ? "--nooversubscribe" : "max_slots",
                           (int)(count - left));
    number_ranks(job, app->count, bins, bin_count);
    return NULL;
}

static int universe_size(const struct job *job, const struct host_pool *pool) {
    const char *given = getenv("MPIEXEC_UNIVERSE_SIZE");
    int size;
    if (given && text_to_number(given, 1, RANK_LIMIT, &size)) return size;
    int64_t slots = 0;
    for (const struct offer *offer = pool->offers; offer < pool->offers + pool->count; offer++)
        slots += offer->slots              ? offer->slots
                 : offer->host == own_host ? cpus_allowed()
                                           : hosts[offer->host].shape.count[LEVEL_CORE];
    return (int)min64(max64(slots, job->size), RANK_LIMIT);
}

static char *check_limits(const struct job *job, const struct host_pool *pool) {
    for (const struct offer *offer = pool->offers; offer < pool->offers + pool->count; offer++) {
        const struct host *host = &hosts[offer->host];
        bool is_strict = job->policy.never_oversubscribe && offer->slots;
        int limit = is_strict ? offer->slots : offer->max_slots;
        if (limit && host->ranks > limit)
            return text_format("%s puts %d ranks on host %s, but %s allows %d",
                               job->rank_file ? job->rank_file : "the list of hosts", host->ranks,
                               host->name, is_strict ? "--nooversubscribe" : "max_slots", limit);
    }
    return NULL;
}

/* Whether the list comes back to a host after another, which under Hydra orders the ranks. */
static bool is_interleaved(const struct policy *policy, const struct host_pool *pool) {
    if (!policy->wraps_around || has_pattern(policy) || policy->rank_by ||
        policy->map_by == LEVEL_NODE)
        return false;
    int runs = 1;
    for (int i = 1; i < pool->sequence_length; i++)
        runs += pool->sequence[i] != pool->sequence[i - 1];
    return runs > pool->count;
}

/* The program starts at the slot after those of the programs before it. */
static char *map_by_entries(struct job *job, struct app *app, const struct host_pool *pool) {
    int64_t total = 0;
    for (int i = 0; i < pool->sequence_length; i++) total += pool->sequence_slots[i];
    int64_t count = app->count ? app->count : total, passed = job->size % max64(total, 1);
    if (count > RANK_LIMIT - job->size)
        return text_format("a job can have at most %d ranks", RANK_LIMIT);
    app->count = (int)count;
    for (int i = 0; count > 0; i = (i + 1) % pool->sequence_length) {
        int64_t slots = min64(pool->sequence_slots[i] - passed, count);
        passed = max64(-slots, 0);
        place_ranks(job, pool->sequence[i], slots);
        count -= max64(slots, 0);
    }
    return check_limits(job, pool);
}

static char *map_by_slots(struct job *job, const struct host_pool *pools) {
    char *error = NULL;
    for (int i = 0; i < job->app_count && !error; i++) {
        const struct host_pool *pool = &pools[i];
        if (is_interleaved(&job->policy, pool)) {
            error = map_by_entries(job, &job->apps[i], pool);
            continue;
        }
        struct bin *bins = allocate(pool->count, sizeof *bins);
        for (int j = 0; j < pool->count; j++)
            bins[j] = bin_for(job, &job->apps[i], pool, &pool->offers[j]);
        error = fill_bins(job, &job->apps[i], bins, pool->count);
        free(bins);
    }
    return error;
}

static bool is_same_sequence(const struct host_pool *a, const struct host_pool *b) {
    return a->sequence_length == b->sequence_length &&
           memcmp(a->sequence, b->sequence, a->sequence_length * sizeof *a->sequence) == 0;
}

/* A program with the same list as the one before it goes on where that one stopped. */
static char *map_by_sequence(struct job *job, const struct host_pool *pools) {
    for (int i = 0, next = 0; i < job->app_count; i++) {
        struct app *app = &job->apps[i];
        const struct host_pool *pool = job->rank_file ? pools : &pools[i];
        if (pool > pools && !is_same_sequence(pool, pool - 1)) next = 0;
        int left = (int)min64(pool->sequence_length - next, RANK_LIMIT - job->size);
        if (!app->count) app->count = left;
        if (left == 0 || app->count > left)
            return text_format("%s has no place for rank %d; add to it, or lower -n",
                               job->rank_file ? job->rank_file : "the list of hosts",
                               job->size + left);
        for (int end = next + app->count; next < end; next++)
            place_ranks(job, pool->sequence[next], 1);
        char *error = check_limits(job, pool);
        if (error) return error;
    }
    return NULL;
}

char *map_read_pools(struct job *job, struct host_pool *pools) {
    char *error = NULL;
    for (int host = 0; host < host_count; host++) hosts[host].is_named = false;
    for (int i = 0; i < job->app_count && !error; i++)
        error = pool_read(&pools[i], job->apps[i].hosts, job->apps[i].host_file);
    for (int i = 0; i < job->app_count && !error; i++) pool_drop_lost_hosts(&pools[i]);
    if (!error && job->rank_file) error = rank_file_read(pools, &job->slots, job->rank_file);
    for (int i = 0; i < job->app_count && !error && job->policy.avoids_own_host; i++) {
        int length = pools[i].sequence_length;
        pool_drop_own_host(&pools[i]);
        if (job->rank_file && i == 0 && pools->sequence_length < length)
            error =
                text_format("%s puts ranks on this host, which --nolocal forbids", job->rank_file);
        else if (!job->rank_file && pools[i].count == 0)
            error = text_copy("--nolocal leaves no host; name others with -H or --hostfile");
    }
    return error;
}

/* A job that needs no other host gains nothing from a launcher, and starts sooner without. */
static void keep_job_at_head(struct job *job) {
    int size = job->size;
    count_ranks(job, own_host, -size);
    count_ranks(job, 0, size);
    job->map.blocks->first_host = own_host = 0;
}

char *map_job(struct job *job, const struct host_pool *pools) {
    job->known_hosts = host_count;
    job->ranks_on = allocate(host_count, sizeof *job->ranks_on);
    char *error = (job->is_sequential ? map_by_sequence : map_by_slots)(job, pools);
    job->universe_size = universe_size(job, pools);
    if (job->host_count == 1 && job->ranks_on[own_host] && hosts[own_host].state == HOST_IS_IDLE)
        keep_job_at_head(job);
    return error;
}

void unmap_job(struct job *job) {
    for (int host = 0; host < job->known_hosts; host++)
        count_ranks(job, host, -job->ranks_on[host]);
}

char *map_describe(const struct job *job) {
    struct bytes *lists = allocate(host_count, sizeof *lists), text = {0};
    for (int first = 0, last = 0; first < job->size; first = ++last) {
        int host = rank_map_host(&job->map, first);
        struct bytes *list = &lists[host];
        while (last + 1 < job->size && rank_map_host(&job->map, last + 1) == host) last++;
        buffer_print(list, "%s%d", list->size ? "," : "", first);
        if (last > first) buffer_print(list, "-%d", last);
    }
    for (int rank = 0; rank < job->size; rank++) {
        int host = rank_map_host(&job->map, rank);
        struct bytes *list = &lists[host];
        if (!list->size) continue;
        buffer_print(&text, "host %s: rank%s %s\n", hosts[host].name,
                     strpbrk(list->data, ",-") ? "s" : "", list->data);
        buffer_free(list);
    }
    free(lists);
    return text.storage;
}
