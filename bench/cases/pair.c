/* Latency, bandwidth and message rate between two ranks. */
#include "cases.h"
#include "data.h"

static void send_block(const struct trial *t) {
    write_out(t);
    MPI_Send(t->out, t->bytes, MPI_BYTE, t->right, 0, t->comm);
}

static int latency(struct trial *t) {
    if (t->rank == 0) send_block(t);
    MPI_Recv(t->in, t->bytes, MPI_BYTE, t->left, 0, t->comm, MPI_STATUS_IGNORE);
    check_in(t, t->left);
    if (t->rank == 1) send_block(t);
    return 2;
}

static void move_blocks(struct trial *t, bool sends, bool receives) {
    MPI_Request *next = t->requests;
    if (sends) write_out(t);
    for (int i = 0; i < t->blocks && receives; i++)
        MPI_Irecv(t->in + block_start(t, i), t->bytes, MPI_BYTE, t->left, 0, t->comm, next++);
    for (int i = 0; i < t->blocks && sends; i++)
        MPI_Isend(t->out + block_start(t, i), t->bytes, MPI_BYTE, t->right, 0, t->comm, next++);
    MPI_Waitall((int)(next - t->requests), t->requests, MPI_STATUSES_IGNORE);
    if (receives) check_in(t, t->left);
}

static int stream(struct trial *t) {
    move_blocks(t, t->rank == 0, t->rank == 1);
    if (t->rank == 1)
        MPI_Send(NULL, 0, MPI_BYTE, 0, 1, t->comm);
    else
        MPI_Recv(NULL, 0, MPI_BYTE, 1, 1, t->comm, MPI_STATUS_IGNORE);
    return t->blocks;
}

static int exchange(struct trial *t) {
    move_blocks(t, true, true);
    return 2 * t->blocks;
}

static const struct bench_case cases[] = {
    {"latency", .run = latency},
    {"stream", .run = stream, .blocks = MOST_BLOCKS},
    {"exchange", .run = exchange, .blocks = MOST_BLOCKS},
    {0},
};

const struct family pair_family = {"pair", "between ranks 0 and 1", cases, .is_pairwise = true};
