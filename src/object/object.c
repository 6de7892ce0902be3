/* The handle table: pages of slots that never move, and a stack of the indexes that are free. */
#include "object/object.h"

#include "base/error.h"

#include <stdlib.h>

enum { PAGE_COUNT = HANDLE_LIMIT / HANDLE_PAGE };

struct object *handle_first_page[HANDLE_PAGE];
static struct object **far_pages[PAGE_COUNT]; /* the first is unused */

static uint32_t never_used = HANDLE_FIRST_USER; /* this index and all above it */
static uint32_t *free_indexes;                  /* has room for every index below `never_used` */
static uint32_t free_count, free_capacity;

static struct object **slot_of(uint32_t index) {
    return index < HANDLE_PAGE ? &handle_first_page[index]
                               : &far_pages[index / HANDLE_PAGE][index % HANDLE_PAGE];
}

struct object *object_find_far(uint64_t index) {
    return index < never_used ? *slot_of(index) : NULL;
}

static int add_index(void) {
    if (never_used == HANDLE_LIMIT)
        return error_raise(MPI_ERR_NO_MEM,
                           "%d MPI objects exist, which is the limit; complete requests, and free "
                           "the objects that are no longer needed",
                           HANDLE_LIMIT);
    if (never_used - HANDLE_FIRST_USER == free_capacity) {
        uint32_t capacity = 2 * free_capacity + 64;
        uint32_t *grown = reallocarray(free_indexes, capacity, sizeof *grown);
        if (!grown) return error_no_memory("handles");
        free_indexes = grown;
        free_capacity = capacity;
    }
    if (never_used % HANDLE_PAGE == 0) {
        far_pages[never_used / HANDLE_PAGE] = calloc(HANDLE_PAGE, sizeof(struct object *));
        if (!far_pages[never_used / HANDLE_PAGE]) return error_no_memory("handles");
    }
    free_indexes[free_count++] = never_used++;
    return MPI_SUCCESS;
}

int object_init(struct object *object, enum object_kind kind, void (*destroy)(struct object *)) {
    if (free_count == 0) TRY(add_index());
    *object = (struct object){free_indexes[--free_count], kind, 1, destroy};
    *slot_of(object->index) = object;
    return MPI_SUCCESS;
}

void *object_allocate(size_t size, enum object_kind kind, void (*destroy)(struct object *),
                      const char *what) {
    struct object *object = calloc(1, size);
    int error = object ? object_init(object, kind, destroy) : error_no_memory(what);
    if (!error) return object;
    free(object);
    return NULL;
}

void object_init_predefined(struct object *object, enum object_kind kind, uint32_t index) {
    *object = (struct object){index, kind, INT64_MAX / 2, NULL};
    handle_first_page[index] = object;
}

void object_forget(struct object *object) {
    *slot_of(object->index) = NULL;
    if (object->index >= HANDLE_FIRST_USER) free_indexes[free_count++] = object->index;
}

void object_destroy(struct object *object) {
    object_forget(object);
    if (object->destroy) object->destroy(object);
}

struct object *object_next(uint32_t *index) {
    struct object *object = NULL;
    while (!object && *index < never_used) object = *slot_of((*index)++);
    return object;
}

void objects_finalize(void) {
    /* Info objects and error handlers may outlive MPI_Finalize. */
    if (free_count < never_used - HANDLE_FIRST_USER) return;
    for (uint32_t page = 1; page * HANDLE_PAGE < never_used; page++) free(far_pages[page]);
    free(free_indexes);
    free_indexes = NULL;
    free_count = free_capacity = 0;
    never_used = HANDLE_FIRST_USER;
}
