/* `silent_job FILE`: a rank finalizes while a rank of another job, which it has sent a message,
 * answers nothing, just as if it had died. That one waits until the first has made FILE. */
#include "check.h"

#include <fcntl.h>
#include <unistd.h>

int main(int argc, char **argv) {
    MPI_Comm other;
    int word = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&other);
    if (other != MPI_COMM_NULL) {
        MPI_Send(&word, 1, MPI_INT, 0, 0, other);
        while (access(argv[1], F_OK) != 0) usleep(20000);
        return MPI_Finalize();
    }
    MPI_Comm_spawn(argv[0], argv + 1, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &other,
                   MPI_ERRCODES_IGNORE);
    MPI_Recv(&word, 1, MPI_INT, 0, 0, other, MPI_STATUS_IGNORE);
    MPI_Send(&word, 1, MPI_INT, 0, 0, other);
    MPI_Finalize();
    return close(creat(argv[1], 0600));
}
