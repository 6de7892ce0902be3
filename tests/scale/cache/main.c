/* The cache model: runs an MPI program (program.c) on the library's own code, with each rank on a
 * modelled core, and prints the cache lines that each operation moves and the time that it takes.
 * docs/scaling.md explains the table. */
#include "coherence.h"
#include "cores.h"
#include "hooks.h"
#include "image.h"
#include "program.h"

#include <getopt.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static const char USAGE[] =
    "usage: cache_model [OPTION...] [OPERATION[:BYTES]...]\n"
    "  --machine SxNxLxC  sockets, NUMA nodes in each, L3s in each, cores in each (2x4x2x8)\n"
    "  --ranks N          fewer ranks than cores; they fill the cores in order\n"
    "  --line-ns A,B,C,D  a line's time within an L3, a node, a socket, and across "
    "(25,150,184,266)\n"
    "  --back-to-back N   time N calls in a row, in place of single calls that all ranks start at "
    "once\n"
    "  --warm-up N        calls before each count, in place of enough to use every line once\n"
    "BYTES is a multiple of 8, and may end in k or m. SLUICE_* variables set parameters as "
    "usual.\n";

static const char *const ALL_ROWS[] = {"pingpong:8",     "pingpong:1k",       "pingpong:1m",
                                       "halo:8",         "halo:1k",           "halo26:8",
                                       "barrier",        "allreduce:8",       "allreduce:2k",
                                       "allreduce:64k",  "allreduce:1m",      "iallreduce:8",
                                       "iallreduce:64k", "reduce:8",          "reduce:1m",
                                       "bcast:8",        "bcast:64k",         "bcast:1m",
                                       "scan:8",         "reduce_scatter:1k", "gather:8",
                                       "scatter:8",      "allgather:8",       "allgather:8k",
                                       "alltoall:8",     "alltoall:1k",       NULL};

struct machine machine = {.line_ns = {25, 150, 184, 266}};

static const char *const *rows = ALL_ROWS;
static int back_to_back, warm_up;

/* A rank's way into its own copy of the library. */
static const struct program *programs[CORE_LIMIT];

struct row {
    const struct operation *operation;
    long bytes;
    int warm_calls, samples, calls_per_sample;
};

static bool is_point_to_point(const struct operation *operation) {
    return operation->messages || operation->messages_per_rank;
}

static long parse_bytes(const char *text) {
    char *unit;
    long number = strtol(text, &unit, 10);
    int shift = strcmp(unit, "k") == 0 ? 10 : strcmp(unit, "m") == 0 ? 20 : 0;
    if (unit == text || (*unit && !shift) || number < 0 || number > 1 << (26 - shift) ||
        (number << shift) % 8)
        fail("\"%s\" is not a multiple of 8 bytes up to 64m", text);
    return number << shift;
}

/* Rings and slots are used in turns, so a row first runs until they have all been used, and then
 * takes a mean. */
static struct row parse_row(const struct program *program, const char *text) {
    size_t length = strcspn(text, ":");
    struct row row = {program->operations,
                      .bytes = text[length] ? parse_bytes(text + length + 1) : 0};
    while (row.operation->name &&
           (strncmp(row.operation->name, text, length) != 0 || row.operation->name[length]))
        row.operation++;
    if (!row.operation->name) fail("\"%s\" is not an operation of program.c\n%s", text, USAGE);
    bool is_small = row.bytes * (row.operation->has_blocks ? machine.ranks : 1) <= 4096;
    row.warm_calls = is_small ? 32 : 2;
    row.samples = is_small ? 16 : 1;
    row.calls_per_sample = 1;
    if (is_point_to_point(row.operation) || back_to_back) {
        bool fills_rings = row.bytes <= 32 && row.operation->messages_per_rank <= 8;
        row.warm_calls = fills_rings || (is_small && machine.ranks == 2) ? 1100 : 40;
        row.samples = 1;
        row.calls_per_sample = back_to_back ? back_to_back : 32;
    }
    if (warm_up) row.warm_calls = warm_up;
    return row;
}

