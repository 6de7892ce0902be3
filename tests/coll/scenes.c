/* Programs for outside.py, chosen by the first argument. */
#include "forms.h"

#include <stdbool.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum { COMMS = 6, REGION_KIB = 1024 };

static void warm_up(MPI_Comm comm) {
    for (int i = 0, sum; i < 40; i++) {
        MPI_Allreduce(&i, &sum, 1, MPI_INT, MPI_SUM, comm);
        EXPECT_EQUAL(sum, i * world_size);
    }
}

static void call_in_different_orders(void) {
    int value = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == 0) MPI_Barrier(MPI_COMM_WORLD);
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (world_rank != 0) MPI_Barrier(MPI_COMM_WORLD);
}

static long shared_kib(void) {
    FILE *maps = fopen("/proc/self/maps", "re");
    EXPECT(maps);
    long total = 0;
    for (char line[512], *end; fgets(line, sizeof line, maps);) {
        long start = strtol(line, &end, 16);
        if (strstr(line, "memfd:")) total += (strtol(end + 1, NULL, 16) - start) / 1024;
    }
    fclose(maps);
    return total;
}

/* On two ranks, prints how many communicators have shared memory at each stage. */
static void use_the_pool(void) {
    MPI_Comm comms[COMMS];
    for (int i = 0; i < COMMS; i++) MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
    MPI_Barrier(comms[0]);
    long before = shared_kib(), stages[4];
    for (int i = 0; i < COMMS; i++) MPI_Barrier(comms[i]);
    stages[0] = shared_kib();
    for (int i = 0; i < COMMS; i++) warm_up(comms[i]);
    stages[1] = shared_kib();
    for (int i = 0; i < COMMS - 1; i++) MPI_Comm_free(&comms[i]);
    for (int i = 0; i < 4; i++) warm_up(comms[COMMS - 1]);
    stages[2] = shared_kib();
    MPI_Comm_free(&comms[COMMS - 1]);
    stages[3] = shared_kib();
    for (int i = 0; i < 4 && world_rank == 0; i++)
        printf("%ld\n", (stages[i] - before) / REGION_KIB);
}

