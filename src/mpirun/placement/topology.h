/* This host's hardware, as far as mpirun was given it. */
#pragma once

#include "mpirun/head/job.h"

#include <sched.h>

/* How many objects the host has at each level. */
struct shape {
    int32_t count[LEVEL_COUNT];
};

struct shape topology_shape(void);

/* Comes before the calls below. Reading the caches takes longest. */
void topology_load(bool needs_caches);
/* Whether HWLOC_SYNTHETIC or HWLOC_XMLFILE is set. It needs no topology_load(). */
bool topology_is_described(void);
/* False where HWLOC_SYNTHETIC or HWLOC_XMLFILE describes some other machine. */
bool topology_is_real(void);
cpu_set_t topology_cpus(void);
/* Those of the slow cores of a hybrid processor. */
cpu_set_t topology_efficiency_cpus(void);

struct pci_device {
    char address[20]; /* as in 0000:3b:00.0 */
    cpu_set_t cpus;   /* those that it is attached to */
};

/* In the order of their addresses, malloc'ed. It loads the topology itself. */
struct pci_device *topology_nvidia_gpus(int *count);

/* The lowest CPU of a set that is not empty. */
int cpus_first(const cpu_set_t *cpus);
bool cpus_overlap(const cpu_set_t *a, const cpu_set_t *b);
bool cpus_include(const cpu_set_t *whole, const cpu_set_t *part);
void cpus_remove(cpu_set_t *cpus, const cpu_set_t *removed);
/* Reads the kernel's numbers, as in 0,2-5. False if some of the list is something else. */
bool cpus_read(cpu_set_t *cpus, const char *list);
/* Such as "2 cores: CPUs 0-3", malloc'ed. */
char *cpus_describe(const cpu_set_t *cpus);

/* The objects of a level that have some of a set of CPUs, each cut down to those. The CPUs that lie
 * in none make one more. */
struct parts {
    cpu_set_t *sets; /* malloc'ed */
    int count;
};

struct parts parts_of(int level, const cpu_set_t *cpus);
/* Each CPU by itself, in the order of the kernel's numbers. */
struct parts parts_by_number(const cpu_set_t *cpus);
/* Joins each `width` neighbours into one. */
void parts_merge(struct parts *parts, int width);
int parts_count(int level, const cpu_set_t *cpus);
/* Keeps those that a list such as 0,2-5 names. False if some of it names nothing. */
bool parts_choose(struct parts *parts, const char *list);
