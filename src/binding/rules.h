/* The standard's rules on arguments: which values are valid, and which arguments are significant.
 */
#pragma once

#include "base/tolerate.h"
#include "datatype/datatype.h"
#include "object/comm.h"
#include "object/topology.h"

/* The lengths of a collective's arrays. */
static inline int peers(const struct comm *comm) {
    return comm->messages.remote->size;
}

static inline int members(const struct comm *comm) {
    return comm->messages.size;
}

static inline int indegree(const struct comm *comm) {
    return comm->topology->source_count;
}

static inline int outdegree(const struct comm *comm) {
    return comm->topology->destination_count;
}

/* The length of the lists of several `lengths`, laid end to end. */
static inline int64_t total(const int *lengths, int count) {
    int64_t sum = 0;
    for (int i = 0; i < count; i++) sum += lengths[i];
    return sum;
}

static inline bool is_present(const void *pointer) {
    return pointer;
}

static inline bool is_committed(const struct datatype *type) {
    if (likely(type->committed)) return true;
    if (type->resizes_committed) tolerate("the resized datatype has not been committed itself");
    return type->resizes_committed;
}

/* For the receiving side of a gather or scatter, where Open MPI does not ask for a commit. */
static inline void note_if_uncommitted(const struct datatype *type) {
    if (!type->committed) tolerate("recvtype has not been committed");
}

static inline bool is_topological(const struct comm *comm) {
    return comm->topology;
}

static inline bool is_any_tag(int tag) {
    return likely(tag >= 0) || tag == MPI_ANY_TAG;
}

static inline bool is_dest(const struct comm *comm, int rank) {
    return likely((unsigned)rank < (unsigned)peers(comm)) || rank == MPI_PROC_NULL;
}

static inline bool is_source(const struct comm *comm, int rank) {
    return is_dest(comm, rank) || rank == MPI_ANY_SOURCE;
}

static inline bool is_valid_root(const struct comm *comm, int root) {
    return likely((unsigned)root < (unsigned)peers(comm)) ||
           (team_is_inter(&comm->messages) && (root == MPI_ROOT || root == MPI_PROC_NULL));
}

/* MPI_BOTTOM is NULL, so NULL is wrong only if the data would start at address zero. */
static inline bool is_buffer(const void *base, int64_t count, const struct datatype *type) {
    return likely((uintptr_t)base > (uintptr_t)MPI_IN_PLACE) || count == 0 || type->size == 0 ||
           (!base && type->true_lb != 0);
}

/* For a buffer that has failed is_buffer(). */
static inline bool is_unused_buffer(const void *base, int rank) {
    if (base || rank != MPI_PROC_NULL) return false;
    tolerate("the buffer for MPI_PROC_NULL is NULL, but its count is not zero");
    return true;
}

static inline bool is_in_place(const struct comm *comm, const void *buffer) {
    return buffer == MPI_IN_PLACE && !team_is_inter(&comm->messages);
}

/* Whether this process is the root. */
static inline bool is_root(const struct comm *comm, int root) {
    return root == (team_is_inter(&comm->messages) ? MPI_ROOT : comm->messages.rank);
}

/* Whether this process has a block of its own, in `buffer`, to exchange with the root. */
static inline bool is_leaf(const struct comm *comm, const void *buffer, int root) {
    return root >= 0 && !(is_in_place(comm, buffer) && root == comm->messages.rank);
}

static inline bool is_no_op(const void *op) {
    return ((const struct object *)op)->index == HANDLE_NO_OP;
}
