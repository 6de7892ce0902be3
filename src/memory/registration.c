/* A card keeps the pages that were registered, whatever is mapped at their address later. So an
 * entry can be found only while the monitor would report their loss, or the library owns them.
 * Nothing reports the loss of a GPU's pages, so there the id of the allocation is checked instead.
 *
 *   acquire --> in use <--> idle --(evicted)--> unpinned
 *                  \          \--(pages lost)--> stale --(next call)--> unpinned
 *                   \--(pages lost, or never cacheable)--(last release)--> unpinned
 *
 * A cache is used under the lock of its endpoint's channel, and is opened and closed while no other
 * endpoint runs. The monitor's thread holds no channel's lock, and only moves entries about. */
#include "memory/registration.h"

#include "base/list.h"
#include "base/report.h"
#include "config/parameters.h"
#include "memory/gpu/gpu.h"
#include "memory/monitor.h"
#include "memory/range_tree.h"
#include "observe/counters.h"
#include "os/resources.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

struct sluice_cache {
    /* Keeps the monitor out of the next four fields and their entries. A thread that unmaps waits
     * for the monitor, so whoever holds this must not allocate, free or call a registrar. */
    OWN_LINE pthread_mutex_t lock;
    struct range *entries;
    struct list idle; /* least recently used first */
    struct list stale;
    int64_t uncounted_invalidations;

    struct sluice_registrar registrar;
    struct counters *counters;
    int64_t pinned, pinned_limit; /* in bytes */
    int64_t unmonitored;          /* registrations that a monitor might have let it keep */
    struct list on_device;        /* all its entries for GPU memory */
    struct list node;
};

struct cache_entry {
    struct sluice_registration registration;
    struct sluice_cache *cache;
    struct range pages;
    struct list node; /* in `idle` or `stale` while it has no users */
    int64_t users;
    bool findable;   /* it is in its cache's tree */
    uint64_t gpu_id; /* of a GPU's allocation; 0 for the host's memory */
    struct list device_node;
};

/* A job with only a few large messages loses little, and is not told that it has no monitor. */
enum { UNMONITORED_TO_REPORT = 100 };

enum monitor_state { MONITOR_UNTRIED, MONITOR_RUNNING, MONITOR_ABSENT };

/* What the caches share. A hit writes none of it. */
static struct cache_registry {
    OWN_LINE pthread_mutex_t lock; /* keeps the monitor out of `caches`; taken before a cache's */
    struct list caches;
    int cache_count;
    struct range *owned;                      /* written under the locks of all channels */
    pthread_mutex_t starting_lock;            /* lets only one channel start the monitor */
    _Atomic enum monitor_state monitor_state; /* storing it publishes the monitor's descriptors */
    int monitor_error; /* the errno of a monitor that was wanted, and is absent */
    bool handles_fork, in_forked_child;
} registry = {.lock = PTHREAD_MUTEX_INITIALIZER,
              .caches = LIST_INITIALIZER(registry.caches),
              .starting_lock = PTHREAD_MUTEX_INITIALIZER};

static struct sluice_cache *cache_at(struct list *node) {
    return container_of(node, struct sluice_cache, node);
}

static struct cache_entry *entry_of(struct range *pages) {
    return pages ? container_of(pages, struct cache_entry, pages) : NULL;
}

/* With the cache's lock held. */
static void retire(struct cache_entry *entry) {
    range_remove(&entry->cache->entries, &entry->pages);
    entry->findable = false;
    if (entry->users) return;
    list_remove(&entry->node);
    list_append(&entry->cache->stale, &entry->node);
}

/* With the registry's lock held. */
static void pages_lost(uintptr_t start, uintptr_t end) {
    list_for_each (node, &registry.caches) {
        struct sluice_cache *cache = cache_at(node);
        pthread_mutex_lock(&cache->lock);
        for (struct range *pages; (pages = range_overlapping(cache->entries, start, end));) {
            retire(entry_of(pages));
            cache->uncounted_invalidations++;
        }
        pthread_mutex_unlock(&cache->lock);
    }
}

