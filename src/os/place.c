#include "os/place.h"

#include "os/cards.h"
#include "os/procfs.h"
#include "os/resources.h"

#include <glob.h>
#include <limits.h>
#include <linux/mempolicy.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Each of these lists the CPUs of one instance, and the first of them serves as its number. */
static const char *const CPU_LISTS[PLACE_LEVELS] = {
    [PLACE_SOCKET] = "topology/core_siblings_list",
    [PLACE_NUMA_NODE] = "node[0-9]*/cpulist",
    [PLACE_L3] = "cache/index3/shared_cpu_list",
};

static int instance_of(size_t cpu, enum place_level level) {
    char pattern[PATH_MAX], list[16] = "";
    snprintf(pattern, sizeof pattern, "%s/devices/system/cpu/cpu%zu/%s", sysfs_root(), cpu,
             CPU_LISTS[level]);
    glob_t found;
    if (glob(pattern, 0, NULL, &found) == 0) file_read(list, sizeof list, "%s", found.gl_pathv[0]);
    globfree(&found);
    int first;
    return sscanf(list, "%9d", &first) == 1 ? first : -1;
}

static int common_instance(const cpu_set_t *cpus, size_t size, enum place_level level) {
    int common = -1;
    for (size_t cpu = 0; cpu < size * CHAR_BIT; cpu++) {
        if (!CPU_ISSET_S(cpu, size, cpus)) continue;
        int instance = instance_of(cpu, level);
        if (instance < 0 || (common >= 0 && instance != common)) return -1;
        common = instance;
    }
    return common;
}

struct cpu_place place_of_cpus(const cpu_set_t *cpus, size_t size) {
    struct cpu_place place;
    for (enum place_level level = 0; level < PLACE_LEVELS; level++)
        place.at[level] = common_instance(cpus, size, level);
    return place;
}

struct cpu_place place_of_process(void) {
    cpu_set_t mask[CPU_SETS_IN_WIDEST_MASK];
    return place_of_cpus(mask, sched_getaffinity(0, sizeof mask, mask) ? 0 : sizeof mask);
}

/* A preference, unlike a binding, lets the pages go elsewhere when the node is full. A refusal, as
 * in a container, leaves them where they are first touched. */
void place_pages_here(void *address, size_t size) {
    enum { NODE_LIMIT = 1024, WORD_BITS = sizeof(long) * CHAR_BIT };
    unsigned long own[NODE_LIMIT / WORD_BITS] = {0}, allowed[LENGTH_OF(own)] = {0};
    unsigned node;
    int policy;
    if (syscall(SYS_getcpu, NULL, &node, NULL) || node >= NODE_LIMIT) return;
    own[node / WORD_BITS] = 1UL << node % WORD_BITS;
    if (syscall(SYS_get_mempolicy, NULL, allowed, NODE_LIMIT + 1L, NULL,
                (long)MPOL_F_MEMS_ALLOWED) ||
        !memcmp(own, allowed, sizeof own) ||
        syscall(SYS_get_mempolicy, &policy, NULL, 0L, NULL, 0L) || policy != MPOL_DEFAULT)
        return;
    uintptr_t page = getpagesize(), start = round_up((uintptr_t)address, page);
    uintptr_t end = ((uintptr_t)address + size) / page * page;
    if (start < end)
        syscall(SYS_mbind, start, end - start, (long)MPOL_PREFERRED, own, NODE_LIMIT + 1L, 0L);
}
