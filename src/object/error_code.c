/* What error codes mean: the standard's classes, and those that the program adds. */
#include "object/error_code.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct standard_class {
    int class;
    const char *name, *meaning;
} standard_classes[] = {
#define CLASS(name, meaning)                                                                       \
    { name, #name, meaning }
    CLASS(MPI_SUCCESS, "no error"),
    CLASS(MPI_ERR_BUFFER, "invalid buffer"),
    CLASS(MPI_ERR_COUNT, "invalid count"),
    CLASS(MPI_ERR_TYPE, "invalid datatype"),
    CLASS(MPI_ERR_TAG, "invalid tag"),
    CLASS(MPI_ERR_COMM, "invalid communicator"),
    CLASS(MPI_ERR_RANK, "invalid rank"),
    CLASS(MPI_ERR_REQUEST, "invalid request"),
    CLASS(MPI_ERR_ROOT, "invalid root"),
    CLASS(MPI_ERR_GROUP, "invalid group"),
    CLASS(MPI_ERR_OP, "invalid operation"),
    CLASS(MPI_ERR_TOPOLOGY, "invalid topology"),
    CLASS(MPI_ERR_DIMS, "invalid dimensions"),
    CLASS(MPI_ERR_ARG, "invalid argument"),
    CLASS(MPI_ERR_UNKNOWN, "unknown error"),
    CLASS(MPI_ERR_TRUNCATE, "message truncated"),
    CLASS(MPI_ERR_OTHER, "error of no other class"),
    CLASS(MPI_ERR_INTERN, "internal error"),
    CLASS(MPI_ERR_PENDING, "the request is still pending"),
    CLASS(MPI_ERR_IN_STATUS, "the error is in a status"),
    CLASS(MPI_ERR_ACCESS, "permission denied"),
    CLASS(MPI_ERR_AMODE, "invalid access mode"),
    CLASS(MPI_ERR_ASSERT, "invalid assertion"),
    CLASS(MPI_ERR_BAD_FILE, "invalid file name"),
    CLASS(MPI_ERR_BASE, "invalid base address"),
    CLASS(MPI_ERR_CONVERSION, "a data conversion function failed"),
    CLASS(MPI_ERR_DISP, "invalid displacement"),
    CLASS(MPI_ERR_DUP_DATAREP, "the data representation is defined already"),
    CLASS(MPI_ERR_FILE_EXISTS, "the file exists"),
    CLASS(MPI_ERR_FILE_IN_USE, "the file is in use"),
    CLASS(MPI_ERR_FILE, "invalid file handle"),
    CLASS(MPI_ERR_INFO_KEY, "invalid info key"),
    CLASS(MPI_ERR_INFO_NOKEY, "no such info key"),
    CLASS(MPI_ERR_INFO_VALUE, "invalid info value"),
    CLASS(MPI_ERR_INFO, "invalid info object"),
    CLASS(MPI_ERR_IO, "input or output failed"),
    CLASS(MPI_ERR_KEYVAL, "invalid keyval"),
    CLASS(MPI_ERR_LOCKTYPE, "invalid lock type"),
    CLASS(MPI_ERR_NAME, "no such service name"),
    CLASS(MPI_ERR_NO_MEM, "out of memory"),
    CLASS(MPI_ERR_NOT_SAME, "arguments differ between processes"),
    CLASS(MPI_ERR_NO_SPACE, "no space left"),
    CLASS(MPI_ERR_NO_SUCH_FILE, "no such file"),
    CLASS(MPI_ERR_PORT, "invalid port"),
    CLASS(MPI_ERR_QUOTA, "quota exceeded"),
    CLASS(MPI_ERR_READ_ONLY, "the file is read-only"),
    CLASS(MPI_ERR_RMA_ATTACH, "the memory cannot be attached"),
    CLASS(MPI_ERR_RMA_CONFLICT, "conflicting accesses to a window"),
    CLASS(MPI_ERR_RMA_RANGE, "access outside the window"),
    CLASS(MPI_ERR_RMA_SHARED, "the memory cannot be shared"),
    CLASS(MPI_ERR_RMA_SYNC, "wrong synchronisation of one-sided calls"),
    CLASS(MPI_ERR_SERVICE, "invalid service name"),
    CLASS(MPI_ERR_SIZE, "invalid size"),
    CLASS(MPI_ERR_SPAWN, "processes could not be started"),
    CLASS(MPI_ERR_UNSUPPORTED_DATAREP, "unsupported data representation"),
    CLASS(MPI_ERR_UNSUPPORTED_OPERATION, "unsupported operation"),
    CLASS(MPI_ERR_WIN, "invalid window"),
    CLASS(MPI_ERR_RMA_FLAVOR, "wrong kind of window"),
    CLASS(MPI_ERR_PROC_ABORTED, "a process has aborted"),
    CLASS(MPI_ERR_VALUE_TOO_LARGE, "the value is too large to store"),
    CLASS(MPI_ERR_SESSION, "invalid session"),
    CLASS(MPI_ERR_ERRHANDLER, "invalid error handler"),
    CLASS(MPI_ERR_ABI, "ABI mismatch"),
    CLASS(MPIX_ERR_PROC_FAILED, "a process has died"),
    CLASS(MPIX_ERR_PROC_FAILED_PENDING, "a process that could match the receive has died"),
    CLASS(MPIX_ERR_REVOKED, "the communicator has been revoked"),
    CLASS(MPI_T_ERR_CANNOT_INIT, "the tool interface cannot be initialised"),
    CLASS(MPI_T_ERR_NOT_ACCESSIBLE, "not accessible now"),
    CLASS(MPI_T_ERR_NOT_INITIALIZED, "the tool interface is not initialised"),
    CLASS(MPI_T_ERR_NOT_SUPPORTED, "not supported"),
    CLASS(MPI_T_ERR_MEMORY, "out of memory"),
    CLASS(MPI_T_ERR_INVALID, "invalid argument"),
    CLASS(MPI_T_ERR_INVALID_INDEX, "invalid index"),
    CLASS(MPI_T_ERR_INVALID_ITEM, "invalid item"),
    CLASS(MPI_T_ERR_INVALID_SESSION, "invalid session of performance variables"),
    CLASS(MPI_T_ERR_INVALID_HANDLE, "invalid handle"),
    CLASS(MPI_T_ERR_INVALID_NAME, "invalid name"),
    CLASS(MPI_T_ERR_OUT_OF_HANDLES, "no handles left"),
    CLASS(MPI_T_ERR_OUT_OF_SESSIONS, "no sessions left"),
    CLASS(MPI_T_ERR_CVAR_SET_NOT_NOW, "the variable cannot be set now"),
    CLASS(MPI_T_ERR_CVAR_SET_NEVER, "the variable cannot be set"),
    CLASS(MPI_T_ERR_PVAR_NO_WRITE, "the variable cannot be written or reset"),
    CLASS(MPI_T_ERR_PVAR_NO_STARTSTOP, "the variable cannot be started or stopped"),
    CLASS(MPI_T_ERR_PVAR_NO_ATOMIC, "the variable cannot be read and reset at once"),
    CLASS(MPI_ERR_LASTCODE, "the last standard error code"),
#undef CLASS
};

enum { FIRST_ADDED = MPI_ERR_LASTCODE + 1 };

/* Entry i is code FIRST_ADDED + i. A class is its own class, and a removed entry has class 0. */
static struct added_code {
    int class;
    int code_count; /* of a class */
    char *string;
} * added;
static int added_count, added_capacity;

/* Codes can be added outside any initialisation, so they last as long as the library. */
__attribute__((destructor)) static void added_codes_free(void) {
    while (added_count > 0) free(added[--added_count].string);
    free(added);
    added = NULL;
    added_capacity = 0;
}

static const struct standard_class *standard_find(int class) {
    for (size_t i = 0; i < LENGTH_OF(standard_classes); i++)
        if (standard_classes[i].class == class) return &standard_classes[i];
    return NULL;
}

static struct added_code *added_find(int code) {
    if (code < FIRST_ADDED || code - FIRST_ADDED >= added_count) return NULL;
    return added[code - FIRST_ADDED].class ? &added[code - FIRST_ADDED] : NULL;
}

int error_last_used_code(void) {
    return MPI_ERR_LASTCODE + added_count;
}

int error_class(int code, int *class) {
    const struct added_code *entry = added_find(code);
    if (!entry && !standard_find(code))
        return error_raise(MPI_ERR_ARG, "%d is not an error code", code);
    *class = entry ? entry->class : code;
    return MPI_SUCCESS;
}

void error_describe(int code, char text[MPI_MAX_ERROR_STRING]) {
    const struct standard_class *standard = standard_find(code);
    const struct added_code *entry = added_find(code);
    const char *sentence = code == MPI_SUCCESS ? "" : error_sentence(code);
    if (entry && entry->string) sentence = entry->string;
    if (standard)
        snprintf(text, MPI_MAX_ERROR_STRING, "%s: %s", standard->name,
                 *sentence ? sentence : standard->meaning);
    else
        snprintf(text, MPI_MAX_ERROR_STRING, "error %d%s%s", code, *sentence ? ": " : "", sentence);
}

int error_string(int code, char *string, int *length) {
    int class;
    TRY(error_class(code, &class));
    const struct added_code *entry = added_find(code);
    if (entry)
        snprintf(string, MPI_MAX_ERROR_STRING, "%s", entry->string ? entry->string : "");
    else
        error_describe(code, string);
    *length = (int)strlen(string);
    return MPI_SUCCESS;
}

/* Adds a code of `class`, or with 0 a class. */
static int add(int class, int *code) {
    if (added_count == added_capacity) {
        int capacity = 2 * added_capacity + 16;
        struct added_code *grown = reallocarray(added, (size_t)capacity, sizeof *added);
        if (!grown) return error_no_memory("an error code");
        added = grown;
        added_capacity = capacity;
    }
    struct added_code *its_class = added_find(class);
    if (its_class) its_class->code_count++;
    *code = FIRST_ADDED + added_count;
    added[added_count++] = (struct added_code){.class = class ? class : *code};
    return MPI_SUCCESS;
}

int error_add_class(int *class) {
    return add(0, class);
}

int error_add_code(int class, int *code) {
    int its_class;
    if (class == MPI_SUCCESS || error_class(class, &its_class) || its_class != class)
        return error_raise(MPI_ERR_ARG, "%d is not an error class", class);
    return add(class, code);
}

static int added_require(int code, struct added_code **entry) {
    *entry = added_find(code);
    if (*entry) return MPI_SUCCESS;
    return error_raise(MPI_ERR_ARG, "%d is not an error class or code that the program has added",
                       code);
}

int error_add_string(int code, const char *string) {
    struct added_code *entry;
    TRY(added_require(code, &entry));
    if (strlen(string) >= MPI_MAX_ERROR_STRING)
        return error_raise(MPI_ERR_ARG, "the string has %zu characters; the limit is %d",
                           strlen(string), MPI_MAX_ERROR_STRING - 1);
    char *copy = strdup(string);
    if (!copy) return error_no_memory("an error string");
    free(entry->string);
    entry->string = copy;
    return MPI_SUCCESS;
}

int error_remove_string(int code) {
    struct added_code *entry;
    TRY(added_require(code, &entry));
    if (!entry->string) return error_raise(MPI_ERR_ARG, "error code %d has no string", code);
    free(entry->string);
    entry->string = NULL;
    return MPI_SUCCESS;
}

static int remove_entry(int code, bool is_class) {
    struct added_code *entry;
    TRY(added_require(code, &entry));
    if ((entry->class == code) != is_class)
        return error_raise(MPI_ERR_ARG, "%d is an error %s", code,
                           is_class ? "code; use MPI_Remove_error_code"
                                    : "class; use MPI_Remove_error_class");
    if (entry->string)
        return error_raise(MPI_ERR_ARG, "%d still has a string; remove that first", code);
    for (int i = 0; entry->code_count && i < added_count; i++)
        if (added[i].class == code && &added[i] != entry)
            return error_raise(MPI_ERR_ARG, "class %d still has code %d; remove that first", code,
                               FIRST_ADDED + i);
    struct added_code *its_class = is_class ? NULL : added_find(entry->class);
    if (its_class) its_class->code_count--;
    entry->class = 0;
    while (added_count > 0 && added[added_count - 1].class == 0) added_count--;
    return MPI_SUCCESS;
}

int error_remove_class(int class) {
    return remove_entry(class, true);
}

int error_remove_code(int code) {
    return remove_entry(code, false);
}
