/* Revoking, agreeing and shrinking in a job where nobody dies, and which has no mpi_ft_enable. */
#include "check.h"

#include <mpi-ext.h>

enum { LARGE = 1 << 20 };

static char large[LARGE];

static MPI_Comm copy_of(MPI_Comm comm) {
    MPI_Comm copy;
    EXPECT_EQUAL(MPI_Comm_dup(comm, &copy), MPI_SUCCESS);
    return copy;
}

static void new_operations_fail(MPI_Comm comm) {
    int flag = 0;
    MPI_Request request;
    MPIX_Comm_is_revoked(comm, &flag);
    EXPECT(flag);
    EXPECT_ERROR(MPI_Barrier(comm), MPIX_ERR_REVOKED);
    EXPECT_ERROR(MPI_Send(NULL, 0, MPI_INT, 0, 0, comm), MPIX_ERR_REVOKED);
    EXPECT_ERROR(MPI_Send(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, comm), MPIX_ERR_REVOKED);
    EXPECT_ERROR(MPI_Recv(NULL, 0, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    EXPECT_ERROR(MPI_Probe(0, 0, comm, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    EXPECT_ERROR(MPI_Comm_dup(comm, &(MPI_Comm){0}), MPIX_ERR_REVOKED);
    EXPECT_EQUAL(MPI_Isend(NULL, 0, MPI_INT, 0, 0, comm, &request), MPI_SUCCESS);
    EXPECT_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
}

static void shrinks_to_all(MPI_Comm comm) {
    int result;
    MPI_Comm all;
    MPI_Request request;
    EXPECT_EQUAL(MPIX_Comm_ishrink(comm, &all, &request), MPI_SUCCESS);
    EXPECT_EQUAL(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
    MPI_Comm_compare(comm, all, &result);
    EXPECT_EQUAL(result, MPI_CONGRUENT);
    EXPECT_EQUAL(MPI_Barrier(all), MPI_SUCCESS);
    MPI_Comm_free(&all);
}

/* With enough collectives before it, the barrier waits in shared memory. */
static void pending_operations_fail(int collectives) {
    MPI_Comm comm = copy_of(MPI_COMM_WORLD);
    for (int i = 0; i < collectives; i++) MPI_Barrier(comm);
    int right = (world_rank + 1) % world_size;
    MPI_Request requests[4];
    MPI_Irecv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 1, comm, &requests[0]);
    MPI_Issend(NULL, 0, MPI_INT, right, 2, comm, &requests[1]);
    MPI_Issend(large, LARGE, MPI_CHAR, right, 3, comm, &requests[2]);
    MPI_Precv_init(&(int){0}, 1, 1, MPI_INT, right, 4, comm, MPI_INFO_NULL, &requests[3]);
    MPI_Start(&requests[3]);
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == world_size - 1) MPIX_Comm_revoke(comm);
    EXPECT_ERROR(MPI_Barrier(comm), MPIX_ERR_REVOKED);
    for (int i = 0; i < 4; i++)
        EXPECT_ERROR(MPI_Wait(&requests[i], MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    MPI_Request_free(&requests[3]);
    new_operations_fail(comm);
    shrinks_to_all(comm);
    MPI_Comm_free(&comm);
}

static void agreements_overlap(void) {
    enum { COUNT = 4 };
    int flags[COUNT];
    MPI_Request requests[COUNT];
    for (int i = 0; i < COUNT; i++) {
        flags[i] = (0xff & ~(1 << world_rank % 8)) | i << 8;
        MPIX_Comm_iagree(MPI_COMM_WORLD, &flags[i], &requests[i]);
    }
    int cleared = world_size < 8 ? (1 << world_size) - 1 : 0xff;
    for (int i = COUNT - 1; i >= 0; i--) {
        EXPECT_EQUAL(MPI_Wait(&requests[i], MPI_STATUS_IGNORE), MPI_SUCCESS);
        EXPECT_EQUAL(flags[i], (0xff & ~cleared) | i << 8);
    }
}

static void between_groups(void) {
    int side = world_rank % 2, flag = 4 | 1 << side;
    MPI_Comm half, inter;
    MPI_Comm_split(MPI_COMM_WORLD, side, 0, &half);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, !side, 0, &inter);
    EXPECT_EQUAL(MPIX_Comm_agree(inter, &flag), MPI_SUCCESS);
    EXPECT_EQUAL(flag, 4 | 1 << !side);
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == 1) MPIX_Comm_revoke(inter);
    EXPECT_ERROR(MPI_Barrier(inter), MPIX_ERR_REVOKED);
    new_operations_fail(inter);
    shrinks_to_all(inter);
    MPI_Comm_free(&inter);
    MPI_Comm_free(&half);
}

int main(void) {
    test_begin();
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    int *is_tolerant, found;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPIX_FT, (void *)&is_tolerant, &found);
    EXPECT(found && !*is_tolerant);
    pending_operations_fail(0);
    pending_operations_fail(40);
    agreements_overlap();
    if (world_size > 1) between_groups();

    /* MPI_Finalize needs no communicator that works. */
    int flag = 1;
    MPIX_Comm_agree(MPI_COMM_WORLD, &flag);
    if (world_rank == 0) MPIX_Comm_revoke(MPI_COMM_WORLD);
    return test_end();
}
