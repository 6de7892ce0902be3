/* The thread that serves one-sided operations while the program computes. It has no channel of its
 * own, and looks after those that no other thread serves, as any waiting thread does. While it
 * sleeps on a channel every frame costs its sender a system call, so it only naps for as long as
 * the program polls by itself. */
#include "base/error.h"
#include "os/thread.h"
#include "progress/sleep.h"

#include <stdlib.h>

struct progress_thread {
    pthread_t id;
    atomic_bool must_stop; /* set under the locks; the join orders everything else */
};

static struct {
    struct progress_thread *thread;
    int users;
    bool is_kept;
} running;

static bool must_stop(void *self) {
    return atomic_load_explicit(&((struct progress_thread *)self)->must_stop, memory_order_relaxed);
}

static void *run(void *self) {
    static const struct wait_kind kind = {.is_over = must_stop};
    struct waiter waiter = {.kind = &kind, .subject = self};
    current_call.name = PROGRESS_THREAD_NAME;
    while (!must_stop(self))
        if (!channels_visit(WHOLE_PROCESS, 0)) channels_sleep(&waiter, clock_ns());
    return NULL;
}

int progress_thread_start(void) {
    if (running.users == 0) {
        struct progress_thread *thread = calloc(1, sizeof *thread);
        if (!thread) return error_no_memory("the progress thread");
        call_set_locking(true);
        int error = thread_start(&thread->id, "progress", run, thread);
        if (error) {
            free(thread);
            return error;
        }
        running.thread = thread;
    }
    running.users++;
    return MPI_SUCCESS;
}

void progress_thread_stop(void) {
    if (--running.users > 0) return;
    struct progress_thread *thread = running.thread;
    atomic_store_explicit(&thread->must_stop, true, memory_order_relaxed);
    struct call call = call_suspend(); /* which ends its sleep */
    pthread_join(thread->id, NULL);
    call_resume(call);
    free(thread);
}

bool progress_thread_is_running(void) {
    return running.users > 0;
}

int progress_thread_keep(void) {
    if (!running.is_kept) TRY(progress_thread_start());
    running.is_kept = true;
    return MPI_SUCCESS;
}

void progress_thread_release(void) {
    if (running.is_kept) progress_thread_stop();
    running.is_kept = false;
}
