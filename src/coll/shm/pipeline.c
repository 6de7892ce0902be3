/* Large data: a reduce-scatter up the tree (levels.h), and an allgather down it.
 *
 * The members of each node divide the node's data evenly, so all of them share the work at every
 * level. On the way up, a member reduces its *slice* of a node from the slices of the node's
 * children. On the way down, it copies its slice of a node from the slices of the node's parent.
 * With two sockets of two members:
 *
 *   member         0      1      2      3
 *   leaves       abcd   abcd   abcd   abcd     operands
 *   sockets      ab       cd   ab       cd     sums of two
 *   host         a       b       c       d     sums of four
 *   sockets      ab       cd   ab       cd
 *   leaves       abcd   abcd   abcd   abcd     results
 *
 * So a byte crosses each boundary once each way, and no line has more readers than a node has
 * children. Each row is a *stage*. The vector goes in parts, and in one *tick* a member takes each
 * stage on a different part, and publishes all that it has made in one cell. The levels thus
 * overlap, and a part costs one flag however many levels there are.
 *
 * An allgather starts in the middle row, and a part of it has some bytes of every member's block. A
 * broadcast goes up only through the nodes that hold its root, and sideways from each of them to
 * its siblings. So no single core has to move all of it across a boundary. */
#include "coll/shm/task.h"

struct byte_range {
    int64_t start, end;
};

struct pipeline {
    struct shm_task *task;
    struct shm_group *shm;
    const struct shm_tree *tree;
    int position;
    bool reduces, gathers;     /* neither in a broadcast */
    const struct buffer *data; /* of a broadcast */
    /* This member's nodes from `first_up` to `last_up` deep have a stage on the way up, and those
     * from `first_down` on have one on the way down. A node at depth 0 would have these stages. */
    int first_up, last_up, first_down, up_stage, down_stage;
    int last_stage; /* of any member */
    uint64_t first_round;
    int64_t unit;        /* slices are multiples of this many bytes */
    int64_t step, parts; /* the bytes of a full part, and how many there are */
    int64_t length;      /* of all parts together */
    int64_t tick;
    struct shm_round reading, writing; /* the rounds of the tick before, and of this one */
    struct {
        int32_t up, down;               /* where in a cell the slices of a node of this depth lie */
        struct byte_range wanted;       /* by the members of this member's node of this depth */
        const struct shm_node *of_root; /* the node that holds a broadcast's root */
    } depths[SHM_HEIGHT_LIMIT + 1];
};

/* One node's work on one part. Offsets count from the part's start. */
struct pipeline_stage {
    const struct shm_node *node;
    int64_t offset, size, units; /* of the part */
};

static int64_t divide_up(int64_t dividend, int64_t divisor) {
    return (dividend + divisor - 1) / divisor;
}

/* Lays out a cell for parts of `units`, and returns the units that it takes. */
static int64_t lay_out_cell(struct pipeline *pipeline, int64_t units) {
    int64_t used = pipeline->gathers ? 0 : units; /* a leaf's data comes first */
    for (int depth = 0; depth < pipeline->tree->height; depth++) {
        int64_t slice = divide_up(units, pipeline->tree->narrowest[depth]);
        pipeline->depths[depth].up = (int32_t)used;
        if (depth > 0 && !pipeline->gathers) used += slice;
        pipeline->depths[depth].down = (int32_t)used;
        used += slice;
    }
    return max64(used, 1);
}

/* Parts are as few as a cell allows, and about equal. */
static void plan_parts(struct pipeline *pipeline) {
    const struct shm_task *task = pipeline->task;
    int64_t units = pipeline->shm->size;
    if (!pipeline->gathers) {
        int64_t item = pipeline->reduces ? task->reduction.item : 1;
        pipeline->unit = item * max64(CACHE_LINE / item, 1);
        pipeline->length = task->total;
        /* Each slice may be rounded up by a unit. */
        int64_t room = SHM_CELL_SIZE / pipeline->unit - 2L * pipeline->tree->height;
        int64_t most = room * room / lay_out_cell(pipeline, room);
        int64_t all = max64(divide_up(pipeline->length, pipeline->unit), 1);
        pipeline->parts = divide_up(all, most);
        units = divide_up(all, pipeline->parts);
        lay_out_cell(pipeline, units);
    } else {
        int64_t block = max64(task->total, 1);
        pipeline->parts = divide_up(block, SHM_CELL_SIZE / lay_out_cell(pipeline, units));
        pipeline->unit = divide_up(block, pipeline->parts);
        pipeline->length = pipeline->parts * units * pipeline->unit;
    }
    pipeline->step = units * pipeline->unit;
}

