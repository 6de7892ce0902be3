/* The calls that move data: where in the view the data goes, and who moves it. */
#include "io/access.h"

#include "base/tolerate.h"
#include "coll/coll.h"
#include "coll/collective.h"
#include "io/agreement.h"
#include "io/representation.h"
#include "io/shared.h"

#include <inttypes.h>
#include <stdlib.h>

int file_check_mode(const struct file *file, int flags) {
    if (flags & IO_WRITE && file->mode & MPI_MODE_RDONLY)
        return error_raise(MPI_ERR_READ_ONLY, "\"%.256s\" was opened with MPI_MODE_RDONLY",
                           file->name);
    if (flags & IO_READ && file->mode & MPI_MODE_WRONLY)
        return error_raise(MPI_ERR_ACCESS, "\"%.256s\" was opened with MPI_MODE_WRONLY",
                           file->name);
    if (!(flags & IO_SHARED) && file->mode & MPI_MODE_SEQUENTIAL)
        return error_raise(MPI_ERR_UNSUPPORTED_OPERATION,
                           "\"%.256s\" was opened with MPI_MODE_SEQUENTIAL, which allows only the "
                           "_shared and _ordered accesses",
                           file->name);
    return MPI_SUCCESS;
}

int file_check_no_split(const struct file *file) {
    if (!file->split_flags) return MPI_SUCCESS;
    return error_raise(
        MPI_ERR_IO, "a split collective has begun on \"%.256s\"; call its _end first", file->name);
}

/* The members' data follows in the order of their ranks. The sum waits for every member, and so for
 * the shared accesses that each made before. */
static int advance_in_rank_order(struct file *file, int64_t size, int64_t *position) {
    struct team *team = file_team(file);
    struct datatype *word = datatype_named(HANDLE_INT64_T);
    int64_t through_here = 0, start[2] = {0, MPI_SUCCESS};
    TRY(file_drain(file));
    struct collective sum = {COLL_SCAN, .in.each = buffer_of(&size, 1, word),
                             .out.each = buffer_of(&through_here, 1, word),
                             .op = op_named(HANDLE_SUM)};
    TRY(collective_run(team, &sum, FORM_BLOCKING, NULL));
    if (team->rank == team->size - 1) start[1] = shared_pointer_add(file, through_here, &start[0]);
    TRY(coll_bcast(team, buffer_of(start, 2, word), team->size - 1));
    *position = start[0] + through_here - size;
    if (!start[1] || team->rank == team->size - 1) return (int)start[1];
    return error_raise((int)start[1],
                       "rank %d of the file's group could not move the shared pointer",
                       team->size - 1);
}

static int measure(const struct io_access *access, int64_t *size) {
    const struct file_view *view = &access->file->view;
    TRY(representation_size(view->representation, &access->user, size));
    if (*size % view->unit) tolerate("the data is not a whole number of the view's etypes");
    if (*size > 0 && view->tile->size == 0 && access->writing)
        return error_raise(MPI_ERR_TYPE, "the view's filetype is empty, so nothing can be written");
    if (representation_converts(view->representation, access->writing) ||
        *size == buffer_size(&access->user))
        return MPI_SUCCESS;
    return error_raise(MPI_ERR_CONVERSION,
                       "\"%s\" changes the size of the data, so it needs a conversion function",
                       view->representation->name);
}

static int stage(struct io_access *access, int64_t size) {
    const struct representation *representation = access->file->view.representation;
    int64_t unused;
    if (size == 0 || !representation_converts(representation, access->writing)) return MPI_SUCCESS;
    access->converted = malloc(size);
    if (!access->converted) return error_no_memory("converting a file's data");
    access->memory = buffer_of_bytes(access->converted, size);
    if (!access->writing) return MPI_SUCCESS;
    return representation_convert(representation, true, &access->user, access->converted, size,
                                  &unused);
}

/* Finds where the data goes, and moves the pointer past it. */
static int place(struct io_access *access, int flags, int64_t offset) {
    struct file *file = access->file;
    int64_t size = 0, position = 0;
    int error = measure(access, &size);
    if (!error) error = stage(access, size);
    if (flags & IO_SHARED && flags & IO_ALL)
        TRY(advance_in_rank_order(file, error ? 0 : size, &position));
    else if (flags & IO_SHARED && !error && size > 0)
        TRY(shared_pointer_add(file, size, &position));
    TRY(error);
    if (flags & IO_AT) TRY(view_position(&file->view, offset, &position));
    bool individual = !(flags & (IO_AT | IO_SHARED));
    if (individual) position = file->position;
    TRY(view_range_at(&file->view, position, size, &access->range));
    if (individual) file->position += access->range.end - access->range.begin;
    return MPI_SUCCESS;
}

static struct io_access access_of(struct file *file, int flags, struct buffer data) {
    object_retain(&data.type->object);
    return (struct io_access){file, flags & IO_WRITE, data, .memory = data};
}

int access_finish(struct io_access *access, int error, struct status *status) {
    int64_t bytes = access->moved;
    if (access->converted && access->writing) bytes = error ? 0 : buffer_size(&access->user);
    if (access->converted && !access->writing && !error)
        error = representation_convert(access->file->view.representation, false, &access->user,
                                       access->converted, access->moved, &bytes);
    if (status) {
        *status = STATUS_EMPTY;
        status->bytes = bytes;
    }
    free(access->converted);
    object_release(&access->user.type->object);
    return error;
}

