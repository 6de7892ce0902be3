/* The two-ended copy. The receiver reads chunks from the front of the sender's buffer, and the
 * sender, if it is in MPI, writes chunks from the back, until they meet:
 *
 *   receiver: process_vm_readv -->  [ 0 | 1 | 2 | . . . | n-2 | n-1 ]  <-- process_vm_writev
 *
 * So both cores copy, and the message also arrives while its sender computes. If the kernel refuses
 * a chunk, the message travels in frames instead.
 *
 * Where frames are the faster way (trial.h), the receiver only *offers* them. A sender that is in
 * MPI accepts by claiming the whole message. If it has not done so after a moment, the receiver
 * starts to copy, so it never waits for a sender that has gone to compute. */
#include "transport/sm/copy.h"

#include "boot/boot.h"
#include "config/parameters.h"
#include "os/memory_checker.h"
#include "progress/call.h"

#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    CHUNKS_WANTED = 4,
    SMALLEST_CHUNK = 64 << 10, /* below this the system call's own cost shows */
    LARGEST_CHUNK = 4 << 20,   /* above this other messages would wait long for a poll */
    CHUNK_LIMIT = UINT16_MAX,
    /* With the buffers of both directions, this overflows a core's own cache. One copy then beats
     * two, by more than a trial shows: the pipeline also evicts the program's data. */
    LARGE_EXCHANGE = 768 << 10,
    PATIENCE_NS = 20000, /* for the answer to an offer, from a sender that is silent meanwhile */
    MOST_PATIENCE_NS = 1000000, /* since the frames in a shared ring may be others' */
};

enum reply_word { REPLY_ADDRESS, REPLY_RECORD, REPLY_TURN, REPLY_IS_OFFER };

/* The word that both ends claim chunks in. A record is reused, so a late sender checks the turn. */
union chunk_claims {
    struct {
        uint32_t turn;
        uint16_t front, back; /* chunks in [front, back) are unclaimed */
    };
    uint64_t word;
};

/* The receiver's side of a large message. */
struct direct_copy {
    struct list node; /* in the endpoint's `copies`, unless it travels in frames */
    struct sluice_bulk *bulk;
    struct sm_peer *sender;
    uint64_t remote, chunk_size;
    struct shared_copy *shared; /* `alone`, if the sender does not help */
    struct trial trial;
    bool is_offer, has_arrived;
    /* Of an offer: how far the sender's ring had been read, and since when. */
    position heard;
    int64_t heard_ns, offered_ns;
    struct shared_copy alone;
};

static uint64_t shared_chunk_size(uint64_t size) {
    int64_t wanted = min64(max64(size / CHUNKS_WANTED, SMALLEST_CHUNK), LARGEST_CHUNK);
    return round_up(max64(wanted, size / CHUNK_LIMIT + 1), SMALLEST_CHUNK);
}

static uint16_t chunk_count(uint64_t size, uint64_t chunk_size) {
    return (size + chunk_size - 1) / chunk_size;
}

typedef ssize_t kernel_copy(pid_t, const struct iovec *, unsigned long, const struct iovec *,
                            unsigned long, unsigned long);

static bool move_bytes(kernel_copy *move, struct sm_peer *peer, void *local, uint64_t remote,
                       size_t size) {
    struct iovec here = {local, size}, there = {(void *)(uintptr_t)remote, size};
    /* Acquire: the cookie. */
    pid_t pid = atomic_load_explicit(&peer->inbox->pid, memory_order_acquire);
    if (move(pid, &here, 1, &there, 1, 0) == (ssize_t)size) return true;
    peer->reach = REACH_REFUSED;
    return false;
}

static bool move_chunk(kernel_copy *move, struct sm_peer *peer, struct sluice_bulk *bulk,
                       uint64_t remote, uint64_t chunk_size, uint16_t chunk) {
    uint64_t offset = chunk * chunk_size;
    return move_bytes(move, peer, (char *)bulk->buffer + offset, remote + offset,
                      min64(chunk_size, bulk->size - offset));
}

/* Across namespaces a pid can name another process, so first read a number that only it has. */
static bool can_reach(struct sm_peer *peer) {
    if (peer->reach == REACH_UNKNOWN) {
        uint64_t found = 0;
        bool is_peer =
            peer->sm->copy_is_allowed &&
            atomic_load_explicit(&peer->inbox->pid, memory_order_acquire) &&
            move_bytes(process_vm_readv, peer, &found, peer->inbox->cookie_address, sizeof found) &&
            found == peer->inbox->cookie;
        peer->reach = is_peer ? REACH_GRANTED : REACH_REFUSED;
    }
    return peer->reach == REACH_GRANTED;
}

