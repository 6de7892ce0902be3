/* Opening, sizes, hints, the individual pointer, and accesses past 32 bits. */
#include "files.h"

#include <sys/mman.h>
#include <sys/stat.h>

static void expect_hint(MPI_File file, const char *key, const char *expected) {
    char value[64];
    int found, capacity = sizeof value;
    MPI_Info info;
    MPI_File_get_info(file, &info);
    MPI_Info_get_string(info, key, &capacity, value, &found);
    EXPECT(found && strcmp(value, expected) == 0);
    MPI_Info_free(&info);
}

static void expect_position(MPI_File file, MPI_Offset expected) {
    MPI_Offset position;
    MPI_File_get_position(file, &position);
    EXPECT_EQUAL(position, expected);
}

static void test_open(void) {
    int mode = MPI_MODE_WRONLY | MPI_MODE_CREATE | MPI_MODE_EXCL, value;
    char prefixed[80];
    struct stat facts;
    MPI_Offset position;
    MPI_File file;
    MPI_Group group;
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "file_perm", "0600");
    MPI_Info_set(info, "cb_buffer_size", world_rank == 0 ? "8192" : "100");
    MPI_Info_set(info, "cb_nodes", "nonsense");
    snprintf(prefixed, sizeof prefixed, "ufs:%s", path);
    MPI_File_open(MPI_COMM_WORLD, prefixed, mode, info, &file);
    MPI_Info_free(&info);
    EXPECT(stat(path, &facts) == 0 && (facts.st_mode & 0777) == 0600);
    expect_hint(file, "cb_buffer_size", "8192");
    set_hint(file, "cb_nodes", "1");
    expect_hint(file, "cb_nodes", "1");
    set_hint(file, "collective_buffering", "false");
    expect_hint(file, "romio_cb_write", "disable");
    set_hint(file, "collective_buffering", "true");
    expect_hint(file, "romio_cb_write", "automatic");
    MPI_File_get_amode(file, &value);
    EXPECT_EQUAL(value, mode);
    MPI_File_get_group(file, &group);
    MPI_Group_size(group, &value);
    EXPECT_EQUAL(value, world_size);
    MPI_Group_free(&group);
    MPI_File_preallocate(file, 10);
    MPI_File_preallocate(file, 5);
    MPI_File_sync(file);
    MPI_File_close(&file);
    EXPECT(file == MPI_FILE_NULL);

    MPI_File_open(MPI_COMM_WORLD, path,
                  MPI_MODE_WRONLY | MPI_MODE_APPEND | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL,
                  &file);
    expect_position(file, 10);
    MPI_File_get_position_shared(file, &position);
    EXPECT_EQUAL(position, 10);
    int here = open(".", O_RDONLY);
    EXPECT(chdir("/") == 0);
    MPI_File_close(&file);
    EXPECT(fchdir(here) == 0 && close(here) == 0 && access(path, F_OK) != 0);
}

static void test_pointer(void) {
    MPI_File file = open_scratch();
    MPI_Datatype etype, filetype;
    MPI_Offset offset;
    MPI_Status status;
    char representation[MPI_MAX_DATAREP_STRING];
    int values[4];
    MPI_File_set_size(file, 30);
    view_every(file, 1, 3); /* bytes 4, 16 and 28, of which the last int is cut short */
    MPI_File_seek(file, 0, MPI_SEEK_END);
    expect_position(file, 3);
    MPI_File_seek(file, -2, MPI_SEEK_CUR);
    MPI_File_read(file, values, 1, MPI_INT, &status);
    expect_position(file, 2);
    MPI_File_read_at(file, 0, values, 4, MPI_INT, &status);
    EXPECT_EQUAL(count_of(&status, MPI_BYTE), 10);
    expect_position(file, 2);
    MPI_File_get_byte_offset(file, 5, &offset);
    EXPECT_EQUAL(offset, 64);
    MPI_File_get_view(file, &offset, &etype, &filetype, representation);
    EXPECT(offset == 4 && etype == MPI_INT && strcmp(representation, "native") == 0);
    MPI_Type_free(&filetype);
    MPI_File_close(&file);
}

static void test_far_offsets(void) {
    MPI_File file = open_scratch();
    MPI_Offset size;
    int values[] = {world_rank, 7}, back[2];
    view_every(file, world_rank, world_size);
    MPI_File_write_at_all(file, 1L << 31, values, 2, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_read_at_all(file, 1L << 31, back, 2, MPI_INT, MPI_STATUS_IGNORE);
    EXPECT(back[0] == world_rank && back[1] == 7);
    MPI_File_get_size(file, &size);
    EXPECT_EQUAL(size, ((1L << 31) + 2) * 4 * world_size);
    MPI_File_close(&file);
}

/* The kernel takes just under 2 GiB at a time, so this also continues a short write. */
static void test_large_count(void) {
    MPI_Count count = (1L << 32) + 5, written;
    MPI_File file;
    MPI_Status status;
    void *zeros = mmap(NULL, count, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    EXPECT(zeros != MAP_FAILED);
    MPI_File_open(MPI_COMM_WORLD, "/dev/null", MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    MPI_File_write_all_c(file, zeros, count, MPI_BYTE, &status);
    MPI_Get_count_c(&status, MPI_BYTE, &written);
    EXPECT_EQUAL(written, count);
    expect_position(file, count);
    munmap(zeros, count);
    /* The file is left for MPI_Finalize, which a leak checker watches. */
}

int main(void) {
    files_begin();
    test_open();
    test_pointer();
    test_far_offsets();
    test_large_count();
    return test_end();
}
