/* A view tiles the file with its filetype. So it is a buffer whose base is the displacement, and a
 * position in the view is an offset in that buffer's packed form. */
#pragma once

#include "io/file.h"

/* Bytes `begin` to `end` of a view. */
struct stretch {
    struct buffer tiles;
    int64_t begin, end;
    bool ascending; /* each byte lies further into the file than the one before */
};

/* Local. On failure there is nothing to release. */
int view_init(struct view *view, int mode, int64_t displacement, struct datatype *etype,
              struct datatype *filetype, const char *representation);
void view_release(struct view *view);

/* Turns a number of etypes into a position. */
int view_position(const struct view *view, int64_t offset, int64_t *position);
int view_stretch(const struct view *view, int64_t position, int64_t size, struct stretch *stretch);
/* The position of the first etype that starts at or past the end of the file. */
int view_end(struct file *file, int64_t *position);

/* Where a position of the stretch lies in the file. */
int64_t stretch_address(const struct stretch *stretch, int64_t position);
/* The first position of an ascending stretch that lies at or past `address`, or else its end. */
int64_t stretch_find(const struct stretch *stretch, int64_t address);
