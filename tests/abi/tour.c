/* One program for every ABI. It visits each place where a value is converted: constants, statuses,
 * results, error classes, and the arguments of callbacks. It keeps to MPI 3.1. */
#include "check.h"

#include <string.h>

static void exchange_messages(void) {
    int next = (world_rank + 1) % world_size, previous = (world_rank + world_size - 1) % world_size;
    int sent[3] = {world_rank, 2, 3}, received[4] = {0}, count = 0, flag = 0;
    MPI_Request requests[3] = {[2] = MPI_REQUEST_NULL};
    MPI_Status statuses[3];
    MPI_Irecv(received, 4, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(sent, 3, MPI_INT, next, 7, MPI_COMM_WORLD, &requests[1]);
    MPI_Waitall(3, requests, statuses);
    EXPECT(requests[0] == MPI_REQUEST_NULL && requests[1] == MPI_REQUEST_NULL);
    EXPECT(received[0] == previous && statuses[0].MPI_SOURCE == previous);
    EXPECT_EQUAL(statuses[0].MPI_TAG, 7);
    EXPECT(statuses[2].MPI_SOURCE == MPI_ANY_SOURCE && statuses[2].MPI_TAG == MPI_ANY_TAG);
    MPI_Get_count(&statuses[0], MPI_INT, &count);
    EXPECT_EQUAL(count, 3);
    MPI_Get_count(&statuses[0], MPI_DOUBLE, &count);
    EXPECT_EQUAL(count, MPI_UNDEFINED);

    MPI_Recv(received, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, statuses);
    EXPECT(statuses[0].MPI_SOURCE == MPI_PROC_NULL && statuses[0].MPI_TAG == MPI_ANY_TAG);
    MPI_Irecv(received, 1, MPI_INT, 0, 99, MPI_COMM_SELF, requests);
    MPI_Cancel(requests);
    MPI_Wait(requests, statuses);
    MPI_Test_cancelled(statuses, &flag);
    EXPECT(flag);

    static char room[sizeof(int) + MPI_BSEND_OVERHEAD];
    void *detached = NULL;
    MPI_Buffer_attach(room, sizeof room);
    MPI_Bsend(sent, 1, MPI_INT, 0, 0, MPI_COMM_SELF);
    MPI_Recv(received, 1, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    MPI_Buffer_detach(&detached, &count);
    EXPECT(detached == room && received[0] == world_rank);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): MPI dictates the type */
static void add_longs(void *in, void *inout, int *count, MPI_Datatype *type) {
    EXPECT(*type == MPI_LONG);
    for (int i = 0; i < *count; i++) ((long *)inout)[i] += ((long *)in)[i];
}

static void reduce(void) {
    MPI_Op op;
    long sum = world_rank + 1;
    MPI_Op_create(add_longs, 1, &op);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_LONG, op, MPI_COMM_WORLD);
    MPI_Op_free(&op);
    EXPECT(op == MPI_OP_NULL && sum == world_size * (world_size + 1) / 2);
    struct {
        double value;
        int rank;
    } best = {-world_rank, world_rank};
    MPI_Allreduce(MPI_IN_PLACE, &best, 1, MPI_DOUBLE_INT, MPI_MINLOC, MPI_COMM_WORLD);
    EXPECT_EQUAL(best.rank, world_size - 1);
}

static void ask_about_ranks(void) {
    MPI_Group world;
    int ranks[2] = {0, MPI_PROC_NULL}, translated[2], result, below, above;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_translate_ranks(world, 2, ranks, MPI_GROUP_EMPTY, translated);
    EXPECT(translated[0] == MPI_UNDEFINED && translated[1] == MPI_PROC_NULL);
    MPI_Group_free(&world);

    MPI_Comm line;
    MPI_Cart_create(MPI_COMM_WORLD, 1, &world_size, (int[]){0}, 0, &line);
    MPI_Cart_shift(line, 0, 1, &below, &above);
    EXPECT_EQUAL(below, world_rank ? world_rank - 1 : MPI_PROC_NULL);
    MPI_Topo_test(line, &result);
    EXPECT_EQUAL(result, MPI_CART);
    MPI_Comm_compare(line, MPI_COMM_WORLD, &result);
    EXPECT_EQUAL(result, MPI_CONGRUENT);
    EXPECT(MPI_Comm_f2c(MPI_Comm_c2f(line)) == line);
    MPI_Comm_free(&line);
    EXPECT(line == MPI_COMM_NULL);
}

/* Open MPI lets a distributed graph name MPI_PROC_NULL, as a grid does at its edges. */
static void name_null_neighbors(void) {
    MPI_Comm graph;
    int named[2] = {MPI_PROC_NULL, world_rank}, ones[2] = {1, 1};
    int sources[3] = {[2] = -1}, destinations[3] = {[2] = -3}, weights[2][3];
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 2, named, ones, 2, named, ones, MPI_INFO_NULL, 0,
                                   &graph);
    MPI_Dist_graph_neighbors(graph, 3, sources, weights[0], 3, destinations, weights[1]);
    EXPECT(!memcmp(sources, named, sizeof named) && !memcmp(destinations, named, sizeof named));
    EXPECT(sources[2] == -1 && destinations[2] == -3);
    MPI_Comm_free(&graph);

    MPI_Dist_graph_create(MPI_COMM_WORLD, 2, named, ones, (int[]){world_rank, MPI_PROC_NULL}, ones,
                          MPI_INFO_NULL, 0, &graph);
    MPI_Dist_graph_neighbors(graph, 1, sources, weights[0], 1, destinations, weights[1]);
    EXPECT(sources[0] == MPI_PROC_NULL && destinations[0] == MPI_PROC_NULL);
    MPI_Comm_free(&graph);
}

