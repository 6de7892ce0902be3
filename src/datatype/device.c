/* Contiguous data is moved by the GPU's copy engines. Any other is moved by a kernel, in which each
 * thread finds one word's address by descending a table of the datatype's layout. The table is no
 * larger than the layout, and stays on the device for the next message. */
#include "datatype/device.h"

#include "base/report.h"
#include "memory/gpu/scratch.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { LARGEST_WORD = 8, HOST_CHUNK = 4 << 20 };

struct table_builder {
    char *bytes;
    int64_t size, capacity;
    struct map lists;   /* where each sequence's is, since layouts share sequences */
    uint64_t alignment; /* all sizes and distances, joined by a bitwise or */
};

static int64_t add_list(struct table_builder *builder, int64_t length) {
    int64_t at = builder->size;
    builder->size += (int64_t)(sizeof length + length * sizeof(struct gpu_loop));
    if (builder->size > builder->capacity) {
        builder->bytes = realloc(builder->bytes, builder->capacity = 2 * builder->size);
        if (!builder->bytes) report_no_memory("a datatype's layout for a GPU");
    }
    memcpy(builder->bytes + at, &length, sizeof length);
    return at;
}

static void set_entry(struct table_builder *builder, int64_t list, int64_t index,
                      struct gpu_loop entry) {
    builder->alignment |= entry.displacement | entry.stride | entry.size;
    memcpy(builder->bytes + list + sizeof(int64_t) + index * sizeof entry, &entry, sizeof entry);
}

static struct gpu_loop entry_for(struct table_builder *builder, struct loop loop, int64_t start) {
    const struct sequence *body = loop.body;
    int64_t list = body ? (intptr_t)map_get(&builder->lists, (uintptr_t)body) : 0;
    if (body && !list) {
        list = add_list(builder, body->length);
        if (!map_put(&builder->lists, (uintptr_t)body, (void *)list))
            report_no_memory("a datatype's layout for a GPU");
        for (int64_t i = 0; i < body->length; i++) {
            int64_t size = sequence_entry_size(body, i);
            struct loop entry =
                body->loops ? body->loops[i] : loop_of_run(body->displacements[i], size);
            set_entry(builder, list, i, entry_for(builder, entry, sequence_start(body, i)));
        }
    }
    return (struct gpu_loop){start, loop.displacement, loop.count > 1 ? loop.stride : 0, loop.size,
                             list};
}

/* The root is a loop over the items, of which there may be any number. */
static struct gpu_table *table_of(struct gpu_context *context, struct datatype *type) {
    static _Atomic uint64_t keys_given;
    uint64_t key = 0;
    if (!type->gpu_key) atomic_compare_exchange_strong(&type->gpu_key, &key, ++keys_given);
    struct gpu_table *table = gpu_table_find(context, type->gpu_key);
    if (table) return table;

    struct table_builder builder = {.alignment = LARGEST_WORD};
    int64_t root = add_list(&builder, 1), item = add_list(&builder, 1);
    set_entry(&builder, root, 0, (struct gpu_loop){0, 0, type->extent, type->size, item});
    set_entry(&builder, item, 0, entry_for(&builder, type->layout, 0));
    table = gpu_table_add(context, type->gpu_key, builder.bytes, builder.size);
    table->word = (int)(builder.alignment & -builder.alignment);
    map_clear(&builder.lists);
    free(builder.bytes);
    return table;
}

void device_start_move(struct gpu_context *context, enum direction direction,
                       const struct buffer *buffer, int64_t offset, void *packed, int64_t size) {
    if (buffer_is_contiguous(buffer)) {
        char *bytes = buffer_byte(buffer, offset);
        if (direction == PACKING) return gpu_copy(context, packed, bytes, size);
        return gpu_copy(context, bytes, packed, size);
    }
    struct gpu_table *table = table_of(context, buffer->type);
    uint64_t arguments[] = {(uintptr_t)packed, (uintptr_t)buffer->raw_address, offset,
                            (uintptr_t)table->block->address};
    uint64_t alignment = table->word | arguments[0] | arguments[1] | offset | size;
    uint8_t word = alignment & -alignment;
    struct gpu_kernel kernel = {direction == PACKING ? GPU_PACK : GPU_UNPACK, .value = {'u', word}};
    gpu_launch(context, kernel, size / word, arguments);
}

