#include "coll/shm/combine.h"

#include "base/report.h"
#include "coll/shm/group.h"

#include <stdlib.h>

enum {
    TILE = 2048, /* partial results of this size stay in the L1 cache */
    STACK_DEPTH = 14,
};
_Static_assert(1 << (STACK_DEPTH - 2) >= SHM_MEMBER_LIMIT, "the stack has room for any tree");

void reduction_copy_pairs(struct datatype *type, char *to, const char *from, int64_t size) {
    struct buffer target = buffer_of(to, size / type->extent, type);
    struct buffer source = buffer_of(from, target.count, type);
    buffer_copy(&target, &source, buffer_size(&source));
}

/* The same stretch of every operand, of at most TILE bytes. */
struct tile {
    kernel *combine; /* NULL to use op_apply() on `count` items of `whole` */
    const struct reduction *whole;
    int64_t offset, size, count;
};

/* Only the last step writes `out`, which may therefore be one of the operands. */
static void combine_tile(const struct tile *tile, const char *const *operands,
                         const uint8_t *merges, int count, char *out) {
    _Alignas(CACHE_LINE) char partials[STACK_DEPTH][TILE];
    const char *stack[STACK_DEPTH];
    for (int i = 0, depth = 0; i < count; i++) {
        const char *value = operands[i] + tile->offset;
        for (int left = merges[i]; left > 0 && depth > 0; left--) {
            char *result = --depth == 0 && i == count - 1 ? out : partials[depth];
            if (tile->combine)
                tile->combine(stack[depth], value, result, tile->size);
            else if (tile->whole)
                op_apply(tile->whole->op, stack[depth], value, result, tile->count,
                         tile->whole->type);
            value = result;
        }
        stack[depth++] = value;
    }
}

void reduction_combine_small(kernel *combine, const char *const *operands, const uint8_t *merges,
                             int count, char *out, int64_t size) {
    combine_tile(&(struct tile){combine, .size = size}, operands, merges, count, out);
}

/* A user's function needs its datatype's layout and overwrites its right operand, so it works on
 * private copies. They are not cut into tiles, because each call of it may cost much. */
static void combine_by_user(const struct reduction *reduction, const char *const *operands,
                            const uint8_t *merges, int count) {
    struct datatype *type = reduction->type;
    int64_t items = reduction->size / reduction->item, low;
    int64_t stride = (int64_t)round_up(datatype_footprint(type, items, &low), CACHE_LINE);
    int height = 2;
    for (int i = 0, depth = 0; i < count; depth -= merges[i++])
        height = (int)max64(height, ++depth);
    char *memory = allocate_or_abort(height * stride, "the operands of a user's operation");
    struct buffer stack[STACK_DEPTH];
    for (int i = 0; i < height; i++)
        stack[i] = buffer_displaced(buffer_of(memory, items, type), i * stride - low);
    for (int i = 0, top = -1; i < count; i++) {
        buffer_unpack(&stack[++top], 0, operands[i], reduction->size);
        for (int left = merges[i]; left > 0 && top > 0; left--, top--) {
            struct buffer result = stack[top];
            op_reduce(reduction->op, &stack[top - 1], &result, &result);
            stack[top] = stack[top - 1];
            stack[top - 1] = result;
        }
    }
    buffer_pack(stack, 0, reduction->out, reduction->size);
    free(memory);
}

void reduction_combine_many(const struct reduction *reduction, const char *const *operands,
                            const uint8_t *merges, int count) {
    if (reduction->op->user.function) {
        combine_by_user(reduction, operands, merges, count);
        return;
    }
    /* An array too short for a vector step is spared the choice of a kernel at every step. */
    bool is_short = reduction->size < VECTOR_STEP;
    struct tile tile = {is_short ? op_kernel(reduction->op, reduction->type) : NULL,
                        .whole = reduction};
    for (; tile.offset < reduction->size; tile.offset += tile.size) {
        tile.count =
            (uint32_t)min64(TILE, reduction->size - tile.offset) / (uint32_t)reduction->item;
        tile.size = tile.count * reduction->item;
        combine_tile(&tile, operands, merges, count, reduction->out + tile.offset);
    }
}
