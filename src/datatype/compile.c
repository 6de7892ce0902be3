/* Turns a recipe into a layout and bounds. Every constructor but the two for arrays is a list of
 * blocks, each some copies of an older type. */
#include "datatype/recipe.h"

/* The lowest lower-bound marker and the highest upper-bound marker so far. */
struct markers {
    wide_int lb, ub;
    wide_int padded_end; /* of the highest copy of an unmarked type */
};

struct type_block {
    struct datatype *type;
    wide_int displacement;
    int64_t length;
    int64_t repeats; /* of the whole block, `stride` apart */
    wide_int stride;
};

static int64_t argument(const struct recipe *recipe, int which, int64_t i) {
    return recipe->arguments[which].values[i];
}

static bool is_pair(const struct recipe *recipe) {
    return recipe->combiner == MPI_COMBINER_NAMED;
}

/* Whether the arguments are a count, the blocks' lengths and their displacements. */
static bool lists_blocks(const struct recipe *recipe) {
    switch (recipe->combiner) {
    case MPI_COMBINER_INDEXED:
    case MPI_COMBINER_HINDEXED:
    case MPI_COMBINER_INDEXED_BLOCK:
    case MPI_COMBINER_HINDEXED_BLOCK:
    case MPI_COMBINER_STRUCT:
        return true;
    default:
        return false;
    }
}

static ALWAYS_INLINE struct type_block block_at(const struct recipe *recipe, int64_t i) {
    int combiner = recipe->combiner;
    struct type_block block = {recipe->types[recipe->type_count > 1 ? i : 0], .length = 1,
                               .repeats = 1};
    bool in_items = combiner == MPI_COMBINER_VECTOR || combiner == MPI_COMBINER_INDEXED ||
                    combiner == MPI_COMBINER_INDEXED_BLOCK;
    wide_int unit = in_items ? block.type->extent : 1;
    switch (combiner) {
    case MPI_COMBINER_CONTIGUOUS:
        block.length = argument(recipe, 0, 0);
        break;
    case MPI_COMBINER_VECTOR:
    case MPI_COMBINER_HVECTOR:
        block.repeats = argument(recipe, 0, 0);
        block.length = argument(recipe, 1, 0);
        block.stride = block.repeats > 1 ? argument(recipe, 2, 0) * unit : 0;
        break;
    case MPI_COMBINER_INDEXED:
    case MPI_COMBINER_HINDEXED:
    case MPI_COMBINER_STRUCT:
    case MPI_COMBINER_INDEXED_BLOCK:
    case MPI_COMBINER_HINDEXED_BLOCK:
        block.length = argument(recipe, 1, recipe->arguments[1].length > 1 ? i : 0);
        block.displacement = argument(recipe, 2, i) * unit;
        break;
    default:
        if (is_pair(recipe) && i == 1)
            block.displacement = round_up(recipe->types[0]->size, block.type->alignment);
    }
    return block;
}

/* Counts the elements of `bytes` of data that is made of `part`. */
static void add_elements(struct datatype *type, const struct datatype *part, int64_t bytes) {
    if (bytes == 0) return;
    int64_t items = bytes == part->size ? 1 : bytes / part->size;
    if (type->scalar_count == 0)
        type->element = part->element;
    else if (type->element != part->element)
        type->element = NULL;
    /* These wrap only for a type that is about to be refused as too large. */
    type->scalar_count += (uint64_t)items * part->scalar_count;
    type->external_size += (uint64_t)items * part->external_size;
    if (part->alignment > type->alignment) type->alignment = part->alignment;
}

static int add_markers(struct datatype *type, struct markers *markers,
                       const struct type_block *block) {
    const struct datatype *part = block->type;
    bool keeps_padding =
        part->size > 0 && !datatype_is_plain(part) && type->recipe->combiner != MPI_COMBINER_STRUCT;
    if (!part->has_lb && !part->has_ub && !keeps_padding) return MPI_SUCCESS;
    if (!fits_int64(block->displacement) || !fits_int64(block->stride)) return layout_too_large();
    wide_int reaches[] = {(wide_int)(block->length - 1) * part->extent,
                          (block->repeats - 1) * block->stride};
    wide_int lb = block->displacement + part->lb, ub = lb + part->extent;
    for (size_t i = 0; i < LENGTH_OF(reaches); i++) {
        if (!fits_int64(reaches[i])) return layout_too_large();
        *(reaches[i] < 0 ? &lb : &ub) += reaches[i];
    }
    if (keeps_padding && ub > markers->padded_end) markers->padded_end = ub;
    if (part->has_lb && (!type->has_lb || lb < markers->lb)) markers->lb = lb;
    if (part->has_ub && (!type->has_ub || ub > markers->ub)) markers->ub = ub;
    type->has_lb |= part->has_lb;
    type->has_ub |= part->has_ub;
    return MPI_SUCCESS;
}

