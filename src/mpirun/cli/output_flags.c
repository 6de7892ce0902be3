/* The flags about the ranks' standard streams. */
#include "mpirun/cli/settings.h"
#include "mpirun/report/output_style.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

FLAG_HANDLER(take_input_ranks) {
    struct job *job = use->job;
    const char *list = use->values[0];
    text_replace(&job->input_ranks, NULL);
    job->input_rank = NO_RANK;
    if (word_is(word_of(list), "none") || text_to_number(list, 0, RANK_LIMIT, &job->input_rank) ||
        job_give_input(job, list))
        return NULL;
    return text_format("%s takes all, none or ranks such as 0,2-5, not \"%.40s\"", use->name, list);
}

FLAG_HANDLER(take_merging) {
    use->job->merges_errors = true;
    return NULL;
}

static char *check_pattern(const struct flag_use *use) {
    for (const char *sign = use->values[0]; (sign = strchr(sign, '%')); sign += 2)
        if (!sign[1] || !strchr(OUTPUT_PATTERN_LETTERS, sign[1]))
            return text_format(
                "%s does not know %%%.1s; it takes %%r for the rank, %%h for the host, %%g for the "
                "job, %%p for the host's number and %%t for the time",
                use->name, sign + 1);
    return NULL;
}

FLAG_HANDLER(take_line_pattern) {
    char *error = check_pattern(use);
    if (!error) output_style.label = use->values[0];
    return error;
}

/* The row's number is the stream's descriptor. */
FLAG_HANDLER(take_file_pattern) {
    char *error = check_pattern(use);
    if (!error)
        output_style.files[use->row->number - 1] =
            (struct output_file){text_copy(use->values[0]), true};
    return error;
}

/* A name in which the user's percent signs stay what they are. */
static void use_files(const char *start, int length, const char *const endings[2]) {
    for (int i = 0; i < 2; i++) {
        struct bytes pattern = {0};
        for (const char *c = start; c < start + length; c++)
            buffer_print(&pattern, *c == '%' ? "%%%c" : "%c", *c);
        buffer_print(&pattern, "%s", endings[i]);
        text_replace(&output_style.files[i].pattern, pattern.storage);
    }
}

FLAG_HANDLER(take_output_folder) {
    static const char *const with_job[] = {"/%j/rank.%R/stdout", "/%j/rank.%R/stderr"};
    static const char *const without_job[] = {"/rank.%R/stdout", "/rank.%R/stderr"};
    const char *folder = use->values[0], *qualifiers = strchrnul(folder, ':');
    int length = (int)(qualifiers - folder);
    if (length == 0) return text_format("%s needs the name of a folder", use->name);
    bool has_job = true;
    for (struct word word; word_next(&qualifiers, ":,", &word);) {
        if (!word_is_in(word, "nocopy,nojobid"))
            return text_format(
                "%s does not know \"%.*s\" after the colon; it takes nocopy and nojobid", use->name,
                (int)min64(word.length, 40), word.start);
        output_style.has_no_copy |= word_is(word, "nocopy");
        has_job &= !word_is(word, "nojobid");
    }
    use_files(folder, length, has_job ? with_job : without_job);
    return NULL;
}

FLAG_HANDLER(take_output_stem) {
    use_files(use->values[0], (int)strlen(use->values[0]),
              (const char *[]){".%j.%R.out", ".%j.%R.err"});
    return NULL;
}

FLAG_HANDLER(take_xml_file) {
    int fd = open(use->values[0], O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (fd < 0 || dup2(fd, STDOUT_FILENO) < 0)
        return text_format("%s cannot write to %s: %s", use->name, use->values[0], strerror(errno));
    close(fd);
    output_style.is_xml = true;
    return NULL;
}

FLAG_HANDLER(take_output_rank) {
    output_style.has_one_rank = true;
    return flag_number(use, 0, RANK_LIMIT, &output_style.only_rank);
}

/* The C library buffers a terminal by lines, and a pipe by blocks. */
FLAG_HANDLER(take_buffering) {
    enum { DEFAULT = -1, NONE, BY_LINES, BY_BLOCKS };
    static const char *const names[] = {"default", "unbuffered", "line_buffered", "fully_buffered"};
    int mode = DEFAULT;
    while (mode <= BY_BLOCKS && !word_is(word_of(use->values[0]), names[mode - DEFAULT])) mode++;
    char *error = mode > BY_BLOCKS ? flag_number(use, DEFAULT, BY_BLOCKS, &mode) : NULL;
    if (error || mode == DEFAULT) return error;
    output_style.is_raw |= mode == NONE;
    return settings_set(use, "iof_use_terminal", mode == BY_BLOCKS ? "0" : "1");
}
