/* One completion queue, one receive queue and one pool of send buffers serve all of an endpoint's
 * connections. The receive queue grows by blocks as connections open, up to a limit. A sender that
 * finds it empty is made to wait and retry by the cards themselves, so nothing is lost.
 *
 * On a card with no shared receive queue, each queue pair has one small block of its own. */
#include "base/report.h"
#include "config/parameters.h"
#include "memory/gpu/gpu.h"
#include "os/resources.h"
#include "transport/verbs/verbs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SLAB_SLOTS = 8, FEWEST_RECEIVES = 8, MOST_SENDS = 7168, POST_BATCH = 16 };
/* A new link has the credit for about this many frames. */
enum { RECEIVES_PER_CONNECTION = 32, FIRST_RECEIVES = 512 };
enum { FEWEST_OWN_RECEIVES = 4, FEWEST_OWN_QUEUES = 8, USUAL_OWN_QUEUES = 256 };
enum { FEWEST_GREETINGS = 64, MOST_GREETINGS = 2048 };
enum { HOST_MEMORY_DIVISOR = 64 }; /* receive queues grow to no more than this part of it */
/* A channel after the first has queues of a quarter the size, and all such channels together get
 * about as much of a limit on locked memory as the first. */
enum { FURTHER_CHANNEL_DIVISOR = 4 };

/* The pool grows by slabs, so that peers that are not receiving cannot hold all of it. */
struct verbs_slab {
    struct verbs_slab *next;
    struct ibv_mr *memory;
    struct verbs_slot slots[SLAB_SLOTS];
};

/* Messages are read only after their completion, which is ordered in any case. So the card's writes
 * may pass each other on the bus, without which some hosts reach only part of the card's speed. */
static struct ibv_mr *register_for_messages(struct ibv_pd *domain, void *address, size_t size,
                                            unsigned access) {
    if (parameters.btl_verbs_relaxed_ordering) access |= IBV_ACCESS_RELAXED_ORDERING;
    return verbs.ibv.reg_mr_iova2(domain, address, size, (uintptr_t)address, access);
}

struct ibv_mr *verbs_memory_make(struct verbs_endpoint *self, size_t size) {
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) return NULL;
    /* A fork then neither copies these pages nor parts this process from them. */
    madvise(pages, size, MADV_DONTFORK);
    struct ibv_mr *memory =
        register_for_messages(self->rails->domain, pages, size, IBV_ACCESS_LOCAL_WRITE);
    int cause = errno;
    if (memory)
        gauge_add(&self->counters->verbs_buffers, (int64_t)size);
    else
        munmap(pages, size);
    errno = cause;
    return memory;
}

void verbs_memory_free(struct verbs_endpoint *self, struct ibv_mr *memory) {
    if (!memory) return;
    void *pages = memory->addr;
    size_t size = memory->length;
    verbs.ibv.dereg_mr(memory);
    munmap(pages, size);
    gauge_add(&self->counters->verbs_buffers, -(int64_t)size);
}

static bool add_slab(struct verbs_endpoint *self) {
    struct verbs_slab *slab = malloc(sizeof *slab);
    if (!slab || !(slab->memory = verbs_memory_make(self, SLAB_SLOTS * verbs.buffer_size))) {
        free(slab);
        return false;
    }
    for (uint32_t s = 0; s < SLAB_SLOTS; s++) {
        slab->slots[s].frame = (void *)((char *)slab->memory->addr + s * verbs.buffer_size);
        slab->slots[s].key = slab->memory->lkey;
        verbs_slot_return(self, &slab->slots[s]);
    }
    slab->next = self->slabs;
    self->slabs = slab;
    return true;
}

struct verbs_slot *verbs_slot_take(struct verbs_endpoint *self) {
    if (!self->free_slots &&
        (self->counters->verbs_buffers.size > self->locked_share / 3 || !add_slab(self)))
        return NULL;
    struct verbs_slot *slot = self->free_slots;
    self->free_slots = slot->next;
    return slot;
}

void verbs_slot_return(struct verbs_endpoint *self, struct verbs_slot *slot) {
    slot->next = self->free_slots;
    self->free_slots = slot;
}

