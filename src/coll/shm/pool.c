/* A host has one pool for the regions of all its groups, and a directory of them in shared memory.
 *
 * A member that has taken enough collectives in a track looks the track up in the directory. The
 * first to do so takes a region from the pool. Each *joins*: it maps the region, writes where it is
 * bound, and goes on with messages. A member that finds no room, or cannot map the region, tries
 * again later.
 *
 * The first member to reach each later collective then decides for all, in one word, the *verdict*:
 * that this collective too goes by messages, or, if all have joined, that it and all after it go
 * through the region. So a root that is far ahead of the others never waits for them. */
#include "coll/shm/pool.h"

#include "base/report.h"
#include "boot/peer.h"
#include "coll/algorithms/tree.h"
#include "coll/shm/overflow.h"
#include "coll/shm/shm.h"
#include "config/parameters.h"
#include "memory/segment.h"
#include "observe/counters.h"
#include "p2p/channel.h"
#include "transport/transport.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Where members take turns on the CPUs, each level costs a turn, so the tree is kept low. */
enum { DEFAULT_RADIX = 8, CROWDED_RADIX = 64 };
/* A collective counts once more towards coll_sm_after for each this many of its bytes. */
enum { BYTES_PER_COLLECTIVE = 256 << 10 };

struct region_entry {
    uint64_t context;
    int track, first_member; /* the latter is a local rank */
    int users;               /* 0 if the entry is free */
    bool is_crowded;
    int64_t offset, size; /* in the segment */
};

struct region_directory {
    _Atomic int lock; /* on all the rest */
    int entry_count;
    int64_t taken; /* bytes */
    struct region_entry entries[1 << SHM_GROUP_BITS];
};

static struct {
    struct region_directory *_Atomic directory; /* mapped on first use, by any channel */
} pool;

static struct region_directory *map_directory(void) {
    struct region_directory *directory = pool.directory;
    void *area;
    if (directory || segment_map_area(AREA_COLLECTIVES, sizeof *directory, &area)) return directory;
    if (!atomic_compare_exchange_strong(&pool.directory, &directory, area))
        segment_unmap(area, sizeof *directory);
    return pool.directory;
}

void shm_pool_finalize(void) {
    if (pool.directory) segment_unmap(pool.directory, sizeof *pool.directory);
    pool.directory = NULL;
}

/* Needs the lock. A program may keep any number of persistent collectives, so they leave half of
 * the pool to its communicators. */
static struct region_entry *find_entry(struct region_directory *directory,
                                       struct region_entry wanted) {
    struct region_entry *end = directory->entries + directory->entry_count, *vacant = end;
    for (struct region_entry *entry = directory->entries; entry < end; entry++) {
        if (!entry->users)
            vacant = entry;
        else if (entry->context == wanted.context && entry->track == wanted.track &&
                 entry->first_member == wanted.first_member)
            return entry;
    }
    int64_t limit = parameters.coll_sm_pool_limit * boot.local_size;
    if (wanted.track > TRACK_NONBLOCKING) limit /= 2;
    if (vacant == directory->entries + LENGTH_OF(directory->entries) ||
        directory->taken + wanted.size > limit || segment_reserve(wanted.size, &wanted.offset))
        return NULL;
    directory->taken += wanted.size;
    directory->entry_count += vacant == end;
    *vacant = wanted;
    return vacant;
}

/* The lock also puts every member's use of the region before the last one returns it. */
static void leave_entry(int number) {
    struct region_directory *directory = pool.directory;
    segment_lock(&directory->lock);
    struct region_entry left = directory->entries[number];
    if (--directory->entries[number].users == 0) directory->taken -= left.size;
    segment_unlock(&directory->lock);
    if (left.users == 1) segment_release(left.offset, left.size);
}

/* A region starts with the header, the places, and then rows of acks and slots. After that each
 * member has pages of its own: half a page, its cells, and another half. It touches them first, so
 * they lie on its NUMA node. base/cpu.h says why the cells start in the middle of a page.
 *
 * A group that is sure to be flat uses the rows, which take fewer entries of the TLB. In any other,
 * a member's slots and ack are in its two half pages. */
