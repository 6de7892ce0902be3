/* random_deaths DEATHS [SEED]: the ranks run all kinds of operation, and a timer kills some of them
 * wherever they are, also during the recovery from another's death. A call may fail, but one that
 * succeeds must be right, and the living must agree on everything. */
#include "check.h"

#include <mpi-ext.h>
#include <signal.h>
#include <stdbool.h>
#include <time.h>

enum { MOST_RANKS = 64, MOST_ITEMS = 40000, STEPS = 48 };

static long out[MOST_ITEMS + 2 * MOST_RANKS], in[MOST_ITEMS];
static MPI_Comm comm;
static int rank, size;
/* A victim starts its timer after so many steps, or else in the recovery from the first death. */
static int steps_to_live = -1, delay_ns;
static bool dies_in_recovery;

static void start_timer(void) {
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    EXPECT(!timer_create(CLOCK_MONOTONIC, &event, &timer));
    EXPECT(!timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = delay_ns}, NULL));
    dies_in_recovery = false;
}

static void choose_victims(uint64_t seed, int deaths) {
    bool is_victim[MOST_RANKS] = {false};
    for (int chosen = 0; chosen < deaths;) {
        int victim = random_below(&seed, world_size), steps = random_below(&seed, 6 * STEPS);
        int delay = 1 + random_below(&seed, 1000 << random_below(&seed, 10));
        bool is_late = random_below(&seed, 2) && chosen > 0;
        if (is_victim[victim]) continue;
        is_victim[victim] = true;
        chosen++;
        if (victim != world_rank) continue;
        dies_in_recovery = is_late;
        steps_to_live = is_late ? -1 : steps;
        delay_ns = delay;
    }
}

static long value_of(int member, int salt, int item) {
    return 1000003L * member + 7919L * salt + item;
}

static int exchange(int count, int salt, bool from_any) {
    int left = (rank + size - 1) % size;
    int error = MPI_Sendrecv(out, count, MPI_LONG, (rank + 1) % size, salt, in, count, MPI_LONG,
                             from_any ? MPI_ANY_SOURCE : left, salt, comm, MPI_STATUS_IGNORE);
    for (int i = 0; !error && i < count; i++) EXPECT_EQUAL(in[i], value_of(left, salt, i));
    return error;
}

static int sum(int count, int salt, bool blocks) {
    MPI_Request request;
    int error = blocks ? MPI_Allreduce(out, in, count, MPI_LONG, MPI_SUM, comm)
                       : MPI_Iallreduce(out, in, count, MPI_LONG, MPI_SUM, comm, &request);
    if (!blocks) EXPECT_EQUAL(error, MPI_SUCCESS);
    if (!blocks) error = MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int i = 0; !error && i < count; i++)
        EXPECT_EQUAL(2 * in[i], size * (value_of(0, salt, i) + value_of(size - 1, salt, i)));
    return error;
}

static int broadcast(int count, int salt) {
    int root = salt % size;
    int error = MPI_Bcast(rank == root ? out : in, count, MPI_LONG, root, comm);
    for (int i = 0; !error && rank != root && i < count; i++)
        EXPECT_EQUAL(in[i], value_of(root, salt, i));
    return error;
}

static int swap_blocks(int count, int salt, bool is_personal) {
    int each = count / size;
    int error = is_personal ? MPI_Alltoall(out, each, MPI_LONG, in, each, MPI_LONG, comm)
                            : MPI_Allgather(out, each, MPI_LONG, in, each, MPI_LONG, comm);
    for (int i = 0; !error && i < each * size; i++)
        EXPECT_EQUAL(in[i], value_of(i / each, salt, is_personal * rank * each + i % each));
    return error;
}

static int split(void) {
    MPI_Comm half;
    int error = MPI_Comm_split(comm, rank % 2, -rank, &half), half_size;
    if (error) return error;
    MPI_Comm_size(half, &half_size);
    EXPECT_EQUAL(half_size, (size + 1 - rank % 2) / 2);
    return MPI_Comm_free(&half);
}

