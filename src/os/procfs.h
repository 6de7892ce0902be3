/* Small files of the kernel's, and the facts in them about other processes and their connections.
 */
#pragma once

#include "os/address.h"

#include <sys/types.h>

/* Reads the start of the file whose path is formatted, and adds a final zero within `size`. Returns
 * the number of bytes, which is 0 if the file cannot be read. */
PRINTF_LIKE(3) size_t file_read(char *text, size_t size, const char *format, ...);

enum { PROCESS_NAME_SIZE = 16 };

/* The parent of a process, or 0 if it has none in sight. `name` gets the process's own name. */
pid_t procfs_parent(pid_t pid, char name[PROCESS_NAME_SIZE]);

/* The process that traces it, such as a debugger, or 0. */
pid_t procfs_tracer(pid_t pid);

struct tcp_end {
    struct address address;
    unsigned port;
};

struct tcp_facts {
    uid_t owner;
    unsigned unanswered; /* retransmissions and probes since the peer's kernel last answered */
};

/* Looks up a connected socket of any process in this network namespace. False if there is none. */
bool procfs_tcp_socket(struct tcp_end local, struct tcp_end remote, struct tcp_facts *facts);
