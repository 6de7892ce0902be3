/* When memory runs out, calls that need some return an error, and work again once there is some. */
#include "workload.h"

#include <pthread.h>
#include <sys/resource.h>

enum { TRIES = 100000 };

/* Takes all that malloc will give, as a list. */
static void **hoard(void) {
    void **list = NULL;
    for (size_t size = 1 << 20; size >= sizeof *list; size = size > 2048 ? size / 2 : size - 8) {
        for (void **block; (block = malloc(size)); list = block) *block = list;
    }
    return list;
}

static void give_back(void **list) {
    for (void **next; list; list = next) {
        next = *list;
        free(list);
    }
}

static void expect_no_memory(int error) {
    char text[MPI_MAX_ERROR_STRING];
    int length;
    EXPECT_ERROR(error, MPI_ERR_NO_MEM);
    MPI_Error_string(error, text, &length);
    EXPECT(strstr(text, "memory"));
}

/* The library may have spare requests; it must fail when they are gone. */
static void post_until_refused(void) {
    static MPI_Request requests[TRIES];
    int posted = 0, error = MPI_SUCCESS;
    while (posted < TRIES && !error) {
        error = MPI_Irecv(NULL, 0, MPI_INT, 0, posted, MPI_COMM_SELF, &requests[posted]);
        posted += !error;
    }
    expect_no_memory(error);
    for (int i = 0; i < posted; i++) {
        EXPECT_ERROR(MPI_Cancel(&requests[i]), MPI_SUCCESS);
        EXPECT_ERROR(MPI_Wait(&requests[i], MPI_STATUS_IGNORE), MPI_SUCCESS);
    }
}

static void calls_fail(MPI_Group world) {
    MPI_Datatype type;
    MPI_Comm comm;
    MPI_Group group;
    MPI_Info info;
    void *memory;
    expect_no_memory(MPI_Type_vector(3, 1, 2, MPI_INT, &type));
    expect_no_memory(MPI_Group_incl(world, 1, &world_rank, &group));
    expect_no_memory(MPI_Info_create(&info));
    expect_no_memory(MPI_Alloc_mem(1 << 20, MPI_INFO_NULL, &memory));
    expect_no_memory(MPI_Comm_dup(MPI_COMM_SELF, &comm));
    post_until_refused();
}

static pthread_mutex_t plenty = PTHREAD_MUTEX_INITIALIZER; /* held until the memory is gone */

/* This thread has never failed, so the library has set nothing aside for it. */
static void *fail_for_the_first_time(void *unused) {
    pthread_mutex_lock(&plenty);
    void **taken = hoard();
    MPI_Info info;
    int size;
    expect_no_memory(MPI_Info_create(&info));
    EXPECT_ERROR(MPI_Comm_size(MPI_COMM_NULL, &size), MPI_ERR_COMM);
    give_back(taken);
    pthread_mutex_unlock(&plenty);
    return unused;
}

int main(void) {
    test_begin_threads(MPI_THREAD_SERIALIZED);
    MPI_Group world;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Barrier(MPI_COMM_WORLD);

    pthread_t thread;
    pthread_mutex_lock(&plenty);
    EXPECT_EQUAL(pthread_create(&thread, NULL, fail_for_the_first_time, NULL), 0);

    struct rlimit usual;
    getrlimit(RLIMIT_DATA, &usual);
    EXPECT_EQUAL(setrlimit(RLIMIT_DATA, &(struct rlimit){1, usual.rlim_max}), 0);
    void **taken = hoard();
    calls_fail(world);
    pthread_mutex_unlock(&plenty);
    pthread_join(thread, NULL);
    give_back(taken);
    setrlimit(RLIMIT_DATA, &usual);

    MPI_Group_free(&world);
    run_workload();
    return test_end();
}
