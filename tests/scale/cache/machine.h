/* The modelled host: its levels, and what things cost on it. Rank r runs on core r. */
#pragma once

#include <stdbool.h>

enum { CORE_LIMIT = 256, LINE_SIZE = 64 };

/* The smallest part of the machine that holds two cores. */
enum distance { IN_L3, IN_NUMA_NODE, IN_SOCKET, ACROSS_SOCKETS, DISTANCE_COUNT };

struct machine {
    int cores_in[DISTANCE_COUNT];   /* an L3, a NUMA node, a socket, and the whole host */
    double line_ns[DISTANCE_COUNT]; /* to move a cache line so far */
    unsigned char distances[CORE_LIMIT][CORE_LIMIT];
    int ranks;
};

extern struct machine machine;

static inline enum distance distance_between(int core, int other) {
    return machine.distances[core][other];
}
