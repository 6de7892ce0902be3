/* A doorbell is a datagram socket with an abstract name: it needs no file, can share an epoll set
 * with the network, and one descriptor rings any number of ranks. A stranger who rings it only
 * causes a poll. */
#include "memory/doorbell.h"

#include "base/cpu.h"
#include "base/error.h"
#include "boot/boot.h"
#include "memory/segment.h"
#include "os/membarrier.h"
#include "os/retry.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* This rank's end of one channel's doorbell. */
struct bell {
    struct poller poller;
    struct watch watch;
    struct timer nap;
    struct engine *engine; /* NULL while it is closed */
};

static struct {
    struct doorbell *all; /* by channel, then by local rank */
    struct bell own[CHANNEL_LIMIT];
} bells;

bool doorbell_needs_fence;

struct doorbell *doorbells_of(const struct engine *engine) {
    return bells.all ? &bells.all[(size_t)engine->index * boot.local_size] : NULL;
}

static struct doorbell *own_doorbell(const struct engine *engine) {
    return &doorbells_of(engine)[boot.local_rank];
}

static void drain(struct watch *watch, uint32_t events) {
    (void)events;
    char ring;
    recv(watch->fd, &ring, 1, MSG_DONTWAIT);
}

static int open_socket(void) {
    return socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

/* A struct sockaddr_un that ends with the name. */
struct bell_address {
    sa_family_t family;
    char name[sizeof bells.all->name];
};

static struct bell_address address_of(const struct doorbell *doorbell) {
    struct bell_address address = {.family = AF_UNIX};
    memcpy(address.name, doorbell->name, sizeof address.name);
    return address;
}

static bool try_ring(int fd, struct doorbell *doorbell) {
    struct bell_address to = address_of(doorbell);
    if (RETRY_TRANSFER(sendto(fd, "", 1, MSG_NOSIGNAL, (struct sockaddr *)&to, sizeof to)) >= 0)
        return true;
    if (errno == ECONNREFUSED)
        atomic_store_explicit(&doorbell->is_out_of_reach, true, memory_order_relaxed);
    return errno != EAGAIN;
}

static void send_ring(struct doorbell *doorbell) {
    if (try_ring(bells.own[0].watch.fd, doorbell)) return;
    /* Unread rings count against their sender's buffer, which a few hundred sleepers fill. */
    int fresh = open_socket();
    if (fresh < 0) return;
    try_ring(fresh, doorbell);
    close(fresh);
}

/* One ring is enough for a sleep, and the writer that clears `asleep` owes it. Acquire: the name.
 * The exchange also puts the writer's stores before the ring. */
static bool take_turn_to_ring(struct doorbell *doorbell) {
    return atomic_exchange_explicit(&doorbell->asleep, 0, memory_order_acq_rel);
}

NOINLINE void doorbell_ring(struct doorbell *doorbell) {
    if (take_turn_to_ring(doorbell)) send_ring(doorbell);
}

void doorbell_batch_add(struct doorbell_batch *batch, struct doorbell *doorbell) {
    if (!doorbell_must_ring(doorbell) || !take_turn_to_ring(doorbell)) return;
    if (batch->count == DOORBELL_BATCH) doorbell_batch_ring(batch);
    batch->taken[batch->count++] = doorbell;
}

void doorbell_batch_ring(struct doorbell_batch *batch) {
    struct bell_address addresses[DOORBELL_BATCH];
    struct mmsghdr rings[DOORBELL_BATCH];
    struct iovec byte = {"", 1};
    for (int i = 0; i < batch->count; i++) {
        addresses[i] = address_of(batch->taken[i]);
        rings[i].msg_hdr =
            (struct msghdr){&addresses[i], sizeof *addresses, &byte, .msg_iovlen = 1};
    }
    /* The call stops at a ring that fails, which is then sent alone, to learn why. */
    for (int at = 0; at < batch->count;) {
        int sent = sendmmsg(bells.own[0].watch.fd, &rings[at], batch->count - at, MSG_NOSIGNAL);
        if (sent > 0) at += sent;
        if (at < batch->count) send_ring(batch->taken[at++]);
    }
    batch->count = 0;
}

/* A full fence, as an operation that ThreadSanitizer can compile. */
void doorbell_fence(void) {
#if defined(__x86_64__)
    __builtin_ia32_mfence();
#else
    __sync_synchronize();
#endif
}

void doorbell_fence_all(void) {
    if (!membarrier(MEMBARRIER_CMD_GLOBAL_EXPEDITED)) doorbell_fence();
}

void doorbell_listen(const struct engine *engine) {
    /* Release: the name. */
    atomic_store_explicit(&own_doorbell(engine)->asleep, 1, memory_order_release);
}

static void end_nap(struct timer *timer) {
    (void)timer;
}

static bool arm(struct poller *poller) {
    enum { NAP_NS = 1000000, STORE_NS = 2000 };
    struct bell *bell = container_of(poller, struct bell, poller);
    if (atomic_load_explicit(&own_doorbell(bell->engine)->is_out_of_reach, memory_order_relaxed))
        timer_start(bell->engine, &bell->nap, NAP_NS);
    doorbell_listen(bell->engine);
    doorbell_fence();
    /* The stores of writers who have just seen this rank awake arrive meanwhile. */
    for (int64_t until_ns = clock_ns() + STORE_NS; clock_ns() < until_ns;) cpu_relax();
    return true;
}

static void disarm(struct poller *poller) {
    struct bell *bell = container_of(poller, struct bell, poller);
    atomic_store_explicit(&own_doorbell(bell->engine)->asleep, 0, memory_order_relaxed);
}

/* The kernel picks the name, so no other process can have taken it. */
int doorbell_open(struct engine *engine) {
    struct bell *bell = &bells.own[engine->index];
    if (!bells.all) return MPI_SUCCESS;
    *bell = (struct bell){.poller = {.arm = arm, .disarm = disarm},
                          .watch = {open_socket(), drain},
                          .nap.fire = end_nap,
                          .engine = engine};
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    socklen_t length = sizeof name;
    int fd = bell->watch.fd;
    if (fd < 0 || bind(fd, (struct sockaddr *)&name, sizeof name.sun_family) ||
        getsockname(fd, (struct sockaddr *)&name, &length))
        return error_raise_errno(MPI_ERR_OTHER, "cannot open the socket that wakes this rank");
    memcpy(own_doorbell(engine)->name, name.sun_path, sizeof bells.all->name);
    poller_add(engine, &bell->poller);
    return watch_set(engine, &bell->watch, EPOLLIN);
}

void doorbell_close(struct engine *engine) {
    struct bell *bell = &bells.own[engine->index];
    if (!bell->engine) return;
    bell->engine = NULL;
    poller_remove(engine, &bell->poller);
    timer_stop(&bell->nap);
    if (bell->watch.fd < 0) return;
    watch_remove(engine, &bell->watch);
    close(bell->watch.fd);
}

static size_t doorbell_count(void) {
    return (size_t)CHANNEL_LIMIT * boot.local_size;
}

/* It has the line after the doorbells. */
_Atomic int64_t *doorbells_waited_ns(void) {
    return bells.all ? (_Atomic int64_t *)&bells.all[doorbell_count()] : NULL;
}

static size_t area_size(void) {
    return (doorbell_count() + 1) * sizeof *bells.all;
}

int doorbells_init(void) {
    if (boot.segment_fd < 0) return MPI_SUCCESS;
    doorbell_needs_fence = !membarrier(MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED);
    return segment_map_area(AREA_DOORBELLS, area_size(), (void **)&bells.all);
}

void doorbells_finalize(void) {
    if (bells.all) segment_unmap(bells.all, area_size());
    bells.all = NULL;
}
