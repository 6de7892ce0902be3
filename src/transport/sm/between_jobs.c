/* Frames between the ranks of two jobs on one host. They have no segment in common, so each link
 * has a small memfd of its own, with a ring for each direction, and a socket pair:
 *
 *   caller:    greeting + one end of the pair   -->   to the peer's datagram socket
 *   listener:  <--  proof + the memfd                 and from here on over the pair
 *
 * After that the pair only wakes a sleeper, and tells of a farewell or a death. If both ends call
 * at once, the call of the job with the lower id stands. */
#include "transport/sm/between_jobs.h"

#include "base/error.h"
#include "base/list.h"
#include "base/report.h"
#include "boot/protocol.h"
#include "config/parameters.h"
#include "os/address.h"
#include "os/auth.h"
#include "transport/endpoint.h"
#include "transport/sm/pair_ring.h"

#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

enum { WAKE_UP = 'W', FAREWELL = 'F', CALL_AGAIN_NS = 1000000, FRAMES_PER_POLL = 256 };

struct pair_address {
    uint64_t place; /* equal for processes that see the same abstract socket names */
    uint64_t job, number;
};

/* The proofs cover both sockets' random numbers, so they are of no use at any other socket. */
struct pair_greeting {
    uint64_t job, rank, caller_number, listener_number;
    uint8_t proof[AUTH_PROOF_SIZE];
};

struct pair_listener {
    struct sluice_endpoint *endpoint;
    struct pair_address address;
    int fd;
    struct sluice_watch *watch;
    struct list pairs; /* those that have their memory */
};

/* The state of a link. */
struct rank_pair {
    struct list node;
    struct sluice_link *link;
    struct pair_ring *rings; /* two, of which the listener writes the first; NULL until connected */
    struct pair_ring *out, *in;
    uint64_t reserved; /* where the frame in hand ends in `out` */
    bool was_full;     /* a frame was refused since the last sleep */
    bool has_ended;
    int fd; /* -1 until one end has called */
    struct sluice_watch *watch;
    struct sluice_timer *next_call;
    struct pair_greeting greeting; /* this end's */
};

static const size_t TRANSCRIPT_SIZE = offsetof(struct pair_greeting, proof);
static const size_t MEMORY_SIZE = 2 * sizeof(struct pair_ring);

static const struct sluice_core *core_of(const struct rank_pair *pair) {
    return pair->link->endpoint->core;
}

static socklen_t socket_name(uint64_t number, struct sockaddr_un *address) {
    char name[32];
    snprintf(name, sizeof name, "sluice-sm/%016llx", (unsigned long long)number);
    return abstract_address(name, address);
}

static void hang_up(struct rank_pair *pair) {
    if (pair->next_call) core_of(pair)->timer_stop(pair->next_call);
    if (pair->watch) core_of(pair)->unwatch(pair->watch);
    if (pair->fd >= 0) close(pair->fd);
    pair->next_call = NULL;
    pair->watch = NULL;
    pair->fd = -1;
}

/* With no `problem` the peer has said farewell. An `error` of 0 adds nothing to the problem. */
static void end_pair(struct rank_pair *pair, const char *problem, int error) {
    hang_up(pair);
    pair->has_ended = true;
    if (!problem) return core_of(pair)->link_closed(pair->link);
    char cause[256];
    snprintf(cause, sizeof cause, "%s%s%s%s", problem, error ? ": " : "",
             error ? strerror(error) : "",
             error ? "; check ulimit -n, or use the network with --mca btl ^sm" : "");
    core_of(pair)->link_failed(pair->link, cause);
}

static void tell(const struct rank_pair *pair, char news) {
    if (pair->fd >= 0) RETRY_TRANSFER(send(pair->fd, &news, 1, MSG_DONTWAIT | MSG_NOSIGNAL));
}

