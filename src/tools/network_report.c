/* The tables of sluice_info --network. A link is slow by comparison with the job's good links, for
 * which the best quartile stands: one bad host of three spoils most of the links. */
#include "tools/network.h"

#include "base/report.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    SLOW_LATENCY = 4, /* times the usual; further switches alone may double or triple it */
    SLOW_BANDWIDTH = 2,
    LISTED_LINKS = 64, /* of more, only the faulty ones are listed */
};

struct network_norm {
    int links, live_links;
    double latency_us, gigabits;
};

static int compare_numbers(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static struct network_norm find_norm(const struct rank_survey *surveys, int rank_count) {
    size_t most = (size_t)rank_count * PARTNER_LIMIT;
    double *latencies = allocate_or_abort(2 * most * sizeof *latencies, "the survey");
    double *rates = latencies + most;
    struct network_norm norm = {0};
    for (const struct rank_survey *survey = surveys; survey < surveys + rank_count; survey++) {
        norm.links += survey->link_count;
        for (int i = 0; i < survey->link_count; i++) {
            if (!survey->links[i].is_alive) continue;
            latencies[norm.live_links] = survey->links[i].latency_us;
            rates[norm.live_links++] = survey->links[i].gigabits;
        }
    }
    qsort(latencies, (size_t)norm.live_links, sizeof *latencies, compare_numbers);
    qsort(rates, (size_t)norm.live_links, sizeof *rates, compare_numbers);
    norm.latency_us = latencies[norm.live_links / 4];
    norm.gigabits = rates[max64(norm.live_links - 1 - norm.live_links / 4, 0)];
    free(latencies);
    return norm;
}

static const char *fault_of(const struct link_result *link, struct network_norm norm) {
    if (!link->is_alive) return "DEAD";
    if (link->is_fallback) return "SLOW: the best transport is dead";
    if (link->gigabits * SLOW_BANDWIDTH < norm.gigabits) return "SLOW: low bandwidth";
    return link->latency_us > SLOW_LATENCY * norm.latency_us ? "SLOW: high latency" : NULL;
}

static const char *host_of(const struct rank_survey *survey) {
    return *survey->host ? survey->host : "?";
}

static void print_link(const struct rank_survey *surveys, int rank, const struct link_result *link,
                       const char *fault) {
    printf("%6d %-16s %6d %-16s %-9s ", rank, surveys[rank].host, link->peer,
           host_of(&surveys[link->peer]), link->transport);
    if (link->is_alive)
        printf("%10.2f %8.2f", link->latency_us, link->gigabits);
    else
        printf("%10s %8s", "-", "-");
    printf("%s%s\n", fault ? "  " : "", fault ? fault : "");
}

bool network_print(const struct rank_survey *surveys, int rank_count) {
    int silent = 0, faulty = 0;
    printf("%6s %-16s %s\n", "rank", "host", "cards");
    for (int rank = 0; rank < rank_count; rank++) {
        const struct rank_survey *survey = &surveys[rank];
        silent += !*survey->host;
        printf("%6d %-16s %s\n", rank, host_of(survey),
               !*survey->host   ? "DEAD: it does not reach rank 0"
               : *survey->cards ? survey->cards
                                : "-");
    }
    struct network_norm norm = find_norm(surveys, rank_count);
    printf("\n%6s %-16s %6s %-16s %-9s %10s %8s\n", "from", "host", "to", "host", "transport",
           "latency_us", "Gbit/s");
    for (int rank = 0; rank < rank_count; rank++) {
        for (int i = 0; i < surveys[rank].link_count; i++) {
            const char *fault = fault_of(&surveys[rank].links[i], norm);
            faulty += fault != NULL;
            if (fault || norm.links <= LISTED_LINKS)
                print_link(surveys, rank, &surveys[rank].links[i], fault);
        }
    }
    int dead = norm.links - norm.live_links;
    printf("\n%d links: %d slow, %d dead.", norm.links, faulty - dead, dead);
    if (norm.live_links)
        printf(" A good one has %.2f us and %.2f Gbit/s.", norm.latency_us, norm.gigabits);
    putchar('\n');
    return dead == 0 && silent == 0;
}
