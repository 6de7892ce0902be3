/* The ABI of MPICH and Intel MPI. A handle is an int, the same in C and Fortran. Predefined ones
 * have fixed values; the others carry their kind and index under two bits that those never have. */
#pragma once

#include "object/object.h"
#include "object/status.h"

#include <string.h>

#define ABI_IS_STANDARD 0
#define ABI_FAMILY FAMILY_MPICH

typedef int any_handle;
typedef struct file_handle *MPI_File;

typedef struct {
    uint32_t bytes_low, bytes_high_and_cancelled;
    int MPI_SOURCE, MPI_TAG, MPI_ERROR;
} MPI_Status;

#define ABI_STATUS_IGNORE ((MPI_Status *)1)
#define ABI_IN_PLACE ((void *)-1)
#define ABI_BUFFER_AUTOMATIC ((void *)-2)
/* MPICH exports these three as variables, so their values are this library's choice. */
#define ABI_UNWEIGHTED MPI_UNWEIGHTED
#define ABI_WEIGHTS_EMPTY MPI_WEIGHTS_EMPTY
#define ABI_T_PVAR_ALL_HANDLES MPI_T_PVAR_ALL_HANDLES

enum { GUESS_COUNT = 512 };
enum { WORLD = 0x44000000, PLAIN_DATATYPES = 0x4c000000, OPERATIONS = 0x58000000 };
extern HIDDEN const uint32_t predefined_handles[HANDLE_PREDEFINED_LIMIT];
/* The index of the predefined handle that has this slot; no two share one. */
extern HIDDEN const uint16_t predefined_guesses[GUESS_COUNT];
#define GUESS_SLOT(handle)                                                                         \
    ((((handle)&0xff) + (((handle) >> 26) - (PLAIN_DATATYPES >> 26)) * 47) & (GUESS_COUNT - 1))

static inline uint32_t handle_mark(enum object_kind kind) {
    return 3U << 30 | kind * HANDLE_LIMIT;
}

/* The index if `bits` is a predefined handle with the top bits of `family`, and otherwise 0. */
static inline uint32_t guess_index(uint32_t bits, uint32_t family) {
    uint32_t index = predefined_guesses[GUESS_SLOT((family & ~0xffU) | (bits & 0xff))];
    return likely(predefined_handles[index] == bits) ? index : 0;
}

static ALWAYS_INLINE uint64_t handle_to_index(intptr_t handle, enum object_kind kind) {
    uint32_t bits = handle, index;
    /* The likeliest of a kind come first, and cost little more than in the standard ABI. */
    if (kind == OBJECT_COMM && likely(bits == WORLD)) return HANDLE_COMM_WORLD;
    if (kind == OBJECT_DATATYPE && likely(index = guess_index(bits, PLAIN_DATATYPES))) return index;
    if (kind == OBJECT_OP && likely(index = guess_index(bits, OPERATIONS))) return index;
    index = bits ^ handle_mark(kind);
    return likely(index < HANDLE_LIMIT) ? index : guess_index(bits, bits);
}

static inline intptr_t handle_from_index(uint32_t index, enum object_kind kind) {
    if (unlikely(index < HANDLE_PREDEFINED_LIMIT) &&
        (predefined_handles[index] || index == HANDLE_FILE_NULL))
        return (int)predefined_handles[index];
    return (int)(handle_mark(kind) | index);
}

static inline int handle_to_int(intptr_t handle, enum object_kind kind) {
    (void)kind;
    return (int)handle;
}

static inline intptr_t handle_from_int(int value, enum object_kind kind) {
    (void)kind;
    return value;
}

static inline struct status status_amount_in(const MPI_Status *user) {
    uint64_t high = user->bytes_high_and_cancelled >> 1;
    return (struct status){.cancelled = user->bytes_high_and_cancelled & 1,
                           .bytes = (int64_t)(high << 32 | user->bytes_low)};
}

static inline void status_amount_out(MPI_Status *user, const struct status *status) {
    user->bytes_low = (uint32_t)status->bytes;
    user->bytes_high_and_cancelled = (uint32_t)(status->bytes >> 32) << 1 | status->cancelled;
}
