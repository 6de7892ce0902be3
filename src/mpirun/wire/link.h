/* A stream of messages to a rank or another agent. Sending never blocks: it queues. */
#pragma once

#include "boot/protocol.h"
#include "mpirun/support.h"
#include "mpirun/wire/loop.h"

/* Set the callbacks that are wanted, then open it. Any may close it, and only `ended` may free it.
 */
struct control_link {
    void (*receive)(struct control_link *link, const struct control_message *message,
                    struct reader payload);
    void (*ended)(
        struct control_link *link); /* the other end has gone; the link is closed already */
    /* While this is set, the input is lines of text. */
    void (*receive_line)(struct control_link *link, char *line);
    /* If this is set, the input has a format of its own. It drops from `input` what it takes. */
    void (*receive_bytes)(struct control_link *link);
    /* A newline follows each message, because srun passes on only whole lines. */
    bool ends_lines;

    struct source in, out;
    struct bytes input, output;
    bool was_heard; /* set by any input */
};

/* The descriptors may be the same socket. */
void link_open(struct control_link *link, int in_fd, int out_fd);
void link_close(struct control_link *link);
static inline bool link_is_open(const struct control_link *link) {
    return link->in.is_open;
}

/* Does nothing on a closed link. */
void link_send(struct control_link *link, const struct control_message *message,
               const void *payload);
/* The same for bytes that are not a message. */
void link_write(struct control_link *link, const void *data, size_t size);
/* Handles all that has arrived. */
void link_drain(struct control_link *link);

/* Takes the oldest message out of a queue if it is whole, along with `gap` bytes after it. The
 * payload is valid until the queue is added to. */
bool message_take(struct bytes *queue, size_t gap, struct control_message *message,
                  struct reader *payload);
