#include "mpirun/placement/topology.h"

#include "mpirun/placement/ranges.h"

#include <errno.h>
#include <hwloc.h>
#include <hwloc/glibc-sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const hwloc_obj_type_t types[LEVEL_COUNT] = {
    [LEVEL_PACKAGE] = HWLOC_OBJ_PACKAGE, [LEVEL_NUMA] = HWLOC_OBJ_NUMANODE,
    [LEVEL_L3] = HWLOC_OBJ_L3CACHE,      [LEVEL_L2] = HWLOC_OBJ_L2CACHE,
    [LEVEL_L1] = HWLOC_OBJ_L1CACHE,      [LEVEL_CORE] = HWLOC_OBJ_CORE,
    [LEVEL_THREAD] = HWLOC_OBJ_PU,
};

static hwloc_topology_t topology;
static bool has_caches, has_devices;

/* hwloc would otherwise load its plug-ins, and with them XML, PCI and OpenCL libraries. */
static int init_without_plugins(void) {
    bool was_set = getenv("HWLOC_PLUGINS_PATH");
    if (!was_set) setenv("HWLOC_PLUGINS_PATH", "", 1);
    int result = hwloc_topology_init(&topology);
    if (!was_set) unsetenv("HWLOC_PLUGINS_PATH");
    return result;
}

bool topology_is_described(void) {
    return getenv("HWLOC_SYNTHETIC") || getenv("HWLOC_XMLFILE");
}

/* hwloc reads several files for each CPU to tell the kinds of cores apart, so it is asked only
 * where they can differ. */
static bool may_be_hybrid(void) {
#ifdef __x86_64__
    return topology_is_described() || access("/sys/devices/cpu_atom", F_OK) == 0;
#else
    return topology_is_described() ||
           access("/sys/devices/system/cpu/cpu0/cpu_capacity", F_OK) == 0;
#endif
}

static void load(bool needs_caches, bool needs_devices) {
    if (topology) hwloc_topology_destroy(topology);
    has_caches = needs_caches;
    has_devices = needs_devices;
    if (init_without_plugins() < 0) die("hwloc cannot start: %s", strerror(errno));
    hwloc_topology_set_all_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
    for (int level = LEVEL_PACKAGE; level < LEVEL_COUNT; level++)
        if (needs_caches || !hwloc_obj_type_is_cache(types[level]))
            hwloc_topology_set_type_filter(topology, types[level], HWLOC_TYPE_FILTER_KEEP_ALL);
    /* Without groups, a NUMA node inside a package would take on all of the package's CPUs. */
    hwloc_topology_set_type_filter(topology, HWLOC_OBJ_GROUP, HWLOC_TYPE_FILTER_KEEP_STRUCTURE);
    if (needs_devices)
        hwloc_topology_set_type_filter(topology, HWLOC_OBJ_PCI_DEVICE,
                                       HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
    /* The x86 component visits every CPU, to learn nothing that binding needs. */
    hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
#if HWLOC_API_VERSION >= 0x00020800
    hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_NO_DISTANCES |
                                           HWLOC_TOPOLOGY_FLAG_NO_MEMATTRS |
                                           (may_be_hybrid() ? 0 : HWLOC_TOPOLOGY_FLAG_NO_CPUKINDS));
#else
    (void)may_be_hybrid;
#endif
    if (hwloc_topology_load(topology) < 0)
        die("hwloc cannot read this host's layout: %s; try --bind-to none", strerror(errno));
}

void topology_load(bool needs_caches) {
    if (!topology || (needs_caches && !has_caches)) load(needs_caches, has_devices);
}

static int compare_addresses(const void *left, const void *right) {
    return strcmp(((const struct pci_device *)left)->address,
                  ((const struct pci_device *)right)->address);
}

struct pci_device *topology_nvidia_gpus(int *count) {
    enum { NVIDIA = 0x10de, DISPLAY_CONTROLLERS = 0x03 };
    if (!has_devices) load(has_caches, true);
    struct pci_device *gpus = NULL;
    *count = 0;
    for (hwloc_obj_t object = NULL; (object = hwloc_get_next_pcidev(topology, object));) {
        const struct hwloc_pcidev_attr_s *pci = &object->attr->pcidev;
        if (pci->vendor_id != NVIDIA || pci->class_id >> 8 != DISPLAY_CONTROLLERS) continue;
        gpus = grow(gpus, *count, sizeof *gpus);
        struct pci_device *gpu = &gpus[(*count)++];
        snprintf(gpu->address, sizeof gpu->address, "%04x:%02x:%02x.%x", pci->domain, pci->bus,
                 pci->dev, pci->func);
        hwloc_cpuset_to_glibc_sched_affinity(
            topology, hwloc_get_non_io_ancestor_obj(topology, object)->cpuset, &gpu->cpus,
            sizeof gpu->cpus);
    }
    if (gpus) qsort(gpus, (size_t)*count, sizeof *gpus, compare_addresses);
    return gpus;
}

