/* On one host, an origin reaches the memory of a window from MPI_Win_create or
 * MPI_Win_create_dynamic with process_vm_readv() and process_vm_writev(), so the target takes no
 * part. A long run is one system call, straight from or into the origin's buffer. Short runs wait
 * in a batch, which then needs few calls for all of them. An accumulate reads, combines and writes
 * back, under the target's accumulate lock.
 *
 * A target that is polling helps with all this; see mailbox.h.
 *
 * The kernel is slow at many short runs. An origin that has those asks the target to start its
 * progress thread, and leaves them to that from when it runs. What is declined here goes to the
 * target's server. */
#pragma once

#include "rma/access.h"

/* What a neighbour needs to find a process. */
struct copy_contact {
    int64_t pid;
    uint64_t cookie_address;
};

/* Whether the parameters allow it. */
bool cross_copy_is_allowed(void);
struct copy_contact cross_copy_contact(struct window *window);
/* Whether the kernel lets this process copy to and from that neighbour. Each tries only the next in
 * a ring, which has to cross any boundary between users or namespaces in both directions. */
bool cross_copy_probe(const struct window *window, const struct target *target,
                      struct copy_contact contact);

/* One run between this process and another. */
struct kernel_copy {
    int pid;
    bool is_write;
    uintptr_t here, there;
    size_t size;
};

bool cross_copy_move(struct kernel_copy copy);

/* Offers a single run of the access in the target's mailbox, if that is allowed and promising.
 * Returns how many bytes at its start have been carried out. */
int64_t cross_copy_offer(struct window *window, const struct rma_access *access,
                         struct strided_runs run);

/* A put from, or a get into, the whole of `own`, at `offset` in the window. False if declined. */
bool cross_copy_run(struct window *window, const struct rma_access *access, int64_t offset,
                    struct buffer own);

enum copy_outcome {
    COPY_DONE,
    COPY_DECLINED,
    COPY_BLOCKED, /* another member holds the accumulate lock, so try again */
};

/* Leaves what the batch fetches where a reply would have put it. It never waits. */
enum copy_outcome cross_copy_batch(struct rma_batch *batch);

/* A dynamic window lists its regions in its control block, for neighbours to check their accesses
 * against. A region that finds no room there is reached through the server. */
bool cross_copy_can_list(const struct window *window);
void cross_copy_list(struct window *window, uint64_t start, uint64_t end);
void cross_copy_unlist(struct window *window, uint64_t start);
