/* How a thread looks after channels besides its own, and sleeps on them all. */
#pragma once

#include "progress/waiter.h"

/* Polls those of the channels that no thread is serving. Without the time, `now_ns` is 0, and it
 * polls only those that this thread used last. Returns those on which anything happened. It
 * suspends the call. */
channel_set channels_visit(channel_set channels, int64_t now_ns);

/* Suspends the call until there may be news for the waiter or for a channel that no thread serves.
 * It wakes now and then to look at the channels that it cannot sleep on, the less often the longer
 * ago `idle_since_ns` is. False if another thread has used a channel that it slept on. */
bool channels_sleep(const struct waiter *waiter, int64_t idle_since_ns);
