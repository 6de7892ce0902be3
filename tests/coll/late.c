/* Each rank in turn is late. A barrier holds the others, and they run only so far ahead in rooted
 * collectives, fall asleep, and must be woken. */
#include "check.h"

#include <time.h>
#include <unistd.h>

enum { CALLS = 300 /* more than any group has slots */, WORDS = 100 };

static void be_late(int rank) {
    if (world_rank == rank) usleep(20000);
}

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

static void check_barrier(int late) {
    be_late(late);
    int64_t entered = now();
    MPI_Barrier(MPI_COMM_WORLD);
    int64_t left = now();
    MPI_Allreduce(MPI_IN_PLACE, &entered, 1, MPI_INT64_T, MPI_MAX, MPI_COMM_WORLD);
    EXPECT(left >= entered);
}

static void check_running_ahead(int late, int words) {
    int data[WORDS] = {0}, sum[WORDS];
    be_late(late);
    for (int i = 0; i < CALLS; i++) {
        data[words - 1] = world_rank == 0 ? i : -1;
        MPI_Bcast(data, words, MPI_INT, 0, MPI_COMM_WORLD);
        EXPECT_EQUAL(data[words - 1], i);
    }
    be_late(late);
    for (int i = 0; i < CALLS; i++) {
        data[words - 1] = i;
        MPI_Reduce(data, sum, words, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
        EXPECT(world_rank != 0 || sum[words - 1] == i * world_size);
    }
}

int main(void) {
    test_begin();
    for (int turn = 0; turn < 4; turn++) {
        int late = turn % 2 ? world_size - 1 : 0;
        check_barrier(late);
        check_running_ahead(late, turn < 2 ? 1 : WORDS);
    }
    check_barrier(world_size / 2);
    return test_end();
}
