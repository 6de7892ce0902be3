/* The trees of shared-memory groups, for machines and placements that no test host has, and the
 * reading of a rank's place from a stand-in for /sys. */
#include "coll/shm/levels.h"

#include "coll/algorithms/tree.h"
#include "coll/schedule/subgroup.h"
#include "expect.h"

#include <stdlib.h>
#include <string.h>

enum { MOST = 256 };

static struct cpu_place places[MOST];
static struct shm_tree trees[MOST];
static void *memory[MOST];

/* Neither associative nor commutative, so the result tells the tree's shape. */
static uint64_t join(uint64_t left, uint64_t right) {
    uint64_t mixed = (left * 3 + 1) * 0x9e3779b97f4a7c15 + right;
    return mixed ^ mixed >> 29;
}

static uint64_t as_with_messages(int first, int count) {
    if (count == 1) return first;
    int left = tree_left_size(count);
    return join(as_with_messages(first, left), as_with_messages(first + left, count - left));
}

struct traffic {
    int crossings[PLACE_LEVELS]; /* edges that leave a socket, a NUMA node and an L3 */
    int members, most_children;
};

static uint64_t reduce_at(int rank, int root, struct traffic *traffic) {
    shm_tree_find_route(&trees[rank], rank, root);
    const struct shm_operands *children = &trees[rank].route.children;
    uint64_t stack[MOST] = {0};
    int depth = 0;
    traffic->members++;
    traffic->most_children = (int)max64(traffic->most_children, children->count - 1);
    for (int i = 0; i < children->count; i++) {
        int child = children->members[i];
        stack[depth++] = child == rank ? (uint64_t)rank : reduce_at(child, root, traffic);
        EXPECT(child == rank || trees[child].route.parent == rank);
        for (int level = 0; level < PLACE_LEVELS; level++)
            traffic->crossings[level] += places[child].at[level] != places[rank].at[level];
        EXPECT(children->merges[i] < depth);
        for (int merge = 0; merge < children->merges[i] && depth > 1; merge++, depth--)
            stack[depth - 2] = join(stack[depth - 2], stack[depth - 1]);
    }
    EXPECT_EQUAL(depth, 1);
    return stack[0];
}

static struct traffic check_tree(int size, int radix, bool keeps_order, int root) {
    for (int rank = 0; rank < size; rank++) {
        trees[rank] = (struct shm_tree){.keeps_order = keeps_order};
        memory[rank] = malloc(shm_tree_memory(size));
        EXPECT(memory[rank]);
        shm_tree_build(&trees[rank], memory[rank], places, size, rank, radix);
    }
    struct traffic traffic = {0};
    uint64_t result = reduce_at(root, root, &traffic);
    EXPECT(!keeps_order || result == as_with_messages(0, size));
    EXPECT_EQUAL(traffic.members, size);
    for (int rank = 0; rank < size; rank++) {
        for (int depth = 0; depth <= trees[rank].own_depth; depth++)
            EXPECT(trees[rank].path[depth]->end_child - trees[rank].path[depth]->first_child <
                   2 * radix);
        free(memory[rank]);
    }
    return traffic;
}

/* Two sockets. The ranks fill them in order, or are dealt out to them in turn. */
static void place_ranks(int size, int l3s_in_node, int cores_in_l3, bool are_dealt) {
    for (int rank = 0; rank < size; rank++) {
        int core = are_dealt ? rank % 2 * (size / 2) + rank / 2 : rank, l3 = core / cores_in_l3;
        places[rank] = (struct cpu_place){{core / (size / 2), l3 / l3s_in_node, l3}};
    }
}

static void expect_least_crossings(struct traffic traffic, int nodes, int l3s) {
    EXPECT_EQUAL(traffic.crossings[PLACE_SOCKET], 1);
    EXPECT_EQUAL(traffic.crossings[PLACE_NUMA_NODE], nodes - 1);
    EXPECT_EQUAL(traffic.crossings[PLACE_L3], l3s - 1);
    EXPECT(traffic.most_children <= 24);
}

static void check_machines(void) {
    place_ranks(128, 2, 8, false);
    expect_least_crossings(check_tree(128, 8, true, 77), 8, 16);
    place_ranks(128, 8, 8, true);
    expect_least_crossings(check_tree(128, 8, false, 5), 2, 16);
    check_tree(128, 8, true, 5);
    place_ranks(144, 3, 6, false);
    expect_least_crossings(check_tree(144, 8, false, 143), 8, 24);
    place_ranks(192, 12, 8, false);
    EXPECT_EQUAL(check_tree(192, 8, true, 0).crossings[PLACE_L3], 23);
    memset(places, -1, sizeof places);
    EXPECT(check_tree(MOST, 8, true, 0).most_children <= 24);
}

static void check_any_places(void) {
    uint64_t state = 1;
    for (int size = 2; size <= 70; size++) {
        for (int rank = 0; rank < size; rank++)
            for (int level = 0; level < PLACE_LEVELS; level++)
                places[rank].at[level] = (int)((state = join(state, 7)) % 3) - 1;
        check_tree(size, 2 << size % 3, false, size / 3);
        check_tree(size, 2 << size % 3, true, size / 3);
    }
}

static void expect_place(int cpu, int other_cpu, int socket, int node, int l3) {
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(cpu, &cpus);
    CPU_SET(other_cpu, &cpus);
    struct cpu_place place = place_of_cpus(&cpus, sizeof cpus);
    EXPECT_EQUAL(place.at[PLACE_SOCKET], socket);
    EXPECT_EQUAL(place.at[PLACE_NUMA_NODE], node);
    EXPECT_EQUAL(place.at[PLACE_L3], l3);
}

/* CPUs 0 to 7 are the first threads of eight cores, and 8 to 15 their second ones. */
static void check_places_in_sysfs(void) {
    char root[] = "/tmp/sluice-sysfs-XXXXXX";
    EXPECT(mkdtemp(root) && !setenv("SYSFS_PATH", root, 1));
    EXPECT(!system("for cpu in 4 5 6 7 12 1; do core=$((cpu % 8));"
                   " at=$SYSFS_PATH/devices/system/cpu/cpu$cpu;"
                   " mkdir -p $at/topology $at/cache/index3 $at/node$((core / 2));"
                   " list() { first=$((core / $1 * $1)); last=$((first + $1 - 1));"
                   "  echo $first-$last,$((first + 8))-$((last + 8)) > $at/$2; };"
                   " list 4 topology/core_siblings_list; list 2 node$((core / 2))/cpulist;"
                   " list 1 cache/index3/shared_cpu_list; done"));
    expect_place(4, 12, 4, 4, 4);
    expect_place(7, 7, 4, 6, 7);
    expect_place(6, 7, 4, 6, -1);
    expect_place(5, 6, 4, -1, -1);
    expect_place(1, 4, -1, -1, -1);
    expect_place(99, 99, -1, -1, -1);
    EXPECT(!system("rm -r \"$SYSFS_PATH\""));
}

int main(void) {
    check_machines();
    check_any_places();
    check_places_in_sysfs();
    return 0;
}
