/* network_model [OPTION...] [OPERATION:SIZE...] prints modelled times beside their lower bounds.
 * With no operation it prints the tables of docs/scaling.md. SLUICE_* variables set parameters. */
#include "network.h"

#include "config/parameters.h"
#include "expect.h"

#include <getopt.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

static const char *const NAMES[] = {"barrier",        "bcast",    "gather", "scatter",
                                    "allgather",      "alltoall", "reduce", "allreduce",
                                    "reduce_scatter", "scan",     "exscan"};

static struct cluster cluster = {.hosts = 1000,
                                 .ranks_per_host = 128,
                                 .cards = 4,
                                 .latency = 1.3,
                                 .overhead = 0.2,
                                 .card_gap = 0.01,
                                 .card_rate = 25000,
                                 .core_rate = 20000,
                                 .eager_limit = 16384};
static bool plays_every_rank;

struct model_row {
    struct network_figures figures;
    double bound, least_card_bytes, host_time;
};

/* The ranks that use the network on the busiest card of a host. */
static int count_sharers(enum collective_kind kind, int64_t bytes) {
    int most = 0, first = (cluster.hosts - 1) * cluster.ranks_per_host;
    for (int index = 0, sharers = 0; index < cluster.ranks_per_host; index++) {
        int rank = first + index;
        if (cluster_card(&cluster, rank) != cluster_card(&cluster, rank - 1)) sharers = 0;
        struct script script = script_of(rank, kind, bytes);
        size_t at = 0;
        while (at < script.count && script.actions[at].kind > ACTION_RECEIVE) at++;
        sharers += at < script.count;
        most = (int)max64(most, sharers);
        free(script.actions);
    }
    return (int)max64(most, 1);
}

/* The time in which the best broadcast of a few bytes reaches every host, if each host that has the
 * data sends it on as fast as one core can. No collective can end sooner. */
static double latency_bound(void) {
    enum { TICKS = 100, MOST_TICKS = 1 << 20 };
    int gap = (int)max64(lround(cluster.overhead * TICKS), 1);
    int hop = (int)lround(cluster.latency * TICKS) + 2 * gap, tick = 0;
    int *reached = must_allocate(MOST_TICKS, sizeof *reached);
    for (; tick < MOST_TICKS; tick++) {
        reached[tick] = tick < hop ? 1 : reached[tick - gap] + reached[tick - hop];
        if (reached[tick] >= cluster.hosts) break;
    }
    free(reached);
    return (double)tick / TICKS;
}

/* What the busiest host must send or receive. */
static double least_host_bytes(enum collective_kind kind, int64_t size) {
    double bytes = (double)size, others = (double)(cluster.hosts - 1) * cluster.ranks_per_host;
    if (kind == COLL_ALLREDUCE) return 2 * bytes * (cluster.hosts - 1) / cluster.hosts;
    if (kind == COLL_ALLTOALL) return cluster.ranks_per_host * others * bytes;
    return kind == COLL_BCAST || kind == COLL_REDUCE ? bytes : others * bytes;
}

/* Lanes are alike, so by default only the first is played, and stands for all on its card. */
static struct model_row model(enum collective_kind kind, int64_t bytes) {
    int stride = plays_every_rank ? 1 : cluster.ranks_per_host;
    int count = cluster.hosts * cluster.ranks_per_host / stride;
    struct script *scripts = must_allocate(count, sizeof *scripts);
    for (int i = 0; i < count; i++) scripts[i] = script_of(i * stride, kind, bytes);
    int weight = plays_every_rank ? 1 : count_sharers(kind, bytes);
    struct model_row row = {network_play(&cluster, scripts, stride, weight),
                            .least_card_bytes = least_host_bytes(kind, bytes) / cluster.cards,
                            .host_time = (double)scripts[count - 1].host_bytes / cluster.core_rate};
    row.bound = latency_bound() + row.least_card_bytes / cluster.card_rate;
    for (int i = 0; i < count; i++) free(scripts[i].actions);
    free(scripts);
    return row;
}

static void print_heading(void) {
    printf("\n%d hosts of %d ranks, %d cards; modelled times in microseconds\n", cluster.hosts,
           cluster.ranks_per_host, cluster.cards);
    printf("%-10s %9s %12s %12s %6s %5s %5s %7s %6s %12s\n", "operation", "bytes", "time", "bound",
           "ratio", "step", "hops", "card", "peers", "on_host");
}

static void print_row(enum collective_kind kind, int64_t bytes, struct model_row row, double step) {
    printf("%-10s %9" PRId64 " %12.1f %12.1f %6.2f %5.2f %5d %7.2f %6d %12.1f\n", NAMES[kind],
           bytes, row.figures.time, row.bound, row.figures.time / row.bound, step, row.figures.hops,
           (double)row.figures.card_bytes / fmax(row.least_card_bytes, 1), row.figures.connections,
           row.host_time);
}

