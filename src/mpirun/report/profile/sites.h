/* The places in the program that call MPI, with their figures summed over all ranks. */
#pragma once

#include "mpirun/report/profile/records.h"

enum site_measure { SITE_TIME, SITE_WAITING, SITE_BYTES, SITE_TINY, SITE_MEASURES };

struct site_total {
    const char *call, *object;
    uint64_t address;
    int64_t amounts[SITE_MEASURES];
};

/* The site with the most of a measure, among those of `call` unless that is NULL. It leaves out
 * `other`, which may be NULL, and gives NULL if no site has any. */
const struct site_total *site_with_most(enum site_measure measure, const char *call,
                                        const struct site_total *other);
int64_t sites_sum(enum site_measure measure);

/* "MPI_Send at heat.c:42". Use as site_text(site).text. */
struct site_name {
    char text[200];
};

struct site_name site_text(const struct site_total *site);
