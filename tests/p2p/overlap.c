/* An operation that has started ends without its caller. Rank 0 starts one and stays outside MPI
 * until rank 1 has finished its side, and says so with a signal. */
#include "messages.h"

#include <fenv.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

enum { SIZE = 3 << 20, BURST = 3000, ITEMS = 200000 };

static sigset_t news;
static pid_t first_rank;
static pthread_t main_thread;

static void finish(int count, MPI_Request *requests) {
    int signal;
    if (world_rank == 0) EXPECT_EQUAL(sigwait(&news, &signal), 0);
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    if (world_rank == 1) kill(first_rank, SIGUSR1);
    MPI_Barrier(MPI_COMM_WORLD);
}

typedef int send_call(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);

/* A send that has returned may have left its last bytes with the library. */
static int blocking_send(const void *data, int count, MPI_Datatype type, int rank, int tag,
                         MPI_Comm comm, MPI_Request *request) {
    *request = MPI_REQUEST_NULL;
    return MPI_Send(data, count, type, rank, tag, comm);
}

static void messages(send_call *send, int sender, int count, int size, MPI_Comm comm) {
    char *data = world_rank == sender ? pattern_new(count * size, 1) : must_allocate(count, size);
    MPI_Request *requests = must_allocate(count, sizeof(MPI_Request));
    int own = world_rank < 2 ? count : 0;
    for (int i = 0; i < own; i++) {
        char *part = data + (size_t)i * size;
        if (world_rank == sender)
            send(part, size, MPI_BYTE, 1 - sender, i, comm, &requests[i]);
        else
            MPI_Irecv(part, size, MPI_BYTE, sender, i, comm, &requests[i]);
    }
    finish(own, requests);
    EXPECT(!own || has_pattern(data, count * size, 1));
    free(requests);
    free(data);
}

static void persistent_with_gaps(int sender) {
    char *data = world_rank == sender ? pattern_new(SIZE, 2) : must_allocate(SIZE, 1);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Datatype spaced;
    MPI_Type_vector(SIZE / 16, 8, 16, MPI_BYTE, &spaced);
    MPI_Type_commit(&spaced);
    if (world_rank == sender)
        MPI_Send_init(data, 1, spaced, 1 - sender, 0, MPI_COMM_WORLD, &request);
    else
        MPI_Recv_init(data, 1, spaced, world_rank < 2 ? sender : MPI_PROC_NULL, 0, MPI_COMM_WORLD,
                      &request);
    MPI_Type_free(&spaced);
    MPI_Start(&request);
    finish(1, &request);
    for (int i = 0; i < SIZE && world_rank == 1 - sender; i++)
        EXPECT_EQUAL(data[i], i % 16 < 8 ? pattern_byte(2, i) : 0);
    MPI_Request_free(&request);
    free(data);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the signature */
static void add_in_main_thread(void *in, void *inout, int *count, MPI_Datatype *type) {
    EXPECT(pthread_equal(pthread_self(), main_thread));
    MPI_Reduce_local(in, inout, *count, *type, MPI_SUM);
}

static void allreduce(MPI_Op op, int items, MPI_Comm comm) {
    int *values = must_allocate(items, sizeof *values);
    for (int i = 0; i < items; i++) values[i] = i + world_rank;
    MPI_Request request;
    MPI_Iallreduce(MPI_IN_PLACE, values, items, MPI_INT, op, comm, &request);
    if (op == MPI_SUM) {
        finish(1, &request);
    } else {
        if (world_rank == 0) usleep(20000); /* the progress thread must leave the operation */
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    for (int i = 0; i < items; i++)
        EXPECT_EQUAL(values[i], world_size * i + world_size * (world_size - 1) / 2);
    free(values);
}

static void rounding_up(int items, MPI_Comm comm) {
    float *values = must_allocate(items, sizeof *values);
    for (int i = 0; i < items; i++) values[i] = world_rank == 0 ? 1 : 1e-20F;
    MPI_Request request;
    if (world_rank > 0) usleep(5000); /* so that rank 0 has left before it can reduce */
    fesetround(FE_UPWARD);
    MPI_Iallreduce(MPI_IN_PLACE, values, items, MPI_FLOAT, MPI_SUM, comm, &request);
    finish(1, &request);
    fesetround(FE_TONEAREST);
    /* A GPU has its own rounding. */
    for (int i = 0; i < items && !getenv("LD_PRELOAD"); i++) EXPECT(values[i] > 1);
    free(values);
}

/* The program comes back at all stages of the progress thread's work. */
static void coming_and_going(void) {
    unsigned seed = world_rank + 1;
    int right = (world_rank + 1) % world_size, left = (world_rank + world_size - 1) % world_size;
    char *out = pattern_new(LARGE, 3), *in = must_allocate(LARGE, 1);
    for (int round = 0; round < 120; round++) {
        int size = size_kinds[round % SIZE_KINDS];
        MPI_Request requests[2];
        MPI_Irecv(in, size, MPI_BYTE, left, round, MPI_COMM_WORLD, &requests[0]);
        usleep(rand_r(&seed) % 1500);
        MPI_Issend(out, size, MPI_BYTE, right, round, MPI_COMM_WORLD, &requests[1]);
        usleep(rand_r(&seed) % 2500);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        EXPECT(has_pattern(in, size, 3));
        memset(in, 0, size);
    }
    free(out);
    free(in);
}

int main(int argc, char **argv) {
    (void)argv;
    sigemptyset(&news);
    sigaddset(&news, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &news, NULL);
    main_thread = pthread_self();
    test_begin_threads(argc > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    first_rank = getpid();
    MPI_Bcast(&first_rank, sizeof first_rank, MPI_BYTE, 0, MPI_COMM_WORLD);
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    for (int sender = 0; sender < 2; sender++) {
        messages(MPI_Isend, sender, 1, SIZE, comm);
        messages(MPI_Issend, sender, 1, TINY, comm);
        messages(MPI_Isend, sender, BURST, 1000, comm);
        messages(blocking_send, sender, BURST, TINY, comm);
        persistent_with_gaps(sender);
    }
    rounding_up(1, comm);
    /* The later ones are past the point where a communicator gets its shared memory. */
    for (int round = 0; round < 20; round++) allreduce(MPI_SUM, round % 6 ? 1 : ITEMS, comm);
    rounding_up(ITEMS, comm);
    MPI_Op op;
    MPI_Op_create(add_in_main_thread, true, &op);
    allreduce(op, ITEMS, comm);
    MPI_Op_free(&op);
    usleep(100000); /* the progress thread goes to sleep for good, and must be woken */
    messages(MPI_Isend, 1, 1, SIZE, comm);
    coming_and_going();
    MPI_Comm_free(&comm);
    return test_end();
}
