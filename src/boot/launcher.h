/* The kinds of launcher, as boot.c sees them. */
#pragma once

#include "boot/boot.h"

struct launcher {
    /* Fills `boot` but for what follows from its map. Leaves `boot.size` at 0 if this kind of
     * launcher did not start the process as a rank. */
    int (*join)(void);
    void (*leave)(void);
    int (*publish_contact)(const struct contact *contact);
    int (*ask_contact)(int rank); /* the answer goes to boot_take_contact() */
};

extern const struct launcher launcher_mpirun, launcher_pmi, launcher_pmix, launcher_cray;
/* An mpirun among the ancestors of a process whose environment does not name it. */
extern const struct launcher launcher_mpirun_above;

void boot_take_contact(int rank, const void *contact, size_t size);
