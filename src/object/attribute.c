/* Keyvals and attributes.
 *
 * A callback may set and delete attributes, on the same object too, and other threads run during
 * it. So no pointer into a list is kept across one: the attribute is looked up again. */
#include "object/attribute.h"

#include "memory/range_tree.h"

#include <stdlib.h>
#include <string.h>

struct keyval {
    int number;
    enum object_kind kind;
    bool freed;         /* by the program; the number stays valid while attributes have it */
    int64_t references; /* the program's, and one for each attribute */
    struct callback copy, delete;
};

struct attribute {
    struct attribute *older, *newer;
    struct range key; /* [number, number + 1); this tree needs no memory that could run out */
    int number;
    struct keyval *keyval; /* NULL if predefined */
    enum attribute_form form;
    bool deleting; /* its delete callback is running */
    intptr_t value;
    int int_value; /* what C reads an ATTRIBUTE_INT through */
};

static struct {
    struct attribute_slot {
        struct keyval *keyval;
        int next_free; /* if `keyval` is NULL */
    } * slots;
    int capacity, count;
    int first_free; /* `capacity` if none is */
} table;

static const char *kind_name(enum object_kind kind) {
    return kind == OBJECT_COMM ? "communicators" : kind == OBJECT_WINDOW ? "windows" : "datatypes";
}

static bool table_grow(void) {
    int capacity = table.capacity ? 2 * table.capacity : 16;
    struct attribute_slot *slots = reallocarray(table.slots, (size_t)capacity, sizeof *slots);
    if (!slots) return false;
    for (int i = table.capacity; i < capacity; i++) slots[i] = (struct attribute_slot){NULL, i + 1};
    table.slots = slots;
    table.capacity = capacity;
    return true;
}

int keyval_create(enum object_kind kind, struct callback copy, struct callback delete,
                  int *keyval) {
    if (table.count == table.capacity && !table_grow()) return error_no_memory("a keyval");
    struct keyval *made = malloc(sizeof *made);
    if (!made) return error_no_memory("a keyval");
    *keyval = KEYVAL_FIRST_USER + table.first_free;
    *made = (struct keyval){*keyval, kind, .references = 1, .copy = copy, .delete = delete};
    table.slots[table.first_free].keyval = made;
    table.first_free = table.slots[table.first_free].next_free;
    table.count++;
    return MPI_SUCCESS;
}

static void keyval_release(struct keyval *keyval) {
    if (!keyval || --keyval->references > 0) return;
    int slot = keyval->number - KEYVAL_FIRST_USER;
    free(keyval);
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the table outlives its last keyval */
    table.slots[slot] = (struct attribute_slot){NULL, table.first_free};
    table.first_free = slot;
    if (--table.count > 0) return;
    free(table.slots);
    memset(&table, 0, sizeof table);
}

static enum object_kind predefined_kind(int number) {
    if (number >= MPI_TAG_UB && number <= MPIX_FT) return OBJECT_COMM;
    return number >= MPI_WIN_BASE && number <= MPI_WIN_MODEL ? OBJECT_WINDOW : OBJECT_NONE;
}

static int keyval_find(enum object_kind kind, int number, struct keyval **found) {
    if (predefined_kind(number) == kind)
        return error_raise(MPI_ERR_KEYVAL, "the keyval is predefined, so it can only be read");
    bool in_table = number >= KEYVAL_FIRST_USER && number - KEYVAL_FIRST_USER < table.capacity;
    *found = in_table ? table.slots[number - KEYVAL_FIRST_USER].keyval : NULL;
    if (!*found)
        return error_raise(MPI_ERR_KEYVAL, "%d is not a keyval for %s; was it freed?", number,
                           kind_name(kind));
    if ((*found)->kind != kind)
        return error_raise(MPI_ERR_KEYVAL, "keyval %d was made for %s, not for %s", number,
                           kind_name((*found)->kind), kind_name(kind));
    return MPI_SUCCESS;
}

