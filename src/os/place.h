/* Where in its host a process is bound: on which socket, NUMA node and L3 cache. The kernel says so
 * in three small files for each CPU, which take a thousandth of the time that loading hwloc does.
 */
#pragma once

#include "base/compiler.h"

#include <sched.h>

enum place_level { PLACE_SOCKET, PLACE_NUMA_NODE, PLACE_L3, PLACE_LEVELS };

/* For each level, a number for the one instance that holds all the CPUs. It is -1 if they lie in
 * several, or if the kernel does not say. */
struct cpu_place {
    int32_t at[PLACE_LEVELS];
};

/* `cpus` has `size` bytes. The variable SYSFS_PATH stands in for /sys. */
struct cpu_place place_of_cpus(const cpu_set_t *cpus, size_t size);
struct cpu_place place_of_process(void);

/* Asks that the whole pages of a shared mapping lie on this thread's NUMA node, whichever process
 * touches them first. It does nothing on a host of one node, or under a policy of the user's. */
void place_pages_here(void *address, size_t size);
