/* An MPI program that plays the part its arguments name, for the tests of launchers.
 *
 *   sum [COMMAND]  reduces, and rank 0 prints "N ranks on H hosts"; it also runs COMMAND
 *   usage          the same, then the most memory and descriptors that a rank has
 *   ring           each rank sends to the next
 *   nothing        only starts and ends
 *   churn          prints "ready", and passes messages for ever
 *   wait           the same, but rank 0 sleeps outside MPI and the others wait for it
 *   checkpoint FILE
 *                  prints "ready"; after a signal each rank makes FILE.told.RANK, waits for FILE,
 *                  and says that it has saved
 *   deadlock       each rank receives from the next
 *   abort N, exit N, signal N, late N
 *                  the last rank ends that way; late is after MPI_Finalize */
#include "check.h"

#include <dirent.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static long reduce(long value, MPI_Op operation) {
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_LONG, operation, MPI_COMM_WORLD);
    return value;
}

static void sum(void) {
    EXPECT_EQUAL(reduce(world_rank + 1, MPI_SUM), world_size * (world_size + 1) / 2);
    MPI_Comm host;
    int local_rank;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_rank(host, &local_rank);
    MPI_Comm_free(&host);
    long hosts = reduce(local_rank == 0, MPI_SUM);
    if (world_rank == 0) printf("%d ranks on %ld hosts\n", world_size, hosts);
    fflush(stdout);
}

static void show_usage(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    DIR *folder = opendir("/proc/self/fd");
    EXPECT(folder);
    long descriptors = -3; /* ".", ".." and the folder itself */
    while (readdir(folder)) descriptors++;
    closedir(folder);
    long memory = reduce(usage.ru_maxrss, MPI_MAX);
    descriptors = reduce(descriptors, MPI_MAX);
    if (world_rank == 0) printf("%ld KiB, %ld descriptors\n", memory, descriptors);
}

static void say_ready(void) {
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == 0) puts("ready");
    fflush(stdout);
}

static volatile sig_atomic_t signal_count;

static void count_signal(int number) {
    (void)number;
    signal_count++;
}

static void checkpoint(const char *path) {
    const int numbers[] = {SIGTERM, SIGINT, SIGHUP, SIGUSR1};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) signal(numbers[i], count_signal);
    for (say_ready(); !signal_count;) usleep(2000);
    char told[4096];
    snprintf(told, sizeof told, "%s.told.%d", path, world_rank);
    EXPECT_EQUAL(mknod(told, S_IFREG | 0600, 0), 0);
    while (access(path, F_OK) != 0) usleep(2000);
    printf("saved after %d signals\n", signal_count);
    fflush(stdout);
}

static void receive_from(int rank) {
    MPI_Recv(NULL, 0, MPI_INT, rank, 77, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void fail(const char *how, int number) {
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank < world_size - 1) receive_from(world_size - 1);
    puts("last words");
    if (strcmp(how, "abort") == 0) MPI_Abort(MPI_COMM_WORLD, number);
    if (strcmp(how, "signal") == 0) raise(number);
    exit(number);
}

int main(int argc, char **argv) {
    EXPECT(argc > 1);
    const char *part = argv[1];
    int number = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 0;
    test_begin();
    if (strcmp(part, "sum") == 0) {
        sum();
        if (argc > 2 && world_rank == 0) EXPECT_EQUAL(system(argv[2]), 0);
    } else if (strcmp(part, "usage") == 0) {
        sum();
        show_usage();
    } else if (strcmp(part, "ring") == 0) {
        MPI_Sendrecv_replace(NULL, 0, MPI_INT, (world_rank + 1) % world_size, 0, MPI_ANY_SOURCE, 0,
                             MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else if (strcmp(part, "churn") == 0) {
        for (say_ready();; usleep(2000)) EXPECT_EQUAL(reduce(1, MPI_SUM), world_size);
    } else if (strcmp(part, "wait") == 0) {
        say_ready();
        while (world_rank == 0) pause();
        receive_from(0);
    } else if (strcmp(part, "checkpoint") == 0) {
        checkpoint(argv[2]);
        number = 0;
    } else if (strcmp(part, "deadlock") == 0) {
        receive_from((world_rank + 1) % world_size);
    } else if (strcmp(part, "late") != 0 && strcmp(part, "nothing") != 0) {
        fail(part, number);
    }
    test_end();
    return world_rank == world_size - 1 ? number : 0;
}
