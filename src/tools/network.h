/* sluice_info --network: an MPI job that tries the links between its hosts. */
#pragma once

#include "base/compiler.h"

enum { PARTNER_LIMIT = 16 };

/* What a rank has found out about its link to a rank of another host. */
struct link_result {
    int32_t peer;
    int32_t is_alive, is_fallback; /* a better transport did not reach the peer */
    char transport[16];
    double latency_us, gigabits; /* each second, toward the peer */
};

struct rank_survey {
    char host[64], cards[128]; /* `host` is empty for a rank that has not reported */
    int32_t link_count;
    struct link_result links[PARTNER_LIMIT];
};

/* Returns the exit status. */
int network_survey(void);
/* Prints all ranks' surveys. False if a link is dead or a rank has not reported. */
bool network_print(const struct rank_survey *surveys, int rank_count);
