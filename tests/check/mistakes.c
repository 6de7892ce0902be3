/* Erroneous programs, one for each mistake that --check finds. The argument names one. findings.py
 * expects the lines that end in a comment with that name to be in the finding. */
#include "check.h"

#include <pthread.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

static int data[64], more[64];
static MPI_Request request, second;

static void datatype(void) {
    for (int i = 0; i < 3; i++) {
        if (world_rank == 0) MPI_Send(data, 4, MPI_INT, 1, 7, WORLD);           // datatype
        if (world_rank == 1) MPI_Recv(data, 8, MPI_FLOAT, 0, 7, WORLD, IGNORE); // datatype
    }
}

static void members(void) {
    MPI_Datatype types[] = {MPI_INT, MPI_FLOAT, MPI_INT}, type;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 4}, types + world_rank % 2, &type);
    MPI_Type_commit(&type);
    if (world_rank == 0) MPI_Send_init(data, 2, type, 1, 0, WORLD, &request); // members
    if (world_rank == 1) MPI_Recv_init(data, 2, type, 0, 0, WORLD, &request); // members
    MPI_Type_free(&type);
    MPI_Start(&request);
    MPI_Wait(&request, IGNORE);
    MPI_Request_free(&request);
}

static void partitions(void) {
    MPI_Info none = MPI_INFO_NULL;
    if (world_rank == 0)
        MPI_Psend_init(data, 2, 2, MPI_INT, 1, 0, WORLD, none, &request); // partitions
    if (world_rank == 1)
        MPI_Precv_init(data, 2, 3, MPI_INT, 0, 0, WORLD, none, &request); // partitions
    MPI_Request_free(&request);
}

static void bytes(void) {
    if (world_rank == 0) MPI_Send(data, 1, MPI_INT, 1, 0, WORLD);          // bytes
    if (world_rank == 1) MPI_Recv(data, 4, MPI_BYTE, 0, 0, WORLD, IGNORE); // bytes
}

static void order(void) {
    if (world_rank == 0) MPI_Scan(data, more, 0, MPI_INT, MPI_SUM, WORLD); // order
    if (world_rank == 1) MPI_Bcast(data, 0, MPI_INT, 0, WORLD);            // order
}

static void absent(void) {
    if (world_rank == 0) MPI_Allreduce(data, more, 0, MPI_INT, MPI_SUM, WORLD); // absent
}

static void root(void) {
    MPI_Bcast(data, 1, MPI_INT, world_rank, WORLD); // root
}

static void operation(void) {
    MPI_Allreduce(data, more, 1, MPI_INT, world_rank ? MPI_MAX : MPI_SUM, WORLD); // operation
}

static void elements(void) {
    MPI_Ibcast(data, 2, world_rank ? MPI_FLOAT : MPI_INT, 0, WORLD, &request); // elements
    MPI_Wait(&request, IGNORE);
}

static void shortfall(void) {
    int counts[] = {2, 2}, places[] = {0, 2}, own = 2 - world_rank;
    MPI_Gatherv(data, own, MPI_INT, more, counts, places, MPI_INT, 0, WORLD); // shortfall
}

static void modified(void) {
    MPI_Isend(data, 64, MPI_INT, !world_rank, 0, WORLD, &request); // modified
    data[63]++;
    MPI_Recv(more, 64, MPI_INT, !world_rank, 0, WORLD, IGNORE);
    MPI_Wait(&request, IGNORE); // modified
}

static void overlap(void) {
    MPI_Irecv(data, 4, MPI_INT, !world_rank, 0, WORLD, &request);    // overlap
    MPI_Irecv(data + 3, 4, MPI_INT, !world_rank, 0, WORLD, &second); // overlap
    for (int i = 0; i < 2; i++) MPI_Send(more, 4, MPI_INT, !world_rank, 0, WORLD);
    MPI_Wait(&request, IGNORE);
    MPI_Wait(&second, IGNORE);
}

static void buffering(void) {
    MPI_Send(data, 1, MPI_INT, !world_rank, 0, WORLD); // buffering
    MPI_Recv(more, 1, MPI_INT, !world_rank, 0, WORLD, IGNORE);
}

static void hurry(void) {
    if (world_rank == 1) MPI_Recv(more, 1, MPI_INT, 0, 0, WORLD, IGNORE); // hurry
    MPI_Bcast(data, 1, MPI_INT, 0, WORLD);                                // hurry
    if (world_rank == 0) MPI_Send(more, 1, MPI_INT, 1, 0, WORLD);
}

static MPI_Win window_make(void) {
    MPI_Win window;
    MPI_Win_create(more, sizeof more, sizeof *more, MPI_INFO_NULL, WORLD, &window);
    return window;
}

static void fence(void) {
    MPI_Win window = window_make();
    MPI_Win_fence(0, window);
    if (world_rank == 0) MPI_Put(data, 2, MPI_INT, 0, 1, 2, MPI_INT, window); // fence
    if (world_rank == 1) MPI_Get(data, 2, MPI_INT, 0, 2, 2, MPI_INT, window); // fence
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
}

static void exposure(void) {
    MPI_Win window = window_make();
    MPI_Group all;
    MPI_Comm_group(WORLD, &all);
    MPI_Win_post(all, 0, window);
    MPI_Win_start(all, 0, window);
    MPI_Put(data, 1, MPI_INT, 0, 0, 1, MPI_INT, window); // exposure
    MPI_Win_complete(window);
    MPI_Win_wait(window);
    MPI_Group_free(&all);
    MPI_Win_free(&window);
}

