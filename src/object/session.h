/* The record of a session. src/world/ starts and ends them. Its groups keep it alive, and each
 * communicator has one of those groups. */
#pragma once

#include "object/errhandler.h"

#define PSET_WORLD "mpi://WORLD"
#define PSET_SELF "mpi://SELF"

enum { MEMORY_KINDS_LIMIT = 128 }; /* all supported kinds, each named once */

struct session {
    union {
        struct object object;
        struct scope scope;
    };
    struct send_buffer *send_buffer; /* p2p's, from MPI_Session_attach_buffer; or NULL */
    int thread_level;
    bool finalized;
    char memory_kinds[MEMORY_KINDS_LIMIT];
};
