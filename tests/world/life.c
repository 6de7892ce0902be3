/* What the library says about itself before, during and after the world model. */
#include "check.h"

#include <pthread.h>
#include <string.h>

static void expect_phase(int initialized, int finalized) {
    int flag, version, subversion;
    MPI_Initialized(&flag);
    EXPECT_EQUAL(flag, initialized);
    MPI_Finalized(&flag);
    EXPECT_EQUAL(flag, finalized);
    MPI_Get_version(&version, &subversion);
    EXPECT(version == 5 && subversion == 0);
    char text[MPI_MAX_LIBRARY_VERSION_STRING];
    MPI_Get_library_version(text, &flag);
    EXPECT(!strncmp(text, "Sluice ", 7) && flag == (int)strlen(text));
}

static void *ask_if_main(void *flag) {
    MPI_Is_thread_main(flag);
    return NULL;
}

static void knows_its_threads(void) {
    int flag, level;
    pthread_t thread;
    MPI_Query_thread(&level);
    EXPECT_EQUAL(level, MPI_THREAD_SERIALIZED);
    ask_if_main(&flag);
    EXPECT(flag);
    EXPECT(!pthread_create(&thread, NULL, ask_if_main, &flag) && !pthread_join(thread, NULL));
    EXPECT(!flag);
}

static void allocates_memory(void) {
    MPI_Info info;
    char *memory;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "65536");
    MPI_Alloc_mem(10, info, &memory);
    EXPECT_EQUAL((uintptr_t)memory % 65536, 0);
    memset(memory, 1, 10);
    MPI_Free_mem(memory);
    MPI_Info_free(&info);
    EXPECT_ERROR(MPI_Alloc_mem(-1, MPI_INFO_NULL, &memory), MPI_ERR_ARG);
}

static void names_its_host(void) {
    char name[MPI_MAX_PROCESSOR_NAME], host[MPI_MAX_PROCESSOR_NAME];
    int length, size = sizeof host, found;
    MPI_Get_processor_name(name, &length);
    MPI_Info_get_string(MPI_INFO_ENV, "host", &size, host, &found);
    EXPECT(found && !strcmp(name, host) && length == size - 1);
}

int main(void) {
    expect_phase(0, 0);
    test_begin_threads(MPI_THREAD_SERIALIZED);
    double start = MPI_Wtime();
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    EXPECT_ERROR(MPI_Init(NULL, NULL), MPI_ERR_OTHER);
    expect_phase(1, 0);
    knows_its_threads();
    allocates_memory();
    names_its_host();
    EXPECT(MPI_Wtime() > start && MPI_Wtick() > 0 && MPI_Wtick() <= 0.01);
    test_end();
    expect_phase(1, 1);
    return 0;
}
