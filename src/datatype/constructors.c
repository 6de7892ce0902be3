/* Each constructor lists its arguments as a recipe, and compile.c does the rest. The binding has
 * checked that no count or length is negative. */
#include "datatype/constructors.h"

#include "datatype/recipe.h"

#include <inttypes.h>

static struct recipe_argument counts(const int64_t *values, int64_t length, bool large) {
    return (struct recipe_argument){large ? ARGUMENT_LARGE_COUNT : ARGUMENT_INTEGER, length, values,
                                    NULL};
}

static struct recipe_argument addresses(const int64_t *values, int64_t length, bool large) {
    return (struct recipe_argument){large ? ARGUMENT_LARGE_COUNT : ARGUMENT_ADDRESS, length, values,
                                    NULL};
}

static struct recipe_argument integers(const int *values, int64_t length) {
    return (struct recipe_argument){ARGUMENT_INTEGER, length, NULL, values};
}

static int create(const struct recipe *recipe, struct datatype **type) {
    TRY(datatype_create(recipe, type));
    (*type)->user_references = 1;
    return MPI_SUCCESS;
}

static int derive(int combiner, const struct recipe_argument *arguments, int count,
                  struct datatype *old, struct datatype **type) {
    return create(&(struct recipe){combiner, count, arguments, 1, &old}, type);
}

int datatype_contiguous(int64_t count, struct datatype *old, bool large, struct datatype **type) {
    struct recipe_argument argument = counts(&count, 1, large);
    return derive(MPI_COMBINER_CONTIGUOUS, &argument, 1, old, type);
}

int datatype_vector(int combiner, int64_t count, int64_t length, int64_t stride,
                    struct datatype *old, bool large, struct datatype **type) {
    struct recipe_argument arguments[] = {
        counts(&count, 1, large), counts(&length, 1, large),
        (combiner == MPI_COMBINER_VECTOR ? counts : addresses)(&stride, 1, large)};
    return derive(combiner, arguments, LENGTH_OF(arguments), old, type);
}

int datatype_indexed(int combiner, int64_t count, const int64_t *lengths,
                     const int64_t *displacements, struct datatype *old, bool large,
                     struct datatype **type) {
    struct recipe_argument arguments[] = {
        counts(&count, 1, large), counts(lengths, count, large),
        (combiner == MPI_COMBINER_INDEXED ? counts : addresses)(displacements, count, large)};
    return derive(combiner, arguments, LENGTH_OF(arguments), old, type);
}

int datatype_indexed_block(int combiner, int64_t count, int64_t length,
                           const int64_t *displacements, struct datatype *old, bool large,
                           struct datatype **type) {
    struct recipe_argument arguments[] = {
        counts(&count, 1, large), counts(&length, 1, large),
        (combiner == MPI_COMBINER_INDEXED_BLOCK ? counts : addresses)(displacements, count, large)};
    return derive(combiner, arguments, LENGTH_OF(arguments), old, type);
}

int datatype_struct(int64_t count, const int64_t *lengths, const int64_t *displacements,
                    struct datatype *const *types, bool large, struct datatype **type) {
    struct recipe_argument arguments[] = {counts(&count, 1, large), counts(lengths, count, large),
                                          addresses(displacements, count, large)};
    return create(
        &(struct recipe){MPI_COMBINER_STRUCT, LENGTH_OF(arguments), arguments, count, types}, type);
}

static int check_array(int dimensions, const int64_t *sizes, int order) {
    if (dimensions < 1)
        return error_raise(MPI_ERR_ARG, "ndims is %d; an array has at least one", dimensions);
    if (order != MPI_ORDER_C && order != MPI_ORDER_FORTRAN)
        return error_raise(MPI_ERR_ARG, "the order must be MPI_ORDER_C or MPI_ORDER_FORTRAN");
    for (int d = 0; d < dimensions; d++)
        if (sizes[d] < 0)
            return error_raise(MPI_ERR_ARG,
                               "dimension %d has size %" PRId64 "; it must not be negative", d,
                               sizes[d]);
    return MPI_SUCCESS;
}

