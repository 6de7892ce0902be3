/* What the windows of one channel share. It is under that channel's lock, so windows on different
 * channels share nothing on the way of an operation. */
#pragma once

#include "rma/window.h"

enum { SPARE_BATCH_LIMIT = 8 };

struct rma_channel {
    OWN_LINE int spare_count;
    struct rma_batch *spares[SPARE_BATCH_LIMIT];

    /* Servers that wait for a lock in shared memory. The poller is added while there are any. */
    struct list blocked_servers;
    struct poller poller;

    struct poller mailbox_poller; /* it is added while there are users, which are windows */
    int mailbox_users;
};

extern HIDDEN struct rma_channel rma_channels[CHANNEL_LIMIT];

static inline struct rma_channel *window_channel_state(const struct window *window) {
    return &rma_channels[window->object.channel];
}
