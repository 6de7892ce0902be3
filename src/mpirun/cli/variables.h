/* The flags that set and unset the ranks' environment variables. */
#pragma once

#include "mpirun/cli/flags.h"

/* Which programs a flag is for; it is the row's number. */
enum { FOR_ALL_IF_FIRST, FOR_ITS_PROGRAM, FOR_ALL_PROGRAMS };

/* Takes NAME or NAME=value from a parameter file. Every flag wins over it. */
void variables_add_from_file(const char *text);
/* The NAME=value entries that the flags have for all programs. */
const struct strings *variables_for_all(void);
/* Whether a NAME=value sets one of Sluice's or Open MPI's parameters. */
bool variable_is_parameter(const char *variable);
/* Puts the variables for all programs before this one's own. */
void variables_give(struct app *app);
