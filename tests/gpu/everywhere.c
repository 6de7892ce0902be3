/* One call of each family that takes a buffer, on a device's memory. The stand-in runs the whole
 * suite so (mirror.py); this is the part of that which a real GPU can run too. */
#include "gpu/gpu.h"
#include "pools.h"

#include <unistd.h>

enum { MOST = 40000, SIZE = MOST * sizeof(int), RANK_LIMIT = 4 };

static int *in, *out, host_in[RANK_LIMIT * MOST], host_out[RANK_LIMIT * MOST], next, previous;

static void reset(void) {
    for (int i = 0; i < RANK_LIMIT * MOST; i++) host_in[i] = 3 * i + world_rank, host_out[i] = -1;
    gpu_copy(in, host_in, sizeof host_in);
    gpu_copy(out, host_out, sizeof host_out);
}

static void collective(int which, int *from, int *to, int count) {
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_Request request = MPI_REQUEST_NULL;
    int counts[RANK_LIMIT], starts[RANK_LIMIT];
    for (int i = 0; i < world_size; i++)
        counts[i] = count, starts[i] = (world_size - 1 - i) * count;
    if (which == 0) MPI_Allreduce(from, to, count, MPI_INT, MPI_SUM, world);
    if (which == 1) MPI_Ireduce(from, to, count, MPI_INT, MPI_MAX, 1, world, &request);
    if (which == 2) MPI_Bcast(world_rank ? to : from, count, MPI_INT, 0, world);
    if (which == 3)
        MPI_Alltoallv(from, counts, starts, MPI_INT, to, counts, starts, MPI_INT, world);
    if (which == 4) MPI_Iallgather(from, count, MPI_INT, to, count, MPI_INT, world, &request);
    if (which == 5) MPI_Reduce_scatter(from, to, counts, MPI_INT, MPI_BXOR, world);
    if (which == 6)
        MPI_Scan_init(from, to, count, MPI_INT, MPI_SUM, world, MPI_INFO_NULL, &request);
    if (which == 6) MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (request != MPI_REQUEST_NULL) MPI_Request_free(&request);
}

static void collectives(bool expects_direct) {
    MPI_Allreduce(in, out, MOST, MPI_INT, MPI_SUM, MPI_COMM_WORLD); /* tells all of the GPUs */
    for (int i = 0; i < 3 * 7; i++) {
        int count = (int[]){1, 1000, MOST}[i / 7];
        reset();
        collective(i % 7, host_in, host_out, count);
        struct counting counting = counting_start("gpu_direct_transfers");
        collective(i % 7, in, out, count);
        EXPECT(gpu_holds(out, host_out, sizeof host_out));
        long long direct = counting_end(counting);
        if (expects_direct && count == MOST && i % 7 == 0) EXPECT(direct > 0);
    }
}

static void expect_out_from(int rank, int added) {
    for (int i = 0; i < MOST; i++) host_out[i] = 3 * i + rank + added;
    EXPECT(gpu_holds(out, host_out, sizeof host_out));
}

static void window(bool is_dynamic) {
    MPI_Win win;
    MPI_Aint own = is_dynamic ? (MPI_Aint)out : 0, theirs;
    reset();
    if (is_dynamic) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
        MPI_Win_attach(win, out, SIZE);
    } else {
        MPI_Win_create(out, SIZE, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    }
    MPI_Sendrecv(&own, 1, MPI_AINT, previous, 0, &theirs, 1, MPI_AINT, next, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Win_lock_all(0, win);
    MPI_Accumulate(in, MOST, MPI_INT, next, theirs, MOST, MPI_INT, MPI_SUM, win);
    MPI_Win_flush_all(win);
    MPI_Barrier(MPI_COMM_WORLD);
    expect_out_from(previous, -1);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Put(in, MOST, MPI_INT, next, theirs, MOST, MPI_INT, win);
    MPI_Win_flush_all(win);
    MPI_Get(in + MOST, MOST, MPI_INT, next, theirs, MOST, MPI_INT, win);
    MPI_Win_unlock_all(win);
    EXPECT(gpu_holds(in + MOST, host_in, SIZE));
    MPI_Win_free(&win);
    expect_out_from(previous, 0);
}

static void file(void) {
    char name[] = "/tmp/sluice-gpu-XXXXXX";
    MPI_File handle;
    if (world_rank == 0) close(mkstemp(name));
    MPI_Bcast(name, sizeof name, MPI_CHAR, 0, MPI_COMM_WORLD);
    reset();
    MPI_File_open(MPI_COMM_WORLD, name, MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL,
                  &handle);
    MPI_File_write_at_all(handle, (MPI_Offset)world_rank * SIZE, in, MOST, MPI_INT,
                          MPI_STATUS_IGNORE);
    MPI_File_sync(handle);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_read_at(handle, (MPI_Offset)next * SIZE, out, MOST, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_close(&handle);
    expect_out_from(next, 0);
}

static void buffered_and_packed(void) {
    void *attached = gpu_allocate(DEVICE, SIZE + MPI_BSEND_OVERHEAD), *detached;
    reset();
    MPI_Pack_external("external32", in, MOST, MPI_INT, in + MOST, SIZE, &(MPI_Aint){0});
    MPI_Buffer_attach(attached, SIZE + MPI_BSEND_OVERHEAD);
    MPI_Bsend(in + MOST, SIZE, MPI_BYTE, next, 0, MPI_COMM_WORLD);
    MPI_Recv(in, SIZE, MPI_BYTE, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Buffer_detach(&detached, &(int){0});
    EXPECT(detached == attached);
    MPI_Unpack_external("external32", in, SIZE, &(MPI_Aint){0}, out, MOST, MPI_INT);
    expect_out_from(previous, 0);
}

static void partitioned(void) {
    MPI_Request requests[2];
    reset();
    MPI_Psend_init(in, 4, MOST / 4, MPI_INT, next, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Precv_init(out, 2, MOST / 2, MPI_INT, previous, 0, MPI_COMM_WORLD, MPI_INFO_NULL,
                   &requests[1]);
    MPI_Startall(2, requests);
    for (int i = 3; i >= 0; i--) MPI_Pready(i, requests[0]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < 2; i++) MPI_Request_free(&requests[i]);
    expect_out_from(previous, 0);
}

int main(int argc, char **argv) {
    (void)argv;
    gpu_test_begin(MPI_THREAD_SINGLE);
    EXPECT(world_size <= RANK_LIMIT && MPIX_Query_cuda_support());
    next = (world_rank + 1) % world_size;
    previous = (world_rank + world_size - 1) % world_size;
    in = gpu_allocate(DEVICE, sizeof host_in);
    out = gpu_allocate(DEVICE, sizeof host_out);
    collectives(argc > 1);
    window(false);
    window(true);
    file();
    buffered_and_packed();
    partitioned();
    return test_end();
}
