/* A window's members on one host are *neighbours*, and map one range of the host's segment:
 *
 *     | each one's control block | first one's memory | second one's memory | ...
 *
 * A window over the program's own memory has only the control blocks there. A member with no
 * neighbour but itself has a private mapping of the same shape. */
#include "rma/memory.h"

#include "boot/peer.h"
#include "coll/coll.h"
#include "config/parameters.h"
#include "memory/range_tree.h"
#include "memory/registration.h"
#include "memory/segment.h"
#include "p2p/p2p.h"
#include "rma/epoch.h"
#include "rma/mailbox.h"
#include "rma/server.h"
#include "rma/update.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define LARGEST_WINDOW ((int64_t)1 << 47)

/* The most that a mapping may hold besides control blocks, if it is to be kept. */
enum { LARGEST_SPARE = 64 << 10 };

/* The mapping of the last small window that was freed. Mapping, touching and releasing a range
 * would be most of the cost of the next. It is under the whole process. */
static struct window_memory spare = {.offset = -1};

struct attachment {
    struct range range; /* first, so that free() takes either */
    struct sluice_memory memory;
};

static int by_rank(const void *left, const void *right) {
    return (*(struct target *const *)left)->rank - (*(struct target *const *)right)->rank;
}

/* It looks for the host's ranks in the group, since the group may be much the larger. */
static int find_neighbours(struct window *window) {
    bool shares =
        window->flavor == MPI_WIN_FLAVOR_SHARED ||
        (parameters.osc_shared_memory && (window_is_allocated(window) || cross_copy_is_allowed()));
    int most = shares ? boot.local_size : 1, count = 0;
    struct target **neighbours = window->neighbours =
        malloc((size_t)(most + 1) * (sizeof(struct target *) + sizeof(int)));
    if (!neighbours) return error_no_memory("a window");
    for (int local = 0; local < most; local++) {
        int peer = shares ? peer_of_local_rank(local) : boot.rank;
        int rank = group_rank_of(window->comm->messages.group, peer);
        if (rank != MPI_UNDEFINED) neighbours[count++] = window_target(window, rank);
    }
    qsort(neighbours, (size_t)count, sizeof(struct target *), by_rank);
    int *peers = (int *)(neighbours + count);
    for (int n = 0; n < count; n++) {
        peers[n] = window_peer(window, neighbours[n]->rank);
        neighbours[n]->slot = n;
    }
    /* The last slot of the lock is for the server, which takes it on behalf of remote origins. The
     * server's process has a slot of its own too, and is woken through that. */
    peers[count] = boot.rank;
    window->neighbour_count = count;
    window->lock_users = (struct rwlock_users){window_engine(window), count + 1, peers};
    return MPI_SUCCESS;
}

static int64_t controls_size(const struct window *window) {
    return window->neighbour_count * control_size(window);
}

/* Sets each neighbour's `address` to an offset in the mapping, and returns the mapping's size.
 * Unless the parts must be adjacent, they share no cache line, large ones share no page, and an
 * empty part of a shared window has no address. */
static int64_t lay_out(struct window *window, const struct window_part *parts, int64_t *alignment) {
    bool adjacent = window->flavor == MPI_WIN_FLAVOR_SHARED;
    int64_t page = getpagesize(), end = controls_size(window);
    for (int n = 0; n < window->neighbour_count; n++) adjacent &= !parts[n].is_scattered;
    *alignment = page;
    for (int n = 0; n < window->neighbour_count && window_is_allocated(window); n++) {
        const struct window_part *part = &parts[n];
        int64_t wanted = max64(part->alignment, part->size < page ? 2 * CACHE_LINE : page);
        if (!part->size && !adjacent && window->flavor == MPI_WIN_FLAVOR_SHARED) continue;
        if (n == 0 || !adjacent) end = (int64_t)round_up(end, wanted);
        *alignment = max64(*alignment, wanted);
        window->neighbours[n]->address = (char *)(uintptr_t)end;
        end = min64(end + min64(part->size, LARGEST_WINDOW), LARGEST_WINDOW);
    }
    return end;
}

