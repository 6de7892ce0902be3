/* Opening and closing, and the calls that treat the file as a whole. Rank 0 alone creates, resizes
 * and deletes, between two agreements, so that every member sees one outcome. */
#include "io/file.h"

#include "base/report.h"
#include "comm/comm.h"
#include "comm/faults.h"
#include "config/parameters.h"
#include "io/access.h"
#include "io/agreement.h"
#include "io/hints.h"
#include "io/representation.h"
#include "io/shared.h"
#include "io/storage.h"
#include "io/worker.h"
#include "p2p/p2p.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* It is written under the whole process. */
static struct list open_files = LIST_INITIALIZER(open_files);

static bool is_first(const struct file *file) {
    return file_team(file)->rank == 0;
}

static int check_mode(int mode) {
    enum {
        DIRECTIONS = MPI_MODE_RDONLY | MPI_MODE_WRONLY | MPI_MODE_RDWR,
        OTHERS = MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_DELETE_ON_CLOSE | MPI_MODE_UNIQUE_OPEN |
                 MPI_MODE_SEQUENTIAL | MPI_MODE_APPEND,
    };
    if (mode & ~(DIRECTIONS | OTHERS))
        return error_raise(MPI_ERR_AMODE, "amode has bits that are no file's MPI_MODE_ constants");
    if (__builtin_popcount(mode & DIRECTIONS) != 1)
        return error_raise(MPI_ERR_AMODE, "amode needs exactly one of MPI_MODE_RDONLY, "
                                          "MPI_MODE_WRONLY and MPI_MODE_RDWR");
    if (mode & MPI_MODE_RDONLY && mode & (MPI_MODE_CREATE | MPI_MODE_EXCL))
        return error_raise(MPI_ERR_AMODE, "MPI_MODE_RDONLY excludes MPI_MODE_CREATE and _EXCL");
    if (mode & MPI_MODE_RDWR && mode & MPI_MODE_SEQUENTIAL)
        return error_raise(MPI_ERR_AMODE, "MPI_MODE_SEQUENTIAL excludes MPI_MODE_RDWR");
    return MPI_SUCCESS;
}

static void destroy(struct object *object) {
    struct file *file = container_of(object, struct file, object);
    scope_close(&file->scope);
    free(file);
}

/* Local. A request that the program has yet to free keeps only the record. `is_idle` is as for
 * shared_state_close(). */
static int release_resources(struct file *file, bool is_idle) {
    int error = shared_state_close(file, is_idle);
    if (file->split_flags) request_destroy(file->split_request);
    storage_close(file);
    view_release(&file->view);
    comm_release(file->comm);
    free(file->aggregators);
    free(file->delete_path);
    free(file->name);
    list_remove(&file->node);
    if (list_is_empty(&open_files)) workspace_trim();
    file->comm = NULL;
    return error;
}

static int prepare(struct file *file, const char *name) {
    TRY(check_mode(file->mode));
    file->name = strdup(name);
    if (!file->name) return error_no_memory("a file's name");
    char label[MPI_MAX_OBJECT_NAME];
    snprintf(label, sizeof label, "file \"%s\"", name);
    comm_set_name(file->comm, label);
    TRY(hints_init(file));
    return view_init(&file->view, file->mode, 0, datatype_byte, datatype_byte, "native");
}

static int open_here(struct file *file, const struct info *info) {
    int mode = file->mode;
    int flags = mode & MPI_MODE_RDONLY ? O_RDONLY : mode & MPI_MODE_WRONLY ? O_WRONLY : O_RDWR;
    if (is_first(file) && mode & MPI_MODE_CREATE)
        flags |= O_CREAT | (mode & MPI_MODE_EXCL ? O_EXCL : 0);
    bool sets_layout = flags & O_CREAT && hints_ask_for_layout(info);
    if (sets_layout) flags |= OPEN_WITHOUT_LAYOUT;
    TRY(storage_open(file, flags, hints_permissions(info)));
    if (is_first(file)) hints_fit_to_stripes(file, info, sets_layout);
    if (mode & MPI_MODE_APPEND) TRY(storage_size(file, &file->position));
    if (!is_first(file) || !(mode & MPI_MODE_DELETE_ON_CLOSE)) return MPI_SUCCESS;
    /* The program may change its directory before it closes the file. */
    const char *path = storage_path(file->name);
    char *directory = *path == '/' ? strdup("") : get_current_dir_name();
    if (!directory || asprintf(&file->delete_path, "%s/%s", directory, path) < 0)
        file->delete_path = NULL;
    free(directory);
    return file->delete_path ? MPI_SUCCESS : storage_error("find the directory of", file->name);
}

