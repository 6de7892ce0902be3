/* Two ways to divide a buffer among ranks: blocks, as MPI's arguments do, and pieces. */
#pragma once

#include "coll/schedule/schedule.h"

/* A block for each rank, anywhere in memory. */
struct blocks {
    struct buffer each; /* the first block; in a v form, only its address and type count */
    bool varied;        /* a v or w form; otherwise equal blocks follow each other */
    const int64_t *counts;
    const int64_t *displacements;  /* in items, or in bytes if there are `types` */
    struct datatype *const *types; /* NULL except in a w form */
};

static inline bool blocks_in_place(const struct blocks *blocks) {
    return buffer_is_in_place(&blocks->each);
}

static inline struct buffer block_at(const struct blocks *blocks, int rank) {
    struct buffer each = blocks->each;
    if (!blocks->varied) return buffer_slice(each, rank * each.count, each.count);
    if (!blocks->types)
        return buffer_slice(each, blocks->displacements[rank], blocks->counts[rank]);
    return buffer_retyped(buffer_displaced(each, blocks->displacements[rank]), blocks->counts[rank],
                          blocks->types[rank]);
}

static inline int64_t block_size(const struct blocks *blocks, int rank) {
    struct buffer block = block_at(blocks, rank);
    return buffer_size(&block);
}

/* Whether `count` blocks lie in rank order with no gaps. They are not of a w form. */
bool blocks_follow_each_other(const struct blocks *blocks, int count);

/* What a rank gives to a gather or takes from a scatter; in place, that is its block of `all`. */
static inline struct buffer own_block(const struct blocks *own, const struct blocks *all,
                                      int rank) {
    return blocks_in_place(own) ? block_at(all, rank) : own->each;
}

/* Pieces lie in rank order with no gaps, so that an algorithm can send a run of them as one buffer.
 */
struct pieces {
    struct buffer whole;
    int count;
    const int64_t *starts; /* `count` + 1 item numbers; NULL to divide evenly */
};

static inline struct pieces pieces_even(struct buffer whole, int count) {
    return (struct pieces){whole, count, NULL};
}

/* `count` blocks like `each`. */
static inline struct pieces pieces_like(struct buffer each, int count) {
    return pieces_even(buffer_slice(each, 0, each.count * count), count);
}

/* The first item of a piece, when `items` are divided as evenly as possible into `count` pieces. */
static inline int64_t even_piece_start(int64_t items, int count, int index) {
    if (count == 1) return items * index; /* A small vector is one piece, and divisions are slow. */
    return items / count * index + min64(index, items % count);
}

static inline int64_t piece_start(const struct pieces *pieces, int index) {
    if (pieces->starts) return pieces->starts[index];
    return even_piece_start(pieces->whole.count, pieces->count, index);
}

/* Pieces `first` to `end - 1`. */
static inline struct buffer pieces_run(const struct pieces *pieces, int first, int end) {
    int64_t start = piece_start(pieces, first);
    return buffer_slice(pieces->whole, start, piece_start(pieces, end) - start);
}

static inline struct buffer piece_at(const struct pieces *pieces, int index) {
    return pieces_run(pieces, index, index + 1);
}

/* Pieces like `model` in scratch memory, of which only `first` to `end - 1` may be used. */
struct pieces pieces_scratch(struct schedule *schedule, struct pieces model, int first, int end);
/* Pieces of `counts[i] * scale` items, from the start of `buffer`. */
struct pieces pieces_counted(struct schedule *schedule, struct buffer buffer, int count,
                             const int64_t *counts, int64_t scale);
/* The blocks themselves if they have no gaps, or else their packed form in scratch memory. Either
 * way, copying between a block and its piece is right, and is free in the first case. */
struct pieces pieces_for_blocks(struct schedule *schedule, const struct blocks *blocks, int count);
/* Copies what pieces_for_blocks() gave back to the blocks, if it is not the blocks themselves. */
void pieces_to_blocks(struct schedule *schedule, const struct blocks *blocks,
                      const struct pieces *pieces);
