#include "memory/gpu/ipc.h"

#include "base/report.h"
#include "progress/event.h"

#include <stdlib.h>

enum { IMPORT_LIMIT = 256 };

struct gpu_import {
    struct list node;
    struct sluice_peer owner;
    struct gpu_export export;
    struct gpu_context *context;
    uint64_t life;
    char *base; /* NULL if the driver has refused, which it would do again */
    int users;
    int64_t idle_since_ns;
};

static struct {
    pthread_mutex_t lock; /* for the list and its entries; taken before a context's */
    struct list all;      /* least recently used first */
    int count;
} imports = {.lock = PTHREAD_MUTEX_INITIALIZER, .all = LIST_INITIALIZER(imports.all)};

bool gpu_export(struct sluice_memory memory, const void *address, struct gpu_export *export) {
    struct gpu_allocation allocation;
    gpu_driver->inspect(address, &allocation);
    if (!allocation.is_shareable) return false;
    *export = (struct gpu_export){.id = allocation.id,
                                  .base = (uintptr_t)allocation.base,
                                  .size = allocation.size,
                                  .offset = (const char *)address - allocation.base};
    struct gpu_context *context = gpu_enter(memory);
    bool is_exported = gpu_driver->export_memory(allocation.base, &export->handle);
    gpu_leave(context);
    return is_exported;
}

static struct gpu_import *import_at(struct list *node) {
    return container_of(node, struct gpu_import, node);
}

static void close_import(struct gpu_import *import) {
    if (import->base && gpu_enter_life(import->context, import->life)) {
        gpu_driver->close_import(import->base);
        gpu_leave(import->context);
    }
    list_remove(&import->node);
    imports.count--;
    free(import);
}

static bool is_from(const struct gpu_import *import, struct sluice_peer owner) {
    return import->owner.job == owner.job && import->owner.rank == owner.rank;
}

/* Also closes what this allocation has replaced, since the driver may refuse to map both. */
static struct gpu_import *find(struct gpu_context *context, uint64_t life, struct sluice_peer owner,
                               const struct gpu_export *export) {
    struct gpu_import *found = NULL;
    list_for_each (node, &imports.all) {
        struct gpu_import *each = import_at(node);
        bool is_owners = is_from(each, owner);
        bool overlaps = each->export.base < export->base + export->size &&
                        export->base < each->export.base + each->export.size;
        bool is_same = is_owners && each->export.id == export->id;
        if (is_same && each->context == context && each->life == life)
            found = each;
        else if (!each->users &&
                 ((is_owners && overlaps && !is_same) || imports.count > IMPORT_LIMIT))
            close_import(each);
    }
    return found;
}

static char *try_to_map(struct sluice_memory memory, const struct gpu_export *export,
                        bool is_last_try) {
    struct gpu_context *context = gpu_enter(memory);
    char *base = gpu_driver->import_memory(&export->handle, is_last_try);
    gpu_leave(context);
    return base;
}

/* The cache itself may be why the driver refuses. Only one context of a device may map a process's
 * memory, and a mapping of a small allocation covers its neighbours' addresses too. */
static char *map(struct sluice_memory memory, struct sluice_peer owner,
                 const struct gpu_export *export) {
    char *base = try_to_map(memory, export, false);
    if (base) return base;
    list_for_each (node, &imports.all) {
        struct gpu_import *each = import_at(node);
        if (each->base && !each->users && is_from(each, owner)) close_import(each);
    }
    return try_to_map(memory, export, true);
}

struct gpu_import *gpu_import_open(struct sluice_memory memory, struct sluice_peer owner,
                                   const struct gpu_export *export, char **address) {
    pthread_mutex_lock(&imports.lock);
    struct gpu_context *context = gpu_enter(memory);
    uint64_t life = context->life;
    gpu_leave(context);
    struct gpu_import *import = find(context, life, owner, export);
    if (import) {
        list_remove(&import->node);
    } else {
        import = allocate_or_abort(sizeof *import, "a mapping of another rank's GPU memory");
        *import = (struct gpu_import){
            .owner = owner, .export = *export, .context = context, .life = life};
        import->base = map(memory, owner, export);
        imports.count++;
    }
    list_append(&imports.all, &import->node);
    if (import->base) {
        import->users++;
        *address = import->base + export->offset;
    } else {
        import->idle_since_ns = clock_ns();
        import = NULL;
    }
    pthread_mutex_unlock(&imports.lock);
    return import;
}

void gpu_import_release(struct gpu_import *import) {
    pthread_mutex_lock(&imports.lock);
    import->users--;
    import->idle_since_ns = clock_ns();
    pthread_mutex_unlock(&imports.lock);
}

bool gpu_imports_close_idle(int64_t idle_ns) {
    pthread_mutex_lock(&imports.lock);
    list_for_each (node, &imports.all) {
        struct gpu_import *import = import_at(node);
        if (!import->users && clock_ns() - import->idle_since_ns >= idle_ns) close_import(import);
    }
    bool any_remains = imports.count > 0;
    pthread_mutex_unlock(&imports.lock);
    return any_remains;
}
