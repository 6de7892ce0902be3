/* The blocking broadcast, reduce, allgather and all-to-all of a flat group, for plain bytes that
 * take one round. Setting up a task would take as long as they do. They take the same round as the
 * general algorithms, so other members may be running those. On meeting anything unusual, such as a
 * lack of room or a size that differs, they return SHM_AGAIN, and a task resumes the round. */
#include "coll/shm/task.h"

/* Within these sizes, in bytes, the general algorithms take one round too. */
enum { SHORT_BLOCK = 8 << 10, SHORT_BLOCKS = 64 << 10 };

static ALWAYS_INLINE int await_size(struct shm_group *shm, struct shm_round round, int member,
                                    int64_t size) {
    const struct shm_slot *slot = shm_slot_of(shm, round, member);
    if (!shm_flag_is_set(slot, round.flag)) {
        TRY(shm_await_flag(shm, member, slot, round.flag));
        if (unlikely(!shm_flag_is_set(slot, round.flag))) return SHM_AGAIN;
    }
    return likely(slot->total == size) ? MPI_SUCCESS : SHM_AGAIN;
}

static ALWAYS_INLINE int bcast(struct shm_group *shm, struct shm_round round, char *data,
                               int64_t size, int root) {
    char *payload = shm_payload(shm, round, root, size);
    if (shm->rank == root) {
        if (unlikely(!shm_is_known_free(shm, round, size))) return SHM_AGAIN;
        copy_bytes(payload, data, size);
        shm_publish_to_all(shm, round, size);
    } else {
        TRY(await_size(shm, round, root, size));
        copy_bytes(data, payload, size);
    }
    return MPI_SUCCESS;
}

static ALWAYS_INLINE int reduce(struct shm_group *shm, struct shm_round round,
                                const struct reduction *reduction, int root) {
    int64_t size = reduction->size;
    if (shm->rank != root) {
        if (unlikely(!shm_is_known_free(shm, round, size))) return SHM_AGAIN;
        copy_bytes(shm_payload(shm, round, shm->rank, size), reduction->in, size);
        shm_publish(shm, round, size, &root, 1);
        return MPI_SUCCESS;
    }
    for (int member = 0; member < shm->size; member++) {
        if (member != root) TRY(await_size(shm, round, member, size));
        shm->operands[member] =
            member == root ? reduction->in : shm_payload(shm, round, member, size);
    }
    reduction_combine(reduction, shm->operands, shm->all_merges, shm->size);
    return MPI_SUCCESS;
}

/* `stride` is the distance between the blocks for two members: 0 in an allgather. */
static ALWAYS_INLINE int exchange(struct shm_group *shm, struct shm_round round, const char *in,
                                  char *out, int64_t size, int64_t stride) {
    int rank = shm->rank;
    int64_t length = size + (shm->size - 2) * stride;
    if (unlikely(!shm_is_known_free(shm, round, length))) return SHM_AGAIN;
    char *payload = shm_payload(shm, round, rank, length);
    copy_bytes(payload, in, rank * stride);
    copy_bytes(payload + rank * stride, in + (rank + 1) * stride, length - rank * stride);
    shm_publish_to_all(shm, round, size);
    if (out + rank * size != in + rank * stride)
        copy_bytes(out + rank * size, in + rank * stride, size);
    for (int member = 0; member < shm->size; member++) {
        if (member == rank) continue;
        TRY(await_size(shm, round, member, size));
        const char *theirs = shm_payload(shm, round, member, length);
        copy_bytes(out + member * size, theirs + shm_index_without(rank, member) * stride, size);
    }
    shm->finished = round.number - 1;
    return MPI_SUCCESS;
}

static ALWAYS_INLINE int take_round(struct shm_group *shm, struct shm_round round,
                                    const struct collective *call, char *out, int64_t size) {
    if (call->kind == COLL_BCAST) return bcast(shm, round, out, size, call->root);
    char *in;
    if (blocks_in_place(&call->in))
        in = out + (call->kind == COLL_ALLGATHER ? shm->rank * size : 0);
    else if (!buffer_cpu_address(&call->in.each, 0, &in) || buffer_size(&call->in.each) != size)
        return SHM_AGAIN;
    if (call->kind != COLL_REDUCE)
        return exchange(shm, round, in, out, size, call->kind == COLL_ALLTOALL ? size : 0);
    struct datatype *type = call->out.each.type;
    if (!op_kernel(call->op, type)) return SHM_AGAIN;
    return reduce(shm, round, &(struct reduction){call->op, type, type->size, in, out, size},
                  call->root);
}

int shm_run(struct shm_group *shm, const struct collective *call) {
    enum { KINDS = 1 << COLL_BCAST | 1 << COLL_REDUCE | 1 << COLL_ALLGATHER | 1 << COLL_ALLTOALL };
    char *out;
    if (!(KINDS >> call->kind & 1) || !shm->has_small_rounds || call->out.varied ||
        !buffer_cpu_address(&call->out.each, 0, &out))
        return shm_run_as_task(shm, call);
    int64_t size = buffer_size(&call->out.each);
    if (size == 0 || size > SHORT_BLOCK || size * shm->size > SHORT_BLOCKS)
        return shm_run_as_task(shm, call);
    struct shm_round round = shm_current(shm, call->kind);
    int error = take_round(shm, round, call, out, size);
    if (unlikely(error)) return error == SHM_AGAIN ? shm_run_as_task(shm, call) : error;
    shm_finish(shm, round);
    return MPI_SUCCESS;
}
