/* A card is as near as its NUMA node is, by the firmware's table of distances, to the nearest node
 * on which this process may run. These are the files from which hwloc learns the same; reading them
 * spares every rank a survey of the PCI buses when it starts. */
#include "os/cards.h"

#include "base/compiler.h"
#include "base/text.h"
#include "os/procfs.h"
#include "os/resources.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#define NODES "devices/system/node/"

/* A set of CPUs or of NUMA nodes. */
struct number_set {
    cpu_set_t bits[CPU_SETS_IN_WIDEST_MASK];
};

const char *sysfs_root(void) {
    const char *root = secure_getenv("SYSFS_PATH");
    return root ? root : "/sys";
}

PRINTF_LIKE(1) static FILE *sysfs_open(const char *format, ...) {
    char path[PATH_MAX];
    size_t used = (size_t)min64(snprintf(path, sizeof path, "%s/", sysfs_root()), PATH_MAX - 1);
    format_arguments(path + used, sizeof path - used, format);
    return fopen(path, "re");
}

/* Reads a list such as "0-3,8", and closes the file. */
static struct number_set read_list(FILE *file) {
    struct number_set set = {0};
    if (!file) return set;
    for (unsigned first, last; fscanf(file, "%4u", &first) == 1; (void)fgetc(file)) {
        if (fscanf(file, "-%4u", &last) != 1) last = first;
        while (first <= last) CPU_SET_S(first++, sizeof set, set.bits);
    }
    (void)fclose(file);
    return set;
}

/* The card's node, or -1 if the firmware does not say. */
static int node_of_card(const char *device) {
    char text[16];
    int node;
    file_read(text, sizeof text, "%s/%s/numa_node", sysfs_root(), device);
    return sscanf(text, "%4d", &node) == 1 ? node : -1;
}

static struct number_set own_nodes(const struct number_set *online) {
    struct number_set allowed = {0}, own = {0};
    sched_getaffinity(0, sizeof allowed, allowed.bits);
    for (size_t node = 0; node < CHAR_BIT * sizeof own; node++) {
        if (!CPU_ISSET_S(node, sizeof own, online->bits)) continue;
        struct number_set cpus = read_list(sysfs_open(NODES "node%zu/cpulist", node));
        CPU_AND_S(sizeof cpus, cpus.bits, cpus.bits, allowed.bits);
        if (CPU_COUNT_S(sizeof cpus, cpus.bits)) CPU_SET_S(node, sizeof own, own.bits);
    }
    return own;
}

/* A node's file has its distance to each node that is online, in their order. */
static int distance_to(int card_node, const struct number_set *online,
                       const struct number_set *own) {
    FILE *file = card_node < 0 ? NULL : sysfs_open(NODES "node%d/distance", card_node);
    int least = INT_MAX, distance;
    if (!file) return least;
    for (size_t node = 0; node < CHAR_BIT * sizeof *online; node++)
        if (CPU_ISSET_S(node, sizeof *online, online->bits) &&
            fscanf(file, "%4d", &distance) == 1 && CPU_ISSET_S(node, sizeof *own, own->bits))
            least = (int)min64(least, distance);
    (void)fclose(file);
    return least;
}

static int common_divisor(int one, int other) {
    while (other) {
        int rest = one % other;
        one = other;
        other = rest;
    }
    return one;
}

/* The host has `places`, such as sockets, with `near` cards each. The ranks of a place are either
 * neighbours or `places` apart, depending on the mapping, and this deals the cards out evenly in
 * both cases. The plain remainder would give ranks 0, 2, 4 and 6 the same one of two cards. */
static int turn_of(int local_rank, int places, int near) {
    int shared = common_divisor(places, near);
    if (shared == 1) return local_rank % near;
    return (local_rank / places + local_rank % places * (near / shared)) % near;
}

int cards_nearest(const char *const *devices, int count, int local_rank, int *order) {
    count = (int)min64(count, CARD_LIMIT);
    if (count == 1) order[0] = 0;
    if (count <= 1) return count;
    struct number_set online = read_list(sysfs_open(NODES "online")), own = own_nodes(&online);
    int nearest[CARD_LIMIT], near = 0, least = INT_MAX;
    for (int card = 0; card < count; card++) {
        int distance = distance_to(node_of_card(devices[card]), &online, &own);
        if (distance < least) {
            least = distance;
            near = 0;
        }
        if (distance == least) nearest[near++] = card;
    }
    int turn = turn_of(local_rank, count / near, near);
    for (int n = 0; n < near; n++) order[n] = nearest[(turn + n) % near];
    return near;
}
