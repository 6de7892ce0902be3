#include "mpirun/report/output_style.h"

#include "base/map.h"
#include "mpirun/placement/hosts.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

struct output_style output_style;

/* What patterns need to know of each job, by its number. Output may come after the job is freed. */
static struct job_layout {
    int digits;
    struct rank_map map;
} * layouts;
static int layout_count;
static time_t start_time;

/* The streams whose file ends in an unfinished line. */
static struct map open_lines;

static const char *stream_name(struct stream_id stream) {
    return stream.fd == STDOUT_FILENO ? "stdout" : "stderr";
}

static void expand_letter(struct bytes *text, char letter, struct stream_id stream) {
    static const struct job_layout unknown;
    const struct job_layout *layout =
        stream.job >= 0 && stream.job < layout_count ? &layouts[stream.job] : &unknown;
    int host = stream.rank >= 0 && stream.rank < layout->map.size
                   ? rank_map_host(&layout->map, stream.rank)
                   : 0;
    if (letter == 'r' || letter == 'R')
        buffer_print(text, "%0*d", letter == 'R' ? layout->digits : 1, stream.rank);
    else if (letter == 'g' || letter == 'j')
        buffer_print(text, "%d", stream.job + (letter == 'j'));
    else if (letter == 'p')
        buffer_print(text, "%d", host);
    else if (letter == 't')
        buffer_print(text, "%lld", (long long)(time(NULL) - start_time));
    else
        buffer_print(text, "%s",
                     letter == 'h'   ? hosts[host].name
                     : letter == 's' ? stream_name(stream)
                                     : "%");
}

static void expand(struct bytes *text, const char *pattern, struct stream_id stream) {
    while (*pattern) {
        size_t plain = strcspn(pattern, "%");
        buffer_add(text, pattern, plain);
        pattern += plain;
        if (!*pattern) break;
        expand_letter(text, pattern[1], stream);
        pattern += 2;
    }
}

static void start_line(struct bytes *text, struct stream_id stream) {
    if (output_style.has_times) {
        char date[32];
        strftime(date, sizeof date, "%a %b %e %T %Y", localtime(&(time_t){time(NULL)}));
        buffer_print(text, "%s", date);
    }
    if (output_style.tag || output_style.has_times)
        expand(text, output_style.tag ? output_style.tag : "<%s>:", stream);
    if (output_style.label) expand(text, output_style.label, stream);
}

static void add_element(struct bytes *text, struct stream_id stream, const char *data,
                        const char *end) {
    expand(text, "<%s rank=\"%r\">", stream);
    for (; data < end; data++) {
        const char *entity = *data == '<'   ? "&lt;"
                             : *data == '>' ? "&gt;"
                             : *data == '&' ? "&amp;"
                                            : NULL;
        if (entity)
            buffer_add(text, entity, strlen(entity));
        else if ((unsigned char)*data < ' ')
            buffer_print(text, "&#%03d;", *data);
        else
            buffer_add(text, data, 1);
    }
    expand(text, "</%s>\n", stream);
}

void output_mark_lines(struct bytes *text, struct stream_id stream, struct reader bytes,
                       bool *line_is_open) {
    for (const char *data = bytes.data, *end = data + bytes.size, *next; data < end; data = next) {
        const char *newline = memchr(data, '\n', end - data);
        next = newline ? newline + 1 : end;
        if (output_style.is_xml) {
            add_element(text, stream, data, next);
            continue;
        }
        if (!*line_is_open) start_line(text, stream);
        buffer_add(text, data, next - data);
        *line_is_open = !newline;
    }
}

static const struct output_file *file_of(struct stream_id stream) {
    return &output_style.files[stream.fd != STDOUT_FILENO];
}

static char *path_of(struct stream_id stream) {
    struct bytes path = {0};
    expand(&path, file_of(stream)->pattern, stream);
    buffer_add(&path, "", 1);
    return path.storage;
}

/* The files are opened for each write, since a job may have more than mpirun may hold open. */
static int open_file(char *path, int flags) {
    flags |= O_WRONLY | O_CREAT | O_CLOEXEC;
    int fd = open(path, flags, 0666);
    if (fd >= 0 || errno != ENOENT || !*path) return fd;
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0777);
    }
    return open(path, flags, 0666);
}

static char *make_file(struct stream_id stream) {
    const char *pattern = file_of(stream)->pattern;
    /* A spawned job may share a file with the first. */
    bool is_own = stream.job == 0 || strstr(pattern, "%j") || strstr(pattern, "%g");
    char *path = path_of(stream), *error = NULL;
    int fd = open_file(path, is_own ? O_TRUNC : 0);
    if (fd < 0)
        error =
            text_format("cannot write to %s: %s; keep the output elsewhere", path, strerror(errno));
    else
        close(fd);
    free(path);
    return error;
}

char *output_begin_job(const struct job *job) {
    const struct output_file *files = output_style.files;
    if (!output_style.tag && !output_style.label && !files[0].pattern && !files[1].pattern)
        return NULL;
    if (!start_time) start_time = time(NULL);
    for (; layout_count <= job->number; layout_count++) {
        layouts = grow(layouts, layout_count, sizeof *layouts);
        layouts[layout_count] = (struct job_layout){0};
    }
    struct job_layout *layout = &layouts[job->number];
    layout->digits = snprintf(NULL, 0, "%d", job->size);
    if (!rank_map_load(&layout->map, job->size, job->map.blocks, rank_map_bytes(&job->map)))
        allocated(NULL);

    char *error = NULL;
    for (int fd = STDOUT_FILENO; fd <= (job->merges_errors ? STDOUT_FILENO : STDERR_FILENO); fd++)
        for (int rank = 0; rank < job->size && files[fd - 1].pattern && !error; rank++)
            error = make_file((struct stream_id){job->number, rank, fd});
    return error;
}

int output_keep(struct stream_id stream, struct reader bytes) {
    if (!file_of(stream)->pattern || bytes.size == 0) return 0;
    uint64_t key =
        (uint64_t)stream.job << 32 | (uint64_t)stream.rank << 1 | (stream.fd == STDOUT_FILENO);
    bool was_open = map_get(&open_lines, key), is_open = was_open;
    struct bytes text = {0};
    output_mark_lines(&text, stream, bytes, &is_open);
    if (was_open && !is_open) map_remove(&open_lines, key);
    if (!was_open && is_open && !map_put(&open_lines, key, &open_lines))
        die("out of memory; give the job more");

    char *path = path_of(stream);
    int fd = open_file(path, O_APPEND);
    errno = fd < 0 ? errno : ENOSPC; /* a short write leaves it alone */
    int error = fd < 0 || write(fd, text.data, text.size) != (ssize_t)text.size ? errno : 0;
    if (fd >= 0 && close(fd) < 0 && !error) error = errno;
    free(path);
    buffer_free(&text);
    return error;
}

bool output_is_shown(struct stream_id stream) {
    const struct output_file *file = file_of(stream);
    if (output_style.has_one_rank && stream.rank != output_style.only_rank) return false;
    return !file->pattern || !(file->has_no_copy || output_style.has_no_copy);
}
