/* The life of a derived type, its name, and the queries that give back its recipe. */
#include "base/cpu.h"
#include "datatype/constructors.h"
#include "datatype/recipe.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct derived_types derived_types = {LIST_INITIALIZER(derived_types.list)};

void datatype_strip(struct datatype *type) {
    free(type->name);
    type->name = NULL;
    attributes_discard(&type->attributes);
}

static void destroy(struct object *object) {
    struct datatype *type = container_of(object, struct datatype, object);
    list_remove(&type->node);
    datatype_strip(type);
    loop_release(&type->layout);
    for (int64_t i = 0; type->recipe && i < type->recipe->type_count; i++)
        object_release(&type->recipe->types[i]->object);
    free(type);
}

/* With `room` bytes after the type. */
static int allocate(size_t room, struct datatype **result) {
    struct datatype *type = malloc(sizeof *type + room);
    if (!type) return error_no_memory("a datatype");
    *type = (struct datatype){.layout = loop_of_run(0, 0)};
    int error = object_init(&type->object, OBJECT_DATATYPE, destroy);
    if (error) {
        free(type);
        return error;
    }
    list_append(&derived_types.list, &type->node);
    *result = type;
    return MPI_SUCCESS;
}

int datatype_allocate(struct datatype **result) {
    return allocate(0, result);
}

/* A type's own recipe follows it in memory, and then come its arguments, types and values. */
static size_t recipe_size(const struct recipe *recipe) {
    size_t size = sizeof *recipe + recipe->argument_count * sizeof *recipe->arguments +
                  recipe->type_count * sizeof *recipe->types;
    for (int a = 0; a < recipe->argument_count; a++)
        size += recipe->arguments[a].length * sizeof(int64_t);
    return size;
}

static void recipe_copy(struct recipe *recipe, const struct recipe *from) {
    struct recipe_argument *arguments = (struct recipe_argument *)(recipe + 1);
    struct datatype **types = (struct datatype **)(arguments + from->argument_count);
    int64_t *values = (int64_t *)(types + from->type_count);
    for (int a = 0; a < from->argument_count; a++) {
        const struct recipe_argument *given = &from->arguments[a];
        arguments[a] = (struct recipe_argument){given->class, given->length, values, NULL};
        if (given->ints)
            for (int64_t i = 0; i < given->length; i++) values[i] = given->ints[i];
        else
            copy_bytes(values, given->values, given->length * sizeof *values);
        values += given->length;
    }
    for (int64_t i = 0; i < from->type_count; i++) {
        types[i] = from->types[i];
        object_retain(&types[i]->object);
    }
    *recipe =
        (struct recipe){from->combiner, from->argument_count, arguments, from->type_count, types};
}

int datatype_create(const struct recipe *recipe, struct datatype **result) {
    int depth = 0;
    for (int64_t i = 0; i < recipe->type_count; i++)
        if (recipe->types[i]->depth > depth) depth = recipe->types[i]->depth;
    if (depth >= NESTING_LIMIT) return layout_too_deep();
    struct datatype *type;
    TRY(allocate(recipe_size(recipe), &type));
    type->depth = depth + 1;
    type->recipe = (struct recipe *)(type + 1);
    recipe_copy(type->recipe, recipe);
    int error = datatype_compile(type);
    if (error)
        object_release(&type->object);
    else
        *result = type;
    return error;
}

/* The constructor has compiled it already, since other types may be built on it uncommitted.
 * Committing again must write nothing, because other threads may be using the type with no lock. */
void datatype_commit(struct datatype *type) {
    if (!type->committed) type->committed = true;
}

struct datatype *datatype_hand_out(struct datatype *type) {
    if (type->predefined) return type;
    type->user_references++;
    object_retain(&type->object);
    return type;
}

int datatype_free(struct datatype **handle) {
    struct datatype *type = *handle;
    if (type->predefined)
        return error_raise(MPI_ERR_TYPE, "%s is predefined, and cannot be freed",
                           datatype_describe(type));
    if (type->user_references == 0)
        return error_raise(MPI_ERR_TYPE, "the datatype was freed already, through another handle");
    if (type->user_references == 1) TRY(attributes_delete_all(&type->attributes, &type->object));
    type->user_references--;
    object_release(&type->object);
    *handle = NULL;
    return MPI_SUCCESS;
}

static const char *name_of(const struct datatype *type) {
    return type->name ? type->name : datatype_standard_name(type);
}

