#include "mpirun/agent/input.h"

#include "mpirun/report/output.h"
#include "mpirun/wire/tree.h"
#include "os/retry.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    CHUNK_SIZE = 64 << 10,
    WINDOW = 4 * CHUNK_SIZE, /* sent, but not yet taken by a rank */
    /* Of several ranks, some may read much later than others or never, and must not hold them up.
     */
    SHARED_WINDOW = 64 << 20,
    BACKGROUND_RETRY_MS = 200,
};

static bool is_relayed(const struct job *job) {
    return job->input_ranks || rank_map_host(&job->map, job->input_rank) != 0 ||
           isatty(STDIN_FILENO);
}

/* The head's side. */

static struct {
    struct source source;
    struct alarm retry;
    struct destination {
        int host, unacknowledged;
    } * destinations; /* that still want input */
    int count, window;
    bool has_ended;
} relay;

static void relay_update(struct alarm *unused) {
    (void)unused;
    bool has_room = relay.count > 0;
    for (int i = 0; i < relay.count; i++)
        has_room &= relay.destinations[i].unacknowledged < relay.window;
    relay.source.events = !relay.has_ended && has_room ? POLLIN : 0;
}

static void on_input(struct source *source) {
    char chunk[CHUNK_SIZE];
    ssize_t size = RETRY_TRANSFER(read(source->fd, chunk, sizeof chunk));
    if (size < 0 && errno == EAGAIN) return;
    if (size < 0 && errno == EIO && isatty(source->fd)) { /* mpirun is in the background */
        source->events = 0;
        alarm_set(&relay.retry, BACKGROUND_RETRY_MS, relay_update);
        return;
    }
    size = max64(size, 0);
    if (size > 0 && isatty(source->fd)) output_note_echo();
    for (int i = 0; i < relay.count; i++) {
        struct destination *to = &relay.destinations[i];
        send_down((struct control_message){.type = INPUT_BYTES, .host = to->host}, chunk, size);
        to->unacknowledged += (int)size;
    }
    relay.has_ended = size == 0;
    relay_update(NULL);
}

void input_start(const struct job *job) {
    if (job->input_rank == NO_RANK || !is_relayed(job)) return;
    bool *is_listed = allocate(HOST_LIMIT, sizeof *is_listed);
    int end = job->input_ranks ? job->size : job->input_rank + 1;
    for (int rank = job->input_ranks ? 0 : job->input_rank; rank < end; rank++) {
        int host = rank_map_host(&job->map, rank);
        if (is_listed[host] || !job_rank_gets_input(job, rank)) continue;
        is_listed[host] = true;
        relay.destinations = grow(relay.destinations, relay.count, sizeof *relay.destinations);
        relay.destinations[relay.count++] = (struct destination){host, 0};
    }
    free(is_listed);
    relay.window = job->input_ranks ? SHARED_WINDOW : WINDOW;
    source_open(&relay.source, STDIN_FILENO, POLLIN, on_input);
}

void input_acknowledge(int host, int size) {
    for (int i = 0; i < relay.count; i++) {
        struct destination *to = &relay.destinations[i];
        if (to->host != host) continue;
        if (size < 0)
            *to = relay.destinations[--relay.count];
        else
            to->unacknowledged -= (int)min64(size, to->unacknowledged);
        break;
    }
    relay_update(NULL);
}

/* An agent's side. Its ranks share one queue of bytes, which the slowest empties. */

struct input_pipe {
    struct source source;
    struct list node;
    size_t written; /* of the queue */
};

static struct {
    struct list pipes;
    struct bytes bytes;
    bool has_ended;
} feed = {.pipes = LIST_INITIALIZER(feed.pipes)};

static void write_to_rank(struct input_pipe *pipe) {
    size_t left = feed.bytes.size - pipe->written;
    ssize_t size =
        left ? RETRY_TRANSFER(write(pipe->source.fd, feed.bytes.data + pipe->written, left)) : 0;
    if (size < 0 && errno == EAGAIN) size = 0;
    if (size > 0) pipe->written += size;
    pipe->source.events = pipe->written < feed.bytes.size ? POLLOUT : 0;
    if (size >= 0 && (!feed.has_ended || pipe->source.events)) return;
    source_close(&pipe->source);
    list_remove(&pipe->node);
    free(pipe);
}

static void acknowledge(void) {
    size_t taken = feed.bytes.size;
    list_for_each_item (struct input_pipe, pipe, &feed.pipes) taken = min64(taken, pipe->written);
    list_for_each_item (struct input_pipe, pipe, &feed.pipes) pipe->written -= taken;
    buffer_drop(&feed.bytes, taken);
    int value = list_is_empty(&feed.pipes) ? -1 : (int)taken;
    if (value) send_up((struct control_message){.type = INPUT_TAKEN, .value = value}, NULL, 0);
}

static void on_room(struct source *source) {
    write_to_rank(container_of(source, struct input_pipe, source));
    acknowledge();
}

int input_open_for_rank(const struct job *job) {
    if (!is_relayed(job)) return fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0) return -1;
    make_nonblocking(ends[1]);
    struct input_pipe *pipe = allocate(1, sizeof *pipe);
    source_open(&pipe->source, ends[1], 0, on_room);
    list_append(&feed.pipes, &pipe->node);
    return ends[0];
}

void input_feed(struct reader bytes) {
    if (list_is_empty(&feed.pipes)) return;
    buffer_add(&feed.bytes, bytes.data, bytes.size);
    feed.has_ended = bytes.size == 0;
    list_for_each_item (struct input_pipe, pipe, &feed.pipes) write_to_rank(pipe);
    acknowledge();
}