static long peak_kib(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

/* Rank 1 has 8 MiB for rank 0 in each collective, and nothing makes it wait but the limits. Rank 0
 * takes messages in for a while before it joins, and prints the KiB by which it grew. */
static void run_ahead(void) {
    enum { CALLS = 4 << 10, WORDS = 512 };
    int in[WORDS] = {0}, out[2 * WORDS], found;
    MPI_Barrier(MPI_COMM_WORLD);
    long before = peak_kib();
    for (int kind = 0; kind < 3; kind++) {
        for (int poll = 0; poll < 100 && world_rank == 0; poll++) {
            MPI_Iprobe(1, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
            usleep(200);
        }
        for (int i = 0; i < CALLS; i++) {
            out[0] = out[WORDS] = in[0] = world_rank * i;
            if (kind == 0) MPI_Bcast(out, WORDS, MPI_INT, 1, MPI_COMM_WORLD);
            if (kind == 1) MPI_Reduce(in, out, WORDS, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
            if (kind == 2) MPI_Gather(in, WORDS, MPI_INT, out, WORDS, MPI_INT, 0, MPI_COMM_WORLD);
            EXPECT_EQUAL(out[kind == 2 ? WORDS : 0], i);
        }
    }
    if (world_rank == 0) printf("%ld\n", peak_kib() - before);
}

/* Each collective lets one end go on at once. The other end is held up by a message that is sent
 * only after them all, and so after far more of them than shared memory has room for. */
static void rely_on_buffering(enum form form, int words) {
    enum { CALLS = 60, MOST_WORDS = 300, MOST_RANKS = 8 };
    static int in[MOST_RANKS * MOST_WORDS], out[MOST_RANKS * MOST_WORDS];
    int last = world_size - 1;
    if (world_rank == last) MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < CALLS; i++) {
        for (int rank = 0; rank < world_size; rank++) in[rank * words + words - 1] = i + rank;
        int *result = &out[words - 1];
        RUN(form, Bcast, bcast, world_rank ? out : in, words, MPI_INT, 0, MPI_COMM_WORLD);
        EXPECT(!world_rank || *result == i);
        RUN(form, Scatter, scatter, in, words, MPI_INT, out, words, MPI_INT, 0, MPI_COMM_WORLD);
        EXPECT_EQUAL(*result, i + world_rank);
        RUN(form, Scan, scan, in, out, words, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        EXPECT_EQUAL(*result, i * (world_rank + 1));
        RUN(form, Gather, gather, in, words, MPI_INT, out, words, MPI_INT, last, MPI_COMM_WORLD);
        EXPECT(world_rank != last || *result == i);
        RUN(form, Reduce, reduce, in, out, words, MPI_INT, MPI_SUM, last, MPI_COMM_WORLD);
        EXPECT(world_rank != last || *result == i * world_size);
    }
    if (world_rank == 0) MPI_Send(NULL, 0, MPI_INT, last, 0, MPI_COMM_WORLD);
}

static void run_far_ahead(void) {
    for (enum form form = BLOCKING; form <= NONBLOCKING; form++) {
        for (int words = 1; words <= 300; words += 299) {
            RUN(form, Barrier, barrier, MPI_COMM_WORLD);
            rely_on_buffering(form, words);
        }
    }
}

static void start_in_different_orders(void) {
    int value = 0;
    for (int i = 0; i < 3; i++) RUN(NONBLOCKING, Barrier, barrier, MPI_COMM_WORLD);
    if (world_rank == 0) RUN(NONBLOCKING, Barrier, barrier, MPI_COMM_WORLD);
    RUN(NONBLOCKING, Allreduce, allreduce, MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM,
        MPI_COMM_WORLD);
}

/* One rank needs fewer parts than the others. All hear of it, and they stay in step. */
static void give_uneven_vectors(void) {
    enum { LONG = 100000, MOST_RANKS = 8 };
    static int in[LONG], out[MOST_RANKS * LONG];
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (enum form form = BLOCKING; form <= NONBLOCKING; form++) {
        for (int odd = 0; odd < world_size; odd++) {
            int count = world_rank == odd ? LONG / 10 : LONG;
            for (int i = 0; i < 2; i++) RUN(form, Barrier, barrier, MPI_COMM_WORLD);
            EXPECT(
                RUN(form, Allreduce, allreduce, in, out, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD));
            EXPECT(RUN(form, Allgather, allgather, in, count, MPI_INT, out, count, MPI_INT,
                       MPI_COMM_WORLD));
        }
    }
    warm_up(MPI_COMM_WORLD);
}

static void alias_buffers(void) {
    int values[2] = {world_rank + 1, world_rank + 1};
    MPI_Allgather(&values[world_rank], 1, MPI_INT, values, 1, MPI_INT, MPI_COMM_WORLD);
    MPI_Reduce_scatter_block(values, values, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Allreduce(values, values, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    EXPECT_EQUAL(values[0], 6);
}

/* Rank 0 is away when the root's data comes, and has too little room for it. */
static void fail_in_background(void) {
    int values[2] = {0};
    for (int round = 0; round <= 20; round++) {
        MPI_Request request;
        bool is_last = round == 20;
        if (is_last && world_rank == 1) usleep(10000);
        MPI_Ibcast(values, is_last && world_rank == 0 ? 1 : 2, MPI_INT, 1, MPI_COMM_WORLD,
                   &request);
        if (is_last && world_rank == 0) usleep(100000);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

int main(int argc, char **argv) {
    test_begin();
    EXPECT_EQUAL(argc, 2);
    if (strcmp(argv[1], "pool") == 0) use_the_pool();
    if (strcmp(argv[1], "ahead") == 0) run_ahead();
    if (strcmp(argv[1], "buffered") == 0) run_far_ahead();
    if (strcmp(argv[1], "starts") == 0) start_in_different_orders();
    if (strcmp(argv[1], "uneven") == 0) give_uneven_vectors();
    if (strcmp(argv[1], "alias") == 0) alias_buffers();
    if (strcmp(argv[1], "away") == 0) fail_in_background();
    if (strcmp(argv[1], "orders") == 0) call_in_different_orders();
    return test_end();
}
