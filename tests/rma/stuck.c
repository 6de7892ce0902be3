/* `stuck HOW allocated|created`: two ranks that wait for each other on a window. */
#include "windows.h"

int main(int argc, char **argv) {
    test_begin();
    EXPECT(argc == 3);
    struct test_window w = window_open(strcmp(argv[2], "created") == 0 ? CREATED : ALLOCATED, 8);
    int other = 1 - world_rank;
    MPI_Win_set_name(w.win, "halo");
    if (strcmp(argv[1], "locks") == 0) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, world_rank, 0, w.win);
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, other, 0, w.win);
    } else if (strcmp(argv[1], "card") == 0) {
        /* The first epoch brings the keys, with which a card takes the second lock. */
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, other, 0, w.win);
        MPI_Win_unlock(other, w.win);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, other, 0, w.win);
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Win_lock(MPI_LOCK_SHARED, world_rank, 0, w.win);
    } else if (strcmp(argv[1], "reader") == 0) {
        if (world_rank == 0) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w.win);
        MPI_Barrier(MPI_COMM_WORLD);
        if (world_rank == 1) MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, w.win);
        MPI_Barrier(MPI_COMM_WORLD);
    } else if (strcmp(argv[1], "posts") == 0) {
        MPI_Win_start(group_of_rank(other), 0, w.win);
        MPI_Win_complete(w.win);
    } else if (world_rank == 0) {
        MPI_Win_fence(0, w.win);
    } else {
        MPI_Win_post(group_of_rank(other), 0, w.win);
        MPI_Win_wait(w.win);
    }
    return test_end();
}
