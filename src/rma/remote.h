/* The origin's side of protocol.h. A function that returns an error may wait for room. */
#pragma once

#include "rma/access.h"

int remote_access(struct window *window, const struct rma_access *access);
/* Waits until the target's `size` and `unit` are its own. */
int remote_await_description(struct window *window, struct target *target);
/* Each sends the command for the target's `lock`, and does not wait for the reply. */
int remote_lock(struct window *window, struct target *target);
int remote_unlock(struct window *window, struct target *target);
/* Raises the age of the shared request that remote_lock() has made; see memory/rwlock.h. */
void remote_age_lock(struct window *window, int rank);
