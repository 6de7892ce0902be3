/* Sessions without the world model: their process sets and hints, and beginning again. */
#include "session.h"

#include <string.h>

static void expect_and_free(MPI_Info info, const char *key, const char *expected) {
    char value[128];
    int size = sizeof value, found;
    MPI_Info_get_string(info, key, &size, value, &found);
    EXPECT(found && !strcmp(value, expected));
    MPI_Info_free(&info);
}

static void lists_process_sets(MPI_Session session) {
    int count, size = 0;
    char name[32];
    MPI_Session_get_num_psets(session, MPI_INFO_NULL, &count);
    MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 1, &size, NULL);
    EXPECT(count == 2 && size == sizeof "mpi://SELF");
    MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 1, &size, name);
    MPI_Info info;
    MPI_Session_get_pset_info(session, name, &info);
    expect_and_free(info, "mpi_size", "1");
    MPI_Group group;
    EXPECT_ERROR(MPI_Group_from_session_pset(session, "mpi://MOON", &group), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 2, &size, name), MPI_ERR_ARG);
}

static void passes_on_hints(void) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "thread_level", "MPI_THREAD_FUNNELED");
    MPI_Info_set(info, "mpi_memory_alloc_kinds", "rocm,cuda:device,mpi:alloc_mem");
    MPI_Info_set(info, "mpi_pset_name", "mpi://SELF");
    MPI_Session session = session_begin(info);
    MPI_Comm comm = session_world(session), self;
    MPI_Comm_split_type(comm, MPI_COMM_TYPE_RESOURCE_GUIDED, 0, info, &self);
    expect_series(self, world_rank, 1, world_rank, 1);
    MPI_Info_free(&info);
    MPI_Session_get_info(session, &info);
    expect_and_free(info, "thread_level", "MPI_THREAD_FUNNELED");
    MPI_Comm_get_info(self, &info);
    expect_and_free(info, "mpi_memory_alloc_kinds", "mpi,system,mpi:alloc_mem,cuda:device");
    MPI_Session_finalize(&session); /* frees the communicators too */
}

int main(void) {
    MPI_Session session = session_begin(MPI_INFO_NULL);
    int initialized;
    MPI_Initialized(&initialized);
    EXPECT(!initialized);
    lists_process_sets(session);
    passes_on_hints();
    session_use_and_end(session);

    /* Ranks need not begin and end sessions in step. */
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < world_rank; i++) {
            session = session_begin(MPI_INFO_NULL);
            MPI_Session_finalize(&session);
        }
        session_use_and_end(session_begin(MPI_INFO_NULL));
    }
    return 0;
}
