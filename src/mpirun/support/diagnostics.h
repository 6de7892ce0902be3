/* mpirun's own messages on standard error. */
#pragma once

#include "base/compiler.h"

#include <stdlib.h>

/* Prints "mpirun: " and one line. */
PRINTF_LIKE(1) void note(const char *format, ...);
/* The same, then exits with status 1. The kernel ends the ranks; see agent/process.h. */
#define die(...) (note(__VA_ARGS__), _Exit(1))
