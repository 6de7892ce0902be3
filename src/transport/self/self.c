/* A rank's link to itself: frames wait in a queue until the next poll, like any other link's. */
#include "base/report.h"
#include "transport/endpoint.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FRAME_LIMIT = 64 << 10, QUEUED_LIMIT = 256 << 10 };
/* Copying a message of this size takes as long as a rendezvous. */
enum { WORTH_RENDEZVOUS = 16 << 10 };

/* A frame, or a large message that is copied straight from its sender's buffer. */
struct self_item {
    struct list node;
    struct sluice_bulk *bulk;
    const void *source;
    struct sluice_frame frame;
    char payload[];
};

struct self_endpoint {
    struct task delivery;
    struct sluice_link *link;
    struct list queue;
    size_t queued_bytes;
};

static struct self_item *dequeue(struct self_endpoint *self) {
    struct self_item *item = container_of(list_pop(&self->queue), struct self_item, node);
    self->queued_bytes -= sizeof *item + item->frame.length;
    return item;
}

static void deliver_queue(struct task *task) {
    struct self_endpoint *self = container_of(task, struct self_endpoint, delivery);
    const struct sluice_core *core = self->link->endpoint->core;
    while (!list_is_empty(&self->queue)) {
        struct self_item *item = dequeue(self);
        if (item->bulk) {
            memcpy(item->bulk->buffer, item->source, item->bulk->size);
            core->bulk_done(item->bulk, true);
        } else {
            core->deliver(self->link, &item->frame, item->payload);
        }
        free(item);
    }
}

static struct self_item *enqueue(struct sluice_link *link, size_t payload_size) {
    struct self_endpoint *self = link->state;
    struct self_item *item = malloc(sizeof *item + payload_size);
    if (!item) report_no_memory("a message from a rank to itself");
    *item = (struct self_item){0};
    list_append(&self->queue, &item->node);
    self->queued_bytes += sizeof *item + payload_size;
    task_schedule(endpoint_engine(link->endpoint), &self->delivery);
    return item;
}

static void *self_reserve(struct sluice_link *link, const struct sluice_frame *frame) {
    const struct self_endpoint *self = link->state;
    if (self->queued_bytes > QUEUED_LIMIT) return NULL;
    struct self_item *item = enqueue(link, frame->length);
    item->frame = *frame;
    return item->payload;
}

static void self_commit(struct sluice_link *link) {
    (void)link;
}

static bool self_bulk_expose(struct sluice_link *link, struct sluice_bulk *bulk,
                             struct sluice_ticket *ticket) {
    (void)link;
    ticket->word[0] = (uintptr_t)bulk->buffer;
    return true;
}

static enum sluice_bulk_plan self_bulk_receive(struct sluice_link *link, struct sluice_bulk *bulk,
                                               const struct sluice_ticket *exposed,
                                               struct sluice_ticket *reply) {
    (void)reply;
    if (!exposed) return SLUICE_BULK_FRAMES;
    struct self_item *item = enqueue(link, 0);
    item->bulk = bulk;
    item->source = (const void *)(uintptr_t)exposed->word[0];
    return SLUICE_BULK_PULL;
}

static void self_connect(struct sluice_link *link, const void *address, size_t size) {
    (void)address, (void)size;
    struct self_endpoint *self = link->state = link->endpoint->state;
    self->link = link;
}

static void self_disconnect(struct sluice_link *link) {
    struct self_endpoint *self = link->state;
    task_cancel(&self->delivery);
    while (!list_is_empty(&self->queue)) free(dequeue(self));
}

static enum sluice_open_result self_open(struct sluice_endpoint *endpoint) {
    struct self_endpoint *self = endpoint->state = allocate_own_lines(sizeof *self);
    if (!self) {
        snprintf(endpoint->problem, sizeof endpoint->problem, "out of memory");
        return SLUICE_OPEN_UNUSABLE;
    }
    self->delivery.run = deliver_queue;
    list_init(&self->queue);
    endpoint->frame_limit = endpoint->eager_limit = FRAME_LIMIT;
    endpoint->smallest_part = WORTH_RENDEZVOUS;
    return SLUICE_OPEN_READY;
}

static void self_close(struct sluice_endpoint *endpoint) {
    free(endpoint->state);
}

const struct sluice_transport self_transport = {
    .version = SLUICE_TRANSPORT_VERSION,
    .size = sizeof(struct sluice_transport),
    .name = "self",
    .open = self_open,
    .close = self_close,
    .connect = self_connect,
    .disconnect = self_disconnect,
    .reserve = self_reserve,
    .commit = self_commit,
    .bulk_expose = self_bulk_expose,
    .bulk_receive = self_bulk_receive,
};
