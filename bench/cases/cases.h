/* What sluice_bench can measure: families of cases, one family to a file. */
#pragma once

#include "trial.h"

/* Open MPI 5 has partitioned requests and persistent collectives, but calls itself MPI 3.1. */
#if MPI_VERSION >= 4 || (defined(OMPI_MAJOR_VERSION) && OMPI_MAJOR_VERSION >= 5)
#define HAS_MPI_4 1
#else
#define HAS_MPI_4 0
#endif

/* The `smallest` of a case that has no size, and so runs once with 0 bytes. */
enum { NO_SIZE = -1 };

struct bench_case {
    const char *name;
    /* Writes the data, runs the operation once and checks what arrived. Returns how many transfers
     * the time is to be shared among. */
    int (*run)(struct trial *t);
    int smallest, largest; /* block sizes, in bytes; a largest of 0 sets no limit */
    int variant;           /* which call or object, where cases share their functions */
    int blocks; /* in a buffer: a number that large blocks may lower, BLOCK_PER_RANK, or 0 for 1 */
    /* Optional, and outside the timing. */
    void (*open)(struct trial *t), (*close)(struct trial *t);
    bool needs_one_host;
    bool is_uneven; /* the ranks take turns to arrive late */
};

struct family {
    const char *name, *help;
    const struct bench_case *cases; /* ends with one that has no name */
    bool is_pairwise;               /* only ranks 0 and 1 take part */
};

extern const struct family pair_family, send_family, poll_family, halo_family, type_family,
    collective_family, neighbor_family, communicator_family, window_family;

/* Ends with NULL. */
extern const struct family *const families[];

/* Whether `word` is the name of the case or of its family. */
bool case_is_named(const struct family *family, const struct bench_case *bench, const char *word);
bool name_is_known(const char *word);
