/* The record of a communicator. src/comm/ makes and frees them. */
#pragma once

#include "object/attribute.h"
#include "object/errhandler.h"
#include "object/team.h"

struct comm {
    union {
        struct object object;
        struct scope scope;
    };
    struct team messages;                     /* the user's point-to-point traffic */
    struct team collectives;                  /* the same members in another context */
    struct team local;                        /* an intercommunicator's own side, in a third */
    struct topology *topology;                /* or NULL */
    struct send_buffer *send_buffer;          /* p2p's, from MPI_Comm_attach_buffer; or NULL */
    struct send_buffer **session_send_buffer; /* its session's; NULL in the world model */
    struct attributes attributes;
    uint64_t profiled_collectives; /* blocking ones so far, while a profile is on */
    unsigned assertions;           /* the program's mpi_assert_ hints, one bit each */
    char *asserted_kinds;          /* its mpi_assert_memory_alloc_kinds, or NULL */
    bool is_private;               /* a window's or a file's, which the program never sees */
    bool is_freed;                 /* by the program, so that only requests keep it */
    struct comm_faults {
        bool is_revoked;
        int deaths;       /* among the members of both its groups */
        int acknowledged; /* the earliest of those, by the program */
        /* With mpi_ft_enable, for windows and files; see meeting_open() in comm/recovery.h. */
        uint32_t meetings;
        struct comm *meeting;
    } faults;
};
