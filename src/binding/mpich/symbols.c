/* MPICH's predefined handles, and what else its header makes a program import. */
#include "binding/binding.h"

#include "binding/predefined_callbacks.h"

const uint32_t predefined_handles[HANDLE_PREDEFINED_LIMIT] = {
#define PREDEFINED(kind, value, index) [index] = (value),
#define LACKING(kind, value)
#include "predefined.def"
};

/* Two handles in one slot would draw the warning about an overwritten initialiser. */
const uint16_t predefined_guesses[GUESS_COUNT] = {
#define PREDEFINED(kind, value, index) [GUESS_SLOT(value)] = (index),
#define LACKING(kind, value)
#include "predefined.def"
};

ALIAS(MPIR_Dup_fn, copy_value);

EXPORT int *const unweighted __asm__("MPI_UNWEIGHTED") = ABI_UNWEIGHTED;
EXPORT int *const weights_empty __asm__("MPI_WEIGHTS_EMPTY") = ABI_WEIGHTS_EMPTY;
EXPORT void *const all_handles __asm__("MPI_T_PVAR_ALL_HANDLES") = ABI_T_PVAR_ALL_HANDLES;
