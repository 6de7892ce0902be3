#include "observe/profile.h"

#include "base/error.h"
#include "base/map.h"
#include "observe/wait_account.h"
#include "os/source_line.h"
#include "os/thread.h"

#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    /* So many of the ledger's names are kept for transports; communicators get the rest. */
    TRANSPORT_NAMES = 16,
    GROWTH_SHARE = 8, /* a pool is looked into when it has grown by an eighth */
    /* At most one part in so many of a wait's time goes to finding out whom it waits for. */
    INQUIRY_SHARE = 32,
};

static struct ledger *ledger;
static size_t mapped_size;
static struct map calls_by_address; /* of the name */
static struct map sites_by_key;     /* see current_site() */
static int arrival_bits;            /* arrivals are kept if their key ends in so many zeros */
static int64_t next_inquiry_size[POOL_COUNT];
static bool (*find_culprit)(enum pool_number pool, struct culprit *culprit);

/* What a thread remembers. It fits the value of a pthread key, and so needs no memory of its own.
 * It is not a thread-local variable, because the loader may allocate those at their first use, and
 * ends the process if it cannot. */
union thread_state {
    struct {
        uint16_t lane;       /* plus 1; 0 between calls */
        uint16_t usual_lane; /* plus 1; 0 in a thread that has made no call */
    };
    void *value;
};

static pthread_key_t thread_key;
static bool has_thread_key;

/* For each lane, the wait whose suspects it holds, and when to ask for them again. */
static struct inquiry {
    uint64_t wait_serial;
    int64_t next_ns;
} inquiries[LEDGER_LANES];

static union thread_state thread_state(void) {
    return (union thread_state){.value = pthread_getspecific(thread_key)};
}

/* NULL between calls, and in a call that is counted but not timed because no lane was free. */
static struct ledger_lane *own_lane(void) {
    int lane = thread_state().lane;
    return lane ? &ledger->lanes[lane - 1] : NULL;
}

static int slot_of(int peer) {
    return (int)min64(peer, ledger->summary.rank_count + SLOT_OTHER_JOBS);
}

/* 0 if the table is full. */
static uint8_t number_name(const char *text, uint64_t limit) {
    uint64_t number = 0, *count = &ledger->summary.name_count;
    enum { ROOM = sizeof ledger->names->text };
    while (number < *count && strncmp(ledger->names[number].text, text, ROOM - 1) != 0) number++;
    if (number < *count) return number;
    if (number >= limit) return 0;
    snprintf(ledger->names[number].text, ROOM, "%s", text);
    return (*count)++;
}

static uint8_t number_comm(const char *name) {
    return number_name(name, LEDGER_NAMES - TRANSPORT_NAMES);
}

struct ledger_call *profile_current_call(void) {
    struct ledger_call *call = map_get(&calls_by_address, (uintptr_t)current_call.name);
    if (likely(call)) return call;
    struct ledger_call *end = ledger->calls + ledger->summary.call_count;
    for (call = ledger->calls; call < end && strcmp(call->name, current_call.name) != 0;) call++;
    if (call == end) {
        snprintf(call->name, sizeof call->name, "%s", current_call.name);
        ledger->summary.call_count++;
    }
    map_put(&calls_by_address, (uintptr_t)current_call.name, call); /* or it is looked for again */
    return call;
}

static uint16_t current_number(void) {
    return profile_current_call() - ledger->calls;
}

/* LEDGER_OBJECTS if it cannot be kept. */
static uint32_t number_object(const char *name) {
    char path[PATH_MAX];
    uint64_t number = 0, *count = &ledger->summary.object_count;
    if (!realpath(name, path) || strlen(path) >= sizeof ledger->objects->path)
        return LEDGER_OBJECTS;
    while (number < *count && strcmp(ledger->objects[number].path, path) != 0) number++;
    if (number == *count && number < LEDGER_OBJECTS)
        memcpy(ledger->objects[(*count)++].path, path, strlen(path) + 1);
    return number;
}

static COLD struct ledger_site *add_site(uintptr_t return_address, uint16_t call) {
    if (ledger->summary.site_count >= LEDGER_SITES) return ledger->sites;
    struct ledger_site site = {.call = call};
    const char *path = source_object_at(return_address - 1, &site.address);
    site.object = path ? number_object(*path ? path : "/proc/self/exe") : LEDGER_OBJECTS;
    if (site.object == LEDGER_OBJECTS) return ledger->sites;
    ledger->sites[ledger->summary.site_count] = site;
    return &ledger->sites[ledger->summary.site_count++];
}

/* One place may call several functions, through a pointer or a wrapper's tail call. */
static uint32_t current_site(uint16_t call) {
    uintptr_t origin = (uintptr_t)call_origin(&current_call);
    uint64_t key = origin * LEDGER_CALLS + call;
    struct ledger_site *site = map_get(&sites_by_key, key);
    if (unlikely(!site)) {
        site = add_site(origin, call);
        map_put(&sites_by_key, key, site); /* or it is added again */
    }
    return site - ledger->sites;
}

