/* On one host, every collective comes to run in shared memory in every form, and then sends no
 * message. Each has a communicator to itself, which does nothing else. */
#include "forms.h"
#include "pools.h"

enum { MAX_RANKS = 8, FIRST_NEIGHBORHOOD = 16, KINDS = 18, WARM_UP = 18 };

static int in[MAX_RANKS], out[MAX_RANKS], ones[MAX_RANKS], starts[MAX_RANKS];
static MPI_Op user_sum;

static void add(void *left, void *right, int *count, MPI_Datatype *type) {
    (void)type;
    for (int i = 0; i < *count; i++) ((int *)right)[i] += ((int *)left)[i];
}

/* Each leaves a known value in `out[0]` of the last rank, which it returns. */
static int begin(int kind, enum form form, MPI_Comm comm, MPI_Request *request) {
    int last = world_size - 1, sum = world_size * (world_size + 1) / 2;
#define CASE(number, result, ...)                                                                  \
    case number:                                                                                   \
        EXPECT_EQUAL(BEGIN(form, request, __VA_ARGS__, comm), MPI_SUCCESS);                        \
        return result
    switch (kind) {
        CASE(0, 0, Barrier, barrier);
        CASE(1, 1, Bcast, bcast, world_rank ? out : in, 1, MPI_INT, 0);
        CASE(2, 1, Gather, gather, in, 1, MPI_INT, out, 1, MPI_INT, last);
        CASE(3, 1, Gatherv, gatherv, in, 1, MPI_INT, out, ones, starts, MPI_INT, last);
        CASE(4, 1, Scatter, scatter, in, 1, MPI_INT, out, 1, MPI_INT, 0);
        CASE(5, 1, Scatterv, scatterv, in, ones, starts, MPI_INT, out, 1, MPI_INT, 0);
        CASE(6, 1, Allgather, allgather, in, 1, MPI_INT, out, 1, MPI_INT);
        CASE(7, 1, Allgatherv, allgatherv, in, 1, MPI_INT, out, ones, starts, MPI_INT);
        CASE(8, 1, Alltoall, alltoall, in, 1, MPI_INT, out, 1, MPI_INT);
        CASE(9, 1, Alltoallv, alltoallv, in, ones, starts, MPI_INT, out, ones, starts, MPI_INT);
        CASE(10, sum, Reduce, reduce, in, out, 1, MPI_INT, MPI_SUM, last);
        CASE(11, sum, Allreduce, allreduce, in, out, 1, MPI_INT, MPI_SUM);
        CASE(12, sum, Allreduce, allreduce, in, out, 1, MPI_INT, user_sum);
        CASE(13, sum, Reduce_scatter, reduce_scatter, in, out, ones, MPI_INT, MPI_SUM);
        CASE(14, sum, Scan, scan, in, out, 1, MPI_INT, MPI_SUM);
        CASE(16, last, Neighbor_allgather, neighbor_allgather, in, 1, MPI_INT, out, 1, MPI_INT);
        CASE(17, last, Neighbor_alltoallv, neighbor_alltoallv, in, ones, starts, MPI_INT, out, ones,
             starts, MPI_INT);
    default:
        CASE(15, sum - world_size, Exscan, exscan, in, out, 1, MPI_INT, user_sum);
    }
}

static void repeat(int times, int kind, enum form form, MPI_Comm comm, MPI_Request *request) {
    static int expected;
    for (int i = 0; i < times; i++) {
        out[0] = 0;
        if (*request == MPI_REQUEST_NULL) expected = begin(kind, form, comm, request);
        EXPECT_EQUAL(run_once(form, request), MPI_SUCCESS);
        EXPECT(world_rank < world_size - 1 || out[0] == expected);
    }
}

static void check(int kind, enum form form) {
    if (kind >= FIRST_NEIGHBORHOOD && form == NONBLOCKING) return; /* see bystander.c */
    MPI_Comm comm;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Cart_create(MPI_COMM_WORLD, 1, &world_size, (int[]){1}, 0, &comm);
    repeat(WARM_UP, kind, form, comm, &request);
    MPI_Barrier(MPI_COMM_WORLD); /* after which all have joined */
    struct counting messages = counting_start("coll_messages_sent");
    repeat(3, kind, form, comm, &request);
    long long sent = counting_end(messages);
    if (sent) fprintf(stderr, "kind %d in form %d has sent messages\n", kind, form);
    EXPECT_EQUAL(sent, 0);
    if (request != MPI_REQUEST_NULL) MPI_Request_free(&request);
    MPI_Comm_free(&comm);
}

int main(void) {
    test_begin();
    EXPECT(world_size <= MAX_RANKS);
    MPI_Op_create(add, 0, &user_sum);
    for (int i = 0; i < MAX_RANKS; i++) {
        in[i] = world_rank + 1;
        ones[i] = 1;
        starts[i] = i;
    }
    for (int kind = 0; kind < KINDS; kind++)
        for (enum form form = 0; form < FORM_COUNT; form++) check(kind, form);
    MPI_Op_free(&user_sum);
    return test_end();
}