static void plan_stages(struct pipeline *pipeline, int root) {
    const struct shm_tree *tree = pipeline->tree;
    pipeline->first_up = 0;
    pipeline->last_up = pipeline->reduces ? tree->own_depth : 0;
    pipeline->first_down = 1;
    pipeline->up_stage = pipeline->down_stage = pipeline->reduces ? tree->height : 0;
    pipeline->last_stage = pipeline->down_stage + tree->height;
    if (!pipeline->data) return;
    const struct shm_node *node = tree->nodes;
    while (node->end_child) {
        node = &tree->nodes[node->first_child];
        while (!shm_node_holds(node, tree->position_of[root])) node++;
        pipeline->depths[node->depth].of_root = node;
        if (shm_node_holds(node, pipeline->position)) pipeline->last_up = node->depth;
    }
    pipeline->first_up = 1;
    pipeline->first_down = pipeline->last_up + 1;
    pipeline->up_stage = node->depth;
    pipeline->down_stage = node->depth - 2 * pipeline->last_up - 1;
    pipeline->last_stage = node->depth - 1 + tree->height;
}

/* A result goes down only into the nodes that want it. */
static void want(struct pipeline *pipeline, int member, int64_t start, int64_t end) {
    const struct shm_tree *tree = pipeline->tree;
    for (int depth = 1; start < end && depth <= tree->own_depth; depth++) {
        struct byte_range *wanted = &pipeline->depths[depth].wanted;
        if (!shm_node_holds(tree->path[depth], tree->position_of[member])) return;
        if (wanted->start == wanted->end) wanted->start = start;
        wanted->end = end;
    }
}

static void plan_results(struct pipeline *pipeline) {
    const struct collective *call = pipeline->task->call;
    if (call->kind != COLL_REDUCE_SCATTER) {
        want(pipeline, call->kind == COLL_REDUCE ? call->root : pipeline->shm->rank, 0,
             pipeline->length);
        return;
    }
    for (int64_t member = 0, start = 0, end; member < pipeline->shm->size; member++, start = end) {
        end = start + shm_piece_size(pipeline->task, (int)member);
        want(pipeline, (int)member, start, end);
    }
}

/* False if this member's node of that depth has nothing to do in this tick. */
static bool find_stage(const struct pipeline *pipeline, int depth, bool is_down,
                       struct pipeline_stage *stage) {
    if (is_down ? depth < pipeline->first_down
                : depth < pipeline->first_up || depth > pipeline->last_up)
        return false;
    int64_t part =
        pipeline->tick - (is_down ? pipeline->down_stage + depth : pipeline->up_stage - depth);
    if (part < 0 || part >= pipeline->parts) return false;
    int64_t offset = part * pipeline->step, size = min64(pipeline->step, pipeline->length - offset);
    *stage = (struct pipeline_stage){pipeline->tree->path[depth], offset, size,
                                     divide_up(size, pipeline->unit)};
    struct byte_range wanted = pipeline->depths[depth].wanted;
    return !is_down || (wanted.start < offset + size && offset < wanted.end);
}

static struct byte_range slice_of(const struct pipeline *pipeline,
                                  const struct pipeline_stage *stage, const struct shm_node *node,
                                  int position) {
    int64_t index = position - node->first, count = shm_node_size(node);
    return (struct byte_range){
        min64(index * stage->units / count * pipeline->unit, stage->size),
        min64((index + 1) * stage->units / count * pipeline->unit, stage->size)};
}

static char *slice_in_cell(const struct pipeline *pipeline, struct shm_round round,
                           const struct shm_node *node, int position, bool is_down) {
    char *cell = shm_payload(pipeline->shm, round, pipeline->tree->order[position], SHM_CELL_SIZE);
    if (!node->end_child) return cell;
    int32_t start = is_down ? pipeline->depths[node->depth].down : pipeline->depths[node->depth].up;
    return cell + start * pipeline->unit;
}

/* Where a byte of a node's data was published in the tick before. It lowers `*end` to the end of
 * the slice that holds the byte. */
static const char *locate(const struct pipeline *pipeline, const struct pipeline_stage *stage,
                          const struct shm_node *node, bool is_down, int64_t at, int64_t *end) {
    int position =
        node->first + (int)(((at / pipeline->unit + 1) * shm_node_size(node) - 1) / stage->units);
    struct byte_range slice = slice_of(pipeline, stage, node, position);
    *end = min64(*end, slice.end);
    return slice_in_cell(pipeline, pipeline->reading, node, position, is_down) + (at - slice.start);
}

/* The node that a stage copies from. `*is_down` changes from that stage's direction to its. */
static const struct shm_node *source_of(const struct pipeline *pipeline, int depth, bool *is_down) {
    if (!*is_down) return pipeline->depths[depth + 1].of_root;
    *is_down = !pipeline->data || depth > pipeline->first_down;
    return *is_down ? pipeline->tree->path[depth - 1] : pipeline->depths[depth].of_root;
}