enum end { FRONT, BACK };

/* Acquire: the sender sees the record as it was reset for this turn. */
static bool claim_chunk(struct shared_copy *shared, uint32_t turn, enum end end, uint16_t *chunk) {
    union chunk_claims before = {.word =
                                     atomic_load_explicit(&shared->claims, memory_order_relaxed)};
    union chunk_claims after;
    do {
        if (before.turn != turn || before.front == before.back) return false;
        after = before;
        *chunk = end == FRONT ? after.front++ : --after.back;
    } while (!atomic_compare_exchange_weak_explicit(&shared->claims, &before.word, after.word,
                                                    memory_order_acquire, memory_order_relaxed));
    return true;
}

static union chunk_claims claims_of(struct shared_copy *shared) {
    return (union chunk_claims){.word =
                                    atomic_load_explicit(&shared->claims, memory_order_relaxed)};
}

static void unlist(struct direct_copy *copy) {
    struct sm_endpoint *sm = copy->sender->sm;
    if (copy->shared != &copy->alone)
        sm->records_in_use &= ~(1ULL << (copy->shared - sm->own_inbox->copies));
    list_remove(&copy->node);
    if (list_is_empty(&sm->copies)) poller_remove(endpoint_engine(sm->endpoint), &sm->copy_poller);
}

static void finish(struct direct_copy *copy) {
    struct sluice_endpoint *endpoint = copy->sender->sm->endpoint;
    copy->has_arrived = !atomic_load_explicit(&copy->shared->failed, memory_order_relaxed);
    unlist(copy);
    if (!copy->has_arrived) copy->sender->reach = REACH_REFUSED;
    endpoint->core->bulk_done(copy->bulk, copy->has_arrived);
}

static bool sender_is_away(struct direct_copy *copy) {
    int64_t now_ns = clock_ns();
    if (!copy->offered_ns) copy->offered_ns = copy->heard_ns = now_ns;
    if (copy->heard != copy->sender->reader->consumed) {
        copy->heard = copy->sender->reader->consumed;
        copy->heard_ns = now_ns;
    }
    return now_ns - copy->heard_ns > PATIENCE_NS || now_ns - copy->offered_ns > MOST_PATIENCE_NS;
}

static bool advance(struct direct_copy *copy) {
    struct shared_copy *shared = copy->shared;
    uint16_t chunk;
    if (copy->is_offer && claims_of(shared).back == 0) { /* the sender has accepted */
        unlist(copy);
        return false;
    }
    if (copy->is_offer && !sender_is_away(copy)) return false;
    if (claim_chunk(shared, claims_of(shared).turn, FRONT, &chunk)) {
        copy->is_offer = false;
        if (copy->sender->reach != REACH_GRANTED ||
            !move_chunk(process_vm_readv, copy->sender, copy->bulk, copy->remote, copy->chunk_size,
                        chunk))
            atomic_store_explicit(&shared->failed, true, memory_order_relaxed);
        return true;
    }
    if (copy->is_offer) return false;
    uint32_t taken_by_sender =
        chunk_count(copy->bulk->size, copy->chunk_size) - claims_of(shared).back;
    /* Acquire: the sender's chunks, and `failed`. */
    if (atomic_load_explicit(&shared->helped, memory_order_acquire) != taken_by_sender)
        return false;
    finish(copy);
    return true;
}

static struct direct_copy *copy_at(struct list *node) {
    return container_of(node, struct direct_copy, node);
}

static bool poll_copies(struct poller *poller) {
    list_for_each (node, &container_of(poller, struct sm_endpoint, copy_poller)->copies) {
        if (advance(copy_at(node))) return true;
    }
    return false;
}

/* Nothing would end a sleep when the patience for an offer runs out. */
static bool has_no_offers(struct poller *poller) {
    list_for_each (node, &container_of(poller, struct sm_endpoint, copy_poller)->copies) {
        if (copy_at(node)->is_offer) return false;
    }
    return true;
}

static struct shared_copy *take_record(struct sm_endpoint *sm, struct direct_copy *copy) {
    _Static_assert(INBOX_COPIES == 64, "`records_in_use` has a bit for each");
    if (sm->must_copy_alone || !~sm->records_in_use) return &copy->alone;
    int record = __builtin_ctzll(~sm->records_in_use);
    sm->records_in_use |= 1ULL << record;
    return &sm->own_inbox->copies[record];
}

