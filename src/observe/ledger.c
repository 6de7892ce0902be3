#include "observe/ledger.h"

#include "os/procfs.h"
#include "progress/event.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* Of a rank's trace. The upper limit keeps its record within one of mpirun's messages. */
enum { FEWEST_EVENTS = 16, MOST_EVENTS = 1000000 };

int ledger_create(int64_t rank_count, int64_t event_capacity) {
    struct ledger_summary summary = {.rank_count = rank_count, .event_capacity = event_capacity};
    int fd = memfd_create("sluice-profile", MFD_CLOEXEC);
    if (fd < 0 || (ftruncate(fd, (off_t)ledger_size(rank_count, event_capacity)) == 0 &&
                   write(fd, &summary, sizeof summary) > 0))
        return fd;
    close(fd);
    return -1;
}

int64_t ledger_event_share(int64_t limit, int64_t rank_count) {
    return min64(max64(limit / rank_count, FEWEST_EVENTS), MOST_EVENTS);
}

static int64_t resident_bytes(pid_t pid) {
    char text[64];
    long long pages;
    file_read(text, sizeof text, "/proc/%d/statm", pid);
    return sscanf(text, "%*d %lld", &pages) == 1 ? pages * sysconf(_SC_PAGESIZE) : 0;
}

struct memory_sample ledger_sample(pid_t pid, const struct counters *of_process) {
    struct memory_sample sample = {clock_ns(), resident_bytes(pid), 0};
    for (int pool = 0; pool < POOL_COUNT; pool++)
        if (pool != POOL_registered_memory) /* which is the program's own */
            sample.pools += pool_gauge(of_process, pool)->size;
    return sample;
}

void ledger_charge_wait(struct ledger *ledger, struct ledger_lane *lane, int64_t now) {
    int64_t count = min64(lane->suspect_count, LEDGER_SUSPECTS), waited = now - lane->charged_ns;
    lane->charged_ns = now;
    if (count) ledger->calls[lane->event.call % LEDGER_CALLS].waited_ns += waited;
    if (count) ledger->sites[lane->site % LEDGER_SITES].waited_ns += waited;
    for (int i = 0; i < count; i++)
        if ((uint32_t)lane->suspects[i] < ledger->summary.rank_count + EXTRA_SLOTS)
            ledger->peers[lane->suspects[i]].waited_ns += waited / count;
}

void ledger_end_call(struct ledger *ledger, struct ledger_lane *lane, int64_t now) {
    struct ledger_summary *summary = &ledger->summary;
    lane->event.ended_ns = now;
    ledger->calls[lane->event.call % LEDGER_CALLS].ns += now - lane->event.begun_ns;
    struct ledger_site *site = &ledger->sites[lane->site % LEDGER_SITES];
    site->ns += now - lane->event.begun_ns;
    site->sent += lane->event.sent;
    site->tiny += lane->event.sent > 0 && lane->event.sent < TINY_MESSAGE;
    if (summary->event_capacity)
        ledger_events(ledger)[summary->event_count++ % summary->event_capacity] = lane->event;
    lane->event.begun_ns = 0;
    lane->suspect_count = 0;
}

/* Returns one of the calls, or -1 if no thread was in any. */
static int end_open_calls(struct ledger *ledger) {
    int call = -1;
    int64_t now = ledger->summary.ended_ns = clock_ns();
    for (struct ledger_lane *lane = ledger->lanes; lane < ledger->lanes + LEDGER_LANES; lane++) {
        if (!lane->event.begun_ns) continue;
        if (call < 0) call = lane->event.call;
        lane->event.is_unfinished = true;
        ledger_charge_wait(ledger, lane, now);
        ledger_end_call(ledger, lane, now);
    }
    return call;
}

static bool is_in_use(const struct ledger_peer *peer) {
    return peer->messages || peer->fetches || peer->waited_ns || peer->transport;
}

static void put(FILE *record, const void *items, size_t count, size_t size) {
    if (count) fwrite(items, size, count, record);
}

void *ledger_record(struct ledger *ledger, const struct memory_sample *samples, size_t sample_count,
                    size_t *size) {
    const struct ledger_summary *summary = &ledger->summary;
    int64_t slot_count = summary->rank_count + EXTRA_SLOTS;
    uint64_t capacity = summary->event_capacity;
    struct record_heading heading = {.has_finalized = summary->ended_ns != 0, .last_call = -1};
    if (!heading.has_finalized) heading.last_call = end_open_calls(ledger);
    heading.summary = *summary;
    heading.sample_count = sample_count;
    heading.kept_events = summary->event_count < capacity ? summary->event_count : capacity;
    for (int slot = 0; slot < slot_count; slot++)
        heading.peer_count += is_in_use(&ledger->peers[slot]);

    char *bytes = NULL;
    FILE *record = open_memstream(&bytes, size);
    if (!record) return NULL;
    put(record, &heading, 1, sizeof heading);
    put(record, ledger->calls, summary->call_count, sizeof *ledger->calls);
    put(record, ledger->names, summary->name_count, sizeof *ledger->names);
    put(record, ledger->arrivals, summary->arrival_count, sizeof *ledger->arrivals);
    put(record, ledger->sites, summary->site_count, sizeof *ledger->sites);
    put(record, ledger->objects, summary->object_count, sizeof *ledger->objects);
    for (int slot = 0; slot < slot_count; slot++) {
        struct ledger_peer peer = ledger->peers[slot];
        peer.slot = slot;
        put(record, &peer, is_in_use(&peer), sizeof peer);
    }
    put(record, samples, sample_count, sizeof *samples);
    for (uint64_t i = summary->event_count - heading.kept_events; i < summary->event_count; i++)
        put(record, &ledger_events(ledger)[i % capacity], 1, sizeof(struct ledger_event));
    bool has_failed = ferror(record);
    if (fclose(record) == 0 && !has_failed) return bytes;
    free(bytes);
    return NULL;
}