static void invalidate(uintptr_t start, uintptr_t end) {
    pthread_mutex_lock(&registry.lock);
    pages_lost(start, end);
    pthread_mutex_unlock(&registry.lock);
}

static void count_pinned(struct sluice_cache *cache, int64_t change) {
    cache->pinned += change;
    gauge_add(&cache->counters->registered_memory, change);
}

static void unpin_stale(struct sluice_cache *cache) {
    for (;;) {
        pthread_mutex_lock(&cache->lock);
        cache->counters->registration_invalidations += cache->uncounted_invalidations;
        cache->uncounted_invalidations = 0;
        struct list *node = list_is_empty(&cache->stale) ? NULL : list_pop(&cache->stale);
        pthread_mutex_unlock(&cache->lock);
        if (!node) return;

        struct cache_entry *entry = container_of(node, struct cache_entry, node);
        cache->registrar.unpin(cache->registrar.context, entry->registration.handle);
        count_pinned(cache, -(int64_t)entry->registration.size);
        if (entry->gpu_id) list_remove(&entry->device_node);
        free(entry);
    }
}

static bool evict_one(struct sluice_cache *cache) {
    pthread_mutex_lock(&cache->lock);
    bool found = !list_is_empty(&cache->idle);
    if (found) retire(container_of(cache->idle.next, struct cache_entry, node));
    pthread_mutex_unlock(&cache->lock);
    cache->counters->registration_evictions += found;
    unpin_stale(cache);
    return found;
}

static void make_room(struct sluice_cache *cache, int64_t size) {
    unpin_stale(cache);
    while (cache->pinned + size > cache->pinned_limit && evict_one(cache)) continue;
}

/* Before Linux 5.9 a write after fork moves the parent to a copy of a pinned page. */
static void after_fork_in_parent(void) {
    if (!registry.in_forked_child) invalidate(0, UINTPTR_MAX);
}

/* The child cannot trust the trees or the locks, since the monitor may have been changing them.
 * Taking the locks before the fork is no cure: fork then waits for an allocator that may be
 * unmapping. */
static void after_fork_in_child(void) {
    if (registry.monitor_state == MONITOR_RUNNING) monitor_abandon();
    registry.monitor_state = MONITOR_ABSENT;
    registry.in_forked_child = true;
}

/* A cache cannot evict from another channel's, so each gets an equal share of the limit. Half of
 * RLIMIT_MEMLOCK is left for the transports' own queues and buffers. */
static void share_limit(void) {
    int64_t limit = parameters.registration_cache_limit;
    limit = min64(limit ? limit : resources_memory() / 4, resources_locked_memory() / 2);
    list_for_each (node, &registry.caches) {
        cache_at(node)->pinned_limit = limit / registry.cache_count;
        make_room(cache_at(node), 0);
    }
}

struct sluice_cache *registration_cache_open(struct sluice_endpoint *endpoint,
                                             const struct sluice_registrar *registrar) {
    if (!registry.handles_fork)
        registry.handles_fork = !pthread_atfork(NULL, after_fork_in_parent, after_fork_in_child);
    if (!registry.handles_fork || registry.in_forked_child) return NULL;
    struct sluice_cache *cache = aligned_alloc(_Alignof(struct sluice_cache), sizeof *cache);
    if (!cache) return NULL;
    *cache = (struct sluice_cache){.lock = PTHREAD_MUTEX_INITIALIZER,
                                   .idle = LIST_INITIALIZER(cache->idle),
                                   .stale = LIST_INITIALIZER(cache->stale),
                                   .on_device = LIST_INITIALIZER(cache->on_device),
                                   .registrar = *registrar,
                                   .counters = &channel_counters[endpoint->channel].counters};
    pthread_mutex_lock(&registry.lock);
    list_append(&registry.caches, &cache->node);
    pthread_mutex_unlock(&registry.lock);
    registry.cache_count++;
    share_limit();
    return cache;
}