int keyval_free(enum object_kind kind, int *keyval) {
    struct keyval *found;
    TRY(keyval_find(kind, *keyval, &found));
    /* Libraries free a keyval in its delete callback, which runs once for each attribute. */
    if (!found->freed) {
        found->freed = true;
        keyval_release(found);
    }
    *keyval = MPI_KEYVAL_INVALID;
    return MPI_SUCCESS;
}

void keyvals_finalize(void) {
    for (int slot = 0; slot < table.capacity; slot++) {
        struct keyval *keyval = table.slots[slot].keyval;
        if (!keyval || keyval->freed) continue;
        keyval->freed = true;
        keyval_release(keyval);
    }
}

static struct attribute *attribute_find(const struct attributes *list, int number) {
    struct range *key = range_covering(list->by_keyval, (uintptr_t)number, (uintptr_t)number + 1);
    return key ? container_of(key, struct attribute, key) : NULL;
}

static struct attribute *attribute_new(int number, struct keyval *keyval) {
    struct attribute *attribute = malloc(sizeof *attribute);
    if (!attribute) return NULL;
    *attribute =
        (struct attribute){.key = {.start = (uintptr_t)number, .end = (uintptr_t)number + 1},
                           .number = number,
                           .keyval = keyval};
    if (keyval) keyval->references++;
    return attribute;
}

static void attribute_store(struct attribute *attribute, intptr_t value, enum attribute_form form) {
    attribute->form = form;
    attribute->int_value = (int)value;
    attribute->value = form == ATTRIBUTE_INT ? (int)value : value;
}

static void attribute_push(struct attributes *list, struct attribute *attribute) {
    attribute->older = list->newest;
    attribute->newer = NULL;
    if (list->newest) list->newest->newer = attribute;
    list->newest = attribute;
    range_insert(&list->by_keyval, &attribute->key);
}

static void attribute_unlink(struct attributes *list, struct attribute *attribute) {
    if (attribute == list->newest)
        list->newest = attribute->older;
    else
        attribute->newer->older = attribute->older;
    if (attribute->older) attribute->older->newer = attribute->newer;
    range_remove(&list->by_keyval, &attribute->key);
}

static void attribute_free(struct attribute *attribute) {
    keyval_release(attribute->keyval);
    free(attribute);
}

static void attribute_remove(struct attributes *list, struct attribute *attribute) {
    attribute_unlink(list, attribute);
    attribute_free(attribute);
}

static intptr_t attribute_read(const struct attribute *attribute, enum attribute_form form) {
    if (form == ATTRIBUTE_INT) return (int)attribute->value;
    if (form == ATTRIBUTE_AINT || attribute->form == ATTRIBUTE_POINTER) return attribute->value;
    return attribute->form == ATTRIBUTE_INT ? (intptr_t)&attribute->int_value
                                            : (intptr_t)&attribute->value;
}

static intptr_t value_for(const struct callback *callback, const struct attribute *attribute) {
    return attribute_read(attribute, callback->language->attribute_form);
}

static int callback_failed(int code, const char *which, int number) {
    return error_raise(code, "the %s callback of keyval %d returned error %d", which, number, code);
}

static int remove_with_callback(struct attributes *list, struct object *owner, int number) {
    struct attribute *attribute = attribute_find(list, number);
    if (!attribute) return MPI_SUCCESS;
    if (attribute->keyval && attribute->keyval->delete.function && !attribute->deleting) {
        struct callback delete = attribute->keyval->delete;
        attribute->deleting = true;
        int code = delete.language->call_attribute_delete(&delete, owner, number,
                                                          value_for(&delete, attribute));
        attribute = attribute_find(list, number);
        if (code && attribute) attribute->deleting = false;
        if (code) return callback_failed(code, "delete", number);
        if (!attribute || !attribute->deleting) return MPI_SUCCESS; /* removed or replaced */
    }
    attribute_remove(list, attribute);
    return MPI_SUCCESS;
}

