/* The handle table: pages of slots that never move, so that a look-up needs no lock.
 *
 * Free indexes lie on a stack under a mutex. Each channel keeps a few at hand, so that threads
 * which make and free requests seldom meet there. */
#include "object/object.h"

#include "base/error.h"

#include <stdlib.h>
#include <string.h>

enum { PAGE_COUNT = HANDLE_LIMIT / HANDLE_PAGE, INDEX_BATCH = 32 };

/* One channel's free indexes, and its objects that wait to be destroyed. It is under that channel's
 * lock. */
struct table_part {
    OWN_LINE int count;
    uint32_t indexes[2 * INDEX_BATCH];
    struct object *doomed;
    struct task destruction;
};

struct object *handle_first_page[HANDLE_PAGE];

static struct {
    /* A page is made before any of its handles, which reach other threads only through the
     * program's own synchronisation or a lock. The first is unused. */
    struct object **far_pages[PAGE_COUNT];
    struct table_part parts[CHANNEL_LIMIT];

    OWN_LINE pthread_mutex_t mutex; /* for the rest */
    uint32_t used;                  /* indexes from HANDLE_FIRST_USER that have been given out */
    uint32_t *free_indexes;         /* has room for all of them */
    uint32_t free_count, free_capacity;
} table;

static struct object **slot_of(uint32_t index) {
    return index < HANDLE_PAGE ? &handle_first_page[index]
                               : &table.far_pages[index / HANDLE_PAGE][index % HANDLE_PAGE];
}

struct object *object_find_far(uint64_t index) {
    return index < HANDLE_LIMIT && table.far_pages[index / HANDLE_PAGE] ? *slot_of(index) : NULL;
}

static int add_batch(void) {
    uint32_t first = HANDLE_FIRST_USER + table.used;
    if (first == HANDLE_LIMIT)
        return error_raise(MPI_ERR_NO_MEM,
                           "%d MPI objects exist, which is the limit; complete requests, and free "
                           "the objects that are no longer needed",
                           HANDLE_LIMIT);
    if (table.used == table.free_capacity) {
        uint32_t capacity = 2 * table.free_capacity + INDEX_BATCH;
        uint32_t *grown = reallocarray(table.free_indexes, capacity, sizeof *grown);
        if (!grown) return error_no_memory("handles");
        table.free_indexes = grown;
        table.free_capacity = capacity;
    }
    if (first % HANDLE_PAGE == 0) {
        table.far_pages[first / HANDLE_PAGE] = calloc(HANDLE_PAGE, sizeof(struct object *));
        if (!table.far_pages[first / HANDLE_PAGE]) return error_no_memory("handles");
    }
    for (uint32_t i = INDEX_BATCH; i > 0; i--)
        table.free_indexes[table.free_count++] = first + i - 1;
    table.used += INDEX_BATCH;
    return MPI_SUCCESS;
}

static NOINLINE int take_batch(struct table_part *part) {
    pthread_mutex_lock(&table.mutex);
    int error = table.free_count ? MPI_SUCCESS : add_batch();
    if (!error) {
        table.free_count -= INDEX_BATCH;
        for (; part->count < INDEX_BATCH; part->count++)
            part->indexes[part->count] = table.free_indexes[table.free_count + part->count];
    }
    pthread_mutex_unlock(&table.mutex);
    return error;
}

static NOINLINE void return_batch(struct table_part *part) {
    pthread_mutex_lock(&table.mutex);
    while (part->count > INDEX_BATCH)
        table.free_indexes[table.free_count++] = part->indexes[--part->count];
    pthread_mutex_unlock(&table.mutex);
}

int object_init(struct object *object, enum object_kind kind, void (*destroy)(struct object *)) {
    struct table_part *part = &table.parts[call_channel()];
    if (unlikely(part->count == 0)) TRY(take_batch(part));
    *object = (struct object){
        .index = part->indexes[--part->count], .kind = kind, .references = 1, .destroy = destroy};
    *slot_of(object->index) = object;
    return MPI_SUCCESS;
}

void *object_allocate(size_t size, enum object_kind kind, void (*destroy)(struct object *),
                      const char *what) {
    /* glibc's calloc() passes over the thread's cache, and so takes a lock. */
    struct object *object = malloc(size);
    if (object) explicit_bzero(object, size);
    int error = object ? object_init(object, kind, destroy) : error_no_memory(what);
    if (!error) return object;
    free(object);
    return NULL;
}

void object_init_predefined(struct object *object, enum object_kind kind, uint32_t index) {
    *object = (struct object){.index = index, .kind = kind, .is_predefined = true};
    handle_first_page[index] = object;
}

void object_forget(struct object *object) {
    *slot_of(object->index) = NULL;
    if (object->index < HANDLE_FIRST_USER) return;
    struct table_part *part = &table.parts[call_channel()];
    if (unlikely(part->count == LENGTH_OF(part->indexes))) return_batch(part);
    part->indexes[part->count++] = object->index;
}

static void destroy_doomed(struct task *task) {
    struct table_part *part = container_of(task, struct table_part, destruction);
    for (struct object *object; (object = part->doomed);) {
        part->doomed = object->next_doomed;
        object->destroy(object);
    }
}

void objects_destroy_doomed(void) {
    for_each_channel (index, channels_open()) {
        task_cancel(&table.parts[index].destruction);
        destroy_doomed(&table.parts[index].destruction);
    }
}

void object_destroy(struct object *object) {
    object_forget(object);
    if (!object->destroy) return;
    if (call_holds_process()) return object->destroy(object);
    struct table_part *part = &table.parts[call_channel()];
    object->next_doomed = part->doomed;
    part->doomed = object;
    part->destruction.run = destroy_doomed;
    part->destruction.needs_process = true;
    task_schedule(&engines[call_channel()], &part->destruction);
}

struct object *object_next(uint32_t *index) {
    struct object *object = NULL;
    while (!object && *index < HANDLE_FIRST_USER + table.used) object = *slot_of((*index)++);
    return object;
}

void objects_finalize(void) {
    /* Info objects and error handlers may outlive MPI_Finalize. */
    uint32_t free_count = table.free_count;
    for (int index = 0; index < CHANNEL_LIMIT; index++) free_count += table.parts[index].count;
    if (free_count < table.used) return;
    for (uint32_t page = 1; page * HANDLE_PAGE < HANDLE_FIRST_USER + table.used; page++) {
        free(table.far_pages[page]);
        table.far_pages[page] = NULL;
    }
    for (int index = 0; index < CHANNEL_LIMIT; index++) table.parts[index].count = 0;
    free(table.free_indexes);
    table.free_indexes = NULL;
    table.used = table.free_count = table.free_capacity = 0;
}
