/* Packets, posting and completions. A provider may refuse any operation with -FI_EAGAIN, while it
 * connects or its queue is full; the operation then stalls here, and later polls try it again. */
#include "base/error.h"
#include "base/report.h"
#include "config/parameters.h"
#include "memory/gpu/context.h"
#include "memory/gpu/gpu.h"
#include "os/resources.h"
#include "transport/ofi/ofi.h"

#include <errno.h>
#include <rdma/fi_errno.h>
#include <stdio.h>
#include <sys/mman.h>

enum { SLAB_PACKETS = 32, COMPLETIONS_PER_POLL = 16, RETRIES_PER_POLL = 16 };
/* How many receives channel 0 keeps posted, and how many each further channel or rail. */
enum { FIRST_CHANNEL_RECEIVES = 64, FURTHER_CHANNEL_RECEIVES = 16 };

/* Packets are registered a slab at a time. */
struct ofi_slab {
    struct ofi_slab *next;
    struct fid_mr *region;
    struct ofi_packet packets[SLAB_PACKETS];
};

struct fid_mr *ofi_memory_register(struct ofi_endpoint *self, void *address, size_t size,
                                   struct sluice_memory memory, uint64_t access, uint64_t key) {
    struct fid_mr *region = NULL;
    int result;
    if (memory.kind == SLUICE_MEMORY_HOST) {
        result = fi_mr_reg(self->domain, address, size, access, 0, key, 0, &region, NULL);
    } else {
        struct fi_mr_attr on_device = {.mr_iov = &(struct iovec){address, size},
                                       .iov_count = 1,
                                       .access = access,
                                       .requested_key = key,
                                       .iface = FI_HMEM_CUDA,
                                       .device.cuda = gpu_device_number(memory)};
        /* The provider calls the driver, and counts on the thread to have a current context. */
        struct gpu_context *context = gpu_enter(memory);
        result = fi_mr_regattr(self->domain, &on_device, 0, &region);
        gpu_leave(context);
    }
    if (result == 0 && ofi.info->domain_attr->mr_mode & FI_MR_ENDPOINT) {
        result = fi_mr_bind(region, &self->ep->fid, 0);
        if (result == 0) result = fi_mr_enable(region);
        if (result != 0) fi_close(&region->fid);
    }
    errno = -result;
    return result == 0 ? region : NULL;
}

/* A provider without FI_MR_PROV_KEY wants a key that is not in use; others ignore it. */
static void *memory_pin(void *endpoint, void *address, size_t size, struct sluice_memory memory) {
    struct ofi_endpoint *self = endpoint;
    uint64_t access = FI_SEND | FI_RECV | (ofi.info->caps & FI_RMA ? FI_READ | FI_WRITE : 0);
    return ofi_memory_register(self, address, size, memory, access, self->next_key++ & UINT32_MAX);
}

static void memory_unpin(void *endpoint, void *region) {
    (void)endpoint;
    fi_close(&((struct fid_mr *)region)->fid);
}

