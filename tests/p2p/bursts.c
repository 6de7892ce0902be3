/* A long message that is small enough to be eager is buffered for a late receive, also where the
 * library offers it for a single copy first: to the rank itself, and deep in an exchange. */
#include "messages.h"

enum { COUNT = 24, SIZE = 40000, LAST_TAG = COUNT };

/* With `is_early` the receives are posted first, and otherwise only once the sends are complete. */
static void exchange(int peer, bool is_early) {
    char *out = pattern_new(COUNT * SIZE, world_rank), *in = must_allocate(COUNT, SIZE);
    MPI_Request sends[COUNT], receives[COUNT + 1];
    MPI_Irecv(NULL, 0, MPI_BYTE, peer, LAST_TAG, MPI_COMM_WORLD, &receives[COUNT]);
    for (size_t i = 0; i < COUNT && is_early; i++)
        MPI_Irecv(in + i * SIZE, SIZE, MPI_BYTE, peer, (int)i, MPI_COMM_WORLD, &receives[i]);
    for (size_t i = 0; i < COUNT; i++)
        MPI_Isend(out + i * SIZE, SIZE, MPI_BYTE, peer, (int)i, MPI_COMM_WORLD, &sends[i]);
    MPI_Waitall(COUNT, sends, MPI_STATUSES_IGNORE);
    memset(out, 0, (size_t)COUNT * SIZE);
    MPI_Send(NULL, 0, MPI_BYTE, peer, LAST_TAG, MPI_COMM_WORLD);
    for (size_t i = 0; i < COUNT && !is_early; i++)
        MPI_Irecv(in + i * SIZE, SIZE, MPI_BYTE, peer, (int)i, MPI_COMM_WORLD, &receives[i]);
    MPI_Waitall(COUNT + 1, receives, MPI_STATUSES_IGNORE);
    EXPECT(has_pattern(in, COUNT * SIZE, peer));
    free(out);
    free(in);
}

int main(void) {
    test_begin();
    for (int round = 0; round < 6; round++) {
        exchange(world_rank, round % 2);
        exchange(1 - world_rank, round % 2);
    }
    return test_end();
}
