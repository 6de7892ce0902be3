#include "rma/mailbox.h"

#include "base/cpu.h"
#include "boot/peer.h"
#include "memory/segment.h"
#include "observe/counters.h"
#include "rma/batch.h"
#include "rma/channel_state.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <unistd.h>

enum {
    SLOTS = 4,
    SLOT_SIZE = 2 * BATCH_LIMIT + CACHE_LINE, /* commands, and then what they fetch */
    SMALLEST_CHUNK = 4096,
    /* An origin waits about as long as a system call takes, and longer if there is more to gain. */
    LEAST_PATIENCE_NS = 1000,
    MOST_PATIENCE_NS = 10000,
    BYTES_PER_NS_OF_PATIENCE = 8,
    LONGEST_PAUSE = 63, /* in offers that are not made */
    SPINS_PER_CLOCK = 64,
};

/* A mailbox's state is 0 if it is free, and otherwise has these parts. */
enum {
    STATE_UNCLAIMED = 0xff, /* the number of slots that are on offer */
    STATE_CHANNEL = 0x7f00, /* the owner's channel_tag() */
    STATE_COPY = 0x8000,    /* the slot holds a kernel_copy, and no commands */
};

/* An operation on one word shares the first cache line with the fields before it. */
struct mailbox {
    _Alignas(PAGE) char padding[MID_PAGE]; /* see base/cpu.h */
    _Atomic uint16_t state;
    _Atomic uint8_t served; /* slots since it was taken; this wraps */
    uint16_t command_count; /* in each slot */
    uint16_t results_start; /* within each slot */
    _Alignas(struct rma_command) char slots[SLOTS][SLOT_SIZE];
};

/* By local rank. The pointer is written under the whole process. */
static struct mailbox *mailboxes;

/* Only the window's channel serves an offer, so its lock lets one thread serve at a time. */
static uint16_t channel_tag(int channel) {
    return (uint16_t)((channel + 1) * (STATE_UNCLAIMED + 1));
}

static void run_slot(const struct mailbox *box, char *slot) {
    const struct rma_command *command = (const void *)slot;
    char *results = slot + box->results_start;
    for (int left = box->command_count; left > 0; left--, command = command_after(command)) {
        for (int64_t r = 0; r < command->count; r++)
            command_apply(command, r, (char *)(uintptr_t)(command->offset + r * command->stride),
                          results);
        if (command->fetch != NO_FETCH) results += command->length * command->count;
    }
}

/* The claim acquires the slot's contents, and the count releases all that running it has done. A
 * process with operations of its own to make would gain nothing by making half of another's copy.
 */
static bool serve_slot(int channel, bool is_idle) {
    struct mailbox *box = &mailboxes[boot.local_rank];
    uint16_t state = atomic_load_explicit(&box->state, memory_order_relaxed);
    do {
        if (likely(!(state & STATE_UNCLAIMED)) || (state & STATE_CHANNEL) != channel_tag(channel) ||
            (state & STATE_COPY && !is_idle))
            return false;
    } while (!atomic_compare_exchange_weak(&box->state, &state, state - 1));
    uint8_t served = atomic_load_explicit(&box->served, memory_order_relaxed);
    char *slot = box->slots[served % SLOTS];
    if (state & STATE_COPY)
        slot[box->results_start] = (char)cross_copy_move(*(struct kernel_copy *)slot);
    else
        run_slot(box, slot);
    atomic_store_explicit(&box->served, served + 1, memory_order_release);
    return true;
}

static bool poll_mailbox(struct poller *poller) {
    int channel = (int)(container_of(poller, struct rma_channel, mailbox_poller) - rma_channels);
    int served = 0;
    while (served < SLOTS && serve_slot(channel, true)) served++;
    return served;
}

void mailbox_serve(const struct window *window) {
    serve_slot(window->object.channel, false);
}

int mailbox_open(struct window *window) {
    struct rma_channel *channel = window_channel_state(window);
    if (!mailboxes)
        TRY(segment_map_area(AREA_MAILBOXES, (size_t)boot.local_size * sizeof *mailboxes,
                             (void **)&mailboxes));
    window->has_mailbox = true;
    channel->mailbox_poller.poll = poll_mailbox;
    if (channel->mailbox_users++ == 0) poller_add(window_engine(window), &channel->mailbox_poller);
    return MPI_SUCCESS;
}

