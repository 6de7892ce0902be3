/* Times each family of MPI calls over all sizes, and checks what they deliver.
 * It is plain MPI, so it builds with any library's mpicc from this file and the folder `cases`.
 *
 * A figure is the median or the best of several batches, and a batch takes as long as its slowest
 * rank. */
#include "cases/cases.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BATCHES = 5, MOST_SIZES = 64, CONTINUE = -1, USAGE_ERROR = 2 };

static struct {
    long smallest, largest, milliseconds, steps;
    long sizes[MOST_SIZES];
    int size_count;
    bool csv, best, still, list;
} options = {.largest = 64 << 20, .milliseconds = 50, .steps = 1};

static int world_rank, world_size;
static bool is_one_host;

static double time_batch(struct trial *trial, long repeats, long *transfers) {
    *transfers = 0;
    MPI_Barrier(trial->comm);
    double start = MPI_Wtime();
    for (long i = 0; i < repeats; i++) *transfers += trial_run(trial);
    double seconds = MPI_Wtime() - start;
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, trial->comm);
    return seconds;
}

static int compare_doubles(const void *a, const void *b) {
    double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

/* Seconds for one transfer. Finding the length of a batch also warms up. */
static double measure(struct trial *trial) {
    double times[BATCHES], wanted = (double)options.milliseconds / 1e3 / (BATCHES + 2);
    long repeats = 1, transfers;
    /* All batches must be long enough, or one interruption could leave them too short to time. */
    for (int done = 0; done < BATCHES;) {
        times[done] = time_batch(trial, repeats, &transfers);
        bool is_short = times[done] < wanted * (done == 0 ? 0.7 : 0.35);
        if (is_short) repeats *= 2;
        done = is_short ? 0 : done + 1;
    }
    qsort(times, BATCHES, sizeof *times, compare_doubles);
    return times[options.best ? 0 : BATCHES / 2] / (double)transfers;
}

static void run_size(const struct bench_case *bench, MPI_Comm comm, int bytes) {
    struct trial trial;
    trial_open(&trial, bench, comm, bytes);
    trial.touches_data = !options.still;
    trial_check(&trial);
    double seconds = measure(&trial);
    trial_check(&trial);
    trial_close(&trial);
    /* No figure is printed before every rank has found its data right. */
    MPI_Barrier(comm);
    if (world_rank > 0) return;
    printf(options.csv ? "%s,%d,%d,%.4f,%.2f,%.0f\n" : "%-24s %5d %10d %13.3f %11.1f %12.0f\n",
           bench->name, trial.ranks, bytes, seconds * 1e6, bytes / seconds / 1e6, 1 / seconds);
    fflush(stdout);
}

/* Sizes double, in `steps` equal steps. All but the smallest stay whole floats. */
static long next_size(long bytes) {
    long power = 1;
    while (2 * power <= bytes) power *= 2;
    long step = power / options.steps / 4 * 4;
    return bytes == 0 || step == 0 || bytes + step > 2 * power - step ? power << (bytes > 0)
                                                                      : bytes + step;
}

static void run_if_in_range(const struct bench_case *bench, MPI_Comm comm, long bytes) {
    long largest = options.largest / (bench->blocks == BLOCK_PER_RANK ? world_size : 1);
    if (bench->largest > 0 && bench->largest < largest) largest = bench->largest;
    /* The smallest block is one element, and a block holds whole elements. */
    bool is_whole = bench->smallest == 0 || (bytes > 0 && bytes % bench->smallest == 0);
    if (is_whole && bytes >= options.smallest && bytes <= largest)
        run_size(bench, comm, (int)bytes);
}

static void run_case(const struct family *family, const struct bench_case *bench) {
    if (bench->needs_one_host && !is_one_host) return;
    MPI_Comm comm;
    int takes_part = !family->is_pairwise || (world_rank < 2 && world_size > 1);
    MPI_Comm_split(MPI_COMM_WORLD, takes_part ? 0 : MPI_UNDEFINED, 0, &comm);
    if (!takes_part) return;
    if (bench->smallest == NO_SIZE)
        run_size(bench, comm, 0);
    else if (options.size_count > 0)
        for (int i = 0; i < options.size_count; i++) run_if_in_range(bench, comm, options.sizes[i]);
    else
        for (long bytes = 0; bytes <= options.largest; bytes = next_size(bytes))
            run_if_in_range(bench, comm, bytes);
    MPI_Comm_free(&comm);
}

static void list_case(const struct family *family, const struct bench_case *bench) {
    if (world_rank == 0) printf("%s %s\n", family->name, bench->name);
}

static int print_help(void) {
    if (world_rank > 0) return 0;
    puts("usage: mpirun -n RANKS sluice_bench [OPTION...] [CASE or FAMILY...]\n\n"
         "  --min SIZE     smallest message, such as 8 or 64k (default 0)\n"
         "  --max SIZE     largest message or buffer, up to 1g (default 64m)\n"
         "  --steps N      sizes for each doubling (default 1)\n"
         "  --sizes LIST   only these sizes, such as 8,32k,2m\n"
         "  --time MS      milliseconds for each size (default 50)\n"
         "  --best         the best batch, not the median\n"
         "  --still        do not write and read the data while timing\n"
         "  --csv          comma-separated output\n"
         "  --list         name the cases, and run nothing\n\n"
         "Families, all by default:");
    for (const struct family *const *family = families; *family; family++)
        printf("  %-14s %s\n", (*family)->name, (*family)->help);
    return 0;
}

static int refuse(const char *word) {
    if (world_rank == 0) fprintf(stderr, "sluice_bench: cannot use \"%s\"; see --help\n", word);
    return USAGE_ERROR;
}

static bool parse_size(const char *text, long minimum, long *size) {
    static const char units[] = "kKmMgG";
    char *end;
    *size = strtol(text, &end, 10);
    const char *unit = *end ? strchr(units, *end) : NULL;
    int shift = unit ? 10 * (int)((unit - units) / 2 + 1) : 0;
    if (end == text || end[unit != NULL] || *size < minimum || *size > 1L << (30 - shift))
        return false;
    *size <<= shift;
    return true;
}

static bool parse_sizes(const char *list) {
    options.size_count = 0;
    do {
        char word[16];
        size_t length = strcspn(list, ",");
        if (length >= sizeof word || options.size_count == MOST_SIZES) return false;
        snprintf(word, sizeof word, "%.*s", (int)length, list);
        if (!parse_size(word, 0, &options.sizes[options.size_count++])) return false;
        list += length;
    } while (*list++);
    return true;
}

/* An exit status, or CONTINUE. */
static int parse_options(int argc, char **argv) {
    static const struct option known[] = {
        {"min", required_argument, NULL, 's'},
        {"max", required_argument, NULL, 'l'},
        {"steps", required_argument, NULL, 'n'},
        {"time", required_argument, NULL, 't'},
        {"sizes", required_argument, NULL, 'z'},
        {"best", no_argument, NULL, 'b'},
        {"still", no_argument, NULL, 'q'},
        {"list", no_argument, NULL, 'i'},
        {"csv", no_argument, NULL, 'c'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    opterr = 0;
    for (int letter; (letter = getopt_long(argc, argv, "h", known, NULL)) != -1;) {
        if (letter == 'h') return print_help();
        options.csv |= letter == 'c';
        options.best |= letter == 'b';
        options.still |= letter == 'q';
        options.list |= letter == 'i';
        if (letter == '?' || (letter == 's' && !parse_size(optarg, 0, &options.smallest)) ||
            (letter == 'l' && !parse_size(optarg, 0, &options.largest)) ||
            (letter == 'n' && !parse_size(optarg, 1, &options.steps)) ||
            (letter == 'z' && !parse_sizes(optarg)) ||
            (letter == 't' && !parse_size(optarg, 0, &options.milliseconds)))
            return refuse(argv[optind - 1]);
    }
    for (int i = optind; i < argc; i++)
        if (!name_is_known(argv[i])) return refuse(argv[i]);
    return CONTINUE;
}

/* Takes the cases that `word` names, or all if it is NULL. */
static void take_cases(const char *word) {
    for (const struct family *const *family = families; *family; family++)
        for (const struct bench_case *bench = (*family)->cases; bench->name; bench++)
            if (!word || case_is_named(*family, bench, word))
                (options.list ? list_case : run_case)(*family, bench);
}

static bool shares_one_host(void) {
    MPI_Comm host;
    int ranks;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &ranks);
    MPI_Comm_free(&host);
    return ranks == world_size;
}

static int run_cases(int count, char **names) {
    is_one_host = shares_one_host();
    if (world_rank == 0 && !options.list) {
        if (world_size == 1)
            fputs("sluice_bench: one rank has nobody to send to; use mpirun -n 2\n", stderr);
        printf(options.csv ? "%s,%s,%s,%s,%s,%s\n" : "%-24s %5s %10s %13s %11s %12s\n", "case",
               "ranks", "bytes", "microseconds", "MB/s", "per_second");
    }
    for (int i = 0; i < count; i++) take_cases(names[i]);
    if (count == 0) take_cases(NULL);
    return 0;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world_size);
    int status = parse_options(argc, argv);
    if (status == CONTINUE) status = run_cases(argc - optind, argv + optind);
    MPI_Finalize();
    return status;
}
