/* The stacks of all ranks as one tree, for --stacks. */
#pragma once

#include "mpirun/support.h"

/* Each stack is a text whose lines end in a newline and start with the outermost call. */
void stack_tree_print(struct bytes *out, const char *const *stacks, int rank_count);
