/* Reads the command line. Every flag takes one dash or two, and its value may follow an equals
 * sign. Programs are joined by a colon, or stand on the lines of a file. A flag that is not about
 * one program may stand before any of them. */
#include "mpirun/cli/options.h"

#include "config/parameters.h"
#include "config/typed_text.h"
#include "mpirun/cli/lines.h"
#include "mpirun/cli/pinning.h"
#include "mpirun/cli/policy.h"
#include "mpirun/cli/programs.h"
#include "mpirun/cli/settings.h"
#include "mpirun/report/status.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct options options = {.common_directory = "", .wrapper = ""};

/* The words of the file of programs, with a colon between its lines. Flags point into them. */
static struct {
    struct strings words;
    int *lines; /* of each word */
    char *const *next;
} app_file;

PRINTF_LIKE(1) static _Noreturn void refuse(const char *format, ...) {
    char reason[4096];
    format_arguments(reason, sizeof reason, format);
    if (!app_file.next) die("%s", reason);
    die("%s, line %d: %s", options.app_file, app_file.lines[app_file.next - app_file.words.items],
        reason);
}

/* A shell passes these on as part of a word. */
static void check_for_invisible(const char *word) {
    for (const char *c = word; *c; c++) {
        if (*c == '\r')
            refuse("\"%.*s\" ends with a carriage return; save the script with Unix line endings",
                   (int)min64(c - word, 60), word);
        if (typed_space_length(c))
            refuse("\"%.60s\" has a no-break or invisible space, as text from a web "
                   "page may; type it again",
                   word);
    }
}

/* Word processors turn one hyphen or two into a dash. */
static const char *skip_dashes(const char *word) {
    for (int i = 0; i < 2; i++) word += *word == '-' ? 1 : typed_dash_length(word);
    return word;
}

static bool is_flag(const char *word) {
    return word && skip_dashes(word) > word && strcmp(word, "--") != 0;
}

static _Noreturn void refuse_unknown(const char *word, const char *name) {
    const char *meant = flag_nearest(KIND_FLAG, name);
    if (!meant) refuse("unknown flag %.60s; mpirun --help lists the flags", word);
    refuse("unknown flag %.60s; did you mean %s%s?", word, strlen(meant) > 2 ? "--" : "-", meant);
}

/* Returns the value that is part of the same word, as in --np=4 and -n4, or NULL. */
static const char *find_row(struct flag_use *use) {
    const char *start = skip_dashes(use->name), *sign = strchr(start, '=');
    char *name = text_format("%.*s", (int)strcspn(start, "="), start);
    check_for_invisible(name);
    typed_fix_punctuation(name);
    use->row =
        flag_find(KIND_FLAG, word_of(name), text_starts_with(use->name, "--") && strlen(name) > 3);
    bool is_count = !use->row && *start && strchr("ncN", *start) && start[1] &&
                    !start[1 + strspn(start + 1, "0123456789")];
    if (is_count) use->row = flag_find(KIND_FLAG, (struct word){start, 1}, false);
    if (!use->row) refuse_unknown(use->name, name);
    if (sign && !*use->row->values) refuse("--%s takes no value", name);
    free(name);
    return is_count ? start + 1 : sign ? sign + 1 : NULL;
}

/* Paths, commands and the values of variables are the user's own text, and stay as they are. */
static bool is_free_text(const struct flag *row) {
    static const char *const placeholders[] = {"FILE",    "FOLDER",     "VALUE", "COMMAND",
                                               "PATTERN", "DIRECTIVES", "WHAT"};
    for (size_t i = 0; i < LENGTH_OF(placeholders); i++)
        if (strstr(row->values, placeholders[i])) return true;
    return false;
}

/* Open MPI's -s has no value, and Intel MPI's has the ranks that get standard input. */
static bool is_input_flag(const char *word, const char *next) {
    return strcmp(word, "-s") == 0 && next &&
           (strcmp(next, "all") == 0 || (*next && !next[strspn(next, "0123456789,-")]));
}

/* Open MPI's -d has no value, and that of Cray's PALS has the number of CPUs for each rank. */
static bool is_depth_flag(const char *word, const char *next) {
    return strcmp(word, "-d") == 0 && next && text_to_number(next, 0, INT32_MAX, &(int){0});
}

