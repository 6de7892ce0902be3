/* Hears from the kernel, through userfaultfd, when watched addresses lose their pages. */
#pragma once

#include "base/compiler.h"

#include <pthread.h>

/* Starts the monitor's thread, which calls `lost` with `lock` held. A thread that unmaps watched
 * memory waits for that call, so no holder of `lock` may allocate, free or unmap. False, with
 * errno set, if the kernel will not help. */
bool monitor_start(pthread_mutex_t *lock, void (*lost)(uintptr_t start, uintptr_t end));
void monitor_stop(void);
/* In a forked child, which has the monitor's descriptors but neither its thread nor its watches. */
void monitor_abandon(void);

/* True if every later loss of a page in [start, end) will be reported. Call without the lock. */
bool monitor_watch(uintptr_t start, uintptr_t end);
/* True if `lost` has heard of every loss from before this call. Call it with no lock that `lost`
 * takes. It takes the monitor's only if a report is being handled at that moment. */
bool monitor_is_current(void);

/* Whether all of [start, end) is mapped with MAP_SHARED. This needs no running monitor. */
bool memory_is_shared(uintptr_t start, uintptr_t end);