/* OpenMP may have bound each thread to a part of the rank's CPUs, so all threads count. */
static void note_cpus(void) {
    struct ledger_cpus *cpus = &ledger->summary.cpus;
    cpu_set_t mask;
    int threads = threads_join_affinities(&mask);
    const char *wanted = getenv("OMP_NUM_THREADS");
    cpus->count = CPU_COUNT(&mask);
    cpus->mask_hash = cpus->count ? hash_bytes(0, &mask, sizeof mask) : 0;
    cpus->threads = (int32_t)min64(threads, wanted ? strtol(wanted, NULL, 10) : 1);
}

void profile_note_host_cpus(int count) {
    ledger->summary.cpus.on_host = count;
    note_cpus();
}

static void note_peak(enum pool_number pool) {
    struct ledger_peak *peak = &ledger->summary.peaks[pool];
    int64_t size = pool_gauge(counters_of(process_engine), pool)->size;
    struct culprit culprit;
    peak->call = current_number();
    if (size < next_inquiry_size[pool] || !find_culprit || !find_culprit(pool, &culprit)) return;
    next_inquiry_size[pool] = size + size / GROWTH_SHARE;
    peak->has_sender = true;
    peak->slot = slot_of(culprit.peer);
    peak->tag = culprit.tag;
    peak->comm = number_comm(culprit.comm);
}

static void copy_counters(void) {
    const struct counters *counters = counters_read(process_engine); /* the job has one channel */
    struct counters *copy = &ledger->summary.counters;
    if (memcmp(copy, counters, sizeof *counters) == 0) return;
    for (int pool = 0; pool < POOL_COUNT; pool++)
        if (pool_gauge(counters, pool)->high_water > pool_gauge(copy, pool)->high_water)
            note_peak(pool);
    *copy = *counters;
}

/* Each thread has a lane of its own while they last, and then any that is free; or -1. */
static int choose_lane(int usual) {
    for (int i = 0; i < LEDGER_LANES; i++) {
        int lane = (usual + i) % LEDGER_LANES;
        if (!ledger->lanes[lane].event.begun_ns) return lane;
    }
    return -1;
}

static void open_lane(uint16_t call, int64_t now) {
    union thread_state self = thread_state();
    if (!self.usual_lane) self.usual_lane = ledger->summary.lane_count % LEDGER_LANES + 1;
    int lane = choose_lane(self.usual_lane - 1);
    self.lane = lane + 1;
    if (pthread_setspecific(thread_key, self.value) != 0 || lane < 0) return;
    ledger->summary.lane_count = max64((int64_t)ledger->summary.lane_count, lane + 1);
    ledger->lanes[lane].event =
        (struct ledger_event){.begun_ns = now, .slot = -1, .tag = -1, .call = call, .lane = lane};
    ledger->lanes[lane].site = current_site(call);
    inquiries[lane].wait_serial = 0;
}

/* A call from inside a callback interrupts the outer one, so no time is counted twice. */
static void profile_enter(void) {
    int64_t now = clock_ns();
    uint16_t call = current_number();
    struct ledger_lane *interrupted = own_lane();
    ledger->calls[call].count++;
    if (interrupted) ledger_end_call(ledger, interrupted, now);
    open_lane(call, now);
}

/* A call goes on after a callback, which may have made calls of its own. */
static void profile_resume(void) {
    union thread_state self = thread_state();
    if (!self.lane && self.usual_lane) open_lane(current_number(), clock_ns());
}

static void profile_leave(void) {
    union thread_state self = thread_state();
    copy_counters();
    if (!self.lane) return;
    ledger_end_call(ledger, &ledger->lanes[self.lane - 1], clock_ns());
    self.lane = 0;
    pthread_setspecific(thread_key, self.value); /* cannot fail, since the key has a value */
}

static void name_suspects(struct ledger_lane *lane, const struct waiter *waiter) {
    struct wait_account account = {.is_wordless = true};
    waiter->kind->describe(waiter->subject, &account);
    lane->suspect_count = min64(account.awaited_count, LEDGER_SUSPECTS);
    for (uint32_t i = 0; i < lane->suspect_count; i++)
        lane->suspects[i] = slot_of(account.awaited[i].peer);
    if (account.anyone && !lane->suspect_count)
        lane->suspects[lane->suspect_count++] = (int32_t)ledger->summary.rank_count + SLOT_ANYONE;
    account_free(&account);
}

