/* Windows' memory, which peers read, write and update by RDMA with no help from this process.
 *
 * An access moves in pieces, a few at a time. The origin's side of a long piece is the program's
 * own buffer. A short piece, or one that cannot be registered, passes through a send buffer. */
#include "base/report.h"
#include "os/resources.h"
#include "transport/verbs/verbs.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct verbs_access {
    struct verbs_connection *connection;
    struct sluice_access *request;
    struct list node;         /* in its connection's `accesses` */
    struct list waiting_node; /* in its endpoint's `waiting_accesses` */
    uint64_t started_bytes;
    unsigned started, finished; /* counts of pieces */
    bool is_put, is_unregistrable;
    struct verbs_piece {
        char *own;
        uint32_t size;
        struct verbs_slot *slot;
        struct sluice_registration *registration;
    } pieces[CHUNKS_IN_FLIGHT];
};

/* Registering makes every page resident, and a large window may be mostly untouched. Under a limit
 * on locked memory, most of that is left to the queues and the cache. */
static int64_t windows_limit(const struct sluice_core *core) {
    return min64(resources_memory() / 4 / core->local_size, verbs.locked_limit / 8);
}

uint32_t verbs_region_operations(void) {
    bool has_atomics = verbs.devices->limits.atomic_cap != IBV_ATOMIC_NONE;
    return has_atomics ? 1U << SLUICE_FETCH_ADD | 1U << SLUICE_COMPARE_SWAP : 0;
}

unsigned verbs_remote_access(void) {
    return IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE |
           (verbs_region_operations() ? IBV_ACCESS_REMOTE_ATOMIC : 0);
}

static void *decline(const char *reason) {
    report_warning("verbs-window",
                   "puts and gets to a window go as messages, which is slower, because it is not "
                   "registered with %s: %s.",
                   verbs.devices->name, reason);
    return NULL;
}

void *verbs_region_open(struct sluice_endpoint *endpoint, void *address, size_t size,
                        struct sluice_memory memory, struct sluice_ticket *ticket) {
    (void)memory; /* it is the host's, since the endpoint lists no other kind */
    struct verbs_endpoint *self = endpoint->state;
    if (verbs.is_checked) return NULL; /* a memory checker would not see peers write */
    if (!verbs_survives_fork(address, size))
        return decline("this kernel would part a window from the card if the program forked. Use "
                       "Linux 5.12 and rdma-core 35 or later, or set RDMAV_FORK_SAFE=1");
    struct ibv_mr *region = NULL;
    int64_t others = atomic_fetch_add(&verbs.windows_size, (int64_t)size);
    bool has_room = others + (int64_t)size <= windows_limit(self->core);
    if (has_room)
        region = verbs.ibv.reg_mr_iova2(self->rails->domain, address, size, (uintptr_t)address,
                                        IBV_ACCESS_LOCAL_WRITE | verbs_remote_access());
    if (!region) {
        verbs.windows_size -= (int64_t)size;
        return decline(has_room ? verbs_cause(errno).text
                                : "windows may lock an eighth of `ulimit -l`, and the rank's share "
                                  "of a quarter of the host's memory");
    }
    gauge_add(&self->counters->verbs_windows, (int64_t)size);
    *ticket = (struct sluice_ticket){{(uintptr_t)address, region->rkey}};
    return region;
}

void verbs_region_close(struct sluice_endpoint *endpoint, void *region) {
    int64_t size = (int64_t)((struct ibv_mr *)region)->length;
    verbs.ibv.dereg_mr(region);
    verbs.windows_size -= size;
    gauge_add(&endpoint_counters(endpoint)->verbs_windows, -size);
}

