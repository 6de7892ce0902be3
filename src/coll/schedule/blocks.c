#include "coll/schedule/blocks.h"

struct pieces pieces_scratch(struct schedule *schedule, struct pieces model, int first, int end) {
    struct buffer run = pieces_run(&model, first, end);
    struct buffer scratch = schedule_scratch(schedule, run.count, run.type);
    model.whole = buffer_slice(scratch, -piece_start(&model, first), model.whole.count);
    return model;
}

struct pieces pieces_counted(struct schedule *schedule, struct buffer buffer, int count,
                             const int64_t *counts, int64_t scale) {
    int64_t *starts = schedule_allocate(schedule, (count + 1L) * (int64_t)sizeof *starts);
    if (!starts) return pieces_even(buffer_slice(buffer, 0, 0), count);
    starts[0] = 0;
    for (int i = 0; i < count; i++) starts[i + 1] = starts[i] + counts[i] * scale;
    return (struct pieces){buffer_slice(buffer, 0, starts[count]), count, starts};
}

bool blocks_follow_each_other(const struct blocks *blocks, int count) {
    for (int i = 1; blocks->varied && i < count; i++)
        if (blocks->displacements[i] != blocks->displacements[i - 1] + blocks->counts[i - 1])
            return false;
    return true;
}

struct pieces pieces_for_blocks(struct schedule *schedule, const struct blocks *blocks, int count) {
    if (!blocks->varied) return pieces_like(blocks->each, count);
    if (blocks_follow_each_other(blocks, count))
        return pieces_counted(schedule, block_at(blocks, 0), count, blocks->counts, 1);
    struct pieces packed = pieces_counted(schedule, buffer_of_bytes(NULL, 0), count, blocks->counts,
                                          blocks->each.type->size);
    return pieces_scratch(schedule, packed, 0, count);
}

void pieces_to_blocks(struct schedule *schedule, const struct blocks *blocks,
                      const struct pieces *pieces) {
    if (!blocks->varied) return;
    for (int i = 0; i < pieces->count; i++)
        schedule_copy(schedule, block_at(blocks, i), piece_at(pieces, i));
}
