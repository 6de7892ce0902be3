/* An operation is either cancelled or carried out, never both and never neither. */
#include "messages.h"

static bool cancel_and_wait(MPI_Request *request) {
    MPI_Status status;
    MPI_Cancel(request);
    MPI_Wait(request, &status);
    return was_cancelled(&status);
}

static void cancelled_receive_takes_nothing(int source, int tag) {
    if (world_rank == 0) {
        await_go(1);
        send_pattern(TINY, 1, 1, MPI_COMM_WORLD);
        return;
    }
    char first[TINY] = {0}, second[TINY];
    MPI_Request requests[2];
    MPI_Irecv(first, TINY, MPI_BYTE, source, tag, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(second, TINY, MPI_BYTE, source, tag, MPI_COMM_WORLD, &requests[1]);
    EXPECT(cancel_and_wait(&requests[0]));
    give_go(0);
    MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    EXPECT(first[0] == 0 && has_pattern(second, TINY, 1));
}

static void matched_receive_goes_on(int size) {
    if (world_rank == 0) {
        send_pattern(size, 1, 2, MPI_COMM_WORLD);
        return;
    }
    char *data = must_allocate(size, 1);
    MPI_Request request;
    MPI_Probe(0, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Irecv(data, size, MPI_BYTE, 0, 2, MPI_COMM_WORLD, &request);
    if (cancel_and_wait(&request))
        receive_pattern(size, 0, 2, MPI_COMM_WORLD);
    else
        EXPECT(has_pattern(data, size, 2));
    free(data);
}

static void persistent_receive_restarts(void) {
    if (world_rank == 0) {
        await_go(1);
        send_pattern(TINY, 1, 3, MPI_COMM_WORLD);
        return;
    }
    char data[TINY];
    MPI_Request request;
    MPI_Status status;
    MPI_Recv_init(data, TINY, MPI_BYTE, 0, 3, MPI_COMM_WORLD, &request);
    MPI_Start(&request);
    EXPECT(cancel_and_wait(&request));
    MPI_Start(&request);
    give_go(0);
    MPI_Wait(&request, &status);
    EXPECT_STATUS(status, 0, 3, TINY);
    MPI_Request_free(&request);
}

/* Nobody receives it meanwhile, so a synchronous send can end only by being cancelled. */
static void unmatched_send(int size, bool synchronous, int receiver) {
    int cancelled = 0, found = 1;
    if (world_rank == 0) {
        char *data = pattern_new(size, 4);
        MPI_Request request;
        (synchronous ? MPI_Issend : MPI_Isend)(data, size, MPI_BYTE, receiver, 4, MPI_COMM_WORLD,
                                               &request);
        cancelled = cancel_and_wait(&request);
        EXPECT(cancelled || !synchronous);
        free(data);
    }
    MPI_Bcast(&cancelled, 1, MPI_INT, 0, MPI_COMM_WORLD);
    if (world_rank == receiver) {
        if (!cancelled) receive_pattern(size, 0, 4, MPI_COMM_WORLD);
        MPI_Iprobe(0, 4, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
        EXPECT(!found);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

static void send_races_with_receive(int size) {
    char *data = world_rank == 0 ? pattern_new(size, 5) : must_allocate(size, 1);
    MPI_Request request;
    if (world_rank == 1)
        MPI_Irecv(data, size, MPI_BYTE, 0, 5, MPI_COMM_WORLD, &request);
    else
        MPI_Issend(data, size, MPI_BYTE, 1, 5, MPI_COMM_WORLD, &request);
    int cancelled = world_rank == 0 && cancel_and_wait(&request);
    MPI_Bcast(&cancelled, 1, MPI_INT, 0, MPI_COMM_WORLD);
    if (world_rank == 1 && cancelled) EXPECT(cancel_and_wait(&request));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT(cancelled || has_pattern(data, size, 5));
    MPI_Barrier(MPI_COMM_WORLD);
    free(data);
}

/* So many sends fill a link whose receiver is slower, and the last ones wait in a queue. */
static void burst_of_sends(void) {
    enum { COUNT = 3000, KEPT = 2 };
    static int values[COUNT];
    static MPI_Request requests[COUNT];
    for (int i = 0; i < COUNT && world_rank == 0; i++) {
        values[i] = i;
        MPI_Issend(&values[i], 1, MPI_INT, 1, 6, MPI_COMM_WORLD, &requests[i]);
    }
    if (world_rank == 0) {
        for (int i = COUNT - 1; i >= KEPT; i--) MPI_Cancel(&requests[i]);
        for (int i = KEPT; i < COUNT; i++) EXPECT(cancel_and_wait(&requests[i]));
        give_go(1);
        MPI_Waitall(KEPT, requests, MPI_STATUSES_IGNORE);
        return;
    }
    await_go(0);
    for (int i = 0; i < KEPT; i++) {
        MPI_Recv(&values[i], 1, MPI_INT, 0, 6, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        EXPECT_EQUAL(values[i], i);
    }
    int found = 1;
    MPI_Iprobe(0, 6, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    EXPECT(!found);
}

int main(void) {
    test_begin();
    for (int wild = 0; wild < 4; wild++)
        cancelled_receive_takes_nothing(wild & 1 ? MPI_ANY_SOURCE : 0, wild & 2 ? MPI_ANY_TAG : 1);
    persistent_receive_restarts();
    for (int kind = 0; kind < SIZE_KINDS; kind++) matched_receive_goes_on(size_kinds[kind]);
    for (int kind = 0; kind < SIZE_KINDS; kind++) {
        for (int form = 0; form < 4; form++) unmatched_send(size_kinds[kind], form & 1, form / 2);
        for (int round = 0; round < 5; round++) send_races_with_receive(size_kinds[kind]);
    }
    burst_of_sends();
    return test_end();
}