/* Describes the origin's side of the next piece. False if there is no buffer for it yet. */
static bool piece_prepare(struct verbs_access *access, struct ibv_sge *bytes) {
    struct verbs_endpoint *self = access->connection->endpoint;
    const struct sluice_access *request = access->request;
    struct verbs_piece *piece = &access->pieces[access->started % CHUNKS_IN_FLIGHT];
    uint64_t left = request->size - access->started_bytes;
    *piece = (struct verbs_piece){.own = (char *)request->buffer + access->started_bytes};
    if (left > verbs.buffer_size && !access->is_unregistrable) {
        piece->size = (uint32_t)min64(left, verbs.chunk_size);
        piece->registration =
            self->core->cache_acquire(self->rails->cache, piece->own, piece->size, request->memory);
        access->is_unregistrable = !piece->registration;
    }
    if (piece->registration) {
        const struct ibv_mr *memory = piece->registration->handle;
        *bytes = (struct ibv_sge){(uintptr_t)piece->own, piece->size, memory->lkey};
        return true;
    }
    if (!(piece->slot = verbs_slot_take(self))) return false;
    piece->size = (uint32_t)min64(left, verbs.buffer_size);
    if (access->is_put) memcpy(piece->slot->frame, piece->own, piece->size);
    *bytes = (struct ibv_sge){(uintptr_t)piece->slot->frame, piece->size, piece->slot->key};
    return true;
}

static void post_piece(struct verbs_access *access, struct ibv_sge *bytes) {
    const struct sluice_access *request = access->request;
    uint64_t address = request->region->word[0] + request->offset + access->started_bytes;
    uint32_t key = (uint32_t)request->region->word[1];
    struct verbs_work work = {.access = access};
    if (request->operation >= SLUICE_FETCH_ADD)
        verbs_post_atomic(access->connection, request, bytes, address, key, work);
    else
        verbs_post_rdma(access->connection, access->is_put ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ,
                        bytes, address, key, work);
}

/* If it must wait for room, the completion that makes room also causes another poll. */
static bool start_pieces(struct verbs_access *access) {
    const struct sluice_access *request = access->request;
    unsigned before = access->started;
    struct ibv_sge bytes;
    while (access->started_bytes < request->size &&
           access->started - access->finished < CHUNKS_IN_FLIGHT &&
           verbs_takes_requests(access->connection) && piece_prepare(access, &bytes)) {
        if (verbs.is_checked && !access->is_put) memset((void *)bytes.addr, 0, bytes.length);
        post_piece(access, &bytes);
        access->started++;
        access->started_bytes += bytes.length;
    }
    if (access->started_bytes == request->size) list_remove(&access->waiting_node);
    return access->started != before;
}

bool verbs_region_access(struct sluice_link *link, struct sluice_access *request) {
    struct verbs_connection *connection = link->state;
    struct verbs_endpoint *self = connection->endpoint;
    struct verbs_access *access = allocate_or_abort(sizeof *access, "a one-sided operation");
    access->connection = connection;
    access->request = request;
    access->is_put = request->operation == SLUICE_PUT;
    list_append(&connection->accesses, &access->node);
    list_append(&self->waiting_accesses, &access->waiting_node);
    self->counters->verbs_window_accesses++;
    if (unlikely(connection->state == CONNECTION_STOPPED))
        self->core->link_failed(link, "it closed its link before a put or get to its window");
    start_pieces(access);
    return access->is_put && access->started == 1 && access->started_bytes == request->size &&
           access->pieces[0].slot;
}

static void finish_oldest_piece(struct verbs_access *access, bool has_moved) {
    struct verbs_endpoint *self = access->connection->endpoint;
    const struct verbs_piece *piece = &access->pieces[access->finished++ % CHUNKS_IN_FLIGHT];
    self->core->cache_release(piece->registration);
    if (!piece->slot) return;
    if (has_moved && !access->is_put) memcpy(piece->own, piece->slot->frame, piece->size);
    verbs_slot_return(self, piece->slot);
}

static void finish(struct verbs_access *access, bool succeeded) {
    struct sluice_access *request = access->request;
    list_remove(&access->node);
    list_remove(&access->waiting_node);
    free(access);
    request->done(request, succeeded);
}

void verbs_access_piece_done(struct verbs_access *access) {
    finish_oldest_piece(access, true);
    if (access->finished == access->started && access->started_bytes == access->request->size)
        finish(access, true);
}

void verbs_accesses_fail(struct verbs_connection *connection) {
    while (!list_is_empty(&connection->accesses)) {
        struct verbs_access *access =
            container_of(list_pop(&connection->accesses), struct verbs_access, node);
        while (access->finished != access->started) finish_oldest_piece(access, false);
        finish(access, false);
    }
}

bool verbs_accesses_advance(struct verbs_endpoint *self) {
    bool advanced = false;
    list_for_each (node, &self->waiting_accesses)
        advanced |= start_pieces(container_of(node, struct verbs_access, waiting_node));
    return advanced;
}