/* All members must decide alike, so this uses only what all of them know. In atomic mode each
 * member moves its own data, under the lock. */
static bool may_aggregate(const struct file *file, int flags) {
    const struct file_hints *hints = &file->hints;
    int64_t choice = flags & IO_WRITE ? hints->aggregate_writes : hints->aggregate_reads;
    return flags & IO_ALL && file_team(file)->size > 1 && !file->atomic && choice != CHOICE_DISABLE;
}

static int check_access(const struct file *file, int flags) {
    TRY(file_check_mode(file, flags));
    return flags & IO_ALL ? file_check_no_split(file) : MPI_SUCCESS;
}

/* Programs rely on a collective access waiting for all members, as Open MPI's does. One that may be
 * aggregated has done that already. Passes on `error`. */
static int meet_members(struct file *file, int flags, int error) {
    if (!(flags & IO_ALL) || may_aggregate(file, flags)) return error;
    struct saved_sentence sentence;
    sentence_save(&sentence, error);
    TRY(file_agree(file, MPI_SUCCESS));
    return error ? error_raise(error, "%s", sentence.text) : MPI_SUCCESS;
}

/* `error` is the outcome of placing the access. */
static int run_to_end(struct io_access *access, int flags, int error, struct status *status) {
    if (may_aggregate(access->file, flags)) {
        struct request *request;
        TRY(io_request_start(access, IO_BLOCKING_COLLECTIVE, error, &request));
        return io_request_wait(request, status);
    }
    error = access_finish(access, error ? error : access_move_alone(access), status);
    return meet_members(access->file, flags, error);
}

int file_access(struct file *file, int flags, int64_t offset, struct buffer data,
                struct status *status) {
    TRY(check_access(file, flags));
    struct io_access access = access_of(file, flags, data);
    return run_to_end(&access, flags, place(&access, flags, offset), status);
}

static enum io_request_form nonblocking_form(const struct file *file, int flags) {
    return may_aggregate(file, flags) ? IO_COLLECTIVE : IO_INDEPENDENT;
}

int file_access_start(struct file *file, int flags, int64_t offset, struct buffer data,
                      struct request **request) {
    TRY(check_access(file, flags));
    struct io_access access = access_of(file, flags, data);
    int error = place(&access, flags, offset);
    if (error && !may_aggregate(file, flags)) return access_finish(&access, error, NULL);
    return io_request_start(&access, nonblocking_form(file, flags), error, request);
}

/* A program calls no _end after a _begin that has failed, so such a one does its whole part. */
int file_access_begin(struct file *file, int flags, int64_t offset, struct buffer data) {
    TRY(check_access(file, flags));
    struct io_access access = access_of(file, flags, data);
    int error = place(&access, flags, offset);
    if (error) return run_to_end(&access, flags, error, NULL);
    TRY(io_request_start(&access, nonblocking_form(file, flags), error, &file->split_request));
    file->split_flags = flags;
    return MPI_SUCCESS;
}

int file_access_end(struct file *file, int flags, struct status *status) {
    if (file->split_flags != flags)
        return error_raise(MPI_ERR_IO, "the matching _begin has not been called on \"%.256s\"",
                           file->name);
    file->split_flags = 0;
    return meet_members(file, flags, io_request_wait(file->split_request, status));
}

static int find_target(struct file *file, int64_t current, int64_t offset, int whence,
                       int64_t *position) {
    int64_t origin = whence == MPI_SEEK_CUR ? current : 0;
    if (whence == MPI_SEEK_END)
        TRY(view_end(file, &origin));
    else if (whence != MPI_SEEK_CUR && whence != MPI_SEEK_SET)
        return error_raise(MPI_ERR_ARG,
                           "whence must be MPI_SEEK_SET, MPI_SEEK_CUR or MPI_SEEK_END");
    if (__builtin_add_overflow(origin / file->view.unit, offset, &offset)) offset = INT64_MAX;
    int64_t target;
    TRY(view_position(&file->view, offset, &target));
    *position = target;
    return MPI_SUCCESS;
}

int file_seek(struct file *file, int64_t offset, int whence) {
    TRY(file_check_mode(file, IO_AT));
    return find_target(file, file->position, offset, whence, &file->position);
}

static int move_shared_pointer(struct file *file, int64_t offset, int whence) {
    int64_t position;
    TRY(shared_pointer_add(file, 0, &position));
    TRY(find_target(file, position, offset, whence, &position));
    shared_pointer_set(file, position);
    return MPI_SUCCESS;
}

int file_seek_shared(struct file *file, int64_t offset, int whence) {
    TRY(file_check_mode(file, IO_AT));
    /* The two arguments are compared as one number. The three values of whence are consecutive. */
    TRY(file_agree_on(file, MPI_SUCCESS, "the offset or whence",
                      (int64_t)((uint64_t)offset * 3 + whence)));
    return file_agree(file, file_team(file)->rank == 0 ? move_shared_pointer(file, offset, whence)
                                                       : MPI_SUCCESS);
}

int file_get_position(const struct file *file, int64_t *offset) {
    TRY(file_check_mode(file, IO_AT));
    *offset = file->position / file->view.unit;
    return MPI_SUCCESS;
}

int file_get_position_shared(struct file *file, int64_t *offset) {
    TRY(shared_pointer_add(file, 0, offset));
    *offset /= file->view.unit;
    return MPI_SUCCESS;
}