static enum sluice_bulk_plan start(struct direct_copy *copy, struct sluice_ticket *reply) {
    struct sm_endpoint *sm = copy->sender->sm;
    uint16_t chunks = chunk_count(copy->bulk->size, copy->chunk_size);
    struct shared_copy *shared = copy->shared =
        chunks > 1 || copy->is_offer ? take_record(sm, copy) : &copy->alone;
    copy->is_offer &= shared != &copy->alone;
    union chunk_claims claims = {{claims_of(shared).turn + 1, 0, chunks}};
    atomic_store_explicit(&shared->helped, 0, memory_order_relaxed);
    atomic_store_explicit(&shared->failed, false, memory_order_relaxed);
    atomic_store_explicit(&shared->claims, claims.word, memory_order_release);

    if (list_is_empty(&sm->copies)) poller_add(endpoint_engine(sm->endpoint), &sm->copy_poller);
    list_append(&sm->copies, &copy->node);
    if (shared == &copy->alone) return SLUICE_BULK_PULL;
    reply->word[REPLY_ADDRESS] = (uintptr_t)copy->bulk->buffer;
    reply->word[REPLY_RECORD] = shared - sm->own_inbox->copies;
    reply->word[REPLY_TURN] = claims.turn;
    reply->word[REPLY_IS_OFFER] = copy->is_offer;
    return copy->is_offer ? SLUICE_BULK_EITHER : SLUICE_BULK_BOTH;
}

/* The pipeline gains only by keeping two cores busy, and the progress thread and the ranks of a
 * crowded host have none to spare. The sender of a message that could have been eager has decided
 * against it already. */
static bool needs_one_copy(const struct sluice_endpoint *endpoint, uint64_t size,
                           uint64_t outgoing) {
    return progress_thread_is_current() || endpoint_engine(endpoint)->is_crowded ||
           size <= endpoint->eager_limit || outgoing >= LARGE_EXCHANGE;
}

enum sluice_bulk_plan copy_receive(struct sluice_link *link, struct sluice_bulk *bulk,
                                   const struct sluice_ticket *exposed,
                                   struct sluice_ticket *reply) {
    struct sm_endpoint *sm = link->endpoint->state;
    struct direct_copy *copy = NULL;
    if (exposed && can_reach(link->state)) {
        copy = sm->spare_copy ? sm->spare_copy : allocate_own_lines(sizeof *copy);
        sm->spare_copy = NULL;
    }
    if (!copy) {
        endpoint_counters(link->endpoint)->sm_pipelined_transfers++;
        return SLUICE_BULK_FRAMES;
    }
    *copy = (struct direct_copy){.bulk = bulk, .sender = link->state, .remote = exposed->word[0]};
    bulk->state = copy;
    /* The later rank of an exchange has its receive matched before it has sent as much itself. */
    uint64_t size = bulk->size, outgoing = max64(sm->exposed_bytes, sm->was_exchange ? size : 0);
    copy->trial = trial_begin(&sm->trials, size, outgoing > 0);
    sm->was_exchange = sm->exposed_sends;
    if (needs_one_copy(link->endpoint, size, outgoing))
        trial_void(&copy->trial);
    else
        copy->is_offer = copy->trial.method == METHOD_PIPELINED && !sm->copy_is_forced;
    /* In an even exchange the sender has as much to read, so chunks would only add system calls. */
    bool is_whole = !copy->is_offer && size <= LARGEST_CHUNK && size <= 2 * outgoing;
    copy->chunk_size = is_whole ? LARGEST_CHUNK : shared_chunk_size(size);
    return start(copy, reply);
}

/* The state of a send is only a mark, by which it is counted. */
void copy_release(struct sluice_endpoint *endpoint, struct sluice_bulk *bulk) {
    struct sm_endpoint *sm = endpoint->state;
    if (bulk->state == sm) {
        /* A send that its receive has cut short leaves a remainder, until the last has ended. */
        sm->exposed_bytes = --sm->exposed_sends ? sm->exposed_bytes - bulk->size : 0;
        return;
    }
    struct direct_copy *copy = bulk->state;
    struct counters *counters = endpoint_counters(endpoint);
    ++*(copy->has_arrived ? &counters->sm_direct_transfers : &counters->sm_pipelined_transfers);
    if (!list_is_empty(&copy->node)) unlist(copy);
    trial_end(&sm->trials, copy->trial, bulk->size);
    free(sm->spare_copy);
    sm->spare_copy = copy;
}

