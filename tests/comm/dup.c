/* A duplicate has the same members and its own messages, and lives as long as it is in use. */
#include "members.h"

#include <string.h>

static void messages_stay_apart(void) {
    MPI_Comm copies[2];
    int next = (world_rank + 1) % world_size, value, comparison;
    MPI_Request sends[2];
    for (int i = 0; i < 2; i++) {
        static const int values[] = {10, 11};
        MPI_Comm_dup(MPI_COMM_WORLD, &copies[i]);
        MPI_Isend(&values[i], 1, MPI_INT, next, 0, copies[i], &sends[i]);
    }
    MPI_Comm_compare(copies[0], copies[1], &comparison);
    EXPECT_EQUAL(comparison, MPI_CONGRUENT);
    for (int i = 1; i >= 0; i--) {
        MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, copies[i], MPI_STATUS_IGNORE);
        EXPECT_EQUAL(value, 10 + i);
        MPI_Comm_free(&copies[i]);
    }
    MPI_Waitall(2, sends, MPI_STATUSES_IGNORE);
}

static void requests_keep_it_alive(void) {
    MPI_Comm comm, stale;
    MPI_Request requests[2];
    int value = -1, next = (world_rank + 1) % world_size;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Recv_init(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, &requests[0]);
    MPI_Send_init(&next, 1, MPI_INT, next, 0, comm, &requests[1]);
    stale = comm;
    MPI_Comm_free(&comm);
    EXPECT_ERROR(MPI_Comm_free(&stale), MPI_ERR_COMM);
    MPI_Startall(2, requests);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    EXPECT_EQUAL(value, world_rank);
    for (int i = 0; i < 2; i++) MPI_Request_free(&requests[i]);
}

/* Each rank starts its duplications only after the next one has, so a blocking one would hang. */
static void idup_does_not_block(void) {
    enum { COUNT = 5 };
    MPI_Comm copies[COUNT];
    MPI_Request requests[COUNT];
    if (world_rank + 1 < world_size)
        MPI_Recv(NULL, 0, MPI_INT, world_rank + 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < COUNT; i++) MPI_Comm_idup(MPI_COMM_WORLD, &copies[i], &requests[i]);
    if (world_rank > 0) MPI_Send(NULL, 0, MPI_INT, world_rank - 1, 0, MPI_COMM_WORLD);
    MPI_Waitall(COUNT, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < COUNT; i++) {
        expect_series(copies[i], world_rank, world_size, 0, 1);
        MPI_Comm_free(&copies[i]);
    }
}

static void never_runs_out(void) {
    enum { COUNT = 5000 }; /* past the first page of handles */
    static MPI_Comm copies[COUNT];
    for (int i = 0; i < COUNT; i++) MPI_Comm_dup(MPI_COMM_SELF, &copies[i]);
    expect_series(copies[COUNT - 1], world_rank, 1, world_rank, 1);
    for (int i = 0; i < COUNT; i++) MPI_Comm_free(&copies[i]);
}

static void expect_hint(MPI_Comm comm, const char *key, const char *expected) {
    MPI_Info info;
    char value[64];
    int size = sizeof value, found;
    MPI_Comm_get_info(comm, &info);
    MPI_Info_get_string(info, key, &size, value, &found);
    EXPECT(expected ? found && !strcmp(value, expected) : !found);
    MPI_Info_free(&info);
}

static void hints_and_names_are_not_inherited(void) {
    MPI_Info info;
    MPI_Comm first, second;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_assert_no_any_tag", " True ");
    MPI_Info_set(info, "mpi_assert_memory_alloc_kinds", "rocm");
    MPI_Info_set(info, "unknown", "true");
    MPI_Comm_dup_with_info(MPI_COMM_WORLD, info, &first);
    MPI_Info_free(&info);
    MPI_Comm_set_name(first, " solver  ");
    MPI_Comm_dup(first, &second);
    expect_hint(first, "mpi_assert_no_any_tag", "true");
    expect_hint(first, "unknown", NULL);
    expect_hint(first, "mpi_assert_memory_alloc_kinds", NULL);
    expect_hint(first, "mpi_memory_alloc_kinds", "mpi,system");
    expect_hint(second, "mpi_assert_no_any_tag", "false");

    const char *names[] = {" solver", "", "MPI_COMM_WORLD", "MPI_COMM_NULL"};
    MPI_Comm comms[] = {first, second, MPI_COMM_WORLD, MPI_COMM_NULL};
    for (int i = 0; i < 4; i++) {
        char name[MPI_MAX_OBJECT_NAME];
        int length;
        MPI_Comm_get_name(comms[i], name, &length);
        EXPECT(!strcmp(name, names[i]) && length == (int)strlen(name));
    }
    MPI_Comm_free(&first);
    MPI_Comm_free(&second);
}

int main(void) {
    test_begin();
    messages_stay_apart();
    requests_keep_it_alive();
    idup_does_not_block();
    never_runs_out();
    hints_and_names_are_not_inherited();
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN);
    EXPECT_ERROR(MPI_Comm_free(&world), MPI_ERR_COMM);
    return test_end();
}
