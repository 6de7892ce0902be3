/* Open MPI's ABI, versions 3 to 5. A predefined handle is the address of an exported object, which
 * here holds just its index. Other handles are odd numbers. */
#pragma once

#include "object/object.h"
#include "object/status.h"

#define ABI_IS_STANDARD 0
#define ABI_FAMILY FAMILY_OPENMPI

typedef struct handle *any_handle;
typedef any_handle MPI_File;

typedef struct {
    int MPI_SOURCE, MPI_TAG, MPI_ERROR;
    int cancelled;
    int bytes[2]; /* Fortran's statuses are only aligned as an int */
} MPI_Status;

#define ABI_STATUS_IGNORE ((MPI_Status *)0)
#define ABI_IN_PLACE ((void *)1)
#define ABI_BUFFER_AUTOMATIC MPI_BUFFER_AUTOMATIC
#define ABI_UNWEIGHTED ((int *)2)
#define ABI_WEIGHTS_EMPTY ((int *)3)
#define ABI_T_PVAR_ALL_HANDLES ((void *)-1)

extern HIDDEN const void *const predefined_objects[HANDLE_PREDEFINED_LIMIT];

static inline uint64_t handle_to_index(intptr_t handle, enum object_kind kind) {
    (void)kind;
    enum { LOWEST_ADDRESS = 1 << 16 };
    if (handle & 1) return (uintptr_t)handle >> 1;
    return likely(handle >= LOWEST_ADDRESS) ? *(const uint32_t *)handle : 0;
}

static inline intptr_t handle_from_index(uint32_t index, enum object_kind kind) {
    (void)kind;
    if (index < HANDLE_PREDEFINED_LIMIT && predefined_objects[index])
        return (intptr_t)predefined_objects[index];
    return (intptr_t)index << 1 | 1;
}

/* Exported for the Fortran library. */
EXPORT int handle_to_int(intptr_t handle, enum object_kind kind) __asm__("sluice_handle_to_int");
EXPORT intptr_t handle_from_int(int value, enum object_kind kind) __asm__("sluice_handle_from_int");

#include "binding/plain_status.h"