static void decode_datatype(void) {
    MPI_Datatype block, old;
    MPI_Aint unused;
    int integers[8], counts[3], combiner;
    MPI_Type_create_subarray(1, (int[]){4}, (int[]){2}, (int[]){1}, MPI_ORDER_FORTRAN, MPI_FLOAT,
                             &block);
    MPI_Type_get_envelope(block, &counts[0], &counts[1], &counts[2], &combiner);
    MPI_Type_get_contents(block, 5, 0, 1, integers, &unused, &old);
    EXPECT(combiner == MPI_COMBINER_SUBARRAY && integers[4] == MPI_ORDER_FORTRAN);
    EXPECT(old == MPI_FLOAT);
    MPI_Type_free(&block);
    MPI_Type_create_darray(2, 1, 1, (int[]){4}, (int[]){MPI_DISTRIBUTE_CYCLIC},
                           (int[]){MPI_DISTRIBUTE_DFLT_DARG}, (int[]){2}, MPI_ORDER_C, MPI_FLOAT,
                           &block);
    MPI_Type_get_contents(block, 8, 0, 1, integers, &unused, &old);
    EXPECT(integers[4] == MPI_DISTRIBUTE_CYCLIC && integers[5] == MPI_DISTRIBUTE_DFLT_DARG);
    EXPECT(integers[6] == 2 && integers[7] == MPI_ORDER_C);
    MPI_Type_free(&block);

    char name[MPI_MAX_OBJECT_NAME];
    MPI_Type_get_name(MPI_C_COMPLEX, name, counts);
    EXPECT(strcmp(name, "MPI_C_COMPLEX") == 0);
}

static int count_deletion(MPI_Comm comm, int keyval, void *value, void *state) {
    (void)comm, (void)keyval;
    EXPECT(value == state);
    ++*(int *)state;
    return MPI_SUCCESS;
}

static void keep_attributes(void) {
    int keyval, deletions = 0, flag = 0, *value = NULL;
    MPI_Comm first, second;
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, count_deletion, &keyval, &deletions);
    MPI_Comm_dup(MPI_COMM_WORLD, &first);
    MPI_Comm_set_attr(first, keyval, &deletions);
    MPI_Comm_dup(first, &second);
    MPI_Comm_free(&first);
    MPI_Comm_free(&second);
    MPI_Comm_free_keyval(&keyval);
    EXPECT(deletions == 2 && keyval == MPI_KEYVAL_INVALID);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &value, &flag);
    EXPECT(flag && *value >= 32767);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_IO, &value, &flag);
    EXPECT(flag && *value == MPI_ANY_SOURCE);
}

static int heard_class;

/* NOLINTNEXTLINE(readability-non-const-parameter): MPI dictates the type */
static void hear(MPI_Comm *comm, int *code, ...) {
    EXPECT(*comm == MPI_COMM_WORLD);
    heard_class = class_of(*code);
}

static void make_mistakes(void) {
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(hear, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Errhandler_free(&handler);
    EXPECT_ERROR(MPI_Bcast(&heard_class, 1, MPI_INT, world_size, MPI_COMM_WORLD), MPI_ERR_ROOT);
    EXPECT_EQUAL(heard_class, MPI_ERR_ROOT);
    /* Before MPI 4, an error that belongs to no object went to this communicator. */
    int size;
    EXPECT_ERROR(MPI_Type_size(MPI_DATATYPE_NULL, &size), MPI_ERR_TYPE);
    EXPECT_EQUAL(heard_class, MPI_ERR_TYPE);
    MPI_Comm children;
    int codes[2];
    EXPECT_ERROR(MPI_Comm_spawn("./absent", MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD,
                                &children, codes),
                 MPI_ERR_SPAWN);
    EXPECT(class_of(codes[0]) == MPI_ERR_SPAWN && class_of(codes[1]) == MPI_ERR_SPAWN);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
}

static void use_window_and_file(void) {
    MPI_Win window;
    int *cell, *flavor, flag, mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    MPI_Win_allocate(sizeof *cell, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &cell, &window);
    MPI_Win_get_attr(window, MPI_WIN_CREATE_FLAVOR, &flavor, &flag);
    EXPECT(flag && *flavor == MPI_WIN_FLAVOR_ALLOCATE);
    *cell = 0;
    MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
    MPI_Accumulate(&flag, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_SUM, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    EXPECT_EQUAL(*cell, world_rank ? 0 : world_size);
    MPI_Win_free(&window);

    MPI_File file;
    EXPECT_ERROR(MPI_File_open(MPI_COMM_SELF, "absent", MPI_MODE_RDONLY, MPI_INFO_NULL, &file),
                 MPI_ERR_NO_SUCH_FILE);
    EXPECT_EQUAL(MPI_File_open(MPI_COMM_WORLD, "tour.data", mode, MPI_INFO_NULL, &file), 0);
    MPI_File_get_amode(file, &flag);
    EXPECT_EQUAL(flag, mode);
    MPI_File_close(&file);
    EXPECT(file == MPI_FILE_NULL);
}

int main(void) {
    test_begin_threads(MPI_THREAD_FUNNELED);
    exchange_messages();
    reduce();
    ask_about_ranks();
    name_null_neighbors();
    decode_datatype();
    keep_attributes();
    make_mistakes();
    use_window_and_file();
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    MPI_Get_library_version(version, &length);
    if (world_rank == 0) printf("%d ranks on %.6s\n", world_size, version);
    return test_end();
}
