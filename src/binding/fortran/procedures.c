/* The procedures that only Fortran has: the predefined callbacks, and MPI_F_SYNC_REG. Compilers
 * dictate their names. */
#include "binding/fortran/fortran.h"

/* NOLINTBEGIN(bugprone-reserved-identifier) */
#define EXTERNAL_PROCEDURE(name, function)                                                         \
    ALIAS(name, function);                                                                         \
    ALIAS(name##_, function);                                                                      \
    ALIAS(name##__, function)
/* Open MPI's mpi_f08 has them in a module. */
#define PROCEDURE(name, function)                                                                  \
    EXTERNAL_PROCEDURE(name, function);                                                            \
    ALIAS(__mpi_f08_callbacks_MOD_##name, function)

static void copy_address(void *object, void *keyval, void *state, const MPI_Aint *in, MPI_Aint *out,
                         int *keep, int *ierror) {
    (void)object, (void)keyval, (void)state;
    *out = *in;
    *keep = true;
    *ierror = MPI_SUCCESS;
}
PROCEDURE(mpi_comm_dup_fn, copy_address);
PROCEDURE(mpi_type_dup_fn, copy_address);
PROCEDURE(mpi_win_dup_fn, copy_address);

static void copy_integer(void *object, void *keyval, void *state, const int *in, int *out,
                         int *keep, int *ierror) {
    (void)object, (void)keyval, (void)state;
    *out = *in;
    *keep = true;
    *ierror = MPI_SUCCESS;
}
EXTERNAL_PROCEDURE(mpi_dup_fn, copy_integer);

static void copy_nothing(void *object, void *keyval, void *state, void *in, void *out, int *keep,
                         int *ierror) {
    (void)object, (void)keyval, (void)state, (void)in, (void)out;
    *keep = false;
    *ierror = MPI_SUCCESS;
}
PROCEDURE(mpi_comm_null_copy_fn, copy_nothing);
PROCEDURE(mpi_type_null_copy_fn, copy_nothing);
PROCEDURE(mpi_win_null_copy_fn, copy_nothing);
EXTERNAL_PROCEDURE(mpi_null_copy_fn, copy_nothing);

static void delete_nothing(void *object, void *keyval, void *value, void *state, int *ierror) {
    (void)object, (void)keyval, (void)value, (void)state;
    *ierror = MPI_SUCCESS;
}
PROCEDURE(mpi_comm_null_delete_fn, delete_nothing);
PROCEDURE(mpi_type_null_delete_fn, delete_nothing);
PROCEDURE(mpi_win_null_delete_fn, delete_nothing);
EXTERNAL_PROCEDURE(mpi_null_delete_fn, delete_nothing);

/* Its whole effect is that the compiler cannot see into it. */
static void do_nothing(void) {}
EXTERNAL_PROCEDURE(mpi_f_sync_reg, do_nothing);
EXTERNAL_PROCEDURE(pmpi_f_sync_reg, do_nothing);
EXTERNAL_PROCEDURE(mpi_f_sync_reg_f08, do_nothing);
EXTERNAL_PROCEDURE(pmpi_f_sync_reg_f08, do_nothing);
EXTERNAL_PROCEDURE(mpi_f_sync_reg_f08ts, do_nothing);
EXTERNAL_PROCEDURE(pmpi_f_sync_reg_f08ts, do_nothing);

PROCEDURE(mpi_conversion_fn_null, do_nothing);
EXTERNAL_PROCEDURE(mpi_conversion_fn_null_c, do_nothing);

/* Each name can have its own address, if the executable is not position-independent. */
void *conversion_from_fortran(void *function) {
    void (*const nulls[])(void) = {mpi_conversion_fn_null,
                                   mpi_conversion_fn_null_,
                                   mpi_conversion_fn_null__,
                                   mpi_conversion_fn_null_c,
                                   mpi_conversion_fn_null_c_,
                                   mpi_conversion_fn_null_c__,
                                   __mpi_f08_callbacks_MOD_mpi_conversion_fn_null};
    for (size_t i = 0; i < LENGTH_OF(nulls); i++)
        if (function == (void *)nulls[i]) return NULL;
    return function;
}
/* NOLINTEND(bugprone-reserved-identifier) */

__attribute__((constructor)) static void locate_library(void) {
    /* The linker defines both in each library. */
    extern HIDDEN const char __ehdr_start[], etext[]; /* NOLINT(bugprone-reserved-identifier) */
    sluice_fortran_locate(__ehdr_start, etext);
}
