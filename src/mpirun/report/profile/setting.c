/* Findings about the setting that a job ran in: its CPUs and its transports. They come before those
 * about the program, because a bad setting also shows as waiting. */
#include "mpirun/report/profile/sites.h"
#include "mpirun/report/profile/summary.h"

#include <stdlib.h>

enum { NOTABLE_MPI_PERCENT = 5, MUCH_MPI_PERCENT = 20 };

static const struct ledger_cpus *cpus_of(const struct record *record) {
    return &record->heading.summary.cpus;
}

static int compare_hosts(const struct record *one, const struct record *other) {
    return one->job != other->job ? one->job - other->job : one->host - other->host;
}

static int compare_masks(const struct record *one, const struct record *other) {
    uint64_t a = cpus_of(one)->mask_hash, b = cpus_of(other)->mask_hash;
    return compare_hosts(one, other) ? compare_hosts(one, other) : (a > b) - (a < b);
}

static int by_host_and_mask(const void *a, const void *b) {
    const struct record *const *one = a, *const *other = b;
    int order = compare_masks(*one, *other);
    return order ? order : (*one)->rank - (*other)->rank;
}

/* Ranks that are more than their CPUs. */
struct crowd {
    const struct record *first; /* NULL if there are none */
    int ranks, cpus;
};

/* The worst among the hosts, or else among the sets of ranks that have the same CPUs. */
static struct crowd find_crowd(const struct record **ranks, int count, bool is_of_host) {
    struct crowd worst = {NULL, 1, 1};
    for (int size; count > 0; ranks += size, count -= size) {
        for (size = 1; size < count; size++)
            if ((is_of_host ? compare_hosts : compare_masks)(*ranks, ranks[size])) break;
        int cpus = is_of_host ? cpus_of(*ranks)->on_host : cpus_of(*ranks)->count;
        if (cpus > 0 && (int64_t)size * worst.cpus > (int64_t)worst.ranks * cpus)
            worst = (struct crowd){*ranks, size, cpus};
    }
    return worst;
}

static void find_shared_cpus(struct summary *summary) {
    const struct record **ranks = allocate(summary->present, sizeof *ranks);
    memcpy(ranks, summary->waiters, summary->present * sizeof *ranks);
    qsort(ranks, summary->present, sizeof *ranks, by_host_and_mask);
    struct crowd host = find_crowd(ranks, summary->present, true);
    struct crowd bound = find_crowd(ranks, summary->present, false);
    free(ranks);
    if (host.first)
        findings_add(summary,
                     "%d ranks share %d CPU%s on host %s, so a rank often waits for one that is "
                     "not running, most of all in %s. Run at most %d there, or give the job more "
                     "CPUs that no other job has.",
                     host.ranks, host.cpus, plural(host.cpus), host.first->host_name,
                     site_text(site_with_most(SITE_TIME, NULL, NULL)).text, host.cpus);
    else if (bound.first)
        findings_add(summary,
                     "%d ranks on host %s, rank %s among them, are bound to the same %d CPU%s, "
                     "though the job has %d there. Drop the taskset or affinity setting that does "
                     "it, or use --bind-to core.",
                     bound.ranks, bound.first->host_name, bound.first->label, bound.cpus,
                     plural(bound.cpus), cpus_of(bound.first)->on_host);
}

static void find_cramped_threads(struct summary *summary) {
    for (const struct record *record = records; record < records + record_count; record++) {
        const struct ledger_cpus *cpus = cpus_of(record);
        if (cpus->count <= 0 || cpus->threads <= cpus->count) continue;
        findings_add(summary,
                     "Rank %s runs %d OpenMP threads on %d CPU%s. Give each rank a core for each "
                     "thread with --map-by slot:PE=%d, or lower OMP_NUM_THREADS.",
                     record->label, cpus->threads, cpus->count, plural(cpus->count), cpus->threads);
        return;
    }
}

struct slow_ways {
    int64_t local_tcp, remote_tcp; /* links */
    int64_t routes_given_up, unregistered;
};

static struct slow_ways count_slow_ways(void) {
    struct slow_ways ways = {0};
    for (const struct record *record = records; record < records + record_count; record++) {
        ways.routes_given_up += record->heading.summary.counters.routes_given_up;
        ways.unregistered += record->heading.summary.counters.verbs_copied_transfers;
        for (uint64_t i = 0; i < record->heading.peer_count; i++) {
            const struct record *other = record_of_slot(record, record->peers[i].slot);
            if (other && strcmp(record_transport(record, &record->peers[i]), "tcp") == 0)
                ++*(other->host == record->host ? &ways.local_tcp : &ways.remote_tcp);
        }
    }
    return ways;
}

static void find_slow_transports(struct summary *summary) {
    double share = percent_of(summary->mpi_ns, summary->life_ns);
    struct slow_ways ways = count_slow_ways();
    const char *cause = NULL;
    if (ways.local_tcp)
        cause = "Ranks on one host talk by TCP, which is many times slower than shared memory. Add "
                "sm to the parameter btl, or leave that unset";
    else if (ways.routes_given_up)
        cause = "Some links fell back to a slower transport, because the fastest did not reach the "
                "peer. sluice_info --network tests the hosts' links";
    else if (ways.unregistered)
        cause = "Large messages were copied, because their buffers could not be registered for "
                "RDMA. Raise ulimit -l, or registration_cache_limit";
    else if (ways.remote_tcp && share >= MUCH_MPI_PERCENT)
        cause = "The hosts talk by TCP. If they have a faster network, --mca btl_base_verbose 1 "
                "says why it was not chosen";
    if (!cause || share < NOTABLE_MPI_PERCENT) return;
    const struct site_total *site = site_with_most(SITE_BYTES, NULL, NULL);
    findings_add(summary, "%s. The busiest call is %s.", cause,
                 site_text(site ? site : site_with_most(SITE_TIME, NULL, NULL)).text);
}

void findings_draw_on_setting(struct summary *summary) {
    find_shared_cpus(summary);
    find_cramped_threads(summary);
    find_slow_transports(summary);
}
