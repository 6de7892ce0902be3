#include "mpirun/report/output.h"

#include "mpirun/wire/tree.h"
#include "os/retry.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    BACKLOG_LIMIT = 1 << 20, /* unwritten, before the ranks are paused */
    WAITING_LIMIT = 64 << 20,
    HOLD_LIMIT_MS = 3000,
    MPIRUN_ITSELF = -1,
};

/* What a stream has written while another's line was unfinished. */
struct turn {
    struct list node;
    struct stream_id stream;
    struct bytes bytes;
    bool is_last;
};

struct sink {
    struct source source;
    struct bytes backlog;
    bool is_file, is_broken;
    struct list turns;
    size_t waiting_size;
    struct stream_id last;
    bool line_is_open, is_held;
    struct alarm hold_limit;
};

static struct sink sinks[2];
static struct sink *error_sink; /* the first, if both streams go to one place */
static void (*on_failure)(int error);

static bool is_same(struct stream_id a, struct stream_id b) {
    return a.job == b.job && a.rank == b.rank && a.fd == b.fd;
}

static bool is_congested(void) {
    return sinks[0].backlog.size + sinks[1].backlog.size > BACKLOG_LIMIT;
}

/* The descriptor is shared with other processes, so it must stay blocking. A small write after
 * poll() does not block, and so a stalled reader cannot keep mpirun from its signals. */
static void write_backlog(struct source *source) {
    struct sink *sink = container_of(source, struct sink, source);
    struct pollfd room = {.fd = source->fd, .events = POLLOUT};
    while (sink->backlog.size && !sink->is_broken && (sink->is_file || poll(&room, 1, 0) > 0)) {
        size_t size =
            sink->is_file ? sink->backlog.size : (size_t)min64(sink->backlog.size, PIPE_BUF);
        ssize_t written = RETRY_TRANSFER(write(source->fd, sink->backlog.data, size));
        if (written < 0 && errno == EAGAIN) break;
        sink->is_broken = written < 0;
        if (sink->is_broken)
            on_failure(errno);
        else
            buffer_drop(&sink->backlog, written);
    }
    if (sink->is_broken) buffer_free(&sink->backlog);
    source->events = sink->backlog.size ? POLLOUT : 0;
    tree_set_congested(is_congested());
}

static void emit(struct sink *sink, struct stream_id stream, const char *data, size_t size) {
    if (size == 0) return;
    bool is_own = stream.rank == MPIRUN_ITSELF;
    if (sink->line_is_open && !is_same(sink->last, stream) && (is_own || !output_style.is_raw)) {
        buffer_add(&sink->backlog, "\n", 1);
        sink->line_is_open = false;
    }
    /* A new line gets the full time to end. */
    if (!sink->line_is_open || memchr(data, '\n', size - 1)) alarm_cancel(&sink->hold_limit);
    if (is_own)
        buffer_add(&sink->backlog, data, size);
    else
        output_mark_lines(&sink->backlog, stream, (struct reader){data, size}, &sink->line_is_open);
    sink->last = stream;
    sink->is_held = sink->line_is_open && !output_style.is_raw;
}

static struct turn *find_turn(struct sink *sink, struct stream_id stream) {
    list_for_each_item (struct turn, turn, &sink->turns)
        if (is_same(turn->stream, stream)) return turn;
    return NULL;
}

/* While others wait, a stream starts no line that it cannot end, unless that is all it has. */
static void take_turn(struct sink *sink, struct turn *turn) {
    list_remove(&turn->node);
    size_t size = turn->bytes.size;
    const char *newline = size ? memrchr(turn->bytes.data, '\n', size) : NULL;
    if (newline && !list_is_empty(&sink->turns)) size = newline + 1 - turn->bytes.data;
    emit(sink, turn->stream, turn->bytes.data, size);
    buffer_drop(&turn->bytes, size);
    sink->waiting_size -= size;
    if (turn->bytes.size) {
        list_append(&sink->turns, &turn->node);
        return;
    }
    if (turn->is_last && is_same(sink->last, turn->stream)) sink->is_held = false;
    buffer_free(&turn->bytes);
    free(turn);
}