void mailbox_drain(const struct window *window) {
    if (window->has_mailbox) poll_mailbox(&window_channel_state(window)->mailbox_poller);
}

void mailbox_close(struct window *window) {
    struct rma_channel *channel = window_channel_state(window);
    if (!window->has_mailbox) return;
    mailbox_drain(window);
    if (--channel->mailbox_users == 0)
        poller_remove(window_engine(window), &channel->mailbox_poller);
}

void mailboxes_finalize(void) {
    if (mailboxes) segment_unmap(mailboxes, (size_t)boot.local_size * sizeof *mailboxes);
    mailboxes = NULL;
}

/* Where ranks take turns on the CPUs, the target is unlikely to be running. */
bool mailbox_is_promising(const struct window *window, struct target *target) {
    if (target->offers_to_skip == 0) return !window_engine(window)->is_crowded;
    target->offers_to_skip--;
    return false;
}

/* An origin's use of a mailbox. Its chunks are numbered from 0. */
struct mailbox_offer {
    struct window *window;
    struct target *target;
    struct mailbox *box;
    int64_t patience_ns;
    int64_t chunks, offered, served;
};

/* `cost` is the kernel's, in bytes. */
static int64_t patience_for(int64_t cost) {
    return min64(LEAST_PATIENCE_NS + cost / BYTES_PER_NS_OF_PATIENCE, MOST_PATIENCE_NS);
}

/* Acquire: the last owner has read its results. */
static bool offer_begin(struct mailbox_offer *offer, int command_count, int64_t commands_size) {
    int peer = window_peer(offer->window, offer->target->rank);
    struct mailbox *box = offer->box = &mailboxes[peer_local_rank(peer)];
    if (!atomic_compare_exchange_strong(&box->state, &(uint16_t){0},
                                        channel_tag(offer->window->object.channel)))
        return false;
    atomic_store_explicit(&box->served, 0, memory_order_relaxed);
    box->command_count = (uint16_t)command_count;
    box->results_start = (uint16_t)commands_size;
    return true;
}

static void offer_slot(struct mailbox_offer *offer, uint16_t kind) {
    atomic_fetch_add_explicit(&offer->box->state, kind + 1, memory_order_release);
    offer->offered++;
}

static bool offer_is_answered(const struct mailbox_offer *offer) {
    return atomic_load_explicit(&offer->box->served, memory_order_acquire) !=
           (uint8_t)offer->served;
}

/* A process that nobody has reaped still takes a signal, so that test alone is not enough in a job
 * that goes on after a death. */
static bool has_died(const struct mailbox_offer *offer) {
    int peer = window_peer(offer->window, offer->target->rank);
    return segment_user_is_gone(peer_local_rank(peer)) ||
           (kill(offer->target->pid, 0) && errno == ESRCH);
}

/* Waits until the next chunk has been served, or is known never to be. It cannot use wait_until(),
 * since a poll may be what has called it. Once the rest is withdrawn, it waits only for a target
 * that is in the midst of a copy, so the target's death is all that it must look out for. */
static bool offer_await(struct mailbox_offer *offer) {
    int channel = offer->window->object.channel;
    for (int64_t due = 0, spins = 1; !offer_is_answered(offer); spins++) {
        if (offer->patience_ns && (serve_slot(channel, false) || spins % SPINS_PER_CLOCK)) continue;
        int64_t now = clock_ns();
        if (!due) due = now + offer->patience_ns;
        if (now < due) continue;
        offer->offered -=
            atomic_exchange(&offer->box->state, channel_tag(channel)) & STATE_UNCLAIMED;
        offer->chunks = offer->offered;
        if (offer->served == offer->chunks) return false;
        sched_yield();
        if (has_died(offer)) return false;
    }
    return true;
}

