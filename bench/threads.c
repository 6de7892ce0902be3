/* Whether threads on separate communicators slow each other down. Plain MPI, 2 ranks.
 *
 * Each thread of rank 0 streams small messages to its twin in rank 1. A figure is the time of the
 * whole run over the number of messages, so it stays level if threads cost nothing. */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>

enum { MOST_THREADS = 8, WINDOW = 64, WINDOWS = 16384 };

struct worker {
    pthread_t thread;
    MPI_Comm comm;
    int windows;
};

static int rank;

static void *stream(void *argument) {
    const struct worker *worker = argument;
    long values[WINDOW];
    MPI_Request requests[WINDOW];
    for (int window = 0; window < worker->windows; window++) {
        for (int i = 0; i < WINDOW; i++) {
            values[i] = rank == 0 ? window + i : -1;
            if (rank == 0)
                MPI_Isend(&values[i], 1, MPI_LONG, 1, 0, worker->comm, &requests[i]);
            else
                MPI_Irecv(&values[i], 1, MPI_LONG, 0, 0, worker->comm, &requests[i]);
        }
        MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE);
        if (rank == 0)
            MPI_Recv(NULL, 0, MPI_BYTE, 1, 1, worker->comm, MPI_STATUS_IGNORE);
        else
            MPI_Send(NULL, 0, MPI_BYTE, 0, 1, worker->comm);
        if (values[WINDOW - 1] == window + WINDOW - 1) continue;
        fputs("threads: a message was wrong\n", stderr);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    return NULL;
}

static double microseconds_per_message(int count) {
    struct worker workers[MOST_THREADS];
    for (int i = 0; i < count; i++) {
        workers[i].windows = WINDOWS / count;
        MPI_Comm_dup(MPI_COMM_WORLD, &workers[i].comm);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (int i = 0; i < count; i++) {
        if (pthread_create(&workers[i].thread, NULL, stream, &workers[i]) == 0) continue;
        fputs("threads: cannot start a thread; raise ulimit -u\n", stderr);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    for (int i = 0; i < count; i++) pthread_join(workers[i].thread, NULL);
    double seconds = MPI_Wtime() - start;
    for (int i = 0; i < count; i++) MPI_Comm_free(&workers[i].comm);
    return seconds * 1e6 / WINDOWS / WINDOW;
}

int main(int argc, char **argv) {
    int size, provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (size != 2 || provided != MPI_THREAD_MULTIPLE) {
        if (rank == 0) fputs("threads: this needs 2 ranks and MPI_THREAD_MULTIPLE\n", stderr);
        MPI_Finalize();
        return 2;
    }
    if (rank == 0) puts("threads  microseconds");
    for (int count = 1; count <= MOST_THREADS; count *= 2) {
        double microseconds = microseconds_per_message(count);
        if (rank == 0) printf("%7d %13.3f\n", count, microseconds);
        fflush(stdout);
    }
    return MPI_Finalize();
}
