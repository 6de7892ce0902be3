/* The library as rank 0 of a made-up job of 128,000 ranks, to measure its heap. Rank 0 is the root
 * of every tree, so no rank needs more.
 *
 * Only the launcher and the network are stand-ins. The network drops what is sent, and answers each
 * posted receive: with what that subtree would say in a split, and otherwise with zeros, which the
 * library's own reductions take for "no objection". The host's other ranks are behind it too. */
#include "boot/launcher.h"
#include "coll/algorithms/tree.h"
#include "comm/byte_string.h"
#include "comm/topology.h"
#include "expect.h"
#include "p2p/link.h"
#include "p2p/transfer.h"
#include "progress/call.h"
#include "rma/window.h"
#include "stall/detector.h"
#include "world/world.h"

#include <malloc.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    RANKS_PER_HOST = 128,
    DUPLICATES = 10,
    COLORS = 4,
    HEAP_LIMIT = 1000000,
    FRAME_LIMIT = 1 << 20
};

static int hosts;
static bool is_cyclic, is_splitting;
static struct contact contact;

static int join(void) {
    boot.size = hosts * RANKS_PER_HOST;
    EXPECT(rank_map_add_block(&boot.map, 0, hosts, is_cyclic ? 1 : RANKS_PER_HOST, boot.size));
    boot.job = 1;
    boot.universe_size = boot.size;
    boot.host_cpus = RANKS_PER_HOST;
    boot.segment_fd = memfd_create("segment", MFD_CLOEXEC);
    return MPI_SUCCESS;
}

static int publish_contact(const struct contact *own) {
    contact = *own;
    return MPI_SUCCESS;
}

static int ask_contact(int rank) {
    boot_take_contact(rank, contact.bytes, contact.size);
    return MPI_SUCCESS;
}

const struct launcher stand_in_launcher = {
    .join = join, .publish_contact = publish_contact, .ask_contact = ask_contact};

static enum sluice_open_result network_open(struct sluice_endpoint *endpoint) {
    endpoint->frame_limit = endpoint->eager_limit = FRAME_LIMIT;
    return SLUICE_OPEN_READY;
}

static void network_connect(struct sluice_link *link, const void *address, size_t size) {
    (void)address, (void)size;
    link_of(link)->credit += INT32_MAX; /* nobody will give any back */
}

static void *network_reserve(struct sluice_link *link, const struct sluice_frame *frame) {
    static char dropped[FRAME_LIMIT];
    (void)link, (void)frame;
    return dropped;
}

static void network_commit(struct sluice_link *link) {
    (void)link;
}

/* The message of comm/split_tree.c from a child, whose ranks give rank % COLORS and their rank. */
static struct byte_string describe_subtree(int child) {
    struct tree_position position;
    tree_find_position(boot.size, child, 0, 2, &position);
    struct byte_string message = {0};
    for (int first = child; first < min64(child + COLORS, position.own.end); first++) {
        struct series ranks =
            series_range(first, COLORS, (position.own.end - first + COLORS - 1) / COLORS);
        EXPECT(!byte_string_append(&message, &(uint64_t){first % COLORS}, sizeof(uint64_t)));
        EXPECT(!byte_string_put_series(&message, &ranks) &&
               !byte_string_put_series(&message, &ranks));
    }
    return message;
}

static void answer(struct sluice_endpoint *endpoint, const struct transfer *receive) {
    static char zeros[FRAME_LIMIT];
    uint32_t size = (uint32_t)buffer_size(&receive->data);
    struct byte_string message =
        is_splitting ? describe_subtree(receive->rank) : (struct byte_string){0};
    uint64_t length = message.size; /* a string's length goes ahead of it */
    const void *payload = !is_splitting ? zeros : size == length ? (void *)message.bytes : &length;
    struct sluice_peer name = {boot.job, group_peer(receive->team->remote, receive->rank)};
    struct sluice_frame frame = frame_of(FRAME_EAGER, size, receive->team->context,
                                         pair_of(receive->rank, receive->tag), size);
    endpoint->core->deliver(endpoint->core->link_accept(endpoint, name, NULL, 0), &frame, payload);
    free(message.bytes);
}

/* A window's server waits for any source, and is left waiting. */
static bool network_poll(struct sluice_endpoint *endpoint) {
    struct object *object;
    for (uint32_t index = HANDLE_FIRST_USER; (object = object_next(&index));) {
        struct request *request = container_of(object, struct request, object);
        if (object->kind != OBJECT_REQUEST || !request_is_transfer(request) ||
            request->state != REQUEST_PENDING || transfer_of(request)->phase != PHASE_POSTED ||
            transfer_of(request)->rank <= 0)
            continue;
        answer(endpoint, transfer_of(request));
        return true;
    }
    return false;
}