const char *datatype_describe(const struct datatype *type) {
    if (*name_of(type)) return name_of(type);
    return type->predefined ? "an unnamed datatype" : "a derived datatype";
}

int datatype_set_name(struct datatype *type, const char *name) {
    size_t length = strnlen(name, MPI_MAX_OBJECT_NAME - 1);
    while (length > 0 && name[length - 1] == ' ') length--;
    char *copy = strndup(name, length);
    if (!copy) return error_no_memory("a datatype's name");
    free(type->name);
    type->name = copy;
    return MPI_SUCCESS;
}

int datatype_get_name(const struct datatype *type, char *name, int *length) {
    *length = snprintf(name, MPI_MAX_OBJECT_NAME, "%s", type ? name_of(type) : "MPI_DATATYPE_NULL");
    return MPI_SUCCESS;
}

struct type_envelope {
    int combiner;
    int64_t lengths[ARGUMENT_CLASSES], types;
};

static struct type_envelope envelope_of(const struct datatype *type) {
    const struct recipe *recipe = type->recipe;
    if (!recipe || recipe->combiner == MPI_COMBINER_NAMED)
        return (struct type_envelope){.combiner = MPI_COMBINER_NAMED};
    /* A Fortran kind's recipe holds the type that stores it, which was no argument. */
    struct type_envelope envelope = {recipe->combiner,
                                     .types = type->predefined ? 0 : recipe->type_count};
    for (int a = 0; a < recipe->argument_count; a++)
        envelope.lengths[recipe->arguments[a].class] += recipe->arguments[a].length;
    return envelope;
}

static int check_form(const struct type_envelope *envelope, bool large) {
    if (large || envelope->lengths[ARGUMENT_LARGE_COUNT] == 0) return MPI_SUCCESS;
    return error_raise(MPI_ERR_TYPE, "the datatype was made with large counts; use "
                                     "MPI_Type_get_envelope_c and MPI_Type_get_contents_c");
}

int datatype_get_envelope(const struct datatype *type, int64_t *integers, int64_t *addresses,
                          int64_t *large_counts, int64_t *types, int *combiner) {
    struct type_envelope envelope = envelope_of(type);
    TRY(check_form(&envelope, large_counts));
    *integers = envelope.lengths[ARGUMENT_INTEGER];
    *addresses = envelope.lengths[ARGUMENT_ADDRESS];
    if (large_counts) *large_counts = envelope.lengths[ARGUMENT_LARGE_COUNT];
    *types = envelope.types;
    *combiner = envelope.combiner;
    return MPI_SUCCESS;
}

static int check_room(const char *what, int64_t room, int64_t needed) {
    if (room >= needed) return MPI_SUCCESS;
    return error_raise(MPI_ERR_ARG,
                       "max_%s is %" PRId64 ", but the datatype has %" PRId64
                       "; MPI_Type_get_envelope tells how many",
                       what, room, needed);
}

int datatype_get_contents(bool large, const struct datatype *type, int64_t most_integers,
                          int64_t most_addresses, int64_t most_large_counts, int64_t most_types,
                          int *integers, int64_t *addresses, int64_t *large_counts,
                          struct datatype **types) {
    struct type_envelope envelope = envelope_of(type);
    if (envelope.combiner == MPI_COMBINER_NAMED)
        return error_raise(MPI_ERR_TYPE, "%s is a named datatype, and has no contents",
                           datatype_describe(type));
    TRY(check_form(&envelope, large));
    TRY(check_room("integers", most_integers, envelope.lengths[ARGUMENT_INTEGER]));
    TRY(check_room("addresses", most_addresses, envelope.lengths[ARGUMENT_ADDRESS]));
    TRY(check_room("large_counts", most_large_counts, envelope.lengths[ARGUMENT_LARGE_COUNT]));
    TRY(check_room("datatypes", most_types, envelope.types));
    const struct recipe *recipe = type->recipe;
    for (int a = 0; a < recipe->argument_count; a++) {
        const struct recipe_argument *argument = &recipe->arguments[a];
        for (int64_t i = 0; i < argument->length; i++) {
            if (argument->class == ARGUMENT_INTEGER)
                *integers++ = (int)argument->values[i];
            else if (argument->class == ARGUMENT_ADDRESS)
                *addresses++ = argument->values[i];
            else
                *large_counts++ = argument->values[i];
        }
    }
    for (int64_t i = 0; i < envelope.types; i++) types[i] = datatype_hand_out(recipe->types[i]);
    return MPI_SUCCESS;
}