_Static_assert(SHM_FEWEST_SLOTS * sizeof(struct shm_slot) <= MID_PAGE,
               "slots fit before the cells");

/* A member that only gives must yield its CPU whenever it runs out of room, so a few members that
 * take turns on the CPUs get more slots, and trays. Many would only crowd the caches with them. */
static int count_slots(int members, bool is_crowded) {
    enum { CROWDED_SLOTS_IN_ALL = 512 };
    int slots = SHM_FEWEST_SLOTS;
    while (is_crowded && slots * members < CROWDED_SLOTS_IN_ALL) slots *= 2;
    return slots;
}

static size_t rows_offset(int members) {
    return round_up(sizeof(struct shm_header) + members * sizeof(struct cpu_place),
                    sizeof(struct shm_slot));
}

static size_t pages_offset(int members, size_t slots, int member) {
    size_t rows = members * (sizeof(struct shm_ack) + slots * sizeof(struct shm_slot));
    size_t trays = slots >= SHM_TRAYS ? SHM_TRAYS * SHM_TRAY_SIZE : 0;
    return round_up(rows_offset(members) + rows, getpagesize()) +
           member * round_up(SHM_TRAYS_AT + trays + PAGE, getpagesize());
}

static size_t region_size(int members, bool is_crowded) {
    return pages_offset(members, count_slots(members, is_crowded), members);
}

static bool may_have_levels(const struct shm_group *shm) {
    return shm->size > shm->radix && !shm->is_crowded;
}

static void find_members(struct shm_group *shm, const struct subgroup *members) {
    char *region = (char *)shm->header;
    struct shm_ack *acks = (struct shm_ack *)(region + rows_offset(shm->size));
    struct shm_slot *slots = (struct shm_slot *)(acks + shm->size);
    struct shm_peer *peer = shm->peers;
    bool has_rows = !may_have_levels(shm);
    int slot_count = count_slots(shm->size, shm->is_crowded);
    shm->last_slot = slot_count - 1;
    shm->tray_size = slot_count >= SHM_TRAYS ? SHM_TRAY_SIZE : 0;
    shm->row_size = (has_rows ? shm->size : 1) * sizeof *slots;
    for (int i = 0; i < shm->size; i++) {
        struct shm_member *member = &shm->members[i];
        char *pages = region + pages_offset(shm->size, slot_count, i);
        *member =
            (struct shm_member){.cells = pages + MID_PAGE, .rank = subgroup_team_rank(members, i)};
        member->slot = has_rows ? &slots[i] : (struct shm_slot *)pages;
        member->ack = has_rows
                          ? &acks[i]
                          : (struct shm_ack *)(member->cells + (size_t)SHM_CELLS * SHM_CELL_SIZE);
        member->doorbell = &doorbells_of(shm->engine)[peer_local_rank(shm_peer_number(shm, i))];
        if (i != shm->rank) *peer++ = (struct shm_peer){member->slot, member->doorbell};
    }
    shm->own_slot = shm->members[shm->rank].slot;
    shm->own_ack = shm->members[shm->rank].ack;
}

enum { TREES = 4 };

/* The bytes that follow a group's peers. */
static size_t arrays_size(int size) {
    return size * (sizeof(struct shm_member) + sizeof(char *) + sizeof(int)) +
           TREES * shm_tree_memory(size) + 2L * size;
}

static char *tree_memory(const struct shm_group *shm, int index) {
    return (char *)(shm->list.members + shm->size) + index * shm_tree_memory(shm->size);
}

/* One allocation holds the group and all its arrays. It has whole cache lines, because every round
 * writes to it, and other threads' groups must not share them. */
static struct shm_group *allocate_group(int size) {
    size_t bytes =
        sizeof(struct shm_group) + (size - 1) * sizeof(struct shm_peer) + arrays_size(size);
    struct shm_group *shm =
        aligned_alloc(_Alignof(struct shm_group), round_up(bytes, _Alignof(struct shm_group)));
    if (!shm) return NULL;
    *shm = (struct shm_group){.size = size, .peers_end = shm->peers + size - 1};
    shm->members = (struct shm_member *)shm->peers_end;
    shm->operands = (const char **)(shm->members + size);
    shm->list.members = (int *)(shm->operands + size);
    shm->list.merges = (uint8_t *)tree_memory(shm, TREES);
    shm->all_merges = shm->list.merges + size;
    list_init(&shm->queue);
    list_init(&shm->waiting_node);
    return shm;
}

