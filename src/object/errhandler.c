/* Error handlers: who has which, and what happens when one is invoked. */
#include "object/errhandler.h"

#include "base/report.h"
#include "config/parameters.h"
#include "object/error_code.h"
#include "progress/call.h"

#include <stdlib.h>
#include <string.h>

struct errhandler errors_are_fatal, errors_abort, errors_return;

static struct errhandler *initial; /* NULL before the first initialisation */
static bool self_has_chosen;       /* the program has set a handler on MPI_COMM_SELF */
static struct scope file_null = {.object.kind = OBJECT_FILE, .errhandler = &errors_return};

AT_LOAD static void errhandlers_register(void) {
    object_init_predefined(&errors_are_fatal.object, OBJECT_ERRHANDLER, HANDLE_ERRORS_ARE_FATAL);
    object_init_predefined(&errors_abort.object, OBJECT_ERRHANDLER, HANDLE_ERRORS_ABORT);
    object_init_predefined(&errors_return.object, OBJECT_ERRHANDLER, HANDLE_ERRORS_RETURN);
}

static struct errhandler *errhandler_named(const char *name) {
    if (!strcasecmp(name, "mpi_errors_are_fatal")) return &errors_are_fatal;
    if (!strcasecmp(name, "mpi_errors_abort")) return &errors_abort;
    return strcasecmp(name, "mpi_errors_return") ? NULL : &errors_return;
}

int errhandlers_init(void) {
    initial = errhandler_named(parameters.mpi_initial_errhandler);
    if (initial) return MPI_SUCCESS;
    return error_raise(MPI_ERR_ARG,
                       "mpi_initial_errhandler is \"%s\"; use mpi_errors_are_fatal, "
                       "mpi_errors_abort or mpi_errors_return",
                       parameters.mpi_initial_errhandler);
}

struct errhandler *errhandler_initial(void) {
    if (initial) return initial;
    /* The parameters are not loaded yet, and loading them could be what failed. */
    const char *name = getenv("SLUICE_mpi_initial_errhandler");
    struct errhandler *named = name ? errhandler_named(name) : NULL;
    return named ? named : &errors_are_fatal;
}

struct errhandler *errhandler_for_files(void) {
    return file_null.errhandler;
}

void errhandlers_finalize(void) {
    scope_set_errhandler(NULL, &errors_return);
}

static const char *const scope_names[OBJECT_WINDOW + 1] = {[OBJECT_COMM] = "communicator",
                                                           [OBJECT_WINDOW] = "window",
                                                           [OBJECT_FILE] = "file",
                                                           [OBJECT_SESSION] = "session"};

static _Noreturn void end_job(const struct scope *scope, int code) {
    char text[MPI_MAX_ERROR_STRING];
    error_describe(code, text);
    const char *call = current_call.name ? current_call.name : "MPI";
    bool is_named = scope && scope->name[0];
    report_fatal(code > 0 && code < 256 ? code : 1, "%s%s%s: %s", call, is_named ? " on " : "",
                 is_named ? scope->name : "", text);
}

int errhandler_invoke(struct errhandler *errhandler, enum object_kind kind, struct object *object,
                      int code) {
    if (errhandler == &errors_return) return code;
    if (!errhandler->callback.function) end_job((struct scope *)object, code);
    struct callback callback = errhandler->callback; /* the handler may free itself */
    return callback.language->call_errhandler(&callback, kind, object, code);
}

/* Errors of no object belong to MPI_COMM_SELF. Before MPI 4.0 they belonged to MPI_COMM_WORLD, so
 * a program that has set a handler only there still gets them. */
static struct object *default_owner(void) {
    struct scope *self = object_find(HANDLE_COMM_SELF, OBJECT_COMM);
    struct scope *world = object_find(HANDLE_COMM_WORLD, OBJECT_COMM);
    bool is_older = self && world && !self_has_chosen && world->errhandler != self->errhandler;
    return (struct object *)(is_older ? world : self);
}

int error_handle(struct object *object, int code) {
    if (!object || !scope_names[object->kind]) object = default_owner();
    if (!object) return errhandler_invoke(errhandler_initial(), OBJECT_COMM, NULL, code);
    return errhandler_invoke(((struct scope *)object)->errhandler, object->kind, object, code);
}

int error_handle_file(struct file *file, int code) {
    if (file) return error_handle((struct object *)file, code);
    return errhandler_invoke(file_null.errhandler, OBJECT_FILE, NULL, code);
}

static void errhandler_destroy(struct object *object) {
    free(object);
}

int errhandler_create(enum object_kind kind, struct callback callback, struct errhandler **made) {
    if (!callback.function) return error_raise(MPI_ERR_ARG, "the handler function is NULL");
    struct errhandler *errhandler = object_allocate(sizeof *errhandler, OBJECT_ERRHANDLER,
                                                    errhandler_destroy, "an error handler");
    if (!errhandler) return MPI_ERR_NO_MEM;
    errhandler->applies_to = kind;
    errhandler->handles = 1;
    errhandler->callback = callback;
    *made = errhandler;
    return MPI_SUCCESS;
}

int errhandler_free(struct errhandler **errhandler) {
    if ((*errhandler)->applies_to != OBJECT_NONE) {
        if ((*errhandler)->handles == 0)
            return error_raise(MPI_ERR_ERRHANDLER, "the error handler has been freed already");
        (*errhandler)->handles--;
        object_release(&(*errhandler)->object);
    }
    *errhandler = NULL;
    return MPI_SUCCESS;
}

int errhandler_check(const struct errhandler *errhandler, enum object_kind kind) {
    if (errhandler->applies_to == OBJECT_NONE || errhandler->applies_to == kind) return MPI_SUCCESS;
    return error_raise(MPI_ERR_ERRHANDLER, "the error handler was made for a %s, not for a %s",
                       scope_names[errhandler->applies_to], scope_names[kind]);
}

int scope_init(struct scope *scope, enum object_kind kind, void (*destroy)(struct object *),
               struct errhandler *errhandler) {
    TRY(object_init(&scope->object, kind, destroy));
    object_retain(&errhandler->object);
    scope->errhandler = errhandler;
    scope->name[0] = '\0';
    return MPI_SUCCESS;
}

void scope_close(struct scope *scope) {
    object_release(&scope->errhandler->object);
}

int scope_set_errhandler(struct scope *scope, struct errhandler *errhandler) {
    if (!scope) scope = &file_null;
    TRY(errhandler_check(errhandler, scope->object.kind));
    object_retain(&errhandler->object);
    object_release(&scope->errhandler->object);
    scope->errhandler = errhandler;
    if (scope->object.index == HANDLE_COMM_SELF) self_has_chosen = true;
    return MPI_SUCCESS;
}

int scope_get_errhandler(struct scope *scope, struct errhandler **errhandler) {
    *errhandler = (scope ? scope : &file_null)->errhandler;
    object_retain(&(*errhandler)->object);
    (*errhandler)->handles++;
    return MPI_SUCCESS;
}

int scope_call_errhandler(struct scope *scope, int code) {
    if (scope)
        error_handle(&scope->object, code);
    else
        error_handle_file(NULL, code);
    return MPI_SUCCESS;
}

int scope_set_name(struct scope *scope, const char *name) {
    size_t length = strnlen(name, MPI_MAX_OBJECT_NAME - 1);
    while (length > 0 && name[length - 1] == ' ') length--; /* they do not count in MPI */
    memcpy(scope->name, name, length);
    scope->name[length] = '\0';
    return MPI_SUCCESS;
}
