/* The one place where a rank waits. It polls while it spins, then while it yields, then sleeps. */
#pragma once

#include "progress/call.h"
#include "progress/progress_thread.h"

/* A wait's own account of itself, for the stall detector. */
struct wait_account;

/* The wait can be ended by something that `peer` does. Name every such peer. */
void account_add_peer(struct wait_account *account, int peer);
/* As above, and it would also end if `peer` had room to buffer this rank's standard-mode send. */
void account_add_held_send(struct wait_account *account, int peer);
/* Any member of a communicator could end the wait, as with MPI_ANY_SOURCE. */
void account_add_anyone(struct wait_account *account);
/* Something other than a frame could end it: a generalized request, a port, a file. */
void account_add_outside(struct wait_account *account);
/* Adds words for the report, such as "from rank 1, tag 77, MPI_COMM_WORLD". */
PRINTF_LIKE(2) void account_add_text(struct wait_account *account, const char *format, ...);

/* Other threads call these too, under the locks of the wait's channels, so they change nothing. */
struct wait_kind {
    bool (*is_over)(void *subject);
    void (*describe)(void *subject, struct wait_account *account);
    /* Optional: an error, with its sentence, if the wait can never end because a peer that it needs
     * is lost. A wait for requests needs none, since they then complete with an error. */
    int (*failure)(void *subject);
};

/* Returns MPI_SUCCESS once `kind->is_over(subject)`, or else what `kind->failure` gives. Meanwhile
 * the call holds only this channel, and other threads may enter it too. A flag in shared memory
 * that ends a wait needs a doorbell_notify() from its writer. */
MUST_USE int wait_until(struct engine *engine, const struct wait_kind *kind, void *subject);
/* The same for a subject that spans several channels, or WHOLE_PROCESS. */
MUST_USE int wait_across(channel_set channels, const struct wait_kind *kind, void *subject);

/* The first microsecond of a wait for a word in shared memory, in which the word is seen sooner
 * than by the loop that polls everything. It does not pause, since a pause can last as long as a
 * cache line travels. If this gives false, wait_until() takes over. */
static ALWAYS_INLINE bool wait_briefly(const struct engine *engine, bool (*is_over)(void *),
                                       void *subject) {
    for (unsigned spins = engine->spin_limit; !is_over(subject); spins--)
        if (spins == 0) return false;
    return true;
}

/* The first yield of a wait. Where ranks outnumber CPUs that is mostly enough, and spares this rank
 * the cache and TLB misses of the clock and the rest of the wait loop. False if it did nothing. */
bool wait_yield_first(struct engine *engine);

/* Polls the channel once, and now and then the others; true if anything happened. */
bool progress_poll(struct engine *engine);
/* The same for a call that programs repeat until another rank has stored something, which no poll
 * can see. It yields if cores are short. */
void progress_test(struct engine *engine);
/* The same for MPI_Test, MPI_Iprobe and their kin, whose news comes through the poll. It yields
 * only where that is likely to bring some. True if anything happened. */
bool progress_test_messages(struct engine *engine);
/* True if the caller may do without a poll this time, since no other thread or work needs one. */
bool progress_may_skip_poll(struct engine *engine);

/* Opens channel 0's engine, on a host with so many ranks and CPUs for them. */
int wait_init(int ranks, int cpus);
void wait_finalize(void);
