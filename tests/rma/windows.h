/* One test body for every way to make a window, and so for direct and remote targets. */
#pragma once

#include "check.h"

#include <stdbool.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

enum flavor { ALLOCATED, SHARED, CREATED, DYNAMIC, FLAVORS };

/* Displacements count bytes in every flavor: add them to `origins[rank]`. */
struct test_window {
    MPI_Win win;
    enum flavor flavor;
    void *memory;
    MPI_Aint *origins;
};

static inline int ranks_share_memory(void) {
    MPI_Comm host;
    int size;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &size);
    MPI_Comm_free(&host);
    return size == world_size;
}

/* The memory is zero everywhere on return. */
static inline struct test_window window_open(enum flavor flavor, MPI_Aint size) {
    struct test_window w = {.flavor = flavor};
    MPI_Aint origin = 0;
    if (flavor == SHARED && ranks_share_memory()) {
        MPI_Win_allocate_shared(size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &w.memory, &w.win);
    } else if (flavor <= SHARED) {
        MPI_Win_allocate(size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &w.memory, &w.win);
    } else if (flavor == CREATED) {
        w.memory = must_allocate((size_t)size, 1);
        MPI_Win_create(w.memory, size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &w.win);
    } else {
        w.memory = must_allocate((size_t)size, 1);
        MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &w.win);
        MPI_Win_attach(w.win, w.memory, size);
        MPI_Get_address(w.memory, &origin);
    }
    if (flavor <= SHARED) memset(w.memory, 0, (size_t)size);
    w.origins = must_allocate((size_t)world_size, sizeof *w.origins);
    MPI_Allgather(&origin, 1, MPI_AINT, w.origins, 1, MPI_AINT, MPI_COMM_WORLD);
    return w;
}

static inline void window_close(struct test_window *w) {
    MPI_Win_free(&w->win);
    EXPECT(w->win == MPI_WIN_NULL);
    if (w->flavor >= CREATED) free(w->memory);
    free(w->origins);
}

static inline MPI_Group group_of_rank(int rank) {
    MPI_Group world, group;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 1, &rank, &group);
    MPI_Group_free(&world);
    return group;
}

static inline bool kernel_copies(void) {
    long from = 1, to = 0;
    return process_vm_readv(getpid(), &(struct iovec){&to, sizeof to}, 1,
                            &(struct iovec){&from, sizeof from}, 1, 0) == sizeof to;
}
