/* What a rank and mpirun say to each other.
 *
 * The agent on each host has a listener: a datagram socket with an abstract name, to which every
 * rank also inherits a connection. The name serves a rank whose wrapper closes descriptors, and the
 * descriptor one whose wrapper enters a network namespace. A rank sends the listener a request with
 * one end of a socket pair, and all the rest goes over that pair:
 *
 *   rank:   struct agent_request + socket  ->
 *   agent:  <-  enum join_reply + the host's memfd, then RANK_WELCOME
 *
 * Messages are in the byte order of the hosts, which must agree. */
#pragma once

#include "base/compiler.h"
#include "os/retry.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

/* Both ends must have the same. Raise the last number when a message changes. */
#define PROTOCOL_VERSION SLUICE_VERSION "-10"

/* Holds "job rank descriptor token listener", or RUN_ALONE. */
#define LAUNCHER_VARIABLE "SLUICE_LAUNCHER"
#define RUN_ALONE "none"

#define AGENT_NAME_START "sluice/"

/* mpirun's own PMI and PMIx servers are for other MPI libraries. Sluice knows them by the inode of
 * the PMI socket, which is in this variable, and by the start of the namespace's name. */
#define OWN_PMI_VARIABLE "SLUICE_PMI_SOCKET"
#define PMIX_NAMESPACE_START "sluice-"

enum { TOKEN_LENGTH = 32, AGENT_NAME_SIZE = 64, MESSAGE_LIMIT = 64 << 20 };

enum agent_request_purpose {
    REQUEST_JOIN,
    REQUEST_STATUS,
    REQUEST_JOIN_AS_DESCENDANT, /* a wrapper has cleared the environment: no token, job or rank */
    REQUEST_STATUS_AND_STACKS,
};

/* The first two fields keep their place in every version. */
struct agent_request {
    char token[TOKEN_LENGTH];
    char version[32];
    int32_t purpose, job, rank;
};

enum join_reply {
    JOIN_ACCEPTED = 'W',
    JOIN_PROFILED = 'P', /* welcome, and one more byte brings the memfd of observe/ledger.h */
    JOIN_ALONE = 'A',    /* another process is that rank, so the caller is a child of it */
    JOIN_HELD = 'H',     /* let a debugger attach; another reply follows when the rank may go on */
};

/* `size` bytes of payload follow. A text includes its final zero. */
struct control_message {
    uint32_t size;
    int32_t type;
    int32_t host, job, rank; /* whom it is from or for; a rank leaves them out */
    int32_t value;
};

enum rank_message {
    RANK_WELCOME,         /* to `rank`: struct welcome, a rank map's blocks, the parent's port */
    RANK_FINALIZE,        /* answered by closing the connection */
    RANK_WARNING,         /* topic, text */
    RANK_ABORT,           /* value: exit code; text. Answered by closing the connection. */
    RANK_PUBLISH_ADDRESS, /* the rank's network addresses */
    RANK_LOOKUP_ADDRESS,  /* value: whose */
    RANK_ADDRESS,         /* to a rank: those addresses */
    RANK_STATUS_QUERY,    /* to a rank; value: a serial number */
    RANK_STATUS,          /* value: that number; a row of the wait table, or nothing */
    RANK_PRESENCE,     /* value: whose. To a rank, at any time later: an int32_t enum presence. */
    RANK_SPAWN,        /* texts; see boot/spawn.c */
    RANK_PUBLISH_NAME, /* name, port */
    RANK_LOOKUP_NAME,  /* name, an empty text */
    RANK_FORGET_NAME,  /* name, port */
    RANK_REPLY,        /* to a rank, for the four above; value: 0 if done; a port or a reason */
    RANK_CONNECTION, /* value: 1 if it has met another job, -1 if it has disconnected; that job's id
                      */
    RANK_DEATHS,     /* to a rank: a struct sluice_peer for each further death */
    RANK_LAST_BARRIER, /* it has entered that; to a rank: the barrier is over */
    RANK_FINDING,      /* of the checker. Value: how often; severity, key, text, JSON members. */
    RANK_MESSAGE_COUNT
};

