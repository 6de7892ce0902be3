/* Intel MPI's ways to pin ranks: the I_MPI_PIN variables, -binding and -cpu-bind. */
#pragma once

#include "mpirun/cli/flags.h"

/* What take_pinning() sets; it is the row's number. */
enum { PIN_DOMAIN, PIN_ORDER, PIN_CELL, PIN_LIST, PIN_EXCLUDED, PIN_COUNT };

/* Turns them into the job's policy, unless other flags or parameters have given it one. */
char *pinning_complete(struct job *job);