/* Charges the time since the last such notice of the same wait to those that it waits for. */
static void profile_wait(const struct waiter *waiter) {
    struct ledger_lane *lane = own_lane();
    copy_counters();
    if (!lane) return;
    int64_t now = clock_ns();
    struct inquiry *inquiry = &inquiries[lane - ledger->lanes];
    bool is_new = inquiry->wait_serial != waiter->serial;
    if (is_new) lane->suspect_count = 0;
    ledger_charge_wait(ledger, lane, now);
    if ((!is_new && now < inquiry->next_ns) || waiter->kind->is_over(waiter->subject)) return;
    name_suspects(lane, waiter);
    inquiry->wait_serial = waiter->serial;
    inquiry->next_ns = now + INQUIRY_SHARE * (clock_ns() - now);
}

void profile_note_envelope(const char *comm, int peer, int tag) {
    struct ledger_lane *lane = own_lane();
    if (!ledger->summary.event_capacity || !lane) return;
    lane->event.comm = comm ? number_comm(comm) : 0;
    lane->event.slot = slot_of(peer);
    lane->event.tag = tag;
}

void profile_note_bytes(int64_t sent, int64_t received) {
    struct ledger_call *call = profile_current_call();
    call->sent += sent;
    call->received += received;
    struct ledger_lane *lane = own_lane();
    if (!lane) return;
    lane->event.sent += sent;
    lane->event.received += received;
}

static void note_size(int64_t bytes) {
    ledger->summary.sizes[bytes ? min64(64 - __builtin_clzll(bytes), LEDGER_SIZES - 1) : 0]++;
}

void profile_note_message(int peer, int64_t bytes) {
    ledger->peers[slot_of(peer)].messages++;
    ledger->peers[slot_of(peer)].bytes += bytes;
    note_size(bytes);
}

void profile_note_fetch(int peer, int64_t bytes) {
    ledger->peers[slot_of(peer)].fetches++;
    ledger->peers[slot_of(peer)].fetched_bytes += bytes;
    note_size(bytes);
}

void profile_note_link(int peer, const char *transport) {
    ledger->peers[slot_of(peer)].transport = number_name(transport, LEDGER_NAMES);
}

static bool is_sampled(uint64_t key) {
    return key % (UINT64_C(1) << arrival_bits) == 0;
}

/* A full table drops half of its keys, and all members drop the same. */
void profile_note_arrival(uint64_t key, int members) {
    uint64_t *count = &ledger->summary.arrival_count;
    while (*count == LEDGER_ARRIVALS && arrival_bits < 63) {
        arrival_bits++;
        *count = 0;
        for (int i = 0; i < LEDGER_ARRIVALS; i++)
            if (is_sampled(ledger->arrivals[i].key))
                ledger->arrivals[(*count)++] = ledger->arrivals[i];
    }
    const struct ledger_lane *lane = own_lane();
    if (!lane || !is_sampled(key) || *count == LEDGER_ARRIVALS) return;
    ledger->arrivals[(*count)++] =
        (struct ledger_arrival){key, lane->event.begun_ns, members, lane->event.call};
}

void profile_on_growth(bool (*find)(enum pool_number pool, struct culprit *culprit)) {
    find_culprit = find;
}

/* A rank that initialises MPI again goes on in the same ledger. */
int profile_start(int fd) {
    struct stat file;
    void *memory = fstat(fd, &file) == 0
                       ? mmap(NULL, file.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)
                       : MAP_FAILED;
    int error = memory == MAP_FAILED
                    ? error_raise_errno(MPI_ERR_OTHER, "cannot map the memory for the profile")
                    : MPI_SUCCESS;
    close(fd);
    if (error) return error;
    if (!has_thread_key && pthread_key_create(&thread_key, NULL) != 0) {
        munmap(memory, file.st_size);
        return error_raise(MPI_ERR_OTHER, "the process has no pthread key left for the profile; "
                                          "run it without --stats, --report and --trace");
    }
    has_thread_key = true;
    ledger = memory;
    mapped_size = file.st_size;
    number_name("", LEDGER_NAMES);
    ledger->summary.site_count = max64((int64_t)ledger->summary.site_count, 1);
    if (!ledger->summary.begun_ns) ledger->summary.begun_ns = clock_ns();
    ledger->summary.ended_ns = 0;
    static const struct call_profiler hooks = {profile_enter, profile_leave, profile_resume,
                                               profile_wait};
    call_profiler = &hooks;
    atomic_fetch_or_explicit(&call_duties, DUTY_PROFILE, memory_order_relaxed);
    profile_enter();
    return MPI_SUCCESS;
}

void *profile_record(const struct memory_sample *samples, size_t sample_count, size_t *size) {
    profile_leave();
    note_cpus();
    ledger->summary.ended_ns = clock_ns();
    return ledger_record(ledger, samples, sample_count, size);
}

void profile_stop(void) {
    if (!profile_is_on()) return;
    profile_leave();
    atomic_fetch_and_explicit(&call_duties, ~DUTY_PROFILE, memory_order_relaxed);
    ledger->summary.ended_ns = clock_ns();
    note_cpus();
    map_clear(&calls_by_address);
    map_clear(&sites_by_key);
    munmap(ledger, mapped_size);
    ledger = NULL;
}
