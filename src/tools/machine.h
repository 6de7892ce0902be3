/* What this machine offers a job, and what the user can do where it falls short. */
#pragma once

#include "base/compiler.h"

struct machine_finding {
    const char *name;
    char found[512];
    const char *effect, *remedy; /* both NULL if all is well */
};

enum { FINDING_COUNT = 9 };

void machine_examine(struct machine_finding findings[FINDING_COUNT]);
