#include "p2p/device.h"

#include "base/report.h"
#include "boot/peer.h"
#include "config/parameters.h"
#include "datatype/device.h"
#include "memory/gpu/ipc.h"
#include "memory/gpu/scratch.h"
#include "p2p/receive.h"

#include <stdlib.h>
#include <string.h>

enum {
    CHUNK = 256 << 10,   /* PCIe takes about as long for it as the driver takes to start a copy */
    PIPELINE_LIMIT = 32, /* for a channel; further transfers copy each frame by itself */
    IMPORT_IDLE_NS = 250000000,
};

struct device_transfer {
    struct transfer *transfer;
    struct gpu_block *block; /* two pinned chunks, or the packed data of an exposed send */
    void *marks[2];          /* after the copy of each chunk, or the first after the whole pull */
    int64_t chunks_started;
    struct gpu_import *import;
    struct list node; /* in the channel's `device_pulls` */
};

_Static_assert(sizeof(struct gpu_export) <= sizeof(struct sluice_ticket), "it travels in an RTS");

static struct device_transfer *state_of(struct transfer *transfer) {
    if (transfer->on_device) return transfer->on_device;
    struct device_transfer *state = allocate_or_abort(sizeof *state, "a message on a GPU");
    state->transfer = transfer;
    list_init(&state->node);
    return transfer->on_device = state;
}

static void await_mark(struct device_transfer *state, int which) {
    if (!state->marks[which]) return;
    struct gpu_context *context = gpu_enter(state->transfer->data.memory);
    gpu_driver->mark_wait(state->marks[which]);
    gpu_leave(context);
    state->marks[which] = NULL;
}

static void start_move(struct device_transfer *state, int which, enum direction direction,
                       int64_t offset, char *packed, int64_t size) {
    const struct buffer *data = &state->transfer->data;
    struct gpu_context *context = gpu_enter(data->memory);
    device_start_move(context, direction, data, offset, packed, size);
    state->marks[which] = gpu_driver->mark(context->stream);
    gpu_leave(context);
}

void device_release_slowly(struct transfer *transfer) {
    struct device_transfer *state = transfer->on_device;
    struct channel *channel = transfer_channel(transfer);
    await_mark(state, 0);
    await_mark(state, 1);
    if (!list_is_empty(&state->node)) {
        list_remove(&state->node);
        if (list_is_empty(&channel->device_pulls))
            poller_remove(channel->engine, &channel->device_poller);
    }
    if (state->import) gpu_import_release(state->import);
    if (state->block && state->block->is_pinned) channel->device_pipelines--;
    gpu_block_give(state->block);
    transfer->on_device = NULL;
    free(state);
}

/* From device to device. */

bool device_link_is_local(const struct link *link) {
    return parameters.gpu_ipc && peer_local_rank(link->peer) >= 0;
}

/* Data with gaps is packed on the device first. A rank tells itself just the address. */
bool device_expose(struct transfer *send, struct sluice_ticket *ticket) {
    struct buffer data = buffer_flattened(send->data);
    struct sluice_memory memory;
    void *address;
    if (!buffer_device_address(&data, ~0U, &address, &memory)) {
        struct device_transfer *state = state_of(send);
        if (!state->block) { /* it has one if the link had no room for the RTS before */
            if (!(state->block = gpu_block_in(send->data.memory, send->size, false))) return false;
            start_move(state, 0, PACKING, 0, state->block->address, send->size);
            await_mark(state, 0);
        }
        address = state->block->address;
    }
    struct gpu_export export = {.id = memory.device, .base = (uintptr_t)address};
    if (send->link->peer != boot.rank && !gpu_export(memory, address, &export)) return false;
    memcpy(ticket, &export, sizeof export);
    return true;
}

static bool poll_pulls(struct poller *poller) {
    list_for_each (node, &container_of(poller, struct channel, device_poller)->device_pulls) {
        struct device_transfer *state = container_of(node, struct device_transfer, node);
        struct transfer *receive = state->transfer;
        struct gpu_context *context = gpu_enter(receive->data.memory);
        bool is_over = gpu_driver->mark_is_passed(state->marks[0]);
        gpu_leave(context);
        if (!is_over) continue;
        transfer_channel(receive)->counters->gpu_direct_transfers++;
        device_release(receive);
        transfer_set_in_transport(receive, false);
        receive_on_bulk_done(receive, true);
        return true;
    }
    return false;
}

