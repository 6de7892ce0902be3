/* The MPI program that is modelled. It is plain MPI, so the real library can run and time it too.
 */
#pragma once

#include <stdbool.h>

/* What a lower bound depends on. */
struct shape {
    long ranks, ranks_per_socket, bytes;
};

struct operation {
    const char *name;
    void (*run)(void);
    /* What item `i` of this rank's result must be; NAN if the rank has no such item. */
    double (*expected)(long i);
    /* The fewest cache lines that can be read across sockets, for a call or a message. */
    double (*least_across)(struct shape shape);
    bool has_blocks; /* a buffer has the given number of bytes for each rank */
    /* For point-to-point patterns, whose figures are for one message: how many messages a run has,
     * for each rank or in all. */
    int messages_per_rank, messages;
};

struct program {
    const struct operation *operations; /* up to one with no name */
    void (*start)(void);
    void (*prepare)(const struct operation *operation, long bytes);
    /* Gives the buffers new values, and checks the result of a run after that. */
    void (*refill)(void);
    bool (*is_right)(void);
};

const struct program *program_get(void);
