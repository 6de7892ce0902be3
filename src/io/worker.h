/* The thread that runs nonblocking file accesses while the program computes. It starts on first
 * use, takes no signals, and runs its tasks one at a time, oldest first. A task starts under the
 * whole process, and gives that up for its system calls. It must neither wait for another rank nor
 * call the program. */
#pragma once

#include "progress/event.h"

/* Needs the whole process. It does nothing if the thread is running. */
int io_worker_start(void);
/* Needs channel 0, and a thread that has started. */
void io_worker_submit(struct task *task);
/* Needs the whole process. The thread first runs the tasks that it has. */
void io_worker_stop(void);
