#include "rma/rdma.h"

#include "base/report.h"
#include "config/parameters.h"
#include "os/memory_checker.h"
#include "p2p/link.h"
#include "p2p/p2p.h"
#include "rma/pending.h"

#include <stdlib.h>

/* What this member has registered. Either region may be NULL. */
struct window_rdma {
    struct sluice_endpoint *endpoint;
    void *memory, *control;
    struct sluice_ticket memory_key, control_key;
};

struct rdma_op {
    struct pending_op pending; /* first, for pending_make() */
    struct rdma_access access;
};

static struct channel *channel_of(const struct window *window) {
    return team_channel(&window->comm->messages);
}

static struct link *connected_link(const struct window *window, int rank) {
    struct link *link = link_find(channel_of(window), window_peer(window, rank));
    return link && link_is_connected(link) ? link : NULL;
}

/* A card's hold on a lock does not name its owner, so it is no use in a job that outlives a rank.
 */
static bool may_work_locks(const struct sluice_endpoint *endpoint) {
    unsigned needed = 1U << SLUICE_FETCH_ADD | 1U << SLUICE_COMPARE_SWAP;
    return (endpoint->operations & needed) == needed && parameters.osc_card_atomics &&
           parameters.btl_abort_on_failure && !parameters.mpi_ft_enable;
}

static void register_memory(struct window *window, struct sluice_endpoint *endpoint) {
    struct window_rdma *rdma = window->rdma = allocate_or_abort(sizeof *rdma, "a window");
    const struct target *own = window->own;
    struct buffer exposed = target_buffer(own, 0, own->size, datatype_byte);
    struct sluice_memory memory;
    void *address;
    rdma->endpoint = endpoint;
    if (!buffer_device_address(&exposed, 0, &address, &memory) || !address || !own->size ||
        checker_tracks_definedness())
        return;
    rdma->memory = endpoint->transport->region_open(endpoint, address, (size_t)own->size, memory,
                                                    &rdma->memory_key);
    if (!rdma->memory || memory.kind != SLUICE_MEMORY_HOST || !may_work_locks(endpoint)) return;
    rdma->control = endpoint->transport->region_open(
        endpoint, window->control, (size_t)control_size(window), memory, &rdma->control_key);
    if (rdma->control) update_change_to_lock(window, own);
}

void rdma_add_keys(struct window *window, int origin, struct target_description *description) {
    const struct link *link = connected_link(window, origin);
    if (!link || !link->transport->region_open) return;
    if (!window->rdma) register_memory(window, link->shared.endpoint);
    const struct window_rdma *rdma = window->rdma;
    if (rdma->endpoint != link->shared.endpoint || !rdma->memory) return;
    description->has_memory_key = true;
    description->lock_users = rdma->control ? window->lock_users.count : 0;
    description->memory_key = rdma->memory_key;
    description->control_key = rdma->control_key;
}

void rdma_close(struct window *window) {
    struct window_rdma *rdma = window->rdma;
    if (!rdma) return;
    if (rdma->memory) rdma->endpoint->transport->region_close(rdma->endpoint, rdma->memory);
    if (rdma->control) rdma->endpoint->transport->region_close(rdma->endpoint, rdma->control);
    free(rdma);
    window->rdma = NULL;
}

void rdma_take_keys(struct window *window, struct target *target,
                    const struct target_description *description) {
    const struct link *link = connected_link(window, target->rank);
    if (!description->has_memory_key || !link || !link->transport->region_access) return;
    const struct sluice_endpoint *endpoint = link->shared.endpoint;
    target->keys = allocate_or_abort(sizeof *target->keys, "a window's keys");
    *target->keys =
        (struct target_keys){endpoint, may_work_locks(endpoint) ? description->lock_users : 0,
                             description->memory_key, description->control_key};
}

/* If the link has failed, the command that is sent instead reports why. */
struct link *rdma_link(struct window *window, const struct target *target) {
    struct link *link = target->keys ? connected_link(window, target->rank) : NULL;
    return link && link->shared.endpoint == target->keys->endpoint ? link : NULL;
}

static void access_done(struct sluice_access *request, bool succeeded) {
    struct rdma_access *access = container_of(request, struct rdma_access, request);
    channel_of(access->window)->bulks_moving--;
    completion_finish(access->completion, succeeded ? MPI_SUCCESS : p2p_loss_class());
}

bool rdma_submit(struct link *link, struct rdma_access *access) {
    access->request.done = access_done;
    link->channel->bulks_moving++;
    return link->transport->region_access(&link->shared, &access->request);
}

int rdma_start(struct window *window, const struct rma_access *access, int64_t offset,
               struct buffer own, bool *is_started) {
    struct target *target = access->member;
    struct sluice_access request = {.operation =
                                        access->kind == COMMAND_PUT ? SLUICE_PUT : SLUICE_GET,
                                    .size = (uint64_t)buffer_size(&own),
                                    .offset = (uint64_t)offset};
    *is_started = false;
    if (!target->keys || !buffer_device_address(&own, 0, &request.buffer, &request.memory))
        return MPI_SUCCESS;
    /* The link may fail during a wait, so it is looked at afterwards. */
    TRY(pending_await_room(window));
    struct link *link = rdma_link(window, target);
    if (!link) return MPI_SUCCESS;

    struct rdma_op *op =
        (struct rdma_op *)pending_make(window, target, access->completion, sizeof *op);
    if (!op) return MPI_ERR_NO_MEM;
    request.region = &target->keys->memory;
    op->access = (struct rdma_access){request, window, &op->pending.completion};
    if (rdma_submit(link, &op->access)) op->pending.traits &= ~(unsigned)PENDING_USES_ORIGIN;
    *is_started = true;
    return MPI_SUCCESS;
}
