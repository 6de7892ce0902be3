#include "memory/gpu/scratch.h"

#include "base/report.h"
#include "config/parameters.h"

#include <stdlib.h>

enum { SMALLEST_BLOCK = 4096, LARGE_STEP = 16 << 20, IDLE_PINNED_LIMIT = 32 << 20 };

static struct gpu_block *block_at(struct list *node) {
    return container_of(node, struct gpu_block, node);
}

static int64_t size_class(int64_t size) {
    if (size >= LARGE_STEP) return (int64_t)round_up(size, LARGE_STEP);
    int64_t class = SMALLEST_BLOCK;
    while (class < size) class *= 2;
    return class;
}

static struct gpu_block *unlist(struct gpu_block *block) {
    list_remove(&block->node);
    block->context->idle_bytes[block->is_pinned] -= block->size;
    return block;
}

static void trim(struct gpu_context *context, bool is_pinned, int64_t limit) {
    list_for_each (node, &context->idle_blocks) {
        struct gpu_block *block = block_at(node);
        if (block->is_pinned != is_pinned || context->idle_bytes[is_pinned] <= limit) continue;
        gpu_wait(context);
        gpu_driver->free(unlist(block)->address, is_pinned);
        free(block);
    }
}

struct gpu_block *gpu_block_take(struct gpu_context *context, int64_t size, bool is_pinned) {
    size = size_class(size);
    list_for_each (node, &context->idle_blocks) {
        if (block_at(node)->size == size && block_at(node)->is_pinned == is_pinned)
            return unlist(block_at(node));
    }
    void *address = gpu_driver->allocate(size, is_pinned);
    if (!address && context->idle_bytes[is_pinned]) {
        trim(context, is_pinned, 0);
        address = gpu_driver->allocate(size, is_pinned);
    }
    if (!address) return NULL;
    struct gpu_block *block = allocate_or_abort(sizeof *block, "work space on a GPU");
    *block = (struct gpu_block){address, size, is_pinned, context, context->life, {NULL, NULL}};
    return block;
}

struct gpu_block *gpu_block_in(struct sluice_memory memory, int64_t size, bool is_pinned) {
    struct gpu_context *context = gpu_enter(memory);
    struct gpu_block *block = gpu_block_take(context, size, is_pinned);
    gpu_leave(context);
    return block;
}

static void keep(struct gpu_block *block) {
    struct gpu_context *context = block->context;
    list_append(&context->idle_blocks, &block->node);
    context->idle_bytes[block->is_pinned] += block->size;
}

void gpu_block_give(struct gpu_block *block) {
    if (!block) return;
    struct gpu_context *context = block->context;
    if (!gpu_enter_life(context, block->life)) return free(block);
    bool is_pinned = block->is_pinned;
    keep(block);
    trim(context, is_pinned, is_pinned ? IDLE_PINNED_LIMIT : parameters.gpu_scratch_limit);
    gpu_leave(context);
}

struct gpu_table *gpu_table_find(struct gpu_context *context, uint64_t key) {
    for (struct gpu_table *table = context->tables; table < context->tables + GPU_TABLES; table++) {
        if (!table->block || table->key != key) continue;
        table->last_use = ++context->table_uses;
        return table;
    }
    return NULL;
}

/* With no room on the device, kernels read the table from pinned memory. */
struct gpu_table *gpu_table_add(struct gpu_context *context, uint64_t key, const void *bytes,
                                int64_t size) {
    struct gpu_table *oldest = context->tables;
    for (int i = 1; i < GPU_TABLES; i++)
        if (context->tables[i].last_use < oldest->last_use) oldest = &context->tables[i];
    struct gpu_block *block = gpu_block_take(context, size, false);
    if (!block && !(block = gpu_block_take(context, size, true)))
        report_no_memory("a datatype's layout on a GPU");
    gpu_copy(context, block->address, bytes, size);
    gpu_wait(context);
    if (oldest->block) keep(oldest->block);
    *oldest = (struct gpu_table){key, ++context->table_uses, block, 0};
    return oldest;
}

void gpu_scratch_drop(struct gpu_context *context, bool context_lives) {
    for (int i = 0; i < GPU_TABLES; i++) {
        if (context->tables[i].block) keep(context->tables[i].block);
        context->tables[i] = (struct gpu_table){0};
    }
    while (!list_is_empty(&context->idle_blocks)) {
        struct gpu_block *block = block_at(list_pop(&context->idle_blocks));
        if (context_lives) gpu_driver->free(block->address, block->is_pinned);
        free(block);
    }
    context->idle_bytes[false] = context->idle_bytes[true] = 0;
}