void verbs_receives_post(struct verbs_endpoint *self, const struct verbs_connection *owner,
                         const uint64_t *ids, int count) {
    struct ibv_sge places[POST_BATCH];
    struct ibv_recv_wr requests[POST_BATCH], *refused;
    for (int batch; (batch = (int)min64(count, POST_BATCH)) > 0; count -= batch, ids += batch) {
        for (int r = 0; r < batch; r++) {
            const struct ibv_mr *block = verbs_receive_block(self, owner, ids[r]);
            places[r] = (struct ibv_sge){(uintptr_t)block->addr + (uint32_t)ids[r],
                                         verbs.buffer_size, block->lkey};
            requests[r] = (struct ibv_recv_wr){ids[r], r + 1 < batch ? &requests[r + 1] : NULL,
                                               &places[r], 1};
        }
        int error = owner ? ibv_post_recv(owner->qp, requests, &refused)
                          : ibv_post_srq_recv(self->receives, requests, &refused);
        if (error)
            report_fatal(1, "%s refused a receive buffer: %s", verbs.devices->name,
                         verbs_cause(error).text);
    }
}

static bool add_block(struct verbs_endpoint *self, struct verbs_connection *owner) {
    struct ibv_mr **block =
        owner ? &owner->receive_block : &self->receive_blocks[self->block_count];
    *block = verbs_memory_make(self, (size_t)self->block_buffers * verbs.buffer_size);
    if (!*block) return false;
    for (int r = 0; r < self->block_buffers; r++) {
        uint64_t id = work_id(WORK_RECEIVE, self->block_count, r * verbs.buffer_size);
        verbs_receives_post(self, owner, &id, 1);
    }
    self->block_count += !owner;
    return true;
}

bool verbs_receives_add(struct verbs_connection *connection) {
    struct verbs_endpoint *self = connection->endpoint;
    if (!self->receives) return add_block(self, connection);
    if (self->block_count < self->block_limit &&
        self->block_count * self->block_buffers < self->pool_count * RECEIVES_PER_CONNECTION &&
        !add_block(self, NULL))
        self->block_limit = self->block_count;
    return true;
}

/* A peer can only read these. It can write to nothing but windows. */
static void *pin(void *domain, void *address, size_t size, struct sluice_memory memory) {
    int access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ;
    if (memory.kind == SLUICE_MEMORY_HOST)
        return register_for_messages(domain, address, size, access);
    size_t page = (size_t)getpagesize(), offset = (uintptr_t)address % page;
    int fd = gpu_export_dma_buf(memory, (char *)address - offset, round_up(offset + size, page));
    if (fd < 0) {
        errno = EOPNOTSUPP;
        return NULL;
    }
    struct ibv_mr *region =
        verbs.ibv.reg_dmabuf_mr(domain, offset, size, (uintptr_t)address, fd, access);
    int cause = errno;
    close(fd); /* the region has its own reference */
    errno = cause;
    return region;
}

static void unpin(void *domain, void *handle) {
    (void)domain;
    verbs.ibv.dereg_mr(handle);
}

static bool set_nonblocking(int fd) {
    return fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK) == 0;
}

const char *verbs_rail_open(struct verbs_endpoint *self, struct verbs_rail *rail, int completions) {
    struct ibv_context *context = rail->context = verbs.ibv.open_device(rail->device->card);
    if (!context) return "be opened";
    if (!(rail->domain = verbs.ibv.alloc_pd(context))) return "make a protection domain";
    if (!(rail->completion_channel = verbs.ibv.create_comp_channel(context)) ||
        !set_nonblocking(rail->completion_channel->fd) || !set_nonblocking(context->async_fd))
        return "make a completion channel";
    rail->completions =
        verbs.ibv.create_cq(context, completions, NULL, rail->completion_channel, 0);
    if (!rail->completions) return "make a completion queue";
    rail->cache =
        self->core->cache_open(self->base, &(struct sluice_registrar){pin, unpin, rail->domain});
    return rail->cache ? NULL : "make a registration cache";
}

