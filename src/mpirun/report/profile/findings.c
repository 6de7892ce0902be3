/* Each finding is a sentence on something that stands out, and what to try. */
#include "mpirun/report/profile/summary.h"

#include "mpirun/report/profile/clocks.h"
#include "mpirun/report/profile/sites.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    NOTABLE_PERCENT = 5, /* of the job's time */
    FEWEST_COLLECTIVES = 10,
    NOTABLE_POOL = 1 << 20,
    MANY_MESSAGES = 10000,
    TINY_INTERVAL_NS = 2000000, /* tiny messages that are further apart cost too little */
    MANY_LOOKUPS = 100,
};

void findings_add(struct summary *summary, const char *format, ...) {
    strings_adopt(&summary->findings, text_of_arguments(format));
}

/* Whether one rank's percentage is well above an even share: 70 of two ranks, 40 of very many. */
static bool is_most(const struct summary *summary, double share) {
    return share >= 40 + 60.0 / summary->present;
}

static void find_unfinished(struct summary *summary) {
    const struct record *first = NULL;
    int count = 0;
    for (const struct record *record = records; record < records + record_count; record++) {
        if (!record->is_present || record->heading.has_finalized) continue;
        count++;
        if (!first || clocks_align(record->host, record->heading.summary.ended_ns) <
                          clocks_align(first->host, first->heading.summary.ended_ns))
            first = record;
    }
    if (first) {
        int call = first->heading.last_call;
        findings_add(summary, "%d rank%s ended before MPI_Finalize; the first was rank %s, %s %s.",
                     count, plural(count), first->label, call < 0 ? "outside" : "in",
                     call < 0 ? "MPI" : record_call_name(first, call));
    }
    int missing = record_count - summary->present;
    if (missing)
        findings_add(
            summary,
            "There are no figures for %d rank%s, which never joined or whose host was lost.",
            missing, plural(missing));
}

struct entrance {
    uint64_t key;
    int64_t ns;
    int members;
    const struct record *record;
};

static int by_key_and_time(const void *a, const void *b) {
    const struct entrance *one = a, *other = b;
    if (one->key != other->key) return one->key < other->key ? -1 : 1;
    return (one->ns > other->ns) - (one->ns < other->ns);
}

static void list_entrances(struct bytes *list, const char *call) {
    for (const struct record *record = records; record < records + record_count; record++) {
        for (uint64_t i = 0; i < record->heading.summary.arrival_count; i++) {
            const struct ledger_arrival *arrival = &record->arrivals[i];
            if (strcmp(record_call_name(record, arrival->call), call) != 0) continue;
            struct entrance entrance = {arrival->key, clocks_align(record->host, arrival->ns),
                                        arrival->members, record};
            buffer_add(list, &entrance, sizeof entrance);
        }
    }
    if (list->size)
        qsort(list->data, list->size / sizeof(struct entrance), sizeof(struct entrance),
              by_key_and_time);
}

/* One rank's part in the collectives whose every member was seen to arrive. */
struct lateness {
    int64_t attended, last, behind_ns;
};

static void tally_lateness(const struct bytes *list, struct lateness *ranks) {
    const struct entrance *first = (const void *)list->data;
    for (size_t left = list->size / sizeof *first, count; left > 0; first += count, left -= count) {
        for (count = 1; count < left && first[count].key == first->key;) count++;
        if (count < 2 || count != (size_t)first->members) continue;
        for (size_t i = 0; i < count; i++) ranks[first[i].record - records].attended++;
        const struct entrance *last = &first[count - 1];
        int64_t behind = last->ns - first[(count - 1) / 2].ns;
        if (behind <= clocks_uncertainty()) continue;
        ranks[last->record - records].last++;
        ranks[last->record - records].behind_ns += behind;
    }
}

static void find_latecomer(struct summary *summary, const struct ledger_call *call) {
    struct bytes list = {0};
    struct lateness *ranks = allocate(record_count, sizeof *ranks), *worst = ranks;
    list_entrances(&list, call->name);
    tally_lateness(&list, ranks);
    for (int i = 1; i < record_count; i++)
        if (ranks[i].behind_ns > worst->behind_ns) worst = &ranks[i];
    double share = percent_of(worst->last, worst->attended);
    int64_t lost_ns = worst->behind_ns / max64(worst->attended, 1) * call->count;
    if (worst->attended >= FEWEST_COLLECTIVES && is_most(summary, share) &&
        percent_of(2 * lost_ns, summary->life_ns) >= NOTABLE_PERCENT)
        findings_add(summary,
                     "Rank %s arrives last in %.0f%% of its calls of %s, %s behind the median "
                     "rank. Look at what it does before %s.",
                     records[worst - ranks].label, share, call->name,
                     time_text(worst->behind_ns / worst->last).text,
                     site_text(site_with_most(SITE_TIME, call->name, NULL)).text);
    free(ranks);
    buffer_free(&list);
}

