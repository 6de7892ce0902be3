/* Walks a layout from any byte of its packed form, to pack, to unpack or to list its runs.
 *
 * Finding the start takes a division for each loop and a binary search for each sequence, so a
 * walk keeps no state between the fragments of a message. Whole items go to the loops of copy.c. */
#include "datatype/copy.h"
#include "datatype/device.h"

enum action { PACK, UNPACK, LIST };

struct walk {
    enum action action;
    int64_t left; /* bytes */
    char *packed;
    struct run *runs;
    int run_count, run_capacity;
};

/* An array of small records is copied a field at a time, in batches that fit the L1 cache. */
enum { RECORD_FIELDS = 16, RECORD_BYTES = 256, RECORD_BATCH = 64 };

static void list_run(struct walk *walk, uintptr_t at, int64_t size) {
    walk->left -= size;
    if (walk->run_count > 0) {
        struct run *last = &walk->runs[walk->run_count - 1];
        if ((uintptr_t)last->address + last->size == at) {
            last->size += size;
            return;
        }
    }
    if (walk->run_count == walk->run_capacity)
        walk->left = 0;
    else
        walk->runs[walk->run_count++] = (struct run){(int64_t)at, size};
}

static ALWAYS_INLINE void advance(struct walk *walk, int64_t size) {
    walk->packed += size;
    walk->left -= size;
}

/* Packs, unpacks or lists as much of the run as the walk has left. */
static ALWAYS_INLINE void visit_run(struct walk *walk, uintptr_t at, int64_t size) {
    size = min64(size, walk->left);
    if (walk->action == LIST) {
        list_run(walk, at, size);
        return;
    }
    if (walk->action == PACK)
        copy_bytes(walk->packed, (char *)at, size);
    else
        copy_bytes((char *)at, walk->packed, size);
    advance(walk, size);
}

/* Copies `count` runs between the user's memory and the packed form, `offset` past the cursor. */
static void copy_column(const struct walk *walk, int64_t offset, int64_t packed_stride,
                        uintptr_t at, int64_t stride, int64_t size, int64_t count) {
    char *packed = walk->packed + offset;
    if (walk->action == PACK)
        copy_strided(packed, packed_stride, (char *)at, stride, size, count);
    else
        copy_strided((char *)at, stride, packed, packed_stride, size, count);
}

static void copy_records(struct walk *walk, const struct loop *loop, uintptr_t at, int64_t count) {
    const struct sequence *body = loop->body;
    for (int64_t done = 0; done < count; done += RECORD_BATCH) {
        int64_t batch = min64(RECORD_BATCH, count - done);
        for (int64_t i = 0; i < body->length; i++)
            copy_column(walk, sequence_start(body, i), loop->size,
                        at + done * loop->stride + body->displacements[i], loop->stride,
                        sequence_entry_size(body, i), batch);
        advance(walk, batch * loop->size);
    }
}

static ALWAYS_INLINE void copy_row(struct walk *walk, const struct loop *row, uintptr_t at,
                                   int64_t count) {
    copy_column(walk, 0, row->size, at, row->stride, row->size, count);
    advance(walk, count * row->size);
}

/* Returns how many of `count` whole items it copied: all, or none if no fast loop fits them. */
static NOINLINE int64_t copy_items(struct walk *walk, const struct loop *loop, uintptr_t at,
                                   int64_t count) {
    const struct sequence *body = loop->body;
    if (!body) {
        copy_row(walk, loop, at, count);
        return count;
    }
    const struct loop *row = body->loops;
    if (row && body->length == 1 && !row->body) { /* as in a face of a three-dimensional array */
        for (int64_t i = 0; i < count; i++)
            copy_row(walk, row, at + i * loop->stride + row->displacement, row->count);
        return count;
    }
    if (count < 4 || body->loops || body->length > RECORD_FIELDS || loop->size > RECORD_BYTES)
        return 0;
    copy_records(walk, loop, at, count);
    return count;
}

static NOINLINE void walk_runs(struct walk *walk, const struct sequence *body, uintptr_t at,
                               int64_t i, int64_t skip) {
    if (skip) {
        visit_run(walk, at + body->displacements[i] + skip, sequence_entry_size(body, i) - skip);
        i++;
    }
    if (walk->action != LIST) {
        int64_t start = sequence_start(body, i), end = body->length;
        if (walk->left < sequence_start(body, end) - start)
            end = sequence_find(body, start + walk->left);
        (walk->action == PACK ? copy_gather : copy_scatter)(walk->packed, at, body, i, end);
        advance(walk, sequence_start(body, end) - start);
        i = end;
    }
    for (; i < body->length && walk->left > 0; i++)
        visit_run(walk, at + body->displacements[i], sequence_entry_size(body, i));
}

static void walk_loop(struct walk *walk, const struct loop *loop, uintptr_t base, int64_t skip);

static ALWAYS_INLINE void walk_item(struct walk *walk, const struct loop *loop, uintptr_t at,
                                    int64_t skip) {
    const struct sequence *body = loop->body;
    if (!body) {
        visit_run(walk, at + skip, loop->size - skip);
        return;
    }
    int64_t i = skip ? sequence_find(body, skip) : 0;
    skip -= sequence_start(body, i);
    if (!body->loops)
        walk_runs(walk, body, at, i, skip);
    else
        for (; i < body->length && walk->left > 0; i++, skip = 0)
            walk_loop(walk, &body->loops[i], at, skip);
}