static void meet(void) {
    coherence_drain();
    cores_meet();
}

/* The mean time of a call. `traffic` then has that of all the calls. */
static double measure(const struct row *row, bool overlap) {
    meet();
    if (core->number == 0) traffic = (struct traffic){0};
    misses_overlap = overlap;
    meet();
    double began_ns = core->now_ns;
    for (int sample = 0; sample < row->samples; sample++) {
        for (int call = 0; call < row->calls_per_sample; call++) row->operation->run();
        meet();
    }
    return (core->now_ns - began_ns) / (row->samples * row->calls_per_sample);
}

static void print_header(void) {
    const int *cores_in = machine.cores_in;
    printf("Cache model: %d ranks; %d cores to an L3, %d to a NUMA node and %d to a socket.\n",
           machine.ranks, cores_in[IN_L3], cores_in[IN_NUMA_NODE], cores_in[IN_SOCKET]);
    puts("Cache lines for each call, or for each message of pingpong and halo. Times are "
         "modelled.\n");
    printf("%23s%-45s%-36s\n", "", "| reads", "| invalidations");
    printf("%-14s %8s %8s %8s %8s %8s %8s %8s %8s %8s %8s %9s %6s %10s %10s\n", "operation",
           "bytes", "l3", "numa", "socket", "across", "least", "i_l3", "i_numa", "i_socket",
           "i_across", "transfers", "flags", "overlap_us", "series_us");
}

static void print_count(int width, double count) {
    printf(" %*.*f", width, count < 100 ? 2 : 0, count);
}

static void print_row(const struct row *row, const struct traffic *seen, double overlap_ns,
                      double series_ns) {
    const struct operation *operation = row->operation;
    double calls = row->samples * row->calls_per_sample, units = calls;
    if (is_point_to_point(operation))
        units *= operation->messages + operation->messages_per_rank * machine.ranks;
    long transfers = 0, flags = 0;
    for (int number = 0; number < machine.ranks; number++)
        if (seen->flags[number] > flags) flags = seen->flags[number];
    printf("%-14s %8ld", operation->name, row->bytes);
    for (int distance = 0; distance < DISTANCE_COUNT; distance++) {
        print_count(8, (double)seen->reads[distance] / units);
        transfers += seen->reads[distance] + seen->invalidations[distance];
    }
    print_count(8, operation->least_across(
                       (struct shape){machine.ranks, machine.cores_in[IN_SOCKET], row->bytes}));
    for (int distance = 0; distance < DISTANCE_COUNT; distance++)
        print_count(8, (double)seen->invalidations[distance] / units);
    print_count(9, (double)transfers / units);
    print_count(6, (double)flags / calls);
    double per_us = 1e3 * (operation->messages ? operation->messages : 1);
    printf(" %10.3f %10.3f\n", overlap_ns / per_us, series_ns / per_us);
    fflush(stdout);
}

/* Timing changes how often a line is polled, so the two ways may count differently. */
static void keep_greater(long *counts, const long *others, int count) {
    for (int i = 0; i < count; i++)
        if (others[i] > counts[i]) counts[i] = others[i];
}

static void run_row(const struct program *program, const char *text) {
    struct row row = parse_row(program, text);
    program->prepare(row.operation, row.bytes);
    for (int call = 0; call < row.warm_calls; call++) row.operation->run();
    double series_ns = measure(&row, false);
    struct traffic seen = traffic;
    program->refill();
    double overlap_ns = measure(&row, true);
    if (!program->is_right()) fail("%s gave rank %d a wrong result", text, core->number);
    keep_greater(seen.reads, traffic.reads, DISTANCE_COUNT);
    keep_greater(seen.invalidations, traffic.invalidations, DISTANCE_COUNT);
    keep_greater(seen.flags, traffic.flags, CORE_LIMIT);
    if (core->number == 0) print_row(&row, &seen, overlap_ns, series_ns);
    meet();
}

