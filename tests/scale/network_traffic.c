/* traffic OPERATION:BYTES... runs each collective once. For each, rank 0 then prints a line for
 * every rank: its number, and the messages and bytes that it sent. The last line has the most TCP
 * connections that any rank made for all of them. */
#include "pools.h"

#include <string.h>

enum { MOST_OPERATIONS = 32 };

static int run(const char *name, int bytes, char *in, char *out, int *counts, int *starts) {
    MPI_Comm comm = MPI_COMM_WORLD;
    int doubles = bytes / (int)sizeof(double);
    for (int rank = 0; rank < world_size; rank++) {
        counts[rank] = bytes;
        starts[rank] = rank * bytes;
    }
    if (!strcmp(name, "barrier")) return MPI_Barrier(comm);
    if (!strcmp(name, "bcast")) return MPI_Bcast(out, bytes, MPI_BYTE, 0, comm);
    if (!strcmp(name, "reduce")) return MPI_Reduce(in, out, doubles, MPI_DOUBLE, MPI_SUM, 0, comm);
    if (!strcmp(name, "allreduce"))
        return MPI_Allreduce(in, out, doubles, MPI_DOUBLE, MPI_SUM, comm);
    if (!strcmp(name, "gather"))
        return MPI_Gather(in, bytes, MPI_BYTE, out, bytes, MPI_BYTE, 0, comm);
    if (!strcmp(name, "gatherv"))
        return MPI_Gatherv(in, bytes, MPI_BYTE, out, counts, starts, MPI_BYTE, 0, comm);
    if (!strcmp(name, "scatterv"))
        return MPI_Scatterv(in, counts, starts, MPI_BYTE, out, bytes, MPI_BYTE, 0, comm);
    if (!strcmp(name, "allgather"))
        return MPI_Allgather(in, bytes, MPI_BYTE, out, bytes, MPI_BYTE, comm);
    if (!strcmp(name, "alltoall"))
        return MPI_Alltoall(in, bytes, MPI_BYTE, out, bytes, MPI_BYTE, comm);
    EXPECT(!strcmp(name, "alltoallv"));
    return MPI_Alltoallv(in, counts, starts, MPI_BYTE, out, counts, starts, MPI_BYTE, comm);
}

static void measure(char *word, long long sent[2]) {
    char *colon = strchr(word, ':');
    EXPECT(colon);
    *colon = '\0';
    int bytes = atoi(colon + 1);
    char *in = must_allocate(world_size, bytes + 1), *out = must_allocate(world_size, bytes + 1);
    int *numbers = must_allocate(world_size, 2 * sizeof *numbers);
    struct counting messages = counting_start("coll_messages_sent");
    struct counting volume = counting_start("coll_bytes_sent");
    EXPECT_EQUAL(run(word, bytes, in, out, numbers, numbers + world_size), MPI_SUCCESS);
    sent[0] = counting_end(messages);
    sent[1] = counting_end(volume);
    free(in);
    free(out);
    free(numbers);
}

int main(int argc, char **argv) {
    test_begin();
    EXPECT(argc <= MOST_OPERATIONS);
    long long sent[MOST_OPERATIONS][2];
    struct counting connections = counting_start("tcp_links_opened");
    for (int i = 1; i < argc; i++) measure(argv[i], sent[i]);
    long long own = counting_end(connections), most;
    long long(*all)[2] = must_allocate(world_size, sizeof *all);
    for (int i = 1; i < argc; i++) {
        MPI_Gather(sent[i], 2, MPI_LONG_LONG, all, 2, MPI_LONG_LONG, 0, MPI_COMM_WORLD);
        for (int rank = 0; rank < world_size && world_rank == 0; rank++)
            printf("%d %lld %lld\n", rank, all[rank][0], all[rank][1]);
    }
    MPI_Reduce(&own, &most, 1, MPI_LONG_LONG, MPI_MAX, 0, MPI_COMM_WORLD);
    if (world_rank == 0) printf("%lld\n", most);
    free(all);
    return test_end();
}
