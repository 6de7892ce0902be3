/* What the standard ABI says about itself and about Fortran is true of its types and handles. */
#include "check.h"

#include <string.h>

static const char *value_of(MPI_Info info, const char *key) {
    static char value[16];
    int size = sizeof value, found = 0;
    MPI_Info_get_string(info, key, &size, value, &found);
    EXPECT(found);
    return value;
}

static long number_of(MPI_Info info, const char *key) {
    return strtol(value_of(info, key), NULL, 10);
}

static int size_of(MPI_Datatype type) {
    int size = 0;
    MPI_Type_size(type, &size);
    return size;
}

static void describes_c(void) {
    int major, minor;
    MPI_Info info;
    MPI_Abi_get_version(&major, &minor);
    EXPECT(major == MPI_ABI_VERSION && minor == MPI_ABI_SUBVERSION);
    MPI_Abi_get_info(&info);
    EXPECT_EQUAL(number_of(info, "mpi_aint_size"), sizeof(MPI_Aint));
    EXPECT_EQUAL(number_of(info, "mpi_count_size"), sizeof(MPI_Count));
    EXPECT_EQUAL(number_of(info, "mpi_offset_size"), sizeof(MPI_Offset));
    MPI_Info_free(&info);
}

static void expect_supported(MPI_Info info, const char *family, const MPI_Datatype *types,
                             int bytes) {
    for (; *types; types++, bytes *= 2) {
        char key[64];
        snprintf(key, sizeof key, "mpi_%s%d_supported", family, bytes);
        EXPECT(strcmp(value_of(info, key), "true") == 0);
        EXPECT_EQUAL(size_of(*types), bytes);
    }
}

static void describes_fortran(void) {
#define TYPES(...) ((MPI_Datatype[]){__VA_ARGS__, NULL})
    MPI_Info info;
    MPI_Abi_get_fortran_info(&info);
    EXPECT_EQUAL(number_of(info, "mpi_logical_size"), size_of(MPI_LOGICAL));
    EXPECT_EQUAL(number_of(info, "mpi_integer_size"), size_of(MPI_INTEGER));
    EXPECT_EQUAL(number_of(info, "mpi_real_size"), size_of(MPI_REAL));
    EXPECT_EQUAL(number_of(info, "mpi_double_precision_size"), size_of(MPI_DOUBLE_PRECISION));
    expect_supported(info, "logical",
                     TYPES(MPI_LOGICAL1, MPI_LOGICAL2, MPI_LOGICAL4, MPI_LOGICAL8, MPI_LOGICAL16),
                     1);
    expect_supported(info, "integer",
                     TYPES(MPI_INTEGER1, MPI_INTEGER2, MPI_INTEGER4, MPI_INTEGER8, MPI_INTEGER16),
                     1);
    expect_supported(info, "real", TYPES(MPI_REAL2, MPI_REAL4, MPI_REAL8, MPI_REAL16), 2);
    expect_supported(info, "complex",
                     TYPES(MPI_COMPLEX4, MPI_COMPLEX8, MPI_COMPLEX16, MPI_COMPLEX32), 4);

    MPI_Info_set(info, "mpi_integer_size", "8");
    EXPECT_ERROR(MPI_Abi_set_fortran_info(info), MPI_ERR_ABI);
    MPI_Info_set(info, "mpi_integer_size", " 4 ");
    EXPECT_ERROR(MPI_Abi_set_fortran_info(info), MPI_SUCCESS);
    EXPECT_ERROR(MPI_Abi_set_fortran_info(info), MPI_ERR_ABI);
    MPI_Info_free(&info);
}

static void knows_the_booleans(void) {
    int16_t yes[2] = {-1, -1}, no[2] = {-1, -1};
    int is_set = 0;
    MPI_Abi_get_fortran_booleans(sizeof *yes, yes, no, &is_set);
    EXPECT(is_set && yes[0] == 1 && no[0] == 0 && yes[1] == -1 && no[1] == -1);
    EXPECT_ERROR(MPI_Abi_get_fortran_booleans(3, yes, no, &is_set), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Abi_set_fortran_booleans(sizeof *yes, &yes[1], no), MPI_ERR_ABI);
    EXPECT_ERROR(MPI_Abi_set_fortran_booleans(sizeof *yes, yes, no), MPI_SUCCESS);
    EXPECT_ERROR(MPI_Abi_set_fortran_booleans(sizeof *yes, yes, no), MPI_ERR_ABI);
}

/* Tools and language bindings know a predefined handle by its value. */
static void reserves_low_handles(void) {
    enum { LAST_RESERVED = 4095 };
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    EXPECT((uintptr_t)comm > LAST_RESERVED && MPI_Comm_toint(comm) > LAST_RESERVED);
    EXPECT(MPI_Comm_fromint(MPI_Comm_toint(comm)) == comm);
    EXPECT_EQUAL(MPI_Comm_toint(MPI_COMM_SELF), (uintptr_t)MPI_COMM_SELF);
    MPI_Comm_free(&comm);
}

int main(void) {
    describes_c();
    test_begin();
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    reserves_low_handles();
    describes_fortran();
    knows_the_booleans();
    return test_end();
}
