/* The registration cache, with a registrar that records which pages it was given. Every page that
 * the test maps is stamped with a number of its own, so a stale registration shows old stamps. */
#include "memory/registration.h"
#include "config/parameters.h"
#include "expect.h"
#include "memory/monitor.h"
#include "observe/counters.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PAGES = 4, THREADS = 4, ROUNDS = 1500, PRIVATE = MAP_PRIVATE | MAP_ANONYMOUS };

#define HOST ((struct sluice_memory){SLUICE_MEMORY_HOST, 0})

static struct sluice_cache *cache; /* channel 0's */
static struct counters *const counters = &channel_counters[0].counters;
static size_t page, block;
static atomic_int pins;
static int pin_limit;

static void *pin(void *context, void *address, size_t size, struct sluice_memory memory) {
    (void)context, (void)memory;
    if (pins == pin_limit) {
        errno = ENOMEM;
        return NULL;
    }
    uint64_t *stamps = must_allocate(size / page, sizeof *stamps);
    for (size_t p = 0; p < size / page; p++) stamps[p] = *(uint64_t *)((char *)address + p * page);
    pins++;
    return stamps;
}

static void unpin(void *context, void *handle) {
    (void)context;
    pins--;
    free(handle);
}

static char *stamped(char *memory, size_t size) {
    static _Atomic uint64_t next_stamp = 1;
    EXPECT(memory != MAP_FAILED);
    for (size_t at = 0; at < size; at += page) *(uint64_t *)(memory + at) = next_stamp++;
    return memory;
}

static char *map(size_t size, int flags) {
    return stamped(mmap(NULL, size, PROT_READ | PROT_WRITE, flags, -1, 0), size);
}

static void expect_fresh(const struct sluice_registration *found, const char *buffer, size_t size) {
    EXPECT(found);
    const char *start = found->address;
    EXPECT(start <= buffer && buffer + size <= start + found->size);
    for (size_t p = (size_t)(buffer - start) / page; start + p * page < buffer + size; p++)
        EXPECT_EQUAL(((uint64_t *)found->handle)[p], *(uint64_t *)(start + p * page));
}

/* Uses the buffer as a transfer would. True if it was found in the cache. */
static bool transfer_on(struct sluice_cache *used, int channel, const char *buffer, size_t size) {
    int64_t hits = channel_counters[channel].counters.registration_hits;
    struct sluice_registration *found = registration_acquire(used, buffer, size, HOST);
    expect_fresh(found, buffer, size);
    registration_release(found);
    return channel_counters[channel].counters.registration_hits > hits;
}

static bool transfer(const char *buffer, size_t size) {
    return transfer_on(cache, 0, buffer, size);
}

static struct sluice_cache *open_on(int channel) {
    struct sluice_cache *opened =
        registration_cache_open(&(struct sluice_endpoint){.channel = channel},
                                &(struct sluice_registrar){pin, unpin, NULL});
    EXPECT(opened);
    return opened;
}

static void reopen(int leave_pinned, size_t limit) {
    registration_cache_close(cache);
    EXPECT_EQUAL(pins, 0);
    EXPECT_EQUAL(counters->registered_memory.size, 0);
    memset(channel_counters, 0, sizeof channel_counters);
    parameters.mpi_leave_pinned = leave_pinned;
    parameters.registration_cache_limit = (int64_t)limit;
    pin_limit = -1;
    cache = open_on(0);
}

/* ThreadSanitizer must see mappings come and go, so only madvise is called raw. */
static char *replace_pages(char *memory, int way) {
    switch (way) {
    case 0:
        EXPECT(syscall(SYS_madvise, memory + page, page, MADV_DONTNEED) == 0);
        stamped(memory + page, page);
        return memory;
    case 1:
        return stamped(mmap(memory, block, PROT_READ | PROT_WRITE, PRIVATE | MAP_FIXED, -1, 0),
                       block);
    default:
        EXPECT(munmap(memory, block) == 0);
        return map(block, PRIVATE);
    }
}

/* Two threads share each channel, and the kernel hands addresses from one thread to another. */
static struct test_channel {
    pthread_mutex_t lock;
    struct sluice_cache *cache;
} channels[THREADS / 2];

static void *race(void *thread) {
    int index = (int)(uintptr_t)thread / 2;
    struct test_channel *channel = &channels[index];
    uint64_t random = test_seed() + (uintptr_t)thread;
    char *memory = map(block, PRIVATE);
    for (int round = 0; round < ROUNDS; round++) {
        size_t skipped = (size_t)random_below(&random, (int)block);
        pthread_mutex_lock(&channel->lock);
        transfer_on(channel->cache, index, memory, block);
        transfer_on(channel->cache, index, memory + skipped, block - skipped);
        pthread_mutex_unlock(&channel->lock);
        memory = replace_pages(memory, random_below(&random, 6));
    }
    munmap(memory, block);
    return NULL;
}

static void test_threads_that_unmap(void) {
    reopen(-1, 0);
    for (int c = 0; c < THREADS / 2; c++)
        channels[c] = (struct test_channel){PTHREAD_MUTEX_INITIALIZER, c ? open_on(c) : cache};
    pthread_t threads[THREADS];
    for (uintptr_t t = 0; t < THREADS; t++) pthread_create(&threads[t], NULL, race, (void *)t);
    for (int t = 0; t < THREADS; t++) pthread_join(threads[t], NULL);
    for (int c = 0; c < THREADS / 2; c++) {
        EXPECT(channel_counters[c].counters.registration_hits > 0);
        EXPECT(channel_counters[c].counters.registration_invalidations > 0);
        if (c) registration_cache_close(channels[c].cache);
    }
}