static void forget_owned(struct range *block) {
    range_remove(&registry.owned, block);
    free(block);
}

void registration_cache_close(struct sluice_cache *cache) {
    if (!cache || registry.in_forked_child) return;
    pthread_mutex_lock(&registry.lock);
    list_remove(&cache->node);
    pthread_mutex_unlock(&registry.lock);
    while (cache->entries) retire(entry_of(cache->entries)); /* the monitor no longer sees it */
    unpin_stale(cache);
    pthread_mutex_destroy(&cache->lock);
    free(cache);
    if (--registry.cache_count) return share_limit();
    if (registry.monitor_state == MONITOR_RUNNING) monitor_stop();
    registry.monitor_state = MONITOR_UNTRIED;
    while (registry.owned) forget_owned(registry.owned);
}

static void report_no_monitor(void) {
    report_warning("leave-pinned",
                   "buffers are registered for each transfer, which is slower, because %s. Buffers "
                   "from MPI_Alloc_mem stay registered; mpi_leave_pinned 0 silences this.",
                   registry.monitor_error == EINVAL
                       ? "this kernel's userfaultfd cannot watch them (that takes Linux 5.11 on "
                         "x86-64, and 6.10 on arm64)"
                       : "the system call userfaultfd is missing or forbidden here");
}

static void start_monitor(void) {
    bool running = parameters.mpi_leave_pinned != 0 && monitor_start(&registry.lock, pages_lost);
    registry.monitor_error = running || !parameters.mpi_leave_pinned ? 0 : errno;
    registry.monitor_state = running ? MONITOR_RUNNING : MONITOR_ABSENT;
    if (!running && parameters.mpi_leave_pinned == 1) report_no_monitor();
}

/* The monitor starts with the first buffer, so that a job of small messages has no thread. */
static bool monitor_runs(void) {
    if (unlikely(registry.monitor_state == MONITOR_UNTRIED)) {
        pthread_mutex_lock(&registry.starting_lock);
        if (registry.monitor_state == MONITOR_UNTRIED) start_monitor();
        pthread_mutex_unlock(&registry.starting_lock);
    }
    return registry.monitor_state == MONITOR_RUNNING;
}

static struct cache_entry *find(struct sluice_cache *cache, uintptr_t start, uintptr_t end,
                                uint64_t gpu_id) {
    if (!gpu_id && monitor_runs() && !monitor_is_current()) return NULL;
    pthread_mutex_lock(&cache->lock);
    struct cache_entry *entry = entry_of(range_covering(cache->entries, start, end));
    if (entry && entry->gpu_id != gpu_id) {
        retire(entry);
        entry = NULL;
    }
    if (entry && entry->users++ == 0) list_remove(&entry->node);
    pthread_mutex_unlock(&cache->lock);
    return entry;
}

/* A registration keeps memory on the GPU that the program has freed. */
static void retire_freed_on_device(struct sluice_cache *cache) {
    list_for_each (node, &cache->on_device) {
        struct cache_entry *entry = container_of(node, struct cache_entry, device_node);
        if (gpu_registrable_id(entry->registration.address, 1) == entry->gpu_id) continue;
        pthread_mutex_lock(&cache->lock);
        if (entry->findable) retire(entry);
        pthread_mutex_unlock(&cache->lock);
    }
}

static bool pin(struct cache_entry *entry, struct sluice_memory memory) {
    struct sluice_cache *cache = entry->cache;
    struct sluice_registration *made = &entry->registration;
    make_room(cache, (int64_t)made->size);
    while (!(made->handle = cache->registrar.pin(cache->registrar.context, made->address,
                                                 made->size, memory))) {
        int cause = errno;
        if (cause == ENOMEM && evict_one(cache)) continue;
        errno = cause;
        return false;
    }
    count_pinned(cache, (int64_t)made->size);
    return true;
}

