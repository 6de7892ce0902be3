/* A derived type keeps the arguments that made it. They answer MPI_Type_get_contents, give the
 * sequence of its elements, and can make it again from other elements, as a file's view needs.
 * Private to this folder. */
#pragma once

#include "datatype/datatype.h"

/* The arrays of MPI_Type_get_contents. */
enum argument_class { ARGUMENT_INTEGER, ARGUMENT_ADDRESS, ARGUMENT_LARGE_COUNT, ARGUMENT_CLASSES };

struct recipe_argument {
    enum argument_class class;
    int64_t length;
    const int64_t *values;
    const int *ints; /* in place of `values`, in a recipe that is not yet a type's own copy */
};

struct recipe {
    int combiner;
    int argument_count;
    const struct recipe_argument *arguments; /* in the order of the constructor's parameters */
    int64_t type_count;
    struct datatype *const *types; /* retained */
};

/* Whether any number of items is a run that starts at their address, and its ends are the bounds.
 */
static inline bool datatype_is_plain(const struct datatype *type) {
    return type->dense && type->true_lb == 0 && type->size > 0 && !type->has_lb && !type->has_ub;
}

/* Makes the type that a valid recipe describes, with one reference and no user's handle. */
int datatype_create(const struct recipe *recipe, struct datatype **result);
/* Fills in the layout, sizes and bounds from the type's own recipe. */
int datatype_compile(struct datatype *type);
/* For an indexed type or a struct: makes the layout if every block is a plain run of bytes. */
bool recipe_compile_runs(const struct recipe *recipe, struct loop *layout);
/* Sets the size, the true bounds and `dense`, which follow from the layout and the extent. */
void datatype_measure(struct datatype *type);
/* An empty derived type with one reference. */
int datatype_allocate(struct datatype **result);

/* Under the whole process. */
extern HIDDEN struct derived_types {
    struct list list; /* every derived type that is alive, the oldest first */
} derived_types;

/* The name that the standard gives it, or "". */
const char *datatype_standard_name(const struct datatype *type);
/* Forgets the names and attributes that the program gave it. */
void datatype_strip(struct datatype *type);

/* A type's elements are those of its parts, in order. This gives one part, which is `*count` items
 * of the returned type. */
struct datatype *recipe_part(const struct datatype *type, int64_t part, int64_t *count);