/* The end of a copy wakes nobody. */
static bool stay_awake(struct poller *poller) {
    (void)poller;
    return false;
}

static void close_idle_imports(struct timer *timer) {
    struct channel *channel = container_of(timer, struct channel, import_timer);
    if (gpu_imports_close_idle(IMPORT_IDLE_NS)) timer_start(channel->engine, timer, IMPORT_IDLE_NS);
}

bool device_pull(struct transfer *receive, const struct sluice_ticket *ticket) {
    struct link *link = receive->link;
    struct channel *channel = link->channel;
    struct gpu_export export;
    memcpy(&export, ticket, sizeof export);
    struct gpu_import *import = NULL;
    char *from = (char *)export.base;
    if (!buffer_is_on_device(&receive->data) || !device_link_is_local(link)) return false;
    if (link->peer == boot.rank) {
        /* A kernel cannot read another context's memory. */
        if (export.id != (uint64_t)receive->data.memory.device &&
            !buffer_is_contiguous(&receive->data))
            return false;
    } else {
        channel->import_timer.fire = close_idle_imports;
        if (!timer_is_running(&channel->import_timer))
            timer_start(channel->engine, &channel->import_timer, IMPORT_IDLE_NS);
        import = gpu_import_open(receive->data.memory, link->shared.peer, &export, &from);
        if (!import) return false;
    }
    struct device_transfer *state = state_of(receive);
    state->import = import;
    start_move(state, 0, UNPACKING, 0, from, receive->size);
    channel->device_poller = (struct poller){.poll = poll_pulls, .arm = stay_awake};
    if (list_is_empty(&channel->device_pulls)) poller_add(channel->engine, &channel->device_poller);
    list_append(&channel->device_pulls, &state->node);
    return true;
}

/* Through the host. */

/* NULL if the transfer has none. It gets one with its first bytes, or never. */
static struct device_transfer *pipeline_of(struct transfer *transfer, int64_t offset) {
    struct device_transfer *state = transfer->on_device;
    struct channel *channel = transfer_channel(transfer);
    if (state && state->block && state->block->is_pinned) return state;
    device_release(transfer); /* the receiver has declined what was exposed */
    if (offset > 0 || channel->device_pipelines == PIPELINE_LIMIT) return NULL;
    struct gpu_block *chunks =
        gpu_block_in(transfer->data.memory, min64(transfer->size, 2 * (int64_t)CHUNK), true);
    if (!chunks) return NULL;
    channel->device_pipelines++;
    channel->counters->gpu_pipelined_transfers++;
    state = state_of(transfer);
    state->block = chunks;
    return state;
}

static char *place_of_byte(const struct device_transfer *state, int64_t offset) {
    return state->block->address + offset % (2 * (int64_t)CHUNK);
}

static void start_next_chunk(struct device_transfer *state, enum direction direction) {
    int64_t offset = state->chunks_started * CHUNK;
    start_move(state, (int)(state->chunks_started++ % 2), direction, offset,
               place_of_byte(state, offset), min64(CHUNK, state->transfer->size - offset));
}

const char *device_next_bytes(struct transfer *send, uint32_t *length) {
    struct device_transfer *state = *length < send->size ? pipeline_of(send, send->moved) : NULL;
    if (!state) return NULL;
    int64_t chunk = send->moved / CHUNK;
    while (state->chunks_started <= chunk + 1 && state->chunks_started * CHUNK < send->size)
        start_next_chunk(state, PACKING);
    await_mark(state, (int)(chunk % 2));
    *length = min64(*length, CHUNK - send->moved % CHUNK);
    return place_of_byte(state, send->moved);
}

void device_store(struct transfer *receive, int64_t offset, const char *bytes, int64_t length) {
    struct device_transfer *state = length < receive->size ? pipeline_of(receive, offset) : NULL;
    if (!state) return buffer_unpack(&receive->data, offset, bytes, length);
    for (int64_t end = offset + length, part; offset < end; bytes += part) {
        part = min64(end - offset, CHUNK - offset % CHUNK);
        await_mark(state, (int)(offset / CHUNK % 2));
        memcpy(place_of_byte(state, offset), bytes, part);
        offset += part;
        if (offset % CHUNK == 0 || offset == receive->size) start_next_chunk(state, UNPACKING);
    }
    if (offset == receive->size) device_release(receive);
}