/* Plays the powers of two and the sizes halfway between them, and prints every fourth, and any that
 * is over twice its bound. `step` is the most that the time has grown from one to the next since
 * the last row. */
static void print_curve(enum collective_kind kind) {
    double last_time = 0, step = 1, worst_ratio = 0, worst_step = 0;
    for (int i = 0; i <= 46; i++) {
        int64_t bytes = (int64_t)(i % 2 ? 12 : 8) << i / 2;
        struct model_row row = model(kind, bytes);
        if (i) step = fmax(step, row.figures.time / last_time);
        last_time = row.figures.time;
        worst_ratio = fmax(worst_ratio, last_time / row.bound);
        worst_step = fmax(worst_step, step);
        if (i % 4 != 2 && i > 0 && last_time <= 2 * row.bound) continue;
        print_row(kind, bytes, row, step);
        step = 1;
    }
    printf("%s at 47 sizes: at most %.2f times the bound; largest step %.2f\n", NAMES[kind],
           worst_ratio, worst_step);
}

static void print_one(enum collective_kind kind, int64_t bytes) {
    print_row(kind, bytes, model(kind, bytes), 1);
}

static void print_tables(void) {
    static const enum collective_kind CURVES[] = {COLL_ALLREDUCE, COLL_BCAST, COLL_ALLGATHER};
    library_open(&cluster);
    print_heading();
    for (size_t i = 0; i < LENGTH_OF(CURVES); i++) print_curve(CURVES[i]);
    print_one(COLL_BARRIER, 0);
    print_one(COLL_REDUCE, 8);
    print_one(COLL_REDUCE, 64 << 20);
    print_one(COLL_GATHER, 8);
    print_one(COLL_ALLTOALL, 512);
    library_close();
    cluster.hosts *= 10;
    library_open(&cluster);
    print_heading();
    for (size_t i = 0; i < LENGTH_OF(CURVES); i++) {
        print_one(CURVES[i], 8);
        if (CURVES[i] != COLL_ALLGATHER) print_one(CURVES[i], 1 << 20);
    }
    library_close();
}

static _Noreturn void usage(void) {
    fputs(
        "usage: network_model [--hosts N] [--ranks N] [--cards N] [--latency US] [--overhead US]\n"
        "           [--rate GB/S] [--every-rank | --counts] [OPERATION[:SIZE]...]\n"
        "An operation with no size is played at all sizes, as in: allreduce bcast:64k\n",
        stderr);
    exit(2);
}

static double positive(const char *text) {
    char *end;
    double value = strtod(text, &end);
    if (*end || !(value > 0 && value <= 100000)) usage();
    return value;
}

static void run_operation(const char *word, bool counts) {
    size_t length = strcspn(word, ":"), kind = 0;
    while (strncmp(word, NAMES[kind], length) != 0 || NAMES[kind][length])
        if (++kind == LENGTH_OF(NAMES)) usage();
    char *unit = NULL;
    int64_t bytes = word[length] ? strtoll(word + length + 1, &unit, 10) : 0;
    if (bytes < 0 || bytes > INT32_MAX) usage();
    if (unit) bytes <<= *unit == 'm' ? 20 : *unit == 'k' ? 10 : 0;
    for (int rank = 0; counts && rank < cluster.hosts * cluster.ranks_per_host; rank++)
        print_counts(rank, kind, bytes);
    if (counts) return;
    if (unit || kind == COLL_BARRIER)
        print_one(kind, bytes);
    else
        print_curve(kind);
}

int main(int argc, char **argv) {
    static const struct option OPTIONS[] = {
        {"hosts", 1, NULL, 'h'},      {"ranks", 1, NULL, 'r'},    {"cards", 1, NULL, 'c'},
        {"latency", 1, NULL, 'l'},    {"overhead", 1, NULL, 'o'}, {"rate", 1, NULL, 'b'},
        {"every-rank", 0, NULL, 'e'}, {"counts", 0, NULL, 'n'},   {0}};
    bool counts = false;
    for (int letter; (letter = getopt_long(argc, argv, "", OPTIONS, NULL)) != -1;) {
        if (letter == '?') usage();
        if (letter == 'h') cluster.hosts = (int)ceil(positive(optarg));
        if (letter == 'r') cluster.ranks_per_host = (int)ceil(positive(optarg));
        if (letter == 'c') cluster.cards = (int)ceil(positive(optarg));
        if (letter == 'l') cluster.latency = positive(optarg);
        if (letter == 'o') cluster.overhead = positive(optarg);
        if (letter == 'b') cluster.card_rate = 1000 * positive(optarg);
        plays_every_rank |= letter == 'e';
        counts |= letter == 'n';
    }
    if (cluster.hosts < 2 || cluster.ranks_per_host > 1024) usage();
    EXPECT(!parameters_load());
    if (optind == argc) {
        print_tables();
    } else {
        library_open(&cluster);
        if (!counts) print_heading();
        for (int i = optind; i < argc; i++) run_operation(argv[i], counts);
        library_close();
    }
    parameters_unload();
    return 0;
}