static void walk_loop(struct walk *walk, const struct loop *loop, uintptr_t base, int64_t skip) {
    int64_t i = skip < loop->size ? 0 : skip / loop->size;
    skip -= i * loop->size;
    base += loop->displacement;
    bool try_whole_items = walk->action != LIST && loop->count > 1;
    while (i < loop->count && walk->left > 0) {
        uintptr_t at = base + (uintptr_t)i * loop->stride;
        if (try_whole_items && skip == 0) {
            int64_t count = loop->count - i;
            if (count * loop->size > walk->left) count = walk->left / loop->size;
            i += copy_items(walk, loop, at, count);
            try_whole_items = false;
        } else {
            walk_item(walk, loop, at, skip);
            i++;
            skip = 0;
        }
    }
}

static void walk_buffer(struct walk *walk, const struct buffer *buffer, int64_t offset) {
    const struct datatype *type = buffer->type;
    if (walk->left <= 0 || buffer->count == 0 || type->size == 0) return;
    uintptr_t base = (uintptr_t)buffer->raw_address;
    struct loop all = type->layout;
    if (loop_try_repeat(&all, buffer->count, type->extent))
        return walk_loop(walk, &all, base, offset);
    struct sequence body = {.length = 1, .starts = (int64_t[]){0, type->size}, .loops = &all};
    walk_loop(walk, &(struct loop){0, buffer->count, type->extent, type->size, &body}, base,
              offset);
}

static NOINLINE void move_scattered(enum direction direction, const struct buffer *buffer,
                                    int64_t offset, char *packed, int64_t size) {
    if (buffer_is_on_device(buffer)) return device_move(direction, buffer, offset, packed, size);
    struct walk walk = {direction == PACKING ? PACK : UNPACK, .left = size, .packed = packed};
    const struct loop *row = &buffer->type->layout;
    /* One whole vector, the commonest case, needs no walk. */
    if (!row->body && buffer->count == 1 && size == buffer->type->size)
        copy_row(&walk, row, (uintptr_t)buffer->raw_address + row->displacement, row->count);
    else
        walk_buffer(&walk, buffer, offset);
}

void buffer_pack(const struct buffer *from, int64_t offset, void *packed, int64_t size) {
    if (!buffer_is_on_device(from) && buffer_is_contiguous(from))
        copy_bytes(packed, buffer_byte(from, offset), size);
    else
        move_scattered(PACKING, from, offset, packed, size);
}

void buffer_unpack(const struct buffer *to, int64_t offset, const void *packed, int64_t size) {
    if (!buffer_is_on_device(to) && buffer_is_contiguous(to))
        copy_bytes(buffer_byte(to, offset), packed, size);
    else
        move_scattered(UNPACKING, to, offset, (char *)packed, size);
}

static NOINLINE void copy_through_packed(const struct buffer *to, const struct buffer *from,
                                         int64_t size) {
    char packed[8192];
    for (int64_t offset = 0; offset < size; offset += sizeof packed) {
        int64_t part = min64(sizeof packed, size - offset);
        buffer_pack(from, offset, packed, part);
        buffer_unpack(to, offset, packed, part);
    }
}

void buffer_copy(const struct buffer *to, const struct buffer *from, int64_t size) {
    if (buffers_coincide(to, from)) return;
    if (buffer_is_on_device(to) || buffer_is_on_device(from))
        device_copy(to, from, size);
    else if (buffer_is_contiguous(to))
        buffer_pack(from, 0, buffer_start(to), size);
    else if (buffer_is_contiguous(from))
        buffer_unpack(to, 0, buffer_start(from), size);
    else
        copy_through_packed(to, from, size);
}

int buffer_runs(const struct buffer *buffer, int64_t offset, int64_t size, struct run *runs,
                int capacity) {
    struct walk walk = {.action = LIST, .left = size, .runs = runs, .run_capacity = capacity};
    walk_buffer(&walk, buffer, offset);
    return walk.run_count;
}

bool datatype_span(const struct datatype *type, int64_t count, int64_t *low, int64_t *high) {
    *low = *high = 0;
    if (count <= 0 || type->size == 0) return count >= 0;
    wide_int reach = (wide_int)(count - 1) * type->extent;
    wide_int first = type->true_lb + (reach < 0 ? reach : 0);
    wide_int last = type->true_lb + type->true_extent + (reach > 0 ? reach : 0);
    *low = (int64_t)first;
    *high = (int64_t)last;
    return fits_int64(first) && fits_int64(last) && fits_int64(last - first) &&
           fits_int64((wide_int)count * type->size);
}

/* A user's operation may touch whole items, with the padding on both sides of their data. But a
 * type's bounds need not enclose its data, and may then lie far from it. Extents may be negative.
 */
int64_t datatype_footprint(const struct datatype *type, int64_t count, int64_t *low) {
    bool encloses =
        type->lb <= type->true_lb && type->true_lb + type->true_extent <= type->lb + type->extent;
    int64_t first = encloses ? type->lb : type->true_lb, reach = max64(count - 1, 0) * type->extent;
    *low = (first + min64(reach, 0)) & -(int64_t) _Alignof(max_align_t);
    return first + max64(type->true_extent, type->extent) + max64(reach, 0) - *low;
}
