/* Gather and scatter: through the tree, which saves the root messages, or directly, which moves
 * each byte once. The v forms go directly, because only their root knows the sizes. */
#include "coll/algorithms/algorithms.h"
#include "coll/algorithms/tree.h"

void subgroup_gather_pieces(const struct subgroup *subgroup, struct buffer in, struct pieces out,
                            int root) {
    subgroup->schedule->exact = true;
    struct tree_position position;
    tree_find_position(subgroup->size, subgroup->rank, root, subgroup_radix(subgroup), &position);
    if (position.child_count || subgroup->rank == root) {
        if (subgroup->rank != root)
            out = pieces_scratch(subgroup->schedule, out, position.own.first, position.own.end);
        /* The copy precedes the receives, because some programs give as their send buffer another
         * rank's block of the result. */
        schedule_copy(subgroup->schedule, piece_at(&out, subgroup->rank), in);
        for (int i = 0; i < position.child_count; i++) {
            struct subtree child = position.children[i];
            subgroup_receive(subgroup, child.rank, pieces_run(&out, child.first, child.end));
        }
        schedule_wait(subgroup->schedule);
        in = pieces_run(&out, position.own.first, position.own.end);
    }
    if (subgroup->rank != root) subgroup_send(subgroup, position.parent, in);
    schedule_wait(subgroup->schedule);
}

void subgroup_scatter_pieces(const struct subgroup *subgroup, struct pieces in, struct buffer out,
                             int root) {
    subgroup->schedule->exact = true;
    struct tree_position position;
    tree_find_position(subgroup->size, subgroup->rank, root, subgroup_radix(subgroup), &position);
    if (subgroup->rank != root) {
        if (!position.child_count) {
            subgroup_receive(subgroup, position.parent, out);
            schedule_wait(subgroup->schedule);
            return;
        }
        if (buffer_is_bottom(&in.whole))
            in = pieces_scratch(subgroup->schedule, in, position.own.first, position.own.end);
        subgroup_receive(subgroup, position.parent,
                         pieces_run(&in, position.own.first, position.own.end));
        schedule_wait(subgroup->schedule);
    }
    for (int i = 0; i < position.child_count; i++) {
        struct subtree child = position.children[i];
        subgroup_send(subgroup, child.rank, pieces_run(&in, child.first, child.end));
    }
    schedule_wait(subgroup->schedule);
    /* The copy follows the sends, because some programs give as their receive buffer another rank's
     * block of the source. */
    schedule_copy(subgroup->schedule, out, piece_at(&in, subgroup->rank));
}

void subgroup_transfer_blocks(const struct subgroup *subgroup, enum step_kind kind,
                              const struct blocks *blocks, int except) {
    for (int member = 0; member < subgroup->size; member++) {
        if (member != except) subgroup_transfer(subgroup, kind, member, block_at(blocks, member));
        subgroup_throttle(subgroup, member);
    }
    schedule_wait(subgroup->schedule);
}

static bool suits_tree(const struct subgroup *subgroup, const struct blocks *blocks,
                       struct buffer own, int root) {
    if (blocks->varied) return false;
    int64_t block = subgroup->rank == root ? block_size(blocks, 0) : buffer_size(&own);
    return is_chosen(parameters.coll_gather_algorithm, "tree",
                     subgroup->size > FEW_MEMBERS && block <= SMALL_BLOCK);
}

/* The root's blocks as pieces. At any other member the pieces have sizes but no memory. */
static struct pieces pieces_of_root(const struct subgroup *subgroup, const struct blocks *blocks,
                                    struct buffer own, int root) {
    struct buffer each =
        subgroup->rank == root ? blocks->each : buffer_of_bytes(NULL, buffer_size(&own));
    return pieces_like(each, subgroup->size);
}

void subgroup_gather(const struct subgroup *subgroup, struct buffer in, const struct blocks *out,
                     int root) {
    if (suits_tree(subgroup, out, in, root)) {
        subgroup_gather_pieces(subgroup, in, pieces_of_root(subgroup, out, in, root), root);
    } else if (subgroup->rank == root) {
        schedule_copy(subgroup->schedule, block_at(out, root), in);
        subgroup_transfer_blocks(subgroup, STEP_RECEIVE, out, root);
    } else {
        subgroup_transfer(subgroup, STEP_SEND, root, in);
        schedule_wait(subgroup->schedule);
    }
}

void subgroup_scatter(const struct subgroup *subgroup, const struct blocks *in, struct buffer out,
                      int root) {
    if (suits_tree(subgroup, in, out, root)) {
        subgroup_scatter_pieces(subgroup, pieces_of_root(subgroup, in, out, root), out, root);
    } else if (subgroup->rank == root) {
        subgroup_transfer_blocks(subgroup, STEP_SEND, in, root);
        schedule_copy(subgroup->schedule, out, block_at(in, root));
    } else {
        subgroup_transfer(subgroup, STEP_RECEIVE, root, out);
        schedule_wait(subgroup->schedule);
    }
}
