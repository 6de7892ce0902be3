/* The MPIX_ functions, built for Open MPI's or MPICH's ABI. */
#include "check.h"

#include <mpi-ext.h>
#include <string.h>

/* mpi.h does not declare what does not work. */
int MPI_Session_set_info(MPI_Session session, MPI_Info info);
int MPIX_Isend_enqueue(const void *buf, int count, MPI_Datatype datatype, int dest, int tag,
                       MPI_Comm comm, MPI_Request *request);

static void check_refused(int code, const char *name) {
    char text[MPI_MAX_ERROR_STRING];
    MPI_Error_string(code, text, &(int){0});
    EXPECT_ERROR(code, MPI_ERR_UNSUPPORTED_OPERATION);
    EXPECT(strstr(text, name));
}

static void nothing_has_failed(void) {
    int flag = 1, result;
    MPI_Comm survivors;
    MPI_Group failed;
    MPIX_Comm_is_revoked(MPI_COMM_WORLD, &flag);
    EXPECT_EQUAL(flag, 0);
    flag = 0xff & ~(1 << world_rank);
    MPIX_Comm_agree(MPI_COMM_WORLD, &flag);
    EXPECT_EQUAL(flag, 0xf8);
    MPIX_Comm_get_failed(MPI_COMM_WORLD, &failed);
    EXPECT_EQUAL(failed, MPI_GROUP_EMPTY);
    MPIX_Comm_ack_failed(MPI_COMM_WORLD, 3, &flag);
    EXPECT_EQUAL(flag, 0);
    MPIX_Comm_shrink(MPI_COMM_WORLD, &survivors);
    MPI_Comm_compare(MPI_COMM_WORLD, survivors, &result);
    EXPECT_EQUAL(result, MPI_CONGRUENT);
    MPI_Comm_free(&survivors);
}

#ifdef MPICH
static void of_mpich(void) {
    int flag = 1, got = 0, class;
    MPIX_GPU_query_support(MPIX_GPU_SUPPORT_CUDA, &flag);
    EXPECT_EQUAL(flag, MPIX_CUDA_AWARE_SUPPORT);
    MPI_Add_error_class(&class);
    EXPECT_EQUAL(MPIX_Delete_error_class(class), MPI_SUCCESS);

    char text[8];
    MPI_Info info;
    MPI_Info_create(&info);
    MPIX_Info_set_hex(info, "key", "\x01\xfe", 2);
    MPI_Info_get(info, "key", sizeof text - 1, text, &flag);
    EXPECT_EQUAL(strcmp(text, "01fe"), 0);
    MPI_Info_free(&info);

    MPI_Request request;
    MPI_Irecv(&got, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
    EXPECT(!MPIX_Request_is_complete(request));
    MPI_Send(&(int){7}, 1, MPI_INT, 0, 0, MPI_COMM_SELF);
    while (!MPIX_Request_is_complete(request)) MPIX_Stream_progress(MPIX_STREAM_NULL);
    EXPECT_EQUAL(got, 7);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check_refused(MPIX_Isend_enqueue(&got, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &request),
                  "MPIX_Isend_enqueue");
}
#endif

int main(void) {
    test_begin();
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    EXPECT_EQUAL(MPIX_Query_cuda_support(), MPIX_CUDA_AWARE_SUPPORT);
    nothing_has_failed();
#ifdef MPICH
    of_mpich();
#endif
    MPI_Comm copy;
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    MPIX_Comm_revoke(copy);
    EXPECT_ERROR(MPI_Barrier(copy), MPIX_ERR_REVOKED);
    MPI_Comm_free(&copy);
    MPI_Session session;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
    check_refused(MPI_Session_set_info(session, MPI_INFO_NULL), "MPI_Session_set_info");
    MPI_Session_finalize(&session);
    return test_end();
}
