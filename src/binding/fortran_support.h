/* What the Fortran library needs of the C library beyond the MPI functions. */
#pragma once

#include "binding/convert.h"

/* So that reports name the line of the program, and not one of the Fortran library: that says once
 * where its code lies, and in each call where it will return to. */
EXPORT void sluice_fortran_locate(const char *start, const char *end);
EXPORT void sluice_fortran_enter(const void *return_address);

struct comm_shape {
    int rank, members, peers, indegree, outdegree;
    bool is_root;
};

/* All zero for a bad handle, which the MPI call itself then reports. */
EXPORT struct comm_shape sluice_fortran_shape(MPI_Comm comm, int root);

/* An MPI call, and whichever of these it has to hear of an error. */
struct fortran_call {
    const char *name;
    MPI_Comm comm;
    MPI_Win win;
    MPI_File fh;
};

/* Raises an error, of a class of the standard ABI, that the MPI call never got to see. */
EXPORT int sluice_fortran_fail(const struct fortran_call *call, int class, const char *sentence);

typedef void *copier(void *to, const void *from, size_t size);
/* memcpy, or if `address` is on a GPU, a function that does the same there. */
EXPORT copier *sluice_fortran_copier(const void *address);

enum watch_event { WATCH_START, WATCH_COMPLETE, WATCH_FREE };
typedef void watcher(void *context, enum watch_event event);

/* Replaces the request with one that behaves alike and tells `watch` of each event of its life. */
EXPORT int sluice_fortran_watch(MPI_Request *request, watcher *watch, void *context);