int datatype_subarray(int dimensions, const int64_t *sizes, const int64_t *subsizes,
                      const int64_t *starts, int order, struct datatype *old, bool large,
                      struct datatype **type) {
    TRY(check_array(dimensions, sizes, order));
    for (int d = 0; d < dimensions; d++)
        if (subsizes[d] < 0 || starts[d] < 0 || starts[d] > sizes[d] - subsizes[d])
            return error_raise(MPI_ERR_ARG,
                               "in dimension %d, %" PRId64 " elements from index %" PRId64
                               " do not lie within the array's %" PRId64,
                               d, subsizes[d], starts[d], sizes[d]);
    struct recipe_argument arguments[] = {integers(&dimensions, 1),
                                          counts(sizes, dimensions, large),
                                          counts(subsizes, dimensions, large),
                                          counts(starts, dimensions, large), integers(&order, 1)};
    return derive(MPI_COMBINER_SUBARRAY, arguments, LENGTH_OF(arguments), old, type);
}

static int check_distribution(int d, int64_t size, int distribution, int length, int ranks) {
    if (ranks < 1)
        return error_raise(MPI_ERR_ARG, "dimension %d has %d processes; give at least 1", d, ranks);
    if (distribution == MPI_DISTRIBUTE_NONE) {
        if (ranks == 1) return MPI_SUCCESS;
        return error_raise(MPI_ERR_ARG,
                           "dimension %d is not distributed, so it needs 1 process, not %d", d,
                           ranks);
    }
    if (distribution != MPI_DISTRIBUTE_BLOCK && distribution != MPI_DISTRIBUTE_CYCLIC)
        return error_raise(MPI_ERR_ARG,
                           "dimension %d must have MPI_DISTRIBUTE_BLOCK, _CYCLIC or _NONE", d);
    if (length == MPI_DISTRIBUTE_DFLT_DARG) return MPI_SUCCESS;
    if (length < 1 || (distribution == MPI_DISTRIBUTE_BLOCK && (int64_t)length * ranks < size))
        return error_raise(MPI_ERR_ARG,
                           "in dimension %d, blocks of %d on %d processes do not cover %" PRId64
                           " elements; use larger ones, or MPI_DISTRIBUTE_DFLT_DARG",
                           d, length, ranks, size);
    return MPI_SUCCESS;
}

int datatype_darray(int size, int rank, int dimensions, const int64_t *sizes,
                    const int *distributions, const int *lengths, const int *grid, int order,
                    struct datatype *old, bool large, struct datatype **type) {
    TRY(check_array(dimensions, sizes, order));
    if (rank < 0 || rank >= size)
        return error_raise(MPI_ERR_ARG, "rank %d is not one of %d processes", rank, size);
    int64_t ranks = 1;
    for (int d = 0; d < dimensions && ranks <= size; d++) {
        TRY(check_distribution(d, sizes[d], distributions[d], lengths[d], grid[d]));
        ranks *= grid[d];
    }
    if (ranks != size)
        return error_raise(MPI_ERR_ARG, "the product of array_of_psizes must be the size, %d",
                           size);
    struct recipe_argument arguments[] = {integers(&size, 1),
                                          integers(&rank, 1),
                                          integers(&dimensions, 1),
                                          counts(sizes, dimensions, large),
                                          integers(distributions, dimensions),
                                          integers(lengths, dimensions),
                                          integers(grid, dimensions),
                                          integers(&order, 1)};
    return derive(MPI_COMBINER_DARRAY, arguments, LENGTH_OF(arguments), old, type);
}

int datatype_resized(struct datatype *old, int64_t lb, int64_t extent, bool large,
                     struct datatype **type) {
    struct recipe_argument arguments[] = {addresses(&lb, 1, large), addresses(&extent, 1, large)};
    TRY(derive(MPI_COMBINER_RESIZED, arguments, LENGTH_OF(arguments), old, type));
    (*type)->resizes_committed = old->committed || old->resizes_committed;
    return MPI_SUCCESS;
}

int datatype_dup(struct datatype *old, struct datatype **type) {
    TRY(derive(MPI_COMBINER_DUP, NULL, 0, old, type));
    (*type)->committed = old->committed;
    (*type)->resizes_committed = old->resizes_committed;
    int error =
        attributes_copy(&old->attributes, &old->object, &(*type)->attributes, &(*type)->object);
    if (error) datatype_free(type);
    return error;
}