/* Each rank gives member i a block of i % 3 items. */
static int swap_uneven_blocks(int salt) {
    int counts[2][MOST_RANKS], places[MOST_RANKS];
    for (int i = 0; i < size; i++) {
        counts[0][i] = i % 3;
        counts[1][i] = rank % 3;
        places[i] = 2 * i;
    }
    int error =
        MPI_Alltoallv(out, counts[0], places, MPI_LONG, in, counts[1], places, MPI_LONG, comm);
    for (int i = 0; !error && rank % 3 && i < size; i++)
        EXPECT_EQUAL(in[places[i]], value_of(i, salt, 2 * rank));
    return error;
}

/* The window may come to exist at some ranks only, and they must be able to free it. */
static int use_window(int count, int salt, bool is_allocated) {
    MPI_Win window;
    long *own = in;
    MPI_Aint bytes = count * (MPI_Aint)sizeof *in;
    int error = is_allocated
                    ? MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, comm, (void *)&own, &window)
                    : MPI_Win_create(own, bytes, 1, MPI_INFO_NULL, comm, &window);
    if (error) return error;
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    int right = (rank + 1) % size;
    error = MPI_Win_lock(MPI_LOCK_EXCLUSIVE, right, 0, window);
    if (!error) {
        error = MPI_Put(out, count, MPI_LONG, right, 0, count, MPI_LONG, window);
        int closing = MPI_Win_unlock(right, window);
        if (!error) error = closing;
    }
    if (!error) error = MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    for (int i = 0; !error && i < count; i++)
        EXPECT_EQUAL(own[i], value_of((rank + size - 1) % size, salt, i));
    EXPECT_EQUAL(MPI_Win_free(&window), MPI_SUCCESS);
    return error;
}

static int step(uint64_t *random, int salt) {
    static const int counts[] = {1, 64, 64, 1500, 9000, MOST_ITEMS};
    int count = counts[random_below(random, 6)], kind = random_below(random, 11);
    for (int i = 0; i < count + 2 * size; i++) out[i] = value_of(rank, salt, i);
    if (steps_to_live >= 0 && steps_to_live-- == 0) start_timer();
    if (kind < 2) return exchange(count, salt, kind);
    if (kind < 4) return sum(count, salt, kind == 2);
    if (kind < 6) return swap_blocks(count, salt, kind == 4);
    if (kind == 9) return swap_uneven_blocks(salt);
    if (kind == 10) return use_window(count, salt, salt % 2);
    return kind == 6 ? broadcast(count, salt) : kind == 7 ? MPI_Barrier(comm) : split();
}

/* `history` sums up all that has been agreed, so ranks that differ in it choose different steps. */
static int run_round(uint64_t history) {
    uint64_t least = history;
    int error = MPI_Allreduce(MPI_IN_PLACE, &least, 1, MPI_UINT64_T, MPI_BAND, comm);
    if (!error) EXPECT_EQUAL(least, history);
    for (int i = 0; !error && i < STEPS; i++) error = step(&history, i);
    if (error)
        EXPECT(class_of(error) == MPIX_ERR_PROC_FAILED || class_of(error) == MPIX_ERR_REVOKED);
    return error;
}

int main(int argc, char **argv) {
    test_begin_threads(getenv("THREADED") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    EXPECT(argc > 1 && world_size <= MOST_RANKS);
    int deaths = (int)strtol(argv[1], NULL, 0);
    uint64_t history = argc > 2 ? strtoull(argv[2], NULL, 0) : test_seed();
    choose_victims(history, deaths);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    EXPECT_EQUAL(MPIX_Comm_shrink(MPI_COMM_WORLD, &comm), MPI_SUCCESS);
    for (;;) {
        MPI_Comm_rank(comm, &rank);
        MPI_Comm_size(comm, &size);
        int error = run_round(history);
        if ((error || size < world_size) && dies_in_recovery) start_timer();
        if (error) MPIX_Comm_revoke(comm);
        int flag = (~(2 << rank % 30) & ~1) | !error;
        error = MPIX_Comm_agree(comm, &flag);
        history = 31 * history + 2 * (uint64_t)flag + (error != MPI_SUCCESS);
        if (size == world_size - deaths) {
            EXPECT(!error && flag & 1);
            break;
        }
        if (!error && flag & 1) continue;
        MPI_Comm smaller;
        EXPECT_EQUAL(MPIX_Comm_shrink(comm, &smaller), MPI_SUCCESS);
        MPI_Comm_free(&comm);
        comm = smaller;
    }
    if (rank == 0) printf("%d ranks are left\n", size);
    MPI_Comm_free(&comm);
    return test_end();
}
