/* Where the network can reach a window's memory by itself, a contiguous put or get is an RDMA write
 * or read, and the target's server never hears of it.
 *
 * A target registers its memory when the first such origin asks for its description, and answers
 * with the keys. Until then that origin's operations go as commands. The two ways may mix freely:
 * MPI orders no put or get before the next flush, and a flush waits for both kinds. */
#pragma once

#include "rma/access.h"

struct target_keys {
    const struct sluice_endpoint *endpoint; /* this process's, which they are for */
    int lock_users; /* of its rwlock, or 0 if the card is to leave its locks alone */
    struct sluice_ticket memory, control;
};

/* The target's side: adds the keys, if the link to `origin` can use any. */
void rdma_add_keys(struct window *window, int origin, struct target_description *description);
void rdma_close(struct window *window);
/* The origin's side. */
void rdma_take_keys(struct window *window, struct target *target,
                    const struct target_description *description);

/* One access by the card. The caller fills in `request`, but for its `done`. */
struct rdma_access {
    struct sluice_access request;
    struct window *window;
    struct completion *completion; /* one of its parts finishes with the access */
};

/* The link on which the target's keys can be used now, or NULL. */
struct link *rdma_link(struct window *window, const struct target *target);
/* True if the transport has copied a put's data already. */
bool rdma_submit(struct link *link, struct rdma_access *access);

/* Starts a put from, or a get into, the whole of `own`, at `offset` in the target's window. If that
 * cannot be done by RDMA now, `*is_started` is false. It may wait. */
MUST_USE int rdma_start(struct window *window, const struct rma_access *access, int64_t offset,
                        struct buffer own, bool *is_started);
