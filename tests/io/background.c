/* A nonblocking access returns before its system calls run, and ends with no further MPI call. This
 * program's pread and pwrite take the place of the C library's, and hold an access at a gate. */
#include "files.h"

#include <errno.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/syscall.h>

enum { COUNT = 40000, SIZE = COUNT * sizeof(int) };
enum way { AT, INDIVIDUAL, SHARED, ALL, SPLIT, WAYS };

static _Atomic enum { OPEN, SHUT, SLOW, DISK_IS_FULL } gate;
static atomic_int background_calls;
static int data[2 * COUNT];

static ssize_t pass_gate(long number, int fd, uintptr_t bytes, size_t size, off_t offset) {
    if (gettid() != getpid()) background_calls++;
    while (gate == SHUT) {
        EXPECT(gettid() != getpid());
        sched_yield();
    }
    if (gate == SLOW) usleep(20000);
    if (gate != DISK_IS_FULL) return syscall(number, fd, bytes, size, offset);
    errno = ENOSPC;
    return -1;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved */
__attribute__((visibility("default"))) ssize_t pwrite(int fd, const void *bytes, size_t size,
                                                      off_t offset) {
    return pass_gate(SYS_pwrite64, fd, (uintptr_t)bytes, size, offset);
}

__attribute__((visibility("default"))) ssize_t pread(int fd, void *bytes, size_t size,
                                                     off_t offset) {
    return pass_gate(SYS_pread64, fd, (uintptr_t)bytes, size, offset);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static bool file_is_full_of(int value) {
    static int found[2 * COUNT];
    int fd = open(path, O_RDONLY), count = (int)(read(fd, found, sizeof found) / sizeof *found);
    close(fd);
    for (int i = 0; i < count; i++)
        if (found[i] != value) return false;
    return count == world_size * COUNT;
}

/* The data is every other int, and its type is freed at once. */
#define START(verb)                                                                                \
    static MPI_Request start_##verb(MPI_File file, enum way way) {                                 \
        MPI_Request request = MPI_REQUEST_NULL;                                                    \
        MPI_Datatype type;                                                                         \
        MPI_Type_vector(COUNT, 1, 2, MPI_INT, &type);                                              \
        MPI_Type_commit(&type);                                                                    \
        if (way == AT) MPI_File_i##verb##_at(file, 0, data, 1, type, &request);                    \
        if (way == INDIVIDUAL) MPI_File_i##verb(file, data, 1, type, &request);                    \
        if (way == SHARED) MPI_File_i##verb##_shared(file, data, 1, type, &request);               \
        if (way == ALL) MPI_File_i##verb##_all(file, data, 1, type, &request);                     \
        if (way == SPLIT) MPI_File_##verb##_all_begin(file, data, 1, type);                        \
        MPI_Type_free(&type);                                                                      \
        return request;                                                                            \
    }
START(write)
START(read)

static void prepare(MPI_File file, enum way way, int value) {
    MPI_Offset first = way == SHARED ? 0 : world_rank * SIZE;
    if (way >= ALL)
        view_every(file, world_rank, world_size);
    else
        MPI_File_set_view(file, first, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    for (int i = 0; i < 2 * COUNT; i++) data[i] = i % 2 ? -1 : value;
}

static void ends_by_itself(MPI_File file, enum way way, bool writing) {
    MPI_Status status;
    int value = 1 + (int)way;
    prepare(file, way, writing ? value : 0);
    gate = SHUT;
    MPI_Request request = writing ? start_write(file, way) : start_read(file, way);
    gate = OPEN;
    while (writing && !file_is_full_of(value)) sched_yield();
    for (int i = 0; i < 2 * COUNT; i++)
        while (((volatile int *)data)[i] != (i % 2 ? -1 : value)) sched_yield();
    if (way != SPLIT)
        MPI_Wait(&request, &status);
    else if (writing)
        MPI_File_write_all_end(file, data, &status);
    else
        MPI_File_read_all_end(file, data, &status);
    EXPECT_EQUAL(count_of(&status, MPI_INT), COUNT);
}

/* The pointer moves in the call, and a sync waits even for an access whose request is freed. */
static void keeps_order(MPI_File file) {
    MPI_Offset position;
    prepare(file, INDIVIDUAL, 77);
    gate = SLOW;
    MPI_Request request = start_write(file, INDIVIDUAL);
    MPI_Request_free(&request);
    MPI_File_get_position(file, &position);
    EXPECT_EQUAL(position, COUNT);
    MPI_File_sync(file);
    EXPECT(file_is_full_of(77));
    gate = OPEN;
}

static void reports_errors(MPI_File file, enum way way) {
    prepare(file, way, 0);
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    gate = DISK_IS_FULL;
    MPI_Request request = start_write(file, way);
    EXPECT_ERROR(way == SPLIT ? MPI_File_write_all_end(file, data, MPI_STATUS_IGNORE)
                              : MPI_Wait(&request, MPI_STATUS_IGNORE),
                 MPI_ERR_NO_SPACE);
    gate = OPEN;
}

int main(int argc, char **argv) {
    bool is_turned_off = argc > 1 && strcmp(argv[1], "off") == 0;
    files_begin();
    MPI_File file = open_scratch();
    for (enum way way = 0; way < WAYS && !is_turned_off; way++) {
        ends_by_itself(file, way, true);
        ends_by_itself(file, way, false);
    }
    keeps_order(file);
    for (enum way way = 0; way < WAYS; way++) reports_errors(file, way);
    EXPECT_EQUAL(background_calls == 0, is_turned_off);
    MPI_File_close(&file);
    return test_end();
}
