#include "program.h"

#include <math.h>
#include <mpi.h>
#include <stdlib.h>

#define WORLD MPI_COMM_WORLD

enum { DIMENSIONS = 3, FACES = 6, NEIGHBOURS = 26, CALLS_TO_SETTLE = 2 };

static int rank, size, count, fills;
static int grid[DIMENSIONS], neighbours[NEIGHBOURS];
static long items;
static double *in, *out;
static const struct operation *current;

/* Item `i` of a rank's input. */
static double value(long owner, long i) {
    return (double)(owner + 1000 * (i + fills));
}

static double sum_below(long end, long i) {
    return (value(0, i) + value(end - 1, i)) * (double)end / 2;
}

/* Collectives. */

static void barrier(void) {
    MPI_Barrier(WORLD);
}

static void bcast(void) {
    MPI_Bcast(rank == 0 ? in : out, count, MPI_DOUBLE, 0, WORLD);
}

static void reduce(void) {
    MPI_Reduce(in, out, count, MPI_DOUBLE, MPI_SUM, 0, WORLD);
}

static void allreduce(void) {
    MPI_Allreduce(in, out, count, MPI_DOUBLE, MPI_SUM, WORLD);
}

static void iallreduce(void) {
    MPI_Request request;
    MPI_Iallreduce(in, out, count, MPI_DOUBLE, MPI_SUM, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void scan(void) {
    MPI_Scan(in, out, count, MPI_DOUBLE, MPI_SUM, WORLD);
}

static void reduce_scatter(void) {
    MPI_Reduce_scatter_block(in, out, count, MPI_DOUBLE, MPI_SUM, WORLD);
}

static void gather(void) {
    MPI_Gather(in, count, MPI_DOUBLE, out, count, MPI_DOUBLE, 0, WORLD);
}

static void scatter(void) {
    MPI_Scatter(in, count, MPI_DOUBLE, out, count, MPI_DOUBLE, 0, WORLD);
}

static void allgather(void) {
    MPI_Allgather(in, count, MPI_DOUBLE, out, count, MPI_DOUBLE, WORLD);
}

static void alltoall(void) {
    MPI_Alltoall(in, count, MPI_DOUBLE, out, count, MPI_DOUBLE, WORLD);
}

/* Messages. */

static void pingpong(void) {
    if (rank == 0) {
        MPI_Send(in, count, MPI_DOUBLE, size - 1, 0, WORLD);
        MPI_Recv(out, count, MPI_DOUBLE, size - 1, 0, WORLD, MPI_STATUS_IGNORE);
    } else if (rank == size - 1) {
        MPI_Recv(out, count, MPI_DOUBLE, 0, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Send(in, count, MPI_DOUBLE, 0, 0, WORLD);
    }
}

/* In a periodic grid. The faces come first, and directions 2 k and 2 k + 1 are opposite. */
static int neighbour_of(long owner, int direction) {
    static const int steps[NEIGHBOURS / 2][DIMENSIONS] = {
        {1, 0, 0}, {0, 1, 0},  {0, 0, 1}, {1, 1, 0},  {1, -1, 0}, {1, 0, 1},  {1, 0, -1},
        {0, 1, 1}, {0, 1, -1}, {1, 1, 1}, {1, 1, -1}, {1, -1, 1}, {1, -1, -1}};
    long found = 0, stride = 1;
    for (int axis = DIMENSIONS - 1; axis >= 0; stride *= grid[axis--]) {
        int step = direction % 2 ? -steps[direction / 2][axis] : steps[direction / 2][axis];
        found += (owner / stride + step + grid[axis]) % grid[axis] * stride;
    }
    return (int)found;
}

static void halo(void) {
    MPI_Request requests[2 * NEIGHBOURS];
    int directions = current->messages_per_rank;
    for (int from = 0; from < directions; from++)
        MPI_Irecv(out + from * count, count, MPI_DOUBLE, neighbours[from], from ^ 1, WORLD,
                  &requests[from]);
    for (int to = 0; to < directions; to++)
        MPI_Isend(in, count, MPI_DOUBLE, neighbours[to], to, WORLD, &requests[directions + to]);
    MPI_Waitall(2 * directions, requests, MPI_STATUSES_IGNORE);
}

/* Results. */

static double nothing(long i) {
    (void)i;
    return NAN;
}

static double from_root(long i) {
    return rank > 0 ? value(0, i) : NAN;
}

static double sum(long i) {
    return sum_below(size, i);
}

static double sum_at_root(long i) {
    return rank == 0 ? sum(i) : NAN;
}

static double prefix_sum(long i) {
    return sum_below(rank + 1, i);
}

static double own_sum(long i) {
    return i < count ? sum(rank * count + i) : NAN;
}

static double gathered(long i) {
    return value(i / count, i % count);
}

static double gathered_at_root(long i) {
    return rank == 0 ? gathered(i) : NAN;
}

static double scattered(long i) {
    return i < count ? value(0, rank * count + i) : NAN;
}

static double transposed(long i) {
    return value(i / count, rank * count + i % count);
}

static double from_partner(long i) {
    return rank == 0 || rank == size - 1 ? value(size - 1 - rank, i) : NAN;
}

static double from_neighbours(long i) {
    return value(neighbours[i / count], i % count);
}

/* Lower bounds. */

static double lines_for(long bytes) {
    return bytes ? ceil((double)bytes / 64) : 1;
}

static double other_sockets(struct shape shape) {
    return ceil((double)shape.ranks / (double)shape.ranks_per_socket) - 1;
}

static double once(struct shape shape) {
    return other_sockets(shape) * lines_for(shape.bytes);
}

static double there_and_back(struct shape shape) {
    return 2 * once(shape);
}

static double each_block_to_each_socket(struct shape shape) {
    return other_sockets(shape) * lines_for(shape.bytes * shape.ranks);
}

static double each_far_block(struct shape shape) {
    long far = shape.ranks - shape.ranks_per_socket;
    return far > 0 ? lines_for(shape.bytes * far) : 0;
}

static double each_far_pair(struct shape shape) {
    long rest = shape.ranks % shape.ranks_per_socket;
    long near = (shape.ranks - rest) * shape.ranks_per_socket + rest * rest;
    return ceil((double)(shape.bytes * (shape.ranks * shape.ranks - near)) / 64);
}

static double one_message(struct shape shape) {
    return other_sockets(shape) > 0 ? lines_for(shape.bytes) : 0;
}

static double share_of_messages(struct shape shape) {
    long far = 0, directions = current->messages_per_rank;
    for (long owner = 0; owner < shape.ranks; owner++)
        for (int to = 0; to < directions; to++)
            far +=
                owner / shape.ranks_per_socket != neighbour_of(owner, to) / shape.ranks_per_socket;
    return lines_for(shape.bytes) * (double)far / (double)(shape.ranks * directions);
}

static const struct operation operations[] = {
    {"barrier", barrier, nothing, .least_across = there_and_back},
    {"bcast", bcast, from_root, .least_across = once},
    {"reduce", reduce, sum_at_root, .least_across = once},
    {"allreduce", allreduce, sum, .least_across = there_and_back},
    {"iallreduce", iallreduce, sum, .least_across = there_and_back},
    {"scan", scan, prefix_sum, .least_across = once},
    {"reduce_scatter", reduce_scatter, own_sum, each_block_to_each_socket, .has_blocks = true},
    {"gather", gather, gathered_at_root, each_far_block, .has_blocks = true},
    {"scatter", scatter, scattered, each_far_block, .has_blocks = true},
    {"allgather", allgather, gathered, each_block_to_each_socket, .has_blocks = true},
    {"alltoall", alltoall, transposed, each_far_pair, .has_blocks = true},
    {"pingpong", pingpong, from_partner, one_message, .messages = 2},
    {"halo", halo, from_neighbours, share_of_messages, .messages_per_rank = FACES},
    {"halo26", halo, from_neighbours, share_of_messages, .messages_per_rank = NEIGHBOURS},
    {0},
};

static void start(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    MPI_Dims_create(size, DIMENSIONS, grid);
    for (int to = 0; to < NEIGHBOURS; to++) neighbours[to] = neighbour_of(rank, to);
}

static void refill(void) {
    fills++;
    for (long i = 0; i < items; i++) in[i] = value(rank, i);
}

static void prepare(const struct operation *operation, long bytes) {
    static bool has_settled;
    current = operation;
    count = (int)(bytes / (long)sizeof(double));
    items = count;
    if (operation->has_blocks) items *= size;
    if (operation->messages_per_rank) items *= operation->messages_per_rank;
    in = realloc(in, (items + 1) * sizeof *in);
    out = realloc(out, (items + 1) * sizeof *out);
    if (!in || !out) abort();
    refill();
    /* With coll_sm_after at 0, each form of collective has its shared memory after these. */
    if (has_settled || operation->messages || operation->messages_per_rank) return;
    for (int call = 0; call < CALLS_TO_SETTLE; call++) {
        MPI_Request request;
        MPI_Ibarrier(WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        barrier();
    }
    has_settled = true;
}

static bool is_right(void) {
    for (long i = 0; i < items; i++) {
        double expected = current->expected(i);
        if (!isnan(expected) && out[i] != expected) return false;
    }
    return true;
}

__attribute__((visibility("default"))) const struct program *program_get(void) {
    static const struct program program = {operations, start, prepare, refill, is_right};
    return &program;
}
