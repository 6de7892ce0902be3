/* The whole job's figures, drawn from the records. */
#pragma once

#include "mpirun/report/profile/records.h"

struct call_total {
    struct ledger_call sum;
    int64_t longest_ns; /* that one rank spent in it */
    const struct record *slowest;
};

/* Links are counted by pairs of ranks, in one direction. */
struct transport_total {
    const char *name;
    int64_t links, messages, bytes;
};

struct pool_peak {
    const char *name;
    int64_t bytes;
    const struct record *record; /* NULL if no rank used the pool */
    char *cause;                 /* "from rank 1, tag 0, on MPI_COMM_WORLD", or "in MPI_Irecv" */
};

struct summary {
    int present, host_count;
    int64_t begun_ns, elapsed_ns;       /* by the head's clock */
    int64_t life_ns, mpi_ns, waited_ns; /* summed over the ranks */
    int64_t messages, bytes, sizes[LEDGER_SIZES];
    int64_t registration_hits, registration_lookups;

    struct call_total *calls; /* the longest first */
    int call_count;
    struct transport_total *transports;
    int transport_count;
    const struct record **waiters; /* all that are present, by their waiting */
    struct pool_peak pools[POOL_COUNT];
    struct strings findings;
};

/* Also completes the records. */
void summary_make(struct summary *summary);
/* Adds sentences about what stands out. */
void findings_draw(struct summary *summary);
/* Its part about where the ranks ran, and how they were connected. */
void findings_draw_on_setting(struct summary *summary);
PRINTF_LIKE(2) void findings_add(struct summary *summary, const char *format, ...);

void call_add(struct ledger_call *sum, const struct ledger_call *call);

static inline double percent_of(int64_t part, int64_t whole) {
    return whole > 0 ? 100.0 * (double)part / (double)whole : 0;
}

/* Three digits and a unit. Use as bytes_text(n).text. */
struct quantity {
    char text[24];
};

struct quantity bytes_text(int64_t bytes);
struct quantity time_text(int64_t ns);