static struct cpu_place find_place(void) {
    if (!*parameters.coll_sm_topology) return place_of_process();
    int counts[PLACE_LEVELS + 1], length = 0;
    bool is_good = sscanf(parameters.coll_sm_topology, "%4dx%4dx%4dx%4d%n", &counts[0], &counts[1],
                          &counts[2], &counts[3], &length) == LENGTH_OF(counts) &&
                   !parameters.coll_sm_topology[length];
    struct cpu_place place;
    for (int level = PLACE_LEVELS, index = boot.local_rank; is_good && level > 0; level--) {
        is_good = counts[level] > 0 && counts[0] > 0;
        if (is_good)
            place.at[level - 1] = (index /= counts[level]) % (level > 1 ? INT32_MAX : counts[0]);
    }
    if (is_good) return place;
    report_warning(
        "coll_sm_topology",
        "coll_sm_topology is \"%s\", and is ignored; give sockets, NUMA nodes in each, L3 "
        "caches in each and cores in each, as in 2x4x2x8",
        parameters.coll_sm_topology);
    return place_of_process();
}

static enum shm_choice forced_choice(void) {
    static const char *const NAMES[] = {"auto", "tree", "exchange", "pipeline"};
    enum shm_choice choice = SHM_PIPELINE;
    while (choice > SHM_AUTO && strcmp(NAMES[choice], parameters.coll_sm_algorithm) != 0) choice--;
    return choice;
}

static struct gauge *memory_gauge(const struct shm_group *shm) {
    return &counters_of(shm->engine)->coll_shared_memory;
}

static struct shm_group *attach(const struct subgroup *members, const struct region_entry *entry) {
    struct shm_group *shm = allocate_group(members->size);
    void *region;
    if (!shm || segment_map(entry->offset, entry->size, &region)) {
        free(shm);
        return NULL;
    }
    shm->header = region;
    shm->rank = members->rank;
    shm->team = members->team;
    shm->engine = team_engine(members->team);
    shm->number = (int)(entry - pool.directory->entries);
    shm->is_crowded = entry->is_crowded;
    shm->may_block = shm->may_spin = entry->track == TRACK_BLOCKING;
    shm->choice = forced_choice();
    shm->radix = entry->is_crowded ? CROWDED_RADIX : DEFAULT_RADIX;
    if (parameters.coll_sm_radix)
        shm->radix = tree_over((int)max64(parameters.coll_sm_radix, 2)).leaves;
    find_members(shm, members);
    if (may_have_levels(shm)) {
        shm->header->places[shm->rank] = find_place();
        /* Others poll these before their owner needs to write them, but not before it has joined.
         */
        atomic_store_explicit(&shm->own_slot->flag, 0, memory_order_relaxed);
        atomic_store_explicit(&shm->own_ack->round, 0, memory_order_relaxed);
    }
    if (parameters.mpi_ft_enable) shm->own_ack->uses_region = true;
    gauge_add(memory_gauge(shm), entry->size / shm->size);
    return shm;
}

/* A verdict is the latest collective that goes by messages, or at last the negated number of the
 * first that does not. The accesses are sequentially consistent, so whoever finds that
 * all have joined also finds their places, and the collectives that they have already sent. */
static int64_t reach_verdict(struct shm_header *header, int64_t collective, bool may_start) {
    int64_t verdict = atomic_load(&header->verdict);
    while (verdict >= 0 && verdict < collective) {
        int64_t proposed = may_start ? -collective : collective;
        if (atomic_compare_exchange_weak(&header->verdict, &verdict, proposed)) return proposed;
    }
    return verdict;
}