/* False asks the poll to stop. */
static bool deliver_next(struct rank_pair *pair) {
    struct sluice_frame frame;
    uint64_t end;
    const void *payload = pair_ring_read(pair->in, &frame, &end);
    if (!payload)
        report_fatal(MPI_ERR_INTERN,
                     "the memory shared with rank %d of another job holds no sound frame; check "
                     "both programs for stray writes",
                     pair->link->peer.rank);
    bool go_on = core_of(pair)->deliver(pair->link, &frame, payload);
    if (pair_ring_free(pair->in, end)) tell(pair, WAKE_UP);
    return go_on;
}

static bool map_rings(struct rank_pair *pair, int memory, bool is_caller) {
    void *rings = mmap(NULL, MEMORY_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
    if (rings == MAP_FAILED) return false;
    pair->rings = rings;
    pair->out = &pair->rings[is_caller];
    pair->in = &pair->rings[!is_caller];
    list_append(&((struct pair_listener *)pair->link->endpoint->state)->pairs, &pair->node);
    return true;
}

static void take_calls(void *listener);

static void take_answer(struct rank_pair *pair) {
    uint8_t proof[AUTH_PROOF_SIZE];
    int memory;
    ssize_t size = receive_with_descriptor(pair->fd, proof, sizeof proof, &memory, NULL);
    if (size < 0 && errno == EAGAIN) return;
    if (size != sizeof proof || !auth_check(proof, core_of(pair)->secret(pair->link->peer),
                                            "sm listener", &pair->greeting, TRANSCRIPT_SIZE)) {
        /* A peer that turns this call down in favour of its own has made that one already. */
        hang_up(pair);
        take_calls(pair->link->endpoint->state);
        if (!pair->rings && !pair->has_ended)
            end_pair(pair, "that process has ended, or does not know this one", 0);
    } else if (memory < 0 || !map_rings(pair, memory, true)) {
        end_pair(pair, "cannot map shared memory", memory < 0 ? EMFILE : errno);
    }
    if (memory >= 0) close(memory);
}

static void take_news(void *argument) {
    struct rank_pair *pair = argument;
    if (!pair->rings) return take_answer(pair);
    char news[64];
    ssize_t size = RETRY_TRANSFER(recv(pair->fd, news, sizeof news, MSG_DONTWAIT));
    if (size > 0 ? news[size - 1] != FAREWELL : size < 0 && errno == EAGAIN) return;
    while (pair_ring_has_frame(pair->in)) deliver_next(pair);
    end_pair(pair, size > 0 ? NULL : "that process has ended without MPI_Finalize", 0);
}

static bool use_socket(struct rank_pair *pair, int fd) {
    pair->fd = fd;
    pair->watch = core_of(pair)->watch(pair->link->endpoint, fd, EPOLLIN, take_news, pair);
    return pair->watch;
}

static void call(void *argument) {
    struct rank_pair *pair = argument;
    struct sockaddr_un name;
    socklen_t length = socket_name(pair->greeting.listener_number, &name);
    int ends[2] = {-1, -1}, fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    bool has_called =
        fd >= 0 && connect(fd, (struct sockaddr *)&name, length) == 0 &&
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) == 0 &&
        use_socket(pair, ends[0]) &&
        send_with_descriptor(fd, &pair->greeting, sizeof pair->greeting, ends[1]);
    int error = errno;
    if (fd >= 0) close(fd);
    if (ends[1] >= 0) close(ends[1]);
    pair->next_call = NULL;
    if (has_called) return;
    hang_up(pair);
    /* The kernel queues only so many calls, and so many descriptors, for peers that compute. */
    if (error == EAGAIN || error == ETOOMANYREFS)
        pair->next_call =
            core_of(pair)->timer_start(pair->link->endpoint, CALL_AGAIN_NS, call, pair);
    if (error == ECONNREFUSED)
        end_pair(pair, "that process has ended", 0);
    else if (!pair->next_call)
        end_pair(pair, "cannot call it on this host", error);
}

