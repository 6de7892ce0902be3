/* A partition reaches its receiver while others are not yet ready, however the two sides cut their
 * buffers, and very many tiny partitions may be marked in any order. */
#include "messages.h"

#include <sys/resource.h>

static bool has_arrived(MPI_Request request, int partition) {
    int arrived = 0;
    MPI_Parrived(request, partition, &arrived);
    return arrived;
}

static int *shuffled(int count) {
    int *order = must_allocate(count, sizeof *order);
    unsigned seed = (unsigned)count;
    for (int i = 0; i < count; i++) {
        int other = rand_r(&seed) % (i + 1);
        order[i] = order[other];
        order[other] = i;
    }
    return order;
}

/* The sender marks one partition, and no more until the receiver has seen all that this completes.
 * The receiver's items are `item` bytes with a gap after each. The second round follows bursts,
 * after which the sender holds partitions until it polls. */
static void one_at_a_time(int size, int send_partitions, int receive_partitions, int item) {
    int *order = shuffled(send_partitions);
    int sent_size = size / send_partitions, received_size = size / receive_partitions;
    char *data = must_allocate(size, 2), *is_sent = must_allocate(size, 1);
    MPI_Datatype bytes, spaced;
    MPI_Request request;
    MPI_Type_contiguous(item, MPI_BYTE, &bytes);
    MPI_Type_create_resized(bytes, 0, item == 1 ? 1 : 2 * item, &spaced);
    MPI_Type_commit(&spaced);
    if (world_rank == 0)
        MPI_Psend_init(data, send_partitions, sent_size, MPI_BYTE, 1, 5, MPI_COMM_WORLD,
                       MPI_INFO_NULL, &request);
    else
        MPI_Precv_init(data, receive_partitions, received_size / item, spaced, 0, 5, MPI_COMM_WORLD,
                       MPI_INFO_NULL, &request);
    for (int round = 0; round < 2; round++) {
        memset(is_sent, 0, size);
        if (world_rank == 0) pattern_fill(data, size, round);
        MPI_Start(&request);
        for (int step = 0; step < send_partitions && world_rank == 0; step++) {
            MPI_Pready(order[step], request);
            await_go(1);
        }
        for (int step = 0; step < send_partitions && world_rank == 1; step++) {
            memset(is_sent + (size_t)order[step] * sent_size, 1, sent_size);
            for (int part = 0; part < receive_partitions; part++) {
                int first = part * received_size;
                if (memchr(is_sent + first, 0, received_size)) {
                    EXPECT(!has_arrived(request, part));
                    continue;
                }
                while (!has_arrived(request, part)) continue;
                for (int i = first; i < first + received_size; i++)
                    EXPECT_EQUAL(data[item == 1 ? i : i / item * 2 * item + i % item],
                                 pattern_byte(round, i));
            }
            give_go(0);
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        for (int burst = 0; burst < 3; burst++) {
            MPI_Start(&request);
            for (int i = 0; i < send_partitions && world_rank == 0; i++)
                MPI_Pready(order[i], request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        }
    }
    MPI_Request_free(&request);
    MPI_Type_free(&bytes);
    MPI_Type_free(&spaced);
    free(order);
    free(data);
    free(is_sent);
}

/* The receiver starts only once all are marked, so the sender must hold them cheaply. */
static void very_many(bool is_shuffled) {
    enum { COUNT = 1000000 };
    int *order = is_shuffled ? shuffled(COUNT) : NULL;
    char *data = world_rank == 0 ? pattern_new(COUNT, 3) : must_allocate(COUNT, 1);
    MPI_Request request;
    if (world_rank == 0) {
        struct rusage before, after;
        getrusage(RUSAGE_SELF, &before);
        MPI_Psend_init(data, COUNT, 1, MPI_BYTE, 1, 6, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
        MPI_Start(&request);
        for (int i = 0; i < COUNT; i++) MPI_Pready(order ? order[i] : i, request);
        getrusage(RUSAGE_SELF, &after);
        const char *sanitizer = getenv("TEST_SANITIZE");
        if (!sanitizer || !*sanitizer) EXPECT(after.ru_maxrss - before.ru_maxrss < 16 << 10);
        give_go(1);
    } else {
        MPI_Precv_init(data, COUNT / 2, 2, MPI_BYTE, 0, 6, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
        await_go(0);
        MPI_Start(&request);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT(has_pattern(data, COUNT, 3));
    MPI_Request_free(&request);
    free(data);
    free(order);
}

/* The two sides need not have the same total: the sender's may be less, as in any message. */
static void unequal_totals(int sent_partitions, int size, int error) {
    char *data = world_rank == 0 ? pattern_new(3 * size, 4) : must_allocate(3, size);
    MPI_Request request;
    MPI_Status status;
    if (world_rank == 0)
        MPI_Psend_init(data, sent_partitions, size, MPI_BYTE, 1, 7, MPI_COMM_WORLD, MPI_INFO_NULL,
                       &request);
    else
        MPI_Precv_init(data, 2, size, MPI_BYTE, 0, 7, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    for (int i = 0; i < sent_partitions && world_rank == 0; i++) MPI_Pready(i, request);
    EXPECT_ERROR(MPI_Wait(&request, &status), world_rank == 0 ? MPI_SUCCESS : error);
    int received = (sent_partitions < 2 ? sent_partitions : 2) * size;
    if (world_rank == 1) {
        EXPECT_EQUAL(count_of(&status, MPI_BYTE), received);
        EXPECT(has_pattern(data, received, 4) && !data[received]);
    }
    MPI_Request_free(&request);
    free(data);
}

int main(void) {
    test_begin();
    one_at_a_time(16, 2, 2, 1);
    one_at_a_time(24, 4, 6, 1);
    one_at_a_time(600, 300, 3, 5);
    one_at_a_time(600000, 3, 8, 1);
    one_at_a_time(84000, 4, 3, 700);
    one_at_a_time(84000, 8, 3, 1000);
    very_many(false);
    very_many(true);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (int sent = 0; sent <= 3; sent++)
        for (int kind = 0; kind < SIZE_KINDS; kind++)
            unequal_totals(sent, size_kinds[kind], sent == 3 ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    return test_end();
}
