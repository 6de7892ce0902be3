/* The collectives in which a member waits only for those whose data it needs: the broadcast,
 * gathers and scatters, and the v and w forms of an all-to-all.
 *
 * In all but the broadcast only the two ends of a block know its size, so they take one round
 * whatever the sizes are. That round carries the small blocks, and announces the large ones, which
 * follow as messages because those may be copied only once. */
#include "coll/shm/task.h"

/* In bytes. The root of a whole broadcast does not wait, and programs count on that for small ones.
 */
enum { LARGEST_WHOLE_BCAST = 16 << 10 };

int64_t shm_largest_block(uint32_t room, uint32_t count) {
    return min64(SHM_CELL_SIZE / 2, room / count);
}

/* The first round of such a broadcast has its total, and no data. */
static ALWAYS_INLINE bool needs_slices(const struct shm_group *shm, int64_t total) {
    if (likely(shm->choice == SHM_AUTO)) return total > LARGEST_WHOLE_BCAST && !shm->is_flat;
    return shm->choice == SHM_PIPELINE && total > 0;
}

static ALWAYS_INLINE int send_bcast(struct shm_task *task, const struct shm_route *route,
                                    const struct buffer *data) {
    struct shm_group *shm = task->shm;
    int64_t total = task->total = buffer_size(data), step = shm_part_size(shm, total);
    int64_t offset = shm_rounds_done(task) * step, length = needs_slices(shm, total) ? 0 : total;
    do {
        struct shm_round round = shm_task_round(task);
        int64_t size = min64(step, length - offset);
        char *payload;
        TRY(shm_send_begin(shm, round, size, &payload));
        if (size) buffer_pack(data, offset, payload, size);
        TRY(shm_send(shm, round, total, route->children.members, route->children.count));
        shm_finish(shm, round);
        offset += size;
    } while (offset < length);
    task->is_sliced = length < total;
    return MPI_SUCCESS;
}

/* The root's total decides the number of rounds, so a member that expects another stays in step. A
 * leader passes each part on before it takes it, so that the levels overlap. */
static ALWAYS_INLINE int receive_bcast(struct shm_task *task, const struct shm_route *route,
                                       const struct buffer *data) {
    struct shm_group *shm = task->shm;
    int64_t room = buffer_size(data), offset, size, length;
    struct shm_received part;
    do {
        struct shm_round round = shm_task_round(task);
        TRY(shm_receive(shm, round, route->parent, &part));
        int64_t step = shm_part_size(shm, part.total);
        offset = shm_rounds_done(task) * step;
        length = needs_slices(shm, part.total) ? 0 : part.total;
        size = min64(step, length - offset);
        const char *payload = shm_received_payload(shm, round, route->parent, part, size);
        if (route->children.count > 1) {
            char *copy;
            TRY(shm_send_begin(shm, round, size, &copy));
            copy_bytes(copy, payload, size);
            TRY(shm_send(shm, round, part.total, route->children.members, route->children.count));
        }
        if (size && offset < room) buffer_unpack(data, offset, payload, min64(size, room - offset));
        shm_finish_receiving(shm, round);
    } while (offset + size < length);
    task->is_sliced = length < part.total;
    task->total = part.total;
    return MPI_SUCCESS;
}

static int bcast(struct shm_task *task, const struct buffer *data, int root) {
    const struct shm_route *route = shm_route(task->shm, task->tree, root);
    if (likely(!task->is_sliced))
        TRY(route->parent == NO_MEMBER ? send_bcast(task, route, data)
                                       : receive_bcast(task, route, data));
    if (unlikely(task->is_sliced)) TRY(shm_bcast_by_pipeline(task, data, root));
    task->is_sliced = false;
    task->is_truncated |= task->total > buffer_size(data);
    return MPI_SUCCESS;
}

int shm_bcast(struct shm_task *task) {
    return bcast(task, &task->call->out.each, task->call->root);
}