/* An offer that the origin has not waited for costs it nothing, and so earns no pause. */
static void offer_end(const struct mailbox_offer *offer) {
    struct target *target = offer->target;
    atomic_store_explicit(&offer->box->state, 0, memory_order_release);
    if (offer->served) {
        target->offer_pause /= 2;
        counters_of(window_engine(offer->window))->rma_offers_served++;
    } else if (offer->patience_ns) {
        target->offer_pause = (uint8_t)min64(2 * target->offer_pause + 1, LONGEST_PAUSE);
        target->offers_to_skip = target->offer_pause;
    }
}

int64_t mailbox_offer_run(struct window *window, const struct rma_access *access,
                          struct strided_runs run) {
    struct mailbox_offer offer = {window, access->member, .patience_ns = patience_for(run.length),
                                  .chunks = 1};
    struct strided_runs chunk = run;
    if (run.length > SMALLEST_CHUNK) {
        chunk.length = min64(max64(run.length / SLOTS, SMALLEST_CHUNK), BATCH_LIMIT);
        chunk.length -= chunk.length % access_element(access)->size;
        offer.chunks = (run.length + chunk.length - 1) / chunk.length;
    }
    int64_t step = chunk.length;
    struct rma_command command = access_command(access, chunk);
    int64_t results_start = (int64_t)(sizeof command + round_up(command.operand_size, 8));
    if (!offer_begin(&offer, 1, results_start)) return 0;
    while (offer.served < offer.chunks) {
        if (offer.offered < min64(offer.chunks, offer.served + SLOTS) &&
            !(access->result && offer_is_answered(&offer))) {
            int64_t done = offer.offered * step;
            char *slot = offer.box->slots[offer.offered % SLOTS];
            chunk.address = (int64_t)offer.target->base + run.address + done;
            chunk.offset = run.offset + done;
            chunk.length = min64(step, run.length - done);
            command = access_command(access, chunk);
            memcpy(slot, &command, sizeof command);
            access_pack(access, chunk, slot + sizeof command);
            offer_slot(&offer, 0);
        } else if (offer_await(&offer)) {
            int64_t done = offer.served * step;
            const char *slot = offer.box->slots[offer.served++ % SLOTS];
            if (access->result)
                buffer_unpack(access->result, run.offset + done, slot + results_start,
                              min64(step, run.length - done));
        } else {
            break;
        }
        if (offer.chunks > 1) mailbox_serve(window);
    }
    offer_end(&offer);
    return min64(offer.served * step, run.length);
}

bool mailbox_offer_batch(struct rma_batch *batch) {
    struct mailbox_offer offer = {batch->pending.window, batch->pending.target,
                                  .patience_ns = patience_for(batch_kernel_cost(batch)),
                                  .chunks = 1};
    int count = 0;
    if (!offer_begin(&offer, 0, batch->size)) return false;
    char *slot = memcpy(offer.box->slots[0], batch->commands, (size_t)batch->size);
    for (struct rma_command *command = (void *)slot; (char *)command < slot + batch->size;
         command = (struct rma_command *)command_after(command), count++)
        command->offset += (int64_t)offer.target->base;
    offer.box->command_count = (uint16_t)count;
    offer_slot(&offer, 0);
    offer.served = offer_await(&offer);
    if (offer.served)
        memcpy(batch->fetched, slot + batch->size, (size_t)batch->header.fetched_size);
    offer_end(&offer);
    return offer.served;
}

bool mailbox_share_copy(struct window *window, struct target *target, struct kernel_copy copy) {
    struct mailbox_offer offer = {window, target, .chunks = 1};
    if (window_engine(window)->is_crowded || !offer_begin(&offer, 0, sizeof copy))
        return cross_copy_move(copy);
    size_t half = round_up(copy.size / 2, PAGE);
    struct kernel_copy rest = {copy.pid, copy.is_write, copy.here + half, copy.there + half,
                               copy.size - half};
    char *slot = offer.box->slots[0];
    *(struct kernel_copy *)slot =
        (struct kernel_copy){getpid(), !copy.is_write, rest.there, rest.here, rest.size};
    offer_slot(&offer, STATE_COPY);
    copy.size = half;
    bool is_done = cross_copy_move(copy);
    offer.served = offer_await(&offer) && slot[sizeof copy];
    offer_end(&offer);
    return is_done && (offer.served || cross_copy_move(rest));
}
