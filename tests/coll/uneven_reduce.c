/* In shared memory, ranks with different counts would cut a reduce into different numbers of parts.
 * None of those may be left over for the next. */
#include "check.h"

enum { LONG = 16000, SHORT = 2, BARRIERS_FOR_A_BOARD = 20 };

static int reduce(int value, int count, int *sum) {
    static int operand[LONG];
    for (int i = 0; i < count; i++) operand[i] = value;
    return MPI_Reduce(operand, sum, count, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
}

static void check(int root_count, int count, int root_error) {
    static int sum[LONG];
    EXPECT_ERROR(reduce(1, world_rank ? count : root_count, sum),
                 world_rank ? MPI_SUCCESS : root_error);
    EXPECT_EQUAL(reduce(10, count, sum), MPI_SUCCESS);
    for (int i = 0; i < count && world_rank == 0; i++) EXPECT_EQUAL(sum[i], 10 * world_size);
}

int main(void) {
    test_begin();
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (int i = 0; i < BARRIERS_FOR_A_BOARD; i++) MPI_Barrier(MPI_COMM_WORLD);
    check(SHORT, LONG, MPI_ERR_TRUNCATE);
    check(LONG, SHORT, MPI_ERR_COUNT);
    return test_end();
}
