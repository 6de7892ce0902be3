/* The flags that say how many ranks each program has, and on which hosts and in which folder. */
#pragma once

#include "mpirun/cli/flags.h"

/* Gives each program what it takes from the first, and from the defaults. */
void programs_complete(struct job *job);
