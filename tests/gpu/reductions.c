/* Every predefined operation, on every type that it is defined on, gives the host's bits. */
#include "gpu/gpu.h"

#include <math.h>

enum { ITEMS = 300, ROOM = 2 * 32 * ITEMS + 8 };

static uint64_t state;
static char left[ROOM], right[ROOM], expected[ROOM], *device_left, *device_right;

/* Zeros and ties are common. Two NaNs never meet, since the host may keep either. */
static void fill_reals(char *bytes, int size, bool may_have_nan) {
    const double special[] = {0, -0.0, 1, 1, INFINITY, -INFINITY, 1e-40, 1e-310, 3e38, -NAN};
    for (int at = 0; at + size <= ROOM; at += size) {
        int choice = random_below(&state, 40);
        double wide =
            choice < 9 + may_have_nan ? special[choice] : (random_below(&state, 2001) - 1000) / 7.0;
        float narrow = (float)wide;
        long double longest;
        memset(&longest, 0, sizeof longest);
        longest = wide;
        memcpy(bytes + at,
               size == 4   ? (void *)&narrow
               : size == 8 ? (void *)&wide
                           : &longest,
               size);
    }
}

static void fill(char *bytes, int real_size, bool may_have_nan) {
    if (real_size) return fill_reals(bytes, real_size, may_have_nan);
    for (int at = 0; at < ROOM; at++)
        bytes[at] = (char)(random_below(&state, 3) ? 0 : random_below(&state, 256));
}

/* Returns whether the operation is defined on the type. */
static bool compare(MPI_Op op, MPI_Datatype type, int count, int real_size, int offset) {
    fill(left, real_size, op != MPI_PROD);
    fill(right, real_size, false);
    if (op == MPI_SUM) /* where infinities may not cancel beside a NaN */
        for (int at = 0; at < ROOM; at += 64) right[at] ^= 1;
    memcpy(expected, right, ROOM);
    if (MPI_Reduce_local(left, expected, count, type, op)) return false;
    gpu_copy(device_left + offset, left, ROOM);
    gpu_copy(device_right + offset, right, ROOM);
    EXPECT(!MPI_Reduce_local(device_left + offset, device_right + offset, count, type, op));
    EXPECT(gpu_holds(device_right + offset, expected, ROOM));

    gpu_copy(device_right + offset, right, ROOM);
    EXPECT(!MPI_Reduce_local(left, device_right + offset, count, type, op));
    EXPECT(gpu_holds(device_right + offset, expected, ROOM));
    EXPECT(!MPI_Reduce_local(device_left + offset, right, count, type, op));
    EXPECT(memcmp(right, expected, ROOM) == 0);
    return true;
}

static void subtract(void *in, void *inout, int *count, MPI_Datatype *type) {
    (void)type;
    for (int i = 0; i < *count; i++) ((unsigned *)inout)[i] -= ((unsigned *)in)[i];
}

int main(void) {
    gpu_test_begin(MPI_THREAD_SINGLE);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    state = test_seed();
    device_left = gpu_allocate(DEVICE, ROOM + 1);
    device_right = gpu_allocate(DEVICE, ROOM + 1);
    const MPI_Op ops[] = {MPI_SUM,  MPI_PROD, MPI_MIN, MPI_MAX,  MPI_BAND,   MPI_BOR,
                          MPI_BXOR, MPI_LAND, MPI_LOR, MPI_LXOR, MPI_MINLOC, MPI_MAXLOC};
    const struct {
        MPI_Datatype type;
        int real_size;
    } types[] = {{MPI_INT8_T, 0},
                 {MPI_UINT8_T, 0},
                 {MPI_INT16_T, 0},
                 {MPI_UINT16_T, 0},
                 {MPI_INT32_T, 0},
                 {MPI_UINT32_T, 0},
                 {MPI_INT64_T, 0},
                 {MPI_UINT64_T, 0},
                 {MPI_INTEGER16, 0},
                 {MPI_LOGICAL, 0},
                 {MPI_FLOAT, 4},
                 {MPI_DOUBLE, 8},
                 {MPI_2INT, 0},
                 {MPI_SHORT_INT, 0},
                 {MPI_C_FLOAT_COMPLEX, 4},
                 {MPI_C_DOUBLE_COMPLEX, 8},
                 {MPI_LONG_INT, 0},
                 {MPI_FLOAT_INT, 4},
                 {MPI_DOUBLE_INT, 8},
                 {MPI_2REAL, 4},
                 {MPI_2DOUBLE_PRECISION, 8}};
    int compared = 0;
    for (size_t t = 0; t < sizeof types / sizeof *types; t++) {
        MPI_Datatype gapped;
        MPI_Type_vector(ITEMS / 2, 2, 3, types[t].type, &gapped);
        MPI_Type_commit(&gapped);
        for (size_t o = 0; o < sizeof ops / sizeof(MPI_Op); o++) {
            if (!compare(ops[o], types[t].type, ITEMS, types[t].real_size, 0)) continue;
            compared++;
            if (o % 5 == 0) compare(ops[o], gapped, 1, types[t].real_size, 0);
            if (o % 5 == 1) compare(ops[o], types[t].type, ITEMS, types[t].real_size, 1);
        }
        MPI_Type_free(&gapped);
    }
    EXPECT_EQUAL(compared, 9 * 10 + 3 + 2 * 4 + 2 * 2 + 7 * 2);

    long double sum[2] = {1, 2};
    gpu_copy(device_right, sum, sizeof sum);
    MPI_Reduce_local((long double[]){0x1p-60L, 3}, device_right, 2, MPI_LONG_DOUBLE, MPI_SUM);
    gpu_copy(sum, device_right, sizeof sum);
    EXPECT(sum[0] == 1 + 0x1p-60L && sum[1] == 5);

    MPI_Op users;
    MPI_Op_create(subtract, false, &users);
    EXPECT(compare(users, MPI_UNSIGNED, ITEMS, 0, 0));
    MPI_Op_free(&users);
    return test_end();
}
