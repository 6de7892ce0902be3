/* Each way to send a message. In a round every rank sends one to its right. */
#include "cases.h"
#include "data.h"

enum mode { STANDARD, SYNCHRONOUS, BUFFERED, READY };
enum { DATA_TAG, READY_TAG, PARTITIONS = 8 };

static void post_receive(struct trial *t) {
    MPI_Irecv(t->in, t->bytes, MPI_BYTE, t->left, DATA_TAG, t->comm, &t->requests[0]);
    /* A ready send must know that its receive is posted. For a buffered one, that shows that the
     * last message has left the buffer, however far ahead of the receiver the sender could run. */
    if (t->bench->variant == READY || t->bench->variant == BUFFERED)
        MPI_Sendrecv(NULL, 0, MPI_BYTE, t->left, READY_TAG, NULL, 0, MPI_BYTE, t->right, READY_TAG,
                     t->comm, MPI_STATUS_IGNORE);
}

static int finish(struct trial *t, int requests) {
    MPI_Waitall(requests, t->requests, MPI_STATUSES_IGNORE);
    check_in(t, t->left);
    return 1;
}

static int blocking(struct trial *t) {
    static int (*const calls[])(const void *, int, MPI_Datatype, int, int,
                                MPI_Comm) = {MPI_Send, MPI_Ssend, MPI_Bsend, MPI_Rsend};
    post_receive(t);
    write_out(t);
    calls[t->bench->variant](t->out, t->bytes, MPI_BYTE, t->right, DATA_TAG, t->comm);
    return finish(t, 1);
}

static int nonblocking(struct trial *t) {
    static int (*const calls[])(const void *, int, MPI_Datatype, int, int, MPI_Comm,
                                MPI_Request *) = {MPI_Isend, MPI_Issend, MPI_Ibsend, MPI_Irsend};
    post_receive(t);
    write_out(t);
    calls[t->bench->variant](t->out, t->bytes, MPI_BYTE, t->right, DATA_TAG, t->comm,
                             &t->requests[1]);
    return finish(t, 2);
}

/* The spare room is for libraries that notice late that a message has left. */
static void attach(struct trial *t) {
    long one = (long)t->bytes + MPI_BSEND_OVERHEAD,
         room = one + (t->bytes < 256 << 20 ? 3 * one : 0);
    t->state = trial_allocate(t, room);
    MPI_Buffer_attach(t->state, (int)room);
}

static void detach(struct trial *t) {
    int room;
    MPI_Buffer_detach(&t->state, &room);
}

static int sendrecv(struct trial *t) {
    write_out(t);
    MPI_Sendrecv(t->out, t->bytes, MPI_BYTE, t->right, DATA_TAG, t->in, t->bytes, MPI_BYTE,
                 t->bench->variant ? MPI_ANY_SOURCE : t->left, DATA_TAG, t->comm,
                 MPI_STATUS_IGNORE);
    check_in(t, t->left);
    return 1;
}

static int sendrecv_replace(struct trial *t) {
    write_bytes(t, t->in, t->bytes);
    MPI_Sendrecv_replace(t->in, t->bytes, MPI_BYTE, t->right, DATA_TAG, t->left, DATA_TAG, t->comm,
                         MPI_STATUS_IGNORE);
    check_in(t, t->left);
    return 1;
}

static int to_self(struct trial *t) {
    write_out(t);
    MPI_Isend(t->out, t->bytes, MPI_BYTE, t->rank, DATA_TAG, t->comm, &t->requests[0]);
    MPI_Recv(t->in, t->bytes, MPI_BYTE, t->rank, DATA_TAG, t->comm, MPI_STATUS_IGNORE);
    MPI_Wait(&t->requests[0], MPI_STATUS_IGNORE);
    check_in(t, t->rank);
    return 1;
}

static void open_persistent(struct trial *t) {
    MPI_Recv_init(t->in, t->bytes, MPI_BYTE, t->left, DATA_TAG, t->comm, &t->requests[0]);
    MPI_Send_init(t->out, t->bytes, MPI_BYTE, t->right, DATA_TAG, t->comm, &t->requests[1]);
}

static int persistent(struct trial *t) {
    write_out(t);
    MPI_Startall(2, t->requests);
    return finish(t, 2);
}

#if HAS_MPI_4
static void open_partitioned(struct trial *t) {
    MPI_Precv_init(t->in, t->blocks, t->bytes, MPI_BYTE, t->left, DATA_TAG, t->comm, MPI_INFO_NULL,
                   &t->requests[0]);
    MPI_Psend_init(t->out, t->blocks, t->bytes, MPI_BYTE, t->right, DATA_TAG, t->comm,
                   MPI_INFO_NULL, &t->requests[1]);
}

static int partitioned(struct trial *t) {
    MPI_Startall(2, t->requests);
    write_out(t);
    for (int i = 0; i < t->blocks; i++) MPI_Pready(i, t->requests[1]);
    finish(t, 2);
    return t->blocks;
}
#endif

static const struct bench_case cases[] = {
    {"send", .run = blocking, .variant = STANDARD},
    {"ssend", .run = blocking, .variant = SYNCHRONOUS},
    {"bsend", .run = blocking, .variant = BUFFERED, .open = attach, .close = detach},
    {"rsend", .run = blocking, .variant = READY},
    {"isend", .run = nonblocking, .variant = STANDARD},
    {"issend", .run = nonblocking, .variant = SYNCHRONOUS},
    {"ibsend", .run = nonblocking, .variant = BUFFERED, .open = attach, .close = detach},
    {"irsend", .run = nonblocking, .variant = READY},
    {"sendrecv", .run = sendrecv},
    {"any_source", .run = sendrecv, .variant = true},
    {"sendrecv_replace", .run = sendrecv_replace},
    {"late_sendrecv", .run = sendrecv, .is_uneven = true},
    {"self", .run = to_self},
    {"persistent", .run = persistent, .open = open_persistent},
#if HAS_MPI_4
    {"partitioned", .run = partitioned, .smallest = 1, .blocks = PARTITIONS,
     .open = open_partitioned},
#endif
    {0},
};

const struct family send_family = {"sends", "each send mode, around a ring", .cases = cases};
