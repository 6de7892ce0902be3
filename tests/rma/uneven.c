/* Members whose sizes and displacement units differ, which an origin may learn only when it first
 * needs them. The windows come and go on communicators whose ranks are in another order. */
#include "windows.h"

enum { MOST_BYTES = 1024 };

static int unit_of(int rank, bool units_differ) {
    return units_differ ? 4 << rank % 3 : 4;
}

static MPI_Aint size_of(int rank) {
    return rank == 1 ? 0 : 64 * (rank % 8 + 1);
}

/* Each origin adds to the last item of each target, and is refused the next one. */
static void check_window(MPI_Comm comm, bool allocates, bool units_differ, bool locks) {
    static int own[MOST_BYTES / sizeof(int)];
    int rank, *memory = own;
    MPI_Win win;
    MPI_Comm_rank(comm, &rank);
    int own_unit = unit_of(rank, units_differ);
    if (allocates)
        MPI_Win_allocate(size_of(rank), own_unit, MPI_INFO_NULL, comm, &memory, &win);
    else
        MPI_Win_create(own, size_of(rank), own_unit, MPI_INFO_NULL, comm, &win);
    if (size_of(rank)) memset(memory, 0, (size_t)size_of(rank));
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_fence(0, win);
    if (locks) MPI_Win_lock_all(MPI_MODE_NOCHECK, win);
    for (int target = 0; target < world_size; target++) {
        static const int one = 1;
        MPI_Aint end = size_of(target) / unit_of(target, units_differ);
        if (end)
            EXPECT_ERROR(
                MPI_Accumulate(&one, 1, MPI_INT, target, end - 1, 1, MPI_INT, MPI_SUM, win),
                MPI_SUCCESS);
        EXPECT_ERROR(MPI_Put(&one, 1, MPI_INT, target, end, 1, MPI_INT, win), MPI_ERR_RMA_RANGE);
    }
    if (locks) MPI_Win_unlock_all(win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    for (MPI_Aint at = 0; at < size_of(rank); at += sizeof(int))
        EXPECT_EQUAL(memory[at / sizeof(int)], at == size_of(rank) - own_unit ? world_size : 0);
    MPI_Win_free(&win);
}

int main(void) {
    test_begin();
    for (int turn = 0; turn < 24; turn++) {
        MPI_Comm comm;
        int key = turn % 3 == 2 ? world_rank % 2 : turn % 3 ? -world_rank : world_rank;
        MPI_Comm_split(MPI_COMM_WORLD, 0, key, &comm);
        check_window(comm, turn & 4, turn & 2, turn & 1);
        MPI_Comm_free(&comm);
    }
    return test_end();
}
