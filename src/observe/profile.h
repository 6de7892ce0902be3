/* The rank's recorder for --stats, --report and --trace, which keeps observe/ledger.h up to date.
 *
 * A run without those flags pays nothing on a fast path: the recorder hangs on the branch that
 * progress/call.h already has for the lock. world/profile_observer.c tells it what each call moves.
 */
#pragma once

#include "observe/ledger.h"
#include "progress/waiter.h"

static ALWAYS_INLINE bool profile_is_on(void) {
    return unlikely(call_has_duty(DUTY_PROFILE));
}

/* Takes the ledger's descriptor. Both are called inside a call, when no other thread is in one. */
int profile_start(int fd);
void profile_stop(void);

/* The rest is only for a profile that is on. */

/* Ends the current call, and returns ledger_record() of all so far. */
void *profile_record(const struct memory_sample *samples, size_t sample_count, size_t *size);

/* How many CPUs the ranks of this host have between them. */
void profile_note_host_cpus(int count);
/* What the current call is about, for the trace. `peer` and `tag` may be negative. */
void profile_note_envelope(const char *comm, int peer, int tag);
void profile_note_bytes(int64_t sent, int64_t received);
void profile_note_message(int peer, int64_t bytes);
void profile_note_fetch(int peer, int64_t bytes);
void profile_note_link(int peer, const char *transport);
/* The current call is a blocking collective, for which every member gives the same `key`. */
void profile_note_arrival(uint64_t key, int members);

/* For bytes that arrive after the current call has returned. */
struct ledger_call *profile_current_call(void);

/* Who has filled a pool. */
struct culprit {
    int peer, tag; /* the tag is negative for the library's own messages */
    const char *comm;
};

/* `find` returns false if it knows of nobody. It is asked each time that a pool has grown by a
 * fixed share, so it may take time in proportion to the pool. */
void profile_on_growth(bool (*find)(enum pool_number pool, struct culprit *culprit));