static void answer(struct rank_pair *pair, const struct pair_greeting *greeting, int fd) {
    uint8_t proof[AUTH_PROOF_SIZE];
    auth_prove(proof, core_of(pair)->secret(pair->link->peer), "sm listener", greeting,
               TRANSCRIPT_SIZE);
    hang_up(pair);
    int memory = use_socket(pair, fd) ? memfd_create("sluice", MFD_CLOEXEC) : -1;
    /* If the caller has just left, the socket will say how. */
    if (memory < 0 || ftruncate(memory, (off_t)MEMORY_SIZE) < 0 ||
        !map_rings(pair, memory, false) ||
        (!send_with_descriptor(fd, proof, sizeof proof, memory) && errno != EPIPE))
        end_pair(pair, "cannot make shared memory", errno);
    if (memory >= 0) close(memory);
}

/* NULL if the call is to be turned down. */
static struct rank_pair *pair_for_call(struct pair_listener *listener,
                                       const struct pair_greeting *greeting, int fd) {
    const struct sluice_core *core = listener->endpoint->core;
    struct sluice_peer caller = {greeting->job, (int32_t)greeting->rank};
    const uint8_t *key = core->secret(caller);
    if (!key || greeting->listener_number != listener->address.number ||
        !auth_check(greeting->proof, key, "sm caller", greeting, TRANSCRIPT_SIZE))
        return NULL;
    if (fd < 0)
        report_fatal(MPI_ERR_OTHER,
                     "out of descriptors for a link to another job; raise ulimit -n");
    /* A caller says nothing more before the answer, unless it has withdrawn. */
    if (RETRY_TRANSFER(recv(fd, &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT)) >= 0) return NULL;
    struct sluice_link *link = core->link_accept(listener->endpoint, caller, NULL, 0);
    struct rank_pair *pair = link ? link->state : NULL;
    if (!pair || pair->rings || pair->has_ended) return NULL;
    return pair->fd >= 0 && core->self.job < caller.job ? NULL : pair;
}

static void take_calls(void *listener) {
    for (;;) {
        struct pair_greeting greeting;
        int fd;
        ssize_t size = receive_with_descriptor(((struct pair_listener *)listener)->fd, &greeting,
                                               sizeof greeting, &fd, NULL);
        if (size < 0) return;
        struct rank_pair *pair =
            size == sizeof greeting ? pair_for_call(listener, &greeting, fd) : NULL;
        if (pair)
            answer(pair, &greeting, fd);
        else if (fd >= 0)
            close(fd);
    }
}

static bool pair_reaches(struct sluice_endpoint *endpoint, const void *address, size_t size) {
    const struct pair_address *own = &((struct pair_listener *)endpoint->state)->address;
    struct pair_address other;
    if (size != sizeof other) return false;
    memcpy(&other, address, size);
    return own->place && other.place == own->place && other.job != own->job;
}

static void pair_connect(struct sluice_link *link, const void *address, size_t size) {
    const struct pair_address *own = &((struct pair_listener *)link->endpoint->state)->address;
    struct rank_pair *pair = link->state = allocate_or_abort(sizeof *pair, "a link");
    *pair = (struct rank_pair){LIST_INITIALIZER(pair->node), link, .fd = -1};
    struct pair_address other;
    if (size != sizeof other) return; /* the peer has called */
    memcpy(&other, address, size);
    pair->greeting = (struct pair_greeting){own->job, (uint64_t)core_of(pair)->self.rank,
                                            own->number, .listener_number = other.number};
    auth_prove(pair->greeting.proof, core_of(pair)->secret(link->peer), "sm caller",
               &pair->greeting, TRANSCRIPT_SIZE);
    call(pair);
}

/* What this end has written stays in the memory until the peer has read it. */
static void pair_disconnect(struct sluice_link *link) {
    struct rank_pair *pair = link->state;
    if (!link->has_failed) tell(pair, FAREWELL);
    hang_up(pair);
    list_remove(&pair->node);
    if (pair->rings) munmap(pair->rings, MEMORY_SIZE);
    free(pair);
}