static void shared(void) {
    MPI_Win window = window_make();
    MPI_Win_lock_all(0, window);
    MPI_Put(data, 1, MPI_INT, 0, 0, 1, MPI_INT, window); // shared
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}

static void unflushed(void) {
    MPI_Win window = window_make();
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, !world_rank, 0, window);
    MPI_Put(data, 1, MPI_INT, !world_rank, 0, 1, MPI_INT, window); // unflushed
    MPI_Win_flush_local(!world_rank, window);
    MPI_Get(data, 1, MPI_INT, !world_rank, 0, 1, MPI_INT, window); // unflushed
    MPI_Win_unlock(!world_rank, window);
    MPI_Win_free(&window);
}

static void fetched(void) {
    MPI_Win window = window_make();
    MPI_Win_lock_all(0, window);
    MPI_Get(data, 1, MPI_INT, world_rank, 0, 1, MPI_INT, window); // fetched
    data[0]++;
    MPI_Win_unlock_all(window); // fetched
    MPI_Win_free(&window);
}

static void epoch(void) {
    MPI_Win window;
    int *base;
    MPI_Win_allocate_shared(sizeof *base, sizeof *base, MPI_INFO_NULL, WORLD, &base, &window);
    MPI_Put(data, 1, MPI_INT, !world_rank, 0, 1, MPI_INT, window); // epoch
    MPI_Win_free(&window);
}

static void *call_from_thread(void *unused) {
    MPI_Barrier(WORLD); // thread
    return unused;
}

static void thread(void) {
    pthread_t other;
    EXPECT_EQUAL(pthread_create(&other, NULL, call_from_thread, NULL), 0);
    pthread_join(other, NULL);
}

static void *meet_main_thread(void *unused) {
    MPI_Ssend(data, 1, MPI_INT, world_rank, 0, WORLD); // serialized
    return unused;
}

static void serialized(void) {
    pthread_t other;
    EXPECT_EQUAL(pthread_create(&other, NULL, meet_main_thread, NULL), 0);
    MPI_Recv(more, 1, MPI_INT, world_rank, 0, WORLD, IGNORE); // serialized
    pthread_join(other, NULL);
}

static void freed(void) {
    MPI_Ibarrier(WORLD, &request); // freed
    MPI_Request_free(&request);    // freed
    MPI_Barrier(WORLD);
}

static void unstarted(void) {
    MPI_Send_init(data, 1, MPI_INT, !world_rank, 0, WORLD, &request); // unstarted
    MPI_Wait(&request, IGNORE);                                       // unstarted
    MPI_Request_free(&request);
}

static void unreceived(void) {
    int to = world_rank ? MPI_PROC_NULL : 1;
    MPI_Sendrecv_replace(data, 3, MPI_INT, to, 9, MPI_PROC_NULL, 0, WORLD, IGNORE); // unreceived
}

static void incomplete(void) {
    MPI_Isend(data, 1, MPI_INT, !world_rank, 0, WORLD, &request); // incomplete
    MPI_Recv(more, 1, MPI_INT, !world_rank, 0, WORLD, IGNORE);
}

static void leak(void) {
    MPI_Comm copy;
    MPI_Comm_dup(WORLD, &copy); // leak
}

static void race(void) {
    if (world_rank > 0) MPI_Send(data, 1, MPI_INT, 0, 0, WORLD);
    for (int i = 1; world_rank == 0 && i < world_size; i++)
        MPI_Recv(data, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, IGNORE); // race
}

static void aliased(void) {
    MPI_Allreduce(data, data, 1, MPI_INT, MPI_SUM, WORLD); // aliased
}

/* The broadcast ends during the receive, and the mistake is not the receive's. */
static void longer(void) {
    if (world_rank == 0) MPI_Recv(NULL, 0, MPI_INT, 1, 0, WORLD, IGNORE);
    MPI_Ibcast(data, 1 + world_rank, MPI_INT, 0, WORLD, &request);
    if (world_rank == 1)
        MPI_Sendrecv(NULL, 0, MPI_INT, 0, 0, NULL, 0, MPI_INT, 0, 0, WORLD, IGNORE);
    MPI_Wait(&request, IGNORE); // longer
    if (world_rank == 0) MPI_Send(NULL, 0, MPI_INT, 1, 0, WORLD);
}

static void partition(void) {
    MPI_Psend_init(data, 2, 2, MPI_INT, !world_rank, 0, WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    MPI_Pready(-17, request);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(void);
    } mistakes[] = {
#define ROW(name) {#name, name}
        ROW(datatype),   ROW(members),    ROW(partitions), ROW(bytes),     ROW(order),
        ROW(absent),     ROW(root),       ROW(operation),  ROW(elements),  ROW(shortfall),
        ROW(modified),   ROW(overlap),    ROW(buffering),  ROW(hurry),     ROW(fence),
        ROW(exposure),   ROW(shared),     ROW(unflushed),  ROW(fetched),   ROW(epoch),
        ROW(thread),     ROW(serialized), ROW(freed),      ROW(unstarted), ROW(unreceived),
        ROW(incomplete), ROW(leak),       ROW(race),       ROW(aliased),   ROW(partition),
        ROW(longer),
    };
    EXPECT_EQUAL(argc, 2);
    test_begin_threads(strcmp(argv[1], "serialized") ? MPI_THREAD_FUNNELED : MPI_THREAD_SERIALIZED);
    for (size_t i = 0; i < sizeof mistakes / sizeof *mistakes; i++)
        if (strcmp(argv[1], mistakes[i].name) == 0) mistakes[i].run();
    return test_end();
}
