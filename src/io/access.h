/* One call's worth of data on its way between memory and a file. */
#pragma once

#include "io/view.h"

struct io_access {
    struct file *file;
    bool writing;
    struct buffer user;   /* its type is retained */
    struct buffer memory; /* packs to the file's bytes: `user`, or else `converted` */
    char *converted;
    struct view_range range;
    int64_t moved; /* bytes of the range so far, from its beginning */
};

/* Whether the file's mode allows an access with these flags. */
int file_check_mode(const struct file *file, int flags);
int file_check_no_split(const struct file *file);

/* Moves the data with no help from other members. */
int access_move_alone(struct io_access *access);
/* Converts what was read, fills in the status and frees the rest. Passes on `error`. */
int access_finish(struct io_access *access, int error, struct status *status);

enum io_request_form { IO_INDEPENDENT, IO_COLLECTIVE, IO_BLOCKING_COLLECTIVE };

/* Takes the access over, and gives a request for it. A collective one takes part in the exchanges
 * even if `error` says that it has failed, so that no other member is left waiting. */
int io_request_start(struct io_access *access, enum io_request_form form, int error,
                     struct request **request);
/* Waits for such a request, and frees it. */
int io_request_wait(struct request *request, struct status *status);
