/* The CPUs that each rank on this host gets, and on request its GPU. */
#pragma once

#include "mpirun/placement/claims.h"

/* Starts zeroed. */
struct binding {
    cpu_set_t *cpus; /* for each local rank; NULL if they are not bound */
    int host_cpus;   /* that they have between them */
    struct claims claims;
    struct strings gpus; /* each local rank's CUDA_VISIBLE_DEVICES; empty if that is left alone */
};

/* Returns NULL, or a malloc'ed refusal. */
char *binding_choose(struct binding *binding, const struct job *job, int rank_count);
char *binding_describe(const struct binding *binding, int local_rank);
void binding_release(struct binding *binding);
