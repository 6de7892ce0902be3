/* For tests in which a rank is outside MPI, with no progress thread, until another calls it back.
 */
#pragma once

#include "check.h"

#include <signal.h>
#include <unistd.h>

static sigset_t recall_signal;

static inline void test_begin_without_thread(void) {
    sigemptyset(&recall_signal);
    sigaddset(&recall_signal, SIGUSR1);
    sigprocmask(SIG_BLOCK, &recall_signal, NULL);
    setenv("SLUICE_mpi_async_progress", "false", 1);
    test_begin();
}

static inline void stay_away(void) {
    EXPECT_EQUAL(sigwait(&recall_signal, &(int){0}), 0);
}

static inline void recall(pid_t rank) {
    EXPECT_EQUAL(kill(rank, SIGUSR1), 0);
}
