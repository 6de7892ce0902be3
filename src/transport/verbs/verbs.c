/* The transport for InfiniBand and RoCE. See verbs.h for its parts. */
#include "transport/verbs/verbs.h"

#include "base/report.h"
#include "config/parameters.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

enum { POLL_BATCH = 16, MOST_STRIPE_READS = 1024 };

static bool poll_completions(struct sluice_endpoint *endpoint) {
    struct verbs_endpoint *self = endpoint->state;
    struct ibv_wc completions[POLL_BATCH];
    uint64_t emptied[POLL_BATCH];
    int count = ibv_poll_cq(self->rails->completions, POLL_BATCH, completions), emptied_count = 0;
    if (unlikely(count < 0))
        report_fatal(1, "the completion queue of %s has failed; see the kernel's log",
                     verbs.devices->name);
    for (const struct ibv_wc *completion = completions; completion < completions + count;
         completion++) {
        switch ((enum verbs_work_kind)(completion->wr_id >> 62)) {
        case WORK_RECEIVE:
            verbs_received(self, completion);
            if (self->receives) emptied[emptied_count++] = completion->wr_id;
            break;
        case WORK_SEND:
            verbs_sent(self, completion);
            break;
        case WORK_GREETING_RECEIVE:
            verbs_greeting_received(self, completion);
            break;
        case WORK_GREETING_SEND:
            verbs_greeting_sent(self, completion);
            break;
        }
    }
    if (emptied_count) verbs_receives_post(self, NULL, emptied, emptied_count);
    bool advanced = verbs_closings_advance(self, count < POLL_BATCH);
    if (!list_is_empty(&self->waiting)) advanced |= verbs_pool_advance(self);
    if (self->rail_count > 1) advanced |= verbs_stripes_poll(self);
    advanced |= verbs_transfers_advance(self);
    advanced |= verbs_accesses_advance(self);
    return advanced || count > 0;
}

/* Completions from before this call raise no event; the wait loop's last poll finds those. */
static bool arm(struct sluice_endpoint *endpoint) {
    struct verbs_endpoint *self = endpoint->state;
    for (struct verbs_rail *rail = self->rails; rail < self->rails + self->rail_count; rail++) {
        if (!rail->is_armed) rail->is_armed = ibv_req_notify_cq(rail->completions, 0) == 0;
        if (!rail->is_armed) return false;
    }
    return true;
}

static void on_completion_event(void *rail) {
    struct verbs_rail *self = rail;
    struct ibv_cq *queue;
    void *unused;
    while (verbs.ibv.get_cq_event(self->completion_channel, &queue, &unused) == 0) {
        verbs.ibv.ack_cq_events(queue, 1);
        self->is_armed = false;
    }
}

/* A fault of one connection also fails its work requests, whose completions name the peer. */
static void on_device_event(void *rail) {
    const struct verbs_rail *self = rail;
    struct ibv_async_event event;
    while (verbs.ibv.get_async_event(self->context, &event) == 0) {
        enum ibv_event_type type = event.event_type;
        bool port_down =
            type == IBV_EVENT_PORT_ERR && event.element.port_num == self->device->port_number;
        if (type == IBV_EVENT_QP_LAST_WQE_REACHED && event.element.qp->qp_context)
            verbs_note_last_receive(event.element.qp->qp_context);
        verbs.ibv.ack_async_event(&event);
        if (type == IBV_EVENT_DEVICE_FATAL || type == IBV_EVENT_CQ_ERR || type == IBV_EVENT_SRQ_ERR)
            report_fatal(1, "%s has failed: %s; see the kernel's log", self->device->name,
                         verbs.ibv.event_type_str(type));
        if (port_down)
            report_warning("verbs-port",
                           "%s has gone down. The job fails unless it comes back soon.",
                           self->device->name);
    }
}

static bool is_drained(struct sluice_endpoint *endpoint) {
    struct verbs_endpoint *self = endpoint->state;
    self->is_closing = true;
    return !self->leaving_count && verbs_greetings_are_sent(self);
}

static void close_endpoint(struct sluice_endpoint *endpoint) {
    struct verbs_endpoint *self = endpoint->state;
    verbs_connections_free(self);
    verbs_pool_close(self);
    verbs_greetings_close(self);
    verbs_queues_close(self);
    for (int r = 0; r < self->rail_count; r++) verbs_rail_close(self, &self->rails[r]);
    if (endpoint->channel == 0) verbs_device_close();
    free(self);
    endpoint->state = NULL;
}

static const char *watch_rail(struct verbs_endpoint *self, struct verbs_rail *rail) {
    rail->completion_watch = self->core->watch(self->base, rail->completion_channel->fd, EPOLLIN,
                                               on_completion_event, rail);
    rail->device_watch =
        self->core->watch(self->base, rail->context->async_fd, EPOLLIN, on_device_event, rail);
    return rail->completion_watch && rail->device_watch ? NULL : "watch for its events";
}