/* For a few large blocks among many small or empty ones. */
int shm_allgather_by_bcasts(struct shm_task *task) {
    for (; task->turn < task->shm->size; task->turn++) {
        struct buffer block = block_at(&task->call->out, task->turn);
        if (buffer_size(&block)) TRY(bcast(task, &block, task->turn));
        task->first_round = task->shm->round + 1;
    }
    return MPI_SUCCESS;
}

void shm_copy_own_block(struct shm_task *task, struct buffer to, struct buffer from) {
    int64_t size = buffer_size(&from), room = buffer_size(&to);
    if (size > room) shm_note_mismatch(task, task->shm->rank, size, room);
    if (size && !buffers_coincide(&to, &from)) buffer_copy(&to, &from, min64(size, room));
}

int shm_take_block(struct shm_task *task, struct shm_round round, int member, struct buffer block,
                   const char *packed, int64_t size) {
    if (size < 0) return shm_start_transfer(task->shm, round, STEP_RECEIVE, member, block);
    int64_t room = buffer_size(&block);
    if (unlikely(size > room)) shm_note_mismatch(task, member, size, room);
    if (size && room) buffer_unpack(&block, 0, packed, min64(size, room));
    return MPI_SUCCESS;
}

/* As with messages, an empty block is neither sent nor awaited. */
static int give_to_root(struct shm_task *task, struct shm_round round, const struct buffer *block) {
    struct shm_group *shm = task->shm;
    int64_t size = buffer_size(block);
    bool is_large = size > shm_largest_block(SHM_CELL_SIZE, 1);
    char *payload;
    if (size == 0) return MPI_SUCCESS;
    TRY(shm_send_begin(shm, round, is_large ? 0 : size, &payload));
    if (!is_large) buffer_pack(block, 0, payload, size);
    TRY(shm_send(shm, round, is_large ? -1 : size, &task->call->root, 1));
    return is_large ? shm_start_transfer(shm, round, STEP_SEND, task->call->root, *block)
                    : MPI_SUCCESS;
}

static int take_listed_block(struct shm_task *task, struct shm_round round, int member,
                             struct buffer block, const char *payload) {
    struct block_entry entry = block_entry_at(payload, task->tree->position_of[task->shm->rank]);
    return shm_take_block(task, round, member, block, payload + entry.start, entry.size);
}

/* Takes the blocks of a gather, or of an all-to-all. Members start at different places. */
static int take_from_each(struct shm_task *task, struct shm_round round) {
    struct shm_group *shm = task->shm;
    for (; task->turn < shm->size - 1; task->turn++) {
        int member = shm->rank + 1 + task->turn;
        if (member >= shm->size) member -= shm->size;
        struct buffer block = block_at(&task->call->out, member);
        struct shm_received received;
        if (buffer_size(&block) == 0) continue;
        TRY(shm_receive(shm, round, member, &received));
        const char *payload = shm_received_payload(shm, round, member, received, received.total);
        TRY(task->call->kind == COLL_GATHER
                ? shm_take_block(task, round, member, block, payload, received.total)
                : take_listed_block(task, round, member, block, payload));
    }
    return MPI_SUCCESS;
}

int shm_gather(struct shm_task *task) {
    struct shm_group *shm = task->shm;
    const struct collective *call = task->call;
    struct shm_round round = shm_task_round(task);
    if (shm->rank == call->root) {
        /* This comes first, since some programs pass the start of the result as their block. */
        if (task->turn == 0 && !blocks_in_place(&call->in))
            shm_copy_own_block(task, block_at(&call->out, shm->rank), call->in.each);
        TRY(take_from_each(task, round));
    } else {
        TRY(give_to_root(task, round, &call->in.each));
    }
    shm_finish_receiving(shm, round);
    return MPI_SUCCESS;
}