/* Kernels cannot reach ordinary memory. The driver can, and pipelines a long copy by itself. */
void device_move(enum direction direction, const struct buffer *buffer, int64_t offset,
                 void *packed, int64_t size) {
    if (size <= 0) return;
    struct gpu_context *context = gpu_enter(buffer->memory);
    if (size > GPU_BOUNCE_SIZE && buffer_is_contiguous(buffer)) {
        device_start_move(context, direction, buffer, offset, packed, size);
        gpu_wait(context);
    } else {
        for (int64_t done = 0, part; done < size; done += part) {
            part = min64(GPU_BOUNCE_SIZE, size - done);
            if (direction == UNPACKING) memcpy(context->bounce, (char *)packed + done, part);
            device_start_move(context, direction, buffer, offset + done, context->bounce, part);
            gpu_wait(context);
            if (direction == PACKING) memcpy((char *)packed + done, context->bounce, part);
        }
    }
    gpu_leave(context);
}

static bool is_same_memory(struct sluice_memory a, struct sluice_memory b) {
    return a.kind == b.kind && a.device == b.device;
}

/* A kernel can reach only its own context's memory, but a copy engine reaches any device's. */
static bool copy_on_device(const struct buffer *to, const struct buffer *from, int64_t size) {
    bool is_one_copy = buffer_is_contiguous(to) && buffer_is_contiguous(from);
    if (to->memory.kind != from->memory.kind ||
        (!is_one_copy && !is_same_memory(to->memory, from->memory)))
        return false;
    struct gpu_context *context = gpu_enter(to->memory);
    struct gpu_block *packed = NULL;
    bool is_started = true;
    if (buffer_is_contiguous(to)) {
        device_start_move(context, PACKING, from, 0, buffer_start(to), size);
    } else if (buffer_is_contiguous(from)) {
        device_start_move(context, UNPACKING, to, 0, buffer_start(from), size);
    } else if ((is_started = (packed = gpu_block_take(context, size, false)))) {
        device_start_move(context, PACKING, from, 0, packed->address, size);
        device_start_move(context, UNPACKING, to, 0, packed->address, size);
    }
    gpu_wait(context);
    gpu_leave(context);
    gpu_block_give(packed);
    return is_started;
}

static bool is_run_on_host(const struct buffer *buffer) {
    return buffer->memory.kind == SLUICE_MEMORY_HOST && buffer_is_contiguous(buffer);
}

void device_copy(const struct buffer *to, const struct buffer *from, int64_t size) {
    if (size <= 0 || copy_on_device(to, from, size)) return;
    if (is_run_on_host(to)) return buffer_pack(from, 0, buffer_start(to), size);
    if (is_run_on_host(from)) return buffer_unpack(to, 0, buffer_start(from), size);
    char *packed = malloc(min64(size, HOST_CHUNK));
    if (!packed) report_no_memory("a copy of a GPU's buffer");
    for (int64_t done = 0; done < size; done += HOST_CHUNK) {
        buffer_pack(from, done, packed, min64(HOST_CHUNK, size - done));
        buffer_unpack(to, done, packed, min64(HOST_CHUNK, size - done));
    }
    free(packed);
}

bool device_array_address(const struct buffer *buffer, const struct datatype *element,
                          struct sluice_memory memory, uint64_t *address) {
    *address = (uintptr_t)buffer_start(buffer);
    bool is_array = buffer->type == element || (buffer->type->dense && element->dense);
    return is_array && is_same_memory(buffer->memory, memory) && *address % element->alignment == 0;
}

/* With MPI_BOTTOM, a datatype may join addresses from anywhere. */
struct sluice_memory buffer_locate_slowly(const void *base, int64_t count,
                                          const struct datatype *type) {
    int64_t low, high;
    if (base == MPI_IN_PLACE || count <= 0 || type->size == 0) return HOST_MEMORY;
    struct sluice_memory memory = gpu_locate((void *)((uintptr_t)base + type->true_lb));
    if (base || memory.kind == MEMORY_UNUSABLE || !datatype_span(type, count, &low, &high) ||
        is_same_memory(memory, gpu_locate((void *)(high - 1))))
        return memory;
    error_explain(MPI_ERR_BUFFER, "the datatype joins addresses on a GPU with addresses elsewhere; "
                                  "send each kind of memory as a message of its own");
    return (struct sluice_memory){MEMORY_UNUSABLE, 0};
}
