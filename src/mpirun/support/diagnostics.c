#include "mpirun/support/diagnostics.h"

#include "base/text.h"

#include <stdio.h>

void note(const char *format, ...) {
    char line[4096];
    format_arguments(line, sizeof line, format);
    fprintf(stderr, "mpirun: %s\n", line);
}