/* Maps with slack, and moves the mapping to the first aligned address inside that. */
static int align_mapping(struct window_memory *memory) {
    size_t size = round_up(memory->size, getpagesize()), slack = (size_t)memory->alignment;
    char *room = mmap(NULL, size + slack, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *aligned = (char *)round_up((uintptr_t)room, slack);
    if (room == MAP_FAILED ||
        mremap(memory->address, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, aligned) == MAP_FAILED) {
        int error = error_raise_errno(MPI_ERR_NO_MEM, "cannot align a window to %zu bytes", slack);
        if (room != MAP_FAILED) munmap(room, size + slack);
        return error;
    }
    memory->address = aligned;
    if (aligned > room) munmap(room, (size_t)(aligned - room));
    munmap(aligned + size, (size_t)(room + slack - aligned));
    return MPI_SUCCESS;
}

static void unmap(struct window_memory *memory) {
    if (memory->address) segment_unmap(memory->address, memory->size);
    if (memory->is_reserver) segment_release(memory->offset, memory->size);
    *memory = (struct window_memory){.offset = -1};
}

void window_memory_finalize(void) {
    unmap(&spare);
}

static void take_spare(struct window_memory *memory) {
    memory->address = spare.address;
    memory->offset = spare.offset;
    memory->is_reserver = spare.is_reserver;
    spare = (struct window_memory){.offset = -1};
}

/* The first neighbour finds a zeroed range for all. A failure leaves the offset at -1, which
 * window_memory_map() reports. */
static void reserve(struct window *window) {
    struct window_memory *memory = &window->memory;
    bool is_shared = window->neighbour_count > 1;
    if (window->own->slot != 0) return;
    if (spare.size == memory->size && (is_shared ? spare.is_reserver : spare.offset < 0)) {
        take_spare(memory);
        memset(memory->address, 0, memory->size);
    } else if (is_shared) {
        memory->is_reserver = !segment_reserve(memory->size, &memory->offset);
        if (!memory->is_reserver) memory->offset = -1;
    }
}

/* A mapping of the segment shows whatever range is at its offset now, so a spare is never stale. */
static int map(struct window_memory *memory) {
    if (!memory->address && memory->offset >= 0 && memory->offset == spare.offset &&
        memory->size == spare.size)
        take_spare(memory);
    void *address = memory->address;
    if (!address && memory->offset >= 0)
        TRY(segment_map(memory->offset, memory->size, &address));
    else if (!address)
        address =
            mmap(NULL, memory->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (address == MAP_FAILED)
        return error_raise_errno(MPI_ERR_NO_MEM, "cannot allocate %zu bytes for a window",
                                 memory->size);
    memory->address = address;
    return (uintptr_t)address % memory->alignment ? align_mapping(memory) : MPI_SUCCESS;
}

/* Collective on the neighbours. A range of control blocks alone has a size that is known from the
 * start, so its offset can travel with the parts. */
static int share_parts(struct window *window, struct team *host, struct window_part own,
                       struct window_part *parts) {
    struct window_memory *memory = &window->memory;
    memory->size = (size_t)controls_size(window);
    if (!window_is_allocated(window)) reserve(window);
    own.range = memory->offset;
    own.contact = cross_copy_contact(window);
    TRY(coll_allgather(host, buffer_of_bytes(&own, sizeof own),
                       buffer_of_bytes(parts, sizeof own)));
    memory->offset = parts[0].range;
    memory->size = (size_t)lay_out(window, parts, &memory->alignment);
    if (!window_is_allocated(window)) return MPI_SUCCESS;
    reserve(window);
    return coll_bcast(host, buffer_of_bytes(&memory->offset, sizeof memory->offset), 0);
}

/* Where the window spans hosts, the neighbours form a team of their own for a moment. It borrows a
 * context that the window's communicator has no other use for. */
static int share_parts_on_host(struct window *window, struct window_part own,
                               struct window_part *parts) {
    struct team host = window->comm->local;
    struct series peers = {0};
    for (int n = 0; n < window->neighbour_count; n++)
        series_append(&peers, window->lock_users.peers[n]);
    TRY(group_make(&peers, host.group->session, &host.group));
    host.remote = host.group;
    host.rank = window->own->slot;
    host.size = window->neighbour_count;
    int error = share_parts(window, &host, own, parts);
    coll_team_close(&host);
    p2p_team_close(&host, false);
    group_release(host.group);
    return error;
}

/* False if the kernel will not copy for them. */
static bool describe_neighbours(struct window *window, const struct window_part *parts) {
    int count = window->neighbour_count, next = (window->own->slot + 1) % count;
    bool copies = count > 1 && !window_is_allocated(window);
    for (int n = 0; n < count; n++) {
        struct target *target = window->neighbours[n];
        target->size = parts[n].size;
        target->unit = parts[n].unit;
        target->base = parts[n].base;
        target->is_described = target->was_asked = true;
        if (copies && target != window->own) target->pid = (int)parts[n].contact.pid;
    }
    return !copies || cross_copy_probe(window, window->neighbours[next], parts[next].contact);
}

int window_memory_plan(struct window *window, struct window_part own, struct team *all,
                       bool *is_reachable) {
    TRY(find_neighbours(window));
    bool is_on_one_host = window->neighbour_count == window->size;
    if (window->flavor == MPI_WIN_FLAVOR_SHARED && !is_on_one_host)
        return error_raise(MPI_ERR_RMA_SHARED,
                           "the communicator's members cannot all share memory; split it with "
                           "MPI_Comm_split_type and MPI_COMM_TYPE_SHARED first");
    struct window_part *parts = malloc((size_t)window->neighbour_count * sizeof *parts);
    if (!parts) return error_no_memory("a window");
    int error = is_on_one_host ? share_parts(window, all, own, parts)
                               : share_parts_on_host(window, own, parts);
    *is_reachable = !error && describe_neighbours(window, parts);
    free(parts);
    return error;
}

static bool overlaps(const struct window *window, uintptr_t start, uintptr_t end) {
    if (window->is_being_freed) return false;
    if (window->flavor == MPI_WIN_FLAVOR_DYNAMIC)
        return range_overlapping(window->attached, start, end);
    if (!window->control) return false; /* another thread is making it, and has yet to map it */
    const struct target *own = window->own;
    uintptr_t first =
        (uintptr_t)(window_is_allocated(window) ? window->memory.address : own->address);
    size_t size = window_is_allocated(window) ? window->memory.size : (size_t)own->size;
    return size && first < end && start < first + size;
}

/* Other processes then leave their updates to this one's server, which takes the aliases' mutex. */
static int mark_aliased(struct window *window) {
    window->is_aliased = true;
    atomic_store(&window->control->is_aliased, true);
    for (int n = 0; n < window->neighbour_count; n++) window->neighbours[n]->has_fast_paths = false;
    return server_run_in_background(window);
}

/* The window has gained this memory. The call holds the whole process, so no thread is in the midst
 * of an update on a window that is marked here. */
static int find_aliases(struct window *window, uintptr_t start, uintptr_t size) {
    list_for_each (node, &open_windows) {
        struct window *other = container_of(node, struct window, node);
        if (other == window || !size || !overlaps(other, start, start + size)) continue;
        TRY(mark_aliased(other));
        TRY(mark_aliased(window));
    }
    return MPI_SUCCESS;
}

int window_memory_map(struct window *window, struct buffer exposed) {
    /* The first neighbour could not reserve the range. It has the lowest rank of those that fail
     * here, so all members will report its reason. */
    if (window->neighbour_count > 1 && window->memory.offset < 0) return MPI_ERR_NO_MEM;
    TRY(map(&window->memory));
    struct target *own = window->own;
    for (int n = 0; n < window->neighbour_count; n++) {
        struct target *target = window->neighbours[n];
        target->control =
            (struct window_control *)(window->memory.address + n * control_size(window));
        if (target->address) target->address = window->memory.address + (uintptr_t)target->address;
        target->is_direct = target->has_fast_paths = window_is_allocated(window);
    }
    window->control = own->control;
    update_prepare(window);
    if (window_is_allocated(window)) registration_own(window->memory.address, window->memory.size);
    /* Allocated memory is new, so no other window has it yet. */
    if (window->flavor != MPI_WIN_FLAVOR_CREATE) return MPI_SUCCESS;
    own->address = (char *)(uintptr_t)own->base;
    own->memory = exposed.memory;
    own->is_direct = true;
    own->has_fast_paths = buffer_cpu_address(&exposed, 0, &(char *){NULL});
    return find_aliases(window, own->base, (uintptr_t)own->size);
}

static void detach(struct window *window, struct range *region) {
    range_remove(&window->attached, region);
    free(region);
}

void window_memory_close(struct window *window) {
    struct window_memory *memory = &window->memory;
    while (window->attached) detach(window, window->attached);
    if (memory->address && window_is_allocated(window)) registration_disown(memory->address);
    if (!memory->address || (int64_t)memory->size > controls_size(window) + LARGEST_SPARE)
        return unmap(memory);
    unmap(&spare);
    spare = *memory;
    *memory = (struct window_memory){.offset = -1};
}

int window_shared_query(struct window *window, int rank, int64_t *size, int64_t *unit,
                        void **base) {
    if (window->flavor == MPI_WIN_FLAVOR_DYNAMIC)
        return error_raise(MPI_ERR_RMA_FLAVOR, "a dynamic window has no memory to share");
    if (rank == MPI_PROC_NULL) rank = window->first_with_memory;
    TRY(window_check_rank(window, rank));
    const struct target *target = window_target(window, rank);
    window->shares_addresses = true;
    *size = target->is_direct ? target->size : 0;
    *unit = target->unit;
    *base = target->address;
    return MPI_SUCCESS;
}

static int require_dynamic(const struct window *window) {
    if (window->flavor == MPI_WIN_FLAVOR_DYNAMIC) return MPI_SUCCESS;
    return error_raise(MPI_ERR_RMA_FLAVOR, "the window is not from MPI_Win_create_dynamic");
}

int window_attach(struct window *window, void *base, int64_t size) {
    TRY(require_dynamic(window));
    uintptr_t start = (uintptr_t)base, end = start + (uintptr_t)size;
    if (size < 0 || end < start)
        return error_raise(MPI_ERR_SIZE, "%lld bytes cannot be attached at %p", (long long)size,
                           base);
    if (size == 0) {
        window->empty_attachments++;
        return MPI_SUCCESS;
    }
    if (!base) return error_raise(MPI_ERR_BASE, "the memory to attach is NULL");
    struct range *region = range_overlapping(window->attached, start, end);
    if (region)
        return error_raise(MPI_ERR_RMA_ATTACH,
                           "the memory at %p overlaps what was attached at %p; detach that first",
                           base, (void *)region->start);
    struct sluice_memory memory = exposed_buffer(base, size).memory;
    if (memory.kind == MEMORY_UNUSABLE) return MPI_ERR_BUFFER;
    bool is_host = memory.kind == SLUICE_MEMORY_HOST;
    TRY(find_aliases(window, start, (uintptr_t)size));
    if (!is_host || !cross_copy_can_list(window)) TRY(server_run_in_background(window));
    struct attachment *attachment = malloc(sizeof *attachment);
    if (!attachment) return error_no_memory("an attached region");
    *attachment = (struct attachment){{.start = start, .end = end}, memory};
    range_insert(&window->attached, &attachment->range);
    if (is_host)
        cross_copy_list(window, start, end);
    else
        window->own->memory = memory;
    return MPI_SUCCESS;
}

int window_detach(struct window *window, const void *base) {
    TRY(require_dynamic(window));
    uintptr_t start = (uintptr_t)base;
    struct range *region = range_overlapping(window->attached, start, start + 1);
    if (region && region->start == start) {
        cross_copy_unlist(window, start);
        mailbox_drain(window);
        detach(window, region);
    } else if (window->empty_attachments) {
        window->empty_attachments--;
    } else {
        return error_raise(MPI_ERR_RMA_ATTACH, "no memory was attached at %p", base);
    }
    return MPI_SUCCESS;
}

/* A run may cross from one region into an adjacent one. */
bool window_holds(const struct window *window, int64_t address, int64_t size) {
    uintptr_t next = (uintptr_t)address, end = next + (uintptr_t)size;
    if (end < next) return false;
    while (next < end) {
        const struct range *region = range_overlapping(window->attached, next, next + 1);
        if (!region) return false;
        next = region->end;
    }
    return true;
}

/* A dynamic window's own `memory` is the host's until another kind has been attached. */
struct buffer window_own_buffer(const struct window *window, int64_t offset, int64_t count,
                                struct datatype *type) {
    struct buffer items = target_buffer(window->own, offset, count, type);
    if (likely(items.memory.kind == SLUICE_MEMORY_HOST)) return items;
    const struct range *region =
        range_overlapping(window->attached, (uintptr_t)offset, (uintptr_t)offset + 1);
    if (region) items.memory = container_of(region, struct attachment, range)->memory;
    return items;
}
