/* A user's operation that assigns whole structs, of which the datatype names only the middle. */
#include "forms.h"

#include <stddef.h>

struct record {
    long before[12], value, after[3];
};

static void keep_larger(void *in, void *inout, int *count, MPI_Datatype *type) {
    const struct record *left = in;
    struct record *right = inout;
    (void)type;
    for (int i = 0; i < *count; i++)
        right[i] = (struct record){.value = left[i].value > right[i].value ? left[i].value
                                                                           : right[i].value};
}

int main(void) {
    enum { MOST = 200 };
    static struct record in[MOST], out[MOST];
    MPI_Datatype value, type;
    MPI_Op op;
    test_begin();
    MPI_Type_create_hindexed_block(1, 1, (MPI_Aint[]){offsetof(struct record, value)}, MPI_LONG,
                                   &value);
    MPI_Type_create_resized(value, 0, sizeof(struct record), &type);
    MPI_Type_commit(&type);
    MPI_Op_create(keep_larger, 1, &op);
    for (int i = 0; i < MOST; i++) in[i].value = i + world_rank;
    for (enum form form = 0; form < FORM_COUNT; form++) {
        for (int count = 1; count <= MOST; count += MOST - 1) {
            RUN(form, Allreduce, allreduce, in, out, count, type, op, MPI_COMM_WORLD);
            for (int i = 0; i < count; i++) EXPECT_EQUAL(out[i].value, i + world_size - 1);
            RUN(form, Scan, scan, in, out, count, type, op, MPI_COMM_WORLD);
            for (int i = 0; i < count; i++) EXPECT_EQUAL(out[i].value, i + world_rank);
        }
    }
    MPI_Op_free(&op);
    MPI_Type_free(&type);
    MPI_Type_free(&value);
    return test_end();
}