/* Even an empty slice is awaited, so that each member hears from all whether their sizes agree. */
static int await_slices(const struct pipeline *pipeline, const struct shm_node *own,
                        const struct shm_node *other) {
    int position, end;
    const char *unused;
    for (shm_overlap(own, pipeline->position, other, &position, &end); position < end; position++)
        if (position != pipeline->position)
            TRY(shm_await_payload(pipeline->task, pipeline->reading,
                                  pipeline->tree->order[position], SHM_CELL_SIZE, &unused));
    return MPI_SUCCESS;
}

static int await_sources(const struct pipeline *pipeline) {
    const struct shm_tree *tree = pipeline->tree;
    struct pipeline_stage stage;
    for (int depth = tree->own_depth; depth >= 0; depth--) {
        const struct shm_node *node = tree->path[depth];
        if (node->end_child && find_stage(pipeline, depth, false, &stage)) {
            for (int child = node->first_child; pipeline->reduces && child < node->end_child;
                 child++)
                TRY(await_slices(pipeline, node, &tree->nodes[child]));
            if (pipeline->data)
                TRY(await_slices(pipeline, node, source_of(pipeline, depth, &(bool){false})));
        }
        if (find_stage(pipeline, depth, true, &stage))
            TRY(await_slices(pipeline, node, source_of(pipeline, depth, &(bool){true})));
    }
    return MPI_SUCCESS;
}

/* It leaves out the slice that this member will itself reduce, straight from its operand. */
static void write_operand(const struct pipeline *pipeline, const struct pipeline_stage *stage,
                          char *cell) {
    const struct reduction *whole = &pipeline->task->reduction;
    const char *in = whole->in + stage->offset;
    struct byte_range own =
        slice_of(pipeline, stage, pipeline->tree->path[stage->node->depth - 1], pipeline->position);
    if (own.start > 0) reduction_copy(whole, cell, in, own.start);
    if (own.end < stage->size)
        reduction_copy(whole, cell + own.end, in + own.end, stage->size - own.end);
}

static void reduce_slice(const struct pipeline *pipeline, const struct pipeline_stage *stage,
                         char *out) {
    struct shm_group *shm = pipeline->shm;
    const struct shm_node *node = stage->node,
                          *children = &pipeline->tree->nodes[node->first_child];
    const struct shm_node *own_leaf = pipeline->tree->path[pipeline->tree->own_depth];
    struct reduction run = pipeline->task->reduction;
    struct byte_range slice = slice_of(pipeline, stage, node, pipeline->position);
    int count = node->end_child - node->first_child;
    for (int64_t at = slice.start, end; at < slice.end; at = end) {
        end = slice.end;
        for (int i = 0; i < count; i++) {
            shm->list.merges[i] = (uint8_t)children[i].merges;
            shm->operands[i] = &children[i] == own_leaf
                                   ? run.in + stage->offset + at
                                   : locate(pipeline, stage, &children[i], false, at, &end);
        }
        run.out = out + (at - slice.start);
        run.size = end - at;
        reduction_combine(&run, shm->operands, shm->list.merges, count);
    }
}

/* The bytes of a member's block that belong to an allgather's part, and where in it they start. */
static int64_t part_of_block(const struct pipeline *pipeline, const struct pipeline_stage *stage,
                             const struct buffer *block, int64_t *offset) {
    *offset = stage->offset / pipeline->shm->size;
    return min64(pipeline->unit, min64(buffer_size(block), pipeline->task->total) - *offset);
}

static void write_block(const struct pipeline *pipeline, const struct pipeline_stage *stage,
                        char *out) {
    struct buffer own = block_at(&pipeline->task->call->out, pipeline->shm->rank);
    int64_t offset, size = part_of_block(pipeline, stage, &own, &offset);
    if (size > 0) buffer_pack(&own, offset, out, size);
}

static void store_blocks(const struct pipeline *pipeline, const struct pipeline_stage *stage,
                         const char *from, int64_t at, int64_t end) {
    for (; at < end; at += pipeline->unit, from += pipeline->unit) {
        int member = pipeline->tree->order[at / pipeline->unit];
        struct buffer block = block_at(&pipeline->task->call->out, member);
        int64_t offset, size = part_of_block(pipeline, stage, &block, &offset);
        if (size > 0 && member != pipeline->shm->rank) buffer_unpack(&block, offset, from, size);
    }
}

static void store_result(const struct pipeline *pipeline, const struct pipeline_stage *stage,
                         const char *from, int64_t at, int64_t end) {
    const struct reduction *whole = &pipeline->task->reduction;
    int64_t offset = stage->offset + at - pipeline->depths[stage->node->depth].wanted.start;
    if (pipeline->reduces)
        reduction_copy(whole, whole->out + offset, from, end - at);
    else if (pipeline->gathers)
        store_blocks(pipeline, stage, from, at, end);
    else if (offset < buffer_size(pipeline->data))
        buffer_unpack(pipeline->data, offset, from,
                      min64(end - at, buffer_size(pipeline->data) - offset));
}

