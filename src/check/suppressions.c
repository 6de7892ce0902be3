#include "check/suppressions.h"

#include "base/error.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LINE_LIMIT = 1024 };

static const char BLANK[] = " \t\r\n";

static struct suppression {
    struct suppression *next;
    unsigned kinds; /* a bit for each */
    char pattern[];
} * suppressions;

static unsigned kinds_named(const char *name) {
    if (strcmp(name, "*") == 0) return ~0U;
    for (int kind = 0; kind < MISTAKE_COUNT; kind++)
        if (strcmp(name, MISTAKES[kind].name) == 0) return 1U << kind;
    return 0;
}

static int refuse_kind(const char *path, int number, const char *name) {
    char names[MISTAKE_COUNT * (sizeof MISTAKES->name + 2)], *end = names;
    for (int kind = 0; kind < MISTAKE_COUNT; kind++)
        end = stpcpy(stpcpy(end, MISTAKES[kind].name), ", ");
    return error_raise(MPI_ERR_ARG, "%s:%d: \"%.40s\" is no kind of finding; use %sor *", path,
                       number, name, names);
}

static int take_line(const char *path, int number, char *line) {
    *strchrnul(line, '#') = '\0';
    char *rest;
    const char *name = strtok_r(line, BLANK, &rest);
    if (!name) return MPI_SUCCESS;
    const char *pattern = strtok_r(NULL, BLANK, &rest);
    unsigned kinds = kinds_named(name);
    if (!kinds) return refuse_kind(path, number, name);
    if (!pattern || strtok_r(NULL, BLANK, &rest))
        return error_raise(MPI_ERR_ARG,
                           "%s:%d: a line has a kind and one pattern, as in \"%s libsolver.so*\"",
                           path, number, name);
    size_t size = strlen(pattern) + 1;
    struct suppression *made = malloc(sizeof *made + size);
    if (!made) return error_no_memory("a suppression");
    *made = (struct suppression){suppressions, kinds};
    memcpy(made->pattern, pattern, size);
    suppressions = made;
    return MPI_SUCCESS;
}

static int take_lines(const char *path, FILE *file) {
    static const char BYTE_ORDER_MARK[] = "\xef\xbb\xbf";
    for (int number = 1, byte = 0; byte != EOF; number++) {
        char line[LINE_LIMIT] = "";
        for (size_t length = 0; (byte = getc(file)) != EOF && byte != '\n'; length++) {
            if (!byte || length == sizeof line - 1)
                return error_raise(MPI_ERR_ARG, "%s:%d: the line is too long, or is not text", path,
                                   number);
            line[length] = (char)byte;
        }
        if (ferror(file)) return error_raise_errno(MPI_ERR_ARG, "cannot read %s", path);
        size_t mark = strlen(BYTE_ORDER_MARK);
        bool has_mark = number == 1 && strncmp(line, BYTE_ORDER_MARK, mark) == 0;
        TRY(take_line(path, number, has_mark ? line + mark : line));
    }
    return MPI_SUCCESS;
}

int suppressions_load(const char *path) {
    FILE *file = fopen(path, "re");
    if (!file) return error_raise_errno(MPI_ERR_ARG, "cannot open the suppression file %s", path);
    int error = take_lines(path, file);
    fclose(file);
    return error;
}

void suppressions_free(void) {
    while (suppressions) {
        struct suppression *next = suppressions->next;
        free(suppressions);
        suppressions = next;
    }
}

bool suppressions_mention(enum mistake kind) {
    for (const struct suppression *each = suppressions; each; each = each->next)
        if (each->kinds >> kind & 1) return true;
    return false;
}

bool suppressions_cover(enum mistake kind, const char *place, const char *module) {
    char stem[LINE_LIMIT]; /* the place without its line or offset */
    snprintf(stem, sizeof stem, "%s", place);
    char *colon = strrchr(stem, ':'), *plus = strrchr(stem, '+');
    char *end = !plus || (colon && colon > plus) ? colon : plus;
    if (end) *end = '\0';
    for (const struct suppression *each = suppressions; each; each = each->next)
        if (each->kinds >> kind & 1 &&
            (!fnmatch(each->pattern, place, 0) || !fnmatch(each->pattern, stem, 0) ||
             !fnmatch(each->pattern, module, 0)))
            return true;
    return false;
}
