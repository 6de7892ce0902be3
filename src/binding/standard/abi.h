/* The standard ABI. The core uses its constants, and a handle is the object's index, so nearly
 * every conversion is the identity. Each ABI's abi.h defines the same names. */
#pragma once

#include "object/object.h"
#include "object/status.h"

#define ABI_IS_STANDARD 1
#define ABI_FAMILY FAMILY_STANDARD

typedef struct handle *any_handle;
typedef any_handle MPI_File;

typedef struct {
    int MPI_SOURCE, MPI_TAG, MPI_ERROR;
    int cancelled;
    int bytes[2]; /* a status is only aligned as an int */
    int unused[2];
} MPI_Status;

#define ABI_STATUS_IGNORE ((MPI_Status *)0)
#define ABI_IN_PLACE MPI_IN_PLACE
#define ABI_BUFFER_AUTOMATIC MPI_BUFFER_AUTOMATIC
#define ABI_UNWEIGHTED MPI_UNWEIGHTED
#define ABI_WEIGHTS_EMPTY MPI_WEIGHTS_EMPTY
#define ABI_T_PVAR_ALL_HANDLES MPI_T_PVAR_ALL_HANDLES

static inline uint64_t handle_to_index(intptr_t handle, enum object_kind kind) {
    (void)kind;
    return handle;
}

static inline intptr_t handle_from_index(uint32_t index, enum object_kind kind) {
    (void)kind;
    return index;
}

static inline int handle_to_int(intptr_t handle, enum object_kind kind) {
    (void)kind;
    return (int)handle;
}

static inline intptr_t handle_from_int(int value, enum object_kind kind) {
    (void)kind;
    return value;
}

#include "binding/plain_status.h"
