#include "mpirun/head/deaths.h"

#include "config/parameters.h"
#include "mpirun/head/ending.h"
#include "mpirun/report/output.h"
#include "sluice/transport.h"

static struct bytes names; /* a struct sluice_peer for each death */
static int finalized_ranks, first_status;

static int death_count(void) {
    return (int)(names.size / sizeof(struct sluice_peer));
}

static void tell(int host, int first) {
    size_t start = first * sizeof(struct sluice_peer);
    if (start == names.size) return;
    send_down((struct control_message){.type = JOB_DEATHS, .host = host, .value = first},
              names.data + start, names.size - start);
}

void deaths_tell_host(int host) {
    tell(host, 0);
}

bool deaths_are_survivable(const struct job_run *run) {
    return parameters.mpi_ft_enable && !ending_has_begun() &&
           (!run->awaits_init || run->has_met_a_job);
}

/* Its slot becomes free, so that a replacement is started there. */
static bool record(struct job_run *run, int rank, int generation, int status) {
    if (map_get(&run->dead_ranks, rank)) return false;
    if (!map_put(&run->dead_ranks, rank, run)) allocated(NULL);
    hosts[rank_map_host(&run->job->map, rank)].ranks--;
    struct sluice_peer name;
    memset(&name, 0, sizeof name);
    name.job = job_id_in_generation(run->job, generation);
    name.rank = rank;
    if (!names.size) first_status = status;
    buffer_add(&names, &name, sizeof name);
    return true;
}

void deaths_forget_run(struct job_run *run) {
    for (size_t i = 0; i < run->dead_ranks.capacity; i++)
        if (run->dead_ranks.slots[i].value)
            hosts[rank_map_host(&run->job->map, (int)run->dead_ranks.slots[i].key)].ranks++;
    map_clear(&run->dead_ranks);
    map_clear(&run->arrived_hosts);
}

void deaths_note_rank(struct job_run *run, const struct control_message *message,
                      struct reader payload) {
    if (message->rank < 0 || message->rank >= run->job->size) die_garbled();
    const char *report = take_text(&payload);
    int generation = take_number(&payload, 1, INT32_MAX), first = death_count();
    if (!record(run, message->rank, generation, message->value)) return;
    tell(ALL_HOSTS, first);
    output_say("%s; the job goes on", report);
}

bool deaths_note_host(int host, const char *reason) {
    list_for_each_item (const struct job_run, run, &runs)
        if (run_is_busy_on(run, host) && !deaths_are_survivable(run)) return false;
    int first = death_count();
    list_for_each_item (struct job_run, run, &runs) {
        if (!run_is_busy_on(run, host)) continue;
        rank_map_for_each (rank, &run->job->map, host) record(run, rank, run->barriers + 1, 1);
    }
    if (death_count() == first) return true;
    tell(ALL_HOSTS, first);
    output_say("mpirun: the job goes on without the %d rank%s of host %s; %s",
               death_count() - first, plural(death_count() - first), hosts[host].name, reason);
    return true;
}

/* `arrived_hosts` has only hosts that are still busy. */
void deaths_note_arrival(struct job_run *run, int host) {
    if (!run_is_busy_on(run, host))
        map_remove(&run->arrived_hosts, host);
    else if (!map_put(&run->arrived_hosts, host, run))
        allocated(NULL);
    if (!run->busy_hosts || (int)run->arrived_hosts.count < run->busy_hosts) return;
    map_clear(&run->arrived_hosts);
    run->barriers++;
    send_to_all(RANK_LAST_BARRIER, run->job->number, 0);
}

void deaths_note_finalized(int ranks) {
    finalized_ranks += ranks;
}

void deaths_conclude(void) {
    if (!names.size) return;
    output_say("mpirun: %d rank%s died, and %d finalized", death_count(), plural(death_count()),
               finalized_ranks);
    if (!finalized_ranks) ending_note_error(first_status ? first_status : 1, NULL);
}
