/* The addresses of a stack as lines of text, such as "solve at heat.c:42". */
#pragma once

#include "mpirun/support.h"
#include "os/code_map.h"

/* Takes addresses that start with the innermost, and adds lines that start with the outermost.
 * What lies above main() is left out, and with `hides_mpi` so are the insides of an MPI call. */
void frames_describe(struct code_map *map, const uint64_t *addresses, int count, bool hides_mpi,
                     struct strings *lines);
/* Names are remembered, since the ranks of a host mostly run the same code. This drops them. */
void frames_forget(void);

/* The whole of `mpirun --write-stack`, given the words after that; see observe/crash.h. */
int frames_write_crash(char **words, int count);
