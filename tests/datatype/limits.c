/* Huge types cost nothing, and what passes a limit or makes no sense is refused. */
#include "check.h"

enum { NESTING_LIMIT = 1024 };

static void test_huge(void) {
    MPI_Datatype row, plane, larger;
    MPI_Count size, lb, extent;
    int small;
    MPI_Type_vector_c(1L << 32, 1, 2, MPI_INT, &row);
    MPI_Type_vector_c(1L << 20, 1, 3, row, &plane);
    EXPECT_ERROR(MPI_Type_commit(&plane), MPI_SUCCESS);
    MPI_Type_size_c(plane, &size);
    EXPECT_EQUAL(size, 1L << 54);
    MPI_Type_size(plane, &small);
    EXPECT_EQUAL(small, MPI_UNDEFINED);
    MPI_Type_get_extent_c(row, &lb, &extent);
    EXPECT_EQUAL(extent, (1L << 35) - 4);
    EXPECT_ERROR(MPI_Type_contiguous(1000, plane, &larger), MPI_ERR_VALUE_TOO_LARGE);
    EXPECT_ERROR(MPI_Type_create_hvector(3, 1, INT64_MAX / 2, MPI_INT, &larger),
                 MPI_ERR_VALUE_TOO_LARGE);
    EXPECT_ERROR(MPI_Type_create_resized(row, 1, INT64_MAX, &larger), MPI_ERR_VALUE_TOO_LARGE);
    MPI_Pack_size(1, row, MPI_COMM_SELF, &small);
    EXPECT_EQUAL(small, MPI_UNDEFINED);
    MPI_Type_free(&row);
    MPI_Type_free(&plane);
}

/* Each level puts a pair of bytes with a gap in front of the level below, so nothing merges. */
static void test_deep(void) {
    static char memory[4 * NESTING_LIMIT], packed[2 * NESTING_LIMIT];
    MPI_Datatype parts[2], outer;
    MPI_Type_vector(2, 1, 2, MPI_CHAR, &parts[0]);
    MPI_Type_vector(2, 1, 2, MPI_BYTE, &parts[1]);
    int depth = 1, position = 0;
    while (MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 4}, parts, &outer) ==
           MPI_SUCCESS) {
        MPI_Type_free(&parts[1]);
        parts[1] = outer;
        EXPECT(++depth <= NESTING_LIMIT);
    }
    EXPECT_EQUAL(depth, NESTING_LIMIT);
    for (size_t i = 0; i < sizeof memory; i++) memory[i] = (char)(i / 2);
    MPI_Type_commit(&parts[1]);
    MPI_Pack(memory, 1, parts[1], packed, sizeof packed, &position, MPI_COMM_SELF);
    for (size_t i = 0; i < sizeof packed; i++) EXPECT_EQUAL(packed[i], (char)i);
    MPI_Type_free(&parts[0]);
    MPI_Type_free(&parts[1]);
}

static void test_bad_constructors(void) {
    const int four[] = {4}, two[] = {2}, three[] = {3}, one[] = {1}, negative[] = {-1};
    const int block[] = {MPI_DISTRIBUTE_BLOCK};
    MPI_Datatype type = MPI_INT;
    EXPECT_ERROR(MPI_Type_free(&type), MPI_ERR_TYPE);
    EXPECT_ERROR(MPI_Type_contiguous(-1, MPI_INT, &type), MPI_ERR_COUNT);
    EXPECT_ERROR(MPI_Type_contiguous(1, MPI_DATATYPE_NULL, &type), MPI_ERR_TYPE);
    EXPECT_ERROR(MPI_Type_indexed(1, negative, one, MPI_INT, &type), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Type_create_subarray(1, four, two, three, MPI_ORDER_C, MPI_INT, &type),
                 MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Type_create_subarray(1, four, two, one, -5, MPI_INT, &type), MPI_ERR_ARG);
    EXPECT_ERROR(
        MPI_Type_create_darray(2, 0, 1, four, block, one, two, MPI_ORDER_C, MPI_INT, &type),
        MPI_ERR_ARG);
    EXPECT_ERROR(
        MPI_Type_create_darray(3, 0, 1, four, block, two, two, MPI_ORDER_C, MPI_INT, &type),
        MPI_ERR_ARG);
}

/* Of one dimension with four ints, on two processes. */
static int try_darray(int rank, int distribution, int ranks) {
    MPI_Datatype type;
    return MPI_Type_create_darray(2, rank, 1, (int[]){4}, &distribution,
                                  (int[]){MPI_DISTRIBUTE_DFLT_DARG}, &ranks, MPI_ORDER_C, MPI_INT,
                                  &type);
}

static void test_bad_distributions(void) {
    EXPECT_ERROR(try_darray(2, MPI_DISTRIBUTE_BLOCK, 2), MPI_ERR_ARG);
    EXPECT_ERROR(try_darray(0, MPI_DISTRIBUTE_BLOCK, 0), MPI_ERR_ARG);
    EXPECT_ERROR(try_darray(0, MPI_DISTRIBUTE_NONE, 2), MPI_ERR_ARG);
    EXPECT_ERROR(try_darray(0, -7, 2), MPI_ERR_ARG);
}

/* Packing may fill its buffer to the last byte, and no further. */
static void test_packing(void) {
    int values[2] = {1, 2}, position = 1;
    char packed[8] = "";
    EXPECT_ERROR(MPI_Pack(values, 2, MPI_INT, packed, 8, &position, MPI_COMM_SELF),
                 MPI_ERR_TRUNCATE);
    EXPECT_ERROR(MPI_Unpack(packed, 8, &position, values, 2, MPI_INT, MPI_COMM_SELF),
                 MPI_ERR_TRUNCATE);
    EXPECT(position == 1 && packed[1] == 0 && values[0] == 1);
    int back[2] = {0};
    position = 0;
    for (int i = 0; i < 2; i++)
        MPI_Pack(values + i, 1, MPI_INT, packed, 8, &position, MPI_COMM_SELF);
    position = 0;
    for (int i = 1; i >= 0; i--)
        MPI_Unpack(packed, 8, &position, back + i, 1, MPI_INT, MPI_COMM_SELF);
    EXPECT(position == 8 && back[0] == 2 && back[1] == 1);
    position = -1;
    EXPECT_ERROR(MPI_Pack(values, 1, MPI_INT, packed, 8, &position, MPI_COMM_SELF), MPI_ERR_ARG);
}

int main(void) {
    test_begin();
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    test_huge();
    test_deep();
    test_bad_constructors();
    test_bad_distributions();
    test_packing();
    return test_end();
}
