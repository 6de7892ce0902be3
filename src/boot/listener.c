#include "boot/listener.h"

#include "os/procfs.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

/* An agent opens its listener before it starts a rank, so the descriptor is a low one. */
enum { SEARCHED_DESCRIPTORS = 64 };

/* Whether the socket's peer has the abstract name, or with `is_start` one that starts so. */
static bool leads_to(int fd, const char *name, bool is_start) {
    struct sockaddr_un address, peer;
    socklen_t size = abstract_address(name, &address), peer_size = sizeof peer;
    return getpeername(fd, (struct sockaddr *)&peer, &peer_size) == 0 &&
           (is_start ? peer_size > size : peer_size == size) && memcmp(&peer, &address, size) == 0;
}

static struct agent_socket take_inherited(int fd) {
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    return (struct agent_socket){fd, true};
}

static struct agent_socket connect_by_name(const char *name) {
    return (struct agent_socket){abstract_socket(name, SOCK_DGRAM, SOCKET_CONNECTS), false};
}

struct agent_socket listener_connect(int inherited, const char *name) {
    return leads_to(inherited, name, false) ? take_inherited(inherited) : connect_by_name(name);
}

static int find_inherited(void) {
    struct pollfd files[SEARCHED_DESCRIPTORS];
    for (int fd = 0; fd < SEARCHED_DESCRIPTORS; fd++) files[fd] = (struct pollfd){.fd = fd};
    poll(files, SEARCHED_DESCRIPTORS, 0); /* one call says which of them are open */
    for (int fd = STDERR_FILENO + 1; fd < SEARCHED_DESCRIPTORS; fd++)
        if (!(files[fd].revents & POLLNVAL) && leads_to(fd, AGENT_NAME_START, true)) return fd;
    return -1;
}

struct agent_socket listener_search(void) {
    /* The nearest mpirun comes first: an inherited descriptor may lead to one further out. */
    for (pid_t pid = getppid(), parent; pid > 0; pid = parent) {
        char program[PROCESS_NAME_SIZE], name[AGENT_NAME_SIZE];
        parent = procfs_parent(pid, program);
        if (strncmp(program, "mpi", 3) != 0) continue;
        agent_socket_name(pid, name);
        struct agent_socket socket = connect_by_name(name);
        if (socket.fd >= 0) return socket;
    }
    int fd = find_inherited();
    return fd >= 0 ? take_inherited(fd) : (struct agent_socket){-1, false};
}

void listener_release(struct agent_socket socket) {
    if (socket.fd >= 0 && !socket.is_inherited) close(socket.fd);
}
