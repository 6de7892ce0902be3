/* One side of a meeting between jobs:
 * visitor serve|call|find|join ROUNDS OTHER_SIZE [NAME | PORT | FD]. */
#include "members.h"

#include <string.h>

static void swap_large(MPI_Comm merged) {
    enum { COUNT = 1 << 17 };
    int size, rank, *data = must_allocate(COUNT, sizeof *data);
    MPI_Comm_size(merged, &size);
    MPI_Comm_rank(merged, &rank);
    for (int i = 0; i < COUNT; i++) data[i] = i + rank;
    int previous = (rank + size - 1) % size;
    MPI_Sendrecv_replace(data, COUNT, MPI_INT, (rank + 1) % size, 0, previous, 0, merged,
                         MPI_STATUS_IGNORE);
    for (int i = 0; i < COUNT; i++) EXPECT_EQUAL(data[i], i + previous);
    free(data);
}

int main(int argc, char **argv) {
    test_begin();
    EXPECT(argc >= 4);
    int serves = !strcmp(argv[1], "serve"), joins = !strcmp(argv[1], "join");
    int rounds = (int)strtol(argv[2], NULL, 10), other_size = (int)strtol(argv[3], NULL, 10);
    char port[MPI_MAX_PORT_NAME];
    if (serves && world_rank == 0) {
        MPI_Open_port(MPI_INFO_NULL, port);
        if (argc > 4) MPI_Publish_name(argv[4], MPI_INFO_NULL, port);
        puts(port);
        fflush(stdout);
    }
    if (!strcmp(argv[1], "find")) {
        MPI_Lookup_name(argv[4], MPI_INFO_NULL, port);
        argv[4] = port;
    }
    MPI_Group kept = MPI_GROUP_EMPTY;
    for (int round = 0; round < rounds; round++) {
        MPI_Comm inter, merged;
        if (joins)
            MPI_Comm_join((int)strtol(argv[4], NULL, 10), &inter);
        else if (serves)
            MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter);
        else
            MPI_Comm_connect(argv[4], MPI_INFO_NULL, world_size - 1, MPI_COMM_WORLD, &inter);
        expect_series(inter, 100 * round + world_rank, other_size, 100 * round, 1);
        MPI_Intercomm_merge(inter, serves, &merged);
        if (getenv("VISITOR_DIES")) _Exit(1);
        swap_large(merged);
        /* One side remembers the other across a parting, and the other side does not. */
        MPI_Group_free(&kept);
        kept = MPI_GROUP_EMPTY;
        if (round % 4 == serves) MPI_Comm_remote_group(inter, &kept);
        MPI_Comm_free(&merged);
        (round % 3 == 2 ? MPI_Comm_free : MPI_Comm_disconnect)(&inter);
    }
    MPI_Group_free(&kept);
    if (serves && world_rank == 0) MPI_Close_port(port);
    return test_end();
}
