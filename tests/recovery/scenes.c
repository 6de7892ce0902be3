/* scenes NAME: a rank dies at a chosen point, in a job of four with mpi_ft_enable. Each survivor
 * prints "survived" after MPI_Finalize. */
#include "check.h"

#include <fcntl.h>
#include <mpi-ext.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { VICTIM = 0, LARGE = 4 << 20 };

#define WORLD MPI_COMM_WORLD

static char large[LARGE];

static void die(int signal) {
    (void)signal;
    raise(SIGKILL);
}

/* The victim dies once all the others have come this far. */
static void kill_rank(int victim) {
    int flag = 1;
    if (world_rank != victim) return (void)MPI_Send(&flag, 1, MPI_INT, victim, 99, WORLD);
    for (int rank = victim + 1; rank < world_size; rank++)
        MPI_Recv(&flag, 1, MPI_INT, rank, 99, WORLD, MPI_STATUS_IGNORE);
    die(0);
}

static void await_death(int victim) {
    EXPECT_ERROR(MPI_Recv(NULL, 0, MPI_INT, victim, 98, WORLD, MPI_STATUS_IGNORE),
                 MPIX_ERR_PROC_FAILED);
}

static void expect_members(MPI_Group group, int count) {
    MPI_Group world;
    int size;
    MPI_Comm_group(WORLD, &world);
    MPI_Group_size(group, &size);
    EXPECT_EQUAL(size, count);
    for (int rank = 0, found; rank < size; rank++) {
        MPI_Group_translate_ranks(group, 1, &rank, world, &found);
        EXPECT_EQUAL(found, rank);
    }
    MPI_Group_free(&group);
    MPI_Group_free(&world);
}

