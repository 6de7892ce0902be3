/* Words for bad arguments, and the step from an error to its handler. */
#include "binding/binding.h"

#include "object/errhandler.h"

#include <inttypes.h>
#include <stdio.h>

static int handle(void *owner, int code) {
    if (owner == OWNER_CALLER) return code;
    if (owner == OWNER_FILE_NULL) return error_handle_file(NULL, code);
    struct object *object = owner;
    if (!object || object->kind != OBJECT_ERRHANDLER) return error_handle(object, code);
    struct errhandler *errhandler = owner;
    return errhandler_invoke(errhandler, errhandler->applies_to, NULL, code);
}

int fail(void *owner, int code) {
    call_end_lockless();
    /* Another thread may free the owner while this one waits for the other channels. */
    struct object *object = owner == OWNER_CALLER || owner == OWNER_FILE_NULL ? NULL : owner;
    if (object) object_retain(object);
    call_hold(WHOLE_PROCESS);
    code = handle(owner, code);
    if (object) object_release(object);
    call_leave();
    return error_out(code);
}

/* The tool interface has one code for all bad arguments. */
#define refuse(owner, class, ...)                                                                  \
    fail(owner, error_raise((owner) == OWNER_CALLER ? MPI_T_ERR_INVALID : (class), __VA_ARGS__))

int bad_function(void *owner) {
    return fail(owner, error_raise(MPI_ERR_UNSUPPORTED_OPERATION,
                                   "%s is another MPI library's extension, which Sluice does not "
                                   "have; build or run the program without the feature that "
                                   "calls it",
                                   current_call.name));
}

int bad_handle(void *owner, const char *name, enum object_kind kind, intptr_t handle) {
#define DESCRIBE(core, object_kind, type, null)                                                    \
    [object_kind] = {#type, "MPI_" #null, HANDLE_##null},
    static const struct {
        const char *type, *null;
        uint32_t null_index;
    } kinds[] = {FOR_EACH_HANDLE(DESCRIBE)};
    static const int classes[] = {
        [OBJECT_COMM] = MPI_ERR_COMM,
        [OBJECT_DATATYPE] = MPI_ERR_TYPE,
        [OBJECT_ERRHANDLER] = MPI_ERR_ERRHANDLER,
        [OBJECT_FILE] = MPI_ERR_FILE,
        [OBJECT_GROUP] = MPI_ERR_GROUP,
        [OBJECT_INFO] = MPI_ERR_INFO,
        [OBJECT_MESSAGE] = MPI_ERR_REQUEST,
        [OBJECT_OP] = MPI_ERR_OP,
        [OBJECT_REQUEST] = MPI_ERR_REQUEST,
        [OBJECT_SESSION] = MPI_ERR_SESSION,
        [OBJECT_WINDOW] = MPI_ERR_WIN,
    };
    uint64_t index = handle_to_index(handle, kind);
    if (index == kinds[kind].null_index)
        return refuse(owner, classes[kind], "%s is %s; pass a valid %s", name, kinds[kind].null,
                      kinds[kind].type);
    bool outlives_world =
        kind == OBJECT_INFO || kind == OBJECT_ERRHANDLER || kind == OBJECT_SESSION;
    if (!world_is_active() && !outlives_world && owner != OWNER_CALLER)
        return fail(owner, world_require());
    if (index == HANDLE_COMM_WORLD && kind == OBJECT_COMM)
        return refuse(owner, MPI_ERR_COMM,
                      "%s is MPI_COMM_WORLD, which exists only from MPI_Init to MPI_Finalize",
                      name);
    return refuse(owner, classes[kind],
                  "%s is %#" PRIxPTR ", which is not a live %s; check that it was set and has not "
                  "been freed",
                  name, (uintptr_t)handle, kinds[kind].type);
}

int bad_negative(void *owner, const char *name, int class, int64_t value) {
    return refuse(owner, class, "%s is %" PRId64 "; it must not be negative", name, value);
}

int bad_rank(void *comm, const char *name, int class, int value) {
    const struct comm *ranks = comm;
    return refuse(comm, class, "%s is %d; the %s has ranks 0 to %d", name, value,
                  team_is_inter(&ranks->messages) ? "remote group" : "communicator",
                  peers(ranks) - 1);
}

int bad_buffer(void *owner, const char *name, const void *buffer) {
    if (buffer == MPI_IN_PLACE)
        return refuse(owner, MPI_ERR_BUFFER,
                      "%s is MPI_IN_PLACE, which is not allowed here; pass a buffer", name);
    return refuse(owner, MPI_ERR_BUFFER, "%s is NULL, but its count is not zero; pass a buffer",
                  name);
}

int bad_narrowing(void *owner, const char *name, int64_t value) {
    return refuse(owner, MPI_ERR_VALUE_TOO_LARGE,
                  "%s would be %" PRId64 ", which does not fit an int; call %s_c", name, value,
                  current_call.name);
}

int bad_present(void *owner, const char *name) {
    return refuse(owner, MPI_ERR_ARG, "%s is NULL; pass an address", name);
}

int bad_real_status(void *owner, const char *name) {
    return refuse(owner, MPI_ERR_ARG, "%s is NULL or MPI_STATUS_IGNORE; pass a status", name);
}

int bad_committed(void *owner, const char *name) {
    return refuse(owner, MPI_ERR_TYPE, "%s is not committed; call MPI_Type_commit first", name);
}

int bad_topological(void *owner, const char *name) {
    return refuse(owner, MPI_ERR_TOPOLOGY,
                  "%s has no topology; make it with MPI_Cart_create or a graph constructor", name);
}

int bad_memory(void *owner, const char *name) {
    return fail(owner, error_no_memory(name));
}

const char *element_name(char text[ELEMENT_NAME_SIZE], const char *name, int64_t index) {
    snprintf(text, ELEMENT_NAME_SIZE, "%s[%" PRId64 "]", name, index);
    return text;
}
