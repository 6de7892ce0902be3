/* Compiles the commonest long recipes, the indexed types and structs whose blocks are plain runs of
 * bytes, in one pass that writes the sequence itself. Whatever is out of the ordinary, an overflow
 * for one, is left to the general way in compile.c. */
#include "datatype/recipe.h"

#include <stdlib.h>

/* Runs of one size are copied with no branch, several times as fast as uneven ones. So in a long
 * list of them, neighbours are joined only if that divides their number by JOIN_GAIN. */
enum { LONG_LIST = 16, JOIN_GAIN = 4 };

static bool size_block(const struct recipe *recipe, int64_t i, int64_t *size) {
    const struct recipe_argument *lengths = &recipe->arguments[1];
    return !__builtin_mul_overflow(lengths->values[lengths->length > 1 ? i : 0],
                                   recipe->types[recipe->type_count > 1 ? i : 0]->size, size);
}

/* The size that all blocks have, or else 0. */
static int64_t common_size(const struct recipe *recipe) {
    int64_t first, size;
    if (!size_block(recipe, 0, &first)) return 0;
    for (int64_t i = 1; i < recipe->arguments[1].length; i++)
        if (!size_block(recipe, i, &size) || size != first) return 0;
    return first;
}

/* Lists the blocks, each as it is if they have the size `even`, and otherwise joined. Returns NULL
 * if that fails or does not pay. */
static ALWAYS_INLINE struct sequence *list_blocks(const struct recipe *recipe, int64_t even) {
    const int64_t count = recipe->arguments[2].length, *places = recipe->arguments[2].values;
    bool in_items =
        recipe->combiner == MPI_COMBINER_INDEXED || recipe->combiner == MPI_COMBINER_INDEXED_BLOCK;
    const int64_t unit = in_items ? recipe->types[0]->extent : 1;
    struct sequence *body = sequence_allocate(count, true, even);
    if (!body) return NULL;
    int64_t *restrict displacements = body->displacements, *restrict starts = body->starts;
    int64_t i = 0, length = 0, joints = 0, total = 0, end = INT64_MIN, high = INT64_MIN;
    for (int64_t at, size = even; i < count; i++) {
        if (!even && (!size_block(recipe, i, &size) || __builtin_add_overflow(total, size, &total)))
            break;
        if (size == 0) continue;
        if (__builtin_mul_overflow(places[i], unit, &at)) break;
        bool adjoins = at == end;
        joints += adjoins;
        if (__builtin_add_overflow(at, size, &end)) break;
        if (at < high) {
            body->ascending = false;
            body->low = min64(body->low, at);
            if (at < displacements[length - 1]) body->sorted = false;
        }
        high = max64(high, end);
        if (even || !adjoins || length == 0) displacements[length++] = at;
        if (!even) starts[length] = total;
    }
    if (length > 0) body->low = min64(body->low, displacements[0]);
    if (i < count || length == 0 || body->low == INT64_MIN ||
        __builtin_sub_overflow(high, body->low, &end) ||
        (even &&
         (__builtin_mul_overflow(count, even, &total) || (count - joints) * JOIN_GAIN <= count))) {
        free(body);
        return NULL;
    }
    body->length = length;
    body->high = high;
    body->last_start = displacements[length - 1];
    return body;
}

static bool is_even(const struct sequence *body) {
    for (int64_t i = 1; i < body->length; i++)
        if (sequence_entry_size(body, i) != body->starts[1]) return false;
    return true;
}

static bool has_one_stride(const int64_t *places, int64_t count) {
    for (int64_t i = 2; i < count; i++)
        if (places[i] - places[i - 1] != places[1] - places[0]) return false;
    return true;
}

bool recipe_compile_runs(const struct recipe *recipe, struct loop *layout) {
    for (int64_t i = 0; i < recipe->type_count; i++)
        if (!datatype_is_plain(recipe->types[i])) return false;
    int64_t even = recipe->arguments[2].length > LONG_LIST ? common_size(recipe) : 0;
    struct sequence *body = even ? list_blocks(recipe, even) : NULL;
    if (!body) body = list_blocks(recipe, 0);
    if (!body) return false;
    const int64_t length = body->length, *places = body->displacements;
    if (!body->run_size && is_even(body)) body->run_size = body->starts[1];
    *layout = (struct loop){.count = 1, .size = sequence_start(body, length), .body = body};
    if (!body->run_size || !has_one_stride(places, length)) return true;
    *layout = loop_of_run(places[0], body->run_size);
    if (length > 1) loop_try_repeat(layout, length, places[1] - places[0]);
    free(body);
    return true;
}
