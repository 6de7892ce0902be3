/* Memory that nobody can use is refused with the reason. On the stand-in also: a device that is
 * full costs no result, and all that the library took is given back. */
#include "gpu/gpu.h"

enum { ITEMS = 50000, SIZE = 8 * ITEMS };

static void expect_refusal(int code, const char *words) {
    char text[MPI_MAX_ERROR_STRING];
    EXPECT_ERROR(code, MPI_ERR_BUFFER);
    MPI_Error_string(code, text, &(int){0});
    EXPECT(strstr(text, words));
}

static void refuse_freed_memory(void) {
    void *freed = gpu_allocate(DEVICE, 64 << 20);
    MPI_Request request;
    MPI_Win window;
    gpu_fill(freed, 8, 0);
    EXPECT(!MPI_Bcast(freed, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD));
    gpu_free(freed);
    expect_refusal(MPI_Send(freed, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD), "freed");
    expect_refusal(MPI_Recv_init(freed, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, &request), "freed");
    expect_refusal(MPI_Allreduce(MPI_IN_PLACE, freed, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD),
                   "freed");
    expect_refusal(MPI_Pack(&request, 1, MPI_BYTE, freed, 8, &(int){0}, MPI_COMM_WORLD), "freed");
    expect_refusal(MPI_Win_create(freed, 8, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window), "freed");
    EXPECT(!MPI_Send(freed, 1, MPI_DOUBLE, MPI_PROC_NULL, 0, MPI_COMM_WORLD));
    EXPECT(!MPI_Bcast(freed, 0, MPI_DOUBLE, 0, MPI_COMM_WORLD));
}

static void refuse_mixed_memory(void *on_device) {
    int on_host;
    MPI_Datatype both;
    MPI_Type_create_hindexed_block(2, 1, (MPI_Aint[]){(MPI_Aint)on_device, (MPI_Aint)&on_host},
                                   MPI_INT, &both);
    MPI_Type_commit(&both);
    expect_refusal(MPI_Send(MPI_BOTTOM, 1, both, 0, 0, MPI_COMM_WORLD), "joins addresses");
    MPI_Type_free(&both);
}

static void work_with_gaps(double *in, double *out) {
    double *host = must_allocate(ITEMS, sizeof *host);
    MPI_Datatype even;
    MPI_Type_vector(ITEMS / 2, 1, 2, MPI_DOUBLE, &even);
    MPI_Type_commit(&even);
    for (int i = 0; i < ITEMS; i++) host[i] = i + world_rank;
    gpu_copy(in, host, SIZE);
    EXPECT(!MPI_Allreduce(in, out, ITEMS, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD));
    EXPECT(!MPI_Reduce_local(in, out, 1, even, MPI_SUM));
    EXPECT(!MPI_Sendrecv(in, 1, even, 1 - world_rank, 0, out + 1, 1, even, 1 - world_rank, 0,
                         MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    for (int i = 0; i < ITEMS; i++) host[i] = i % 2 ? i - world_rank : 3 * i + 1 + world_rank;
    EXPECT(gpu_holds(out, host, SIZE));
    MPI_Type_free(&even);
    free(host);
}

int main(int argc, char **argv) {
    (void)argv;
    gpu_test_begin(MPI_THREAD_SINGLE);
    size_t *room = dlsym(cuda.library, "stand_in_room");
    const int *objects = dlsym(cuda.library, "stand_in_objects");
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    double *in = gpu_allocate(DEVICE, SIZE), *out = gpu_allocate(DEVICE, SIZE);
    if (argc > 1) MPI_Sendrecv_replace(in, 2 * ITEMS, MPI_DOUBLE, 0, 0, 0, 0, MPI_COMM_SELF, NULL);
    refuse_freed_memory();
    refuse_mixed_memory(in);
    if (room) *room = 0;
    work_with_gaps(in, out);
    if (room) *room = SIZE_MAX;
    work_with_gaps(in, out);
    MPI_Finalize();
    EXPECT(!objects || *objects == 2);
    return 0;
}