static void point_to_point(void) {
    MPI_Request requests[4];
    MPI_Status statuses[4];
    if (world_rank == VICTIM) {
        MPI_Isend(large, LARGE, MPI_CHAR, 1, 1, WORLD, requests);
        kill_rank(VICTIM);
    }
    MPI_Irecv(NULL, 0, MPI_INT, VICTIM, 2, WORLD, &requests[0]);
    MPI_Issend(large, LARGE, MPI_CHAR, VICTIM, 3, WORLD, &requests[1]);
    MPI_Ibarrier(WORLD, &requests[2]);
    kill_rank(VICTIM);
    await_death(VICTIM);
    EXPECT_EQUAL(MPI_Isend(NULL, 0, MPI_INT, VICTIM, 4, WORLD, &requests[3]), MPI_SUCCESS);
    EXPECT_ERROR(MPI_Waitall(4, requests, statuses), MPI_ERR_IN_STATUS);
    for (int i = 0; i < 4; i++) EXPECT_ERROR(statuses[i].MPI_ERROR, MPIX_ERR_PROC_FAILED);
    EXPECT_ERROR(MPI_Probe(VICTIM, 5, WORLD, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    int heard, right = world_rank % 3 + 1, left = (world_rank + 1) % 3 + 1;
    EXPECT_EQUAL(MPI_Sendrecv(&world_rank, 1, MPI_INT, right, 6, &heard, 1, MPI_INT, left, 6, WORLD,
                              MPI_STATUS_IGNORE),
                 MPI_SUCCESS);
    EXPECT_EQUAL(heard, left);
}

static void wildcards(void) {
    int heard = -1, index, count, flag;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Irecv(NULL, 0, MPI_INT, world_rank, 1, WORLD, &requests[0]);
    MPI_Irecv(&heard, 1, MPI_INT, MPI_ANY_SOURCE, 2, WORLD, &requests[1]);
    kill_rank(VICTIM);
    EXPECT_ERROR(MPI_Wait(&requests[1], MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED_PENDING);
    EXPECT_ERROR(MPI_Test(&requests[1], &flag, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED_PENDING);
    EXPECT_ERROR(MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED_PENDING);
    EXPECT(!flag && index == 1);
    EXPECT_ERROR(MPI_Waitsome(2, requests, &count, &index, statuses), MPI_ERR_IN_STATUS);
    EXPECT(count == 1 && class_of(statuses->MPI_ERROR) == MPIX_ERR_PROC_FAILED_PENDING);
    EXPECT_ERROR(MPI_Waitall(2, requests, statuses), MPI_ERR_IN_STATUS);
    EXPECT_ERROR(statuses[0].MPI_ERROR, MPI_ERR_PENDING);
    EXPECT_ERROR(statuses[1].MPI_ERROR, MPIX_ERR_PROC_FAILED_PENDING);
    EXPECT_ERROR(MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 3, WORLD, statuses),
                 MPIX_ERR_PROC_FAILED);
    EXPECT_ERROR(MPI_Probe(MPI_ANY_SOURCE, 3, WORLD, statuses), MPIX_ERR_PROC_FAILED);

    MPIX_Comm_ack_failed(WORLD, world_size, &count);
    EXPECT_EQUAL(count, 1);
    EXPECT_EQUAL(MPI_Test(&requests[1], &flag, MPI_STATUS_IGNORE), MPI_SUCCESS);
    EXPECT_EQUAL(MPIX_Comm_agree(WORLD, &flag), MPI_SUCCESS);
    MPI_Send(NULL, 0, MPI_INT, world_rank, 1, WORLD);
    MPI_Send(&world_rank, 1, MPI_INT, world_rank % 3 + 1, 2, WORLD);
    EXPECT_EQUAL(MPI_Waitall(2, requests, statuses), MPI_SUCCESS);
    EXPECT_EQUAL(heard % 3 + 1, world_rank);
}

static void acknowledgements(void) {
    int flag = 0xf & ~(1 << world_rank), count, *is_tolerant;
    MPI_Group group;
    MPI_Comm_get_attr(WORLD, MPIX_FT, (void *)&is_tolerant, &count);
    EXPECT(*is_tolerant);
    kill_rank(0);
    await_death(0);
    kill_rank(1);
    EXPECT_ERROR(MPIX_Comm_agree(WORLD, &flag), MPIX_ERR_PROC_FAILED);
    EXPECT_EQUAL(flag, 3);
    MPIX_Comm_get_failed(WORLD, &group);
    expect_members(group, 2);
    MPIX_Comm_ack_failed(WORLD, world_rank - 1, &count); /* rank 3 alone has both */
    MPIX_Comm_failure_get_acked(WORLD, &group);
    expect_members(group, world_rank - 1);
    EXPECT_ERROR(MPIX_Comm_agree(WORLD, &flag), MPIX_ERR_PROC_FAILED);
    MPIX_Comm_failure_ack(WORLD);
    EXPECT_EQUAL(MPIX_Comm_agree(WORLD, &flag), MPI_SUCCESS);
}

/* Nobody revokes, and yet every rank gets an error, in each way that a collective can run. */
static void collectives(void) {
    enum { WAYS = 4 };
    MPI_Comm comms[WAYS];
    MPI_Request request;
    int sum = 1;
    for (int way = 0; way < WAYS; way++) {
        MPI_Comm_dup(WORLD, &comms[way]);
        for (int i = 0; way % 2 && i < 40; i++) {
            MPI_Ibarrier(comms[way], &request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            MPI_Barrier(comms[way]);
        }
    }
    MPI_Request requests[2];
    int values[2] = {1, 1};
    for (int i = 0; i < 2 && world_rank != VICTIM; i++)
        MPI_Iallreduce(MPI_IN_PLACE, &values[i], 1, MPI_INT, MPI_SUM, comms[i], &requests[i]);
    kill_rank(VICTIM);
    EXPECT_ERROR(MPI_Bcast(&sum, 1, MPI_INT, VICTIM, comms[2]), MPIX_ERR_PROC_FAILED);
    EXPECT_ERROR(MPI_Barrier(comms[3]), MPIX_ERR_PROC_FAILED);
    for (int i = 0; i < 2; i++)
        EXPECT_ERROR(MPI_Wait(&requests[i], MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    for (int way = 0; way < WAYS; way++) MPI_Comm_free(&comms[way]);
}

static void creation(void) {
    MPI_Comm half, inter, made;
    MPI_Group all, living;
    int side = world_rank % 2, size;
    MPI_Comm_group(WORLD, &all);
    MPI_Comm_split(WORLD, side, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, !side, 0, &inter);
    kill_rank(VICTIM);
    EXPECT_ERROR(MPI_Comm_create_group(WORLD, all, 0, &made), MPIX_ERR_PROC_FAILED);
    EXPECT_ERROR(MPI_Comm_dup(WORLD, &made), MPIX_ERR_PROC_FAILED);
    EXPECT_ERROR(MPI_Intercomm_merge(inter, side, &made), MPIX_ERR_PROC_FAILED);
    MPI_Group_excl(all, 1, &(int){VICTIM}, &living);
    EXPECT_EQUAL(MPI_Comm_create_group(WORLD, living, 0, &made), MPI_SUCCESS);
    EXPECT_EQUAL(MPI_Barrier(made), MPI_SUCCESS);
    EXPECT_EQUAL(MPIX_Comm_shrink(inter, &made), MPI_SUCCESS);
    MPI_Comm_remote_size(made, &size);
    EXPECT_EQUAL(size, 2 - side);
    EXPECT_EQUAL(MPI_Barrier(made), MPI_SUCCESS);
    MPI_Group_free(&living);
    MPI_Group_free(&all);
}

static void windows(void) {
    int *cell, value = 0;
    MPI_Win window;
    MPI_Win_allocate(sizeof *cell, 1, MPI_INFO_NULL, WORLD, (void *)&cell, &window);
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    if (world_rank == VICTIM) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window);
        MPI_Put(&value, 1, MPI_INT, 1, 0, 1, MPI_INT, window);
        MPI_Win_flush(1, window);
    }
    kill_rank(VICTIM);
    await_death(VICTIM);
    int error = MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window);
    if (!error) error = MPI_Win_unlock(1, window);
    EXPECT_ERROR(error, MPIX_ERR_PROC_FAILED);
    EXPECT_EQUAL(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 2, 0, window), MPI_SUCCESS);
    EXPECT_EQUAL(MPI_Put(&value, 1, MPI_INT, 2, 0, 1, MPI_INT, window), MPI_SUCCESS);
    EXPECT_EQUAL(MPI_Win_unlock(2, window), MPI_SUCCESS);
    EXPECT_ERROR(MPI_Win_fence(0, window), MPIX_ERR_PROC_FAILED);
    EXPECT_EQUAL(MPI_Win_free(&window), MPI_SUCCESS);
}

static void files(void) {
    MPI_File file;
    EXPECT_EQUAL(
        MPI_File_open(WORLD, "scene", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file),
        MPI_SUCCESS);
    kill_rank(VICTIM);
    await_death(VICTIM);
    EXPECT_ERROR(MPI_File_write_at_all(file, world_rank, "x", 1, MPI_CHAR, MPI_STATUS_IGNORE),
                 MPIX_ERR_PROC_FAILED);
    EXPECT_EQUAL(MPI_File_write_at(file, world_rank, "x", 1, MPI_CHAR, MPI_STATUS_IGNORE),
                 MPI_SUCCESS);
    EXPECT_ERROR(MPI_File_close(&file), MPIX_ERR_PROC_FAILED);
    EXPECT(file == MPI_FILE_NULL);
}

/* The victim's buffer ends in a page that it may not read, so it dies with a slot of rank 1's ring
 * claimed and half filled. The others' messages then lie behind that slot. */
static void half_a_slot(void) {
    long page = sysconf(_SC_PAGESIZE);
    if (world_rank == VICTIM) {
        char *pages = mmap(NULL, 2 * page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        mprotect(pages + page, page, PROT_NONE);
        signal(SIGSEGV, die);
        MPI_Send(pages + page - 500, 1000, MPI_CHAR, 1, 1, WORLD);
    }
    await_death(VICTIM);
    if (world_rank != 1) MPI_Ssend(large, 1000, MPI_CHAR, 1, 2, WORLD);
    for (int rank = 2; world_rank == 1 && rank < world_size; rank++)
        EXPECT_EQUAL(MPI_Recv(large, 1000, MPI_CHAR, rank, 2, WORLD, MPI_STATUS_IGNORE),
                     MPI_SUCCESS);
}

/* The segment's lock is held while the segment grows. This takes the place of the C library's
 * function, so that the victim dies just then. */
static bool dies_when_growing;

__attribute__((visibility("default"))) int fallocate(int fd, int mode, off_t offset, off_t len) {
    if (dies_when_growing) die(0);
    return (int)syscall(SYS_fallocate, fd, mode, offset, len);
}

static void segment_lock(void) {
    MPI_Comm living;
    MPI_Win window;
    void *base;
    dies_when_growing = world_rank == VICTIM;
    EXPECT_ERROR(MPI_Win_allocate_shared(LARGE, 1, MPI_INFO_NULL, WORLD, &base, &window),
                 MPIX_ERR_PROC_FAILED);
    MPIX_Comm_shrink(WORLD, &living);
    EXPECT_EQUAL(MPI_Win_allocate_shared(LARGE, 1, MPI_INFO_NULL, living, &base, &window),
                 MPI_SUCCESS);
    MPI_Win_free(&window);
}

static void in_finalize(void) {
    kill_rank(VICTIM);
}

static void deadlock(void) {
    kill_rank(VICTIM);
    MPI_Recv(NULL, 0, MPI_INT, world_rank % 3 + 1, 0, WORLD, MPI_STATUS_IGNORE);
}

static void fatal_handler(void) {
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
    kill_rank(VICTIM);
    MPI_Barrier(WORLD);
}

/* Without the world model. */
static int in_a_session(void) {
    MPI_Session session;
    MPI_Group all;
    MPI_Comm comm, living;
    int size;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &all);
    EXPECT_EQUAL(MPI_Comm_create_from_group(all, "", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm),
                 MPI_SUCCESS);
    MPI_Comm_rank(comm, &world_rank);
    MPIX_Comm_agree(comm, &(int){0});
    if (world_rank == VICTIM) die(0);
    EXPECT_ERROR(MPI_Barrier(comm), MPIX_ERR_PROC_FAILED);
    EXPECT_EQUAL(MPIX_Comm_shrink(comm, &living), MPI_SUCCESS);
    MPI_Comm_size(living, &size);
    EXPECT_EQUAL(size, 3);
    EXPECT_EQUAL(MPI_Barrier(living), MPI_SUCCESS);
    MPI_Group_free(&all);
    EXPECT_EQUAL(MPI_Session_finalize(&session), MPI_SUCCESS);
    puts("survived");
    return 0;
}

int main(int argc, char **argv) {
#define SCENE(name)                                                                                \
    { #name, name }
    static const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {SCENE(point_to_point), SCENE(wildcards),   SCENE(acknowledgements),
                  SCENE(collectives),    SCENE(creation),    SCENE(windows),
                  SCENE(files),          SCENE(half_a_slot), SCENE(segment_lock),
                  SCENE(in_finalize),    SCENE(deadlock),    SCENE(fatal_handler)};
    EXPECT_EQUAL(argc, 2);
    if (strcmp(argv[1], "in_a_session") == 0) return in_a_session();
    test_begin_threads(getenv("THREADED") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    EXPECT_EQUAL(world_size, 4);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    size_t scene = 0;
    while (strcmp(scenes[scene].name, argv[1]) != 0)
        EXPECT(++scene < sizeof scenes / sizeof *scenes);
    scenes[scene].play();
    EXPECT_EQUAL(MPI_Finalize(), MPI_SUCCESS);
    puts("survived");
    return 0;
}
