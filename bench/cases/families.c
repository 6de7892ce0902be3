/* The list of families, and how a word of the command line picks cases from it. */
#include "cases.h"

#include <string.h>

const struct family *const families[] = {
    &pair_family,       &send_family,     &poll_family,         &halo_family,   &type_family,
    &collective_family, &neighbor_family, &communicator_family, &window_family, NULL,
};

bool case_is_named(const struct family *family, const struct bench_case *bench, const char *word) {
    return strcmp(family->name, word) == 0 || strcmp(bench->name, word) == 0;
}

bool name_is_known(const char *word) {
    for (const struct family *const *family = families; *family; family++)
        for (const struct bench_case *bench = (*family)->cases; bench->name; bench++)
            if (case_is_named(*family, bench, word)) return true;
    return false;
}
