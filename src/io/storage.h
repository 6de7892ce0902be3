/* The file system calls. Each suspends the MPI call, retries after a signal, and continues a short
 * read or write. */
#pragma once

#include "io/file.h"

/* Raises the class that fits errno, as: cannot `verb` "`name`". */
int storage_error(const char *verb, const char *name);

/* Drops a prefix such as "nfs:", with which other libraries choose a driver. */
const char *storage_path(const char *name);

int storage_open(struct file *file, int flags, int permissions);
/* Gives a new file the layout that is wanted, and returns the one that the file has. `wanted` is
 * NULL unless the file was opened with OPEN_WITHOUT_LAYOUT. */
struct striping storage_striping(const struct file *file, const struct striping *wanted,
                                 int64_t first_server);
/* Syncs first, if this rank has changed a file that will stay. */
int storage_close(struct file *file);
int storage_size(const struct file *file, int64_t *size);
int storage_resize(struct file *file, int64_t size);
int storage_reserve(struct file *file, int64_t size);
/* Sends this rank's changes to the disk, and lets it see those of others. */
int storage_sync(struct file *file);
/* Call before the reads of an access, so that they see what other hosts have written. */
int storage_revalidate(struct file *file);

/* `*moved` is less than `size` only at the end of the file, or with an error. */
int storage_move(struct file *file, bool writing, int64_t at, char *bytes, int64_t size,
                 int64_t *moved);

/* Working memory. A returned block is kept for the next call, which is spared its page faults. */
struct workspace {
    char *bytes;
    int64_t size;
};

int workspace_take(struct workspace *space, int64_t size);
void workspace_return(struct workspace *space);
/* Call when no file is open. */
void workspace_trim(void);
