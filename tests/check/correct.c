/* Correct code that resembles a mistake, about which --check must say nothing. */
#include "check.h"

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

static int next, previous;

/* Messages with one tag and one size, but different types, are completed in reverse. */
static void completed_out_of_order(void) {
    int numbers[2] = {0};
    float reals[2] = {0};
    MPI_Request requests[3];
    MPI_Irecv(numbers, 1, MPI_INT, previous, MPI_ANY_TAG, WORLD, &requests[0]);
    MPI_Recv_init(reals, 1, MPI_FLOAT, previous, 0, WORLD, &requests[1]);
    MPI_Start(&requests[1]);
    MPI_Send(numbers + 1, 1, MPI_INT, next, 0, WORLD);
    MPI_Send(reals + 1, 1, MPI_FLOAT, next, 0, WORLD);
    unsigned sent = 1, got = 0;
    MPI_Sendrecv(&sent, 1, MPI_UNSIGNED, next, 0, &got, 1, MPI_UNSIGNED, previous, 0, WORLD,
                 IGNORE);
    EXPECT_EQUAL(got, 1);
    MPI_Wait(&requests[1], IGNORE);
    MPI_Wait(&requests[0], IGNORE);
    MPI_Request_free(&requests[1]);
}

static void probed_and_cancelled(void) {
    int number = 0, got;
    float real = 0, got_real;
    MPI_Request requests[2];
    MPI_Message message;
    MPI_Irecv(&got, 1, MPI_INT, previous, 99, WORLD, requests);
    MPI_Cancel(requests);
    MPI_Wait(requests, IGNORE);
    MPI_Isend(&number, 1, MPI_INT, next, 1, WORLD, &requests[0]);
    MPI_Isend(&real, 1, MPI_FLOAT, next, 1, WORLD, &requests[1]);
    MPI_Mprobe(previous, 1, WORLD, &message, IGNORE);
    MPI_Recv(&got_real, 1, MPI_FLOAT, previous, 1, WORLD, IGNORE);
    MPI_Mrecv(&got, 1, MPI_INT, &message, IGNORE);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

/* The columns' spans overlap, but their bytes do not. A short message fills part of one. */
static void interleaved_columns(void) {
    int matrix[4][3] = {{0}};
    MPI_Datatype column;
    MPI_Type_vector(4, 1, 3, MPI_INT, &column);
    MPI_Type_commit(&column);
    MPI_Request requests[4];
    MPI_Irecv(&matrix[0][0], 1, column, previous, 2, WORLD, &requests[0]);
    MPI_Irecv(&matrix[0][1], 1, column, previous, 2, WORLD, &requests[1]);
    MPI_Isend(&matrix[0][2], 1, column, next, 2, WORLD, &requests[2]);
    MPI_Isend(&matrix[0][2], 1, MPI_INT, next, 2, WORLD, &requests[3]);
    MPI_Type_free(&column);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
}

/* One side of each of these exchanges moves nothing. */
static void one_buffer_for_both_sides(void) {
    int word = world_rank, to = world_rank == 0 ? 1 : MPI_PROC_NULL;
    MPI_Sendrecv(NULL, 0, MPI_INT, next, 4, NULL, 0, MPI_INT, previous, 4, WORLD, IGNORE);
    MPI_Sendrecv(&word, 1, MPI_INT, to, 4, &word, 1, MPI_INT, world_rank == 1 ? 0 : MPI_PROC_NULL,
                 4, WORLD, IGNORE);
    EXPECT_EQUAL(word, world_rank == 1 ? 0 : world_rank);
}

static void equal_signatures(void) {
    struct {
        double value;
        int index;
    } pairs[2] = {{0, 0}, {0, 0}};
    char packed[64];
    int position = 0;
    MPI_Datatype pair;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 8},
                           (MPI_Datatype[]){MPI_DOUBLE, MPI_INT}, &pair);
    MPI_Type_commit(&pair);
    MPI_Bcast(pairs, 2, world_rank ? pair : MPI_DOUBLE_INT, 0, WORLD);
    MPI_Sendrecv(&pairs[0].value, 1, MPI_DOUBLE, next, 3, pairs + 1, 1, pair, previous, 3, WORLD,
                 IGNORE);
    MPI_Pack(pairs, 2, pair, packed, sizeof packed, &position, WORLD);
    MPI_Sendrecv(packed, position, MPI_PACKED, next, 3, pairs, 2, pair, previous, 3, WORLD, IGNORE);
    MPI_Type_free(&pair);
}