bool topology_is_real(void) {
    return hwloc_topology_is_thissystem(topology);
}

static hwloc_bitmap_t given_cpus(void) {
    hwloc_bitmap_t cpus = hwloc_bitmap_dup(hwloc_topology_get_allowed_cpuset(topology));
    hwloc_bitmap_t mask = hwloc_bitmap_alloc();
    if (!cpus || !mask) die("out of memory; give the job more");
    if (topology_is_real() && hwloc_get_cpubind(topology, mask, HWLOC_CPUBIND_THREAD) == 0)
        hwloc_bitmap_and(cpus, cpus, mask);
    hwloc_bitmap_free(mask);
    return cpus;
}

#if HWLOC_API_VERSION >= 0x00020400
/* One fact about a kind of core, or "". `cpus` may be NULL. */
static const char *kind_info(int kind, const char *name, hwloc_bitmap_t cpus) {
    unsigned count = 0;
    struct hwloc_info_s *infos;
    hwloc_cpukinds_get_info(topology, kind, cpus, NULL, &count, &infos, 0);
    for (unsigned i = 0; i < count; i++)
        if (strcmp(infos[i].name, name) == 0) return infos[i].value;
    return "";
}

/* Cores that differ only a little in their highest clock are kinds to hwloc too, but not here. */
static void add_efficiency_cpus(cpu_set_t *slow) {
    int count = hwloc_cpukinds_get_nr(topology, 0);
    int64_t best = 0;
    for (int kind = 0; kind < count; kind++)
        best = max64(best, strtol(kind_info(kind, "LinuxCapacity", NULL), NULL, 10));
    hwloc_bitmap_t bitmap = given_cpus();
    for (int kind = 0; kind < count; kind++) {
        long capacity = strtol(kind_info(kind, "LinuxCapacity", bitmap), NULL, 10);
        if (capacity >= best / 4 * 3 && strcmp(kind_info(kind, "CoreType", NULL), "IntelAtom") != 0)
            continue;
        cpu_set_t cpus;
        hwloc_cpuset_to_glibc_sched_affinity(topology, bitmap, &cpus, sizeof cpus);
        CPU_OR(slow, slow, &cpus);
    }
    hwloc_bitmap_free(bitmap);
}
#endif

cpu_set_t topology_efficiency_cpus(void) {
    cpu_set_t slow;
    CPU_ZERO(&slow);
#if HWLOC_API_VERSION >= 0x00020400
    if (hwloc_cpukinds_get_nr(topology, 0) > 1) add_efficiency_cpus(&slow);
#endif
    return slow;
}

int cpus_first(const cpu_set_t *cpus) {
    int cpu = 0;
    while (cpu < CPU_SETSIZE - 1 && !CPU_ISSET(cpu, cpus)) cpu++;
    return cpu;
}

bool cpus_overlap(const cpu_set_t *a, const cpu_set_t *b) {
    cpu_set_t both;
    CPU_AND(&both, a, b);
    return CPU_COUNT(&both) > 0;
}

bool cpus_include(const cpu_set_t *whole, const cpu_set_t *part) {
    cpu_set_t both;
    CPU_AND(&both, whole, part);
    return CPU_EQUAL(&both, part);
}

void cpus_remove(cpu_set_t *cpus, const cpu_set_t *removed) {
    cpu_set_t both;
    CPU_AND(&both, cpus, removed);
    CPU_XOR(cpus, cpus, &both);
}

bool cpus_read(cpu_set_t *cpus, const char *list) {
    CPU_ZERO(cpus);
    struct number_range range;
    for (struct word item; word_next(&list, ",", &item);) {
        if (!range_read(item, CPU_SETSIZE - 1, &range) || range.last >= CPU_SETSIZE) return false;
        for (int cpu = range.first; cpu <= range.last; cpu++) CPU_SET(cpu, cpus);
    }
    return CPU_COUNT(cpus) > 0;
}

/* Memory that has no CPUs of its own, such as HBM or CXL, is a NUMA node too, and hwloc gives it
 * all CPUs near it. It is no further place to run. */
