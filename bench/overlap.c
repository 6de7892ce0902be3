/* What progress in the background gains and costs. It is plain MPI, for two ranks or more.
 *
 * In each step a rank starts an exchange with its neighbours, computes, and waits. In the even
 * pattern all ranks compute for the same time, so no CPU is free and progress can only cost. In the
 * uneven one they take turns, and a step is short only if the idle ranks' messages do not have to
 * wait for the busy one. The figure is the median time of a step, and its ratio to the time of the
 * computation. */
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LARGEST = 1 << 20, MOST_GROUPS = 100, CASE_US = 200000, GAP_NS = 1000 };

static int rank, size;
static char out[LARGEST], in[LARGEST];

/* Counts only the time in which this thread runs, since the clock jumps when another does. */
static void compute(double seconds) {
    for (double before = MPI_Wtime(); seconds > 0;) {
        double now = MPI_Wtime();
        if (now - before < GAP_NS / 1e9) seconds -= now - before;
        before = now;
    }
}

static void step(int bytes, double seconds, bool computes_first, char value) {
    MPI_Request requests[2];
    memset(out, value, bytes);
    MPI_Irecv(in, bytes, MPI_BYTE, (rank + size - 1) % size, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(out, bytes, MPI_BYTE, (rank + 1) % size, 0, MPI_COMM_WORLD, &requests[1]);
    if (computes_first) compute(seconds);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    if (!computes_first) compute(seconds);
    if (in[bytes - 1] != value) MPI_Abort(MPI_COMM_WORLD, 1);
}

static int compare_doubles(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void measure(int bytes, int microseconds, bool is_even) {
    enum { GROUP = 8 }; /* steps that are timed together, so that rare costs count too */
    double times[MOST_GROUPS];
    int groups = CASE_US / microseconds / GROUP + 2;
    for (int group = 0; group < groups; group++) {
        MPI_Barrier(MPI_COMM_WORLD);
        double began = MPI_Wtime();
        for (int i = 0; i < GROUP; i++) {
            step(bytes, microseconds / 1e6, is_even || rank == 0, (char)i);
            if (!is_even) MPI_Barrier(MPI_COMM_WORLD);
        }
        times[group] = (MPI_Wtime() - began) * 1e6 / GROUP;
    }
    qsort(times, groups, sizeof *times, compare_doubles);
    if (rank == 0)
        printf("%-8s %8d %10d %10.1f %7.3f\n", is_even ? "even" : "uneven", bytes, microseconds,
               times[groups / 2], times[groups / 2] / microseconds);
}

int main(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (rank == 0) puts("pattern     bytes compute_us    step_us   ratio");
    for (int is_even = 1; is_even >= 0; is_even--)
        for (int bytes = is_even ? 1024 : LARGEST; bytes <= LARGEST; bytes *= 1024)
            for (int microseconds = 400; microseconds <= 10000; microseconds *= 5)
                measure(bytes, microseconds, is_even);
    return MPI_Finalize();
}
