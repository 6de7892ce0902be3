/* Freeing a communicator drops the messages that nobody received, and lets their sends end. */
#include "messages.h"

static void send_is_dropped(int size, bool synchronous) {
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    char *data = pattern_new(size, 1);
    MPI_Request request = MPI_REQUEST_NULL;
    if (world_rank == 0)
        (synchronous ? MPI_Issend : MPI_Isend)(data, size, MPI_BYTE, 1, 1, comm, &request);
    else
        MPI_Probe(0, 1, comm, MPI_STATUS_IGNORE);
    MPI_Comm_free(&comm);
    EXPECT_EQUAL(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
    free(data);

    /* Nothing of it shows in the next communicator. */
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    if (world_rank == 0) {
        send_pattern(size, 1, 2, comm);
    } else {
        MPI_Status status;
        MPI_Probe(0, MPI_ANY_TAG, comm, &status);
        EXPECT_STATUS(status, 0, 2, size);
        receive_pattern(size, 0, 2, comm);
    }
    MPI_Comm_free(&comm);
}

int main(void) {
    test_begin();
    for (int kind = 0; kind < SIZE_KINDS; kind++) {
        send_is_dropped(size_kinds[kind], false);
        send_is_dropped(size_kinds[kind], true);
    }
    return test_end();
}
