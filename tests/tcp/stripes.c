/* `stripes [COMMAND]`: each even rank exchanges large messages with the next, and all print how
 * many bytes each of their sockets has received. Rank 0 then runs COMMAND. The last message goes to
 * a rank that is computing, and its sender finalizes at once, so the goodbye overtakes its chunks.
 */
#include "p2p/messages.h"
#include "pools.h"

#include <arpa/inet.h>
#include <linux/tcp.h>
#include <string.h>
#include <unistd.h>

enum { DESCRIPTORS = 256, AT_ONCE = 3, ROUNDS = 4, LAST = 1500000 };

static void print_socket(int fd) {
    struct sockaddr_in6 name = {0};
    struct tcp_info info;
    char text[INET_ADDRSTRLEN];
    if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) ||
        getpeername(fd, (struct sockaddr *)&name, &(socklen_t){sizeof name}))
        return;
    const void *ipv4 = name.sin6_family == AF_INET
                           ? (void *)&((struct sockaddr_in *)&name)->sin_addr
                           : name.sin6_addr.s6_addr + 12;
    printf("%d from %s %llu\n", world_rank, inet_ntop(AF_INET, ipv4, text, sizeof text),
           (unsigned long long)info.tcpi_bytes_received);
}

static void check_and_free(char *data, int size, int tag) {
    for (int at = 0; at < size; at++)
        if (data[at] != pattern_byte(tag, at)) EXPECT_EQUAL(data[at], pattern_byte(tag, at));
    free(data);
}

static void exchange(int other, int round) {
    const int sizes[AT_ONCE] = {(1 << 20) + round, 70001, 512 << 10};
    MPI_Request requests[AT_ONCE];
    char *data[AT_ONCE];
    for (int i = 0; i < AT_ONCE; i++) {
        data[i] = must_allocate(sizes[i] + 9, 1);
        MPI_Irecv(data[i], sizes[i] + 9, MPI_BYTE, other, i, MPI_COMM_WORLD, &requests[i]);
    }
    for (int i = 0; i < AT_ONCE; i++) send_pattern(sizes[i], other, i, MPI_COMM_WORLD);
    MPI_Waitall(AT_ONCE, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < AT_ONCE; i++) check_and_free(data[i], sizes[i], i);
}

/* A rail opens in the background, and the trunk carries everything until then. */
static void exchange_until_rails_are_open(int other) {
    for (int opened = 0, all_are_open = false; !all_are_open;) {
        struct counting rails = counting_start("tcp_rails_opened");
        exchange(other, 0);
        MPI_Allreduce(&opened, &all_are_open, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
        opened += (int)counting_end(rails);
    }
}

int main(int argc, char **argv) {
    test_begin();
    int other = world_rank ^ 1, is_caller = world_rank % 2 == 0;
    if (is_caller)
        give_go(other);
    else
        await_go(other);
    if (getenv("TEST_AWAITS_RAILS")) exchange_until_rails_are_open(other);
    for (int round = 0; round < ROUNDS; round++) exchange(other, round);
    for (int fd = 0; fd < DESCRIPTORS; fd++) print_socket(fd);
    fflush(stdout);
    if (argc > 1 && world_rank == 0) EXPECT_EQUAL(system(argv[1]), 0);
    if (argc > 1) exchange(other, 0);

    if (is_caller) {
        await_go(other);
        send_pattern(LAST, other, 0, MPI_COMM_WORLD);
    } else {
        MPI_Request request;
        char *data = must_allocate(LAST, 1);
        give_go(other);
        MPI_Probe(other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Irecv(data, LAST, MPI_BYTE, other, 0, MPI_COMM_WORLD, &request);
        usleep(200000);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        check_and_free(data, LAST, 0);
    }
    MPI_Finalize();
    return 0;
}
