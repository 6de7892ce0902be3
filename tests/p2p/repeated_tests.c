/* Tests of one array, over and over, agree with a model of which requests are over, whichever call
 * has ended them meanwhile. */
#include "messages.h"

enum { COUNT = 12, STEPS = 4000 };
enum origin { MESSAGE, PERSISTENT, CANCELLED, GENERALIZED, ORIGINS };
enum state { NONE, PENDING, OVER };

static MPI_Request requests[COUNT];
static enum state states[COUNT];
static int words[COUNT], peer;

static int query(void *state, MPI_Status *status) {
    (void)state;
    MPI_Status_set_cancelled(status, 0);
    return MPI_Status_set_elements(status, MPI_BYTE, 0);
}

static int release(void *state) {
    (void)state;
    return MPI_SUCCESS;
}

static int refuse_cancel(void *state, int is_complete) {
    (void)state, (void)is_complete;
    return MPI_ERR_OTHER;
}

static void begin(int i) {
    words[i] = -1;
    if (i % ORIGINS == GENERALIZED)
        MPI_Grequest_start(query, release, refuse_cancel, NULL, &requests[i]);
    else if (i % ORIGINS == PERSISTENT)
        MPI_Start(&requests[i]);
    else
        MPI_Irecv(&words[i], 1, MPI_INT, peer, i, MPI_COMM_WORLD, &requests[i]);
}

/* A message has arrived once a later one from the same rank has. */
static void end(int i) {
    if (i % ORIGINS == GENERALIZED) return (void)MPI_Grequest_complete(requests[i]);
    if (i % ORIGINS == CANCELLED) return (void)MPI_Cancel(&requests[i]);
    MPI_Request marker;
    MPI_Irecv(NULL, 0, MPI_BYTE, peer, GO_TAG, MPI_COMM_WORLD, &marker);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Send(&i, 1, MPI_INT, peer, i, MPI_COMM_WORLD);
    give_go(peer);
    MPI_Wait(&marker, MPI_STATUS_IGNORE);
}

static int count_in(enum state state) {
    int count = 0;
    for (int i = 0; i < COUNT; i++) count += states[i] == state;
    return count;
}

static void note_concluded(int i, const MPI_Status *status) {
    EXPECT_EQUAL(states[i], OVER);
    EXPECT_EQUAL(requests[i] == MPI_REQUEST_NULL, i % ORIGINS != PERSISTENT);
    EXPECT_EQUAL(was_cancelled(status), i % ORIGINS == CANCELLED);
    if (i % ORIGINS <= PERSISTENT) {
        EXPECT_STATUS(*status, peer, i, sizeof(int));
        EXPECT_EQUAL(words[i], i);
    }
    states[i] = NONE;
}

static void test_any(bool may_wait) {
    int index, flag = true, over = count_in(OVER), pending = count_in(PENDING);
    MPI_Status status;
    if (may_wait && (over || !pending))
        MPI_Waitany(COUNT, requests, &index, &status);
    else
        MPI_Testany(COUNT, requests, &index, &flag, &status);
    EXPECT_EQUAL(flag, over || !pending);
    EXPECT_EQUAL(index == MPI_UNDEFINED, !over);
    if (over) note_concluded(index, &status);
}

static void test_some(void) {
    int found, indexes[COUNT], over = count_in(OVER);
    MPI_Status statuses[COUNT];
    MPI_Testsome(COUNT, requests, &found, indexes, statuses);
    EXPECT_EQUAL(found, count_in(NONE) == COUNT ? MPI_UNDEFINED : over);
    for (int k = 0; k < over; k++) note_concluded(indexes[k], &statuses[k]);
}

static void test_all(void) {
    int flag;
    MPI_Status statuses[COUNT];
    MPI_Testall(COUNT, requests, &flag, statuses);
    EXPECT_EQUAL(flag, !count_in(PENDING));
    for (int i = 0; i < COUNT && flag; i++)
        if (states[i] == OVER) note_concluded(i, &statuses[i]);
}

static void advance(int i, bool may_begin) {
    if (states[i] == PENDING) {
        end(i);
        states[i] = OVER;
    } else if (states[i] == NONE && may_begin) {
        begin(i);
        states[i] = PENDING;
    }
}

/* A short message for the oldest receive takes a way of its own. */
static void receive_in_order(void) {
    advance(MESSAGE, true);
    test_any(false);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Send(&(int){MESSAGE}, 1, MPI_INT, peer, MESSAGE, MPI_COMM_WORLD);
    while (stays_pending(requests[MESSAGE])) continue;
    states[MESSAGE] = OVER;
    test_any(false);
}

int main(void) {
    uint64_t seed = test_seed();
    test_begin();
    peer = 1 - world_rank;
    for (int i = 0; i < COUNT; i++) requests[i] = MPI_REQUEST_NULL;
    for (int i = PERSISTENT; i < COUNT; i += ORIGINS)
        MPI_Recv_init(&words[i], 1, MPI_INT, peer, i, MPI_COMM_WORLD, &requests[i]);
    for (int round = 0; round < 100; round++) receive_in_order();
    for (int step = 0; step < STEPS; step++) {
        /* The array fills and drains in turn. */
        int choice = random_below(&seed, 8);
        if (choice < 4) advance(random_below(&seed, COUNT), step / 200 % 2 == 0);
        if (choice == 4 || choice == 5) test_any(choice == 5);
        if (choice == 6) test_some();
        if (choice == 7) test_all();
    }
    for (int i = 0; i < COUNT; i++) advance(i, false);
    test_all();
    for (int i = PERSISTENT; i < COUNT; i += ORIGINS) MPI_Request_free(&requests[i]);
    return test_end();
}
