/* A floating-point sum has the same bits on every rank, in every form, at every length and
 * alignment, and before and after the communicator has moved to shared memory. */
#include "forms.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { LONGEST = 40000 };

static double in[LONGEST + 1], out[LONGEST + 1], first[LONGEST];

/* Of so many magnitudes that any other order of adding them would show. */
static double operand(int rank, int index) {
    uint64_t state = test_seed() + (uint64_t)rank * LONGEST + index;
    return ldexp(random_below(&state, 1 << 30) / 3.0 - 1e8, random_below(&state, 40));
}

static void check_sums(void) {
    static const int LENGTHS[] = {1, 14, 15, 300, 2100, LONGEST};
    for (int turn = 0; turn < 6 * FORM_COUNT; turn++) {
        enum form form = turn % FORM_COUNT;
        int length = LENGTHS[turn / FORM_COUNT], root = turn % world_size;
        double *sum = out + (turn + world_rank) % 2;
        RUN(form, Allreduce, allreduce, in, sum, length, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        EXPECT(memcmp((void *)sum, (void *)first, length * sizeof *sum) == 0);
        memset(sum, 0, length * sizeof *sum);
        RUN(form, Reduce, reduce, in, sum, length, MPI_DOUBLE, MPI_SUM, root, MPI_COMM_WORLD);
        EXPECT(world_rank != root || memcmp((void *)sum, (void *)first, length * sizeof *sum) == 0);
    }
}

static void add(void *left, void *right, int *count, MPI_Datatype *type) {
    (void)type;
    for (int i = 0; i < *count; i++) ((double *)right)[i] += ((double *)left)[i];
}

/* A persistent collective moves to shared memory between two of its starts. */
static void check_restarts(MPI_Op op, int length) {
    MPI_Request request;
    MPI_Allreduce_init(in, out, length, MPI_DOUBLE, op, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
    for (int start = 0; start < 3; start++) {
        memset(out, 0, length * sizeof *out);
        run_once(PERSISTENT, &request);
        EXPECT(memcmp((void *)out, (void *)first, length * sizeof *out) == 0);
    }
    MPI_Request_free(&request);
}

static uint64_t digest_of(const double *values, int count) {
    uint64_t digest = 0, bits;
    for (int i = 0; i < count; i++) {
        memcpy(&bits, &values[i], sizeof bits);
        digest = digest * 31 + bits;
    }
    return digest;
}

/* These may combine their operands in other orders, which are the same in every form and pass. */
static uint64_t digest_of_others(enum form form) {
    uint64_t digest = 0;
    for (int length = 7; length < 1000; length *= 130) {
        memset(out, 0, length * sizeof *out);
        RUN(form, Exscan, exscan, in, out, length, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        digest += digest_of(out, length);
        RUN(form, Scan, scan, in, out, length, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        digest += digest_of(out, length);
        RUN(form, Reduce_scatter_block, reduce_scatter_block, in, out, length, MPI_DOUBLE, MPI_SUM,
            MPI_COMM_WORLD);
        digest += digest_of(out, length);
    }
    return digest;
}

/* Pairs have padding, and a tie goes to the lower index. */
static void check_locations(int length) {
    struct pair {
        double value;
        int rank;
    } *pairs = must_allocate(length, sizeof *pairs);
    for (int i = 0; i < length; i++)
        pairs[i] = (struct pair){world_rank >= i % world_size ? i + 1 : 0, world_rank};
    MPI_Allreduce(MPI_IN_PLACE, pairs, length, MPI_DOUBLE_INT, MPI_MAXLOC, MPI_COMM_WORLD);
    for (int i = 0; i < length; i++)
        EXPECT(pairs[i].value == i + 1 && pairs[i].rank == i % world_size);
    free(pairs);
}

int main(int argc, char **argv) {
    test_begin();
    for (int i = 0; i < LONGEST; i++) in[i] = operand(world_rank, i);
    MPI_Reduce(in, first, LONGEST, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
    MPI_Bcast(first, LONGEST, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    MPI_Op user_sum;
    MPI_Op_create(add, 1, &user_sum); /* If it did not commute, hosts might not combine first. */
    uint64_t others = digest_of_others(BLOCKING);
    for (int passes = argc > 1 ? atoi(argv[1]) : 3; passes > 0; passes--) {
        for (enum form form = 0; form < FORM_COUNT; form++)
            EXPECT(digest_of_others(form) == others);
        check_restarts(MPI_SUM, 3);
        check_restarts(user_sum, passes % 2 ? LONGEST : 300);
        check_sums();
        for (int length = 1; length < 30000; length *= 12) check_locations(length);
    }
    MPI_Op_free(&user_sum);
    /* For comparing one run with another. */
    if (world_rank == 0) printf("%" PRIx64 "\n", digest_of(first, LONGEST));
    return test_end();
}