/* Publishes this member's blocks for the others, in a payload of at most `room` bytes of data. */
static int give_to_each(struct shm_task *task, struct shm_round round,
                        const struct shm_operands *readers, int64_t room) {
    struct shm_group *shm = task->shm;
    const struct blocks *in = &task->call->in;
    int64_t largest = shm_largest_block(room, max64(shm->size - 1, 1));
    int64_t start = shm->size * (int64_t)sizeof(struct block_entry), total = start;
    for (int member = 0; member < shm->size; member++)
        if (member != shm->rank && block_size(in, member) <= largest)
            total += block_size(in, member);
    char *payload;
    TRY(shm_send_begin(shm, round, total, &payload));
    bool has_large = false;
    for (int position = 0; position < shm->size; position++) {
        int member = task->tree->order[position];
        struct buffer block = block_at(in, member);
        int64_t size = member == shm->rank ? 0 : buffer_size(&block);
        block_entry_set(payload, position, start, size <= largest ? size : -1);
        has_large |= size > largest;
        if (size == 0 || size > largest) continue;
        buffer_pack(&block, 0, payload + start, size);
        start += size;
    }
    TRY(shm_send(shm, round, total, readers->members, readers->count));
    for (int turn = 1; has_large && turn < shm->size; turn++) {
        int member = (shm->rank + shm->size - turn) % shm->size;
        if (block_size(in, member) > largest)
            TRY(shm_start_transfer(shm, round, STEP_SEND, member, block_at(in, member)));
    }
    return MPI_SUCCESS;
}

/* The entries take at most a quarter of a cell. */
enum { ROOM_FOR_BLOCKS = SHM_CELL_SIZE - SHM_MEMBER_LIMIT * sizeof(struct block_entry) };

/* Passes on the entries and blocks of the node that this member leads, at the same offsets. */
static int relay_blocks(struct shm_group *shm, struct shm_round round,
                        const struct shm_route *route, const char *payload, int64_t total) {
    struct block_entry first = block_entry_at(payload, route->led->first);
    struct block_entry last = block_entry_at(payload, route->led->end - 1);
    size_t entries = route->led->first * sizeof first;
    char *copy;
    TRY(shm_send_begin(shm, round, total, &copy));
    memcpy(copy + entries, payload + entries, shm_node_size(route->led) * sizeof first);
    memcpy(copy + first.start, payload + first.start,
           last.start + max64(last.size, 0) - first.start);
    return shm_send(shm, round, total, route->children.members, route->children.count);
}

/* Where leaders must copy the blocks, fewer bytes of them are worth it. */
int shm_scatter(struct shm_task *task) {
    struct shm_group *shm = task->shm;
    const struct collective *call = task->call;
    const struct shm_route *route = shm_route(shm, task->tree, call->root);
    struct shm_round round = shm_task_round(task);
    if (shm->rank == call->root) {
        if (!shm_has_published(shm, round))
            TRY(give_to_each(task, round, &route->children,
                             ROOM_FOR_BLOCKS / (shm->is_flat ? 1 : 3)));
        /* Some programs pass the start of the blocks as the root's own buffer. */
        if (unlikely(buffers_share_address(&call->in.each, &call->out.each)))
            TRY(shm_await_transfers(shm, &task->is_truncated));
        if (!blocks_in_place(&call->out))
            shm_copy_own_block(task, call->out.each, block_at(&call->in, shm->rank));
    } else {
        struct shm_received received;
        TRY(shm_receive(shm, round, route->parent, &received));
        const char *payload =
            shm_received_payload(shm, round, route->parent, received, received.total);
        if (route->children.count > 1)
            TRY(relay_blocks(shm, round, route, payload, received.total));
        TRY(take_listed_block(task, round, call->root, call->out.each, payload));
    }
    shm_finish_receiving(shm, round);
    return MPI_SUCCESS;
}

int shm_alltoall_varied(struct shm_task *task) {
    struct shm_group *shm = task->shm;
    const struct collective *call = task->call;
    struct shm_round round = shm_task_round(task);
    if (!shm_has_published(shm, round)) {
        shm->list.count = 0;
        for (int member = 0; member < shm->size; member++)
            if (block_size(&call->in, member)) shm->list.members[shm->list.count++] = member;
        TRY(give_to_each(task, round, &shm->list, ROOM_FOR_BLOCKS));
        shm_copy_own_block(task, block_at(&call->out, shm->rank), block_at(&call->in, shm->rank));
    }
    TRY(take_from_each(task, round));
    shm_finish_receiving(shm, round);
    return MPI_SUCCESS;
}
