/* The target's side of protocol.h. The server is no thread: it runs in completion callbacks, in
 * whichever thread polls the window's channel, and so it never waits. */
#pragma once

#include "rma/window.h"

/* These three need the whole process. */
int server_open(struct window *window);
/* From now on the server also runs while the program computes, unless the hints rule locks out. */
int server_run_in_background(struct window *window);
/* Call once no origin can send any more. Takes a window with no server too. */
MUST_USE int server_close(struct window *window);

/* Answers the waiting origins whose turn for the lock has come; true if there were any. */
bool server_grant_locks(struct window_server *server);
/* p2p_loss_class() if `request`, for this process's rwlock, has to wait for a lock that the
 * server holds for a lost origin. */
int server_check_lock_holders(const struct window *window, const struct rwlock_request *request);