static int open_everywhere(struct file *file, const char *name, const struct info *info) {
    TRY(file_agree_on(file, prepare(file, name), "amode", file->mode));
    TRY(file_agree(file, is_first(file) ? open_here(file, info) : MPI_SUCCESS));
    TRY(file_agree(file, is_first(file) ? MPI_SUCCESS : open_here(file, info)));
    TRY(hints_update(file, info));
    TRY(shared_state_open(file));
    if (!(file->mode & MPI_MODE_APPEND)) return MPI_SUCCESS;
    if (is_first(file)) shared_pointer_set(file, file->position);
    return file_agree(file, MPI_SUCCESS);
}

int file_open(struct comm *comm, const char *name, int mode, const struct info *info,
              struct file **result) {
    if (team_is_inter(&comm->messages))
        return error_raise(MPI_ERR_COMM,
                           "a file needs an intracommunicator; use MPI_Intercomm_merge");
    struct file *file = malloc(sizeof *file);
    if (!file) return error_no_memory("a file");
    *file = (struct file){.fd = -1, .mode = mode};
    int error = scope_init(&file->scope, OBJECT_FILE, destroy, errhandler_for_files());
    if (error) {
        free(file);
        return error;
    }
    list_init(&file->operations);
    list_init(&file->independents);
    list_append(&open_files, &file->node);
    error = comm_dup_private(comm, FIRST_CHANNEL, &file->comm);
    if (!error) error = open_everywhere(file, name, info);
    if (error) {
        release_resources(file, false);
        object_release(&file->object);
    } else {
        *result = file;
    }
    return error;
}

static int delete_if_asked(struct file *file) {
    char *path = file->delete_path;
    file->delete_path = NULL;
    int error = path ? file_delete(path) : MPI_SUCCESS;
    free(path);
    return error;
}

/* After a failure the handle stays, for the error handler, and can only be closed again. */
int file_close(struct file **handle) {
    struct file *file = *handle;
    TRY(file_check_no_split(file));
    TRY(file_drain(file));
    /* After a death the agreement below is no barrier, and others may still need this rank. */
    if (parameters.mpi_ft_enable) TRY(comm_meet_survivors(file->comm, &(int){0}));
    int error = file_agree(file, storage_close(file));
    if ((!error || error_halts(error)) && file->mode & MPI_MODE_DELETE_ON_CLOSE)
        error = file_agree(file, delete_if_asked(file));
    if (error && !error_halts(error)) return error;
    TRY(release_resources(file, !error));
    /* Copies of the handle must not find the record that a request keeps. */
    if (file->object.references > 1) file->object.kind = OBJECT_NONE;
    object_release(&file->object);
    *handle = NULL;
    return error;
}

void files_finalize(void) {
    list_for_each (node, &open_files) {
        struct file *file = container_of(node, struct file, node);
        int error = file_drain(file);
        if (error) { /* its requests still use the record */
            report_warning("finalize", "%s", error_sentence(error));
            continue;
        }
        delete_if_asked(file);
        release_resources(file, false);
        object_release(&file->object);
    }
    io_worker_stop();
    representations_finalize();
}

static int change_size(struct file *file, int64_t size, int (*change)(struct file *, int64_t)) {
    TRY(file_check_mode(file, IO_WRITE | IO_AT));
    int error =
        size < 0 ? error_raise(MPI_ERR_ARG, "the size %" PRId64 " is negative", size) : MPI_SUCCESS;
    TRY(file_agree_on(file, error, "the size", size));
    return file_agree(file, is_first(file) ? change(file, size) : MPI_SUCCESS);
}

int file_set_size(struct file *file, int64_t size) {
    return change_size(file, size, storage_resize);
}

int file_preallocate(struct file *file, int64_t size) {
    return change_size(file, size, storage_reserve);
}

/* The standard counts this as a read of the whole file, so in atomic mode it takes its turn. */
int file_get_size(struct file *file, int64_t *size) {
    if (!file->atomic) return storage_size(file, size);
    TRY(atomic_mode_lock(file));
    int error = storage_size(file, size), unlock_error = atomic_mode_unlock(file);
    return error ? error : unlock_error;
}

int file_sync(struct file *file) {
    TRY(file_check_no_split(file));
    TRY(file_drain(file));
    return file_agree(file, storage_sync(file));
}

int file_set_atomicity(struct file *file, bool atomic) {
    TRY(file_agree_on(file, MPI_SUCCESS, "the flag", atomic));
    file->atomic = atomic;
    return MPI_SUCCESS;
}
