/* external32 and a user's representation, where a type's size in the file is not its own. */
#include "files.h"

static void test_external32(void) {
    long values[] = {-2 - world_rank, 256 + world_rank}, back[3] = {0, 0, 9};
    MPI_File file = open_scratch();
    MPI_Datatype column;
    MPI_Status status;
    MPI_Aint extent;
    MPI_Type_create_subarray(2, (int[]){2, 2}, (int[]){2, 1}, (int[]){0, world_rank}, MPI_ORDER_C,
                             MPI_LONG, &column);
    MPI_Type_commit(&column);
    MPI_File_set_view(file, 0, MPI_LONG, column, "external32", MPI_INFO_NULL);
    MPI_File_get_type_extent(file, column, &extent);
    EXPECT_EQUAL(extent, 16);
    MPI_File_write_all(file, values, 2, MPI_LONG, &status);
    EXPECT_EQUAL(count_of(&status, MPI_LONG), 2);
    expect_file("\xff\xff\xff\xfe\xff\xff\xff\xfd\0\0\1\0\0\0\1\1", 16);
    MPI_File_read_at_all(file, 0, back, 3, MPI_LONG, &status);
    EXPECT_EQUAL(count_of(&status, MPI_LONG), 2);
    EXPECT(back[0] == values[0] && back[1] == values[1] && back[2] == 9);
    MPI_Type_free(&column);
    MPI_File_close(&file);
}

/* Elements shrink and lose their padding, while displacements in bytes stay. */
static void test_extent_of_a_struct(void) {
    MPI_File file = open_scratch();
    MPI_Datatype record;
    MPI_Aint extent;
    MPI_Type_create_struct(3, (int[]){1, 1, 2}, (MPI_Aint[]){0, 8, 16},
                           (MPI_Datatype[]){MPI_LONG, MPI_LONG, MPI_SHORT_INT}, &record);
    MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "external32", MPI_INFO_NULL);
    MPI_File_get_type_extent(file, record, &extent);
    EXPECT_EQUAL(extent, 16 + 2 * 6);
    MPI_Type_free(&record);
    MPI_File_close(&file);
}

/* An int is stored as one decimal digit. */
static int digit_extent(MPI_Datatype type, MPI_Aint *extent, void *state) {
    EXPECT(state == path);
    *extent = 1;
    return type == MPI_INT ? MPI_SUCCESS : MPI_ERR_TYPE;
}

static int write_digits(void *user, MPI_Datatype type, int count, void *stored, MPI_Offset position,
                        void *state) {
    EXPECT(type == MPI_INT && state == path);
    for (int i = 0; i < count; i++) {
        int value = ((int *)user)[position + i];
        if (value > 9) return MPI_ERR_OTHER;
        ((char *)stored)[i] = (char)('0' + value);
    }
    return MPI_SUCCESS;
}

static int read_digits(void *user, MPI_Datatype type, int count, void *stored, MPI_Offset position,
                       void *state) {
    EXPECT(type == MPI_INT && state == path);
    for (int i = 0; i < count; i++) ((int *)user)[position + i] = ((char *)stored)[i] - '0';
    return MPI_SUCCESS;
}

static void test_user_representation(void) {
    int values[] = {world_rank, 5 + world_rank}, back[5] = {0}, too_large = world_rank * 10;
    MPI_File file = open_scratch();
    MPI_Request request;
    MPI_Status status;
    MPI_Register_datarep("digits", read_digits, write_digits, digit_extent, path);
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "digits", MPI_INFO_NULL);
    MPI_File_write_ordered(file, values, 2, MPI_INT, &status);
    expect_file("0516", 4);
    MPI_File_iread_all(file, back, 5, MPI_INT, &request);
    MPI_Wait(&request, &status);
    EXPECT_EQUAL(count_of(&status, MPI_INT), 4);
    EXPECT(memcmp(back, (int[]){0, 5, 1, 6, 0}, sizeof back) == 0);

    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_RETURN);
    EXPECT_ERROR(MPI_File_write_at_all(file, 0, &too_large, 1, MPI_INT, &status),
                 MPI_ERR_CONVERSION);
    EXPECT_ERROR(MPI_File_write(file, "a", 1, MPI_CHAR, &status), MPI_ERR_CONVERSION);
    EXPECT_ERROR(MPI_Register_datarep("digits", read_digits, write_digits, digit_extent, path),
                 MPI_ERR_DUP_DATAREP);
    expect_file("0516", 4);
    MPI_File_close(&file);
}

int main(void) {
    files_begin();
    test_external32();
    test_extent_of_a_struct();
    test_user_representation();
    return test_end();
}
