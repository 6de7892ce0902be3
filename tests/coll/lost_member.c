/* Collectives that need a lost rank must return an error, and never hang. No MPI call can fail a
 * link through shared memory, so this program uses the core directly.
 *
 * The last rank makes the communicators and then leaves. Only rank 0 finds its link to it broken at
 * first, so the others' waits in shared memory must be ended by rank 0. */
#include "coll/calls.h"
#include "comm/comm.h"
#include "expect.h"
#include "p2p/failure.h"
#include "p2p/link.h"
#include "p2p/p2p.h"
#include "world/world.h"

enum { LARGE = 100000, MAX_RANKS = 8 };

static int64_t in[MAX_RANKS * LARGE], out[MAX_RANKS * LARGE];
static int rank, lost;

static const struct {
    enum collective_kind kind;
    int count;
} CASES[] = {
    {COLL_BARRIER, 0},       {COLL_ALLREDUCE, 1},     {COLL_ALLREDUCE, 100},
    {COLL_ALLREDUCE, LARGE}, {COLL_REDUCE, LARGE},    {COLL_BCAST, 1},
    {COLL_ALLGATHER, 1},     {COLL_ALLGATHER, LARGE}, {COLL_ALLTOALL, 1},
};

static int run_case(struct comm *comm, size_t index, enum collective_form form) {
    enum collective_kind kind = CASES[index].kind;
    struct datatype *type = datatype_named(HANDLE_INT64_T);
    struct op *op = kind == COLL_REDUCE || kind == COLL_ALLREDUCE ? op_named(HANDLE_SUM) : NULL;
    struct collective call = {kind, blocks_of(in, CASES[index].count, type),
                              blocks_of(out, CASES[index].count, type), op,
                              .root = kind == COLL_BCAST ? lost : 0};
    struct request *request = NULL;
    TRY(collective_run(&comm->collectives, &call, form, &request));
    return request ? request_wait(&request, NULL) : MPI_SUCCESS;
}

static struct comm *make_comm(bool with_shared_memory) {
    struct comm *comm;
    EXPECT(!comm_dup(&comm_world, NULL, &comm));
    while (with_shared_memory && !comm->collectives.shm) EXPECT(!coll_barrier(&comm->collectives));
    return comm;
}

static void lose_last_rank(void) {
    struct link *link;
    EXPECT(!link_open(&channels[0], lost, &link));
    link_failed(&link->shared, "the test has cut it");
    while (!p2p_check_peer(lost)) progress_poll(process_engine);
}

/* The root of a broadcast does not wait, until it runs out of room. */
static void run_ahead(struct comm *comm) {
    int error = MPI_SUCCESS;
    for (int call = 0; call <= (int)comm->collectives.shm->last_slot + 2 && !error; call++)
        error = coll_bcast(&comm->collectives, buffer_of_bytes(out, 1), 0);
    EXPECT_EQUAL(error, MPI_ERR_PROC_ABORTED);
}

/* Which members of a schedule see the error depends on its algorithm, but some member must. */
static void run_schedules(struct comm *comm, struct comm *survivors, enum collective_form form) {
    for (size_t i = 0; i < LENGTH_OF(CASES); i++) {
        int error = run_case(comm, i, form), lowest;
        EXPECT(!error || error == MPI_ERR_PROC_ABORTED);
        EXPECT(!team_lowest(&survivors->collectives, -error, &lowest));
        EXPECT_EQUAL(-lowest, MPI_ERR_PROC_ABORTED);
    }
}

int main(void) {
    call_enter("the test", NULL, WHOLE_PROCESS);
    EXPECT(!world_init(MPI_THREAD_SINGLE, NULL));
    rank = comm_world.messages.rank;
    lost = comm_world.messages.size - 1;
    EXPECT(lost > 0 && lost < MAX_RANKS);
    struct comm *shared[LENGTH_OF(CASES)], *ahead = make_comm(true), *plain = make_comm(false);
    struct comm *last = make_comm(true), *survivors;
    for (size_t i = 0; i < LENGTH_OF(CASES); i++) shared[i] = make_comm(true);
    EXPECT(!comm_split(&comm_world, rank == lost, 0, &survivors));
    /* After this nobody needs any more messages from the last rank. */
    EXPECT(!coll_barrier(&last->collectives));
    if (rank == lost) _Exit(0);

    if (rank == 0) lose_last_rank();
    for (size_t i = 0; i < LENGTH_OF(CASES); i++) {
        EXPECT_EQUAL(run_case(shared[i], i, FORM_BLOCKING), MPI_ERR_PROC_ABORTED);
        /* The members are out of step now, so even a call that needs no wait is refused. */
        EXPECT_EQUAL(coll_bcast(&shared[i]->collectives, buffer_of_bytes(out, 1), 0),
                     MPI_ERR_PROC_ABORTED);
    }
    run_ahead(ahead);

    if (rank != 0) lose_last_rank();
    run_schedules(plain, survivors, FORM_BLOCKING);
    run_schedules(plain, survivors, FORM_NONBLOCKING);
    while (!survivors->collectives.shm && lost > 1) EXPECT(!coll_barrier(&survivors->collectives));
    EXPECT(!coll_barrier(&survivors->collectives));
    _Exit(0);
}
