/* How a parallel file system spreads a file over its servers. Clients lock a stripe at a time, so
 * two hosts that write parts of one stripe keep taking its lock from each other.
 *
 * Lustre is asked through its kernel interface, which needs no library. Other file systems, GPFS
 * among them, give their unit as the file's block size. These functions block. */
#pragma once

#include <fcntl.h>
#include <stddef.h>
#include <stdint.h>

enum {
    /* The largest page of any host, and Lustre's smallest stripe. */
    LARGEST_PAGE = 64 << 10,
    /* With these flags, Lustre leaves a new file's layout to striping_set(). Others ignore them. */
    OPEN_WITHOUT_LAYOUT = O_NOCTTY | O_ASYNC,
};

struct striping {
    int64_t unit;   /* bytes in a stripe, or 0 for the default or unknown */
    int64_t factor; /* servers that take the stripes in turn; 0 likewise; -1 to ask for all */
};

/* Gives a new file on Lustre its layout, and does nothing to any other. `first_server` may be -1.
 * If Lustre refuses, the file gets the default layout, and this returns -1 with errno set. */
int striping_set(int fd, struct striping wanted, int64_t first_server);
struct striping striping_get(int fd, int64_t block_size);
/* Reads the value of Lustre's attribute lustre.lov. */
struct striping striping_parse(const void *layout, size_t size);