/* Makes the layout of block `i`. Failure leaves it empty. */
static int compile_block(struct datatype *type, struct markers *markers, int64_t i,
                         struct loop *loop) {
    struct type_block block = block_at(type->recipe, i);
    *loop = loop_of_run(0, 0);
    if (block.length == 0 || block.repeats == 0) return MPI_SUCCESS;
    TRY(add_markers(type, markers, &block));
    *loop = loop_share(&block.type->layout);
    TRY(loop_repeat(loop, block.displacement, block.length, block.type->extent));
    if (block.repeats > 1) TRY(loop_repeat(loop, 0, block.repeats, block.stride));
    add_elements(type, block.type, loop_size(loop));
    return MPI_SUCCESS;
}

static int compile_blocks(struct datatype *type, struct markers *markers) {
    const struct recipe *recipe = type->recipe;
    int64_t count = lists_blocks(recipe) ? argument(recipe, 0, 0) : recipe->type_count;
    if (count == 1) return compile_block(type, markers, 0, &type->layout);
    if (lists_blocks(recipe) && recipe_compile_runs(recipe, &type->layout)) {
        for (int64_t i = 0; i < recipe->type_count; i++)
            add_elements(type, recipe->types[i],
                         recipe->type_count == 1 ? loop_size(&type->layout)
                                                 : argument(recipe, 1, i) * recipe->types[i]->size);
        return MPI_SUCCESS;
    }
    struct loop_list list = {0};
    int error = MPI_SUCCESS;
    for (int64_t i = 0; i < count && !error; i++) {
        struct loop loop;
        error = compile_block(type, markers, i, &loop);
        if (!error) error = loop_list_add(&list, loop);
    }
    return loop_list_finish(&list, error, &type->layout);
}

/* What a type takes of one dimension of an array: `length` indexes from `first`, again after every
 * `period`, as far as `size`. */
struct slice {
    int64_t size;
    wide_int first, length, period;
};

static struct slice subarray_slice(const struct recipe *recipe, int dimension) {
    int64_t size = argument(recipe, 1, dimension);
    return (struct slice){size, argument(recipe, 3, dimension), argument(recipe, 2, dimension),
                          size};
}

static struct slice darray_slice(const struct recipe *recipe, int dimension) {
    int64_t size = argument(recipe, 3, dimension), distribution = argument(recipe, 4, dimension);
    int64_t length = argument(recipe, 5, dimension), ranks = argument(recipe, 6, dimension);
    int64_t position = argument(recipe, 1, 0); /* the grid of ranks is always in C's order */
    for (int64_t d = argument(recipe, 2, 0) - 1; d > dimension; d--)
        position /= argument(recipe, 6, d);
    position %= ranks;
    if (distribution == MPI_DISTRIBUTE_NONE)
        length = size;
    else if (length == MPI_DISTRIBUTE_DFLT_DARG)
        length = distribution == MPI_DISTRIBUTE_CYCLIC ? 1 : (size - 1) / ranks + 1;
    return (struct slice){size, (wide_int)position * length, length, (wide_int)ranks * length};
}

static int add_stretches(struct loop_list *list, const struct loop *item, int64_t extent,
                         wide_int first, int64_t length, int64_t count, wide_int period) {
    if (count == 0 || length <= 0) return MPI_SUCCESS;
    struct loop loop = loop_share(item);
    TRY(loop_repeat(&loop, first * extent, length, extent));
    if (count > 1) TRY(loop_repeat(&loop, 0, count, period * extent));
    return loop_list_add(list, loop);
}

/* Given the layout of one item of `extent` bytes, makes that of the slice of a row of such items.
 */
static int take_slice(struct loop *item, int64_t extent, struct slice slice) {
    wide_int room = slice.size - slice.first - slice.length;
    if (room >= 0 && slice.first + slice.period >= slice.size)
        return loop_repeat(item, slice.first * extent, (int64_t)slice.length, extent);
    int64_t whole = room < 0 || slice.length == 0 ? 0 : (int64_t)(room / slice.period) + 1;
    wide_int rest = slice.first + whole * slice.period;
    struct loop_list list = {0};
    int error =
        add_stretches(&list, item, extent, slice.first, (int64_t)slice.length, whole, slice.period);
    if (!error && slice.length > 0 && rest < slice.size)
        error = add_stretches(&list, item, extent, rest, (int64_t)(slice.size - rest), 1, 0);
    loop_release(item);
    return loop_list_finish(&list, error, item);
}