static void find_imbalance(struct summary *summary) {
    const struct record *busiest = summary->waiters[0], *awaited = busiest;
    int64_t compute_ns = 0;
    for (int i = 0; i < summary->present; i++) {
        const struct record *record = summary->waiters[i];
        compute_ns += record_compute_ns(record);
        if (record_compute_ns(record) > record_compute_ns(busiest)) busiest = record;
        if (record->awaited_ns > awaited->awaited_ns) awaited = record;
    }
    int64_t mean_ns = compute_ns / summary->present;
    if (percent_of(record_compute_ns(busiest) - mean_ns, summary->elapsed_ns) >=
        2 * NOTABLE_PERCENT)
        findings_add(
            summary,
            "Rank %s spends %s outside MPI, and the average rank %s. Spread the work more evenly.",
            busiest->label, time_text(record_compute_ns(busiest)).text, time_text(mean_ns).text);
    double share = percent_of(awaited->awaited_ns, summary->waited_ns);
    if (is_most(summary, share))
        findings_add(summary, "%.0f%% of all waiting is for rank %s.", share, awaited->label);
}

static void find_memory(struct summary *summary) {
    const struct pool_peak *early = &summary->pools[POOL_unexpected_messages];
    if (early->bytes >= NOTABLE_POOL)
        findings_add(
            summary,
            "Rank %s kept up to %s of messages that came before their receive, most of it %s. "
            "Receive them earlier, or send them with MPI_Ssend.",
            early->record->label, bytes_text(early->bytes).text, early->cause);
    if (summary->registration_lookups >= MANY_LOOKUPS &&
        2 * summary->registration_hits < summary->registration_lookups)
        findings_add(summary,
                     "Most large buffers had to be registered with the network card anew. Reuse "
                     "buffers instead of freeing them.");
}

static const char *remedy_for_waiting(const char *call) {
    if (text_starts_with(call, "MPI_Finalize"))
        return "Some ranks run out of work long before others; spread it more evenly.";
    if (text_starts_with(call, "MPI_Barrier"))
        return "Messages need no barrier to arrive in order, so drop it if nothing else does; or "
               "even out the work before it.";
    if (strstr(call, "Send") || strstr(call, "send"))
        return "The receiver comes late; post its receive earlier with MPI_Irecv, or send with "
               "MPI_Isend and compute meanwhile.";
    if (strstr(call, "Wait") || strstr(call, "ecv") || strstr(call, "robe"))
        return "The other side comes late; let it start its part earlier, or do other work before "
               "this call.";
    return "It waits for the slowest rank; even out the work before it, or use a nonblocking call "
           "and compute meanwhile.";
}

static void find_waiting(struct summary *summary) {
    double share = percent_of(summary->waited_ns, summary->life_ns);
    const struct site_total *first = site_with_most(SITE_WAITING, NULL, NULL);
    if (!first || share < 2 * NOTABLE_PERCENT) return;
    const struct site_total *second = site_with_most(SITE_WAITING, NULL, first);
    double next = second ? percent_of(second->amounts[SITE_WAITING], summary->life_ns) : 0;
    char *more = next < NOTABLE_PERCENT
                     ? text_copy("")
                     : text_format(" Next is %s, with %.0f%%.", site_text(second).text, next);
    findings_add(summary,
                 "The ranks wait for each other %.0f%% of the time, and %.0f%% in %s. %s%s", share,
                 percent_of(first->amounts[SITE_WAITING], summary->life_ns), site_text(first).text,
                 remedy_for_waiting(first->call), more);
    free(more);
}

static void find_tiny_messages(struct summary *summary) {
    int64_t tiny = sites_sum(SITE_TINY);
    if (tiny / summary->present < MANY_MESSAGES || summary->life_ns / tiny > TINY_INTERVAL_NS ||
        percent_of(summary->mpi_ns, summary->life_ns) < 4 * NOTABLE_PERCENT)
        return;
    const struct site_total *site = site_with_most(SITE_TINY, NULL, NULL);
    if (!site) return;
    findings_add(summary, "%" PRId64 " calls send under %d bytes each, %.0f%% of them %s. %s", tiny,
                 TINY_MESSAGE, percent_of(site->amounts[SITE_TINY], tiny), site_text(site).text,
                 strstr(site->call, "educe")
                     ? "Each costs a latency; reduce several values in one call."
                     : "Each costs about as much as a kilobyte; send fewer, larger messages.");
}

void findings_draw(struct summary *summary) {
    find_unfinished(summary);
    findings_draw_on_setting(summary);
    find_waiting(summary);
    for (int i = 0; i < summary->call_count; i++)
        if (percent_of(summary->calls[i].sum.ns, summary->life_ns) >= NOTABLE_PERCENT)
            find_latecomer(summary, &summary->calls[i].sum);
    if (percent_of(summary->waited_ns, summary->life_ns) >= NOTABLE_PERCENT)
        find_imbalance(summary);
    find_memory(summary);
    find_tiny_messages(summary);
}
