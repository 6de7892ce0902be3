/* With no progress thread, a receiver on the same host still gets a large message whose sender has
 * left MPI, whichever way of copying it would have chosen. */
#include "away.h"
#include "messages.h"

#include <sys/uio.h>

enum { ROUNDS = 20, SKIPPED = 77 };

int main(void) {
    test_begin_without_thread();
    char *data = pattern_new(LARGE, 0), first;
    intptr_t sender[] = {getpid(), (intptr_t)data};
    MPI_Bcast(sender, sizeof sender, MPI_BYTE, 0, MPI_COMM_WORLD);
    struct iovec here = {&first, 1}, there = {(void *)sender[1], 1};
    int may_copy = process_vm_readv((pid_t)sender[0], &here, 1, &there, 1, 0) == 1;
    MPI_Bcast(&may_copy, 1, MPI_INT, 1, MPI_COMM_WORLD);
    for (int round = 0; round < ROUNDS && may_copy; round++) {
        if (world_rank == 0) {
            MPI_Request request;
            MPI_Isend(data, LARGE, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
            stay_away();
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        } else {
            receive_pattern(LARGE, 0, 0, MPI_COMM_WORLD);
            recall((pid_t)sender[0]);
        }
    }
    free(data);
    test_end();
    return may_copy ? 0 : SKIPPED;
}