const struct sluice_transport stand_in_network = {.name = "tcp",
                                                  .open = network_open,
                                                  .connect = network_connect,
                                                  .reserve = network_reserve,
                                                  .commit = network_commit,
                                                  .poll = network_poll};

static void use(struct comm *comm) {
    int lowest;
    EXPECT(!team_lowest(&comm->collectives, 0, &lowest));
}

/* Hosts of 4 x 4 x 8 ranks cut the fewest edges, and the grid's group is a few words. */
static void check_grid(void) {
    int extents[] = {40, 40, 80}, periodic[] = {true, true, true}, crossing = 0;
    struct comm *grid, *plane;
    EXPECT(!cart_create(&comm_world, 3, extents, periodic, true, &grid));
    EXPECT(!cart_sub(grid, (int[]){true, false, true}, &plane));
    use(grid);
    use(plane);
    const struct group *group = grid->messages.group;
    for (int node = 0; node < group->size; node++) {
        for (int d = 2, stride = 1; d >= 0; stride *= extents[d--]) {
            int next = node + ((node / stride + 1) % extents[d] ? 1 : 1 - extents[d]) * stride;
            crossing += rank_map_host(&boot.map, group_peer(group, node)) !=
                        rank_map_host(&boot.map, group_peer(group, next));
        }
    }
    EXPECT_EQUAL(crossing, group->size / 4 + group->size / 4 + group->size / 8);
    EXPECT_EQUAL(plane->messages.size, extents[0] * extents[2]);
    EXPECT(mallinfo2().uordblks < HEAP_LIMIT);
}

/* The rank that reports a deadlock calls on its children in a tree, not on all ranks. */
static void check_report(void) {
    size_t links = channels->links_by_peer.count;
    stall_report_start(FINDING_UNPROVED, NULL, boot.size);
    stall_report_advance();
    EXPECT(channels->links_by_peer.count > links && channels->links_by_peer.count <= links + 9);
}

static void measure(void) {
    /* The heap is then one range that never shrinks, so its size is its peak. */
    EXPECT(mallopt(M_ARENA_MAX, 1) && mallopt(M_MMAP_MAX, 0) && mallopt(M_TOP_PAD, 0) &&
           mallopt(M_TRIM_THRESHOLD, INT32_MAX));
    call_enter("a model", NULL, WHOLE_PROCESS);
    EXPECT(!world_init(MPI_THREAD_SINGLE, NULL));
    struct comm *comm;
    for (int i = 0; i < DUPLICATES; i++) {
        EXPECT(!comm_dup(&comm_world, NULL, &comm));
        use(comm);
    }
    is_splitting = true;
    EXPECT(!comm_split(&comm_world, 0, 0, &comm));
    is_splitting = false;
    EXPECT_EQUAL(comm->messages.size, boot.size / COLORS);
    EXPECT_EQUAL(group_peer(comm->messages.group, comm->messages.size - 1), boot.size - COLORS);
    use(comm);
    struct window *window;
    void *base;
    EXPECT(!window_allocate(4096, 1, NULL, &comm_world, &base, &window));

    struct mallinfo2 heap = mallinfo2();
    printf("%9d  %-9s  %6zu  %7zu  %5zu\n", boot.size, is_cyclic ? "cyclic" : "block",
           heap.uordblks / 1000, heap.arena / 1000, channels->links_by_peer.count);
    fflush(stdout);
    EXPECT(heap.uordblks > 0 && heap.uordblks < HEAP_LIMIT);
    if (hosts > 1000) return; /* working out where the ranks are takes some memory for each host */
    EXPECT(heap.arena < HEAP_LIMIT);
    if (hosts == 1000) check_grid();
    check_report();
}

int main(void) {
    static const int HOST_COUNTS[] = {10, 1000, 1000, 10000};
    setenv("SLUICE_btl", "self,tcp", true);
    puts("Heap of rank 0 with 10 duplicates, a split and a window; 128 ranks to a host; target "
         "1000 kB\n"
         "    ranks  placement      kB  peak kB  links");
    fflush(stdout);
    for (size_t i = 0; i < LENGTH_OF(HOST_COUNTS); i++) {
        is_cyclic = hosts == HOST_COUNTS[i];
        hosts = HOST_COUNTS[i];
        int status = -1;
        if (fork() == 0) {
            measure();
            _exit(0);
        }
        EXPECT(wait(&status) > 0);
        EXPECT_EQUAL(status, 0);
    }
    return 0;
}
