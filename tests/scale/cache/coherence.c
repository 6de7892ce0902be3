#include "coherence.h"

#include "cores.h"

#include <stdint.h>
#include <sys/mman.h>

enum { MISSES_IN_FLIGHT = 16, POLLED_WORDS = 16, SET_WORDS = CORE_LIMIT / 64 };

/* An access that hits, with its share of the instructions around it. */
static const double HIT_NS = 0.4;
/* The time that a line needs for each of many readers, where misses overlap. */
static const double SERVICE_NS = 4;

struct line {
    uint64_t holders[SET_WORDS];
    double free_ns;    /* when it can next move */
    double written_ns; /* when its latest store was complete */
    short writer, holder_count;
    bool is_flag; /* it has seen an atomic access, so cores may race for it */
};

/* What a core has under way. */
static struct pipeline {
    double miss_ends_ns[MISSES_IN_FLIGHT];
    unsigned misses;
    double done_ns; /* when all its accesses so far are complete */
    const volatile void *polled[POLLED_WORDS];
} pipelines[CORE_LIMIT];

struct traffic traffic;
bool misses_overlap;

static uintptr_t shared_start, shared_size;
static struct line *lines;

static double later(double a, double b) {
    return a > b ? a : b;
}

void coherence_open(void *shared, size_t size) {
    shared_start = (uintptr_t)shared;
    shared_size = size;
    lines = mmap(NULL, size / LINE_SIZE * sizeof *lines, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (lines == MAP_FAILED) fail("no room for the state of the cache lines: %m");
}

static bool holds(const struct line *line, int number) {
    return line->holders[number / 64] >> number % 64 & 1;
}

static void add_holder(struct line *line) {
    line->holders[core->number / 64] |= UINT64_C(1) << core->number % 64;
    line->holder_count++;
}

/* When this core can start another miss. */
static double miss_begin(void) {
    struct pipeline *pipeline = &pipelines[core->number];
    core->now_ns = later(core->now_ns, pipeline->miss_ends_ns[pipeline->misses % MISSES_IN_FLIGHT]);
    return core->now_ns;
}

static void miss_end(double end_ns, bool core_waits) {
    struct pipeline *pipeline = &pipelines[core->number];
    pipeline->miss_ends_ns[pipeline->misses++ % MISSES_IN_FLIGHT] = end_ns;
    if (core_waits) core->now_ns = end_ns;
}

static void complete_at(double end_ns) {
    pipelines[core->number].done_ns = later(pipelines[core->number].done_ns, end_ns);
}

static enum distance distance_of_source(const struct line *line) {
    int first = core->number - core->number % machine.cores_in[IN_L3];
    for (int other = first; other < first + machine.cores_in[IN_L3]; other++)
        if (holds(line, other)) return IN_L3;
    return distance_between(core->number, line->writer);
}

static void fetch(struct line *line, bool core_waits) {
    enum distance distance = distance_of_source(line);
    traffic.reads[distance]++;
    double start_ns = later(miss_begin(), line->free_ns);
    /* The copy in this L3 may itself still be on its way from the writer. */
    double end_ns =
        later(start_ns + machine.line_ns[distance],
              line->written_ns + machine.line_ns[distance_between(core->number, line->writer)]);
    line->free_ns = misses_overlap ? start_ns + SERVICE_NS : end_ns;
    add_holder(line);
    miss_end(end_ns, core_waits || !misses_overlap);
    complete_at(end_ns);
}

static void invalidate_others(struct line *line, bool core_waits) {
    enum distance farthest = IN_L3;
    for (int word = 0; word < SET_WORDS; word++) {
        for (uint64_t rest = line->holders[word]; rest; rest &= rest - 1) {
            int holder = 64 * word + __builtin_ctzll(rest);
            enum distance distance = distance_between(core->number, holder);
            if (distance > farthest) farthest = distance;
            core_stir(holder);
        }
        line->holders[word] = 0;
    }
    line->holder_count = 0;
    add_holder(line);
    line->writer = (short)core->number;
    traffic.invalidations[farthest]++;
    line->free_ns = later(miss_begin(), line->free_ns) + machine.line_ns[farthest];
    miss_end(line->free_ns, core_waits);
}

/* A word that a core loads again is one that it polls, and it cannot go on without the answer. */
static bool is_polled(const volatile void *word) {
    const volatile void **known =
        &pipelines[core->number].polled[(uintptr_t)word / LINE_SIZE % (POLLED_WORDS - 1)];
    bool is_known = *known == word;
    *known = word;
    return is_known;
}

static void load_flag(struct line *line, const volatile void *word) {
    bool core_waits = is_polled(word);
    core_keep_step();
    /* The value is that of the moment when the line can leave, so a store before then is seen. */
    while (!holds(line, core->number) && line->free_ns > core->now_ns) {
        core->now_ns = line->free_ns;
        core_keep_step();
    }
    if (!holds(line, core->number)) {
        traffic.flags[core->number]++;
        core_stir(core->number);
        fetch(line, core_waits);
    } else if (core_waits && line->writer != core->number) {
        double travel_ns = machine.line_ns[distance_between(core->number, line->writer)];
        core->now_ns = later(core->now_ns, line->written_ns + travel_ns);
    }
}

static bool owns(const struct line *line) {
    return line->holder_count == 1 && holds(line, core->number);
}

static void store(struct line *line, enum access access) {
    if (access == ATOMIC_UPDATE || (line->is_flag && !owns(line))) core_keep_step();
    if (!owns(line)) invalidate_others(line, !misses_overlap && access != PREFETCH_FOR_WRITE);
    if (access == PREFETCH_FOR_WRITE) return;
    /* Stores complete in order, and after the loads before them. */
    complete_at(later(core->now_ns, line->free_ns));
    line->free_ns = line->written_ns = pipelines[core->number].done_ns;
    if (access == ATOMIC_UPDATE || !misses_overlap) coherence_drain();
    core_stir(core->number);
}

static void access_line(struct line *line, const volatile void *address, enum access access) {
    if (!line->holder_count) {
        add_holder(line);
        line->writer = (short)core->number;
    }
    line->is_flag |= access == ATOMIC_READ || access == ATOMIC_WRITE || access == ATOMIC_UPDATE;
    if (access == ATOMIC_READ)
        load_flag(line, address);
    else if (access != READ)
        store(line, access);
    else if (!holds(line, core->number))
        fetch(line, false);
}

static __attribute__((noinline)) void
access_lines(struct line *line, size_t count, const volatile void *address, enum access access) {
    for (struct line *end = line + count; line < end; line++) {
        core->now_ns += HIT_NS;
        access_line(line, address, access);
    }
}

void coherence_access(const volatile void *address, size_t size, enum access access) {
    if (!core || !size) return; /* the library's constructors run before any core does */
    uintptr_t offset = (uintptr_t)address - shared_start;
    size_t count = size <= 16 ? 1 : (offset % LINE_SIZE + size - 1) / LINE_SIZE + 1;
    if (offset >= shared_size)
        core->now_ns += HIT_NS * (double)count;
    else
        access_lines(&lines[offset / LINE_SIZE], (offset % LINE_SIZE + size - 1) / LINE_SIZE + 1,
                     address, access);
}

void coherence_copy_with(int owner, size_t size) {
    enum distance distance = distance_between(core->number, owner);
    long count = (long)((size + LINE_SIZE - 1) / LINE_SIZE);
    /* Either way one of the two reads each line from the other, and the other takes it back. */
    traffic.reads[distance] += count;
    traffic.invalidations[distance] += count;
    core->now_ns +=
        (double)count * machine.line_ns[distance] / (misses_overlap ? MISSES_IN_FLIGHT : 1);
}

void coherence_drain(void) {
    core->now_ns = later(core->now_ns, pipelines[core->number].done_ns);
}