static void test_caches_share_the_limit_and_the_losses(void) {
    reopen(-1, 4 * page);
    char *memory = map(block, PRIVATE);
    for (int p = 0; p < 4; p++) transfer(memory + p * page, 1);
    struct sluice_cache *second = open_on(1);
    EXPECT_EQUAL(pins, 2);
    char *last = memory + 3 * page;
    EXPECT(transfer(last, 1) && !transfer_on(second, 1, last, 1) &&
           transfer_on(second, 1, last, 1));
    replace_pages(memory, 1);
    EXPECT(!transfer(last, 1) && !transfer_on(second, 1, last, 1));
    registration_own(memory, block);
    registration_disown(memory);
    EXPECT_EQUAL(pins, 0);
    registration_cache_close(second);
    munmap(memory, block);
}

static void test_overlaps_and_mremap(void) {
    reopen(-1, 0);
    char *memory = map(block, PRIVATE), *other = map(block, PRIVATE);
    EXPECT(!transfer(memory + page, 2 * page));
    EXPECT(transfer(memory + page + 1, page));
    EXPECT(!transfer(memory + 2 * page, 2 * page));
    EXPECT(transfer(memory + page, page) && transfer(memory + 3 * page, page));

    struct sluice_registration *held = registration_acquire(cache, memory + page, page, HOST);
    EXPECT(mremap(other, block, block, MREMAP_MAYMOVE | MREMAP_FIXED, memory) == memory);
    EXPECT(!transfer(memory + page, page));
    EXPECT_EQUAL(pins, 2); /* the old pages stay pinned while a transfer uses them */
    registration_release(held);
    EXPECT_EQUAL(pins, 1);

    /* This fails if watching a part has split the mapping. */
    memory = mremap(memory, block, 2 * block, MREMAP_MAYMOVE);
    EXPECT(memory != MAP_FAILED);
    munmap(memory, 2 * block);
}

static void test_eviction(void) {
    reopen(-1, 3 * page);
    char *memory = map(block, PRIVATE);
    for (int p = 0; p < 3; p++) EXPECT(!transfer(memory + p * page, 1));
    EXPECT(transfer(memory, 1));
    EXPECT(!transfer(memory + 3 * page, 1));
    EXPECT_EQUAL(counters->registration_evictions, 1);
    EXPECT(transfer(memory, 1) && transfer(memory + 2 * page, 1) && !transfer(memory + page, 1));

    reopen(-1, 0);
    pin_limit = 1;
    EXPECT(!transfer(memory, 1) && !transfer(memory + page, 1));
    struct sluice_registration *held = registration_acquire(cache, memory, 1, HOST);
    EXPECT(!registration_acquire(cache, memory + page, 1, HOST) && errno == ENOMEM);
    registration_release(held);
    munmap(memory, block);
}

static void test_what_is_not_cached(int leave_pinned, int flags) {
    reopen(leave_pinned, 0);
    char *memory = map(block, flags);
    EXPECT(!transfer(memory, block) && !transfer(memory, block));
    EXPECT_EQUAL(pins, 0);
    registration_own(memory, block);
    EXPECT(!transfer(memory, block) && transfer(memory, block));
    registration_disown(memory);
    EXPECT_EQUAL(pins, 0);
    munmap(memory, block);
}

/* The parent's munmap would wait for ever if the living child kept the watch alive. */
static void test_fork(void) {
    reopen(-1, 0);
    char *memory = map(block, PRIVATE), byte;
    int gate[2], status;
    transfer(memory, block);
    EXPECT(pipe(gate) == 0);
    pid_t child = fork();
    if (child == 0) {
        close(gate[1]);
        bool refused = !registration_acquire(cache, memory, block, HOST);
        _exit(munmap(memory, block) == 0 && read(gate[0], &byte, 1) == 0 && refused ? 0 : 1);
    }
    transfer(memory, block);
    reopen(-1, 0);
    munmap(memory, block);
    close(gate[1]);
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
}

static atomic_bool has_heard;

static void hear_slowly(uintptr_t start, uintptr_t end) {
    (void)start, (void)end;
    usleep(50000);
    has_heard = true;
}

/* munmap returns as soon as its report has been read, which is before the caches are changed. */
static void test_a_look_up_waits_for_the_monitor(void) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    char *memory = map(block, PRIVATE);
    EXPECT(monitor_start(&lock, hear_slowly));
    EXPECT(monitor_watch((uintptr_t)memory, (uintptr_t)memory + block));
    munmap(memory, block);
    while (!monitor_is_current()) continue;
    EXPECT(has_heard);
    monitor_stop();
}

static bool kernel_reports_unmaps(void) {
    reopen(-1, 0);
    char *memory = map(block, PRIVATE);
    transfer(memory, block);
    bool cached = transfer(memory, block);
    munmap(memory, block);
    return cached;
}

int main(void) {
    page = (size_t)getpagesize();
    block = PAGES * page;
    struct rlimit locked;
    EXPECT(getrlimit(RLIMIT_MEMLOCK, &locked) == 0);
    if (locked.rlim_cur < 4 * block) return puts("skipped: ulimit -l is too low"), 77;

    test_what_is_not_cached(0, PRIVATE);
    test_what_is_not_cached(-1, MAP_SHARED | MAP_ANONYMOUS);
    int probe = (int)syscall(SYS_userfaultfd, 1 /* UFFD_USER_MODE_ONLY */);
    if (probe < 0) return puts("skipped: userfaultfd is not allowed here"), 77;
    close(probe);
    EXPECT(kernel_reports_unmaps());
    test_overlaps_and_mremap();
    test_eviction();
    test_caches_share_the_limit_and_the_losses();
    test_fork();
    test_threads_that_unmap();
    registration_cache_close(cache);
    EXPECT_EQUAL(pins, 0);
    test_a_look_up_waits_for_the_monitor();
    return 0;
}
