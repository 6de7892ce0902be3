/* The thread that moves messages while the program is outside MPI. */
#pragma once

#include "progress/engine.h"

/* What a channel's operations need while their caller is away. */
enum need {
    NEED_NOTHING,
    NEED_LOOKS,   /* receives are posted, and a sender may come to wait for them */
    NEED_ANSWERS, /* something is under way, which stops until this rank takes the next step */
};

enum watch_state { WATCH_ON, WATCH_IDLE, WATCH_ASLEEP };

/* An enum watch_state. A channel's lock orders it with the operations that it is about. */
extern HIDDEN _Atomic int progress_watch;

void progress_thread_alert(void);

/* Call after starting an operation that may outlast the call. */
static ALWAYS_INLINE void progress_expect(void) {
    if (unlikely(atomic_load_explicit(&progress_watch, memory_order_relaxed) != WATCH_ON))
        progress_thread_alert();
}

/* For a server of requests that peers make unasked, such as a window's. From the start to the stop
 * the thread answers whenever the program does not. They nest, and need the whole process. */
int progress_thread_start(void);
void progress_thread_stop(void);
/* A start for a transport, which has no safe place to stop it. */
int progress_thread_keep(void);
bool progress_thread_is_running(void);

/* Call over and over in a wait that has had no news for `quiet_ns`. */
void progress_note_waiting(int64_t quiet_ns, int64_t now_ns);

/* `assess` is called under the channel's lock. The ranks of a host share `host_waited_ns`, which
 * is when one of them was last kept waiting. Finalizing ends the thread, and all starts. */
void progress_thread_init(enum need (*assess)(struct engine *engine),
                          _Atomic int64_t *host_waited_ns);
void progress_thread_finalize(void);
