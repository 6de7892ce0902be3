/* What a message costs while others are pending, from 10 to 100,000 of them. Plain MPI, 2 ranks.
 *
 * Rank 1 keeps that many receives posted, or messages unreceived, that have nothing to do with a
 * ping-pong. A figure is half of its round trip, in microseconds. */
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { FEWEST = 10, MOST = 100000, TAGS = 32767, BATCHES = 5 };
static const double BATCH_SECONDS = 0.01;

static const struct pattern {
    const char *name;
    int source, tag; /* of rank 1's receives */
} PATTERNS[] = {
    {"exact", 0, 0}, {"any source", MPI_ANY_SOURCE, 0}, {"any tag", 0, MPI_ANY_TAG}, {NULL, 0, 0}};

static int rank;

static void bounce(const struct pattern *pattern, bool probes, long value) {
    long got = -1;
    if (rank == 0) MPI_Send(&value, 1, MPI_LONG, 1, 0, MPI_COMM_WORLD);
    int source = rank ? pattern->source : 1, tag = rank ? pattern->tag : 0;
    /* After a probe, the receive finds its message among the unreceived ones. */
    if (rank == 1 && probes) MPI_Probe(source, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Recv(&got, 1, MPI_LONG, source, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) MPI_Send(&got, 1, MPI_LONG, 0, 0, MPI_COMM_WORLD);
    if (got == value) return;
    fprintf(stderr, "matching: rank %d got the wrong message\n", rank);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static double time_batch(const struct pattern *pattern, bool probes, long repeats) {
    double start = MPI_Wtime();
    for (long i = 0; i < repeats; i++) bounce(pattern, probes, i);
    double seconds = MPI_Wtime() - start;
    MPI_Bcast(&seconds, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    return seconds;
}

static double best_microseconds(const struct pattern *pattern, bool probes) {
    long repeats = 1;
    time_batch(pattern, probes, repeats);
    while (time_batch(pattern, probes, repeats) < BATCH_SECONDS) repeats *= 2;
    double best = time_batch(pattern, probes, repeats);
    for (int i = 1; i < BATCHES; i++) {
        double seconds = time_batch(pattern, probes, repeats);
        if (seconds < best) best = seconds;
    }
    return best * 1e6 / 2 / (double)repeats;
}

/* The pending messages have other tags. Where any tag would match, they have another source. */
static void start_pending(const struct pattern *pattern, bool receives, int count,
                          MPI_Request *requests) {
    bool any_tag = pattern->tag == MPI_ANY_TAG;
    int sender = any_tag;
    for (int i = 0; i < count; i++) {
        int tag = 1 + i % TAGS;
        requests[i] = MPI_REQUEST_NULL;
        if (receives && rank == 1)
            MPI_Irecv(NULL, 0, MPI_BYTE, any_tag ? sender : pattern->source,
                      any_tag ? MPI_ANY_TAG : tag, MPI_COMM_WORLD, &requests[i]);
        if (!receives && rank == sender)
            MPI_Isend(NULL, 0, MPI_BYTE, 1, tag, MPI_COMM_WORLD, &requests[i]);
    }
}

static double measure(const struct pattern *pattern, bool receives_wait, int count) {
    static MPI_Request waiting[MOST], answering[MOST];
    start_pending(pattern, receives_wait, count, waiting);
    double microseconds = best_microseconds(pattern, !receives_wait);
    start_pending(pattern, !receives_wait, count, answering);
    MPI_Waitall(count, answering, MPI_STATUSES_IGNORE);
    MPI_Waitall(count, waiting, MPI_STATUSES_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    return microseconds;
}

int main(int argc, char **argv) {
    int size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (size != 2) {
        if (rank == 0) fputs("matching: run this on 2 ranks\n", stderr);
        MPI_Finalize();
        return 2;
    }
    if (rank == 0) printf("%-21s", "pending");
    for (int count = FEWEST; count <= MOST && rank == 0; count *= 10) printf(" %9d", count);
    for (int receives_wait = 1; receives_wait >= 0; receives_wait--) {
        for (const struct pattern *pattern = PATTERNS; pattern->name; pattern++) {
            if (rank == 0)
                printf("\n%s, %-11s", receives_wait ? "receives" : "messages", pattern->name);
            for (int count = FEWEST; count <= MOST; count *= 10) {
                double microseconds = measure(pattern, receives_wait, count);
                if (rank == 0) printf(" %9.3f", microseconds);
                fflush(stdout);
            }
        }
    }
    if (rank == 0) putchar('\n');
    return MPI_Finalize();
}