void verbs_rail_close(struct verbs_endpoint *self, struct verbs_rail *rail) {
    if (rail->completion_watch) self->core->unwatch(rail->completion_watch);
    if (rail->device_watch) self->core->unwatch(rail->device_watch);
    if (rail->cache) self->core->cache_close(rail->cache);
    if (rail->completions) verbs.ibv.destroy_cq(rail->completions);
    if (rail->completion_channel) verbs.ibv.destroy_comp_channel(rail->completion_channel);
    if (rail->domain) verbs.ibv.dealloc_pd(rail->domain);
    if (rail->context) verbs.ibv.close_device(rail->context);
}

/* Divides at most `room` receive buffers into blocks, and returns how many there may be in all. */
static int plan_receives(struct verbs_endpoint *self, int divisor, int64_t room) {
    const struct ibv_device_attr *limits = &verbs.devices->limits;
    int64_t memory = resources_memory() / HOST_MEMORY_DIVISOR / self->core->local_size;
    int64_t most = min64(parameters.btl_verbs_receive_buffers,
                         max64(FIRST_RECEIVES, memory / verbs.buffer_size));
    most = min64(most / divisor, min64(self->locked_share / 4, UINT32_MAX) / verbs.buffer_size);
    most = min64(max64(most, FEWEST_RECEIVES), room);
    if (limits->max_srq) {
        most = min64(most, limits->max_srq_wr);
        self->block_buffers =
            (int)min64(most, max64(FIRST_RECEIVES / divisor, most / MOST_RECEIVE_BLOCKS));
        self->block_limit = (int)min64(most / self->block_buffers, MOST_RECEIVE_BLOCKS);
        return self->block_limit * self->block_buffers;
    }
    int64_t queues = min64(max64(self->core->job_size, FEWEST_OWN_QUEUES), USUAL_OWN_QUEUES);
    self->block_buffers =
        (int)min64(max64(most / queues, FEWEST_OWN_RECEIVES), RECEIVES_PER_CONNECTION);
    self->pool_limit = (int)min64(self->pool_limit, most / self->block_buffers);
    return self->pool_limit * self->block_buffers;
}

const char *verbs_queues_open(struct verbs_endpoint *self) {
    bool is_first = self->base->channel == 0;
    int divisor = is_first ? 1 : FURTHER_CHANNEL_DIVISOR;
    self->locked_share = verbs.locked_limit / (is_first ? 1 : CHANNEL_LIMIT);

    /* A whole job may greet one rank at once. A greeting that finds no buffer is lost, and a peer
     * that loses too many takes the route for dead. */
    const struct ibv_device_attr *limits = &verbs.devices->limits;
    int64_t greetings =
        min64(min64(self->core->job_size, MOST_GREETINGS / divisor), self->locked_share / 8192);
    greetings = min64(greetings, min64(limits->max_qp_wr, limits->max_cqe / 4));
    self->greeting_receives = (int)max64(greetings, FEWEST_GREETINGS);

    /* The completion queue has a place for every request that can be posted. */
    int64_t places = limits->max_cqe - self->greeting_receives - GREETING_SENDS;
    int receives = plan_receives(self, divisor, places / 2);
    int64_t sends = min64(MOST_SENDS / divisor, max64(SEND_DEPTH, self->locked_share / 4096));
    self->completion_room = (int)min64(sends, places - receives);
    self->signal_all_below = self->completion_room / 2 + 2;
    const char *failed = verbs_rail_open(self, self->rails,
                                         receives + self->completion_room +
                                             self->greeting_receives + GREETING_SENDS);
    if (failed) return failed;

    struct ibv_srq_init_attr shape = {.attr = {.max_wr = (uint32_t)receives, .max_sge = 1}};
    if (limits->max_srq && !(self->receives = verbs.ibv.create_srq(self->rails->domain, &shape)))
        return "make a receive queue";
    return (!self->receives || add_block(self, NULL)) && add_slab(self) ? NULL
                                                                        : "register its buffers";
}

void verbs_queues_close(struct verbs_endpoint *self) {
    if (self->receives) verbs.ibv.destroy_srq(self->receives);
    for (int b = 0; b < self->block_count; b++) verbs_memory_free(self, self->receive_blocks[b]);
    for (struct verbs_slab *slab; (slab = self->slabs); free(slab)) {
        self->slabs = slab->next;
        verbs_memory_free(self, slab->memory);
    }
}
