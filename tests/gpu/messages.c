/* Messages between every two sorts of memory, with and without gaps, early and awaited, give the
 * bytes that the same call gives on the host. */
#include "gpu/gpu.h"
#include "pools.h"

enum { ROOM = 1500000, BLOCK = 24, STRIDE = 40 };

static void *outgoing[SORTS], *incoming[SORTS];
static int next, previous, round_number;

static void pass(void *out, void *in, MPI_Datatype out_type, MPI_Datatype in_type, bool is_early) {
    MPI_Request requests[2];
    MPI_Isend(out, 1, out_type, next, 0, MPI_COMM_WORLD, &requests[0]);
    if (is_early) MPI_Probe(previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Irecv(in, 1, in_type, previous, 0, MPI_COMM_WORLD, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void compare(enum sort from, enum sort to, int blocks, bool gaps_out, bool gaps_in) {
    MPI_Datatype types[2];
    MPI_Type_contiguous(blocks * BLOCK, MPI_BYTE, &types[false]);
    MPI_Type_vector(blocks, BLOCK, STRIDE, MPI_BYTE, &types[true]);
    for (int i = 0; i < 2; i++) MPI_Type_commit(&types[i]);
    size_t span = (size_t)blocks * STRIDE;
    int seed = ++round_number + world_rank;
    unsigned char *out = pattern(span, seed), *in = pattern(span, -1);
    pass(out, in, types[gaps_out], types[gaps_in], false);

    gpu_copy(outgoing[from], out, span);
    gpu_fill(incoming[to], span, -1);
    pass(outgoing[from], incoming[to], types[gaps_out], types[gaps_in], round_number % 3 == 0);
    EXPECT(gpu_holds(incoming[to], in, span));
    for (int i = 0; i < 2; i++) MPI_Type_free(&types[i]);
    free(out);
    free(in);
}

/* More at once than there are pipelines. */
static void flood(enum sort sort) {
    enum { MESSAGES = 36, SIZE = 40000 };
    MPI_Request requests[2 * MESSAGES];
    gpu_fill(outgoing[sort], (size_t)MESSAGES * SIZE, world_rank);
    for (ptrdiff_t i = 0; i < MESSAGES; i++) {
        MPI_Issend((char *)outgoing[sort] + i * SIZE, SIZE, MPI_BYTE, next, 0, MPI_COMM_WORLD,
                   &requests[2 * i]);
        MPI_Irecv((char *)incoming[sort] + i * SIZE, SIZE, MPI_BYTE, previous, 0, MPI_COMM_WORLD,
                  &requests[2 * i + 1]);
    }
    MPI_Waitall(2 * MESSAGES, requests, MPI_STATUSES_IGNORE);
    EXPECT(gpu_holds_pattern(incoming[sort], (size_t)MESSAGES * SIZE, previous));
}

static void truncate_long_message(enum sort sort) {
    enum { SIZE = 400000 };
    unsigned char *expected = pattern(ROOM, -1), *sent = pattern(SIZE, previous);
    memcpy(expected, sent, SIZE);
    gpu_fill(outgoing[sort], ROOM, world_rank);
    gpu_fill(incoming[sort], ROOM, -1);
    EXPECT_ERROR(MPI_Sendrecv(outgoing[sort], ROOM, MPI_BYTE, next, 0, incoming[sort], SIZE,
                              MPI_BYTE, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE),
                 MPI_ERR_TRUNCATE);
    EXPECT(gpu_holds(incoming[sort], expected, ROOM));
    free(expected);
    free(sent);
}

/* A start is not told of the buffer, and must still find what a returned copy has put there. */
static void restart(enum sort sort) {
    enum { SIZE = 20000 };
    MPI_Request requests[2];
    MPI_Send_init(outgoing[sort], SIZE, MPI_BYTE, next, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Recv_init(incoming[sort], SIZE, MPI_BYTE, previous, 0, MPI_COMM_WORLD, &requests[1]);
    for (int seed = 100; seed < 120; seed += 10) {
        gpu_fill(outgoing[sort], SIZE, seed + world_rank);
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        EXPECT(gpu_holds_pattern(incoming[sort], SIZE, seed + previous));
    }
    for (int i = 0; i < 2; i++) MPI_Request_free(&requests[i]);
}

int main(int argc, char **argv) {
    gpu_test_begin(MPI_THREAD_SINGLE);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    next = (world_rank + 1) % world_size;
    previous = (world_rank + world_size - 1) % world_size;
    for (enum sort sort = 0; sort < SORTS; sort++) {
        outgoing[sort] = gpu_allocate(sort, ROOM);
        incoming[sort] = gpu_allocate(sort, ROOM);
    }
    for (int pair = 0; pair < SORTS * SORTS; pair++) {
        compare(pair / SORTS, pair % SORTS, 1, false, false);
        compare(pair / SORTS, pair % SORTS, 3000, pair % 2, pair % 5 < 2);
    }
    static const int BLOCKS[] = {2, 341, 342, 2730, 35000};
    static const enum sort ENDS[][2] = {{DEVICE, DEVICE}, {HOST, DEVICE}, {POOLED, DEVICE}};
    for (int i = 0; i < 5 * 3 * 4; i++)
        compare(ENDS[i / 4 % 3][0], ENDS[i / 4 % 3][1], BLOCKS[i / 12], i & 1, i & 2);
    for (enum sort sort = DEVICE; sort <= MANAGED; sort++) {
        flood(sort);
        truncate_long_message(sort);
    }
    for (enum sort sort = DEVICE; sort < SORTS; sort++) restart(sort);
    const int *waits_for_kernels = dlsym(cuda.library, "stand_in_legacy_waits");
    EXPECT(!waits_for_kernels || *waits_for_kernels <= 1);
    struct counting on_path = counting_start(argc > 1 ? argv[1] : "gpu_pipelined_transfers");
    truncate_long_message(argc > 1 ? DEVICE : MANAGED);
    EXPECT(counting_end(on_path) > 0);
    return test_end();
}