static int compile_array(struct datatype *type, struct markers *markers) {
    const struct recipe *recipe = type->recipe;
    bool distributed = recipe->combiner == MPI_COMBINER_DARRAY;
    int dimensions = (int)argument(recipe, distributed ? 2 : 0, 0);
    bool last_is_fastest = argument(recipe, recipe->argument_count - 1, 0) == MPI_ORDER_C;
    int64_t extent = recipe->types[0]->extent;
    type->layout = loop_share(&recipe->types[0]->layout);
    for (int i = 0; i < dimensions; i++) {
        int d = last_is_fastest ? dimensions - 1 - i : i;
        struct slice slice = distributed ? darray_slice(recipe, d) : subarray_slice(recipe, d);
        if (!fits_int64((wide_int)extent * slice.size)) return layout_too_large();
        TRY(take_slice(&type->layout, extent, slice));
        extent *= slice.size;
    }
    add_elements(type, recipe->types[0], loop_size(&type->layout));
    type->has_lb = type->has_ub = true;
    *markers = (struct markers){.ub = extent};
    return MPI_SUCCESS;
}

/* Where no marker sets a bound the data does, and the extent is padded as a C struct's is. */
static int set_bounds(struct datatype *type, struct markers markers) {
    int64_t low, high;
    loop_bounds(&type->layout, &low, &high);
    bool empty = type->layout.size == 0;
    wide_int lb = markers.lb, ub = markers.ub;
    if (!type->has_lb) lb = type->has_ub && (empty || ub < low) ? ub : low;
    if (!type->has_ub) {
        ub = type->has_lb && (empty || lb > high) ? lb : high;
        if (markers.padded_end > ub) ub = markers.padded_end;
        ub += (lb - ub) & (type->alignment - 1);
    }
    if (!fits_int64(lb) || !fits_int64(ub) || !fits_int64(ub - lb)) return layout_too_large();
    type->lb = (int64_t)lb;
    type->extent = (int64_t)(ub - lb);
    return MPI_SUCCESS;
}

void datatype_measure(struct datatype *type) {
    int64_t high;
    loop_bounds(&type->layout, &type->true_lb, &high);
    type->true_extent = high - type->true_lb;
    type->size = loop_size(&type->layout);
    type->dense = type->size == 0 || (loop_is_run(&type->layout) && type->size == type->extent);
}

int datatype_compile(struct datatype *type) {
    const struct recipe *recipe = type->recipe;
    int combiner = recipe->combiner;
    struct markers markers = {0, 0, INT64_MIN};
    type->alignment = 1;
    /* A type with no data keeps its element, so that a reduction of nothing is still valid. */
    if (recipe->type_count > 0) type->element = recipe->types[0]->element;
    bool is_array = combiner == MPI_COMBINER_SUBARRAY || combiner == MPI_COMBINER_DARRAY;
    TRY(is_array ? compile_array(type, &markers) : compile_blocks(type, &markers));
    if (combiner == MPI_COMBINER_RESIZED) {
        type->has_lb = type->has_ub = true;
        markers.lb = argument(recipe, 0, 0);
        markers.ub = markers.lb + argument(recipe, 1, 0);
    }
    TRY(set_bounds(type, markers));
    datatype_measure(type);
    if (is_pair(recipe)) {
        type->element = type;
        type->family = FAMILY_PAIR;
        type->format = recipe->types[0]->format;
    }
    type->committed = type->predefined = is_pair(recipe) || combiner == MPI_COMBINER_F90_REAL ||
                                         combiner == MPI_COMBINER_F90_COMPLEX ||
                                         combiner == MPI_COMBINER_F90_INTEGER;
    return MPI_SUCCESS;
}

struct datatype *recipe_part(const struct datatype *type, int64_t part, int64_t *count) {
    const struct recipe *recipe = type->recipe;
    struct datatype *inner = recipe->types[part];
    if (inner->size == 0)
        *count = 0;
    else if (recipe->type_count == 1)
        *count = type->size / inner->size;
    else
        *count = is_pair(recipe) ? 1 : argument(recipe, 1, part);
    return inner;
}
