/* Every rank counts in rank 0's memory, with a flush after each step, so that the kernel's copies,
 * the cards and the CPUs meet on the same words. Nothing may be lost. The last rank prints how
 * often its card did the work. */
#include "pools.h"
#include "windows.h"

static int rounds = 1000; /* a multiple of 4; an argument may give another */

struct counts {
    int64_t wide, swapped, locked;
    double real;
    int32_t narrow[2];
};

#define AT(field) 0, (MPI_Aint)offsetof(struct counts, field)

static void count_atomically(MPI_Win win) {
    int64_t one = 1, last = -1, seen, old;
    MPI_Win_lock_all(0, win);
    for (int round = 0; round < rounds; round++) {
        MPI_Fetch_and_op(&one, &seen, MPI_INT64_T, AT(wide), MPI_SUM, win);
        MPI_Win_flush(0, win);
        EXPECT(seen > last);
        last = seen;
        if (round % 4) continue;
        MPI_Accumulate(&(double){1}, 1, MPI_DOUBLE, AT(real), 1, MPI_DOUBLE, MPI_SUM, win);
        MPI_Win_flush(0, win);
        MPI_Accumulate((int32_t[]){1, -1}, 2, MPI_INT32_T, AT(narrow), 2, MPI_INT32_T, MPI_SUM,
                       win);
        MPI_Win_flush(0, win);
        do {
            int64_t next = (old = seen) + 1;
            MPI_Compare_and_swap(&next, &old, &seen, MPI_INT64_T, AT(swapped), win);
            MPI_Win_flush(0, win);
        } while (seen != old);
    }
    MPI_Win_unlock_all(win);
}

/* A reader that shares its lock with a writer would see the count change. */
static void count_under_lock(MPI_Win win) {
    for (int round = 0; round < rounds; round++) {
        int64_t count, again;
        MPI_Win_lock(round % 2 ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, 0, 0, win);
        MPI_Get(&count, 1, MPI_INT64_T, AT(locked), 1, MPI_INT64_T, win);
        MPI_Win_flush(0, win);
        again = count + 1;
        if (round % 2)
            MPI_Get(&again, 1, MPI_INT64_T, AT(locked), 1, MPI_INT64_T, win);
        else
            MPI_Put(&again, 1, MPI_INT64_T, AT(locked), 1, MPI_INT64_T, win);
        MPI_Win_unlock(0, win);
        EXPECT_EQUAL(again, count + 1 - round % 2);
    }
}

/* The first accumulate leaves by itself at a poll. Those that follow fill a batch, which leaves
 * with no poll, and must not overtake the first while the origin is away. */
static void keep_order(MPI_Win win) {
    enum { FETCHES = 70 };
    if (world_rank != world_size - 1) return;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    for (int32_t round = 0, seen[FETCHES]; round < 40; round++) {
        MPI_Accumulate(&round, 1, MPI_INT32_T, AT(narrow), 1, MPI_INT32_T, MPI_REPLACE, win);
        MPI_Win_sync(win);
        for (int f = 0; f < FETCHES; f++)
            MPI_Fetch_and_op(NULL, &seen[f], MPI_INT32_T, AT(narrow), MPI_NO_OP, win);
        usleep(300);
        MPI_Win_flush(0, win);
        EXPECT_EQUAL(seen[0], round);
    }
    MPI_Win_unlock(0, win);
}

static void expect_atomic_counts(const struct counts *counts, int64_t ranks) {
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == 0) {
        EXPECT_EQUAL(counts->wide, rounds * ranks);
        EXPECT_EQUAL(counts->swapped, rounds / 4 * ranks);
        EXPECT_EQUAL((int64_t)counts->real, rounds / 4 * ranks);
        EXPECT(counts->narrow[0] == rounds / 4 * ranks && counts->narrow[1] == -counts->narrow[0]);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

static void count_through_aliases(void) {
    static struct counts counts;
    MPI_Win aliases[2];
    for (int a = 0; a < 2; a++)
        MPI_Win_create(&counts, sizeof counts, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &aliases[a]);
    count_atomically(aliases[world_rank % 2]);
    expect_atomic_counts(&counts, world_size);
    for (int a = 0; a < 2; a++) MPI_Win_free(&aliases[a]);
}

int main(int argc, char **argv) {
    test_begin();
    if (argc > 1) rounds = (int)strtol(argv[1], NULL, 10);
    struct counting locks = counting_start("rma_card_locks");
    struct counting updates = counting_start("rma_card_updates");
    for (enum flavor flavor = ALLOCATED; flavor <= CREATED; flavor += CREATED) {
        struct test_window w = window_open(flavor, sizeof(struct counts));
        const struct counts *counts = w.memory;
        count_atomically(w.win);
        count_under_lock(w.win);
        expect_atomic_counts(counts, world_size);
        if (world_rank == 0) EXPECT_EQUAL(counts->locked, rounds / 2 * world_size);
        keep_order(w.win);
        window_close(&w);
    }
    count_through_aliases();
    long long card_locks = counting_end(locks), card_updates = counting_end(updates);
    if (world_rank == world_size - 1) printf("%lld %lld\n", card_locks, card_updates);
    return test_end();
}
