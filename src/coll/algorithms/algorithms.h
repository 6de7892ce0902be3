/* The algorithms. Each emits this member's steps, and leaves no transfer pending.
 *
 * All members must choose the same algorithm, so a choice may rest only on their number and on the
 * size in bytes. It may not rest on the datatype, which can differ between ranks except in a
 * reduction. There is no MPI_IN_PLACE here: the input is then the same memory as the output, or as
 * this member's block of it. */
#pragma once

#include "coll/schedule/subgroup.h"
#include "config/parameters.h"

#include <string.h>

/* Switch points, in bytes. docs/algorithms.md gives the reasons. */
enum {
    SMALL_BLOCK = 1024, /* up to here, blocks are gathered and scattered through the tree */
    TINY_BLOCK = 256,   /* up to here, an all-to-all forwards blocks to save messages */
    LARGEST_EAGER_REDUCE = 65536,
    LARGE_REDUCTION = 16384,  /* from here, members each reduce a piece of the vector */
    LARGE_PIECE = 16384,      /* from here, a piece is worth a message of its own */
    LARGE_BCAST = 65536,      /* from here, a broadcast goes in segments */
    LARGEST_SHM_SCAN = 65536, /* beyond this, messages carry a scan on one host too */
    FEW_MEMBERS = 8,          /* up to here, dealing with each directly beats forwarding */
};

/* Whether to take the algorithm `name`: as its parameter says, unless that is "auto". */
static inline bool is_chosen(const char *parameter, const char *name, bool automatically) {
    return likely(*parameter == 'a') ? automatically : strcmp(parameter, name) == 0;
}

/* How many members or subtrees meet in one round. A message takes much longer to cross a network
 * than to send, so there a member sends several while the first is on its way. */
static inline int subgroup_radix(const struct subgroup *subgroup) {
    if (likely(parameters.coll_radix < 2)) return subgroup->map ? 4 : 2;
    return 1 << (63 - __builtin_clzll(parameters.coll_radix));
}

/* Among many hosts, it pays to cut much smaller data into pieces than elsewhere. */
static inline bool spans_many_hosts(const struct subgroup *subgroup) {
    return subgroup->map && subgroup->map->host_count > FEW_MEMBERS;
}

/* The bytes of a whole host, if those of one of its lanes are in `data`. */
static inline int64_t load_of(const struct subgroup *subgroup, struct buffer data) {
    return buffer_size(&data) * max64(subgroup->lanes, 1);
}

/* A long reduction goes in slices of at most this many bytes, which bounds its scratch memory. A
 * slice is long enough to hide the latency of its rounds, which grows with the members. */
static inline int64_t slice_size(const struct subgroup *subgroup) {
    if (parameters.coll_segment_size) return parameters.coll_segment_size;
    return min64(subgroup->size, 16) * (256 << 10);
}

/* `whole` as the fewest even pieces that have about `size` bytes at most. */
static inline struct pieces slices_of(struct buffer whole, int64_t size) {
    int64_t bytes = buffer_size(&whole);
    if (likely(bytes <= size)) return pieces_even(whole, 1);
    return pieces_even(whole, (int)min64(min64((bytes - 1) / size + 1, whole.count), INT32_MAX));
}

/* barrier.c */
void subgroup_barrier(const struct subgroup *subgroup);
/* The two halves of a barrier through the tree: member 0 learns that all have entered, and then
 * lets them leave. */
void subgroup_fan_in(const struct subgroup *subgroup);
void subgroup_fan_out(const struct subgroup *subgroup);

/* bcast.c */
void subgroup_bcast(const struct subgroup *subgroup, struct buffer data, int root);
/* A broadcast is cut in the packed form, because members may use different datatypes. This gives
 * `data` itself as bytes if its type is dense, and otherwise scratch, which it fills at the root.
 */
struct buffer bcast_bytes(const struct subgroup *subgroup, struct buffer data, bool is_root);
/* Afterwards, copies such scratch to `data`. */
void bcast_unpack(const struct subgroup *subgroup, struct buffer data, struct buffer bytes,
                  bool is_root);

/* allgather.c */
void subgroup_allgather(const struct subgroup *subgroup, struct buffer in,
                        const struct blocks *out);

/* gather.c. Blocks are significant only at the root. Pieces give their sizes at every member, and a
 * scatter also stages data in them, unless they are without_memory(). */
void subgroup_gather(const struct subgroup *subgroup, struct buffer in, const struct blocks *out,
                     int root);
void subgroup_scatter(const struct subgroup *subgroup, const struct blocks *in, struct buffer out,
                      int root);
void subgroup_gather_pieces(const struct subgroup *subgroup, struct buffer in, struct pieces out,
                            int root);
void subgroup_scatter_pieces(const struct subgroup *subgroup, struct pieces in, struct buffer out,
                             int root);
/* Sends or receives each member's block directly, leaving out member `except`. */
void subgroup_transfer_blocks(const struct subgroup *subgroup, enum step_kind kind,
                              const struct blocks *blocks, int except);

/* alltoall.c. In place, `in` and `out` are the same pointer. */
void subgroup_alltoall(const struct subgroup *subgroup, const struct blocks *in,
                       const struct blocks *out);

/* reduce.c. In all reductions `out` has the datatype of `in`. Here it is significant only at the
 * root. */
void subgroup_reduce(const struct subgroup *subgroup, struct buffer in, struct buffer out,
                     int root);
void subgroup_allreduce(const struct subgroup *subgroup, struct buffer in, struct buffer out);

/* reduce_scatter.c. `out` gets this member's piece; it is either that piece of `in`, or does not
 * overlap `in`. */
void subgroup_reduce_scatter(const struct subgroup *subgroup, const struct pieces *in,
                             struct buffer out);

/* scan.c */
void subgroup_scan(const struct subgroup *subgroup, struct buffer in, struct buffer out);
void subgroup_exscan(const struct subgroup *subgroup, struct buffer in, struct buffer out);

/* For an argument of which this member needs only the count and the datatype. */
static inline struct buffer without_memory(struct buffer model) {
    return buffer_of(NULL, model.count, model.type);
}

static inline struct buffer scratch_like(const struct subgroup *subgroup, struct buffer model) {
    return schedule_scratch(subgroup->schedule, model.count, model.type);
}

static inline struct buffer scratch_bytes(const struct subgroup *subgroup, int64_t size) {
    return buffer_of_bytes(schedule_lease(subgroup->schedule, size), size);
}
