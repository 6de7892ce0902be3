#include "mpirun/report/profile/keeper.h"

#include "progress/event.h"

#include <stdlib.h>
#include <unistd.h>

/* Samples grow further apart as the job goes on, so a day leaves only some hundreds. A rest
 * for each rank keeps the agent of a large host from taking CPU time from them. */
enum { SHORTEST_INTERVAL_MS = 20, REST_PER_RANK_MS = 2, INTERVAL_SHARE = 64 };

struct kept_ledger {
    struct list node;
    struct rank *rank;
    int fd;
    int64_t event_capacity;
    struct bytes samples;
};

static bool is_wanted;
static int event_capacity; /* for the ranks of the latest job */
static struct list ledgers = LIST_INITIALIZER(ledgers);
static struct alarm sampling;
static int64_t first_ns;

bool keeper_is_active(void) {
    return is_wanted;
}

void keeper_receive(const struct control_message *message, struct reader payload) {
    if (message->type == JOB_PROFILE) {
        is_wanted = true;
        event_capacity = message->value;
        return;
    }
    int64_t times[2] = {0, clock_ns()};
    memcpy(times, take_bytes(&payload, sizeof *times), sizeof *times);
    send_up((struct control_message){.type = HOST_CLOCK, .value = message->value}, times,
            sizeof times);
}

/* Not through a mapping, which would fill in the pages that the rank never touched. */
static void read_ledger(const struct kept_ledger *kept, void *copy, size_t size) {
    if (pread(kept->fd, copy, size, 0) != (ssize_t)size) memset(copy, 0, size);
}

static void take_sample(struct kept_ledger *kept) {
    struct ledger_summary summary;
    read_ledger(kept, &summary, sizeof summary);
    struct memory_sample sample = ledger_sample(kept->rank->mpi_pid, &summary.counters);
    if (sample.resident && !summary.ended_ns) buffer_add(&kept->samples, &sample, sizeof sample);
}

static void on_sampling(struct alarm *alarm) {
    if (list_is_empty(&ledgers)) return;
    int64_t rest_ms = 0, age_ms = (clock_ns() - first_ns) / 1000000;
    list_for_each_item (struct kept_ledger, kept, &ledgers) {
        take_sample(kept);
        rest_ms += REST_PER_RANK_MS;
    }
    alarm_set(alarm, max64(max64(SHORTEST_INTERVAL_MS, rest_ms), age_ms / INTERVAL_SHARE),
              on_sampling);
}

int keeper_open_ledger(struct rank *rank) {
    if (!is_wanted) return -1;
    if (rank->ledger) return rank->ledger->fd;
    int fd = ledger_create(rank->share->job->size, event_capacity);
    if (fd < 0) die("cannot make memory for the profile: %s", errno_text(errno));
    rank->ledger = allocate(1, sizeof *rank->ledger);
    *rank->ledger = (struct kept_ledger){.rank = rank, .fd = fd, .event_capacity = event_capacity};
    list_append(&ledgers, &rank->ledger->node);
    take_sample(rank->ledger);
    if (!first_ns) first_ns = clock_ns();
    if (!sampling.is_set) alarm_set(&sampling, SHORTEST_INTERVAL_MS, on_sampling);
    return fd;
}

static void cap(uint64_t *count, uint64_t limit) {
    if (*count > limit) *count = limit;
}

/* A program that crashes may have written anywhere. */
static struct ledger *copy_ledger(const struct kept_ledger *kept) {
    int rank_count = kept->rank->share->job->size;
    size_t size = ledger_size(rank_count, kept->event_capacity);
    struct ledger *ledger = allocate(size, 1);
    struct ledger_summary *summary = &ledger->summary;
    read_ledger(kept, ledger, size);
    summary->rank_count = rank_count;
    summary->event_capacity = kept->event_capacity;
    cap(&summary->call_count, LEDGER_CALLS);
    cap(&summary->name_count, LEDGER_NAMES);
    cap(&summary->arrival_count, LEDGER_ARRIVALS);
    cap(&summary->site_count, LEDGER_SITES);
    cap(&summary->object_count, LEDGER_OBJECTS);
    for (uint64_t i = 0; i < summary->object_count; i++)
        ledger->objects[i].path[sizeof ledger->objects->path - 1] = '\0';
    for (struct ledger_call *call = ledger->calls; call < ledger->calls + LEDGER_CALLS; call++)
        call->name[sizeof call->name - 1] = '\0';
    for (struct ledger_name *name = ledger->names; name < ledger->names + LEDGER_NAMES; name++)
        name->text[sizeof name->text - 1] = '\0';
    return ledger;
}

void keeper_send_record(struct rank *rank) {
    struct kept_ledger *kept = rank->ledger;
    if (!kept) return;
    struct ledger *ledger = copy_ledger(kept);
    size_t size, sample_count = kept->samples.size / sizeof(struct memory_sample);
    void *record = ledger_record(ledger, (void *)kept->samples.data, sample_count, &size);
    if (!record) die("out of memory for the profile of rank %d", rank->number);
    struct control_message message = {
        .type = HOST_RECORD, .job = rank->share->job->number, .rank = rank->number};
    if (ledger->summary.begun_ns) send_up(message, record, size);
    free(record);
    free(ledger);

    list_remove(&kept->node);
    close(kept->fd);
    buffer_free(&kept->samples);
    free(kept);
    rank->ledger = NULL;
}
