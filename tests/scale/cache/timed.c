/* usage: mpirun -n 2 timed OPERATION BYTES
 *
 * Times an operation of program.c on the real library, for check.py. It prints the nanoseconds that
 * a cache line takes between the two cores, and the microseconds of a call or a message. Each is
 * the median of batches that take turns, since a hypervisor may move the cores at any time. */
#include "program.h"

#include <mpi.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BATCHES = 21, HANDOVERS = 2000, LINES = 16, LINE_STRIDE = 4096 + 128 };

static int rank;

/* The ranks take turns to swap a word, which moves its line once for each swap. Where a line's home
 * is affects its time, so this takes a mean over several. */
static double time_line(char *shared) {
    static long turn;
    MPI_Barrier(MPI_COMM_WORLD);
    double began = MPI_Wtime();
    for (int line = 0; line < LINES; line++) {
        atomic_long *word = (atomic_long *)(shared + line * LINE_STRIDE);
        for (long own = turn + rank; own < turn + HANDOVERS; own += 2)
            for (long seen = own; !atomic_compare_exchange_strong(word, &seen, own + 1);)
                seen = own;
    }
    turn += HANDOVERS;
    return (MPI_Wtime() - began) / (LINES * HANDOVERS);
}

static double time_calls(const struct operation *operation, int calls) {
    MPI_Barrier(MPI_COMM_WORLD);
    double began = MPI_Wtime();
    for (int call = 0; call < calls; call++) operation->run();
    MPI_Barrier(MPI_COMM_WORLD);
    return (MPI_Wtime() - began) / calls / (operation->messages ? operation->messages : 1);
}

static int rising(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *times) {
    qsort(times, BATCHES, sizeof *times, rising);
    return times[BATCHES / 2];
}

static char *share_lines(MPI_Win *window) {
    char *shared;
    MPI_Aint size = rank == 0 ? LINES * LINE_STRIDE : 0;
    int unit;
    MPI_Win_allocate_shared(size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &shared, window);
    if (rank == 0) memset(shared, 0, size);
    MPI_Win_shared_query(*window, 0, &size, &unit, &shared);
    return shared;
}

int main(int argc, char **argv) {
    const struct program *program = program_get();
    const struct operation *operation = program->operations;
    while (argc == 3 && operation->name && strcmp(operation->name, argv[1]) != 0) operation++;
    long bytes = argc == 3 ? atol(argv[2]) : -1;
    int size;
    program->start();
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (bytes < 0 || !operation->name || size != 2) {
        fputs("usage: mpirun -n 2 timed OPERATION BYTES\n", stderr);
        return 2;
    }
    MPI_Win window;
    char *shared = share_lines(&window);
    program->prepare(operation, bytes);
    double lines[BATCHES], calls[BATCHES];
    for (int batch = 0; batch < BATCHES; batch++) {
        lines[batch] = time_line(shared);
        calls[batch] = time_calls(operation, (int)(20 + 5000000 / (1000 + bytes)));
    }
    if (rank == 0) printf("%.1f %.4f\n", 1e9 * median(lines), 1e6 * median(calls));
    MPI_Win_free(&window);
    MPI_Finalize();
    return !program->is_right();
}