static bool add_slab(struct ofi_endpoint *self) {
    struct ofi_slab *slab =
        mmap(NULL, sizeof *slab, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (slab == MAP_FAILED) return false;
    if (self->cache && !(slab->region = memory_pin(self, slab, sizeof *slab, HOST_MEMORY))) {
        munmap(slab, sizeof *slab);
        return false;
    }
    for (struct ofi_packet *packet = slab->packets; packet < slab->packets + SLAB_PACKETS;
         packet++) {
        packet->descriptor = slab->region ? fi_mr_desc(slab->region) : NULL;
        list_append(&self->free_packets, &packet->operation.node);
    }
    slab->next = self->slabs;
    self->slabs = slab;
    gauge_add(&self->counters->ofi_buffers, sizeof *slab);
    return true;
}

static struct ofi_packet *packet_of(struct ofi_operation *operation) {
    return container_of(operation, struct ofi_packet, operation);
}

/* It takes the one used last, which is likely to be in the CPU's cache. */
struct ofi_packet *ofi_packet_take(struct ofi_endpoint *self) {
    if (list_is_empty(&self->free_packets) && !add_slab(self)) return NULL;
    struct ofi_operation *operation =
        container_of(self->free_packets.previous, struct ofi_operation, node);
    list_remove(&operation->node);
    return packet_of(operation);
}

void ofi_packet_free(struct ofi_endpoint *self, struct ofi_packet *packet) {
    list_append(&self->free_packets, &packet->operation.node);
}

static void note_stall(struct ofi_operation *operation, int change) {
    if (operation->connection) operation->connection->stalled += change;
}

/* An operation that is refused outright stalls too, so that it fails inside a poll. */
void ofi_operation_start(struct ofi_endpoint *self, struct ofi_operation *operation) {
    if (operation->connection) operation->connection->unfinished++;
    list_init(&operation->node);
    operation->endpoint = self;
    if (likely(operation->post(self, operation) == 0)) return;
    self->counters->ofi_stalls++;
    note_stall(operation, 1);
    list_append(&self->stalled, &operation->node);
}

/* It still completes, but its failure is no longer the connection's. A stalled one must refuse to
 * be posted. */
void ofi_operation_cancel(struct ofi_operation *operation) {
    if (list_is_empty(&operation->node))
        fi_cancel(&operation->endpoint->ep->fid, operation);
    else
        note_stall(operation, -1);
    struct ofi_connection *connection = operation->connection;
    operation->connection = NULL;
    ofi_connection_finish(connection, NULL);
}

static void operation_finish(struct ofi_endpoint *self, struct ofi_operation *operation,
                             size_t size, const char *failure) {
    struct ofi_connection *connection = operation->connection;
    operation->complete(self, operation, size, failure);
    if (connection) ofi_connection_finish(connection, failure);
}

static bool retry_stalled(struct ofi_endpoint *self) {
    bool news = false;
    struct list *first_refused = NULL;
    for (int i = 0; i < RETRIES_PER_POLL && !list_is_empty(&self->stalled); i++) {
        if (self->stalled.next == first_refused) break;
        struct ofi_operation *operation =
            container_of(self->stalled.next, struct ofi_operation, node);
        list_remove(&operation->node);
        bool is_dead = operation->connection && ofi_connection_is_dead(operation->connection);
        ssize_t result = is_dead ? -FI_ECANCELED : operation->post(self, operation);
        if (result == -FI_EAGAIN) {
            list_append(&self->stalled, &operation->node);
            if (!first_refused) first_refused = &operation->node;
            continue;
        }
        news = true;
        note_stall(operation, -1);
        if (result) operation_finish(self, operation, 0, ofi.fi.strerror((int)-result));
    }
    return news;
}

static ssize_t post_send(struct ofi_endpoint *self, struct ofi_operation *operation) {
    struct ofi_packet *packet = packet_of(operation);
    return fi_send(self->ep, &packet->header, sizeof packet->header + packet->header.frame.length,
                   packet->descriptor, operation->connection->address, operation);
}

static void complete_send(struct ofi_endpoint *self, struct ofi_operation *operation, size_t size,
                          const char *failure) {
    (void)size, (void)failure;
    ofi_packet_free(self, packet_of(operation));
}

void ofi_packet_send(struct ofi_connection *connection, struct ofi_packet *packet) {
    packet->operation.post = post_send;
    packet->operation.complete = complete_send;
    packet->operation.connection = connection;
    ofi_operation_start(connection->endpoint, &packet->operation);
}

static ssize_t post_receive(struct ofi_endpoint *self, struct ofi_operation *operation) {
    struct ofi_packet *packet = packet_of(operation);
    return fi_recv(self->ep, &packet->header, PACKET_SIZE, packet->descriptor, FI_ADDR_UNSPEC,
                   operation);
}

/* A failed receive names no sender: it is a stranger's, or its sender hears of it too. */
static void complete_receive(struct ofi_endpoint *self, struct ofi_operation *operation,
                             size_t size, const char *failure) {
    ofi_packet_arrived(self, packet_of(operation), failure ? 0 : size);
}

void ofi_packet_post(struct ofi_endpoint *self, struct ofi_packet *packet) {
    packet->operation.post = post_receive;
    packet->operation.complete = complete_receive;
    packet->operation.connection = NULL;
    ofi_operation_start(self, &packet->operation);
}

static COLD void take_error(struct ofi_endpoint *self) {
    char data[256], detail[256] = "", failure[400];
    struct fi_cq_err_entry entry = {.err_data = data, .err_data_size = sizeof data};
    if (fi_cq_readerr(self->queue, &entry, 0) != 1) return;
    const char *words = entry.prov_errno ? fi_cq_strerror(self->queue, entry.prov_errno,
                                                          entry.err_data, detail, sizeof detail)
                                         : NULL;
    snprintf(failure, sizeof failure, "%s%s%s", ofi.fi.strerror(entry.err), words ? ": " : "",
             words ? words : "");
    if (entry.op_context)
        operation_finish(self, entry.op_context, 0, failure);
    else
        self->core->warn("ofi error", failure);
}

bool ofi_operations_poll(struct ofi_endpoint *self) {
    struct fi_cq_msg_entry entries[COMPLETIONS_PER_POLL];
    ssize_t count = fi_cq_read(self->queue, entries, COMPLETIONS_PER_POLL);
    for (ssize_t i = 0; i < count; i++)
        operation_finish(self, entries[i].op_context, entries[i].len, NULL);
    if (unlikely(count == -FI_EAVAIL))
        take_error(self);
    else if (unlikely(count < 0 && count != -FI_EAGAIN && count != -FI_EINTR))
        report_fatal(1, "%s", error_sentence(ofi_check(self, count, "read completions")));
    return retry_stalled(self) || count > 0 || count == -FI_EAVAIL;
}

static int explain_no_packets(struct ofi_endpoint *self) {
    int64_t limit = resources_locked_memory();
    if (!self->cache || limit == INT64_MAX) return error_no_memory("libfabric's buffers");
    return error_raise(MPI_ERR_NO_MEM,
                       "its buffers cannot be registered with locked memory limited to %lld KiB; "
                       "raise ulimit -l, or memlock in /etc/security/limits.conf",
                       (long long)limit / 1024);
}

int ofi_operations_open(struct ofi_endpoint *self) {
    if (ofi.info->domain_attr->mr_mode & FI_MR_LOCAL || parameters.btl_ofi_register ||
        ofi.takes_gpus) {
        self->cache = self->core->cache_open(
            self->base, &(struct sluice_registrar){memory_pin, memory_unpin, self});
        if (!self->cache) return error_no_memory("the registration cache");
    }
    int receives = self->base->channel == 0 && self->rails[0] == self ? FIRST_CHANNEL_RECEIVES
                                                                      : FURTHER_CHANNEL_RECEIVES;
    for (int i = 0; i < min64(receives, ofi.info->rx_attr->size / 2); i++) {
        struct ofi_packet *packet = ofi_packet_take(self);
        if (!packet) return explain_no_packets(self);
        ofi_packet_post(self, packet);
    }
    /* Some must be left to send from, even if no more can be registered later. */
    return !list_is_empty(&self->free_packets) || add_slab(self) ? MPI_SUCCESS
                                                                 : explain_no_packets(self);
}

/* A region that is bound to the endpoint must be closed before it, and any other after the receives
 * that use it are gone. */
void ofi_operations_close(struct ofi_endpoint *self) {
    bool is_bound = ofi.info->domain_attr->mr_mode & FI_MR_ENDPOINT;
    if (!is_bound) fi_close(&self->ep->fid);
    if (self->cache) self->core->cache_close(self->cache);
    for (struct ofi_slab *slab = self->slabs; slab; slab = slab->next)
        if (slab->region) memory_unpin(self, slab->region);
    if (is_bound) fi_close(&self->ep->fid);

    for (struct ofi_slab *next; self->slabs; self->slabs = next) {
        next = self->slabs->next;
        munmap(self->slabs, sizeof *self->slabs);
        gauge_add(&self->counters->ofi_buffers, -(int64_t)sizeof *self->slabs);
    }
}