static void add_rail(struct verbs_endpoint *self, const struct verbs_device *device) {
    struct verbs_rail *rail = &self->rails[self->rail_count];
    *rail = (struct verbs_rail){
        .device = device, .read_limit = (int)min64(MOST_STRIPE_READS, device->limits.max_cqe)};
    const char *failed = verbs_rail_open(self, rail, rail->read_limit);
    if (!failed) failed = watch_rail(self, rail);
    self->rail_count += !failed;
    if (!failed) return;
    report_warning("verbs-rail",
                   "large messages do without %s, which could not %s: %s. Mend it, or "
                   "name it in btl_verbs_if_exclude.",
                   device->name, failed, verbs_cause(errno).text);
    verbs_rail_close(self, rail);
}

static const char *start(struct verbs_endpoint *self) {
    verbs_pool_open(self);
    const char *failed = verbs_queues_open(self);
    if (!failed) failed = verbs_greetings_open(self);
    if (!failed) failed = watch_rail(self, self->rails);
    for (int d = 1; d < verbs.device_count && !failed; d++) add_rail(self, &verbs.devices[d]);
    return failed;
}

static enum sluice_open_result open_endpoint(struct sluice_endpoint *endpoint) {
    if (endpoint->channel == 0) {
        enum sluice_open_result result = verbs_device_open(endpoint);
        if (result != SLUICE_OPEN_READY) return result;
    }
    struct verbs_endpoint *self = aligned_alloc(_Alignof(struct verbs_endpoint), sizeof *self);
    if (!self) report_no_memory("the verbs transport");
    *self = (struct verbs_endpoint){
        .base = endpoint,
        .core = endpoint->core,
        .counters = endpoint_counters(endpoint),
        .address = {verbs.devices->address, .buffer_size = verbs.buffer_size},
        .rail_count = 1,
        .rails = {{.device = verbs.devices}},
        .greetings_due = LIST_INITIALIZER(self->greetings_due),
        .inline_wish = MOST_INLINE,
        .last_sends_due = LIST_INITIALIZER(self->last_sends_due),
        .quiet = LIST_INITIALIZER(self->quiet),
        .busy_connections = LIST_INITIALIZER(self->busy_connections),
        .waiting_accesses = LIST_INITIALIZER(self->waiting_accesses)};
    endpoint->state = self;
    const char *failed = start(self);
    if (failed) {
        (void)snprintf(endpoint->problem, sizeof endpoint->problem, "%s could not %s: %s",
                       verbs.devices->name, failed, verbs_cause(errno).text);
        close_endpoint(endpoint);
        return SLUICE_OPEN_UNUSABLE;
    }
    endpoint->memory_kinds = verbs.ibv.reg_dmabuf_mr ? 1U << SLUICE_MEMORY_CUDA : 0;
    endpoint->operations = verbs_region_operations();
    endpoint->frame_limit = verbs.buffer_size - sizeof(struct sluice_frame);
    endpoint->eager_limit = (uint32_t)parameters.btl_verbs_eager_limit;
    endpoint->proves_routes = true;
    endpoint->address_size = sizeof self->address;
    memcpy(endpoint->address, &self->address, sizeof self->address);
    return SLUICE_OPEN_READY;
}

static bool reaches(struct sluice_endpoint *endpoint, const void *address, size_t size) {
    const struct verbs_address *own = &((struct verbs_endpoint *)endpoint->state)->address;
    struct verbs_address other;
    if (size != sizeof other) return false;
    memcpy(&other, address, size);
    const char *difference = other.buffer_size == own->buffer_size
                                 ? verbs_ports_differ(&own->port, &other.port)
                                 : "the ranks differ in btl_verbs_buffer_size";
    if (difference)
        report_warning("verbs-reach", "some ranks cannot be reached over %s, because %s.",
                       verbs.devices->name, difference);
    return !difference;
}

static const char *card_name(struct sluice_link *link, int index) {
    const struct verbs_endpoint *self = link->endpoint->state;
    return index < self->rail_count ? self->rails[index].device->name : NULL;
}

const struct sluice_transport verbs_transport = {
    .version = SLUICE_TRANSPORT_VERSION,
    .size = sizeof(struct sluice_transport),
    .name = "verbs",
    .priority = 50,
    .open = open_endpoint,
    .is_drained = is_drained,
    .close = close_endpoint,
    .reaches = reaches,
    .connect = verbs_connect,
    .is_flushed = verbs_is_flushed,
    .disconnect = verbs_disconnect,
    .reserve = verbs_reserve,
    .commit = verbs_commit,
    .poll = poll_completions,
    .arm = arm,
    .bulk_expose = verbs_bulk_expose,
    .bulk_receive = verbs_bulk_receive,
    .bulk_send = verbs_bulk_send,
    .bulk_release = verbs_bulk_release,
    .region_open = verbs_region_open,
    .region_close = verbs_region_close,
    .region_access = verbs_region_access,
    .card_name = card_name,
};
