/* Two ranks talk, for the tests that look at their network from outside.
 *
 *   talk                  prints each rank's TCP sockets after a first exchange
 *   talk channels COUNT   the same, after an exchange on each of so many more communicators
 *   talk idle COMMAND     then rank 0 runs COMMAND, and both wait for a message that is on its way
 *   talk busy COMMAND     the same, in the middle of a large message
 *   talk slow SECONDS     rank 1 stays out of MPI before the first exchange, and in a large message
 */
#include "pools.h"

#include <netdb.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { LARGE = 32 << 20, DESCRIPTORS = 256 };

static void print_socket(int fd) {
    struct sockaddr_storage name = {0};
    socklen_t size = sizeof name;
    char host[NI_MAXHOST], port[NI_MAXSERV];
    if (getsockname(fd, (struct sockaddr *)&name, &size) != 0) return;
    if (name.ss_family != AF_INET && name.ss_family != AF_INET6) return;
    int is_connected = getpeername(fd, (struct sockaddr *)&name, &size) == 0;
    int listens = 0;
    getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens});
    if (!is_connected && !listens) return; /* the loser of two calls that crossed */
    EXPECT_EQUAL(getnameinfo((struct sockaddr *)&name, size, host, sizeof host, port, sizeof port,
                             NI_NUMERICHOST | NI_NUMERICSERV),
                 0);
    printf("%d %s %s %s\n", world_rank, is_connected ? "peer" : "listens",
           host + (strncmp(host, "::ffff:", 7) == 0 ? 7 : 0), port);
}

static void exchange_on(MPI_Comm comm) {
    int other = 1 - world_rank, heard = -1;
    MPI_Sendrecv(&world_rank, 1, MPI_INT, other, 0, &heard, 1, MPI_INT, other, 0, comm,
                 MPI_STATUS_IGNORE);
    EXPECT_EQUAL(heard, other);
}

static void exchange(void) {
    exchange_on(MPI_COMM_WORLD);
}

static void use_channels(int count) {
    MPI_Comm comms[count];
    for (int i = 0; i < count; i++) MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
    for (int i = 0; i < count; i++) exchange_on(comms[i]);
    for (int i = 0; i < count; i++) MPI_Comm_free(&comms[i]);
}

static void interrupt(const char *mode, const char *argument) {
    if (strcmp(mode, "slow") != 0 && world_rank == 0) EXPECT_EQUAL(system(argument), 0);
    if (strcmp(mode, "slow") == 0 && world_rank == 1) sleep(atoi(argument));
}

static void interrupt_large_message(const char *mode, const char *argument) {
    char *data = must_allocate(LARGE, 1);
    MPI_Request request;
    data[LARGE - 1] = world_rank == 0;
    if (world_rank == 0)
        MPI_Isend(data, LARGE, MPI_BYTE, 1, 1, MPI_COMM_WORLD, &request);
    else
        MPI_Irecv(data, LARGE, MPI_BYTE, 0, 1, MPI_COMM_WORLD, &request);
    exchange();
    interrupt(mode, argument);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_EQUAL(data[LARGE - 1], 1);
    free(data);
}

int main(int argc, char **argv) {
    const char *mode = argc == 3 ? argv[1] : "";
    int more_comms = strcmp(mode, "channels") == 0 ? atoi(argv[2]) : 0;
    test_begin_threads(more_comms ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    struct counting encrypted = counting_start("tcp_links_encrypted");
    if (more_comms) use_channels(more_comms);
    if (strcmp(mode, "slow") == 0) interrupt(mode, argv[2]);
    exchange();
    for (int fd = 0; fd < DESCRIPTORS; fd++) print_socket(fd);
    printf("%d encrypted %lld links\n", world_rank, counting_end(encrypted));
    fflush(stdout);
    if (strcmp(mode, "idle") == 0)
        interrupt(mode, argv[2]);
    else if (*mode && !more_comms)
        interrupt_large_message(mode, argv[2]);
    exchange();
    return test_end();
}
