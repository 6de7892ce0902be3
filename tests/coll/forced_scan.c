/* All members take the forced algorithm of a scan, also one whose arguments would suit the short
 * way through shared memory. */
#include "check.h"

int main(void) {
    setenv("SLUICE_coll_scan_algorithm", "pipeline", 1);
    test_begin();
    for (int round = 0; round < 40; round++) {
        int value = round;
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Exscan(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        if (world_rank > 0) EXPECT_EQUAL(value, round * world_rank);
    }
    return test_end();
}
