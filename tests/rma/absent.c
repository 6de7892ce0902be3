/* `absent kernel|scatter|card`: whole passive epochs complete while their target is outside MPI and
 * has no progress thread. A failure is a hang. */
#include "pools.h"
#include "windows.h"

#include <glob.h>
#include <signal.h>

enum { TARGET = 1, LONG_RUN = 40000, REGIONS = 100 };

struct items {
    int64_t put, counter, swapped;
    double sums[3];
    int32_t narrow, beside;
    char bytes[LONG_RUN];
};

#define AT(field) TARGET, (start + (MPI_Aint)offsetof(struct items, field))

static bool has_progress_thread(void) {
    glob_t threads;
    bool found = false;
    EXPECT_EQUAL(glob("/proc/self/task/*/comm", 0, NULL, &threads), 0);
    for (size_t t = 0; t < threads.gl_pathc; t++) {
        char name[32] = "";
        FILE *file = fopen(threads.gl_pathv[t], "re");
        found |= file && fgets(name, sizeof name, file) && strstr(name, "progress");
        if (file) fclose(file);
    }
    globfree(&threads);
    return found;
}

/* Rank 0 goes on once the target has left MPI, and gets the pid that calls it back. */
static pid_t send_target_away(void) {
    int pids[2], signal;
    sigset_t call;
    sigemptyset(&call);
    sigaddset(&call, SIGUSR1);
    MPI_Allgather(&(int){getpid()}, 1, MPI_INT, pids, 1, MPI_INT, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == TARGET) EXPECT_EQUAL(kill(pids[0], SIGUSR1), 0);
    EXPECT_EQUAL(sigwait(&call, &signal), 0);
    return pids[TARGET];
}

static void one_epoch(MPI_Win win, MPI_Aint start, int turn) {
    static char out[LONG_RUN], in[LONG_RUN];
    int64_t value = 100 + turn, counted, swapped, next = turn + 1, expected = turn;
    int32_t narrow;
    memset(out, turn + 1, sizeof out);
    if (turn == 2)
        MPI_Win_lock_all(0, win);
    else
        MPI_Win_lock(turn ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, TARGET, 0, win);
    MPI_Put(&value, 1, MPI_INT64_T, AT(put), 1, MPI_INT64_T, win);
    MPI_Put(out, LONG_RUN, MPI_CHAR, AT(bytes), LONG_RUN, MPI_CHAR, win);
    MPI_Fetch_and_op(&(int64_t){-5}, &counted, MPI_INT64_T, AT(counter), MPI_SUM, win);
    MPI_Win_flush(TARGET, win);
    MPI_Get(in, LONG_RUN, MPI_CHAR, AT(bytes), LONG_RUN, MPI_CHAR, win);
    MPI_Compare_and_swap(&next, &expected, &swapped, MPI_INT64_T, AT(swapped), win);
    MPI_Win_flush(TARGET, win);
    MPI_Fetch_and_op(&(int32_t){-1}, &narrow, MPI_INT32_T, AT(narrow), MPI_SUM, win);
    MPI_Win_flush(TARGET, win);
    MPI_Accumulate((double[]){1, 2, 4}, 3, MPI_DOUBLE, AT(sums), 3, MPI_DOUBLE, MPI_SUM, win);
    turn == 2 ? MPI_Win_unlock_all(win) : MPI_Win_unlock(TARGET, win);
    EXPECT(counted == -5L * turn && swapped == turn && narrow == -turn);
    EXPECT(memcmp(in, out, sizeof in) == 0);
}

static void work_alone(MPI_Win win, const struct items *items, MPI_Aint start) {
    EXPECT(!has_progress_thread());
    pid_t target = send_target_away();
    for (int turn = 0; turn < 3 && world_rank == 0; turn++) one_epoch(win, start, turn);
    if (world_rank == 0) EXPECT_EQUAL(kill(target, SIGUSR1), 0);
    if (world_rank == 0) return;
    EXPECT(items->put == 102 && items->counter == -15 && items->swapped == 3);
    EXPECT(items->sums[2] == 12 && items->narrow == -3 && items->beside == 0);
}

