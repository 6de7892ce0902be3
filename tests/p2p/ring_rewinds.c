/* A ring that its reader keeps emptying uses only its first pages, and still has all of its room
 * for a burst while the reader is away. */
#include "away.h"
#include "messages.h"
#include "soak/footprint.h"

enum { SIZE = 60000, WARM_UP = 300, BURST = 7, ROUNDS = 12, MOST_KIB = 900 };

static void send_one_by_one(int count) {
    for (int i = 0; i < count; i++) {
        (world_rank == 0 ? send_pattern : receive_pattern)(SIZE, !world_rank, i, MPI_COMM_WORLD);
        (world_rank == 0 ? await_go : give_go)(!world_rank);
    }
}

int main(void) {
    test_begin_without_thread();
    int reader = getpid();
    MPI_Bcast(&reader, 1, MPI_INT, 1, MPI_COMM_WORLD);
    long before = resident_shared_kib();
    send_one_by_one(WARM_UP);
    long after = resident_shared_kib();
    EXPECT(before > 0 && after > 0);
    bool has_large_pages = getpagesize() > 4096 || before >= 2048;
    EXPECT(has_large_pages || after - before < MOST_KIB);
    for (int round = 0; round < ROUNDS; round++) {
        send_one_by_one(round + 1);
        for (int i = 0; i < BURST && world_rank == 0; i++) send_pattern(SIZE, 1, i, MPI_COMM_WORLD);
        if (world_rank == 0) recall(reader);
        if (world_rank == 1) stay_away();
        for (int i = 0; i < BURST && world_rank == 1; i++)
            receive_pattern(SIZE, 0, i, MPI_COMM_WORLD);
    }
    return test_end();
}