static void *pair_reserve(struct sluice_link *link, const struct sluice_frame *frame) {
    struct rank_pair *pair = link->state;
    if (!pair->rings) return NULL;
    void *space = pair_ring_reserve(pair->out, frame, &pair->reserved);
    pair->was_full |= !space;
    return space;
}

static void pair_commit(struct sluice_link *link) {
    struct rank_pair *pair = link->state;
    if (pair_ring_commit(pair->out, pair->reserved)) tell(pair, WAKE_UP);
}

/* A pair that stops the poll goes to the end of the list, so that it cannot starve the others. */
static bool pair_poll(struct sluice_endpoint *endpoint) {
    struct list *pairs = &((struct pair_listener *)endpoint->state)->pairs;
    bool busy = false;
    list_for_each (node, pairs) {
        struct rank_pair *pair = container_of(node, struct rank_pair, node);
        for (int i = 0; i < FRAMES_PER_POLL && pair_ring_has_frame(pair->in); i++) {
            busy = true;
            if (deliver_next(pair)) continue;
            list_remove(node);
            list_append(pairs, node);
            return true;
        }
    }
    return busy;
}

static bool pair_arm(struct sluice_endpoint *endpoint) {
    list_for_each (node, &((struct pair_listener *)endpoint->state)->pairs) {
        struct rank_pair *pair = container_of(node, struct rank_pair, node);
        if (!pair_ring_await_frame(pair->in)) return false;
        if (pair->was_full && !pair_ring_await_room(pair->out)) return pair->was_full = false;
    }
    return true;
}

static void pair_close(struct sluice_endpoint *endpoint) {
    struct pair_listener *listener = endpoint->state;
    if (listener->watch) endpoint->core->unwatch(listener->watch);
    if (listener->fd >= 0) close(listener->fd);
    free(listener);
}

static bool start_listening(struct pair_listener *listener) {
    struct sockaddr_un name;
    if (auth_random(&listener->address.number, sizeof listener->address.number)) return false;
    socklen_t length = socket_name(listener->address.number, &name);
    listener->fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener->fd < 0 || bind(listener->fd, (struct sockaddr *)&name, length) < 0) return false;
    listener->watch = listener->endpoint->core->watch(listener->endpoint, listener->fd, EPOLLIN,
                                                      take_calls, listener);
    return listener->watch;
}

static enum sluice_open_result pair_open(struct sluice_endpoint *endpoint) {
    struct pair_listener *listener = endpoint->state = malloc(sizeof *listener);
    if (listener)
        *listener = (struct pair_listener){endpoint,
                                           {address_loopback_id(), .job = endpoint->core->self.job},
                                           .fd = -1,
                                           .pairs = LIST_INITIALIZER(listener->pairs)};
    if (!listener || !start_listening(listener)) {
        snprintf(endpoint->problem, sizeof endpoint->problem,
                 "cannot listen for other jobs on this host: %s; use --mca btl ^sm",
                 strerror(errno));
        if (listener) pair_close(endpoint);
        return SLUICE_OPEN_UNUSABLE;
    }
    memcpy(endpoint->address, &listener->address,
           endpoint->address_size = sizeof listener->address);
    endpoint->frame_limit = PAIR_FRAME_LIMIT;
    endpoint->eager_limit = parameters.btl_sm_eager_limit;
    return SLUICE_OPEN_READY;
}

const struct sluice_transport sm_between_jobs = {
    .version = SLUICE_TRANSPORT_VERSION,
    .size = sizeof(struct sluice_transport),
    .name = "sm",
    .open = pair_open,
    .close = pair_close,
    .reaches = pair_reaches,
    .connect = pair_connect,
    .disconnect = pair_disconnect,
    .reserve = pair_reserve,
    .commit = pair_commit,
    .poll = pair_poll,
    .arm = pair_arm,
};