static void buffers_that_are_free_again(void) {
    int sent = 0, got;
    MPI_Request request;
    MPI_Isend(&sent, 1, MPI_INT, next, 4, WORLD, &request);
    MPI_Recv(&got, 1, MPI_INT, previous, 4, WORLD, IGNORE);
    for (int is_over = 0; !is_over;) MPI_Request_get_status(request, &is_over, IGNORE);
    sent++;
    MPI_Wait(&request, IGNORE);
    MPI_Isend(&sent, 1, MPI_INT, next, 4, WORLD, &request);
    MPI_Request_free(&request);
    MPI_Recv(&got, 1, MPI_INT, previous, 4, WORLD, IGNORE);
    MPI_Barrier(WORLD);
    MPI_Allreduce(MPI_IN_PLACE, &sent, 1, MPI_INT, MPI_SUM, WORLD);
    EXPECT_EQUAL(sent, world_size);
}

static void varied_collectives(void) {
    int all[6] = {0}, counts[] = {1, 2, 3}, places[] = {0, 1, 3}, own[3] = {0};
    MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, all, counts, places, MPI_INT, WORLD);
    MPI_Scatterv(all, counts, places, MPI_INT, world_rank ? own : MPI_IN_PLACE, world_rank + 1,
                 MPI_INT, 0, WORLD);
    MPI_Gatherv(own, world_rank + 1, MPI_INT, all, counts, places, MPI_INT, 1, WORLD);
    MPI_Reduce_scatter(all, own, counts, MPI_INT, MPI_SUM, WORLD);
}

/* All ranks touch one word: atomically, or in turns that different means keep apart. */
static void ordered_accesses(void) {
    int word = 0, one = 1, got;
    MPI_Win window;
    MPI_Win_create(&word, sizeof word, sizeof word, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
    MPI_Put(&one, 1, MPI_INT, 0, 0, 1, MPI_INT, window);
    MPI_Win_flush(0, window);
    MPI_Get(&got, 1, MPI_INT, 0, 0, 1, MPI_INT, window);
    MPI_Win_unlock(0, window);

    MPI_Barrier(WORLD);
    MPI_Win_lock_all(0, window);
    if (world_rank > 0) MPI_Recv(NULL, 0, MPI_INT, previous, 5, WORLD, IGNORE);
    MPI_Put(&one, 1, MPI_INT, 0, 0, 1, MPI_INT, window);
    MPI_Win_unlock_all(window);
    if (next > 0) MPI_Send(NULL, 0, MPI_INT, next, 5, WORLD);

    MPI_Barrier(WORLD);
    MPI_Win_fence(0, window);
    for (int i = 0; i < 2; i++) MPI_Accumulate(&one, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_SUM, window);
    for (int turn = 0; turn < world_size; turn++) {
        MPI_Win_fence(0, window);
        if (world_rank == turn) MPI_Put(&one, 1, MPI_INT, 0, 0, 1, MPI_INT, window);
    }
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);

    MPI_Group all, single;
    MPI_Comm_group(WORLD, &all);
    for (int turn = 1; turn < world_size; turn++) {
        MPI_Group_incl(all, 1, (int[]){world_rank ? 0 : turn}, &single);
        if (world_rank == 0) {
            MPI_Win_post(single, 0, window);
            MPI_Win_wait(window);
        } else if (world_rank == turn) {
            MPI_Win_start(single, 0, window);
            MPI_Put(&one, 1, MPI_INT, 0, 0, 1, MPI_INT, window);
            MPI_Win_complete(window);
        }
        MPI_Group_free(&single);
    }
    MPI_Group_free(&all);
    MPI_Win_free(&window);
}

static int free_at_finalize(MPI_Comm self, int keyval, void *copy, void *unused) {
    (void)self, (void)keyval, (void)unused;
    return MPI_Comm_free(copy);
}

int main(void) {
    test_begin();
    EXPECT_EQUAL(world_size, 3);
    next = (world_rank + 1) % world_size;
    previous = (world_rank + world_size - 1) % world_size;
    completed_out_of_order();
    probed_and_cancelled();
    interleaved_columns();
    one_buffer_for_both_sides();
    equal_signatures();
    buffers_that_are_free_again();
    varied_collectives();
    ordered_accesses();

    static MPI_Comm copy;
    int keyval;
    MPI_Comm_dup(WORLD, &copy);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, free_at_finalize, &keyval, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, keyval, &copy);
    MPI_Comm_free_keyval(&keyval);
    return test_end();
}
