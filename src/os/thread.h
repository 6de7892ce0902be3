/* The library's own threads. */
#pragma once

#include <pthread.h>
#include <sched.h>

/* Starts a thread that receives no signals, named "sluice-" and `role`. */
int thread_start(pthread_t *thread, const char *role, void *(*run)(void *), void *argument);

/* How many threads the process has besides the library's own; INT_MAX if /proc does not say. */
int threads_count_programs(void);
/* The CPUs that any thread of this process may use. Returns the number of threads. */
int threads_join_affinities(cpu_set_t *cpus);

/* So that the calling thread gets its CPU as soon as it wakes, even from a thread that computes. */
void thread_ask_for_short_slices(void);