/* Returns the first word after the flag and its values. */
static char **read_flag(struct job *job, char **words) {
    if (app_file.next) app_file.next = words;
    struct flag_use use = {
        .name = *words++, .strength = FROM_COMMAND_LINE, .job = job, .app = job->app_count - 1};
    use.values[0] = find_row(&use);
    if (is_input_flag(use.name, *words)) use.row = flag_find(KIND_FLAG, word_of("stdin"), false);
    if (is_depth_flag(use.name, *words)) use.row = flag_find(KIND_FLAG, word_of("depth"), false);
    if (strcmp(use.name, "--status") == 0 && *words && strcmp(*words, "--stacks") == 0)
        words = read_flag(job, words); /* it may stand before the process id */
    int count = use.values[0] != NULL, needed = flag_value_count(use.row);
    /* Hydra also takes -env NAME=VALUE. */
    if (!count && strcmp(use.row->values, "VARIABLE VALUE") == 0 && *words && strchr(*words, '=')) {
        const char *both = *words++, *sign = strchr(both, '=');
        use.values[count++] = text_keep("%.*s", (int)(sign - both), both);
        use.values[count++] = sign + 1;
    }
    while (count < needed && *words) use.values[count++] = *words++;
    if (count < needed)
        refuse("%s needs %s", use.name, needed == 1 ? "a value" : "a name and a value");
    for (int i = 0; i < count && !is_free_text(use.row); i++) {
        check_for_invisible(use.values[i]);
        char *plain = text_keep("%s", use.values[i]);
        typed_fix_punctuation(plain);
        use.values[i] = plain;
    }
    char *error = flag_apply(&use);
    if (error) refuse("%s", error);
    return words;
}

static bool is_colon(const char *word) {
    return word && strcmp(word, ":") == 0;
}

/* A line of a file that has only flags goes with the next. */
static char **read_flags(struct job *job, char **words) {
    while (is_flag(*words) || (app_file.next && is_colon(*words)))
        words = is_colon(*words) ? words + 1 : read_flag(job, words);
    return words;
}

static char *take_app_line(void *context, const struct line *line) {
    struct strings words = {0}, *all = context;
    if (all->count && !is_colon(all->items[all->count - 1])) strings_add(&words, ":");
    strings_add_words(&words, line->text, BLANKS);
    for (int i = 0; i < words.count; i++) {
        app_file.lines = grow(app_file.lines, all->count, sizeof *app_file.lines);
        app_file.lines[all->count] = line->number;
        strings_add(all, words.items[i]);
    }
    strings_free(&words);
    return NULL;
}

static char **read_app_file(void) {
    struct strings *words = &app_file.words;
    char *error =
        lines_read("file of programs", options.app_file, LINES_OF_COMMANDS, take_app_line, words);
    if (error) die("%s", error);
    if (!words->count) die("%s names no program", options.app_file);
    if (words->count > 1 && is_colon(words->items[words->count - 1]))
        text_replace(&words->items[--words->count], NULL);
    app_file.next = words->items;
    options.has_read_app_file = true;
    return words->items;
}

/* Returns the colon after the program, or the end. */
static char **read_app(struct job *job, char **words) {
    job_add_app(job);
    words = read_flags(job, words);
    if (options.status_pid) status_print(options.status_pid, options.shows_stacks);
    if (options.app_file && !app_file.next) {
        if (*words) die("the programs are in %s, so leave out %.60s", options.app_file, *words);
        words = read_flags(job, read_app_file());
    }
    struct strings *arguments = &job->apps[job->app_count - 1].arguments;
    if (*words && strcmp(*words, "--") == 0) words++;
    while (*words && !is_colon(*words)) strings_add(arguments, *words++);
    if (arguments->count == 0)
        refuse("no program to run%s; mpirun --help shows how",
               job->app_count == 1 ? "" : " after the colon");
    const char *program = arguments->items[0];
    if (strpbrk(program, "\r\xc2\xe2\xe3\xef") && access(program, F_OK) < 0)
        check_for_invisible(program);
    return words;
}

static struct job *complete_job(struct job *job) {
    settings_load();
    flags_run_round(ROUND_PARAMETERS);
    if (!job->is_adopted) settings_apply_stand_ins(job);
    flags_run_round(ROUND_LAST);
    char *error = policy_complete(job);
    if (!error) error = pinning_complete(job);
    if (error) die("%s", error);
    flags_print_notes(options.is_quiet);
    settings_export();
    programs_complete(job);
    return job;
}

struct job *options_parse(char **arguments) {
    struct job *job = job_create();
    while (*(arguments = read_app(job, arguments))) arguments++;
    return complete_job(job);
}

struct job *options_for_serving(void) {
    struct job *job = job_create();
    job->is_adopted = true;
    job->input_rank = NO_RANK;
    struct app *app = job_add_app(job);
    *app = (struct app){.count = 1, .hosts = text_copy("localhost")};
    strings_add(&app->arguments, "the parent");
    complete_job(job);
    text_replace(&job->rank_file,
                 NULL); /* an inherited one cannot move a process that is running */
    return job;
}
