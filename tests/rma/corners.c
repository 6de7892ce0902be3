/* The calls and arguments that programs seldom use, on every kind of window. */
#include "windows.h"

static int next, previous;

static void test_polled_exposure(const struct test_window *w) {
    MPI_Group target = group_of_rank(next), origin = group_of_rank(previous);
    int over;
    MPI_Win_post(origin, 0, w->win);
    MPI_Win_test(w->win, &over);
    EXPECT(!over);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_start(target, 0, w->win);
    MPI_Put(&(int){world_rank + 7}, 1, MPI_INT, next, w->origins[next], 1, MPI_INT, w->win);
    MPI_Win_complete(w->win);
    while (!over) MPI_Win_test(w->win, &over);
    EXPECT_EQUAL(*(int *)w->memory, previous + 7);
    MPI_Group_free(&target);
    MPI_Group_free(&origin);
}

/* The neighbours of each narrow word show a carry or a store that is too wide. */
static void test_narrow_words(const struct test_window *w) {
    static const uint8_t expected[8] = {0, 1, 0, 0, 0x22, 0x22, 0, 0};
    MPI_Aint at = w->origins[next] + 8;
    uint8_t byte, all[8];
    uint16_t half;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, w->win);
    MPI_Accumulate(&(uint8_t){255}, 1, MPI_UINT8_T, next, at + 1, 1, MPI_UINT8_T, MPI_SUM, w->win);
    MPI_Fetch_and_op(&(uint8_t){2}, &byte, MPI_UINT8_T, next, at + 1, MPI_SUM, w->win);
    MPI_Accumulate(&(uint16_t){0x1111}, 1, MPI_UINT16_T, next, at + 4, 1, MPI_UINT16_T, MPI_BOR,
                   w->win);
    MPI_Compare_and_swap(&(uint16_t){0x2222}, &(uint16_t){0x1111}, &half, MPI_UINT16_T, next,
                         at + 4, w->win);
    MPI_Win_flush(next, w->win);
    MPI_Get(all, 8, MPI_BYTE, next, at, 8, MPI_BYTE, w->win);
    MPI_Win_unlock(next, w->win);
    EXPECT_EQUAL(byte, 255);
    EXPECT_EQUAL(half, 0x1111);
    EXPECT(memcmp(all, expected, sizeof all) == 0);
}

/* The origin has two items, the target four, and all four are fetched. */
static void test_short_operand(const struct test_window *w) {
    MPI_Aint at = w->origins[next] + 16;
    int start[] = {1, 2, 3, 4}, added[] = {10, 20}, before[4], after[4];
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, w->win);
    MPI_Accumulate(start, 4, MPI_INT, next, at, 4, MPI_INT, MPI_REPLACE, w->win);
    MPI_Get_accumulate(added, 2, MPI_INT, before, 4, MPI_INT, next, at, 4, MPI_INT, MPI_SUM,
                       w->win);
    MPI_Get_accumulate(NULL, 0, MPI_DATATYPE_NULL, after, 4, MPI_INT, next, at, 4, MPI_INT,
                       MPI_NO_OP, w->win);
    MPI_Win_unlock(next, w->win);
    EXPECT(memcmp(before, start, sizeof start) == 0);
    EXPECT(memcmp(after, (int[]){11, 22, 3, 4}, sizeof after) == 0);
}

/* Two ints are as wide as a counter, but are not one. */
static void test_derived_type_is_no_counter(const struct test_window *w) {
    MPI_Datatype pair;
    int in[2] = {0}, out[2], class;
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_commit(&pair);
    MPI_Win_set_errhandler(w->win, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, w->win);
    MPI_Error_class(MPI_Fetch_and_op(in, out, pair, next, w->origins[next], MPI_SUM, w->win),
                    &class);
    EXPECT_EQUAL(class, MPI_ERR_TYPE);
    MPI_Win_unlock_all(w->win);
    MPI_Win_set_errhandler(w->win, MPI_ERRORS_ARE_FATAL);
    MPI_Type_free(&pair);
}

static void test_empty_attachment(MPI_Win win) {
    char nothing;
    int class;
    MPI_Win_attach(win, &nothing, 0);
    MPI_Win_detach(win, &nothing);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Error_class(MPI_Win_detach(win, &nothing), &class);
    EXPECT_EQUAL(class, MPI_ERR_RMA_ATTACH);
}

int main(void) {
    test_begin();
    next = (world_rank + 1) % world_size;
    previous = (world_rank + world_size - 1) % world_size;
    for (enum flavor flavor = 0; flavor < FLAVORS; flavor++) {
        struct test_window w = window_open(flavor, 32);
        test_polled_exposure(&w);
        MPI_Barrier(MPI_COMM_WORLD);
        test_narrow_words(&w);
        test_short_operand(&w);
        test_derived_type_is_no_counter(&w);
        if (flavor == DYNAMIC) test_empty_attachment(w.win);
        window_close(&w);
    }
    return test_end();
}