static void on_hold_expired(struct alarm *alarm);

static void advance(struct sink *sink) {
    while (!list_is_empty(&sink->turns)) {
        bool is_taken = sink->is_held && sink->waiting_size < WAITING_LIMIT;
        struct turn *turn = is_taken ? find_turn(sink, sink->last)
                                     : container_of(sink->turns.next, struct turn, node);
        if (!turn) break;
        take_turn(sink, turn); /* NOLINT(clang-analyzer-unix.Malloc): a freed turn is unlisted */
    }
    if (list_is_empty(&sink->turns))
        alarm_cancel(&sink->hold_limit);
    else if (!sink->hold_limit.is_set)
        alarm_set(&sink->hold_limit, HOLD_LIMIT_MS, on_hold_expired);
    write_backlog(&sink->source);
}

/* While output is paused, the rest of the line may well be waiting in the rank's pipe. */
static void on_hold_expired(struct alarm *alarm) {
    struct sink *sink = container_of(alarm, struct sink, hold_limit);
    if (!sink->backlog.size && !is_congested()) sink->is_held = false;
    advance(sink);
}

static void add(struct stream_id stream, const char *data, size_t size) {
    bool is_element = output_style.is_xml && stream.rank != MPIRUN_ITSELF;
    struct sink *sink = stream.fd == STDOUT_FILENO || is_element ? &sinks[0] : error_sink;
    struct turn *turn = find_turn(sink, stream);
    if (!turn) {
        turn = allocate(1, sizeof *turn);
        turn->stream = stream;
        list_append(&sink->turns, &turn->node);
    }
    buffer_add(&turn->bytes, data, size);
    turn->is_last = size == 0;
    sink->waiting_size += size;
    advance(sink);
}

void output_add(int job, int rank, int fd, struct reader bytes) {
    struct stream_id stream = {job, rank, fd};
    int error = output_keep(stream, bytes);
    if (error) on_failure(error);
    if (output_is_shown(stream)) add(stream, bytes.data, bytes.size);
}

static void add_own(int fd, const char *text) {
    size_t length = strlen(text);
    if (length == 0) return;
    char *lines = text_format("%s%s", text, text[length - 1] == '\n' ? "" : "\n");
    if (error_sink)
        add((struct stream_id){.rank = MPIRUN_ITSELF, .fd = fd}, lines, strlen(lines));
    else
        dprintf(fd, "%s", lines);
    free(lines);
}

void output_say(const char *format, ...) {
    char *text = text_of_arguments(format);
    add_own(STDERR_FILENO, text);
    free(text);
}

void output_print(const char *text) {
    add_own(STDOUT_FILENO, text);
}

void output_note_echo(void) {
    if (!isatty(STDOUT_FILENO)) return;
    sinks[0].line_is_open = sinks[0].is_held = false;
    advance(&sinks[0]);
}

void output_init(void (*failed)(int error)) {
    struct stat files[2] = {{0}};
    on_failure = failed;
    for (int i = 0; i < 2; i++) {
        fstat(STDOUT_FILENO + i, &files[i]);
        sinks[i].is_file = S_ISREG(files[i].st_mode);
        list_init(&sinks[i].turns);
        source_open(&sinks[i].source, STDOUT_FILENO + i, 0, write_backlog);
    }
    bool is_shared = files[0].st_dev == files[1].st_dev && files[0].st_ino == files[1].st_ino;
    error_sink = &sinks[is_shared ? 0 : 1];
    if (output_style.is_xml) output_print("<mpirun>");
}

void output_finish(void) {
    for (struct sink *sink = sinks; sink < sinks + 2; sink++) {
        while (!list_is_empty(&sink->turns)) {
            sink->is_held = false;
            advance(sink);
        }
    }
    if (output_style.is_xml) output_print("</mpirun>");
}

bool output_is_written(void) {
    return !sinks[0].backlog.size && !sinks[1].backlog.size;
}