static void drop_covering_nodes(struct parts *nodes) {
    for (int i = nodes->count - 1; i >= 0; i--) {
        bool covers = false;
        for (int j = 0; j < nodes->count && !covers; j++)
            covers = j != i && cpus_include(&nodes->sets[i], &nodes->sets[j]);
        if (covers)
            memmove(&nodes->sets[i], &nodes->sets[i + 1],
                    (--nodes->count - i) * sizeof *nodes->sets);
    }
}

/* Where the host lacks cores, each thread is one. */
struct parts parts_of(int level, const cpu_set_t *cpus) {
    if (level == LEVEL_CORE && hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_CORE) < 1)
        level = LEVEL_THREAD;
    int total = level < LEVEL_PACKAGE ? 0 : hwloc_get_nbobjs_by_type(topology, types[level]);
    struct parts parts = {allocate(max64(total, 0) + 1, sizeof *parts.sets), 0};
    for (int i = 0; i < total; i++) {
        cpu_set_t *set = &parts.sets[parts.count];
        hwloc_obj_t object = hwloc_get_obj_by_type(topology, types[level], i);
        hwloc_cpuset_to_glibc_sched_affinity(topology, object->cpuset, set, sizeof *set);
        CPU_AND(set, set, cpus);
        parts.count += CPU_COUNT(set) > 0;
    }
    if (level == LEVEL_NUMA) drop_covering_nodes(&parts);
    cpu_set_t covered;
    CPU_ZERO(&covered);
    for (int i = 0; i < parts.count; i++) CPU_OR(&covered, &covered, &parts.sets[i]);
    /* Some cores have no L3 cache, and a cgroup may hide a NUMA node but not its cores. */
    if (parts.count == 0 || !CPU_EQUAL(&covered, cpus)) {
        CPU_XOR(&parts.sets[parts.count], cpus, &covered);
        parts.count++;
    }
    return parts;
}

struct parts parts_by_number(const cpu_set_t *cpus) {
    struct parts parts = {allocate(CPU_COUNT(cpus), sizeof *parts.sets), 0};
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, cpus)) continue;
        CPU_SET(cpu, &parts.sets[parts.count]);
        parts.count++;
    }
    return parts;
}

void parts_merge(struct parts *parts, int width) {
    if (width <= 1) return;
    for (int i = 0; i < parts->count; i++) {
        cpu_set_t *merged = &parts->sets[i / width];
        if (i % width == 0) *merged = parts->sets[i];
        CPU_OR(merged, merged, &parts->sets[i]);
    }
    parts->count = (parts->count - 1) / width + 1;
}

int parts_count(int level, const cpu_set_t *cpus) {
    struct parts parts = parts_of(level, cpus);
    free(parts.sets);
    return parts.count;
}

bool parts_choose(struct parts *parts, const char *list) {
    bool *is_chosen = allocate(parts->count, sizeof *is_chosen), is_good = true;
    for (struct word item; word_next(&list, ",", &item);) {
        struct number_range range;
        bool is_range = range_read(item, parts->count - 1, &range);
        is_good &= is_range && range.last < parts->count;
        for (int i = range.first; is_range && i <= range.last && i < parts->count; i++)
            is_chosen[i] = true;
    }
    int kept = 0;
    for (int i = 0; i < parts->count; i++)
        if (is_chosen[i]) parts->sets[kept++] = parts->sets[i];
    parts->count = kept;
    free(is_chosen);
    return is_good && kept > 0;
}

cpu_set_t topology_cpus(void) {
    cpu_set_t cpus;
    hwloc_bitmap_t bitmap = given_cpus();
    hwloc_cpuset_to_glibc_sched_affinity(topology, bitmap, &cpus, sizeof cpus);
    hwloc_bitmap_free(bitmap);
    return cpus;
}

struct shape topology_shape(void) {
    struct shape shape;
    topology_load(true);
    cpu_set_t cpus = topology_cpus();
    for (int level = 0; level < LEVEL_COUNT; level++)
        shape.count[level] = parts_count(level, &cpus);
    return shape;
}

char *cpus_describe(const cpu_set_t *cpus) {
    char list[512];
    hwloc_bitmap_t bitmap = given_cpus();
    hwloc_cpuset_from_glibc_sched_affinity(topology, bitmap, cpus, sizeof *cpus);
    hwloc_bitmap_list_snprintf(list, sizeof list, bitmap);
    hwloc_bitmap_free(bitmap);
    int cores = parts_count(LEVEL_CORE, cpus);
    return text_format("%d core%s: CPU%s %s", cores, plural(cores), plural(CPU_COUNT(cpus)), list);
}
