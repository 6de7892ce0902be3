#include "mpirun/wire/link.h"

#include "os/retry.h"

#include <unistd.h>

enum { READ_SIZE = 32 << 10, LINE_LIMIT = 64 << 10 };

bool message_take(struct bytes *queue, size_t gap, struct control_message *message,
                  struct reader *payload) {
    if (queue->size < sizeof *message) return false;
    memcpy(message, queue->data, sizeof *message);
    if (message->size > MESSAGE_LIMIT) die_garbled();
    size_t total = sizeof *message + message->size + gap;
    if (queue->size < total) return false;
    *payload = (struct reader){queue->data + sizeof *message, message->size};
    buffer_drop(queue, total);
    return true;
}

static bool deliver_line(struct control_link *link) {
    char *line = link->input.data, *end = memchr(line, '\n', link->input.size);
    if (!end) {
        if (link->input.size > LINE_LIMIT) buffer_drop(&link->input, link->input.size);
        return false;
    }
    *end = '\0';
    buffer_drop(&link->input, end + 1 - line);
    link->receive_line(link, line);
    return true;
}

static bool deliver_message(struct control_link *link) {
    struct control_message message;
    struct reader payload;
    if (!message_take(&link->input, link->ends_lines, &message, &payload)) return false;
    if (link->receive) link->receive(link, &message, payload);
    return true;
}

static bool read_some(struct control_link *link) {
    char chunk[READ_SIZE];
    ssize_t size = RETRY_TRANSFER(read(link->in.fd, chunk, sizeof chunk));
    if (size < 0 && errno == EAGAIN) return false;
    if (size <= 0) {
        link_close(link);
        if (link->ended) link->ended(link);
        return false;
    }
    link->was_heard = true;
    buffer_add(&link->input, chunk, size);
    if (link->receive_bytes) link->receive_bytes(link);
    while (link_is_open(link) && !link->receive_bytes &&
           (link->receive_line ? deliver_line : deliver_message)(link))
        continue;
    return true;
}

/* If the reader has gone, its last words may still be unread, so the input ends the link. */
static void write_some(struct control_link *link) {
    struct source *source = link->out.is_open ? &link->out : &link->in;
    ssize_t size = link->output.size
                       ? RETRY_TRANSFER(write(source->fd, link->output.data, link->output.size))
                       : 0;
    if (size < 0) size = errno == EAGAIN ? 0 : (ssize_t)link->output.size;
    buffer_drop(&link->output, size);
    source->events = (short)((source->events & POLLIN) | (link->output.size ? POLLOUT : 0));
}

static void on_input(struct source *source) {
    struct control_link *link = container_of(source, struct control_link, in);
    if (source->events & POLLOUT) write_some(link);
    read_some(link);
}

static void on_room(struct source *source) {
    write_some(container_of(source, struct control_link, out));
}

void link_open(struct control_link *link, int in_fd, int out_fd) {
    make_nonblocking(in_fd);
    source_open(&link->in, in_fd, POLLIN, on_input);
    if (out_fd == in_fd) return;
    make_nonblocking(out_fd);
    source_open(&link->out, out_fd, 0, on_room);
}

void link_close(struct control_link *link) {
    source_close(&link->in);
    source_close(&link->out);
    buffer_free(&link->input);
    buffer_free(&link->output);
}

void link_send(struct control_link *link, const struct control_message *message,
               const void *payload) {
    if (!link_is_open(link)) return;
    bool was_idle = link->output.size == 0;
    buffer_add(&link->output, message, sizeof *message);
    buffer_add(&link->output, payload, message->size);
    if (link->ends_lines) buffer_add(&link->output, "\n", 1);
    if (was_idle) write_some(link);
}

void link_write(struct control_link *link, const void *data, size_t size) {
    if (!link_is_open(link)) return;
    bool was_idle = link->output.size == 0;
    buffer_add(&link->output, data, size);
    if (was_idle) write_some(link);
}

void link_drain(struct control_link *link) {
    while (link_is_open(link) && read_some(link)) continue;
}
