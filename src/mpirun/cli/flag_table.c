/* Looks names up in flags.def, and prints it. */
#include "mpirun/cli/flags.h"

#include "mpirun/cli/host_file.h"
#include "mpirun/cli/options.h"
#include "mpirun/cli/pinning.h"
#include "mpirun/cli/policy.h"
#include "mpirun/cli/variables.h"
#include "mpirun/report/output_style.h"
#include "mpirun/report/profile/profile.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#define HEADING(kind, title) ROW(FLAG_HEADING, "", "", title, .number = (kind))
#define STORES(names, values, text, value) ROW(FLAG_STORES, names, values, text, .number = (value))
#define MEANS(names, values, flags) ROW(FLAG_MEANS, names, values, flags, .take = NULL)
#define HARMLESS(names, values, reason) ROW(FLAG_HARMLESS, names, values, reason, .take = NULL)
#define IGNORED(names, values, reason) ROW(FLAG_IGNORED, names, values, reason, .take = NULL)
#define REFUSED(names, values, advice) ROW(FLAG_REFUSED, names, values, advice, .take = NULL)

/* The first pass over the table declares the handlers. */
#define ROW(...)
#define CALLS(names, values, text, handler, ...) FLAG_HANDLER(handler);
#include "mpirun/cli/flags.def"
#undef ROW
#undef CALLS

static const struct flag flags[] = {
#define ROW(...) {__VA_ARGS__},
#define CALLS(names, values, text, ...) ROW(FLAG_CALLS, names, values, text, .take = __VA_ARGS__)
#include "mpirun/cli/flags.def"
};

/* Steps through the names of one kind. Starts zeroed but for `kind`. */
struct cursor {
    enum flag_kind kind;
    bool is_in_kind;
    size_t next_row;
    const struct flag *row;
    const char *names;
    struct word name;
};

static bool cursor_next(struct cursor *cursor) {
    while (!cursor->is_in_kind || !word_next(&cursor->names, " ", &cursor->name)) {
        if (cursor->next_row == LENGTH_OF(flags)) return false;
        cursor->row = &flags[cursor->next_row++];
        cursor->names = cursor->row->names;
        if (cursor->row->treatment == FLAG_HEADING)
            cursor->is_in_kind = cursor->row->number == (int)cursor->kind;
    }
    return true;
}

const struct flag *flag_find(enum flag_kind kind, struct word name, bool may_be_short) {
    /* Among flags, -n and -N differ. */
    int (*compare)(const char *, const char *, size_t) = kind == KIND_FLAG ? strncmp : strncasecmp;
    const struct flag *found = NULL;
    for (struct cursor at = {.kind = kind}; cursor_next(&at);) {
        if (at.name.length < name.length || compare(at.name.start, name.start, name.length) != 0)
            continue;
        if (at.name.length == name.length) return at.row;
        may_be_short &= !found || found == at.row;
        found = at.row;
    }
    return may_be_short && name.length ? found : NULL;
}

const char *flag_nearest(enum flag_kind kind, const char *typed) {
    static struct strings names;
    strings_free(&names);
    struct nearest nearest = {.typed = typed};
    for (struct cursor at = {.kind = kind}; cursor_next(&at);)
        if (at.name.start == at.row->names) strings_add_words(&names, at.row->names, " ");
    for (int i = 0; i < names.count; i++) nearest_consider(&nearest, names.items[i]);
    return nearest.name;
}

int flag_value_count(const struct flag *row) {
    int count = 0;
    const char *values = row->values;
    for (struct word value; word_next(&values, " ", &value);) count += *value.start != '[';
    return count;
}

void flags_print(bool whole_table) {
    static const char *const treatments[] = {"heading",  "works",   "works",  "means",
                                             "harmless", "ignored", "refused"};
    static const char *const kinds[] = {"flag",    "level",    "modifier",  "output",  "display",
                                        "runtime", "host-key", "parameter", "variable"};
    for (const struct flag *row = flags; whole_table && row < flags + LENGTH_OF(flags); row++)
        printf("%s\t%s\t%s\t%s\n", treatments[row->treatment],
               row->treatment == FLAG_HEADING ? kinds[row->number] : row->names, row->values,
               row->text);
    for (struct cursor at = {.kind = KIND_FLAG}; !whole_table && cursor_next(&at);)
        if (at.row->treatment != FLAG_REFUSED)
            printf("%s%.*s\n", at.name.length > 2 ? "--" : "-", at.name.length, at.name.start);
}
