/* Writes 6 MiB of small interleaved pieces to the file "data", from an odd offset, and reads them
 * back. The arguments are hints, as KEY VALUE. Rank 0 prints some of the hints in force. */
#include "check.h"

#include <string.h>

enum { PIECE = 1000, TOTAL = 6 << 20, START = 300123 };

static void print_hints(MPI_File file) {
    const char *keys[] = {"striping_unit", "striping_factor", "cb_nodes"};
    MPI_Info info;
    MPI_File_get_info(file, &info);
    for (int i = 0; i < 3 && world_rank == 0; i++) {
        char value[32] = "-";
        int is_set;
        MPI_Info_get_string(info, keys[i], &(int){sizeof value}, value, &is_set);
        printf("%s%c", value, i < 2 ? ' ' : '\n');
    }
    MPI_Info_free(&info);
}

int main(int argc, char **argv) {
    test_begin();
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "sluice_sync_on_close", "false");
    for (int i = 1; i + 1 < argc; i += 2) MPI_Info_set(info, argv[i], argv[i + 1]);
    MPI_File file;
    EXPECT_EQUAL(
        MPI_File_open(MPI_COMM_WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, info, &file), 0);
    print_hints(file);

    int pieces = TOTAL / PIECE / world_size, size = pieces * PIECE;
    MPI_Datatype tile;
    MPI_Type_vector(pieces, PIECE, PIECE * world_size, MPI_BYTE, &tile);
    MPI_Type_commit(&tile);
    MPI_File_set_view(file, START + world_rank * PIECE, MPI_BYTE, tile, "native", MPI_INFO_NULL);
    char *written = must_allocate(size, 1), *found = must_allocate(size, 1);
    for (int i = 0; i < size; i++) written[i] = (char)(i % 251 + world_rank);
    int first = getenv("IN_TWO_CALLS") ? size / 3 : size;
    EXPECT_EQUAL(MPI_File_write_all(file, written, first, MPI_BYTE, MPI_STATUS_IGNORE), 0);
    EXPECT_EQUAL(
        MPI_File_write_all(file, written + first, size - first, MPI_BYTE, MPI_STATUS_IGNORE), 0);
    EXPECT_EQUAL(MPI_File_read_at_all(file, 0, found, size, MPI_BYTE, MPI_STATUS_IGNORE), 0);
    EXPECT(memcmp(written, found, size) == 0);
    free(written);
    free(found);
    MPI_Type_free(&tile);
    MPI_File_close(&file);
    MPI_Info_free(&info);
    return test_end();
}
