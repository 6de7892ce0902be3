/* Probes, tests and waits: for messages that are on their way around a ring, and, in the idle
 * cases, for messages that nobody has sent yet. */
#include "cases.h"
#include "data.h"

enum call { PROBE, IPROBE, MPROBE, IMPROBE, TEST, TESTANY, TESTSOME, TESTALL, WAITANY, WAITSOME };
enum { BUSY_REQUESTS = 8, IDLE_REQUESTS = 48, WORK_STEPS = 500 };

static int probe(struct trial *t) {
    enum call call = t->bench->variant;
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Status status;
    int found = false, size;
    write_out(t);
    MPI_Isend(t->out, t->bytes, MPI_BYTE, t->right, 0, t->comm, &t->requests[0]);
    if (call == PROBE) MPI_Probe(MPI_ANY_SOURCE, 0, t->comm, &status);
    if (call == MPROBE) MPI_Mprobe(MPI_ANY_SOURCE, 0, t->comm, &message, &status);
    while (call == IPROBE && !found) MPI_Iprobe(MPI_ANY_SOURCE, 0, t->comm, &found, &status);
    while (call == IMPROBE && !found)
        MPI_Improbe(MPI_ANY_SOURCE, 0, t->comm, &found, &message, &status);
    MPI_Get_count(&status, MPI_BYTE, &size);
    trial_require(t, size == t->bytes);
    if (message != MPI_MESSAGE_NULL)
        MPI_Mrecv(t->in, size, MPI_BYTE, &message, MPI_STATUS_IGNORE);
    else
        MPI_Recv(t->in, size, MPI_BYTE, t->left, 0, t->comm, MPI_STATUS_IGNORE);
    MPI_Wait(&t->requests[0], MPI_STATUS_IGNORE);
    check_in(t, t->left);
    return 1;
}

/* Makes the case's call once on the requests, and returns how many it completed. */
static int poll_once(const struct trial *t, MPI_Request *requests, int count) {
    int done = 1, indices[MOST_BLOCKS];
    switch (t->bench->variant) {
    case IPROBE:
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, t->comm, &done, MPI_STATUS_IGNORE);
        break;
    case TEST:
        MPI_Test(&requests[count - 1], &done, MPI_STATUS_IGNORE);
        break;
    case TESTANY:
        MPI_Testany(count, requests, indices, &done, MPI_STATUS_IGNORE);
        break;
    case WAITANY:
        MPI_Waitany(count, requests, indices, MPI_STATUS_IGNORE);
        break;
    case TESTSOME:
        MPI_Testsome(count, requests, &done, indices, MPI_STATUSES_IGNORE);
        break;
    case WAITSOME:
        MPI_Waitsome(count, requests, &done, indices, MPI_STATUSES_IGNORE);
        break;
    default:
        MPI_Testall(count, requests, &done, MPI_STATUSES_IGNORE);
        return done ? count : 0;
    }
    return done;
}

static void post_receives(struct trial *t) {
    for (int i = 0; i < t->blocks; i++)
        MPI_Irecv(t->in + block_start(t, i), t->bytes, MPI_BYTE, t->left, i, t->comm,
                  &t->requests[i]);
}

static void post_sends(struct trial *t) {
    write_out(t);
    for (int i = 0; i < t->blocks; i++)
        MPI_Isend(t->out + block_start(t, i), t->bytes, MPI_BYTE, t->right, i, t->comm,
                  &t->requests[t->blocks + i]);
}

static int complete(struct trial *t) {
    int count = 2 * t->blocks;
    post_receives(t);
    post_sends(t);
    for (int open = count; open > 0;)
        open -= poll_once(t, t->requests, t->bench->variant == TEST ? open : count);
    check_in(t, t->left);
    return t->blocks;
}

/* The idle cases keep their receives apart, since a trial frees the requests that it finds. */
static void open_idle(struct trial *t) {
    MPI_Request *pending = t->state = trial_allocate(t, IDLE_REQUESTS * sizeof(MPI_Request));
    for (int i = 0; i < IDLE_REQUESTS; i++)
        MPI_Irecv(NULL, 0, MPI_BYTE, t->left, i, t->comm, &pending[i]);
}

static int idle(struct trial *t) {
    trial_require(t, poll_once(t, t->state, IDLE_REQUESTS) == 0);
    return 1;
}

static int work_and_poll(struct trial *t) {
    compute(WORK_STEPS);
    return idle(t);
}

static void close_idle(struct trial *t) {
    MPI_Barrier(t->comm);
    for (int i = 0; i < IDLE_REQUESTS; i++) MPI_Send(NULL, 0, MPI_BYTE, t->right, i, t->comm);
    MPI_Waitall(IDLE_REQUESTS, t->state, MPI_STATUSES_IGNORE);
}

#define BUSY(call) .run = complete, .variant = (call), .blocks = BUSY_REQUESTS
#define IDLE(call) .smallest = NO_SIZE, .variant = (call), .open = open_idle, .close = close_idle

static const struct bench_case cases[] = {
    {"probe", .run = probe, .variant = PROBE},
    {"iprobe", .run = probe, .variant = IPROBE},
    {"mprobe", .run = probe, .variant = MPROBE},
    {"improbe", .run = probe, .variant = IMPROBE},
    {"test", BUSY(TEST)},
    {"testany", BUSY(TESTANY)},
    {"testsome", BUSY(TESTSOME)},
    {"testall", BUSY(TESTALL)},
    {"waitany", BUSY(WAITANY)},
    {"waitsome", BUSY(WAITSOME)},
    {"idle_iprobe", .run = idle, IDLE(IPROBE)},
    {"idle_test", .run = idle, IDLE(TEST)},
    {"idle_testany", .run = idle, IDLE(TESTANY)},
    {"idle_testsome", .run = idle, IDLE(TESTSOME)},
    {"idle_testall", .run = idle, IDLE(TESTALL)},
    {"work_and_test", .run = work_and_poll, IDLE(TEST)},
    {0},
};

const struct family poll_family = {"polls", "probes, tests and waits", .cases = cases};
