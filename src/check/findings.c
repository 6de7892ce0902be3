/* Reports. A rank reports a finding when it first makes it, since the job may not live long, and
 * after that only counts it. mpirun groups the reports of all ranks (mpirun/report/check.c). */
#include "base/json.h"
#include "base/report.h"
#include "base/text.h"
#include "boot/agent.h"
#include "check/checker.h"
#include "check/suppressions.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct known_finding {
    int64_t repeats; /* that mpirun has not heard of */
    char *texts;     /* the payload of RANK_FINDING; NULL if the finding is suppressed */
    size_t size;
};

struct finding_parts {
    enum mistake kind;
    const char *problem, *remedy;
    int side_count;
    struct finding_side sides[2];
    char places[2][PLACE_LIMIT];
};

static struct map findings;
static pid_t failed_process; /* this one, if it has had an error that no mpirun knows of */

struct finding_side side_of(const struct call_site *caller, const char *format, ...) {
    struct finding_side side = {.caller = caller};
    format_arguments(side.values, sizeof side.values, format);
    return side;
}

static uint64_t hash_text(uint64_t seed, const char *text) {
    return hash_bytes(seed, text, strlen(text));
}

static uint64_t hash_caller(const struct call_site *caller) {
    return caller ? hash_text(hash_text(caller->offset, caller->module), caller->name) : 0;
}

static const char *severity_of(enum mistake kind) {
    return MISTAKES[kind].is_error ? "error" : "warning";
}

static void write_text(FILE *file, const struct finding_parts *parts) {
    fprintf(file, "sluice: check on %s: %s: %s [%s]\n", report_host_name(),
            severity_of(parts->kind), parts->problem, MISTAKES[parts->kind].name);
    for (int i = 0; i < parts->side_count; i++) {
        const struct finding_side *side = &parts->sides[i];
        fprintf(file, "  rank %d: %s at %s%s%s\n", side->caller->rank, side->caller->name,
                parts->places[i], *side->values ? ": " : "", side->values);
    }
    fprintf(file, "  %s", parts->remedy);
}

static void write_member(FILE *file, const char *name, const char *text) {
    fprintf(file, "\"%s\": ", name);
    json_write_string(file, text);
    fputs(", ", file);
}

static void write_json(FILE *file, const struct finding_parts *parts) {
    write_member(file, "kind", MISTAKES[parts->kind].name);
    write_member(file, "severity", severity_of(parts->kind));
    write_member(file, "problem", parts->problem);
    write_member(file, "remedy", parts->remedy);
    fputs("\"calls\": [", file);
    for (int i = 0; i < parts->side_count; i++) {
        const struct finding_side *side = &parts->sides[i];
        fputs(i ? ", {" : "{", file);
        write_member(file, "call", side->caller->name);
        write_member(file, "place", parts->places[i]);
        write_member(file, "module", side->caller->module);
        write_member(file, "values", side->values);
        fprintf(file, "\"rank\": %d}", side->caller->rank);
    }
    fputc(']', file);
}

/* One line that is the same for like findings, whichever side reports them. */
static void write_title(FILE *file, const struct finding_parts *parts) {
    bool is_swapped = parts->side_count == 2 &&
                      hash_caller(parts->sides[0].caller) > hash_caller(parts->sides[1].caller);
    fputs(parts->problem, file);
    for (int i = 0; i < parts->side_count; i++)
        fprintf(file, "%s %s at %s", i ? " and" : ":", parts->sides[i ^ is_swapped].caller->name,
                parts->places[i ^ is_swapped]);
}

static void announce(struct known_finding *known, struct finding_parts *parts) {
    for (int i = 0; i < parts->side_count; i++) {
        const struct call_site *caller = parts->sides[i].caller;
        caller_describe(caller, parts->places[i]);
        if (suppressions_cover(parts->kind, parts->places[i], caller->module)) return;
    }
    FILE *file = open_memstream(&known->texts, &known->size);
    if (!file) report_no_memory("a finding");
    fprintf(file, "%s%c", severity_of(parts->kind), 0);
    write_title(file, parts);
    fputc(0, file);
    write_text(file, parts);
    fputc(0, file);
    write_json(file, parts);
    fputc(0, file);
    if (fclose(file) != 0) report_no_memory("a finding");
    if (agent_send_finding(1, known->texts, known->size)) return;
    const char *title = strchr(known->texts, 0) + 1;
    fprintf(stderr, "%s\n", strchr(title, 0) + 1);
    if (MISTAKES[parts->kind].is_error) failed_process = getpid();
}

void finding_report(enum mistake kind, const char *problem, struct finding_side first,
                    struct finding_side second, const char *remedy) {
    uint64_t key = hash_text(hash_caller(first.caller) + hash_caller(second.caller), problem);
    struct known_finding *known = map_get(&findings, key);
    if (known) {
        known->repeats++;
        return;
    }
    known = allocate_or_abort(sizeof *known, "a finding");
    if (!map_put(&findings, key, known)) report_no_memory("a finding");
    announce(known, &(struct finding_parts){.kind = kind,
                                            .problem = problem,
                                            .remedy = remedy,
                                            .side_count = second.caller ? 2 : 1,
                                            .sides = {first, second}});
}

void findings_flush(void) {
    map_for_each (struct known_finding, known, &findings) {
        if (!known->texts || !known->repeats) continue;
        agent_send_finding((int)min64(known->repeats, INT32_MAX), known->texts, known->size);
        known->repeats = 0;
    }
}

void findings_finalize(void) {
    findings_flush();
    map_for_each (struct known_finding, known, &findings) free(known->texts);
    map_free_values(&findings);
}

/* Another launcher learns of an error only from the exit status. The priority makes this the last
 * of the library's destructors. */
__attribute__((destructor(101))) static void fail_at_exit(void) {
    if (!failed_process || failed_process != getpid()) return;
    fflush(NULL);
    _exit(1);
}
