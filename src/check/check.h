/* The correctness checker of `mpirun --check`, as the layer above sees it. checker.h describes its
 * parts. Without the parameter mpi_check, all these functions do nothing. */
#pragma once

#include <stdbool.h>

/* Needs p2p_init(). */
int check_init(void);
/* The world model or a session begins with this thread level, in the calling thread. */
void check_admit(int thread_level);
/* Collective, in MPI_Finalize: reports what the program has left unfinished. `is_last` is false if
 * a session is still open, which may yet finish it. */
void check_conclude(bool is_last);
void check_finalize(void);