enum presence { PRESENCE_NOT_STARTED, PRESENCE_STARTED, PRESENCE_ENDED };

struct welcome {
    uint64_t job;
    uint8_t secret[32];
    int32_t size, app_number, universe_size, host_cpus, launcher_pid;
    uint32_t map_bytes;
};

/* Containers may share their network, and so abstract names, but not their pids. */
static inline void agent_socket_name(int pid, char name[AGENT_NAME_SIZE]) {
    struct stat pids = {0};
    stat("/proc/self/ns/pid", &pids);
    snprintf(name, AGENT_NAME_SIZE, AGENT_NAME_START "%llu/%d", (unsigned long long)pids.st_ino,
             pid);
}

static inline socklen_t abstract_address(const char *name, struct sockaddr_un *address) {
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    size_t length = (size_t)min64(strlen(name), sizeof address->sun_path - 1);
    memcpy(address->sun_path + 1, name, length);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);
}

enum socket_end { SOCKET_BINDS, SOCKET_CONNECTS };

/* A close-on-exec socket that has taken the abstract name or leads to it; or -1, with errno set. */
static inline int abstract_socket(const char *name, int type, enum socket_end end) {
    struct sockaddr_un address;
    socklen_t size = abstract_address(name, &address);
    int fd = socket(AF_UNIX, type | SOCK_CLOEXEC, 0);
    if (fd < 0 ||
        (end == SOCKET_BINDS ? bind : connect)(fd, (struct sockaddr *)&address, size) == 0)
        return fd;
    close(fd);
    return -1;
}

/* For a socket that blocks. */
static inline bool send_all(int socket, const void *data, size_t size) {
    for (const char *next = data; size > 0;) {
        ssize_t sent = RETRY_TRANSFER(send(socket, next, size, MSG_NOSIGNAL));
        if (sent < 0) return false;
        next += sent;
        size -= sent;
    }
    return true;
}

union ancillary {
    struct cmsghdr alignment;
    char bytes[CMSG_SPACE(sizeof(int)) + CMSG_SPACE(sizeof(struct ucred))];
};

/* Sends a few bytes and, unless it is negative, a descriptor. */
static inline bool send_with_descriptor(int socket, const void *data, size_t size, int fd) {
    union ancillary control = {.bytes = {0}};
    struct iovec part = {(void *)data, size};
    struct msghdr header = {.msg_iov = &part, .msg_iovlen = 1};
    if (fd >= 0) {
        header.msg_control = &control;
        header.msg_controllen = CMSG_SPACE(sizeof fd);
        control.alignment = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(control.bytes + CMSG_LEN(0), &fd, sizeof fd);
    }
    return RETRY_TRANSFER(sendmsg(socket, &header, MSG_NOSIGNAL)) == (ssize_t)size;
}

/* `*fd` is -1 if none came. `sender` is for a socket with SO_PASSCRED, or NULL. */
static inline ssize_t receive_with_descriptor(int socket, void *data, size_t size, int *fd,
                                              struct ucred *sender) {
    union ancillary control;
    struct iovec part = {data, size};
    /* Room for one descriptor exactly: the kernel drops any more. */
    struct msghdr header = {.msg_iov = &part,
                            .msg_iovlen = 1,
                            .msg_control = &control,
                            .msg_controllen =
                                (sender ? CMSG_SPACE(sizeof *sender) : 0) + CMSG_LEN(sizeof *fd)};
    ssize_t received = RETRY_TRANSFER(recvmsg(socket, &header, MSG_CMSG_CLOEXEC));
    *fd = -1;
    if (received < 0) return received;
    for (struct cmsghdr *item = CMSG_FIRSTHDR(&header); item; item = CMSG_NXTHDR(&header, item)) {
        if (item->cmsg_type == SCM_RIGHTS) memcpy(fd, CMSG_DATA(item), sizeof *fd);
        if (item->cmsg_type == SCM_CREDENTIALS && sender)
            memcpy(sender, CMSG_DATA(item), sizeof *sender);
    }
    return received;
}
