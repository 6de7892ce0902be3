/* The neighbourhood collectives, among members that are all on this host. They take one round, in
 * which each member publishes the blocks for all its edges (edges.h). Large blocks follow as
 * messages. A member waits for its sources, and in a flat group for any member that is so far
 * behind that it holds the memory for the next round. */
#include "coll/shm/edges.h"
#include "coll/shm/task.h"

static bool is_other_member(const struct shm_group *shm, int rank) {
    return rank != MPI_PROC_NULL && rank != shm->rank;
}

/* Lists each reader once, and returns the number of edges to them. */
static int list_readers(struct shm_group *shm, const struct topology *topology) {
    int edges = 0;
    shm->list.count = 0;
    edges_rewind(shm, topology->destinations, topology->destination_count);
    for (int edge = 0; edge < topology->destination_count; edge++) {
        int member = topology->destinations[edge];
        if (!is_other_member(shm, member)) continue;
        if (shm->members[member].next_edge++ == 0) shm->list.members[shm->list.count++] = member;
        edges++;
    }
    return edges;
}

/* Returns the size of the payload, and writes it unless that is NULL. */
static int64_t lay_out(const struct shm_task *task, int64_t largest, char *payload) {
    const struct topology *topology = task->call->topology;
    int64_t first = edge_entries_size(topology), start = first, end = first;
    for (int edge = 0; edge < topology->destination_count; edge++) {
        int member = topology->destinations[edge];
        struct buffer block = neighbor_block_for(task->call, edge);
        int64_t size = is_other_member(task->shm, member) ? buffer_size(&block) : 0;
        /* All the entries of an allgather name one block. */
        if (size > 0 && size <= largest &&
            (end == first || task->call->kind == COLL_NEIGHBOR_ALLTOALL)) {
            start = end;
            end += size;
            if (payload) buffer_pack(&block, 0, payload + start, size);
        }
        if (payload) edge_entry_set(payload, edge, member, start, size <= largest ? size : -1);
    }
    return end;
}

static int give(struct shm_task *task, struct shm_round round) {
    struct shm_group *shm = task->shm;
    const struct collective *call = task->call;
    const struct topology *topology = call->topology;
    int edges = list_readers(shm, topology);
    int64_t largest = -1, total = -1;
    if (topology->destination_count <= MOST_LISTED_EDGES) {
        largest = shm_largest_block(SHM_CELL_SIZE - edge_entries_size(topology),
                                    call->kind == COLL_NEIGHBOR_ALLTOALL && edges ? edges : 1);
        total = lay_out(task, largest, NULL);
    }
    char *payload;
    TRY(shm_send_begin(shm, round, max64(total, 0), &payload));
    if (total > 0) lay_out(task, largest, payload);
    TRY(shm_send(shm, round, total, shm->list.members, shm->list.count));
    for (int edge = 0; edge < topology->destination_count; edge++) {
        int member = topology->destinations[edge];
        struct buffer block = neighbor_block_for(call, edge);
        if (is_other_member(shm, member) && buffer_size(&block) > largest)
            TRY(shm_start_transfer(shm, round, STEP_SEND, member, block));
    }
    return MPI_SUCCESS;
}

static void take_from_itself(struct shm_task *task, struct buffer block) {
    const struct topology *topology = task->call->topology;
    int rank = task->shm->rank, *edge = &task->shm->members[rank].next_edge;
    while (*edge < topology->destination_count && topology->destinations[*edge] != rank) ++*edge;
    if (*edge < topology->destination_count)
        shm_copy_own_block(task, block, neighbor_block_for(task->call, (*edge)++));
}

static int take(struct shm_task *task, struct shm_round round, int member, struct buffer block) {
    struct shm_group *shm = task->shm;
    struct shm_received received;
    TRY(shm_receive(shm, round, member, &received));
    if (received.total < 0) return shm_take_block(task, round, member, block, NULL, -1);
    const char *payload = shm_received_payload(shm, round, member, received, received.total);
    struct edge_entry entry;
    if (edges_find_next(shm, member, payload, received.total, &entry))
        return shm_take_block(task, round, member, block, payload + entry.start, entry.size);
    shm_note_mismatch(task, member, 0, buffer_size(&block));
    return MPI_SUCCESS;
}

int shm_neighbors(struct shm_task *task) {
    struct shm_group *shm = task->shm;
    const struct topology *topology = task->call->topology;
    struct shm_round round = shm_task_round(task);
    if (!shm_has_published(shm, round)) TRY(give(task, round));
    if (task->turn == 0) edges_rewind(shm, topology->sources, topology->source_count);
    for (; task->turn < topology->source_count; task->turn++) {
        int edge = neighbor_edge_in_turn(topology, task->turn), member = topology->sources[edge];
        if (member == shm->rank)
            take_from_itself(task, block_at(&task->call->out, edge));
        else if (member != MPI_PROC_NULL)
            TRY(take(task, round, member, block_at(&task->call->out, edge)));
    }
    shm_finish_receiving(shm, round);
    return MPI_SUCCESS;
}
