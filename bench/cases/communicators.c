/* The life of a communicator: it is made, carries one message around its ring, and is freed. */
#include "cases.h"

/* The new communicator must have the ranks of the old one that are `step` apart, in their order. */
static int use_and_free(const struct trial *t, MPI_Comm comm, int step) {
    int rank, ranks;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &ranks);
    int left = (rank + ranks - 1) % ranks;
    unsigned token = t->round + t->rank;
    MPI_Sendrecv_replace(&token, 1, MPI_UNSIGNED, (rank + 1) % ranks, 0, left, 0, comm,
                         MPI_STATUS_IGNORE);
    if (step > 0) trial_require(t, token == t->round + left * step + t->rank % step);
    MPI_Comm_free(&comm);
    return 1;
}

static int duplicate(struct trial *t) {
    MPI_Comm comm;
    MPI_Comm_dup(t->comm, &comm);
    return use_and_free(t, comm, 1);
}

static int duplicate_nonblocking(struct trial *t) {
    MPI_Comm comm;
    MPI_Comm_idup(t->comm, &comm, t->requests);
    MPI_Wait(t->requests, MPI_STATUS_IGNORE);
    return use_and_free(t, comm, 1);
}

static int split(struct trial *t) {
    MPI_Comm comm;
    MPI_Comm_split(t->comm, t->rank % 2, 0, &comm);
    return use_and_free(t, comm, 2);
}

static int split_by_host(struct trial *t) {
    MPI_Comm comm;
    int ranks;
    MPI_Comm_split_type(t->comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &comm);
    MPI_Comm_size(comm, &ranks);
    /* On several hosts the launcher decides who is a neighbour, so the token is not checked. */
    return use_and_free(t, comm, ranks == t->ranks);
}

static int from_group(struct trial *t) {
    MPI_Comm comm;
    MPI_Group group;
    MPI_Comm_group(t->comm, &group);
    if (t->bench->variant)
        MPI_Comm_create_group(t->comm, group, 0, &comm);
    else
        MPI_Comm_create(t->comm, group, &comm);
    MPI_Group_free(&group);
    return use_and_free(t, comm, 1);
}

static int cartesian(struct trial *t) {
    MPI_Comm comm;
    int sides[2] = {0};
    MPI_Dims_create(t->ranks, 2, sides);
    MPI_Cart_create(t->comm, 2, sides, (int[]){true, true}, false, &comm);
    return use_and_free(t, comm, 1);
}

static int graph(struct trial *t) {
    MPI_Comm comm;
    const int weight = 1;
    MPI_Dist_graph_create_adjacent(t->comm, 1, &t->left, &weight, 1, &t->right, &weight,
                                   MPI_INFO_NULL, false, &comm);
    return use_and_free(t, comm, 1);
}

static const struct bench_case cases[] = {
    {"comm_dup", .run = duplicate, .smallest = NO_SIZE},
    {"comm_idup", .run = duplicate_nonblocking, .smallest = NO_SIZE},
    {"comm_split", .run = split, .smallest = NO_SIZE},
    {"comm_split_type", .run = split_by_host, .smallest = NO_SIZE},
    {"comm_create", .run = from_group, .smallest = NO_SIZE},
    {"comm_create_group", .run = from_group, .smallest = NO_SIZE, .variant = true},
    {"cart_create", .run = cartesian, .smallest = NO_SIZE},
    {"dist_graph_create", .run = graph, .smallest = NO_SIZE},
    {0},
};

const struct family communicator_family = {"communicators", "made, used once and freed",
                                           .cases = cases};