/* Neighbours can check only so many regions by themselves. The thread serves the rest. */
static void attach_many(void) {
    static int64_t words[2 * REGIONS];
    MPI_Win win;
    MPI_Aint start;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    for (int r = 0; r < REGIONS; r++) {
        MPI_Win_attach(win, words, sizeof *words);
        MPI_Win_detach(win, words);
    }
    EXPECT(!has_progress_thread());
    for (int r = 0; r < REGIONS; r++) MPI_Win_attach(win, &words[2L * r], sizeof *words);
    MPI_Get_address(words, &start);
    MPI_Bcast(&start, 1, MPI_AINT, TARGET, MPI_COMM_WORLD);
    pid_t target = send_target_away();
    for (int64_t r = 0; r < REGIONS && world_rank == 0; r++) {
        MPI_Win_lock(MPI_LOCK_SHARED, TARGET, 0, win);
        MPI_Put(&r, 1, MPI_INT64_T, TARGET, start + 16 * r, 1, MPI_INT64_T, win);
        MPI_Win_unlock(TARGET, win);
    }
    if (world_rank == 0) EXPECT_EQUAL(kill(target, SIGUSR1), 0);
    for (int r = 0; r < REGIONS && world_rank == TARGET; r++) EXPECT_EQUAL(words[2L * r], r);
    MPI_Win_free(&win);
}

/* The origin copies many short runs by itself only until the target has come by, and started its
 * thread for them. */
static void scatter(void) {
    enum { RUNS = 500 };
    static int64_t values[RUNS];
    MPI_Datatype spaced;
    MPI_Type_vector(RUNS, 1, 2, MPI_INT64_T, &spaced);
    MPI_Type_commit(&spaced);
    struct test_window w = window_open(CREATED, 2 * sizeof values);
    for (int turn = 1; turn <= 2; turn++) {
        pid_t target = send_target_away();
        if (world_rank == 0) {
            struct counting batches = counting_start("rma_batches_sent");
            struct counting offers = counting_start("rma_offers_served");
            values[RUNS - 1] = turn;
            MPI_Win_lock(MPI_LOCK_SHARED, TARGET, 0, w.win);
            MPI_Put(values, RUNS, MPI_INT64_T, TARGET, 0, 1, spaced, w.win);
            MPI_Win_unlock(TARGET, w.win);
            EXPECT_EQUAL(counting_end(batches) + counting_end(offers), turn - 1);
            EXPECT_EQUAL(kill(target, SIGUSR1), 0);
        }
        if (world_rank == TARGET) EXPECT_EQUAL(((int64_t *)w.memory)[2 * RUNS - 2], turn);
        while (world_rank == TARGET && !has_progress_thread()) MPI_Win_sync(w.win);
    }
    window_close(&w);
    MPI_Type_free(&spaced);
}

static void with_kernel(void) {
    for (enum flavor flavor = CREATED; flavor < FLAVORS; flavor++) {
        struct test_window w = window_open(flavor, sizeof(struct items));
        work_alone(w.win, w.memory, w.origins[TARGET]);
        window_close(&w);
    }
    attach_many();
}

/* The hint only keeps the thread from starting. The origin gets the keys in its first epoch. */
static void with_card(void) {
    static struct items items;
    MPI_Info info;
    MPI_Win win;
    MPI_Info_create(&info);
    MPI_Info_set(info, "no_locks", "true");
    MPI_Win_create(&items, sizeof items, 1, info, MPI_COMM_WORLD, &win);
    MPI_Info_free(&info);
    if (world_rank == 0) {
        MPI_Win_lock(MPI_LOCK_SHARED, TARGET, 0, win);
        MPI_Win_unlock(TARGET, win);
    }
    work_alone(win, &items, 0);
    MPI_Win_free(&win);
}

int main(int argc, char **argv) {
    sigset_t call;
    sigemptyset(&call);
    sigaddset(&call, SIGUSR1);
    EXPECT(argc == 2 && sigprocmask(SIG_BLOCK, &call, NULL) == 0);
    test_begin();
    if (!kernel_copies()) return test_end() + 77;
    if (strcmp(argv[1], "scatter") == 0)
        scatter(); /* in a job of its own, since a progress thread stays once it has started */
    else
        strcmp(argv[1], "card") == 0 ? with_card() : with_kernel();
    return test_end();
}
