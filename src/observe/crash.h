/* mpi_backtrace: a rank that crashes prints its signal, address and stack, and then dies as it
 * would have without this. Its heap may be corrupt by then, so it only collects addresses, and runs
 *
 *   mpirun --write-stack PID HEADING ADDRESS...
 *
 * which finds their names while the rank waits. That works under any launcher, and needs no right
 * to trace the rank. The addresses are hexadecimal, and the innermost comes first. */
#pragma once

#include <signal.h>
#include <stdbool.h>

#define WRITE_STACK_FLAG "--write-stack"

static inline bool crash_is_signal(int number) {
    return number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE ||
           number == SIGABRT;
}

/* Takes those signals for which the process has no handler, until the library is unloaded. */
void crash_watch(int rank);
