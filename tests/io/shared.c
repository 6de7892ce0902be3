/* The shared pointer and atomic mode, also while rank 0 is outside MPI. */
#include "files.h"

#include <sys/stat.h>

enum { RECORDS = 50 };

static void expect_shared_position(MPI_File file, MPI_Offset expected) {
    MPI_Offset position;
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_get_position_shared(file, &position);
    EXPECT_EQUAL(position, expected);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void await_file_size(long size) {
    struct stat facts;
    while (stat(path, &facts) == 0 && facts.st_size < size) usleep(1000);
}

/* Each record is read by exactly one rank, whoever wrote it. */
static void test_shared_pointer(int atomic) {
    MPI_File file = open_scratch();
    MPI_Request request;
    MPI_Status status;
    int total = RECORDS * world_size, *seen = must_allocate(total, sizeof *seen);
    view_every(file, 0, 1);
    MPI_File_set_atomicity(file, atomic);
    if (world_rank == 0) await_file_size((total - RECORDS) * (long)sizeof(int));
    for (int i = 0; i < RECORDS; i++) {
        int record = world_rank * RECORDS + i;
        if (i % 2)
            MPI_File_write_shared(file, &record, 1, MPI_INT, &status);
        else
            MPI_File_iwrite_shared(file, &record, 1, MPI_INT, &request);
        if (i % 2 == 0) MPI_Wait(&request, &status);
    }
    expect_shared_position(file, total);
    MPI_File_seek_shared(file, -total, MPI_SEEK_END);
    for (;;) {
        int record;
        MPI_File_read_shared(file, &record, 1, MPI_INT, &status);
        if (count_of(&status, MPI_INT) == 0) break;
        seen[record]++;
    }
    MPI_Allreduce(MPI_IN_PLACE, seen, total, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    for (int i = 0; i < total; i++) EXPECT_EQUAL(seen[i], 1);
    view_every(file, 0, 1);
    expect_shared_position(file, 0);
    MPI_File_close(&file);
    free(seen);
}

/* With little memory for early messages, rank 0's answers run out of credit. */
static void test_behind_early_messages(void) {
    enum { MESSAGES = 300 };
    const char *text = "abcdefghijklmnopqrstuvwxyz";
    MPI_Request requests[MESSAGES];
    MPI_File file = open_scratch();
    int last = world_size - 1;
    for (int i = 0; i < MESSAGES; i++)
        MPI_Isend(NULL, 0, MPI_INT, world_rank == 0 ? last : MPI_PROC_NULL, 0, MPI_COMM_WORLD,
                  &requests[i]);
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == last) {
        for (const char *letter = text; *letter; letter++)
            MPI_File_write_shared(file, letter, 1, MPI_CHAR, MPI_STATUS_IGNORE);
        for (int i = 0; i < MESSAGES; i++)
            MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Waitall(MESSAGES, requests, MPI_STATUSES_IGNORE);
    expect_file(text, strlen(text));
    MPI_File_close(&file);
}

static void test_ordered(void) {
    char expected[64] = "", own[16], back[16];
    MPI_File file = open_scratch();
    MPI_Status status;
    for (int turn = 0; turn < 2; turn++)
        for (int rank = 0; rank < world_size; rank++)
            memset(expected + strlen(expected), 'a' + rank, rank + 1);
    memset(own, 'a' + world_rank, sizeof own);
    MPI_File_write_ordered(file, own, world_rank + 1, MPI_CHAR, &status);
    MPI_File_write_ordered_begin(file, own, world_rank + 1, MPI_CHAR);
    MPI_File_write_ordered_end(file, own, &status);
    EXPECT_EQUAL(count_of(&status, MPI_CHAR), world_rank + 1);
    expect_file(expected, strlen(expected));
    MPI_File_seek_shared(file, -(MPI_Offset)strlen(expected) / 2, MPI_SEEK_CUR);
    MPI_File_read_ordered(file, back, world_rank + 1, MPI_CHAR, &status);
    EXPECT(memcmp(back, own, world_rank + 1) == 0);
    expect_shared_position(file, (MPI_Offset)strlen(expected));
    MPI_File_close(&file);
}

static void test_sequential(void) {
    MPI_File file;
    MPI_File_open(MPI_COMM_WORLD, path,
                  MPI_MODE_WRONLY | MPI_MODE_CREATE | MPI_MODE_SEQUENTIAL |
                      MPI_MODE_DELETE_ON_CLOSE,
                  MPI_INFO_NULL, &file);
    if (world_rank == world_size - 1)
        MPI_File_write_shared(file, "head", 4, MPI_CHAR, MPI_STATUS_IGNORE);
    MPI_File_set_view(file, MPI_DISPLACEMENT_CURRENT, MPI_CHAR, MPI_CHAR, "native", MPI_INFO_NULL);
    MPI_File_write_ordered(file, "tail", world_rank == 0 ? 4 : 0, MPI_CHAR, MPI_STATUS_IGNORE);
    expect_file("headtail", 8);
    MPI_File_close(&file);
}

/* A scattered write takes a system call for each int, and yet a reader never sees a mixture. */
static void test_atomic_mode(void) {
    enum { COUNT = 300 };
    int values[COUNT], atomic;
    MPI_File file = open_scratch();
    view_every(file, 0, 2);
    MPI_File_set_atomicity(file, 1);
    MPI_File_get_atomicity(file, &atomic);
    EXPECT(atomic);
    for (int round = 0; round < 20; round++) {
        for (int i = 0; i < COUNT; i++) values[i] = round * world_size + world_rank;
        if (round % 2)
            MPI_File_write_at(file, 0, values, COUNT, MPI_INT, MPI_STATUS_IGNORE);
        else
            MPI_File_write_at_all(file, 0, values, COUNT, MPI_INT, MPI_STATUS_IGNORE);
        MPI_File_read_at(file, 0, values, COUNT, MPI_INT, MPI_STATUS_IGNORE);
        for (int i = 0; i < COUNT; i++) EXPECT_EQUAL(values[i], values[0]);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_File_close(&file);
}

/* Asking for the size is a read of the whole file, so it never sees half a write either. */
static void test_atomic_size(void) {
    enum { COUNT = 4000 };
    static int values[COUNT];
    MPI_Offset size = 0, full = (2 * COUNT - 1) * (MPI_Offset)sizeof(int);
    MPI_File file = open_scratch();
    view_every(file, 0, 2);
    MPI_File_set_atomicity(file, 1);
    if (world_rank == 0)
        MPI_File_write(file, values, COUNT, MPI_INT, MPI_STATUS_IGNORE);
    else
        await_file_size(1);
    if (world_rank % 2) {
        MPI_File_get_size(file, &size);
        EXPECT_EQUAL(size, full);
    } else {
        MPI_File_seek(file, 0, MPI_SEEK_END);
        MPI_File_get_position(file, &size);
        EXPECT_EQUAL(size, COUNT);
    }
    MPI_File_close(&file);
}

int main(void) {
    files_begin();
    test_shared_pointer(0);
    test_shared_pointer(1);
    test_behind_early_messages();
    test_ordered();
    test_sequential();
    test_atomic_mode();
    test_atomic_size();
    return test_end();
}
