/* The data that an observed call moves, in one form for all the MPI functions of a family. The
 * generator fills it in from the names of a function's parameters, so an observer handles four
 * families and not 150 functions. */
#pragma once

#include "coll/calls.h"
#include "io/file.h"
#include "p2p/compound.h"
#include "rma/window.h"

enum movement_family { MOVES_MESSAGES, MOVES_COLLECTIVE, MOVES_ONE_SIDED, MOVES_FILE };

/* A buffer that the function does not have has no type, and other such members are NULL. */
struct movement {
    enum movement_family family;
    enum collective_form form; /* blocking, nonblocking or persistent, in every family */
    struct comm *comm;         /* NULL for a matched receive, which has only its message */
    struct window *window;
    struct file *file;
    struct op *op;
    struct request **request; /* an output */
    struct status *status;    /* an output */
    /* Of a call that sends in standard mode. An observer may make that synchronous. */
    enum send_mode *send_mode;
    union {
        struct {
            struct leg send, receive; /* all partitions together */
        } messages;
        struct collective collective;
        struct {
            struct buffer origin, result; /* what goes to the target, and what comes from it */
            struct place target;
        } one_sided;
        struct {
            struct buffer written, read;
        } file_data;
    };
};
