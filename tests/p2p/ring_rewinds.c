/* A ring that its reader keeps emptying uses only its first pages, and still has all of its room
 * for a burst while the reader is away. */
#include "messages.h"

#include <signal.h>
#include <unistd.h>

enum { SIZE = 60000, WARM_UP = 300, BURST = 7, ROUNDS = 12, MOST_KIB = 900 };

static long shared_kib(void) {
    char line[128];
    long kib = -1;
    FILE *status = fopen("/proc/self/status", "r");
    EXPECT(status);
    while (fgets(line, sizeof line, status))
        if (strncmp(line, "RssShmem:", 9) == 0) kib = strtol(line + 9, NULL, 10);
    fclose(status);
    EXPECT(kib >= 0);
    return kib;
}

static void send_one_by_one(int count) {
    for (int i = 0; i < count; i++) {
        (world_rank == 0 ? send_pattern : receive_pattern)(SIZE, !world_rank, i, MPI_COMM_WORLD);
        (world_rank == 0 ? await_go : give_go)(!world_rank);
    }
}

int main(void) {
    sigset_t news;
    sigemptyset(&news);
    sigaddset(&news, SIGUSR1);
    sigprocmask(SIG_BLOCK, &news, NULL);
    setenv("SLUICE_mpi_async_progress", "false", 1);
    test_begin();
    int reader = getpid(), signal;
    MPI_Bcast(&reader, 1, MPI_INT, 1, MPI_COMM_WORLD);
    long before = shared_kib();
    send_one_by_one(WARM_UP);
    EXPECT(getpagesize() > 4096 || shared_kib() - before < MOST_KIB);
    for (int round = 0; round < ROUNDS; round++) {
        send_one_by_one(round + 1);
        for (int i = 0; i < BURST && world_rank == 0; i++) send_pattern(SIZE, 1, i, MPI_COMM_WORLD);
        EXPECT_EQUAL(world_rank == 0 ? kill(reader, SIGUSR1) : sigwait(&news, &signal), 0);
        for (int i = 0; i < BURST && world_rank == 1; i++)
            receive_pattern(SIZE, 0, i, MPI_COMM_WORLD);
    }
    return test_end();
}
