/* The choice of cards, on made-up hosts. This process runs on one CPU, which each case puts into
 * the NUMA node that it wants. */
#include "expect.h"
#include "os/cards.h"

#include <ftw.h>
#include <sched.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>

enum { MOST_CARDS = 8 };

static const char *const devices[MOST_CARDS] = {"a", "b", "c", "d", "e", "f", "g", "h"};
static char root[] = "/tmp/sluice-cards-XXXXXX";
static int cpu;

static void put(const char *folder, const char *name, const char *text) {
    char path[256];
    snprintf(path, sizeof path, "%s/%s/%s", root, folder, name);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    (void)remove(path); /* some file systems flush a file that is truncated */
    FILE *file = fopen(path, "we");
    EXPECT(file && fprintf(file, "%s\n", text) > 0 && fclose(file) == 0);
}

/* Two sockets of two nodes each, with a gap in their numbers. */
static const int nodes[] = {0, 1, 4, 5};

static void make_host(unsigned own_nodes) {
    static const char *const distances[] = {"10 12 32 32", "12 10 32 32", "32 32 10 12",
                                            "32 32 12 10"};
    put("devices/system/node", "online", "0-1,4-5");
    for (int n = 0; n < 4; n++) {
        char folder[64], cpus[64];
        snprintf(folder, sizeof folder, "devices/system/node/node%d", nodes[n]);
        snprintf(cpus, sizeof cpus, "%d-%d,%d", cpu + 1, cpu + 3, own_nodes >> n & 1 ? cpu : 9999);
        put(folder, "cpulist", cpus);
        put(folder, "distance", distances[n]);
    }
}

static void place_card(int card, int node) {
    char text[16];
    snprintf(text, sizeof text, "%d", node);
    put(devices[card], "numa_node", text);
}

static void test_distance(void) {
    int order[MOST_CARDS];
    place_card(0, 0);
    place_card(1, 5);
    place_card(2, -1);
    for (int n = 0; n < 4; n++) {
        make_host(1U << n);
        EXPECT_EQUAL(cards_nearest(devices, 3, 0, order), 1);
        EXPECT_EQUAL(order[0], n / 2);
    }
    make_host(15); /* a rank that is not bound */
    EXPECT_EQUAL(cards_nearest(devices, 3, 1, order), 2);
    EXPECT(order[0] == 1 && order[1] == 0);
}

static void expect_even_load(int cards, int places, int ranks, bool is_cyclic) {
    int load[MOST_CARDS] = {0}, order[MOST_CARDS], near = cards / places;
    for (int card = 0; card < cards; card++) place_card(card, nodes[card / near]);
    for (int rank = 0; rank < ranks; rank++) {
        int place = is_cyclic ? rank % places : rank / (ranks / places);
        make_host(1U << place);
        EXPECT_EQUAL(cards_nearest(devices, cards, rank, order), near);
        for (int n = 0; n < near; n++) EXPECT_EQUAL(order[n] / near, place);
        load[order[0]]++;
    }
    for (int card = 0; card < cards; card++) EXPECT_EQUAL(load[card], ranks / cards);
}

/* Whatever the files hold, some card is chosen. */
static void test_damaged_files(void) {
    static const char *const texts[] = {"", "-", "9-1", "0-9999,", "99999999999-3", "1,,2", "x"};
    int order[MOST_CARDS];
    for (size_t t = 0; t < sizeof texts / sizeof *texts; t++) {
        make_host(1);
        put("devices/system/node/node0", t % 2 ? "cpulist" : "distance", texts[t]);
        put("a", "numa_node", texts[t]);
        EXPECT(cards_nearest(devices, 4, 0, order) > 0 && order[0] < 4);
        put("devices/system/node", "online", texts[t]);
        EXPECT(cards_nearest(devices, 4, 0, order) > 0 && order[0] < 4);
    }
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *walk) {
    (void)facts, (void)kind, (void)walk;
    return remove(path);
}

int main(void) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(cpu = sched_getcpu(), &one);
    EXPECT(sched_setaffinity(0, sizeof one, &one) == 0 && mkdtemp(root));
    setenv("SYSFS_PATH", root, 1);
    int order[MOST_CARDS];
    EXPECT_EQUAL(cards_nearest(devices, 3, 4, order), 3); /* nothing is known, so all tie */
    EXPECT(order[0] == 1 && order[1] == 2 && order[2] == 0);
    test_distance();
    static const int shapes[][2] = {{4, 1}, {2, 2}, {4, 2}, {6, 2}, {8, 2}, {8, 4}};
    for (size_t s = 0; s < sizeof shapes / sizeof *shapes; s++)
        for (int ranks = shapes[s][0]; ranks <= 2 * shapes[s][0]; ranks *= 2) {
            expect_even_load(shapes[s][0], shapes[s][1], ranks, false);
            expect_even_load(shapes[s][0], shapes[s][1], ranks, true);
        }
    test_damaged_files();
    return nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}