/* An entry that the new one makes useless, as when messages from one buffer grow, is dropped. */
static void publish(struct cache_entry *entry) {
    struct range **tree = &entry->cache->entries, *pages = &entry->pages;
    pthread_mutex_lock(&entry->cache->lock);
    struct range *old = range_overlapping(*tree, pages->start, pages->start + 1);
    if (old && old->start == pages->start && old->end <= pages->end) retire(entry_of(old));
    range_insert(tree, pages);
    entry->findable = true;
    pthread_mutex_unlock(&entry->cache->lock);
}

/* Only the buffer's own pages are pinned, and the caller keeps those mapped meanwhile. Merging with
 * a neighbour would pin pages that another thread may be discarding at this moment. */
struct sluice_registration *registration_acquire(struct sluice_cache *cache, const void *address,
                                                 size_t size, struct sluice_memory memory) {
    if (registry.in_forked_child) {
        errno = EPERM;
        return NULL;
    }
    bool is_host = memory.kind == SLUICE_MEMORY_HOST;
    /* A GPU's allocations share pages, and libfabric finds the allocation by the first address. */
    uintptr_t unit = is_host ? (uintptr_t)getpagesize() : 1, first = (uintptr_t)address;
    uintptr_t start = first / unit * unit, end = round_up(first + (size ? size : 1), unit);
    uint64_t gpu_id = is_host ? 0 : gpu_registrable_id(address, size);
    struct cache_entry *entry = is_host || gpu_id ? find(cache, start, end, gpu_id) : NULL;
    if (entry) {
        cache->counters->registration_hits++;
        return &entry->registration;
    }

    cache->counters->registration_misses++;
    if (!is_host) retire_freed_on_device(cache);
    bool cacheable = is_host ? (monitor_runs() && monitor_watch(start, end)) ||
                                   range_covering(registry.owned, first, first + size)
                             : gpu_id && parameters.mpi_leave_pinned != 0;
    if (is_host && !cacheable && registry.monitor_error &&
        ++cache->unmonitored == UNMONITORED_TO_REPORT)
        report_no_monitor();
    if (!(entry = malloc(sizeof *entry))) return NULL;
    *entry = (struct cache_entry){.registration = {(void *)start, end - start, NULL},
                                  .cache = cache,
                                  .pages = {.start = start, .end = end},
                                  .users = 1,
                                  .gpu_id = gpu_id};
    if (!pin(entry, memory)) {
        free(entry);
        return NULL;
    }
    if (gpu_id) list_append(&cache->on_device, &entry->device_node);
    if (cacheable) publish(entry);
    return &entry->registration;
}

void registration_release(struct sluice_registration *registration) {
    if (!registration || registry.in_forked_child) return;
    struct cache_entry *entry = container_of(registration, struct cache_entry, registration);
    struct sluice_cache *cache = entry->cache;
    pthread_mutex_lock(&cache->lock);
    if (--entry->users == 0)
        list_append(entry->findable ? &cache->idle : &cache->stale, &entry->node);
    pthread_mutex_unlock(&cache->lock);
    make_room(cache, 0);
}

void registration_own(const void *address, size_t size) {
    if (registry.in_forked_child || !registry.cache_count || !size) return;
    struct range *block = malloc(sizeof *block);
    if (!block) return; /* it is then cached like any other memory */
    *block = (struct range){.start = (uintptr_t)address, .end = (uintptr_t)address + size};
    range_insert(&registry.owned, block);
}

void registration_disown(const void *address) {
    struct range *block =
        range_overlapping(registry.owned, (uintptr_t)address, (uintptr_t)address + 1);
    if (!block || registry.in_forked_child) return;
    invalidate(block->start, block->end);
    forget_owned(block);
    list_for_each (node, &registry.caches) unpin_stale(cache_at(node));
}