static struct shm_group *join(int track, const struct subgroup *members, int64_t collective) {
    struct region_directory *directory = map_directory();
    if (!directory) return NULL;
    struct region_entry wanted = {
        members->team->context, track,
        peer_local_rank(group_peer(members->team->group, subgroup_team_rank(members, 0))),
        .is_crowded = boot.local_size > boot.host_cpus && !*parameters.coll_sm_topology};
    wanted.size = (int64_t)region_size(members->size, wanted.is_crowded);
    segment_lock(&directory->lock);
    struct region_entry *entry = find_entry(directory, wanted);
    if (entry) entry->users++;
    segment_unlock(&directory->lock);
    if (!entry) return NULL;
    struct shm_group *shm = attach(members, entry);
    if (!shm) {
        leave_entry((int)(entry - directory->entries));
        return NULL;
    }
    reach_verdict(shm->header, collective - 1, false);
    if (gpu_driver_is_loaded()) shm->header->has_gpus = true;
    atomic_fetch_add(&shm->header->joined, 1);
    return shm;
}

/* The operands of algorithms/tree.h over `count` members. */
static void list_merges(uint8_t *merges, int count) {
    *merges = 0;
    if (count == 1) return;
    int left = tree_left_size(count);
    list_merges(merges, left);
    list_merges(merges + left, count - left);
    merges[count - 1]++;
}

static void start(struct shm_group *shm) {
    shm->is_flat = true;
    for (int i = 0; i < TREES; i++) {
        struct shm_tree *tree = i < 2 ? &shm->whole[i] : &shm->sliced[i - 2];
        tree->keeps_order = i % 2;
        tree->skips_numa = i < 2;
        shm_tree_build(tree, tree_memory(shm, i), shm->header->places, shm->size, shm->rank,
                       shm->radix);
        shm->is_flat &= tree->height == 1;
    }
    list_merges(shm->all_merges, shm->size);
    shm->has_small_rounds = shm->is_flat && shm->choice == SHM_AUTO;
    shm->has_gpus = shm->header->has_gpus;
    shm->is_started = true;
}

struct shm_group *shm_track_enter(struct shm_track *track, int name, const struct subgroup *members,
                                  const struct collective *call) {
    int64_t collective = ++track->collectives;
    if (!track->group) {
        if (call->out.each.type)
            track->delay -= buffer_size(&call->out.each) / BYTES_PER_COLLECTIVE;
        if (collective <= parameters.coll_sm_after + track->delay) return NULL;
        /* If the pool is empty now, try again ever more rarely. */
        track->delay = 2 * collective;
        if (members->size < 2 || members->size > SHM_MEMBER_LIMIT || boot.segment_fd < 0 ||
            !parameters.coll_sm_pool_limit || !transport_is_allowed("sm"))
            return NULL;
        track->group = join(name, members, collective);
        counters_of(team_engine(members->team))->coll_pool_refusals += !track->group;
        if (!track->group) return NULL;
    }
    struct shm_group *shm = track->group;
    if (shm->is_started) return shm;
    int64_t verdict =
        reach_verdict(shm->header, collective, atomic_load(&shm->header->joined) == shm->size);
    if (verdict >= 0 || collective < -verdict) return NULL;
    start(shm);
    return shm;
}

/* The first member to leave after a death also leaves on behalf of the dead. */
static void leave_for_the_dead(struct shm_group *shm) {
    shm->own_ack->uses_region = false;
    for (int member = 0; messaging.deaths && member < shm->size; member++)
        if (map_get(&messaging.lost_peers, shm_peer_number(shm, member)) &&
            atomic_exchange(&shm->members[member].ack->uses_region, false))
            leave_entry(shm->number);
}

void shm_track_close(struct shm_track *track) {
    struct shm_group *shm = track->group;
    if (!shm) return;
    track->group = NULL;
    size_t size = region_size(shm->size, shm->is_crowded);
    gauge_add(memory_gauge(shm), -(int64_t)(size / shm->size));
    if (parameters.mpi_ft_enable) leave_for_the_dead(shm);
    segment_unmap(shm->header, size);
    leave_entry(shm->number);
    timer_stop(&shm->patience);
    shm_free_incoming(shm);
    free(shm->outgoing);
    free(shm->transfers);
    free(shm);
}
