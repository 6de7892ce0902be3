/* What every MPI object starts with, and the table that turns a handle's index into the object.
 *
 * A predefined object's index is its value in the standard ABI, below HANDLE_PREDEFINED_LIMIT.
 * Each binding encodes indexes as its ABI requires. */
#pragma once

#include "base/compiler.h"

enum object_kind {
    OBJECT_NONE, /* a spare request, kept with its index for reuse */
    OBJECT_COMM,
    OBJECT_DATATYPE,
    OBJECT_ERRHANDLER,
    OBJECT_FILE,
    OBJECT_GROUP,
    OBJECT_INFO,
    OBJECT_MESSAGE,
    OBJECT_OP,
    OBJECT_REQUEST,
    OBJECT_SESSION,
    OBJECT_WINDOW,
};

struct object {
    uint32_t index;
    uint32_t kind;
    int64_t references;
    void (*destroy)(struct object *object); /* never called for a predefined object */
};

enum {
    HANDLE_PREDEFINED_LIMIT = 1024,
    HANDLE_FIRST_USER = 4096, /* the standard ABI reserves the values below */
    HANDLE_PAGE = 8192,
    HANDLE_LIMIT = 1 << 26,
};

extern HIDDEN struct object *handle_first_page[HANDLE_PAGE];
struct object *object_find_far(uint64_t index);

/* NULL unless `index` names a live object of that kind. */
static inline void *object_find(uint64_t index, enum object_kind kind) {
    struct object *object =
        likely(index < HANDLE_PAGE) ? handle_first_page[index] : object_find_far(index);
    return likely(object && object->kind == kind) ? object : NULL;
}

/* Gives the object an index and one reference. */
int object_init(struct object *object, enum object_kind kind, void (*destroy)(struct object *));
/* The same for `size` new, zeroed bytes that start with a struct object, and that free() takes
 * back. NULL means MPI_ERR_NO_MEM, which has been explained; `what` is for that, as in "a
 * datatype". */
void *object_allocate(size_t size, enum object_kind kind, void (*destroy)(struct object *),
                      const char *what);
void object_init_predefined(struct object *object, enum object_kind kind, uint32_t index);
/* Frees the index alone. */
void object_forget(struct object *object);
/* Walks the table: the first object at or after `*index`, which moves past it; NULL at the end. */
struct object *object_next(uint32_t *index);
/* Frees the index, then calls `destroy`. */
void object_destroy(struct object *object);
/* Frees the table, at the end of the process's use of MPI. */
void objects_finalize(void);

static inline void object_retain(struct object *object) {
    object->references++;
}

static inline void object_release(struct object *object) {
    if (unlikely(--object->references == 0)) object_destroy(object);
}
