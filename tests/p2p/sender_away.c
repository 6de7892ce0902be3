/* With no progress thread, a receiver on the same host still gets a large message whose sender has
 * left MPI, whichever way of copying it would have chosen. */
#include "messages.h"

#include <signal.h>
#include <sys/uio.h>
#include <unistd.h>

enum { ROUNDS = 20, SKIPPED = 77 };

int main(void) {
    sigset_t news;
    sigemptyset(&news);
    sigaddset(&news, SIGUSR1);
    sigprocmask(SIG_BLOCK, &news, NULL);
    setenv("SLUICE_mpi_async_progress", "false", 1);
    test_begin();
    char *data = pattern_new(LARGE, 0), first;
    intptr_t sender[] = {getpid(), (intptr_t)data};
    MPI_Bcast(sender, sizeof sender, MPI_BYTE, 0, MPI_COMM_WORLD);
    struct iovec here = {&first, 1}, there = {(void *)sender[1], 1};
    int may_copy = process_vm_readv((pid_t)sender[0], &here, 1, &there, 1, 0) == 1, signal;
    MPI_Bcast(&may_copy, 1, MPI_INT, 1, MPI_COMM_WORLD);
    for (int round = 0; round < ROUNDS && may_copy; round++) {
        if (world_rank == 0) {
            MPI_Request request;
            MPI_Isend(data, LARGE, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
            EXPECT_EQUAL(sigwait(&news, &signal), 0);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        } else {
            receive_pattern(LARGE, 0, 0, MPI_COMM_WORLD);
            kill((pid_t)sender[0], SIGUSR1);
        }
    }
    free(data);
    test_end();
    return may_copy ? 0 : SKIPPED;
}
