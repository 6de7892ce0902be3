/* Giving each rank of this host its nearest NVIDIA GPU, for --gpu-bind closest. */
#pragma once

#include "mpirun/placement/binding.h"

/* Fills `binding->gpus`, once the ranks have their CPUs. Returns NULL, or a malloc'ed refusal. */
char *gpus_choose(struct binding *binding, const struct job *job, int rank_count);
