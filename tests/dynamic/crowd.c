/* Parents and children all start to talk at once, so that calls cross, and fill each other's queues
 * with messages of all sizes. Then the children send and end while the parents are outside MPI. */
#include "check.h"

#include <unistd.h>

enum { RANKS = 12, LARGEST = 200000, PARTING_WORDS = 100 };

static void exchange(MPI_Comm other, int size) {
    static unsigned char out[RANKS * LARGEST], in[RANKS * LARGEST];
    MPI_Request requests[2 * RANKS];
    for (size_t peer = 0; peer < RANKS; peer++) {
        for (int i = 0; i < size; i++) out[peer * size + i] = (i + world_rank * RANKS + peer) % 251;
        MPI_Isend(out + peer * size, size, MPI_BYTE, (int)peer, 0, other, &requests[peer]);
    }
    for (size_t peer = 0; peer < RANKS; peer++)
        MPI_Irecv(in + peer * size, size, MPI_BYTE, (int)peer, 0, other, &requests[RANKS + peer]);
    MPI_Waitall(2 * RANKS, requests, MPI_STATUSES_IGNORE);
    for (size_t peer = 0; peer < RANKS; peer++)
        for (int i = 0; i < size; i++)
            EXPECT(in[peer * size + i] == (i + peer * RANKS + world_rank) % 251);
}

int main(int argc, char **argv) {
    (void)argc;
    test_begin();
    EXPECT_EQUAL(world_size, RANKS);
    MPI_Comm parent, other;
    MPI_Comm_get_parent(&parent);
    other = parent;
    if (parent == MPI_COMM_NULL)
        MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, RANKS, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other,
                       MPI_ERRCODES_IGNORE);
    for (int size = 1; size <= LARGEST; size = 7 * size + 3) exchange(other, size);
    if (parent == MPI_COMM_NULL) usleep(200000);
    for (int i = 0, word = 0; i < PARTING_WORDS; i++) {
        if (parent == MPI_COMM_NULL) {
            MPI_Recv(&word, 1, MPI_INT, world_rank, 1, other, MPI_STATUS_IGNORE);
            EXPECT_EQUAL(word, i);
        } else {
            MPI_Send(&i, 1, MPI_INT, world_rank, 1, other);
        }
    }
    return test_end();
}
