/* The v forms across hosts, where blocks may be forwarded by relays: sizes that only the two ends
 * of a block know, and that they may disagree on. It needs no more than 64 ranks. */
#include "forms.h"
#include "pools.h"

/* In ints. A block of ROOM is too large for a relay. */
enum { MAX_RANKS = 64, ROOM = 5000, UNTOUCHED = -1 };

static int in[MAX_RANKS * ROOM], out[MAX_RANKS * ROOM];
static int given[MAX_RANKS], room[MAX_RANKS], starts[MAX_RANKS];

static int count_between(int from, int to) {
    static const int COUNTS[] = {3, ROOM, 1, 200, 2};
    return COUNTS[(from + 2 * to) % 5];
}

static int value_between(int from, int to, int i) {
    return (from * MAX_RANKS + to) * ROOM + i;
}

static void prepare(void) {
    for (int rank = 0; rank < world_size; rank++) {
        given[rank] = count_between(world_rank, rank);
        room[rank] = ROOM;
        starts[rank] = rank * ROOM;
        for (int i = 0; i < ROOM; i++) {
            in[rank * ROOM + i] = value_between(world_rank, rank, i);
            out[rank * ROOM + i] = UNTOUCHED;
        }
    }
}

static void expect_block(int from) {
    for (int i = 0; i < ROOM; i++)
        EXPECT_EQUAL(out[starts[from] + i], i < count_between(from, world_rank)
                                                ? value_between(from, world_rank, i)
                                                : UNTOUCHED);
}

/* Receivers give the most that may come, as programs written for other libraries do. */
static void check_roomy_receivers(enum form form, int root) {
    prepare();
    EXPECT(!RUN(form, Gatherv, gatherv, in + starts[root], given[root], MPI_INT, out, room, starts,
                MPI_INT, root, MPI_COMM_WORLD));
    for (int rank = 0; rank < world_size && world_rank == root; rank++) expect_block(rank);
    prepare();
    EXPECT(!RUN(form, Scatterv, scatterv, in, given, starts, MPI_INT, out + starts[root], ROOM,
                MPI_INT, root, MPI_COMM_WORLD));
    expect_block(root);
    prepare();
    EXPECT(!RUN(form, Alltoallv, alltoallv, in, given, starts, MPI_INT, out, room, starts, MPI_INT,
                MPI_COMM_WORLD));
    for (int rank = 0; rank < world_size; rank++) expect_block(rank);
}

static void check_truncation(enum form form) {
    prepare();
    room[world_size - 1] = 1;
    EXPECT_ERROR(
        RUN(form, Gatherv, gatherv, in, 2, MPI_INT, out, room, starts, MPI_INT, 0, MPI_COMM_WORLD),
        world_rank == 0 ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    EXPECT_EQUAL(out[starts[world_size - 1] + 1], UNTOUCHED);
}

/* Each start emits the relays' steps anew, and must not keep those of the last. */
static void check_many_starts(void) {
    MPI_Request request;
    prepare();
    MPI_Gatherv_init(in, given[0], MPI_INT, out, room, starts, MPI_INT, 0, MPI_COMM_WORLD,
                     MPI_INFO_NULL, &request);
    long long messages[3];
    for (int start = 0; start < 3; start++) {
        struct counting counting = counting_start("coll_messages_sent");
        prepare();
        EXPECT(!run_once(PERSISTENT, &request));
        for (int rank = 0; rank < world_size && world_rank == 0; rank++) expect_block(rank);
        messages[start] = counting_end(counting);
        EXPECT_EQUAL(messages[start], messages[0]);
    }
    MPI_Request_free(&request);
}

int main(void) {
    test_begin();
    EXPECT(world_size <= MAX_RANKS);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (enum form form = 0; form < FORM_COUNT; form++) {
        check_roomy_receivers(form, (int)form * (world_size - 1) / 2);
        check_truncation(form);
    }
    check_many_starts();
    return test_end();
}