static void run_rank(void) {
    const struct program *program = programs[core->number];
    program->start();
    for (const char *const *text = rows; *text; text++) run_row(program, *text);
}

static void describe_machine(const char *text) {
    int counts[DISTANCE_COUNT], length = 0, cores = 1;
    sscanf(text, "%3dx%3dx%3dx%3d%n", &counts[3], &counts[2], &counts[1], &counts[0], &length);
    if (!length || text[length]) fail("a machine is four numbers, such as 2x4x2x8");
    setenv("SLUICE_coll_sm_topology", text, true);
    for (int level = 0; level < DISTANCE_COUNT; level++) {
        machine.cores_in[level] = cores *= counts[level];
        if (cores < 1 || cores > CORE_LIMIT) fail("a machine has 2 to %d cores", CORE_LIMIT);
    }
    for (int level = ACROSS_SOCKETS; level >= IN_L3; level--)
        for (int one = 0; one < cores; one++)
            for (int other = 0; other < cores; other++)
                if (one / machine.cores_in[level] == other / machine.cores_in[level])
                    machine.distances[one][other] = level;
}

static void describe_lines(const char *text) {
    double *ns = machine.line_ns;
    int length = 0;
    sscanf(text, "%lf,%lf,%lf,%lf%n", &ns[0], &ns[1], &ns[2], &ns[3], &length);
    for (int distance = 0; distance < DISTANCE_COUNT; distance++)
        if (!length || text[length] || !(ns[distance] >= 1 && ns[distance] <= 1e4))
            fail("--line-ns takes four times from 1 to 10000, such as 25,150,184,266");
}

static int parse_count(const char *text, int most) {
    char *end;
    long count = strtol(text, &end, 10);
    if (*end || count < 1 || count > most) fail("\"%s\" is not a number from 1 to %d", text, most);
    return (int)count;
}

static void parse_options(int argc, char **argv) {
    static const struct option options[] = {
        {"machine", required_argument, NULL, 'm'}, {"ranks", required_argument, NULL, 'r'},
        {"line-ns", required_argument, NULL, 'l'}, {"back-to-back", required_argument, NULL, 'b'},
        {"warm-up", required_argument, NULL, 'w'}, {0}};
    describe_machine("2x4x2x8");
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        switch (option) {
        case 'm':
            describe_machine(optarg);
            break;
        case 'r':
            machine.ranks = parse_count(optarg, CORE_LIMIT);
            break;
        case 'l':
            describe_lines(optarg);
            break;
        case 'b':
            back_to_back = parse_count(optarg, 1000000);
            break;
        case 'w':
            warm_up = parse_count(optarg, 1000000);
            break;
        default:
            fail("%s", USAGE);
        }
    }
    int cores = machine.cores_in[ACROSS_SOCKETS];
    if (!machine.ranks) machine.ranks = cores;
    if (machine.ranks < 2 || machine.ranks > cores)
        fail("give 2 ranks or more, and a core for each");
    if (optind < argc) rows = (const char *const *)&argv[optind];
    for (const char *const *text = rows; *text; text++) parse_row(program_get(), *text);
}

/* The descriptors of all ranks count against this one process. */
static void allow_descriptors(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit)) return;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

int main(int argc, char **argv) {
    parse_options(argc, argv);
    allow_descriptors();
    setenv("SLUICE_btl", "self,sm", true);
    setenv("SLUICE_coll_sm_after", "0", true);
    /* The modelled ranks take turns on one thread, and the hooks can follow no other. */
    setenv("SLUICE_mpi_async_progress", "false", true);
    hooks_open();
    const char *original = (const char *)program_get();
    for (int number = 0; number < machine.ranks; number++)
        programs[number] = (const struct program *)(original + image_copy(original));
    print_header();
    cores_run(run_rank);
    return 0;
}
