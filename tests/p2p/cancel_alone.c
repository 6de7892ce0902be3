/* The wait after MPI_Cancel is local. The receiver stays outside MPI until the sender's waits are
 * over, which it learns through a flag in a shared window. */
#include "messages.h"

#include <stdatomic.h>
#include <unistd.h>

enum { TAG = 5, REPEATS = 40, RACES = 3000 };

static atomic_int *steps_done;

static void step_done(void) {
    atomic_fetch_add(steps_done, 1);
}

static void await_step_outside_mpi(int step) {
    while (atomic_load(steps_done) < step) usleep(200);
}

static bool cancel_and_wait(MPI_Request *request) {
    MPI_Status status;
    MPI_Cancel(request);
    MPI_Wait(request, &status);
    return was_cancelled(&status);
}

enum receiver { POSTS_BEFORE, HAS_PROBED, PROBES_AFTER, RECEIVES_AFTER, RECEIVER_KINDS };

/* Whatever the receiver has done about the cancelled messages, it gets the one after them. */
static void send_cancelled_then_real(int size, int step) {
    char *wrong = pattern_new(size, TAG + 1);
    MPI_Request first, again;
    await_step_outside_mpi(step + 1);
    MPI_Issend(wrong, size, MPI_BYTE, 1, TAG, MPI_COMM_WORLD, &first);
    MPI_Ssend_init(wrong, size, MPI_BYTE, 1, TAG, MPI_COMM_WORLD, &again);
    step_done();
    await_step_outside_mpi(step + 3);
    EXPECT(cancel_and_wait(&first));
    for (int i = 0; i < REPEATS; i++) {
        MPI_Start(&again);
        EXPECT(cancel_and_wait(&again));
    }
    MPI_Request_free(&again);
    free(wrong);
    step_done();
    send_pattern(size + 1, 1, TAG, MPI_COMM_WORLD);
}

static void receive_only_real(int size, enum receiver kind, int step) {
    char *data = must_allocate(size + 1, 1);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Status status;
    MPI_Message message;
    if (kind == POSTS_BEFORE) MPI_Irecv(data, size + 1, MPI_BYTE, 0, TAG, MPI_COMM_WORLD, &request);
    step_done();
    await_step_outside_mpi(step + 2);
    if (kind == HAS_PROBED) MPI_Probe(0, TAG, MPI_COMM_WORLD, &status);
    step_done();
    await_step_outside_mpi(step + 4);
    if (kind == PROBES_AFTER) {
        MPI_Mprobe(0, TAG, MPI_COMM_WORLD, &message, &status);
        MPI_Imrecv(data, size + 1, MPI_BYTE, &message, &request);
    } else if (kind != POSTS_BEFORE) {
        MPI_Irecv(data, size + 1, MPI_BYTE, 0, TAG, MPI_COMM_WORLD, &request);
    }
    MPI_Wait(&request, &status);
    EXPECT_STATUS(status, 0, TAG, size + 1);
    EXPECT(has_pattern(data, size + 1, TAG));
    free(data);
}

/* Each message is either cancelled or received, and those that are received keep their order. */
static void race(void) {
    static char is_cancelled[RACES], is_received[RACES];
    uint64_t random = 1;
    int last = -1;
    for (int i = 0; i < RACES && world_rank == 0; i++) {
        MPI_Request request;
        int is_over;
        MPI_Issend(&i, 1, MPI_INT, 1, TAG, MPI_COMM_WORLD, &request);
        for (int spins = random_below(&random, 20); spins > 0; spins--)
            MPI_Request_get_status(request, &is_over, MPI_STATUS_IGNORE);
        is_cancelled[i] = (char)cancel_and_wait(&request);
    }
    if (world_rank == 0) MPI_Send(&(int){RACES}, 1, MPI_INT, 1, TAG, MPI_COMM_WORLD);
    for (int value; world_rank == 1 && last < RACES; last = value) {
        MPI_Recv(&value, 1, MPI_INT, 0, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        EXPECT(value > last);
        if (value < RACES) is_received[value] = 1;
    }
    MPI_Bcast(is_cancelled, RACES, MPI_CHAR, 0, MPI_COMM_WORLD);
    for (int i = 0; i < RACES && world_rank == 1; i++) EXPECT(is_cancelled[i] != is_received[i]);
}

int main(void) {
    /* The progress thread would match the posted receive, and rightly so. */
    setenv("SLUICE_mpi_async_progress", "false", 1);
    test_begin();
    MPI_Comm host;
    MPI_Win window;
    int host_size, unit, step = 0;
    MPI_Aint size;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &host_size);
    MPI_Win_allocate_shared(sizeof *steps_done, 1, MPI_INFO_NULL, host, &steps_done, &window);
    atomic_store(steps_done, 0);
    MPI_Win_shared_query(window, 0, &size, &unit, &steps_done);
    for (int i = 0; i < SIZE_KINDS * RECEIVER_KINDS && host_size == 2; i++, step += 4) {
        MPI_Barrier(MPI_COMM_WORLD);
        if (world_rank == 0)
            send_cancelled_then_real(size_kinds[i % SIZE_KINDS], step);
        else
            receive_only_real(size_kinds[i % SIZE_KINDS], i / SIZE_KINDS, step);
    }
    race();
    MPI_Win_free(&window);
    MPI_Comm_free(&host);
    return test_end();
}
