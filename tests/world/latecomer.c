/* The profile matches the ranks' collectives on a new communicator, whatever its memory held
 * before. The test passes if `mpirun --stats` names the rank that comes last. */
#include "check.h"

#include <malloc.h>
#include <unistd.h>

int main(void) {
    test_begin();
    mallopt(M_PERTURB, 1 + world_rank);
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    for (int i = 0; i < 20; i++) {
        if (world_rank == 0) {
            MPI_Send(NULL, 0, MPI_INT, 1, 0, comm);
        } else {
            MPI_Recv(NULL, 0, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
            usleep(30000);
        }
        MPI_Barrier(comm);
    }
    MPI_Comm_free(&comm);
    return test_end();
}
