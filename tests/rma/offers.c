/* The target comes and goes, so that it serves some offers, serves the beginning of others, and
 * ignores the rest. Each operation must be carried out exactly once, whoever does it. */
#include "pools.h"
#include "windows.h"

enum { ROUNDS = 60, STEPS = 20, SUMS = 30011, BYTES = 150001, MOST_RANKS = 3 };

struct items {
    int64_t counter, sums[SUMS];
    unsigned char bytes[MOST_RANKS][BYTES];
};

#define AT(field) 0, (w->origins[0] + (MPI_Aint)offsetof(struct items, field))

static void count(const struct test_window *w) {
    for (int64_t step = 0, last = -1, seen; step < STEPS; step++, last = seen) {
        MPI_Fetch_and_op(&(int64_t){1}, &seen, MPI_INT64_T, AT(counter), MPI_SUM, w->win);
        MPI_Win_flush(0, w->win);
        EXPECT(seen > last);
    }
}

/* Each sum grows by its own step, so a chunk that lands in the wrong place shows. */
static void add(const struct test_window *w, int round) {
    static int64_t steps[SUMS], old[SUMS];
    for (int i = 0; i < SUMS; i++) steps[i] = i + 1;
    MPI_Accumulate(steps, SUMS, MPI_INT64_T, AT(sums), SUMS, MPI_INT64_T, MPI_SUM, w->win);
    MPI_Get_accumulate(steps, SUMS, MPI_INT64_T, old, SUMS, MPI_INT64_T, AT(sums), SUMS,
                       MPI_INT64_T, MPI_SUM, w->win);
    MPI_Win_flush(0, w->win);
    for (int i = 0; i < SUMS; i++) EXPECT(old[i] % steps[i] == 0 && old[i] / steps[i] > 2L * round);
}

static void copy(const struct test_window *w, int round) {
    static unsigned char out[BYTES], in[BYTES];
    MPI_Aint start =
        w->origins[0] + (MPI_Aint)offsetof(struct items, bytes) + (MPI_Aint)world_rank * BYTES;
    for (int i = 0; i < BYTES; i++) out[i] = (unsigned char)(i % 251 + round);
    MPI_Put(out, BYTES, MPI_BYTE, 0, start, BYTES, MPI_BYTE, w->win);
    MPI_Win_flush(0, w->win);
    MPI_Get(in, BYTES, MPI_BYTE, 0, start, BYTES, MPI_BYTE, w->win);
    MPI_Win_flush(0, w->win);
    EXPECT(memcmp(in, out, BYTES) == 0);
    memset(in, 0, BYTES);
    for (int i = 0; i < STEPS; i++)
        MPI_Get(&in[i], 1, MPI_BYTE, 0, start + 7L * i, 1, MPI_BYTE, w->win);
    MPI_Win_flush(0, w->win);
    for (int i = 0; i < STEPS; i++) EXPECT_EQUAL(in[i], out[7L * i]);
}

static void come_and_go(MPI_Request *end) {
    for (int is_over = 0, polls = 0; !is_over; polls++) {
        MPI_Test(end, &is_over, MPI_STATUS_IGNORE);
        if (polls % 40 == 0) usleep(10);
    }
}

int main(void) {
    test_begin();
    EXPECT(world_size <= MOST_RANKS);
    struct counting offers = counting_start("rma_offers_served");
    for (enum flavor flavor = CREATED; flavor < FLAVORS; flavor++) {
        struct test_window w = window_open(flavor, sizeof(struct items));
        const struct items *items = w.memory;
        MPI_Request end;
        MPI_Win_lock_all(0, w.win);
        for (int round = 0; round < ROUNDS && world_rank > 0; round++) {
            count(&w);
            add(&w, round);
            copy(&w, round);
        }
        MPI_Win_unlock_all(w.win);
        MPI_Ibarrier(MPI_COMM_WORLD, &end);
        come_and_go(&end);
        int64_t rounds = world_rank == 0 ? ROUNDS * (world_size - 1L) : 0;
        EXPECT_EQUAL(items->counter, STEPS * rounds);
        for (int i = 0; i < SUMS; i++) EXPECT_EQUAL(items->sums[i], 2 * rounds * (i + 1));
        window_close(&w);
    }
    long long served = counting_end(offers);
    MPI_Allreduce(MPI_IN_PLACE, &served, 1, MPI_LONG_LONG, MPI_SUM, MPI_COMM_WORLD);
    /* On one CPU or a loaded machine, the target may never run at the same time as an origin. */
    return test_end() + (served ? 0 : 77);
}
