#include "mpirun/report/check.h"

#include "base/json.h"
#include "base/map.h"
#include "config/parameters.h"
#include "mpirun/report/output.h"
#include "mpirun/report/profile/profile.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Findings with the same problem and the same calls at the same places. */
struct finding_group {
    struct finding_group *next;
    bool is_error;
    char *title, *json;
    long long count;
    struct map ranks; /* the set of those that have reported it, by job and rank */
};

static struct finding_group *groups, **groups_end = &groups;
static struct map by_title;
static char *abort_text; /* the first */

void check_begin(void) {
    if (parameters.mpi_check && *parameters.check_json)
        profile_check_path("--check-json", parameters.check_json);
}

void check_receive(const struct control_message *message, struct reader payload) {
    const char *severity = take_text(&payload), *title = take_text(&payload);
    const char *text = take_text(&payload), *json = take_text(&payload);
    uint64_t key = hash_bytes(0, title, strlen(title));
    struct finding_group *group = map_get(&by_title, key);
    if (!group) {
        group = *groups_end = allocate(1, sizeof *group);
        groups_end = &group->next;
        group->is_error = strcmp(severity, "error") == 0;
        group->title = text_copy(title);
        group->json = text_copy(json);
        allocated(map_put(&by_title, key, group) ? group : NULL);
        output_say("%s", text);
    }
    group->count += message->value;
    uint64_t rank = (uint64_t)(uint32_t)message->job << 32 | (uint32_t)message->rank;
    allocated(map_put(&group->ranks, rank, group) ? group : NULL);
}

void check_note_abort(struct reader payload) {
    if (parameters.mpi_check && !abort_text) abort_text = text_copy(take_text(&payload));
}

void check_list(struct strings *sentences) {
    for (const struct finding_group *group = groups; group; group = group->next)
        strings_print(sentences, "--check found %s: %s.",
                      group->is_error ? "an error" : "a doubtful use", group->title);
}

static int compare_ranks(const void *one, const void *other) {
    uint32_t left = *(const uint32_t *)one, right = *(const uint32_t *)other;
    return (left > right) - (left < right);
}

static void write_ranks(FILE *file, const struct map *set) {
    uint32_t *ranks = allocate(set->count, sizeof *ranks);
    size_t count = 0;
    for (size_t i = 0; i < set->capacity; i++)
        if (set->slots[i].value) ranks[count++] = (uint32_t)set->slots[i].key;
    qsort(ranks, count, sizeof *ranks, compare_ranks);
    for (size_t i = 0; i < count; i++) fprintf(file, "%s%u", i ? ", " : "", ranks[i]);
    free(ranks);
}

static bool write_json(const char *path, int errors, int warnings) {
    FILE *file = fopen(path, "we");
    if (file) {
        fprintf(file, "{\"errors\": %d, \"warnings\": %d, \"abort\": ", errors, warnings);
        json_write_string(file, abort_text);
        fputs(", \"findings\": [", file);
        for (const struct finding_group *group = groups; group; group = group->next) {
            fprintf(file, "\n  {%s, \"count\": %lld, \"ranks\": [", group->json, group->count);
            write_ranks(file, &group->ranks);
            fputs(group->next ? "]}," : "]}\n", file);
        }
        fputs("]}\n", file);
        bool has_failed = ferror(file);
        if (fclose(file) == 0 && !has_failed) return true;
    }
    output_say("mpirun: cannot write the findings to %s: %s", path, strerror(errno));
    return false;
}

bool check_finish(void) {
    int errors = 0, warnings = 0;
    for (const struct finding_group *group = groups; group; group = group->next) {
        errors += group->is_error;
        warnings += !group->is_error;
    }
    if (groups)
        output_say("mpirun: --check found %d error%s and %d warning%s", errors, plural(errors),
                   warnings, plural(warnings));
    for (const struct finding_group *group = groups; group; group = group->next)
        if (group->count > 1)
            output_say("  %lld times on %zu rank%s: %s", group->count, group->ranks.count,
                       plural((int)group->ranks.count), group->title);
    bool wants_json = parameters.mpi_check && *parameters.check_json;
    return (!wants_json || write_json(parameters.check_json, errors, warnings)) && !errors;
}
