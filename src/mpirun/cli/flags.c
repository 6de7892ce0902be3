/* Carries out the rows of flags.def. */
#include "mpirun/cli/flags.h"

#include "config/parameter_value.h"

#include <stdlib.h>
#include <string.h>

static struct strings notes;
static struct flag_use *queue;
static int queue_length;
static bool is_round_open[] = {
    [ROUND_LAST] = false, [ROUND_AT_ONCE] = true, [ROUND_PARAMETERS] = false};

char *text_keep(const char *format, ...) {
    static struct strings kept;
    return strings_adopt(&kept, text_of_arguments(format));
}

void text_replace(char **field, char *text) {
    free(*field);
    *field = text;
}

char *flag_number(const struct flag_use *use, int minimum, int maximum, int *number) {
    if (text_to_number(use->values[0], minimum, maximum, number)) return NULL;
    return text_format("%s takes a number from %d to %d, not \"%.40s\"", use->name, minimum,
                       maximum, use->values[0]);
}

FLAG_HANDLER(take_switch_on) {
    *use->row->switched = true;
    return NULL;
}

FLAG_HANDLER(take_switch_off) {
    *use->row->switched = false;
    return NULL;
}

/* Keeps the row's word if it has one, or else the flag's value. */
FLAG_HANDLER(take_word) {
    *use->row->kept = use->row->word ? use->row->word : use->values[0];
    return NULL;
}

void flags_note(const char *format, ...) {
    char *sentence = text_of_arguments(format);
    if (!strings_have(&notes, sentence)) strings_add(&notes, sentence);
    free(sentence);
}

void flags_print_notes(bool is_quiet) {
    struct bytes line = {0};
    for (int i = 0; i < notes.count; i++)
        buffer_print(&line, "%s%s", i ? ". " : "", notes.items[i]);
    if (line.size && !is_quiet) note("%s", line.data);
    buffer_free(&line);
    strings_free(&notes);
}

char *flag_object(const struct flag *row, const char *name) {
    if (row->treatment == FLAG_REFUSED)
        return text_format("%s is not supported: %s", name, row->text);
    if (row->treatment == FLAG_IGNORED) flags_note("%s is ignored: %s", name, row->text);
    return NULL;
}

static char *apply_meaning(const struct flag_use *alias) {
    const char *words = alias->row->text;
    for (struct word word; word_next(&words, " ", &word);) {
        int dashes = (int)strspn(word.start, "-");
        struct flag_use use = *alias;
        use.row =
            flag_find(KIND_FLAG, (struct word){word.start + dashes, word.length - dashes}, false);
        for (int i = 0; i < flag_value_count(use.row) && word_next(&words, " ", &word); i++)
            use.values[i] = text_keep(text_keep("%.*s", word.length, word.start), alias->values[0]);
        char *error = flag_apply(&use);
        if (error) return error;
    }
    return NULL;
}

static void check_programs_agree(const struct flag_use *use) {
    for (int i = 0; i < queue_length; i++) {
        const struct flag_use *other = &queue[i];
        if (other->row == use->row && other->app != use->app &&
            strcmp(other->values[0], use->values[0]) != 0)
            flags_note("%s counts for all programs, so %.40s replaces %.40s; "
                       "a rank file can place each program in its own way",
                       use->name, use->values[0], other->values[0]);
    }
}

char *flag_apply(const struct flag_use *use) {
    const struct flag *row = use->row;
    if (row->treatment == FLAG_MEANS) return apply_meaning(use);
    if (is_round_open[row->round] || row->treatment == FLAG_REFUSED)
        return row->take ? row->take(use) : flag_object(row, use->name);
    if (row->is_for_whole_job) check_programs_agree(use);
    queue = grow(queue, queue_length, sizeof *queue);
    queue[queue_length++] = *use;
    return NULL;
}

void flags_run_round(enum flag_round round) {
    is_round_open[round] = true;
    for (int i = 0; i < queue_length; i++) {
        struct flag_use use = queue[i]; /* which may queue more */
        char *error = use.row->round == round ? flag_apply(&use) : NULL;
        if (error) die("%s", error);
    }
}

char *flag_apply_setting(struct flag_use use, const char *value) {
    bool acts_when_off = strcmp(use.row->values, "OFF") == 0;
    if (acts_when_off || !*use.row->values) {
        int64_t is_on = 1;
        if (value && !parameter_parse_switch(value, &is_on))
            return text_format("%s takes true or false, not \"%.40s\"", use.name, value);
        if (acts_when_off ? is_on : !is_on) return NULL;
    } else if (!value && flag_value_count(use.row)) {
        return text_format("%s needs a value after an equals sign", use.name);
    }
    use.values[0] = value;
    /* A queued flag would take effect after those of the command line, which are to win. */
    bool was_open = is_round_open[ROUND_LAST];
    is_round_open[ROUND_LAST] = true;
    char *error = flag_apply(&use);
    is_round_open[ROUND_LAST] = was_open;
    return error;
}

/* A value runs on past a colon, as a time or a path may, unless a directive follows that. */
static int directive_length(const char *text, enum flag_kind kind) {
    int length = (int)strcspn(text, ",:=");
    if (text[length] != '=') return length;
    for (; text[length] && text[length] != ','; length++) {
        const char *next = text + length + 1;
        if (text[length] == ':' &&
            flag_find(kind, (struct word){next, (int)strcspn(next, ",:=")}, false))
            break;
    }
    return length;
}

char *flag_apply_directives(const struct flag_use *flag, enum flag_kind kind) {
    char *error = NULL;
    for (const char *text = flag->values[0]; !error && *(text += strspn(text, ",:"));) {
        int length = directive_length(text, kind), name_length = (int)strcspn(text, ",:=");
        struct flag_use use = *flag;
        use.row = flag_find(kind, (struct word){text, name_length}, true);
        if (!use.row)
            return text_format("%s does not know \"%.*s\"; man mpirun lists its words", flag->name,
                               (int)min64(name_length, 40), text);
        use.name = text_keep("%s %.*s", flag->name, name_length, text);
        const char *value = text_keep("%.*s", length, text) + name_length;
        error = flag_apply_setting(use, *value ? value + 1 : NULL);
        text += length;
    }
    return error;
}
