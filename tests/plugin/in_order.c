/* `in_order [SECONDS]`: every rank starts a row of small and large messages to every other before
 * any link is open, and each must arrive once and in order. Rank 1 first computes for SECONDS. */
#include "check.h"

#include <unistd.h>

enum { MESSAGES = 12, LARGE = 40000 };

static int length_of(int message) {
    return message % 4 == 3 ? LARGE : 1;
}

int main(int argc, char **argv) {
    test_begin();
    if (argc > 1 && world_rank == 1) sleep(atoi(argv[1]));
    int *data = must_allocate(LARGE, sizeof *data), *got = must_allocate(LARGE, sizeof *got);
    for (int i = 0; i < LARGE; i++) data[i] = i ^ world_rank;
    MPI_Request requests[world_size * MESSAGES];
    for (int i = 0; i < world_size * MESSAGES; i++)
        MPI_Isend(data, length_of(i % MESSAGES), MPI_INT, i / MESSAGES, i % MESSAGES,
                  MPI_COMM_WORLD, &requests[i]);
    for (int i = 0; i < world_size * MESSAGES; i++) {
        MPI_Status status;
        int source = i / MESSAGES, last = length_of(i % MESSAGES) - 1;
        MPI_Recv(got, LARGE, MPI_INT, source, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
        EXPECT_EQUAL(status.MPI_TAG, i % MESSAGES);
        EXPECT_EQUAL(got[last], last ^ source);
    }
    MPI_Waitall(world_size * MESSAGES, requests, MPI_STATUSES_IGNORE);
    free(data);
    free(got);
    return test_end();
}