int attribute_set(struct attributes *list, struct object *owner, int keyval, intptr_t value,
                  enum attribute_form form) {
    struct keyval *found;
    TRY(keyval_find(owner->kind, keyval, &found));
    /* Made first, so that a failure leaves the old value. */
    struct attribute *attribute = attribute_new(keyval, found);
    if (!attribute) return error_no_memory("an attribute");
    attribute_store(attribute, value, form);
    int error = remove_with_callback(list, owner, keyval);
    if (error) {
        attribute_free(attribute);
        return error;
    }
    struct attribute *set_meanwhile = attribute_find(list, keyval);
    if (set_meanwhile) attribute_remove(list, set_meanwhile);
    attribute_push(list, attribute);
    return MPI_SUCCESS;
}

int attribute_set_predefined(struct attributes *list, int keyval, intptr_t value,
                             enum attribute_form form) {
    struct attribute *attribute = attribute_find(list, keyval);
    if (!attribute) {
        attribute = attribute_new(keyval, NULL);
        if (!attribute) return error_no_memory("an attribute");
        attribute_push(list, attribute);
    }
    attribute_store(attribute, value, form);
    return MPI_SUCCESS;
}

int attribute_get(struct attributes *list, struct object *owner, int keyval, void *value,
                  bool *found, enum attribute_form form) {
    struct keyval *known;
    if (predefined_kind(keyval) != owner->kind) TRY(keyval_find(owner->kind, keyval, &known));
    const struct attribute *attribute = attribute_find(list, keyval);
    *found = attribute != NULL;
    if (attribute) memcpy(value, &(intptr_t){attribute_read(attribute, form)}, sizeof(intptr_t));
    return MPI_SUCCESS;
}

int attribute_delete(struct attributes *list, struct object *owner, int keyval) {
    struct keyval *found;
    TRY(keyval_find(owner->kind, keyval, &found));
    return remove_with_callback(list, owner, keyval);
}

/* Fills in `copy`, whose keyval is set, if the old object has that attribute and passes it on. */
static int copy_value(struct attributes *from, struct object *old_owner, struct attribute *copy,
                      bool *keep) {
    const struct attribute *old = attribute_find(from, copy->number);
    const struct callback *callback = &copy->keyval->copy;
    *keep = old != NULL;
    if (!old) return MPI_SUCCESS;
    attribute_store(copy, old->value, old->form);
    if (callback->function == CALLBACK_DUP) return MPI_SUCCESS;
    intptr_t given = value_for(callback, old), value = 0;
    int code = callback->language->call_attribute_copy(callback, old_owner, copy->number, given,
                                                       &value, keep);
    if (code) return callback_failed(code, "copy", copy->number);
    /* A value that comes back unchanged may point into the old attribute, so it keeps its form. */
    if (*keep && value != given) attribute_store(copy, value, callback->language->attribute_form);
    return MPI_SUCCESS;
}

int attributes_copy(struct attributes *from, struct object *old_owner, struct attributes *to,
                    struct object *new_owner) {
    struct attributes pending = {0}; /* reversed, so that the oldest is copied first */
    int error = MPI_SUCCESS;
    for (const struct attribute *old = from->newest; old && !error; old = old->older) {
        if (!old->keyval || !old->keyval->copy.function) continue;
        struct attribute *copy = attribute_new(old->number, old->keyval);
        if (copy)
            attribute_push(&pending, copy);
        else
            error = error_no_memory("an attribute");
    }
    while (pending.newest) {
        struct attribute *copy = pending.newest;
        bool keep = false;
        if (!error) error = copy_value(from, old_owner, copy, &keep);
        attribute_unlink(&pending, copy);
        if (error || !keep)
            attribute_free(copy);
        else
            attribute_push(to, copy);
    }
    if (error && attributes_delete_all(to, new_owner)) attributes_discard(to);
    return error;
}

int attributes_delete_all(struct attributes *list, struct object *owner) {
    while (list->newest) TRY(remove_with_callback(list, owner, list->newest->number));
    return MPI_SUCCESS;
}

void attributes_discard(struct attributes *list) {
    while (list->newest) attribute_remove(list, list->newest);
}
