/* Telling a neighbour that is gone from one that is only stopped or slow.
 *
 * Neighbours send each other heartbeats, but silence proves nothing: a batch system or a debugger
 * may have stopped the other process, or a file server may keep it waiting. So a link counts as cut
 * only when the other host's kernel does not answer either. The parent of an ssh leaves that to
 * ssh's own probes. Only plm_timeout and plm_start_timeout make silence alone a fault.
 *
 * Time is counted in heartbeats, so the time for which this process was stopped does not count. */
#pragma once

#include "mpirun/wire/link.h"
#include "os/socket.h"

/* Starts zeroed. */
struct liveness {
    int64_t silent_ms;
    bool was_told;
    struct socket_liveness socket;
};

enum link_health {
    LINK_IS_FINE,
    LINK_HAS_GONE_QUIET, /* once for each long silence */
    LINK_HAS_TIMED_OUT,
    LINK_IS_CUT,
};

int64_t heartbeat_interval_ms(void);
/* Call it once for each heartbeat. `timeout_s` limits silence as such, unless it is 0. */
enum link_health liveness_check(struct liveness *liveness, struct control_link *link,
                                bool is_parent, int64_t timeout_s);
