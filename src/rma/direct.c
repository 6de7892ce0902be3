#include "rma/direct.h"

#include "rma/update.h"

/* How much of an array is updated under one hold of the accumulate lock. */
enum { STAGE_BYTES = 8 << 10 };

static int accumulate(struct window *window, const struct rma_access *access,
                      const struct buffer *memory) {
    const struct datatype *element = memory->type->element;
    int64_t step = STAGE_BYTES - (element ? STAGE_BYTES % element->size : 0);
    char operands[STAGE_BYTES], results[STAGE_BYTES];
    struct update update = {access->member, access->op, memory,
                            .result = access->result ? results : NULL};
    for (update.offset = access->from; update.offset < access->to; update.offset += step) {
        update.size = min64(step, access->to - update.offset);
        char *operand = NULL;
        if (access->origin && !buffer_cpu_address(access->origin, update.offset, &operand)) {
            operand = operands;
            buffer_pack(access->origin, update.offset, operands, update.size);
        }
        update.operand = operand;
        TRY(update_apply(window, &update));
        if (access->result) buffer_unpack(access->result, update.offset, results, update.size);
    }
    return MPI_SUCCESS;
}

static int compare_and_swap(struct window *window, const struct rma_access *access,
                            const struct buffer *memory) {
    char desired[WIDEST_SWAP], expected[WIDEST_SWAP], old[WIDEST_SWAP];
    buffer_pack(access->origin, 0, desired, access->to);
    buffer_pack(access->expected, 0, expected, access->to);
    TRY(update_apply(window, &(struct update){access->member, NULL, memory, 0, access->to, desired,
                                              expected, old}));
    buffer_unpack(access->result, 0, old, access->to);
    return MPI_SUCCESS;
}

int direct_update(struct window *window, const struct rma_access *access,
                  const struct buffer *memory) {
    return access->kind == COMMAND_UPDATE ? accumulate(window, access, memory)
                                          : compare_and_swap(window, access, memory);
}