bool copy_expose(struct sluice_link *link, struct sluice_bulk *bulk, struct sluice_ticket *ticket) {
    struct sm_endpoint *sm = link->endpoint->state;
    ticket->word[0] = (uintptr_t)bulk->buffer;
    bulk->state = sm;
    sm->exposed_sends++;
    sm->exposed_bytes += bulk->size;
    sm->was_exchange |= sm->trials.in_flight > 0;
    return sm->copy_is_allowed;
}

/* False if the receiver has started to copy. It orders nothing, since the data goes in frames. */
static bool accept_offer(struct shared_copy *shared, uint32_t turn, uint16_t chunks) {
    union chunk_claims untouched = {{turn, 0, chunks}}, whole = {{turn, 0, 0}};
    return atomic_compare_exchange_strong_explicit(&shared->claims, &untouched.word, whole.word,
                                                   memory_order_relaxed, memory_order_relaxed);
}

bool copy_send(struct sluice_link *link, struct sluice_bulk *bulk,
               const struct sluice_ticket *reply) {
    struct sm_peer *receiver = link->state;
    const struct sm_endpoint *sm = receiver->sm;
    struct shared_copy *shared = &receiver->inbox->copies[reply->word[REPLY_RECORD] % INBOX_COPIES];
    uint32_t turn = reply->word[REPLY_TURN];
    uint64_t chunk_size = shared_chunk_size(bulk->size);
    /* The progress thread leaves the work to the receiver, since the program needs this CPU. */
    bool takes_part = !progress_thread_is_current();
    if (takes_part && reply->word[REPLY_IS_OFFER] &&
        accept_offer(shared, turn, chunk_count(bulk->size, chunk_size)))
        return false;
    uint16_t chunk;
    /* A rank with messages of its own to read does that instead: it leaves them in its cache. */
    while (takes_part && list_is_empty(&sm->copies) && !sm->must_copy_alone &&
           can_reach(receiver) && claim_chunk(shared, turn, BACK, &chunk)) {
        if (!move_chunk(process_vm_writev, receiver, bulk, reply->word[REPLY_ADDRESS], chunk_size,
                        chunk))
            atomic_store_explicit(&shared->failed, true, memory_order_relaxed);
        /* Release: the chunk, and `failed`. */
        atomic_fetch_add_explicit(&shared->helped, 1, memory_order_release);
        doorbell_notify(receiver->doorbell);
    }
    link->endpoint->core->bulk_done(bulk, true);
    return true;
}

void copy_abandon(struct sm_peer *sender) {
    list_for_each (node, &sender->sm->copies) {
        if (copy_at(node)->sender == sender) unlist(copy_at(node));
    }
}

/* Under Yama only ancestors may read a process, unless it names one whose descendants may. The name
 * is the process's, so channel 0 gives it and takes it back. */
static void name_ptracer(const struct sm_endpoint *sm, unsigned long pid) {
    if (sm->endpoint->channel == 0 && boot.launcher_pid) prctl(PR_SET_PTRACER, pid, 0UL, 0UL, 0UL);
}

void copy_open(struct sm_endpoint *sm) {
    const char *mechanism = parameters.btl_sm_single_copy_mechanism;
    list_init(&sm->copies);
    sm->copy_poller = (struct poller){.poll = poll_copies, .arm = has_no_offers};
    sm->copy_is_forced = strcmp(mechanism, "cma") == 0;
    sm->copy_is_allowed =
        strcmp(mechanism, "none") != 0 &&
        getrandom(&sm->cookie, sizeof sm->cookie, GRND_NONBLOCK) == sizeof sm->cookie;
    sm->must_copy_alone = checker_tracks_definedness();
    if (!sm->copy_is_allowed) return;
    name_ptracer(sm, boot.launcher_pid);
    sm->own_inbox->cookie = sm->cookie;
    sm->own_inbox->cookie_address = (uintptr_t)&sm->cookie;
    /* Release: the cookie. */
    atomic_store_explicit(&sm->own_inbox->pid, getpid(), memory_order_release);
}

void copy_close(struct sm_endpoint *sm) {
    if (sm->copy_is_allowed) name_ptracer(sm, 0);
    free(sm->spare_copy);
}
