#include "os/resources.h"

#include "base/compiler.h"
#include "base/words.h"
#include "os/procfs.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

int cpus_allowed(void) {
    cpu_set_t mask[CPU_SETS_IN_WIDEST_MASK];
    return sched_getaffinity(0, sizeof mask, mask) == 0 ? CPU_COUNT_S(sizeof mask, mask) : 1;
}

/* The number at the start of a cgroup's file, or 0 for a word such as "max" or no file. */
static int64_t read_number(const char *controller, const char *group, const char *name) {
    char text[32];
    file_read(text, sizeof text, "/sys/fs/cgroup%s%s/%s", controller, group, name);
    return strtoll(text, NULL, 10);
}

static int64_t quota_of_group(const char *group, bool is_unified) {
    long long quota = 0, period = 0;
    char text[64];
    if (!is_unified) {
        quota = read_number("/cpu", group, "cpu.cfs_quota_us");
        if (quota > 0) period = read_number("/cpu", group, "cpu.cfs_period_us");
    } else if (file_read(text, sizeof text, "/sys/fs/cgroup%s/cpu.max", group)) {
        sscanf(text, "%lld %lld", &quota, &period);
    }
    return quota > 0 && period > 0 ? (quota + period - 1) / period : INT64_MAX;
}

static int64_t memory_of_group(const char *group, bool is_unified) {
    int64_t limit = is_unified ? read_number("", group, "memory.max")
                               : read_number("/memory", group, "memory.limit_in_bytes");
    return limit > 0 ? limit : INT64_MAX;
}

typedef int64_t limit_reader(const char *group, bool is_unified);

/* A container may see its own group as the root, so every level is tried. Cuts `group` short. */
static int64_t least_along_path(limit_reader *limit_of, char *group, bool is_unified) {
    int64_t least = INT64_MAX;
    if (strcmp(group, "/") == 0) *group = '\0';
    for (;;) {
        least = min64(least, limit_of(group, is_unified));
        char *slash = strrchr(group, '/');
        if (!slash) return least;
        *slash = '\0';
    }
}

static int64_t cgroup_limit(const char *controller, limit_reader *limit_of) {
    FILE *file = fopen("/proc/self/cgroup", "re");
    if (!file) return INT64_MAX;
    int64_t least = INT64_MAX;
    for (char line[PATH_MAX]; fgets(line, sizeof line, file);) {
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        char *group = strsep(&rest, "\n");
        if (group && (!*controllers || word_is_in(word_of(controller), controllers)))
            least = min64(least, least_along_path(limit_of, group, !*controllers));
    }
    fclose(file);
    return least;
}

int cpus_quota(void) {
    return (int)min64(cgroup_limit("cpu", quota_of_group), INT_MAX);
}

int64_t resources_memory(void) {
    return min64(sysconf(_SC_PHYS_PAGES) * getpagesize(), cgroup_limit("memory", memory_of_group));
}

int64_t resources_locked_memory(void) {
    struct rlimit limit;
    bool is_limited = getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur < INT64_MAX;
    return is_limited ? (int64_t)limit.rlim_cur : INT64_MAX;
}