/* Copies this member's slice of a node: to its cell, or for a leaf to the result. */
static void copy_slice(const struct pipeline *pipeline, const struct pipeline_stage *stage,
                       bool is_down) {
    const struct shm_node *node = stage->node;
    char *own = slice_in_cell(pipeline, pipeline->writing, node, pipeline->position, is_down);
    const struct shm_node *source = source_of(pipeline, node->depth, &is_down);
    struct byte_range slice = slice_of(pipeline, stage, node, pipeline->position);
    struct byte_range wanted = pipeline->depths[node->depth].wanted;
    int64_t last = min64(slice.end, wanted.end - stage->offset);
    for (int64_t at = max64(slice.start, wanted.start - stage->offset), end; at < last; at = end) {
        end = last;
        const char *from = locate(pipeline, stage, source, is_down, at, &end);
        if (node->end_child)
            memcpy(own + (at - slice.start), from, end - at);
        else
            store_result(pipeline, stage, from, at, end);
    }
}

static void fill_cell(const struct pipeline *pipeline) {
    struct pipeline_stage stage;
    for (int depth = 0; depth <= pipeline->tree->own_depth; depth++) {
        const struct shm_node *node = pipeline->tree->path[depth];
        if (node->end_child && find_stage(pipeline, depth, true, &stage))
            copy_slice(pipeline, &stage, true);
        if (!find_stage(pipeline, depth, false, &stage)) continue;
        char *out = slice_in_cell(pipeline, pipeline->writing, node, pipeline->position, false);
        if (pipeline->gathers)
            write_block(pipeline, &stage, out);
        else if (pipeline->reduces)
            (node->end_child ? reduce_slice : write_operand)(pipeline, &stage, out);
        else if (node->end_child)
            copy_slice(pipeline, &stage, false);
        else
            buffer_pack(pipeline->data, stage.offset, out, stage.size);
    }
}

/* Each tick but the last publishes in a round. Whatever their sizes, the members have heard from
 * all the others after as many ticks as the tree is high. If they disagree, they all stop there. */
static int take_tick(struct pipeline *pipeline, bool *is_last) {
    struct shm_task *task = pipeline->task;
    struct shm_group *shm = pipeline->shm;
    const struct shm_tree *tree = pipeline->tree;
    pipeline->writing = shm_round_at(shm, pipeline->first_round + pipeline->tick, task->call->kind);
    pipeline->reading = shm_round_at(shm, pipeline->writing.number - 1, task->call->kind);
    TRY(await_sources(pipeline));
    *is_last = pipeline->tick ==
               (shm_sizes_agree(task) ? pipeline->last_stage + pipeline->parts - 1 : tree->height);
    if (!*is_last) {
        TRY(shm_claim(shm, pipeline->writing, SHM_CELL_SIZE));
        if (shm_sizes_agree(task)) fill_cell(pipeline);
        shm_publish(shm, pipeline->writing, shm_announced_total(task), tree->neighbours,
                    tree->neighbour_count);
    }
    struct pipeline_stage stage;
    if (shm_sizes_agree(task) && find_stage(pipeline, tree->own_depth, true, &stage))
        copy_slice(pipeline, &stage, true);
    if (pipeline->tick > 0) shm_finish(shm, pipeline->reading);
    return MPI_SUCCESS;
}

static int run_pipeline(struct shm_task *task, uint64_t first_round, const struct buffer *data,
                        int root) {
    const struct shm_tree *tree = &task->shm->sliced[task->tree->keeps_order];
    struct pipeline pipeline = {.task = task,
                                .shm = task->shm,
                                .tree = tree,
                                .position = tree->position_of[task->shm->rank],
                                .reduces = task->call->op,
                                .gathers = !task->call->op && !data,
                                .data = data,
                                .first_round = first_round};
    plan_parts(&pipeline);
    plan_stages(&pipeline, root);
    plan_results(&pipeline);
    pipeline.tick = max64((int64_t)(task->shm->published + 1 - first_round), 0);
    for (bool is_last = false; !is_last; pipeline.tick++) TRY(take_tick(&pipeline, &is_last));
    return MPI_SUCCESS;
}

int shm_pipeline(struct shm_task *task) {
    TRY(run_pipeline(task, task->first_round, NULL, NO_MEMBER));
    shm_note_all_have_entered(task);
    return MPI_SUCCESS;
}

int shm_bcast_by_pipeline(struct shm_task *task, const struct buffer *data, int root) {
    return run_pipeline(task, task->first_round + 1, data, root);
}
