/* The parameters that flags set, the parameters and variables that stand for flags, and how the
 * parameters reach the ranks. */
#pragma once

#include "mpirun/cli/flags.h"

/* Sets a parameter on behalf of a flag. */
char *settings_set(const struct flag_use *use, const char *name, const char *text);

/* Both exit with one line about a mistake. */
void settings_load(void);
void settings_apply_stand_ins(struct job *job);
/* Puts every parameter that is set into the environment, so that all ranks and hosts agree. */
void settings_export(void);
